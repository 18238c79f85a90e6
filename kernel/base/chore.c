// SPDX-License-Identifier: GPL-2.0
/*
 * Chores: work whose amount or duration one user decides. Each user's chores run one at a time,
 * at normal priority. So a user takes up one worker at most, and delays only its own chores.
 * A chore must never wait for another.
 */
#include "base/chore.h"
#include "base/compat.h"
#include "base/workqueue.h"

static void chores_start_next(struct amrdma_user *user)
{
	struct amrdma_chore *next;

	lockdep_assert_held(&user->chores.lock);
	next = list_first_entry_or_null(&user->chores.waiting, struct amrdma_chore, node);
	user->chores.running = next;
	if (next) {
		list_del_init(&next->node);
		queue_work(amrdma_user_wq, &next->work);
	}
}

static void chore_line_up(struct amrdma_chore *chore)
{
	list_add_tail(&chore->node, &chore->user->chores.waiting);
	if (!chore->user->chores.running)
		chores_start_next(chore->user);
}

static void chore_work(struct work_struct *work)
{
	struct amrdma_chore *chore = container_of(work, struct amrdma_chore, work);
	/* The chore may drop the last other reference. */
	struct amrdma_user *user = amrdma_user_hold(chore->user);

	spin_lock_bh(&user->chores.lock);
	chore->pending = false;
	spin_unlock_bh(&user->chores.lock);
	chore->run(chore);

	spin_lock_bh(&user->chores.lock);
	chores_start_next(user);
	spin_unlock_bh(&user->chores.lock);
	amrdma_user_put(user);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	struct amrdma_chore *chore = container_of(timer, struct amrdma_chore, timer);
	struct amrdma_user *user = chore->user;

	spin_lock(&user->chores.lock);
	chore_line_up(chore);
	spin_unlock(&user->chores.lock);
	return HRTIMER_NORESTART;
}

void amrdma_chore_init(struct amrdma_chore *chore, struct amrdma_user *user,
		       void (*run)(struct amrdma_chore *chore))
{
	chore->user = user;
	chore->run = run;
	chore->pending = false;
	INIT_LIST_HEAD(&chore->node);
	INIT_WORK(&chore->work, chore_work);
	hrtimer_setup(&chore->timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
}

/* Returns false if the chore was queued already, and has yet to begin. */
bool amrdma_chore_queue(struct amrdma_chore *chore, unsigned int delay_ms)
{
	struct amrdma_user *user = chore->user;
	bool queued;

	spin_lock_bh(&user->chores.lock);
	queued = !chore->pending;
	chore->pending = true;
	if (queued && delay_ms)
		hrtimer_start(&chore->timer, ms_to_ktime(delay_ms), HRTIMER_MODE_REL_SOFT);
	else if (queued)
		chore_line_up(chore);
	spin_unlock_bh(&user->chores.lock);
	return queued;
}

/* Returns true if it was queued, and now will not run. One that is about to begin still runs. */
bool amrdma_chore_cancel(struct amrdma_chore *chore)
{
	struct amrdma_user *user = chore->user;
	bool cancelled;

	spin_lock_bh(&user->chores.lock);
	cancelled = !list_empty(&chore->node) || hrtimer_try_to_cancel(&chore->timer) > 0;
	if (cancelled) {
		list_del_init(&chore->node);
		chore->pending = false;
	}
	spin_unlock_bh(&user->chores.lock);
	return cancelled;
}
