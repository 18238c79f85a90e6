// SPDX-License-Identifier: GPL-2.0
/*
 * Mapping a flow's shared ring. The sender's mmap() makes the ring and offers it to the flow's
 * other end, and the receiver's takes it. A process uses a ring, and its quota pays for it, for
 * exactly as long as it is mapped. The mapping holds the file, and so the port.
 */
#include <linux/slab.h>

#include "base/compat.h"
#include "base/params.h"
#include "dev/shared_map.h"
#include "flow/flow.h"

#define MAP_SIZE	PAGE_ALIGN(AMRDMA_SHARED_SIZE)

struct shared_map {
	refcount_t ref;		/* mremap() has two areas for a moment */
	struct amrdma_port *port;
	struct amrdma_shared_end end;
};

static void map_free(struct shared_map *map)
{
	if (map->end.ring && !map->end.receiver)
		atomic_dec(&map->port->rings.shared.taken);
	if (map->end.ring)
		amrdma_shared_ring_put(map->end.ring);
	amrdma_waker_put(map->end.receiver);
	amrdma_user_uncharge(map->port->rings.user, AMRDMA_QUOTA_RINGS, MAP_SIZE);
	kfree(map);
}

static void area_open(struct vm_area_struct *vma)
{
	struct shared_map *map = vma->vm_private_data;

	refcount_inc(&map->ref);
}

static void area_close(struct vm_area_struct *vma)
{
	struct shared_map *map = vma->vm_private_data;

	if (!refcount_dec_and_test(&map->ref))
		return;
	amrdma_shared_remove(&map->port->rings.shared, &map->end);
	map_free(map);
}

static int area_may_split(struct vm_area_struct *vma, unsigned long addr)
{
	return -EINVAL;
}

static const struct vm_operations_struct area_ops = {
	.open = area_open,
	.close = area_close,
	.may_split = area_may_split,
};

/* Runs under the lane's lock, which keeps the receiving flow. Without a ring, it only checks. */
static int ring_offer(struct amrdma_lane_client *receiver, void *arg)
{
	struct amrdma_flow *flow = amrdma_client_flow(receiver);
	struct amrdma_port *port = flow->port;
	u32 most = min(READ_ONCE(port->rings.control->shared_max), READ_ONCE(amrdma_shared_rings));
	struct amrdma_shared_end *end = arg;
	int err = 0;

	amrdma_lock(&flow->lock);
	if (flow->offer.made) {
		err = -EEXIST;
	} else if (!end) {
		err = atomic_read(&port->rings.shared.taken) < most ? 0 : -ENOSPC;
	} else if (atomic_inc_return(&port->rings.shared.taken) > most) {
		atomic_dec(&port->rings.shared.taken);
		err = -ENOSPC;
	} else {
		kref_get(&end->ring->ref);
		flow->offer = (struct amrdma_ring_offer) { .made = true, .ring = end->ring };
		end->receiver = amrdma_waker_get(port->rings.waker);
	}
	amrdma_unlock(&flow->lock);
	return err;
}

static int ring_make(struct amrdma_flow *flow, struct amrdma_shared_end *end)
{
	/* A sender asks again now and then, so a refusal should allocate nothing. */
	int err = amrdma_client_visit_other_end(&flow->client, ring_offer, NULL);
	struct amrdma_shared_ring *ring;

	if (err)
		return err;
	ring = amrdma_shared_ring_create(&flow->port->rings.shared);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	end->ring = ring;
	err = amrdma_client_visit_other_end(&flow->client, ring_offer, end);
	if (err) {
		amrdma_shared_ring_put(ring);
		end->ring = NULL;
	}
	return err;
}

/* The ring's place among those that the port has taken passes to the mapping too. */
static int ring_take(struct amrdma_flow *flow, struct amrdma_shared_end *end)
{
	amrdma_lock(&flow->lock);
	swap(end->ring, flow->offer.ring);
	amrdma_unlock(&flow->lock);
	return end->ring ? 0 : -ENOENT;
}

static int end_open(struct amrdma_port *port, u64 number, struct amrdma_shared_end *end)
{
	struct amrdma_flow *flow = NULL;
	int err;

	/* Not under the endpoint's lock, whose holder may take the mmap lock. */
	xa_lock_bh(&port->flows);
	if (number / 2 < port->max_flows)
		flow = xa_load(&port->flows, number / 2);
	if (flow)
		kref_get(&flow->ref);
	xa_unlock_bh(&port->flows);
	if (!flow)
		return -ENOENT;
	err = number % 2 ? ring_take(flow, end) : ring_make(flow, end);
	amrdma_flow_put(flow);
	return err;
}

int amrdma_shared_mmap(struct amrdma_port *port, struct vm_area_struct *vma)
{
	const unsigned long step = AMRDMA_SHARED_SEND(0) >> PAGE_SHIFT;
	struct shared_map *map;
	int err;

	if (vma->vm_pgoff % step || vma->vm_end - vma->vm_start != MAP_SIZE ||
	    !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	err = amrdma_user_charge(port->rings.user, AMRDMA_QUOTA_RINGS, MAP_SIZE);
	if (err)
		return err;
	map = kzalloc(sizeof(*map), GFP_KERNEL_ACCOUNT);
	if (!map) {
		amrdma_user_uncharge(port->rings.user, AMRDMA_QUOTA_RINGS, MAP_SIZE);
		return -ENOMEM;
	}
	refcount_set(&map->ref, 1);
	map->port = port;

	/* VM_IO keeps the pages from being pinned, which would outlast the mapping. */
	vm_flags_set(vma, VM_IO);
	err = end_open(port, vma->vm_pgoff / step - 1, &map->end);
	if (!err)
		err = amrdma_area_insert(vma, map->end.ring->control);
	if (err) {
		map_free(map);
		return err;
	}
	vma->vm_private_data = map;
	vma->vm_ops = &area_ops;
	amrdma_shared_add(&port->rings.shared, &map->end);
	return 0;
}
