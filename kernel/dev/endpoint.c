// SPDX-License-Identifier: GPL-2.0
/* The life of an endpoint, and the commands that manage its flows. */
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "dev/endpoint.h"
#include "region/region.h"
#include "base/user.h"

/* The additions to the uapi that SETUP announces. */
#define FEATURES	0

/* Leaves the flows to linger until what was committed has gone. */
static void end_flows(struct amrdma_endpoint *ep, enum amrdma_reason reason)
{
	struct amrdma_port *port = ep->port;
	struct amrdma_flow *flow;
	unsigned long index;

	amrdma_port_close(port);
	amrdma_submit_stop(&ep->submit);
	xa_for_each(&port->flows, index, flow) {
		amrdma_flow_disconnect(flow, reason, 0);
		amrdma_transfers_cancel(flow);
		/* This may be inside the mmu_notifiers' SRCU section, which others wait for. */
		amrdma_client_kick_later(&flow->client);
		amrdma_flow_forget(flow);
		cond_resched();
	}
	wake_up_interruptible_poll(&port->rings.wait, EPOLLHUP);
}

void amrdma_endpoint_end(struct amrdma_endpoint *ep, enum amrdma_reason reason)
{
	lockdep_assert_held(&ep->lock);
	if (ep->ended)
		return;
	WRITE_ONCE(ep->ended, true);
	if (ep->port)
		end_flows(ep, reason);
	amrdma_regions_revoke_all(&ep->regions);
}

/* A forked child or a dying io_uring can keep the file open long after its owner. */
static void mm_released(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct amrdma_endpoint *ep = container_of(notifier, struct amrdma_endpoint, notifier);

	mutex_lock(&ep->lock);
	amrdma_endpoint_end(ep, AMRDMA_REASON_DIED);
	mutex_unlock(&ep->lock);
}

static const struct mmu_notifier_ops notifier_ops = {
	.release = mm_released,
};

struct amrdma_endpoint *amrdma_endpoint_create(void)
{
	struct amrdma_endpoint *ep = kzalloc(sizeof(*ep), GFP_KERNEL_ACCOUNT);
	int err;

	if (!ep)
		return ERR_PTR(-ENOMEM);
	ep->user = amrdma_user_get_current();
	err = ep->user ? amrdma_user_charge(ep->user, AMRDMA_QUOTA_ENDPOINTS, 1) : -ENOMEM;
	if (err)
		goto err_user;
	mutex_init(&ep->lock);
	INIT_LIST_HEAD(&ep->regions);
	/* The notifier's reference keeps another mm from taking this address. */
	ep->mm = current->mm;
	ep->notifier.ops = &notifier_ops;
	err = mmu_notifier_register(&ep->notifier, ep->mm);
	if (!err)
		return ep;

	amrdma_user_uncharge(ep->user, AMRDMA_QUOTA_ENDPOINTS, 1);
err_user:
	amrdma_user_put(ep->user);
	kfree(ep);
	return ERR_PTR(err == -EINTR ? -ERESTARTNOINTR : err);
}

void amrdma_endpoint_destroy(struct amrdma_endpoint *ep)
{
	/* Calls mm_released() unless that has run, and waits for it. */
	mmu_notifier_unregister(&ep->notifier, ep->mm);
	if (ep->port) {
		amrdma_submit_destroy(&ep->submit);
		amrdma_port_put(ep->port);
	}
	amrdma_user_uncharge(ep->user, AMRDMA_QUOTA_ENDPOINTS, 1);
	amrdma_user_put(ep->user);
	mutex_destroy(&ep->lock);
	kfree(ep);
}

int amrdma_endpoint_setup(struct amrdma_endpoint *ep, struct amrdma_cmd_setup *cmd)
{
	struct amrdma_port *port;

	if (ep->port)
		return -EALREADY;
	if (cmd->flags)
		return -EOPNOTSUPP;
	if (cmd->deadline_us < AMRDMA_DEADLINE_MIN_US || cmd->deadline_us > AMRDMA_DEADLINE_MAX_US)
		return -EINVAL;
	port = amrdma_port_open(cmd, ep->user);
	if (IS_ERR(port))
		return PTR_ERR(port);
	cmd->out_features = FEATURES;
	amrdma_submit_init(&ep->submit, port, &ep->lock, cmd->deadline_us);
	/* Pairs with amrdma_endpoint_port(). */
	smp_store_release(&ep->port, port);
	return 0;
}

