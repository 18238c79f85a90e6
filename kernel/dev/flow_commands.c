// SPDX-License-Identifier: GPL-2.0
/*
 * The commands on an endpoint's flows. The endpoint's lock keeps a flow alive while it has an
 * index. A command that must come after what the process has submitted takes the send ring first.
 */
#include "dev/command.h"
#include "dev/endpoint.h"
#include "dev/spin.h"
#include "flow/copied_slot.h"

static struct amrdma_flow *flow_find(struct amrdma_endpoint *ep, u64 index)
{
	lockdep_assert_held(&ep->lock);
	return index < ep->port->max_flows ? xa_load(&ep->port->flows, index) : NULL;
}

int amrdma_run_doorbell(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	u32 spin_us = arg->value / AMRDMA_DOORBELL_SPIN(1);
	int err;

	if (arg->value & ~(u64)(AMRDMA_DOORBELL_OPEN_SLOTS | AMRDMA_DOORBELL_SPIN(U16_MAX)))
		return -EOPNOTSUPP;
	if (spin_us > AMRDMA_SPIN_MAX_US)
		return -EINVAL;
	err = amrdma_endpoint_lock(ep, false);
	if (err)
		return err;
	amrdma_submit_doorbell(&ep->submit, arg->value & AMRDMA_DOORBELL_OPEN_SLOTS);
	mutex_unlock(&ep->lock);
	if (spin_us)
		amrdma_spin(ep->port, spin_us);
	return 0;
}

int amrdma_run_wake(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	const struct amrdma_event event = { .type = AMRDMA_EVENT_WOKEN };

	if (arg->value)
		return -EOPNOTSUPP;
	amrdma_rings_post(&ep->port->rings, &event);
	amrdma_rings_wake(&ep->port->rings);
	return 0;
}

int amrdma_run_connect(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	const struct amrdma_cmd_connect *cmd = &arg->connect;
	struct amrdma_flow *flow;

	if (cmd->flags || cmd->addr.__reserved || cmd->source.__reserved)
		return -EOPNOTSUPP;
	if (!cmd->addr.port || cmd->source.port)
		return -EINVAL;
	flow = amrdma_flow_connect(ep->port, cmd);
	if (IS_ERR(flow))
		return PTR_ERR(flow);
	amrdma_client_kick(&flow->client);
	return flow->index;
}

int amrdma_run_disconnect(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	const struct amrdma_cmd_disconnect *cmd = &arg->disconnect;
	struct amrdma_flow *flow = flow_find(ep, cmd->flow);

	if (cmd->flags & ~AMRDMA_DISCONNECT_CUT || cmd->__reserved)
		return -EOPNOTSUPP;
	if (!flow)
		return -ENOENT;
	amrdma_submit_doorbell(&ep->submit, false);
	amrdma_flow_disconnect(flow, cmd->flags ? AMRDMA_REASON_CUT : AMRDMA_REASON_CLOSED,
			       cmd->note);
	amrdma_client_kick(&flow->client);
	/* Others may be waiting for the room that this flow had reserved. */
	amrdma_submit_doorbell(&ep->submit, false);
	return 0;
}

int amrdma_run_forget(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_flow *flow = flow_find(ep, arg->value);
	u32 error;

	if (!flow)
		return -ENOENT;
	if (!amrdma_flow_ended(flow, &error))
		return -EBUSY;
	/* No descriptor of this flow may be left for the index's next owner. */
	amrdma_submit_doorbell(&ep->submit, false);
	amrdma_submit_forget(&ep->submit, flow);
	return 0;
}

int amrdma_run_query(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_cmd_query *cmd = &arg->query;
	struct amrdma_flow *flow = flow_find(ep, cmd->flow);

	if (!flow)
		return -ENOENT;
	cmd->out_addr = flow->addr;
	cmd->out_ended = amrdma_flow_ended(flow, &cmd->out_error);
	cmd->out_cause = cmd->out_ended ? amrdma_flow_cause(flow) : AMRDMA_CAUSE(NONE);
	amrdma_cause_describe(cmd->out_cause, cmd->out_text);
	return 0;
}

/* Takes the lock for a command that has copied its data. Returns the flow, or an error unlocked. */
static struct amrdma_flow *flow_find_and_lock(struct amrdma_endpoint *ep, u32 index)
{
	int err = amrdma_endpoint_lock(ep, false);
	struct amrdma_flow *flow;

	if (err)
		return ERR_PTR(err);
	flow = flow_find(ep, index);
	if (flow)
		return flow;
	mutex_unlock(&ep->lock);
	return ERR_PTR(-ENOENT);
}

static int copies_send(struct amrdma_endpoint *ep, u32 index, struct list_head *copies)
{
	struct amrdma_flow *flow = flow_find_and_lock(ep, index);
	int err;

	if (IS_ERR(flow))
		return PTR_ERR(flow);
	err = amrdma_flow_insert(flow, copies);
	amrdma_client_kick(&flow->client);
	mutex_unlock(&ep->lock);
	return err;
}

/* Copies first: a fault can take for ever, and the endpoint's other threads need the lock. */
int amrdma_run_send(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	LIST_HEAD(copies);
	int err;

	err = amrdma_copies_make(&copies, &arg->send);
	if (!err)
		err = copies_send(ep, arg->send.flow, &copies);
	amrdma_copies_free(&copies);
	return err;
}

/* Takes over @transfer on success, and it may then be freed at once. */
static int transfer_submit(struct amrdma_endpoint *ep, struct amrdma_transfer *transfer)
{
	struct amrdma_flow *flow = flow_find_and_lock(ep, transfer->cmd.flow);
	int err;

	if (IS_ERR(flow))
		return PTR_ERR(flow);
	amrdma_submit_doorbell(&ep->submit, false);
	err = amrdma_transfer_start(flow, transfer);
	amrdma_rings_wake(&ep->port->rings);
	amrdma_client_kick(&flow->client);
	mutex_unlock(&ep->lock);
	return err;
}

int amrdma_run_transfer(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_transfer *transfer = amrdma_transfer_create(&arg->transfer);
	int err;

	if (IS_ERR(transfer))
		return PTR_ERR(transfer);
	err = transfer_submit(ep, transfer);
	if (err)
		amrdma_transfer_free(transfer);
	return err;
}

int amrdma_run_cancel(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_flow *flow = flow_find(ep, arg->cancel.flow);

	if (arg->cancel.flags)
		return -EOPNOTSUPP;
	if (!flow)
		return -ENOENT;
	amrdma_transfers_cancel(flow, &arg->cancel.id);
	amrdma_client_kick(&flow->client);
	return 0;
}
