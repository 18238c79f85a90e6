// SPDX-License-Identifier: MIT
/*
 * Completions. The count reaches zero only under the lock, so whoever sees zero
 * and then destroys the completion waits for the last thread to be done with it.
 */
#include <time.h>

#include "internal.h"

/* The count has the library's operations above, and the user's additions below. */
#define OPERATION	(UINT64_C(1) << 32)
#define USER_MASK	(OPERATION - 1)

struct amrdma_completion {
	uint64_t count;
	int error;

	pthread_mutex_t lock;	/* the rest */
	pthread_cond_t zero;
	struct list waiters;
	void (*callback)(struct amrdma_completion *completion, int error, void *arg);
	void *arg;
	struct shared *owner;	/* until the callback is posted */
	struct mail mail;
};

struct waiter {
	struct list node;
	struct shared *shared;	/* NULL if it sleeps on the condition */
};

static void run_callback(struct amrdma_endpoint *ep, struct mail *mail)
{
	struct amrdma_completion *completion = list_owner(mail, struct amrdma_completion, mail);
	void (*callback)(struct amrdma_completion *completion, int error, void *arg);
	void *arg;

	pthread_mutex_lock(&completion->lock);
	callback = completion->callback;
	arg = completion->arg;
	completion->callback = NULL;
	pthread_mutex_unlock(&completion->lock);
	ep->had_news = true;
	callback(completion, load_relaxed(&completion->error), arg);
}

int amrdma_completion_create(struct amrdma_completion **result)
{
	struct amrdma_completion *completion;
	pthread_condattr_t attr;

	if (!result)
		return -EINVAL;
	completion = calloc(1, sizeof(*completion));
	*result = completion;
	if (!completion)
		return -ENOMEM;
	pthread_mutex_init(&completion->lock, NULL);
	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(&completion->zero, &attr);
	pthread_condattr_destroy(&attr);
	list_init(&completion->waiters);
	completion->mail.run = run_callback;
	return 0;
}

int amrdma_completion_destroy(struct amrdma_completion *completion)
{
	bool busy;

	if (!completion)
		return 0;
	pthread_mutex_lock(&completion->lock);
	busy = load_relaxed(&completion->count) >= OPERATION || !list_empty(&completion->waiters) ||
	       (completion->callback && !completion->owner);
	pthread_mutex_unlock(&completion->lock);
	if (busy)
		return -EBUSY;
	if (completion->owner)
		amr_shared_put(completion->owner);
	pthread_cond_destroy(&completion->zero);
	pthread_mutex_destroy(&completion->lock);
	free(completion);
	return 0;
}

static void post_callback(struct amrdma_completion *completion)
{
	struct shared *owner = completion->owner;

	completion->owner = NULL;
	if (!amr_post(owner, &completion->mail))
		completion->callback = NULL;
	amr_shared_put(owner);
}

static void reached_zero(struct amrdma_completion *completion)
{
	struct list *node;

	for (node = completion->waiters.next; node != &completion->waiters; node = node->next) {
		struct shared *shared = list_owner(node, struct waiter, node)->shared;

		if (!shared)
			pthread_cond_broadcast(&completion->zero);
		else if (shared != amr_current)
			amr_wake(shared);
	}
	if (completion->owner)
		post_callback(completion);
}

