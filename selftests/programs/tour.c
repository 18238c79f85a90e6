// SPDX-License-Identifier: GPL-2.0
/* A job for mpirun, with two threads a process, that uses every form of call beside MPI. */
#include <errno.h>
#include <mpi.h>
#include <stdio.h>

#include "../lib/ranks.h"

#define THREADS	2

enum { ADD, SUM, SUM_ON_WORKER, SUM_LATER, RELEASE, REFUSE, CALL_BACK };

struct rank {
	struct amrdma_endpoint *ep;
	int64_t added;
	int64_t from_callbacks;
	struct amrdma_call *later;
	int64_t later_sum;
};

static struct rank ranks[THREADS];
static int computing;

static void add(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	((struct rank *)rank)->added += *(const int64_t *)data;
}

static void sum(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	int64_t answer = *(const int64_t *)data + amrdma_caller_rank(call);

	CHECK_OK(amrdma_reply(call, &answer, sizeof(answer)));
}

static void sum_later(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	struct rank *me = rank;

	me->later_sum = *(const int64_t *)data + amrdma_caller_rank(call);
	CHECK_OK(amrdma_defer(call, &me->later));
}

static void release(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	struct rank *me = rank;

	CHECK_OK(amrdma_reply(me->later, &me->later_sum, sizeof(me->later_sum)));
}

static void refuse(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply_error(call, -EDOM);
}

static void call_back(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	CHECK_OK(amrdma_call(amrdma_caller(call), ADD, data, size));
}

static void stop_computing(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	__atomic_sub_fetch(&computing, 1, __ATOMIC_SEQ_CST);
}

static void take_result(int error, const void *data, size_t size, void *rank)
{
	CHECK_OK(error);
	((struct rank *)rank)->from_callbacks += *(const int64_t *)data;
}

static void take_notice(struct amrdma_completion *completion, int error, void *rank)
{
	CHECK_OK(error);
	((struct rank *)rank)->from_callbacks += 1000;
}

static void call_every_way(struct rank *me, struct amrdma_peer *peer, int rank)
{
	struct amrdma_completion *completion = new_completion();
	int64_t one = 1, results[4];

	CHECK_OK(amrdma_call(peer, ADD, &one, 8));
	CHECK_OK(amrdma_call(peer, CALL_BACK, &one, 8));
	CHECK_OK(amrdma_call_with(peer, ADD, &one, 8, CALL_OPTIONS(.completion = completion)));
	CHECK_OK(amrdma_call_with(peer, ADD, &one, 8, CALL_OPTIONS(.flags = AMRDMA_ACCEPTED,
								   .completion = completion)));
	CHECK_OK(amrdma_call_with(peer, SUM, &one, 8,
				  CALL_OPTIONS(.on_result = take_result, .arg = me)));
	CHECK_OK(amrdma_request(peer, SUM, &one, 8, &results[0], 8, completion));
	CHECK_OK(amrdma_request(peer, SUM_ON_WORKER, &one, 8, &results[1], 8, completion));
	CHECK_OK(amrdma_request(peer, SUM_LATER, &one, 8, &results[2], 8, completion));
	CHECK_OK(amrdma_completion_notify(completion, me->ep, take_notice, me));
	CHECK(amrdma_invoke(peer, SUM, &one, 8, &results[3], 8, PATIENCE_MS) == 8);
	CHECK(amrdma_invoke(peer, REFUSE, NULL, 0, NULL, 0, PATIENCE_MS) == -EDOM);
	CHECK(amrdma_completion_test(completion) == -EINPROGRESS);
	CHECK_OK(amrdma_call(peer, RELEASE, NULL, 0));
	CHECK_OK(amrdma_completion_wait(completion, me->ep, PATIENCE_MS));
	for (int i = 0; i < 4; i++)
		CHECK(results[i] == 1 + rank);
}

/* No application thread polls again until its process's service thread has had two calls. */
static void use_service(struct rank *me, struct amrdma_job *job, int rank)
{
	int next = (amrdma_job_process_of(job, rank) + 1) % amrdma_job_processes(job);
	struct amrdma_peer *peer;

	CHECK_OK(amrdma_service_peer(me->ep, next, &peer));
	CHECK_OK(amrdma_invoke(peer, 0, NULL, 0, NULL, 0, PATIENCE_MS));
	while (__atomic_load_n(&computing, __ATOMIC_SEQ_CST))
		compute_us(1000);
}

