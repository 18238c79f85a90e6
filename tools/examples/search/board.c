// SPDX-License-Identifier: MIT
/* The rules of Hex. */
#include "board.h"

static char stone(const struct board *board, int row, int column)
{
	if (board->lines[FIRST][row] >> column & 1)
		return 'X';
	return board->lines[SECOND][column] >> row & 1 ? 'O' : '.';
}

static enum outcome player(const void *state)
{
	return ((const struct board *)state)->player;
}

static int list_moves(const void *state, uint16_t *moves)
{
	const struct board *board = state;
	int count = 0;

	for (int row = 0; row < board->side; row++) {
		for (int column = 0; column < board->side; column++) {
			if (stone(board, row, column) == '.')
				moves[count++] = row * board->side + column;
		}
	}
	return count;
}

static void play(void *state, int move)
{
	struct board *board = state;
	int row = move / board->side, column = move % board->side;

	if (board->player == FIRST)
		board->lines[FIRST][row] |= 1 << column;
	else
		board->lines[SECOND][column] |= 1 << row;
	board->player ^= 1;
}

/* Floods from the first line. A cell touches the one below it, and the one left of that. */
static bool joined(const uint16_t *lines, int side)
{
	unsigned int reached[SIDE_MAX + 2] = { ~0U };
	bool grew = true;

	while (grew) {
		grew = false;
		for (int i = 1; i <= side; i++) {
			unsigned int above = reached[i - 1], under = reached[i + 1];
			unsigned int here = reached[i];

			reached[i] = lines[i - 1] & (above | above >> 1 | here | here << 1 |
						     here >> 1 | under | under << 1);
			grew |= reached[i] != here;
		}
	}
	return reached[side];
}

static enum outcome result(const void *state)
{
	const struct board *board = state;

	if (joined(board->lines[FIRST], board->side))
		return FIRST;
	return joined(board->lines[SECOND], board->side) ? SECOND : UNDECIDED;
}

/* A full board has one winner, whom the moves after the win cannot change. */
static enum outcome play_out(void *state, uint64_t *stream)
{
	uint16_t moves[SIDE_MAX * SIDE_MAX];

	for (int count = list_moves(state, moves); count; count--) {
		uint16_t *move = &moves[below(stream, count)];

		play(state, *move);
		*move = moves[count - 1];
	}
	return result(state);
}

const struct game hex = { sizeof(struct board), player, list_moves, play, result, play_out };

void board_draw(const struct board *board)
{
	for (int row = 0; row < board->side; row++) {
		printf("%*s", row, "");
		for (int column = 0; column < board->side; column++)
			printf(" %c", stone(board, row, column));
		putchar('\n');
	}
}
