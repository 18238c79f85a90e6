// SPDX-License-Identifier: GPL-2.0
/* The life of a flow, and what its endpoint asks of it. */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "flow/flow.h"
#include "flow/inbox.h"
#include "base/params.h"
#include "link/route.h"
#include "base/trace.h"

#define RETRY_MS	50

static void flow_free(struct kref *ref)
{
	struct amrdma_flow *flow = container_of(ref, struct amrdma_flow, ref);

	amrdma_client_destroy(&flow->client);
	if (flow->charged)
		amrdma_user_uncharge(flow->port->rings.user, AMRDMA_QUOTA_FLOWS, 1);
	amrdma_port_put(flow->port);
	kfree_sensitive(flow);
}

/* May sleep. */
void amrdma_flow_put(struct amrdma_flow *flow)
{
	kref_put(&flow->ref, flow_free);
}

/* Gives up on all that the flow has yet to send. */
void amrdma_flow_abort(struct amrdma_flow *flow, int error, bool fetches_too)
{
	lockdep_assert_held(&flow->lock);
	amrdma_sendq_abort(&flow->sendq, error);
	amrdma_transfers_abort(flow, error, fetches_too);
	amrdma_rings_wake(&flow->port->rings);
}

static void linger_work(struct work_struct *work)
{
	struct amrdma_flow *flow = container_of(work, struct amrdma_flow, linger_work.work);

	spin_lock(&flow->lock);
	if (!amrdma_flow_drained(flow) && flow->closing == AMRDMA_REASON_CLOSED)
		flow->closing = AMRDMA_REASON_CUT;
	amrdma_flow_abort(flow, -ETIMEDOUT, true);
	amrdma_client_schedule(&flow->client, AMRDMA_READY);
	spin_unlock(&flow->lock);

	amrdma_client_kick(&flow->client);
	amrdma_flow_put(flow);
}

static void retry_work(struct work_struct *work)
{
	struct amrdma_flow *flow = container_of(work, struct amrdma_flow, retry_work.work);

	amrdma_flow_resume(flow);
	amrdma_client_kick(&flow->client);
	amrdma_flow_put(flow);
}

/* For a flow that has paused for want of kernel memory. */
void amrdma_flow_resume_later(struct amrdma_flow *flow)
{
	lockdep_assert_held(&flow->lock);
	/* The work takes the lock before it drops this reference. */
	if (queue_delayed_work(amrdma_wq, &flow->retry_work, msecs_to_jiffies(RETRY_MS)))
		kref_get(&flow->ref);
}

/* Returns the flow with the port's reference and the link's. */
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
	INIT_LIST_HEAD(&flow->watch);
	INIT_LIST_HEAD(&flow->touched);
	INIT_LIST_HEAD(&flow->waiter.node);
	INIT_LIST_HEAD(&flow->results);
	INIT_DELAYED_WORK(&flow->linger_work, linger_work);
	INIT_DELAYED_WORK(&flow->retry_work, retry_work);
	spin_lock_init(&flow->lock);
	amrdma_sendq_init(&flow->sendq, &port->rings);
	amrdma_transfers_init(&flow->transfers);

	err = amrdma_port_add_flow(port, flow, &flow->index, gfp);
	if (err) {
		kfree(flow);
		return ERR_PTR(err);
	}
	flow->sendq.name = (u64)port->number << 32 | flow->index;
	kref_get(&port->ref);
	return flow;
}

struct amrdma_flow *amrdma_flow_connect(struct amrdma_port *port,
					const struct amrdma_cmd_connect *cmd)
{
	struct amrdma_user *user = port->rings.user;
	struct amrdma_flow *flow;
	int err;

	/* Accepted flows are not charged, or others could spend this user's quota. */
	err = amrdma_user_charge(user, AMRDMA_QUOTA_FLOWS, 1);
	if (err)
		return ERR_PTR(err);
	flow = flow_create(port, &cmd->addr, AMRDMA_FLOW_NEW, GFP_KERNEL_ACCOUNT);
	if (IS_ERR(flow)) {
		amrdma_user_uncharge(user, AMRDMA_QUOTA_FLOWS, 1);
		return flow;
	}
	flow->charged = true;
	memcpy(flow->key, cmd->key, sizeof(flow->key));
	err = amrdma_route_attach(&flow->client, &flow->addr, port->number, user);
	if (err)
		amrdma_client_detached(&flow->client, err);
	return flow;
}

