/* SPDX-License-Identifier: MIT */
/*
 * libamrdma: active messages over RDMA.
 *
 * Functions return 0 or a count, or a negative errno that amrdma_strerror()
 * explains. Option structs start with their size; a zero field, or a NULL
 * struct, means the default. A timeout of -1 means no limit, and one of
 * AMRDMA_NO_WAIT means none at all, as an argument and as an option alike.
 * An endpoint and its peers belong to one thread at a time.
 */
#ifndef AMRDMA_H
#define AMRDMA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of these headers. amrdma_version() gives that of the library. */
#define AMRDMA_VERSION		"0.2.0"

/* Greater IDs are the library's own. */
#define AMRDMA_ID_MAX		65279U
#define AMRDMA_PAYLOAD_MAX	(16U << 20)
#define AMRDMA_KEY_MAX		32
/* Enough for any result of amrdma_peer_name(). */
#define AMRDMA_NAME_SIZE	80

/* A timeout that does not wait. In an option struct, 0 would mean the default. */
#define AMRDMA_NO_WAIT		(-0x7fffffff - 1)

/* An option struct with its size filled in: &AMRDMA_OPTIONS(amrdma_options, .port = 7000). */
#define AMRDMA_OPTIONS(type, ...)	((struct type) { .size = sizeof(struct type), __VA_ARGS__ })

struct amrdma_endpoint;
struct amrdma_peer;
struct amrdma_call;
struct amrdma_completion;
struct io_uring_sqe;
struct iovec;

/**
 * typedef amrdma_handler_fn - a function that peers can call
 * @call: the call; valid until the handler returns
 * @data: its payload, 8-byte aligned unless a bulk call put it elsewhere; valid
 *	until the handler returns
 * @size: the payload's length
 * @arg: as given to amrdma_register()
 */
typedef void (*amrdma_handler_fn)(struct amrdma_call *call, const void *data, size_t size,
				  void *arg);

/**
 * struct amrdma_error - calls or remote operations that failed, or a peer that did
 * @peer: the peer
 * @error: the cause, a negative errno
 * @id: the handler ID, if the target refused calls (-ENOSYS, -ENOMEM). If one
 *	report covers several IDs, the last
 * @not_run: calls that certainly did not run. When a peer has ended, these are
 *	the last ones made
 * @unknown: calls before those, that may or may not have run
 */
struct amrdma_error {
	struct amrdma_peer *peer;
	int error;
	unsigned int id;
	uint64_t not_run;
	uint64_t unknown;
};

/**
 * enum amrdma_peer_event - what has happened to a peer
 * @AMRDMA_PEER_ARRIVED: it connected to this endpoint; its calls come after this
 * @AMRDMA_PEER_CLOSED: it closed, and every call that it made has run here
 * @AMRDMA_PEER_FAILED: it died, or could not be reached; its calls may have been
 *	cut short. amrdma_peer_error() gives the cause
 *
 * Ignore events that you do not know.
 */
enum amrdma_peer_event {
	AMRDMA_PEER_ARRIVED,
	AMRDMA_PEER_CLOSED,
	AMRDMA_PEER_FAILED,
};

/* Sends return -EAGAIN rather than wait for room. For an endpoint or one call. */
#define AMRDMA_NONBLOCK		(1U << 0)
/* The call leaves at once, behind those before it. For one call. */
#define AMRDMA_UNBATCHED	(1U << 1)
/* Use ioctl() even where io_uring is allowed. For an endpoint. */
#define AMRDMA_IOCTL		(1U << 2)
/* amrdma_connect() returns at once; calls wait for the flow to open. */
#define AMRDMA_ASYNC		(1U << 3)
/* amrdma_connect() keeps trying while the port is closed, or a container has no port open yet. */
#define AMRDMA_RETRY		(1U << 4)
/* amrdma_poll() flushes after it has run handlers. */
#define AMRDMA_FLUSH		(1U << 5)
/* The completion counts acceptance by the target's node, not the handler's end. */
#define AMRDMA_ACCEPTED		(1U << 6)
/* A broadcast goes to one endpoint of each process. */
#define AMRDMA_PER_PROCESS	(1U << 7)
/* Each process of a job has a service endpoint too. */
#define AMRDMA_SERVICE		(1U << 8)
/* A put's completion counts only until its source may be reused. */
#define AMRDMA_REUSABLE		(1U << 9)
/* Later calls and operations may overtake this bulk call. */
#define AMRDMA_UNORDERED	(1U << 10)
/* A device raises this semaphore or writes this channel, and wakes nobody: so poll. */
#define AMRDMA_POLLED		(1U << 11)
/* A kernel thread takes the batches, and spins for more. For an endpoint. */
#define AMRDMA_SQPOLL		(1U << 12)
/* Calls from handlers and callbacks queue without limit, and results nest. For an endpoint. */
#define AMRDMA_ELASTIC		(1U << 13)
/*
 * A signal's handler ends the endpoint's waits, even a send's wait for room, and they give -EINTR.
 * The endpoint's handlers then run with signals blocked. For an endpoint.
 */
