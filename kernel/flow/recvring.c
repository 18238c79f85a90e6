// SPDX-License-Identifier: GPL-2.0
/*
 * An endpoint's receive ring, and the queue of flows that wait for room in it.
 *
 * While a flow waits, the ring holds entries or reservations that will become
 * entries. The process reads need_room after consuming those, and rings the
 * doorbell, which grants room. A flow that ends instead wakes it by an event.
 */
#include "flow/recvring.h"

void amrdma_recvring_init(struct amrdma_recvring *ring, struct amrdma_control *control,
			  void *data, u32 size)
{
	ring->control = control;
	ring->data = data;
	ring->size = size;
	spin_lock_init(&ring->lock);
	INIT_LIST_HEAD(&ring->waiters);
	INIT_LIST_HEAD(&ring->granted);
}

static u32 ring_room(struct amrdma_recvring *ring)
{
	/* Pairs with the process's release: it has finished reading up to there. */
	u32 used = ring->tail - smp_load_acquire(&ring->control->recv_head);

	lockdep_assert_held(&ring->lock);
	/* A head that makes no sense makes the ring full. */
	if (used > ring->size - ring->reserved)
		return 0;
	return ring->size - ring->reserved - used;
}

static void waiter_leave(struct amrdma_recvring *ring, struct amrdma_waiter *waiter)
{
	lockdep_assert_held(&ring->lock);
	if (waiter->has_room)
		WRITE_ONCE(ring->reserved, ring->reserved - AMRDMA_ENTRY_MAX);
	waiter->has_room = false;
	if (!list_empty(&waiter->node)) {
		list_del_init(&waiter->node);
		WRITE_ONCE(ring->control->need_room, !list_empty(&ring->waiters));
	}
}

/*
 * Returns whether an entry of @size may be written now, and otherwise queues @waiter. A flow
 * that has not waited may not pass those that have, or small batches would starve large ones.
 */
static bool room_claim(struct amrdma_recvring *ring, struct amrdma_waiter *waiter, u32 size)
{
	bool its_turn = waiter->has_room || list_empty(&ring->waiters);

	waiter_leave(ring, waiter);
	if (its_turn && ring_room(ring) >= size)
		return true;

	list_add_tail(&waiter->node, &ring->waiters);
	WRITE_ONCE(ring->control->need_room, 1);
	/* Pairs with the process's barrier between recv_head and need_room. */
	smp_mb();
	/* The process may have emptied the ring just before it could see the flag. */
	if (!its_turn || ring_room(ring) < size)
		return false;
	waiter_leave(ring, waiter);
	return true;
}

/* Has @write fill an entry of @size bytes, or queues @waiter and returns false. */
bool amrdma_recvring_put(struct amrdma_recvring *ring, struct amrdma_waiter *waiter, u32 flow,
			 u32 size, void (*write)(void *to, void *arg), void *arg)
{
	struct amrdma_recv_entry *entry;
	bool fits;

	spin_lock_bh(&ring->lock);
	fits = room_claim(ring, waiter, sizeof(*entry) + size);
	if (fits) {
		entry = ring->data + (ring->tail & (ring->size - 1));
		entry->flow = flow;
		entry->size = size;
		write(entry + 1, arg);
		WRITE_ONCE(ring->tail, ring->tail + sizeof(*entry) + size);
		/* Pairs with the process's acquire of recv_tail. */
		smp_store_release(&ring->control->recv_tail, ring->tail);
	}
	spin_unlock_bh(&ring->lock);
	return fits;
}

/* What a sender could hope to fit. Nothing is set aside for it. */
u32 amrdma_recvring_window(struct amrdma_recvring *ring)
{
	u32 window;

	spin_lock_bh(&ring->lock);
	window = list_empty(&ring->waiters) ? ring_room(ring) : 0;
	spin_unlock_bh(&ring->lock);
	return window;
}

/* Reserves room for the first waiter's next entry and returns it, or NULL. */
struct amrdma_waiter *amrdma_recvring_grant(struct amrdma_recvring *ring)
{
	struct amrdma_waiter *waiter = NULL;

	spin_lock_bh(&ring->lock);
	if (!list_empty(&ring->waiters) && ring_room(ring) >= AMRDMA_ENTRY_MAX) {
		waiter = list_first_entry(&ring->waiters, struct amrdma_waiter, node);
		waiter_leave(ring, waiter);
		waiter->has_room = true;
		waiter->granted_at = jiffies;
		list_add_tail(&waiter->node, &ring->granted);
		WRITE_ONCE(ring->reserved, ring->reserved + AMRDMA_ENTRY_MAX);
	}
	spin_unlock_bh(&ring->lock);
	return waiter;
}

/* A flow that loses its room this way queues again when its data does come. */
void amrdma_recvring_expire(struct amrdma_recvring *ring)
{
	struct amrdma_waiter *waiter, *next;

	spin_lock_bh(&ring->lock);
	list_for_each_entry_safe(waiter, next, &ring->granted, node) {
		if (time_before(jiffies, waiter->granted_at + AMRDMA_GRANT_JIFFIES))
			break;
		waiter_leave(ring, waiter);
	}
	spin_unlock_bh(&ring->lock);
}

void amrdma_recvring_leave(struct amrdma_recvring *ring, struct amrdma_waiter *waiter)
{
	spin_lock_bh(&ring->lock);
	waiter_leave(ring, waiter);
	spin_unlock_bh(&ring->lock);
}
