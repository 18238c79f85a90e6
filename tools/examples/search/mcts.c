// SPDX-License-Identifier: MIT
/*
 * A playout is a chain of calls. SELECT takes it down the tree, from owner to owner, until
 * EXPAND makes a node and plays at random; BACK then takes the outcome up to the root. Many
 * are under way at once, so their calls share batches.
 */
#include <string.h>

#include "tree.h"

enum { SELECT, EXPAND, BACK };

#define ROOT		UINT64_MAX
#define UNDER_WAY	32	/* playouts, for each rank */

struct search {
	struct example *me;
	const struct game *game;
	struct tree tree;
	uint64_t stream;
	const void *root_state;
	uint64_t budget;
};

struct descent {
	uint64_t key;
	uint64_t state[STATE_MAX / 8];
};

struct ascent {
	uint32_t node;
	uint16_t edge;
	uint8_t outcome;
	uint8_t proof;
};

/* A node's key says where the edge to it is, and its hash picks the node's owner. */
static uint64_t key_of(const struct search *search, const struct node *parent,
		       const struct edge *edge)
{
	return (uint64_t)search->me->rank << 48 | (uint64_t)(parent - search->tree.nodes) << 16 |
	       (edge - parent->edges);
}

static void descend(struct search *search, struct node *node, const void *state)
{
	const struct game *game = search->game;
	struct descent descent;
	struct edge *edge;

	if (!node->edges) {
		uint16_t moves[MOVES_MAX];

		node_add_edges(node, moves, game->moves(state, moves), &search->stream);
	}
	edge = node_select(node);
	descent.key = key_of(search, node, edge);
	memcpy(descent.state, state, game->state_size);
	game->play(descent.state, edge->move);
	/* A flow keeps its order, so no SELECT overtakes the EXPAND. */
	check(amrdma_call_rank(search->me->ep, (int)(scramble(descent.key) % search->me->ranks),
			       edge->started++ ? SELECT : EXPAND, &descent,
			       offsetof(struct descent, state) + game->state_size));
}

static void start_playouts(struct search *search)
{
	for (;;) {
		struct node *root = search->tree.nodes;

		if (root->proof != UNDECIDED || root->started == search->budget ||
		    root->started - root->visits == UNDER_WAY * (uint32_t)search->me->ranks)
			return;
		descend(search, root, search->root_state);
	}
}

static void ascend(struct search *search, struct node *node, enum outcome outcome)
{
	const struct ascent ascent = { node->key >> 16, node->key, outcome, node->proof };

	node->visits++;
	if (node->key == ROOT)
		start_playouts(search);
	else
		check(amrdma_call_rank(search->me->ep, (int)(node->key >> 48), BACK, &ascent,
				       sizeof(ascent)));
}

static struct node *add_node(struct search *search, uint64_t key, const void *state)
{
	struct node *node = tree_add(&search->tree, key);

	node->player = search->game->player(state);
	node->proof = search->game->result(state);
	return node;
}

static enum outcome play_out(struct search *search, void *state)
{
	const struct game *game = search->game;
	uint16_t moves[MOVES_MAX];

	if (game->play_out)
		return game->play_out(state, &search->stream);
	while (game->result(state) == UNDECIDED)
		game->play(state, moves[below(&search->stream, game->moves(state, moves))]);
	return game->result(state);
}

static void on_expand(struct amrdma_call *call, const void *data, size_t size, void *search)
{
	struct descent descent;
	struct node *node;

	memcpy(&descent, data, size);
	node = add_node(search, descent.key, descent.state);
	node->endings++;
	ascend(search, node,
	       node->proof == UNDECIDED ? play_out(search, descent.state) : node->proof);
}

static void on_select(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const struct descent *descent = data;
	struct search *search = arg;
	struct node *node = tree_find(&search->tree, descent->key);

	if (node->proof == UNDECIDED) {
		descend(search, node, descent->state);
	} else {
		node->endings++;
		ascend(search, node, node->proof);
	}
}

static void on_back(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const struct ascent *ascent = data;
	struct search *search = arg;
	struct node *node = &search->tree.nodes[ascent->node];

	node_learn(node, &node->edges[ascent->edge], ascent->outcome, ascent->proof);
	ascend(search, node, ascent->outcome);
}

enum { NODES, ENDINGS, MISMATCHES, BALANCE, PLAYOUTS, MOVE, PROOF, TOTALS };

/* A node and the edge to it are on different ranks. If all agree, their balances sum to 0. */
static void audit(const struct search *search, const struct node *node, uint64_t *totals)
{
	uint64_t visits = node->endings;

	for (uint32_t i = 0; i < node->edge_count; i++) {
		const struct edge *edge = &node->edges[i];

		visits += edge->visits;
		totals[MISMATCHES] += edge->visits != edge->started;
		totals[BALANCE] += edge->visits * scramble(key_of(search, node, edge));
	}
	totals[NODES]++;
	totals[ENDINGS] += node->endings;
	totals[MISMATCHES] += visits != node->visits;
	if (node->key != ROOT) {
		totals[BALANCE] -= node->visits * scramble(node->key);
		return;
	}
	totals[PLAYOUTS] = node->visits;
	totals[MOVE] = node_best_move(node);
	totals[PROOF] = node->proof;
}

struct choice search_choose(struct search *search, const void *state, uint64_t playouts)
{
	uint64_t totals[TOTALS] = {};

	search->root_state = state;
	search->budget = playouts;
	if (search->me->rank == 0) {
		add_node(search, ROOT, state);
		start_playouts(search);
	}
	check(amrdma_quiesce(search->me->ep, -1));

	for (uint32_t i = 0; i < search->tree.count; i++)
		audit(search, &search->tree.nodes[i], totals);
	/* Now, because the next search's calls may come during the all-reduce. */
	tree_clear(&search->tree);
	check(amrdma_allreduce(search->me->ep, totals, TOTALS, AMRDMA_UINT64, AMRDMA_SUM, -1));
	return (struct choice) {
		.move = (int)totals[MOVE],
		.proof = totals[PROOF],
		.playouts = totals[PLAYOUTS],
		.nodes = totals[NODES],
		.adds_up = !totals[MISMATCHES] && !totals[BALANCE] &&
			   totals[ENDINGS] == totals[PLAYOUTS] &&
			   (totals[PLAYOUTS] == playouts || totals[PROOF] != UNDECIDED),
	};
}

struct search *search_create(struct example *me, const struct game *game)
{
	struct search *search = zeroed(1, sizeof(*search));

	check(game->state_size > STATE_MAX || me->ranks > UINT16_MAX ? -EINVAL : 0);
	search->me = me;
	search->game = game;
	search->stream = scramble(me->rank);
	check(amrdma_register(me->ep, SELECT, on_select, search));
	check(amrdma_register(me->ep, EXPAND, on_expand, search));
	check(amrdma_register(me->ep, BACK, on_back, search));
	return search;
}

void search_destroy(struct search *search)
{
	tree_clear(&search->tree);
	free(search->tree.nodes);
	free(search);
}
