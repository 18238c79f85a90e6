// SPDX-License-Identifier: MIT
/*
 * Multiplies two matrices on a grid of ranks, by SUMMA. Each rank has a block of each matrix. In
 * each step, a column of A goes along the rows' teams, and a row of B along the columns' teams.
 */
#include "example.h"

#define PANEL	32

static const char usage[] = "Usage: matmul [ORDER]\n"
			    "Example: amrdma run -n 6 matmul 1k\n";

/* A team, and the share of a matrix's rows or columns that each of its ranks has. */
struct axis {
	struct amrdma_team *team;
	size_t order;
	size_t first;
	size_t count;
};

static size_t axis_start(const struct axis *axis, int rank)
{
	return axis->order * rank / amrdma_team_size(axis->team);
}

static int axis_owner(const struct axis *axis, size_t index)
{
	int rank = 0;

	while (axis_start(axis, rank + 1) <= index)
		rank++;
	return rank;
}

static struct axis axis_make(struct amrdma_team *all, int colour, size_t order)
{
	struct axis axis = { .order = order };

	check(amrdma_team_split(all, colour, 0, -1, &axis.team));
	axis.first = axis_start(&axis, amrdma_team_rank(axis.team));
	axis.count = axis_start(&axis, amrdma_team_rank(axis.team) + 1) - axis.first;
	return axis;
}

/* Small integers, so that the sums are exact. */
static double entry(int matrix, size_t row, size_t column)
{
	return (double)(scramble(((uint64_t)row << 32 | column) * 2 + matrix) % 19) - 9;
}

/* A is kept by columns and B by rows, so that a panel of either is one piece of memory. */
static double *block_make(int matrix, const struct axis *along, const struct axis *across)
{
	double *block = zeroed(along->count * across->count, sizeof(*block));

	for (size_t k = 0; k < along->count; k++) {
		for (size_t i = 0; i < across->count; i++)
			block[k * across->count + i] =
				matrix ? entry(1, along->first + k, across->first + i) :
					 entry(0, across->first + i, along->first + k);
	}
	return block;
}

/* Starts to broadcast @width lines from @k on. Returns where they will be. */
static const double *panel_share(const struct axis *along, size_t length, double *block,
				 double *spare, size_t k, size_t width,
				 struct amrdma_completion *done)
{
	int owner = axis_owner(along, k);
	bool mine = owner == amrdma_team_rank(along->team);
	double *panel = mine ? block + (k - along->first) * length : spare;

	check(amrdma_team_broadcast(along->team, panel, width * length * sizeof(*panel), owner,
				    &AMRDMA_OPTIONS(amrdma_team_options, .completion = done)));
	return panel;
}

/* A panel has one owner on each axis. */
static size_t panel_end(const struct axis *axis, size_t k, size_t limit)
{
	size_t end = axis_start(axis, axis_owner(axis, k) + 1);

	return end < limit ? end : limit;
}

static void multiply(struct example *me, const struct axis *rows, const struct axis *columns,
		     double *c)
{
	double *a = block_make(0, columns, rows), *b = block_make(1, rows, columns);
	double *spare_a = zeroed(PANEL * rows->count, sizeof(*a));
	double *spare_b = zeroed(PANEL * columns->count, sizeof(*b));
	struct amrdma_completion *done;

	check(amrdma_completion_create(&done));
	for (size_t k = 0, width; k < rows->order; k += width) {
		const double *left, *right;

		width = panel_end(rows, k, panel_end(columns, k, k + PANEL)) - k;
		left = panel_share(columns, rows->count, a, spare_a, k, width, done);
		right = panel_share(rows, columns->count, b, spare_b, k, width, done);
		check(amrdma_completion_wait(done, me->ep, -1));
		for (size_t n = 0; n < width; n++, left += rows->count, right += columns->count) {
			for (size_t i = 0; i < rows->count; i++) {
				for (size_t j = 0; j < columns->count; j++)
					c[i * columns->count + j] += left[i] * right[j];
			}
		}
	}
	amrdma_completion_destroy(done);
	free(spare_a);
	free(spare_b);
	free(a);
	free(b);
}

static uint64_t count_errors(const struct axis *rows, const struct axis *columns, const double *c)
{
	uint64_t errors = 0;

	for (size_t i = 0; i < rows->count * columns->count; i++) {
		double sum = 0;

		for (size_t k = 0; k < rows->order; k++)
			sum += entry(0, rows->first + i / columns->count, k) *
			       entry(1, k, columns->first + i % columns->count);
		errors += sum != c[i];
	}
	return errors;
}

int main(int argc, char **argv)
{
	size_t order = argc > 1 ? number(argv[1], 16384, usage) : 120;
	struct axis rows, columns;
	struct amrdma_team *all;
	struct example me;
	uint64_t errors;
	int width = 1;
	double *c, time;

	join(&me);
	for (int i = 2; i * i <= me.ranks; i++)
		width = me.ranks % i ? width : i;
	check(amrdma_job_team(me.ep, &all));
	/* The ranks in one column of the grid share out the matrices' rows, and so on. */
	rows = axis_make(all, me.rank % width, order);
	columns = axis_make(all, me.rank / width, order);
	c = zeroed(rows.count * columns.count, sizeof(*c));

	time = seconds();
	multiply(&me, &rows, &columns, c);
	time = seconds() - time;
	errors = count_errors(&rows, &columns, c);
	free(c);
	return leave(&me, errors, order * order * order, "products", time);
}
