// SPDX-License-Identifier: MIT
/*
 * Sending without waiting. An item is packed, queued, or refused with nothing of it accepted.
 * call/call.c adds the fourth way, which is to wait.
 */
#include "send/pack.h"

/* Takes in returned slots and failures, and lets queued items go first. Runs no handler. */
int amr_ready_to_send(struct amrdma_peer *peer)
{
	int err;

	amr_cause_clear();
	if (peer->reservation.data)
		return -EBUSY;
	amr_events_reap(peer->ep);
	err = amrdma_peer_error(peer);
	if (!err && !amr_queue_empty(peer))
		amr_queue_pump(peer);
	return err ?: amr_phase_mark(peer);
}

/* Packs @item, unless something must go first. If it returns false, part may be packed. */
bool amr_send_now(struct amrdma_peer *peer, struct item *item)
{
	return amr_queue_empty(peer) && !peer->reservation.in_place &&
	       !amr_hold_keeps(peer, item) && !amr_hold_awaits_pass(peer) && amr_pack(peer, item);
}

int amr_send_nowait(struct amrdma_peer *peer, struct item *item, unsigned int flags)
{
	int err;

	item->flush = flags & AMRDMA_UNBATCHED;
	if (amr_send_now(peer, item))
		return 0;
	/* A payload larger than the peer's share would never fit, so one begun is accepted. */
	if (flags & CALL_FORCED || item->packed ||
	    (amr_send_queues(peer->ep, flags) && amr_queue_admits(peer, item->size)))
		err = amr_queue_copy(peer, item);
	else
		err = amr_room_refuse(peer, ROOM_SLOT, flags);
	/* There may be room, and only held calls in its way. */
	if (!err && item->is_reply)
		amr_queue_pump(peer);
	amr_hold_bring_pass(peer);
	return err;
}

/* Whether the peer has broken its limit of requests, or with none, has ignored a CONTROL_HOLD. */
static bool replies_overrun(const struct amrdma_peer *peer)
{
	/* A reply takes up to two records. */
	return peer->queue.replies > 2 * REQUESTS_MAX &&
	       (!amr_peer_has_feature(peer, RECORD_FEATURE_UNLIMITED) ||
		peer->aside.bytes > ASIDE_MAX);
}

/*
 * Sends a record of a reply, which must not be lost. If it cannot, the flow ends. A peer that is
 * only leaving still gets it, since its calls that have run must have their replies.
 */
int amr_send_reply(struct amrdma_peer *peer, enum control_id id, const void *data, size_t size)
{
	uint32_t type = record_type(KIND_CONTROL, id);
	struct item item;
	int err;

	if (likely(size <= RECORD_MAX && record_fits(peer, size))) {
		record_write(&peer->batch, type, data, size);
		return batch_keep_timer(peer);
	}
	amr_events_reap(peer->ep);
	if (peer->flow.error || amr_peer_disconnected(peer))
		return amrdma_peer_error(peer);
	amr_queue_pump(peer);
	item = (struct item) { .data = data, .type = type, .size = size, .is_reply = true };
	/* A reply needs no mark, but the fast paths stay barred until that has gone. */
	err = replies_overrun(peer) ? -EPROTO : amr_phase_mark(peer);
	err = err ?: amr_send_nowait(peer, &item, CALL_FORCED);
	if (err)
		amr_peer_reject(peer, err);
	return err;
}
