// SPDX-License-Identifier: GPL-2.0
/* Many calls sent at once, many handled at once, and one call made of several parts. */
#include <sys/uio.h>

#include "../lib/test.h"

#define TAKE_MANY	FIRST_FREE_ID

static char *numbered_array(uint64_t first, size_t size, size_t count)
{
	static uint64_t element[8192];
	char *array = zeroed_pages(size * count);

	for (size_t i = 0; i < count; i++) {
		fill_numbered(element, size, first + i);
		memcpy(array + i * size, element, size);
	}
	return array;
}

/* Counts the calls as tally.calls, and its own runs as tally.extra. */
static void take_many(struct amrdma_call *call, const void *data, size_t size, size_t count,
		      void *arg)
{
	struct tally *tally = &((struct party *)arg)->tally;

	tally->extra++;
	tally->wrong += !count || (count > 1 && (!size || size % 8));
	for (size_t i = 0; i < count; i++)
		tally->wrong += !is_numbered((const char *)data + i * size, size, tally->calls++);
	amrdma_reply(call, &count, sizeof(count));
}

void server_prepare(struct party *party)
{
	CHECK_OK(amrdma_register_array(party->ep, TAKE_MANY, take_many, party));
}

/* On both sides of a slot, of a wide one, and of what the pool can hold for a peer. */
FLOW_TEST(arrays_of_every_size_reach_both_kinds_of_handler)
{
	static const size_t sizes[] = { 8, 0, 1, 12, 16, 24, 2040, 2048, 16312, 16320, 8 };

	for (int id = NUMBERED; id <= TAKE_MANY; id += TAKE_MANY) {
		uint64_t sent = 0;
		size_t made;

		START(variant->node, OPTIONS(.pool_size = 8 * SMALLEST), NULL);
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			size_t size = sizes[i], count = 200000 / (size + 8) + i;

			ASSERT_EQ(0, amrdma_call_array(self->peer, id,
						       numbered_array(sent, size, count), size,
						       count, &made));
			ASSERT_EQ(count, made);
			sent += count;
		}
		ASSERT_DELIVERED(sent);
	}
}

FLOW_TEST(single_calls_are_handled_together_and_requests_alone)
{
	const size_t count = 5000;
	uint64_t *array = (uint64_t *)numbered_array(0, 8, count + 1);
	size_t together = 0;

	START(variant->node, OPTIONS(.deadline_us = NEVER_US), NULL);
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, amrdma_call(self->peer, TAKE_MANY, &array[i], 8));
	ASSERT_LE(0, amrdma_invoke(self->peer, TAKE_MANY, &array[count], 8, &together,
				   sizeof(together), PATIENCE_MS));
	ASSERT_EQ(1U, together);
	ASSERT_DELIVERED(count + 1);
	ASSERT_LT(self->server.tally.extra, 50);
}

FLOW_TEST(an_array_leaves_by_the_deadline)
{
	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_call_array(self->peer, TAKE_MANY, numbered_array(0, 8, 100), 8, 100,
				       NULL));
	server_await(&self->server, &self->server.tally.calls, 100);
	ASSERT_EQ(0, self->server.tally.wrong);
}

FLOW_TEST(an_array_that_runs_out_of_room_says_how_far_it_got)
{
	const size_t count = 200000;
	char *array = numbered_array(0, 8, count);
	size_t made;

	START(variant->node, OPTIONS(.flags = AMRDMA_NONBLOCK, .pool_size = SMALLEST),
	      OPTIONS(.recv_size = SMALLEST));
	server_hold(&self->server, true);
	ASSERT_EQ(-EAGAIN, amrdma_call_array(self->peer, TAKE_MANY, array, 8, count, &made));
	ASSERT_GT(made, 0U);
	server_hold(&self->server, false);
	ASSERT_DELIVERED(made);
	ASSERT_EQ(-EINVAL, amrdma_call_array(self->peer, TAKE_MANY, NULL, 8, 1, &made));
	ASSERT_EQ(0U, made);
}

