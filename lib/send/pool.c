// SPDX-License-Identifier: MIT
/*
 * The pool of slots: sharing it among peers, and handing slots to the kernel. The kernel
 * learns of a slot when it opens, so that the timer or the process's death can send what is
 * committed. A sealed slot is the kernel's until an event returns it.
 */
#include "send/pack.h"

/* A wide slot is this many neighbours, one byte of the free map. */
#define WIDE		8
/* Sealed bytes that make a full batch: two frames' worth. */
#define BATCH_BYTES	60000

_Static_assert((AMRDMA_SPAN_MAX - 1) / AMRDMA_SLOT_SIZE < WIDE, "a wide slot holds any span");

int amr_pool_init(struct amr_pool *pool, char *map, const struct amrdma_cmd_setup *setup)
{
	pool->data = map + setup->out_pool_offset;
	pool->commits = (__le64 *)(map + setup->out_commit_offset);
	pool->descs = (struct amrdma_desc *)(map + setup->out_desc_offset);
	pool->desc_mask = setup->out_desc_count - 1;
	pool->count = setup->pool_size / AMRDMA_SLOT_SIZE;
	pool->free = pool->count;
	pool->batch_bytes = min(setup->pool_size / 16, BATCH_BYTES);
	list_init(&pool->open);

	pool->slots = calloc(pool->count, sizeof(*pool->slots));
	pool->free_map = malloc(pool->count / WIDE);
	if (!pool->slots || !pool->free_map)
		return -ENOMEM;
	memset(pool->free_map, 0xff, pool->count / WIDE);
	return 0;
}

void amr_pool_destroy(struct amr_pool *pool)
{
	free(pool->slots);
	free(pool->free_map);
}

int amr_doorbell(struct amrdma_endpoint *ep, uint32_t flags)
{
	ep->pool.rung_tail = ep->pool.tail;
	ep->pool.unrung_bytes = 0;
	ep->pool.wake_due = false;
	return amr_command(&ep->device, AMRDMA_CMD_DOORBELL, flags);
}

/* Out of line, to keep the fast paths short. The call is committed, so it cannot fail now. */
int amr_timer_restart(struct amrdma_peer *peer)
{
	amr_doorbell(peer->ep, AMRDMA_DOORBELL_OPEN_SLOTS);
	return 0;
}

/* The kernel sizes the ring so that this cannot overflow it. */
static void desc_post(struct amrdma_peer *peer, enum amrdma_desc_op op, uint32_t slot)
{
	struct amr_pool *pool = &peer->ep->pool;

	pool->descs[pool->tail++ & pool->desc_mask] = (struct amrdma_desc) {
		.flow = amr_flow(peer),
		.slot = slot,
		.op = op,
		/* The target delays acknowledgments, unless somebody is waiting for this one. */
		.flags = peer->requests.accepting ? AMRDMA_DESC_ACK_NOW : 0,
	};
	/* Pairs with the kernel's acquire, before it reads the descriptor. */
	store_release(&peer->ep->control->send_tail, pool->tail);
}

void amr_slot_close(struct amrdma_peer *peer)
{
	peer->share.open->calls = peer->batch.calls;
	peer->share.open = NULL;
	batch_close(peer);
}

void amr_seal(struct amrdma_peer *peer)
{
	if (!peer->share.open)
		return;
	peer->ep->pool.unrung_bytes += AMRDMA_RUN_END(peer->batch.commit);
	desc_post(peer, AMRDMA_DESC_SEAL, 0);
	amr_slot_close(peer);
}

/* Returns the doorbell's flags: a slot with a reservation in it has to stay open. */
static uint32_t batch_end(struct amrdma_peer *peer)
{
	amr_pending_publish(peer->ep);
	if (peer->shared_out.open) {
		amr_shared_flush(peer);
		return 0;
	}
	if (peer->reservation.in_place)
		return AMRDMA_DOORBELL_OPEN_SLOTS;
	amr_seal(peer);
	peer->share.streaming = false;
	return 0;
}

int amr_ring_if_due(struct amrdma_endpoint *ep, uint32_t flags)
{
	if (!flags && ep->pool.tail == ep->pool.rung_tail && !ep->pool.wake_due)
		return 0;
	return amr_doorbell(ep, flags);
}

int amr_flush(struct amrdma_peer *peer)
{
	return amr_ring_if_due(peer->ep, batch_end(peer));
}

/* A slot comes back only once it is sealed, so have the next pass do that. */
void amr_flush_soon(struct amrdma_peer *peer)
{
	if (peer->handle.due & DUE_FLUSH)
		return;
	amr_peer_schedule(peer, DUE_FLUSH);
	amr_wake(peer->ep->mailbox);
}

/* Returns the flags for the doorbell that must follow. */
uint32_t amr_seal_all(struct amrdma_endpoint *ep)
{
	struct list *node = ep->pool.open.next;
	uint32_t flags = 0;

	while (node != &ep->pool.open) {
		struct amrdma_peer *peer = list_owner(node, struct amrdma_peer, share.open_node);

		node = node->next;
		flags |= batch_end(peer);
	}
	return flags;
}

int amr_flush_all(struct amrdma_endpoint *ep)
{
	return amr_ring_if_due(ep, amr_seal_all(ep));
}

/* What waits in a shared ring counts as slots, so that a stopped receiver holds no more for it. */
static uint32_t left_in_ring(const struct amrdma_peer *peer)
{
	return WIDE * peer->shared_out.left;
}

/*
 * Half of the pool is first come, first served, since one stream needs that much to ride
 * out late acknowledgments. Beyond it a peer may hold a quarter of what is still free, and
 * always one slot. So each further stalled peer ties up a fifth of what the others left.
 */