#define AMRDMA_INTERRUPTIBLE	(1U << 14)
/* A job can go on with amrdma_job_recover(). Each process has one more endpoint for that. */
#define AMRDMA_RECOVERABLE	(1U << 15)
/* An atomic's word has 32 bits. */
#define AMRDMA_32_BIT		(1U << 16)

/**
 * struct amrdma_options - how to open an endpoint
 * @size: sizeof(struct amrdma_options)
 * @flags: %AMRDMA_ELASTIC, %AMRDMA_INTERRUPTIBLE, %AMRDMA_NONBLOCK, and %AMRDMA_IOCTL or
 *	%AMRDMA_SQPOLL
 * @port: the port that peers connect to; by default any free one
 * @key: a string of up to %AMRDMA_KEY_MAX bytes that peers must know; by default
 *	anyone may connect
 * @pool_size: bytes of send slots: a power of two from 64 KiB to 64 MiB; 2 MiB
 * @recv_size: bytes of receive ring, with the same limits; 1 MiB
 * @queue_size: bytes that handlers may queue for each peer that has no room, that
 *	replies may queue before that peer's calls are set aside, and that may wait
 *	for workers; 1 MiB
 * @max_peers: peers at one time; 4096
 * @deadline_us: how long a call may wait for others to join its batch: 20 us to
 *	60 s; 1000
 * @spin_us: how long a wait spins before it sleeps, or -1 for not at all; by
 *	default up to 1000, while recent waits have been that short
 * @close_timeout_ms: how long amrdma_close() waits; 5000
 * @max_results: results that may be outstanding from each peer; 65536, the limit.
 *	With %AMRDMA_ELASTIC, it holds only for calls from outside handlers and callbacks
 * @workers: the most threads that run worker handlers; 4
 * @max_bulk_size: the largest pull that peers may make here; 1 GiB
 * @max_bulk_total: bytes of pulls that the library holds at one time, though it
 *	always takes one. The rest wait; 256 MiB
 * @on_error: told of failed calls and failed peers
 * @on_peer: told when a peer arrives or ends
 * @on_room: told when a peer that gave -EAGAIN or -ENOBUFS has room again
 * @arg: passed to those three
 *
 * Callbacks run when handlers do, and under the same rules.
 */
struct amrdma_options {
	size_t size;
	unsigned int flags;
	unsigned int port;
	const char *key;
	size_t pool_size;
	size_t recv_size;
	size_t queue_size;
	unsigned int max_peers;
	unsigned int deadline_us;
	int spin_us;
	int close_timeout_ms;
	unsigned int max_results;
	unsigned int workers;
	size_t max_bulk_size;
	size_t max_bulk_total;
	void (*on_error)(const struct amrdma_error *error, void *arg);
	void (*on_peer)(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg);
	void (*on_room)(struct amrdma_peer *peer, void *arg);
	void *arg;
};

/**
 * struct amrdma_connect_options - how to connect
 * @size: sizeof(struct amrdma_connect_options)
 * @flags: %AMRDMA_ASYNC or %AMRDMA_RETRY
 * @timeout_ms: how long to wait; by default, until the module gives up
 * @key: the target's key
 * @source: where the flow starts: an address or host name of this node, with no port, or
 *	the name of a network interface, such as "eth0". By default, any that reaches the target
 */
struct amrdma_connect_options {
	size_t size;
	unsigned int flags;
	int timeout_ms;
	const char *key;
	const char *source;
};

