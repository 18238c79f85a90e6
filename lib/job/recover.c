// SPDX-License-Identifier: MIT
/*
 * How the survivors of a loss agree on a new job. selftests/jobs/recovery.pml is its model.
 *
 *   1. Each process says HERE to all members, with a key that it proposes.
 *   2. It takes the first member that is here for its leader, opens endpoints with that one's key,
 *      and sends it their ports in READY. That is its one vote of the round.
 *   3. A leader with a majority of those not known dead sends its voters the VIEW of their ports.
 *   4. Each excludes those that the view lacks, and says ADOPTED.
 *   5. When all have, the leader says GO, and tells the rest that they are OUT.
 *
 * A process that sees its round fail begins the next, and its HERE brings the others along.
 *
 * Two jobs that get to GO either share a process, and then the later is a part of the earlier, or
 * share none. Each then had more members than the other had left alive, so one has lost a rank.
 */
#include "job/job.h"

/* For a process to open its endpoints, and for a note to arrive. */
#define MARGIN_MS	10000
/* Rounds that may end in silence. Others end for a death, and deaths run out. */
#define SILENCES_MAX	3

struct ballot {
	struct lineage *lineage;
	int timeout_ms;
	int64_t start;		/* of the round */
	int silences;
	struct amrdma_job *job;	/* opened for the leader, and as large as the first until GO */
};

/* The time at which the round has lasted so many timeouts, and one margin fewer. */
static int64_t ballot_deadline(const struct ballot *ballot, int timeouts)
{
	int64_t timeout = ballot->timeout_ms == AMRDMA_NO_WAIT ? 0 : ballot->timeout_ms;

	if (timeout < 0)
		return NO_DEADLINE;
	return ballot->start + (timeouts * (timeout + MARGIN_MS) - MARGIN_MS) * 1000000;
}

static bool is_member(const struct lineage *lineage, int origin)
{
	return lineage->kin[origin].standing == STANDING_MEMBER;
}

/* In both directions, so that a vote can reach it. */
static bool is_here(const struct lineage *lineage, int origin)
{
	return is_member(lineage, origin) && lineage_heard(lineage, origin, NOTE_HERE) &&
	       lineage->kin[origin].greeted == lineage->round;
}

static bool has_voted(const struct lineage *lineage, int origin)
{
	return is_member(lineage, origin) && lineage_heard(lineage, origin, NOTE_READY);
}

static bool is_in_view(const struct lineage *lineage, int origin)
{
	return *lineage_ports(lineage, origin);
}

/* This process is both a member and here, so the search ends. */
static int first_that(const struct lineage *lineage, bool (*test)(const struct lineage *, int))
{
	int origin = 0;

	while (!test(lineage, origin))
		origin++;
	return origin;
}

static int count_that(const struct lineage *lineage, bool (*test)(const struct lineage *, int))
{
	int count = 0;

	for (int i = 0; i < lineage->count; i++)
		count += test(lineage, i);
	return count;
}

static bool first_member_is_here(const struct lineage *lineage)
{
	return is_here(lineage, first_that(lineage, is_member));
}

static int ballot_vote(struct ballot *ballot)
{
	struct lineage *lineage = ballot->lineage;
	int err = amr_lineage_await(lineage, first_member_is_here, ballot_deadline(ballot, 1));
	size_t locals = lineage_locals(lineage);
	struct roster *roster;

	if (err && err != -ETIMEDOUT)
		return err;
	lineage->leader = first_that(lineage, is_here);
	ballot->job = amr_job_create(lineage->self, lineage->count, lineage->endpoints,
				     lineage->has_service);
	if (!ballot->job)
		return -ENOMEM;
	roster = &ballot->job->roster;
	roster->nodes = calloc(lineage->count, sizeof(*roster->nodes));
	memcpy(roster->key, lineage->kin[lineage->leader].key, AMRDMA_KEY_MAX);
	err = roster->nodes ? amr_roster_open(roster, &lineage->options) : -ENOMEM;
	if (err)
		return err;
	for (size_t i = 0; i < locals; i++)
		lineage_ports(lineage, lineage->self)[i] =
			htole16(amrdma_port(roster->locals[i]->ep));
	amr_lineage_send(lineage, lineage->leader, NOTE_READY,
			 lineage_ports(lineage, lineage->self), lineage_ports_size(lineage, 1));
	return 0;
}

static void view_adopt(struct lineage *lineage)
{
	for (int i = 0; i < lineage->count; i++) {
		if (is_member(lineage, i) && !is_in_view(lineage, i))
			lineage->kin[i].standing = STANDING_EXCLUDED;
	}
	amr_lineage_send(lineage, lineage->leader, NOTE_ADOPTED, NULL, 0);
}

