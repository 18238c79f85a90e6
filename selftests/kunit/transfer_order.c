// SPDX-License-Identifier: GPL-2.0
/* Which transfer may ask for a piece. Each case moves its transfers along as transfer.c would. */
#include "fixture.h"
#include "flow/flow.h"

#define LENGTH	100

/* Adds an ordered transfer, which shares no byte with any other at either end. */
static struct amrdma_transfer *transfer_add(struct kunit *test, enum amrdma_transfer_op op)
{
	struct amrdma_transfer *transfer = test_alloc(test, sizeof(*transfer));
	struct amrdma_transfers *transfers = test->priv;
	static u64 place;

	place += 10 * LENGTH;
	transfer->cmd.op = op;
	transfer->cmd.length = LENGTH;
	transfer->cmd.remote_region = 1;
	transfer->cmd.remote_offset = place;
	transfer->address = place;
	list_add_tail(&transfer->node, &transfers->ordered);
	return transfer;
}

static struct amrdma_transfer *unordered_add(struct kunit *test, enum amrdma_transfer_op op)
{
	struct amrdma_transfer *transfer = transfer_add(test, op);
	struct amrdma_transfers *transfers = test->priv;

	list_move_tail(&transfer->node, &transfers->unordered);
	return transfer;
}

/* All of its data has been asked for, and is under way. */
static void transfer_issue(struct amrdma_transfer *transfer)
{
	transfer->issued = transfer->cmd.length;
	transfer->pieces = 1;
}

static struct amrdma_transfer *transfer_next(struct kunit *test)
{
	return amrdma_transfers_next(test->priv, 0);
}

static void a_transfer_waits_for_the_ack_of_what_precedes_it(struct kunit *test)
{
	struct amrdma_transfer *put;

	KUNIT_EXPECT_NULL(test, transfer_next(test));
	put = transfer_add(test, AMRDMA_TRANSFER_PUT);
	put->position = 64;
	KUNIT_EXPECT_NULL(test, amrdma_transfers_next(test->priv, 56));
	KUNIT_EXPECT_PTR_EQ(test, amrdma_transfers_next(test->priv, 64), put);
}

static void neighbours_that_go_one_way_move_together(struct kunit *test)
{
	struct amrdma_transfer *first = transfer_add(test, AMRDMA_TRANSFER_PUT);
	struct amrdma_transfer *second = transfer_add(test, AMRDMA_TRANSFER_PUT);

	first->issued = LENGTH - 1;
	first->pieces = 1;
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), first);
	transfer_issue(first);
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), second);
}

/* Slides *@start, which is @second's, over both edges of the bytes at @first_start. */
static void expect_collisions(struct kunit *test, struct amrdma_transfer *second, u64 *start,
			      u64 first_start)
{
	static const int shifts[] = { -LENGTH, 1 - LENGTH, 0, LENGTH - 1, LENGTH };
	int i;

	for (i = 0; i < ARRAY_SIZE(shifts); i++) {
		*start = first_start + shifts[i];
		KUNIT_EXPECT_PTR_EQ_MSG(test, transfer_next(test),
					abs(shifts[i]) < LENGTH ? NULL : second,
					"shifted by %d", shifts[i]);
	}
}

static void puts_collide_in_the_remote_region(struct kunit *test)
{
	struct amrdma_transfer *first = transfer_add(test, AMRDMA_TRANSFER_PUT);
	struct amrdma_transfer *second = transfer_add(test, AMRDMA_TRANSFER_PUT);

	transfer_issue(first);
	/* Reading the same bytes is no collision. */
	second->address = first->address;
	expect_collisions(test, second, &second->cmd.remote_offset, first->cmd.remote_offset);
	second->cmd.remote_offset = first->cmd.remote_offset;
	second->cmd.remote_region++;
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), second);
}

static void gets_collide_in_local_memory(struct kunit *test)
{
	struct amrdma_transfer *first = transfer_add(test, AMRDMA_TRANSFER_GET);
	struct amrdma_transfer *second = transfer_add(test, AMRDMA_TRANSFER_GET);

	transfer_issue(first);
	second->cmd.remote_offset = first->cmd.remote_offset;
	expect_collisions(test, second, &second->address, first->address);
	second->cmd.remote_region++;
	second->cmd.local_region++;
	expect_collisions(test, second, &second->address, first->address);
}

static void nothing_passes_a_collision_with_any_earlier_transfer(struct kunit *test)
{
	struct amrdma_transfer *first = transfer_add(test, AMRDMA_TRANSFER_PUT), *third;

	transfer_issue(first);
	transfer_issue(transfer_add(test, AMRDMA_TRANSFER_PUT));
	third = transfer_add(test, AMRDMA_TRANSFER_PUT);
	third->cmd.remote_offset = first->cmd.remote_offset;
	transfer_add(test, AMRDMA_TRANSFER_PUT);
	KUNIT_EXPECT_NULL(test, transfer_next(test));
	list_del(&first->node);
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), third);
}

