// SPDX-License-Identifier: MIT
/*
 * What a job adds to its endpoints: the library's own handlers, and work before and after each
 * pass. Each function here is called only for a member, on that endpoint's thread.
 */
#include "job/job.h"

/* @id is above AMRDMA_ID_MAX. Returns NULL if this library does not know it. */
static const struct handler *job_find_handler(uint32_t id)
{
	static const struct handler handlers[] = {
		[0] = { .fn = amr_member_hello },
		[ID_LOST - ID_HELLO] = { .fn = amr_member_lost },
		[ID_UP - ID_HELLO] = { .fn = amr_collective_up },
		[ID_DOWN - ID_HELLO] = { .fn = amr_collective_down },
		[ID_BROADCAST - ID_HELLO] = { .fn = amr_broadcast_relay },
		[ID_INQUIRE - ID_HELLO] = { .fn = amr_inquiry_answer },
		[ID_TEAM - ID_HELLO] = { .fn = amr_engine_message },
	};

	return id <= ID_TEAM ? &handlers[id - ID_HELLO] : NULL;
}

/*
 * A handler may make calls, so a service endpoint's last totals must not count during a pass.
 * This also runs before a service thread starts.
 */
static void job_pass_begins(struct amrdma_endpoint *ep)
{
	if (member_is_service(ep->roster.member))
		amr_service_publish(ep->roster.member, true);
}

/* Ends each pass, when no handler is running and the counts of calls are whole. */
static void job_pass_ends(struct amrdma_endpoint *ep)
{
	struct member *member = ep->roster.member;
	const struct roster *roster = member->roster;

	/* The peers hear of a loss before the program does, since it may exit at the error. */
	if (amr_member_spread_loss(member)) {
		if ((roster->lost - 1) / roster->endpoints != roster->process)
			amr_launcher_excuse(roster->process, roster->processes);
		amr_collectives_fail(member, -EOWNERDEAD);
		amr_engine_fail_all(member, -EOWNERDEAD);
		amr_quiesces_fail(member, -EOWNERDEAD);
	}
	amr_engine_advance_all(member);
	if (member_is_service(member))
		amr_service_publish(member, false);
	else
		amr_quiesces_advance(member);
}

/* A send may give the program this error before any pass has made it the job's loss. */
static void job_peer_failed(struct amrdma_peer *peer)
{
	const struct roster *roster = peer->ep->roster.member->roster;

	if (peer->flow.error != -EPIPE)
		amr_launcher_excuse(roster->process, roster->processes);
}

const struct amr_job_hooks amr_job_hooks = {
	.find_handler = job_find_handler,
	.pass_begins = job_pass_begins,
	.pass_ends = job_pass_ends,
	.peer_failed = job_peer_failed,
	.peer_ended = amr_member_peer_ended,
	.rank_peer = amrdma_rank_peer,
};
