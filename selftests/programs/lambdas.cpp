// SPDX-License-Identifier: GPL-2.0
// A job that tries each rule of <amrdma.hpp> on the next rank.
#include <amrdma.hpp>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

int call_twin_elsewhere(amrdma_peer *peer);

static int marks;

[[noreturn]] static void fail(const char *text)
{
	std::fprintf(stderr, "failed: %s\n", text);
	std::exit(1);
}

// twin.cpp has a function of the same name, whose lambda must not be taken for this one.
static int twin(amrdma_peer *peer)
{
	return amrdma::invoke(peer, [] { return 1; }).error;
}

struct alignas(64) wide {
	explicit wide(double first) : value(first)
	{
	}

	double value;
};

static void try_all(amrdma_peer *peer, bool other_process)
{
	const uint64_t unknown = 1;
	const wide half(0.5);
	int factor = 6;

	CHECK(amrdma::invoke(peer, [factor] { return factor * 7; }).value == 42);
	CHECK(amrdma::invoke(peer, [factor] { return factor + 7; }).value == 13);
	CHECK(amrdma::invoke(peer, [half] { return wide(half.value * 3); }).value->value == 1.5);
	CHECK(amrdma::invoke(peer, [] { marks++; }).error == 0);
	CHECK(amrdma::invoke(peer, [] { return marks; }).value == 1);

	auto thrown = amrdma::invoke(peer, []() -> int { throw std::runtime_error("no"); });

	CHECK(thrown.error == -EREMOTEIO && !thrown.value);
	CHECK(amrdma_invoke(peer, amrdma::lambda_id, &unknown, 8, nullptr, 0, -1) == -ENOSYS);
	CHECK(amrdma_invoke(peer, amrdma::lambda_id, &unknown, 3, nullptr, 0, -1) == -ENOSYS);
	CHECK(twin(peer) == -ENOTUNIQ && call_twin_elsewhere(peer) == -ENOTUNIQ);

	// All of that worked although the peer's code lies somewhere else.
	auto there = amrdma::invoke(peer, [] { return reinterpret_cast<uintptr_t>(try_all); });

	CHECK(!there.error && other_process == (there.value != reinterpret_cast<uintptr_t>(try_all)));
}

int main()
{
	amrdma_endpoint *ep;
	amrdma_peer *next;
	amrdma_job *job;

	CHECK(!amrdma_job_join(nullptr, &job));
	ep = amrdma_job_endpoint(job, 0);
	CHECK(!amrdma::serve_lambdas(ep));
	CHECK(!amrdma_rank_peer(ep, (amrdma_rank(ep) + 1) % amrdma_job_size(job), &next));
	try_all(next, amrdma_job_size(job) > 1);
	CHECK(!amrdma_job_leave(job, -1));
	std::puts("all right");
}
