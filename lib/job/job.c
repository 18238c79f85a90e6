// SPDX-License-Identifier: MIT
/*
 * Joining and leaving a job. Leaving is a quiesce of its own: no endpoint closes until every rank
 * has begun to leave and no call is left to run, so a close is never mistaken for a loss.
 */
#include <poll.h>

#include "job/job.h"

#define JOIN_TIMEOUT_MS	60000
#define ENDPOINTS_MAX	4096

static struct amrdma_endpoint *job_endpoint(const struct amrdma_job *job, int local)
{
	return job->members[local].coll.member.ep;
}

/* Takes a job at any stage of joining. Returns the first error of closing. */
int amr_job_destroy(struct amrdma_job *job)
{
	struct roster *roster = &job->roster;
	int err = 0;

	if (amrdma_job_service(job))
		amrdma_service_stop(amrdma_job_service(job));
	for (int i = 0; i < roster_local_count(roster) && job_endpoint(job, i); i++) {
		struct member *member = roster->locals[i];
		int closed;

		/* A collective that is still open can no longer end well. */
		amr_collectives_close(member);
		amr_teams_close(member);
		amr_allreduce_forget(member);
		amr_quiesces_fail(member, -ECANCELED);
		closed = amr_close(member->ep);
		amr_teams_destroy(member);
		err = err ?: closed;
	}
	/* Last, since the others take a process without an agent for dead. */
	amr_lineage_destroy(job->lineage);
	if (job->claims_launcher)
		amr_launcher_release();
	amr_roster_destroy(roster);
	free(job);
	return err;
}

struct amrdma_job *amr_job_create(int process, int processes, int endpoints, bool has_service)
{
	size_t locals = endpoints + has_service;
	struct amrdma_job *job = calloc(1, sizeof(*job) + locals * sizeof(*job->members));

	if (!job)
		return NULL;
	if (amr_roster_init(&job->roster, process, processes, endpoints, has_service)) {
		amr_job_destroy(job);
		return NULL;
	}
	for (size_t i = 0; i < locals; i++) {
		job->roster.locals[i] = &job->members[i].coll.member;
		amr_collectives_init(job->roster.locals[i]);
		amr_teams_init(job->roster.locals[i]);
	}
	return job;
}

static int job_read_options(struct amrdma_job_options *options, struct amrdma_options *endpoint,
			    const struct amrdma_job_options *user)
{
	int err;

	err = amr_copy_options(options, sizeof(*options), user, END_OF(options, options->endpoint));
	if (err)
		return err;
	err = amr_copy_options(endpoint, sizeof(*endpoint), options->endpoint,
			       END_OF(endpoint, endpoint->arg));
	if (err)
		return err;
	if (options->flags & ~(AMRDMA_SERVICE | AMRDMA_RECOVERABLE) || options->__reserved)
		return -EOPNOTSUPP;
	if (endpoint->port || endpoint->key || options->endpoints > ENDPOINTS_MAX)
		return -EINVAL;
	endpoint->size = sizeof(*endpoint);
	options->endpoints = options->endpoints ?: 1;
	options->timeout_ms = options->timeout_ms ?: JOIN_TIMEOUT_MS;
	return 0;
}

/* Sets @job even if it then fails. */
static int job_form(struct amrdma_job **job, struct launch *launch,
		    const struct amrdma_job_options *options, const struct amrdma_options *endpoint)
{
	if (launch->processes > (int)(MEMBERS_MAX / options->endpoints))
		return -EINVAL;
	*job = amr_job_create(launch->process, launch->processes, (int)options->endpoints,
			      options->flags & AMRDMA_SERVICE);
	if (!*job)
		return -ENOMEM;
	if (options->flags & AMRDMA_RECOVERABLE) {
		(*job)->lineage = amr_lineage_create(&(*job)->roster, endpoint);
		if (!(*job)->lineage)
			return -ENOMEM;
	}
	return amr_meet(*job, launch, endpoint, options->timeout_ms);
}

int amrdma_job_join(const struct amrdma_job_options *user_options, struct amrdma_job **result)
{
	static const struct amr_cause mismatch = {
		-EBADE, .text = "processes differ in count, endpoints or flags, or share a number",
	};
	struct amrdma_job_options options;
	struct amrdma_options endpoint;
	struct amrdma_job *job = NULL;
	struct launch launch = {};
	struct amr_cause cause;
	bool given;
	int err;

	if (!result)
		return -EINVAL;
	*result = NULL;
	err = job_read_options(&options, &endpoint, user_options);
	if (err)
		return err;
	given = options.processes || options.process || options.root || options.key ||
		options.allgather;
	launch.deadline = amr_deadline(options.timeout_ms);
	err = given ? amr_launch_as_given(&launch, &options) :
		      amr_launch_find(&launch, (int)options.endpoints);
	err = err ?: job_form(&job, &launch, &options, &endpoint);
	cause = err == -EBADE ? mismatch : amr_cause_of(err);
	if (err == -EOWNERDEAD)
		amr_launcher_excuse(launch.process, launch.processes);
	amrdma_close(launch.meeting);

	if (!err) {
		err = amr_roster_start(&job->roster, &amr_job_hooks);
		cause = amr_cause_of(err);
	}
	if (err) {
		if (job)
			amr_job_destroy(job);
		return amr_cause_set(&cause);
	}
	job->claims_launcher = !given && launch.processes > 1;
	if (job->claims_launcher)
		amr_launcher_claim();
	*result = job;
	return 0;
}

