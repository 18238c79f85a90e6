// SPDX-License-Identifier: MIT
/* Every rank greets every rank and checks the reply. Try: amrdma run -n 4 hello */
#include <amrdma.h>
#include <stdio.h>
#include <stdlib.h>

enum { GREET };

static void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "hello: %s\n", amrdma_strerror(result));
		exit(1);
	}
}

static void greet(struct amrdma_call *call, const void *data, size_t size, void *ep)
{
	int pair[2] = { amrdma_caller_rank(call), amrdma_rank(ep) };

	amrdma_reply(call, pair, sizeof(pair));
}

int main(void)
{
	struct amrdma_options options = AMRDMA_OPTIONS(amrdma_options, .flags = AMRDMA_ELASTIC);
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	struct amrdma_job *job;
	int right = 0, size;

	check(amrdma_job_join(&AMRDMA_OPTIONS(amrdma_job_options, .endpoint = &options), &job));
	ep = amrdma_job_endpoint(job, 0);
	size = amrdma_job_size(job);
	check(amrdma_register(ep, GREET, greet, ep));

	for (int rank = 0; rank < size; rank++) {
		int pair[2] = { -1, -1 };

		check(amrdma_rank_peer(ep, rank, &peer));
		check(amrdma_invoke(peer, GREET, NULL, 0, pair, sizeof(pair), -1));
		right += pair[0] == amrdma_rank(ep) && pair[1] == rank;
	}
	printf("rank %d: %d of %d replies were right\n", amrdma_rank(ep), right, size);
	check(amrdma_job_leave(job, -1));	/* serves the others until they are done */
	return right != size;
}
