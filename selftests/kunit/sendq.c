// SPDX-License-Identifier: GPL-2.0
/* A flow's send queue. Each case plays both the process that commits and the target that acks. */
#include "fixture.h"
#include "flow/sendq.h"

#define FLOW_ID		6
#define TAG		AMRDMA_TAG_OPAQUE
#define OTHER_TAG	(AMRDMA_TAG_OPAQUE | 8)
#define WIDE		SZ_1M

struct sender {
	struct kunit *test;
	struct amrdma_rings *rings;
	struct amrdma_sendq q;
	void *frame;
	bool frame_full;
	const struct amrdma_wire_msg *msgs[8];	/* of the last frame */
};

static __le64 *slot_words(struct sender *s, u32 index)
{
	return s->rings->pool + index * AMRDMA_SLOT_SIZE;
}

static void slot_open(struct sender *s, u32 index)
{
	struct amrdma_slot *slot = amrdma_rings_take_slot(s->rings, index);
	u32 i;

	KUNIT_ASSERT_NOT_NULL(s->test, slot);
	/* No two words of the pool are alike. */
	for (i = 0; i < AMRDMA_SLOT_SIZE / 8; i++)
		slot_words(s, index)[i] = cpu_to_le64((u64)(index + 1) << 48 | (u64)i << 32);
	s->rings->commits[index] = 0;
	amrdma_sendq_open(&s->q, slot);
}

static bool slot_commit(struct sender *s, u32 index, u64 commit)
{
	s->rings->commits[index] = cpu_to_le64(commit);
	return amrdma_sendq_refresh(&s->q);
}

static void slot_grow(struct sender *s, u32 index, u32 tag, u32 start, u32 end)
{
	KUNIT_ASSERT_TRUE(s->test, slot_commit(s, index, AMRDMA_RUN(tag, start, end)));
}

/* Queues a sealed slot that holds one run. */
static void slot_submit(struct sender *s, u32 index, u32 size)
{
	slot_open(s, index);
	slot_grow(s, index, TAG, 0, size);
	KUNIT_ASSERT_TRUE(s->test, amrdma_sendq_seal(&s->q));
}

static void slots_submit(struct sender *s, u32 count)
{
	u32 i;

	for (i = 0; i < count; i++)
		slot_submit(s, i, 64);
}

/* Returns how many messages the queue puts in a frame. */
static int frame_fill(struct sender *s)
{
	struct amrdma_frame frame = { s->frame, s->frame + AMRDMA_FRAME_SIZE };
	const void *pos = s->frame;
	int count;

	s->frame_full = !amrdma_sendq_fill(&s->q, &frame, FLOW_ID, false);
	for (count = 0; pos < frame.pos; count++) {
		KUNIT_ASSERT_LT(s->test, count, ARRAY_SIZE(s->msgs));
		s->msgs[count] = pos;
		pos += sizeof(*s->msgs[count]) + le16_to_cpu(s->msgs[count]->size);
	}
	return count;
}

/* Message @n has the flow's @size bytes at @offset: @header, and then those at @rest. */
static void expect_data(struct sender *s, int n, u64 offset, u32 size, u64 header,
			const void *rest)
{
	const struct amrdma_wire_msg *msg = s->msgs[n];
	const __le64 *body = (const void *)msg->body;

	KUNIT_EXPECT_EQ(s->test, msg->type, AMRDMA_MSG_DATA);
	KUNIT_EXPECT_EQ(s->test, le64_to_cpu(msg->flow), FLOW_ID);
	KUNIT_EXPECT_EQ(s->test, le64_to_cpu(msg->value), offset);
	KUNIT_EXPECT_EQ(s->test, le32_to_cpu(msg->arg), size);
	KUNIT_EXPECT_EQ(s->test, le64_to_cpu(body[0]), header);
	KUNIT_EXPECT_MEMEQ(s->test, body + 1, rest, le16_to_cpu(msg->size) - AMRDMA_RUN_HEADER);
}

