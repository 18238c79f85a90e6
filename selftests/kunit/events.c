// SPDX-License-Identifier: GPL-2.0
/* An endpoint's event ring, whose counter starts just below 2^32 in every case. */
#include "fixture.h"

#define START	BEFORE_WRAP(3)

static void event_post(struct amrdma_rings *rings, u32 index)
{
	const struct amrdma_event event = { .type = AMRDMA_EVENT_WOKEN, .index = index };

	amrdma_rings_post(rings, &event);
}

static void a_full_ring_keeps_its_order_across_the_wrap(struct kunit *test)
{
	struct amrdma_rings *rings = test->priv;
	u32 i;

	for (i = 0; i < rings->event_count; i++)
		event_post(rings, i);
	KUNIT_EXPECT_EQ(test, rings->control->event_tail, rings->event_count - 3);
	for (i = 0; i < rings->event_count; i++)
		KUNIT_ASSERT_EQ(test, test_event_take(test, rings).index, i);
}

static void the_file_is_readable_at_each_step_of_the_wrap(struct kunit *test)
{
	struct amrdma_rings *rings = test->priv;
	u32 i;

	for (i = 0; i < 6; i++) {
		KUNIT_EXPECT_FALSE(test, amrdma_rings_readable(rings));
		event_post(rings, i);
		KUNIT_EXPECT_TRUE_MSG(test, amrdma_rings_readable(rings), "event %u", i);
		KUNIT_EXPECT_EQ(test, test_event_take(test, rings).index, i);
	}
}

static void the_shared_tail_is_never_read_back(struct kunit *test)
{
	struct amrdma_rings *rings = test->priv;

	rings->control->event_tail = 12345;
	KUNIT_EXPECT_FALSE(test, amrdma_rings_readable(rings));
	event_post(rings, 7);
	KUNIT_EXPECT_EQ(test, rings->control->event_tail, START + 1);
	KUNIT_EXPECT_EQ(test, test_event_take(test, rings).index, 7);
}

static void a_slot_is_busy_until_its_event(struct kunit *test)
{
	struct amrdma_rings *rings = test->priv;
	u32 last = rings->slot_count - 1, i;
	struct amrdma_slot *slot;

	KUNIT_EXPECT_NULL(test, amrdma_rings_take_slot(rings, last + 1));
	for (i = 0; i < 6; i++) {
		slot = amrdma_rings_take_slot(rings, last);
		KUNIT_ASSERT_NOT_NULL(test, slot);
		KUNIT_EXPECT_NULL(test, amrdma_rings_take_slot(rings, last));
		amrdma_rings_return_slot(rings, slot, 0, false);
		KUNIT_EXPECT_EQ(test, test_event_take(test, rings).index, last);
	}
}

static int events_init(struct kunit *test)
{
	test->priv = test_rings(test);
	test_events_start_at(test->priv, START);
	return 0;
}

static struct kunit_case events_cases[] = {
	KUNIT_CASE(a_full_ring_keeps_its_order_across_the_wrap),
	KUNIT_CASE(the_file_is_readable_at_each_step_of_the_wrap),
	KUNIT_CASE(the_shared_tail_is_never_read_back),
	KUNIT_CASE(a_slot_is_busy_until_its_event),
	{}
};

static struct kunit_suite events_suite = {
	.name = "amrdma_events",
	.init = events_init,
	.test_cases = events_cases,
};

kunit_test_suite(events_suite);
