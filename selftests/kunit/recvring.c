// SPDX-License-Identifier: GPL-2.0
/* An endpoint's receive ring, and its queue for room. Each case plays the process that reads. */
#include "fixture.h"

#define HEADER	((u32)sizeof(struct amrdma_recv_entry))
#define ENTRY	((u32)AMRDMA_ENTRY_MAX)
/* What four of the largest entries leave. */
#define SPARE	(AMRDMA_RECV_MIN - 4 * ENTRY)

struct receiver {
	struct kunit *test;
	struct amrdma_recvring *ring;
	struct amrdma_control *control;
	struct amrdma_waiter flows[3];
	/* Each entry is filled with its number. */
	u8 entries_put;
	u8 entries_taken;
	u32 size;
};

static void entry_write(void *to, void *arg)
{
	struct receiver *r = arg;

	memset(to, ++r->entries_put, r->size);
}

static bool entry_put(struct receiver *r, u32 flow, u32 size)
{
	r->size = size;
	return amrdma_recvring_put(r->ring, &r->flows[flow], flow, size, entry_write, r);
}

static void entry_take(struct receiver *r, u32 flow, u32 size)
{
	u32 head = r->control->recv_head;
	const struct amrdma_recv_entry *entry = r->ring->data + head % AMRDMA_RECV_MIN;

	KUNIT_ASSERT_GE(r->test, r->control->recv_tail - head, HEADER + size);
	KUNIT_EXPECT_EQ(r->test, entry->flow, flow);
	KUNIT_ASSERT_EQ(r->test, entry->size, size);
	KUNIT_EXPECT_NULL(r->test, memchr_inv(entry + 1, ++r->entries_taken, size));
	r->control->recv_head += HEADER + size;
}

static void ring_fill(struct receiver *r)
{
	int i;

	for (i = 0; i < 4; i++)
		KUNIT_ASSERT_TRUE(r->test, entry_put(r, 0, AMRDMA_SPAN_MAX));
}

static void ring_start_at(struct receiver *r, u32 bytes)
{
	r->ring->tail = bytes;
	r->control->recv_tail = bytes;
	r->control->recv_head = bytes;
}

/* Fills the ring, has flows 1 and 2 wait in that order, and then frees @entries. */
static void waiters_queue(struct receiver *r, int entries)
{
	ring_fill(r);
	KUNIT_ASSERT_FALSE(r->test, entry_put(r, 1, AMRDMA_SPAN_MAX));
	KUNIT_ASSERT_FALSE(r->test, entry_put(r, 2, AMRDMA_SPAN_MAX));
	while (entries--)
		entry_take(r, 0, AMRDMA_SPAN_MAX);
}

static void the_ring_fills_to_its_last_byte(struct kunit *test)
{
	struct receiver *r = test->priv;

	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), AMRDMA_RECV_MIN);
	ring_fill(r);
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), SPARE);
	KUNIT_EXPECT_FALSE(test, entry_put(r, 1, SPARE));
	KUNIT_EXPECT_EQ(test, r->control->need_room, 1);
	amrdma_recvring_leave(r->ring, &r->flows[1]);
	KUNIT_EXPECT_EQ(test, r->control->need_room, 0);

	KUNIT_EXPECT_TRUE(test, entry_put(r, 1, SPARE - HEADER));
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), 0);
	entry_take(r, 0, AMRDMA_SPAN_MAX);
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), ENTRY);
}

static void a_small_batch_cannot_pass_one_that_waits(struct kunit *test)
{
	struct receiver *r = test->priv;

	waiters_queue(r, 4);
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), 0);
	KUNIT_EXPECT_FALSE(test, entry_put(r, 0, 8));
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[1]);
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[2]);
	KUNIT_EXPECT_EQ(test, r->control->need_room, 1);
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[0]);
	KUNIT_EXPECT_EQ(test, r->control->need_room, 0);
	KUNIT_EXPECT_NULL(test, amrdma_recvring_grant(r->ring));
}

static void a_grant_needs_room_for_the_largest_entry(struct kunit *test)
{
	struct receiver *r = test->priv;

	waiters_queue(r, 0);
	KUNIT_EXPECT_NULL(test, amrdma_recvring_grant(r->ring));
	entry_take(r, 0, AMRDMA_SPAN_MAX);
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[1]);
	KUNIT_EXPECT_NULL(test, amrdma_recvring_grant(r->ring));
}

static void a_grant_is_good_for_one_entry(struct kunit *test)
{
	struct receiver *r = test->priv;

	waiters_queue(r, 4);
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[1]);
	KUNIT_EXPECT_TRUE(test, entry_put(r, 1, 8));
	KUNIT_EXPECT_FALSE(test, entry_put(r, 1, 8));
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[2]);
}

static void others_cannot_take_granted_room(struct kunit *test)
{
	struct receiver *r = test->priv;

	waiters_queue(r, 2);
	KUNIT_EXPECT_NOT_NULL(test, amrdma_recvring_grant(r->ring));
	KUNIT_EXPECT_NOT_NULL(test, amrdma_recvring_grant(r->ring));
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), SPARE);
	KUNIT_EXPECT_FALSE(test, entry_put(r, 0, SPARE));
	KUNIT_EXPECT_TRUE(test, entry_put(r, 2, AMRDMA_SPAN_MAX));
	/* A flow that ends gives its room up. */
	amrdma_recvring_leave(r->ring, &r->flows[1]);
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[0]);
}

