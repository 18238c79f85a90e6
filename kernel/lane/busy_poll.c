// SPDX-License-Identifier: GPL-2.0
/*
 * Polling a link from a process that waits. While that goes on the CQ is left unarmed,
 * even between two waits. The process may never come back, so a timer then hands the link
 * to its work again: the most that it can delay another's frame is RECENT_US + TIMER_US.
 */
#include "lane/busy_poll.h"
#include "base/compat.h"

#define RECENT_US	100
#define TIMER_US	500

static bool polled(struct amrdma_link *link)
{
	return ktime_us_delta(ktime_get(), atomic64_read(&link->polled_at)) < RECENT_US;
}

static void start_timer(struct amrdma_link *link)
{
	hrtimer_start(&link->poll_timer, TIMER_US * NSEC_PER_USEC, HRTIMER_MODE_REL);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	struct amrdma_link *link = container_of(timer, struct amrdma_link, poll_timer);

	/* Pairs with amrdma_busy_defer(): it sees the timer gone, or this sees the flag. */
	smp_mb();
	if (!READ_ONCE(link->unarmed))
		return HRTIMER_NORESTART;
	/* Not HRTIMER_RESTART, since amrdma_busy_defer() may be starting it too. */
	if (polled(link))
		start_timer(link);
	else
		amrdma_link_poll_soon(link);
	return HRTIMER_NORESTART;
}

void amrdma_busy_init(struct amrdma_link *link)
{
	hrtimer_setup(&link->poll_timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

/* For a CQ found empty. Returns false if the caller has to arm it. */
bool amrdma_busy_defer(struct amrdma_link *link)
{
	bool defer = polled(link);

	lockdep_assert_held(&link->lock);
	WRITE_ONCE(link->unarmed, defer);
	/* Pairs with timer_expired(). */
	smp_mb();
	if (defer && !hrtimer_is_queued(&link->poll_timer))
		start_timer(link);
	return defer;
}

static void poll_now(struct amrdma_link *link)
{
	if (mutex_trylock(&link->lock)) {
		amrdma_link_poll(link);
		mutex_unlock(&link->lock);
	} else {
		amrdma_link_poll_soon(link);
	}
}

/* Takes the link's lock only for real work: a process can be preempted for long. */
void amrdma_client_poll(struct amrdma_client *client, ktime_t now)
{
	struct amrdma_link *link = amrdma_client_link(client);
	struct amrdma_qp *qp;
	bool pending;

	if (!link || link->local_frame || !amrdma_link_caller_may_work())
		return;
	atomic64_set(&link->polled_at, now);
	rcu_read_lock();
	qp = rcu_dereference(link->polled_qp);
	pending = qp && amrdma_qp_pending(qp);
	rcu_read_unlock();
	if (pending)
		poll_now(link);
}

/* For a process that is about to sleep. */
void amrdma_client_stop_polling(struct amrdma_client *client)
{
	struct amrdma_link *link = amrdma_client_link(client);

	if (!link || link->local_frame || !amrdma_link_caller_may_work())
		return;
	atomic64_set(&link->polled_at, 0);
	if (READ_ONCE(link->unarmed))
		poll_now(link);
}
