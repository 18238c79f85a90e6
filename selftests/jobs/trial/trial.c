// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trial.h"

#define GUARD		64
/* An element of the custom operation: a sum, a greatest and an exclusive or. */
#define LANES		3

static const enum amrdma_op lane_ops[LANES] = { AMRDMA_SUM, AMRDMA_MAX, AMRDMA_XOR };

static uint64_t draw(const struct trial *trial, uint64_t a, uint64_t b)
{
	return mix(mix(trial->seed + a) + b);
}

static bool is_real(enum amrdma_type type)
{
	return type == AMRDMA_FLOAT || type == AMRDMA_DOUBLE;
}

static size_t word_size(enum amrdma_type type)
{
	return type == AMRDMA_INT32 || type == AMRDMA_UINT32 || type == AMRDMA_FLOAT ? 4 : 8;
}

/* All types are worked on as 64-bit integers. Reals are small ones, whose results are exact. */
static uint64_t word_of(const struct trial *trial, int rank, size_t index)
{
	uint64_t word = draw(trial, 100 + rank, index);

	if (is_real(trial->type) && trial->op == AMRDMA_PRODUCT)
		return (word & 1 ? 1 : -1) * (word & 6 || rank > 20 ? 1L : 2L);
	if (is_real(trial->type))
		return word % 2001 - 1000;
	if (trial->op == AMRDMA_AND)
		word |= mix(word) | mix(~word);
	if (trial->op == AMRDMA_OR)
		word &= mix(word) & mix(~word);
	word |= trial->op == AMRDMA_PRODUCT;
	if (trial->type == AMRDMA_INT32)
		return (int32_t)word;
	return trial->type == AMRDMA_UINT32 ? (uint32_t)word : word;
}

static uint64_t words_combine(enum amrdma_type type, enum amrdma_op op, uint64_t a, uint64_t b)
{
	bool natural = type == AMRDMA_UINT32 || type == AMRDMA_UINT64;
	bool less = natural ? a < b : (int64_t)a < (int64_t)b;
	const uint64_t results[] = {
		[AMRDMA_SUM] = a + b, [AMRDMA_MIN] = less ? a : b, [AMRDMA_MAX] = less ? b : a,
		[AMRDMA_PRODUCT] = a * b, [AMRDMA_AND] = a & b, [AMRDMA_OR] = a | b,
		[AMRDMA_XOR] = a ^ b,
	};

	return results[op];
}

static void word_store(const struct trial *trial, void *array, size_t index, uint64_t word)
{
	if (trial->type == AMRDMA_FLOAT)
		((float *)array)[index] = (float)(int64_t)word;
	else if (trial->type == AMRDMA_DOUBLE)
		((double *)array)[index] = (double)(int64_t)word;
	else if (word_size(trial->type) == 4)
		((uint32_t *)array)[index] = (uint32_t)word;
	else
		((uint64_t *)array)[index] = word;
}

static void lanes_combine(void *into, const void *from, size_t count, void *trial)
{
	const uint64_t *other = from;
	uint64_t *own = into;

	CHECK(((struct trial *)trial)->op == AMRDMA_CUSTOM);
	for (size_t i = 0; i < count * LANES; i++)
		own[i] = words_combine(AMRDMA_UINT64, lane_ops[i % LANES], own[i], other[i]);
}

static void buffers_make(struct trial *trial, size_t send_size, size_t size)
{
	trial->size = size;
	trial->send = malloc(send_size + 1);
	trial->receive = malloc(size + GUARD);
	trial->expected = malloc(size + GUARD);
	CHECK(trial->send && trial->receive && trial->expected);
	memset(trial->receive, 0xa5, size + GUARD);
	memset(trial->expected, 0xa5, size + GUARD);
}

static void reduction_make(struct trial *trial, int self, int ranks, size_t bytes)
{
	size_t words, lanes;
	int last = ranks - 1;

	trial->type = draw(trial, 3, 0) % (AMRDMA_FLOAT + 1);
	trial->op = draw(trial, 4, 0) % (is_real(trial->type) ? AMRDMA_AND : AMRDMA_CUSTOM + 1);
	if (trial->op == AMRDMA_CUSTOM)
		trial->type = AMRDMA_UINT64;
	lanes = trial->op == AMRDMA_CUSTOM ? LANES : 1;
	trial->count = bytes / word_size(trial->type) / lanes;
	words = trial->count * lanes;
	if (trial->verb == SCAN) {
		trial->root = draw(trial, 5, 0) % 2 ? AMRDMA_PREFIX : AMRDMA_PREFIX_BEFORE;
		last = self - (trial->root == AMRDMA_PREFIX_BEFORE);
	} else if (trial->verb == ALLREDUCE) {
		trial->root = AMRDMA_TO_ALL;
	} else if (trial->root != self) {
		last = -1;
	}
	buffers_make(trial, words * word_size(trial->type), words * word_size(trial->type));
	for (size_t i = 0; i < words; i++) {
		enum amrdma_op op = lanes > 1 ? lane_ops[i % LANES] : trial->op;
		uint64_t result = word_of(trial, 0, i);

		word_store(trial, trial->in_place ? trial->receive : trial->send, i,
			   word_of(trial, self, i));
		for (int rank = 1; rank <= last; rank++)
			result = words_combine(trial->type, op, result, word_of(trial, rank, i));
		if (last >= 0 || trial->in_place)
			word_store(trial, trial->expected, i,
				   last >= 0 ? result : word_of(trial, self, i));
	}
}