/* Message @n is the whole of a slot from slots_submit(). */
static void expect_slot_sent(struct sender *s, int n, u32 index)
{
	KUNIT_EXPECT_EQ(s->test, le16_to_cpu(s->msgs[n]->size), 64);
	expect_data(s, n, 64 * index, 64, AMRDMA_RUN(TAG, 0, 64), slot_words(s, index) + 1);
}

static void expect_slot_back(struct sender *s, u32 index, int error, u8 flags)
{
	struct amrdma_event event = test_event_take(s->test, s->rings);

	KUNIT_EXPECT_EQ(s->test, event.type, AMRDMA_EVENT_SLOT);
	KUNIT_EXPECT_EQ(s->test, event.index, index);
	KUNIT_EXPECT_EQ(s->test, event.error, error);
	KUNIT_EXPECT_EQ_MSG(s->test, event.flags, flags, "slot %u", index);
}

static bool ack_try(struct sender *s, u64 acked, u32 window, u8 flags)
{
	const struct amrdma_wire_msg msg = {
		.type = AMRDMA_MSG_ACK,
		.flags = flags,
		.arg = cpu_to_le32(window),
		.value = cpu_to_le64(acked),
	};

	return amrdma_sendq_ack(&s->q, &msg);
}

static void ack_send(struct sender *s, u64 acked, u32 window, u8 flags)
{
	KUNIT_ASSERT_TRUE(s->test, ack_try(s, acked, window, flags));
}

/* Every byte of the result is 0xee. */
static bool result_try(struct sender *s, u64 offset, u16 size)
{
	struct amrdma_wire_msg *msg = test_alloc(s->test, sizeof(*msg) + size);

	msg->type = AMRDMA_MSG_RESULT;
	msg->size = cpu_to_le16(size);
	msg->value = cpu_to_le64(offset);
	memset(msg->body, 0xee, size);
	return amrdma_sendq_result(&s->q, msg);
}

static void copy_insert(struct sender *s, const void *data, u32 size)
{
	LIST_HEAD(copies);

	test_copies(s->test, &copies, data, AMRDMA_RUN(OTHER_TAG, 0, size));
	KUNIT_ASSERT_EQ(s->test, amrdma_sendq_charge(&s->q, &copies), 0);
	amrdma_sendq_insert(&s->q, &copies);
}

static void a_slot_returns_once_all_of_it_is_acked(struct kunit *test)
{
	struct sender *s = test->priv;

	slots_submit(s, 1);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	expect_slot_sent(s, 0, 0);
	ack_send(s, 56, WIDE, 0);
	KUNIT_EXPECT_EQ(test, test_events_pending(s->rings), 0);
	ack_send(s, 64, WIDE, 0);
	expect_slot_back(s, 0, 0, 0);
}

static void an_open_slot_stays_until_it_is_sealed(struct kunit *test)
{
	struct sender *s = test->priv;

	slot_open(s, 0);
	slot_grow(s, 0, TAG, 0, 64);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	ack_send(s, 64, WIDE, 0);
	KUNIT_EXPECT_EQ(test, test_events_pending(s->rings), 0);
	KUNIT_EXPECT_TRUE(test, amrdma_sendq_seal(&s->q));
	expect_slot_back(s, 0, 0, 0);
}

static void an_empty_slot_behind_another_takes_its_turn(struct kunit *test)
{
	struct sender *s = test->priv;
	const u64 zero = 0;

	slots_submit(s, 1);
	slot_open(s, 1);
	KUNIT_EXPECT_TRUE(test, amrdma_sendq_seal(&s->q));
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	expect_data(s, 1, 64, 16, AMRDMA_RUN(AMRDMA_TAG_SKIP, 0, 16), &zero);
	ack_send(s, 64, WIDE, 0);
	expect_slot_back(s, 0, 0, 0);
	KUNIT_EXPECT_EQ(test, test_events_pending(s->rings), 0);
	ack_send(s, 80, WIDE, 0);
	expect_slot_back(s, 1, 0, 0);
}

