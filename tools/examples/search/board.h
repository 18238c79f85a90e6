/* SPDX-License-Identifier: MIT */
/* The game of Hex. X moves first and joins top to bottom; O joins left to right. */
#ifndef BOARD_H
#define BOARD_H

#include "mcts.h"

#define SIDE_MAX	15

/* A move is row * side + column. */
struct board {
	/* A word for each row of X's stones, and for each column of O's. */
	uint16_t lines[2][SIDE_MAX];
	uint8_t side;
	uint8_t player;
};

extern const struct game hex;

void board_draw(const struct board *board);

#endif