static void tour(struct amrdma_job *job, int local)
{
	struct amrdma_completion *completion = new_completion();
	const int64_t size = amrdma_job_size(job), ten = 10, hundred = 100;
	struct rank *me = &ranks[local];
	int rank = amrdma_rank(me->ep);
	int64_t least = rank + 5;
	double total = rank;

	use_service(me, job, rank);
	for (int step = 0; step < size; step++) {
		call_every_way(me, rank_peer(me->ep, (int)((rank + step) % size)), rank);
		CHECK_OK(amrdma_barrier(me->ep, PATIENCE_MS));
	}
	CHECK_OK(amrdma_broadcast(me->ep, ADD, &ten, 8, CALL_OPTIONS(.completion = completion)));
	CHECK_OK(amrdma_broadcast(me->ep, ADD, &hundred, 8,
				  CALL_OPTIONS(.flags = AMRDMA_PER_PROCESS)));
	CHECK_OK(amrdma_barrier_start(me->ep, completion));
	CHECK_OK(amrdma_allreduce_start(me->ep, &least, 1, AMRDMA_INT64, AMRDMA_MIN, completion));
	CHECK_OK(amrdma_allreduce(me->ep, &total, 1, AMRDMA_DOUBLE, AMRDMA_SUM, PATIENCE_MS));
	CHECK_OK(amrdma_work_begin(me->ep, 1));
	CHECK_OK(amrdma_quiesce_start(me->ep, completion));
	CHECK_OK(amrdma_work_end(me->ep, 1));
	CHECK_OK(amrdma_completion_wait(completion, me->ep, PATIENCE_MS));
	CHECK_OK(amrdma_quiesce(me->ep, PATIENCE_MS));

	CHECK(me->added == size * (4 + ten) + hundred * amrdma_job_processes(job));
	CHECK(me->from_callbacks == size * (1000 + 1 + rank));
	CHECK(least == 5 && 2 * total == (double)(size * (size - 1)));
	printf("rank %d of %d: all right\n", rank, (int)size);
}

static void prepare(struct rank *me, struct amrdma_endpoint *ep)
{
	const amrdma_handler_fn handlers[] = {
		add, sum, sum, sum_later, release, refuse, call_back
	};

	me->ep = ep;
	for (unsigned int id = ADD; id <= CALL_BACK; id++) {
		if (id == SUM_ON_WORKER)
			CHECK_OK(amrdma_register_worker(ep, id, handlers[id], me));
		else
			CHECK_OK(amrdma_register(ep, id, handlers[id], me));
	}
}

static int allgather(const void *send, void *receive, size_t size, void *communicator)
{
	return MPI_Allgather(send, (int)size, MPI_BYTE, receive, (int)size, MPI_BYTE,
			     *(MPI_Comm *)communicator);
}

/* All but the first of MPI's ranks form a job, in reverse order. */
static void join_by_communicator(int world_rank)
{
	struct amrdma_job_options *options = JOB_OPTIONS(.allgather = allgather);
	MPI_Comm communicator;
	struct amrdma_job *job;
	int64_t total = world_rank;

	MPI_Comm_split(MPI_COMM_WORLD, world_rank ? 0 : MPI_UNDEFINED, -world_rank, &communicator);
	if (!world_rank)
		return;
	options->arg = &communicator;
	MPI_Comm_rank(communicator, &options->process);
	MPI_Comm_size(communicator, &options->processes);
	CHECK_OK(amrdma_job_join(options, &job));
	CHECK(amrdma_rank(amrdma_job_endpoint(job, 0)) == options->processes - world_rank);
	CHECK_OK(amrdma_allreduce(amrdma_job_endpoint(job, 0), &total, 1, AMRDMA_INT64, AMRDMA_SUM,
				  PATIENCE_MS));
	CHECK(2 * total == options->processes * (options->processes + 1L));
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

int main(int argc, char **argv)
{
	struct amrdma_job *job;
	int process, provided, sum_by_mpi;

	CHECK(MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided) == MPI_SUCCESS);
	MPI_Comm_rank(MPI_COMM_WORLD, &process);
	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoints = THREADS, .flags = AMRDMA_SERVICE), &job));
	CHECK(amrdma_rank(amrdma_job_endpoint(job, 1)) == process * THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		prepare(&ranks[i], amrdma_job_endpoint(job, i));
	computing = THREADS;
	CHECK_OK(amrdma_register(amrdma_job_service(job), 0, stop_computing, NULL));
	CHECK_OK(amrdma_service_start(amrdma_job_service(job)));

	run_threads(job, tour);
	MPI_Allreduce(&process, &sum_by_mpi, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	CHECK(2 * sum_by_mpi == amrdma_job_processes(job) * (amrdma_job_processes(job) - 1));
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));

	/* A second job in the same launch. */
	CHECK_OK(amrdma_job_join(NULL, &job));
	CHECK(amrdma_rank(amrdma_job_endpoint(job, 0)) == process);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
	join_by_communicator(process);
	return MPI_Finalize() != MPI_SUCCESS;
}