static void the_window_bounds_what_is_in_flight(struct kunit *test)
{
	struct sender *s = test->priv;

	ack_send(s, 0, 128, 0);
	slots_submit(s, 5);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	KUNIT_EXPECT_EQ(test, frame_fill(s), 0);
	ack_send(s, 64, 120, 0);
	KUNIT_EXPECT_EQ(test, frame_fill(s), 0);
	ack_send(s, 64, 128, 0);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	expect_slot_sent(s, 0, 2);
}

static void a_closed_window_lets_one_message_go(struct kunit *test)
{
	struct sender *s = test->priv;

	ack_send(s, 0, 0, 0);
	slots_submit(s, 3);
	KUNIT_EXPECT_EQ(test, frame_fill(s), 1);
	ack_send(s, 64, 0, 0);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	expect_slot_sent(s, 0, 1);
}

static void only_held_back_data_asks_for_a_prompt_ack(struct kunit *test)
{
	struct sender *s = test->priv;

	slots_submit(s, 3);
	amrdma_sendq_set_limit(&s->q, 128);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	KUNIT_EXPECT_EQ(test, s->msgs[0]->flags, 0);
	KUNIT_EXPECT_EQ(test, s->msgs[1]->flags, AMRDMA_DATA_ACK_NOW);
	amrdma_sendq_set_limit(&s->q, U64_MAX);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	KUNIT_EXPECT_EQ(test, s->msgs[0]->flags, 0);
}

static void a_full_frame_leaves_the_rest_for_the_next(struct kunit *test)
{
	struct sender *s = test->priv;
	u32 i;

	for (i = 0; i < 3; i++)
		slot_submit(s, 8 * i, AMRDMA_SPAN_MAX);
	KUNIT_EXPECT_EQ(test, frame_fill(s), 2);
	KUNIT_EXPECT_TRUE(test, s->frame_full);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	KUNIT_EXPECT_FALSE(test, s->frame_full);
	expect_data(s, 0, 2 * AMRDMA_SPAN_MAX, AMRDMA_SPAN_MAX,
		    AMRDMA_RUN(TAG, 0, AMRDMA_SPAN_MAX), slot_words(s, 16) + 1);
}

static void a_resume_resends_what_the_pause_dropped(struct kunit *test)
{
	struct sender *s = test->priv;

	slots_submit(s, 3);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 3);
	ack_send(s, 64, WIDE, AMRDMA_ACK_PAUSE);
	expect_slot_back(s, 0, 0, 0);
	slot_submit(s, 3, 64);
	KUNIT_EXPECT_EQ(test, frame_fill(s), 0);
	ack_send(s, 64, WIDE, AMRDMA_ACK_PAUSE);
	KUNIT_EXPECT_EQ(test, atomic64_read(&s->rings->counts.pauses), 1);

	ack_send(s, 64, WIDE, AMRDMA_ACK_RESUME);
	KUNIT_EXPECT_EQ(test, test_events_pending(s->rings), 0);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 3);
	expect_slot_sent(s, 0, 1);
	expect_slot_sent(s, 1, 2);
	expect_slot_sent(s, 2, 3);
}

/* Leaves slot 0 open, with the first 32 bytes sent. */
static void slot_send_start(struct sender *s)
{
	slot_open(s, 0);
	slot_grow(s, 0, TAG, 0, 32);
	KUNIT_ASSERT_EQ(s->test, frame_fill(s), 1);
}

static void a_send_amid_the_last_run_repeats_its_header(struct kunit *test)
{
	struct sender *s = test->priv;

	slot_send_start(s);
	slot_grow(s, 0, TAG, 0, 64);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	KUNIT_EXPECT_EQ(test, le16_to_cpu(s->msgs[0]->size), 40);
	expect_data(s, 0, 32, 32, AMRDMA_RUN(TAG, 24, 64), slot_words(s, 0) + 4);
}

