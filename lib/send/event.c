// SPDX-License-Identifier: MIT
/*
 * Taking the kernel's events. A send does this to find free slots, so no event may run a
 * callback here, except for a buffer's release. What needs one is scheduled for the next pass.
 */
#include "endpoint.h"

static void slot_returned(struct amrdma_endpoint *ep, const struct amrdma_event *event)
{
	struct slot *slot = &ep->pool.slots[event->index];
	struct amrdma_peer *peer = slot->peer;
	bool was_open = slot == peer->share.open;
	struct amr_pending *pending;

	/* Only a flow that has failed gives an open slot back. */
	if (was_open)
		amr_slot_close(peer);
	amr_outcome_note_slot(peer, slot->calls, event);
	if (event->error)
		amr_peer_fail(peer, -event->error);
	if (peer->requests.accepting)
		amr_requests_accepted(peer);
	/* Their results are in the slot, so they go before it can be used again. */
	while (slot->operations.first) {
		pending = amr_pending_pop(&slot->operations);
		pending->ops->ended(pending, -event->error, event->flags & AMRDMA_EVENT_UNSENT);
	}
	pending = slot->part.pending;
	if (pending) {
		pending->ops->part_ended(&slot->part, -event->error,
					 event->flags & AMRDMA_EVENT_UNSENT);
		slot->part.pending = NULL;
	}
	amr_slot_recycle(slot, was_open);
}

/* Leaves event_head alone, so the descriptor stays readable until a pass has acted on these. */
void amr_events_reap(struct amrdma_endpoint *ep)
{
	/* Pairs with the kernel's release, after it has written the events. */
	uint32_t tail = load_acquire(&ep->control->event_tail);
	struct amr_events *events = &ep->events;

	while (events->next != tail) {
		const struct amrdma_event *event = &events->ring[events->next++ & events->mask];

		if (event->type == AMRDMA_EVENT_SLOT)
			slot_returned(ep, event);
		else if (event->type == AMRDMA_EVENT_WOKEN)
			amr_woken(ep);
		else if (event->type == AMRDMA_EVENT_TRANSFER)
			ep->rma_hooks->transfer_ended(ep, event);
		else
			amr_peer_event(ep, event);
	}
}
