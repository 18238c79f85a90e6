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

	if (peer->reservation.data)
		return -EBUSY;
	amr_events_reap(peer->ep);
	err = amrdma_peer_error(peer);
	if (!err && !amr_queue_empty(peer))
		amr_queue_pump(peer);
	return err;
}

/* Packs @item, unless something must go first. If it returns false, part may be packed. */
bool amr_send_now(struct amrdma_peer *peer, struct item *item)
{
	return amr_queue_empty(peer) && !peer->reservation.in_place && amr_pack(peer, item);
}

int amr_send_nowait(struct amrdma_peer *peer, struct item *item, unsigned int flags)
{
	item->flush = flags & AMRDMA_UNBATCHED;
	if (amr_send_now(peer, item))
		return 0;
	/* A payload larger than the peer's share would never fit, so one begun is accepted. */
	if (flags & CALL_FORCED || item->packed)
		return amr_queue_copy(peer, item);
	if (amr_send_queues(peer->ep, flags) && amr_queue_admits(peer, item->size))
		return amr_queue_copy(peer, item);
	return amr_room_refuse(peer, ROOM_SLOT, flags);
}

/*
 * Sends a control record that must not be lost. If it cannot, the flow ends. A peer that is
 * only leaving still gets it, since its calls that have run must have their replies.
 */
int amr_send_control(struct amrdma_peer *peer, enum control_id id, const void *data, size_t size)
{
	uint32_t type = record_type(KIND_CONTROL, id);
	int err;

	if (likely(size <= RECORD_MAX && record_fits(peer, size))) {
		record_write(&peer->batch, type, data, size);
		return batch_keep_timer(peer);
	}
	amr_events_reap(peer->ep);
	if (peer->flow.error || amr_peer_disconnected(peer))
		return amrdma_peer_error(peer);
	amr_queue_pump(peer);
	/* Two records a reply, a status and two SYNCs: the peer is past its limit of requests. */
	if (peer->queue.controls > 2 * REQUESTS_MAX + 3) {
		err = -EPROTO;
	} else {
		struct item item = { .data = data, .type = type, .size = size };

		err = amr_send_nowait(peer, &item, CALL_FORCED);
	}
	if (err)
		amr_peer_reject(peer, err);
	return err;
}
