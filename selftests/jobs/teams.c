// SPDX-License-Identifier: GPL-2.0
/* Teams and their collectives, against a serial result. AMRDMA_SEED repeats a random run. */
#include <math.h>

#include "../lib/test.h"
#include "trial/trial.h"

#define TEAMS		6
#define IN_FLIGHT	4
#define LARGE		(200 * KIB)

enum { COUNT, START_BARRIER };

static struct amrdma_job *join(unsigned int endpoints, const struct amrdma_options *options)
{
	struct amrdma_job *job;

	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoints = endpoints, .endpoint = options), &job));
	return job;
}

static uint64_t seed;

static int colour_of(int split, int job_rank)
{
	return (int)(mix(seed + split * 100L + job_rank) % (split + 2)) - (split % 2 ? 0 : 1);
}

static int key_of(int split, int job_rank)
{
	return (int)(mix(seed + split * 100L + job_rank + 50) % 5) - 2;
}

/* Checks the new team against one that is worked out from its parent's ranks. */
static struct amrdma_team *split_at_random(struct amrdma_team *parent, int split)
{
	int self = amrdma_team_translate(parent, amrdma_team_rank(parent), NULL), size = 0;
	struct amrdma_team *part;

	CHECK_OK(amrdma_team_split(parent, colour_of(split, self), key_of(split, self), PATIENCE_MS,
				   &part));
	CHECK(!part == (colour_of(split, self) == AMRDMA_NO_TEAM));
	for (int key = -2; part && key <= 2; key++) {
		for (int rank = 0; rank < amrdma_team_size(parent); rank++) {
			int other = amrdma_team_translate(parent, rank, NULL);

			if (colour_of(split, other) != colour_of(split, self))
				CHECK(amrdma_team_translate(parent, rank, part) == -ENOENT);
			else if (key_of(split, other) == key)
				CHECK(amrdma_team_translate(NULL, other, part) == size++);
		}
	}
	CHECK(!part || (amrdma_team_size(part) == size &&
			amrdma_team_translate(part, amrdma_team_rank(part), NULL) == self));
	return part;
}

/* Processes are on two nodes in turn. */
static struct amrdma_team *split_by_node(struct amrdma_job *job, struct amrdma_team *all)
{
	int own = amrdma_job_process_of(job, amrdma_team_rank(all));
	struct amrdma_team *node;

	CHECK_OK(amrdma_team_split(all, AMRDMA_SAME_NODE, 0, PATIENCE_MS, &node));
	for (int rank = 0; rank < amrdma_team_size(all); rank++)
		CHECK((amrdma_team_translate(all, rank, node) >= 0) ==
		      (node_count() == 1 || amrdma_job_process_of(job, rank) % 2 == own % 2));
	return node;
}

/* A few collectives at a time, on teams that overlap. Some are waited for, with others open. */
static void run_trials(struct amrdma_job *job, int local)
{
	struct amrdma_endpoint *ep = amrdma_job_endpoint(job, local);
	struct amrdma_team *teams[TEAMS] = { team_of(job, local) };
	struct amrdma_completion *done = new_completion();
	uint64_t next = seed;

	teams[1] = split_by_node(job, teams[0]);
	for (int i = 2; i < TEAMS; i++)
		teams[i] = split_at_random(teams[i == TEAMS - 1 ? 3 : 0], i - 2);
	for (uint64_t round = 0; round < scaled(60); round++) {
		struct trial trials[IN_FLIGHT] = {};

		for (int i = 0; i < IN_FLIGHT; i++, next += 8) {
			struct amrdma_team *team = teams[mix(next) % 2 ? 0 : mix(next + 1) % TEAMS];
			uint64_t own = mix(mix(next + 2) + amrdma_rank(ep));

			if (!team)
				continue;
			trial_make(&trials[i], team, next, mix(next + 3) % VERBS,
				   mix(next + 4) % (LARGE >> (mix(next + 5) % 3 ?
							      mix(next + 6) % 16 : 0)));
			if (own % 16 == 0)
				usleep(own % 20000);
			CHECK_OK(trial_start(&trials[i], own & 32 ? done : NULL));
		}
		CHECK_OK(amrdma_completion_wait(done, ep, PATIENCE_MS));
		for (int i = 0; i < IN_FLIGHT; i++) {
			if (trials[i].team)
				trial_end(&trials[i], 0);
		}
	}
	amrdma_team_free(teams[2]);
}

