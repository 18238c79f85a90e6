// SPDX-License-Identifier: GPL-2.0
/*
 * How a flow ends.
 *
 * The side that disconnects stops receiving at once, and says so with STOP. It goes on sending
 * what it had accepted, for linger_ms at most, and then sends CLOSE. The reason in CLOSE tells
 * the peer whether it got everything. Every flow ends in amrdma_flow_detached(): when it sends
 * or receives CLOSE, or when its lane or its dial fails.
 */
#include "base/params.h"
#include "base/trace.h"
#include "flow/flow.h"

static bool flow_drained(const struct amrdma_flow *flow)
{
	return !flow->sendq.slot_count && amrdma_transfers_idle(&flow->transfers);
}

static void sending_abort(struct amrdma_flow *flow, int error, bool fetches_too)
{
	if (!flow->sendq.error && flow->sendq.copy_count)
		amrdma_ending_lose_span(flow, error);
	amrdma_flow_abort(flow, error, fetches_too);
}

/* The peer has not taken the rest in time. Dropping it lets the CLOSE go. */
static void linger_chore(struct amrdma_chore *chore)
{
	struct amrdma_flow *flow = container_of(chore, struct amrdma_flow, ending.linger_chore);

	amrdma_lock(&flow->lock);
	if (!flow_drained(flow))
		amrdma_ending_mark_cut(&flow->ending);
	sending_abort(flow, -ETIMEDOUT, true);
	amrdma_client_schedule(&flow->client, AMRDMA_READY);
	amrdma_unlock(&flow->lock);

	amrdma_client_kick(&flow->client);
	amrdma_flow_put(flow);
}

/* The uapi promises that the slots come back before the event. */
static void end_report(struct amrdma_flow *flow)
{
	const struct amrdma_event event = {
		.type = AMRDMA_EVENT_ENDED,
		.error = -flow->ending.error,
		.index = flow->index,
		.value = flow->ending.peer_note,
	};

	lockdep_assert_held(&flow->lock);
	if (flow->state == AMRDMA_FLOW_ENDED && !flow->transfers.failing &&
	    !flow->ending.reported) {
		flow->ending.reported = true;
		amrdma_rings_post(&flow->port->rings, &event);
	}
	amrdma_rings_wake(&flow->port->rings);
}

/* Ends the slots and the transfers that were too many for the step which aborted the flow. */
static void drain_chore(struct amrdma_chore *chore)
{
	struct amrdma_flow *flow = container_of(chore, struct amrdma_flow, ending.drain_chore);

	amrdma_lock(&flow->lock);
	while (amrdma_sendq_drain(&flow->sendq))
		amrdma_relock(&flow->lock);
	amrdma_transfers_fail(flow);
	end_report(flow);
	/* Its CLOSE may have been waiting for this. */
	amrdma_client_schedule(&flow->client, AMRDMA_READY);
	amrdma_unlock(&flow->lock);

	amrdma_client_kick(&flow->client);
	amrdma_flow_put(flow);
}

void amrdma_ending_init(struct amrdma_ending *ending, struct amrdma_user *user)
{
	amrdma_chore_init(&ending->linger_chore, user, linger_chore);
	amrdma_chore_init(&ending->drain_chore, user, drain_chore);
}

/* For the endpoint, which kicks the flow afterwards. Only the first call counts. */
void amrdma_flow_disconnect(struct amrdma_flow *flow, enum amrdma_reason reason, u64 note)
{
	amrdma_lock(&flow->lock);
	if (!flow->ending.closing && flow->state != AMRDMA_FLOW_ENDED) {
		flow->ending.closing = reason;
		flow->ending.note = note;
		/* A transfer may have cut the flow while it was still open. */
		if (flow->transfers.cut != U64_MAX)
			amrdma_ending_mark_cut(&flow->ending);
		amrdma_sendq_seal(&flow->sendq);
		amrdma_inbox_leave_ring(flow);
		kref_get(&flow->ref);
		amrdma_chore_queue(&flow->ending.linger_chore, READ_ONCE(amrdma_linger_ms));
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	}
	amrdma_unlock(&flow->lock);
	amrdma_rings_wake(&flow->port->rings);
}

