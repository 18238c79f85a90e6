// SPDX-License-Identifier: MIT
/*
 * The callbacks that tell the user about a peer: on_peer, on_room, and on_error for its end.
 * An end is announced once, and only after dispatch has passed the peer's last call.
 *
 * After each callback, a child of fork() finds peer->ep and every flag zero.
 */
#include "endpoint.h"

static void peer_notify(struct amrdma_peer *peer, enum amrdma_peer_event event)
{
	const struct amrdma_options *options = &peer->ep->options;

	peer->ep->notified = true;
	if (options->on_peer)
		options->on_peer(peer, event, options->arg);
}

static void peer_announce_end(struct amrdma_peer *peer)
{
	bool failed = peer->flow.rejected ||
		      (!amr_peer_leaving(peer) && peer->flow.error != -EPIPE);
	struct amrdma_error error = { .peer = peer };
	struct amrdma_endpoint *ep = peer->ep;
	struct amr_cause cause;

	amr_peer_set_announced(peer);
	amr_shared_unmap(&peer->shared_out.ring);
	for (int kind = 0; kind < ASSEMBLIES; kind++)
		amr_assembly_drop(ep, &peer->inbound.assemblies[kind]);
	if (peer->handle.awaited && !peer->flow.connected)
		return;
	/* First, since the job may turn the peer's error into the loss of a rank. */
	if (peer->roster.member)
		ep->roster.hooks->peer_ended(peer);
	ep->rma_hooks->semaphores_end(peer, peer->flow.error);
	error.error = peer->flow.error;
	amr_requests_fail(peer, &error, amr_outcome_count_losses(peer, &error));
	if (amr_forked(ep))
		return;
	/* What is left in the counts has nobody else to tell. */
	cause = amr_peer_cause(peer, error.error, FATE_UNKNOWN);
	if (failed || error.not_run || error.unknown)
		amr_outcome_report(&error, &cause);
	if (!amr_forked(ep) && (failed || !amr_peer_leaving(peer)))
		peer_notify(peer, failed ? AMRDMA_PEER_FAILED : AMRDMA_PEER_CLOSED);
}

static void peer_run_callbacks(struct amrdma_peer *peer)
{
	struct amrdma_endpoint *ep = peer->ep;

	if (amr_peer_take_due(peer, DUE_ARRIVAL)) {
		amr_features_ask_first(peer);
		peer_notify(peer, AMRDMA_PEER_ARRIVED);
	}
	if (amr_peer_take_due(peer, DUE_FLUSH))
		amr_flush(peer);
	if (amr_peer_take_due(peer, DUE_ROOM)) {
		ep->notified = true;
		if (ep->options.on_room && !amrdma_peer_error(peer))
			ep->options.on_room(peer, ep->options.arg);
	}
	if (amr_peer_leaving(peer) && amr_queue_empty(peer) && !peer->status.working)
		amr_peer_disconnect_now(peer);

	if (!amr_peer_ended(peer) || amr_peer_announced(peer))
		return;
	/* "Closed" says that its calls have run. A failure is announced without waiting. */
	if (peer->status.working && peer->flow.error == -EPIPE)
		return;
	if ((int32_t)(ep->cursor.head - peer->flow.end_position) >= 0 && amr_shared_finish(peer) &&
	    !peer->aside.bytes)
		peer_announce_end(peer);
	else
		amr_peer_schedule(peer, 0);
}

void amr_peers_run_callbacks(struct amrdma_endpoint *ep)
{
	amr_peers_visit_due(ep, peer_run_callbacks);
}
