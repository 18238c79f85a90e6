// SPDX-License-Identifier: MIT
/*
 * The life of a peer. It fails when the kernel first says so, but is announced
 * only after its last calls have run, and its index is freed after that, once
 * neither the user nor the kernel holds anything of it.
 */
#include "internal.h"

struct amrdma_peer *amr_peer_create(struct amrdma_endpoint *ep, uint32_t flow)
{
	struct amrdma_peer *peer = &ep->peers[flow];

	peer->ep = ep;
	store_release(&peer->serial, ++ep->last_serial);
	peer->need_wakeup = &ep->control->need_wakeup;
	list_init(&peer->open_node);
	list_init(&peer->queue);
	list_init(&peer->blocked_node);
	list_init(&peer->news_node);
	list_init(&peer->operations);
	list_init(&peer->semaphores);
	list_init(&peer->status_item.node);
	if (flow >= ep->peer_end)
		ep->peer_end = flow + 1;
	return peer;
}

void amr_peer_has_news(struct amrdma_peer *peer)
{
	if (list_empty(&peer->news_node))
		list_append(&peer->ep->news, &peer->news_node);
}

void amr_peer_fail(struct amrdma_peer *peer, int error)
{
	if (peer->error)
		return;
	peer->error = error;
	peer->ep->failing++;
	amr_queue_drop(peer);
	amr_update_limit(peer);
}

/* Only records the event: this runs inside sends too, where callbacks must not. */
void amr_peer_event(struct amrdma_endpoint *ep, const struct amrdma_event *event)
{
	struct amrdma_peer *peer = &ep->peers[event->index];

	switch (event->type) {
	case AMRDMA_EVENT_ARRIVED:
		amr_peer_create(ep, event->index);
		peer->connected = true;
		peer->arrival_due = true;
		amr_peer_has_news(peer);
		break;
	case AMRDMA_EVENT_CONNECTED:
		peer->connected = true;
		break;
	case AMRDMA_EVENT_ENDED:
		peer->ended = true;
		peer->end_error = -event->error;
		peer->end_note = event->value;
		peer->end_position = load_acquire(&ep->control->recv_tail);
		amr_peer_fail(peer, peer->end_error ?: -EPIPE);
		/* It may have begun to close, and then been cut short. */
		if (peer->end_error && !peer->rejected)
			peer->error = peer->end_error;
		amr_peer_has_news(peer);
		break;
	default:
		break;
	}
}

/* The note tells the peer exactly how many of its calls were consumed. */
void amr_peer_disconnect_now(struct amrdma_peer *peer)
{
	struct amrdma_cmd_disconnect cmd = {
		.size = sizeof(cmd),
		.flow = amr_flow(peer),
		.note = peer->consumed,
	};

	if (peer->disconnected || peer->ended)
		return;
	if (!list_empty(&peer->queue) || peer->rejected)
		cmd.flags = AMRDMA_DISCONNECT_CUT;
	amr_queue_drop(peer);
	amr_flush(peer);
	amr_command(&peer->ep->door, AMRDMA_CMD_DISCONNECT, (uintptr_t)&cmd);
	peer->disconnected = true;
}

/* Disconnects once the queue has drained, and the count of calls run is final. */
void amr_peer_leave(struct amrdma_peer *peer)
{
	struct cursor *cursor = &peer->ep->cursor;

	peer->leaving = true;
	amr_update_limit(peer);
	if (peer->ep->in_handler && cursor->entry && cursor->call.peer == peer) {
		cursor->stop = NULL;
		amr_peer_has_news(peer);
	} else if (amr_queue_pump(peer) && !peer->working) {
		amr_peer_disconnect_now(peer);
	}
}

/* Cuts the flow short, for a fault that this side found. */
void amr_peer_reject(struct amrdma_peer *peer, int error)
{
	amr_peer_fail(peer, error);
	peer->error = error;
	peer->rejected = true;
	amr_peer_leave(peer);
}

/* Frees the index if nothing holds it any more. */
void amr_peer_release(struct amrdma_peer *peer)
{
	struct amrdma_endpoint *ep = peer->ep;

	if (!peer->announced || peer->kept || peer->pins || peer->held || peer->reservation.data ||
	    peer->working || !list_empty(&peer->operations))
		return;
	ep->unreported = ep->unreported ?: peer->unreported;
	list_remove(&peer->news_node);
	free(peer->requests.buckets);
	/* No other thread may be answering on this index when it gets a new owner. */
	pthread_mutex_lock(&ep->shared->lock);
	amr_command(&ep->door, AMRDMA_CMD_FORGET, amr_flow(peer));
	memset(peer, 0, sizeof(*peer));
	pthread_mutex_unlock(&ep->shared->lock);
}

void amr_peer_unpin(struct amrdma_peer *peer)
{
	peer->pins--;
	amr_peer_release(peer);
}

/* One of its calls goes on after dispatch has left it. */
void amr_peer_work_begin(struct amrdma_peer *peer)
{
	peer->working++;
}

void amr_peer_work_end(struct amrdma_peer *peer)
{
	if (--peer->working)
		return;
	if (peer->status_due)
		amr_status_send(peer);
	if (peer->leaving || peer->ended) {
		amr_peer_has_news(peer);
		peer->ep->pass_due = true;
	}
}