/**
 * struct amrdma_call_options - how to make one call
 * @size: sizeof(struct amrdma_call_options)
 * @flags: %AMRDMA_UNBATCHED, %AMRDMA_NONBLOCK, %AMRDMA_ACCEPTED
 * @timeout_ms: how long to wait for room; by default, as long as the peer lives
 * @completion: counts the call until it has its reply, or has been accepted
 * @result: where the reply goes; needs @completion or @on_result
 * @result_size: the room there. A longer reply gives -EOVERFLOW, and is not stored
 * @result_length: gets the reply's length, even then
 * @on_result: gets the call's error, or its reply, which lasts until it returns
 * @arg: passed to @on_result
 *
 * If the function that makes the call fails, none of these hears of it.
 */
struct amrdma_call_options {
	size_t size;
	unsigned int flags;
	int timeout_ms;
	struct amrdma_completion *completion;
	void *result;
	size_t result_size;
	size_t *result_length;
	void (*on_result)(int error, const void *data, size_t size, void *arg);
	void *arg;
};

/**
 * amrdma_open() - open an endpoint
 * @options: its options, or NULL
 * @ep: gets the endpoint
 *
 * A child of fork() gets -EBADF from the handles that it inherits.
 *
 * The endpoint belongs to the calling thread's network namespace.
 *
 * Return: 0; -ENOENT without the module; -EACCES without permission; -EADDRINUSE;
 * -EPERM for a port below 1024.
 */
int amrdma_open(const struct amrdma_options *options, struct amrdma_endpoint **ep);

/**
 * amrdma_close() - close an endpoint, and free it and its peers
 * @ep: the endpoint, or NULL
 *
 * Waits, running handlers, until the target nodes have accepted every call. To
 * learn that the calls also ran, use amrdma_sync() first. Worker handlers are
 * waited for however long they take. Results and transfers still outstanding get
 * -ECANCELED.
 *
 * Return: 0; -EDEADLK in a handler or -EBUSY while a channel has it, and then it stays open;
 * -ETIMEDOUT if calls were left, which the module goes on sending unless they
 * were in the library's queue; or the cause of failed calls that neither the
 * error callback nor amrdma_sync() has reported.
 */
int amrdma_close(struct amrdma_endpoint *ep);

/**
 * amrdma_register() - set the handler for an ID
 * @ep: the endpoint
 * @id: up to %AMRDMA_ID_MAX
 * @handler: the function, or NULL to remove it
 * @arg: passed to it
 *
 * Return: 0, or -EEXIST if the ID has a handler.
 */
int amrdma_register(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
		    void *arg);

/**
 * typedef amrdma_array_fn - a handler that takes many calls at once
 * @call: stands for all of them
 * @data: their payloads, one after the other as in an array
 * @size: the length of each
 * @count: how many, at least 1
 * @arg: what was registered
 */
typedef void (*amrdma_array_fn)(struct amrdma_call *call, const void *data, size_t size,
				size_t count, void *arg);

/**
 * amrdma_register_array() - set a handler that takes whole runs of calls
 * @ep: the endpoint
 * @id: up to %AMRDMA_ID_MAX
 * @handler: the function
 * @arg: passed to it
 *
 * Calls come together if one peer made them in a row, by any function, with one size
 * that is a multiple of 8. Any other call, and any that wants a reply, comes singly.
 * Each call counts against the budget of amrdma_poll().
 *
 * Return: as amrdma_register(), which also removes such a handler.
 */
int amrdma_register_array(struct amrdma_endpoint *ep, unsigned int id, amrdma_array_fn handler,
			  void *arg);

/**
 * amrdma_register_worker() - set a handler that runs on a worker thread
 * @ep: the endpoint
 * @id: up to %AMRDMA_ID_MAX
 * @handler: the function. It may block, and must not use @ep or its peers
 * @arg: passed to it
 *
 * Such calls run in no particular order, on a copy of their payload.
 *
 * Return: as amrdma_register(), which also removes such a handler.
 */
int amrdma_register_worker(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
			   void *arg);

/**
 * amrdma_service_start() - hand an endpoint to a thread that does nothing but serve it
 * @ep: the endpoint, which only its handlers and callbacks may then use
 *
 * Return: 0; -EALREADY; or -EBUSY while a channel has it.
 */
int amrdma_service_start(struct amrdma_endpoint *ep);

