// SPDX-License-Identifier: GPL-2.0
/*
 * The descriptor ring of a real endpoint, which has a flow to itself on a local lane. The
 * descriptor and event counters start just below 2^32 in every case.
 */
#include "process.h"

#define START	BEFORE_WRAP(3)
#define BATCH	16

static void desc_add(struct process *p, u32 flow, u16 slot, u8 op, u8 flags)
{
	struct amrdma_desc desc = { .flow = flow, .slot = slot, .op = op, .flags = flags };

	p->rings->descs[p->tail++ % p->rings->desc_count] = desc;
}

static void slot_open(struct process *p, u16 slot)
{
	p->rings->commits[slot] = 0;
	desc_add(p, p->flow, slot, AMRDMA_DESC_OPEN, 0);
}

static void slot_commit(struct process *p, u16 slot, u64 value)
{
	u64 *words = p->rings->pool + slot * AMRDMA_SLOT_SIZE;

	words[1] = value;
	/* Pairs with the barrier in amrdma_sendq_refresh(). */
	smp_wmb();
	WRITE_ONCE(p->rings->commits[slot], cpu_to_le64(AMRDMA_RUN(AMRDMA_TAG_OPAQUE, 0, BATCH)));
}

static void slot_seal(struct process *p)
{
	desc_add(p, p->flow, 0, AMRDMA_DESC_SEAL, 0);
}

static void slot_send(struct process *p, u16 slot, u64 value)
{
	slot_open(p, slot);
	slot_commit(p, slot, value);
	slot_seal(p);
}

/* Returns the count of bad submissions. */
static u32 doorbell_ring(struct process *p, u32 tail)
{
	u32 bad;

	mutex_lock(&p->ep->lock);
	p->rings->control->send_tail = tail;
	amrdma_submit_doorbell(&p->ep->submit, false);
	bad = p->rings->control->bad_submissions;
	mutex_unlock(&p->ep->lock);
	return bad;
}

static u32 bytes_pending(struct process *p)
{
	/* Pairs with the release in amrdma_recvring_put(). */
	return smp_load_acquire(&p->rings->control->recv_tail) - p->rings->control->recv_head;
}

static void expect_batch(struct process *p, u64 value)
{
	u32 head = p->rings->control->recv_head;
	const struct amrdma_recv_entry *entry = p->rings->recv.data + head % p->rings->recv.size;
	const u64 *words = (const void *)(entry + 1);

	AWAIT(p->test, bytes_pending(p));
	KUNIT_ASSERT_EQ(p->test, entry->size, BATCH);
	KUNIT_EXPECT_EQ(p->test, words[1], value);
	WRITE_ONCE(p->rings->control->recv_head, head + sizeof(*entry) + BATCH);
}

static void expect_delivered(struct process *p, u16 slot, u64 value)
{
	expect_batch(p, value);
	KUNIT_EXPECT_EQ(p->test, process_await(p, AMRDMA_EVENT_SLOT).index, slot);
}

static void each_doorbell_of_the_wrap_sends(struct kunit *test)
{
	struct process *p = test->priv;
	u32 i;

	/* More than once round the ring. */
	for (i = 0; i < p->rings->desc_count; i++) {
		slot_send(p, 5, 100 + i);
		KUNIT_ASSERT_EQ(test, doorbell_ring(p, p->tail), 0);
		expect_delivered(p, 5, 100 + i);
	}
}

static void one_doorbell_takes_a_full_ring_across_the_wrap(struct kunit *test)
{
	struct process *p = test->priv;
	u32 i;

	for (i = 0; i < p->rings->slot_count; i++)
		slot_send(p, i, 100 + i);
	while (p->tail - START < p->rings->desc_count)
		slot_seal(p);
	KUNIT_ASSERT_EQ(test, doorbell_ring(p, p->tail), 0);
	for (i = 0; i < p->rings->slot_count; i++)
		expect_delivered(p, i, 100 + i);
}

static void a_nonsense_tail_is_counted_and_ignored(struct kunit *test)
{
	struct process *p = test->priv;

	slot_send(p, 0, 100);
	KUNIT_EXPECT_EQ(test, doorbell_ring(p, START + p->rings->desc_count + 1), 1);
	KUNIT_EXPECT_EQ(test, doorbell_ring(p, START - 1), 2);
	KUNIT_EXPECT_EQ(test, atomic64_read(&p->rings->counts.batches_sent), 0);
	KUNIT_EXPECT_EQ(test, doorbell_ring(p, p->tail), 2);
	expect_delivered(p, 0, 100);
}

