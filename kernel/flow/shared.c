// SPDX-License-Identifier: GPL-2.0
/*
 * The rings that two endpoints of this node share. The two processes move the calls themselves.
 * The kernel only keeps the sender's deadline, and wakes a receiver that sleeps.
 *
 * Either process may write any word of a ring, and so harm its own flow. No word is a length or
 * an address here. selftests/faults/shared.pml models the wake-ups.
 */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "base/compat.h"
#include "base/params.h"
#include "flow/shared.h"

/*
 * An endpoint's cgroup pays for the rings that it made, and a receiver can keep one mapped for
 * ever. So a ring counts against its maker's limit until it is freed.
 */
struct amrdma_shared_tally {
	refcount_t ref;		/* the endpoint's, and one for each ring */
};

static_assert(sizeof(struct amrdma_shared_control) == 384);

static void tally_put(struct amrdma_shared_tally *tally)
{
	if (tally && refcount_dec_and_test(&tally->ref))
		kfree(tally);
}

void amrdma_shared_init(struct amrdma_shared *shared)
{
	spin_lock_init(&shared->lock);
	INIT_LIST_HEAD(&shared->sending);
	INIT_LIST_HEAD(&shared->receiving);
}

void amrdma_shared_destroy(struct amrdma_shared *shared)
{
	tally_put(shared->tally);
}

/* Hold the mmap lock for writing. */
struct amrdma_shared_ring *amrdma_shared_ring_create(struct amrdma_shared *shared)
{
	struct amrdma_shared_ring *ring;

	if (!shared->tally) {
		shared->tally = kmalloc(sizeof(*shared->tally), GFP_KERNEL_ACCOUNT);
		if (!shared->tally)
			return ERR_PTR(-ENOMEM);
		refcount_set(&shared->tally->ref, 1);
	}
	if (refcount_read(&shared->tally->ref) > READ_ONCE(amrdma_shared_rings))
		return ERR_PTR(-ENOSPC);
	ring = kmalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);
	if (!ring)
		return ERR_PTR(-ENOMEM);
	ring->control = __vmalloc(PAGE_ALIGN(AMRDMA_SHARED_SIZE),
				  amrdma_mappable_gfp(GFP_KERNEL_ACCOUNT) | __GFP_ZERO |
				  __GFP_NOWARN);
	if (!ring->control) {
		kfree(ring);
		return ERR_PTR(-ENOMEM);
	}
	kref_init(&ring->ref);
	ring->tally = shared->tally;
	refcount_inc(&ring->tally->ref);
	return ring;
}

static void ring_free(struct kref *ref)
{
	struct amrdma_shared_ring *ring = container_of(ref, struct amrdma_shared_ring, ref);

	vfree(ring->control);
	tally_put(ring->tally);
	kfree(ring);
}

void amrdma_shared_ring_put(struct amrdma_shared_ring *ring)
{
	kref_put(&ring->ref, ring_free);
}

void amrdma_shared_add(struct amrdma_shared *shared, struct amrdma_shared_end *end)
{
	struct amrdma_shared_control *control = end->ring->control;

	spin_lock_bh(&shared->lock);
	list_add_tail(&end->node, end->receiver ? &shared->sending : &shared->receiving);
	spin_unlock_bh(&shared->lock);
	if (end->receiver)
		return;
	WRITE_ONCE(end->ring->receiving, true);
	/* The receiver's descriptor may be in an epoll set already. */
	WRITE_ONCE(control->need_doorbell, 1);
	/* Pairs with the sender's acquire, before it first uses the ring. */
	smp_store_release(&control->state, AMRDMA_SHARED_TAKEN);
}

void amrdma_shared_remove(struct amrdma_shared *shared, struct amrdma_shared_end *end)
{
	if (!end->receiver) {
		WRITE_ONCE(end->ring->receiving, false);
		WRITE_ONCE(end->ring->control->state, AMRDMA_SHARED_CLOSED);
	}
	spin_lock_bh(&shared->lock);
	list_del(&end->node);
	spin_unlock_bh(&shared->lock);
}

static bool ring_has_news(const struct amrdma_shared_control *control)
{
	return READ_ONCE(control->notices) != READ_ONCE(control->seen);
}

/* Gives notice of what is committed, unless the sender has. Returns whether that has changed. */
static bool commit_notice(struct amrdma_shared_end *end)
{
	struct amrdma_shared_control *control = end->ring->control;
	u32 slot = READ_ONCE(control->open_slot);
	__le64 *word = (void *)control + AMRDMA_SHARED_SLOT(slot);
	u64 commit = le64_to_cpu(READ_ONCE(*word));

	if (slot == end->slot && commit == end->commit)
		return false;
	end->slot = slot;
	end->commit = commit;
	/* Pairs with the sender's release of the commit word: no earlier slot's notice is read. */
	smp_rmb();
	/* Fully ordered, so the receiver that sees it sees that commit. */
	if (commit && commit != READ_ONCE(control->noticed))
		atomic_inc_return((atomic_t *)&control->notices);
	return true;
}

static void receiver_wake(struct amrdma_shared_end *end)
{
	struct amrdma_shared_control *control = end->ring->control;
	struct wait_queue_head *sleepers = &end->receiver->wait;

	if (!READ_ONCE(control->need_doorbell) || !READ_ONCE(end->ring->receiving))
		return;
	if (!wq_has_sleeper(sleepers)) {
		WRITE_ONCE(control->need_doorbell, 0);
		/* A receiver that set the flag meanwhile was on the queue before that. */
		if (!wq_has_sleeper(sleepers))
			return;
		/* Pairs with the sender's barrier between notices and need_doorbell. */
		smp_store_mb(control->need_doorbell, 1);
	}
	if (ring_has_news(control))
		amrdma_wake(end->receiver);
}

/*
 * Wakes the receivers that have been given notice. With @commits, it first gives notice of all
 * that is committed, and returns whether any ring has grown since the last such call.
 */
bool amrdma_shared_send(struct amrdma_shared *shared, bool commits)
{
	struct amrdma_shared_end *end;
	bool grew = false;

	if (!amrdma_shared_sends(shared))
		return false;
	amrdma_lock(&shared->lock);
	list_for_each_entry(end, &shared->sending, node) {
		if (commits)
			grew |= commit_notice(end);
		receiver_wake(end);
	}
	amrdma_unlock(&shared->lock);
	return grew;
}

/* Has the senders ring their doorbells. Call it between poll_wait() and a full barrier. */
void amrdma_shared_arm(struct amrdma_shared *shared)
{
	struct amrdma_shared_end *end;

	if (list_empty(&shared->receiving))
		return;
	/* Pairs with the second wq_has_sleeper() in receiver_wake(). */
	smp_mb();
	spin_lock_bh(&shared->lock);
	list_for_each_entry(end, &shared->receiving, node)
		WRITE_ONCE(end->ring->control->need_doorbell, 1);
	spin_unlock_bh(&shared->lock);
}

bool amrdma_shared_readable(struct amrdma_shared *shared)
{
	struct amrdma_shared_end *end;
	bool readable = false;

	if (list_empty(&shared->receiving))
		return false;
	spin_lock_bh(&shared->lock);
	list_for_each_entry(end, &shared->receiving, node)
		readable |= ring_has_news(end->ring->control);
	spin_unlock_bh(&shared->lock);
	return readable;
}
