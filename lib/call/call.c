// SPDX-License-Identifier: MIT
/*
 * Making a call: the fast paths, and waiting for room. A call that returns an error has not
 * been accepted, and one that has been accepted keeps its place in the flow's order.
 */
#include "send/pack.h"

int amr_check_call(struct amrdma_peer *peer, unsigned int id, size_t size)
{
	int err = amr_check_peer(peer);

	if (err)
		return err;
	if (id > AMRDMA_ID_MAX)
		return amr_cause_invalid(BAD_ID_TEXT);
	if (size > AMRDMA_PAYLOAD_MAX)
		return -EMSGSIZE;
	return amr_ready_to_send(peer);
}

int amr_call_options(struct amrdma_call_options *to, const struct amrdma_call_options *from,
		     const struct amrdma_endpoint *ep)
{
	int err = amr_copy_options(to, sizeof(*to), from, END_OF(to, to->arg));

	if (err)
		return err;
	if (to->flags & ~(AMRDMA_NONBLOCK | AMRDMA_UNBATCHED | AMRDMA_ACCEPTED))
		return -EOPNOTSUPP;
	if (to->result_size && !to->result)
		return -EINVAL;
	if ((to->result || to->result_length) && !amr_wants_request(to))
		return -EINVAL;
	if (to->flags & AMRDMA_ACCEPTED &&
	    (!to->completion || to->result || to->result_length || to->on_result))
		return -EINVAL;
	to->flags |= ep->options.flags & AMRDMA_NONBLOCK;
	to->timeout_ms = to->timeout_ms ?: -1;
	return 0;
}

static bool item_left_queue(const void *arg)
{
	const struct item *item = arg;

	return list_empty(&item->node);
}

/* The item waits in the queue itself, so calls from handlers line up behind it. */
int amr_send_waiting(struct amrdma_peer *peer, struct item *item, int64_t deadline)
{
	int err;

	item->owner = ITEM_BORROWED;
	amr_queue_add(peer, item);
	amr_peer_pin(peer);
	if (peer->shared_out.patient)
		amr_shared_await_room(peer, item, deadline);
	err = peer->ep ? amr_await(peer->ep, item_left_queue, item, deadline) : 0;
	if (!peer->ep)
		return -EBADF;
	/* The item is on the caller's stack, so it cannot stay. */
	if (err) {
		amr_queue_remove(peer, item);
		amr_queue_pump(peer);
	}
	err = amr_peer_explain(peer, err ?: item->error);
	amr_peer_unpin(peer);
	return err;
}

/* Packs @item, or else waits, queues it or refuses it. */
int amr_send(struct amrdma_peer *peer, struct item *item, const struct amrdma_call_options *options)
{
	if (options->flags & CALL_FORCED || !amr_send_may_wait(peer->ep, options->flags))
		return amr_send_nowait(peer, item, options->flags);
	item->flush = options->flags & AMRDMA_UNBATCHED;
	if (unlikely(amr_hold_wants_pass(peer))) {
		amr_wake(peer->ep->mailbox);
	} else {
		peer->shared_out.patient = peer->shared_out.open && peer->ep->options.spin_us >= 0;
		if (amr_send_now(peer, item)) {
			peer->shared_out.patient = false;
			return 0;
		}
	}
	return amr_send_waiting(peer, item, item->deadline ?: amr_deadline(options->timeout_ms));
}

static bool request_may_go(const void *peer)
{
	return !amr_requests_full(peer) || amrdma_peer_error(peer);
}

static bool bulk_call_may_go(const void *peer)
{
	return !amr_bulk_calls_full(peer) || amrdma_peer_error(peer);
}

static int request_await_room(struct amrdma_peer *peer, struct item *item,
			      const struct amrdma_call_options *options)
{
	bool (*may_go)(const void *peer) = options->flags & CALL_BULK ? bulk_call_may_go :
									request_may_go;

	/* A handler's request is refused, not queued: replies must never wait behind it. */
	if (!amr_send_may_wait(peer->ep, options->flags))
		return amr_room_refuse(peer, ROOM_REQUEST, options->flags);
	/* One timeout covers this wait and the one for a slot. */
	item->deadline = amr_deadline(options->timeout_ms);
	return amr_await(peer->ep, may_go, peer, item->deadline) ?: amr_ready_to_send(peer);
}

/* Makes room for one more request. It may wait, so the peer must be pinned. */
int amr_request_admit(struct amrdma_peer *peer, struct item *item,
		      const struct amrdma_call_options *options)
{
	bool bulk = options->flags & CALL_BULK;
	bool full = bulk ? amr_bulk_calls_full(peer) : amr_requests_full(peer);
	int err = 0;

	if (full && !(options->flags & CALL_FORCED) && !amr_requests_are_elastic(peer))
		err = request_await_room(peer, item, options);
	if (err)
		return err;
	item->excess = amr_request_is_excess(peer, bulk);
	return amr_requests_grow(peer);
}

/* Gives @item a request. If it then cannot be sent, withdraw that. */
int amr_request_make(struct amrdma_peer *peer, struct item *item,
		     const struct amrdma_call_options *options)
{
	return amr_request_admit(peer, item, options) ?: amr_request_create(peer, item, options);
}

