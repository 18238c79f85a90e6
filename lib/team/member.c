// SPDX-License-Identifier: MIT
/*
 * An endpoint's flows to the rest of its job. Each rank keeps flows to its
 * neighbours in the tree, so some rank sees any death, and the news spreads.
 */
#include "job/job.h"

struct lost {
	__le32 rank;
	__le32 loss;
};

static int member_count(const struct amrdma_job *job)
{
	return job->processes * job_local_members(job);
}

static void adopt(struct member *member, struct amrdma_peer *peer, int index)
{
	peer->kept = true;
	peer->member = index + 1;
	peer->caller_rank = index < job_size(member->job) ? index + 1 : 0;
	if (!member->peers[index])
		member->peers[index] = peer;
}

static int send_own(struct member *member, struct amrdma_peer *peer, uint32_t id, const void *data,
		    size_t size, unsigned int flags)
{
	struct item item = { .data = data, .type = record_type(KIND_CALL, id), .size = size };
	const struct amrdma_call_options options = { .flags = CALL_FORCED | flags };
	int err;

	amr_reap(peer->ep);
	/* A peer that has ended is dealt with when that is announced. */
	if (amrdma_peer_error(peer))
		return 0;
	err = amr_send(peer, &item, &options);
	if (err)
		amr_peer_reject(peer, err);
	/* Quiesce waits for HELLO, or a flow that is still opening could outlast the job. */
	else if (id != ID_HELLO)
		member->own.made++;
	return err;
}

int amr_member_peer(struct member *member, int index, struct amrdma_peer **peer)
{
	const struct amrdma_job *job = member->job;
	bool service = index >= job_size(job);
	int process = service ? index - job_size(job) : index / job->endpoints;
	int local = service ? job->endpoints : index % job->endpoints;
	struct amrdma_cmd_connect cmd = { .size = sizeof(cmd) };
	__le32 own_index = htole32(member->index);
	int err;

	*peer = member->peers[index];
	if (*peer)
		return 0;
	cmd.addr = job->hosts[process];
	cmd.addr.port = job->ports[process * job_local_members(job) + local];
	err = amr_copy_key(cmd.key, job->key) ?: amr_connect_start(member->ep, &cmd, peer);
	if (err)
		return err;
	adopt(member, *peer, index);
	return send_own(member, *peer, ID_HELLO, &own_index, sizeof(own_index), 0);
}

/* Sends one of the job's own calls at once. If it cannot, this rank counts as lost. */
int amr_member_send(struct member *member, int index, uint32_t id, const void *data, size_t size)
{
	struct amrdma_peer *peer;
	int err;

	err = amr_member_peer(member, index, &peer) ?:
	      send_own(member, peer, id, data, size, AMRDMA_UNBATCHED);
	if (err)
		amr_job_lose(member->job, member->index, LOSS_UNREACHABLE);
	return err;
}

/* Counts one of the job's own calls. */
struct member *amr_member_called(struct amrdma_call *call)
{
	struct member *member = call->peer->ep->member;

	member->own.done++;
	return member;
}

static void hello(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct member *member = call->peer->ep->member;
	uint32_t index = size == sizeof(__le32) ? le32toh(*(const __le32 *)data) : UINT32_MAX;

	if (index >= (uint32_t)member_count(member->job) || call->peer->member)
		amr_peer_reject(call->peer, -EPROTO);
	else
		adopt(member, call->peer, (int)index);
}

static void lost(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct amrdma_job *job = amr_member_called(call)->job;
	const struct lost *news = data;

	if (size != sizeof(*news) || le32toh(news->rank) >= (uint32_t)job_size(job) ||
	    le32toh(news->loss) > LOSS_NEVER_CAME)
		amr_peer_reject(call->peer, -EPROTO);
	else
		amr_job_lose(job, (int)le32toh(news->rank), le32toh(news->loss));
}

