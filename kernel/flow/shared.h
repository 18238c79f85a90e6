/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SHARED_H
#define AMRDMA_SHARED_H

#include <linux/amrdma.h>

#include "base/step.h"

struct amrdma_shared_tally;

/* Held by each side's mapping, and by the receiving flow until its process has mapped it. */
struct amrdma_shared_ring {
	struct kref ref;
	struct amrdma_shared_control *control;
	struct amrdma_shared_tally *tally;	/* of the endpoint that made it */
	bool receiving;		/* while the receiver has it mapped, and only then, it is woken */
};

/* One process's use of a ring. */
struct amrdma_shared_end {
	struct list_head node;
	struct amrdma_shared_ring *ring;
	/* Only at the sending end. */
	struct amrdma_waker *receiver;
	u32 slot;		/* these two as they were last read */
	u64 commit;
};

/* An endpoint's shared rings. Only its own process, and its timer, take the lock. */
struct amrdma_shared {
	spinlock_t lock;	/* the lists, and the ends on them */
	struct list_head sending;
	struct list_head receiving;
	atomic_t taken;		/* rings that it has been offered, or receives on */
	struct amrdma_shared_tally *tally;	/* under its address space's mmap lock */
};

void amrdma_shared_init(struct amrdma_shared *shared);
void amrdma_shared_destroy(struct amrdma_shared *shared);
struct amrdma_shared_ring *amrdma_shared_ring_create(struct amrdma_shared *shared);
void amrdma_shared_ring_put(struct amrdma_shared_ring *ring);
void amrdma_shared_add(struct amrdma_shared *shared, struct amrdma_shared_end *end);
void amrdma_shared_remove(struct amrdma_shared *shared, struct amrdma_shared_end *end);
bool amrdma_shared_send(struct amrdma_shared *shared, bool commits);
void amrdma_shared_arm(struct amrdma_shared *shared);
bool amrdma_shared_readable(struct amrdma_shared *shared);

static inline bool amrdma_shared_sends(const struct amrdma_shared *shared)
{
	return !list_empty(&shared->sending);
}

#endif