/**
 * amrdma_service_stop() - take an endpoint back from its service thread
 * @ep: the endpoint. amrdma_close() and amrdma_job_leave() do this themselves
 *
 * Return: 0, or -EDEADLK on that thread.
 */
int amrdma_service_stop(struct amrdma_endpoint *ep);

/**
 * amrdma_port() - get an endpoint's port
 * @ep: the endpoint
 *
 * Return: the port.
 */
int amrdma_port(const struct amrdma_endpoint *ep);

/**
 * amrdma_addresses() - get the addresses at which other nodes can reach an endpoint
 * @ep: the endpoint
 * @list: gets them as one string, with commas between, which amrdma_connect() takes whole. They
 *	are those of AMRDMA_HOST, else of this node's RDMA interfaces, else of its name
 * @size: the room at @list. Addresses that do not fit are left out. No list takes over 512 bytes
 *
 * A peer needs the endpoint's key too, if it has one. Every endpoint of a job has.
 *
 * Return: 0, or -ERANGE if not even one fits.
 */
int amrdma_addresses(const struct amrdma_endpoint *ep, char *list, size_t size);

/**
 * amrdma_fd() - get a descriptor for poll(), epoll or io_uring
 * @ep: the endpoint
 *
 * Return: a descriptor that is readable while amrdma_poll() has work to do.
 */
int amrdma_fd(const struct amrdma_endpoint *ep);

/**
 * amrdma_prep_wait() - prepare an entry of your own io_uring that waits for work
 * @ep: the endpoint. With %AMRDMA_IOCTL it has no io_uring of its own
 * @sqe: the entry, which is overwritten: set its user_data and flags afterwards
 *
 * When it completes, call amrdma_poll() and prepare another.
 *
 * Return: 0.
 */
int amrdma_prep_wait(struct amrdma_endpoint *ep, struct io_uring_sqe *sqe);

/**
 * amrdma_prep_flush() - prepare an entry of your own io_uring that does amrdma_flush_all()
 * @ep: the endpoint
 * @sqe: as for amrdma_prep_wait()
 *
 * It completes at once with 0 or a negative errno. If it is never submitted, the
 * batches still leave by their deadline. On a kernel without io_uring passthrough,
 * this function flushes, and the entry does nothing.
 *
 * Return: 0.
 */
int amrdma_prep_flush(struct amrdma_endpoint *ep, struct io_uring_sqe *sqe);

/**
 * amrdma_connect() - open a flow to another endpoint
 * @ep: the endpoint
 * @address: "host:port", "192.0.2.1:7000", "[2001:db8::1]:7000" or "[fe80::1%eth0]:7000"
 * @options: options, or NULL
 * @peer: gets a handle that lasts until amrdma_disconnect() or amrdma_close()
 *
 * Waits for the target's node to accept, running handlers. The target process
 * need not be polling. With %AMRDMA_ASYNC, failure goes to the error callback.
 *
 * Commas may join up to 16 addresses of one endpoint. The first that leads to a
 * node is used; with %AMRDMA_ASYNC, the first of all.
 *
 * Return: 0; -EDESTADDRREQ or -EADDRNOTAVAIL for a bad address, host name or source;
 * -ECONNREFUSED; -EKEYREJECTED; -EHOSTUNREACH; -EHOSTDOWN; -ENODEV; -ETIMEDOUT.
 */
int amrdma_connect(struct amrdma_endpoint *ep, const char *address,
		   const struct amrdma_connect_options *options, struct amrdma_peer **peer);

/**
 * amrdma_disconnect() - end the flows to and from a peer, and give up its handle
 * @peer: the peer
 *
 * Calls already made still go. No more of the peer's calls run here.
 *
 * Return: 0, or -EINVAL for a job's peer.
 */
int amrdma_disconnect(struct amrdma_peer *peer);

/**
 * amrdma_keep() - keep the handle of a peer that connected to this endpoint
 * @peer: the peer
 *
 * Such a handle otherwise ends with the peer, once the callbacks have been told.
 * A kept one lasts until amrdma_disconnect() or amrdma_close().
 *
 * Return: 0.
 */
int amrdma_keep(struct amrdma_peer *peer);

/**
 * amrdma_peer_error() - ask whether a peer has ended
 * @peer: the peer
 *
 * Return: 0, or the error that calls to it now get.
 */
