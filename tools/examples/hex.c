// SPDX-License-Identifier: MIT
/* Hex, played by a tree search that is spread over the job. */
#include <getopt.h>
#include <unistd.h>

#include "search/board.h"

static const char usage[] =
	"Usage: hex [-s SIDE] [-p PLAYOUTS] [-r SEED] [--solve COUNT]\n"
	"Play X against a random player, and fail unless X wins.\n"
	"\n"
	"  -s, --side SIDE           of the board, up to 15 (default 11)\n"
	"  -p, --playouts PLAYOUTS   for each move (default 4k)\n"
	"  -r, --seed SEED           of the random player (default 1)\n"
	"      --solve COUNT         instead, find the only winning move in 4x4 positions\n"
	"\n"
	"Example: amrdma run -n 4 hex -s 9 -p 16k\n";

#define PUZZLE_SIDE	4
#define PUZZLE_STONES	8
/* The search stops when it has a proof, and a puzzle's whole tree is smaller than this. */
#define PUZZLE_PLAYOUTS	(1 << 24)

static uint64_t side = 11, playouts = 4096, seed = 1, puzzles, total_playouts, errors;
static struct search *search;
static struct example me;

static void fault(const char *text)
{
	if (me.rank == 0) {
		fprintf(stderr, "hex: %s\n", text);
		errors++;
	}
}

static struct choice choose(const struct board *board, uint64_t budget)
{
	struct choice choice = search_choose(search, board, budget);

	total_playouts += choice.playouts;
	if (!choice.adds_up)
		fault("the visit counts do not add up");
	return choice;
}

static void play_at_random(struct board *board)
{
	uint16_t moves[MOVES_MAX];

	hex.play(board, moves[below(&seed, hex.moves(board, moves))]);
}

static void play_game(void)
{
	bool live = me.rank == 0 && isatty(STDOUT_FILENO);
	struct board board = { .side = side };

	while (hex.result(&board) == UNDECIDED) {
		if (live) {
			board_draw(&board);
			printf("\033[%dA", board.side);
			fflush(stdout);
		}
		if (board.player == FIRST)
			hex.play(&board, choose(&board, playouts).move);
		else
			play_at_random(&board);
	}
	if (me.rank == 0)
		board_draw(&board);
	if (hex.result(&board) != FIRST)
		fault("the random player won");
	else if (me.rank == 0)
		puts("X, the search, has won");
}

/* Exhaustive search: counts the winning moves up to @enough, and stores the last. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a puzzle has empty cells */
static int winning_moves(const struct board *board, int enough, int *move)
{
	uint16_t moves[PUZZLE_SIDE * PUZZLE_SIDE];
	int count = hex.moves(board, moves), found = 0, reply;

	for (int i = 0; i < count && found < enough; i++) {
		struct board next = *board;

		hex.play(&next, moves[i]);
		if (hex.result(&next) != UNDECIDED || !winning_moves(&next, 1, &reply)) {
			*move = moves[i];
			found++;
		}
	}
	return found;
}

/* Returns the only winning move, which does not end the game yet. */
static int make_puzzle(struct board *board)
{
	for (;;) {
		struct board next;
		int move;

		*board = (struct board) { .side = PUZZLE_SIDE };
		for (int stones = PUZZLE_STONES + (int)below(&seed, 2); stones; stones--)
			play_at_random(board);
		if (hex.result(board) != UNDECIDED || winning_moves(board, 2, &move) != 1)
			continue;
		next = *board;
		hex.play(&next, move);
		if (hex.result(&next) == UNDECIDED)
			return move;
	}
}

static void solve_puzzles(void)
{
	uint64_t solved = 0;

	for (uint64_t i = 0; i < puzzles; i++) {
		struct board board;
		int move = make_puzzle(&board);
		struct choice choice = choose(&board, PUZZLE_PLAYOUTS);

		if (choice.move == move && choice.proof == board.player)
			solved++;
		else
			fault("the search missed a winning move");
	}
	if (me.rank == 0)
		printf("solved %" PRIu64 " of %" PRIu64 " positions\n", solved, puzzles);
}

static void parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "side", required_argument, NULL, 's' },
		{ "playouts", required_argument, NULL, 'p' },
		{ "seed", required_argument, NULL, 'r' },
		{ "solve", required_argument, NULL, 'z' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, "-s:p:r:h", options, NULL)) != -1) {
		if (option == 's') {
			side = number(optarg, SIDE_MAX, usage);
		} else if (option == 'p') {
			playouts = number(optarg, 1 << 30, usage);
		} else if (option == 'r') {
			seed = number(optarg, UINT32_MAX, usage);
		} else if (option == 'z') {
			puzzles = number(optarg, UINT32_MAX, usage);
		} else {
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? 0 : 2);
		}
	}
	seed = scramble(seed);
}

int main(int argc, char **argv)
{
	double time;

	parse(argc, argv);
	join(&me);
	search = search_create(&me, &hex);
	check(amrdma_barrier(me.ep, -1));
	time = seconds();
	if (puzzles)
		solve_puzzles();
	else
		play_game();
	time = seconds() - time;
	search_destroy(search);
	return leave(&me, errors, total_playouts, "playouts", time);
}