static void a_send_amid_an_earlier_run_repeats_that_header(struct kunit *test)
{
	struct sender *s = test->priv;
	__le64 rest[8];

	slot_send_start(s);
	slot_words(s, 0)[0] = cpu_to_le64(AMRDMA_RUN(TAG, 0, 64));
	slot_grow(s, 0, OTHER_TAG, 64, 96);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	KUNIT_ASSERT_EQ(test, le16_to_cpu(s->msgs[0]->size), 72);
	/* The last run's header comes from the commit word, and not from the slot. */
	memcpy(rest, slot_words(s, 0) + 4, sizeof(rest));
	rest[4] = cpu_to_le64(AMRDMA_RUN(OTHER_TAG, 64, 96));
	expect_data(s, 0, 32, 64, AMRDMA_RUN(TAG, 24, 64), rest);
}

static void a_send_between_runs_repeats_nothing(struct kunit *test)
{
	struct sender *s = test->priv;

	slot_send_start(s);
	slot_grow(s, 0, OTHER_TAG, 32, 64);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	KUNIT_EXPECT_EQ(test, le16_to_cpu(s->msgs[0]->size), 32);
	expect_data(s, 0, 32, 32, AMRDMA_RUN(OTHER_TAG, 32, 64), slot_words(s, 0) + 5);
}

static void a_header_that_leads_nowhere_ends_the_search(struct kunit *test)
{
	struct sender *s = test->priv;

	slot_send_start(s);
	slot_words(s, 0)[0] = cpu_to_le64(AMRDMA_RUN(TAG, 0, 16));
	slot_words(s, 0)[2] = cpu_to_le64(AMRDMA_RUN(TAG, 16, 16));
	slot_grow(s, 0, TAG, 64, 96);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	KUNIT_EXPECT_EQ(test, le16_to_cpu(s->msgs[0]->size), 64);
}

static void bad_commit_words_are_ignored(struct kunit *test)
{
	static const u64 bad[] = {
		0,
		AMRDMA_RUN(TAG, 0, 56),
		AMRDMA_RUN(OTHER_TAG, 0, 64),
		AMRDMA_RUN(TAG, 0, 100),
		AMRDMA_RUN(TAG, 4, 128),
		AMRDMA_RUN(TAG, 128, 128),
		AMRDMA_RUN(TAG, 136, 128),
		AMRDMA_RUN(TAG, 0, AMRDMA_SPAN_MAX + 8),
	};
	struct sender *s = test->priv;
	int i;

	slot_open(s, 0);
	slot_grow(s, 0, TAG, 0, 64);
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		KUNIT_EXPECT_FALSE_MSG(test, slot_commit(s, 0, bad[i]), "%#llx", bad[i]);
	KUNIT_EXPECT_FALSE(test, amrdma_sendq_seal(&s->q));
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	expect_slot_sent(s, 0, 0);
}

static void a_slot_cannot_run_past_the_pool(struct kunit *test)
{
	struct sender *s = test->priv;
	u32 last = s->rings->slot_count - 1;

	slot_open(s, last);
	KUNIT_EXPECT_FALSE(test, slot_commit(s, last, AMRDMA_RUN(TAG, 0, AMRDMA_SLOT_SIZE + 8)));
	KUNIT_EXPECT_TRUE(test, slot_commit(s, last, AMRDMA_RUN(TAG, 0, AMRDMA_SLOT_SIZE)));
}

static void bad_acks_are_refused(struct kunit *test)
{
	static const u64 bad[] = { 56, 68, 136, U64_MAX - 7 };
	struct sender *s = test->priv;
	int i;

	slots_submit(s, 2);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	slot_submit(s, 2, 64);
	ack_send(s, 64, WIDE, 0);
	expect_slot_back(s, 0, 0, 0);
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		KUNIT_EXPECT_FALSE_MSG(test, ack_try(s, bad[i], 0, AMRDMA_ACK_PAUSE), "%llu",
				       bad[i]);
	KUNIT_EXPECT_EQ(test, test_events_pending(s->rings), 0);
	KUNIT_EXPECT_TRUE(test, amrdma_sendq_ready(&s->q));
}