int amrdma_endpoint_connect(struct amrdma_endpoint *ep, const struct amrdma_cmd_connect *cmd)
{
	struct amrdma_flow *flow;

	if (cmd->flags || cmd->addr.__reserved)
		return -EOPNOTSUPP;
	if (!cmd->addr.port)
		return -EINVAL;
	flow = amrdma_flow_connect(ep->port, cmd);
	if (IS_ERR(flow))
		return PTR_ERR(flow);
	amrdma_client_kick(&flow->client);
	return flow->index;
}

static struct amrdma_flow *find_flow(struct amrdma_endpoint *ep, u64 index)
{
	lockdep_assert_held(&ep->lock);
	return index < ep->port->max_flows ? xa_load(&ep->port->flows, index) : NULL;
}

/* Returns a reference to the flow whose link is likeliest to bring the next news, or NULL. */
struct amrdma_flow *amrdma_endpoint_last_flow(struct amrdma_endpoint *ep)
{
	struct amrdma_flow *flow = find_flow(ep, READ_ONCE(ep->port->last_flow));

	if (flow)
		kref_get(&flow->ref);
	return flow;
}

int amrdma_endpoint_disconnect(struct amrdma_endpoint *ep,
			       const struct amrdma_cmd_disconnect *cmd)
{
	struct amrdma_flow *flow = find_flow(ep, cmd->flow);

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

int amrdma_endpoint_forget(struct amrdma_endpoint *ep, u64 index)
{
	struct amrdma_flow *flow = find_flow(ep, index);
	u32 error;

	if (!flow)
		return -ENOENT;
	if (!amrdma_flow_ended(flow, &error))
		return -EBUSY;
	/* No descriptor of this flow may be left for the index's next owner. */
	amrdma_submit_doorbell(&ep->submit, false);
	amrdma_flow_forget(flow);
	return 0;
}

int amrdma_endpoint_query(struct amrdma_endpoint *ep, struct amrdma_cmd_query *cmd)
{
	struct amrdma_flow *flow = find_flow(ep, cmd->flow);

	if (!flow)
		return -ENOENT;
	cmd->out_addr = flow->addr;
	cmd->out_ended = amrdma_flow_ended(flow, &cmd->out_error);
	return 0;
}

int amrdma_endpoint_send(struct amrdma_endpoint *ep, u32 index, struct list_head *copies)
{
	struct amrdma_flow *flow = find_flow(ep, index);
	int err;

	if (!flow)
		return -ENOENT;
	err = amrdma_flow_insert(flow, copies);
	amrdma_client_kick(&flow->client);
	return err;
}

/* Takes over @transfer on success. */
int amrdma_endpoint_transfer(struct amrdma_endpoint *ep, struct amrdma_transfer *transfer)
{
	struct amrdma_flow *flow = find_flow(ep, transfer->cmd.flow);
	bool long_one = transfer->cmd.length > SZ_256K;
	int err;

	if (!flow)
		return -ENOENT;
	amrdma_submit_doorbell(&ep->submit, false);
	err = amrdma_transfer_start(flow, transfer);
	amrdma_rings_wake(&ep->port->rings);
	/* A local link would keep the caller for the whole copy. */
	if (long_one)
		amrdma_client_kick_later(&flow->client);
	else
		amrdma_client_kick(&flow->client);
	return err;
}

int amrdma_endpoint_cancel(struct amrdma_endpoint *ep, const struct amrdma_cmd_cancel *cmd)
{
	struct amrdma_flow *flow = find_flow(ep, cmd->flow);

	if (cmd->flags)
		return -EOPNOTSUPP;
	if (!flow)
		return -ENOENT;
	amrdma_transfer_cancel(flow, cmd->id);
	amrdma_client_kick(&flow->client);
	return 0;
}
