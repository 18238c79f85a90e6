// SPDX-License-Identifier: GPL-2.0
/*
 * Leaving a lane's CQ unarmed while a waiting process polls it, even between two waits, which
 * saves an interrupt and a wake-up for each frame. The process may never come back, so a timer
 * then hands the lane to its worker again. The most that this can delay another process's
 * frame is RECENT_US + TIMER_US.
 */
#include "base/compat.h"
#include "lane/lane.h"

#define RECENT_US	100
#define TIMER_US	500

static bool polled_recently(struct amrdma_lane_busy *busy)
{
	return ktime_us_delta(ktime_get(), atomic64_read(&busy->polled_at)) < RECENT_US;
}

static void timer_start(struct amrdma_lane_busy *busy)
{
	hrtimer_start(&busy->timer, TIMER_US * NSEC_PER_USEC, HRTIMER_MODE_REL);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	struct amrdma_lane *lane = container_of(timer, struct amrdma_lane, busy.timer);

	/* Pairs with amrdma_busy_defer(): it sees the timer gone, or this sees the flag. */
	smp_mb();
	if (!READ_ONCE(lane->busy.unarmed))
		return HRTIMER_NORESTART;
	/* Not HRTIMER_RESTART, since amrdma_busy_defer() may be starting it too. */
	if (polled_recently(&lane->busy))
		timer_start(&lane->busy);
	else
		amrdma_lane_poll_soon(lane);
	return HRTIMER_NORESTART;
}

void amrdma_busy_init(struct amrdma_lane *lane)
{
	hrtimer_setup(&lane->busy.timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

void amrdma_busy_note_poll(struct amrdma_lane *lane, ktime_t now)
{
	atomic64_set(&lane->busy.polled_at, now);
}

/* For a process that stops polling. Returns whether it must poll once more, to arm the CQ. */
bool amrdma_busy_end(struct amrdma_lane *lane)
{
	atomic64_set(&lane->busy.polled_at, 0);
	return READ_ONCE(lane->busy.unarmed);
}

/* For a CQ found empty. Returns false if the caller has to arm it. */
bool amrdma_busy_defer(struct amrdma_lane *lane)
{
	struct amrdma_lane_busy *busy = &lane->busy;
	bool defer = polled_recently(busy);

	lockdep_assert_held(&lane->lock);
	WRITE_ONCE(busy->unarmed, defer);
	/* Pairs with timer_expired(). */
	smp_mb();
	if (defer && !hrtimer_is_queued(&busy->timer))
		timer_start(busy);
	return defer;
}

/* Call once the lane has lost its connection for good, so that nobody starts the timer again. */
void amrdma_busy_stop(struct amrdma_lane *lane)
{
	hrtimer_cancel(&lane->busy.timer);
}
