// SPDX-License-Identifier: GPL-2.0
/* Promise 4: where handlers run, and what they may do. */
#include "../lib/test.h"

struct probe {
	struct party *party;
	int ran;
	int results[5];
};

static struct amrdma_peer *open_to_self(struct party *me, amrdma_handler_fn handler, void *arg)
{
	party_open(me, NULL);
	CHECK_OK(amrdma_register(me->ep, FIRST_FREE_ID, handler, arg));
	return party_connect(me, HERE, amrdma_port(me->ep));
}

static void try_to_block(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct probe *probe = arg;
	struct amrdma_endpoint *ep = probe->party->ep;
	struct amrdma_peer *peer;

	probe->party->in_handler = true;
	probe->results[0] = amrdma_poll(ep, 0, 0);
	probe->results[1] = amrdma_wait(ep, -1);
	probe->results[2] = amrdma_sync(amrdma_caller(call), -1);
	probe->results[3] = amrdma_close(ep);
	probe->results[4] = amrdma_connect(ep, node_address(HERE, amrdma_port(ep)), NULL, &peer);
	probe->party->in_handler = false;
}

ONCE_TEST(blocking_in_a_handler_is_refused)
{
	struct probe probe = { .party = &self->me };

	self->peer = open_to_self(&self->me, try_to_block, &probe);
	ASSERT_EQ(0, amrdma_call(self->peer, FIRST_FREE_ID, NULL, 0));
	send_numbered(self->peer, 10, 8);
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	for (size_t i = 0; i < ARRAY_SIZE(probe.results); i++)
		ASSERT_EQ(-EDEADLK, probe.results[i]);
	ASSERT_EQ(10, self->me.tally.calls);
	ASSERT_EQ(0, self->me.tally.wrong);
}

FLOW_TEST(a_handler_sends_a_hundred_times_its_queue)
{
	const size_t queue = 64 * KIB, sizes[] = { 100, 40000 };
	struct tally *tally = &self->me.tally;
	int64_t total = 0;

	START(variant->node, NULL, OPTIONS(.queue_size = queue));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct flood flood = { .count = 100 * queue / sizes[i], .size = sizes[i] };
		int64_t refusals = server_tally(&self->server)->refusals;

		/* This side does not poll yet, so the handler must run out of room. */
		ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
		server_await(&self->server, &self->server.tally.refusals, refusals + 1);
		total += (int64_t)flood.count;
		party_await(&self->me, &tally->calls, total);
	}
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(total, tally->calls);
	ASSERT_EQ(0, tally->wrong + server_tally(&self->server)->wrong);
	ASSERT_GT(self->server.tally.rooms, 0);
}

FLOW_TEST(dispatch_goes_on_when_there_is_no_room_to_send)
{
	struct flood flood = { .count = 1000, .size = 10000 };
	struct amrdma_peer *second;
	struct party other;

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
	server_await(&self->server, &self->server.tally.refusals, 1);
	send_numbered(self->peer, 100, 8);
	server_await(&self->server, &self->server.tally.calls, 100);

	party_open(&other, NULL);
	second = server_connect(&self->server, &other);
	send_numbered(second, 100, 8);
	ASSERT_EQ(0, amrdma_sync(second, PATIENCE_MS));
	ASSERT_LT(server_tally(&self->server)->flooded, (int64_t)flood.count);
}

FLOW_TEST(sync_also_waits_for_the_calls_made_back)
{
	struct flood flood = { .count = 1, .size = 4 * MIB };

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(1, self->me.tally.calls);
	ASSERT_EQ(0, self->me.tally.wrong);
}

/*
 * Neither side polls, so only handlers run by waiting sends can make room. Returns
 * how many those were here: the slower side may never have to wait.
 */
static int64_t push(struct party *me, struct amrdma_peer *peer)
{
	int64_t count = (int64_t)scaled(500000), before = me->tally.calls, ran;

	send_numbered(peer, count, 24);
	ran = me->tally.calls - before;
	party_await(me, &me->tally.calls, count);
	CHECK(!me->tally.wrong);
	CHECK_OK(amrdma_close(me->ep));
	return ran;
}

