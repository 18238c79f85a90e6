// SPDX-License-Identifier: GPL-2.0
/* What a quiesce and a symmetric allocation keep apart, report, and say when they time out. */
#include <poll.h>

#include "../lib/test.h"

#define RANKS		4
/* Enough for answers to cross emulated nodes. */
#define SHORT_MS	(slow_kernel() ? 8000 : 3000)

enum { PHASE, NOBODYS = 77 };

static struct amrdma_endpoint *ep;
static struct amrdma_job *job;
static int64_t phase, ran;
static int rank;

static void phase_check(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	CHECK(*(const int64_t *)data == phase);
	ran++;
}

static int64_t join(void)
{
	int64_t arg = rank_prepare();

	CHECK_OK(amrdma_job_join(NULL, &job));
	ep = amrdma_job_endpoint(job, 0);
	rank = amrdma_rank(ep);
	CHECK_OK(amrdma_register(ep, PHASE, phase_check, NULL));
	return arg;
}

static void check_says(int error, int expected, const char *words)
{
	if (error != expected || !strstr(amrdma_strerror(error), words))
		fail(error, words, __FILE__, __LINE__);
}

/* Each way of calling takes its turn at being the first after a phase. Returns how many run. */
static int call_all(struct amrdma_buffer *buffer, struct amrdma_completion *completion)
{
	static int64_t large[4000];
	void *place;

	if (phase % 6 == 5) {
		CHECK_OK(amrdma_broadcast(ep, PHASE, &phase, sizeof(phase), NULL));
		return amrdma_job_size(job);
	}
	large[0] = phase;
	*(int64_t *)amrdma_buffer_data(buffer) = phase;
	for (int to = 0; to < amrdma_job_size(job); to++) {
		struct amrdma_peer *peer = rank_peer(ep, to);

		if (phase % 6 == 0) {
			CHECK_OK(amrdma_call(peer, PHASE, &phase, sizeof(phase)));
		} else if (phase % 6 == 1) {
			CHECK_OK(amrdma_call_rank(ep, to, PHASE, large, sizeof(large)));
		} else if (phase % 6 == 2) {
			CHECK_OK(amrdma_request(peer, PHASE, &phase, 8, NULL, 0, completion));
		} else if (phase % 6 == 3) {
			CHECK_OK(amrdma_call_pull(peer, PHASE, buffer, 0, 8, NULL));
		} else {
			CHECK_OK(amrdma_reserve(peer, PHASE, 8, &place));
			*(int64_t *)place = phase;
			CHECK_OK(amrdma_commit(peer, 8, NULL));
		}
	}
	return amrdma_job_size(job);
}

