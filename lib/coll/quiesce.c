// SPDX-License-Identifier: MIT
/*
 * Telling when a team has gone quiet, by waves that add up the calls made and run.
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
	uint64_t work;

	if (ep->pending.live || !list_empty(&ep->blocked) || !list_empty(&ep->table.due))
		return false;
	if (!amr_work_idle(member->mailbox, &work))
		return false;

	*work_begun = work;
	*totals = (struct totals) { work - member->own.made, work - member->own.done };
	for (unsigned int i = 0; i < ep->table.end; i++) {
		if (ep->peers[i].team.member) {
			totals->made += ep->peers[i].batch.calls;
			totals->done += ep->peers[i].status.consumed;
		}
	}
	return true;
}

/* A service endpoint joins no wave: its process's first rank speaks for it. */
void amr_service_publish(struct member *member, bool in_pass)
{
	struct service_report *report = &coll_of(member)->quiesces.report;
	struct team *team = member->team;
	struct totals totals;
	uint64_t work;
	bool idle = !in_pass && member_count_calls(member, &totals, &work);

	pthread_mutex_lock(&team->lock);
	report->busy = !idle;
	if (idle) {
		report->totals = totals;
		report->work_begun = work;
		if (report->awaited)
			amr_wake(team->locals[0]->mailbox);
		report->awaited = false;
	}
	pthread_mutex_unlock(&team->lock);
}

/* Returns false if the service endpoint is not idle. It wakes the first rank when it is. */
static bool service_add_totals(struct team *team, struct totals *totals)
{
	struct member *service = team->locals[team->endpoints];
	struct service_report *report = &coll_of(service)->quiesces.report;
	struct amr_mailbox *mailbox = service->mailbox;
	bool current, idle;

	pthread_mutex_lock(&team->lock);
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
	pthread_mutex_unlock(&team->lock);
	return idle;
}

static void quiesce_end(struct member *member, struct quiesce *quiesce, int error)
{
	struct amrdma_completion *completion = quiesce->completion;

	if (!error && quiesce == quiesce_of(member, STREAM_LEAVE))
		coll_of(member)->quiesces.left = true;
	*quiesce = (struct quiesce) { .error = error };
	if (completion)
		amr_completion_release(completion, error);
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
		if (member == member->team->locals[0] && member->team->has_service &&
		    !service_add_totals(member->team, &quiesce->wave))
			continue;
		quiesce->wave_due = false;
		if (amr_collective_start(member, &own))
			amr_team_lose(member->team, member->index, LOSS_UNREACHABLE);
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

int amrdma_quiesce_start(struct amrdma_endpoint *ep, struct amrdma_completion *completion)
{
	int err = completion ? amr_check_rank(ep) : -EINVAL;

	if (err)
		return err;
	return amr_quiesce_start(ep->team.member, STREAM_QUIESCE, completion);
}

static bool quiesce_has_ended(const void *quiesce)
{
	return !((const struct quiesce *)quiesce)->running;
}

int amrdma_quiesce(struct amrdma_endpoint *ep, int timeout_ms)
{
	struct quiesce *quiesce;
	int err;

	err = amr_check_may_dispatch(ep);
	if (!err)
		err = amr_check_rank(ep);
	if (!err)
		err = amr_quiesce_start(ep->team.member, STREAM_QUIESCE, NULL);
	if (err)
		return err;
	quiesce = quiesce_of(ep->team.member, STREAM_QUIESCE);
	err = amr_await(ep, quiesce_has_ended, quiesce, amr_deadline(timeout_ms));
	return err ?: quiesce->error;
}