static enum amrdma_reason accept(struct amrdma_port *port, struct amrdma_link *link, u64 id,
				 const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_open *open = (const void *)msg->body;
	struct amrdma_event event = { .type = AMRDMA_EVENT_ARRIVED };
	struct amrdma_addr addr = *amrdma_link_addr(link);
	struct mem_cgroup *memcg;
	struct amrdma_flow *flow;

	if (!amrdma_port_admits(port, open->key))
		return AMRDMA_REASON_BAD_KEY;

	addr.port = le16_to_cpu(open->from_port);
	mutex_lock(&port->lock);
	memcg = set_active_memcg(port->memcg);
	flow = flow_create(port, &addr, AMRDMA_FLOW_OPEN, AMRDMA_GFP_FIRST);
	if (flow == ERR_PTR(-ENOMEM))
		flow = flow_create(port, &addr, AMRDMA_FLOW_OPEN, AMRDMA_GFP_SECOND);
	set_active_memcg(memcg);
	mutex_unlock(&port->lock);
	if (IS_ERR(flow))
		return PTR_ERR(flow) == -ECONNREFUSED ? AMRDMA_REASON_NO_PORT : AMRDMA_REASON_FULL;

	spin_lock(&flow->lock);
	flow->sendq.window = le32_to_cpu(msg->arg);
	flow->ack_due = true;
	spin_unlock(&flow->lock);
	amrdma_client_adopt(&flow->client, link, id);
	trace_amrdma_flow_open(flow->sendq.name, &addr, 0);

	event.index = flow->index;
	amrdma_rings_post(&port->rings, &event);
	amrdma_rings_wake(&port->rings);
	return AMRDMA_REASON_NONE;
}

enum amrdma_reason amrdma_client_accept(struct amrdma_link *link, u64 id,
					const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_open *open = (const void *)msg->body;
	struct amrdma_port *port = amrdma_port_find(le16_to_cpu(open->to_port));
	enum amrdma_reason reason;

	if (!port)
		return AMRDMA_REASON_NO_PORT;
	reason = accept(port, link, id, msg);
	amrdma_port_put(port);
	return reason;
}

/* The one place where a flow ends. With no @error, one side has sent CLOSE. */
void amrdma_client_detached(struct amrdma_client *client, int error)
{
	struct amrdma_flow *flow = container_of(client, struct amrdma_flow, client);
	struct amrdma_event event = { .type = AMRDMA_EVENT_ENDED, .index = flow->index };
	struct amrdma_rings *rings = &flow->port->rings;

	spin_lock(&flow->lock);
	/* No data has left yet, so the outcome is not in doubt. */
	if (error == -ENOLINK && flow->state != AMRDMA_FLOW_OPEN)
		error = -EHOSTUNREACH;
	error = error ?: flow->peer_error;
	flow->state = AMRDMA_FLOW_ENDED;
	flow->end_error = error;
	trace_amrdma_flow_end(flow->sendq.name, &flow->addr, error);
	if (error && error != -EPIPE)
		atomic64_inc(&rings->counts.errors);
	amrdma_flow_abort(flow, error ?: -EPIPE, true);
	amrdma_inbox_drop_results(flow);
	amrdma_recvring_leave(&rings->recv, &flow->waiter);
	event.error = -error;
	event.value = flow->peer_note;
	amrdma_rings_post(rings, &event);
	spin_unlock(&flow->lock);
	amrdma_rings_wake(rings);

	if (cancel_delayed_work(&flow->linger_work))
		amrdma_flow_put(flow);
	if (cancel_delayed_work(&flow->retry_work))
		amrdma_flow_put(flow);
	amrdma_flow_put(flow);
}

static void schedule_data(struct amrdma_flow *flow)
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

	spin_lock(&flow->lock);
	valid = amrdma_sendq_seal(&flow->sendq);
	flow->sendq.urgent |= urgent;
	if (slot && flow->closing)
		amrdma_rings_return_slot(&flow->port->rings, slot, -EPIPE, true);
	else if (slot)
		amrdma_sendq_open(&flow->sendq, slot);
	schedule_data(flow);
	spin_unlock(&flow->lock);
	return valid;
}

