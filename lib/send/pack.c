// SPDX-License-Identifier: MIT
/* Putting an item into slots, whole or in fragments. */
#include "send/pack.h"

/* Less room than this is not worth a fragment. */
#define FRAGMENT_MIN	256

static void pack_whole(struct amrdma_peer *peer, struct item *item)
{
	record_write(peer, item->type, item->data, item->size);
	item->packed = item->size;
}

static void pack_fragment(struct amrdma_peer *peer, struct item *item)
{
	struct fragment header = {
		.type = htole32(item->type),
		.total = htole32(item->packed ? 0 : item->size),
	};
	uint32_t size = slot_room(peer) - AMRDMA_RUN_HEADER - sizeof(header);
	uint32_t tag;
	char *place;

	if (size > item->size - item->packed)
		size = item->size - item->packed;
	tag = record_type(KIND_CONTROL, CONTROL_FRAGMENT) | (uint32_t)(sizeof(header) + size);
	place = record_place(peer, tag);
	record_pad(place, tag_size(tag));
	memcpy(place, &header, sizeof(header));
	memcpy(place + sizeof(header), item->data, size);
	record_commit(peer, tag);
	item->data += size;
	item->packed += size;
}

/* Counts an item that is wholly committed, and sees to it that it leaves. */
void amr_packed(struct amrdma_peer *peer, const struct item *item)
{
	if (tag_is_call(item->type))
		peer->calls++;
	if (item->request)
		amr_request_packed(peer, item->request);
	if (item->flush)
		amr_flush(peer);
	else if (timer_stopped(peer))
		amr_doorbell(peer->ep, AMRDMA_DOORBELL_OPEN_SLOTS);
}

/* Returns false if the peer's share of slots ran out; item->packed tells how far it got. */
bool amr_pack(struct amrdma_peer *peer, struct item *item)
{
	uint32_t need = record_need(item->size);
	bool whole = !item->packed && item->size <= RECORD_MAX;

	if (item->operation)
		return amr_operation_pack(peer, item);
	if (whole && slot_room(peer) < need && !amr_slot_next(peer, need))
		return false;
	if (whole && slot_room(peer) >= need)
		pack_whole(peer, item);
	while (item->packed < item->size) {
		if (slot_room(peer) < FRAGMENT_MIN &&
		    !amr_slot_next(peer, item->size - item->packed))
			return false;
		pack_fragment(peer, item);
	}
	amr_packed(peer, item);
	return true;
}