static void a_result_replaces_its_bytes_and_acks_them(struct kunit *test)
{
	struct sender *s = test->priv;
	u8 expected[72];

	slots_submit(s, 2);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	memcpy(expected, slot_words(s, 1), sizeof(expected));
	memset(expected + 16, 0xee, 48);
	KUNIT_EXPECT_TRUE(test, result_try(s, 80, 48));
	KUNIT_EXPECT_MEMEQ(test, slot_words(s, 1), expected, sizeof(expected));
	expect_slot_back(s, 0, 0, 0);
	expect_slot_back(s, 1, 0, 0);
}

static void bad_results_write_nothing(struct kunit *test)
{
	static const struct {
		u64 offset;
		u16 size;
	} bad[] = {
		{ 8, 8 },		/* acknowledged already */
		{ 20, 8 },		/* not aligned */
		{ 128, 8 },		/* not sent */
		{ 120, 16 },		/* partly sent */
		{ U64_MAX - 7, 16 },
		{ 56, 16 },		/* in two slots */
	};
	struct sender *s = test->priv;
	int i;

	slots_submit(s, 2);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	slot_submit(s, 2, 64);
	ack_send(s, 16, WIDE, 0);
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		KUNIT_EXPECT_FALSE_MSG(test, result_try(s, bad[i].offset, bad[i].size), "at %llu",
				       bad[i].offset);
	for (i = 0; i < 3; i++)
		KUNIT_EXPECT_NULL(test, memchr(slot_words(s, i), 0xee, 128));
}

static void a_copy_goes_between_two_commits(struct kunit *test)
{
	static const u64 copy[3] = { 0, 11, 22 };
	struct sender *s = test->priv;

	slot_open(s, 0);
	slot_grow(s, 0, TAG, 0, 32);
	copy_insert(s, copy, sizeof(copy));
	slot_grow(s, 0, TAG, 0, 64);
	KUNIT_EXPECT_TRUE(test, amrdma_sendq_seal(&s->q));
	KUNIT_ASSERT_EQ(test, frame_fill(s), 3);
	expect_data(s, 0, 0, 32, AMRDMA_RUN(TAG, 0, 32), slot_words(s, 0) + 1);
	expect_data(s, 1, 32, 24, AMRDMA_RUN(OTHER_TAG, 0, 24), copy + 1);
	expect_data(s, 2, 56, 32, AMRDMA_RUN(TAG, 24, 64), slot_words(s, 0) + 4);

	/* A copy has no event, and its charge lasts until it is acknowledged. */
	ack_send(s, 48, WIDE, 0);
	KUNIT_EXPECT_GT(test, atomic_read(&s->rings->copied), 0);
	ack_send(s, 56, WIDE, 0);
	KUNIT_EXPECT_EQ(test, atomic_read(&s->rings->copied), 0);
	KUNIT_EXPECT_EQ(test, test_events_pending(s->rings), 0);
	ack_send(s, 88, WIDE, 0);
	expect_slot_back(s, 0, 0, 0);
}

static void a_copy_follows_sealed_slots(struct kunit *test)
{
	static const u64 copy[2] = { 0, 11 };
	struct sender *s = test->priv;

	slots_submit(s, 1);
	copy_insert(s, copy, sizeof(copy));
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	expect_slot_sent(s, 0, 0);
	expect_data(s, 1, 64, 16, AMRDMA_RUN(OTHER_TAG, 0, 16), copy + 1);
}

