/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_STEP_H
#define AMRDMA_STEP_H

#include <linux/poll.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "base/user.h"

struct eventfd_ctx;

/* Whom to wake: an eventfd's waiters, or without one, those on its own queue. */
struct amrdma_waker {
	refcount_t ref;		/* its owner's, and one while it is due */
	struct amrdma_user *user;
	struct eventfd_ctx *eventfd;
	struct wait_queue_head wait;
	bool relayed;		/* that has had a waiter which passes wake-ups on, as epoll does */
	struct amrdma_waker *next;	/* held, and woken after this one */
	atomic_t due;		/* it is in one CPU's list, or in its user's */
	struct hlist_node node;
	struct llist_node late_node;
	struct work_struct late_work;
};

struct amrdma_waker *amrdma_waker_create(struct amrdma_user *user, struct file *eventfd);
void amrdma_waker_chain(struct amrdma_waker *waker, struct amrdma_waker *next);
void amrdma_waker_put(struct amrdma_waker *waker);
void amrdma_waker_poll_wait(struct amrdma_waker *waker, struct file *file, poll_table *table);
void amrdma_wake(struct amrdma_waker *waker);

static inline struct amrdma_waker *amrdma_waker_get(struct amrdma_waker *waker)
{
	refcount_inc(&waker->ref);
	return waker;
}

void amrdma_step_begin(void);
void amrdma_step_end(void);

/* Every lock under which amrdma_wake() may be called is taken through these. */
static inline void amrdma_lock(spinlock_t *lock) __acquires(lock)
{
	amrdma_step_begin();
	spin_lock(lock);
}

static inline void amrdma_unlock(spinlock_t *lock) __releases(lock)
{
	spin_unlock(lock);
	amrdma_step_end();
}

/* Ends a step in the middle of a long job, and begins the next. Only for an outermost lock. */
static inline void amrdma_relock(spinlock_t *lock) __must_hold(lock)
{
	amrdma_unlock(lock);
	cond_resched();
	amrdma_lock(lock);
}

#endif