/* The lowest bits of the argument are the threads. Every other run has the smallest rings. */
static void random_rank(void)
{
	struct amrdma_job *job;

	seed = rank_prepare();
	job = join(seed % 4,
		   seed & 4 ? OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST) : NULL);
	run_threads(job, run_trials);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(random_rank);

ONCE_TEST(random_collectives_on_random_teams_equal_a_serial_run)
{
	static const int shapes[][2] = { { 1, 1 }, { 2, 1 }, { 3, 2 }, { 4, 1 }, { 13, 1 } };
	const char *given = getenv("AMRDMA_SEED");
	int64_t first = given ? strtol(given, NULL, 10) : (int64_t)(mix(now_us()) % 1000000);
	struct ranks ranks;

	TH_LOG("AMRDMA_SEED=%ld", (long)first);
	for (int i = 0; i < (int)ARRAY_SIZE(shapes); i++) {
		ranks_start(&ranks, shapes[i][0], "random_rank", (first + i) * 4 + shapes[i][1]);
		ASSERT_EQ(0, ranks_wait(&ranks));
	}
}

static void long_arrays(struct amrdma_team *team, struct amrdma_endpoint *ep)
{
	for (enum verb verb = BROADCAST; verb < VERBS; verb++)
		CHECK_OK(trial_run(team, verb, verb, verb == ALLREDUCE ? scaled(5 * MIB) : MIB));
	/* Around the largest that the agreement carries, and around a piece. */
	for (size_t bytes = 16184; bytes <= 16392; bytes += bytes == 16200 ? 176 : 8) {
		for (enum verb verb = BROADCAST; verb < VERBS; verb++)
			CHECK_OK(trial_run(team, bytes + verb, verb, bytes));
	}
}

/* Sums of these depend on their order. A different rank is late each time. */
static void same_bits(struct amrdma_team *team, struct amrdma_endpoint *ep)
{
	static double own[6000], sums[6000], first[6000];
	int self = amrdma_team_rank(team), ranks = amrdma_team_size(team);

	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		own[i] = (double)(int64_t)mix(i * 64 + self) / (double)(mix(i + self) % 100000 + 1);
	own[1] = self % 2 ? -0.0 : 0.0;
	own[2] = self ? nan(self % 2 ? "1" : "2") : 1;
	for (int run = 0; run < 4 * ranks; run++) {
		size_t count = run < 2 * ranks ? 100 : ARRAY_SIZE(own);
		enum amrdma_op op = run / ranks % 2 ? AMRDMA_MIN : AMRDMA_SUM;

		if (run % ranks == self)
			usleep(20000);
		CHECK_OK(amrdma_team_reduce(team, own, sums, count, AMRDMA_DOUBLE, op,
					    AMRDMA_TO_ALL, NULL));
		if (run % ranks == 0) {
			memcpy(first, sums, sizeof(first));
			CHECK_OK(amrdma_team_broadcast(team, first, sizeof(first), 0, NULL));
		}
		CHECK(!memcmp((char *)first, (char *)sums, count * sizeof(*sums)) &&
		      isnan(sums[2]));
	}
}