ONCE_TEST(a_budget_counts_the_calls_of_a_run)
{
	struct party *me = &self->me, sender;

	party_open(me, NULL);
	party_open(&sender, NULL);
	server_prepare(me);
	self->peer = party_connect(&sender, HERE, amrdma_port(me->ep));
	ASSERT_EQ(0, amrdma_call_array(self->peer, TAKE_MANY, numbered_array(0, 8, 100), 8, 100,
				       NULL));
	while (me->tally.calls < 100) {
		int64_t before = me->tally.calls;
		int ran = amrdma_poll(me->ep, 7, 0);

		ASSERT_LE(ran, 7);
		ASSERT_EQ(before + ran, me->tally.calls);
	}
	ASSERT_EQ(0, me->tally.wrong);
}

/* The compiler knows these sizes, so the calls run inline: in a row, and with runs between. */
#define SEND_INLINE(peer, id, size) do {				\
	uint64_t words[(size) / 8];					\
									\
	fill_numbered(words, size, next_number(peer));			\
	count_numbered(peer);						\
	ASSERT_EQ(0, amrdma_call(peer, id, words, size));		\
} while (0)

FLOW_TEST(inline_calls_keep_their_place_and_their_deadline)
{
	const uint64_t word = 0;

	START(variant->node, NULL, NULL);
	for (int i = 0; i < 300; i++) {
		for (int j = 0; j < i; j++)
			SEND_INLINE(self->peer, NUMBERED, 8);
		for (int j = 0; j < i; j++)
			SEND_INLINE(self->peer, NUMBERED + j / 50 % 2, 256);
		send_numbered(self->peer, i % 2, 24);
		SEND_INLINE(self->peer, NUMBERED, 24);
	}
	/* The run is still open when the timer has stopped. */
	for (int i = 0; i < 3; i++) {
		usleep(QUIET_MS * 1000);
		SEND_INLINE(self->peer, NUMBERED, 24);
		server_await(&self->server, &self->server.tally.calls,
			     (int64_t)next_number(self->peer));
	}
	ASSERT_EQ(-EINVAL, amrdma_call(NULL, NUMBERED, &word, 8));
	ASSERT_EQ(-EINVAL, amrdma_call(self->peer, NUMBERED, NULL, 24));
	ASSERT_DELIVERED(next_number(self->peer));
}

static int gather_numbered(struct amrdma_peer *peer, size_t size,
			   const struct amrdma_call_options *options)
{
	static uint64_t whole[8192];
	const struct iovec parts[] = {
		{ whole, size / 3 }, {}, { (char *)whole + size / 3, size - size / 3 },
	};
	int err;

	fill_numbered(whole, size, next_number(peer));
	err = amrdma_call_gather(peer, NUMBERED, parts, ARRAY_SIZE(parts), options);
	if (!err)
		count_numbered(peer);
	return err;
}

FLOW_TEST(a_gathered_call_is_whole_at_every_size_or_is_not_made)
{
	static const size_t sizes[] = { 8, 8, 0, 1, 13, 2040, 2041, 16312, 16320, 65536 };
	const struct iovec huge[] = { { self, AMRDMA_PAYLOAD_MAX }, { self, 1 } };
	const struct amrdma_call_options *at_once = CALL_OPTIONS(.flags = AMRDMA_UNBATCHED);
	size_t sent = 0;
	int err;

	START(variant->node, NULL, NULL);
	for (; sent < 40 * ARRAY_SIZE(sizes); sent++) {
		size_t size = sizes[sent % ARRAY_SIZE(sizes)];

		ASSERT_EQ(0, gather_numbered(self->peer, size, sent % 7 ? NULL : at_once));
	}
	ASSERT_EQ(-EMSGSIZE, amrdma_call_gather(self->peer, NUMBERED, huge, 2, NULL));
	ASSERT_EQ(-EINVAL, amrdma_call_gather(self->peer, NUMBERED, NULL, 1, NULL));
	ASSERT_SAYS(amrdma_strerror(-EINVAL), "parts are NULL");
	ASSERT_EQ(-EOPNOTSUPP, gather_numbered(self->peer, 8, CALL_OPTIONS(.flags = 1U << 31)));
	server_hold(&self->server, true);
	while (!(err = gather_numbered(self->peer, 4000, CALL_OPTIONS(.flags = AMRDMA_NONBLOCK))))
		ASSERT_LT(++sent, 10000U);
	ASSERT_EQ(-EAGAIN, err);
	server_hold(&self->server, false);
	ASSERT_DELIVERED(sent);
}

TEST_HARNESS_MAIN
