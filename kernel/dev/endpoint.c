// SPDX-License-Identifier: GPL-2.0
/*
 * The life of an endpoint. It ends at CLOSE, when its opener's address space goes, or when its
 * file is released, whichever comes first. Its flows then linger on their own, so that what the
 * process had committed is still delivered. The struct outlives the file by a grace period.
 */
#include <linux/nsproxy.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/user.h"
#include "dev/command.h"
#include "dev/endpoint.h"
#include "region/region.h"

/* The additions to the uapi that SETUP announces. */
#define FEATURES	(AMRDMA_HAS_VERIFY | AMRDMA_HAS_PATHS | \
			 (__is_defined(AMRDMA_HAVE_URING_CMD) ? 0 : AMRDMA_HAS_ONLY_IOCTL))

/* Returns true for the one caller that ends the endpoint. No flow is added after this. */
static bool endpoint_end(struct amrdma_endpoint *ep)
{
	if (xchg(&ep->ended, 1))
		return false;
	if (ep->port)
		amrdma_port_close(ep->port);
	return true;
}

/* Leaves the flows to linger until what was committed has gone. */
static void flows_end(struct amrdma_endpoint *ep, enum amrdma_reason reason)
{
	struct amrdma_port *port = ep->port;
	struct amrdma_flow *flow;
	unsigned long index;

	amrdma_submit_stop(&ep->submit);
	xa_for_each(&port->flows, index, flow) {
		amrdma_flow_disconnect(flow, reason, 0);
		amrdma_transfers_cancel(flow, NULL);
		/* Later, so that the flows' last messages share frames. */
		amrdma_client_kick_later(&flow->client);
		amrdma_submit_forget(&ep->submit, flow);
		cond_resched();
	}
	wake_up_interruptible_poll(&port->rings.waker->wait, EPOLLHUP);
}

/* This needs no lock: with the address space or the file gone, no command can be running. */
static void endpoint_finish(struct amrdma_endpoint *ep, bool dying)
{
	if (ep->port)
		flows_end(ep, AMRDMA_REASON_DIED);
	amrdma_regions_release(&ep->regions, dying);
	complete(&ep->finished);
}

static void death_chore(struct amrdma_chore *chore)
{
	endpoint_finish(container_of(chore, struct amrdma_endpoint, death_chore), true);
}

/*
 * A forked child or a dying io_uring can keep the file open long after its owner. This runs in
 * an SRCU section that the whole machine waits for, and in a task that may be starved.
 */
static void mm_released(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct amrdma_endpoint *ep = container_of(notifier, struct amrdma_endpoint, notifier);

	/* One step, so that no release finds the endpoint ended and then waits for this task. */
	amrdma_step_begin();
	if (endpoint_end(ep))
		amrdma_chore_queue(&ep->death_chore, 0);
	amrdma_step_end();
}

static void endpoint_free(struct mmu_notifier *notifier)
{
	kfree(container_of(notifier, struct amrdma_endpoint, notifier));
}

static const struct mmu_notifier_ops notifier_ops = {
	.release = mm_released,
	.free_notifier = endpoint_free,
};

struct amrdma_endpoint *amrdma_endpoint_create(void)
{
	struct amrdma_endpoint *ep = kzalloc(sizeof(*ep), GFP_KERNEL_ACCOUNT);
	int err;

	if (!ep)
		return ERR_PTR(-ENOMEM);
	ep->user = amrdma_user_get_current();
	ep->node = amrdma_node_get(current->nsproxy->net_ns);
	err = ep->user && ep->node ? amrdma_user_charge(ep->user, AMRDMA_QUOTA_ENDPOINTS, 1) :
				     -ENOMEM;
	if (err)
		goto err_user;
	mutex_init(&ep->lock);
	INIT_LIST_HEAD(&ep->regions);
	amrdma_chore_init(&ep->death_chore, ep->user, death_chore);
	init_completion(&ep->finished);
	/* The notifier's reference keeps another mm from taking this address. */
	ep->mm = current->mm;
	ep->notifier.ops = &notifier_ops;
	err = mmu_notifier_register(&ep->notifier, ep->mm);
	if (!err)
		return ep;

	amrdma_user_uncharge(ep->user, AMRDMA_QUOTA_ENDPOINTS, 1);
err_user:
	amrdma_node_put(ep->node);
	amrdma_user_put(ep->user);
	kfree(ep);
	/* Any signal interrupts the registration, and open() should not fail for that. */
	return ERR_PTR(err == -EINTR ? -ERESTARTNOINTR : err);
}

void amrdma_endpoint_destroy(struct amrdma_endpoint *ep)
{
	/* A process that closes the file itself still has its address space. */
	if (endpoint_end(ep) || amrdma_chore_cancel(&ep->death_chore))
		endpoint_finish(ep, current->mm != ep->mm);
	wait_for_completion(&ep->finished);
	if (ep->port)
		amrdma_port_put(ep->port);
	amrdma_user_uncharge(ep->user, AMRDMA_QUOTA_ENDPOINTS, 1);
	amrdma_user_put(ep->user);
	amrdma_node_put(ep->node);
	mutex_destroy(&ep->lock);
	/* Not mmu_notifier_unregister(), which waits for every other task that is in a notifier. */
	mmu_notifier_put(&ep->notifier);
}

/* Takes the lock for a command, unless the endpoint is in no state to run it. */
int amrdma_endpoint_lock(struct amrdma_endpoint *ep, bool before_setup)
{
	int err = 0;

	mutex_lock(&ep->lock);
	if (ep->ended)
		err = -ESHUTDOWN;
	else if (!ep->port && !before_setup)
		err = -EBADFD;
	if (err)
		mutex_unlock(&ep->lock);
	return err;
}

int amrdma_run_close(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	int err;

	if (arg->value)
		return -EOPNOTSUPP;
	err = amrdma_endpoint_lock(ep, false);
	if (err)
		return err;
	endpoint_end(ep);
	flows_end(ep, AMRDMA_REASON_CLOSED);
	complete(&ep->finished);
	mutex_unlock(&ep->lock);
	/* No other command touches the list now, and a piece may last until its lane times out. */
	return amrdma_regions_close(&ep->regions);
}

int amrdma_run_setup(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_cmd_setup *cmd = &arg->setup;
	struct amrdma_port *port;

	if (ep->port)
		return -EALREADY;
	if (cmd->flags)
		return -EOPNOTSUPP;
	if (cmd->deadline_us < AMRDMA_DEADLINE_MIN_US || cmd->deadline_us > AMRDMA_DEADLINE_MAX_US)
		return -EINVAL;
	port = amrdma_port_open(ep->node, cmd, ep->user);
	if (IS_ERR(port))
		return PTR_ERR(port);
	cmd->out_features = FEATURES;
	amrdma_submit_init(&ep->submit, port, cmd->deadline_us);
	/* Pairs with amrdma_endpoint_port(). */
	smp_store_release(&ep->port, port);
	return 0;
}
