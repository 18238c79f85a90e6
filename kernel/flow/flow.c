// SPDX-License-Identifier: GPL-2.0
/*
 * Making a flow, at either end, and what its endpoint asks of it. Only connecting takes
 * the lane's lock. The rest queues, and schedules the flow for the lane's next frame.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "base/trace.h"
#include "flow/flow.h"

/*
 * Anyone can leave ended flows on a keyless endpoint that does not poll. That must stop neither
 * its user's keyed endpoints from accepting, nor its user from connecting.
 */
static enum amrdma_quota ended_quota(const struct amrdma_port *port)
{
	return amrdma_port_keyed(port) ? AMRDMA_QUOTA_ENDED_KEYED : AMRDMA_QUOTA_ENDED_KEYLESS;
}

/* Returns the flow with the port's reference and the lane's. */
static struct amrdma_flow *flow_create(struct amrdma_port *port, const struct amrdma_addr *addr,
				       enum amrdma_flow_state state, gfp_t gfp)
{
	struct amrdma_flow *flow = kzalloc(sizeof(*flow), gfp);
	int err;

	if (!flow)
		return ERR_PTR(-ENOMEM);
	kref_init(&flow->ref);
	kref_get(&flow->ref);
	flow->port = port;
	flow->addr = *addr;
	flow->state = state;
	flow->quota = state == AMRDMA_FLOW_NEW ? AMRDMA_QUOTA_FLOWS : ended_quota(port);
	INIT_LIST_HEAD(&flow->submit.open_slot_node);
	INIT_LIST_HEAD(&flow->submit.kick_node);
	RB_CLEAR_NODE(&flow->source_node);
	spin_lock_init(&flow->lock);
	amrdma_sendq_init(&flow->sendq, &port->rings);
	amrdma_inbox_init(&flow->inbox, port->rings.user);
	amrdma_transfers_init(&flow->transfers);
	amrdma_ending_init(&flow->ending, port->rings.user);

	err = amrdma_client_init(&flow->client, port->rings.user, gfp);
	if (!err)
		err = amrdma_port_add_flow(port, flow, &flow->index, gfp);
	if (err) {
		amrdma_client_destroy(&flow->client);
		kfree(flow);
		return ERR_PTR(err);
	}
	amrdma_sendq_set_name(&flow->sendq, port->number, flow->index);
	kref_get(&port->ref);
	return flow;
}

struct amrdma_flow *amrdma_flow_connect(struct amrdma_port *port,
					const struct amrdma_cmd_connect *cmd)
{
	struct amrdma_user *user = port->rings.user;
	struct amrdma_wish wish = { port->node, { cmd->source, cmd->addr } };
	struct amrdma_flow *flow;
	int err;

	amrdma_addr_tidy(&wish.path.own);
	amrdma_addr_tidy(&wish.path.other);
	if (!amrdma_addr_is_any(&wish.path.own) &&
	    !amrdma_addr_is_own(wish.node->net, &wish.path.own))
		return ERR_PTR(-EADDRNOTAVAIL);
	err = amrdma_user_charge(user, AMRDMA_QUOTA_FLOWS, 1);
	if (err)
		return ERR_PTR(err);
	flow = flow_create(port, &cmd->addr, AMRDMA_FLOW_NEW, GFP_KERNEL_ACCOUNT);
	if (IS_ERR(flow)) {
		amrdma_user_uncharge(user, AMRDMA_QUOTA_FLOWS, 1);
		return flow;
	}
	memcpy(flow->key, cmd->key, sizeof(flow->key));
	amrdma_spread_join(&flow->spread, &wish, port->number, flow->addr.port);
	err = amrdma_route_attach(&flow->client, &wish, user);
	/* The flow has its index by now, so it fails as it would later: by an event. */
	if (err)
		amrdma_flow_detached(&flow->client, err);
	return flow;
}

static enum amrdma_reason port_accept(struct amrdma_port *port, struct amrdma_lane *lane, u64 id,
				      const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_open *open = (const void *)msg->body;
	struct amrdma_event event = {
		.type = AMRDMA_EVENT_ARRIVED,
		.value = amrdma_lane_describe_flows(lane),
	};
	struct mem_cgroup *memcg;
	struct amrdma_flow *flow;
	struct amrdma_addr addr;

	if (!amrdma_port_admits(port, open->key))
		return AMRDMA_REASON_BAD_KEY;
	if (amrdma_user_at_limit(port->rings.user, ended_quota(port)))
		return AMRDMA_REASON_FULL;

	amrdma_lane_addr(lane, &addr);
	addr.port = le16_to_cpu(open->from_port);
	/* The flow is the target's to pay for, whichever task happens to be running the lane. */
	memcg = set_active_memcg(port->memcg);
	flow = flow_create(port, &addr, AMRDMA_FLOW_OPEN, amrdma_port_gfp(port));
	set_active_memcg(memcg);
	if (IS_ERR(flow))
		return PTR_ERR(flow) == -ECONNREFUSED ? AMRDMA_REASON_NO_PORT : AMRDMA_REASON_FULL;

	amrdma_lock(&flow->lock);
	amrdma_sendq_set_window(&flow->sendq, msg);
	amrdma_sendq_describe(&flow->sendq, event.value);
	/* The first ACK is what accepts the OPEN. */
	amrdma_inbox_owe_ack(flow);
	amrdma_unlock(&flow->lock);
	amrdma_client_adopt(&flow->client, lane, id);
	amrdma_sources_add(flow);
	trace_amrdma_flow_open(flow->sendq.name, &addr, 0);

	event.index = flow->index;
	amrdma_rings_post(&port->rings, &event);
	amrdma_rings_wake(&port->rings);
	return AMRDMA_REASON_NONE;
}

