/* SPDX-License-Identifier: MIT */
/* The part of an endpoint that other threads may touch, and completions. */
#ifndef AMR_SHARED_H
#define AMR_SHARED_H

#include <amrdma.h>
#include <pthread.h>

#include "base/list.h"

/* Something to be done on the endpoint's thread, under the rules of a handler. */
struct mail {
	struct list node;
	void (*run)(struct amrdma_endpoint *ep, struct mail *mail);
};

/* Deferred calls and completions keep it after the endpoint has closed. */
struct shared {
	unsigned int refs;
	int pid;
	struct memory *memory;
	pthread_mutex_t lock;		/* the rest; nests inside a completion's */
	struct amrdma_endpoint *ep;	/* NULL once closed */
	struct list mail;
	bool woken;			/* an event is on its way */
	uint64_t work_begun;
	uint64_t work_ended;
	bool wake_when_idle;
};

/* That of the endpoint whose handlers this thread is running. */
extern __thread struct shared *amr_current;

struct shared *amr_shared_create(struct amrdma_endpoint *ep, const uint8_t *key);
struct shared *amr_shared_get(struct shared *shared);
void amr_shared_put(struct shared *shared);
void amr_shared_close(struct amrdma_endpoint *ep);
bool amr_shared_lock(struct shared *shared);
int amr_shared_command(struct shared *shared, uint32_t number, void *arg);
void amr_wake(struct shared *shared);
void amr_woken(struct amrdma_endpoint *ep);
bool amr_post(struct shared *shared, struct mail *mail);
void amr_mail_run(struct amrdma_endpoint *ep);
void amr_work_begin(struct shared *shared, uint64_t count);
int amr_work_end(struct shared *shared, uint64_t count);

void amr_completion_hold(struct amrdma_completion *completion);
void amr_completion_hold_many(struct amrdma_completion *completion, uint32_t count);
void amr_completion_release(struct amrdma_completion *completion, int error);
void amr_completion_release_many(struct amrdma_completion *completion, uint32_t count);

#endif
