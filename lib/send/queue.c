// SPDX-License-Identifier: MIT
/* Each peer's queue of items that found no slot. */
#include "internal.h"

static size_t charge(size_t size)
{
	return sizeof(struct item) + size;
}

/* An empty queue admits any size, or a handler could never make a large call. */
bool amr_queue_admits(struct amrdma_peer *peer, size_t size)
{
	return !peer->queued_bytes ||
	       peer->queued_bytes + charge(size) <= peer->ep->options.queue_size;
}

static void block(struct amrdma_peer *peer)
{
	if (list_empty(&peer->blocked_node))
		list_append(&peer->ep->blocked, &peer->blocked_node);
}

void amr_queue_want_room(struct amrdma_peer *peer)
{
	peer->wants_room = true;
	block(peer);
}

void amr_queue_add(struct amrdma_peer *peer, struct item *item)
{
	list_init(&item->node);
	list_append(&peer->queue, &item->node);
	peer->queued_bytes += item->charge;
	peer->queued_calls += tag_is_call(item->type);
	peer->queued_controls += tag_kind(item->type) == KIND_CONTROL;
	amr_update_limit(peer);
	block(peer);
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
	copy->charge = charge(left);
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
	peer->queued_bytes -= item->charge;
	peer->queued_calls -= tag_is_call(item->type);
	peer->queued_controls -= tag_kind(item->type) == KIND_CONTROL;
	amr_update_limit(peer);
	if (item->owner == ITEM_HEAP)
		free(item);
}

void amr_queue_drop(struct amrdma_peer *peer)
{
	struct list *node = peer->queue.next;

	while (node != &peer->queue) {
		struct item *item = list_owner(node, struct item, node);

		node = node->next;
		/* The sender of a borrowed item gets the error itself. */
		item->error = peer->error ?: -EPIPE;
		if (item->owner == ITEM_HEAP && item->request) {
			item->request->next = peer->requests.dropped;
			peer->requests.dropped = item->request;
		}
		if (item->owner == ITEM_HEAP && tag_is_call(item->type))
			peer->dropped++;
		if (item->owner == ITEM_HEAP && item->operation)
			amr_operation_dropped(item->operation, item->error);
		amr_queue_remove(peer, item);
	}
	peer->wants_room = false;
	list_remove(&peer->blocked_node);
}

/* Packs as much as there is room for. Returns whether the queue is now empty. */
bool amr_queue_pump(struct amrdma_peer *peer)
{
	struct list *node = peer->queue.next;

	while (node != &peer->queue && !peer->reservation.in_place) {
		struct item *item = list_owner(node, struct item, node);

		node = node->next;
		if (!amr_pack(peer, item))
			return false;
		amr_queue_remove(peer, item);
	}
	return list_empty(&peer->queue);
}

/* Returns whether the peer has nothing more to wait for. */
static bool unblock(struct amrdma_peer *peer)
{
	if (!amr_queue_pump(peer) || (peer->wants_room && !amr_slot_available(peer)) ||
	    (peer->wants_room && peer->wants_transfer && !amr_transfer_available(peer)))
		return false;
	peer->wants_transfer = false;
	peer->room_due |= peer->wants_room;
	peer->wants_room = false;
	if (peer->room_due || peer->leaving)
		amr_peer_has_news(peer);
	return true;
}

/* Peers that got slots go to the back, so that none starves when slots are few. */
void amr_queue_pump_all(struct amrdma_endpoint *ep)
{
	struct list *node = ep->blocked.next;
	struct list served;

	list_init(&served);
	while (node != &ep->blocked) {
		struct amrdma_peer *peer = list_owner(node, struct amrdma_peer, blocked_node);
		uint32_t held = peer->held;

		node = node->next;
		if (unblock(peer))
			list_remove(&peer->blocked_node);
		else if (peer->held != held)
			list_append(&served, &peer->blocked_node);
	}
	list_append_all(&ep->blocked, &served);
}
