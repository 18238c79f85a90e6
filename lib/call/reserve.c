// SPDX-License-Identifier: MIT
/*
 * Building a payload in place: reserve, fill, commit. While a reservation is in a slot,
 * nothing else is packed for its peer and the slot stays open. Where no slot has room, the
 * payload is built on the heap instead, as it is for a shared ring.
 */
#include "send/pack.h"

/* Whether a payload that finds no slot now will be queued or waited for when it is committed. */
static bool reservation_may_use_heap(struct amrdma_peer *peer, size_t size, unsigned int flags)
{
	if (peer->ep->in_handler)
		return amr_queue_admits(peer, size);
	return !(flags & AMRDMA_NONBLOCK);
}

/* Whether a call that was made now would be packed at once, given room. */
static bool reservation_is_next(const struct amrdma_peer *peer, unsigned int flags)
{
	if (!amr_queue_empty(peer) || amr_hold_keeps_calls(peer) || amr_hold_awaits_pass(peer))
		return false;
	return !amr_send_may_wait(peer->ep, flags) || !amr_hold_wants_pass(peer);
}

/* For a call that has been checked. @flags are those that it will be committed with. */
int amr_reserve(struct amrdma_peer *peer, unsigned int id, size_t size, unsigned int flags,
		void **data)
{
	struct reservation reservation = { .type = record_type(KIND_CALL, id), .size = size };
	uint32_t need = record_need(size);
	bool has_room;

	has_room = reservation_is_next(peer, flags) &&
		   (batch_room(&peer->batch) >= need || amr_path_next(peer, need));
	if (!has_room && !reservation_may_use_heap(peer, size, flags)) {
		amr_hold_bring_pass(peer);
		return amr_room_refuse(peer, ROOM_SLOT, 0);
	}

	/* A receiver can read and change its whole ring, but is to get only what is sent. */
	reservation.in_place = has_room && batch_room(&peer->batch) >= need &&
			       !peer->shared_out.open;
	if (reservation.in_place)
		reservation.data = record_place(&peer->batch, reservation.type | reservation.size);
	else
		reservation.data = malloc(record_stride(size));
	if (!reservation.data)
		return -ENOMEM;
	amr_reservation_begin(peer, &reservation);
	*data = reservation.data;
	return 0;
}

int amrdma_reserve(struct amrdma_peer *peer, unsigned int id, size_t size, void **data)
{
	AMR_GUARD(amr_endpoint_of(peer));
	int err = data ? amr_check_call(peer, id, size) : -EINVAL;

	return err ?: amr_reserve(peer, id, size, peer->ep->options.flags, data);
}

void amr_reservations_end(struct amrdma_endpoint *ep)
{
	for (unsigned int i = 0; i < ep->table.end; i++) {
		if (ep->peers[i].ep)
			amr_reservation_end(&ep->peers[i]);
	}
	amr_queue_pump_all(ep);
}

/* A status may have queued up behind the reservation. */
static void reservation_abandon(struct amrdma_peer *peer)
{
	amr_reservation_end(peer);
	amr_queue_pump(peer);
	amr_peer_release(peer);
}

static int reservation_check(const struct amrdma_peer *peer)
{
	int err = amr_check_peer(peer);

	if (err)
		return err;
	return peer->reservation.data ? 0 : -EINVAL;
}

int amrdma_unreserve(struct amrdma_peer *peer)
{
	AMR_GUARD(amr_endpoint_of(peer));
	int err = reservation_check(peer);

	if (!err)
		reservation_abandon(peer);
	return err;
}

static int commit_in_place(struct amrdma_peer *peer, struct item *item,
			   const struct amrdma_call_options *options)
{
	int err = amr_wants_request(options) ? amr_request_make(peer, item, options) : 0;
	uint32_t tag = item->type | item->size;
	char *place = record_place(&peer->batch, tag);

	if (err) {
		reservation_abandon(peer);
		return err;
	}
	/* A new tag can start a run where the old one did not, or the reverse. */
	if (place != peer->reservation.data)
		memmove(place, peer->reservation.data, item->size);
	memset(place + item->size, 0, record_stride(item->size) - item->size);
	record_commit(&peer->batch, tag);
	amr_reservation_end(peer);
	item->flush = options->flags & AMRDMA_UNBATCHED;
	amr_packed(peer, item);
	amr_queue_pump(peer);
	return 0;
}

/* Takes the payload out of the reservation, so that nothing waits behind it meanwhile. */
static int commit_copy(struct amrdma_peer *peer, struct item *item,
		       struct amrdma_call_options *options)
{
	char *buffer;
	int err;

	if (peer->reservation.in_place) {
		buffer = malloc(record_stride(item->size));
		if (buffer)
			memcpy(buffer, peer->reservation.data, item->size);
		amr_reservation_end(peer);
	} else {
		buffer = amr_reservation_detach(peer);
	}
	amr_queue_pump(peer);
	/* amrdma_reserve() has already said that there is room. */
	if (!amr_send_may_wait(peer->ep, options->flags) &&
	    !(amr_wants_request(options) && amr_requests_full(peer)))
		options->flags |= CALL_FORCED;
	item->data = buffer;
	err = buffer ? amr_send_call(peer, item, options) : -ENOMEM;
	free(buffer);
	return err;
}

int amrdma_commit(struct amrdma_peer *peer, size_t size,
		  const struct amrdma_call_options *user_options)
{
	AMR_GUARD(amr_endpoint_of(peer));
	struct amrdma_call_options options;
	struct item item = { .size = size };
	int err;

	err = reservation_check(peer) ?: amr_call_options(&options, user_options, peer->ep);
	if (err)
		return err;
	if (size > peer->reservation.size)
		return -EINVAL;

	item.type = peer->reservation.type;
	err = amr_peer_explain(peer, peer->flow.error);
	if (err)
		reservation_abandon(peer);
	else if (peer->reservation.in_place &&
		 !(amr_wants_request(&options) && amr_requests_full(peer)))
		err = commit_in_place(peer, &item, &options);
	else
		err = commit_copy(peer, &item, &options);
	return err;
}