/* On success, empties @copies: see amrdma_sendq_insert(). */
int amrdma_flow_insert(struct amrdma_flow *flow, struct list_head *copies)
{
	int err;

	spin_lock(&flow->lock);
	err = flow->closing ? -EPIPE : flow->sendq.error;
	if (!err)
		err = amrdma_sendq_charge(&flow->sendq, copies);
	if (!err)
		amrdma_sendq_insert(&flow->sendq, copies);
	schedule_data(flow);
	spin_unlock(&flow->lock);
	return err;
}

/* Takes what is committed in the open slot. Returns false for a bad commit word. */
bool amrdma_flow_refresh(struct amrdma_flow *flow, bool *grew, bool *open)
{
	bool valid;
	u64 tail;

	spin_lock(&flow->lock);
	tail = flow->sendq.tail;
	valid = amrdma_sendq_refresh(&flow->sendq);
	*grew = flow->sendq.tail != tail;
	*open = flow->sendq.open;
	schedule_data(flow);
	spin_unlock(&flow->lock);
	return valid;
}

/* The receive ring has granted room. If the flow ended meanwhile, it gave that back. */
void amrdma_flow_resume(struct amrdma_flow *flow)
{
	spin_lock(&flow->lock);
	flow->recv_state = AMRDMA_RECV_RESUMING;
	flow->resume_due = true;
	flow->ack_due = true;
	amrdma_client_schedule(&flow->client, AMRDMA_READY);
	spin_unlock(&flow->lock);
}

void amrdma_flow_disconnect(struct amrdma_flow *flow, enum amrdma_reason reason, u64 note)
{
	spin_lock(&flow->lock);
	if (!flow->closing && flow->state != AMRDMA_FLOW_ENDED) {
		flow->closing = reason;
		flow->note = note;
		amrdma_sendq_seal(&flow->sendq);
		amrdma_recvring_leave(&flow->port->rings.recv, &flow->waiter);
		kref_get(&flow->ref);
		queue_delayed_work(amrdma_wq, &flow->linger_work,
				   msecs_to_jiffies(READ_ONCE(amrdma_linger_ms)));
		amrdma_client_schedule(&flow->client, AMRDMA_READY);
	}
	spin_unlock(&flow->lock);
	amrdma_rings_wake(&flow->port->rings);
}

bool amrdma_flow_ended(struct amrdma_flow *flow, u32 *error)
{
	bool ended;

	spin_lock(&flow->lock);
	ended = flow->state == AMRDMA_FLOW_ENDED;
	*error = -flow->end_error;
	spin_unlock(&flow->lock);
	return ended;
}

void amrdma_flow_stat(struct amrdma_flow *flow, struct amrdma_cmd_stat_flow *cmd)
{
	cmd->out_addr = flow->addr;
	cmd->out_link = amrdma_client_link_number(&flow->client);
	spin_lock(&flow->lock);
	if (flow->state == AMRDMA_FLOW_ENDED)
		cmd->out_state = AMRDMA_STAT_ENDED;
	else if (flow->state != AMRDMA_FLOW_OPEN)
		cmd->out_state = AMRDMA_STAT_CONNECTING;
	else if (flow->sendq.paused)
		cmd->out_state = AMRDMA_STAT_PAUSED;
	else
		cmd->out_state = flow->closing ? AMRDMA_STAT_CLOSING : AMRDMA_STAT_RUNNING;
	cmd->out_error = -flow->end_error;
	cmd->out_bytes_sent = flow->sendq.acked;
	cmd->out_bytes_queued = flow->sendq.error ? 0 : flow->sendq.tail - flow->sendq.acked;
	cmd->out_bytes_received = flow->received;
	spin_unlock(&flow->lock);
}

/* Drops the index of a flow that has ended, or that was disconnected for good. */
void amrdma_flow_forget(struct amrdma_flow *flow)
{
	list_del(&flow->watch);
	xa_erase(&flow->port->flows, flow->index);
	amrdma_flow_put(flow);
}
