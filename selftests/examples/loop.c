// SPDX-License-Identifier: GPL-2.0
/* Entries for the program's own io_uring. */
#include <liburing.h>

#include "../lib/test.h"

static int complete(struct io_uring *ring)
{
	struct __kernel_timespec patience = { .tv_sec = PATIENCE_MS / 1000 };
	struct io_uring_cqe *cqe;
	int result;

	CHECK_OK(io_uring_submit(ring));
	CHECK_OK(io_uring_wait_cqe_timeout(ring, &cqe, &patience));
	result = cqe->res;
	io_uring_cqe_seen(ring, cqe);
	return result;
}

FLOW_TEST(the_programs_ring_flushes_and_waits)
{
	const struct flood flood = { 10, 8 };
	struct io_uring ring;

	ASSERT_EQ(0, io_uring_queue_init(2, &ring, 0));
	START(variant->node, OPTIONS(.flags = AMRDMA_IOCTL, .deadline_us = NEVER_US), NULL);
	send_numbered(self->peer, 1, 8);
	server_await(&self->server, &self->server.tally.calls, 1);
	send_numbered(self->peer, 99, 8);
	ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
	ASSERT_EQ(0, amrdma_prep_flush(self->me.ep, io_uring_get_sqe(&ring)));
	usleep(QUIET_MS * 1000);
	ASSERT_EQ(1, server_tally(&self->server)->calls);

	int64_t start = now_ms();

	ASSERT_EQ(0, complete(&ring));
	while (self->me.tally.calls < (int64_t)flood.count) {
		ASSERT_EQ(0, amrdma_prep_wait(self->me.ep, io_uring_get_sqe(&ring)));
		ASSERT_LT(0, complete(&ring));
		ASSERT_LE(0, amrdma_poll(self->me.ep, 0, 0));
	}
	ASSERT_LT(now_ms() - start, NEVER_US / 2000);
	ASSERT_DELIVERED(100);
	ASSERT_EQ(-EINVAL, amrdma_prep_wait(self->me.ep, NULL));
	ASSERT_EQ(-EINVAL, amrdma_prep_flush(self->me.ep, NULL));
}

TEST_HARNESS_MAIN
