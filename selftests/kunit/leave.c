// SPDX-License-Identifier: GPL-2.0
/*
 * BYE and STAY. A local lane never sends these by itself, so each case takes the flags from one
 * and gives them to another, in the order that it wants. lane.c has them cross a connection.
 */
#include "client.h"
#include "fixture.h"

struct side {
	struct amrdma_lane *lane;
	struct test_client client;
};

static int flow_open(struct side *side)
{
	return amrdma_client_attach(&side->client.base, side->lane);
}

static void flow_close(struct side *side)
{
	amrdma_lock(&side->lane->lock);
	amrdma_client_detach(&side->client.base, 0);
	amrdma_unlock(&side->lane->lock);
}

static void leave_start(struct side *side)
{
	amrdma_lock(&side->lane->lock);
	amrdma_leave_start(side->lane);
	amrdma_unlock(&side->lane->lock);
}

static u32 flags_take(struct side *side)
{
	u32 flags;

	amrdma_lock(&side->lane->lock);
	flags = amrdma_leave_take_flags(side->lane);
	amrdma_unlock(&side->lane->lock);
	return flags;
}

static void flags_give(struct side *side, u32 flags)
{
	amrdma_lock(&side->lane->lock);
	amrdma_leave_receive(side->lane, flags);
	amrdma_unlock(&side->lane->lock);
}

/* Passes one frame's flags, and returns them. */
static u32 flags_pass(struct side *from, struct side *to)
{
	u32 flags = flags_take(from);

	flags_give(to, flags);
	return flags;
}

static void two_idle_sides_agree(struct kunit *test)
{
	struct side *a = test->priv, *b = a + 1;

	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_pass(a, b), AMRDMA_FRAME_BYE);
	KUNIT_EXPECT_FALSE(test, amrdma_lane_usable(b->lane));
	KUNIT_EXPECT_FALSE(test, amrdma_lane_dead(b->lane));
	KUNIT_EXPECT_EQ(test, flags_pass(b, a), AMRDMA_FRAME_BYE);
	KUNIT_EXPECT_TRUE(test, amrdma_lane_dead(a->lane));

	/* The disconnect that follows is no reason to heal. */
	amrdma_lock(&b->lane->lock);
	amrdma_lane_break(b->lane, AMRDMA_CAUSE(NONE));
	amrdma_unlock(&b->lane->lock);
	KUNIT_EXPECT_TRUE(test, amrdma_lane_dead(b->lane));
}

static void bye_is_said_once(struct kunit *test)
{
	struct side *a = test->priv;

	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_take(a), AMRDMA_FRAME_BYE);
	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_take(a), 0);
}

static void a_flow_or_a_piece_keeps_bye_back(struct kunit *test)
{
	struct side *a = test->priv;
	struct amrdma_lane_pieces *pieces = &a->lane->pieces;

	KUNIT_ASSERT_EQ(test, flow_open(a), 0);
	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_take(a), 0);
	flow_close(a);

	pieces->own.asked = 1;
	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_take(a), 0);
	pieces->own.asked = 0;
	pieces->remote.received = 1;
	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_take(a), 0);
	pieces->remote.received = 0;
	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_take(a), AMRDMA_FRAME_BYE);
}

static void an_open_that_crosses_bye_brings_stay(struct kunit *test)
{
	struct side *a = test->priv, *b = a + 1;

	leave_start(a);
	KUNIT_ASSERT_EQ(test, flow_open(b), 0);
	KUNIT_EXPECT_EQ(test, flags_pass(a, b), AMRDMA_FRAME_BYE);
	KUNIT_EXPECT_TRUE(test, amrdma_lane_usable(b->lane));
	KUNIT_ASSERT_EQ(test, flow_open(a), -EHOSTUNREACH);
	KUNIT_EXPECT_EQ(test, flags_pass(b, a), AMRDMA_FRAME_STAY);
	KUNIT_EXPECT_TRUE(test, amrdma_lane_usable(a->lane));
	KUNIT_EXPECT_EQ(test, flow_open(a), 0);
}