static void push_back(void)
{
	struct party me;

	party_open(&me, OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST));
	role_tell(push(&me, party_connect(&me, HERE, (int)role_hear())));
}

ROLE(push_back);

FLOW_TEST(a_send_that_waits_runs_handlers)
{
	struct process other;
	int64_t ran;

	party_open(&self->me, OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST));
	process_start(&other, variant->node, "push_back");
	process_tell(&other, amrdma_port(self->me.ep));
	party_await(&self->me, &self->me.tally.arrived, 1);
	ran = push(&self->me, self->me.last_arrived);
	ASSERT_LT(0, ran + process_hear(&other));
	ASSERT_EQ(0, process_wait(&other));
}

/* Returns once the calls are in the ring of @me, which has not polled since. */
static void deliver(struct party *me, int count)
{
	struct party sender;

	party_open(&sender, NULL);
	send_numbered(party_connect(&sender, HERE, amrdma_port(me->ep)), count, 8);
	CHECK_OK(amrdma_close(sender.ep));
}

ONCE_TEST(poll_keeps_to_its_budget)
{
	party_open(&self->me, NULL);
	deliver(&self->me, 1000);
	ASSERT_EQ(0, self->me.tally.calls);
	ASSERT_EQ(1, amrdma_poll(self->me.ep, 1, 0));
	ASSERT_EQ(7, amrdma_poll(self->me.ep, 7, 0));
	ASSERT_EQ(500, amrdma_poll(self->me.ep, 500, 0));
	ASSERT_EQ(508, self->me.tally.calls);
	ASSERT_EQ(0, self->me.tally.closed) TH_LOG("its end came before its calls");
	ASSERT_EQ(492, amrdma_poll(self->me.ep, 0, 0));
	ASSERT_EQ(0, self->me.tally.wrong);
}

static void unregister_at_five(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct probe *probe = arg;

	if (++probe->ran == 5)
		amrdma_register(probe->party->ep, FIRST_FREE_ID, NULL, NULL);
}

static void disconnect_at_five(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct probe *probe = arg;

	if (++probe->ran == 5)
		amrdma_disconnect(amrdma_caller(call));
}

ONCE_TEST(a_handler_can_stop_its_own_run)
{
	const amrdma_handler_fn handlers[] = { unregister_at_five, disconnect_at_five };
	const int errors[] = { -ENOSYS, -EPIPE };

	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		struct probe probe = { .party = &self->me };

		self->peer = open_to_self(&self->me, handlers[i], &probe);
		for (int call = 0; call < 20; call++)
			ASSERT_EQ(0, amrdma_call(self->peer, FIRST_FREE_ID, NULL, 0));
		ASSERT_EQ(errors[i], amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(5, probe.ran);
		ASSERT_GT(self->me.tally.not_run, 0);
	}
	ASSERT_EQ(15, self->me.tally.not_run);
}

ONCE_TEST(a_kept_handle_outlives_its_peer)
{
	struct party other;

	party_open(&self->me, NULL);
	party_open(&other, NULL);
	party_connect(&other, HERE, amrdma_port(self->me.ep));
	party_await(&self->me, &self->me.tally.arrived, 1);
	self->peer = self->me.last_arrived;
	ASSERT_EQ(0, amrdma_keep(self->peer));
	ASSERT_EQ(0, amrdma_close(other.ep));
	party_await(&self->me, &self->me.tally.closed, 1);
	ASSERT_EQ(-EPIPE, amrdma_call(self->peer, NUMBERED, NULL, 0));
	ASSERT_EQ(0, amrdma_disconnect(self->peer));
	ASSERT_EQ(-EBADF, amrdma_call(self->peer, NUMBERED, NULL, 0));
}

TEST_HARNESS_MAIN