/* All nodes share the local lanes. A flow stays on its lane until its OPEN has had a reply. */
static struct amrdma_node *target_node(struct amrdma_lane *lane, u64 id)
{
	return amrdma_lane_node(lane) ?:
	       amrdma_client_flow(amrdma_client_find(lane, id ^ 1))->port->node;
}

/* The opener's route may be older than the address's move to another node. */
static bool address_has_moved(struct amrdma_lane *lane, const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_open_to *open = (const void *)msg->body;
	struct amrdma_addr addr = {};

	if (!amrdma_lane_roams(lane) || le16_to_cpu(msg->size) < sizeof(*open))
		return false;
	memcpy(addr.ip, open->ip, sizeof(addr.ip));
	return !amrdma_addr_is_loopback(&addr) &&
	       !amrdma_addr_is_own(amrdma_lane_node(lane)->net, &addr);
}

static enum amrdma_reason flow_accept(struct amrdma_lane *lane, u64 id,
				      const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_open *open = (const void *)msg->body;
	enum amrdma_reason reason;
	struct amrdma_port *port;

	if (address_has_moved(lane, msg))
		return AMRDMA_REASON_MOVED;
	port = amrdma_port_find(target_node(lane, id), le16_to_cpu(open->to_port));
	if (!port)
		return AMRDMA_REASON_NO_PORT;
	reason = port_accept(port, lane, id, msg);
	amrdma_port_put(port);
	return reason;
}

const struct amrdma_client_ops amrdma_flow_ops = {
	.accept = flow_accept,
	.fill = amrdma_flow_fill,
	.receive = amrdma_flow_receive,
	.resolve_piece = amrdma_flow_resolve_piece,
	.piece_done = amrdma_transfer_piece_done,
	.detached = amrdma_flow_detached,
};

static void data_schedule(struct amrdma_flow *flow)
{
	lockdep_assert_held(&flow->lock);
	if (flow->state == AMRDMA_FLOW_OPEN && amrdma_sendq_ready(&flow->sendq))
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
}

/*
 * Seals the open slot, and opens @slot if there is one. Slots may go back at
 * once, so the caller wakes the process. Returns false for a bad submission.
 */
bool amrdma_flow_submit(struct amrdma_flow *flow, struct amrdma_slot *slot, bool urgent)
{
	bool valid;

	amrdma_lock(&flow->lock);
	valid = amrdma_sendq_seal(&flow->sendq);
	if (urgent)
		amrdma_sendq_want_ack(&flow->sendq);
	if (slot && flow->ending.closing)
		amrdma_rings_return_slot(&flow->port->rings, slot, -EPIPE, true);
	else if (slot)
		amrdma_sendq_open(&flow->sendq, slot);
	data_schedule(flow);
	amrdma_unlock(&flow->lock);
	return valid;
}

/* On success, empties @copies: see amrdma_sendq_insert(). */
int amrdma_flow_insert(struct amrdma_flow *flow, struct list_head *copies)
{
	int err;

	amrdma_lock(&flow->lock);
	err = flow->ending.closing ? -EPIPE : flow->sendq.error;
	if (!err)
		err = amrdma_sendq_charge(&flow->sendq, copies);
	if (!err)
		amrdma_sendq_insert(&flow->sendq, copies);
	data_schedule(flow);
	amrdma_unlock(&flow->lock);
	return err;
}

/* Takes what is committed in the open slot. Returns false for a bad commit word. */
bool amrdma_flow_refresh(struct amrdma_flow *flow, bool *grew, bool *open)
{
	bool valid;
	u64 tail;

	amrdma_lock(&flow->lock);
	tail = flow->sendq.tail;
	valid = amrdma_sendq_refresh(&flow->sendq);
	*grew = flow->sendq.tail != tail;
	*open = flow->sendq.open;
	data_schedule(flow);
	amrdma_unlock(&flow->lock);
	return valid;
}

static enum amrdma_stat_state flow_stat_state(const struct amrdma_flow *flow)
{
	if (flow->state == AMRDMA_FLOW_ENDED)
		return AMRDMA_STAT_ENDED;
	if (flow->state != AMRDMA_FLOW_OPEN)
		return AMRDMA_STAT_CONNECTING;
	if (flow->sendq.paused)
		return AMRDMA_STAT_PAUSED;
	return flow->ending.closing ? AMRDMA_STAT_CLOSING : AMRDMA_STAT_RUNNING;
}

void amrdma_flow_stat(struct amrdma_flow *flow, struct amrdma_cmd_stat_flow *cmd)
{
	cmd->out_addr = flow->addr;
	cmd->out_link = amrdma_client_lane_number(&flow->client);
	amrdma_lock(&flow->lock);
	cmd->out_state = flow_stat_state(flow);
	cmd->out_error = flow->state == AMRDMA_FLOW_ENDED ? -flow->ending.error : 0;
	cmd->out_bytes_sent = flow->sendq.acked;
	cmd->out_bytes_queued = flow->sendq.error ? 0 : flow->sendq.tail - flow->sendq.acked;
	cmd->out_bytes_received = flow->inbox.received;
	amrdma_unlock(&flow->lock);
}
