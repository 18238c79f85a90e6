// SPDX-License-Identifier: MIT
/*
 * Waiting for room in a full shared ring. Nothing wakes a sender for that, so it spins, but only
 * while the receiver keeps taking this flow's calls. After that, the flow goes through the module.
 */
#include "endpoint.h"

/* How long the receiver may take over one batch. Each wait in vain halves that for the next. */
#define PATIENCE_US		512
#define HALVINGS_MAX		5
/* A receiver could also claim progress for ever. */
#define WAIT_MAX_MS		50

struct shared_wait {
	const struct amrdma_peer *peer;
	uint32_t progress;
};

static bool receiver_moved(const struct shared_wait *wait)
{
	return load_relaxed(&wait->peer->shared_out.ring->progress) != wait->progress ||
	       amr_shared_backlog(wait->peer) < AMRDMA_SHARED_SLOTS;
}

static bool spin_over(const void *arg)
{
	const struct shared_wait *wait = arg;

	return receiver_moved(wait) || amr_has_work(wait->peer->ep);
}

/* Runs handlers meanwhile. Returns whether the receiver made progress in time. */
static bool receiver_await(struct amrdma_peer *peer, int64_t deadline)
{
	struct amr_shared_out *out = &peer->shared_out;
	struct shared_wait wait = { peer, load_relaxed(&out->ring->progress) };

	deadline = min(deadline, amr_now() + (PATIENCE_US >> out->halvings) * INT64_C(1000));
	while (amr_spin_until(spin_over, &wait, deadline)) {
		bool moved = receiver_moved(&wait);

		amrdma_poll(peer->ep, 0, AMRDMA_FLUSH);
		/* A child of fork() finds no open slot either. */
		if (!out->open)
			return false;
		if (moved) {
			out->halvings = 0;
			return true;
		}
		if (amr_expired(deadline))
			break;
	}
	out->halvings = min(out->halvings + 1, HALVINGS_MAX);
	return false;
}

/* For a pinned peer that is patient, and has @item in its queue. It is not patient afterwards. */
void amr_shared_await_room(struct amrdma_peer *peer, const struct item *item, int64_t deadline)
{
	struct amrdma_endpoint *ep = peer->ep;

	deadline = min(deadline, amr_deadline(WAIT_MAX_MS));
	amr_flush_all(ep);
	while (peer->shared_out.open && !list_empty(&item->node) && !amr_expired(deadline) &&
	       receiver_await(peer, deadline))
		amr_queue_pump_all(ep);
	if (amr_forked(ep))
		return;
	peer->shared_out.patient = false;
	amr_queue_pump_all(ep);
	/* No event is coming to bring the pass that runs on_room. */
	if (!list_empty(&ep->table.due))
		amr_wake(ep->mailbox);
}