/* One rank is the odd one out in each way. No array may be touched, and the team goes on. */
static void disagreements(struct amrdma_team *team, struct amrdma_endpoint *ep)
{
	static char out[4 * LARGE], in[4 * LARGE];
	int self = amrdma_team_rank(team), ranks = amrdma_team_size(team);

	memset(out, 1, sizeof(out));
	for (int run = 0; run < 2 * ranks; run++) {
		size_t size = run < ranks ? 8 : 40000, sizes[PROCESSES_MAX];
		int odd = self == run % ranks;
		struct amrdma_team *part;

		for (int i = 0; i < ranks; i++)
			sizes[i] = size + (odd && i == (self + 1) % ranks);
		CHECK((odd ? amrdma_team_barrier(team, NULL) :
			     amrdma_team_broadcast(team, in, size, 0, NULL)) == -EBADE);
		CHECK(amrdma_team_broadcast(team, self ? in : out, odd ? LARGE : size, 0, NULL) ==
		      -EBADE);
		CHECK(amrdma_team_broadcast(team, self == odd ? out : in, size, odd, NULL) ==
		      -EBADE);
		for (int way = 0; way < 4; way++)
			CHECK(amrdma_team_reduce(team, out, in, size + (odd && way == 0),
						 odd && way == 1 ? AMRDMA_FLOAT : AMRDMA_INT32,
						 odd && way == 2 ? AMRDMA_MAX : AMRDMA_SUM,
						 odd && way == 3 ? AMRDMA_PREFIX : AMRDMA_TO_ALL,
						 NULL) == -EBADE);
		CHECK(amrdma_team_gather(team, out, in, size + odd, NULL) == -EBADE);
		CHECK(amrdma_team_gather(team, out, in, size,
					 TEAM_OPTIONS(.receive_sizes = sizes)) ==
		      -EBADE);
		CHECK(amrdma_team_exchange(team, out, in, size + odd, NULL) == -EBADE);
		CHECK(amrdma_team_exchange(team, out, in, size,
					   TEAM_OPTIONS(.send_sizes = sizes)) ==
		      -EBADE);
		CHECK((odd ? amrdma_team_split(team, 0, 0, PATIENCE_MS, &part) :
			     amrdma_team_gather(team, out, in, 8, NULL)) == -EBADE);
		CHECK(strstr(amrdma_strerror(-EBADE), "disagree"));
		CHECK(!memchr(in, 1, sizeof(in)));
		CHECK_OK(trial_run(team, run, ALLREDUCE, size));
	}
}

/* These differ in the verb just as they do in the size. */
static void likenesses(struct amrdma_team *team, struct amrdma_endpoint *ep)
{
	char data[4] = {};

	CHECK((amrdma_team_rank(team) ? amrdma_team_broadcast(team, data, 3, 1, NULL) :
					amrdma_team_gather(team, data, data, 1, NULL)) == -EBADE);
}

static void bad_arguments(struct amrdma_team *team, struct amrdma_endpoint *ep)
{
	int ranks = amrdma_team_size(team);
	struct amrdma_team *part;
	double data[16] = {};

	CHECK(amrdma_team_barrier(NULL, NULL) == -EINVAL);
	CHECK(amrdma_team_barrier(team, TEAM_OPTIONS(.flags = 1)) == -EOPNOTSUPP);
	CHECK(amrdma_team_split(team, -3, 0, 0, &part) == -EINVAL);
	CHECK(amrdma_team_broadcast(team, data, 8, ranks, NULL) == -EINVAL);
	CHECK(strstr(amrdma_strerror(-EINVAL), "root"));
	CHECK(amrdma_team_broadcast(team, NULL, 8, 0, NULL) == -EINVAL);
	CHECK(amrdma_team_reduce(team, data, data, 1, AMRDMA_DOUBLE, AMRDMA_XOR, 0, NULL) ==
	      -EINVAL);
	CHECK(amrdma_team_reduce(team, data, data, 1, 99, AMRDMA_SUM, 0, NULL) == -EINVAL);
	CHECK(amrdma_team_reduce(team, data, data, 1, AMRDMA_INT64, AMRDMA_CUSTOM, 0, NULL) ==
	      -EINVAL);
	CHECK(amrdma_team_reduce(team, data, data, SIZE_MAX, AMRDMA_INT64, AMRDMA_SUM, 0, NULL) ==
	      -EINVAL);
	CHECK(amrdma_team_gather(team, data, data, SIZE_MAX / 2, NULL) == -EINVAL);
	CHECK(amrdma_team_exchange(team, data, data + 1, 8, NULL) == -EINVAL);
	CHECK(amrdma_team_translate(team, ranks, NULL) == -EINVAL);
	/* The released all-reduce takes what it took. */
	CHECK(amrdma_allreduce(ep, data, 1, AMRDMA_FLOAT, AMRDMA_SUM, 0) == -EINVAL);
	CHECK(amrdma_allreduce(ep, data, 1, AMRDMA_INT64, AMRDMA_PRODUCT, 0) == -EINVAL);
	CHECK_OK(trial_run(team, 1, SCAN, 100));
}

