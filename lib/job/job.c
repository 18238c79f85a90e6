// SPDX-License-Identifier: MIT
/* Joining and leaving a job. */
#include <poll.h>

#include "job/job.h"

#define JOIN_TIMEOUT_MS	60000
#define ENDPOINTS_MAX	4096

/* Needs the job's key. Fills in this process's ports. */
int amr_job_open_members(struct amrdma_job *job, const struct amrdma_options *given)
{
	int locals = job_local_members(job), total = job->processes * locals;
	struct amrdma_options options = *given;

	options.key = job->key;
	/* Two ranks that first call each other at the same moment have two pairs of flows. */
	options.max_peers = options.max_peers ?: 2U * total + 1024;
	for (int i = 0; i < locals; i++) {
		struct member *member = &job->members[i];
		int err;

		member->peers = calloc(total, sizeof(struct amrdma_peer *));
		err = member->peers ? amrdma_open(&options, &member->ep) : -ENOMEM;
		if (err)
			return err;
		member->job = job;
		member->shared = amr_shared_get(member->ep->shared);
		member->index = i < job->endpoints ? job->process * job->endpoints + i :
						     job_size(job) + job->process;
		list_init(&member->collectives);
		job->ports[job->process * locals + i] = amrdma_port(member->ep);
	}
	return 0;
}

static int open_tree_flows(struct member *member)
{
	struct amrdma_peer *peer;
	int err = 0;

	if (member->index)
		err = amr_member_peer(member, tree_parent(member->index), &peer);
	for (int i = 0; !err && i < FAN_OUT; i++) {
		int child = tree_child(member->index, i, job_size(member->job));

		if (child >= 0)
			err = amr_member_peer(member, child, &peer);
	}
	return err ?: amrdma_flush_all(member->ep);
}

/* Returns the first error of closing. */
static int destroy(struct amrdma_job *job)
{
	int locals = job_local_members(job), err = 0;

	if (job->has_service && job->members[job->endpoints].ep)
		amrdma_service_stop(job->members[job->endpoints].ep);
	for (int i = 0; i < locals && job->members[i].ep; i++) {
		struct member *member = &job->members[i];
		int closed;

		/* A collective that is still open can no longer end well. */
		amr_collectives_fail(member, -ECANCELED);
		amr_quiesces_fail(member, -ECANCELED);
		member->closing = true;
		closed = amr_close(member->ep);
		err = err ?: closed;
	}
	for (int i = 0; i < locals; i++) {
		if (job->members[i].shared)
			amr_shared_put(job->members[i].shared);
		free(job->members[i].peers);
	}
	pthread_mutex_destroy(&job->lock);
	free(job->hosts);
	free(job->ports);
	free(job);
	return err;
}

static struct amrdma_job *create(const struct launch *launch,
				 const struct amrdma_job_options *options)
{
	size_t locals = options->endpoints + !!(options->flags & AMRDMA_SERVICE);
	struct amrdma_job *job = calloc(1, sizeof(*job) + locals * sizeof(struct member));

	if (!job)
		return NULL;
	job->process = launch->process;
	job->processes = launch->processes;
	job->endpoints = (int)options->endpoints;
	job->has_service = options->flags & AMRDMA_SERVICE;
	pthread_mutex_init(&job->lock, NULL);
	job->hosts = calloc(job->processes, sizeof(*job->hosts));
	job->ports = calloc(job->processes * locals, sizeof(*job->ports));
	if (job->hosts && job->ports)
		return job;
	destroy(job);
	return NULL;
}

