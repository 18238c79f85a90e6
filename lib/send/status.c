// SPDX-License-Identifier: MIT
/* Telling a caller how far its calls have got, and amrdma_sync(), which asks. */
#include "internal.h"

/*
 * A newer status replaces one that is still queued, so none is ever refused.
 * It goes to the back, behind the calls that the handlers so far have made.
 */
void amr_status_send(struct amrdma_peer *peer)
{
	struct item *item = &peer->status_item;

	/* It would vouch for calls that workers have not finished. */
	peer->status_due = peer->working;
	if (peer->error || peer->status_due)
		return;
	if (!list_empty(&item->node))
		amr_queue_remove(peer, item);
	peer->status.consumed = htole64(peer->consumed);
	peer->status.refused = htole64(peer->refused_here);
	*item = (struct item) {
		.data = (const char *)&peer->status,
		.type = record_type(KIND_CONTROL, CONTROL_STATUS),
		.size = sizeof(peer->status),
		.owner = ITEM_BORROWED,
		.flush = true,
	};
	amr_queue_add(peer, item);
	amr_queue_pump(peer);
}

void amr_status_refuse(struct amrdma_peer *peer, uint32_t id, uint64_t count, enum refusal why)
{
	peer->refused_here += count;
	peer->status.id = htole32(id);
	peer->status.refusal = htole32(why);
	amr_status_send(peer);
}

/* Returns false if the status makes no sense. */
bool amr_status_receive(struct amrdma_peer *peer, const void *data, size_t size)
{
	struct amrdma_error error = { .peer = peer };
	const struct status *status = data;
	uint64_t consumed, refused;

	if (size < sizeof(*status))
		return false;
	consumed = le64toh(status->consumed);
	refused = le64toh(status->refused);
	if (consumed < peer->confirmed || consumed > peer->calls ||
	    refused - peer->refused_there > consumed - peer->confirmed)
		return false;
	peer->confirmed = consumed;
	if (refused == peer->refused_there)
		return true;

	error.error = le32toh(status->refusal) == REFUSED_NO_MEMORY ? -ENOMEM : -ENOSYS;
	error.id = le32toh(status->id);
	error.not_run = refused - peer->refused_there;
	peer->refused_there = refused;
	peer->sync_error = peer->sync_error ?: error.error;
	amr_report(&error);
	return true;
}

struct sync {
	const struct amrdma_peer *peer;
	uint64_t calls;
	uint64_t last_operation;
};

static bool confirmed(const struct sync *sync)
{
	return sync->peer->connected && sync->peer->confirmed >= sync->calls;
}

/* Waits for the announcement, not just the failure: the peer's last word may confirm. */
static bool settled(const void *arg)
{
	const struct sync *sync = arg;

	if (!sync->peer->ep || sync->peer->leaving)
		return true;
	return amr_operations_ended(sync->peer, sync->last_operation) &&
	       (sync->peer->announced || (confirmed(sync) && !sync->peer->error));
}

static int ask_and_wait(struct amrdma_peer *peer, const struct sync *sync, int64_t deadline)
{
	struct item item = { .type = record_type(KIND_CONTROL, CONTROL_SYNC), .flush = true };
	struct amrdma_endpoint *ep = peer->ep;
	int err = amr_ready_to_send(peer);

	if (!err && peer->confirmed < sync->calls &&
	    (!list_empty(&peer->queue) || !amr_pack(peer, &item)))
		err = amr_send_waiting(peer, &item, deadline);
	if (err && !peer->error)
		return err;
	err = amr_await(ep, settled, sync, deadline);
	if (err)
		return err;

	/* A peer that ran everything and then closed has done what was asked. */
	if (!confirmed(sync) || (peer->error && peer->error != -EPIPE))
		err = amrdma_peer_error(peer);
	else
		err = peer->sync_error;
	peer->sync_error = 0;
	if (err)
		peer->unreported = 0;
	return err;
}

int amrdma_sync(struct amrdma_peer *peer, int timeout_ms)
{
	struct sync sync = { .peer = peer };
	int err = amr_check_peer(peer);

	if (err)
		return err;
	if (peer->ep->in_handler)
		return -EDEADLK;
	sync.calls = peer->calls + peer->queued_calls + peer->dropped;
	sync.last_operation = peer->last_operation;
	peer->pins++;
	err = ask_and_wait(peer, &sync, amr_deadline(timeout_ms));
	if (peer->ep)
		amr_peer_unpin(peer);
	return err;
}
