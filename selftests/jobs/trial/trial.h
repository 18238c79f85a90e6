/* SPDX-License-Identifier: GPL-2.0 */
/* One collective that a seed chooses, and the result that a serial program would give this rank. */
#ifndef TRIAL_H
#define TRIAL_H

#include "../../lib/ranks.h"

#define TEAM_OPTIONS(...)	(&AMRDMA_OPTIONS(amrdma_team_options, __VA_ARGS__))
#define TRIAL_RANKS_MAX		64

enum verb { BARRIER, BROADCAST, REDUCE, ALLREDUCE, SCAN, GATHER, EXCHANGE, VERBS };

struct trial {
	struct amrdma_team *team;
	uint64_t seed;
	enum verb verb;
	size_t count;		/* of elements in a reduction, and else of bytes */
	enum amrdma_type type;
	enum amrdma_op op;
	int root;		/* or who gets a reduction */
	bool uneven;
	bool in_place;
	size_t send_sizes[TRIAL_RANKS_MAX];
	size_t receive_sizes[TRIAL_RANKS_MAX];
	char *send;
	char *receive;
	char *expected;
	size_t size;		/* of those two. A guard follows */
};

/* No rank has much more than @bytes. */
void trial_make(struct trial *trial, struct amrdma_team *team, uint64_t seed, enum verb verb,
		size_t bytes);
int trial_start(struct trial *trial, struct amrdma_completion *completion);
/* Checks the result, unless the collective has failed with @error. Frees the trial. */
int trial_end(struct trial *trial, int error);
int trial_run(struct amrdma_team *team, uint64_t seed, enum verb verb, size_t bytes);
struct amrdma_team *team_of(struct amrdma_job *job, int local);

#endif