static bool may_be_alive(const struct lineage *lineage, int origin)
{
	return !kin_is_gone(&lineage->kin[origin]);
}

/* The excluded count, since they may not have heard that they are. */
static bool may_oppose(const struct lineage *lineage, int origin)
{
	return lineage->kin[origin].standing != STANDING_DEAD;
}

static bool has_majority(const struct lineage *lineage)
{
	return 2 * count_that(lineage, has_voted) > count_that(lineage, may_oppose);
}

static bool all_have_voted(const struct lineage *lineage)
{
	int votes = count_that(lineage, has_voted);

	/* The death of one that is excluded may yet make a majority. */
	return votes == count_that(lineage, is_member) &&
	       (has_majority(lineage) || votes == count_that(lineage, may_be_alive));
}

static bool is_yet_to_vote(const struct lineage *lineage, int origin)
{
	return is_here(lineage, origin) && !has_voted(lineage, origin);
}

static bool all_here_have_voted(const struct lineage *lineage)
{
	return !count_that(lineage, is_yet_to_vote);
}

static bool is_yet_to_adopt(const struct lineage *lineage, int origin)
{
	return is_in_view(lineage, origin) && !lineage_heard(lineage, origin, NOTE_ADOPTED);
}

static bool is_lost_from_view(const struct lineage *lineage, int origin)
{
	return is_in_view(lineage, origin) && !may_be_alive(lineage, origin);
}

static bool adoption_is_over(const struct lineage *lineage)
{
	return !count_that(lineage, is_yet_to_adopt) || count_that(lineage, is_lost_from_view);
}

static bool notes_have_left(const struct lineage *lineage)
{
	return list_empty(&lineage->agent->blocked);
}

/* The agent will not be polled again, so nothing may stay in its queues. */
static int leader_conclude(struct ballot *ballot, enum note_kind kind)
{
	struct lineage *lineage = ballot->lineage;

	for (int i = 0; i < lineage->count; i++) {
		if (has_voted(lineage, i))
			amr_lineage_send(lineage, i, kind, NULL, 0);
	}
	return amr_lineage_await(lineage, notes_have_left, amr_deadline(MARGIN_MS));
}

/* One that came just in time may wait a whole timeout for an earlier member before it votes. */
static int ballot_lead(struct ballot *ballot)
{
	struct lineage *lineage = ballot->lineage;
	int err = amr_lineage_await(lineage, all_have_voted, ballot_deadline(ballot, 1));

	if (err == -ETIMEDOUT)
		err = amr_lineage_await(lineage, all_here_have_voted, ballot_deadline(ballot, 2));
	if (err && err != -ETIMEDOUT)
		return err;
	if (!has_majority(lineage)) {
		/* Those that are here have voted for a member that came later. */
		if (err)
			return err;
		leader_conclude(ballot, NOTE_OUT);
		return -ENOTRECOVERABLE;
	}
	for (int i = 0; i < lineage->count; i++) {
		if (!has_voted(lineage, i))
			memset(lineage_ports(lineage, i), 0, lineage_ports_size(lineage, 1));
	}
	for (int i = 0; i < lineage->count; i++) {
		if (is_in_view(lineage, i))
			amr_lineage_send(lineage, i, NOTE_VIEW, lineage->ports,
					 lineage_ports_size(lineage, lineage->count));
	}
	view_adopt(lineage);
	err = amr_lineage_await(lineage, adoption_is_over, ballot_deadline(ballot, 3));
	if (!err && count_that(lineage, is_lost_from_view))
		return -EAGAIN;
	err = err ?: leader_conclude(ballot, NOTE_GO);
	for (int i = 0; !err && i < lineage->count; i++) {
		if (!is_in_view(lineage, i))
			amr_lineage_send(lineage, i, NOTE_OUT, NULL, 0);
	}
	return err;
}

static bool view_is_due(const struct lineage *lineage)
{
	return lineage_heard(lineage, lineage->leader, NOTE_VIEW) ||
	       !may_be_alive(lineage, lineage->leader);
}

static bool go_is_due(const struct lineage *lineage)
{
	return lineage_heard(lineage, lineage->leader, NOTE_GO) ||
	       !may_be_alive(lineage, lineage->leader);
}

