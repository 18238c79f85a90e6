// SPDX-License-Identifier: MIT
/* Making a call: the fast path, and what to do when there is no room. */
#include "send/pack.h"

int amr_check_call(struct amrdma_peer *peer, unsigned int id, size_t size)
{
	int err = amr_check_peer(peer);

	if (err)
		return err;
	if (id > AMRDMA_ID_MAX)
		return -EINVAL;
	return size > AMRDMA_PAYLOAD_MAX ? -EMSGSIZE : amr_ready_to_send(peer);
}

/* Takes in news of slots and failures, and lets queued items go first. Runs no handler. */
int amr_ready_to_send(struct amrdma_peer *peer)
{
	int err;

	if (peer->reservation.data)
		return -EBUSY;
	amr_reap(peer->ep);
	err = amrdma_peer_error(peer);
	if (!err)
		amr_queue_pump(peer);
	return err;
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

static bool left_queue(const void *arg)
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
	peer->pins++;
	err = amr_await(peer->ep, left_queue, item, deadline);
	if (!peer->ep)
		return -EBADF;
	if (err) {
		amr_queue_remove(peer, item);
		amr_queue_pump(peer);
	}
	amr_peer_unpin(peer);
	return err ?: item->error;
}

/* Packs @item, or else waits, queues it or refuses it. */
int amr_send(struct amrdma_peer *peer, struct item *item, const struct amrdma_call_options *options)
{
	bool queues = peer->ep->in_handler || options->flags & CALL_QUEUES;

	item->flush = options->flags & AMRDMA_UNBATCHED;
	if (list_empty(&peer->queue) && !peer->reservation.in_place && amr_pack(peer, item))
		return 0;
	if (options->flags & CALL_FORCED)
		return amr_queue_copy(peer, item);
	if (!queues && !(options->flags & AMRDMA_NONBLOCK))
		return amr_send_waiting(peer, item,
					item->deadline ?: amr_deadline(options->timeout_ms));
	/* A payload larger than the peer's share would never fit, so one begun is accepted. */
	if (item->packed || (queues && amr_queue_admits(peer, item->size)))
		return amr_queue_copy(peer, item);
	amr_queue_want_room(peer);
	return queues ? -ENOBUFS : -EAGAIN;
}

/* amr_send(), with a request if the options ask for one. */
int amr_send_call(struct amrdma_peer *peer, struct item *item,
		  const struct amrdma_call_options *options)
{
	int err;

	if (!amr_wants_request(options))
		return amr_send(peer, item, options);
	peer->pins++;
	err = amr_request_make(peer, item, options) ?: amr_send(peer, item, options);
	if (!peer->ep)
		return -EBADF;
	if (err && item->request)
		amr_request_withdraw(peer, item->request);
	amr_peer_unpin(peer);
	return err;
}

static __attribute__((noinline)) int wake_timer(struct amrdma_peer *peer)
{
	amr_doorbell(peer->ep, AMRDMA_DOORBELL_OPEN_SLOTS);
	return 0;
}

/* Sends a control record that must not be lost. If it cannot, the flow ends. */
int amr_send_forced(struct amrdma_peer *peer, uint32_t type, const void *data, size_t size)
{
	static const struct amrdma_call_options forced = { .flags = CALL_FORCED };
	int err;

	if (likely(size <= RECORD_MAX && record_fits(peer, size))) {
		record_write(peer, type, data, size);
		return unlikely(timer_stopped(peer)) ? wake_timer(peer) : 0;
	}
	amr_reap(peer->ep);
	if (peer->error || peer->disconnected)
		return amrdma_peer_error(peer);
	amr_queue_pump(peer);
	/* Two records an answer, and a status: the peer has passed its limit of requests. */
	if (peer->queued_controls > 2 * REQUESTS_MAX + 2)
		err = -EPROTO;
	else
		err = amr_send(peer, &(struct item) { .data = data, .type = type, .size = size },
			       &forced);
	if (err)
		amr_peer_reject(peer, err);
	return err;
}

int amrdma_call_with(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *user_options)
{
	struct item item = { .data = data, .type = record_type(KIND_CALL, id), .size = size };
	struct amrdma_call_options options;

	if (!data && size)
		return -EINVAL;
	return amr_check_call(peer, id, size) ?:
	       amr_call_options(&options, user_options, peer->ep) ?:
	       amr_send_call(peer, &item, &options);
}

static __attribute__((noinline)) int call_any(struct amrdma_peer *peer, unsigned int id,
					      const void *data, size_t size)
{
	if (unlikely(!peer || id > AMRDMA_ID_MAX || size > RECORD_MAX || (!data && size) ||
		     !record_fits(peer, size)))
		return amrdma_call_with(peer, id, data, size, NULL);
	record_write(peer, record_type(KIND_CALL, id), data, size);
	peer->calls++;
	if (size == 8) {
		peer->word_id = id;
		peer->word_limit = peer->commit - AMRDMA_RUN_END(peer->commit) + peer->limit;
	}
	return unlikely(timer_stopped(peer)) ? wake_timer(peer) : 0;
}

int amrdma_call(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size)
{
	uint64_t commit;

	/* The commonest call of all is one more of the same, and of 8 bytes. */
	if (unlikely(size != 8 || !peer || !data || id != peer->word_id ||
		     peer->commit >= peer->word_limit))
		return call_any(peer, id, data, size);
	commit = peer->commit;
	memcpy(peer->data + AMRDMA_RUN_END(commit), data, 8);
	publish(peer, commit + 8);
	peer->calls++;
	return unlikely(timer_stopped(peer)) ? wake_timer(peer) : 0;
}

/* Adds up to @count records to the open run, if it is one of theirs. Returns how many. */
static size_t extend_run(struct amrdma_peer *peer, uint32_t tag, const char *data, size_t count)
{
	uint32_t end = AMRDMA_RUN_END(peer->commit), size = tag_size(tag);

	if (AMRDMA_RUN_TAG(peer->commit) != tag || end >= peer->limit)
		return 0;
	count = MIN(count, (peer->limit - end) / size);
	memcpy(peer->data + end, data, count * size);
	peer->calls += count;
	publish(peer, peer->commit + count * size);
	if (unlikely(timer_stopped(peer)))
		wake_timer(peer);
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
			done += extend_run(peer, record_type(KIND_CALL, id) | (uint32_t)size,
					   bytes + done * size, count - done);
	}
	if (made)
		*made = done;
	return err;
}
