/* SPDX-License-Identifier: MIT */
/* Calls whose data moves by RDMA. Include <amrdma.h>, not this. */
#ifndef AMRDMA_BULK_H
#define AMRDMA_BULK_H

#define AMRDMA_ARGS_MAX		256U

/**
 * struct amrdma_bulk_options - how to make a bulk call
 * @size: sizeof(struct amrdma_bulk_options)
 * @flags: %AMRDMA_UNORDERED, %AMRDMA_UNBATCHED, %AMRDMA_NONBLOCK
 * @timeout_ms: how long to wait for room; by default, as long as the peer lives
 * @completion: counts the call until it has its reply and its source may be reused
 * @args: what the handler gets from amrdma_call_args(); copied at once
 * @args_size: its length, up to %AMRDMA_ARGS_MAX
 * @result: as in &struct amrdma_call_options
 * @result_size: likewise
 * @result_length: likewise
 * @on_result: likewise. With @result_locator, it gets the length but no data
 * @arg: likewise
 * @result_locator: in place of @result: writable memory of this process, into
 *	which the target puts its reply
 */
struct amrdma_bulk_options {
	size_t size;
	unsigned int flags;
	int timeout_ms;
	struct amrdma_completion *completion;
	const void *args;
	size_t args_size;
	void *result;
	size_t result_size;
	size_t *result_length;
	void (*on_result)(int error, const void *data, size_t size, void *arg);
	void *arg;
	const struct amrdma_locator *result_locator;
};

/**
 * amrdma_call_pull() - have a peer fetch some data, and run a handler on it
 * @peer: the peer
 * @id: the handler's ID
 * @buffer: the data, which needs no rights; or NULL, for a call with only arguments
 * @offset: where it starts in the buffer's view
 * @size: its length
 * @options: options, or NULL
 *
 * The buffer may be dropped at once. A peer that takes nothing so large replies
 * -EFBIG. There is no room while 1024 bulk calls to it await replies, except for a
 * handler with %AMRDMA_ELASTIC.
 *
 * Return: as amrdma_call_with(), or -ERANGE.
 */
int amrdma_call_pull(struct amrdma_peer *peer, unsigned int id, const struct amrdma_buffer *buffer,
		     size_t offset, size_t size, const struct amrdma_bulk_options *options);

/**
 * amrdma_call_push() - put some data, and run a handler on that memory
 * @peer: the peer
 * @id: the handler's ID. If the put fails, it does not run
 * @to: a locator of the peer's
 * @to_offset: where in that
 * @buffer: the data
 * @offset: where it starts in the buffer's view
 * @size: its length
 * @options: options, or NULL
 *
 * Return: as amrdma_call_pull().
 */
int amrdma_call_push(struct amrdma_peer *peer, unsigned int id, const struct amrdma_locator *to,
		     uint64_t to_offset, const struct amrdma_buffer *buffer, size_t offset,
		     size_t size, const struct amrdma_bulk_options *options);

/**
 * typedef amrdma_placer_fn - decides where a pull's data goes, before it moves
 * @call: for amrdma_call_args() and amrdma_caller()
 * @size: the data's length
 * @buffer: may be set to a reference to the destination, which the library drops
 * @arg: the handler's
 *
 * Return: 0, or a negative number to refuse the call, which the caller gets.
 */
typedef int (*amrdma_placer_fn)(struct amrdma_call *call, size_t size,
				struct amrdma_buffer **buffer, void *arg);

/**
 * amrdma_register_placer() - give a handler a placer, which runs on the endpoint's thread
 * @ep: the endpoint
 * @id: the handler's ID
 * @placer: the function, or NULL to remove it
 *
 * Return: 0, or -ENOSYS if the ID has no handler.
 */
int amrdma_register_placer(struct amrdma_endpoint *ep, unsigned int id, amrdma_placer_fn placer);

/**
 * amrdma_call_args() - get a bulk call's arguments
 * @call: as given to the handler or the placer
 * @size: gets their length, which is 0 for other calls
 *
 * Return: the arguments, 8-byte aligned; valid until the handler returns.
 */
const void *amrdma_call_args(const struct amrdma_call *call, size_t *size);

/**
 * amrdma_call_buffer() - keep the data of a pull
 * @call: as given to the handler
 * @buffer: gets a reference
 *
 * Return: 0; -ENODATA if the call pulled nothing; or -ENOMEM.
 */
int amrdma_call_buffer(const struct amrdma_call *call, struct amrdma_buffer **buffer);

/**
 * amrdma_reply_buffer() - amrdma_reply() from a buffer, which may be dropped at once
 * @call: as for amrdma_reply()
 * @buffer: the buffer
 * @offset: where the reply starts in its view
 * @size: the reply's length
 *
 * If the caller gave a result locator, the reply may have any length, and moves
 * with no copy: leave it alone until the buffer is the sole owner again.
 *
 * Return: as amrdma_reply(), or -ERANGE, which the caller gets too.
 */
int amrdma_reply_buffer(struct amrdma_call *call, const struct amrdma_buffer *buffer, size_t offset,
			size_t size);

/**
 * struct amrdma_slice - part of a buffer's view
 * @offset: where it starts
 * @size: its length
 */
struct amrdma_slice {
	size_t offset;
	size_t size;
};

/**
 * amrdma_broadcast_buffer() - make a bulk call with the same data to every rank
 * @ep: an endpoint of a job
 * @id: the handler's ID
 * @buffer: the data
 * @to: a locator for each target, to push to; or NULL, for the targets to pull
 * @options: NULL, or flags, a timeout, arguments, and a completion that covers every
 *	handler. With %AMRDMA_PER_PROCESS, only the ranks with this local rank
 *
 * These are direct calls, this rank included, and are ordered as such.
 *
 * Return: as amrdma_call_pull(). Once one target's call is made, this returns 0,
 * and the others' errors go where that call's would.
 */
int amrdma_broadcast_buffer(struct amrdma_endpoint *ep, unsigned int id,
			    const struct amrdma_buffer *buffer, const struct amrdma_locator *to,
			    const struct amrdma_bulk_options *options);

/**
 * amrdma_scatter() - amrdma_broadcast_buffer(), with a different slice for each target
 * @ep: an endpoint of a job
 * @id: the handler's ID
 * @buffer: the data
 * @slices: one for each target; or NULL for equal parts, which must leave nothing over
 * @to: as for amrdma_broadcast_buffer()
 * @options: likewise
 *
 * Return: as amrdma_broadcast_buffer().
 */
int amrdma_scatter(struct amrdma_endpoint *ep, unsigned int id, const struct amrdma_buffer *buffer,
		   const struct amrdma_slice *slices, const struct amrdma_locator *to,
		   const struct amrdma_bulk_options *options);

#endif
