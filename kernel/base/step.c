// SPDX-License-Identifier: GPL-2.0
/*
 * Steps, and the wake-ups that they cause.
 *
 * A step is a short, bounded piece of work with bottom halves off. A process that works for a
 * lane does so in steps, so it is never descheduled while another user waits for it.
 *
 * A wake-up can cost any amount, since a user can put one descriptor in any number of epoll
 * sets. So wake-ups wait until the outermost step ends, and no spinlock is held. They run
 * before the task can be preempted. One with many waiters goes to a worker of its user's. So do
 * all of a user's once they prove slow, since one waiter can have any number behind it.
 */
#include <linux/poll.h>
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
/* A wake-up that takes longer is paid for several times over, in the user's debt. */
#define SLOW_NS		(100 * NSEC_PER_USEC)
#define DEBT_FACTOR	8
/* Large enough that one stall of a virtual CPU does not count against a user. */
#define DEBT_MAX_NS	(200 * NSEC_PER_MSEC)

struct step {
	unsigned int depth;
	struct hlist_head due;
};

static DEFINE_PER_CPU(struct step, steps);

/* Drops the reference that amrdma_wake() took. Returns the time that it took. */
static ktime_t waker_run(struct amrdma_waker *waker)
{
	ktime_t start = ktime_get(), cost;

	/* Pairs with amrdma_wake(): whoever found it due has its news seen by the woken. */
	atomic_xchg(&waker->due, 0);
	if (waker->eventfd)
		amrdma_eventfd_signal(waker->eventfd);
	else
		wake_up_interruptible_poll(&waker->wait, EPOLLIN | EPOLLRDNORM);
	cost = ktime_sub(ktime_get(), start);
	if (cost > SLOW_NS)
		amrdma_debt_add(&waker->user->wakes.debt, DEBT_FACTOR * cost);
	/* Not at once, since the next may have to go to the worker. */
	if (waker->next)
		amrdma_wake(waker->next);
	amrdma_waker_put(waker);
	return cost;
}

/* Runs all of one user's late wake-ups, whichever of them its work item lies in. */
static void late_work(struct work_struct *work)
{
	struct amrdma_waker *waker = container_of(work, struct amrdma_waker, late_work), *next;
	struct amrdma_user *user = amrdma_user_hold(waker->user);
	int count;

	do {
		struct llist_node *late = llist_del_all(&user->wakes.late);

		count = 0;
		llist_for_each_entry_safe(waker, next, late, late_node) {
			waker_run(waker);
			count++;
			cond_resched();
		}
	} while (atomic_sub_return(count, &user->wakes.late_count));
	amrdma_user_put(user);
}

/* Not as a chore, whose lock all of the user's lanes would share, and which may wait for long. */
static void waker_run_late(struct amrdma_waker *waker)
{
	struct amrdma_user *user = waker->user;
	/* Counted first, so that a worker which is running cannot leave without it. */
	bool first = atomic_inc_return(&user->wakes.late_count) == 1;

	llist_add(&waker->late_node, &user->wakes.late);
	if (first)
		queue_work(amrdma_user_wq, &waker->late_work);
}

struct queue_finder {
	poll_table table;
	struct wait_queue_head *queue;
};

static void queue_found(struct file *file, struct wait_queue_head *queue, poll_table *table)
{
	container_of(table, struct queue_finder, table)->queue = queue;
}

/* The queue lies in the eventfd's context, and lasts as long as that. */
static struct wait_queue_head *eventfd_queue(struct file *eventfd)
{
	struct queue_finder finder;

	init_poll_funcptr(&finder.table, queue_found);
	vfs_poll(eventfd, &finder.table);
	return finder.queue;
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
	waker->queue = eventfd ? eventfd_queue(eventfd) : &waker->wait;
	waker->user = amrdma_user_hold(user);
	INIT_WORK(&waker->late_work, late_work);
	return waker;
}

/* Call before the first wake-up. One call of amrdma_wake() then serves a whole chain. */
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

static bool waker_crowded(struct amrdma_waker *waker)
{
	struct wait_queue_head *queue = waker->queue;
	struct list_head *entry;
	int count = 0;

	/* One waiter or none, as usual. */
	if (READ_ONCE(queue->head.next) == READ_ONCE(queue->head.prev))
		return false;
	/* The user may be holding the lock, for a long wake-up of its own. */
	if (!spin_trylock_irq(&queue->lock))
		return true;
	list_for_each(entry, &queue->head) {
		if (++count > WAITERS_MAX)
			break;
	}
	spin_unlock_irq(&queue->lock);
	return count > WAITERS_MAX;
}

static void wakes_run(struct hlist_head *due)
{
	const struct amrdma_user *users[STEP_USERS] = {};
	ktime_t spent[STEP_USERS] = {};

	while (!hlist_empty(due)) {
		struct amrdma_waker *waker = hlist_entry(due->first, struct amrdma_waker, node);
		const struct amrdma_user *user = waker->user;
		int i = 0;

		hlist_del(&waker->node);
		while (i < STEP_USERS - 1 && users[i] && users[i] != user)
			i++;
		users[i] = user;
		if (spent[i] < STEP_NS && amrdma_debt(&user->wakes.debt) < DEBT_MAX_NS &&
		    !waker_crowded(waker))
			spent[i] += waker_run(waker);
		else
			waker_run_late(waker);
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