static bool share_allows(const struct amrdma_peer *peer, uint32_t span)
{
	const struct amr_pool *pool = &peer->ep->pool;

	span += left_in_ring(peer);
	return pool->free >= pool->count / 2 + span || peer->share.held + span <= pool->free / 4;
}

bool amr_slot_available(const struct amrdma_peer *peer)
{
	return peer->share.held ? share_allows(peer, 1) : peer->ep->pool.free;
}

/* Whether amr_slot_next() is sure to succeed until it has given out so many narrow slots' worth. */
bool amr_slots_available(const struct amrdma_peer *peer, uint32_t count)
{
	const struct amr_pool *pool = &peer->ep->pool;

	/* The last may be a wide one. */
	count += WIDE + left_in_ring(peer);
	return pool->free >= pool->count / 2 + count ||
	       4 * (peer->share.held + count) + count <= pool->free;
}

/* Wide slots come from the top and narrow ones from the bottom, to keep them apart. */
static struct slot *slot_take_wide(struct amr_pool *pool)
{
	uint8_t *byte = memrchr(pool->free_map, 0xff, pool->count / WIDE);
	struct slot *slot;

	if (!byte)
		return NULL;
	*byte = 0;
	slot = &pool->slots[(byte - pool->free_map) * WIDE];
	slot->span = WIDE;
	return slot;
}

static struct slot *slot_take_narrow(struct amr_pool *pool)
{
	uint8_t *byte = pool->free_map;
	struct slot *slot;

	while (!*byte)
		byte++;
	slot = &pool->slots[(byte - pool->free_map) * WIDE + __builtin_ctz(*byte)];
	*byte &= *byte - 1;
	slot->span = 1;
	return slot;
}

static void slot_open(struct amrdma_peer *peer, struct slot *slot)
{
	struct amr_pool *pool = &peer->ep->pool;
	size_t index = slot - pool->slots;

	pool->free -= slot->span;
	peer->share.held += slot->span;
	slot->peer = peer;
	peer->share.open = slot;
	pool->commits[index] = 0;
	batch_open(peer, pool->data + index * AMRDMA_SLOT_SIZE, amr_slot_capacity(slot),
		   &pool->commits[index]);
	desc_post(peer, AMRDMA_DESC_OPEN, index);
}

/*
 * Seals the open slot and opens another, with room for @wanted bytes if it can.
 * If there is none to be had, it sends what must go before one can come back.
 */
bool amr_slot_next(struct amrdma_peer *peer, size_t wanted)
{
	struct amrdma_endpoint *ep = peer->ep;
	struct amr_pool *pool = &ep->pool;
	struct slot *slot = NULL;
	bool wide;

	if (peer->share.open)
		peer->share.streaming = true;
	amr_seal(peer);
	if (!amr_slot_available(peer)) {
		/* Open slots may be what fills the pool. */
		if (pool->free < pool->count / 8)
			amr_flush_all(ep);
		else
			amr_ring_if_due(ep, 0);
		return false;
	}
	if (pool->unrung_bytes >= pool->batch_bytes)
		amr_doorbell(ep, 0);

	/* A stream gets wide slots, for fewer descriptors, but only while slots are plentiful. */
	wide = wanted > AMRDMA_SLOT_SIZE || (peer->share.streaming && pool->free > pool->count / 2);
	if (wide && share_allows(peer, WIDE))
		slot = slot_take_wide(pool);
	slot_open(peer, slot ?: slot_take_narrow(pool));
	return true;
}

static void slot_free(struct amrdma_peer *peer, struct slot *slot)
{
	struct amr_pool *pool = &peer->ep->pool;
	size_t index = slot - pool->slots;

	pool->free_map[index / WIDE] |= slot->span == WIDE ? 0xff : 1U << index % WIDE;
	pool->free += slot->span;
	peer->share.held -= slot->span;
	if (peer->shared_out.ring)
		amr_shared_account(peer);
	/* This may be the last thing that kept its index. */
	if (amr_peer_announced(peer))
		amr_peer_schedule(peer, 0);
}

/* For a slot that the kernel has returned. The user may still be writing to a reservation in it. */
void amr_slot_recycle(struct slot *slot, bool was_open)
{
	struct amrdma_peer *peer = slot->peer;

	if (was_open && peer->reservation.in_place)
		peer->reservation.returned_slot = slot;
	else
		slot_free(peer, slot);
}

/* Bars the fast paths until the reservation ends. */
void amr_reservation_begin(struct amrdma_peer *peer, const struct reservation *reservation)
{
	peer->reservation = *reservation;
	peer->ep->pool.reservations += reservation->in_place;
	batch_update_limit(peer);
}

/* Ends the reservation, and returns its memory for the caller to free if that is on the heap. */
char *amr_reservation_detach(struct amrdma_peer *peer)
{
	struct reservation *reservation = &peer->reservation;
	char *heap = reservation->in_place ? NULL : reservation->data;

	if (reservation->returned_slot)
		slot_free(peer, reservation->returned_slot);
	peer->ep->pool.reservations -= reservation->in_place;
	memset(reservation, 0, sizeof(*reservation));
	batch_update_limit(peer);
	return heap;
}

void amr_reservation_end(struct amrdma_peer *peer)
{
	free(amr_reservation_detach(peer));
}

int amrdma_flush(struct amrdma_peer *peer)
{
	AMR_GUARD(amr_endpoint_of(peer));

	return amrdma_peer_error(peer) ?: amr_flush(peer);
}

int amrdma_flush_all(struct amrdma_endpoint *ep)
{
	AMR_GUARD(ep);

	return amr_check_endpoint(ep) ?: amr_flush_all(ep);
}
