// SPDX-License-Identifier: GPL-2.0
/* AMRDMA_ELASTIC: handlers that fan out and recurse. */
#include "../lib/test.h"

#define ELASTIC		OPTIONS(.flags = AMRDMA_ELASTIC)
#define REQUESTS_MAX	65536
#define BULK_CALLS_MAX	1024
#define CHILDREN	5
#define QUEUED		2000

enum { SPREAD = FIRST_FREE_ID, KEEP, COUNT, TASK };

static struct amrdma_endpoint *ep;
static int64_t counted, ranks;

FLOW_TEST(a_handler_makes_a_million_calls)
{
	const struct flood flood = { short_run() ? 300000 : 1000000, 8 };

	START(variant->node, NULL, ELASTIC);
	ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
	ASSERT_EQ(0, amrdma_flush(self->peer));
	/* Nothing is taken here meanwhile, so the one handler has to queue them all. */
	server_await(&self->server, &self->server.tally.flooded, 1);
	ASSERT_EQ((int64_t)flood.count, self->server.tally.flooded);
	party_await(&self->me, &self->me.tally.calls, (int64_t)flood.count);
	ASSERT_EQ(0, self->me.tally.wrong);
}

static void send_many(struct amrdma_completion *unused, int error, void *peer)
{
	send_numbered(peer, QUEUED, 4000);
}

FLOW_TEST(callers_outside_handlers_wait_behind_what_handlers_have_queued)
{
	struct amrdma_peer *self_peer;

	party_open(&self->me, ELASTIC);
	server_start(&self->server, variant->node, NULL);
	self->peer = server_connect(&self->server, &self->me);
	server_hold(&self->server, true);
	ASSERT_EQ(0, amrdma_completion_notify(new_completion(), self->me.ep, send_many,
					      self->peer));
	ASSERT_EQ(0, amrdma_wait(self->me.ep, PATIENCE_MS));
	ASSERT_EQ(-ETIMEDOUT, try_numbered(self->peer, 8, CALL_OPTIONS(.timeout_ms = QUIET_MS)));
	ASSERT_EQ(-EAGAIN, try_numbered(self->peer, 8, CALL_OPTIONS(.flags = AMRDMA_NONBLOCK)));
	/* Only for that peer. */
	self_peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	send_numbered(self_peer, 1, 8);

	server_hold(&self->server, false);
	send_numbered(self->peer, 1, 8);
	ASSERT_DELIVERED(QUEUED + 1);
}

/* Replies to none until it has as many as the payload says. */
static void keep(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	static struct amrdma_call *kept[2 * REQUESTS_MAX];
	static uint64_t count;
	size_t args_size;
	const uint64_t *args = amrdma_call_args(call, &args_size);

	CHECK_OK(amrdma_defer(call, &kept[count++]));
	if (count < *(args ?: (const uint64_t *)data))
		return;
	while (count)
		CHECK_OK(amrdma_reply(kept[--count], NULL, 0));
}

void server_prepare(struct party *party)
{
	CHECK_OK(amrdma_register(party->ep, KEEP, keep, NULL));
}

struct spread {
	struct amrdma_peer *peer;
	struct amrdma_completion *replies;
	uint64_t count;
	bool bulk;
	int error;
	char text[512];
};

static void spread_run(struct amrdma_completion *unused, int error, void *arg)
{
	struct spread *spread = arg;

	for (uint64_t i = 0; i < spread->count && !spread->error; i++) {
		if (spread->bulk)
			spread->error = amrdma_call_pull(spread->peer, KEEP, NULL, 0, 0,
							 BULK_OPTIONS(.completion = spread->replies,
								      .args = &spread->count,
								      .args_size = 8));
		else
			spread->error = amrdma_request(spread->peer, KEEP, &spread->count, 8, NULL,
						       0, spread->replies);
	}
	snprintf(spread->text, sizeof(spread->text), "%s", amrdma_strerror(spread->error));
}

/* Makes the requests in one callback. */
static void spread_from(struct party *party, struct spread *spread)
{
	spread->replies = new_completion();
	CHECK_OK(amrdma_completion_notify(new_completion(), party->ep, spread_run, spread));
	while (!spread->text[0])
		CHECK_OK(amrdma_wait(party->ep, PATIENCE_MS));
}

/* The first spread begins before the peer has told whether it takes so many. */
FLOW_TEST(more_requests_and_bulk_calls_than_the_limits_wait_at_once)
{
	START(variant->node, ELASTIC, NULL);
	for (int round = 0; round < 3; round++) {
		struct spread spread = { self->peer, .bulk = round == 1 };

		spread.count = (spread.bulk ? BULK_CALLS_MAX : REQUESTS_MAX) + 1000;
		server_hold(&self->server, true);
		if (!round)
			spread.peer = server_connect(&self->server, &self->me);
		spread_from(&self->me, &spread);
		ASSERT_EQ(0, spread.error) TH_LOG("%s", spread.text);
		server_hold(&self->server, false);
		ASSERT_EQ(0, amrdma_completion_wait(spread.replies, self->me.ep, PATIENCE_MS));
	}
}

