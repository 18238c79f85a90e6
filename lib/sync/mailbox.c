// SPDX-License-Identifier: MIT
/*
 * How other threads reach an endpoint: waking it, posting mail, and declaring work. They may
 * use the endpoint's file only while they hold the lock and mailbox->ep is set.
 */
#include <unistd.h>

#include "endpoint.h"

__thread struct amr_mailbox *amr_current;

/* Takes over a reference to @memory, unless it fails. */
struct amr_mailbox *amr_mailbox_create(struct amrdma_endpoint *ep, struct memory *memory,
				       void (*memory_put)(struct memory *memory))
{
	struct amr_mailbox *mailbox = calloc(1, sizeof(*mailbox));

	if (!mailbox)
		return NULL;
	mailbox->refs = 1;
	mailbox->pid = getpid();
	mailbox->memory = memory;
	mailbox->memory_put = memory_put;
	mailbox->ep = ep;
	mailbox->device.fd = ep->device.fd;
	pthread_mutex_init(&mailbox->lock, NULL);
	list_init(&mailbox->mail);
	return mailbox;
}

struct amr_mailbox *amr_mailbox_get(struct amr_mailbox *mailbox)
{
	__atomic_add_fetch(&mailbox->refs, 1, __ATOMIC_RELAXED);
	return mailbox;
}

void amr_mailbox_put(struct amr_mailbox *mailbox)
{
	if (__atomic_sub_fetch(&mailbox->refs, 1, __ATOMIC_ACQ_REL))
		return;
	mailbox->memory_put(mailbox->memory);
	pthread_mutex_destroy(&mailbox->lock);
	free(mailbox);
}

/* Locks and returns true, unless the endpoint has closed or belongs to a parent process. */
bool amr_mailbox_lock(struct amr_mailbox *mailbox)
{
	/* In a child, the lock may be held by a thread that was not copied. */
	if (mailbox->pid != getpid())
		return false;
	pthread_mutex_lock(&mailbox->lock);
	if (mailbox->ep)
		return true;
	pthread_mutex_unlock(&mailbox->lock);
	return false;
}

static void mailbox_wake_locked(struct amr_mailbox *mailbox)
{
	/* In the middle of a pass, the owner sees to itself. */
	if (amr_current == mailbox)
		mailbox->ep->due.pass = true;
	else if (!mailbox->woken)
		mailbox->woken = !amr_command(&mailbox->device, AMRDMA_CMD_WAKE, 0);
}

/* Has the endpoint make another pass. */
void amr_wake(struct amr_mailbox *mailbox)
{
	if (!amr_mailbox_lock(mailbox))
		return;
	mailbox_wake_locked(mailbox);
	pthread_mutex_unlock(&mailbox->lock);
}

/* Takes the event. Whoever posts mail after this must send another. */
void amr_woken(struct amrdma_endpoint *ep)
{
	pthread_mutex_lock(&ep->mailbox->lock);
	ep->mailbox->woken = false;
	pthread_mutex_unlock(&ep->mailbox->lock);
	ep->due.mail = true;
}

/* For the endpoint's thread: whether the pass that is running must be followed by another. */
void amr_pass_set_due(struct amrdma_endpoint *ep, bool due)
{
	ep->due.pass = due;
}

/* Returns false if the endpoint has closed. */
bool amr_post(struct amr_mailbox *mailbox, struct amr_mail *mail)
{
	if (!amr_mailbox_lock(mailbox))
		return false;
	list_init(&mail->node);
	list_append(&mailbox->mail, &mail->node);
	if (amr_current == mailbox)
		mailbox->ep->due.mail = true;
	else
		mailbox_wake_locked(mailbox);
	pthread_mutex_unlock(&mailbox->lock);
	return true;
}

static void mail_run_round(struct amrdma_endpoint *ep, bool last)
{
	struct amr_mailbox *mailbox = ep->mailbox;
	struct list round;

	list_init(&round);
	ep->due.mail = false;
	pthread_mutex_lock(&mailbox->lock);
	list_append_all(&round, &mailbox->mail);
	if (last)
		mailbox->ep = NULL;
	pthread_mutex_unlock(&mailbox->lock);

	while (!amr_forked(ep) && !list_empty(&round)) {
		struct amr_mail *mail = list_owner(round.next, struct amr_mail, node);

		list_remove(&mail->node);
		mail->run(ep, mail);
	}
}

/* Mail that this causes waits for the next round. */
void amr_mail_run(struct amrdma_endpoint *ep)
{
	mail_run_round(ep, false);
}

/* Runs the last of the mail. No other thread touches the endpoint after this. */
void amr_mailbox_close(struct amrdma_endpoint *ep)
{
	mail_run_round(ep, true);
}

void amr_work_begin(struct amr_mailbox *mailbox, uint64_t count)
{
	pthread_mutex_lock(&mailbox->lock);
	mailbox->work_begun += count;
	pthread_mutex_unlock(&mailbox->lock);
}

bool amr_work_open(struct amr_mailbox *mailbox)
{
	bool open;

	pthread_mutex_lock(&mailbox->lock);
	open = mailbox->work_begun != mailbox->work_ended;
	pthread_mutex_unlock(&mailbox->lock);
	return open;
}

int amr_work_end(struct amr_mailbox *mailbox, uint64_t count)
{
	int err = 0;

	pthread_mutex_lock(&mailbox->lock);
	if (count > mailbox->work_begun - mailbox->work_ended)
		err = -ERANGE;
	else
		mailbox->work_ended += count;
	if (mailbox->ep && mailbox->wake_when_idle && mailbox->work_ended == mailbox->work_begun) {
		mailbox->wake_when_idle = false;
		mailbox_wake_locked(mailbox);
	}
	pthread_mutex_unlock(&mailbox->lock);
	return err;
}

/*
 * Returns whether there is no work and no mail, and sets @begun to all the work ever begun. If
 * there is work, the end of the last of it will wake the endpoint.
 */
bool amr_work_idle(struct amr_mailbox *mailbox, uint64_t *begun)
{
	bool idle;

	pthread_mutex_lock(&mailbox->lock);
	*begun = mailbox->work_begun;
	mailbox->wake_when_idle = mailbox->work_begun != mailbox->work_ended;
	idle = !mailbox->wake_when_idle && list_empty(&mailbox->mail);
	pthread_mutex_unlock(&mailbox->lock);
	return idle;
}

int amrdma_work_begin(struct amrdma_endpoint *ep, uint64_t count)
{
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	amr_work_begin(ep->mailbox, count);
	__atomic_add_fetch(&ep->mailbox->declared, (int64_t)count, __ATOMIC_RELAXED);
	return 0;
}

int amrdma_work_end(struct amrdma_endpoint *ep, uint64_t count)
{
	struct amr_mailbox *mailbox;
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	/* First, since the end of the work may let another thread close the endpoint. */
	mailbox = ep->mailbox;
	__atomic_sub_fetch(&mailbox->declared, (int64_t)count, __ATOMIC_RELAXED);
	err = amr_work_end(mailbox, count);
	if (err)
		__atomic_add_fetch(&mailbox->declared, (int64_t)count, __ATOMIC_RELAXED);
	return err;
}
