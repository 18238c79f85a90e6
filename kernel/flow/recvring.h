/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_RECVRING_H
#define AMRDMA_RECVRING_H

#include <linux/amrdma.h>
#include <linux/jiffies.h>
#include <linux/list.h>
#include <linux/spinlock.h>

/* The largest entry, and so how far one can run past the end of the ring. */
#define AMRDMA_ENTRY_MAX	(sizeof(struct amrdma_recv_entry) + AMRDMA_SPAN_MAX)

/* How long room stays reserved for a sender, whose node may have died. */
#define AMRDMA_GRANT_JIFFIES	(HZ / 2)

struct amrdma_recvring {
	struct amrdma_control *control;
	void *data;
	u32 size;
	spinlock_t lock;	/* the rest, and every waiter */
	u32 tail;
	u32 reserved;
	struct list_head waiters;
	struct list_head granted;
};

/* A flow's place in the queue for room. */
struct amrdma_waiter {
	struct list_head node;
	bool has_room;
	unsigned long granted_at;
};

void amrdma_recvring_init(struct amrdma_recvring *ring, struct amrdma_control *control,
			  void *data, u32 size);
bool amrdma_recvring_put(struct amrdma_recvring *ring, struct amrdma_waiter *waiter, u32 flow,
			 u32 size, void (*write)(void *to, void *arg), void *arg);
u32 amrdma_recvring_window(struct amrdma_recvring *ring);
struct amrdma_waiter *amrdma_recvring_grant(struct amrdma_recvring *ring);
void amrdma_recvring_expire(struct amrdma_recvring *ring);
void amrdma_recvring_leave(struct amrdma_recvring *ring, struct amrdma_waiter *waiter);

#endif
