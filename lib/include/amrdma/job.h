/* SPDX-License-Identifier: MIT */
/*
 * Jobs: N processes of T endpoints, where endpoint t of process p has the rank
 * p * T + t. Include <amrdma.h>, not this.
 *
 * Once a rank is lost, polls, waits and collectives return -EOWNERDEAD, and
 * amrdma_strerror() names the rank.
 */
#ifndef AMRDMA_JOB_H
#define AMRDMA_JOB_H

#define AMRDMA_REDUCE_MAX	65536U

struct amrdma_job;
struct amrdma_symmetric;

/**
 * struct amrdma_job_options - how to join a job
 * @size: sizeof(struct amrdma_job_options)
 * @flags: %AMRDMA_SERVICE and %AMRDMA_RECOVERABLE, each in every process or in none
 * @endpoints: endpoints in each process, one for each of its threads; 1
 * @timeout_ms: how long to wait for the other processes; 60000
 * @__reserved: must be 0
 * @endpoint: the options of each endpoint, without a port or a key
 * @processes: the number of processes, if the program gives it and not a launcher
 * @process: then, this one's number, from 0
 * @root: then, HOST:PORT, with process 0's node and a port that is free there
 * @key: and a secret of up to 32 bytes, under which the processes meet
 * @allgather: in place of @root and @key: a function that the processes all call once. It gives
 *	each of them everyone's @send of @size bytes, in order in @receive. It returns 0 on success
 * @arg: passed to it
 */
struct amrdma_job_options {
	size_t size;
	unsigned int flags;
	unsigned int endpoints;
	int timeout_ms;
	unsigned int __reserved;
	const struct amrdma_options *endpoint;
	int processes;
	int process;
	const char *root;
	const char *key;
	int (*allgather)(const void *send, void *receive, size_t size, void *arg);
	void *arg;
};

/**
 * amrdma_job_join() - meet the job's other processes, and open this one's endpoints
 * @options: options, or NULL
 * @job: gets the job
 *
 * The job is that of the options, else that of AMRDMA_RANK, AMRDMA_SIZE, AMRDMA_ROOT and
 * AMRDMA_KEY, else that of mpirun, mpiexec or srun, else this process alone. No handler
 * runs before the endpoints are first polled, so register them after this.
 *
 * Return: 0; -EOWNERDEAD if a process died or did not come; -ENOMSG for a bad
 * environment; -ELIBACC if the launcher or the all-gather failed;
 * -EBADE if the processes differ in their options or count, or two have one number; or as
 * amrdma_open().
 */
int amrdma_job_join(const struct amrdma_job_options *options, struct amrdma_job **job);

/**
 * amrdma_job_leave() - serve until the job is quiet and all have left, then free it
 * @job: the job. This thread takes over all of the process's endpoints
 * @timeout_ms: how long to wait
 *
 * Return: 0; -ETIMEDOUT or -EOWNERDEAD, and the job is freed all the same;
 * -EDEADLK in a handler or -EBUSY while a channel has one of its endpoints, and
 * then the job goes on; or as amrdma_close().
 */
int amrdma_job_leave(struct amrdma_job *job, int timeout_ms);

/**
 * amrdma_job_recover() - go on after a loss, in a new job of the processes that are left
 * @job: a job with %AMRDMA_RECOVERABLE, which is freed with its endpoints, peers and teams. It gets
 *	the new one, or NULL. This thread takes over all of the process's endpoints
 * @timeout_ms: how long to wait for a process that has not come, but is not known to be dead. If
 *	processes fall silent meanwhile, the whole may take a few times as long
 *
 * Every process that is left calls this. They keep their order, and their options. The new
 * endpoints have no handlers yet. The new job may lose a rank at any time, as the old one did.
 *
 * Return: 0; -ENOTRECOVERABLE if this process is not among a majority that goes on; or as
 * amrdma_open(). After these the old job stays: -EINVAL without that flag; -EPROTONOSUPPORT if
 * some process has the library of release 0.1; -EDEADLK or -EBUSY, as for amrdma_job_leave().
 */