int amrdma_peer_error(const struct amrdma_peer *peer);

/**
 * amrdma_peer_name() - get a peer's address, in the form that amrdma_connect() takes
 * @peer: the peer
 * @name: gets the text
 * @size: the room at @name; %AMRDMA_NAME_SIZE is enough
 *
 * Return: 0, or -ERANGE.
 */
int amrdma_peer_name(const struct amrdma_peer *peer, char *name, size_t size);

/**
 * amrdma_peer_set_data() - attach a pointer to a peer
 * @peer: the peer
 * @data: what amrdma_peer_data() will return
 */
void amrdma_peer_set_data(struct amrdma_peer *peer, void *data);

/**
 * amrdma_peer_data() - get the pointer attached to a peer
 * @peer: the peer
 *
 * Return: the pointer, at first NULL.
 */
void *amrdma_peer_data(const struct amrdma_peer *peer);

/**
 * amrdma_caller() - learn who made a call
 * @call: as given to the handler
 *
 * Return: the peer, which can be called back, and for a broadcast is its root;
 * NULL on a worker thread, and for a call from amrdma_defer().
 */
struct amrdma_peer *amrdma_caller(const struct amrdma_call *call);

/**
 * amrdma_caller_name() - amrdma_peer_name() of the caller, on any thread
 * @call: as given to the handler, or by amrdma_defer()
 * @name: gets the text
 * @size: the room at @name
 *
 * Return: 0; -ERANGE; -EPIPE if the caller has gone; or -EOPNOTSUPP for a
 * broadcast that has left its handler, for which use amrdma_caller_rank().
 */
int amrdma_caller_name(const struct amrdma_call *call, char *name, size_t size);

/**
 * amrdma_call() - have a peer run a handler
 * @peer: the peer
 * @id: the handler's ID
 * @data: the payload, which may be reused on return
 * @size: its length, up to %AMRDMA_PAYLOAD_MAX
 *
 * The call joins a batch. If there is no room, this waits and runs handlers,
 * which must leave @data alone; in a handler or callback it queues instead.
 * After any error the call has not been made.
 *
 * If GCC or Clang optimises, most calls run inline if @size is a constant multiple of 8, up to 256.
 * Define AMRDMA_NO_INLINE before this header for a program that must start on version 0.1.0.
 *
 * Return: 0; -EMSGSIZE; -EAGAIN; -ENOBUFS if the queue is full, but not with
 * %AMRDMA_ELASTIC; -ENOMEM; -EBUSY between amrdma_reserve() and amrdma_commit();
 * or the error that ended the peer.
 */
int amrdma_call(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size);

/**
 * amrdma_call_array() - make a call for each element of an array
 * @peer: the peer
 * @id: the handler's ID, of any kind
 * @data: the array
 * @size: the length of an element. Multiples of 8 are copied many at a time
 * @count: how many elements
 * @made: if not NULL, gets how many calls were made, which matters after an error
 *
 * Return: as amrdma_call().
 */
int amrdma_call_array(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		      size_t count, size_t *made);

/**
 * amrdma_call_with() - amrdma_call() with options
 * @peer: the peer
 * @id: the handler's ID
 * @data: the payload
 * @size: its length
 * @options: options, or NULL
 *
 * Return: as amrdma_call(), or -ETIMEDOUT.
 */
int amrdma_call_with(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *options);

/**
 * amrdma_call_gather() - amrdma_call_with(), for a payload that is in several places
 * @peer: the peer
 * @id: the handler's ID
 * @parts: the payload's parts, in order, which may be reused on return
 * @count: how many
 * @options: options, or NULL
 *
 * Return: as amrdma_call_with().
 */
int amrdma_call_gather(struct amrdma_peer *peer, unsigned int id, const struct iovec *parts,
		       size_t count, const struct amrdma_call_options *options);

/**
 * amrdma_reserve() - get room in which to build a call's payload
 * @peer: the peer, which takes no other call until the reservation ends
 * @id: the handler's ID
 * @size: the most that the payload will take
 * @data: gets the room, 8-byte aligned
 *
 * The room is in the batch itself if the payload fits there now, and the receiver does not
 * share that batch's memory. Otherwise it is in a buffer that amrdma_commit() copies from.
 * Never waits.
 *
 * Return: as amrdma_call(), including -EAGAIN on a nonblocking endpoint without room.
 */
