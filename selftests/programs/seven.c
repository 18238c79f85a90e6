// SPDX-License-Identifier: GPL-2.0
/* A job whose rank 1 exits with 7, and is slow to be reaped. The others then exit with 1. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../lib/owner.h"
#include "../lib/ranks.h"

int main(void)
{
	struct amrdma_endpoint *ep;
	struct amrdma_job *job;
	int err;

	CHECK_OK(amrdma_job_join(NULL, &job));
	ep = amrdma_job_endpoint(job, 0);
	CHECK_OK(amrdma_call_rank(ep, 1, UNKNOWN_ID, NULL, 0));
	if (amrdma_rank(ep) == 1)
		memset(zeroed_pages(200 * MIB), 1, 200 * MIB);
	CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
	if (amrdma_rank(ep) == 1)
		_exit(7);
	/* Rank 2 never polls. */
	do {
		err = amrdma_rank(ep) != 2 ? amrdma_wait(ep, PATIENCE_MS) :
		      amrdma_call_with(rank_peer(ep, 1), UNKNOWN_ID, NULL, 0,
				       CALL_OPTIONS(.flags = AMRDMA_NONBLOCK | AMRDMA_UNBATCHED));
	} while (err >= 0 || err == -EAGAIN);
	fprintf(stderr, "%s\n", amrdma_strerror(err));
	_exit(1);
}