int amrdma_job_recover(struct amrdma_job **job, int timeout_ms);

/**
 * amrdma_job_origin() - find the number that a process had before any recovery
 * @job: the job
 * @process: its number in this job
 *
 * Return: its number in the job that amrdma_job_join() made, or -EINVAL.
 */
int amrdma_job_origin(const struct amrdma_job *job, int process);

/**
 * amrdma_job_endpoint() - get one of this process's endpoints
 * @job: the job
 * @local: its local rank
 *
 * Return: the endpoint, or NULL.
 */
struct amrdma_endpoint *amrdma_job_endpoint(const struct amrdma_job *job, int local);

/**
 * amrdma_job_service() - get this process's service endpoint
 * @job: a job with %AMRDMA_SERVICE
 *
 * It has no rank. Register its handlers, then use amrdma_service_start().
 *
 * Return: the endpoint, or NULL.
 */
struct amrdma_endpoint *amrdma_job_service(const struct amrdma_job *job);

/**
 * amrdma_job_size() - count the ranks
 * @job: the job
 *
 * Return: N * T.
 */
int amrdma_job_size(const struct amrdma_job *job);

/**
 * amrdma_job_processes() - count the processes
 * @job: the job
 *
 * Return: N.
 */
int amrdma_job_processes(const struct amrdma_job *job);

/**
 * amrdma_job_process_of() - find the process that has a rank
 * @job: the job
 * @rank: the rank
 *
 * Return: the process's number, or -EINVAL.
 */
int amrdma_job_process_of(const struct amrdma_job *job, int rank);

/**
 * amrdma_job_local_of() - find a rank's place in its process
 * @job: the job
 * @rank: the rank
 *
 * Return: its local rank, or -EINVAL.
 */
int amrdma_job_local_of(const struct amrdma_job *job, int rank);

/**
 * amrdma_job_lost() - ask which rank was lost
 * @job: the job
 *
 * Return: the first rank that this process heard was lost, or -ENOENT.
 */
int amrdma_job_lost(const struct amrdma_job *job);

/**
 * amrdma_rank() - get an endpoint's rank
 * @ep: the endpoint
 *
 * Return: the rank, or -ENOTSOCK if it has none.
 */
int amrdma_rank(const struct amrdma_endpoint *ep);

/**
 * amrdma_caller_rank() - learn which rank made a call, or began a broadcast
 * @call: as given to the handler, or by amrdma_defer()
 *
 * Return: the rank, or -ENOTSOCK if the caller has none.
 */
int amrdma_caller_rank(const struct amrdma_call *call);

/**
 * amrdma_rank_peer() - get the peer for a rank
 * @ep: an endpoint of the job
 * @rank: any rank, this one included
 * @peer: gets a handle that lasts as long as the job
 *
 * The first use starts to open the flow. Never waits.
 *
 * Return: 0, or -EINVAL.
 */
int amrdma_rank_peer(struct amrdma_endpoint *ep, int rank, struct amrdma_peer **peer);

/**
 * amrdma_call_rank() - amrdma_call() to a rank
 * @ep: an endpoint of the job
 * @rank: any rank, this one included
 * @id: the handler's ID
 * @data: the payload
 * @size: its length
 *
 * Return: as amrdma_rank_peer() and amrdma_call().
 */
int amrdma_call_rank(struct amrdma_endpoint *ep, int rank, unsigned int id, const void *data,
		     size_t size);

/**
 * amrdma_service_peer() - get the peer for a process's service endpoint
 * @ep: an endpoint of the job
 * @process: the process's number
 * @peer: as for amrdma_rank_peer()
 *
 * Return: 0, or -EINVAL.
 */
int amrdma_service_peer(struct amrdma_endpoint *ep, int process, struct amrdma_peer **peer);

