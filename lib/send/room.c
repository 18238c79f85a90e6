// SPDX-License-Identifier: MIT
/*
 * Refusing for lack of room. Whoever is refused is remembered, with what it lacked, and
 * on_room runs once there is some of that again. So a refused sender need never poll for room.
 */
#include "endpoint.h"

/* Has each pass offer room to the peer, until it needs no more. */
void amr_room_block(struct amrdma_peer *peer)
{
	if (list_empty(&peer->room.blocked_node))
		list_append(&peer->ep->blocked, &peer->room.blocked_node);
}

/* For a flow that will send nothing more. */
void amr_room_unblock(struct amrdma_peer *peer)
{
	amr_room_forget(peer, ROOM_SLOT);
	list_remove(&peer->room.blocked_node);
}

void amr_room_want(struct amrdma_peer *peer, enum room what)
{
	peer->room.wanted |= what;
}

void amr_room_forget(struct amrdma_peer *peer, enum room what)
{
	peer->room.wanted &= ~what;
}

static const char *limit_text(const struct amrdma_peer *peer, enum room what, bool queues)
{
	if (what == ROOM_BROADCAST)
		return "64 broadcasts, or 16 MiB of them, are unfinished";
	if (what == ROOM_REQUEST && amr_requests_full(peer))
		return "max_results results are outstanding from this peer";
	if (what == ROOM_REQUEST)
		return "1024 bulk calls to this peer await their replies";
	return queues ? "the queue for this peer has reached queue_size" : "no room to send now";
}

static const char *remedy_text(const struct amrdma_endpoint *ep, enum room what, bool queues)
{
	if (!queues)
		return "poll or wait, then try again";
	if (!ep->in_handler)
		return "poll or wait until on_room runs, then try again";
	if (amr_send_is_elastic(ep))
		return "the peer's library is too old for AMRDMA_ELASTIC to lift that limit";
	if (what == ROOM_SLOT)
		return "open the endpoint with AMRDMA_ELASTIC, or go on from the on_room callback";
	return "open the endpoint with AMRDMA_ELASTIC, since waiting for on_room can deadlock";
}

/* Returns the error for a send with @flags that may not wait, and that lacks @what. */
int amr_room_refuse(struct amrdma_peer *peer, enum room what, unsigned int flags)
{
	bool queues = amr_send_queues(peer->ep, flags);
	const struct amr_cause cause = {
		.error = queues ? -ENOBUFS : -EAGAIN,
		.rank = what == ROOM_BROADCAST ? 0 : peer->roster.caller_rank,
		.fate = FATE_NOT_RUN,
		.text = limit_text(peer, what, queues),
		.remedy = remedy_text(peer->ep, what, queues),
	};

	amr_room_want(peer, what);
	/* Any peer may give a slot back. The other kinds are announced by whoever frees them. */
	if (what == ROOM_SLOT)
		amr_room_block(peer);
	return amr_cause_set(&cause);
}

/* There is some of @what again. */
void amr_room_announce(struct amrdma_peer *peer, enum room what)
{
	if (likely(!(peer->room.wanted & what)))
		return;
	amr_room_forget(peer, what);
	amr_peer_schedule(peer, DUE_ROOM);
}

/*
 * Calls @take for each blocked peer. That returns whether the peer needs no more. Peers that
 * got slots go to the back, so that none starves when slots are few.
 */
void amr_room_offer(struct amrdma_endpoint *ep, bool (*take)(struct amrdma_peer *peer))
{
	struct list *node = ep->blocked.next;
	struct list served;

	list_init(&served);
	while (node != &ep->blocked) {
		struct amrdma_peer *peer = list_owner(node, struct amrdma_peer, room.blocked_node);
		uint32_t held = peer->share.held;

		node = node->next;
		if (take(peer))
			list_remove(&peer->room.blocked_node);
		else if (peer->share.held != held)
			list_append(&served, &peer->room.blocked_node);
	}
	list_append_all(&ep->blocked, &served);
}