/* STOP frees the peer's sender at once, however long this side takes to drain. */
enum amrdma_verdict amrdma_ending_fill(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	struct amrdma_ending *ending = &flow->ending;
	struct amrdma_wire_msg *msg;
	bool drained;

	if (!ending->closing)
		return AMRDMA_GO_ON;
	drained = flow_drained(flow);
	if (!drained && ending->stop_sent)
		return AMRDMA_GO_ON;
	msg = amrdma_frame_add(frame, drained ? AMRDMA_MSG_CLOSE : AMRDMA_MSG_STOP,
			       flow->client.id, 0);
	if (!msg)
		return AMRDMA_FRAME_FULL;
	msg->arg = cpu_to_le32(ending->closing);
	msg->value = cpu_to_le64(ending->note);
	ending->stop_sent = true;
	return drained ? AMRDMA_FINISHED : AMRDMA_GO_ON;
}

static int reason_to_error(const struct amrdma_wire_msg *msg)
{
	switch (le32_to_cpu(msg->arg)) {
	case AMRDMA_REASON_CLOSED:
		return -EPIPE;
	case AMRDMA_REASON_DIED:
		return -ECONNRESET;
	case AMRDMA_REASON_NO_PORT:
		return -ECONNREFUSED;
	case AMRDMA_REASON_BAD_KEY:
		return -EKEYREJECTED;
	case AMRDMA_REASON_FULL:
		return -EUSERS;
	default:
		return -ECONNABORTED;
	}
}

/* Takes a STOP or a CLOSE. */
enum amrdma_verdict amrdma_ending_receive(struct amrdma_flow *flow,
					  const struct amrdma_wire_msg *msg)
{
	flow->ending.peer_note = le64_to_cpu(msg->value);
	if (msg->type == AMRDMA_MSG_CLOSE) {
		flow->ending.peer_error = reason_to_error(msg);
		if (le32_to_cpu(msg->arg) == AMRDMA_REASON_MOVED &&
		    flow->state == AMRDMA_FLOW_OPENING) {
			flow->ending.peer_error = -EHOSTUNREACH;
			flow->ending.moved = true;
			amrdma_routes_doubt(&flow->addr);
		}
		return AMRDMA_FINISHED;
	}
	/* The peer takes no more data, but it still waits for its offers to be fetched. */
	sending_abort(flow, reason_to_error(msg), false);
	if (flow->ending.closing)
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	return AMRDMA_GO_ON;
}

/* The one place where a flow ends. With no @error, one side has sent CLOSE. */
void amrdma_flow_detached(struct amrdma_lane_client *client, int error)
{
	struct amrdma_flow *flow = amrdma_client_flow(client);
	struct amrdma_rings *rings = &flow->port->rings;

	amrdma_sources_remove(flow);
	amrdma_spread_leave(&flow->spread);
	amrdma_lock(&flow->lock);
	/* No data has left yet, so the outcome is not in doubt. */
	if (error == -ENOLINK && flow->state != AMRDMA_FLOW_OPEN)
		error = -EHOSTUNREACH;
	if (!error)
		error = flow->ending.peer_error ?: flow->ending.error;
	amrdma_flow_set_state(flow, AMRDMA_FLOW_ENDED);
	flow->ending.error = error;
	trace_amrdma_flow_end(flow->sendq.name, &flow->addr, error);
	if (error && error != -EPIPE)
		atomic64_inc(&rings->counts.errors);
	/* The opener's quota has bounded it so far. From now on, only this side keeps it. */
	if (flow->quota != AMRDMA_QUOTA_FLOWS)
		amrdma_user_count(rings->user, flow->quota, 1);

	amrdma_flow_abort(flow, error ?: -EPIPE, true);
	amrdma_inbox_end(flow);
	end_report(flow);
	amrdma_unlock(&flow->lock);

	/* A chore that has already begun finds nothing to do, and drops its own reference. */
	if (amrdma_chore_cancel(&flow->ending.linger_chore))
		amrdma_flow_put(flow);
	amrdma_inbox_cancel_retry(flow);
	amrdma_flow_put(flow);
}

bool amrdma_flow_ended(struct amrdma_flow *flow, u32 *error)
{
	bool ended;

	amrdma_lock(&flow->lock);
	ended = flow->ending.reported;
	*error = ended ? -flow->ending.error : 0;
	amrdma_unlock(&flow->lock);
	return ended;
}

/* For a flow that has ended. One that its peer has ended may since have lost its lane too. */
struct amrdma_cause amrdma_flow_cause(struct amrdma_flow *flow)
{
	if (flow->ending.moved)
		return AMRDMA_CAUSE(MOVED);
	if (flow->ending.peer_error || !flow->ending.error)
		return AMRDMA_CAUSE(NONE);
	return amrdma_client_cause(&flow->client);
}