/* Rank 0 gives up before the others begin, and frees its array. */
static void giving_up(struct amrdma_team *team, struct amrdma_endpoint *ep)
{
	struct amrdma_team *part;

	for (size_t count = 1; count <= LARGE; count *= LARGE) {
		int *data = calloc(count, sizeof(*data)), ret;
		bool first = amrdma_team_rank(team) == 0;

		CHECK(data);
		*data = 1;
		if (!first)
			CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
		ret = amrdma_team_reduce(team, data, data, count, AMRDMA_INT32, AMRDMA_SUM,
					 AMRDMA_TO_ALL, TEAM_OPTIONS(.timeout_ms = first ? 50 : 0));
		if (first)
			CHECK(ret == -ETIMEDOUT && strstr(amrdma_strerror(ret), "rank"));
		else
			CHECK(count > 1 ? ret == -ECANCELED :
					  !ret && *data == amrdma_team_size(team));
		free(data);
		if (first)
			CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
		CHECK_OK(trial_run(team, count, GATHER, count));
	}
	if (amrdma_team_rank(team) == 0) {
		CHECK(amrdma_team_split(team, 0, 0, 50, &part) == -ETIMEDOUT);
		CHECK(amrdma_team_split(team, 1, 0, 50, &part) == -EINVAL);
	}
	CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
	CHECK_OK(amrdma_team_split(team, 0, 0, PATIENCE_MS, &part));
	CHECK_OK(trial_run(part, 1, GATHER, 100));
}

static void count_call(struct amrdma_call *call, const void *data, size_t size, void *sum)
{
	CHECK(size == sizeof(int) && *(const int *)data == amrdma_caller_rank(call));
	*(int *)sum += 1 << *(const int *)data;
}

static struct amrdma_completion *from_handler;

static void start_barrier(struct amrdma_call *call, const void *data, size_t size, void *team)
{
	CHECK(amrdma_team_barrier(team, NULL) == -EDEADLK);
	CHECK_OK(amrdma_team_barrier(team, TEAM_OPTIONS(.completion = from_handler)));
	amrdma_team_free(team);
}

static void calls(struct amrdma_team *team, struct amrdma_endpoint *ep)
{
	int self = amrdma_rank(ep), sum = 0, expected = 0;
	struct amrdma_team *part;

	from_handler = new_completion();
	CHECK_OK(amrdma_register(ep, COUNT, count_call, &sum));
	CHECK_OK(amrdma_team_split(team, self % 4 == 1, -self, PATIENCE_MS, &part));
	CHECK_OK(amrdma_register(ep, START_BARRIER, start_barrier, part));
	for (int rank = 0; rank < amrdma_team_size(part); rank++)
		expected += 1 << amrdma_team_translate(part, rank, NULL);
	CHECK_OK(amrdma_team_call(part, COUNT, &self, sizeof(self), NULL));
	CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	CHECK(sum == expected);
	if (amrdma_team_rank(part) == 0)
		CHECK_OK(amrdma_team_call(part, START_BARRIER, NULL, 0, NULL));
	CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	CHECK_OK(amrdma_completion_wait(from_handler, ep, PATIENCE_MS));
}

#define TEAM_TEST(name, processes, body)				\
	static void body##_rank(void)					\
	{								\
		struct amrdma_job *job;					\
									\
		rank_prepare();						\
		job = join(1, NULL);					\
		body(team_of(job, 0), amrdma_job_endpoint(job, 0));	\
		CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));		\
	}								\
	ROLE(body##_rank);						\
	ONCE_TEST(name)							\
	{								\
		struct ranks ranks;					\
									\
		ranks_start(&ranks, processes, #body "_rank", 0);	\
		ASSERT_EQ(0, ranks_wait(&ranks));			\
	}

TEAM_TEST(arrays_of_any_length, 3, long_arrays)
TEAM_TEST(a_floating_result_has_the_same_bits_everywhere_and_always, 5, same_bits)
TEAM_TEST(ranks_that_disagree_all_get_ebade, 5, disagreements)
TEAM_TEST(one_verb_is_not_taken_for_another, 2, likenesses)
TEAM_TEST(a_bad_argument_takes_no_part, 3, bad_arguments)
TEAM_TEST(a_rank_that_times_out_holds_nobody_up, 4, giving_up)
TEAM_TEST(calls_reach_the_team_and_handlers_start_collectives, 9, calls)

TEST_HARNESS_MAIN
