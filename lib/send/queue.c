// SPDX-License-Identifier: MIT
/*
 * Each peer's queue of items that found no slot. While it is not empty the fast paths are
 * barred, so nothing overtakes what waits in it.
 */
#include "send/pack.h"

/* Fixed, so that how many calls a queue_size admits does not change with the struct. */
#define ITEM_CHARGE	80
_Static_assert(sizeof(struct item) <= ITEM_CHARGE, "an item must pay for its memory");

static size_t item_charge(size_t size)
{
	return ITEM_CHARGE + size;
}

/* An empty queue admits any size, or a handler could never make a large call. */
bool amr_queue_admits(struct amrdma_peer *peer, size_t size)
{
	return !peer->queue.bytes ||
	       peer->queue.bytes + item_charge(size) <= peer->ep->options.queue_size;
}

void amr_queue_add(struct amrdma_peer *peer, struct item *item)
{
	list_init(&item->node);
	list_append(&peer->queue.items, &item->node);
	peer->queue.bytes += item->charge;
	peer->queue.calls += tag_is_call(item->type);
	peer->queue.controls += tag_kind(item->type) == KIND_CONTROL;
	batch_update_limit(peer);
	amr_room_block(peer);
}

/* Queues a copy of what is left of @item. */
int amr_queue_copy(struct amrdma_peer *peer, const struct item *item)
{
	size_t left = item->size - item->packed;
	struct item *copy = malloc(sizeof(*copy) + left);

	if (!copy)
		return -ENOMEM;
	*copy = *item;
	copy->owner = ITEM_HEAP;
	copy->charge = item_charge(left);
	copy->data = (char *)(copy + 1);
	if (left)
		memcpy(copy + 1, item->data, left);
	amr_queue_add(peer, copy);
	return 0;
}

/* The receiver forgets the fragments of an item that is removed half way. */
void amr_queue_remove(struct amrdma_peer *peer, struct item *item)
{
	list_remove(&item->node);
	peer->queue.bytes -= item->charge;
	peer->queue.calls -= tag_is_call(item->type);
	peer->queue.controls -= tag_kind(item->type) == KIND_CONTROL;
	batch_update_limit(peer);
	if (item->owner == ITEM_HEAP)
		free(item);
}

/* The item was accepted, so its loss must be counted. */
static void item_lose(struct amrdma_peer *peer, const struct item *item)
{
	struct amr_pending *pending = item->pending;

	peer->queue.dropped += tag_is_call(item->type);
	if (!pending)
		return;
	amr_request_dropped(peer, pending);
	if (pending->ops)
		pending->ops->ended(pending, item->error, true);
}

/* Empties the queue of a flow that will send nothing more. Runs no callback. */
void amr_queue_drop(struct amrdma_peer *peer)
{
	struct list *node = peer->queue.items.next;

	while (node != &peer->queue.items) {
		struct item *item = list_owner(node, struct item, node);

		node = node->next;
		/* The sender of a borrowed item gets the error itself. */
		item->error = peer->flow.error ?: -EPIPE;
		if (item->owner == ITEM_HEAP)
			item_lose(peer, item);
		amr_queue_remove(peer, item);
	}
	amr_room_unblock(peer);
}

/* Packs as much as there is room for. Returns whether the queue is now empty. */
bool amr_queue_pump(struct amrdma_peer *peer)
{
	struct list *node = peer->queue.items.next;

	while (node != &peer->queue.items && !peer->reservation.in_place) {
		struct item *item = list_owner(node, struct item, node);

		node = node->next;
		if (!amr_pack(peer, item))
			return false;
		amr_queue_remove(peer, item);
	}
	return amr_queue_empty(peer);
}

/* Whether a send that was refused a slot would be refused again. */
static bool room_still_lacking(const struct amrdma_peer *peer)
{
	if (!(peer->room.wanted & ROOM_SLOT))
		return false;
	if (!amr_slot_available(peer))
		return true;
	return peer->room.wanted & ROOM_TRANSFER && !peer->ep->rma_hooks->transfer_available(peer);
}

/* Returns whether the peer has nothing more to wait for. */
static bool queue_take_room(struct amrdma_peer *peer)
{
	if (!amr_queue_pump(peer) || room_still_lacking(peer))
		return false;
	amr_room_forget(peer, ROOM_TRANSFER);
	amr_room_announce(peer, ROOM_SLOT);
	/* Its disconnection was waiting for the queue to drain. */
	if (amr_peer_leaving(peer))
		amr_peer_schedule(peer, 0);
	return true;
}

void amr_queue_pump_all(struct amrdma_endpoint *ep)
{
	if (!list_empty(&ep->blocked))
		amr_room_offer(ep, queue_take_room);
}