void amr_report(const struct amrdma_error *error)
{
	struct amrdma_peer *peer = error->peer;
	const struct amrdma_options *options = &peer->ep->options;

	peer->ep->had_news = true;
	if (options->on_error)
		options->on_error(error, options->arg);
	else if (error->not_run || error->unknown)
		peer->unreported = peer->unreported ?: error->error;
}

static void tell(struct amrdma_peer *peer, enum amrdma_peer_event event)
{
	const struct amrdma_options *options = &peer->ep->options;

	peer->ep->had_news = true;
	if (options->on_peer)
		options->on_peer(peer, event, options->arg);
}

/* Fails the peer's requests, and counts the calls that have nobody else to tell. */
static void count_losses(struct amrdma_peer *peer, struct amrdma_error *error)
{
	uint64_t known, maybe;

	if (peer->end_error == -EPIPE && peer->end_note >= peer->confirmed &&
	    peer->end_note <= peer->calls) {
		peer->confirmed = peer->end_note;
		known = peer->confirmed;
		maybe = known;
	} else {
		known = MAX(peer->confirmed, peer->answered);
		/* After a disconnect from this side, accepted is as much as anyone asks. */
		if (!peer->end_error)
			known = MAX(known, peer->accepted);
		maybe = MAX(known, peer->maybe_sent);
	}
	error->unknown = maybe - known;
	error->not_run = peer->calls + peer->dropped - maybe;
	error->unknown += peer->operations_unknown;
	error->not_run += peer->operations_not_run;
	amr_requests_fail(peer, error, known, maybe);
}

static void announce_end(struct amrdma_peer *peer)
{
	struct amrdma_error error = { .peer = peer };
	bool failed = peer->rejected || (!peer->leaving && peer->error != -EPIPE);

	peer->announced = true;
	peer->ep->failing--;
	amr_assembly_drop(peer->ep, &peer->assembly);
	amr_assembly_drop(peer->ep, &peer->aside_assembly);
	if (peer->awaited && !peer->connected)
		return;
	if (peer->member)
		amr_member_peer_ended(peer);
	amr_semaphores_end(peer, peer->error);
	error.error = peer->error;
	count_losses(peer, &error);
	if (!peer->ep)
		return;
	if (failed || error.not_run || error.unknown)
		amr_report(&error);
	if (peer->ep && (failed || !peer->leaving))
		tell(peer, failed ? AMRDMA_PEER_FAILED : AMRDMA_PEER_CLOSED);
}

/* After each callback, a child of fork() finds peer->ep and every flag zero. */
static void tend(struct amrdma_peer *peer)
{
	struct amrdma_endpoint *ep = peer->ep;

	if (peer->arrival_due) {
		peer->arrival_due = false;
		tell(peer, AMRDMA_PEER_ARRIVED);
	}
	if (peer->flush_due) {
		peer->flush_due = false;
		amr_flush(peer);
	}
	if (peer->room_due) {
		peer->room_due = false;
		ep->had_news = true;
		if (ep->options.on_room && !amrdma_peer_error(peer))
			ep->options.on_room(peer, ep->options.arg);
	}
	if (peer->leaving && list_empty(&peer->queue) && !peer->working)
		amr_peer_disconnect_now(peer);
	/* "Closed" says that its calls have run. A failure is announced without waiting. */
	if (!peer->ended || peer->announced || (peer->working && peer->error == -EPIPE))
		return;
	if ((int32_t)(ep->cursor.head - peer->end_position) >= 0)
		announce_end(peer);
	else
		amr_peer_has_news(peer);
}

/* Runs the callbacks that are due. News that they cause waits for the next round. */
void amr_peers_tend(struct amrdma_endpoint *ep)
{
	struct list round;

	list_init(&round);
	list_append_all(&round, &ep->news);
	while (!list_empty(&round)) {
		struct amrdma_peer *peer = list_owner(round.next, struct amrdma_peer, news_node);

		list_remove(&peer->news_node);
		peer->pins++;
		tend(peer);
		if (!ep->control)
			return;
		amr_peer_unpin(peer);
	}
}

int amrdma_disconnect(struct amrdma_peer *peer)
{
	int err = amr_check_peer(peer);

	if (err)
		return err;
	if (peer->member)
		return -EINVAL;
	peer->kept = false;
	amr_reservation_end(peer);
	amr_peer_leave(peer);
	amr_peer_release(peer);
	return 0;
}

int amrdma_keep(struct amrdma_peer *peer)
{
	int err = amr_check_peer(peer);

	if (!err)
		peer->kept = true;
	return err;
}

int amrdma_peer_error(const struct amrdma_peer *peer)
{
	return amr_check_peer(peer) ?: peer->error ?: peer->leaving ? -ENOTCONN : 0;
}

int amrdma_peer_name(const struct amrdma_peer *peer, char *name, size_t size)
{
	struct amrdma_cmd_query cmd = { .size = sizeof(cmd) };
	int err = name ? amr_check_peer(peer) : -EINVAL;

	if (err)
		return err;
	cmd.flow = amr_flow(peer);
	return amr_command(&peer->ep->door, AMRDMA_CMD_QUERY, (uintptr_t)&cmd) ?:
	       amr_format_address(&cmd.out_addr, name, size);
}

void amrdma_peer_set_data(struct amrdma_peer *peer, void *data)
{
	if (!amr_check_peer(peer))
		peer->user_data = data;
}

void *amrdma_peer_data(const struct amrdma_peer *peer)
{
	return peer ? peer->user_data : NULL;
}
