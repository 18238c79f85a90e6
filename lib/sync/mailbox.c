// SPDX-License-Identifier: MIT
/* How other threads reach an endpoint: waking it, posting mail, and declaring work. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "internal.h"

__thread struct shared *amr_current;

struct shared *amr_shared_create(struct amrdma_endpoint *ep, const uint8_t *key)
{
	struct shared *shared = calloc(1, sizeof(*shared));

	if (shared)
		shared->memory = amr_memory_create(key);
	if (!shared || !shared->memory) {
		free(shared);
		return NULL;
	}
	shared->refs = 1;
	shared->pid = getpid();
	shared->ep = ep;
	pthread_mutex_init(&shared->lock, NULL);
	list_init(&shared->mail);
	return shared;
}

struct shared *amr_shared_get(struct shared *shared)
{
	__atomic_add_fetch(&shared->refs, 1, __ATOMIC_RELAXED);
	return shared;
}

void amr_shared_put(struct shared *shared)
{
	if (__atomic_sub_fetch(&shared->refs, 1, __ATOMIC_ACQ_REL))
		return;
	amr_memory_put(shared->memory);
	pthread_mutex_destroy(&shared->lock);
	free(shared);
}

/* Locks and returns true, unless the endpoint has closed or belongs to a parent process. */
bool amr_shared_lock(struct shared *shared)
{
	if (shared->pid != getpid())
		return false;
	pthread_mutex_lock(&shared->lock);
	if (shared->ep)
		return true;
	pthread_mutex_unlock(&shared->lock);
	return false;
}

/* Call with the lock held. By ioctl(), since the io_uring is the owner's alone. */
int amr_shared_command(struct shared *shared, uint32_t number, void *arg)
{
	return ioctl(shared->ep->door.fd, number, arg) < 0 ? -errno : 0;
}

static void wake_locked(struct shared *shared)
{
	/* In the middle of a pass, the owner sees to itself. */
	if (amr_current == shared)
		shared->ep->pass_due = true;
	else if (!shared->woken)
		shared->woken = !amr_shared_command(shared, AMRDMA_CMD_WAKE, NULL);
}

/* Has the endpoint make another pass. */
void amr_wake(struct shared *shared)
{
	if (!amr_shared_lock(shared))
		return;
	wake_locked(shared);
	pthread_mutex_unlock(&shared->lock);
}

void amr_woken(struct amrdma_endpoint *ep)
{
	pthread_mutex_lock(&ep->shared->lock);
	ep->shared->woken = false;
	pthread_mutex_unlock(&ep->shared->lock);
	ep->mail_due = true;
}

/* Returns false if the endpoint has closed. */
bool amr_post(struct shared *shared, struct mail *mail)
{
	if (!amr_shared_lock(shared))
		return false;
	list_init(&mail->node);
	list_append(&shared->mail, &mail->node);
	if (amr_current == shared)
		shared->ep->mail_due = true;
	else
		wake_locked(shared);
	pthread_mutex_unlock(&shared->lock);
	return true;
}

static void run_mail(struct amrdma_endpoint *ep, bool last)
{
	struct shared *shared = ep->shared;
	struct list round;

	list_init(&round);
	ep->mail_due = false;
	pthread_mutex_lock(&shared->lock);
	list_append_all(&round, &shared->mail);
	if (last)
		shared->ep = NULL;
	pthread_mutex_unlock(&shared->lock);

	while (ep->control && !list_empty(&round)) {
		struct mail *mail = list_owner(round.next, struct mail, node);

		list_remove(&mail->node);
		mail->run(ep, mail);
	}
}

/* Mail that this causes waits for the next round. */
void amr_mail_run(struct amrdma_endpoint *ep)
{
	run_mail(ep, false);
}

/* Runs the last of the mail. No other thread touches the endpoint after this. */
void amr_shared_close(struct amrdma_endpoint *ep)
{
	run_mail(ep, true);
}

void amr_work_begin(struct shared *shared, uint64_t count)
{
	pthread_mutex_lock(&shared->lock);
	shared->work_begun += count;
	pthread_mutex_unlock(&shared->lock);
}

int amr_work_end(struct shared *shared, uint64_t count)
{
	int err = 0;

	pthread_mutex_lock(&shared->lock);
	if (count > shared->work_begun - shared->work_ended)
		err = -ERANGE;
	else
		shared->work_ended += count;
	if (shared->ep && shared->wake_when_idle && shared->work_ended == shared->work_begun) {
		shared->wake_when_idle = false;
		wake_locked(shared);
	}
	pthread_mutex_unlock(&shared->lock);
	return err;
}

int amrdma_work_begin(struct amrdma_endpoint *ep, uint64_t count)
{
	int err = amr_check_endpoint(ep);

	if (!err)
		amr_work_begin(ep->shared, count);
	return err;
}

int amrdma_work_end(struct amrdma_endpoint *ep, uint64_t count)
{
	return amr_check_endpoint(ep) ?: amr_work_end(ep->shared, count);
}