const struct handler *amr_member_handler(uint32_t id)
{
	static const struct handler handlers[] = {
		[0] = { .fn = hello },
		[ID_LOST - ID_HELLO] = { .fn = lost },
		[ID_UP - ID_HELLO] = { .fn = amr_collective_up },
		[ID_DOWN - ID_HELLO] = { .fn = amr_collective_down },
		[ID_BROADCAST - ID_HELLO] = { .fn = amr_broadcast_relay },
	};

	return id <= ID_BROADCAST ? &handlers[id - ID_HELLO] : NULL;
}

void amr_member_peer_ended(struct amrdma_peer *peer)
{
	struct member *member = peer->ep->member;
	struct amrdma_job *job = member->job;
	int index = peer->member - 1;
	enum loss loss;

	/* No rank can finish leaving before all have begun to. */
	if (peer->error == -EPIPE && load_acquire(&member->leaving))
		return;
	if (peer->error == -EPIPE)
		loss = LOSS_LEFT;
	else if (peer->error == -ECONNRESET || peer->error == -ECONNREFUSED)
		loss = LOSS_DIED;
	else
		loss = LOSS_UNREACHABLE;
	amr_job_lose(job, index < job_size(job) ? index : (index - job_size(job)) * job->endpoints,
		     loss);
	peer->error = -EOWNERDEAD;
}

/* On every flow, so that nobody blames this rank when it goes in its turn. */
static void spread_loss(struct member *member)
{
	const struct lost news = { htole32(member->job->lost - 1), htole32(member->job->loss) };
	struct amrdma_endpoint *ep = member->ep;

	member->loss_seen = true;
	for (unsigned int i = 0; i < ep->peer_end; i++) {
		if (ep->peers[i].ep && (ep->peers[i].member || !ep->peers[i].kept))
			send_own(member, &ep->peers[i], ID_LOST, &news, sizeof(news),
				 AMRDMA_UNBATCHED);
	}
	amr_collectives_fail(member, -EOWNERDEAD);
	amr_quiesces_fail(member, -EOWNERDEAD);
}

void amr_member_pass_begins(struct amrdma_endpoint *ep)
{
	if (ep->member->index >= job_size(ep->member->job))
		amr_service_publish(ep->member, true);
}

/* Ends each pass. */
void amr_member_tend(struct amrdma_endpoint *ep)
{
	struct member *member = ep->member;

	if (!member->loss_seen && load_acquire(&member->job->lost))
		spread_loss(member);
	if (member->index >= job_size(member->job))
		amr_service_publish(member, false);
	else
		amr_quiesce_tend(member);
}

/* Only once the news has been passed on, since the program may exit at this error. */
int amr_member_error(const struct amrdma_endpoint *ep)
{
	return ep->member->loss_seen ? -EOWNERDEAD : 0;
}

/* The job's own calls would wait behind a reservation. */
int amr_check_rank(const struct amrdma_endpoint *ep)
{
	return MIN(amrdma_rank(ep), 0) ?: amr_member_error(ep) ?: ep->reservations ? -EBUSY : 0;
}

int amrdma_rank(const struct amrdma_endpoint *ep)
{
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	return ep->member && ep->member->index < job_size(ep->member->job) ? ep->member->index :
									     -ENOTSOCK;
}

static int check_member(const struct amrdma_endpoint *ep, struct amrdma_peer **peer)
{
	return !peer ? -EINVAL : amr_check_endpoint(ep) ?: ep->member ? 0 : -ENOTSOCK;
}

int amrdma_rank_peer(struct amrdma_endpoint *ep, int rank, struct amrdma_peer **peer)
{
	int err = check_member(ep, peer);

	if (err)
		return err;
	if (rank < 0 || rank >= job_size(ep->member->job))
		return -EINVAL;
	*peer = ep->member->peers[rank];
	return likely(*peer) ? 0 : amr_member_peer(ep->member, rank, peer);
}

int amrdma_service_peer(struct amrdma_endpoint *ep, int process, struct amrdma_peer **peer)
{
	int err = check_member(ep, peer);
	const struct amrdma_job *job;

	if (err)
		return err;
	job = ep->member->job;
	if (!job->has_service || process < 0 || process >= job->processes)
		return -EINVAL;
	return amr_member_peer(ep->member, job_size(job) + process, peer);
}
