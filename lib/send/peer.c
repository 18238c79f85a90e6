// SPDX-License-Identifier: MIT
/*
 * How a flow opens and ends. This only records what has happened, because it runs inside sends
 * too, where callbacks must not. recv/notify.c tells the user, in the next pass.
 */
#include "send/pack.h"

/* Nothing more can be sent. The first cause stays. */
void amr_peer_fail(struct amrdma_peer *peer, int error)
{
	if (peer->flow.error)
		return;
	peer->flow.error = error;
	peer->ep->failing++;
	amr_queue_drop(peer);
	amr_shared_stop(peer);
	batch_update_limit(peer);
	if (peer->roster.member)
		peer->ep->roster.hooks->peer_failed(peer);
}

/* Like amr_peer_fail(), for a cause that explains more than any before it. */
void amr_peer_blame(struct amrdma_peer *peer, int error)
{
	amr_peer_fail(peer, error);
	peer->flow.error = error;
}

static void flow_ask_cause(struct amrdma_peer *peer)
{
	struct amrdma_cmd_query query;

	if (amr_flow_query(&peer->ep->device, amr_flow(peer), &query))
		return;
	peer->flow.cause = query.out_cause;
	peer->flow.link_cause = amr_cause_of_link(&query);
}

static void flow_record_end(struct amrdma_peer *peer, const struct amrdma_event *event)
{
	struct amr_flow *flow = &peer->flow;

	flow->ending = ENDING_ENDED;
	flow->end_error = -event->error;
	flow->end_note = event->value;
	if (event->error && event->error != EPIPE && peer->ep->module_features & AMRDMA_HAS_PATHS)
		flow_ask_cause(peer);
	/* The kernel put the flow's last entry in the ring before it posted this event. */
	flow->end_position = load_acquire(&peer->ep->control->recv_tail);
	/* It may have begun to close, and then been cut short. */
	if (flow->end_error && !flow->rejected)
		amr_peer_blame(peer, flow->end_error);
	else
		amr_peer_fail(peer, flow->end_error ?: -EPIPE);
	amr_peer_schedule(peer, 0);
}

void amr_peer_event(struct amrdma_endpoint *ep, const struct amrdma_event *event)
{
	struct amrdma_peer *peer = &ep->peers[event->index];

	switch (event->type) {
	case AMRDMA_EVENT_ARRIVED:
		amr_peer_create(ep, event->index);
		peer->flow.connected = true;
		peer->flow.description = event->value;
		amr_peer_schedule(peer, DUE_ARRIVAL);
		break;
	case AMRDMA_EVENT_CONNECTED:
		peer->flow.connected = true;
		peer->flow.description = event->value;
		break;
	case AMRDMA_EVENT_ENDED:
		flow_record_end(peer, event);
		break;
	default:
		break;
	}
}

void amr_peer_set_announced(struct amrdma_peer *peer)
{
	peer->flow.ending = ENDING_ANNOUNCED;
	peer->ep->failing--;
}

/* From now on the user's sends are refused, and the peer's calls are skipped. */
void amr_peer_set_leaving(struct amrdma_peer *peer)
{
	if (!amr_peer_leaving(peer))
		peer->flow.departure = DEPARTURE_LEAVING;
	/* So that the peer does not take its later calls for accepted. */
	if (peer->shared_in.ring)
		__atomic_store_n(&peer->shared_in.ring->control.state, AMRDMA_SHARED_CLOSED,
				 __ATOMIC_SEQ_CST);
	batch_update_limit(peer);
}

/* For a peer that is leaving. The note tells it exactly how many of its calls were consumed. */
void amr_peer_disconnect_now(struct amrdma_peer *peer)
{
	struct amrdma_cmd_disconnect cmd = {
		.size = sizeof(cmd),
		.flow = amr_flow(peer),
		.note = peer->status.consumed,
	};

	if (amr_peer_disconnected(peer) || amr_peer_ended(peer))
		return;
	/* The peer must not take what it has got for the whole flow. */
	if (!amr_queue_empty(peer) || peer->flow.rejected)
		cmd.flags = AMRDMA_DISCONNECT_CUT;
	amr_queue_drop(peer);
	amr_flush(peer);
	amr_command(&peer->ep->device, AMRDMA_CMD_DISCONNECT, (uintptr_t)&cmd);
	peer->flow.departure = DEPARTURE_DISCONNECTED;
}

/* Disconnects once the queue has drained, and the count of calls run is final. */
void amr_peer_leave(struct amrdma_peer *peer)
{
	struct amrdma_endpoint *ep = peer->ep;

	amr_peer_set_leaving(peer);
	if (ep->in_handler && ep->dispatching == peer) {
		/* Dispatch counts the calls of a run only when its loop ends. */
		amr_run_interrupt(ep);
		amr_peer_schedule(peer, 0);
	} else if (amr_queue_pump(peer) && !peer->status.working) {
		amr_peer_disconnect_now(peer);
	}
}

/* Cuts the flow short, for a fault that this side found. */
void amr_peer_reject(struct amrdma_peer *peer, int error)
{
	amr_peer_blame(peer, error);
	peer->flow.rejected = true;
	amr_peer_leave(peer);
}

int amrdma_disconnect(struct amrdma_peer *peer)
{
	AMR_GUARD(amr_endpoint_of(peer));
	int err = amr_check_peer(peer);

	if (err)
		return err;
	if (peer->roster.member)
		return -EINVAL;
	amr_peer_set_kept(peer, false);
	amr_reservation_end(peer);
	amr_peer_leave(peer);
	amr_peer_release(peer);
	return 0;
}
