// SPDX-License-Identifier: GPL-2.0
/* Calls that return something. */
#include <pthread.h>

#include "../lib/fabric.h"
#include "../lib/test.h"

#define KEPT_MAX	20000
#define UNTOUCHED	UINT64_C(0x5555555555555555)

enum { SQUARE = FIRST_FREE_ID, MIRROR, FAIL, KEEP, RELEASE };

static struct {
	struct amrdma_call *call;
	uint64_t value;
} kept[KEPT_MAX];
static int kept_count;

static void square(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	uint64_t result = *(const uint64_t *)data * *(const uint64_t *)data;

	CHECK_OK(amrdma_reply(call, &result, sizeof(result)));
	CHECK(amrdma_reply(call, NULL, 0) == -EALREADY);
}

static void mirror(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply(call, data, size);
}

static void fail_with(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply_error(call, *(const int *)data);
}

static void keep(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	CHECK(kept_count < KEPT_MAX);
	kept[kept_count].value = *(const uint64_t *)data + 1;
	CHECK_OK(amrdma_defer(call, &kept[kept_count++].call));
	((struct party *)party)->tally.extra++;
}

static void *answer_kept(void *unused)
{
	while (kept_count--)
		amrdma_reply(kept[kept_count].call, &kept[kept_count].value, sizeof(uint64_t));
	kept_count = 0;
	return NULL;
}

/* Answers the kept calls, last first: from another thread if there is a payload. */
static void release(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	pthread_t thread;

	if (size)
		CHECK(!pthread_create(&thread, NULL, answer_kept, NULL) &&
		      !pthread_join(thread, NULL));
	else
		answer_kept(NULL);
}

void server_prepare(struct party *party)
{
	const amrdma_handler_fn handlers[] = { square, mirror, fail_with, keep, release };

	for (unsigned int i = 0; i < ARRAY_SIZE(handlers); i++)
		CHECK_OK(amrdma_register(party->ep, SQUARE + i, handlers[i], party));
}

static int request(struct amrdma_peer *peer, unsigned int id, uint64_t value, uint64_t *result,
		   struct amrdma_completion *completion)
{
	*result = UNTOUCHED;
	return amrdma_request(peer, id, &value, sizeof(value), result, sizeof(*result), completion);
}

struct outcome {
	int count;
	int error;
	uint64_t value;
	int errors[256];
};

static void record(int error, const void *data, size_t size, void *arg)
{
	struct outcome *outcome = arg;

	outcome->count++;
	outcome->error = error;
	outcome->errors[-error]++;
	if (size == sizeof(uint64_t))
		outcome->value = *(const uint64_t *)data;
}

FLOW_TEST(to_memory_to_a_callback_or_blocking)
{
	struct amrdma_completion *completion = new_completion();
	uint64_t seven = 7, result, *place;
	struct outcome outcome = {};
	size_t length = 0;

	START(variant->node, NULL, NULL);
	ASSERT_EQ(8, amrdma_invoke(self->peer, SQUARE, &seven, 8, &result, 8, PATIENCE_MS));
	ASSERT_EQ(49U, result);

	ASSERT_EQ(0, request(self->peer, SQUARE, 9, &result, completion));
	ASSERT_EQ(0, amrdma_call_with(self->peer, SQUARE, &seven, 8,
				      CALL_OPTIONS(.on_result = record, .arg = &outcome)));
	ASSERT_EQ(0, amrdma_reserve(self->peer, SQUARE, 8, (void **)&place));
	*place = 3;
	ASSERT_EQ(0, amrdma_commit(self->peer, 8,
				   CALL_OPTIONS(.completion = completion, .result = &seven,
						.result_size = 8, .result_length = &length)));
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(81U, result);
	ASSERT_EQ(49U, outcome.value);
	ASSERT_EQ(9U, seven);
	ASSERT_EQ(8U, length);
}

FLOW_TEST(arrays_up_to_the_limit)
{
	const size_t sizes[] = { 0, 1, 2040, 2041, 16312, 16313, 100000, AMRDMA_PAYLOAD_MAX };
	static uint64_t out[AMRDMA_PAYLOAD_MAX / 8], back[AMRDMA_PAYLOAD_MAX / 8];

	START(variant->node, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(sizes) - short_run(); i++) {
		fill_numbered(out, sizes[i], i);
		ASSERT_EQ((int)sizes[i], amrdma_invoke(self->peer, MIRROR, out, sizes[i], back,
						       sizeof(back), PATIENCE_MS));
		ASSERT_TRUE(is_numbered(back, sizes[i], i));
	}
}

