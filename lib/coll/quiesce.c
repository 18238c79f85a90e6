// SPDX-License-Identifier: MIT
/*
 * Telling when a roster has gone quiet, by waves that add up the calls made and run.
 *
 * A rank joins a wave only while it is idle, and only a call can end its
 * idleness. One wave can balance by chance, with a call counted where it ran but
 * not where it was made. If two in a row give the same balanced totals, nothing
 * moved between them, and nothing ever will. Declared work adds to both totals,
 * so that work which passes from one thread to another shows as movement.
 */
#include "coll/coll.h"

static struct quiesce *quiesce_of(struct member *member, enum collective_stream stream)
{
	return &coll_of(member)->quiesces.streams[stream];
}

/*
 * Gives the calls to and from other members, less the library's own, and the units of work in
 * those totals. Returns false if the endpoint is not idle; whatever ends that causes a pass.
 */
static bool member_count_calls(struct member *member, struct totals *totals, uint64_t *work_begun)
{
	struct amrdma_endpoint *ep = member->ep;
	bool idle = true;
	uint64_t work;

	if (ep->pending.live || !list_empty(&ep->blocked) || !list_empty(&ep->table.due))
		return false;
	if (!amr_work_idle(member->mailbox, &work))
		return false;

	*work_begun = work;
	*totals = (struct totals) { work - member->own.made, work - member->own.done };
	for (unsigned int i = 0; i < ep->table.end; i++) {
		struct amrdma_peer *peer = &ep->peers[i];

		if (!peer->roster.member)
			continue;
		idle &= !amr_member_tell_refusals(peer);
		totals->made += peer->batch.calls;
		totals->done += peer->status.consumed;
	}
	return idle;
}

/* A service endpoint joins no wave: its process's first rank speaks for it. */
void amr_service_publish(struct member *member, bool in_pass)
{
	struct service_report *report = &coll_of(member)->quiesces.report;
	struct roster *roster = member->roster;
	struct totals totals;
	uint64_t work;
	bool idle = !in_pass && member_count_calls(member, &totals, &work);

	pthread_mutex_lock(&roster->lock);
	report->busy = !idle;
	if (idle) {
		report->totals = totals;
		report->work_begun = work;
		if (report->awaited)
			amr_wake(roster->locals[0]->mailbox);
		report->awaited = false;
	}
	pthread_mutex_unlock(&roster->lock);
}

/* Returns false if the service endpoint is not idle. It wakes the first rank when it is. */
static bool service_add_totals(struct roster *roster, struct totals *totals)
{
	struct member *service = roster->locals[roster->endpoints];
	struct service_report *report = &coll_of(service)->quiesces.report;
	struct amr_mailbox *mailbox = service->mailbox;
	bool current, idle;

	pthread_mutex_lock(&roster->lock);
	/* Another thread may have declared work on it since its last pass. */
	pthread_mutex_lock(&mailbox->lock);
	current = mailbox->work_begun == report->work_begun;
	pthread_mutex_unlock(&mailbox->lock);
	if (!current && !report->busy)
		amr_wake(mailbox);

	idle = current && !report->busy;
	report->awaited = !idle;
	totals->made += report->totals.made;
	totals->done += report->totals.done;
	pthread_mutex_unlock(&roster->lock);
	return idle;
}

static uint32_t *quiesce_sequence(struct member *member)
{
	return &coll_of(member)->collectives.next_sequence[STREAM_QUIESCE];
}

/* The user is about to learn that a quiesce has ended, with @error. Returns what to say. */
static struct amr_cause quiesce_leave(struct member *member, int error)
{
	struct amrdma_endpoint *ep = member->ep;
	struct amr_cause cause = { .error = error };

	if (!error)
		amr_phase_leave(ep, PHASE_QUIESCE, *quiesce_sequence(member));
	for (unsigned int i = 0; i < ep->table.end && !cause.error; i++) {
		if (ep->peers[i].roster.member)
			cause = amr_outcome_take_unreported(&ep->peers[i]);
	}
	return cause;
}

static void quiesce_end(struct member *member, struct quiesce *quiesce, int error)
{
	struct amrdma_completion *completion = quiesce->completion;

	if (!error && quiesce == quiesce_of(member, STREAM_LEAVE))
		coll_of(member)->quiesces.left = true;
	*quiesce = (struct quiesce) { .error = error };
	if (completion) {
		const struct amr_cause cause = quiesce_leave(member, error);

		amr_completion_release_with(completion, &cause);
	}
}

