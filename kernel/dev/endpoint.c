// SPDX-License-Identifier: GPL-2.0
/*
 * The life of an endpoint. It ends at CLOSE, when its opener's address space goes, or when its
 * file is released, whichever comes first. Its flows then linger on their own, so that what the
 * process had committed is still delivered. Only the file's release frees the struct.
 */
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/user.h"
#include "dev/command.h"
#include "dev/endpoint.h"
#include "region/region.h"

/* The additions to the uapi that SETUP announces. */
#define FEATURES	0

/* Leaves the flows to linger until what was committed has gone. */
static void flows_end(struct amrdma_endpoint *ep, enum amrdma_reason reason)
{
	struct amrdma_port *port = ep->port;
	struct amrdma_flow *flow;
	unsigned long index;

	/* First, so that the walk below misses no flow. */
	amrdma_port_close(port);
	amrdma_submit_stop(&ep->submit);
	xa_for_each(&port->flows, index, flow) {
		amrdma_flow_disconnect(flow, reason, 0);
		amrdma_transfers_cancel(flow, NULL);
		/* This may be inside the mmu_notifiers' SRCU section, which others wait for. */
		amrdma_client_kick_later(&flow->client);
		amrdma_submit_forget(flow);
		cond_resched();
	}
	wake_up_interruptible_poll(&port->rings.wait, EPOLLHUP);
}

/* Afterwards no command touches ep->regions, so the caller needs no lock for that list. */
static void endpoint_end(struct amrdma_endpoint *ep, enum amrdma_reason reason)
{
	lockdep_assert_held(&ep->lock);
	WRITE_ONCE(ep->ended, true);
	if (ep->port)
		flows_end(ep, reason);
}

/* A forked child or a dying io_uring can keep the file open long after its owner. */
static void mm_released(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct amrdma_endpoint *ep = container_of(notifier, struct amrdma_endpoint, notifier);

	mutex_lock(&ep->lock);
	if (!ep->ended) {
		endpoint_end(ep, AMRDMA_REASON_DIED);
		/* A process that closes the file itself still has its address space. */
		amrdma_regions_release(&ep->regions, current->mm != mm);
	}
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
	/* Any signal interrupts the registration, and open() should not fail for that. */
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
	endpoint_end(ep, AMRDMA_REASON_CLOSED);
	mutex_unlock(&ep->lock);
	/* Without the lock, which workers take: a piece may last until its lane times out. */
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
	port = amrdma_port_open(cmd, ep->user);
	if (IS_ERR(port))
		return PTR_ERR(port);
	cmd->out_features = FEATURES;
	amrdma_submit_init(&ep->submit, port, &ep->lock, cmd->deadline_us);
	/* Pairs with amrdma_endpoint_port(). */
	smp_store_release(&ep->port, port);
	return 0;
}
