/* SPDX-License-Identifier: MIT */
/* One rank's share of the tree. It knows nothing of calls. */
#ifndef TREE_H
#define TREE_H

#include "mcts.h"

struct edge {
	uint32_t started;	/* playouts sent this way; those under way count as lost */
	uint32_t visits;	/* those that have come back */
	uint32_t half_points;	/* for the player who moves */
	uint16_t move;
	uint8_t proof;
};

struct node {
	uint64_t key;
	struct edge *edges;	/* made on the second visit, which most nodes never get */
	uint32_t edge_count;
	uint32_t started;
	uint32_t visits;
	uint32_t endings;	/* the visits that went no deeper */
	uint32_t next;		/* in its hash chain, plus 1 */
	uint8_t player;
	uint8_t proof;
};

#define TREE_CHAINS	65536

struct tree {
	struct node *nodes;
	uint32_t count;
	uint32_t room;
	uint32_t chains[TREE_CHAINS];
};

/* Adding a node moves the others. */
struct node *tree_add(struct tree *tree, uint64_t key);
struct node *tree_find(struct tree *tree, uint64_t key);
void tree_clear(struct tree *tree);

void node_add_edges(struct node *node, uint16_t *moves, int count, uint64_t *stream);
struct edge *node_select(struct node *node);
void node_learn(struct node *node, struct edge *edge, enum outcome outcome, enum outcome proof);
int node_best_move(const struct node *node);

#endif
