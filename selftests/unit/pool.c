// SPDX-License-Identifier: GPL-2.0
/* How peers share the pool. A peer here is stalled unless a test gives its slots back. */
#include <kselftest_harness.h>

#include "plain.h"

FIXTURE(pool) {
	struct amrdma_endpoint *ep;
	struct amrdma_peer *with_room;
	int room_callbacks;
};

static void room_note(struct amrdma_peer *peer, void *arg)
{
	FIXTURE_DATA(pool) * self = arg;

	self->with_room = peer;
	self->room_callbacks++;
}

FIXTURE_SETUP(pool)
{
	self->ep = plain_open(PLAIN_OPTIONS(.on_room = room_note, .arg = self));
}

FIXTURE_TEARDOWN(pool)
{
}

/* Makes calls of @size, each in a slot of its own, until one is refused. Returns how many. */
static int peer_stall(struct amrdma_peer *peer, size_t size)
{
	static const char data[AMRDMA_SPAN_MAX];
	int calls = 0, err;

	while (!(err = amrdma_call(peer, 1, data, size))) {
		amrdma_flush(peer);
		calls++;
	}
	return err == -EAGAIN ? calls : err;
}

static int slots_return_all(struct amrdma_endpoint *ep)
{
	struct plain_slot slot;
	int count = 0;

	for (; plain_take_slot(&slot); count++)
		plain_return_slot(&slot, 0, 0);
	amrdma_poll(ep, 0, 0);
	return count;
}

TEST_F(pool, the_first_peer_takes_half_and_each_later_one_a_fifth_of_the_rest)
{
	int left = PLAIN_SLOTS / 2;

	ASSERT_EQ(PLAIN_SLOTS / 2, peer_stall(plain_connect(self->ep), 8));
	while (left >= 5) {
		/* The last slot that it takes still counts as free when it asks. */
		int fifth = (left + 1) / 5;

		ASSERT_EQ(fifth, peer_stall(plain_connect(self->ep), 8));
		left -= fifth;
	}
	/* However little is left, a peer that holds nothing gets one slot. */
	for (; left; left--)
		ASSERT_EQ(1, peer_stall(plain_connect(self->ep), 8));
	EXPECT_EQ(0, peer_stall(plain_connect(self->ep), 8));
}

TEST_F(pool, a_wide_slot_counts_as_the_slots_that_it_covers)
{
	const int covered = (AMRDMA_SPAN_MAX + AMRDMA_SLOT_SIZE - 1) / AMRDMA_SLOT_SIZE;

	EXPECT_EQ(PLAIN_SLOTS / 2 / covered,
		  peer_stall(plain_connect(self->ep), AMRDMA_SPAN_MAX - AMRDMA_RUN_HEADER));
}

TEST_F(pool, no_two_slots_overlap)
{
	static const size_t sizes[] = { 16000, 8, 5000, 8, 16000, 2040, 3000, 8 };
	bool used[PLAIN_SLOTS] = {};
	struct plain_slot slot;
	int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		ASSERT_GT(peer_stall(plain_connect(self->ep), sizes[i]), 0);
	while (plain_take_slot(&slot)) {
		for (uint32_t i = 0; i * AMRDMA_SLOT_SIZE < slot.size; i++, count++) {
			ASSERT_LT(slot.index + i, PLAIN_SLOTS);
			ASSERT_FALSE(used[slot.index + i]);
			used[slot.index + i] = true;
		}
	}
	EXPECT_GT(count, PLAIN_SLOTS / 2);
}

TEST_F(pool, returned_slots_are_free_again)
{
	struct amrdma_peer *peer = plain_connect(self->ep);

	for (int round = 0; round < 3; round++) {
		ASSERT_EQ(PLAIN_SLOTS / 2, peer_stall(peer, 8));
		ASSERT_EQ(PLAIN_SLOTS / 2, slots_return_all(self->ep));
		ASSERT_EQ(PLAIN_SLOTS / 16, peer_stall(peer, 16000));
		ASSERT_EQ(PLAIN_SLOTS / 16, slots_return_all(self->ep));
	}
}

TEST_F(pool, a_refused_peer_hears_of_room_once)
{
	struct amrdma_peer *peer = plain_connect(self->ep);

	ASSERT_GT(peer_stall(peer, 8), 0);
	amrdma_poll(self->ep, 0, 0);
	EXPECT_EQ(0, self->room_callbacks);
	slots_return_all(self->ep);
	amrdma_poll(self->ep, 0, 0);
	EXPECT_EQ(1, self->room_callbacks);
	EXPECT_EQ(peer, self->with_room);
}

TEST_HARNESS_MAIN
