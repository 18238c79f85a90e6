// SPDX-License-Identifier: MIT
/*
 * A member's flows to the rest of its roster. A flow opens on first use, and its first call, HELLO,
 * tells the target which member is calling.
 *
 * Each rank keeps flows to its neighbours in the tree, so some rank sees any death. A member that
 * learns of a loss sends LOST on all its flows before its own program gets the error.
 */
#include "roster/roster.h"

struct loss_notice {
	__le32 rank;
	__le32 loss;
};

static int roster_member_count(const struct roster *roster)
{
	return roster->processes * roster_local_count(roster);
}

/* If two members dial each other at once, each keeps calling on the flow that it had first. */
static void member_adopt_peer(struct member *member, struct amrdma_peer *peer, int index)
{
	amr_peer_set_kept(peer, true);
	peer->roster.member = index + 1;
	peer->roster.caller_rank = index < roster_size(member->roster) ? index + 1 : 0;
	if (!member->peers[index])
		member->peers[index] = peer;
}

/* The library's own calls never wait for room, and the queue's limit does not refuse them. */
static int member_send_own(struct member *member, struct amrdma_peer *peer, uint32_t id,
			   const void *data, size_t size, unsigned int flags)
{
	struct item item = { .data = data, .type = record_type(KIND_CALL, id), .size = size };
	int err;

	amr_events_reap(peer->ep);
	/* A peer that has ended is dealt with when that is announced. */
	if (amrdma_peer_error(peer))
		return 0;
	err = amr_send_nowait(peer, &item, CALL_FORCED | flags);
	if (err) {
		amr_peer_reject(peer, err);
		return err;
	}
	/* Quiesce waits for HELLO, or a flow that is still opening could outlast the job. */
	if (id != ID_HELLO)
		member->own.made++;
	return 0;
}

/* Finds the peer for @index, or starts to connect to it. It never waits, so handlers may use it. */
int amr_member_peer(struct member *member, int index, struct amrdma_peer **peer)
{
	const struct roster *roster = member->roster;
	bool service = index >= roster_size(roster);
	int process = service ? index - roster_size(roster) : index / roster->endpoints;
	int local = service ? roster->endpoints : index % roster->endpoints;
	struct amrdma_cmd_connect cmd = { .size = sizeof(cmd) };
	__le32 own_index = htole32(member->index);
	int err;

	*peer = member->peers[index];
	if (*peer)
		return 0;
	cmd.addr = roster->hosts[process];
	cmd.addr.port = roster->ports[process * roster_local_count(roster) + local];
	err = amr_copy_key(cmd.key, roster->key);
	if (!err)
		err = amr_connect_start(member->ep, &cmd, peer);
	if (err)
		return err;
	member_adopt_peer(member, *peer, index);
	return member_send_own(member, *peer, ID_HELLO, &own_index, sizeof(own_index), 0);
}

/* Sends one of the library's own calls at once. If it cannot, this rank counts as lost. */
int amr_member_send(struct member *member, int index, uint32_t id, const void *data, size_t size)
{
	struct amrdma_peer *peer;
	int err;

	err = amr_member_peer(member, index, &peer);
	if (!err)
		err = member_send_own(member, peer, id, data, size, AMRDMA_UNBATCHED);
	if (err)
		amr_roster_lose(member->roster, member->index, LOSS_UNREACHABLE);
	return err;
}

/* For the handler of a call from amr_member_send(): counts it as the library's own. */
struct member *amr_member_called(struct amrdma_call *call)
{
	struct member *member = call->peer->ep->roster.member;

	member->own.done++;
	return member;
}

void amr_member_hello(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct member *member = call->peer->ep->roster.member;
	uint32_t index = size == sizeof(__le32) ? le32toh(*(const __le32 *)data) : UINT32_MAX;

	if (index >= (uint32_t)roster_member_count(member->roster) || call->peer->roster.member)
		amr_peer_reject(call->peer, -EPROTO);
	else
		member_adopt_peer(member, call->peer, (int)index);
}

void amr_member_lost(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct roster *roster = amr_member_called(call)->roster;
	const struct loss_notice *notice = data;

	if (size != sizeof(*notice) || le32toh(notice->rank) >= (uint32_t)roster_size(roster) ||
	    le32toh(notice->loss) > LOSS_NEVER_CAME)
		amr_peer_reject(call->peer, -EPROTO);
	else
		amr_roster_lose(roster, (int)le32toh(notice->rank), le32toh(notice->loss));
}

