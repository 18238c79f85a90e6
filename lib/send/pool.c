// SPDX-License-Identifier: MIT
/* The pool of slots: sharing it among peers, and handing slots to the kernel. */
#include "internal.h"

/* A wide slot is this many neighbours, one byte of the free map. */
#define WIDE		8
/* Sealed bytes that make a full batch: two frames' worth. */
#define BATCH_BYTES	60000

_Static_assert((AMRDMA_SPAN_MAX - 1) / AMRDMA_SLOT_SIZE < WIDE, "a wide slot holds any span");

int amr_pool_init(struct pool *pool, char *map, const struct amrdma_cmd_setup *setup)
{
	pool->data = map + setup->out_pool_offset;
	pool->commits = (__le64 *)(map + setup->out_commit_offset);
	pool->descs = (struct amrdma_desc *)(map + setup->out_desc_offset);
	pool->desc_mask = setup->out_desc_count - 1;
	pool->count = setup->pool_size / AMRDMA_SLOT_SIZE;
	pool->free = pool->count;
	pool->batch_bytes = MIN(setup->pool_size / 16, BATCH_BYTES);
	list_init(&pool->open);

	pool->slots = calloc(pool->count, sizeof(*pool->slots));
	pool->free_map = malloc(pool->count / WIDE);
	if (!pool->slots || !pool->free_map)
		return -ENOMEM;
	memset(pool->free_map, 0xff, pool->count / WIDE);
	return 0;
}

void amr_pool_destroy(struct pool *pool)
{
	free(pool->slots);
	free(pool->free_map);
}

int amr_doorbell(struct amrdma_endpoint *ep, uint32_t flags)
{
	ep->pool.rung_tail = ep->pool.tail;
	ep->pool.unrung_bytes = 0;
	return amr_command(&ep->door, AMRDMA_CMD_DOORBELL, flags);
}

/* The kernel sizes the ring so that this cannot overflow it. */
static void post(struct amrdma_peer *peer, enum amrdma_desc_op op, uint32_t slot)
{
	struct pool *pool = &peer->ep->pool;

	pool->descs[pool->tail++ & pool->desc_mask] = (struct amrdma_desc) {
		.flow = amr_flow(peer),
		.slot = slot,
		.op = op,
		.flags = peer->requests.accepting ? AMRDMA_DESC_ACK_NOW : 0,
	};
	store_release(&peer->ep->control->send_tail, pool->tail);
}

static void close_slot(struct amrdma_peer *peer)
{
	peer->slot->calls = peer->calls;
	peer->slot = NULL;
	peer->commit = 0;
	peer->capacity = 0;
	peer->limit = 0;
	peer->word_limit = 0;
	list_remove(&peer->open_node);
}

void amr_seal(struct amrdma_peer *peer)
{
	if (!peer->slot)
		return;
	peer->ep->pool.unrung_bytes += AMRDMA_RUN_END(peer->commit);
	post(peer, AMRDMA_DESC_SEAL, 0);
	close_slot(peer);
}

/* Returns the doorbell's flags: a slot with a reservation in it has to stay open. */
static uint32_t end_batch(struct amrdma_peer *peer)
{
	if (peer->reservation.in_place)
		return AMRDMA_DOORBELL_OPEN_SLOTS;
	amr_seal(peer);
	peer->streaming = false;
	return 0;
}

int amr_ring_if_due(struct amrdma_endpoint *ep, uint32_t flags)
{
	return flags || ep->pool.tail != ep->pool.rung_tail ? amr_doorbell(ep, flags) : 0;
}

int amr_flush(struct amrdma_peer *peer)
{
	return amr_ring_if_due(peer->ep, end_batch(peer));
}

/* A slot comes back only once it is sealed, so have the next pass do that. */
void amr_flush_soon(struct amrdma_peer *peer)
{
	if (peer->flush_due)
		return;
	peer->flush_due = true;
	amr_peer_has_news(peer);
	amr_wake(peer->ep->shared);
}

/* Returns the flags for the doorbell that must follow. */
uint32_t amr_seal_all(struct amrdma_endpoint *ep)
{
	struct list *node = ep->pool.open.next;
	uint32_t flags = 0;

	while (node != &ep->pool.open) {
		struct amrdma_peer *peer = list_owner(node, struct amrdma_peer, open_node);

		node = node->next;
		flags |= end_batch(peer);
	}
	return flags;
}

