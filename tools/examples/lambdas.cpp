// SPDX-License-Identifier: MIT
// Every rank runs lambdas on the next one. Try: amrdma run -n 4 lambdas
#include <amrdma.hpp>
#include <cstdio>
#include <cstdlib>

static amrdma_endpoint *ep;
static long total;

static void check(int result)
{
	if (result < 0) {
		std::fprintf(stderr, "lambdas: %s\n", amrdma_strerror(result));
		std::exit(1);
	}
}

int main()
{
	amrdma_completion *done;
	amrdma_peer *next;
	amrdma_job *job;

	check(amrdma_job_join(nullptr, &job));
	ep = amrdma_job_endpoint(job, 0);
	const int rank = (amrdma_rank(ep) + 1) % amrdma_job_size(job);

	check(amrdma::serve_lambdas(ep));
	check(amrdma_rank_peer(ep, rank, &next));
	check(amrdma_completion_create(&done));
	for (long i = 1; i <= 1000; i++)
		check(amrdma::call(next, [i] { total += i; }, done));

	struct report {
		int rank;
		long total;
	};
	auto answer = amrdma::invoke(next, [] { return report{ amrdma_rank(ep), total }; });

	check(answer.error);
	check(amrdma_completion_wait(done, ep, -1));
	std::printf("rank %d has added up %ld\n", answer.value->rank, answer.value->total);
	check(amrdma_completion_destroy(done));
	check(amrdma_job_leave(job, -1));
	return answer.value->rank != rank || answer.value->total != 500500;
}
