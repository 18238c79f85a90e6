// SPDX-License-Identifier: GPL-2.0
/* Quiesce, under a storm of calls whose exact number each seed fixes. */
#include <pthread.h>

#include "../lib/test.h"

#define THREADS		2
#define PROCESSES	3
#define DEPTH		9
#define STACK_MAX	4096

enum { VISIT, VISIT_ON_WORKER, VISIT_LATER, ECHO };

/* A node of the storm's tree. Its name decides its children, and how it is reached. */
struct visit {
	uint64_t name;
	uint64_t depth;
};

enum way { BY_CALL, BY_WORKER, BY_SERVICE, BY_DECLARED_WORK, BY_RESULT, BY_DEFERRED_RESULT, WAYS };

struct rank {
	struct amrdma_endpoint *ep;
	int64_t visits;
	struct visit stack[STACK_MAX];
	int stacked;
};

static struct rank ranks[THREADS + 1];

static int children_of(struct visit visit)
{
	return visit.depth < DEPTH ? (int)(mix(visit.name) % 4) : 0;
}

static struct visit child_of(struct visit visit, int i)
{
	return (struct visit) { mix(visit.name * 5 + i + 1), visit.depth + 1 };
}

static enum way way_to(struct visit visit)
{
	uint64_t way = mix(~visit.name) % (2 * WAYS);

	return way < WAYS ? way : BY_CALL;
}

/* The same tree, walked here. A worker's visit is a leaf, since it cannot make calls. */
static int64_t count_visits(struct visit root)
{
	struct visit stack[4 * DEPTH] = { root };
	int64_t count = 0;

	for (int size = 1; size; count++) {
		struct visit visit = stack[--size];

		for (int i = 0; way_to(visit) != BY_WORKER && i < children_of(visit); i++)
			stack[size++] = child_of(visit, i);
	}
	return count;
}

static void echoed(int error, const void *data, size_t size, void *rank);

static void go_to(struct rank *me, struct visit visit)
{
	struct amrdma_peer *peer = rank_peer(me->ep, (int)(visit.name % (PROCESSES * THREADS)));
	const unsigned int ids[WAYS] = {
		[BY_WORKER] = VISIT_ON_WORKER, [BY_DECLARED_WORK] = VISIT_LATER,
		[BY_RESULT] = ECHO, [BY_DEFERRED_RESULT] = ECHO,
	};
	enum way way = way_to(visit);

	if (way == BY_SERVICE)
		CHECK_OK(amrdma_service_peer(me->ep, (int)(visit.name % PROCESSES), &peer));
	CHECK_OK(amrdma_call_with(peer, ids[way], &visit, sizeof(visit),
				  CALL_OPTIONS(.on_result = ids[way] == ECHO ? echoed : NULL,
					       .arg = me)));
}

static void branch(struct rank *me, struct visit visit)
{
	for (int i = 0; i < children_of(visit); i++)
		go_to(me, child_of(visit, i));
	/* Now and then, long enough for waves to go round meanwhile. */
	if (mix(visit.name + 1) % 64 == 0)
		usleep(20000);
	__atomic_add_fetch(&me->visits, 1, __ATOMIC_SEQ_CST);
}

static void echoed(int error, const void *data, size_t size, void *rank)
{
	CHECK_OK(error);
	branch(rank, *(const struct visit *)data);
}

static void visit_now(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	branch(rank, *(const struct visit *)data);
}

static void visit_on_worker(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	usleep(((const struct visit *)data)->name % 16 ? 0 : 40000);
	__atomic_add_fetch(&((struct rank *)rank)->visits, 1, __ATOMIC_SEQ_CST);
}

static void visit_later(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	struct rank *me = rank;

	CHECK(me->stacked < STACK_MAX);
	me->stack[me->stacked++] = *(const struct visit *)data;
	CHECK_OK(amrdma_work_begin(me->ep, 1));
}

struct late_echo {
	struct amrdma_call *call;
	struct visit visit;
};

static void *echo_late(void *arg)
{
	struct late_echo *echo = arg;

	usleep(echo->visit.name % 16 ? 0 : 40000);
	CHECK_OK(amrdma_reply(echo->call, &echo->visit, sizeof(echo->visit)));
	free(echo);
	return NULL;
}

static void echo(struct amrdma_call *call, const void *data, size_t size, void *rank)
{
	struct late_echo *late;
	pthread_t thread;

	if (way_to(*(const struct visit *)data) == BY_RESULT) {
		amrdma_reply(call, data, size);
		return;
	}
	late = malloc(sizeof(*late));
	CHECK(late);
	late->visit = *(const struct visit *)data;
	CHECK_OK(amrdma_defer(call, &late->call));
	CHECK(!pthread_create(&thread, NULL, echo_late, late) && !pthread_detach(thread));
}

