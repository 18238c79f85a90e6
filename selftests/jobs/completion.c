// SPDX-License-Identifier: GPL-2.0
/* Completions, and what a call has them count. */
#include <poll.h>
#include <pthread.h>

#include "../lib/test.h"

#define THREADS	4
#define EACH	20000

ONCE_TEST(counts_down_and_keeps_the_first_error)
{
	struct amrdma_completion *completion = new_completion();

	ASSERT_EQ(0, amrdma_completion_test(completion));
	ASSERT_EQ(-ERANGE, amrdma_completion_done(completion, -EIO));
	ASSERT_EQ(0, amrdma_completion_add(completion, 3));
	ASSERT_EQ(-ERANGE, amrdma_completion_add(completion, UINT32_MAX));
	ASSERT_EQ(0, amrdma_completion_done(completion, 0));
	ASSERT_EQ(0, amrdma_completion_done(completion, -EDOM));
	ASSERT_EQ(-EINPROGRESS, amrdma_completion_test(completion));
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(completion, NULL, 20));
	ASSERT_EQ(0, amrdma_completion_done(completion, -EIO));
	ASSERT_EQ(-EDOM, amrdma_completion_test(completion));
	ASSERT_EQ(-EDOM, amrdma_completion_wait(completion, NULL, -1));

	ASSERT_EQ(0, amrdma_completion_add(completion, 5));
	ASSERT_EQ(0, amrdma_completion_reset(completion));
	ASSERT_EQ(0, amrdma_completion_test(completion));
	ASSERT_EQ(0, amrdma_completion_destroy(completion));
}

static void *count_down(void *completion)
{
	usleep(20000);
	for (int i = 0; i < EACH; i++) {
		CHECK_OK(amrdma_completion_add(completion, 1));
		CHECK_OK(amrdma_completion_done(completion, 0));
		CHECK_OK(amrdma_completion_done(completion, 0));
	}
	return NULL;
}

static struct amrdma_completion *counted_down_by_threads(void)
{
	struct amrdma_completion *completion = new_completion();
	pthread_t thread;

	CHECK_OK(amrdma_completion_add(completion, THREADS * EACH));
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&thread, NULL, count_down, completion) &&
		      !pthread_detach(thread));
	return completion;
}

/* The timeout only shows a lost wake-up: the count would be zero by then. */
ONCE_TEST(other_threads_wake_both_kinds_of_wait)
{
	party_open(&self->me, NULL);
	for (int i = 0; i < 2; i++) {
		struct amrdma_completion *completion = counted_down_by_threads();
		int64_t start = now_ms();

		ASSERT_EQ(0,
			  amrdma_completion_wait(completion, i ? self->me.ep : NULL, PATIENCE_MS));
		ASSERT_LT(now_ms() - start, PATIENCE_MS / 2);
		ASSERT_EQ(0, amrdma_completion_destroy(completion));
	}
}

struct notice {
	pthread_t thread;
	int count;
	int destroyed;
};

static void take_notice(struct amrdma_completion *completion, int error, void *arg)
{
	struct notice *notice = arg;

	notice->thread = pthread_self();
	notice->count++;
	notice->destroyed = amrdma_completion_destroy(completion);
}

ONCE_TEST(the_callback_runs_on_the_owners_thread_and_may_free_it)
{
	struct amrdma_completion *completion = counted_down_by_threads();
	struct pollfd input = { .events = POLLIN };
	struct notice notice = {};

	party_open(&self->me, NULL);
	input.fd = amrdma_fd(self->me.ep);
	ASSERT_EQ(0, amrdma_completion_notify(completion, self->me.ep, take_notice, &notice));
	ASSERT_EQ(-EBUSY, amrdma_completion_notify(completion, self->me.ep, take_notice, &notice));
	ASSERT_EQ(1, poll(&input, 1, PATIENCE_MS));
	ASSERT_EQ(0, notice.count);
	ASSERT_EQ(-EBUSY, amrdma_completion_destroy(completion));
	ASSERT_EQ(0, amrdma_poll(self->me.ep, 0, 0));
	ASSERT_EQ(1, notice.count);
	ASSERT_TRUE(pthread_equal(pthread_self(), notice.thread));
	ASSERT_EQ(0, notice.destroyed);
	ASSERT_EQ(0, poll(&input, 1, 0));
}

FLOW_TEST(a_call_counts_acceptance_or_the_handlers_end)
{
	struct amrdma_completion *accepted = new_completion(), *finished = new_completion();
	struct pollfd input = { .events = POLLIN };

	START(variant->node, NULL, NULL);
	server_hold(&self->server, true);
	for (int i = 0; i < 100; i++) {
		ASSERT_EQ(0, try_numbered(self->peer, 8, CALL_OPTIONS(.completion = finished)));
		ASSERT_EQ(0, try_numbered(self->peer, 300,
					  CALL_OPTIONS(.flags = AMRDMA_ACCEPTED,
						       .completion = accepted)));
	}
	/* An event loop that never flushes gets there too. */
	input.fd = amrdma_fd(self->me.ep);
	while (amrdma_completion_test(accepted) == -EINPROGRESS) {
		ASSERT_EQ(1, poll(&input, 1, PATIENCE_MS));
		ASSERT_EQ(0, amrdma_poll(self->me.ep, 0, 0));
	}
	ASSERT_EQ(0, amrdma_completion_test(accepted));
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(finished, self->me.ep, QUIET_MS));
	ASSERT_EQ(-EBUSY, amrdma_completion_reset(finished));
	ASSERT_EQ(-EBUSY, amrdma_completion_destroy(finished));

	server_hold(&self->server, false);
	ASSERT_EQ(0, amrdma_completion_wait(finished, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(200, server_tally(&self->server)->calls);
	ASSERT_EQ(0, self->server.tally.wrong);
}

FLOW_TEST(a_call_that_the_target_has_no_room_for_is_not_accepted)
{
	struct amrdma_completion *accepted = new_completion();

	START(variant->node, NULL, OPTIONS(.recv_size = SMALLEST));
	server_hold(&self->server, true);
	ASSERT_EQ(0, try_numbered(self->peer, 2 * SMALLEST,
				  CALL_OPTIONS(.flags = AMRDMA_ACCEPTED, .completion = accepted)));
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(accepted, self->me.ep, QUIET_MS));
	process_signal(&self->server.process, SIGKILL);
	/* Its last fragment never left, so it is known not to have run. */
	ASSERT_EQ(-ECOMM, amrdma_completion_wait(accepted, self->me.ep, PATIENCE_MS));
}

static void send_more(struct amrdma_completion *completion, int error, void *peer)
{
	send_numbered(peer, 1000, 100);
	CHECK_OK(amrdma_completion_destroy(completion));
}

FLOW_TEST(a_callback_sends_while_the_rings_are_full)
{
	int64_t sent;

	START(variant->node, OPTIONS(.pool_size = SMALLEST), OPTIONS(.recv_size = SMALLEST));
	server_hold(&self->server, true);
	sent = fill_window(&self->me, self->peer, 100, QUIET_MS);
	ASSERT_EQ(0,
		  amrdma_completion_notify(new_completion(), self->me.ep, send_more, self->peer));
	ASSERT_EQ(0, amrdma_wait(self->me.ep, PATIENCE_MS));
	ASSERT_EQ((uint64_t)sent + 1000, next_number(self->peer));
	server_hold(&self->server, false);
	send_numbered(self->peer, 1, 8);
	ASSERT_DELIVERED(sent + 1001);
}

TEST_HARNESS_MAIN