/* Returns false if that part of the count is already zero. */
static bool count_down(struct amrdma_completion *completion, uint64_t unit, uint64_t mask,
		       int error)
{
	uint64_t count = load_relaxed(&completion->count);
	bool locked = false;
	int none = 0;

	if (error && count & mask)
		__atomic_compare_exchange_n(&completion->error, &none, error, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	while (count & mask) {
		if (count == unit && !locked) {
			pthread_mutex_lock(&completion->lock);
			locked = true;
		}
		/* Releases the results and the error to whoever sees zero. */
		if (__atomic_compare_exchange_n(&completion->count, &count, count - unit, false,
						__ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
			break;
	}
	if (count == unit && count & mask)
		reached_zero(completion);
	if (locked)
		pthread_mutex_unlock(&completion->lock);
	return count & mask;
}

void amr_completion_hold_many(struct amrdma_completion *completion, uint32_t count)
{
	__atomic_add_fetch(&completion->count, count * OPERATION, __ATOMIC_RELAXED);
}

void amr_completion_hold(struct amrdma_completion *completion)
{
	amr_completion_hold_many(completion, 1);
}

void amr_completion_release(struct amrdma_completion *completion, int error)
{
	count_down(completion, OPERATION, ~USER_MASK, error);
}

void amr_completion_release_many(struct amrdma_completion *completion, uint32_t count)
{
	count_down(completion, count * OPERATION, ~USER_MASK, 0);
}

int amrdma_completion_add(struct amrdma_completion *completion, unsigned int more)
{
	uint64_t count;

	if (!completion)
		return -EINVAL;
	count = load_relaxed(&completion->count);
	do {
		if (more > USER_MASK - (count & USER_MASK))
			return -ERANGE;
	} while (!__atomic_compare_exchange_n(&completion->count, &count, count + more, false,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	return 0;
}

int amrdma_completion_done(struct amrdma_completion *completion, int error)
{
	if (!completion || error > 0)
		return -EINVAL;
	return count_down(completion, 1, USER_MASK, error) ? 0 : -ERANGE;
}

static bool at_zero(const struct amrdma_completion *completion)
{
	return !load_acquire(&completion->count);
}

int amrdma_completion_test(const struct amrdma_completion *completion)
{
	if (!completion)
		return -EINVAL;
	return at_zero(completion) ? load_relaxed(&completion->error) : -EINPROGRESS;
}

int amrdma_completion_reset(struct amrdma_completion *completion)
{
	uint64_t count;

	if (!completion)
		return -EINVAL;
	pthread_mutex_lock(&completion->lock);
	count = load_relaxed(&completion->count);
	while (count < OPERATION) {
		__atomic_store_n(&completion->error, 0, __ATOMIC_RELAXED);
		if (__atomic_compare_exchange_n(&completion->count, &count, 0, false,
						__ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
			reached_zero(completion);
			break;
		}
	}
	pthread_mutex_unlock(&completion->lock);
	return count < OPERATION ? 0 : -EBUSY;
}

int amrdma_completion_notify(struct amrdma_completion *completion, struct amrdma_endpoint *ep,
			     void (*callback)(struct amrdma_completion *completion, int error,
					      void *arg),
			     void *arg)
{
	int err = completion && callback ? amr_check_endpoint(ep) : -EINVAL;

	if (err)
		return err;
	pthread_mutex_lock(&completion->lock);
	if (completion->callback) {
		err = -EBUSY;
	} else {
		completion->callback = callback;
		completion->arg = arg;
		completion->owner = amr_shared_get(ep->shared);
		if (at_zero(completion))
			post_callback(completion);
	}
	pthread_mutex_unlock(&completion->lock);
	return err;
}

struct wait {
	const struct amrdma_completion *completion;
	const struct amrdma_endpoint *ep;
};

static bool over(const void *arg)
{
	const struct wait *wait = arg;

	return at_zero(wait->completion) || amr_job_error(wait->ep);
}

/* Call with the lock held. */
static int sleep_until_zero(struct amrdma_completion *completion, int64_t deadline)
{
	const struct timespec end = { deadline / 1000000000, deadline % 1000000000 };

	while (!at_zero(completion)) {
		if (amr_expired(deadline))
			return -ETIMEDOUT;
		pthread_cond_timedwait(&completion->zero, &completion->lock, &end);
	}
	return 0;
}

int amrdma_completion_wait(struct amrdma_completion *completion, struct amrdma_endpoint *ep,
			   int timeout_ms)
{
	int64_t deadline = amr_deadline(timeout_ms);
	struct wait wait = { completion, ep };
	struct waiter waiter = {};
	int err;

	if (!completion)
		return -EINVAL;
	err = ep ? amr_check_may_dispatch(ep) : amr_current ? -EDEADLK : 0;
	if (err)
		return err;

	waiter.shared = ep ? ep->shared : NULL;
	list_init(&waiter.node);
	pthread_mutex_lock(&completion->lock);
	list_append(&completion->waiters, &waiter.node);
	if (ep) {
		pthread_mutex_unlock(&completion->lock);
		err = amr_await(ep, over, &wait, deadline);
		if (!err && !at_zero(completion)) {
			amrdma_cancel(ep, completion);
			err = amr_job_error(ep);
		}
		pthread_mutex_lock(&completion->lock);
	} else {
		err = sleep_until_zero(completion, deadline);
	}
	list_remove(&waiter.node);
	err = err ?: load_relaxed(&completion->error);
	pthread_mutex_unlock(&completion->lock);
	return err;
}
