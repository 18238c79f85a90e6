// SPDX-License-Identifier: MIT
/*
 * Where a peer's next slot comes from: the pool, or a ring that it shares with the receiver.
 *
 * A busy same-node flow offers a ring, and moves onto it once that is taken. It goes back to the
 * pool for what only the module can carry, and when the receiver lets the ring fill. So a flow
 * holds as much as it would without a ring, and a slow receiver is met in one way only.
 *
 * Two marks keep the order. A slot that ends with SHARED_PAUSE stops the receiver from reading
 * the ring, and a CONTROL_SHARED_RESUME through the module lets it go on.
 */
#include "send/pack.h"

/* Slots in a row, with no operation in them, before an offer and before a return to the ring. */
#define BUSY_TO_OFFER	64
#define BUSY_TO_RESUME	8
/* After a refusal, which costs a system call. */
#define BUSY_TO_RETRY	4096

static void control_write(struct amrdma_peer *peer, enum control_id id)
{
	record_write(&peer->batch, record_type(KIND_CONTROL, id), NULL, 0);
}

static void ring_offer(struct amrdma_peer *peer)
{
	struct amr_shared_out *out = &peer->shared_out;

	if (out->busy < (out->refused ? BUSY_TO_RETRY : BUSY_TO_OFFER))
		return;
	out->busy = 0;
	out->ring = amr_shared_map(peer, AMRDMA_SHARED_SEND(amr_flow(peer)));
	out->refused = !out->ring;
	if (out->ring)
		control_write(peer, CONTROL_SHARED_OFFER);
}

/* The mark must not wait for a deadline, since a flush of the ring does not send it. */
static void ring_resume(struct amrdma_peer *peer)
{
	struct amr_shared_out *out = &peer->shared_out;

	if (amr_shared_backlog(peer))
		return;
	out->left = 0;
	if (out->busy < BUSY_TO_RESUME || !amr_shared_taken(peer))
		return;
	/* A call that has left its handler counts as work until its reply is in the flow. */
	if (out->detached && amr_work_open(peer->ep->mailbox))
		return;
	out->detached = false;
	control_write(peer, CONTROL_SHARED_RESUME);
	amr_seal(peer);
	amr_doorbell(peer->ep, 0);
	amr_shared_slot_open(peer);
}

/* For an operation, or a call whose acceptance is awaited. Its slots come from amr_slot_next(). */
void amr_path_use_pool(struct amrdma_peer *peer)
{
	peer->shared_out.busy = 0;
	if (!peer->shared_out.open)
		return;
	peer->shared_out.left = min(amr_shared_backlog(peer) - 1, AMRDMA_SHARED_SLOTS - 1);
	amr_shared_slot_end(peer, SHARED_PAUSE);
	amr_ring_if_due(peer->ep, 0);
}

/* Such a call's reply may go through the module at any time, and later calls must not pass it. */
void amr_path_note_detached(struct amrdma_peer *peer)
{
	peer->shared_out.detached = true;
	amr_path_use_pool(peer);
}

static bool path_next(struct amrdma_peer *peer, size_t wanted)
{
	struct amr_shared_out *out = &peer->shared_out;

	if (out->open && amr_shared_taken(peer)) {
		if (amr_shared_backlog(peer) < AMRDMA_SHARED_SLOTS) {
			amr_shared_slot_end(peer, SHARED_NEXT);
			amr_shared_slot_open(peer);
			amr_ring_if_due(peer->ep, 0);
			return true;
		}
		if (out->patient)
			return false;
	}
	if (out->open)
		amr_path_use_pool(peer);
	if (!amr_slot_next(peer, wanted))
		return false;
	if (!(peer->flow.description & AMRDMA_FLOW_LOCAL) || amr_peer_leaving(peer))
		return true;
	out->busy++;
	if (out->ring)
		ring_resume(peer);
	else
		ring_offer(peer);
	return true;
}

/* As amr_slot_next(), for records that may take either path. */
bool amr_path_next(struct amrdma_peer *peer, size_t wanted)
{
	/* If the last slot has been sealed already, the next record stands in for it. */
	size_t sent = max(AMRDMA_RUN_END(peer->batch.commit), min(wanted, AMRDMA_SPAN_MAX));

	if (!path_next(peer, wanted))
		return false;
	amr_hold_count_sent(peer, sent);
	return true;
}
