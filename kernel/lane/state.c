// SPDX-License-Identifier: GPL-2.0
/*
 * A lane's state, and the work that each change sets off.
 *
 *	BROKEN <---> RUNNING		either of them ---> DEAD
 *
 * Anyone may break or kill a lane, even from within its own receiving. So nothing here waits
 * or frees a connection: it changes the state under queue_lock, and a worker does the rest.
 */
#include <linux/slab.h>

#include "base/trace.h"
#include "base/workqueue.h"
#include "lane/lane.h"

void amrdma_lane_set_state(struct amrdma_lane *lane, enum amrdma_lane_state state)
{
	lockdep_assert_held(&lane->queue_lock);
	WRITE_ONCE(lane->state, state);
	if (state == AMRDMA_LANE_RUNNING)
		trace_amrdma_link_up(lane->entry.number, &lane->addr);
	else if (state == AMRDMA_LANE_BROKEN)
		trace_amrdma_link_break(lane->entry.number, &lane->addr);
	else
		trace_amrdma_link_end(lane->entry.number, &lane->addr);
}

/* Queues nothing unless the lane is running. */
void amrdma_lane_queue_work(struct amrdma_lane *lane, struct workqueue_struct *queue,
			    struct work_struct *work)
{
	unsigned long flags;

	spin_lock_irqsave(&lane->queue_lock, flags);
	if (lane->state == AMRDMA_LANE_RUNNING)
		queue_work(queue, work);
	spin_unlock_irqrestore(&lane->queue_lock, flags);
}

/* A local lane's work is copying, as much as its users ask for, so it gets no high priority. */
static struct workqueue_struct *lane_workqueue(const struct amrdma_lane *lane)
{
	return amrdma_lane_local(lane) ? amrdma_user_wq : amrdma_wq;
}

/* Has a worker receive and send for the lane. Works in any context. */
void amrdma_lane_poll_soon(struct amrdma_lane *lane)
{
	amrdma_lane_queue_work(lane, lane_workqueue(lane), &lane->poll_work);
}

/* Has a worker start the next piece. */
void amrdma_lane_move_soon(struct amrdma_lane *lane)
{
	amrdma_lane_queue_work(lane, lane_workqueue(lane), &lane->move_work);
}

/* Every connection's notify function. Until a lane owns one, its handshake is waiting. */
void amrdma_lane_notify(struct amrdma_qp *qp)
{
	struct amrdma_conn *conn = container_of(qp, struct amrdma_conn, qp);
	struct amrdma_lane *lane;

	/* Pairs with amrdma_lane_connect(): its first poll sees the event, or this the lane. */
	smp_mb();
	lane = READ_ONCE(conn->owner);
	if (!lane) {
		wake_up_all(&conn->wait);
		return;
	}
	WRITE_ONCE(lane->poller.armed, false);
	/* Pairs with amrdma_client_poll_end(). */
	smp_mb();
	if (!atomic_read(&lane->poller.present))
		amrdma_lane_poll_soon(lane);
}

/* Gives up the connection. Holding the lock makes sure that the caller means the present one. */
void amrdma_lane_break(struct amrdma_lane *lane, struct amrdma_cause cause)
{
	lockdep_assert_held(&lane->lock);
	/* Both sides have agreed to leave, so this is the disconnect that they expect. */
	if (lane->leave.leaving && lane->leave.peer_leaving) {
		amrdma_lane_kill(lane);
		return;
	}
	if (lane->heal.conn)
		amrdma_cause_set(&lane->heal.conn->qp.cause, cause);
	spin_lock_irq(&lane->queue_lock);
	if (lane->state == AMRDMA_LANE_RUNNING) {
		amrdma_lane_set_state(lane, AMRDMA_LANE_BROKEN);
		queue_work(amrdma_heal_wq(lane->entry.number), &lane->heal.drop_work);
	}
	spin_unlock_irq(&lane->queue_lock);
}

/* Fails every flow. A caller that holds no reference must not touch @lane again. */
void amrdma_lane_kill(struct amrdma_lane *lane)
{
	bool first;

	spin_lock_irq(&lane->queue_lock);
	first = lane->state != AMRDMA_LANE_DEAD;
	if (first)
		amrdma_lane_set_state(lane, AMRDMA_LANE_DEAD);
	spin_unlock_irq(&lane->queue_lock);
	/* Outside the lock, because the teardown may free the lane at once. */
	if (first)
		queue_work(amrdma_teardown_wq, &lane->teardown_work);
}

/* The same, for an end that is a failure. */
void amrdma_lane_give_up(struct amrdma_lane *lane, struct amrdma_cause cause)
{
	amrdma_cause_set(&lane->cause, cause);
	amrdma_lane_kill(lane);
}

static void lane_free(struct kref *ref)
{
	struct amrdma_lane *lane = container_of(ref, struct amrdma_lane, ref);

	mutex_destroy(&lane->heal.lock);
	kvfree(lane->local_frame);
	amrdma_node_put(lane->node);
	/* Whoever knows the ID can take the lane over. */
	kfree_sensitive(lane);
}

void amrdma_lane_put(struct amrdma_lane *lane)
{
	kref_put(&lane->ref, lane_free);
}

struct amrdma_node *amrdma_lane_node(const struct amrdma_lane *lane)
{
	return lane->node;
}

bool amrdma_lane_roams(const struct amrdma_lane *lane)
{
	return lane->roams;
}

/* The value of the event that opens a flow on this lane. */
u64 amrdma_lane_describe_flows(const struct amrdma_lane *lane)
{
	return lane->parts_max | (amrdma_lane_local(lane) ? AMRDMA_FLOW_LOCAL : 0);
}
