// SPDX-License-Identifier: MIT
/*
 * The table of peers, and what keeps a peer's index in use. A peer fails when the kernel first
 * says so, but is announced only after its last calls have run. Its index is freed after that,
 * once neither the user, a library call nor the kernel holds anything of it.
 */
#include "endpoint.h"

void amr_peers_init(struct amrdma_endpoint *ep)
{
	list_init(&ep->table.due);
	list_init(&ep->blocked);
}

struct amrdma_peer *amr_peer_create(struct amrdma_endpoint *ep, uint32_t flow)
{
	struct amrdma_peer *peer = &ep->peers[flow];

	peer->ep = ep;
	/* Other threads compare this with that of a deferred call, in amr_call_lock_flow(). */
	store_release(&peer->handle.serial, ++ep->table.last_serial);
	peer->batch.need_wakeup = &ep->control->need_wakeup;
	list_init(&peer->share.open_node);
	list_init(&peer->queue.held);
	list_init(&peer->queue.items);
	list_init(&peer->aside.runs);
	list_init(&peer->aside.node);
	list_init(&peer->aside.item.node);
	list_init(&peer->room.blocked_node);
	list_init(&peer->operations.list);
	list_init(&peer->status.item.node);
	list_init(&peer->handle.due_node);
	list_init(&peer->rma.semaphores);
	if (flow >= ep->table.end)
		ep->table.end = flow + 1;
	return peer;
}

static bool peer_in_use(const struct amrdma_peer *peer)
{
	return !amr_peer_announced(peer) || peer->handle.kept || peer->handle.pins ||
	       peer->share.held || peer->reservation.data || peer->status.working ||
	       !list_empty(&peer->operations.list);
}

/* Frees the index if nothing holds it any more. */
void amr_peer_release(struct amrdma_peer *peer)
{
	struct amrdma_endpoint *ep = peer->ep;

	if (peer_in_use(peer))
		return;
	if (!ep->table.unreported.error)
		ep->table.unreported = peer->outcome.unreported;
	list_remove(&peer->handle.due_node);
	free(peer->requests.buckets);
	/* No other thread may be replying on this index when it gets a new owner. */
	pthread_mutex_lock(&ep->mailbox->lock);
	amr_command(&ep->device, AMRDMA_CMD_FORGET, amr_flow(peer));
	memset(peer, 0, sizeof(*peer));
	pthread_mutex_unlock(&ep->mailbox->lock);
}

/* Keeps the index across anything that may run a callback, which could disconnect the peer. */
void amr_peer_pin(struct amrdma_peer *peer)
{
	peer->handle.pins++;
}

void amr_peer_unpin(struct amrdma_peer *peer)
{
	peer->handle.pins--;
	amr_peer_release(peer);
}

void amr_peer_set_kept(struct amrdma_peer *peer, bool kept)
{
	peer->handle.kept = kept;
}

void amr_peer_set_awaited(struct amrdma_peer *peer)
{
	peer->handle.awaited = true;
}

/* Has a pass visit the peer. With @due 0, that only sees whether it can end or be freed. */
void amr_peer_schedule(struct amrdma_peer *peer, unsigned int due)
{
	peer->handle.due |= due;
	if (list_empty(&peer->handle.due_node))
		list_append(&peer->ep->table.due, &peer->handle.due_node);
}

bool amr_peer_take_due(struct amrdma_peer *peer, enum peer_due due)
{
	bool was_due = peer->handle.due & due;

	peer->handle.due &= ~due;
	return was_due;
}

/* A peer that @visit schedules again waits for the next round, so that this one ends. */
void amr_peers_visit_due(struct amrdma_endpoint *ep, void (*visit)(struct amrdma_peer *peer))
{
	struct list round;

	list_init(&round);
	list_append_all(&round, &ep->table.due);
	while (!list_empty(&round)) {
		struct amrdma_peer *peer =
			list_owner(round.next, struct amrdma_peer, handle.due_node);

		list_remove(&peer->handle.due_node);
		amr_peer_pin(peer);
		visit(peer);
		if (amr_forked(ep))
			return;
		amr_peer_unpin(peer);
	}
}

/* Asks the kernel about a flow. Other threads pass the mailbox's device, and hold its lock. */
int amr_flow_query(struct amr_device *device, uint32_t flow, struct amrdma_cmd_query *query)
{
	*query = (struct amrdma_cmd_query) { .size = sizeof(*query), .flow = flow };
	return amr_command(device, AMRDMA_CMD_QUERY, (uintptr_t)query);
}

int amrdma_keep(struct amrdma_peer *peer)
{
	int err = amr_check_peer(peer);

	if (!err)
		amr_peer_set_kept(peer, true);
	return err;
}

int amrdma_peer_error(const struct amrdma_peer *peer)
{
	int err = amr_check_peer(peer);

	if (err)
		return err;
	if (peer->flow.error)
		return amr_peer_explain(peer, peer->flow.error);
	return amr_peer_leaving(peer) ? -ENOTCONN : 0;
}

int amrdma_peer_name(const struct amrdma_peer *peer, char *name, size_t size)
{
	int err = name ? amr_check_peer(peer) : -EINVAL;
	struct amrdma_cmd_query query;

	if (err)
		return err;
	return amr_flow_query(&peer->ep->device, amr_flow(peer), &query) ?:
	       amr_format_address(&query.out_addr, name, size);
}

void amrdma_peer_set_data(struct amrdma_peer *peer, void *data)
{
	if (!amr_check_peer(peer))
		peer->handle.user_data = data;
}

void *amrdma_peer_data(const struct amrdma_peer *peer)
{
	return peer ? peer->handle.user_data : NULL;
}
