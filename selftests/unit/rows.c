// SPDX-License-Identifier: GPL-2.0
/* Requests that share a record in a row still end one by one, each with its own outcome. */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

#define COUNT		100
#define UNTOUCHED	UINT64_C(0x5555555555555555)
#define ANSWER(number)	(UINT64_C(1000) + (number))

FIXTURE(rows) {
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	struct amrdma_completion *done;
	struct amrdma_completion *other;
	struct amrdma_error error;
	uint64_t results[2 * COUNT];
};

static void error_note(const struct amrdma_error *error, void *arg)
{
	*(struct amrdma_error *)arg = *error;
}

FIXTURE_SETUP(rows)
{
	self->ep = plain_open(PLAIN_OPTIONS(.on_error = error_note, .arg = &self->error));
	self->peer = plain_connect(self->ep);
	ASSERT_EQ(0, amrdma_completion_create(&self->done));
	ASSERT_EQ(0, amrdma_completion_create(&self->other));
	memset(self->results, 0x55, sizeof(self->results));
	/* Opens a slot, so that the first request takes the same path as the others. */
	ASSERT_EQ(0, amrdma_call(self->peer, 1, NULL, 0));
}

FIXTURE_TEARDOWN(rows)
{
}

/* Makes @count requests, whose results lie @step apart. */
static bool ask(struct amrdma_peer *peer, uint64_t *result, ptrdiff_t step, int count,
		struct amrdma_completion *completion)
{
	for (uint64_t i = 0; i < (uint64_t)count; i++, result += step) {
		if (amrdma_request(peer, 1, &i, sizeof(i), result, sizeof(*result), completion))
			return false;
	}
	return true;
}

/* Takes one run of the next @count replies, each of @words times 8 bytes. */
static void answer(struct amrdma_endpoint *ep, uint64_t first, uint32_t count, uint32_t words)
{
	uint32_t tag = record_type(KIND_CONTROL, CONTROL_REPLY) | 8 * words;
	uint32_t size = AMRDMA_RUN_HEADER + 8 * words * count;
	uint64_t run[1 + 2 * COUNT] = { htole64(AMRDMA_RUN(tag, 0, size)) };

	for (uint32_t i = 0; i < words * count; i++)
		run[1 + i] = ANSWER(first + i / words);
	plain_put_runs(0, run, size);
	amrdma_poll(ep, 0, 0);
}

static void turn_to(struct amrdma_endpoint *ep, uint64_t number, int error)
{
	const struct reply_to to = { .number = htole64(number), .error = htole32(error) };

	plain_put_record(0, record_type(KIND_CONTROL, CONTROL_REPLY_TO), &to, sizeof(to));
	amrdma_poll(ep, 0, 0);
}

static int rows_count(const struct amrdma_peer *peer)
{
	int count = 0;

	for (const struct amr_pending *row = peer->requests.rows.first; row; row = row->next)
		count++;
	return count;
}

#define EXPECT_ALL_ENDED() \
	do { \
		EXPECT_EQ(0, rows_count(self->peer)); \
		EXPECT_EQ(0, self->peer->requests.count); \
		EXPECT_EQ(0, self->ep->pending.live); \
	} while (0)

TEST_F(rows, results_land_at_any_even_spacing)
{
	const int steps[] = { 1, 2, -1, 0 };

	for (uint64_t s = 0; s < sizeof(steps) / sizeof(*steps); s++) {
		int start = steps[s] < 0 ? COUNT : 0;
		uint64_t expected[2 * COUNT];

		memcpy(expected, self->results, sizeof(expected));
		for (int i = 0; i < COUNT; i++)
			expected[start + i * steps[s]] = ANSWER(s * COUNT + i);
		ASSERT_TRUE(ask(self->peer, &self->results[start], steps[s], COUNT, self->done));
		/* The first request only shows the spacing, and a new slot may begin a row. */
		EXPECT_LE(rows_count(self->peer), 4);
		answer(self->ep, s * COUNT, 30, 1);
		EXPECT_EQ(-EINPROGRESS, amrdma_completion_test(self->done));
		answer(self->ep, s * COUNT + 30, COUNT - 30, 1);
		EXPECT_EQ(0, amrdma_completion_test(self->done));
		EXPECT_EQ(0, memcmp(expected, self->results, sizeof(expected)));
		EXPECT_ALL_ENDED();
	}
}

TEST_F(rows, a_row_has_one_completion)
{
	ASSERT_TRUE(ask(self->peer, self->results, 1, 10, self->done));
	ASSERT_TRUE(ask(self->peer, self->results + 10, 1, 10, self->other));
	answer(self->ep, 0, 15, 1);
	EXPECT_EQ(0, amrdma_completion_test(self->done));
	EXPECT_EQ(-EINPROGRESS, amrdma_completion_test(self->other));
	answer(self->ep, 15, 5, 1);
	EXPECT_EQ(0, amrdma_completion_test(self->other));
	EXPECT_ALL_ENDED();
}

TEST_F(rows, a_result_with_less_room_does_not_join_a_row)
{
	uint64_t word = 0;

	ASSERT_TRUE(ask(self->peer, self->results, 1, 10, self->done));
	ASSERT_EQ(0, amrdma_request(self->peer, 1, &word, 8, self->results + 10, 4, self->done));
	answer(self->ep, 0, 11, 1);
	EXPECT_EQ(-EOVERFLOW, amrdma_completion_test(self->done));
	EXPECT_EQ(ANSWER(9), self->results[9]);
	EXPECT_EQ(UNTOUCHED, self->results[10]);
}

