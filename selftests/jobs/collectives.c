// SPDX-License-Identifier: GPL-2.0
/* Barrier, all-reduce and broadcast, for jobs of several shapes. */
#include <math.h>

#include "../lib/test.h"

#define ROUNDS	10

enum { STAGE, NEWS, SLOW_NEWS, REFUSE };

struct rank {
	struct amrdma_endpoint *ep;
	int rank;
	int size;
	int64_t stage;
	int64_t next_news[PROCESSES_MAX];
	int64_t news;
	int slow_news;
};

static void tell_stage(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	amrdma_reply(call, &((struct rank *)rank)->stage, sizeof(int64_t));
}

static int64_t ask_stage(struct rank *me, int rank)
{
	int64_t stage;

	CHECK_OK(amrdma_invoke(rank_peer(me->ep, rank), STAGE, NULL, 0, &stage, 8, PATIENCE_MS));
	return stage;
}

/* One rank is late each time, and polls meanwhile. Nobody may get out before it is in. */
static void check_barriers(struct rank *me)
{
	struct amrdma_completion *completion = new_completion();

	for (int round = 1; round <= ROUNDS; round++) {
		int late = round * 7 % me->size;

		for (int64_t end = now_ms() + 20; me->rank == late && now_ms() < end;)
			amrdma_wait(me->ep, 5);
		me->stage = round;
		if (round % 2) {
			CHECK_OK(amrdma_barrier(me->ep, PATIENCE_MS));
		} else {
			CHECK_OK(amrdma_barrier_start(me->ep, completion));
			CHECK_OK(amrdma_completion_wait(completion, me->ep, PATIENCE_MS));
		}
		CHECK(ask_stage(me, late) >= round);
	}
}

static void check_reductions(struct rank *me)
{
	const int64_t n = me->size, r = me->rank, sum = n * (n - 1) / 2;
	struct amrdma_completion *completion = new_completion();
	int64_t ints[3][2] = { { r, -r }, { r, -r }, { r, -r } };
	uint64_t naturals[2] = { r ? UINT64_MAX : 1, r ? UINT64_MAX : 1 };
	double reals[3][2];
	int64_t *many = malloc(AMRDMA_REDUCE_MAX * sizeof(*many));
	size_t count = scaled(AMRDMA_REDUCE_MAX / n);

	/* All of these are in flight together. */
	for (enum amrdma_op op = AMRDMA_SUM; op <= AMRDMA_MAX; op++) {
		reals[op][0] = (double)r / 2 - 1;
		reals[op][1] = r == n / 2 ? NAN : 1;
		CHECK_OK(amrdma_allreduce_start(me->ep, ints[op], 2, AMRDMA_INT64, op, completion));
		CHECK_OK(amrdma_allreduce_start(me->ep, reals[op], 2, AMRDMA_DOUBLE, op,
						completion));
	}
	CHECK_OK(amrdma_allreduce(me->ep, &naturals[0], 1, AMRDMA_UINT64, AMRDMA_MIN, PATIENCE_MS));
	CHECK_OK(amrdma_allreduce(me->ep, &naturals[1], 1, AMRDMA_UINT64, AMRDMA_MAX, PATIENCE_MS));
	CHECK_OK(amrdma_completion_wait(completion, me->ep, PATIENCE_MS));
	CHECK(ints[AMRDMA_SUM][0] == sum && ints[AMRDMA_SUM][1] == -sum);
	CHECK(ints[AMRDMA_MIN][0] == 0 && ints[AMRDMA_MIN][1] == 1 - n);
	CHECK(ints[AMRDMA_MAX][0] == n - 1 && ints[AMRDMA_MAX][1] == 0);
	CHECK(naturals[0] == 1 && naturals[1] == (n > 1 ? UINT64_MAX : 1));
	CHECK(reals[AMRDMA_SUM][0] == (double)sum / 2 - (double)n && reals[AMRDMA_MIN][0] == -1);
	CHECK(reals[AMRDMA_MAX][0] == (double)(n - 1) / 2 - 1);
	CHECK(isnan(reals[AMRDMA_SUM][1]) && isnan(reals[AMRDMA_MIN][1]) &&
	      isnan(reals[AMRDMA_MAX][1]));

	CHECK(many);
	for (size_t i = 0; i < count; i++)
		many[i] = r * (int64_t)i;
	CHECK_OK(amrdma_allreduce(me->ep, many, count, AMRDMA_INT64, AMRDMA_SUM, PATIENCE_MS));
	for (size_t i = 0; i < count; i++)
		CHECK(many[i] == sum * (int64_t)i);

	/* The last rank disagrees, and every rank is told. */
	CHECK(amrdma_allreduce(me->ep, many, r == n - 1 ? 1 : 2, AMRDMA_INT64, AMRDMA_SUM,
			       PATIENCE_MS) == (n > 1 ? -EBADE : 0));
	free(many);
}

static void take_news(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct rank *me = arg;

	CHECK(is_numbered(data, size, me->next_news[amrdma_caller_rank(call)]++));
	CHECK(amrdma_caller(call) == rank_peer(me->ep, amrdma_caller_rank(call)));
	me->stage = ++me->news;
}

static void take_slow_news(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	usleep(50000);
	__atomic_add_fetch(&((struct rank *)arg)->slow_news, 1, __ATOMIC_SEQ_CST);
}

static void refuse(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct rank *me = arg;

	if (me->rank == me->size - 1)
		amrdma_reply_error(call, -EDOM);
}

