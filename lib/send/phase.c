// SPDX-License-Identifier: MIT
/*
 * Keeping a job's phases apart. Ranks leave a collective at different times, so a rank marks its
 * first call to each peer after it has left one. A peer that is still waiting in that collective
 * sets the mark aside, with all that follows it, until its own wait has returned.
 *
 * A mark is a SYNC with more in it, which a library without this file takes for a plain one. So it
 * can go on a flow before anything is known about the other side.
 */
#include "send/pack.h"

/* For a blocking call. @first is the value that *@sequence had before its first collective. */
void amr_phase_wait_begin(struct amrdma_endpoint *ep, enum phase_kind kind,
			  const uint32_t *sequence, uint32_t first)
{
	ep->phase.sequence = sequence;
	ep->phase.first = first;
	ep->phase.kind = kind;
}

void amr_phase_wait_end(struct amrdma_endpoint *ep)
{
	ep->phase.sequence = NULL;
	if (!list_empty(&ep->aside))
		amr_wake(ep->mailbox);
}

/* Whether a SYNC's payload is the mark of a rank that has left what this one still waits in. */
bool amr_phase_is_later(const struct amrdma_endpoint *ep, const void *sync, size_t size)
{
	const struct amr_phase *phase = &ep->phase;
	const struct mark *mark = sync;

	/* No rank can leave until this one has started the last of its collectives. */
	return phase->sequence && size >= sizeof(*mark) && *phase->sequence != phase->first &&
	       le32toh(mark->left[phase->kind]) == *phase->sequence;
}

/* Bars the fast paths, until each peer has had its mark. */
void amr_phase_leave(struct amrdma_endpoint *ep, enum phase_kind kind, uint32_t sequence)
{
	ep->phase.left[kind] = sequence;
	ep->phase.leavings++;
	for (unsigned int i = 0; i < ep->table.end; i++) {
		if (ep->peers[i].roster.member)
			batch_update_limit(&ep->peers[i]);
	}
}

/* Sends the mark, if one is due. It rides with the record that follows. */
int amr_phase_mark(struct amrdma_peer *peer)
{
	struct item item;
	struct mark mark;
	int err;

	if (likely(!amr_mark_due(peer)) || peer->flow.error)
		return 0;
	mark.features = amr_own_features;
	for (int kind = 0; kind < PHASE_KINDS; kind++)
		mark.left[kind] = htole32(peer->ep->phase.left[kind]);
	item = (struct item) {
		.data = (const char *)&mark,
		.type = record_type(KIND_CONTROL, CONTROL_SYNC),
		.size = sizeof(mark),
	};
	err = amr_queue_copy(peer, &item);
	if (err)
		return err;
	peer->marking = (struct amr_marking) { peer->ep->phase.leavings, true };
	amr_queue_pump(peer);
	return 0;
}

void amr_phase_note_status(struct amrdma_peer *peer)
{
	peer->marking.unanswered = false;
}
