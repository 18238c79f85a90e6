// SPDX-License-Identifier: GPL-2.0
/* The collectives' plans, played through for teams that are larger than guests could hold. */
#include <kselftest_harness.h>
#include <limits.h>

#include "library.h"

#define RANKS_MAX	700
#define BYTES		(1 << 20)

enum method { AGREEMENT, BROADCAST, ALLREDUCE };

struct player {
	struct team_member member;
	struct plan plan;
	size_t round;
	int clock;		/* the longest chain of messages that leads to its present round */
	int crossings;
	size_t bytes;
};

struct score {
	int depth;
	size_t most_bytes;
	int crossings;
};

static struct player players[RANKS_MAX];
static char data[BYTES];

static bool receives(const struct step *step)
{
	return step->kind == STEP_MERGE || step->kind == STEP_TAKE_RESULT ||
	       step->kind == STEP_RECEIVE || step->kind == STEP_COMBINE;
}

/* A send notes its time in "calls", and "done" once it has been taken. Returns 0 if none waits. */
static int message_take(int from, int to, size_t size)
{
	const struct plan *plan = &players[from].plan;

	for (struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
		if (step->sent && !step->done && step->peer == to) {
			step->done = step->size == size;
			return step->done ? (int)step->calls : 0;
		}
	}
	return 0;
}

static bool round_play(struct player *player, int rank, const uint32_t *nodes)
{
	struct step *step = player->plan.steps + player->round;
	struct step *end = player->plan.steps + player->plan.count;
	int begun = player->clock;
	bool done = true;

	if (step == end)
		return false;
	do {
		if (receives(step) && !step->done) {
			int time = message_take(step->peer, rank, step->size);

			player->clock = max(player->clock, time);
			done &= step->done = time;
		} else if (!receives(step) && step->kind != STEP_AGREED && !step->sent &&
			   (done || !step->relays)) {
			step->sent = true;
			step->calls = (step->relays ? player->clock : begun) + 1;
			player->bytes += step->size;
			player->crossings += nodes[rank] != nodes[step->peer];
		}
	} while (++step < end && step->joins);
	player->round = done ? (size_t)(step - player->plan.steps) : player->round;
	return done;
}

/* Ranks are dealt out to the nodes. A plan that does not end makes the depth INT_MAX. */
static struct score play(enum method algorithm, int ranks, int node_count)
{
	static uint32_t nodes[RANKS_MAX];
	struct roster roster = { .processes = ranks, .endpoints = 1, .nodes = nodes };
	struct score score = {};

	for (int rank = 0; rank < ranks; rank++)
		nodes[rank] = rank % node_count;
	for (int rank = 0; rank < ranks; rank++) {
		struct player *player = &players[rank];

		*player = (struct player) { .member.coll.member = { &roster, .index = rank } };
		amr_teams_init(&player->member.coll.member);
		player->plan.team = amr_team_create(&player->member.coll.member, 0, NULL, ranks);
		if (algorithm == AGREEMENT)
			amr_plan_agreement(&player->plan);
		else if (algorithm == BROADCAST)
			amr_plan_broadcast(&player->plan, data, BYTES, ranks * 2 / 3);
		else
			amr_plan_allreduce(&player->plan, data, BYTES / 8, 8);
	}
	for (bool moved = true, before = true; moved || before;) {
		before = moved;
		moved = false;
		for (int rank = 0; rank < ranks; rank++)
			moved |= round_play(&players[rank], rank, nodes);
	}
	for (struct player *each = players; each < players + ranks; each++) {
		score.depth =
			max(score.depth, each->round < each->plan.count ? INT_MAX : each->clock);
		score.most_bytes = max(score.most_bytes, each->bytes);
		score.crossings += each->crossings;
		free(each->plan.steps);
		amr_teams_destroy(&each->member.coll.member);
	}
	return score;
}

static int log_up(int count)
{
	return count > 1 ? 32 - __builtin_clz(count - 1) : 0;
}

#define for_each_shape() \
	for (int ranks = 1; ranks <= RANKS_MAX; ranks += 1 + ranks / 20 * ranks / 8) \
		for (int nodes = 1; nodes <= ranks; nodes += 1 + nodes / 8 * nodes)

TEST(an_agreement_has_a_logarithmic_depth_and_crosses_only_between_first_ranks)
{
	for_each_shape() {
		struct score score = play(AGREEMENT, ranks, nodes);

		ASSERT_LE(score.depth, log_up(ranks) + 4);
		ASSERT_LE(score.crossings, nodes * log_up(nodes));
	}
}

TEST(a_broadcast_enters_each_node_once)
{
	for_each_shape() {
		struct score score = play(BROADCAST, ranks, nodes);

		ASSERT_LE(score.depth, (log_up(nodes) + 1) * (log_up(ranks / nodes + 1) + 1));
		ASSERT_LE(score.most_bytes, 2 * BYTES);
		ASSERT_EQ(nodes - 1, score.crossings);
	}
}

TEST(an_allreduce_sends_less_than_twice_the_data)
{
	for_each_shape() {
		struct score score = play(ALLREDUCE, ranks, nodes);

		ASSERT_LE(score.depth, 4 * log_up(ranks) + 4);
		ASSERT_LE(score.most_bytes, 2 * BYTES + 16 * (size_t)ranks);
	}
}

TEST_HARNESS_MAIN
