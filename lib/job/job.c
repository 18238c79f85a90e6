// SPDX-License-Identifier: MIT
/*
 * Joining and leaving a job. Leaving is a quiesce of its own: no endpoint closes until every rank
 * has begun to leave and no call is left to run, so a close is never mistaken for a loss.
 */
#include <poll.h>

#include "job/job.h"

#define JOIN_TIMEOUT_MS	60000
#define ENDPOINTS_MAX	4096

/* Takes a job at any stage of joining. Returns the first error of closing. */
static int job_destroy(struct amrdma_job *job)
{
	struct team *team = &job->team;
	int err = 0;

	if (amrdma_job_service(job))
		amrdma_service_stop(amrdma_job_service(job));
	for (int i = 0; i < team_local_count(team) && job->members[i].member.ep; i++) {
		struct member *member = team->locals[i];
		int closed;

		/* A collective that is still open can no longer end well. */
		amr_collectives_close(member);
		amr_allreduce_forget(member);
		amr_quiesces_fail(member, -ECANCELED);
		closed = amr_close(member->ep);
		err = err ?: closed;
	}
	if (job->claims_launcher)
		amr_launcher_release();
	amr_team_destroy(team);
	free(job);
	return err;
}

static struct amrdma_job *job_create(const struct launch *launch,
				     const struct amrdma_job_options *options)
{
	bool has_service = options->flags & AMRDMA_SERVICE;
	size_t locals = options->endpoints + has_service;
	struct amrdma_job *job = calloc(1, sizeof(*job) + locals * sizeof(*job->members));

	if (!job)
		return NULL;
	if (amr_team_init(&job->team, launch->process, launch->processes, (int)options->endpoints,
			  has_service)) {
		job_destroy(job);
		return NULL;
	}
	for (size_t i = 0; i < locals; i++) {
		job->team.locals[i] = &job->members[i].member;
		amr_collectives_init(&job->members[i].member);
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
	if (options->flags & ~AMRDMA_SERVICE || options->__reserved)
		return -EOPNOTSUPP;
	if (endpoint->port || endpoint->key || options->endpoints > ENDPOINTS_MAX)
		return -EINVAL;
	endpoint->size = sizeof(*endpoint);
	options->endpoints = options->endpoints ?: 1;
	options->timeout_ms = options->timeout_ms ?: JOIN_TIMEOUT_MS;
	return 0;
}

int amrdma_job_join(const struct amrdma_job_options *user_options, struct amrdma_job **result)
{
	struct amrdma_job_options options;
	struct amrdma_options endpoint;
	struct amrdma_job *job = NULL;
	struct launch launch = {};
	int err;

	if (!result)
		return -EINVAL;
	*result = NULL;
	err = job_read_options(&options, &endpoint, user_options);
	if (err)
		return err;
	launch.deadline = amr_deadline(options.timeout_ms);
	err = amr_launch_find(&launch, (int)options.endpoints);
	if (!err && launch.processes > (int)(MEMBERS_MAX / options.endpoints))
		err = -EINVAL;
	if (!err) {
		job = job_create(&launch, &options);
		err = job ? amr_meet(&job->team, &launch, &endpoint, options.timeout_ms) : -ENOMEM;
	}
	if (err == -EOWNERDEAD)
		amr_launcher_excuse(launch.process, launch.processes);
	amrdma_close(launch.meeting);

	if (!err)
		err = amr_team_start(&job->team, &amr_job_hooks);
	if (err) {
		if (job)
			job_destroy(job);
		return err;
	}
	job->claims_launcher = launch.processes > 1;
	if (job->claims_launcher)
		amr_launcher_claim();
	*result = job;
	return 0;
}

/* Polls each endpoint that has no thread of its own. Returns whether any rank is still leaving. */
static bool job_poll_members(struct amrdma_job *job, struct pollfd *fds)
{
	bool leaving = false;

	for (int i = 0; i < team_local_count(&job->team); i++) {
		struct amrdma_endpoint *ep = job->members[i].member.ep;

		fds[i] = (struct pollfd) { ep->driver.service ? -1 : ep->device.fd, POLLIN, 0 };
		if (!ep->driver.service) {
			amrdma_poll(ep, 0, 0);
			amrdma_flush_all(ep);
		}
		if (i < job->team.endpoints)
			leaving |= job->members[i].quiesces.streams[STREAM_LEAVE].running;
	}
	return leaving;
}

/* One thread drives all of this process's ranks, since each needs the others to join each wave. */
static struct amr_cause job_await_quiet(struct amrdma_job *job, int64_t deadline)
{
	struct team *team = &job->team;
	struct pollfd *fds = calloc(team_local_count(team), sizeof(*fds));
	int err = fds ? 0 : -ENOMEM;
	struct amr_cause cause;

	for (int i = 0; i < team_local_count(team); i++)
		amr_member_begin_leaving(team->locals[i]);
	for (int i = 0; i < team->endpoints; i++) {
		if (!amr_job_error(team->locals[i]->ep))
			amr_quiesce_start(team->locals[i], STREAM_LEAVE, NULL);
	}
	while (!err && job_poll_members(job, fds)) {
		if (amr_expired(deadline))
			err = amr_collective_explain(team->locals[0], STREAM_LEAVE);
		else
			amr_sleep(fds, team_local_count(team), deadline);
	}
	cause = amr_cause_of(err);
	/* To ranks that are leaving too, a close would look like a normal end. So send LOST. */
	if (err == -ETIMEDOUT) {
		amr_team_lose(team, team->locals[0]->index, LOSS_LEFT);
		job_poll_members(job, fds);
	}
	free(fds);
	for (int i = 0; !cause.error && i < team->endpoints; i++)
		cause.error = job->members[i].quiesces.left ? 0 : -EOWNERDEAD;
	return cause;
}

int amrdma_job_leave(struct amrdma_job *job, int timeout_ms)
{
	struct amr_cause cause;
	int err;

	if (!job)
		return 0;
	if (amr_current)
		return -EDEADLK;
	err = amr_check_endpoint(job->members[0].member.ep);
	if (err)
		return err;
	for (int i = 0; i < team_local_count(&job->team); i++) {
		if (job->members[i].member.ep->driver.in_channel)
			return -EBUSY;
	}
	for (int i = 0; i < job->team.endpoints; i++) {
		amrdma_service_stop(job->members[i].member.ep);
		amr_reservations_end(job->members[i].member.ep);
	}
	cause = job_await_quiet(job, amr_deadline(timeout_ms));
	err = job_destroy(job);
	return cause.error ? amr_cause_set(&cause) : err;
}

struct amrdma_endpoint *amrdma_job_endpoint(const struct amrdma_job *job, int local)
{
	if (!job || local < 0 || local >= job->team.endpoints)
		return NULL;
	return job->members[local].member.ep;
}

struct amrdma_endpoint *amrdma_job_service(const struct amrdma_job *job)
{
	return job && job->team.has_service ? job->members[job->team.endpoints].member.ep : NULL;
}

int amrdma_job_size(const struct amrdma_job *job)
{
	return job ? team_size(&job->team) : -EINVAL;
}

int amrdma_job_processes(const struct amrdma_job *job)
{
	return job ? job->team.processes : -EINVAL;
}

int amrdma_job_process_of(const struct amrdma_job *job, int rank)
{
	if (!job || rank < 0 || rank >= team_size(&job->team))
		return -EINVAL;
	return rank / job->team.endpoints;
}

int amrdma_job_local_of(const struct amrdma_job *job, int rank)
{
	if (!job || rank < 0 || rank >= team_size(&job->team))
		return -EINVAL;
	return rank % job->team.endpoints;
}

int amrdma_job_lost(const struct amrdma_job *job)
{
	static const struct amr_cause none = { -ENOENT, .text = "the job has lost no rank" };
	int lost = job ? load_acquire(&job->team.lost) : 0;

	return lost ? lost - 1 : amr_cause_set(&none);
}