/**
 * amrdma_broadcast() - have every rank run a handler, this one included
 * @ep: the endpoint
 * @id: the handler's ID
 * @data: the payload, which may be reused on return
 * @size: its length
 * @options: NULL, or flags, a timeout, and a completion that covers every
 *	handler. With %AMRDMA_PER_PROCESS, only the ranks with this local rank
 *
 * Ranks pass it on when they poll. An endpoint's broadcasts to the same set run
 * in order everywhere, but in no order with its other calls.
 *
 * Return: as amrdma_call_with(). There is no room while 64 broadcasts, or 16 MiB
 * of them, are unfinished, except for a handler with %AMRDMA_ELASTIC.
 */
int amrdma_broadcast(struct amrdma_endpoint *ep, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *options);

/**
 * amrdma_barrier() - wait until every rank has got here
 * @ep: the endpoint
 * @timeout_ms: how long to wait. After a timeout this rank still counts as here
 *
 * Calls made before it need not have run: for that, use amrdma_quiesce().
 *
 * After a timeout, calling it again starts another. After -EINTR, the next call takes
 * the same one up, as does the next amrdma_allreduce() of the same kind and count.
 *
 * Return: 0; -ETIMEDOUT; -EINTR; -EOWNERDEAD; -EBADE; or -EDEADLK in a handler.
 */
int amrdma_barrier(struct amrdma_endpoint *ep, int timeout_ms);

/**
 * amrdma_barrier_start() - enter a barrier and return
 * @ep: the endpoint, which must go on polling
 * @completion: counts the barrier
 *
 * Return: 0, or -EOWNERDEAD.
 */
int amrdma_barrier_start(struct amrdma_endpoint *ep, struct amrdma_completion *completion);

/**
 * enum amrdma_type - what a reduction combines. amrdma_allreduce() takes the first three
 * @AMRDMA_INT64: int64_t; sums wrap
 * @AMRDMA_UINT64: uint64_t; sums wrap
 * @AMRDMA_DOUBLE: double; a NaN makes the result NaN
 * @AMRDMA_INT32: int32_t
 * @AMRDMA_UINT32: uint32_t
 * @AMRDMA_FLOAT: float
 */
enum amrdma_type {
	AMRDMA_INT64,
	AMRDMA_UINT64,
	AMRDMA_DOUBLE,
	AMRDMA_INT32,
	AMRDMA_UINT32,
	AMRDMA_FLOAT,
};

/**
 * enum amrdma_op - how it combines them. amrdma_allreduce() takes the first three
 * @AMRDMA_SUM: the sum, taken in the same order on every run of this size
 * @AMRDMA_MIN: the least
 * @AMRDMA_MAX: the greatest
 * @AMRDMA_PRODUCT: the product, which wraps for integers
 * @AMRDMA_AND: bitwise and
 * @AMRDMA_OR: bitwise or
 * @AMRDMA_XOR: bitwise exclusive or
 * @AMRDMA_CUSTOM: the function in &struct amrdma_team_options
 */
enum amrdma_op {
	AMRDMA_SUM,
	AMRDMA_MIN,
	AMRDMA_MAX,
	AMRDMA_PRODUCT,
	AMRDMA_AND,
	AMRDMA_OR,
	AMRDMA_XOR,
	AMRDMA_CUSTOM,
};

/**
 * amrdma_allreduce() - combine every rank's values, element by element
 * @ep: the endpoint
 * @values: this rank's, replaced by the result; never touched after return
 * @count: how many, up to %AMRDMA_REDUCE_MAX
 * @type: their type
 * @op: the operation
 * @timeout_ms: how long to wait
 *
 * Return: as amrdma_barrier().
 */
int amrdma_allreduce(struct amrdma_endpoint *ep, void *values, size_t count, enum amrdma_type type,
		     enum amrdma_op op, int timeout_ms);

/**
 * amrdma_allreduce_start() - start an all-reduce and return
 * @ep: the endpoint, which must go on polling
 * @values: read now, and replaced by the result before the completion ends
 * @count: how many
 * @type: their type
 * @op: the operation
 * @completion: counts the all-reduce
 *
 * Return: 0, or -EOWNERDEAD.
 */
int amrdma_allreduce_start(struct amrdma_endpoint *ep, void *values, size_t count,
			   enum amrdma_type type, enum amrdma_op op,
			   struct amrdma_completion *completion);