/* The leader's round may have begun a timeout after this one's. */
static int ballot_follow(struct ballot *ballot)
{
	struct lineage *lineage = ballot->lineage;
	int err = amr_lineage_await(lineage, view_is_due, ballot_deadline(ballot, 3));

	if (err || !may_be_alive(lineage, lineage->leader))
		return err ?: -EAGAIN;
	if (!is_in_view(lineage, lineage->self))
		return -ENOTRECOVERABLE;
	view_adopt(lineage);
	err = amr_lineage_await(lineage, go_is_due, ballot_deadline(ballot, 4));
	return err ?: may_be_alive(lineage, lineage->leader) ? 0 : -EAGAIN;
}

/* Returns -EAGAIN or -ETIMEDOUT if another round may do better. */
static int ballot_round(struct ballot *ballot)
{
	struct lineage *lineage = ballot->lineage;
	char key[ROSTER_KEY_SIZE];
	int err = amr_random_key(key);

	if (err)
		return err;
	memcpy(lineage->kin[lineage->self].key, key, AMRDMA_KEY_MAX);
	lineage->round = max(lineage->round + 1, lineage->highest);
	lineage->leader = -1;
	ballot->start = amr_now();
	return ballot_vote(ballot) ?:
	       lineage->leader == lineage->self ? ballot_lead(ballot) : ballot_follow(ballot);
}

/* Now that the view is the job, what any earlier round has said of a process no longer counts. */
static void view_settle(struct lineage *lineage)
{
	for (int i = 0; i < lineage->count; i++) {
		struct kin *kin = &lineage->kin[i];

		kin->cut_off = false;
		if (kin_is_gone(kin))
			kin->standing = STANDING_DEAD;
		else if (is_in_view(lineage, i))
			kin->standing = STANDING_MEMBER;
	}
}

static int view_start(struct lineage *lineage, struct roster *roster)
{
	size_t locals = lineage_locals(lineage);
	int process = 0, count = 0;

	for (int origin = 0; origin < lineage->count; origin++) {
		if (!is_in_view(lineage, origin))
			continue;
		process += origin < lineage->self;
		lineage->origins[count] = origin;
		roster->hosts[count] = lineage->kin[origin].agent;
		/* A node's number is that of its first process. */
		roster->nodes[count] = 0;
		while (lineage->kin[lineage->origins[roster->nodes[count]]].node !=
		       lineage->kin[origin].node)
			roster->nodes[count]++;
		for (size_t i = 0; i < locals; i++)
			roster->ports[count * locals + i] =
				le16toh(lineage_ports(lineage, origin)[i]);
		count++;
	}
	amr_roster_shrink(roster, process, count);
	return amr_roster_start(roster, &amr_job_hooks);
}

static int ballot_hold(struct ballot *ballot)
{
	int err;

	do {
		if (ballot->job)
			amr_job_destroy(ballot->job);
		ballot->job = NULL;
		err = ballot_round(ballot);
	} while (err == -EAGAIN || (err == -ETIMEDOUT && ++ballot->silences < SILENCES_MAX));
	if (err)
		return err == -ETIMEDOUT ? -ENOTRECOVERABLE : err;
	view_settle(ballot->lineage);
	return view_start(ballot->lineage, &ballot->job->roster);
}

int amrdma_job_recover(struct amrdma_job **job, int timeout_ms)
{
	struct ballot ballot = {
		.lineage = job && *job ? (*job)->lineage : NULL,
		.timeout_ms = timeout_ms,
	};
	struct amr_cause cause;
	bool claims_launcher;
	int err;

	if (!ballot.lineage)
		return amr_cause_invalid("the job was not joined with AMRDMA_RECOVERABLE");
	err = (*job)->roster.nodes ? amr_job_take_over(*job) : -EPROTONOSUPPORT;
	if (err)
		return err;
	if (amrdma_job_lost(*job) >= 0 && (*job)->roster.loss == LOSS_UNREACHABLE)
		amr_lineage_note_partition(ballot.lineage);
	claims_launcher = (*job)->claims_launcher;
	(*job)->claims_launcher = false;
	(*job)->lineage = NULL;
	amr_job_abandon(*job);
	*job = NULL;

	err = ballot_hold(&ballot);
	cause = amr_cause_of(err);
	if (!err) {
		*job = ballot.job;
		(*job)->lineage = ballot.lineage;
		(*job)->claims_launcher = claims_launcher;
		return 0;
	}
	if (ballot.job)
		amr_job_destroy(ballot.job);
	amr_lineage_destroy(ballot.lineage);
	if (claims_launcher)
		amr_launcher_release();
	return amr_cause_set(&cause);
}

int amrdma_job_origin(const struct amrdma_job *job, int process)
{
	if (!job || process < 0 || process >= job->roster.processes)
		return -EINVAL;
	return job->lineage ? job->lineage->origins[process] : process;
}
