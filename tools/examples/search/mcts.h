/* SPDX-License-Identifier: MIT */
/* Monte-Carlo tree search for any two-player game, with the tree spread over a job's ranks. */
#ifndef MCTS_H
#define MCTS_H

#include "../example.h"

#define STATE_MAX	256
#define MOVES_MAX	1024

/* The first two are also the players. */
enum outcome { FIRST, SECOND, DRAW, UNDECIDED };

/* A sequential game. Its state is plain bytes, which travel in the calls. */
struct game {
	size_t state_size;
	enum outcome (*player)(const void *state);
	/* Returns how many there are, which is not 0 while the game is undecided. */
	int (*moves)(const void *state, uint16_t *moves);
	void (*play)(void *state, int move);
	enum outcome (*result)(const void *state);
	/* Optional: a faster way to the result of random moves. */
	enum outcome (*play_out)(void *state, uint64_t *stream);
};

struct choice {
	int move;
	enum outcome proof;	/* how best play ends, if the search has found out */
	uint64_t playouts;
	uint64_t nodes;
	bool adds_up;		/* every node's visits agree with its parent's and its children's */
};

/* Takes the handler IDs 0 to 2. */
struct search *search_create(struct example *me, const struct game *game);
void search_destroy(struct search *search);
/* Every rank calls this with the same undecided @state, and gets the same choice. */
struct choice search_choose(struct search *search, const void *state, uint64_t playouts);

#endif