/**
 * amrdma_quiesce() - wait until every rank has got here, and the job is quiet
 * @ep: the endpoint
 * @timeout_ms: how long to wait
 *
 * Quiet means that every call between the job's endpoints has run, those made by
 * handlers included, and that no result, remote operation, deferred call, worker
 * handler or declared work is outstanding.
 *
 * It runs no handler for a call that another rank made after leaving it. After a
 * timeout it goes on whenever this rank polls, and the next quiesce resumes it.
 *
 * Return: as amrdma_barrier(); -EBUSY while amrdma_quiesce_start()'s goes on; or, once
 * the job is quiet, the error of a call or operation of this rank's that has failed
 * with nobody to tell.
 */
int amrdma_quiesce(struct amrdma_endpoint *ep, int timeout_ms);

/**
 * amrdma_quiesce_start() - start to quiesce and return
 * @ep: the endpoint, which must go on polling
 * @completion: counts the quiesce, and gets the errors of amrdma_quiesce()
 *
 * Until it ends, make calls only from handlers and callbacks, or as part of
 * declared work.
 *
 * Return: 0; -EBUSY; or -EOWNERDEAD.
 */
int amrdma_quiesce_start(struct amrdma_endpoint *ep, struct amrdma_completion *completion);

/**
 * amrdma_symmetric_alloc() - give every rank a cleared region of the same size
 * @ep: the endpoint. This is a collective
 * @size: the length of each
 * @rights: their rights
 * @timeout_ms: how long to wait
 * @symmetric: gets the symmetric region
 *
 * It runs no handler for a call that another rank made after leaving it.
 *
 * Return: as amrdma_barrier(); or any rank's error from amrdma_region_alloc().
 */
int amrdma_symmetric_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			   int timeout_ms, struct amrdma_symmetric **symmetric);

/**
 * amrdma_symmetric_semaphore() - give every rank a semaphore that the others can signal
 * @ep: the endpoint. This is a collective
 * @timeout_ms: how long to wait
 * @symmetric: gets a symmetric region. amrdma_symmetric_at() gives the locator of a
 *	rank's semaphore, for amrdma_signal()
 * @semaphore: gets this rank's, which amrdma_symmetric_free() destroys
 *
 * Return: as amrdma_symmetric_alloc().
 */
int amrdma_symmetric_semaphore(struct amrdma_endpoint *ep, int timeout_ms,
			       struct amrdma_symmetric **symmetric,
			       struct amrdma_semaphore **semaphore);

/**
 * amrdma_symmetric_free() - free this rank's part, without waiting for the others
 * @symmetric: the symmetric region, or NULL
 *
 * Their later puts and gets to it fail with -ESTALE, so use amrdma_quiesce() first.
 */
void amrdma_symmetric_free(struct amrdma_symmetric *symmetric);

/**
 * amrdma_symmetric_region() - get this rank's part
 * @symmetric: the symmetric region
 *
 * Return: the region, which @symmetric owns.
 */
struct amrdma_region *amrdma_symmetric_region(const struct amrdma_symmetric *symmetric);

/**
 * amrdma_symmetric_at() - get the locator of a rank's part
 * @symmetric: the symmetric region
 * @rank: the rank
 *
 * Return: its place in an array of all the ranks' locators, or NULL.
 */
const struct amrdma_locator *amrdma_symmetric_at(const struct amrdma_symmetric *symmetric,
						 int rank);

/**
 * amrdma_work_begin() - declare work that quiesce must wait for
 * @ep: the endpoint. Any thread may call this
 * @count: units of work
 *
 * Return: 0.
 */
int amrdma_work_begin(struct amrdma_endpoint *ep, uint64_t count);

/**
 * amrdma_work_end() - declare such work finished, after the calls that it made
 * @ep: the endpoint on which it began. Any thread may call this
 * @count: units of work
 *
 * Return: 0, or -ERANGE if that is more than began.
 */
int amrdma_work_end(struct amrdma_endpoint *ep, uint64_t count);

#endif