/* Only an all-to-all has different data for each receiver. */
static size_t part_size(const struct trial *trial, int from, int to)
{
	uint64_t choice = draw(trial, 200 + from, trial->verb == EXCHANGE ? to : 0);

	if (trial->verb == BROADCAST)
		return from == trial->root ? trial->count : 0;
	return !trial->uneven ? trial->count : choice % 5 ? trial->count >> choice / 8 % 9 : 0;
}

static char *part_fill(const struct trial *trial, char *at, int from, int to)
{
	uint64_t word = draw(trial, 300 + from, trial->verb == EXCHANGE ? to : 0);

	for (size_t left = part_size(trial, from, to); left; left--, word += 0x9e3779b97f4a7c15)
		*at++ = (char)(word >> 56);
	return at;
}

static void copy_make(struct trial *trial, int self, int ranks, size_t bytes)
{
	size_t in = 0, out = 0, own = 0;
	char *expected, *send;

	trial->count = trial->verb == BROADCAST ? bytes : (bytes + ranks - 1) / ranks;
	for (int rank = 0; rank < ranks; rank++) {
		own = rank == self ? in : own;
		in += trial->receive_sizes[rank] = part_size(trial, rank, self);
		out += trial->send_sizes[rank] = part_size(trial, self, rank);
	}
	buffers_make(trial, out, in);
	expected = trial->expected;
	send = trial->send;
	for (int rank = 0; rank < ranks; rank++) {
		expected = part_fill(trial, expected, rank, self);
		send = part_fill(trial, send, self, rank);
	}
	if (trial->verb == BROADCAST || (trial->verb == GATHER && trial->in_place))
		part_fill(trial, trial->receive + own, self, self);
}

void trial_make(struct trial *trial, struct amrdma_team *team, uint64_t seed, enum verb verb,
		size_t bytes)
{
	int self = amrdma_team_rank(team), ranks = amrdma_team_size(team);

	CHECK(ranks <= TRIAL_RANKS_MAX);
	*trial = (struct trial) { .team = team, .seed = mix(seed), .verb = verb };
	trial->root = (int)(draw(trial, 0, 0) % ranks);
	trial->uneven = draw(trial, 1, 0) % 2;
	trial->in_place = draw(trial, 2, self) % 2;
	if (verb == BARRIER)
		buffers_make(trial, 0, 0);
	else if (verb == REDUCE || verb == ALLREDUCE || verb == SCAN)
		reduction_make(trial, self, ranks, bytes);
	else
		copy_make(trial, self, ranks, bytes);
}

int trial_start(struct trial *trial, struct amrdma_completion *completion)
{
	struct amrdma_team_options *options = TEAM_OPTIONS(.completion = completion,
							   .timeout_ms = PATIENCE_MS);
	const char *send = trial->in_place ? trial->receive : trial->send;
	int self = amrdma_team_rank(trial->team);

	if (trial->uneven && trial->verb >= GATHER)
		options->receive_sizes = trial->receive_sizes;
	switch (trial->verb) {
	case BARRIER:
		return amrdma_team_barrier(trial->team, options);
	case BROADCAST:
		return amrdma_team_broadcast(trial->team, trial->receive, trial->count, trial->root,
					     options);
	case GATHER:
		for (int rank = 0; trial->in_place && rank < self; rank++)
			send += trial->receive_sizes[rank];
		return amrdma_team_gather(trial->team, send, trial->receive,
					  trial->receive_sizes[self], options);
	case EXCHANGE:
		options->send_sizes = trial->uneven ? trial->send_sizes : NULL;
		return amrdma_team_exchange(trial->team, trial->send, trial->receive, trial->count,
					    options);
	default:
		if (trial->op == AMRDMA_CUSTOM) {
			options->combine = lanes_combine;
			options->arg = trial;
			options->element_size = LANES * sizeof(uint64_t);
		}
		return amrdma_team_reduce(trial->team, send, trial->receive, trial->count,
					  trial->type, trial->op, trial->root, options);
	}
}

int trial_end(struct trial *trial, int error)
{
	size_t from = error ? trial->size : 0;
	bool right = !memcmp(trial->receive + from, trial->expected + from,
			     trial->size + GUARD - from);

	if (!right)
		fprintf(stderr,
			"# verb %d of %zu, type %d, operation %d, root %d, on rank %d of %d\n",
			trial->verb, trial->count, trial->type, trial->op, trial->root,
			amrdma_team_rank(trial->team), amrdma_team_size(trial->team));
	CHECK(right);
	free(trial->send);
	free(trial->receive);
	free(trial->expected);
	return error;
}

int trial_run(struct amrdma_team *team, uint64_t seed, enum verb verb, size_t bytes)
{
	struct trial trial;

	trial_make(&trial, team, seed, verb, bytes);
	return trial_end(&trial, trial_start(&trial, NULL));
}

struct amrdma_team *team_of(struct amrdma_job *job, int local)
{
	struct amrdma_team *team;

	CHECK_OK(amrdma_job_team(amrdma_job_endpoint(job, local), &team));
	return team;
}
