// SPDX-License-Identifier: MIT
/*
 * Counts primes, one block of numbers at a time. Halfway through, rank 0 kills itself, and the rest
 * go on without it. Run it with "amrdma run -n 4 --keep-going". A single process just counts.
 */
#include <signal.h>

#include "example.h"

#define BLOCKS		10
#define BLOCK_SIZE	10000
#define PRIMES		9592	/* below BLOCKS * BLOCK_SIZE */
#define PATIENCE_MS	60000

/* Every rank has a copy. Both only grow, so the greatest copy is the latest. */
enum { NEXT_BLOCK, FOUND, STATE_SIZE };

static bool is_prime(uint64_t number)
{
	for (uint64_t i = 2; i * i <= number; i++) {
		if (number % i == 0)
			return false;
	}
	return number > 1;
}

static int count_block(struct amrdma_team *team, uint64_t *state)
{
	uint64_t found = 0;
	int err;

	for (int i = amrdma_team_rank(team); i < BLOCK_SIZE; i += amrdma_team_size(team))
		found += is_prime(state[NEXT_BLOCK] * BLOCK_SIZE + i);
	err = amrdma_team_reduce(team, &found, &found, 1, AMRDMA_UINT64, AMRDMA_SUM, AMRDMA_TO_ALL,
				 NULL);
	if (!err) {
		state[NEXT_BLOCK]++;
		state[FOUND] += found;
	}
	return err;
}

static int count_the_rest(struct amrdma_job *job, uint64_t *state)
{
	struct amrdma_team *team;
	bool doomed;
	int err;

	check(amrdma_job_team(amrdma_job_endpoint(job, 0), &team));
	doomed = amrdma_team_size(team) > 1 && !amrdma_job_origin(job, amrdma_team_rank(team));
	/* A loss may have ended the last collective well on some ranks only. */
	err = amrdma_team_reduce(team, state, state, STATE_SIZE, AMRDMA_UINT64, AMRDMA_MAX,
				 AMRDMA_TO_ALL, NULL);
	while (!err && state[NEXT_BLOCK] < BLOCKS) {
		if (doomed && state[NEXT_BLOCK] == BLOCKS / 2)
			raise(SIGKILL);
		err = count_block(team, state);
	}
	return err;
}

int main(void)
{
	uint64_t state[STATE_SIZE] = {};
	struct amrdma_job *job;
	int first_size, err;

	check(amrdma_job_join(&AMRDMA_OPTIONS(amrdma_job_options, .flags = AMRDMA_RECOVERABLE),
			      &job));
	first_size = amrdma_job_size(job);
	while ((err = count_the_rest(job, state)) == -EOWNERDEAD)
		check(amrdma_job_recover(&job, PATIENCE_MS));
	check(err);
	if (amrdma_rank(amrdma_job_endpoint(job, 0)) == 0)
		printf("%" PRIu64 " primes, finished on %d of %d ranks, %d errors\n", state[FOUND],
		       amrdma_job_size(job), first_size, state[FOUND] != PRIMES);
	check(amrdma_job_leave(job, -1));
	return state[FOUND] != PRIMES;
}
