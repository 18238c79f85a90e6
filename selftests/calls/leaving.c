// SPDX-License-Identifier: GPL-2.0
/* Promise 3: when a batch leaves, and that none is left behind. */
#include "../lib/test.h"

#define COMPUTE_MS	5000

static struct amrdma_peer *connect_to_test(struct party *me, const struct amrdma_options *options)
{
	party_open(me, options);
	return party_connect(me, HERE, (int)role_hear());
}

/* The first call on a quiet endpoint goes at once; the second needs the timer. */
static void call_then_compute(void)
{
	struct party me;
	struct amrdma_peer *peer = connect_to_test(&me, NULL);

	send_numbered(peer, role_hear(), 8);
	role_tell(0);
	compute_us(COMPUTE_MS * INT64_C(1000));
}

ROLE(call_then_compute);

FLOW_TEST(calls_leave_while_the_caller_computes)
{
	for (int calls = 1; calls <= 2; calls++) {
		struct process sender;
		int64_t start;

		party_open(&self->me, NULL);
		process_start(&sender, variant->node, "call_then_compute");
		process_tell(&sender, amrdma_port(self->me.ep));
		process_tell(&sender, calls);
		process_hear(&sender);
		start = now_ms();
		party_await(&self->me, &self->me.tally.calls, calls);
		ASSERT_LT(now_ms() - start, COMPUTE_MS / 2);
		ASSERT_EQ(0, self->me.tally.failed);
		process_signal(&sender, SIGKILL);
	}
}

/* Each call lands somewhere else in the timer's wind-down, and nothing else can send it. */
FLOW_TEST(no_call_slips_past_a_stopping_timer)
{
	int64_t calls = (int64_t)scaled(1500);

	START(variant->node, OPTIONS(.deadline_us = 500), NULL);
	for (int64_t i = 1; i <= calls; i++) {
		send_numbered(self->peer, 1, 8);
		server_await(&self->server, &self->server.tally.calls, i);
		compute_us(i * 7 % 2000);
	}
	ASSERT_DELIVERED(calls);
}

static void call_then_die(void)
{
	struct party me;
	struct amrdma_peer *peer = connect_to_test(&me, OPTIONS(.deadline_us = NEVER_US));
	size_t size = role_hear();

	send_numbered(peer, 1000, size);
	raise(SIGKILL);
}

ROLE(call_then_die);

/* With the larger size, most of the calls do not fit the ring until after the death. */
FLOW_TEST(a_thousand_calls_then_sigkill)
{
	for (int size = 8; size <= 256; size *= 32) {
		struct party *me = &self->me;
		struct process sender;

		party_open(me, OPTIONS(.recv_size = SMALLEST));
		process_start(&sender, variant->node, "call_then_die");
		process_tell(&sender, amrdma_port(me->ep));
		process_tell(&sender, size);
		ASSERT_EQ(128 + SIGKILL, process_wait(&sender));
		party_await(me, &me->tally.failed, 1);
		ASSERT_EQ(1000, me->tally.calls_at_end);
		ASSERT_EQ(0, me->tally.wrong);
		ASSERT_EQ(-ECONNRESET, me->tally.error);
	}
}

/* Returns what the server has run once anything that was sent has had time to arrive. */
static int64_t calls_when_quiet(struct server *server)
{
	usleep(QUIET_MS * 1000);
	return server_tally(server)->calls;
}

FLOW_TEST(what_sends_a_batch_and_what_does_not)
{
	struct server *server = &self->server;
	const int64_t *calls = &server->tally.calls;

	START(variant->node, OPTIONS(.deadline_us = NEVER_US), NULL);
	send_numbered(self->peer, 10, 8);
	server_await(server, calls, 1);
	ASSERT_EQ(0, amrdma_poll(self->me.ep, 0, 0));
	ASSERT_EQ(1, calls_when_quiet(server));

	ASSERT_EQ(0, amrdma_poll(self->me.ep, 0, AMRDMA_FLUSH));
	server_await(server, calls, 10);

	send_numbered(self->peer, 9, 8);
	ASSERT_EQ(0, try_numbered(self->peer, 8, CALL_OPTIONS(.flags = AMRDMA_UNBATCHED)));
	server_await(server, calls, 20);

	send_numbered(self->peer, 10, 8);
	ASSERT_EQ(-ETIMEDOUT, amrdma_wait(self->me.ep, 0));
	server_await(server, calls, 30);

	/* More than a full batch, but less than would wait for room. */
	send_numbered(self->peer, 12000, 8);
	server_await(server, calls, 7000);
	ASSERT_DELIVERED(12030);
}

FLOW_TEST(flush_one_peer_or_all)
{
	struct amrdma_peer *second;
	struct server other;

	START(variant->node, OPTIONS(.deadline_us = NEVER_US), NULL);
	server_start(&other, variant->node, NULL);
	second = server_connect(&other, &self->me);
	send_numbered(self->peer, 5, 8);
	send_numbered(second, 5, 8);

	ASSERT_EQ(0, amrdma_flush(self->peer));
	server_await(&self->server, &self->server.tally.calls, 5);
	ASSERT_EQ(0, calls_when_quiet(&other));

	send_numbered(self->peer, 5, 8);
	ASSERT_EQ(0, amrdma_flush_all(self->me.ep));
	server_await(&self->server, &self->server.tally.calls, 10);
	server_await(&other, &other.tally.calls, 5);
}

FLOW_TEST(close_drains_the_queue)
{
	START(variant->node, OPTIONS(.flags = AMRDMA_NONBLOCK), NULL);
	server_hold(&self->server, true);
	send_numbered(self->peer, 1, 4 * MIB);
	server_hold(&self->server, false);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	server_await(&self->server, &self->server.tally.closed, 1);
	ASSERT_EQ(1, self->server.tally.calls_at_end);
	ASSERT_EQ(0, self->server.tally.wrong);
	ASSERT_EQ(0, self->server.tally.errors);
}

FLOW_TEST(disconnect_drains_the_queue)
{
	START(variant->node, OPTIONS(.flags = AMRDMA_NONBLOCK), NULL);
	send_numbered(self->peer, 1, 4 * MIB);
	ASSERT_EQ(0, amrdma_disconnect(self->peer));
	while (!server_tally(&self->server)->closed)
		amrdma_wait(self->me.ep, 20);
	ASSERT_EQ(1, self->server.tally.calls_at_end);
	ASSERT_EQ(0, self->server.tally.wrong);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	ASSERT_EQ(0, self->me.tally.errors);
}

/* The calls are sent by the process's death, since it may not even ring the doorbell. */
FLOW_TEST(calls_make_no_system_call)
{
	int pid;

	server_start(&self->server, variant->node, NULL);
	pid = fork();
	if (!pid) {
		party_open(&self->me, OPTIONS(.deadline_us = NEVER_US));
		self->peer = server_connect(&self->server, &self->me);
		send_numbered(self->peer, 1, 8);
		allow_only_exit();
		send_numbered(self->peer, 5000, 8);
		exit_barely();
	}
	ASSERT_EQ(0, exit_status(pid));
	server_await(&self->server, &self->server.tally.failed, 1);
	ASSERT_EQ(5001, self->server.tally.calls);
}

TEST_HARNESS_MAIN