int amrdma_reserve(struct amrdma_peer *peer, unsigned int id, size_t size, void **data);

/**
 * amrdma_commit() - make the call that amrdma_reserve() began
 * @peer: the peer
 * @size: the payload's length, no more than was reserved
 * @options: options, or NULL
 *
 * May wait as amrdma_call() does. If it may not wait, it queues a call that finds no room.
 * Ends the reservation, unless an argument is wrong.
 *
 * Return: as amrdma_call_with(), but -EAGAIN or -ENOBUFS only at max_results.
 */
int amrdma_commit(struct amrdma_peer *peer, size_t size, const struct amrdma_call_options *options);

/**
 * amrdma_unreserve() - end a reservation without making the call
 * @peer: the peer
 *
 * Return: 0, or -EINVAL if there is none.
 */
int amrdma_unreserve(struct amrdma_peer *peer);

/**
 * amrdma_flush() - send a peer's batch now
 * @peer: the peer
 *
 * Return: 0, or the error that ended the peer.
 */
int amrdma_flush(struct amrdma_peer *peer);

/**
 * amrdma_flush_all() - send every peer's batch now
 * @ep: the endpoint
 *
 * Return: 0.
 */
int amrdma_flush_all(struct amrdma_endpoint *ep);

/**
 * amrdma_sync() - wait until every call made to a peer has run, and every operation ended
 * @peer: the peer
 * @timeout_ms: how long to wait
 *
 * By then, the calls that those handlers made back have run here too. If no
 * call was made since the last sync, the peer's process need not be running.
 *
 * Return: 0; -ENOSYS if a call since the last sync had no handler, or the error of
 * an operation that had no completion; -ETIMEDOUT; -EDEADLK in a handler; or the
 * error that ended the peer.
 */
int amrdma_sync(struct amrdma_peer *peer, int timeout_ms);

/**
 * amrdma_poll() - run the handlers and callbacks that are due, without waiting
 * @ep: the endpoint
 * @budget: the most handlers to run, or 0 for all that have arrived
 * @flags: %AMRDMA_FLUSH
 *
 * Return: how many handlers ran, or -EDEADLK in a handler.
 */
int amrdma_poll(struct amrdma_endpoint *ep, unsigned int budget, unsigned int flags);

/**
 * amrdma_wait() - flush, then wait for handlers or callbacks to run
 * @ep: the endpoint
 * @timeout_ms: how long to wait
 *
 * Return: how many handlers ran, which is 0 if there was work only for the
 * callbacks; -ETIMEDOUT; -EINTR after a signal; or -EDEADLK in a handler.
 */
int amrdma_wait(struct amrdma_endpoint *ep, int timeout_ms);

/**
 * amrdma_spin() - flush, spin until there is work or the time is up, and then poll
 * @ep: the endpoint
 * @us: the longest to spin, up to 10000 microseconds
 *
 * This is for a loop that may not sleep. Unlike an empty amrdma_poll(), it polls the link and
 * gives way to other tasks.
 *
 * Return: as amrdma_poll(), or -EINVAL.
 */
int amrdma_spin(struct amrdma_endpoint *ep, unsigned int us);

/**
 * amrdma_strerror() - explain an error
 * @error: a negative errno from this library
 *
 * If the library has just given @error to this thread, the text also names the rank,
 * the handler's ID and the limit, as far as they apply. As with errno, ask before the
 * thread next sends, polls, waits or allocates.
 *
 * Return: text with the cause and, where there is one, the remedy. It never changes,
 * and is never freed.
 */
const char *amrdma_strerror(int error);

/**
 * amrdma_version() - the version of the library that is running
 *
 * It may differ from the %AMRDMA_VERSION that the program was compiled with.
 * Any thread may call this, at any time. Version 0.1.0 lacks it, so a program
 * that must start there too has to find it with dlsym().
 *
 * Return: constant text of the form "MAJOR.MINOR.PATCH".
 */
const char *amrdma_version(void);

#include <amrdma/inline.h>
#include <amrdma/results.h>
#include <amrdma/memory.h>
#include <amrdma/bulk.h>
#include <amrdma/semaphore.h>
#include <amrdma/channel.h>
#include <amrdma/job.h>
#include <amrdma/team.h>

#ifdef __cplusplus
}
#endif

#endif
