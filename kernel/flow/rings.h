/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_RINGS_H
#define AMRDMA_RINGS_H

#include "base/step.h"
#include "flow/recvring.h"
#include "flow/shared.h"

struct amrdma_transfer_count;
struct vm_area_struct;

/* The kernel's own record of a slot. While busy, it belongs to one send queue. */
struct amrdma_slot {
	struct list_head node;
	void *data;
	u64 base;		/* add an unsent offset in the slot to get that in the flow */
	u64 first;		/* no byte of it comes earlier in the flow */
	u64 commit;		/* the last valid commit word seen */
	bool allocated;		/* not of the pool: see amrdma_sendq_insert() */
};

/* For statistics only. Whoever does a thing counts it. */
struct amrdma_endpoint_counts {
	atomic64_t batches_sent;
	atomic64_t bytes_sent;
	atomic64_t batches_received;
	atomic64_t bytes_received;
	atomic64_t bytes_moved;
	atomic64_t pauses;
	atomic64_t errors;
};

/*
 * The memory shared with a process, which may change any of it at any time.
 * Sizes and the kernel's indices are kept here, and only ever copied out.
 */
struct amrdma_rings {
	struct amrdma_control *control;
	u32 map_size;
	struct amrdma_user *user;	/* set once the mapping is charged */

	struct amrdma_desc *descs;
	u32 desc_count;

	void *pool;
	__le64 *commits;
	u32 slot_count;
	struct amrdma_slot *slots;
	unsigned long *busy;
	atomic_t busy_count;
	atomic_t copied;	/* sendq.c's; added to only under the endpoint's lock */
	struct amrdma_transfer_count *transfers;	/* transfer_count.c's; made on first use */

	struct amrdma_event *events;
	u32 event_count;
	spinlock_t event_lock;	/* event_tail */
	u32 event_tail;

	struct amrdma_recvring recv;
	struct amrdma_shared shared;
	struct amrdma_waker *waker;
	struct amrdma_endpoint_counts counts;
};

int amrdma_rings_init(struct amrdma_rings *rings, struct amrdma_cmd_setup *setup,
		      struct amrdma_user *user);
void amrdma_rings_destroy(struct amrdma_rings *rings);
int amrdma_area_insert(struct vm_area_struct *vma, void *start);
int amrdma_rings_mmap(struct amrdma_rings *rings, struct vm_area_struct *vma);
bool amrdma_rings_readable(struct amrdma_rings *rings);
void amrdma_rings_wake(struct amrdma_rings *rings);
u32 amrdma_rings_post(struct amrdma_rings *rings, const struct amrdma_event *event);
struct amrdma_slot *amrdma_rings_take_slot(struct amrdma_rings *rings, u32 index);
void amrdma_rings_return_slot(struct amrdma_rings *rings, struct amrdma_slot *slot, int error,
			      bool unsent);

#endif
