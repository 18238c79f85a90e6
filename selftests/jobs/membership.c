// SPDX-License-Identifier: GPL-2.0
/* Joining and leaving a job, and losing a rank of it. */
#include <malloc.h>

#include "../lib/test.h"

#define SMALL_RINGS	OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST)

enum { SQUARE, UNANSWERED };

static void rejoin(void)
{
	int64_t rounds = rank_prepare();
	struct amrdma_job *job;

	while (rounds--) {
		CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoint = SMALL_RINGS), &job));
		CHECK_OK(amrdma_barrier(amrdma_job_endpoint(job, 0), PATIENCE_MS));
		CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
	}
}

ROLE(rejoin);

ONCE_TEST(join_barrier_leave_three_hundred_times)
{
	struct ranks ranks;

	ranks_start(&ranks, 4, "rejoin", (int64_t)scaled(300));
	ASSERT_EQ(0, ranks_wait(&ranks));
}

static void square(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	uint64_t answer[8] = { *(const uint64_t *)data * *(const uint64_t *)data };

	CHECK_OK(amrdma_reply(call, answer, sizeof(answer)));
}

static void add_up(int error, const void *data, size_t size, void *sum)
{
	CHECK_OK(error);
	*(uint64_t *)sum += *(const uint64_t *)data;
}

/* Answers are 8 times the size of calls, and there are many more than the limit. */
static void all_to_all(void)
{
	uint64_t count = rank_prepare(), sum = 0, expected = 0;
	struct amrdma_options *options = SMALL_RINGS;
	struct amrdma_endpoint *ep;
	struct amrdma_job *job;

	options->max_results = 1000;
	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoint = options), &job));
	ep = amrdma_job_endpoint(job, 0);
	CHECK_OK(amrdma_register(ep, SQUARE, square, NULL));
	for (uint64_t i = 0; i < count; i++) {
		for (int rank = 0; rank < amrdma_job_size(job); rank++) {
			CHECK_OK(amrdma_call_with(rank_peer(ep, rank), SQUARE, &i, sizeof(i),
						  CALL_OPTIONS(.on_result = add_up, .arg = &sum)));
			expected += i * i;
		}
		if (i % 500 == 0)
			CHECK(mallinfo2().uordblks < 2 * MIB);
	}
	CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	CHECK(sum == expected);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(all_to_all);

