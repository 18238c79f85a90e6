// SPDX-License-Identifier: GPL-2.0
/* The messages of a flow: which to send next, and what each one received means. */
#include "flow/flow.h"
#include "flow/inbox.h"
#include "base/trace.h"

static bool add_open(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	struct amrdma_wire_open *open;
	struct amrdma_wire_msg *msg;

	msg = amrdma_frame_add(frame, AMRDMA_MSG_OPEN, flow->client.id, sizeof(*open));
	if (!msg)
		return false;
	msg->arg = cpu_to_le32(amrdma_recvring_window(&flow->port->rings.recv));
	open = (void *)msg->body;
	open->to_port = cpu_to_le16(flow->addr.port);
	open->from_port = cpu_to_le16(flow->port->number);
	open->reserved = 0;
	memcpy(open->key, flow->key, sizeof(open->key));
	flow->state = AMRDMA_FLOW_OPENING;
	return true;
}

static bool add_ack(struct amrdma_flow *flow, struct amrdma_frame *frame, u8 flags)
{
	struct amrdma_wire_msg *msg = amrdma_frame_add(frame, AMRDMA_MSG_ACK, flow->client.id, 0);

	if (!msg)
		return false;
	msg->arg = cpu_to_le32(amrdma_recvring_window(&flow->port->rings.recv));
	msg->value = cpu_to_le64(flow->received);
	if (flow->recv_state == AMRDMA_RECV_PAUSED)
		flags |= AMRDMA_ACK_PAUSE;
	else if (flow->resume_due)
		flags |= AMRDMA_ACK_RESUME;
	trace_amrdma_ack(flow->sendq.name, flow->received, flags);
	msg->flags = flags;
	flow->ack_due = false;
	flow->resume_due = false;
	return true;
}

/* STOP frees the peer's sender at once, however long this side takes to drain. */
static enum amrdma_verdict add_ending(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	bool drained = amrdma_flow_drained(flow);
	struct amrdma_wire_msg *msg;

	if (!drained && flow->stop_sent)
		return AMRDMA_GO_ON;
	msg = amrdma_frame_add(frame, drained ? AMRDMA_MSG_CLOSE : AMRDMA_MSG_STOP,
			       flow->client.id, 0);
	if (!msg)
		return AMRDMA_FRAME_FULL;
	msg->arg = cpu_to_le32(flow->closing);
	msg->value = cpu_to_le64(flow->note);
	flow->stop_sent = true;
	return drained ? AMRDMA_FINISHED : AMRDMA_GO_ON;
}

static enum amrdma_verdict fill(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	lockdep_assert_held(&flow->lock);
	if (flow->state == AMRDMA_FLOW_NEW && !add_open(flow, frame))
		return AMRDMA_FRAME_FULL;
	if (flow->state == AMRDMA_FLOW_OPENING)
		return AMRDMA_GO_ON;
	if (!amrdma_inbox_fill(flow, frame) || (flow->ack_due && !add_ack(flow, frame, 0)) ||
	    !amrdma_transfers_fill(flow, frame) ||
	    !amrdma_sendq_fill(&flow->sendq, frame, flow->client.id, flow->closing))
		return AMRDMA_FRAME_FULL;
	if (amrdma_transfers_want_ack(flow)) {
		if (!add_ack(flow, frame, AMRDMA_ACK_ASK))
			return AMRDMA_FRAME_FULL;
		flow->transfers.ack_asked = flow->sendq.limit;
	}
	return flow->closing ? add_ending(flow, frame) : AMRDMA_GO_ON;
}

enum amrdma_verdict amrdma_client_fill(struct amrdma_client *client, struct amrdma_frame *frame)
{
	struct amrdma_flow *flow = container_of(client, struct amrdma_flow, client);
	enum amrdma_verdict verdict;
	bool asks;

	/* Pieces first, or a steady stream of calls would leave them no room. */
	spin_lock(&flow->lock);
	asks = flow->state == AMRDMA_FLOW_OPEN && !amrdma_transfers_idle(&flow->transfers);
	spin_unlock(&flow->lock);
	if (asks && !amrdma_transfers_ask(flow, frame))
		return AMRDMA_FRAME_FULL;

	spin_lock(&flow->lock);
	verdict = fill(flow, frame);
	spin_unlock(&flow->lock);
	return verdict;
}

static enum amrdma_verdict receive_ack(struct amrdma_flow *flow, const struct amrdma_wire_msg *msg)
{
	struct amrdma_event event = { .type = AMRDMA_EVENT_CONNECTED, .index = flow->index };

	if (!amrdma_sendq_ack(&flow->sendq, msg))
		return AMRDMA_VIOLATION;
	if (flow->state == AMRDMA_FLOW_OPENING) {
		flow->state = AMRDMA_FLOW_OPEN;
		trace_amrdma_flow_open(flow->sendq.name, &flow->addr, 0);
		amrdma_rings_post(&flow->port->rings, &event);
	}
	flow->ack_due |= !!(msg->flags & AMRDMA_ACK_ASK);
	if (flow->closing || msg->flags & AMRDMA_ACK_ASK || amrdma_sendq_ready(&flow->sendq) ||
	    flow->sendq.limit != U64_MAX || !amrdma_transfers_idle(&flow->transfers))
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	return AMRDMA_GO_ON;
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

static enum amrdma_verdict receive(struct amrdma_flow *flow, const struct amrdma_wire_msg *msg)
{
	lockdep_assert_held(&flow->lock);
	if (flow->state == AMRDMA_FLOW_NEW)
		return AMRDMA_VIOLATION;
	switch (msg->type) {
	case AMRDMA_MSG_RESULT:
		return amrdma_sendq_result(&flow->sendq, msg) ? AMRDMA_GO_ON : AMRDMA_VIOLATION;
	case AMRDMA_MSG_RELEASE:
		amrdma_offer_release(flow, le64_to_cpu(msg->value));
		return AMRDMA_GO_ON;
	case AMRDMA_MSG_ACK:
		return receive_ack(flow, msg);
	case AMRDMA_MSG_STOP:
		amrdma_flow_abort(flow, reason_to_error(msg), false);
		if (flow->closing)
			amrdma_client_schedule(&flow->client, AMRDMA_READY);
		return AMRDMA_GO_ON;
	case AMRDMA_MSG_CLOSE:
		flow->peer_error = reason_to_error(msg);
		flow->peer_note = le64_to_cpu(msg->value);
		return AMRDMA_FINISHED;
	default:
		return AMRDMA_VIOLATION;
	}
}

enum amrdma_verdict amrdma_client_receive(struct amrdma_client *client,
					  const struct amrdma_wire_msg *msg)
{
	struct amrdma_flow *flow = container_of(client, struct amrdma_flow, client);
	enum amrdma_verdict verdict;

	if (msg->type == AMRDMA_MSG_DATA)
		return amrdma_inbox_receive(flow, msg);
	spin_lock(&flow->lock);
	verdict = receive(flow, msg);
	spin_unlock(&flow->lock);
	amrdma_rings_wake(&flow->port->rings);
	return verdict;
}