FLOW_TEST(errors_come_back_and_the_flow_goes_on)
{
	uint64_t three[3] = { 1, 2, 3 }, room[3] = { UNTOUCHED, UNTOUCHED, UNTOUCHED };
	struct amrdma_completion *completion = new_completion();
	int error = -EDOM;
	size_t length = 0;

	START(variant->node, NULL, NULL);
	ASSERT_EQ(-EDOM,
		  amrdma_invoke(self->peer, FAIL, &error, sizeof(error), room, 8, PATIENCE_MS));
	ASSERT_EQ(-ENOSYS, amrdma_invoke(self->peer, UNKNOWN_ID, NULL, 0, room, 8, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_call_with(self->peer, MIRROR, three, 17,
				      CALL_OPTIONS(.completion = completion, .result = room,
						   .result_size = 16, .result_length = &length)));
	ASSERT_EQ(-EOVERFLOW, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(17U, length);
	ASSERT_TRUE(room[0] == UNTOUCHED && room[2] == UNTOUCHED);
	ASSERT_EQ(-EINVAL,
		  amrdma_call_with(self->peer, MIRROR, NULL, 0, CALL_OPTIONS(.result = room)));

	ASSERT_EQ(8, amrdma_invoke(self->peer, SQUARE, &three[2], 8, room, 8, PATIENCE_MS));
	ASSERT_EQ(9U, room[0]);
	ASSERT_EQ(0, self->me.tally.errors);
}

FLOW_TEST(many_at_once_batch_both_ways)
{
	struct amrdma_completion *completion = new_completion();
	static uint64_t results[400000];
	uint64_t count = scaled(ARRAY_SIZE(results));
	int64_t packets = 0;

	START(variant->node, NULL, NULL);
	if (variant->node == THERE)
		packets = packets_sent();
	for (uint64_t i = 0; i < count; i++)
		ASSERT_EQ(0, request(self->peer, SQUARE, i, &results[i], completion));
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	for (uint64_t i = 0; i < count; i++)
		ASSERT_EQ(i * i, results[i]);
	/* This node also sends a packet to acknowledge each message of answers. */
	if (variant->node == THERE)
		ASSERT_LT(packets_sent() - packets, (int64_t)count / 10);
}

FLOW_TEST(thousands_kept_and_answered_out_of_order)
{
	struct amrdma_completion *completion = new_completion();
	static uint64_t results[6000];
	int count = short_run() ? 600 : ARRAY_SIZE(results);

	START(variant->node, NULL, NULL);
	for (int from_thread = 0; from_thread <= 1; from_thread++) {
		for (int i = 0; i < count; i++)
			ASSERT_EQ(0, request(self->peer, i % 3 ? KEEP : SQUARE, i, &results[i],
					     completion));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(-EINPROGRESS, amrdma_completion_test(completion));
		ASSERT_EQ(0, amrdma_call(self->peer, RELEASE, "x", from_thread));
		ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
		for (uint64_t i = 0; i < (uint64_t)count; i++)
			ASSERT_EQ(i % 3 ? i + 1 : i * i, results[i]);
	}
}

FLOW_TEST(a_late_answer_touches_nothing)
{
	struct amrdma_completion *completion = new_completion(), *other = new_completion();
	uint64_t one = 1, timed_out = UNTOUCHED, cancelled, wanted;
	struct outcome outcome = {};

	START(variant->node, NULL, NULL);
	ASSERT_EQ(-ETIMEDOUT, amrdma_invoke(self->peer, KEEP, &one, 8, &timed_out, 8, 50));
	ASSERT_EQ(0, request(self->peer, KEEP, 2, &cancelled, completion));
	ASSERT_EQ(0, amrdma_call_with(self->peer, KEEP, &one, 8,
				      CALL_OPTIONS(.completion = completion, .on_result = record,
						   .arg = &outcome)));
	ASSERT_EQ(0, request(self->peer, KEEP, 4, &wanted, other));
	ASSERT_EQ(2, amrdma_cancel(self->me.ep, completion));
	ASSERT_EQ(-ECANCELED, amrdma_completion_test(completion));
	ASSERT_EQ(0, amrdma_completion_destroy(completion));

	ASSERT_EQ(0, amrdma_call(self->peer, RELEASE, NULL, 0));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(5U, wanted);
	ASSERT_EQ(UNTOUCHED, timed_out);
	ASSERT_EQ(UNTOUCHED, cancelled);
	ASSERT_EQ(0, outcome.count);
}

FLOW_TEST(outstanding_results_are_limited_at_the_caller)
{
	struct amrdma_completion *completion = new_completion();
	const struct amrdma_call_options *at_once =
		CALL_OPTIONS(.flags = AMRDMA_NONBLOCK, .completion = completion);
	uint64_t results[10], one = 1;

	START(variant->node, OPTIONS(.max_results = ARRAY_SIZE(results)), NULL);
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		ASSERT_EQ(0, request(self->peer, KEEP, i, &results[i], completion));
	ASSERT_EQ(-EAGAIN, amrdma_call_with(self->peer, KEEP, &one, 8, at_once));
	ASSERT_EQ(-ETIMEDOUT, amrdma_invoke(self->peer, SQUARE, &one, 8, NULL, 0, 50));
	ASSERT_EQ(0, self->me.tally.rooms);

	ASSERT_EQ(0, amrdma_call(self->peer, RELEASE, NULL, 0));
	party_await(&self->me, &self->me.tally.rooms, 1);
	ASSERT_EQ(0, amrdma_call_with(self->peer, SQUARE, &one, 8, at_once));
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(10, server_tally(&self->server)->extra);
}

static void keep_many(struct amrdma_peer *peer, int count, struct outcome *outcome)
{
	uint64_t one = 1;

	for (int i = 0; i < count; i++)
		CHECK_OK(amrdma_call_with(peer, KEEP, &one, 8,
					  CALL_OPTIONS(.on_result = record, .arg = outcome)));
}

FLOW_TEST(the_callee_is_killed_with_a_thousand_outstanding)
{
	struct outcome outcome = {};
	int64_t start;

	START(variant->node, OPTIONS(.deadline_us = NEVER_US), NULL);
	keep_many(self->peer, 1000, &outcome);
	ASSERT_EQ(0, amrdma_flush(self->peer));
	server_await(&self->server, &self->server.tally.extra, 1000);
	/* The timer has started, and these stay in an open slot that it will not get to. */
	send_numbered(self->peer, 1, 8);
	ASSERT_EQ(0, amrdma_flush(self->peer));
	keep_many(self->peer, 5, &outcome);

	start = now_ms();
	process_signal(&self->server.process, SIGKILL);
	while (outcome.count < 1005)
		ASSERT_GE(amrdma_poll(self->me.ep, 0, 0), 0);
	ASSERT_LT(now_ms() - start, death_limit_ms());
	ASSERT_EQ(1000, outcome.errors[ECONNRESET]);
	ASSERT_EQ(5, outcome.errors[ECOMM]);
	ASSERT_EQ(1, self->me.tally.unknown + self->me.tally.not_run);
}

FLOW_TEST(closing_either_side_ends_outstanding_results)
{
	struct outcome outcome = {};
	struct party second;

	START(variant->node, NULL, NULL);
	party_open(&second, NULL);
	keep_many(server_connect(&self->server, &second), 3, &outcome);
	ASSERT_EQ(0, amrdma_close(second.ep));
	ASSERT_EQ(3, outcome.errors[ECANCELED]);

	keep_many(self->peer, 4, &outcome);
	server_await(&self->server, &self->server.tally.extra, 7);
	server_hold(&self->server, true);
	keep_many(self->peer, 2, &outcome);
	ASSERT_EQ(0, server_close(&self->server));
	party_await(&self->me, &self->me.tally.closed, 1);
	ASSERT_EQ(4, outcome.errors[ECONNABORTED]);
	ASSERT_EQ(2, outcome.errors[EPIPE]);
	ASSERT_EQ(0, self->me.tally.errors);
}

FLOW_TEST(a_server_restarts_on_the_same_port)
{
	struct amrdma_completion *before = new_completion(), *after = new_completion();
	uint64_t old, new;

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, request(self->peer, KEEP, 10, &old, before));
	server_await(&self->server, &self->server.tally.extra, 1);
	process_signal(&self->server.process, SIGKILL);
	process_wait(&self->server.process);
	server_start(&self->server, variant->node, OPTIONS(.port = self->server.port));

	ASSERT_EQ(0, request(server_connect(&self->server, &self->me), SQUARE, 20, &new, after));
	ASSERT_EQ(0, amrdma_completion_wait(after, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(-ECONNRESET, amrdma_completion_wait(before, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(400U, new);
	ASSERT_EQ(UNTOUCHED, old);
}

/* The new client has the old one's place at the server, and its request the same number. */
FLOW_TEST(an_answer_for_a_client_that_left_does_not_reach_the_next)
{
	struct amrdma_completion *completion = new_completion();
	uint64_t result;

	START(variant->node, NULL, NULL);
	for (int from_thread = 0; from_thread <= 1; from_thread++) {
		ASSERT_EQ(0, amrdma_disconnect(self->peer));
		server_await(&self->server, &self->server.tally.closed, 2 * from_thread + 1);
		self->peer = server_connect(&self->server, &self->me);
		ASSERT_EQ(0, request(self->peer, KEEP, 100, &result, new_completion()));
		ASSERT_EQ(0, amrdma_disconnect(self->peer));
		server_await(&self->server, &self->server.tally.closed, 2 * from_thread + 2);

		self->peer = server_connect(&self->server, &self->me);
		ASSERT_EQ(0, request(self->peer, KEEP, 200, &result, completion));
		ASSERT_EQ(0, amrdma_call(self->peer, RELEASE, "x", from_thread));
		ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(201U, result);
	}
}

TEST_HARNESS_MAIN