int amr_flush_all(struct amrdma_endpoint *ep)
{
	return amr_ring_if_due(ep, amr_seal_all(ep));
}

/*
 * Half of the pool is first come, first served, since one stream needs that much to ride
 * out late acknowledgments. Beyond it a peer may hold a quarter of what is still free, and
 * always one slot. So each further stalled peer ties up a fifth of what the others left.
 */
static bool within_share(const struct amrdma_peer *peer, uint32_t span)
{
	const struct pool *pool = &peer->ep->pool;

	return pool->free >= pool->count / 2 + span || peer->held + span <= pool->free / 4;
}

bool amr_slot_available(const struct amrdma_peer *peer)
{
	return peer->held ? within_share(peer, 1) : peer->ep->pool.free;
}

/* Wide slots come from the top and narrow ones from the bottom, to keep them apart. */
static struct slot *take_wide(struct pool *pool)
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

static struct slot *take_narrow(struct pool *pool)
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

static void open_slot(struct amrdma_peer *peer, struct slot *slot)
{
	struct pool *pool = &peer->ep->pool;
	size_t index = slot - pool->slots;

	pool->free -= slot->span;
	peer->held += slot->span;
	slot->peer = peer;
	peer->slot = slot;
	peer->data = pool->data + index * AMRDMA_SLOT_SIZE;
	peer->capacity = slot->span == WIDE ? AMRDMA_SPAN_MAX : AMRDMA_SLOT_SIZE;
	peer->commit_word = &pool->commits[index];
	*peer->commit_word = 0;
	list_append(&pool->open, &peer->open_node);
	amr_update_limit(peer);
	post(peer, AMRDMA_DESC_OPEN, index);
}

/*
 * Seals the open slot and opens another, with room for @wanted bytes if it can.
 * If there is none to be had, it sends what must go before one can come back.
 */
bool amr_slot_next(struct amrdma_peer *peer, size_t wanted)
{
	struct amrdma_endpoint *ep = peer->ep;
	struct pool *pool = &ep->pool;
	struct slot *slot = NULL;

	if (peer->slot)
		peer->streaming = true;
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

	if ((wanted > AMRDMA_SLOT_SIZE || (peer->streaming && pool->free > pool->count / 2)) &&
	    within_share(peer, WIDE))
		slot = take_wide(pool);
	open_slot(peer, slot ?: take_narrow(pool));
	return true;
}

void amr_slot_free(struct amrdma_peer *peer, struct slot *slot)
{
	struct pool *pool = &peer->ep->pool;
	size_t index = slot - pool->slots;

	pool->free_map[index / WIDE] |= slot->span == WIDE ? 0xff : 1U << index % WIDE;
	pool->free += slot->span;
	peer->held -= slot->span;
	if (peer->announced)
		amr_peer_has_news(peer);
}

void amr_slot_returned(struct amrdma_endpoint *ep, const struct amrdma_event *event)
{
	struct slot *slot = &ep->pool.slots[event->index];
	struct amrdma_peer *peer = slot->peer;
	bool was_open = slot == peer->slot;

	/* Only a flow that has failed gives an open slot back. */
	if (was_open)
		close_slot(peer);
	if (!(event->flags & AMRDMA_EVENT_UNSENT) && slot->calls > peer->maybe_sent)
		peer->maybe_sent = slot->calls;
	if (event->error) {
		amr_peer_fail(peer, -event->error);
	} else {
		ep->control->calls_sent += slot->calls - peer->accepted;
		peer->accepted = slot->calls;
	}
	if (peer->requests.accepting)
		amr_requests_accepted(peer);
	if (slot->operations.first)
		amr_small_returned(slot, event);

	if (was_open && peer->reservation.in_place)
		peer->reservation.returned_slot = slot;
	else
		amr_slot_free(peer, slot);
}

int amrdma_flush(struct amrdma_peer *peer)
{
	return amrdma_peer_error(peer) ?: amr_flush(peer);
}

int amrdma_flush_all(struct amrdma_endpoint *ep)
{
	return amr_check_endpoint(ep) ?: amr_flush_all(ep);
}
