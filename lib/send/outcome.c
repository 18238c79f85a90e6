// SPDX-License-Identifier: MIT
/*
 * What became of the calls to a peer. Calls run in order, so a few counts tell, for each one,
 * whether it ran, did not run, or may have. No loss goes unreported, and "did not run" is
 * said only when it is certain.
 */
#include "endpoint.h"

/* The error for a call that certainly did not run, or that may have, when @cause ends its flow. */
int amr_outcome_error(const struct amrdma_peer *peer, int cause, bool not_run)
{
	if (cause == -EOWNERDEAD || cause == -ECANCELED)
		return cause;
	if (amr_peer_leaving(peer) && !peer->flow.rejected)
		return -ECANCELED;
	if (cause == -EPIPE)
		return not_run ? cause : -ECONNABORTED;
	return not_run && peer->flow.connected ? -ECOMM : cause;
}

/* Only in a pass or at the end of a close, since it runs on_error. */
void amr_outcome_report(const struct amrdma_error *error, const struct amr_cause *cause)
{
	struct amrdma_peer *peer = error->peer;
	const struct amrdma_options *options = &peer->ep->options;

	peer->ep->notified = true;
	amr_cause_set(cause);
	if (options->on_error)
		options->on_error(error, options->arg);
	else if ((error->not_run || error->unknown) && !peer->outcome.unreported.error)
		peer->outcome.unreported = *cause;
}

/* For whoever will now tell the user. The error may be 0. */
struct amr_cause amr_outcome_take_unreported(struct amrdma_peer *peer)
{
	struct amr_cause cause = peer->outcome.unreported;

	peer->outcome.unreported.error = 0;
	return cause;
}

void amr_outcome_note_maybe_sent(struct amrdma_peer *peer, uint64_t calls)
{
	peer->outcome.maybe_sent = max(peer->outcome.maybe_sent, calls);
}

void amr_outcome_note_accepted(struct amrdma_peer *peer, uint64_t calls)
{
	if (calls <= peer->outcome.accepted)
		return;
	peer->ep->control->calls_sent += calls - peer->outcome.accepted;
	peer->outcome.accepted = calls;
}

/* A slot has come back that held the peer's calls up to @calls. */
void amr_outcome_note_slot(struct amrdma_peer *peer, uint64_t calls,
			   const struct amrdma_event *event)
{
	if (!(event->flags & AMRDMA_EVENT_UNSENT))
		amr_outcome_note_maybe_sent(peer, calls);
	if (!event->error)
		amr_outcome_note_accepted(peer, calls);
}

/* Keeps the first error for the next amrdma_sync(). */
void amr_outcome_note_error(struct amrdma_peer *peer, const struct amr_cause *cause)
{
	if (!peer->outcome.for_sync.error)
		peer->outcome.for_sync = *cause;
}

/* Reports any new refusals. Returns false if the counts go back, or beyond the calls made. */
bool amr_outcome_note_status(struct amrdma_peer *peer, const struct status *status)
{
	uint64_t consumed = le64toh(status->consumed), refused = le64toh(status->refused);
	struct amr_outcome *outcome = &peer->outcome;
	struct amrdma_error error = { .peer = peer };
	struct amr_cause cause;

	if (consumed < outcome->confirmed || consumed > peer->batch.calls ||
	    refused - outcome->refused > consumed - outcome->confirmed)
		return false;
	outcome->confirmed = consumed;
	if (refused == outcome->refused)
		return true;

	error.error = le32toh(status->refusal) == REFUSED_NO_MEMORY ? -ENOMEM : -ENOSYS;
	error.id = le32toh(status->id);
	error.not_run = refused - outcome->refused;
	outcome->refused = refused;
	cause = amr_peer_cause(peer, error.error, FATE_NOT_RUN);
	cause.handler = amr_cause_handler(error.id);
	amr_outcome_note_error(peer, &cause);
	amr_outcome_report(&error, &cause);
	return true;
}

/* For one that has nobody else to tell. The announcement of the peer's end will count it. */
void amr_outcome_note_lost_operation(struct amrdma_peer *peer, bool not_run)
{
	peer->outcome.operations_not_run += not_run;
	peer->outcome.operations_unknown += !not_run;
}

/* amrdma_sync() is returning @result. If that is an error, amrdma_close() need not repeat it. */
void amr_outcome_note_sync(struct amrdma_peer *peer, int result)
{
	peer->outcome.for_sync.error = 0;
	if (result)
		peer->outcome.unreported.error = 0;
}

/* For a flow that has ended: counts in @error all that was lost with it, requests included. */
struct amr_bounds amr_outcome_count_losses(struct amrdma_peer *peer, struct amrdma_error *error)
{
	struct amr_outcome *outcome = &peer->outcome;
	const struct amr_flow *flow = &peer->flow;
	uint64_t known, maybe;

	if (flow->end_error == -EPIPE && flow->end_note >= outcome->confirmed &&
	    flow->end_note <= peer->batch.calls) {
		/* The peer closed in good order, and its note says exactly how many ran. */
		outcome->confirmed = flow->end_note;
		known = outcome->confirmed;
		maybe = known;
	} else {
		known = max(outcome->confirmed, peer->requests.replied);
		/* After a disconnect from this side, accepted is as much as anyone asks. */
		if (!flow->end_error || flow->end_error == -ETIMEDOUT)
			known = max(known, outcome->accepted);
		maybe = max(known, outcome->maybe_sent);
	}
	error->unknown = maybe - known + outcome->operations_unknown;
	error->not_run = peer->batch.calls + peer->queue.dropped - maybe +
			 outcome->operations_not_run;
	return (struct amr_bounds) { known, maybe };
}