/* amr_send(), with a request if the options ask for one. */
int amr_send_call(struct amrdma_peer *peer, struct item *item,
		  const struct amrdma_call_options *options)
{
	int err = amr_phase_mark(peer);

	if (err)
		return err;
	if (!amr_wants_request(options))
		return amr_send(peer, item, options);
	amr_peer_pin(peer);
	err = amr_request_make(peer, item, options) ?: amr_send(peer, item, options);
	if (!peer->ep)
		return -EBADF;
	if (err && item->pending)
		amr_request_withdraw(peer, item->pending);
	amr_peer_unpin(peer);
	return err;
}

int amrdma_call_with(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *user_options)
{
	AMR_GUARD(amr_endpoint_of(peer));
	struct item item = { .data = data, .type = record_type(KIND_CALL, id), .size = size };
	struct amrdma_call_options options;
	int err;

	if (!data && size)
		return -EINVAL;
	err = amr_check_call(peer, id, size);
	if (err)
		return err;
	err = amr_call_options(&options, user_options, peer->ep);
	if (err)
		return err;
	return amr_cause_not_made(amr_send_call(peer, &item, &options), id);
}

static __attribute__((noinline)) int call_any_size(struct amrdma_peer *peer, unsigned int id,
						   const void *data, size_t size)
{
	if (unlikely(!peer || id > AMRDMA_ID_MAX || size > RECORD_MAX || (!data && size) ||
		     !record_fits(peer, size)))
		return amrdma_call_with(peer, id, data, size, NULL);
	batch_add(&peer->batch, record_type(KIND_CALL, id), data, size);
	batch_count_call(&peer->batch);
	return batch_keep_timer(peer);
}

int amrdma_call(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size)
{
	/* The commonest call of all is one more of the same, and of 8 bytes. */
	if (unlikely(size != 8 || !peer || !data || id > AMRDMA_ID_MAX ||
		     !batch_takes_word(&peer->batch, record_type(KIND_CALL, id))))
		return call_any_size(peer, id, data, size);
	batch_add_word(&peer->batch, data);
	batch_count_call(&peer->batch);
	return batch_keep_timer(peer);
}

/* A program that has this name cannot start on a library whose peers have another layout. */
extern typeof(amrdma_call) amrdma_inline_miss __attribute__((alias("amrdma_call")));

int amrdma_inline_wake(struct amrdma_peer *peer)
{
	return amr_timer_restart(peer);
}

/* Adds up to @count records to the open run, if it is one of theirs. Returns how many. */
static size_t run_extend(struct amrdma_peer *peer, uint32_t tag, const char *data, size_t count)
{
	struct amr_batch *batch = &peer->batch;
	uint32_t end = AMRDMA_RUN_END(batch->commit), size = tag_size(tag);

	if (AMRDMA_RUN_TAG(batch->commit) != tag || end >= batch->limit)
		return 0;
	count = min(count, (batch->limit - end) / size);
	batch_extend_run(batch, data, size, count);
	batch_keep_timer(peer);
	return count;
}

int amrdma_call_array(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		      size_t count, size_t *made)
{
	bool unpadded = size && size <= RECORD_MAX && !(size % 8);
	const char *bytes = data;
	size_t done = 0;
	int err = 0;

	/* An ordinary call does the checks and the waiting, and starts each slot's run. */
	while (done < count) {
		err = amrdma_call(peer, id, size ? bytes + done * size : NULL, size);
		if (err)
			break;
		done++;
		if (unpadded)
			done += run_extend(peer, record_type(KIND_CALL, id) | (uint32_t)size,
					   bytes + done * size, count - done);
	}
	if (made)
		*made = done;
	return err;
}

static __attribute__((noinline)) int request_slowly(struct amrdma_peer *peer, unsigned int id,
						    const void *data, size_t size, void *result,
						    size_t result_size,
						    struct amrdma_completion *completion)
{
	const struct amrdma_call_options options = {
		.size = sizeof(options),
		.completion = completion,
		.result = result,
		.result_size = result_size,
	};

	return completion ? amrdma_call_with(peer, id, data, size, &options) : -EINVAL;
}

static __attribute__((noinline)) int request_any_size(struct amrdma_peer *peer, unsigned int id,
						      const void *data, size_t size, void *result,
						      size_t result_size,
						      struct amrdma_completion *completion)
{
	if (unlikely(!peer || !data || !result || !completion || id > AMRDMA_ID_MAX ||
		     size > RECORD_MAX || !record_fits(peer, size) || amr_requests_full(peer) ||
		     !amr_rows_stock(peer->ep)))
		return request_slowly(peer, id, data, size, result, result_size, completion);
	amr_pending_count_in(peer->ep, completion);
	batch_add(&peer->batch, record_type(KIND_REQUEST, id), data, size);
	amr_request_add(peer, result, result_size, completion);
	return batch_keep_timer(peer);
}

int amrdma_request(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		   void *result, size_t result_size, struct amrdma_completion *completion)
{
	/* One more of the same calls no function, and so has no registers to save. */
	if (unlikely(size != 8 || !peer || !data || !result || !completion || id > AMRDMA_ID_MAX ||
		     !batch_takes_word(&peer->batch, record_type(KIND_REQUEST, id)) ||
		     completion != peer->ep->pending.held || amr_requests_full(peer) ||
		     !peer->ep->free_requests))
		return request_any_size(peer, id, data, size, result, result_size, completion);
	amr_pending_count_in_row(peer->ep);
	batch_add_word(&peer->batch, data);
	amr_request_add(peer, result, result_size, completion);
	return batch_keep_timer(peer);
}
