// SPDX-License-Identifier: MIT
/* Making a team's tables: which of its ranks share a node. Every rank works out the same. */
#include "team/team.h"

/* Numbers the nodes in the order of their first ranks, and counts the ranks of each. */
static bool nodes_number(struct amrdma_team *team)
{
	const struct roster *roster = team->member->roster;
	int *numbers = calloc(roster->processes, sizeof(*numbers));

	for (int rank = 0; numbers && rank < team->size; rank++) {
		int *number = &numbers[roster->nodes[team->job_ranks[rank] / roster->endpoints]];

		*number = *number ?: ++team->node_count;
		team->node_of[rank] = *number - 1;
		team->place_of[rank] = team->node_starts[*number]++;
	}
	free(numbers);
	return numbers;
}

static void places_assign(struct amrdma_team *team)
{
	team->even = true;
	for (int node = 0; node < team->node_count; node++) {
		team->even &= team->node_starts[node + 1] * (int64_t)team->node_count == team->size;
		team->node_starts[node + 1] += team->node_starts[node];
	}
	for (int rank = 0; rank < team->size; rank++) {
		team->place_of[rank] += team->node_starts[team->node_of[rank]];
		team->order[team->place_of[rank]] = rank;
	}
}

/* @job_ranks includes the member's own. NULL stands for the whole job. */
struct amrdma_team *amr_team_create(struct member *member, uint64_t id, const int *job_ranks,
				    int size)
{
	struct amrdma_team *team = calloc(1, sizeof(*team) + (5 * (size_t)size + 1) * sizeof(int));

	if (!team)
		return NULL;
	*team = (struct amrdma_team) { .member = member, .id = id, .holds = 1, .size = size };
	team->job_ranks = team->room;
	team->node_of = team->job_ranks + size;
	team->place_of = team->node_of + size;
	team->order = team->place_of + size;
	team->node_starts = team->order + size;
	for (int rank = 0; rank < size; rank++) {
		team->job_ranks[rank] = job_ranks ? job_ranks[rank] : rank;
		if (team->job_ranks[rank] == member->index)
			team->rank = rank;
	}
	if (!nodes_number(team)) {
		free(team);
		return NULL;
	}
	places_assign(team);
	list_init(&team->node);
	list_append(&teams_of(member)->all, &team->node);
	return team;
}

void amr_team_put(struct amrdma_team *team)
{
	if (--team->holds)
		return;
	list_remove(&team->node);
	free(team->split);
	free(team);
}

/* Whether the team may start a collective. */
int amr_team_check(const struct amrdma_team *team)
{
	amr_cause_clear();
	if (!team)
		return -EINVAL;
	/* The job's last callbacks run while it closes. */
	return amr_check_rank(team->member->ep) ?: teams_of(team->member)->closed ? -ECANCELED : 0;
}