ONCE_TEST(without_the_flag_the_message_names_the_limit)
{
	const struct {
		const struct amrdma_options *options;
		bool bulk;
		const char *words;
	} limits[] = {
		{ OPTIONS(.max_results = 10), false, "max_results" },
		{ OPTIONS(.pool_size = SMALLEST, .queue_size = 1000), false, "queue_size" },
		{ NULL, true, "1024 bulk calls" },
	};

	server_start(&self->server, HERE, OPTIONS(.recv_size = SMALLEST));
	server_hold(&self->server, true);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct spread spread = { .count = REQUESTS_MAX, .bulk = limits[i].bulk };

		party_open(&self->me, limits[i].options);
		spread.peer = server_connect(&self->server, &self->me);
		spread_from(&self->me, &spread);
		ASSERT_EQ(-ENOBUFS, spread.error);
		ASSERT_SAYS(spread.text, "AMRDMA_ELASTIC");
		ASSERT_SAYS(spread.text, "handler 4");
		for (size_t j = 0; j < ARRAY_SIZE(limits); j++)
			ASSERT_EQ(i == j, !!strstr(spread.text, limits[j].words));
	}
}

/* A task stands for so many calls, itself included, and replies with how many ran. */
struct task {
	struct amrdma_call *call;
	uint64_t sum;
	int waiting;
};

static void task_release(struct task *task)
{
	if (--task->waiting)
		return;
	CHECK_OK(amrdma_reply(task->call, &task->sum, sizeof(task->sum)));
	free(task);
}

static void child_replied(int error, const void *data, size_t size, void *arg)
{
	struct task *task = arg;

	CHECK_OK(error);
	task->sum += *(const uint64_t *)data;
	task_release(task);
}

static void task_run(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	uint64_t left = *(const uint64_t *)data - 1;
	struct task *task = malloc(sizeof(*task));

	CHECK(task);
	*task = (struct task) { .sum = 1, .waiting = 1 };
	CHECK_OK(amrdma_defer(call, &task->call));
	for (int i = CHILDREN; i; i--) {
		uint64_t share = left / i;

		if (!share)
			continue;
		left -= share;
		task->waiting++;
		CHECK_OK(amrdma_call_with(rank_peer(ep, (int)(mix(++counted) % ranks)), TASK,
					  &share, sizeof(share),
					  CALL_OPTIONS(.on_result = child_replied, .arg = task)));
	}
	task_release(task);
}

static struct amrdma_job *join(const struct amrdma_options *options)
{
	struct amrdma_job *job;

	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoint = options), &job));
	ep = amrdma_job_endpoint(job, 0);
	ranks = amrdma_job_size(job);
	return job;
}

static void recurse(void)
{
	uint64_t calls = rank_prepare(), sum = 0;
	/* The short run has too few calls to reach the default limit. */
	struct amrdma_job *job = join(OPTIONS(.flags = AMRDMA_ELASTIC,
					      .max_results = short_run() ? 100 : 0));

	CHECK_OK(amrdma_register(ep, TASK, task_run, NULL));
	if (!amrdma_rank(ep)) {
		CHECK_OK(amrdma_invoke(rank_peer(ep, 0), TASK, &calls, 8, &sum, 8,
				       2 * PATIENCE_MS));
		CHECK(sum == calls);
	}
	CHECK_OK(amrdma_job_leave(job, 2 * PATIENCE_MS));
}

ROLE(recurse);

ONCE_TEST(results_nest_through_a_million_calls)
{
	struct ranks job;

	ranks_start(&job, 3, "recurse", short_run() ? 20000 : 1000000);
	ASSERT_EQ(0, ranks_wait(&job));
}

static void count(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	counted++;
}

static void broadcast_many(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	for (int i = 0; i < 200; i++)
		CHECK_OK(amrdma_broadcast(ep, COUNT, NULL, 0, NULL));
}

ONCE_TEST(a_handler_makes_more_broadcasts_than_the_limit)
{
	struct amrdma_job *job = join(ELASTIC);

	ASSERT_EQ(0, amrdma_register(ep, SPREAD, broadcast_many, NULL));
	ASSERT_EQ(0, amrdma_register(ep, COUNT, count, NULL));
	ASSERT_EQ(0, amrdma_call_rank(ep, 0, SPREAD, NULL, 0));
	ASSERT_EQ(-EINVAL, amrdma_call_rank(ep, 1, SPREAD, NULL, 0));
	ASSERT_SAYS(amrdma_strerror(-EINVAL), "no such rank");
	ASSERT_EQ(0, amrdma_job_leave(job, PATIENCE_MS));
	ASSERT_EQ(200, counted);
}

TEST_HARNESS_MAIN