static void only_old_grants_expire(struct kunit *test)
{
	struct receiver *r = test->priv;

	waiters_queue(r, 2);
	KUNIT_EXPECT_NOT_NULL(test, amrdma_recvring_grant(r->ring));
	KUNIT_EXPECT_NOT_NULL(test, amrdma_recvring_grant(r->ring));
	r->flows[1].granted_at -= AMRDMA_GRANT_JIFFIES;
	/* This one stays young, however slowly the case runs. */
	r->flows[2].granted_at += 3600 * HZ;
	amrdma_recvring_expire(r->ring);
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), SPARE + ENTRY);
	KUNIT_EXPECT_TRUE(test, entry_put(r, 0, AMRDMA_SPAN_MAX));
	KUNIT_EXPECT_FALSE(test, entry_put(r, 1, AMRDMA_SPAN_MAX));
	KUNIT_EXPECT_TRUE(test, entry_put(r, 2, AMRDMA_SPAN_MAX));
}

static void a_nonsense_head_makes_the_ring_full(struct kunit *test)
{
	static const u32 ahead[] = { 8, AMRDMA_RECV_MIN, SZ_2G, BEFORE_WRAP(AMRDMA_RECV_MIN + 8) };
	struct receiver *r = test->priv;
	int i;

	for (i = 0; i < ARRAY_SIZE(ahead); i++) {
		r->control->recv_head = ahead[i];
		KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), 0);
		KUNIT_EXPECT_FALSE(test, entry_put(r, 0, 8));
		KUNIT_EXPECT_NULL(test, amrdma_recvring_grant(r->ring));
		amrdma_recvring_leave(r->ring, &r->flows[0]);
	}
	r->control->recv_head = 0;
	KUNIT_EXPECT_TRUE(test, entry_put(r, 0, 8));
	entry_take(r, 0, 8);
}

static void a_head_that_goes_back_over_a_grant_makes_no_room(struct kunit *test)
{
	struct receiver *r = test->priv;

	waiters_queue(r, 1);
	KUNIT_EXPECT_NOT_NULL(test, amrdma_recvring_grant(r->ring));
	r->control->recv_head = 0;
	KUNIT_EXPECT_NULL(test, amrdma_recvring_grant(r->ring));
	KUNIT_EXPECT_FALSE(test, entry_put(r, 1, AMRDMA_SPAN_MAX));
}

static void the_tail_wraps(struct kunit *test)
{
	struct receiver *r = test->priv;
	int i;

	/* The second entry starts at the last place in the ring, and runs on past its end. */
	ring_start_at(r, BEFORE_WRAP(ENTRY + HEADER));
	ring_fill(r);
	KUNIT_EXPECT_EQ(test, r->control->recv_tail, 3 * ENTRY - HEADER);
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), SPARE);
	KUNIT_EXPECT_FALSE(test, entry_put(r, 1, AMRDMA_SPAN_MAX));
	entry_take(r, 0, AMRDMA_SPAN_MAX);
	KUNIT_EXPECT_PTR_EQ(test, amrdma_recvring_grant(r->ring), &r->flows[1]);
	KUNIT_EXPECT_TRUE(test, entry_put(r, 1, AMRDMA_SPAN_MAX));
	for (i = 0; i < 3; i++)
		entry_take(r, 0, AMRDMA_SPAN_MAX);
	entry_take(r, 1, AMRDMA_SPAN_MAX);
	KUNIT_EXPECT_EQ(test, amrdma_recvring_window(r->ring), AMRDMA_RECV_MIN);
}

static int receiver_init(struct kunit *test)
{
	struct receiver *r = test_alloc(test, sizeof(*r));
	int i;

	test->priv = r;
	r->test = test;
	r->ring = &test_rings(test)->recv;
	r->control = r->ring->control;
	for (i = 0; i < ARRAY_SIZE(r->flows); i++)
		INIT_LIST_HEAD(&r->flows[i].node);
	return 0;
}

static struct kunit_case recvring_cases[] = {
	KUNIT_CASE(the_ring_fills_to_its_last_byte),
	KUNIT_CASE(a_small_batch_cannot_pass_one_that_waits),
	KUNIT_CASE(a_grant_needs_room_for_the_largest_entry),
	KUNIT_CASE(a_grant_is_good_for_one_entry),
	KUNIT_CASE(others_cannot_take_granted_room),
	KUNIT_CASE(only_old_grants_expire),
	KUNIT_CASE(a_nonsense_head_makes_the_ring_full),
	KUNIT_CASE(a_head_that_goes_back_over_a_grant_makes_no_room),
	KUNIT_CASE(the_tail_wraps),
	{}
};

static struct kunit_suite recvring_suite = {
	.name = "amrdma_recvring",
	.init = receiver_init,
	.test_cases = recvring_cases,
};

kunit_test_suite(recvring_suite);
