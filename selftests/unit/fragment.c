// SPDX-License-Identifier: GPL-2.0
/* Calls that are packed whole or in fragments, and then fed back to the same peer's assembly. */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

#define ID		5
#define CALL		record_type(KIND_CALL, ID)
#define FRAGMENT	record_type(KIND_CONTROL, CONTROL_FRAGMENT)

static uint8_t pattern[AMRDMA_PAYLOAD_MAX];

FIXTURE(fragment) {
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	size_t calls;
	size_t last_size;
	size_t damaged;
};

static void handler_check(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	FIXTURE_DATA(fragment) * self = arg;

	self->calls++;
	self->last_size = size;
	self->damaged += (uintptr_t)data % 8 || memcmp(data, pattern, size) != 0;
}

FIXTURE_SETUP(fragment)
{
	for (size_t i = 0; i < 251; i++)
		pattern[i] = i + 1;
	/* A period that no slot's size is a multiple of. */
	for (size_t done = 251; done < sizeof(pattern); done *= 2)
		memcpy(pattern + done, pattern, min(done, sizeof(pattern) - done));
	self->ep = plain_open(PLAIN_OPTIONS());
	self->peer = plain_connect(self->ep);
	ASSERT_EQ(0, amrdma_register(self->ep, ID, handler_check, self));
}

FIXTURE_TEARDOWN(fragment)
{
	EXPECT_EQ(0, self->damaged);
}

/* Each slot that comes back lets the library pack more of what it has queued. */
static void slots_feed_back(FIXTURE_DATA(fragment) * self)
{
	struct plain_slot slot;

	amrdma_flush_all(self->ep);
	while (plain_take_slot(&slot)) {
		plain_put_runs(slot.flow, slot.runs, slot.size);
		plain_return_slot(&slot, 0, 0);
		amrdma_poll(self->ep, 0, AMRDMA_FLUSH);
	}
}

/* Adds a fragment with bytes @offset to @offset + @size of the pattern, and polls. */
static void fragment_put(struct amrdma_endpoint *ep, uint32_t type, uint32_t total, size_t offset,
			 uint32_t size)
{
	struct {
		struct fragment header;
		uint8_t data[64];
	} record = { .header = { htole32(type), htole32(total) } };

	memcpy(record.data, pattern + offset, size);
	plain_put_record(0, FRAGMENT, &record, sizeof(record.header) + size);
	amrdma_poll(ep, 0, 0);
}

/* A call before each leaves the open slot with a different amount of room. */
TEST_F(fragment, sizes_around_each_edge_come_back_whole)
{
	static const size_t edges[] = { 24, AMRDMA_SLOT_SIZE, RECORD_MAX, 2 * RECORD_MAX };
	static const size_t befores[] = { 0, 1001, 1776, 1784, 1785, 2024, 2032, 2040 };
	size_t calls = 0;

	for (size_t n = 0; n < ARRAY_SIZE(edges) * ARRAY_SIZE(befores); n++) {
		size_t edge = edges[n / ARRAY_SIZE(befores)];
		size_t before = befores[n % ARRAY_SIZE(befores)];

		for (size_t size = edge - 24; size <= edge + 24; size++) {
			ASSERT_EQ(0, amrdma_call(self->peer, ID, pattern, before));
			ASSERT_EQ(0, amrdma_call(self->peer, ID, pattern, size));
			slots_feed_back(self);
			calls += 2;
			ASSERT_EQ(calls, self->calls) TH_LOG("%zu after %zu", size, before);
			ASSERT_EQ(size, self->last_size);
		}
	}
}

TEST_F(fragment, the_largest_call_passes_through_a_smaller_pool)
{
	EXPECT_EQ(-EMSGSIZE, amrdma_call(self->peer, ID, pattern, sizeof(pattern) + 1));
	ASSERT_EQ(0, amrdma_call(self->peer, ID, pattern, sizeof(pattern)));
	slots_feed_back(self);
	EXPECT_EQ(1, self->calls);
	EXPECT_EQ(sizeof(pattern), self->last_size);
}

/* The pool is shared, so stale padding would show one peer what another was sent. */
TEST_F(fragment, padding_is_cleared)
{
	static const size_t sizes[] = { 1, RECORD_MAX + 1 };
	struct plain_slot slot, last = {};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		/* This fills the same bytes of the same slots, and no byte of it is 0. */
		ASSERT_EQ(0, amrdma_call(self->peer, ID, pattern, sizes[i] + 7));
		slots_feed_back(self);
		ASSERT_EQ(0, amrdma_call(self->peer, ID, pattern, sizes[i]));
		amrdma_flush(self->peer);
		while (plain_take_slot(&slot))
			last = slot;
		ASSERT_GT(last.size, 8);
		EXPECT_EQ(0, memcmp(last.runs + last.size - 7, (char[7]) {}, 7));
	}
}

/* A sender that times out in the middle of a call just starts its next one. */
TEST_F(fragment, a_new_start_drops_an_unfinished_record)
{
	fragment_put(self->ep, CALL, 100, 7, 40);
	fragment_put(self->ep, CALL, 50, 0, 33);
	EXPECT_EQ(0, self->calls);
	fragment_put(self->ep, CALL, 0, 33, 17);
	EXPECT_EQ(1, self->calls);
	EXPECT_EQ(50, self->last_size);
	EXPECT_EQ(0, amrdma_peer_error(self->peer));
}

#define EXPECT_REJECTED() \
	do { \
		EXPECT_EQ(-EPROTO, amrdma_peer_error(self->peer)); \
		EXPECT_EQ(0, self->calls); \
	} while (0)

TEST_F(fragment, one_without_a_start_ends_the_flow)
{
	fragment_put(self->ep, CALL, 0, 0, 8);
	EXPECT_REJECTED();
}

TEST_F(fragment, an_empty_one_ends_the_flow)
{
	fragment_put(self->ep, CALL, 50, 0, 0);
	EXPECT_REJECTED();
}

TEST_F(fragment, one_past_the_total_ends_the_flow)
{
	fragment_put(self->ep, CALL, 50, 0, 33);
	fragment_put(self->ep, CALL, 0, 33, 18);
	EXPECT_REJECTED();
}

TEST_F(fragment, one_of_another_type_ends_the_flow)
{
	fragment_put(self->ep, CALL, 50, 0, 33);
	fragment_put(self->ep, record_type(KIND_REQUEST, ID), 0, 33, 17);
	EXPECT_REJECTED();
}

TEST_F(fragment, a_total_above_the_limit_ends_the_flow)
{
	fragment_put(self->ep, CALL, AMRDMA_PAYLOAD_MAX + 1, 0, 8);
	EXPECT_REJECTED();
}

TEST_HARNESS_MAIN