static void an_abort_marks_only_slots_that_never_left(struct kunit *test)
{
	static const u64 copy[2];
	struct sender *s = test->priv;

	slots_submit(s, 2);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 2);
	/* Slot 1 is now waiting to go again, but it has left once. */
	ack_send(s, 0, 0, AMRDMA_ACK_RESUME);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	slot_submit(s, 2, 64);
	copy_insert(s, copy, sizeof(copy));
	slot_open(s, 3);

	amrdma_sendq_abort(&s->q, -ENOLINK);
	expect_slot_back(s, 0, ENOLINK, 0);
	expect_slot_back(s, 1, ENOLINK, 0);
	expect_slot_back(s, 2, ENOLINK, AMRDMA_EVENT_UNSENT);
	expect_slot_back(s, 3, ENOLINK, AMRDMA_EVENT_UNSENT);
	KUNIT_EXPECT_EQ(test, test_events_pending(s->rings), 0);
	KUNIT_EXPECT_EQ(test, atomic_read(&s->rings->busy_count), 0);
	KUNIT_EXPECT_EQ(test, atomic_read(&s->rings->copied), 0);
}

static void an_aborted_queue_takes_nothing_more(struct kunit *test)
{
	struct sender *s = test->priv;

	slots_submit(s, 1);
	KUNIT_ASSERT_EQ(test, frame_fill(s), 1);
	amrdma_sendq_abort(&s->q, -EPIPE);
	amrdma_sendq_abort(&s->q, -ENOLINK);
	expect_slot_back(s, 0, EPIPE, 0);
	/* A result that was on its way is no violation, but the slot is the process's again. */
	KUNIT_EXPECT_TRUE(test, result_try(s, 8, 16));
	KUNIT_EXPECT_NULL(test, memchr(slot_words(s, 0), 0xee, 64));
	slot_open(s, 1);
	expect_slot_back(s, 1, EPIPE, AMRDMA_EVENT_UNSENT);
	KUNIT_EXPECT_EQ(test, frame_fill(s), 0);
}

static void sender_release(void *q)
{
	amrdma_sendq_abort(q, -ECANCELED);
	while (amrdma_sendq_drain(q))
		;
}

static int sender_init(struct kunit *test)
{
	struct sender *s = test_alloc(test, sizeof(*s));

	test->priv = s;
	s->test = test;
	s->frame = test_alloc(test, AMRDMA_FRAME_SIZE);
	s->rings = test_rings(test);
	amrdma_sendq_init(&s->q, s->rings);
	test_defer(test, sender_release, &s->q);
	ack_send(s, 0, WIDE, 0);
	return 0;
}

static struct kunit_case sendq_cases[] = {
	KUNIT_CASE(a_slot_returns_once_all_of_it_is_acked),
	KUNIT_CASE(an_open_slot_stays_until_it_is_sealed),
	KUNIT_CASE(an_empty_slot_behind_another_takes_its_turn),
	KUNIT_CASE(the_window_bounds_what_is_in_flight),
	KUNIT_CASE(a_closed_window_lets_one_message_go),
	KUNIT_CASE(only_held_back_data_asks_for_a_prompt_ack),
	KUNIT_CASE(a_full_frame_leaves_the_rest_for_the_next),
	KUNIT_CASE(a_resume_resends_what_the_pause_dropped),
	KUNIT_CASE(a_send_amid_the_last_run_repeats_its_header),
	KUNIT_CASE(a_send_amid_an_earlier_run_repeats_that_header),
	KUNIT_CASE(a_send_between_runs_repeats_nothing),
	KUNIT_CASE(a_header_that_leads_nowhere_ends_the_search),
	KUNIT_CASE(bad_commit_words_are_ignored),
	KUNIT_CASE(a_slot_cannot_run_past_the_pool),
	KUNIT_CASE(bad_acks_are_refused),
	KUNIT_CASE(a_result_replaces_its_bytes_and_acks_them),
	KUNIT_CASE(bad_results_write_nothing),
	KUNIT_CASE(a_copy_goes_between_two_commits),
	KUNIT_CASE(a_copy_follows_sealed_slots),
	KUNIT_CASE(an_abort_marks_only_slots_that_never_left),
	KUNIT_CASE(an_aborted_queue_takes_nothing_more),
	{}
};

static struct kunit_suite sendq_suite = {
	.name = "amrdma_sendq",
	.suite_init = test_process_init,
	.init = sender_init,
	.test_cases = sendq_cases,
};

kunit_test_suite(sendq_suite);
