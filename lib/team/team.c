// SPDX-License-Identifier: MIT
/*
 * A member's teams. A team's ID is a hash of its parent's, of the split's number among that one's
 * collectives, and of its colour. So its ranks agree on it with no more messages.
 */
#include "team/team.h"

/* What each rank tells the others in a split. */
struct choice {
	__le32 colour;		/* for AMRDMA_SAME_NODE, that less the node's number */
	__le32 key;
};

/* The others may get their teams though the caller's wait has ended, so a split outlasts that. */
struct split {
	struct amr_cause outcome;
	uint32_t sequence;
	struct choice choices[];	/* by rank. Then room for as many ints */
};

void amr_teams_init(struct member *member)
{
	list_init(&teams_of(member)->all);
	list_init(&teams_of(member)->open);
}

/* Before the endpoint closes. Closing runs passes, in which a message must allocate nothing. */
void amr_teams_close(struct member *member)
{
	struct teams *teams = teams_of(member);

	amr_engine_fail_all(member, -ECANCELED);
	teams->closed = true;
}

/* Afterwards, since the last callbacks may still free teams. */
void amr_teams_destroy(struct member *member)
{
	struct list *all = &teams_of(member)->all;

	for (struct list *node = all->next; node != all;) {
		struct amrdma_team *team = list_owner(node, struct amrdma_team, node);

		node = node->next;
		free(team->split);
		free(team);
	}
}

int amrdma_job_team(struct amrdma_endpoint *ep, struct amrdma_team **team)
{
	int err = team ? amrdma_rank(ep) : -EINVAL;
	struct member *member;
	struct teams *teams;

	if (err < 0)
		return err;
	member = ep->roster.member;
	teams = teams_of(member);
	if (!member->roster->nodes)
		return -EPROTONOSUPPORT;
	if (!teams->whole)
		teams->whole = amr_team_create(member, 0, NULL, roster_size(member->roster));
	*team = teams->whole;
	return *team ? 0 : -ENOMEM;
}

static int rank_compare(const void *a, const void *b, void *choices)
{
	const struct choice *all = choices;
	int one = *(const int *)a, other = *(const int *)b;
	int32_t one_key = (int32_t)le32toh(all[one].key);
	int32_t other_key = (int32_t)le32toh(all[other].key);

	return one_key == other_key ? one - other : one_key < other_key ? -1 : 1;
}

static struct amrdma_team *part_make(const struct amrdma_team *parent, struct split *split)
{
	struct choice *choices = split->choices;
	__le32 colour = choices[parent->rank].colour;
	int *ranks = (int *)(choices + parent->size), size = 0;

	for (int rank = 0; rank < parent->size; rank++) {
		if (choices[rank].colour == colour)
			ranks[size++] = rank;
	}
	qsort_r(ranks, size, sizeof(*ranks), rank_compare, choices);
	for (int i = 0; i < size; i++)
		ranks[i] = parent->job_ranks[ranks[i]];
	return amr_team_create(parent->member,
			       hash_add(hash_add(parent->id, split->sequence), le32toh(colour)),
			       ranks, size);
}

static int split_start(struct amrdma_team *team, struct choice own)
{
	struct split *split = calloc(1, sizeof(*split) + team->size * (sizeof(own) + sizeof(int)));
	int err;

	if (!split)
		return -ENOMEM;
	split->outcome.error = OUTCOME_UNKNOWN;
	split->sequence = team->next_sequence;
	split->choices[team->rank] = own;
	err = amr_team_gather_choices(team, split->choices, sizeof(own), &split->outcome);
	if (err)
		free(split);
	else
		team->split = split;
	return err;
}

/* The split stays unless its caller has heard the whole of it. */
static int split_end(struct amrdma_team *team, bool has_part, struct amrdma_team **part)
{
	struct amr_cause outcome = team->split->outcome;

	if (!outcome.error && has_part) {
		*part = part_make(team, team->split);
		if (!*part)
			return -ENOMEM;
	}
	free(team->split);
	team->split = NULL;
	return amr_cause_set(&outcome);
}

int amrdma_team_split(struct amrdma_team *team, int colour, int key, int timeout_ms,
		      struct amrdma_team **part)
{
	AMR_GUARD(team ? team->member->ep : NULL);
	int err = part ? amr_team_check(team) ?: amr_check_may_dispatch(team->member->ep) : -EINVAL;
	struct choice own;

	if (err)
		return err;
	*part = NULL;
	if (colour < AMRDMA_SAME_NODE)
		return amr_cause_invalid("a negative colour is AMRDMA_NO_TEAM or _SAME_NODE");
	if (colour == AMRDMA_SAME_NODE)
		colour -= team->node_of[team->rank];
	own = (struct choice) { htole32(colour), htole32(key) };
	if (team->split && memcmp(&own, &team->split->choices[team->rank], sizeof(own)) != 0)
		return amr_cause_invalid("the split that timed out must be made again first");
	err = team->split ? 0 : split_start(team, own);
	if (err)
		return err;
	/* A handler may free the team meanwhile. */
	team->holds++;
	err = amr_engine_await(team->member->ep, &team->split->outcome, timeout_ms) ?:
	      split_end(team, colour != AMRDMA_NO_TEAM, part);
	amr_team_put(team);
	return err;
}

void amrdma_team_free(struct amrdma_team *team)
{
	if (team && team != teams_of(team->member)->whole)
		amr_team_put(team);
}

int amrdma_team_size(const struct amrdma_team *team)
{
	return team ? team->size : -EINVAL;
}

int amrdma_team_rank(const struct amrdma_team *team)
{
	return team ? team->rank : -EINVAL;
}

int amrdma_team_translate(const struct amrdma_team *from, int rank, const struct amrdma_team *to)
{
	static const struct amr_cause none = { -ENOENT, .text = "that rank is not in the team" };
	const struct amrdma_team *either = from ?: to;

	if (!either || rank < 0 || rank >= (from ? from->size : roster_size(to->member->roster)))
		return amr_cause_invalid("no such rank, or neither team is given");
	if (from)
		rank = from->job_ranks[rank];
	for (int i = 0; to && i < to->size; i++) {
		if (to->job_ranks[i] == rank)
			return i;
	}
	return to ? amr_cause_set(&none) : rank;
}

int amrdma_team_call(struct amrdma_team *team, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *options)
{
	int err = amr_team_check(team);
	struct audience others;
	__le32 *ranks;

	if (err)
		return err;
	ranks = calloc(team->size, sizeof(*ranks));
	if (!ranks)
		return -ENOMEM;
	others = (struct audience) { ranks, team->size - 1 };
	/* By place, so that a subtree keeps to few nodes. */
	for (int i = 0; i < team->size - 1; i++) {
		int place = (team->place_of[team->rank] + 1 + i) % team->size;

		ranks[i] = htole32(team->job_ranks[team->order[place]]);
	}
	err = amr_broadcast(team->member->ep, &others, id, data, size, options);
	free(ranks);
	return err;
}