static void crossing_byes_end_both_sides(struct kunit *test)
{
	struct side *a = test->priv, *b = a + 1;
	u32 in_flight;

	leave_start(a);
	leave_start(b);
	in_flight = flags_take(a);
	KUNIT_EXPECT_EQ(test, flags_pass(b, a), AMRDMA_FRAME_BYE);
	flags_give(b, in_flight);
	KUNIT_EXPECT_TRUE(test, amrdma_lane_dead(a->lane));
	KUNIT_EXPECT_TRUE(test, amrdma_lane_dead(b->lane));
}

static void a_bye_that_has_not_gone_is_still_sent(struct kunit *test)
{
	struct side *a = test->priv, *b = a + 1;

	leave_start(a);
	leave_start(b);
	KUNIT_EXPECT_EQ(test, flags_pass(a, b), AMRDMA_FRAME_BYE);
	KUNIT_EXPECT_FALSE(test, amrdma_lane_dead(b->lane));
	KUNIT_EXPECT_EQ(test, flags_pass(b, a), AMRDMA_FRAME_BYE);
	KUNIT_EXPECT_TRUE(test, amrdma_lane_dead(a->lane));
}

static void a_new_bye_waits_until_stay_has_gone(struct kunit *test)
{
	struct side *a = test->priv, *b = a + 1;

	KUNIT_ASSERT_EQ(test, flow_open(b), 0);
	leave_start(a);
	KUNIT_EXPECT_EQ(test, flags_pass(a, b), AMRDMA_FRAME_BYE);
	flow_close(b);
	leave_start(b);
	KUNIT_EXPECT_EQ(test, flags_pass(b, a), AMRDMA_FRAME_STAY);

	/* The refused BYE counts no more, so this one needs a reply of its own. */
	leave_start(b);
	KUNIT_EXPECT_EQ(test, flags_pass(b, a), AMRDMA_FRAME_BYE);
	KUNIT_EXPECT_FALSE(test, amrdma_lane_dead(a->lane));
	KUNIT_EXPECT_EQ(test, flags_pass(a, b), AMRDMA_FRAME_BYE);
	KUNIT_EXPECT_TRUE(test, amrdma_lane_dead(b->lane));
}

static void side_release(void *arg)
{
	struct side *side = arg;

	amrdma_lane_kill(side->lane);
	flush_work(&side->lane->teardown_work);
	amrdma_client_destroy(&side->client.base);
	amrdma_lane_put(side->lane);
}

static int sides_init(struct kunit *test)
{
	struct side *sides = test_alloc(test, 2 * sizeof(*sides));
	int i;

	test->priv = sides;
	test_clients_install(NULL);
	for (i = 0; i < 2; i++) {
		sides[i].lane = amrdma_lane_alloc_local();
		KUNIT_ASSERT_NOT_NULL(test, sides[i].lane);
		test_defer(test, side_release, &sides[i]);
		test_client_init(test, &sides[i].client, NULL);
	}
	return 0;
}

static struct kunit_case leave_cases[] = {
	KUNIT_CASE(two_idle_sides_agree),
	KUNIT_CASE(bye_is_said_once),
	KUNIT_CASE(a_flow_or_a_piece_keeps_bye_back),
	KUNIT_CASE(an_open_that_crosses_bye_brings_stay),
	KUNIT_CASE(crossing_byes_end_both_sides),
	KUNIT_CASE(a_bye_that_has_not_gone_is_still_sent),
	KUNIT_CASE(a_new_bye_waits_until_stay_has_gone),
	{}
};

static struct kunit_suite leave_suite = {
	.name = "amrdma_leave",
	.init = sides_init,
	.test_cases = leave_cases,
};

kunit_test_suite(leave_suite);