/* Polls each endpoint that has no thread of its own. Returns whether any rank is still leaving. */
static bool job_poll_members(struct amrdma_job *job, struct pollfd *fds)
{
	bool leaving = false;

	for (int i = 0; i < roster_local_count(&job->roster); i++) {
		struct amrdma_endpoint *ep = job_endpoint(job, i);

		fds[i] = (struct pollfd) { ep->driver.service ? -1 : ep->device.fd, POLLIN, 0 };
		if (!ep->driver.service) {
			amrdma_poll(ep, 0, 0);
			amrdma_flush_all(ep);
		}
		if (i < job->roster.endpoints)
			leaving |= job->members[i].coll.quiesces.streams[STREAM_LEAVE].running;
	}
	return leaving;
}

/* One thread drives all of this process's ranks, since each needs the others to join each wave. */
static struct amr_cause job_await_quiet(struct amrdma_job *job, int64_t deadline)
{
	struct roster *roster = &job->roster;
	struct pollfd *fds = calloc(roster_local_count(roster), sizeof(*fds));
	int err = fds ? 0 : -ENOMEM;
	struct amr_cause cause;

	for (int i = 0; i < roster_local_count(roster); i++)
		amr_member_begin_leaving(roster->locals[i]);
	for (int i = 0; i < roster->endpoints; i++) {
		if (!amr_job_error(roster->locals[i]->ep))
			amr_quiesce_start(roster->locals[i], STREAM_LEAVE, NULL);
	}
	while (!err && job_poll_members(job, fds)) {
		if (amr_expired(deadline))
			err = amr_collective_explain(roster->locals[0], STREAM_LEAVE);
		else
			amr_sleep(fds, roster_local_count(roster), deadline);
	}
	cause = amr_cause_of(err);
	/* To ranks that are leaving too, a close would look like a normal end. So send LOST. */
	if (err == -ETIMEDOUT) {
		amr_roster_lose(roster, roster->locals[0]->index, LOSS_LEFT);
		job_poll_members(job, fds);
	}
	free(fds);
	for (int i = 0; !cause.error && i < roster->endpoints; i++)
		cause.error = job->members[i].coll.quiesces.left ? 0 : -EOWNERDEAD;
	return cause;
}

/* Makes all of this process's ranks the calling thread's, for the job's end. */
int amr_job_take_over(struct amrdma_job *job)
{
	int err = amr_current ? -EDEADLK : amr_check_endpoint(job_endpoint(job, 0));

	if (err)
		return err;
	for (int i = 0; i < roster_local_count(&job->roster); i++) {
		if (job_endpoint(job, i)->driver.in_channel)
			return -EBUSY;
	}
	for (int i = 0; i < job->roster.endpoints; i++) {
		amrdma_service_stop(job_endpoint(job, i));
		amr_reservations_end(job_endpoint(job, i));
	}
	return 0;
}

/* Frees a job that has been taken over, with no wait for peers. They hear of a loss, if any. */
void amr_job_abandon(struct amrdma_job *job)
{
	struct roster *roster = &job->roster;

	if (amrdma_job_service(job))
		amrdma_service_stop(amrdma_job_service(job));
	amr_roster_lose(roster, roster->locals[0]->index, LOSS_LEFT);
	for (int i = 0; i < roster_local_count(roster); i++) {
		amr_member_spread_loss(roster->locals[i]);
		job_endpoint(job, i)->options.close_timeout_ms = AMRDMA_NO_WAIT;
	}
	amr_job_destroy(job);
}

int amrdma_job_leave(struct amrdma_job *job, int timeout_ms)
{
	struct amr_cause cause;
	int err;

	if (!job)
		return 0;
	err = amr_job_take_over(job);
	if (err)
		return err;
	cause = job_await_quiet(job, amr_deadline(timeout_ms));
	err = amr_job_destroy(job);
	return cause.error ? amr_cause_set(&cause) : err;
}

struct amrdma_endpoint *amrdma_job_endpoint(const struct amrdma_job *job, int local)
{
	if (!job || local < 0 || local >= job->roster.endpoints)
		return NULL;
	return job_endpoint(job, local);
}

struct amrdma_endpoint *amrdma_job_service(const struct amrdma_job *job)
{
	return job && job->roster.has_service ? job_endpoint(job, job->roster.endpoints) : NULL;
}

int amrdma_job_size(const struct amrdma_job *job)
{
	return job ? roster_size(&job->roster) : -EINVAL;
}

int amrdma_job_processes(const struct amrdma_job *job)
{
	return job ? job->roster.processes : -EINVAL;
}

int amrdma_job_process_of(const struct amrdma_job *job, int rank)
{
	if (!job || rank < 0 || rank >= roster_size(&job->roster))
		return -EINVAL;
	return rank / job->roster.endpoints;
}

int amrdma_job_local_of(const struct amrdma_job *job, int rank)
{
	if (!job || rank < 0 || rank >= roster_size(&job->roster))
		return -EINVAL;
	return rank % job->roster.endpoints;
}

int amrdma_job_lost(const struct amrdma_job *job)
{
	static const struct amr_cause none = { -ENOENT, .text = "the job has lost no rank" };
	int lost = job ? load_acquire(&job->roster.lost) : 0;

	return lost ? lost - 1 : amr_cause_set(&none);
}
