// SPDX-License-Identifier: GPL-2.0
/*
 * rejoin [TIMEOUT_MS]: joins its job twice, and adds up the ranks each time.
 * While it is in the job, it runs the command in $REJOIN_CHILD.
 */
#include <amrdma.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "rejoin: %s\n", amrdma_strerror(result));
		exit(1);
	}
}

int main(int argc, char **argv)
{
	const struct amrdma_job_options options = AMRDMA_OPTIONS(amrdma_job_options,
		.timeout_ms = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0);

	for (int round = 0; round < 2; round++) {
		struct amrdma_endpoint *ep;
		struct amrdma_job *job;
		int64_t sum;

		check(amrdma_job_join(&options, &job));
		ep = amrdma_job_endpoint(job, 0);
		sum = amrdma_rank(ep);
		check(amrdma_allreduce(ep, &sum, 1, AMRDMA_INT64, AMRDMA_SUM, -1));
		printf("%d ranks add up to %d\n", amrdma_job_size(job), (int)sum);
		if (!round && getenv("REJOIN_CHILD"))
			/* NOLINTNEXTLINE(cert-env33-c) */
			check(-system("c=$REJOIN_CHILD; unset REJOIN_CHILD; eval \"$c\""));
		check(amrdma_job_leave(job, -1));
	}
	return 0;
}
