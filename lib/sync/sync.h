/* SPDX-License-Identifier: MIT */
/* What threads share: an endpoint's mailbox, and completions. */
#ifndef AMR_SYNC_H
#define AMR_SYNC_H

#include "base/base.h"

/* mailbox.c */
struct memory;

/* Something to be done on the endpoint's thread, under the rules of a handler. */
struct amr_mail {
	struct list node;
	void (*run)(struct amrdma_endpoint *ep, struct amr_mail *mail);
};

/*
 * What other threads reach an endpoint through. Its lock also guards each peer's serial and
 * semaphores. Deferred calls, completions and semaphores hold references, so it can outlive
 * the endpoint.
 */
struct amr_mailbox {
	unsigned int refs;
	int pid;
	/* The endpoint's regions, which a late reply may need. Opaque to this layer. */
	struct memory *memory;
	void (*memory_put)(struct memory *memory);
	int64_t declared;		/* atomic: how much of the open work is the user's own */

	pthread_mutex_t lock;		/* the rest; nests inside a completion's */
	struct amrdma_endpoint *ep;	/* NULL once closed */
	struct amr_device device;	/* the endpoint's file, without the owner's io_uring */
	struct list mail;
	bool woken;			/* an event is on its way */
	uint64_t work_begun;
	uint64_t work_ended;
	bool wake_when_idle;
};

/* What the endpoint's own thread has asked of itself. It needs no lock and no system call. */
struct amr_due {
	bool mail;
	bool pass;
};

/* That of the endpoint whose handlers this thread is running. */
extern __thread struct amr_mailbox *amr_current;

struct amr_mailbox *amr_mailbox_create(struct amrdma_endpoint *ep, struct memory *memory,
				       void (*memory_put)(struct memory *memory));
struct amr_mailbox *amr_mailbox_get(struct amr_mailbox *mailbox);
void amr_mailbox_put(struct amr_mailbox *mailbox);
void amr_mailbox_close(struct amrdma_endpoint *ep);
bool amr_mailbox_lock(struct amr_mailbox *mailbox);
void amr_wake(struct amr_mailbox *mailbox);
void amr_woken(struct amrdma_endpoint *ep);
void amr_pass_set_due(struct amrdma_endpoint *ep, bool due);
bool amr_post(struct amr_mailbox *mailbox, struct amr_mail *mail);
void amr_mail_run(struct amrdma_endpoint *ep);
void amr_work_begin(struct amr_mailbox *mailbox, uint64_t count);
int amr_work_end(struct amr_mailbox *mailbox, uint64_t count);
bool amr_work_open(struct amr_mailbox *mailbox);
bool amr_work_idle(struct amr_mailbox *mailbox, uint64_t *begun);

/* guard.c */
/* Who is inside the endpoint. Unless AMRDMA_CHECK is set, it is all zero. */
struct amr_guard {
	bool on;
	int thread;
	unsigned int depth;
};

void amr_guard_init(struct amr_guard *guard);
struct amr_guard *amr_guard_enter(struct amrdma_endpoint *ep);
void amr_guard_leave(struct amr_guard *guard);

/* completion.c */
/* A thread that waits for a completion. It lives on that thread's stack. */
struct amr_waiter {
	struct list node;
	struct amr_mailbox *mailbox;	/* to wake; NULL if the thread sleeps on the condition */
};

void amr_completion_hold(struct amrdma_completion *completion);
void amr_completion_hold_many(struct amrdma_completion *completion, uint32_t count);
void amr_completion_release(struct amrdma_completion *completion, int error);
void amr_completion_release_with(struct amrdma_completion *completion,
				 const struct amr_cause *cause);
void amr_completion_release_many(struct amrdma_completion *completion, uint32_t count);
bool amr_completion_at_zero(const struct amrdma_completion *completion);
void amr_completion_add_waiter(struct amrdma_completion *completion, struct amr_waiter *waiter);
int amr_completion_remove_waiter(struct amrdma_completion *completion, struct amr_waiter *waiter);
int amr_completion_sleep(struct amrdma_completion *completion, int64_t deadline);

#endif
