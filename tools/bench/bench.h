/* SPDX-License-Identifier: MIT */
/* What the benchmark's programs share. */
#ifndef BENCH_H
#define BENCH_H

#include <amrdma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline void require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "benchmark: %s\n", what);
		exit(1);
	}
}

static inline int check(int result)
{
	if (result < 0)
		require(false, amrdma_strerror(result));
	return result;
}

#endif
