// SPDX-License-Identifier: MIT
/*
 * The algorithms, as lists of steps. This only reckons. The steps between two ranks are in the same
 * order in both lists, and that is how the engine matches them.
 */
#include "team/team.h"

/* A transfer of nothing is left out, at both of its ends. */
void amr_plan_add(struct plan *plan, struct step step)
{
	if (step.kind >= STEP_SEND && !step.size)
		return;
	if (plan->count == plan->room) {
		struct step *steps = reallocarray(plan->steps, 2 * plan->room + 8, sizeof(step));

		plan->failed |= !steps;
		if (!steps)
			return;
		plan->steps = steps;
		plan->room = 2 * plan->room + 8;
	}
	step.joins = plan->round_open;
	plan->round_open = true;
	plan->steps[plan->count++] = step;
}

/* The next step waits for all those before it. */
void amr_plan_end_round(struct plan *plan)
{
	plan->round_open = false;
}

static void plan_alone(struct plan *plan, enum step_kind kind, int peer)
{
	amr_plan_add(plan, (struct step) { .kind = kind, .peer = peer });
	amr_plan_end_round(plan);
}

/* Recursive doubling. Nodes beyond a power of two go through a partner below it. */
static void agreement_across(struct plan *plan, int node)
{
	const struct amrdma_team *team = plan->team;
	int cube = 1 << (31 - __builtin_clz(team->node_count));
	int partner = (node ^ cube) < team->node_count ? team_rank_at(team, node ^ cube, 0) : -1;

	if (node >= cube) {
		plan_alone(plan, STEP_SEND_UP, partner);
		plan_alone(plan, STEP_TAKE_RESULT, partner);
		return;
	}
	if (partner >= 0)
		plan_alone(plan, STEP_MERGE, partner);
	for (int bit = 1; bit < cube; bit *= 2) {
		plan_alone(plan, STEP_SEND_ACROSS, team_rank_at(team, node ^ bit, 0));
		plan_alone(plan, STEP_MERGE, team_rank_at(team, node ^ bit, 0));
	}
	if (partner >= 0)
		plan_alone(plan, STEP_SEND_OUT, partner);
}

/* Up a tree within each node, across the nodes' first ranks, and down again. */
void amr_plan_agreement(struct plan *plan)
{
	const struct amrdma_team *team = plan->team;
	int node = team->node_of[team->rank], local = team_local_of(team, team->rank);
	int children[FAN_OUT], count = 0;

	for (; count < FAN_OUT && tree_child(local, count, team_node_size(team, node)) >= 0;
	     count++) {
		children[count] = team_rank_at(team, node, local * FAN_OUT + 1 + count);
		plan_alone(plan, STEP_MERGE, children[count]);
	}
	if (local) {
		plan_alone(plan, STEP_SEND_UP, team_rank_at(team, node, tree_parent(local)));
		plan_alone(plan, STEP_TAKE_RESULT, team_rank_at(team, node, tree_parent(local)));
	} else {
		agreement_across(plan, node);
	}
	for (int i = 0; i < count; i++)
		amr_plan_add(plan, (struct step) { .kind = STEP_SEND_DOWN, .peer = children[i] });
	amr_plan_end_round(plan);
	plan_alone(plan, STEP_AGREED, -1);
}

/* For a broadcast, nodes are counted from the root's, and that node's ranks from the root. */
static int tree_node_size(const struct amrdma_team *team, int root, int node)
{
	return team_node_size(team, (team->node_of[root] + node) % team->node_count);
}

static int tree_rank(const struct amrdma_team *team, int root, int node, int local)
{
	if (!node)
		local = (local + team_local_of(team, root)) % tree_node_size(team, root, 0);
	return team_rank_at(team, (team->node_of[root] + node) % team->node_count, local);
}

/*
 * A binary tree, which passes each piece on as it comes. So a rank sends the data twice at most.
 * A node's ranks form a heap, whose last two places are the first ranks of its two child nodes.
 * So the data enters each node once.
 */
void amr_plan_broadcast(struct plan *plan, char *data, size_t size, int root)
{
	const struct amrdma_team *team = plan->team;
	int node = (team->node_of[team->rank] - team->node_of[root] + team->node_count) %
		   team->node_count;
	int count = tree_node_size(team, root, node), local = team_local_of(team, team->rank);
	struct step step = { .kind = STEP_RECEIVE, .to = data, .from = data, .size = size };
	int above = (node - 1) / 2;

	if (!node)
		local = (local - team_local_of(team, root) + count) % count;
	if (local)
		step.peer = tree_rank(team, root, node, (local - 1) / 2);
	else if (node)
		step.peer = tree_rank(team, root, above,
				      (tree_node_size(team, root, above) + (node - 1) % 2 - 1) / 2);
	if (team->rank != root)
		amr_plan_add(plan, step);

	step.kind = STEP_SEND;
	step.relays = team->rank != root;
	/* The later place first, since the network is the slower way. */
	for (int place = 2 * local + 2; place > 2 * local; place--) {
		int below = 2 * node + 1 + place - count;

		if (place < count)
			step.peer = tree_rank(team, root, node, place);
		else if (place < count + 2 && below < team->node_count)
			step.peer = tree_rank(team, root, below, 0);
		else
			continue;
		amr_plan_add(plan, step);
	}
	amr_plan_end_round(plan);
}

