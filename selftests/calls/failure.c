// SPDX-License-Identifier: GPL-2.0
/* Promise 2: whatever does not happen is reported, and whatever waits can time out. */
#include <pthread.h>

#include "../lib/test.h"

FLOW_TEST(an_idle_peer_dies)
{
	struct tally *tally = &self->me.tally;
	int64_t start;

	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 10, 8);
	ASSERT_DELIVERED(10);
	start = now_ms();
	process_signal(&self->server.process, SIGKILL);
	party_await(&self->me, &tally->failed, 1);
	ASSERT_LT(now_ms() - start, death_limit_ms());

	ASSERT_EQ(1, tally->errors);
	ASSERT_EQ(-ECONNRESET, tally->error);
	ASSERT_EQ(0, tally->unknown + tally->not_run);
	ASSERT_EQ(-ECONNRESET, try_numbered(self->peer, 8, NULL));
	ASSERT_EQ(-ECONNRESET, amrdma_flush(self->peer));
	ASSERT_EQ(-ECONNRESET, amrdma_sync(self->peer, -1));
	ASSERT_EQ(0, amrdma_close(self->me.ep));
}

static void *kill_soon(void *server)
{
	usleep(QUIET_MS * 1000);
	process_signal(&((struct server *)server)->process, SIGKILL);
	return NULL;
}

FLOW_TEST(a_death_ends_a_wait_for_room_and_accounts_for_every_call)
{
	struct tally *tally = &self->me.tally;
	pthread_t killer;
	int64_t sent;

	START(variant->node, NULL, OPTIONS(.recv_size = SMALLEST));
	send_numbered(self->peer, 10, 8);
	ASSERT_DELIVERED(10);
	server_hold(&self->server, true);
	sent = fill_window(&self->me, self->peer, 8, QUIET_MS);

	ASSERT_EQ(0, pthread_create(&killer, NULL, kill_soon, &self->server));
	ASSERT_EQ(-ECONNRESET, try_numbered(self->peer, MIB, NULL));
	party_await(&self->me, &tally->errors, 1);
	ASSERT_EQ(sent, tally->unknown + tally->not_run);
	/* Those in its ring are in doubt; those that never left are not. */
	ASSERT_GE(tally->unknown, (int64_t)SMALLEST / 16);
	ASSERT_GT(tally->not_run, 0);
}

FLOW_TEST(a_peer_that_closes_says_exactly_what_did_not_run)
{
	struct tally *tally = &self->me.tally;

	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 100, 8);
	ASSERT_EQ(0, amrdma_flush(self->peer));
	server_await(&self->server, &self->server.tally.calls, 100);
	server_hold(&self->server, true);
	send_numbered(self->peer, 23, 8);
	ASSERT_EQ(0, server_close(&self->server));

	ASSERT_EQ(-EPIPE, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(-EPIPE, tally->error);
	ASSERT_EQ(23, tally->not_run);
	ASSERT_EQ(0, tally->unknown);
	ASSERT_EQ(1, tally->closed);
}

FLOW_TEST(a_peer_that_ran_everything_and_closed_is_no_error)
{
	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 100, 8);
	server_await(&self->server, &self->server.tally.calls, 100);
	ASSERT_EQ(0, server_close(&self->server));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	ASSERT_EQ(0, self->me.tally.errors);
}

FLOW_TEST(an_unknown_handler_loses_nothing_else)
{
	static char large[100000];
	struct tally *tally = &self->me.tally;

	START(variant->node, NULL, NULL);
	for (size_t size = 8; size <= sizeof(large); size += sizeof(large) - 8) {
		send_numbered(self->peer, 5, 8);
		ASSERT_EQ(0, amrdma_call(self->peer, UNKNOWN_ID, large, size));
		send_numbered(self->peer, 5, 8);
		ASSERT_EQ(-ENOSYS, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(-ENOSYS, tally->error);
		ASSERT_EQ(UNKNOWN_ID, tally->id);
		ASSERT_EQ(1, tally->not_run);
	}
	ASSERT_EQ(2, tally->errors);
	ASSERT_DELIVERED(20);
}

FLOW_TEST(an_unknown_handler_then_both_close)
{
	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_call(self->peer, UNKNOWN_ID, NULL, 0));
	send_numbered(self->peer, 1, 8);
	server_await(&self->server, &self->server.tally.calls, 1);
	ASSERT_EQ(0, server_close(&self->server));
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	ASSERT_EQ(1, self->me.tally.errors);
	ASSERT_EQ(-ENOSYS, self->me.tally.error);
}

