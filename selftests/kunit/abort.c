// SPDX-License-Identifier: GPL-2.0
/* How much of a failed flow's work is done in its lane's step, and how much by its user's chore. */
#include "lane/lane.h"
#include "process.h"

#define FEW	4
#define MANY	100

/* A chore that keeps the user's later ones waiting. */
struct blocker {
	struct amrdma_chore chore;
	struct completion released;
	struct completion ended;
};

static void blocker_run(struct amrdma_chore *chore)
{
	struct blocker *blocker = container_of(chore, struct blocker, chore);

	wait_for_completion(&blocker->released);
	complete_all(&blocker->ended);
}

static void blocker_release(void *context)
{
	struct blocker *blocker = context;

	complete_all(&blocker->released);
	wait_for_completion(&blocker->ended);
}

static struct blocker *chores_block(struct process *p)
{
	struct blocker *blocker = test_alloc(p->test, sizeof(*blocker));

	init_completion(&blocker->released);
	init_completion(&blocker->ended);
	amrdma_chore_init(&blocker->chore, p->ep->user, blocker_run);
	amrdma_chore_queue(&blocker->chore, 0);
	test_defer(p->test, blocker_release, blocker);
	return blocker;
}

static struct amrdma_flow *flow_of(struct process *p)
{
	return xa_load(&p->ep->port->flows, p->flow);
}

/* Nobody fetches them, so they stay. */
static void offers_make(struct process *p, u32 count)
{
	union amrdma_arg arg = { .reg = { .length = PAGE_SIZE } };
	u32 id;
	int err;

	test_process_enter();
	arg.reg.addr = test_process_map(PAGE_SIZE);
	err = amrdma_run_register(p->ep, &arg);
	vm_munmap(arg.reg.addr, PAGE_SIZE);
	arg.transfer = (struct amrdma_cmd_transfer) {
		.flow = p->flow,
		.op = AMRDMA_TRANSFER_OFFER,
		.local_region = arg.reg.out_region,
		.length = PAGE_SIZE,
	};
	for (id = 0; id < count && !err; id++) {
		arg.transfer.id = id;
		arg.transfer.remote_region = id;
		err = amrdma_run_transfer(p->ep, &arg);
	}
	test_process_leave();
	KUNIT_ASSERT_EQ(p->test, err, 0);
}

static void flow_fail(struct process *p)
{
	struct amrdma_lane_client *client = &flow_of(p)->client;

	amrdma_lock(&client->lane->lock);
	amrdma_client_detach(client, -ENOLINK);
	amrdma_unlock(&client->lane->lock);
}

static void expect_failures_and_then_the_end(struct process *p, u32 count)
{
	struct kunit *test = p->test;
	u32 id;

	KUNIT_ASSERT_EQ(test, test_events_pending(p->rings), count + 1);
	for (id = 0; id < count; id++) {
		struct amrdma_event event = test_event_take(test, p->rings);

		KUNIT_EXPECT_EQ(test, event.type, AMRDMA_EVENT_TRANSFER);
		KUNIT_EXPECT_EQ(test, event.index, id);
		KUNIT_EXPECT_EQ(test, event.error, ENOLINK);
	}
	KUNIT_EXPECT_EQ(test, test_event_take(test, p->rings).type, AMRDMA_EVENT_ENDED);
}

static void a_few_transfers_fail_at_once(struct kunit *test)
{
	struct process *p = test->priv;

	offers_make(p, FEW);
	chores_block(p);
	flow_fail(p);
	expect_failures_and_then_the_end(p, FEW);
}

static void many_transfers_fail_in_their_users_chore(struct kunit *test)
{
	struct process *p = test->priv;
	struct blocker *blocker;
	u32 error;

	offers_make(p, MANY);
	blocker = chores_block(p);
	flow_fail(p);
	KUNIT_EXPECT_EQ(test, test_events_pending(p->rings), 0);
	KUNIT_EXPECT_FALSE(test, amrdma_flow_ended(flow_of(p), &error));

	blocker_release(blocker);
	AWAIT(test, amrdma_flow_ended(flow_of(p), &error));
	expect_failures_and_then_the_end(p, MANY);
}

static void an_offer_that_is_released_before_the_chore_fails_too(struct kunit *test)
{
	struct process *p = test->priv;
	struct amrdma_flow *flow = flow_of(p);

	offers_make(p, MANY);
	chores_block(p);
	amrdma_lock(&flow->lock);
	amrdma_flow_abort(flow, -EPIPE, false);
	amrdma_offer_release(flow, 7);
	amrdma_unlock(&flow->lock);
	KUNIT_EXPECT_EQ(test, test_event_take(test, p->rings).error, EPIPE);
}

static int abort_init(struct kunit *test)
{
	process_connect(process_open(test));
	return 0;
}

static struct kunit_case abort_cases[] = {
	KUNIT_CASE(a_few_transfers_fail_at_once),
	KUNIT_CASE(many_transfers_fail_in_their_users_chore),
	KUNIT_CASE(an_offer_that_is_released_before_the_chore_fails_too),
	{}
};

static struct kunit_suite abort_suite = {
	.name = "amrdma_abort",
	.suite_init = test_process_init,
	.init = abort_init,
	.test_cases = abort_cases,
};

kunit_test_suite(abort_suite);