ONCE_TEST(all_to_all_with_the_smallest_rings)
{
	struct ranks ranks;

	ranks_start(&ranks, 4, "all_to_all", short_run() ? 3000 : 20000);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

static void check_names(int error, int rank, const char *cause)
{
	char words[64];

	snprintf(words, sizeof(words), "rank %d (process %d) %s", rank, rank, cause);
	if (error != -EOWNERDEAD || !strstr(amrdma_strerror(error), words))
		fail(error, words, __FILE__, __LINE__);
}

/* The victim may still be polling in the barrier when this call comes. */
static void keep_unanswered(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	CHECK_OK(amrdma_defer(call, &call));
}

/* Sends without polling, so the flow's end is known before the job has heard of it. */
static int invoke_after_the_end(struct amrdma_peer *peer)
{
	while (!amrdma_peer_error(peer)) {
		amrdma_call_with(peer, UNANSWERED, NULL, 0,
				 CALL_OPTIONS(.flags = AMRDMA_NONBLOCK | AMRDMA_UNBATCHED));
		usleep(1000);
	}
	return amrdma_invoke(peer, UNANSWERED, NULL, 0, NULL, 0, -1);
}

/* Each of the others waits in another way, and exits at once, as a program would. */
static void lose_one(void)
{
	struct amrdma_completion *never = new_completion();
	int victim = (int)rank_prepare(), err;
	struct amrdma_endpoint *ep;
	struct amrdma_job *job;

	CHECK_OK(amrdma_job_join(NULL, &job));
	ep = amrdma_job_endpoint(job, 0);
	CHECK_OK(amrdma_register(ep, UNANSWERED, keep_unanswered, NULL));
	CHECK_OK(amrdma_completion_add(never, 1));
	CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
	CHECK(amrdma_job_lost(job) == -ENOENT);
	role_tell(0);
	if (amrdma_rank(ep) == victim)
		pause();

	switch (amrdma_rank(ep)) {
	case 1:
		err = amrdma_quiesce(ep, -1);
		break;
	case 2:
		while ((err = amrdma_wait(ep, -1)) >= 0)
			;
		break;
	case 3:
		err = amrdma_invoke(rank_peer(ep, victim), UNANSWERED, NULL, 0, NULL, 0, -1);
		break;
	case 4:
		err = amrdma_completion_wait(never, ep, -1);
		break;
	case 6:
		check_names(amrdma_job_leave(job, -1), victim, "died");
		return;
	case 7:
		err = invoke_after_the_end(rank_peer(ep, victim));
		break;
	default:
		err = amrdma_barrier(ep, -1);
	}
	check_names(err, victim, "died");
	CHECK(amrdma_job_lost(job) == victim);
	CHECK(amrdma_barrier(ep, -1) == -EOWNERDEAD);
}

ROLE(lose_one);

/* The root, a rank with children, and a leaf. */
ONCE_TEST(every_rank_learns_which_one_died)
{
	const int victims[] = { 0, 1, 5 };

	for (size_t i = 0; i < ARRAY_SIZE(victims); i++) {
		struct ranks ranks;

		ranks_start(&ranks, 8, "lose_one", victims[i]);
		for (int rank = 0; rank < ranks.count; rank++)
			process_hear(&ranks.processes[rank]);
		process_signal(&ranks.processes[victims[i]], SIGKILL);
		ASSERT_EQ(1, ranks_wait(&ranks));
	}
}

static void miss_one(void)
{
	int absent = (int)rank_prepare();
	struct amrdma_job *job;

	role_tell(0);
	role_hear();
	check_names(amrdma_job_join(JOB_OPTIONS(.timeout_ms = slow_kernel() ? 8000 : 3000), &job),
		    absent, "never joined");
}

ROLE(miss_one);

ONCE_TEST(every_rank_learns_which_one_never_started)
{
	struct ranks jobs[2];

	for (int i = 0; i < 2; i++) {
		ranks_plan(&jobs[i], 3);
		for (int rank = 1 - i; rank < 3 - i; rank++) {
			ranks_start_one(&jobs[i], rank, "miss_one", i ? 2 : 0);
			process_hear(&jobs[i].processes[rank]);
		}
	}
	for (int i = 0; i < 2; i++) {
		for (int rank = 1 - i; rank < 3 - i; rank++)
			process_tell(&jobs[i].processes[rank], 0);
	}
	ASSERT_EQ(0, ranks_wait(&jobs[0]) + ranks_wait(&jobs[1]));
}

static void leave_early(void)
{
	struct amrdma_job *job;

	rank_prepare();
	CHECK_OK(amrdma_job_join(NULL, &job));
	CHECK_OK(amrdma_barrier(amrdma_job_endpoint(job, 0), PATIENCE_MS));
	if (amrdma_rank(amrdma_job_endpoint(job, 0))) {
		CHECK(amrdma_job_leave(job, 50) == -ETIMEDOUT);
	} else {
		role_hear();
		check_names(amrdma_job_leave(job, -1), 1, "left the job");
	}
}

ROLE(leave_early);

ONCE_TEST(a_leave_that_times_out_does_not_hang_the_rest)
{
	struct ranks ranks;

	ranks_start(&ranks, 2, "leave_early", 0);
	ASSERT_EQ(0, process_wait(&ranks.processes[1]));
	process_tell(&ranks.processes[0], 0);
	ASSERT_EQ(0, process_wait(&ranks.processes[0]));
}

static void disagree(void)
{
	unsigned int endpoints = rank_prepare();
	struct amrdma_job *job;

	CHECK(amrdma_job_join(JOB_OPTIONS(.endpoints = endpoints), &job) == -EBADE);
}

ROLE(disagree);

ONCE_TEST(processes_that_disagree_are_all_told)
{
	struct ranks ranks;

	ranks_plan(&ranks, 3);
	for (int i = 0; i < 3; i++)
		ranks_start_one(&ranks, i, "disagree", i == 1 ? 2 : 1);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

static void try_neighbour(void)
{
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	struct amrdma_job *job;
	const char *address;

	rank_prepare();
	CHECK_OK(amrdma_job_join(NULL, &job));
	ep = amrdma_job_endpoint(job, 0);
	if (!amrdma_rank(ep)) {
		role_tell(amrdma_port(ep));
		address = node_address(HERE, (int)role_hear());
		role_tell(amrdma_connect(ep, address, NULL, &peer));
		role_tell(amrdma_connect(ep, address, CONNECT_OPTIONS(.key = getenv("AMRDMA_KEY")),
					 &peer));
		role_hear();
	}
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(try_neighbour);

/* Even though both were started with the same AMRDMA_KEY. */
ONCE_TEST(two_jobs_cannot_call_each_other)
{
	struct ranks jobs[2];
	int64_t ports[2];

	for (int i = 0; i < 2; i++) {
		ranks_start(&jobs[i], 2, "try_neighbour", 0);
		ports[i] = process_hear(&jobs[i].processes[0]);
	}
	for (int i = 0; i < 2; i++) {
		process_tell(&jobs[i].processes[0], ports[1 - i]);
		ASSERT_EQ(-EKEYREJECTED, process_hear(&jobs[i].processes[0]));
		ASSERT_EQ(-EKEYREJECTED, process_hear(&jobs[i].processes[0]));
	}
	for (int i = 0; i < 2; i++) {
		process_tell(&jobs[i].processes[0], 0);
		ASSERT_EQ(0, ranks_wait(&jobs[i]));
	}
}

TEST_HARNESS_MAIN
