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

/* Returns the error for a send with @flags that may not wait, and that lacks @what. */
int amr_room_refuse(struct amrdma_peer *peer, enum room what, unsigned int flags)
{
	amr_room_want(peer, what);
	/* Any peer may give a slot back. The other kinds are announced by whoever frees them. */
	if (what == ROOM_SLOT)
		amr_room_block(peer);
	return amr_send_queues(peer->ep, flags) ? -ENOBUFS : -EAGAIN;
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
