// SPDX-License-Identifier: GPL-2.0
/*
 * An endpoint's shared memory: its layout, its slots and its event ring. Nothing that the
 * process can write is trusted, and the kernel reads back what it wrote only for statistics.
 */
#include <linux/nospec.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "base/compat.h"
#include "flow/rings.h"

static_assert(sizeof(struct amrdma_control) == 512);
static_assert(sizeof(struct amrdma_desc) == 8);
static_assert(sizeof(struct amrdma_event) == 16);
static_assert(sizeof(struct amrdma_recv_entry) == 8);
static_assert(AMRDMA_POOL_MAX / AMRDMA_SLOT_SIZE <= U16_MAX);

static bool size_valid(u32 size, u32 min, u32 max)
{
	return is_power_of_2(size) && size >= min && size <= max;
}

static u32 area_place(struct amrdma_rings *rings, size_t size)
{
	u32 offset = rings->map_size;

	rings->map_size += PAGE_ALIGN(size);
	return offset;
}

/* Fills in the layout in @setup. On failure too, call amrdma_rings_destroy(). */
int amrdma_rings_init(struct amrdma_rings *rings, struct amrdma_cmd_setup *setup,
		      struct amrdma_user *user)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
	void *map;
	int err;

	if (!size_valid(setup->pool_size, AMRDMA_POOL_MIN, AMRDMA_POOL_MAX) ||
	    !size_valid(setup->recv_size, AMRDMA_RECV_MIN, AMRDMA_RECV_MAX) ||
	    !setup->max_flows || setup->max_flows > AMRDMA_FLOWS_MAX)
		return -EINVAL;

	/*
	 * Neither ring can overflow for a process that follows the rules. A
	 * slot has at most one event outstanding, and a flow two. A slot has an
	 * OPEN and a SEAL, and perhaps the SEAL of a use that its flow's end cut short.
	 * Each transfer has one event, and one more is for WAKE.
	 */
	rings->slot_count = setup->pool_size / AMRDMA_SLOT_SIZE;
	rings->desc_count = 4 * rings->slot_count;
	rings->event_count = roundup_pow_of_two(rings->slot_count + 2 * setup->max_flows +
						AMRDMA_TRANSFERS_MAX + 1);

	area_place(rings, sizeof(*rings->control));
	setup->out_desc_offset = area_place(rings, rings->desc_count * sizeof(*rings->descs));
	setup->out_event_offset = area_place(rings, rings->event_count * sizeof(*rings->events));
	setup->out_commit_offset = area_place(rings, rings->slot_count * sizeof(*rings->commits));
	setup->out_pool_offset = area_place(rings, setup->pool_size);
	setup->out_recv_offset = area_place(rings, setup->recv_size + AMRDMA_ENTRY_MAX);
	setup->out_desc_count = rings->desc_count;
	setup->out_event_count = rings->event_count;
	setup->out_map_size = rings->map_size;

	err = amrdma_user_charge(user, AMRDMA_QUOTA_RINGS, rings->map_size);
	if (err)
		return err;
	rings->user = amrdma_user_hold(user);

	/* Not vmalloc_user(), which charges no cgroup. */
	map = __vmalloc(rings->map_size, amrdma_mappable_gfp(gfp));
	rings->control = map;
	rings->slots = kvcalloc(rings->slot_count, sizeof(*rings->slots), gfp);
	rings->busy = bitmap_zalloc(rings->slot_count, gfp);
	rings->waker = amrdma_waker_create(user, NULL);
	if (!map || !rings->slots || !rings->busy || !rings->waker)
		return -ENOMEM;

	rings->descs = map + setup->out_desc_offset;
	rings->events = map + setup->out_event_offset;
	rings->commits = map + setup->out_commit_offset;
	rings->pool = map + setup->out_pool_offset;
	rings->control->need_wakeup = 1;
	spin_lock_init(&rings->event_lock);
	amrdma_shared_init(&rings->shared);
	amrdma_recvring_init(&rings->recv, rings->control, map + setup->out_recv_offset,
			     setup->recv_size);
	return 0;
}

void amrdma_rings_destroy(struct amrdma_rings *rings)
{
	amrdma_shared_destroy(&rings->shared);
	amrdma_waker_put(rings->waker);
	kvfree(rings->transfers);
	bitmap_free(rings->busy);
	kvfree(rings->slots);
	vfree(rings->control);
	if (rings->user)
		amrdma_user_uncharge(rings->user, AMRDMA_QUOTA_RINGS, rings->map_size);
	amrdma_user_put(rings->user);
}

/* Fills @vma with the pages from vmalloc() at @start. */
int amrdma_area_insert(struct vm_area_struct *vma, void *start)
{
	unsigned long offset;
	int err = 0;

	/* A forked child must not share the rings with its parent. */
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	for (offset = 0; offset < vma->vm_end - vma->vm_start && !err; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset, vmalloc_to_page(start + offset));
	return err;
}

int amrdma_rings_mmap(struct amrdma_rings *rings, struct vm_area_struct *vma)
{
	if (vma->vm_end - vma->vm_start != rings->map_size || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	return amrdma_area_insert(vma, rings->control);
}

/* Call after poll_wait(). */
bool amrdma_rings_readable(struct amrdma_rings *rings)
{
	/* Pairs with the barrier in wq_has_sleeper(), and with that of a shared ring's notice. */
	smp_mb();
	if (READ_ONCE(rings->control->event_head) != READ_ONCE(rings->event_tail))
		return true;
	if (READ_ONCE(rings->control->recv_paused))
		return false;
	return READ_ONCE(rings->control->recv_head) != READ_ONCE(rings->recv.tail) ||
	       amrdma_shared_readable(&rings->shared);
}

void amrdma_rings_wake(struct amrdma_rings *rings)
{
	if (wq_has_sleeper(&rings->waker->wait))
		amrdma_wake(rings->waker);
}

/* Returns the event's position. The caller wakes the process, once for all that it posts. */
u32 amrdma_rings_post(struct amrdma_rings *rings, const struct amrdma_event *event)
{
	u32 position;

	spin_lock_bh(&rings->event_lock);
	position = rings->event_tail;
	rings->events[position & (rings->event_count - 1)] = *event;
	WRITE_ONCE(rings->event_tail, position + 1);
	/* Pairs with the process's acquire of event_tail. */
	smp_store_release(&rings->control->event_tail, rings->event_tail);
	spin_unlock_bh(&rings->event_lock);
	return position;
}

/* Returns NULL if there is no such slot, or the kernel already has it. */
struct amrdma_slot *amrdma_rings_take_slot(struct amrdma_rings *rings, u32 index)
{
	if (index >= rings->slot_count)
		return NULL;
	index = array_index_nospec(index, rings->slot_count);
	if (test_and_set_bit_lock(index, rings->busy))
		return NULL;
	atomic_inc(&rings->busy_count);
	rings->slots[index].data = rings->pool + index * AMRDMA_SLOT_SIZE;
	return &rings->slots[index];
}

void amrdma_rings_return_slot(struct amrdma_rings *rings, struct amrdma_slot *slot, int error,
			      bool unsent)
{
	struct amrdma_event event = {
		.type = AMRDMA_EVENT_SLOT,
		.flags = unsent ? AMRDMA_EVENT_UNSENT : 0,
		.error = -error,
		.index = slot - rings->slots,
	};

	atomic_dec(&rings->busy_count);
	/* Hands the record on to the next flow, whose lock is another. */
	clear_bit_unlock(event.index, rings->busy);
	amrdma_rings_post(rings, &event);
}
