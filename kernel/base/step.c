// SPDX-License-Identifier: GPL-2.0
/*
 * Steps, and the wake-ups that they cause.
 *
 * A step is a short, bounded piece of work with bottom halves off. A process that works for a
 * lane does so in steps, so it is never descheduled while another user waits for it.
 *
 * Wake-ups wait until the outermost step ends, and no spinlock is held. One can cost any amount:
 * a descriptor can be in any number of epoll sets, and each set can have any number of waiters
 * behind it, which the module cannot see. So a step wakes only a few tasks that sleep in poll() or
 * select(). Every other wake-up goes to a worker of its user's.
 */
#include <linux/slab.h>

#include "base/compat.h"
#include "base/step.h"
#include "base/workqueue.h"

/* A wake-up with more waiters than this goes to a worker. */
#define WAITERS_MAX	16
/* Once a user's wake-ups have taken this long in one step, the rest go to a worker. */
#define STEP_NS		(500 * NSEC_PER_USEC)
/* Any more users in one step share the last of these allowances. */
#define STEP_USERS	8

struct step {
	unsigned int depth;
	struct hlist_head due;
};

static DEFINE_PER_CPU(struct step, steps);

/* Pairs with amrdma_wake(): whoever found it due has its news seen by the woken. */
static void waker_take(struct amrdma_waker *waker)
{
	atomic_xchg(&waker->due, 0);
}

static void waker_run(struct amrdma_waker *waker)
{
	waker_take(waker);
	if (waker->eventfd)
		amrdma_eventfd_signal(waker->eventfd);
	else
		wake_up_interruptible_poll(&waker->wait, EPOLLIN | EPOLLRDNORM);
	if (waker->next)
		amrdma_wake(waker->next);
}

/* Runs one user's late wake-ups, whichever of them its work item lies in. That one is held. */
static void late_work(struct work_struct *work)
{
	struct amrdma_waker *host = container_of(work, struct amrdma_waker, late_work);
	struct amrdma_user *user = host->user;
	struct amrdma_waker *waker, *next;
	int count = 0;

	llist_for_each_entry_safe(waker, next, llist_del_all(&user->wakes.late), late_node) {
		waker_run(waker);
		amrdma_waker_put(waker);
		count++;
		cond_resched();
	}
	/* Those that came meanwhile go to the back, so that no user keeps a worker for ever. */
	if (atomic_sub_return(count, &user->wakes.late_count))
		queue_work(amrdma_user_wq, work);
	else
		amrdma_waker_put(host);
}

/* Not as a chore, whose lock all of the user's lanes would share, and which may wait for long. */
static void waker_run_late(struct amrdma_waker *waker)
{
	struct amrdma_user *user = waker->user;
	/* Counted first, so that a worker which is running cannot leave without it. */
	bool first = atomic_inc_return(&user->wakes.late_count) == 1;

	llist_add(&waker->late_node, &user->wakes.late);
	if (first)
		queue_work(amrdma_user_wq, &amrdma_waker_get(waker)->late_work);
}

/* @eventfd is from eventfd_fget(), or NULL. */
struct amrdma_waker *amrdma_waker_create(struct amrdma_user *user, struct file *eventfd)
{
	struct amrdma_waker *waker = kzalloc(sizeof(*waker), GFP_KERNEL_ACCOUNT);

	if (!waker)
		return NULL;
	refcount_set(&waker->ref, 1);
	init_waitqueue_head(&waker->wait);
	waker->eventfd = eventfd ? eventfd_ctx_fileget(eventfd) : NULL;
	waker->user = amrdma_user_hold(user);
	INIT_WORK(&waker->late_work, late_work);
	return waker;
}

/* For eventfds, before the first wake-up. One call of amrdma_wake() then serves a chain. */
void amrdma_waker_chain(struct amrdma_waker *waker, struct amrdma_waker *next)
{
	waker->next = amrdma_waker_get(next);
}

/* Takes NULL too. A wake-up that is due still comes. */
void amrdma_waker_put(struct amrdma_waker *waker)
{
	while (waker && refcount_dec_and_test(&waker->ref)) {
		struct amrdma_waker *next = waker->next;

		if (waker->eventfd)
			eventfd_ctx_put(waker->eventfd);
		amrdma_user_put(waker->user);
		kfree(waker);
		waker = next;
	}
}

/* Several calls may result in one wake-up, which comes after the last of them. */
void amrdma_wake(struct amrdma_waker *waker)
{
	amrdma_step_begin();
	if (!atomic_xchg(&waker->due, 1)) {
		refcount_inc(&waker->ref);
		hlist_add_head(&waker->node, &this_cpu_ptr(&steps)->due);
	}
	amrdma_step_end();
}

/* In place of poll_wait(), for a waker that has no eventfd. */
void amrdma_waker_poll_wait(struct amrdma_waker *waker, struct file *file, poll_table *table)
{
	struct poll_wqueues task;

	/* Only poll() and select() make their tables so. The queue's lock orders the store. */
	poll_initwait(&task);
	if (table && table->_qproc && table->_qproc != task.pt._qproc)
		WRITE_ONCE(waker->relayed, true);
	poll_wait(file, &waker->wait, table);
}

static bool waiters_are_few_tasks(struct amrdma_waker *waker)
{
	struct list_head *entry;
	int count = 0;

	lockdep_assert_held(&waker->wait.lock);
	list_for_each(entry, &waker->wait.head) {
		if (++count > WAITERS_MAX)
			return false;
	}
	return !READ_ONCE(waker->relayed);
}

/* Looks and wakes under one hold of the lock, so that no waiter can slip in between. */
static bool waker_try_run(struct amrdma_waker *waker)
{
	bool cheap;

	/* The user's worker may be holding the lock, for a long wake-up. */
	if (waker->eventfd || !spin_trylock_irq(&waker->wait.lock))
		return false;
	cheap = waiters_are_few_tasks(waker);
	if (cheap) {
		waker_take(waker);
		wake_up_locked_poll(&waker->wait, EPOLLIN | EPOLLRDNORM);
	}
	spin_unlock_irq(&waker->wait.lock);
	return cheap;
}

static void wakes_run(struct hlist_head *due)
{
	const struct amrdma_user *users[STEP_USERS] = {};
	ktime_t spent[STEP_USERS] = {};

	while (!hlist_empty(due)) {
		struct amrdma_waker *waker = hlist_entry(due->first, struct amrdma_waker, node);
		const struct amrdma_user *user = waker->user;
		ktime_t start = ktime_get();
		int i = 0;

		hlist_del(&waker->node);
		while (i < STEP_USERS - 1 && users[i] && users[i] != user)
			i++;
		users[i] = user;
		if (spent[i] < STEP_NS && waker_try_run(waker)) {
			spent[i] += ktime_sub(ktime_get(), start);
			amrdma_waker_put(waker);
		} else {
			waker_run_late(waker);
		}
	}
}

/* Steps nest. None may begin with interrupts off. */
void amrdma_step_begin(void)
{
	local_bh_disable();
	__this_cpu_inc(steps.depth);
}

void amrdma_step_end(void)
{
	struct step *step = this_cpu_ptr(&steps);

	if (step->depth == 1 && !hlist_empty(&step->due))
		wakes_run(&step->due);
	step->depth--;
	local_bh_enable();
}
