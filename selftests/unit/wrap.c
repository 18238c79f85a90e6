// SPDX-License-Identifier: GPL-2.0
/* The library's ring counters, started just short of their ends and run past them. */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

#define ID	1
#define FIRST	(UINT32_MAX - 63)
#define ROUNDS	100

FIXTURE(rings) {
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	uint64_t calls;
	uint64_t out_of_order;
	uint64_t calls_at_end;
	int ends;
};

static void handler_count(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	FIXTURE_DATA(rings) * self = arg;

	self->out_of_order += size != 8 || *(const uint64_t *)data != self->calls;
	self->calls++;
}

static void end_note(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	FIXTURE_DATA(rings) * self = arg;

	self->calls_at_end = self->calls;
	self->ends++;
}

FIXTURE_SETUP(rings)
{
	self->ep = plain_open(PLAIN_OPTIONS(.on_peer = end_note, .arg = self));
	plain_start_indices(self->ep, FIRST);
	self->peer = plain_connect(self->ep);
	ASSERT_EQ(0, amrdma_register(self->ep, ID, handler_count, self));
}

FIXTURE_TEARDOWN(rings)
{
	EXPECT_EQ(0, self->out_of_order);
}

static void calls_put(uint64_t first, uint64_t count)
{
	for (uint64_t number = first; number < first + count; number++)
		plain_put_record(0, record_type(KIND_CALL, ID), &number, sizeof(number));
}

TEST_F(rings, each_flush_posts_its_descriptors_and_rings_once)
{
	for (uint64_t number = 0; number < ROUNDS; number++) {
		unsigned int doorbells = plain_doorbells;
		struct plain_slot slot;

		ASSERT_EQ(0, amrdma_call(self->peer, ID, &number, sizeof(number)));
		ASSERT_EQ(0, amrdma_flush(self->peer));
		ASSERT_EQ(0, amrdma_flush(self->peer));
		ASSERT_EQ(doorbells + 1, plain_doorbells);
		ASSERT_TRUE(plain_take_slot(&slot));
		ASSERT_EQ(0, memcmp(slot.runs + AMRDMA_RUN_HEADER, &number, sizeof(number)));
		ASSERT_FALSE(plain_take_slot(&slot));
	}
	EXPECT_EQ(FIRST + 2 * ROUNDS, plain_control->send_tail);
}

TEST_F(rings, one_pass_takes_events_from_both_sides_of_the_end)
{
	struct plain_slot slot;

	for (int i = 0; i < ROUNDS; i++) {
		ASSERT_EQ(0, amrdma_call(self->peer, ID, NULL, 0));
		ASSERT_EQ(0, amrdma_flush(self->peer));
	}
	while (plain_take_slot(&slot))
		plain_return_slot(&slot, 0, 0);
	ASSERT_LT(plain_control->event_tail, plain_control->event_head);
	ASSERT_EQ(0, amrdma_poll(self->ep, 0, 0));
	EXPECT_EQ(plain_control->event_tail, plain_control->event_head);
	EXPECT_EQ(ROUNDS, plain_control->calls_sent);
}

/* An entry has 24 bytes, so the third one lies across the end of the ring too. */
TEST_F(rings, one_pass_runs_entries_from_both_sides_of_the_end)
{
	calls_put(0, ROUNDS);
	ASSERT_LT(plain_control->recv_tail, plain_control->recv_head);
	EXPECT_EQ(ROUNDS, amrdma_poll(self->ep, 0, 0));
	EXPECT_EQ(ROUNDS, self->calls);
	EXPECT_EQ(plain_control->recv_tail, plain_control->recv_head);
	EXPECT_EQ(0, amrdma_poll(self->ep, 0, 0));
}

TEST_F(rings, a_peer_ends_only_after_its_calls_beyond_the_end)
{
	calls_put(0, 8);
	plain_end_flow(0, EPIPE, 0);
	for (int i = 0; i < 8; i++)
		ASSERT_EQ(1, amrdma_poll(self->ep, 1, 0));
	EXPECT_EQ(0, amrdma_poll(self->ep, 0, 0));
	EXPECT_EQ(1, self->ends);
	EXPECT_EQ(8, self->calls_at_end);
}

#define BATCHES		4
/* A batch of 64 bytes holds this many records of 8, and its seal. */
#define PER_BATCH	3

/*
 * Writers count batches in 26 bits of the ring's state, and the consumer counts them in 64. The
 * variant is the number of the first batch.
 */
FIXTURE(batches) {
	struct amrdma_channel *channel;
	struct amrdma_reader *reader;
	uint64_t written;
	uint64_t read;
};

FIXTURE_VARIANT(batches) {
	uint64_t first;
};

FIXTURE_VARIANT_ADD(batches, of_the_writers) {
	.first = AMRDMA_RING_BATCH_MASK - 2 * BATCHES,
};

FIXTURE_VARIANT_ADD(batches, of_32_bits) {
	.first = UINT32_MAX - 2 * BATCHES,
};

FIXTURE_SETUP(batches)
{
	const struct amrdma_channel_options options = {
		.size = sizeof(options),
		.when_full = AMRDMA_FULL_FAIL,
		.batch_size = 64,
		.batches = BATCHES,
	};

	ASSERT_EQ(0, amrdma_channel_open(&options, &self->channel));
	self->channel->batch = variant->first;
	self->channel->ring->freed = variant->first;
	self->channel->ring->state = variant->first << AMRDMA_RING_BATCH_SHIFT;
	ASSERT_EQ(0, amrdma_channel_reader(self->channel, &self->reader));
}

FIXTURE_TEARDOWN(batches)
{
	EXPECT_GT(self->channel->batch, variant->first + 4 * BATCHES);
	EXPECT_EQ(0, amrdma_reader_close(self->reader));
	/* It would return -EPIPE if the ring seemed to hold a record. */
	EXPECT_EQ(0, amrdma_channel_close(self->channel, 0));
}

static int record_write_next(FIXTURE_DATA(batches) * self)
{
	int err = amrdma_channel_push(self->channel, ID, &self->written, sizeof(self->written));

	self->written += !err;
	return err;
}

/* Returns false if there is no record, or if it is not the next one. */
static bool record_read_next(FIXTURE_DATA(batches) * self)
{
	uint64_t number;

	return amrdma_reader_read(self->reader, &number, sizeof(number), NULL, 0) == 8 &&
	       number == self->read++;
}

TEST_F(batches, an_empty_ring_looks_empty_at_every_place)
{
	for (int i = 0; i < ROUNDS; i++) {
		ASSERT_EQ(0, record_write_next(self));
		ASSERT_FALSE(amr_channel_empty(self->channel));
		ASSERT_TRUE(record_read_next(self));
		ASSERT_TRUE(amr_channel_empty(self->channel));
		ASSERT_FALSE(amr_channel_behind(self->channel));
	}
}

/* The writer stays a whole ring ahead, so the two counts are on either side of the end. */
TEST_F(batches, a_full_ring_looks_full_at_every_place)
{
	for (int i = 0; i < ROUNDS; i++) {
		for (int tries = 0; tries <= BATCHES * PER_BATCH; tries++)
			record_write_next(self);
		ASSERT_EQ(-EAGAIN, record_write_next(self));
		ASSERT_LE(self->written - self->read, BATCHES * PER_BATCH);
		ASSERT_GE(self->written - self->read, (BATCHES - 1) * PER_BATCH);
		ASSERT_TRUE(amr_channel_behind(self->channel));
		ASSERT_TRUE(record_read_next(self));
	}
	while (self->read < self->written)
		ASSERT_TRUE(record_read_next(self));
}

TEST_HARNESS_MAIN