static void bad_descriptors_are_counted_and_skipped(struct kunit *test)
{
	struct process *p = test->priv;

	slot_open(p, 0);
	slot_commit(p, 0, 100);
	desc_add(p, p->flow, 0, AMRDMA_DESC_OPEN, 0);
	desc_add(p, p->flow, p->rings->slot_count, AMRDMA_DESC_OPEN, 0);
	desc_add(p, U32_MAX, 1, AMRDMA_DESC_OPEN, 0);
	desc_add(p, p->flow, 1, AMRDMA_DESC_OPEN, AMRDMA_DESC_ACK_NOW << 1);
	desc_add(p, p->flow, 1, 0, 0);
	slot_send(p, 1, 101);
	KUNIT_EXPECT_EQ(test, doorbell_ring(p, p->tail), 5);
	expect_delivered(p, 0, 100);
	expect_delivered(p, 1, 101);
}

/* Publishes the descriptors, and leaves them to the timer. */
static void tick_soon(struct process *p, enum amrdma_timer_state state)
{
	struct amrdma_submit *submit = &p->ep->submit;

	amrdma_lock(&submit->lock);
	p->rings->control->send_tail = p->tail;
	submit->state = state;
	hrtimer_start(&submit->timer, submit->deadline, HRTIMER_MODE_REL_SOFT);
	amrdma_unlock(&submit->lock);
}

static void the_deadline_takes_descriptors_across_the_wrap(struct kunit *test)
{
	struct process *p = test->priv;

	slot_open(p, 0);
	KUNIT_EXPECT_EQ(test, doorbell_ring(p, p->tail), 0);
	slot_commit(p, 0, 100);
	slot_send(p, 1, 101);
	slot_open(p, 2);
	slot_commit(p, 2, 102);

	tick_soon(p, AMRDMA_TIMER_RUNNING);
	expect_delivered(p, 0, 100);
	expect_delivered(p, 1, 101);
	expect_batch(p, 102);
	AWAIT(test, READ_ONCE(p->rings->control->need_wakeup));
}

static void a_tick_goes_on_past_its_budget(struct kunit *test)
{
	struct process *p = test->priv;
	u32 i;

	for (i = 0; i < p->rings->slot_count - 1; i++) {
		slot_send(p, i, 100 + i);
		slot_seal(p);
	}
	slot_open(p, i);
	slot_commit(p, i, 100 + i);
	/* The last tick, so that only its own further steps can take the rest. */
	tick_soon(p, AMRDMA_TIMER_LAST_TICK);
	for (i = 0; i < p->rings->slot_count; i++)
		expect_batch(p, 100 + i);
}

static void a_user_in_debt_waits_for_its_ticks(struct kunit *test)
{
	struct process *p = test->priv;
	struct amrdma_debt *debt = &p->ep->user->tick_debt;
	struct hrtimer *timer = &p->ep->submit.timer;

	slot_send(p, 0, 100);
	amrdma_debt_add(debt, AMRDMA_DEBT_MAX_NS);
	tick_soon(p, AMRDMA_TIMER_RUNNING);
	KUNIT_EXPECT_TRUE(test, EVENTUALLY(hrtimer_get_remaining(timer) > NSEC_PER_SEC));
	KUNIT_EXPECT_EQ(test, bytes_pending(p), 0);

	/* Once that is paid the tick comes, and is charged in its turn. */
	atomic64_set(&debt->paid_at, 0);
	tick_soon(p, AMRDMA_TIMER_RUNNING);
	expect_delivered(p, 0, 100);
	KUNIT_EXPECT_GT(test, atomic64_read(&debt->paid_at), 0);
}

static int submit_init(struct kunit *test)
{
	struct process *p = process_open(test);

	test_events_start_at(p->rings, START);
	p->tail = START;
	p->ep->submit.head = START;
	p->rings->control->send_tail = START;
	process_connect(p);
	return 0;
}

static struct kunit_case submit_cases[] = {
	KUNIT_CASE(each_doorbell_of_the_wrap_sends),
	KUNIT_CASE(one_doorbell_takes_a_full_ring_across_the_wrap),
	KUNIT_CASE(a_nonsense_tail_is_counted_and_ignored),
	KUNIT_CASE(bad_descriptors_are_counted_and_skipped),
	KUNIT_CASE(the_deadline_takes_descriptors_across_the_wrap),
	KUNIT_CASE(a_tick_goes_on_past_its_budget),
	KUNIT_CASE(a_user_in_debt_waits_for_its_ticks),
	{}
};

static struct kunit_suite submit_suite = {
	.name = "amrdma_submit",
	.suite_init = test_process_init,
	.init = submit_init,
	.test_cases = submit_cases,
};

kunit_test_suite(submit_suite);
