// SPDX-License-Identifier: MIT
/* One rank's share of the tree, and the rules of UCT. */
#include <math.h>

#include "tree.h"

#define EXPLORATION	0.5

/* The owner was chosen by other bits of the same hash. */
static uint32_t *chain(struct tree *tree, uint64_t key)
{
	return &tree->chains[(scramble(key) >> 32) % TREE_CHAINS];
}

struct node *tree_add(struct tree *tree, uint64_t key)
{
	struct node *node;

	if (tree->count == tree->room) {
		tree->room = 2 * tree->room + 64;
		tree->nodes = resized(tree->nodes, tree->room, sizeof(*node));
	}
	node = &tree->nodes[tree->count++];
	*node = (struct node) { .key = key, .next = *chain(tree, key) };
	*chain(tree, key) = tree->count;
	return node;
}

struct node *tree_find(struct tree *tree, uint64_t key)
{
	for (uint32_t at = *chain(tree, key); at; at = tree->nodes[at - 1].next) {
		if (tree->nodes[at - 1].key == key)
			return &tree->nodes[at - 1];
	}
	abort();
}

void tree_clear(struct tree *tree)
{
	for (; tree->count; tree->count--) {
		free(tree->nodes[tree->count - 1].edges);
		*chain(tree, tree->nodes[tree->count - 1].key) = 0;
	}
}

/* In random order, since untried moves are taken in turn. */
void node_add_edges(struct node *node, uint16_t *moves, int count, uint64_t *stream)
{
	node->edges = zeroed(count, sizeof(*node->edges));
	for (; count; count--) {
		uint16_t *move = &moves[below(stream, count)];

		node->edges[node->edge_count].move = *move;
		node->edges[node->edge_count++].proof = UNDECIDED;
		*move = moves[count - 1];
	}
}

/* The node is undecided, so at least one edge is too. */
struct edge *node_select(struct node *node)
{
	double spread = EXPLORATION * sqrt(log(++node->started)), best_value = -1;
	struct edge *best = node->edges;

	for (struct edge *edge = node->edges; edge < node->edges + node->edge_count; edge++) {
		double value;

		if (!edge->started)
			return edge;
		value = edge->half_points / 2.0 / edge->started + spread / sqrt(edge->started);
		if (edge->proof == UNDECIDED && value > best_value) {
			best_value = value;
			best = edge;
		}
	}
	return best;
}

/* For the player who moves: a win is best, and even the unknown is better than a loss. */
static int worth(const struct node *node, enum outcome proof)
{
	return proof == node->player ? 3 : proof == UNDECIDED ? 2 : proof == DRAW;
}

void node_learn(struct node *node, struct edge *edge, enum outcome outcome, enum outcome proof)
{
	edge->visits++;
	edge->half_points += outcome == node->player ? 2 : outcome == DRAW;
	if (proof == UNDECIDED)
		return;
	edge->proof = proof;
	for (uint32_t i = 0; i < node->edge_count; i++) {
		if (worth(node, node->edges[i].proof) > worth(node, proof))
			proof = node->edges[i].proof;
	}
	node->proof = proof;
}

int node_best_move(const struct node *node)
{
	const struct edge *best = node->edges;

	for (const struct edge *edge = best; edge < node->edges + node->edge_count; edge++) {
		int better = worth(node, edge->proof) - worth(node, best->proof);

		if (better > 0 || (!better && edge->visits > best->visits))
			best = edge;
	}
	return best->move;
}
