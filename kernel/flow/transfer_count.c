// SPDX-License-Identifier: GPL-2.0
/*
 * How many transfers an endpoint has. One counts from its command until the process has read its
 * event, so the event ring always has room for all of them.
 *
 * event_head says what has been read, but the library lets that lag while a handler runs. It
 * never uses an ID again before it has read that ID's event, so that counts as reading too.
 */
#include <linux/slab.h>

#include "flow/flow.h"

/* The events of transfers that may be unread, oldest first. */
struct amrdma_transfer_count {
	spinlock_t lock;	/* the rest */
	u32 under_way;
	u32 last_id;
	u32 head;
	u32 tail;
	struct {
		u32 position;
		u32 id;
	} unread[AMRDMA_TRANSFERS_MAX];
};

static bool position_read(struct amrdma_rings *rings, u32 position)
{
	u32 tail = READ_ONCE(rings->event_tail);

	return tail - position > tail - READ_ONCE(rings->control->event_head);
}

static void unread_prune(struct amrdma_rings *rings, u32 id)
{
	struct amrdma_transfer_count *count = rings->transfers;
	/* A process that gives every transfer one ID tells nothing by it. */
	bool telling = id != count->last_id || count->under_way == AMRDMA_TRANSFERS_MAX - 1;
	u32 i;

	for (i = count->head; i != count->tail; i++) {
		if (position_read(rings, count->unread[i % AMRDMA_TRANSFERS_MAX].position) ||
		    (telling && count->unread[i % AMRDMA_TRANSFERS_MAX].id == id))
			count->head = i + 1;
	}
	count->last_id = id;
}

/* Counts a new transfer, if there is room. Hold the endpoint's lock. May sleep. */
int amrdma_transfer_count_add(struct amrdma_rings *rings, u32 id)
{
	struct amrdma_transfer_count *count = rings->transfers;
	bool room;

	if (!count) {
		count = kvzalloc(sizeof(*count), GFP_KERNEL_ACCOUNT);
		if (!count)
			return -ENOMEM;
		spin_lock_init(&count->lock);
		rings->transfers = count;
	}
	spin_lock_bh(&count->lock);
	unread_prune(rings, id);
	room = count->under_way + (count->tail - count->head) < AMRDMA_TRANSFERS_MAX;
	count->under_way += room;
	spin_unlock_bh(&count->lock);
	return room ? 0 : -ENOBUFS;
}

/* Ends a transfer that was counted, and posts its @event. NULL is for one that was refused. */
void amrdma_transfer_count_end(struct amrdma_rings *rings, const struct amrdma_event *event)
{
	struct amrdma_transfer_count *count = rings->transfers;

	spin_lock_bh(&count->lock);
	count->under_way--;
	if (event) {
		u32 i = count->tail++ % AMRDMA_TRANSFERS_MAX;

		count->unread[i].position = amrdma_rings_post(rings, event);
		count->unread[i].id = event->index;
	}
	spin_unlock_bh(&count->lock);
}
