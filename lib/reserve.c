// SPDX-License-Identifier: MIT
/* Building a payload in place: reserve, fill, commit. */
#include "pack.h"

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
	memset(reservation, 0, sizeof(*reservation));
	amr_update_limit(peer);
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

static void commit_in_place(struct amrdma_peer *peer, uint32_t size, bool flush)
{
	uint32_t tag = peer->reservation.type | size;
	char *place = record_place(peer, tag);

	/* A new size can start a run where the old one did not, or the reverse. */
	if (place != peer->reservation.data)
		memmove(place, peer->reservation.data, size);
	memset(place + size, 0, record_stride(size) - size);
	record_commit(peer, tag);
	peer->calls++;
	amr_reservation_end(peer);
	amr_packed(peer, flush);
	amr_queue_pump(peer);
}

static int commit_buffer(struct amrdma_peer *peer, uint32_t size,
			 const struct amrdma_call_options *options)
{
	char *buffer = peer->reservation.data;
	struct item item = {
		.data = buffer,
		.type = peer->reservation.type,
		.size = size,
		.flush = options->flags & AMRDMA_UNBATCHED,
	};
	int err = 0;

	peer->reservation.data = NULL;
	amr_reservation_end(peer);
	if (!amr_queue_pump(peer) || !amr_pack(peer, &item)) {
		if (peer->ep->in_handler || options->flags & AMRDMA_NONBLOCK)
			err = amr_queue_copy(peer, &item);
		else
			err = amr_send_waiting(peer, &item, amr_deadline(options->timeout_ms));
	}
	free(buffer);
	return err;
}

int amrdma_commit(struct amrdma_peer *peer, size_t size,
		  const struct amrdma_call_options *user_options)
{
	struct amrdma_call_options options;
	int err;

	err = check_reserved(peer) ?: amr_call_options(&options, user_options, peer->ep);
	if (err)
		return err;
	if (size > peer->reservation.size)
		return -EINVAL;

	err = peer->error;
	if (err)
		finish(peer);
	else if (peer->reservation.in_place)
		commit_in_place(peer, size, options.flags & AMRDMA_UNBATCHED);
	else
		err = commit_buffer(peer, size, &options);
	return err;
}
