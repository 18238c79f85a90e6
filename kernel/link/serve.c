// SPDX-License-Identifier: GPL-2.0
/*
 * When a node listens and keeps links. Both hold its namespace, so any but the first does so only
 * while it has ports, and for a moment after. Its deletion then needs nothing from this module.
 *
 * Starting and stopping are one work item. So a port is bound in the kernel's own security domain,
 * whoever has asked, and no process can be descheduled halfway.
 */
#include "base/params.h"
#include "lane/lane.h"
#include "link/link.h"

/* For a script's next program to find the links still up. */
#define GRACE_JIFFIES	(2 * HZ)
#define STEP_JIFFIES	(HZ / 10)

static DEFINE_SPINLOCK(serve_lock);
/* It holds each node, and only those on it have their work queued. */
static LIST_HEAD(served);
static bool unloading;
static DECLARE_WAIT_QUEUE_HEAD(starts_wait);
static struct workqueue_struct *serve_wq;

/* Has the lanes deliver their last frames and leave. Returns whether any is still there. */
static bool lanes_leave(struct amrdma_node *node)
{
	struct amrdma_lane *lane = NULL;
	bool any = false;

	while ((lane = amrdma_table_advance(node, lane))) {
		amrdma_lane_wind_down(lane);
		any = true;
	}
	return any;
}

static void node_start(struct amrdma_node *node)
{
	int err;

	amrdma_node_set_stopped(node, false);
	err = amrdma_listen_start(node);
	spin_lock(&serve_lock);
	node->serve.error = err;
	node->serve.listening = !err;
	/* Pairs with amrdma_serve_begin(). */
	smp_store_release(&node->serve.starts, node->serve.starts + 1);
	spin_unlock(&serve_lock);
	wake_up_all(&starts_wait);
}

/* Drops the list's reference. */
static void node_stop(struct amrdma_node *node)
{
	amrdma_node_set_stopped(node, true);
	amrdma_listen_stop(node);
	amrdma_table_kill(node);
	amrdma_routes_drop(node);
	amrdma_node_put(node);
}

static void serve_work(struct work_struct *work)
{
	struct amrdma_node *node = container_of(work, struct amrdma_node, serve.work.work);
	bool done = !READ_ONCE(node->serve.users) && !lanes_leave(node), start, stop = false;

	spin_lock(&serve_lock);
	start = node->serve.users && !node->serve.listening;
	/* If it is queued again, a port has come and gone meanwhile. */
	if (!node->serve.users && !unloading && !delayed_work_pending(&node->serve.work)) {
		stop = done || time_after(jiffies, node->serve.deadline);
		if (!stop)
			queue_delayed_work(serve_wq, &node->serve.work, STEP_JIFFIES);
	}
	if (stop) {
		node->serve.listening = false;
		list_del_init(&node->serve.entry);
	}
	spin_unlock(&serve_lock);

	if (start)
		node_start(node);
	else if (stop)
		node_stop(node);
}

/*
 * For each port. Returns the error of listening, without which the node can still dial, and reach
 * its own ports. Call amrdma_serve_end() in either case.
 */
int amrdma_serve_begin(struct amrdma_node *node)
{
	unsigned int starts;
	bool listening;

	spin_lock(&serve_lock);
	WRITE_ONCE(node->serve.users, node->serve.users + 1);
	if (list_empty(&node->serve.entry))
		list_add(&amrdma_node_hold(node)->serve.entry, &served);
	/* Only once, since the work that took the node off the list may still be running. */
	if (!node->serve.work.work.func)
		INIT_DELAYED_WORK(&node->serve.work, serve_work);
	listening = node->serve.listening;
	starts = node->serve.starts;
	if (!listening)
		mod_delayed_work(serve_wq, &node->serve.work, 0);
	spin_unlock(&serve_lock);
	if (listening)
		return 0;
	/* Pairs with node_start(). */
	wait_event(starts_wait, smp_load_acquire(&node->serve.starts) != starts);
	return READ_ONCE(node->serve.error);
}

void amrdma_serve_end(struct amrdma_node *node)
{
	spin_lock(&serve_lock);
	WRITE_ONCE(node->serve.users, node->serve.users - 1);
	if (!node->serve.users && !unloading) {
		node->serve.deadline = jiffies + GRACE_JIFFIES + amrdma_timeout();
		mod_delayed_work(serve_wq, &node->serve.work, GRACE_JIFFIES);
	}
	spin_unlock(&serve_lock);
}

/* On failure too, call amrdma_serve_exit(). */
int amrdma_serve_init(void)
{
	serve_wq = alloc_workqueue("amrdma_serve", WQ_UNBOUND, 0);
	return serve_wq ? 0 : -ENOMEM;
}

/* Stops every node. No port may open any more, but some may yet end. */
void amrdma_serve_exit(void)
{
	struct amrdma_node *node, *next;

	spin_lock(&serve_lock);
	unloading = true;
	spin_unlock(&serve_lock);
	/* Nothing changes the list from here on. */
	list_for_each_entry_safe(node, next, &served, serve.entry) {
		cancel_delayed_work_sync(&node->serve.work);
		node_stop(node);
	}
	if (serve_wq)
		destroy_workqueue(serve_wq);
}
