// SPDX-License-Identifier: GPL-2.0
/*
 * The messages of a flow: which to send next, and which part of the flow takes each one that
 * arrives. The lane calls in under its own lock, so it never fills and receives at once.
 */
#include "base/trace.h"
#include "flow/flow.h"

static bool open_add(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	struct amrdma_lane *lane = flow->client.lane;
	/* The route for a lapsed address has found that no other node has it. */
	bool names_address = amrdma_lane_roams(lane) && !amrdma_lane_has_lapsed(lane, &flow->addr);
	struct amrdma_wire_open_to *to;
	struct amrdma_wire_open *open;
	struct amrdma_wire_msg *msg;

	msg = amrdma_frame_add(frame, AMRDMA_MSG_OPEN, flow->client.id,
			       names_address ? sizeof(*to) : sizeof(*open));
	if (!msg)
		return false;
	msg->arg = cpu_to_le32(amrdma_recvring_window(&flow->port->rings.recv));
	to = (void *)msg->body;
	if (names_address)
		memcpy(to->ip, flow->addr.ip, sizeof(to->ip));
	open = &to->open;
	open->to_port = cpu_to_le16(flow->addr.port);
	open->from_port = cpu_to_le16(flow->port->number);
	open->reserved = 0;
	memcpy(open->key, flow->key, sizeof(open->key));
	amrdma_flow_set_state(flow, AMRDMA_FLOW_OPENING);
	amrdma_sources_add(flow);
	return true;
}

static enum amrdma_verdict messages_add(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	lockdep_assert_held(&flow->lock);
	if (flow->state == AMRDMA_FLOW_NEW && !open_add(flow, frame))
		return AMRDMA_FRAME_FULL;
	/* Nothing follows an OPEN until it is accepted, so a refusal leaves no doubt. */
	if (flow->state == AMRDMA_FLOW_OPENING)
		return AMRDMA_GO_ON;

	/* What the peer waits for goes before this side's data, which may fill the frame. */
	if (!amrdma_inbox_fill(flow, frame) || !amrdma_transfers_fill(flow, frame))
		return AMRDMA_FRAME_FULL;
	if (!amrdma_sendq_fill(&flow->sendq, frame, flow->client.id, flow->ending.closing) ||
	    !amrdma_transfers_ask_ack(flow, frame))
		return AMRDMA_FRAME_FULL;
	return amrdma_ending_fill(flow, frame);
}

enum amrdma_verdict amrdma_flow_fill(struct amrdma_lane_client *client, struct amrdma_frame *frame)
{
	struct amrdma_flow *flow = amrdma_client_flow(client);
	enum amrdma_verdict verdict;
	bool asks;

	/* Pieces first, or a steady stream of calls would leave them no room. */
	amrdma_lock(&flow->lock);
	asks = flow->state == AMRDMA_FLOW_OPEN && !amrdma_transfers_idle(&flow->transfers);
	amrdma_unlock(&flow->lock);
	if (asks && !amrdma_transfers_ask(flow, frame))
		return AMRDMA_FRAME_FULL;

	amrdma_lock(&flow->lock);
	verdict = messages_add(flow, frame);
	amrdma_unlock(&flow->lock);
	return verdict;
}

/* Data, a transfer's start, a cut and the CLOSE can each be waiting for an ACK. */
static bool ack_may_unblock(const struct amrdma_flow *flow)
{
	return amrdma_sendq_ready(&flow->sendq) || !amrdma_transfers_idle(&flow->transfers) ||
	       flow->sendq.limit != U64_MAX || flow->ending.closing;
}

static enum amrdma_verdict ack_receive(struct amrdma_flow *flow, const struct amrdma_wire_msg *msg)
{
	struct amrdma_event event = { .type = AMRDMA_EVENT_CONNECTED, .index = flow->index };

	if (!amrdma_sendq_ack(&flow->sendq, msg))
		return AMRDMA_VIOLATION;
	if (flow->state == AMRDMA_FLOW_OPENING) {
		amrdma_flow_set_state(flow, AMRDMA_FLOW_OPEN);
		trace_amrdma_flow_open(flow->sendq.name, &flow->addr, 0);
		event.value = amrdma_lane_describe_flows(flow->client.lane);
		amrdma_sendq_describe(&flow->sendq, event.value);
		amrdma_rings_post(&flow->port->rings, &event);
	}
	if (msg->flags & AMRDMA_ACK_ASK)
		amrdma_inbox_owe_ack(flow);
	if (msg->flags & AMRDMA_ACK_ASK || ack_may_unblock(flow))
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	return AMRDMA_GO_ON;
}

static enum amrdma_verdict message_receive(struct amrdma_flow *flow,
					   const struct amrdma_wire_msg *msg)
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
		return ack_receive(flow, msg);
	case AMRDMA_MSG_STOP:
	case AMRDMA_MSG_CLOSE:
		return amrdma_ending_receive(flow, msg);
	default:
		return AMRDMA_VIOLATION;
	}
}

enum amrdma_verdict amrdma_flow_receive(struct amrdma_lane_client *client,
					const struct amrdma_wire_msg *msg)
{
	struct amrdma_flow *flow = amrdma_client_flow(client);
	enum amrdma_verdict verdict;

	if (msg->type == AMRDMA_MSG_DATA || msg->type == AMRDMA_MSG_GET)
		return amrdma_inbox_receive(flow, msg);
	amrdma_lock(&flow->lock);
	verdict = message_receive(flow, msg);
	amrdma_unlock(&flow->lock);
	amrdma_rings_wake(&flow->port->rings);
	return verdict;
}
