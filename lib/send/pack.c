// SPDX-License-Identifier: MIT
/*
 * Putting an item into slots, whole or in fragments. An item that is half packed stays at the
 * head of its peer's queue, so nothing else of this thread's comes between its fragments.
 */
#include "send/pack.h"

/* Less room than this is not worth a fragment. */
#define FRAGMENT_MIN	256

/* Writes as much of the rest of @item as @batch has room for, as one fragment. */
void amr_fragment_write(struct amr_batch *batch, struct item *item)
{
	struct fragment header = {
		.type = htole32(item->type),
		.total = htole32(item->packed ? 0 : item->size),
	};
	uint32_t size = batch_room(batch) - AMRDMA_RUN_HEADER - sizeof(header);
	uint32_t tag;
	char *place;

	if (size > item->size - item->packed)
		size = item->size - item->packed;
	tag = record_type(KIND_CONTROL, CONTROL_FRAGMENT) | (uint32_t)(sizeof(header) + size);
	place = record_place(batch, tag);
	record_pad(place, tag_size(tag));
	memcpy(place, &header, sizeof(header));
	memcpy(place + sizeof(header), item->data, size);
	record_commit(batch, tag);
	item->data += size;
	item->packed += size;
}

/* Counts an item that is wholly committed, and sees to it that it leaves. */
void amr_packed(struct amrdma_peer *peer, const struct item *item)
{
	if (tag_is_call(item->type))
		batch_count_call(&peer->batch);
	if (item->pending)
		amr_request_packed(peer, item->pending);
	if (item->flush)
		amr_flush(peer);
	else
		batch_keep_timer(peer);
}

/* Returns false if the peer's share of slots ran out; item->packed tells how far it got. */
bool amr_pack(struct amrdma_peer *peer, struct item *item)
{
	struct amr_batch *batch = &peer->batch;
	uint32_t need = record_need(item->size);
	bool whole = !item->packed && item->size <= RECORD_MAX;
	bool (*slot_next)(struct amrdma_peer *peer, size_t wanted) = amr_path_next;

	/* Only the module carries operations out, and tells when a call has been accepted. */
	if (item->pending && (item->pending->ops || !item->pending->wants_reply)) {
		amr_path_use_pool(peer);
		slot_next = amr_slot_next;
	}
	if (item->pending && item->pending->ops)
		return item->pending->ops->pack(peer, item);
	if (whole && batch_room(batch) < need && !slot_next(peer, need))
		return false;
	/* The new slot may be a narrow one, and then even a short record goes in fragments. */
	if (whole && batch_room(batch) >= need) {
		record_write(batch, item->type, item->data, item->size);
		item->packed = item->size;
	}
	while (item->packed < item->size) {
		if (batch_room(batch) < FRAGMENT_MIN && !slot_next(peer, item->size - item->packed))
			return false;
		amr_fragment_write(batch, item);
	}
	amr_packed(peer, item);
	return true;
}