static void count_phases(void)
{
	struct amrdma_completion *completion = new_completion();
	int64_t phases = join(), expected = 0;
	struct amrdma_buffer *buffer = random_buffer(ep, 8, 1);

	for (; phase < phases; phase++) {
		expected += call_all(buffer, completion);
		CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
		CHECK(ran == expected);
	}
	amrdma_buffer_drop(buffer);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(count_phases);

ONCE_TEST(no_call_runs_a_phase_early)
{
	struct ranks ranks;

	ranks_start(&ranks, RANKS, "count_phases", short_run() ? 60 : 300);
	ASSERT_EQ(0, ranks_wait(&ranks));
	/* With ranks whose parent is not rank 0. */
	ranks_start(&ranks, 7, "count_phases", short_run() ? 12 : 60);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

static void pass_signals(void)
{
	int64_t rounds = join();

	while (rounds--) {
		struct amrdma_semaphore *semaphore;
		struct amrdma_symmetric *symmetric;

		CHECK_OK(amrdma_symmetric_semaphore(ep, PATIENCE_MS, &symmetric, &semaphore));
		phase++;
		for (int to = 0; to < RANKS; to++) {
			CHECK_OK(amrdma_call_rank(ep, to, PHASE, &phase, sizeof(phase)));
			CHECK_OK(amrdma_signal(rank_peer(ep, to),
					       amrdma_symmetric_at(symmetric, to), rank + 1, NULL));
		}
		CHECK_OK(amrdma_semaphore_wait(semaphore, RANKS * (RANKS + 1) / 2, ep,
					       PATIENCE_MS));
		CHECK(!amrdma_semaphore_poll(semaphore));
		CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
		amrdma_symmetric_free(symmetric);
	}
	CHECK(ran == RANKS * phase);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(pass_signals);

ONCE_TEST(no_call_runs_inside_a_symmetric_allocation_that_its_caller_has_left)
{
	struct ranks ranks;

	ranks_start(&ranks, RANKS, "pass_signals", short_run() ? 20 : 100);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

static void fail_unheard(void)
{
	struct amrdma_completion *completion = new_completion();
	struct amrdma_symmetric *symmetric;
	int64_t rounds = join();
	int err;

	CHECK_OK(amrdma_symmetric_alloc(ep, 8, AMRDMA_READ, PATIENCE_MS, &symmetric));
	for (int round = 0; round < rounds; round++) {
		if (rank == 2 && round % 2)
			CHECK_OK(amrdma_call_rank(ep, 3, NOBODYS, NULL, 0));
		else if (rank == 2)
			CHECK_OK(amrdma_put(rank_peer(ep, 1), amrdma_symmetric_at(symmetric, 1), 0,
					    "x", 1, NULL));
		if (round % 4 < 2) {
			err = amrdma_quiesce(ep, PATIENCE_MS);
		} else {
			CHECK_OK(amrdma_completion_reset(completion));
			CHECK_OK(amrdma_quiesce_start(ep, completion));
			err = amrdma_completion_wait(completion, ep, PATIENCE_MS);
		}
		if (rank != 2)
			CHECK_OK(err);
		else if (round % 2)
			check_says(err, -ENOSYS, "rank 3, handler 77: ");
		else
			check_says(err, -EACCES, "rank 1: ");
	}
	amrdma_symmetric_free(symmetric);
	/* Each has been told once. */
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(fail_unheard);

ONCE_TEST(a_failure_that_nobody_was_told_of_comes_back_from_its_callers_quiesce)
{
	struct ranks ranks;

	ranks_start(&ranks, RANKS, "fail_unheard", 20);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

/* Every rank polls until the test lets it go on, as one that had not timed out yet would. */
static void meet_the_others(void)
{
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };

	role_tell(0);
	while (!poll(&input, 1, 0))
		amrdma_wait(ep, 10);
	role_hear();
}

static void let_go_on(struct ranks *ranks)
{
	for (int i = 0; i < ranks->count; i++)
		process_hear(&ranks->processes[i]);
	for (int i = 0; i < ranks->count; i++)
		process_tell(&ranks->processes[i], 0);
}

static void forget_work(void)
{
	int culprit = (int)join();

	if (rank == culprit)
		CHECK_OK(amrdma_work_begin(ep, 1));
	CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
	check_says(amrdma_quiesce(ep, SHORT_MS), -ETIMEDOUT,
		   "waiting for rank 5, which has declared work that amrdma_work_end()");
	if (rank == culprit)
		check_says(amrdma_quiesce(ep, AMRDMA_NO_WAIT), -ETIMEDOUT, "rank 5, which");
	meet_the_others();
	if (rank == culprit)
		CHECK_OK(amrdma_work_end(ep, 1));
	/* For some, it is over before they ask again. */
	if (rank % 2)
		CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	meet_the_others();
	if (rank % 2 == 0)
		CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(forget_work);

ONCE_TEST(a_quiesce_that_times_out_names_the_work_and_can_be_resumed)
{
	struct ranks ranks;

	ranks_start(&ranks, 6, "forget_work", 5);
	let_go_on(&ranks);
	let_go_on(&ranks);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

/* Rank 1 makes no library call meanwhile, and rank 2 only polls. */
static void stay_away(void)
{
	int err;

	join();
	CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	if (rank == 1) {
		role_tell(0);
		role_hear();
	} else if (rank == 2) {
		meet_the_others();
	} else {
		err = amrdma_barrier(ep, SHORT_MS);
		check_says(err, -ETIMEDOUT, "rank 1, which is not polling");
		check_says(err, -ETIMEDOUT, "rank 2, which has not started it");
		CHECK(!strstr(amrdma_strerror(err), "rank 0") &&
		      !strstr(amrdma_strerror(err), "rank 3"));
		meet_the_others();
	}
	if (rank == 1 || rank == 2)
		CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(stay_away);

ONCE_TEST(a_barrier_that_times_out_names_the_ranks_that_it_waited_for)
{
	struct ranks ranks;

	ranks_start(&ranks, RANKS, "stay_away", 0);
	let_go_on(&ranks);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

static void interrupt(int signal)
{
}

static void raise_signal(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	raise(SIGUSR1);
}

/* Rank 0's first wait ends before rank 1 has come. In odd rounds that finishes before its next. */
static void reduce_with_signals(void)
{
	struct amrdma_symmetric *symmetric;

	rank_prepare();
	signal(SIGUSR1, interrupt);
	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoint = OPTIONS(.flags = AMRDMA_INTERRUPTIBLE)),
				 &job));
	ep = amrdma_job_endpoint(job, 0);
	rank = amrdma_rank(ep);
	CHECK_OK(amrdma_register(ep, PHASE, raise_signal, NULL));
	for (int64_t round = 1; round <= 2; round++) {
		int64_t sum = round;

		if (!rank) {
			CHECK_OK(amrdma_call_rank(ep, 0, PHASE, NULL, 0));
			CHECK(amrdma_allreduce(ep, &sum, 1, AMRDMA_INT64, AMRDMA_SUM, -1) ==
			      -EINTR);
		}
		meet_the_others();
		if (!rank && round % 2)
			meet_the_others();
		CHECK_OK(amrdma_allreduce(ep, &sum, 1, AMRDMA_INT64, AMRDMA_SUM, PATIENCE_MS));
		CHECK(sum == round * amrdma_job_size(job));
		if (rank && round % 2)
			meet_the_others();
	}
	CHECK_OK(amrdma_call_rank(ep, rank, PHASE, NULL, 0));
	CHECK_OK(amrdma_symmetric_alloc(ep, 8, 0, PATIENCE_MS, &symmetric));
	amrdma_symmetric_free(symmetric);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(reduce_with_signals);

ONCE_TEST(an_all_reduce_that_a_signal_has_ended_is_taken_up_again)
{
	struct ranks ranks;

	ranks_start(&ranks, 2, "reduce_with_signals", 0);
	for (int meeting = 0; meeting < 3; meeting++)
		let_go_on(&ranks);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

ONCE_TEST(a_leave_that_times_out_says_why)
{
	ASSERT_EQ(0, amrdma_job_join(NULL, &job));
	ASSERT_EQ(0, amrdma_work_begin(amrdma_job_endpoint(job, 0), 1));
	ASSERT_EQ(-ETIMEDOUT, amrdma_job_leave(job, 10));
	ASSERT_SAYS(amrdma_strerror(-ETIMEDOUT), "rank 0, which has declared work");
}

TEST_HARNESS_MAIN
