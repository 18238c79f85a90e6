// SPDX-License-Identifier: MIT
/*
 * Telling when a job has gone quiet, by waves that add up the calls made and run.
 *
 * A rank joins a wave only while it is idle, and only a call can end its
 * idleness. One wave can balance by chance, with a call counted where it ran but
 * not where it was made. If two in a row give the same balanced totals, nothing
 * moved between them, and nothing ever will. Declared work adds to both totals,
 * so that work which passes from one thread to another shows as movement.
 */
#include "job/job.h"

/* Returns false if the endpoint is not idle. Whatever ends that leads to another pass. */
static bool count(struct member *member, struct totals *totals)
{
	struct amrdma_endpoint *ep = member->ep;
	struct shared *shared = member->shared;
	uint64_t work;
	bool idle;

	if (ep->live_requests || !list_empty(&ep->blocked) || !list_empty(&ep->news))
		return false;
	pthread_mutex_lock(&shared->lock);
	work = shared->work_begun;
	shared->wake_when_idle = work != shared->work_ended;
	idle = !shared->wake_when_idle && list_empty(&shared->mail);
	pthread_mutex_unlock(&shared->lock);
	if (!idle)
		return false;

	member->work_counted = work;
	*totals = (struct totals) { work - member->own.made, work - member->own.done };
	for (unsigned int i = 0; i < ep->peer_end; i++) {
		if (ep->peers[i].member) {
			totals->made += ep->peers[i].calls;
			totals->done += ep->peers[i].consumed;
		}
	}
	return true;
}

/* A service endpoint joins no wave: its process's first rank speaks for it. */
void amr_service_publish(struct member *member, bool in_pass)
{
	struct amrdma_job *job = member->job;
	struct totals totals;
	bool idle = !in_pass && count(member, &totals);

	pthread_mutex_lock(&job->lock);
	job->service_busy = !idle;
	if (idle) {
		job->service_totals = totals;
		job->service_work = member->work_counted;
		if (job->service_awaited)
			amr_wake(job->members[0].shared);
		job->service_awaited = false;
	}
	pthread_mutex_unlock(&job->lock);
}

static bool add_service(struct amrdma_job *job, struct totals *totals)
{
	struct shared *shared = job->members[job->endpoints].shared;
	bool current, idle;

	pthread_mutex_lock(&job->lock);
	/* Another thread may have declared work on it since its last pass. */
	pthread_mutex_lock(&shared->lock);
	current = shared->work_begun == job->service_work;
	pthread_mutex_unlock(&shared->lock);
	if (!current && !job->service_busy)
		amr_wake(shared);

	idle = current && !job->service_busy;
	job->service_awaited = !idle;
	totals->made += job->service_totals.made;
	totals->done += job->service_totals.done;
	pthread_mutex_unlock(&job->lock);
	return idle;
}

static void end(struct member *member, struct quiesce *quiesce, int error)
{
	struct amrdma_completion *completion = quiesce->completion;

	member->left |= !error && quiesce == &member->quiesces[STREAM_LEAVE];
	*quiesce = (struct quiesce) { .error = error };
	if (completion)
		amr_completion_release(completion, error);
}

static void wave_ended(struct member *member, int error, void *arg)
{
	struct quiesce *quiesce = arg;
	struct totals *wave = &quiesce->wave;

	if (error || (quiesce->has_previous && wave->made == wave->done &&
		      !memcmp(wave, &quiesce->previous, sizeof(*wave)))) {
		end(member, quiesce, error);
		return;
	}
	quiesce->previous = *wave;
	quiesce->has_previous = true;
	quiesce->wave_due = true;
	amr_wake(member->shared);
}

void amr_quiesce_tend(struct member *member)
{
	for (enum collective_stream stream = STREAM_QUIESCE; stream < STREAMS; stream++) {
		struct quiesce *quiesce = &member->quiesces[stream];
		const struct contribution own = {
			stream, &quiesce->wave, 2, AMRDMA_UINT64, AMRDMA_SUM, wave_ended, quiesce,
		};

		if (!quiesce->wave_due || !count(member, &quiesce->wave))
			continue;
		if (member == member->job->members && member->job->has_service &&
		    !add_service(member->job, &quiesce->wave))
			continue;
		quiesce->wave_due = false;
		if (amr_collective_start(member, &own))
			amr_job_lose(member->job, member->index, LOSS_UNREACHABLE);
	}
}

void amr_quiesces_fail(struct member *member, int error)
{
	for (enum collective_stream stream = STREAM_QUIESCE; stream < STREAMS; stream++) {
		if (member->quiesces[stream].running)
			end(member, &member->quiesces[stream], error);
	}
}

/* The first wave waits for the end of a pass, when no handler is half counted. */
int amr_quiesce_start(struct member *member, enum collective_stream stream, struct amrdma_completion *completion)
{
	struct quiesce *quiesce = &member->quiesces[stream];

	if (quiesce->running)
		return -EBUSY;
	*quiesce = (struct quiesce) { .running = true, .wave_due = true, .completion = completion };
	if (completion)
		amr_completion_hold(completion);
	amr_wake(member->shared);
	return 0;
}

int amrdma_quiesce_start(struct amrdma_endpoint *ep, struct amrdma_completion *completion)
{
	if (!completion)
		return -EINVAL;
	return amr_check_rank(ep) ?: amr_quiesce_start(ep->member, STREAM_QUIESCE, completion);
}

static bool ended(const void *quiesce)
{
	return !((const struct quiesce *)quiesce)->running;
}

int amrdma_quiesce(struct amrdma_endpoint *ep, int timeout_ms)
{
	struct quiesce *quiesce;
	int err;

	err = amr_check_may_dispatch(ep) ?: amr_check_rank(ep) ?:
	      amr_quiesce_start(ep->member, STREAM_QUIESCE, NULL);
	if (err)
		return err;
	quiesce = &ep->member->quiesces[STREAM_QUIESCE];
	return amr_await(ep, ended, quiesce, amr_deadline(timeout_ms)) ?: quiesce->error;
}