static int read_options(struct amrdma_job_options *options, struct amrdma_options *endpoint,
			const struct amrdma_job_options *user)
{
	int err = amr_copy_options(options, sizeof(*options), user,
				   END_OF(options, options->endpoint)) ?:
			  amr_copy_options(endpoint, sizeof(*endpoint), options->endpoint,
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
	err = read_options(&options, &endpoint, user_options) ?:
	      amr_launch_find(&launch, (int)options.endpoints, amr_deadline(options.timeout_ms));
	if (!err && launch.processes > (int)(MEMBERS_MAX / options.endpoints))
		err = -EINVAL;
	if (!err) {
		job = create(&launch, &options);
		err = job ? amr_meet(job, &launch, &endpoint, options.timeout_ms) : -ENOMEM;
	}
	amrdma_close(launch.meeting);

	for (int i = 0; !err && i < job_local_members(job); i++)
		job->members[i].ep->member = &job->members[i];
	for (int i = 0; !err && i < job->endpoints; i++)
		err = open_tree_flows(&job->members[i]);
	if (!err)
		*result = job;
	else if (job)
		destroy(job);
	return err;
}

/* Polls each endpoint that has no thread of its own. Returns whether any is still leaving. */
static bool serve_once(struct amrdma_job *job, struct pollfd *fds)
{
	bool leaving = false;

	for (int i = 0; i < job_local_members(job); i++) {
		struct member *member = &job->members[i];

		fds[i] = (struct pollfd){ member->ep->service ? -1 : member->ep->door.fd, POLLIN,
					  0 };
		if (!member->ep->service) {
			amrdma_poll(member->ep, 0, 0);
			amrdma_flush_all(member->ep);
		}
		if (i < job->endpoints)
			leaving |= member->quiesces[STREAM_LEAVE].running;
	}
	return leaving;
}

static int serve_until_quiet(struct amrdma_job *job, int64_t deadline)
{
	struct pollfd *fds = calloc(job_local_members(job), sizeof(*fds));
	int err = fds ? 0 : -ENOMEM;

	for (int i = 0; i < job_local_members(job); i++)
		store_release(&job->members[i].leaving, true);
	for (int i = 0; i < job->endpoints; i++) {
		if (!job->members[i].loss_seen)
			amr_quiesce_start(&job->members[i], STREAM_LEAVE, NULL);
	}
	while (!err && serve_once(job, fds)) {
		if (amr_expired(deadline))
			err = -ETIMEDOUT;
		else
			poll(fds, job_local_members(job), amr_ms_until(deadline));
	}
	/* To ranks that are leaving too, a close would look like a normal end. */
	if (err == -ETIMEDOUT) {
		amr_job_lose(job, job->members[0].index, LOSS_LEFT);
		serve_once(job, fds);
	}
	free(fds);
	for (int i = 0; !err && i < job->endpoints; i++)
		err = job->members[i].left ? 0 : -EOWNERDEAD;
	return err;
}

int amrdma_job_leave(struct amrdma_job *job, int timeout_ms)
{
	int err, closed;

	if (!job)
		return 0;
	err = amr_current ? -EDEADLK : amr_check_endpoint(job->members[0].ep);
	if (err)
		return err;
	for (int i = 0; i < job->endpoints; i++) {
		amrdma_service_stop(job->members[i].ep);
		amr_reservations_end(job->members[i].ep);
	}
	err = serve_until_quiet(job, amr_deadline(timeout_ms));
	closed = destroy(job);
	return err ?: closed;
}

struct amrdma_endpoint *amrdma_job_endpoint(const struct amrdma_job *job, int local)
{
	return job && local >= 0 && local < job->endpoints ? job->members[local].ep : NULL;
}

struct amrdma_endpoint *amrdma_job_service(const struct amrdma_job *job)
{
	return job && job->has_service ? job->members[job->endpoints].ep : NULL;
}

int amrdma_job_size(const struct amrdma_job *job)
{
	return job ? job_size(job) : -EINVAL;
}

int amrdma_job_processes(const struct amrdma_job *job)
{
	return job ? job->processes : -EINVAL;
}

int amrdma_job_process_of(const struct amrdma_job *job, int rank)
{
	return job && rank >= 0 && rank < job_size(job) ? rank / job->endpoints : -EINVAL;
}

int amrdma_job_local_of(const struct amrdma_job *job, int rank)
{
	return job && rank >= 0 && rank < job_size(job) ? rank % job->endpoints : -EINVAL;
}
