// SPDX-License-Identifier: GPL-2.0
/*
 * Who sends and receives for a lane: its worker, or a process that has just submitted or is
 * waiting, which saves a wake-up. A process never waits for the lane here. If the lock is
 * taken, it leaves the job to the worker, and it does a bounded amount when it gets the lock.
 */
#include "base/params.h"
#include "lane/lane.h"

/* What a process sends in its own time: a full batch, and on a local lane its ACK. */
#define KICK_BUDGET	4

static void lane_poll(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	if (lane->heal.conn && amrdma_lane_running(lane))
		amrdma_frames_receive(lane);
	amrdma_frames_send(lane, AMRDMA_BUDGET);
}

static void poll_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, poll_work);

	mutex_lock(&lane->lock);
	lane_poll(lane);
	mutex_unlock(&lane->lock);
}

/* No frame has come along for the lazy clients to join, so they get one of their own. */
static void lazy_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, lazy_work.work);

	mutex_lock(&lane->lock);
	amrdma_clients_hurry(lane);
	amrdma_frames_send(lane, AMRDMA_BUDGET);
	mutex_unlock(&lane->lock);
}

void amrdma_poll_init(struct amrdma_lane *lane)
{
	INIT_WORK(&lane->poll_work, poll_work);
	INIT_DELAYED_WORK(&lane->lazy_work, lazy_work);
}

/* For a dead lane. */
void amrdma_poll_stop(struct amrdma_lane *lane)
{
	cancel_work_sync(&lane->poll_work);
	cancel_delayed_work_sync(&lane->lazy_work);
}

/* Every user of a lane waits for the holder of its lock, so that should be hard to starve. */
static bool caller_may_work(void)
{
	return READ_ONCE(amrdma_caller_work) && task_nice(current) <= 0 &&
	       READ_ONCE(current->policy) != SCHED_IDLE;
}

/* Sends in the caller's context if the lane is free. */
void amrdma_client_kick(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	/* A client that is not ready has had its turn, or is having it now. */
	if (!lane || READ_ONCE(client->urgency) != AMRDMA_READY)
		return;
	if (caller_may_work() && mutex_trylock(&lane->lock)) {
		amrdma_frames_send(lane, KICK_BUDGET);
		mutex_unlock(&lane->lock);
	} else {
		amrdma_lane_poll_soon(lane);
	}
}

/* Leaves the sending to the lane's worker. */
void amrdma_client_kick_later(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	if (lane)
		amrdma_lane_poll_soon(lane);
}

/* Returns the client's lane if it has a CQ, and the caller may poll that. */
static struct amrdma_lane *lane_to_poll(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	return lane && !amrdma_lane_local(lane) && caller_may_work() ? lane : NULL;
}

static void lane_poll_now(struct amrdma_lane *lane)
{
	if (mutex_trylock(&lane->lock)) {
		lane_poll(lane);
		mutex_unlock(&lane->lock);
	} else {
		amrdma_lane_poll_soon(lane);
	}
}

/* Takes the lane's lock only for real work, because a process can be preempted for long. */
void amrdma_client_poll(struct amrdma_lane_client *client, ktime_t now)
{
	struct amrdma_lane *lane = lane_to_poll(client);
	struct amrdma_qp *qp;
	bool pending;

	if (!lane)
		return;
	amrdma_busy_note_poll(lane, now);
	/* The connection is freed only a grace period after this pointer is cleared. */
	rcu_read_lock();
	qp = rcu_dereference(lane->heal.qp);
	pending = qp && amrdma_qp_pending(qp);
	rcu_read_unlock();
	if (pending)
		lane_poll_now(lane);
}

/* For a process that is about to sleep. */
void amrdma_client_stop_polling(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = lane_to_poll(client);

	if (lane && amrdma_busy_end(lane))
		lane_poll_now(lane);
}