/* A work-stealing loop's shape: it polls for a while before it takes up declared work. */
static void work_until_quiet(struct rank *me, struct amrdma_completion *quiet)
{
	int64_t due = 0;

	CHECK_OK(amrdma_quiesce_start(me->ep, quiet));
	CHECK(amrdma_quiesce_start(me->ep, quiet) == -EBUSY);
	while (amrdma_completion_test(quiet) == -EINPROGRESS) {
		int ret = amrdma_wait(me->ep, me->stacked ? 1 : PATIENCE_MS);

		CHECK(ret >= 0 || (ret == -ETIMEDOUT && me->stacked));
		if (!me->stacked)
			due = now_ms() + 30;
		while (me->stacked && now_ms() >= due) {
			branch(me, me->stack[--me->stacked]);
			CHECK_OK(amrdma_work_end(me->ep, 1));
		}
	}
	CHECK_OK(amrdma_completion_test(quiet));
}

static void storm_rank(struct amrdma_job *job, int local)
{
	struct amrdma_completion *quiet = new_completion();
	struct rank *me = &ranks[local];

	for (uint64_t seed = 1; seed <= (short_run() ? 5 : 40); seed++) {
		int64_t visits, expected = 0;

		for (int rank = 0; rank < amrdma_job_size(job); rank++) {
			struct visit root = { mix(seed * 100 + rank), seed % 2 ? 0 : DEPTH - 3 };

			expected += count_visits(root);
			if (rank == amrdma_rank(me->ep))
				go_to(me, root);
		}
		work_until_quiet(me, quiet);
		visits = __atomic_exchange_n(&me->visits, 0, __ATOMIC_SEQ_CST);
		if (!local)
			visits += __atomic_exchange_n(&ranks[THREADS].visits, 0, __ATOMIC_SEQ_CST);
		CHECK_OK(amrdma_allreduce(me->ep, &visits, 1, AMRDMA_INT64, AMRDMA_SUM,
					  PATIENCE_MS));
		CHECK(visits == expected);
	}
	CHECK(amrdma_work_end(me->ep, 1) == -ERANGE);
}

static void storm(void)
{
	struct amrdma_job *job;

	rank_prepare();
	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoints = THREADS, .flags = AMRDMA_SERVICE), &job));
	for (int i = 0; i <= THREADS; i++) {
		struct amrdma_endpoint *ep = amrdma_job_endpoint(job, i) ?: amrdma_job_service(job);

		ranks[i].ep = ep;
		CHECK_OK(amrdma_register(ep, VISIT, visit_now, &ranks[i]));
		CHECK_OK(amrdma_register_worker(ep, VISIT_ON_WORKER, visit_on_worker, &ranks[i]));
		CHECK_OK(amrdma_register(ep, VISIT_LATER, visit_later, &ranks[i]));
		CHECK_OK(amrdma_register(ep, ECHO, echo, &ranks[i]));
	}
	CHECK_OK(amrdma_service_start(amrdma_job_service(job)));
	run_threads(job, storm_rank);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(storm);

ONCE_TEST(a_branching_storm_ends_with_the_exact_count)
{
	struct ranks job;

	ranks_start(&job, PROCESSES, "storm", 0);
	ASSERT_EQ(0, ranks_wait(&job));
}

ONCE_TEST(work_declared_on_the_service_endpoint_counts)
{
	struct amrdma_completion *quiet = new_completion();
	struct amrdma_endpoint *ep;
	struct amrdma_job *job;

	ASSERT_EQ(0, amrdma_job_join(JOB_OPTIONS(.flags = AMRDMA_SERVICE), &job));
	ep = amrdma_job_endpoint(job, 0);
	ASSERT_EQ(0, amrdma_service_start(amrdma_job_service(job)));
	ASSERT_EQ(0, amrdma_quiesce(ep, PATIENCE_MS));

	ASSERT_EQ(0, amrdma_work_begin(amrdma_job_service(job), 1));
	ASSERT_EQ(0, amrdma_quiesce_start(ep, quiet));
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(quiet, ep, QUIET_MS));
	ASSERT_EQ(0, amrdma_work_end(amrdma_job_service(job), 1));
	ASSERT_EQ(0, amrdma_completion_wait(quiet, ep, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_job_leave(job, PATIENCE_MS));
}

TEST_HARNESS_MAIN
