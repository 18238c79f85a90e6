// SPDX-License-Identifier: GPL-2.0
/*
 * A lane's clock: when it pings, drops its connection, gives up, or closes for want of flows.
 *
 * The sign of life is an acknowledgment, because a path that lets only small packets through
 * would pass a weaker test for ever. Counting ticks, and not time, forgives a stall on this side.
 */
#include "base/params.h"
#include "base/workqueue.h"
#include "lane/lane.h"

#define TICKS_PER_TIMEOUT	16
#define PING_TICKS		3
/* No sooner, since on a slow path a frame waits behind whole pieces, which would restart. */
#define BREAK_TICKS		TICKS_PER_TIMEOUT
#define DIAL_TICKS		3
/* An outage may start just before a ping, and end just after a dial has begun. */
#define DEATH_TICKS		(PING_TICKS + TICKS_PER_TIMEOUT + DIAL_TICKS + 2)
/* A node that talks but never ends a piece would keep pages pinned for ever. */
#define PIECE_TICKS		(2 * TICKS_PER_TIMEOUT)
#define ADDED_IDLE_MS		2000U

static unsigned long tick_period(void)
{
	return DIV_ROUND_UP(amrdma_timeout(), TICKS_PER_TIMEOUT);
}

/* How long one dial for a broken lane may take. */
unsigned long amrdma_keepalive_dial_time(void)
{
	return DIAL_TICKS * tick_period();
}

/* Asks the other node for a frame. If it has forgotten the lane, the send fails. */
void amrdma_lane_probe(struct amrdma_lane *lane)
{
	amrdma_lock(&lane->lock);
	amrdma_frames_ping(lane);
	amrdma_frames_send(lane, AMRDMA_BUDGET);
	amrdma_unlock(&lane->lock);
}

/* A dial on another path may have been under way when the outage ended. */
static unsigned int death_ticks(const struct amrdma_lane *lane)
{
	return DEATH_TICKS + (READ_ONCE(lane->paths.strayed) ? DIAL_TICKS : 0);
}

/* Each path's first lane stays, so that a new process talks at once. The others go soon. */
static unsigned long idle_time(const struct amrdma_lane *lane)
{
	unsigned int ms = READ_ONCE(amrdma_idle_ms);

	if (lane->dialled && lane->key.index & (AMRDMA_LANES_MAX - 1) && !READ_ONCE(amrdma_lanes))
		ms = min(ms, ADDED_IDLE_MS);
	return msecs_to_jiffies(ms);
}

static void keepalive_tick(struct amrdma_lane *lane)
{
	struct amrdma_lane_keepalive *keepalive = &lane->keepalive;
	const struct amrdma_cause silent = AMRDMA_CAUSE(SILENT);

	lockdep_assert_held(&lane->lock);
	if (keepalive->acked != lane->tx.acked)
		keepalive->silent_ticks = 0;
	keepalive->acked = lane->tx.acked;
	keepalive->silent_ticks++;
	keepalive->conn_ticks++;
	amrdma_window_tick(lane);

	/* By then a connection has broken, and that says the most. */
	if (keepalive->silent_ticks >= death_ticks(lane))
		amrdma_lane_give_up(lane, lane->heal.cause.kind ? lane->heal.cause : silent);
	else if (amrdma_pieces_tick(&lane->pieces) > PIECE_TICKS)
		amrdma_lane_give_up(lane, silent);
	else if (min(keepalive->silent_ticks, keepalive->conn_ticks) >= BREAK_TICKS)
		amrdma_lane_break(lane, silent);
	else if (keepalive->silent_ticks == PING_TICKS)
		amrdma_frames_ping(lane);

	if (time_after(jiffies, lane->clients.last_used + idle_time(lane)))
		amrdma_leave_start(lane);
	amrdma_frames_send(lane, AMRDMA_BUDGET);
}

static void keepalive_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, keepalive.work.work);

	amrdma_lock(&lane->lock);
	keepalive_tick(lane);
	amrdma_unlock(&lane->lock);

	spin_lock_irq(&lane->queue_lock);
	if (!amrdma_lane_dead(lane))
		queue_delayed_work(amrdma_wq, &lane->keepalive.work, tick_period());
	spin_unlock_irq(&lane->queue_lock);
}

void amrdma_keepalive_init(struct amrdma_lane *lane)
{
	INIT_DELAYED_WORK(&lane->keepalive.work, keepalive_work);
}

/* For each new connection. The ticks go on while there is none. */
void amrdma_keepalive_start(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	lockdep_assert_held(&lane->queue_lock);
	lane->keepalive.conn_ticks = 0;
	queue_delayed_work(amrdma_wq, &lane->keepalive.work, tick_period());
}

/* For a dead lane. */
void amrdma_keepalive_stop(struct amrdma_lane *lane)
{
	cancel_delayed_work_sync(&lane->keepalive.work);
}
