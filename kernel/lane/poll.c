// SPDX-License-Identifier: GPL-2.0
/*
 * Who sends and receives for a lane: its worker, a deadline's timer, or a process that has just
 * submitted or is waiting, which saves a wake-up. Each does one bounded step under the lane's
 * lock, and leaves the rest to the worker.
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

static void lane_poll_now(struct amrdma_lane *lane)
{
	amrdma_lock(&lane->lock);
	lane_poll(lane);
	amrdma_unlock(&lane->lock);
}

static void poll_work(struct work_struct *work)
{
	lane_poll_now(container_of(work, struct amrdma_lane, poll_work));
}

/* No frame has come along for the lazy clients to join, so they get one of their own. */
static void lazy_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, lazy_work.work);

	amrdma_lock(&lane->lock);
	amrdma_clients_hurry(lane);
	amrdma_frames_send(lane, AMRDMA_BUDGET);
	amrdma_unlock(&lane->lock);
}

/* One piece at a time: the sending that follows queues this again for the next. */
static void move_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, move_work);

	mutex_lock(&lane->heal.lock);
	amrdma_lock(&lane->lock);
	if (amrdma_lane_running(lane))
		amrdma_pieces_start_slow(lane);
	amrdma_frames_send(lane, AMRDMA_BUDGET);
	amrdma_unlock(&lane->lock);
	mutex_unlock(&lane->heal.lock);
}

void amrdma_poll_init(struct amrdma_lane *lane)
{
	INIT_WORK(&lane->poll_work, poll_work);
	INIT_WORK(&lane->move_work, move_work);
	INIT_DELAYED_WORK(&lane->lazy_work, lazy_work);
}

/* For a dead lane. */
void amrdma_poll_stop(struct amrdma_lane *lane)
{
	cancel_work_sync(&lane->poll_work);
	cancel_work_sync(&lane->move_work);
	cancel_delayed_work_sync(&lane->lazy_work);
}

/* A parked client may be waiting for the OPEN of a process that was descheduled before its kick. */
static struct amrdma_lane *lane_to_kick(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	if (amrdma_client_ready(client) || READ_ONCE(client->urgency) == AMRDMA_PARKED)
		return lane;
	return NULL;
}

/* Leaves the sending to the lane's worker. */
bool amrdma_client_kick_later(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = lane_to_kick(client);

	if (lane)
		amrdma_lane_poll_soon(lane);
	return false;
}

/* Sends in the caller's context if the lane is free. */
bool amrdma_client_kick(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = lane_to_kick(client);
	bool sent = false;

	if (!lane)
		return false;
	amrdma_step_begin();
	if (READ_ONCE(amrdma_caller_work) && spin_trylock(&lane->lock)) {
		amrdma_frames_send(lane, KICK_BUDGET);
		spin_unlock(&lane->lock);
		sent = true;
	} else {
		amrdma_lane_poll_soon(lane);
	}
	amrdma_step_end();
	return sent;
}

/* For the deadline, which must not depend on a worker. It waits for the step under way. */
bool amrdma_client_send(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = lane_to_kick(client);

	if (!lane)
		return false;
	amrdma_lock(&lane->lock);
	amrdma_frames_send(lane, KICK_BUDGET);
	/* The credit that it lacks may be waiting in the CQ. */
	if (amrdma_client_ready(client))
		lane_poll(lane);
	amrdma_unlock(&lane->lock);
	return true;
}

/*
 * Makes the caller the one task that polls the CQ of the client's lane, unless there is one
 * already. Interrupts then leave the lane to it, so preemption must be off until it has ended.
 */
bool amrdma_client_poll_begin(struct amrdma_lane_client *client)
{
	struct amrdma_lane_poller *poller = &client->lane->poller;

	lockdep_assert_preemption_disabled();
	return READ_ONCE(amrdma_caller_work) && !atomic_read(&poller->present) &&
	       !atomic_xchg(&poller->present, 1);
}

/* Takes the lane's lock only for real work, which leaves it free for senders. */
void amrdma_client_poll(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = client->lane;
	struct amrdma_qp *qp;
	bool pending;

	spin_lock_bh(&lane->heal.qp_lock);
	/* Pairs with amrdma_lane_connect(). */
	qp = smp_load_acquire(&lane->heal.qp);
	pending = qp && amrdma_qp_pending(qp);
	spin_unlock_bh(&lane->heal.qp_lock);
	if (pending)
		lane_poll_now(lane);
}

/* Leaves the CQ armed. selftests/faults/poller.pml models this. */
void amrdma_client_poll_end(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = client->lane;

	/* Pairs with amrdma_lane_notify(): it sees the poller gone, or this sees its event. */
	atomic_xchg(&lane->poller.present, 0);
	if (!READ_ONCE(lane->poller.armed))
		lane_poll_now(lane);
}
