// SPDX-License-Identifier: GPL-2.0
/*
 * How many buffers a lane has: a whole window each way while it is busy, and the least that
 * works while it is quiet. A lane to a node without AMRDMA_FEATURE_WINDOW always has them all.
 * Likewise, only a busy lane has an MR for each of the pieces that it may ask for.
 *
 * A receive that is posted cannot be taken back. So the window shrinks by not reposting, which
 * withdraws no credit. selftests/faults/window.pml models this.
 */
#include <linux/slab.h>

#include "base/workqueue.h"
#include "lane/lane.h"

/* The load counts frames with messages, and their pages, within one tick of the keepalive. */
#define BUSY_LOAD	32
#define QUIET_LOAD	8
#define QUIET_TICKS	8

static bool window_short(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	return lane->window.busy && amrdma_lane_running(lane) &&
	       min(lane->buffers.count, amrdma_lane_qp(lane)->recv_count) < AMRDMA_WINDOW;
}

/* Returns how many MRs the lane lacks, or if negative, has too many. */
static int mrs_short(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	if (!amrdma_lane_running(lane) || amrdma_lane_local(lane))
		return 0;
	return (lane->window.busy ? lane->pieces_max : AMRDMA_PIECES) -
	       amrdma_lane_qp(lane)->rkeys.mr_count;
}

/* Not on the data path's workqueue, since an MR waits for the adapter's firmware. */
static void mrs_fit_soon(struct amrdma_lane *lane)
{
	if (mrs_short(lane))
		amrdma_lane_queue_work(lane, amrdma_heal_wq(lane->entry.number),
				       &lane->window.mr_work);
}

/* Adds or frees one MR. It lets go of lane->lock for that, and the QP waits for this work. */
static void mr_fit(struct amrdma_lane *lane) __must_hold(&lane->lock)
{
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	int lacking = mrs_short(lane);
	struct ib_mr *mr;

	/* After a failure, the next tick tries again. */
	if (lacking > 0) {
		amrdma_unlock(&lane->lock);
		mr = amrdma_rkeys_alloc_mr(qp);
		amrdma_lock(&lane->lock);
		if (IS_ERR(mr))
			return;
		amrdma_rkeys_add_mr(&qp->rkeys, mr);
		/* A client may wait for it. After healing, so may a piece to ask for again. */
		amrdma_pieces_pass_turn(lane);
		amrdma_lane_poll_soon(lane);
	} else if (lacking < 0) {
		mr = amrdma_rkeys_remove_mr(&qp->rkeys);
		if (!mr)
			return;
		amrdma_unlock(&lane->lock);
		ib_dereg_mr(mr);
		amrdma_lock(&lane->lock);
	}
	mrs_fit_soon(lane);
}

/* One MR at a time, so that a broken lane does not wait long for this. */
static void mr_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, window.mr_work);

	amrdma_lock(&lane->lock);
	mr_fit(lane);
	amrdma_unlock(&lane->lock);
}

/* Takes over @data if it returns true. */
static bool window_grow(struct amrdma_lane *lane, void *data)
{
	struct amrdma_qp *qp = amrdma_lane_qp(lane);

	if (!window_short(lane))
		return false;
	if (lane->buffers.count < qp->recv_count)
		return !amrdma_buffers_add(lane, data);
	if (amrdma_qp_add_receive(qp, data))
		return false;
	/* The other side may be waiting for the credit. */
	lane->tx.frame_due = true;
	return true;
}

static void grow_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, window.grow_work);
	bool grown;
	void *data;

	do {
		data = amrdma_frame_alloc(lane->numa_node);
		amrdma_lock(&lane->lock);
		grown = data && window_grow(lane, data);
		amrdma_unlock(&lane->lock);
	} while (grown);
	kfree(data);
	amrdma_lane_poll_soon(lane);
}

void amrdma_window_init(struct amrdma_lane *lane)
{
	INIT_WORK(&lane->window.grow_work, grow_work);
	INIT_WORK(&lane->window.mr_work, mr_work);
}

/* For a dead lane. */
void amrdma_window_stop(struct amrdma_lane *lane)
{
	cancel_work_sync(&lane->window.grow_work);
}

/* For a lane that is not running, before its QP is freed. */
void amrdma_window_leave_qp(struct amrdma_lane *lane)
{
	cancel_work_sync(&lane->window.mr_work);
}

/* For each frame, either way. */
void amrdma_window_count(struct amrdma_lane *lane, u32 size)
{
	struct amrdma_lane_window *window = &lane->window;

	lockdep_assert_held(&lane->lock);
	if (!lane->elastic || size == sizeof(struct amrdma_wire_frame))
		return;
	window->load += 1 + size / SZ_4K;
	if (window->busy || window->load < BUSY_LOAD)
		return;
	window->busy = true;
	mrs_fit_soon(lane);
	amrdma_lane_queue_work(lane, amrdma_wq, &window->grow_work);
}

void amrdma_window_tick(struct amrdma_lane *lane)
{
	struct amrdma_lane_window *window = &lane->window;

	lockdep_assert_held(&lane->lock);
	window->quiet_ticks = window->load < QUIET_LOAD ? window->quiet_ticks + 1 : 0;
	window->load = 0;
	if (window->quiet_ticks == QUIET_TICKS)
		window->busy = false;
	mrs_fit_soon(lane);
	/* Memory may have been short at the last try. */
	if (window_short(lane))
		amrdma_lane_queue_work(lane, amrdma_wq, &window->grow_work);
	else if (lane->elastic && !window->busy && amrdma_lane_running(lane))
		amrdma_buffers_trim(lane);
}

/*
 * Reposts the buffer of the frame just taken, or frees it. A frame that spends this side's last
 * credit must return one, so the window shrinks by one at most between two frames that give it.
 * Resent frames can spend the last credit with only one owed, so they shrink nothing.
 */
int amrdma_window_repost(struct amrdma_lane *lane, bool resent)
{
	struct amrdma_qp *qp = amrdma_lane_qp(lane);

	if (!lane->elastic || lane->window.busy || resent ||
	    qp->recv_count == AMRDMA_WINDOW_MIN || qp->recv_count < lane->rx.window)
		return amrdma_qp_repost(qp);
	amrdma_qp_drop_receive(qp);
	/* The reply takes up the next. */
	lane->tx.ping_due |= qp->recv_count > AMRDMA_WINDOW_MIN;
	return 0;
}
