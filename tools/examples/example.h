/* SPDX-License-Identifier: MIT */
/* What the examples that are jobs share. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <amrdma.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct example {
	struct amrdma_job *job;
	struct amrdma_endpoint *ep;
	int rank;
	int ranks;
};

static inline void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, amrdma_strerror(result));
		exit(1);
	}
}

static inline void *resized(void *array, size_t count, size_t size)
{
	array = reallocarray(array, count ?: 1, size);
	check(array ? 0 : -ENOMEM);
	return array;
}

static inline void *zeroed(size_t count, size_t size)
{
	void *array = calloc(count ?: 1, size);

	check(array ? 0 : -ENOMEM);
	return array;
}

/* Takes a number such as 100 or 4k, from 1 to @max. Anything else prints @usage. */
static inline uint64_t number(const char *text, uint64_t max, const char *usage)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);
	int shift = *end == 'k' || *end == 'K' ? 10 : *end == 'M' ? 20 : *end == 'G' ? 30 : 0;
	bool help = text[0] == '-' && (text[1] == 'h' || text[1] == '-');

	if (value && value <= max >> shift && !end[!!shift])
		return value << shift;
	if (!help)
		fprintf(stderr, "'%s' is not a count from 1 to %" PRIu64 "\n", text, max);
	fputs(usage, help ? stdout : stderr);
	exit(help ? 0 : 2);
}

static inline double seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* A random-looking word for each @x. */
static inline uint64_t scramble(uint64_t x)
{
	x = (x + 1) * UINT64_C(0x9e3779b97f4a7c15);
	x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return x ^ x >> 32;
}

/* The next of a stream of random numbers, below @limit. */
static inline uint32_t below(uint64_t *stream, uint32_t limit)
{
	return (scramble((*stream)++) >> 32) * limit >> 32;
}

static inline void join(struct example *me)
{
	struct amrdma_options elastic = AMRDMA_OPTIONS(amrdma_options, .flags = AMRDMA_ELASTIC);

	check(amrdma_job_join(&AMRDMA_OPTIONS(amrdma_job_options, .endpoint = &elastic), &me->job));
	me->ep = amrdma_job_endpoint(me->job, 0);
	me->rank = amrdma_rank(me->ep);
	me->ranks = amrdma_job_size(me->job);
}

static inline struct amrdma_peer *peer_of(const struct example *me, uint32_t rank)
{
	struct amrdma_peer *peer;

	check(amrdma_rank_peer(me->ep, (int)rank, &peer));
	return peer;
}

/* Sums every rank's @errors, has rank 0 report, and returns the exit status. */
static inline int leave(struct example *me, uint64_t errors, uint64_t count, const char *unit,
			double time)
{
	check(amrdma_allreduce(me->ep, &errors, 1, AMRDMA_UINT64, AMRDMA_SUM, -1));
	if (me->rank == 0)
		printf("%" PRIu64 " %s on %d ranks: %.0f a second, %" PRIu64 " errors\n", count,
		       unit, me->ranks, (double)count / time, errors);
	check(amrdma_job_leave(me->job, -1));
	return errors != 0;
}

#endif