/* Some ranks in a circle, and an array of which each of them owns a block. */
struct circle {
	const int *ranks;	/* NULL for all, in the order of their ranks */
	int stride;
	int count;
	int self;
	char *data;
	const size_t *starts;	/* or else the blocks have about as many elements each */
	size_t elements;
	size_t element;
};

static size_t block_start(const struct circle *circle, size_t block)
{
	size_t each = circle->elements / circle->count, more = circle->elements % circle->count;

	if (circle->starts)
		return circle->starts[block];
	return (each * block + min(block, more)) * circle->element;
}

/*
 * Moves the blocks from @first up to @end, to or from a rank. All three are counted from this one.
 */
static void blocks_move(struct plan *plan, const struct circle *circle, enum step_kind kind,
			int peer, int first, int end)
{
	int count = circle->count, other = (circle->self + peer + count) % count;
	struct step step = {
		.kind = kind,
		.peer = circle->ranks ? circle->ranks[(size_t)other * circle->stride] : other,
	};

	for (int left = end - first, at = (circle->self + first) % count; left; at = 0) {
		int run = min(left, count - at);

		step.to = circle->data + block_start(circle, at);
		step.from = step.to;
		step.size = block_start(circle, at + run) - block_start(circle, at);
		amr_plan_add(plan, step);
		left -= run;
	}
}

/* The blocks that a rank still deals with after so many rounds. Each round halves them. */
static int circle_span(const struct circle *circle, int round)
{
	return ((circle->count - 1) >> round) + 1;
}

/* Leaves each rank with its block of the result, having sent each other block once. */
static void circle_reduce(struct plan *plan, const struct circle *circle)
{
	for (int round = 0; circle_span(circle, round) > 1; round++) {
		int span = circle_span(circle, round), half = circle_span(circle, round + 1);

		blocks_move(plan, circle, STEP_SEND, half, half, span);
		blocks_move(plan, circle, STEP_COMBINE, -half, 0, span - half);
		amr_plan_end_round(plan);
	}
}

/* The same backwards, which gives every rank all the blocks. */
static void circle_gather(struct plan *plan, const struct circle *circle)
{
	int round = 0;

	while (circle_span(circle, round) > 1)
		round++;
	while (round--) {
		int span = circle_span(circle, round), half = circle_span(circle, round + 1);

		blocks_move(plan, circle, STEP_SEND, -half, 0, span - half);
		blocks_move(plan, circle, STEP_RECEIVE, half, half, span);
		amr_plan_end_round(plan);
	}
}

/*
 * One rank works out each block, so all get the same bits, and each sends less than twice the data.
 * If the nodes are even, their ranks first share the array out, and each takes only its part
 * across.
 */
void amr_plan_allreduce(struct plan *plan, char *data, size_t count, size_t element)
{
	const struct amrdma_team *team = plan->team;
	int width = team->even ? team->size / team->node_count : 1;
	int place = team->place_of[team->rank], local = place % width;
	const struct circle near = {
		team->order + place - local, 1, width, local, data, NULL, count, element,
	};
	size_t start = block_start(&near, local), size = block_start(&near, local + 1) - start;
	const struct circle far = {
		team->order + local, width, team->size / width, place / width, data + start, NULL,
		size / element, element,
	};

	circle_reduce(plan, &near);
	circle_reduce(plan, &far);
	circle_gather(plan, &far);
	circle_gather(plan, &near);
}

void amr_plan_gather(struct plan *plan, char *data, const size_t *starts)
{
	circle_gather(plan, &(struct circle) {
		.count = plan->team->size, .self = plan->team->rank, .data = data,
		.starts = starts });
}

/* Each round doubles the ranks that a rank's array covers. It sends that before it changes it. */
void amr_plan_scan(struct plan *plan, char *data, size_t size)
{
	const struct amrdma_team *team = plan->team;

	for (int distance = 1; distance < team->size; distance *= 2) {
		if (team->rank + distance < team->size)
			amr_plan_add(plan, (struct step) {
				STEP_SEND, .peer = team->rank + distance, .from = data,
				.size = size });
		amr_plan_end_round(plan);
		if (team->rank >= distance)
			amr_plan_add(plan, (struct step) {
				STEP_COMBINE, .peer = team->rank - distance, .to = data,
				.size = size });
		amr_plan_end_round(plan);
	}
}