static void a_turn_waits_for_what_came_before(struct kunit *test)
{
	struct amrdma_transfer *put = transfer_add(test, AMRDMA_TRANSFER_PUT);
	struct amrdma_transfer *get = transfer_add(test, AMRDMA_TRANSFER_GET);
	struct amrdma_transfer *last = transfer_add(test, AMRDMA_TRANSFER_PUT);

	transfer_issue(put);
	KUNIT_EXPECT_NULL(test, transfer_next(test));
	list_del(&put->node);
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), get);
	transfer_issue(get);
	KUNIT_EXPECT_NULL(test, transfer_next(test));
	list_del(&get->node);
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), last);
}

static void a_signal_follows_its_data_and_precedes_the_next_put(struct kunit *test)
{
	struct amrdma_transfer *first = transfer_add(test, AMRDMA_TRANSFER_PUT);
	struct amrdma_transfer *second = transfer_add(test, AMRDMA_TRANSFER_PUT);

	first->signal_due = true;
	transfer_issue(first);
	KUNIT_EXPECT_NULL(test, transfer_next(test));
	first->pieces = 0;
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), first);
	/* The target raises a signal as its PIECE arrives, so before it takes any later one. */
	first->signal_due = false;
	first->pieces = 1;
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), second);
}

static void an_offer_asks_for_nothing_and_holds_back_the_rest(struct kunit *test)
{
	struct amrdma_transfer *offer = transfer_add(test, AMRDMA_TRANSFER_OFFER);
	struct amrdma_transfer *put = transfer_add(test, AMRDMA_TRANSFER_PUT);

	KUNIT_EXPECT_FALSE(test, amrdma_transfer_has_piece(offer));
	KUNIT_EXPECT_NULL(test, transfer_next(test));
	list_del(&offer->node);
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), put);
}

static void a_failed_transfer_asks_for_no_more(struct kunit *test)
{
	struct amrdma_transfer *put = transfer_add(test, AMRDMA_TRANSFER_PUT);

	put->error = -ECANCELED;
	KUNIT_EXPECT_NULL(test, transfer_next(test));
	put->issued = LENGTH;
	put->signal_due = true;
	KUNIT_EXPECT_NULL(test, transfer_next(test));
}

static void a_cut_stops_ordered_transfers_from_there_on(struct kunit *test)
{
	struct amrdma_transfer *put = transfer_add(test, AMRDMA_TRANSFER_PUT), *fetch;
	struct amrdma_transfers *transfers = test->priv;

	put->position = 64;
	transfers->cut = 72;
	KUNIT_EXPECT_PTR_EQ(test, amrdma_transfers_next(transfers, 64), put);
	transfers->cut = 64;
	KUNIT_EXPECT_NULL(test, amrdma_transfers_next(transfers, 64));
	fetch = unordered_add(test, AMRDMA_TRANSFER_FETCH);
	KUNIT_EXPECT_PTR_EQ(test, amrdma_transfers_next(transfers, 64), fetch);
}

static void ordered_and_unordered_take_turns(struct kunit *test)
{
	struct amrdma_transfer *ordered = transfer_add(test, AMRDMA_TRANSFER_PUT);
	struct amrdma_transfer *first = unordered_add(test, AMRDMA_TRANSFER_GET);
	struct amrdma_transfer *second = unordered_add(test, AMRDMA_TRANSFER_PUT);
	struct amrdma_transfers *transfers = test->priv;

	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), ordered);
	transfers->unordered_next = true;
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), first);
	transfer_issue(first);
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), second);
	transfer_issue(second);
	KUNIT_EXPECT_PTR_EQ(test, transfer_next(test), ordered);
}

static int transfers_init(struct kunit *test)
{
	test->priv = test_alloc(test, sizeof(struct amrdma_transfers));
	amrdma_transfers_init(test->priv);
	return 0;
}

static struct kunit_case transfer_order_cases[] = {
	KUNIT_CASE(a_transfer_waits_for_the_ack_of_what_precedes_it),
	KUNIT_CASE(neighbours_that_go_one_way_move_together),
	KUNIT_CASE(puts_collide_in_the_remote_region),
	KUNIT_CASE(gets_collide_in_local_memory),
	KUNIT_CASE(nothing_passes_a_collision_with_any_earlier_transfer),
	KUNIT_CASE(a_turn_waits_for_what_came_before),
	KUNIT_CASE(a_signal_follows_its_data_and_precedes_the_next_put),
	KUNIT_CASE(an_offer_asks_for_nothing_and_holds_back_the_rest),
	KUNIT_CASE(a_failed_transfer_asks_for_no_more),
	KUNIT_CASE(a_cut_stops_ordered_transfers_from_there_on),
	KUNIT_CASE(ordered_and_unordered_take_turns),
	{}
};

static struct kunit_suite transfer_order_suite = {
	.name = "amrdma_transfer_order",
	.init = transfers_init,
	.test_cases = transfer_order_cases,
};

kunit_test_suite(transfer_order_suite);