/* Every rank gets the same totals, so all of them end after the same wave. */
static void quiesce_wave_ended(struct member *member, int error, void *arg)
{
	struct quiesce *quiesce = arg;
	struct totals *wave = &quiesce->wave;

	if (error || (quiesce->has_previous && wave->made == wave->done &&
		      !memcmp(wave, &quiesce->previous, sizeof(*wave)))) {
		quiesce_end(member, quiesce, error);
		return;
	}
	quiesce->previous = *wave;
	quiesce->has_previous = true;
	/* This may be inside a handler, so the next wave waits for the end of a pass. */
	quiesce->wave_due = true;
	amr_wake(member->mailbox);
}

/* At the end of a pass: joins each wave that is due, if this member is idle. */
void amr_quiesces_advance(struct member *member)
{
	for (enum collective_stream stream = STREAM_QUIESCE; stream < STREAMS; stream++) {
		struct quiesce *quiesce = quiesce_of(member, stream);
		const struct contribution own = {
			stream, &quiesce->wave, 2, AMRDMA_UINT64, AMRDMA_SUM, quiesce_wave_ended,
			quiesce,
		};
		uint64_t work;

		if (!quiesce->wave_due || !member_count_calls(member, &quiesce->wave, &work))
			continue;
		if (member == member->roster->locals[0] && member->roster->has_service &&
		    !service_add_totals(member->roster, &quiesce->wave))
			continue;
		quiesce->wave_due = false;
		if (amr_collective_start(member, &own))
			amr_roster_lose(member->roster, member->index, LOSS_UNREACHABLE);
	}
}

void amr_quiesces_fail(struct member *member, int error)
{
	for (enum collective_stream stream = STREAM_QUIESCE; stream < STREAMS; stream++) {
		if (quiesce_of(member, stream)->running)
			quiesce_end(member, quiesce_of(member, stream), error);
	}
}

/* The first wave waits for the end of a pass, when no handler is half counted. */
int amr_quiesce_start(struct member *member, enum collective_stream stream,
		      struct amrdma_completion *completion)
{
	struct quiesce *quiesce = quiesce_of(member, stream);

	if (quiesce->running)
		return -EBUSY;
	*quiesce = (struct quiesce) { .running = true, .wave_due = true, .completion = completion };
	if (completion)
		amr_completion_hold(completion);
	amr_wake(member->mailbox);
	return 0;
}

/* Starts the user's quiesce, or takes up one whose wait ended first. That may be over by now. */
static int quiesce_start_or_resume(struct member *member, struct amrdma_completion *completion)
{
	struct quiesce *quiesce = quiesce_of(member, STREAM_QUIESCE);
	struct quiesces *quiesces = &coll_of(member)->quiesces;

	if (!quiesces->resumable) {
		if (!quiesce->running)
			quiesces->first = *quiesce_sequence(member);
		return amr_quiesce_start(member, STREAM_QUIESCE, completion);
	}
	quiesces->resumable = false;
	if (!completion)
		return 0;
	amr_completion_hold(completion);
	quiesce->completion = completion;
	if (!quiesce->running)
		quiesce_end(member, quiesce, quiesce->error);
	return 0;
}

int amrdma_quiesce_start(struct amrdma_endpoint *ep, struct amrdma_completion *completion)
{
	AMR_GUARD(ep);
	int err = completion ? amr_check_rank(ep) : -EINVAL;

	return err ?: quiesce_start_or_resume(ep->roster.member, completion);
}

static bool quiesce_has_ended(const void *quiesce)
{
	return !((const struct quiesce *)quiesce)->running;
}

int amrdma_quiesce(struct amrdma_endpoint *ep, int timeout_ms)
{
	AMR_GUARD(ep);
	int err = amr_check_may_dispatch(ep) ?: amr_check_rank(ep);
	struct quiesce *quiesce;
	struct amr_cause cause;
	struct member *member;

	if (err)
		return err;
	member = ep->roster.member;
	quiesce = quiesce_of(member, STREAM_QUIESCE);
	err = quiesce_start_or_resume(member, NULL);
	if (err)
		return err;
	amr_phase_wait_begin(ep, PHASE_QUIESCE, quiesce_sequence(member),
			     coll_of(member)->quiesces.first);
	err = amr_collective_await(member, STREAM_QUIESCE, quiesce_has_ended, quiesce,
				   amr_deadline(timeout_ms));
	if (amr_forked(ep))
		return -EBADF;
	amr_phase_wait_end(ep);
	coll_of(member)->quiesces.resumable = err;
	if (err)
		return err;
	cause = quiesce_leave(member, quiesce->error);
	return amr_cause_set(&cause);
}