TEST_F(rows, an_error_or_a_long_reply_touches_only_its_own_request)
{
	ASSERT_TRUE(ask(self->peer, self->results, 1, 20, self->done));
	answer(self->ep, 0, 5, 1);
	turn_to(self->ep, 5, -EDOM);
	answer(self->ep, 6, 4, 1);
	answer(self->ep, 10, 2, 2);
	answer(self->ep, 12, 8, 1);
	for (int i = 0; i < 20; i++)
		EXPECT_EQ(i == 5 || i == 10 || i == 11 ? UNTOUCHED : ANSWER(i), self->results[i]);
	EXPECT_EQ(-EDOM, amrdma_completion_test(self->done));
	EXPECT_ALL_ENDED();
}

TEST_F(rows, replies_may_overtake_part_of_a_row)
{
	ASSERT_TRUE(ask(self->peer, self->results, 1, COUNT, self->done));
	turn_to(self->ep, 60, 0);
	answer(self->ep, 60, 20, 1);
	EXPECT_EQ(UNTOUCHED, self->results[59]);
	turn_to(self->ep, 0, 0);
	answer(self->ep, 0, 60, 1);
	EXPECT_EQ(-EINPROGRESS, amrdma_completion_test(self->done));
	turn_to(self->ep, 80, 0);
	answer(self->ep, 80, COUNT - 80, 1);
	for (int i = 0; i < COUNT; i++)
		EXPECT_EQ(ANSWER(i), self->results[i]);
	EXPECT_EQ(0, amrdma_completion_test(self->done));
	EXPECT_ALL_ENDED();
}

static void ask_once(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	FIXTURE_DATA(rows) * self = arg;

	ask(self->peer, self->results + 1, 1, 1, self->done);
}

TEST_F(rows, an_invoke_that_was_overtaken_can_still_time_out)
{
	const struct reply_to to = { .number = htole64(1) };
	const uint64_t word = ANSWER(1);

	/* These wait for the invoke's own pass: a handler asks, and is answered first. */
	ASSERT_EQ(0, amrdma_register(self->ep, 2, ask_once, self));
	plain_put_record(0, record_type(KIND_CALL, 2), &word, sizeof(word));
	plain_put_record(0, record_type(KIND_CONTROL, CONTROL_REPLY_TO), &to, sizeof(to));
	plain_put_record(0, record_type(KIND_CONTROL, CONTROL_REPLY), &word, sizeof(word));
	ASSERT_EQ(-ETIMEDOUT, amrdma_invoke(self->peer, 1, NULL, 0, self->results, 8, 1));
	ASSERT_EQ(ANSWER(1), self->results[1]);

	turn_to(self->ep, 0, 0);
	answer(self->ep, 0, 1, 1);
	EXPECT_EQ(UNTOUCHED, self->results[0]);
	EXPECT_ALL_ENDED();
}

TEST_F(rows, a_second_reply_to_one_request_ends_the_flow)
{
	ASSERT_TRUE(ask(self->peer, self->results, 1, 20, self->done));
	answer(self->ep, 0, 10, 1);
	turn_to(self->ep, 9, 0);
	answer(self->ep, 50, 1, 1);
	EXPECT_EQ(-EPROTO, amrdma_peer_error(self->peer));
	EXPECT_EQ(ANSWER(9), self->results[9]);
	EXPECT_EQ(UNTOUCHED, self->results[10]);
}

TEST_F(rows, a_cancel_takes_whole_rows_and_no_later_request)
{
	ASSERT_TRUE(ask(self->peer, self->results, 1, 10, self->other));
	ASSERT_TRUE(ask(self->peer, self->results + 10, 1, 20, self->done));
	EXPECT_EQ(20, amrdma_cancel(self->ep, self->done));
	EXPECT_EQ(-ECANCELED, amrdma_completion_test(self->done));
	ASSERT_EQ(0, amrdma_completion_reset(self->done));
	ASSERT_TRUE(ask(self->peer, self->results + 30, 1, 10, self->done));
	answer(self->ep, 0, 40, 1);
	for (int i = 0; i < 40; i++)
		EXPECT_EQ(i >= 10 && i < 30 ? UNTOUCHED : ANSWER(i), self->results[i]);
	EXPECT_EQ(0, amrdma_completion_test(self->done));
	EXPECT_EQ(0, amrdma_completion_test(self->other));
	EXPECT_ALL_ENDED();
}

/* The plain calls between the requests are the only ones that the error callback hears of. */
TEST_F(rows, each_request_keeps_its_place_among_the_calls)
{
	struct plain_slot slot;

	for (int i = 0; i < 3; i++) {
		ASSERT_TRUE(ask(self->peer, &self->results[10L * i], 1, 10, self->done));
		ASSERT_EQ(0, amrdma_call(self->peer, 1, NULL, 0));
	}
	ASSERT_EQ(0, amrdma_flush(self->peer));
	ASSERT_TRUE(plain_take_slot(&slot));
	plain_return_slot(&slot, 0, 0);
	/* This confirms the calls before the 21st request. */
	answer(self->ep, 0, 21, 1);
	plain_end_flow(0, ECONNRESET, 0);
	amrdma_poll(self->ep, 0, 0);
	EXPECT_EQ(-ECONNRESET, amrdma_completion_test(self->done));
	EXPECT_EQ(1, self->error.unknown);
	EXPECT_EQ(0, self->error.not_run);
	EXPECT_ALL_ENDED();
}

TEST_HARNESS_MAIN