static int broadcast_and_wait(struct rank *me, unsigned int id, const void *data, size_t size,
			      unsigned int flags)
{
	struct amrdma_completion *completion = new_completion();

	CHECK_OK(amrdma_broadcast(me->ep, id, data, size,
				  CALL_OPTIONS(.flags = flags, .completion = completion)));
	return amrdma_completion_wait(completion, me->ep, PATIENCE_MS);
}

static void check_broadcasts(struct rank *me, struct amrdma_job *job)
{
	int count = short_run() ? 5 : 80, last = me->size - 1;
	uint64_t data[20000 / 8];

	/* From everyone at once, and more than may be unfinished. */
	for (int i = 0; i < count; i++) {
		size_t size = i == 3 ? sizeof(data) : (size_t)i;

		fill_numbered(data, size, i);
		CHECK_OK(amrdma_broadcast(me->ep, NEWS, data, size, NULL));
	}
	CHECK_OK(amrdma_quiesce(me->ep, PATIENCE_MS));
	CHECK(me->news == (int64_t)count * me->size);
	CHECK_OK(amrdma_barrier(me->ep, PATIENCE_MS));

	if (me->rank == last) {
		fill_numbered(data, 8, count);
		CHECK_OK(broadcast_and_wait(me, NEWS, data, 8, 0));
		for (int rank = 0; rank <= last; rank++)
			CHECK(ask_stage(me, rank) == (int64_t)count * me->size + 1);
		CHECK_OK(broadcast_and_wait(me, SLOW_NEWS, NULL, 0, AMRDMA_PER_PROCESS));
	}
	if (!me->rank) {
		CHECK(broadcast_and_wait(me, REFUSE, NULL, 0, 0) == -EDOM);
		CHECK(broadcast_and_wait(me, UNKNOWN_ID, NULL, 0, 0) == -ENOSYS);
	}
	CHECK_OK(amrdma_barrier(me->ep, PATIENCE_MS));
	CHECK(__atomic_load_n(&me->slow_news, __ATOMIC_SEQ_CST) ==
	      (amrdma_job_local_of(job, me->rank) == amrdma_job_local_of(job, last)));
}

static void check_rank(struct amrdma_job *job, int local)
{
	static struct rank ranks[PROCESSES_MAX];
	struct rank *me = &ranks[local];

	me->ep = amrdma_job_endpoint(job, local);
	me->rank = CHECK_OK(amrdma_rank(me->ep));
	me->size = amrdma_job_size(job);
	CHECK(amrdma_job_local_of(job, me->rank) == local);
	CHECK(amrdma_job_process_of(job, me->rank) ==
	      strtol(getenv("AMRDMA_RANK") ?: "", NULL, 10));
	CHECK_OK(amrdma_register(me->ep, STAGE, tell_stage, me));
	CHECK_OK(amrdma_register(me->ep, NEWS, take_news, me));
	CHECK_OK(amrdma_register_worker(me->ep, SLOW_NEWS, take_slow_news, me));
	CHECK_OK(amrdma_register(me->ep, REFUSE, refuse, me));
	check_barriers(me);
	check_reductions(me);
	check_broadcasts(me, job);
}

static void collectives(void)
{
	unsigned int endpoints = rank_prepare();
	struct amrdma_job *job;

	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoints = endpoints), &job));
	run_threads(job, check_rank);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(collectives);

FIXTURE(job) {
	struct ranks ranks;
};

FIXTURE_VARIANT(job) {
	int processes;
	int endpoints;
};

FIXTURE_VARIANT_ADD(job, 1_rank) { 1, 1 };
FIXTURE_VARIANT_ADD(job, 2_ranks) { 2, 1 };
FIXTURE_VARIANT_ADD(job, 3_ranks) { 1, 3 };
FIXTURE_VARIANT_ADD(job, 5_ranks) { 5, 1 };
FIXTURE_VARIANT_ADD(job, 16_ranks) { 8, 2 };

FIXTURE_SETUP(job)
{
}

FIXTURE_TEARDOWN(job)
{
}

TEST_F_TIMEOUT(job, collectives, TIMEOUT_S)
{
	ranks_start(&self->ranks, variant->processes, "collectives", variant->endpoints);
	ASSERT_EQ(0, ranks_wait(&self->ranks));
}

static void time_out_once(void)
{
	int64_t value = 1;
	struct amrdma_endpoint *ep;
	struct amrdma_job *job;

	rank_prepare();
	CHECK_OK(amrdma_job_join(NULL, &job));
	ep = amrdma_job_endpoint(job, 0);
	CHECK(amrdma_close(ep) == -EINVAL && amrdma_disconnect(rank_peer(ep, 0)) == -EINVAL);
	if (amrdma_rank(ep)) {
		role_hear();
		CHECK_OK(amrdma_allreduce(ep, &value, 1, AMRDMA_INT64, AMRDMA_SUM, PATIENCE_MS));
	} else {
		CHECK(amrdma_allreduce(ep, &value, 1, AMRDMA_INT64, AMRDMA_SUM, 50) == -ETIMEDOUT);
		role_tell(0);
	}
	CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
	CHECK(value == 1 + amrdma_rank(ep));
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(time_out_once);

ONCE_TEST(a_collective_that_timed_out_goes_on_without_the_callers_memory)
{
	struct ranks ranks;

	ranks_start(&ranks, 2, "time_out_once", 0);
	process_hear(&ranks.processes[0]);
	process_tell(&ranks.processes[1], 0);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

TEST_HARNESS_MAIN
