// SPDX-License-Identifier: MIT
/*
 * Telling a caller how far its calls have got: when it asks with a SYNC, and when one is
 * refused. A status vouches for every call that it counts, so it waits while any is working.
 */
#include "endpoint.h"

/*
 * A newer status replaces one that is still queued, so none is ever refused.
 * It goes to the back, behind the calls that the handlers so far have made.
 */
static void status_send(struct amrdma_peer *peer)
{
	struct amr_status *status = &peer->status;
	struct item *item = &status->item;

	status->due = status->working;
	if (peer->flow.error || status->due)
		return;
	if (!list_empty(&item->node))
		amr_queue_remove(peer, item);
	status->record.counts.consumed = htole64(status->consumed);
	status->record.counts.refused = htole64(status->refused);
	status->record.features = amr_own_features;
	*item = (struct item) {
		.data = (const char *)&status->record,
		.type = record_type(KIND_CONTROL, CONTROL_STATUS),
		.size = peer->features.wanted ? sizeof(status->record) : sizeof(struct status),
		.owner = ITEM_BORROWED,
		.flush = true,
	};
	amr_queue_add(peer, item);
	amr_queue_pump(peer);
}

/* For @count plain calls to @id, which have no reply to carry an error. */
void amr_status_refuse(struct amrdma_peer *peer, uint32_t id, uint64_t count, enum refusal why)
{
	peer->status.refused += count;
	peer->status.record.counts.id = htole32(id);
	peer->status.record.counts.refusal = htole32(why);
	status_send(peer);
}

void amr_status_take_sync(struct amrdma_peer *peer, const void *data, size_t size)
{
	amr_features_take_sync(peer, data, size);
	status_send(peer);
}

/* Returns false if the status makes no sense. It may run on_error, so that comes last. */
bool amr_status_take(struct amrdma_peer *peer, const void *data, size_t size)
{
	const struct status *status = data;

	if (size < sizeof(*status))
		return false;
	amr_features_take_status(peer, status + 1, size - sizeof(*status));
	amr_phase_note_status(peer);
	return amr_outcome_note_status(peer, status);
}

/* One of the peer's calls goes on after dispatch has left it. */
void amr_peer_work_begin(struct amrdma_peer *peer)
{
	peer->status.working++;
}

void amr_peer_work_end(struct amrdma_peer *peer)
{
	if (--peer->status.working)
		return;
	if (peer->status.due)
		status_send(peer);
	/* Its disconnection or its announcement was waiting for this. */
	if (amr_peer_leaving(peer) || amr_peer_ended(peer)) {
		amr_peer_schedule(peer, 0);
		amr_pass_set_due(peer->ep, true);
	}
}
