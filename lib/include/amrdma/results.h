/* SPDX-License-Identifier: MIT */
/* Completions, results and replies. Include <amrdma.h>, not this. */
#ifndef AMRDMA_RESULTS_H
#define AMRDMA_RESULTS_H

/**
 * amrdma_completion_create() - make a countdown that operations can share
 * @completion: gets it, at zero
 *
 * Each operation that is given it adds one, and takes that away when it ends.
 * The first error is kept. Any thread may use it.
 *
 * Return: 0, or -ENOMEM.
 */
int amrdma_completion_create(struct amrdma_completion **completion);

/**
 * amrdma_completion_destroy() - free a completion
 * @completion: the completion, or NULL
 *
 * Return: 0, or -EBUSY while an operation, a waiter or a callback needs it.
 */
int amrdma_completion_destroy(struct amrdma_completion *completion);

/**
 * amrdma_completion_add() - count work of your own
 * @completion: the completion
 * @count: how many amrdma_completion_done() calls will follow
 *
 * Return: 0, or -ERANGE if that makes more than 2^32 - 1.
 */
int amrdma_completion_add(struct amrdma_completion *completion, unsigned int count);

/**
 * amrdma_completion_done() - take away one that amrdma_completion_add() added
 * @completion: the completion
 * @error: 0, or a negative errno
 *
 * Return: 0, or -ERANGE if there is none.
 */
int amrdma_completion_done(struct amrdma_completion *completion, int error);

/**
 * amrdma_completion_test() - look at a completion, without polling
 * @completion: the completion
 *
 * Return: -EINPROGRESS; or at zero, the first error or 0. If that error is
 * itself -EINPROGRESS, this gives -EREMOTE.
 */
int amrdma_completion_test(const struct amrdma_completion *completion);

/**
 * amrdma_completion_wait() - wait for zero
 * @completion: the completion
 * @ep: this thread's endpoint, which is flushed and runs handlers meanwhile; or
 *	NULL, to sleep while other threads poll
 * @timeout_ms: how long to wait
 *
 * After a timeout the operations go on: wait again, or use amrdma_cancel(). If
 * the job of @ep loses a rank, this cancels them and returns -EOWNERDEAD.
 *
 * Return: the first error, or 0; -ETIMEDOUT; -EDEADLK in a handler.
 */
int amrdma_completion_wait(struct amrdma_completion *completion, struct amrdma_endpoint *ep,
			   int timeout_ms);

/**
 * amrdma_completion_reset() - forget the error, and what amrdma_completion_add() added
 * @completion: the completion
 *
 * Return: 0, or -EBUSY while it counts operations.
 */
int amrdma_completion_reset(struct amrdma_completion *completion);

/**
 * amrdma_completion_notify() - have a callback run at zero, once
 * @completion: the completion. If it is at zero now, the callback is due now
 * @ep: the endpoint whose thread runs the callback, as it would a handler
 * @callback: gets the first error. It may send, free the completion or set it again
 * @arg: passed to it
 *
 * Return: 0, or -EBUSY if a callback is set and has not run.
 */
int amrdma_completion_notify(struct amrdma_completion *completion, struct amrdma_endpoint *ep,
			     void (*callback)(struct amrdma_completion *completion, int error,
					      void *arg),
			     void *arg);

/**
 * amrdma_request() - make a call whose reply goes into memory
 * @peer: the peer
 * @id: the handler's ID
 * @data: the payload
 * @size: its length
 * @result: where the reply goes, or NULL to discard it
 * @result_size: the room there
 * @completion: counts the call until it has its reply
 *
 * The quick form of amrdma_call_with() for these options. At max_results it
 * behaves as when there is no room, except that a handler gets -ENOBUFS. With
 * %AMRDMA_ELASTIC, a handler has no such limit.
 *
 * Return: as amrdma_call().
 */
int amrdma_request(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		   void *result, size_t result_size, struct amrdma_completion *completion);

/**
 * amrdma_invoke() - make a call and wait for its reply
 * @peer: the peer
 * @id: the handler's ID
 * @data: the payload
 * @size: its length
 * @result: where the reply goes, or NULL to discard it; never touched after return
 * @result_size: the room there
 * @timeout_ms: how long to wait
 *
 * Return: the reply's length; the handler's error; -EOVERFLOW; -ETIMEDOUT, and
 * then the call may still run; -EDEADLK in a handler; or as amrdma_call().
 */
int amrdma_invoke(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		  void *result, size_t result_size, int timeout_ms);

/**
 * enum amrdma_fate - what became of a call that ended with an error
 * @AMRDMA_UNKNOWN: it may or may not have run
 * @AMRDMA_NOT_RUN: it certainly did not run
 * @AMRDMA_RAN: it ran. The error is the handler's own, or its reply could not be delivered
 */
enum amrdma_fate {
	AMRDMA_UNKNOWN,
	AMRDMA_NOT_RUN,
	AMRDMA_RAN,
};

/**
 * amrdma_outcome() - learn whether a call ran, whatever its error is
 * @error: what this thread has just got from amrdma_invoke(), from a completion, or in
 *	on_result. Ask before the thread next sends, polls, waits or allocates, or looks
 *	at another completion. amrdma_completion_test() gives the same error afresh
 *
 * A completion's error is that of the first of its calls to fail. A library of version 0.1.0
 * does not say where an error reply came from, so the outcome of those is unknown.
 *
 * Return: the outcome.
 */
enum amrdma_fate amrdma_outcome(int error);

/**
 * amrdma_cancel() - stop waiting for an endpoint's calls that a completion counts
 * @ep: the endpoint
 * @completion: gets -ECANCELED for each
 *
 * The calls may still run, but their replies are dropped: neither their memory
 * nor their on_result is used again. A transfer may use its memory until the
 * completion ends, which takes at most about the module's timeout_ms. Broadcasts
 * along a tree, and collectives, are not affected.
 *
 * Return: how many were cancelled.
 */
int amrdma_cancel(struct amrdma_endpoint *ep, struct amrdma_completion *completion);

/**
 * amrdma_reply() - reply to a call
 * @call: as given to the handler, or by amrdma_defer(), which this frees
 * @data: the reply, which may be reused on return
 * @size: its length, up to %AMRDMA_PAYLOAD_MAX
 *
 * Never waits, and is never refused for lack of room. A handler that returns
 * without replying or deferring gives an empty reply. If the caller asked for
 * none, this does nothing.
 *
 * Return: 0; -EALREADY; -EMSGSIZE or -EINVAL, which the caller gets too; or the
 * error that ended the peer.
 */
int amrdma_reply(struct amrdma_call *call, const void *data, size_t size);

/**
 * amrdma_reply_error() - reply to a call with an error
 * @call: as for amrdma_reply()
 * @error: a negative number, which the caller gets as it is. amrdma_outcome() tells
 *	it from an error of the library's. Any other number counts as -EINVAL
 *
 * Return: as amrdma_reply().
 */
int amrdma_reply_error(struct amrdma_call *call, int error);

/**
 * amrdma_defer() - keep a call, to reply to it later from any thread
 * @call: as given to the handler. Its payload is not kept
 * @later: gets a call that must get one reply, even after the endpoint has closed
 *
 * Return: 0; -EALREADY; or -ENOMEM, which the caller gets too.
 */
int amrdma_defer(struct amrdma_call *call, struct amrdma_call **later);

#endif
