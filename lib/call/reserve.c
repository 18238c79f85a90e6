// SPDX-License-Identifier: MIT
/* Building a payload in place: reserve, fill, commit. */
#include "send/pack.h"

int amrdma_reserve(struct amrdma_peer *peer, unsigned int id, size_t size, void **data)
{
	struct reservation reservation = { .type = record_type(KIND_CALL, id), .size = size };
	int err = data ? amr_check_call(peer, id, size) : -EINVAL;
	struct amrdma_endpoint *ep;
	bool has_room;

	if (err)
		return err;
	ep = peer->ep;
	has_room = list_empty(&peer->queue) &&
		   (slot_room(peer) >= record_need(size) || amr_slot_next(peer, record_need(size)));
	if (!has_room && (ep->in_handler ? !amr_queue_admits(peer, size) :
					   ep->options.flags & AMRDMA_NONBLOCK)) {
		amr_queue_want_room(peer);
		return ep->in_handler ? -ENOBUFS : -EAGAIN;
	}

	reservation.in_place = has_room && slot_room(peer) >= record_need(size);
	if (reservation.in_place)
		reservation.data = record_place(peer, reservation.type | reservation.size);
	else
		reservation.data = malloc(record_stride(size));
	if (!reservation.data)
		return -ENOMEM;
	peer->reservation = reservation;
	ep->reservations += reservation.in_place;
	amr_update_limit(peer);
	*data = reservation.data;
	return 0;
}

void amr_reservation_end(struct amrdma_peer *peer)
{
	struct reservation *reservation = &peer->reservation;

	if (reservation->returned_slot)
		amr_slot_free(peer, reservation->returned_slot);
	if (!reservation->in_place)
		free(reservation->data);
	peer->ep->reservations -= reservation->in_place;
	memset(reservation, 0, sizeof(*reservation));
	amr_update_limit(peer);
}

void amr_reservations_end(struct amrdma_endpoint *ep)
{
	for (unsigned int i = 0; i < ep->peer_end; i++) {
		if (ep->peers[i].ep)
			amr_reservation_end(&ep->peers[i]);
	}
	amr_queue_pump_all(ep);
}

/* A status may have queued up behind the reservation. */
static void finish(struct amrdma_peer *peer)
{
	amr_reservation_end(peer);
	amr_queue_pump(peer);
	amr_peer_release(peer);
}

static int check_reserved(const struct amrdma_peer *peer)
{
	return amr_check_peer(peer) ?: peer->reservation.data ? 0 : -EINVAL;
}

int amrdma_unreserve(struct amrdma_peer *peer)
{
	int err = check_reserved(peer);

	if (!err)
		finish(peer);
	return err;
}

static int commit_in_place(struct amrdma_peer *peer, struct item *item,
			   const struct amrdma_call_options *options)
{
	int err = amr_wants_request(options) ? amr_request_make(peer, item, options) : 0;
	uint32_t tag = item->type | item->size;
	char *place = record_place(peer, tag);

	if (err) {
		finish(peer);
		return err;
	}
	/* A new tag can start a run where the old one did not, or the reverse. */
	if (place != peer->reservation.data)
		memmove(place, peer->reservation.data, item->size);
	memset(place + item->size, 0, record_stride(item->size) - item->size);
	record_commit(peer, tag);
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
	char *buffer = peer->reservation.data;
	int err;

	if (peer->reservation.in_place) {
		buffer = malloc(record_stride(item->size));
		if (buffer)
			memcpy(buffer, peer->reservation.data, item->size);
	} else {
		peer->reservation.data = NULL;
	}
	amr_reservation_end(peer);
	amr_queue_pump(peer);
	/* amrdma_reserve() has already said that there is room. */
	if ((peer->ep->in_handler || options->flags & AMRDMA_NONBLOCK) &&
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
	struct amrdma_call_options options;
	struct item item = { .size = size };
	int err;

	err = check_reserved(peer) ?: amr_call_options(&options, user_options, peer->ep);
	if (err)
		return err;
	if (size > peer->reservation.size)
		return -EINVAL;

	item.type = peer->reservation.type;
	err = peer->error;
	if (err)
		finish(peer);
	else if (peer->reservation.in_place &&
		 !(amr_wants_request(&options) && amr_requests_full(peer)))
		err = commit_in_place(peer, &item, &options);
	else
		err = commit_copy(peer, &item, &options);
	return err;
}
