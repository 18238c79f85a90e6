// SPDX-License-Identifier: MIT
/*
 * Holding calls back, so that a peer which has set calls aside need not keep ever more of them.
 *
 * Such a peer takes whatever comes, so its caller never lacks a slot. It asks the caller to stop
 * with a CONTROL_HOLD. A caller reads that only in a pass, so one whose calls may be set aside
 * makes a pass whenever it has sent as much as a pass can read. Replies are never held.
 */
#include "endpoint.h"

#define SENT_MAX	(1 << 20)

int amr_hold_take(struct amrdma_peer *peer, const void *data, size_t size)
{
	const struct hold *hold = data;

	if (size < sizeof(*hold))
		return -EPROTO;
	peer->hold.asked = hold->on;
	return 0;
}

/* Dispatch skips all that comes from a peer which is leaving, so no end of its hold would come. */
bool amr_hold_keeps_calls(const struct amrdma_peer *peer)
{
	return peer->hold.asked && !amr_peer_leaving(peer);
}

/* The lower of the two limits, so that it is safe for either kind of request. */
bool amr_hold_keeps_excess(const struct amrdma_peer *peer, const struct item *item)
{
	return item->excess && !item->packed &&
	       !amr_peer_has_feature(peer, RECORD_FEATURE_UNLIMITED) &&
	       peer->requests.count - peer->queue.excess >= BULK_CALLS_MAX;
}

/* Whether the item is not to be packed yet, though there may be room. */
bool amr_hold_keeps(const struct amrdma_peer *peer, const struct item *item)
{
	bool is_call = tag_is_call(item->type) || (item->pending && item->pending->wants_reply);

	return (is_call && !item->packed && amr_hold_keeps_calls(peer)) ||
	       amr_hold_keeps_excess(peer, item);
}

/* Whether the peer's replies, or its CONTROL_HOLD, have gone unread for too long. */
bool amr_hold_wants_pass(const struct amrdma_peer *peer)
{
	return peer->hold.pass == peer->ep->passes &&
	       peer->hold.sent > min(peer->ep->options.recv_size, SENT_MAX) &&
	       (peer->requests.count || peer->marking.unanswered);
}

/* A sender that cannot make the pass queues until then, if that cannot get it refused. */
bool amr_hold_awaits_pass(const struct amrdma_peer *peer)
{
	return peer->ep->options.flags & AMRDMA_ELASTIC && amr_hold_wants_pass(peer);
}

/* For whoever has queued or refused a send. A shared ring brings no event to cause the pass. */
void amr_hold_bring_pass(struct amrdma_peer *peer)
{
	struct amrdma_endpoint *ep = peer->ep;

	if (amr_hold_awaits_pass(peer) && !(ep->in_handler && ep->due.pass))
		amr_wake(ep->mailbox);
}

void amr_hold_count_sent(struct amrdma_peer *peer, size_t bytes)
{
	if (peer->hold.pass != peer->ep->passes)
		peer->hold.sent = 0;
	peer->hold.pass = peer->ep->passes;
	peer->hold.sent += bytes;
}