FLOW_TEST(without_a_callback_close_reports)
{
	struct amrdma_endpoint *ep;

	server_start(&self->server, variant->node, NULL);
	ASSERT_EQ(0, amrdma_open(NULL, &ep));
	ASSERT_EQ(0, amrdma_connect(ep, node_address(variant->node, self->server.port), NULL,
				    &self->peer));
	ASSERT_EQ(0, amrdma_call(self->peer, UNKNOWN_ID, NULL, 0));
	ASSERT_EQ(0, amrdma_wait(ep, PATIENCE_MS));
	ASSERT_EQ(-ENOSYS, amrdma_close(ep));
}

FLOW_TEST(waits_time_out_and_the_flow_goes_on)
{
	int64_t start;

	START(variant->node, NULL, NULL);
	server_hold(&self->server, true);
	send_numbered(self->peer, 1, 8);
	start = now_ms();
	ASSERT_EQ(-ETIMEDOUT, amrdma_sync(self->peer, 100));
	ASSERT_EQ(-ETIMEDOUT, amrdma_wait(self->me.ep, 100));
	/* Part of this has gone when it times out, and must never run. */
	ASSERT_EQ(-ETIMEDOUT, try_numbered(self->peer, 4 * MIB, CALL_OPTIONS(.timeout_ms = 100)));
	ASSERT_GE(now_ms() - start, 300);
	ASSERT_LT(now_ms() - start, 10000);

	server_hold(&self->server, false);
	send_numbered(self->peer, 1, 8);
	send_numbered(self->peer, 1, 100000);
	ASSERT_DELIVERED(3);
}

FLOW_TEST(a_close_that_times_out_cuts_the_flow_short_and_both_know)
{
	START(variant->node, OPTIONS(.flags = AMRDMA_NONBLOCK, .close_timeout_ms = 100), NULL);
	server_hold(&self->server, true);
	send_numbered(self->peer, 50, 8);
	send_numbered(self->peer, 1, 4 * MIB);
	ASSERT_EQ(-ETIMEDOUT, amrdma_close(self->me.ep));

	server_hold(&self->server, false);
	server_await(&self->server, &self->server.tally.failed, 1);
	ASSERT_EQ(50, self->server.tally.calls);
	ASSERT_EQ(-ECONNABORTED, self->server.tally.error);
}

FLOW_TEST(a_failure_to_connect_in_the_background_goes_to_the_callback)
{
	struct tally *tally = &self->me.tally;
	int64_t accepted = 0;

	party_open(&self->me, NULL);
	ASSERT_EQ(0, amrdma_connect(self->me.ep, node_address(variant->node, 1),
				    CONNECT_OPTIONS(.flags = AMRDMA_ASYNC), &self->peer));
	while (accepted < 3 && !try_numbered(self->peer, 8, NULL))
		accepted++;
	ASSERT_EQ(-ECONNREFUSED, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(-ECONNREFUSED, tally->error);
	ASSERT_EQ(accepted, tally->not_run);
	ASSERT_EQ(0, tally->unknown);
}

FLOW_TEST(the_places_of_peers_that_leave_are_used_again)
{
	const struct amrdma_options *few = OPTIONS(.max_peers = 4, .pool_size = SMALLEST);
	int64_t rounds = (int64_t)scaled(400);

	server_start(&self->server, variant->node, few);
	party_open(&self->me, few);
	for (int64_t i = 1; i <= rounds; i++) {
		self->peer = server_connect(&self->server, &self->me);
		send_numbered(self->peer, 3, 8);
		ASSERT_EQ(0, amrdma_disconnect(self->peer));
		server_await(&self->server, &self->server.tally.closed, i);
	}
	ASSERT_EQ(3 * rounds, self->server.tally.calls);
	ASSERT_EQ(0, self->server.tally.wrong + self->server.tally.errors + self->me.tally.errors);
}

TEST_HARNESS_MAIN
