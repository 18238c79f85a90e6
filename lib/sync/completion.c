// SPDX-License-Identifier: MIT
/*
 * Completions. The count reaches zero only under the lock, so whoever sees zero
 * and then destroys the completion waits for the last thread to be done with it.
 */
#include "endpoint.h"

/* The count has the library's operations above, and the user's additions below. */
#define OPERATION	(UINT64_C(1) << 32)
#define USER_MASK	(OPERATION - 1)

struct amrdma_completion {
	uint64_t count;
	int error;

	pthread_mutex_t lock;	/* the rest */
	struct amr_cause cause;	/* of the error, which is set under the lock too */
	pthread_cond_t zero;
	struct list waiters;
	void (*callback)(struct amrdma_completion *completion, int error, void *arg);
	void *arg;
	struct amr_mailbox *owner;	/* until the callback is posted */
	struct amr_mail mail;
};

/* Call with the lock held. Returns the error, whose cause is then this thread's. */
static int completion_error(const struct amrdma_completion *completion)
{
	return load_relaxed(&completion->error) ? amr_cause_set(&completion->cause) : 0;
}

/* The callback may destroy the completion or ask to be called again, so it is cleared first. */
static void callback_run(struct amrdma_endpoint *ep, struct amr_mail *mail)
{
	struct amrdma_completion *completion = list_owner(mail, struct amrdma_completion, mail);
	void (*callback)(struct amrdma_completion *completion, int error, void *arg);
	void *arg;
	int error;

	pthread_mutex_lock(&completion->lock);
	error = completion_error(completion);
	callback = completion->callback;
	arg = completion->arg;
	completion->callback = NULL;
	pthread_mutex_unlock(&completion->lock);
	ep->notified = true;
	callback(completion, error, arg);
}

int amrdma_completion_create(struct amrdma_completion **result)
{
	struct amrdma_completion *completion;

	if (!result)
		return -EINVAL;
	completion = calloc(1, sizeof(*completion));
	*result = completion;
	if (!completion)
		return -ENOMEM;
	pthread_mutex_init(&completion->lock, NULL);
	amr_cond_init(&completion->zero);
	list_init(&completion->waiters);
	completion->mail.run = callback_run;
	return 0;
}

int amrdma_completion_destroy(struct amrdma_completion *completion)
{
	bool busy;

	if (!completion)
		return 0;
	pthread_mutex_lock(&completion->lock);
	/* A callback without an owner has been posted, and its mail is part of this memory. */
	busy = load_relaxed(&completion->count) >= OPERATION || !list_empty(&completion->waiters) ||
	       (completion->callback && !completion->owner);
	pthread_mutex_unlock(&completion->lock);
	if (busy)
		return -EBUSY;
	if (completion->owner)
		amr_mailbox_put(completion->owner);
	pthread_cond_destroy(&completion->zero);
	pthread_mutex_destroy(&completion->lock);
	free(completion);
	return 0;
}

static void callback_post(struct amrdma_completion *completion)
{
	struct amr_mailbox *owner = completion->owner;

	completion->owner = NULL;
	if (!amr_post(owner, &completion->mail))
		completion->callback = NULL;
	amr_mailbox_put(owner);
}

/* Call with the lock held, once the count is zero. */
static void completion_announce(struct amrdma_completion *completion)
{
	struct list *node;

	for (node = completion->waiters.next; node != &completion->waiters; node = node->next) {
		struct amr_mailbox *mailbox = list_owner(node, struct amr_waiter, node)->mailbox;

		if (!mailbox)
			pthread_cond_broadcast(&completion->zero);
		else if (mailbox != amr_current)
			amr_wake(mailbox);
	}
	if (completion->owner)
		callback_post(completion);
}

/* Returns false if that part of the count is already zero. */
static bool completion_count_down(struct amrdma_completion *completion, uint64_t unit,
				  uint64_t mask, const struct amr_cause *cause)
{
	uint64_t count = load_relaxed(&completion->count);
	bool locked = cause && cause->error && count & mask;

	if (locked)
		pthread_mutex_lock(&completion->lock);
	if (locked && !load_relaxed(&completion->error)) {
		completion->cause = *cause;
		store_relaxed(&completion->error, cause->error);
	}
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
		completion_announce(completion);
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

/* @cause may be NULL, or have no error. */
void amr_completion_release_with(struct amrdma_completion *completion,
				 const struct amr_cause *cause)
{
	completion_count_down(completion, OPERATION, ~USER_MASK, cause);
}

void amr_completion_release(struct amrdma_completion *completion, int error)
{
	amr_completion_release_with(completion, &(struct amr_cause) { .error = error });
}

void amr_completion_release_many(struct amrdma_completion *completion, uint32_t count)
{
	completion_count_down(completion, count * OPERATION, ~USER_MASK, NULL);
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
	const struct amr_cause cause = { .error = error };

	if (!completion || error > 0)
		return -EINVAL;
	return completion_count_down(completion, 1, USER_MASK, &cause) ? 0 : -ERANGE;
}

/* Pairs with the exchange that takes the count to zero. */
bool amr_completion_at_zero(const struct amrdma_completion *completion)
{
	return !load_acquire(&completion->count);
}

int amrdma_completion_test(const struct amrdma_completion *completion)
{
	struct amr_cause cause;

	if (!completion)
		return -EINVAL;
	if (!amr_completion_at_zero(completion))
		return -EINPROGRESS;
	if (!load_relaxed(&completion->error))
		return 0;
	pthread_mutex_lock((pthread_mutex_t *)&completion->lock);
	cause = completion->cause;
	pthread_mutex_unlock((pthread_mutex_t *)&completion->lock);
	/* Or it would look unfinished for ever. */
	if (cause.error == -EINPROGRESS)
		cause.error = -EREMOTE;
	return amr_cause_set(&cause);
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
			completion_announce(completion);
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
		completion->owner = amr_mailbox_get(ep->mailbox);
		if (amr_completion_at_zero(completion))
			callback_post(completion);
	}
	pthread_mutex_unlock(&completion->lock);
	return err;
}

/* Has zero wake the waiter's endpoint. Until it is removed, the completion cannot be destroyed. */
void amr_completion_add_waiter(struct amrdma_completion *completion, struct amr_waiter *waiter)
{
	list_init(&waiter->node);
	pthread_mutex_lock(&completion->lock);
	list_append(&completion->waiters, &waiter->node);
	pthread_mutex_unlock(&completion->lock);
}

/* Returns the completion's error, since afterwards another thread may destroy it. */
int amr_completion_remove_waiter(struct amrdma_completion *completion, struct amr_waiter *waiter)
{
	int error;

	pthread_mutex_lock(&completion->lock);
	list_remove(&waiter->node);
	error = completion_error(completion);
	pthread_mutex_unlock(&completion->lock);
	return error;
}

/* For a thread that has no endpoint to poll. Returns the completion's error, or -ETIMEDOUT. */
int amr_completion_sleep(struct amrdma_completion *completion, int64_t deadline)
{
	struct amr_waiter waiter = {};
	int err = 0;

	list_init(&waiter.node);
	pthread_mutex_lock(&completion->lock);
	list_append(&completion->waiters, &waiter.node);
	while (!err && !amr_completion_at_zero(completion)) {
		if (!amr_cond_sleep(&completion->zero, &completion->lock, deadline))
			err = -ETIMEDOUT;
	}
	list_remove(&waiter.node);
	err = err ?: completion_error(completion);
	pthread_mutex_unlock(&completion->lock);
	return err;
}
