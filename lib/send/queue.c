// SPDX-License-Identifier: MIT
/*
 * Each peer's queue of items that found no slot. While it is not empty the fast paths are
 * barred, so nothing overtakes what waits in it. The exception is a call that hold.c keeps back:
 * replies pass that. They never pass an operation, whose effect their receiver may count on.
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
	return !peer->queue.bytes || amr_send_is_elastic(peer->ep) ||
	       peer->queue.bytes + item_charge(size) <= peer->ep->options.queue_size;
}

/* Counts bytes of replies that wait to go to the peer, or that have stopped waiting. */
void amr_queue_count_replies(struct amrdma_peer *peer, ptrdiff_t bytes)
{
	bool backed_up = amr_replies_backed_up(peer);

	peer->queue.reply_bytes += bytes;
	if (backed_up == amr_replies_backed_up(peer))
		return;
	/* Dispatch must look again. A pass that is running does so when it ends. */
	if (!backed_up)
		amr_run_interrupt(peer->ep);
	else if (!peer->ep->in_handler)
		amr_wake(peer->ep->mailbox);
}

static void item_count(struct amrdma_peer *peer, const struct item *item, int change)
{
	struct amr_queue *queue = &peer->queue;
	ptrdiff_t bytes = change * (ptrdiff_t)item->charge;

	queue->bytes += bytes;
	if (tag_is_call(item->type))
		queue->calls += change;
	if (item->excess)
		queue->excess += change;
	if (item->is_reply) {
		queue->replies += change;
		amr_queue_count_replies(peer, bytes);
	}
	batch_update_limit(peer);
}

static void queue_insert(struct amrdma_peer *peer, struct list *before, struct item *item)
{
	list_init(&item->node);
	list_append(before, &item->node);
	item_count(peer, item, 1);
	amr_room_block(peer);
}

void amr_queue_add(struct amrdma_peer *peer, struct item *item)
{
	queue_insert(peer, &peer->queue.items, item);
}

/* For a CONTROL_HOLD, which passes everything, and may come between two fragments. */
void amr_queue_add_first(struct amrdma_peer *peer, struct item *item)
{
	queue_insert(peer, peer->queue.items.next, item);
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
	peer->queue.held_operations -= item->held_operation;
	item_count(peer, item, -1);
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
	struct list *items = &peer->queue.held, *node;

	list_append_all(items, &peer->queue.items);
	for (node = items->next; node != items;) {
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

static struct item *first_item(struct list *list)
{
	return list_empty(list) ? NULL : list_owner(list->next, struct item, node);
}

/* Returns the item to pack next, or NULL. Each item moves to the held ones once at most. */
static struct item *queue_next(struct amrdma_peer *peer)
{
	for (;;) {
		struct item *held = first_item(&peer->queue.held);
		struct item *item = first_item(&peer->queue.items);

		if (item && item->type == record_type(KIND_CONTROL, CONTROL_HOLD))
			return item;
		if (amr_hold_awaits_pass(peer))
			return NULL;
		/* The fragments of two replies must not mix. */
		if (item && item->packed)
			return item;
		if (held && !amr_hold_keeps(peer, held))
			return held;
		/* A hold is only a request, so it gives way. */
		if (held && item && item->is_reply && peer->queue.held_operations)
			return amr_hold_keeps_excess(peer, held) ? NULL : held;
		if (!item || item->is_reply || (!held && !amr_hold_keeps(peer, item)))
			return item;
		item->held_operation = item->pending && item->pending->ops;
		peer->queue.held_operations += item->held_operation;
		list_append(&peer->queue.held, &item->node);
	}
}

/* Packs as much as there is room for. Returns whether the queue is now empty. */
bool amr_queue_pump(struct amrdma_peer *peer)
{
	struct item *item;

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an item that is freed has left its list */
	while (!peer->reservation.in_place && (item = queue_next(peer))) {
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
	if (!amr_slot_available(peer) || amr_hold_keeps_calls(peer) || amr_hold_awaits_pass(peer))
		return true;
	return peer->room.wanted & ROOM_TRANSFER && !peer->ep->rma_hooks->transfer_available(peer);
}

/* Returns whether the peer has nothing more to wait for. */
static bool queue_take_room(struct amrdma_peer *peer)
{
	if (!amr_queue_pump(peer) || room_still_lacking(peer)) {
		amr_hold_bring_pass(peer);
		return false;
	}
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