/* A flow to a member has ended. Unless the job is ending, that loses the member's rank. */
void amr_member_peer_ended(struct amrdma_peer *peer)
{
	struct member *member = peer->ep->roster.member;
	struct roster *roster = member->roster;
	int index = peer->roster.member - 1;
	enum loss loss;

	/* No rank can finish leaving before all have begun to. */
	if (peer->flow.error == -EPIPE && load_acquire(&member->leaving))
		return;
	if (peer->flow.error == -EPIPE)
		loss = LOSS_LEFT;
	else if (peer->flow.error == -ECONNRESET || peer->flow.error == -ECONNREFUSED)
		loss = LOSS_DIED;
	else
		loss = LOSS_UNREACHABLE;
	/* A service endpoint has no rank, so its process's first rank takes the blame. */
	if (index >= roster_size(roster))
		index = (index - roster_size(roster)) * roster->endpoints;
	amr_cause_set(&(struct amr_cause) { -ENOLINK, .remedy = peer->flow.link_cause });
	amr_roster_lose(roster, index, loss);
	amr_peer_blame(peer, -EOWNERDEAD);
}

static void refusals_told(int error, const void *data, size_t size, void *arg)
{
}

/*
 * A status that reports refused calls is no call, so a quiesce would not wait for it to arrive.
 * This sends an empty request behind it. Returns false if there was nothing new to tell.
 */
bool amr_member_tell_refusals(struct amrdma_peer *peer)
{
	static const struct amrdma_call_options options = {
		.flags = CALL_FORCED | AMRDMA_UNBATCHED,
		.on_result = refusals_told,
	};
	struct item item = { .type = record_type(KIND_CALL, ID_INQUIRE) };

	if (peer->roster.refusals_told == peer->status.refused || peer->flow.error)
		return false;
	peer->roster.refusals_told = peer->status.refused;
	return !amr_send_call(peer, &item, &options);
}

/* From here on, a peer that closes has left in good order. */
void amr_member_begin_leaving(struct member *member)
{
	/* A service endpoint's thread may be in amr_member_peer_ended(). */
	store_release(&member->leaving, true);
}

/*
 * Passes on a loss that this member has not yet seen, and returns whether there was one. LOST
 * goes on every flow, so that nobody blames this rank when it goes in its turn. That includes
 * flows that others have opened, and whose HELLO has yet to run.
 */
bool amr_member_spread_loss(struct member *member)
{
	const struct roster *roster = member->roster;
	struct amrdma_endpoint *ep = member->ep;
	struct loss_notice notice;

	if (amr_job_error(ep) || !load_acquire(&roster->lost))
		return false;
	/* Not before now, since the program may exit at this error. */
	ep->roster.error = -EOWNERDEAD;
	notice = (struct loss_notice) { htole32(roster->lost - 1), htole32(roster->loss) };
	for (unsigned int i = 0; i < ep->table.end; i++) {
		if (ep->peers[i].ep && (ep->peers[i].roster.member || !ep->peers[i].handle.kept))
			member_send_own(member, &ep->peers[i], ID_LOST, &notice, sizeof(notice),
					AMRDMA_UNBATCHED);
	}
	return true;
}

/* Whether @ep may start a collective. */
int amr_check_rank(const struct amrdma_endpoint *ep)
{
	int err = amrdma_rank(ep);

	if (err < 0)
		return err;
	err = amr_job_error(ep);
	if (err)
		return err;
	/* The library's own calls would wait behind a reservation. */
	return ep->pool.reservations ? -EBUSY : 0;
}

int amrdma_rank(const struct amrdma_endpoint *ep)
{
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	if (!ep->roster.member || member_is_service(ep->roster.member))
		return -ENOTSOCK;
	return ep->roster.member->index;
}

static int member_check_lookup(const struct amrdma_endpoint *ep, struct amrdma_peer **peer)
{
	int err = peer ? amr_check_endpoint(ep) : -EINVAL;

	if (err)
		return err;
	return ep->roster.member ? 0 : -ENOTSOCK;
}

int amrdma_rank_peer(struct amrdma_endpoint *ep, int rank, struct amrdma_peer **peer)
{
	AMR_GUARD(ep);
	int err = member_check_lookup(ep, peer);

	if (err)
		return err;
	if (rank < 0 || rank >= roster_size(ep->roster.member->roster))
		return amr_cause_invalid("no such rank; they go from 0 to amrdma_job_size() - 1");
	*peer = ep->roster.member->peers[rank];
	return likely(*peer) ? 0 : amr_member_peer(ep->roster.member, rank, peer);
}

int amrdma_call_rank(struct amrdma_endpoint *ep, int rank, unsigned int id, const void *data,
		     size_t size)
{
	const struct member *member = ep ? ep->roster.member : NULL;
	struct amrdma_peer *peer = NULL;

	if (likely(member && rank >= 0 && rank < roster_size(member->roster) &&
		   member->peers[rank]))
		return amrdma_call(member->peers[rank], id, data, size);
	return amrdma_rank_peer(ep, rank, &peer) ?: amrdma_call(peer, id, data, size);
}

int amrdma_service_peer(struct amrdma_endpoint *ep, int process, struct amrdma_peer **peer)
{
	int err = member_check_lookup(ep, peer);
	const struct roster *roster;

	if (err)
		return err;
	roster = ep->roster.member->roster;
	if (!roster->has_service || process < 0 || process >= roster->processes)
		return -EINVAL;
	return amr_member_peer(ep->roster.member, roster_size(roster) + process, peer);
}
