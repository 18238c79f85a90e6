// SPDX-License-Identifier: GPL-2.0
/* Promise 7: idle costs nothing. And commands by io_uring and by ioctl. */
#include <inttypes.h>
#include <liburing.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "../lib/root.h"
#include "../lib/test.h"

/* A trace buffer of this test's own. */
#define TRACE		"/sys/kernel/debug/tracing/instances/amrdma-selftest/"
#define BATCH_SEND	TRACE "events/amrdma/amrdma_batch_send/"
#define ROUNDS		20
#define ROUND_CALLS	1000

static int64_t cpu_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

FLOW_TEST(waiting_sleeps)
{
	struct rusage before, after;
	int64_t cpu;

	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 10, 8);
	ASSERT_DELIVERED(10);
	getrusage(RUSAGE_THREAD, &before);
	cpu = cpu_ms();
	ASSERT_EQ(-ETIMEDOUT, amrdma_wait(self->me.ep, 2000));
	ASSERT_LT(cpu_ms() - cpu, 500);
	getrusage(RUSAGE_THREAD, &after);
	ASSERT_LT(after.ru_nvcsw - before.ru_nvcsw, 20);
}

static void ignore(int signal)
{
}

ONCE_TEST(a_signal_ends_a_wait)
{
	const struct itimerval often = { .it_interval.tv_usec = 50000, .it_value.tv_usec = 50000 };

	party_open(&self->me, NULL);
	signal(SIGALRM, ignore);
	setitimer(ITIMER_REAL, &often, NULL);
	ASSERT_EQ(-EINTR, amrdma_wait(self->me.ep, PATIENCE_MS));
}

ONCE_TEST(an_empty_poll_makes_no_system_call)
{
	int pid = fork();

	if (!pid) {
		party_open(&self->me, NULL);
		party_connect(&self->me, HERE, amrdma_port(self->me.ep));
		allow_only_exit();
		for (int i = 0; i < 1000; i++)
			CHECK(!amrdma_poll(self->me.ep, 0, AMRDMA_FLUSH));
		exit_barely();
	}
	ASSERT_EQ(0, exit_status(pid));
}

static bool readable_by_poll(int fd, int timeout_ms)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	return TEMP_FAILURE_RETRY(poll(&input, 1, timeout_ms)) == 1 && input.revents == POLLIN;
}

static bool readable_by_epoll(int fd, int timeout_ms)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);

	CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	return TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, timeout_ms)) == 1;
}

static bool readable_by_uring(int fd, int timeout_ms)
{
	struct __kernel_timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	struct io_uring_cqe *cqe;
	struct io_uring ring;

	CHECK_OK(io_uring_queue_init(2, &ring, 0));
	io_uring_prep_poll_add(io_uring_get_sqe(&ring), fd, POLLIN);
	CHECK(io_uring_submit(&ring) == 1);
	return !io_uring_wait_cqe_timeout(&ring, &cqe, &timeout) && cqe->res & POLLIN;
}

static void call_when_told(void)
{
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, NULL);
	peer = party_connect(&me, HERE, (int)role_hear());
	while (role_hear()) {
		usleep(QUIET_MS * 1000);
		send_numbered(peer, 1, 8);
	}
}

ROLE(call_when_told);

FLOW_TEST(the_descriptor_works_in_poll_epoll_and_io_uring)
{
	bool (*const ways[])(int fd, int timeout_ms) = {
		readable_by_poll, readable_by_epoll, readable_by_uring,
	};
	struct process sender;

	party_open(&self->me, NULL);
	process_start(&sender, variant->node, "call_when_told");
	process_tell(&sender, amrdma_port(self->me.ep));
	party_await(&self->me, &self->me.tally.arrived, 1);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		ASSERT_FALSE(ways[i](amrdma_fd(self->me.ep), 50));
		process_tell(&sender, 1);
		ASSERT_TRUE(ways[i](amrdma_fd(self->me.ep), PATIENCE_MS));
		ASSERT_EQ(1, amrdma_poll(self->me.ep, 0, 0));
	}
}

/* A send takes events, but may not run the callbacks that they call for. */
FLOW_TEST(news_that_a_send_saw_keeps_the_descriptor_readable)
{
	START(variant->node, NULL, NULL);
	process_signal(&self->server.process, SIGKILL);
	ASSERT_TRUE(readable_by_poll(amrdma_fd(self->me.ep), PATIENCE_MS));
	ASSERT_EQ(-ECONNRESET, try_numbered(self->peer, 8, NULL));
	ASSERT_EQ(0, self->me.tally.errors);
	ASSERT_TRUE(readable_by_poll(amrdma_fd(self->me.ep), 0));
	ASSERT_EQ(0, amrdma_poll(self->me.ep, 0, 0));
	ASSERT_EQ(1, self->me.tally.errors);
	ASSERT_FALSE(readable_by_poll(amrdma_fd(self->me.ep), 0));
}

FLOW_TEST(io_uring_is_the_default)
{
	NEED_PASSTHROUGH();
	server_start(&self->server, variant->node, NULL);
	deny_system_call(SYS_ioctl, EPERM);
	ASSERT_EQ(-EPERM, amrdma_open(OPTIONS(.flags = AMRDMA_IOCTL), &self->me.ep));
	party_open(&self->me, NULL);
	self->peer = server_connect(&self->server, &self->me);
	send_numbered(self->peer, 50000, 8);
	ASSERT_DELIVERED(50000);
}

FLOW_TEST(io_uring_is_forbidden)
{
	deny_system_call(SYS_io_uring_setup, EPERM);
	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 50000, 8);
	ASSERT_DELIVERED(50000);
}

FLOW_TEST(io_uring_is_forbidden_half_way)
{
	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 25000, 8);
	deny_system_call(SYS_io_uring_enter, ENOSYS);
	send_numbered(self->peer, 25000, 8);
	ASSERT_DELIVERED(50000);
}

/* These are all that the library could use. The timer, once started, must not stop. */
FLOW_TEST(with_sqpoll_a_stream_makes_no_system_call)
{
	NEED_PASSTHROUGH();
	START(variant->node, OPTIONS(.flags = AMRDMA_SQPOLL, .spin_us = PATIENCE_MS * 1000,
				     .deadline_us = NEVER_US), NULL);
	send_numbered(self->peer, 1, 8);
	server_await(&self->server, &self->server.tally.calls, 1);
	ASSERT_EQ(0, amrdma_flush(self->peer));
	die_at_system_call(SYS_io_uring_enter);
	die_at_system_call(SYS_ioctl);
#ifdef SYS_poll
	/* Where there is no such call, the test's own poll() is this one. */
	die_at_system_call(SYS_ppoll);
#endif
	send_numbered(self->peer, 200000, 8);
	ASSERT_DELIVERED(200001);
}

/* Each sync gives up before the deadline could do the sending. */
static void send_rounds(struct amrdma_peer *peer)
{
	for (int i = 0; i < ROUNDS; i++) {
		send_numbered(peer, ROUND_CALLS, 8);
		CHECK_OK(amrdma_sync(peer, NEVER_US / 2000));
	}
}

/* Sends the rounds. Returns how many of their batches no work item sent. */
static int batches_sent_by_processes(struct party *me, struct amrdma_peer *peer)
{
	uint64_t port = amrdma_port(me->ep);
	char filter[128];
	int count;

	CHECK(!mkdir(TRACE, 0700) || errno == EEXIST);
	/* The upper half of a flow's name is its port. */
	snprintf(filter, sizeof(filter),
		 "flow >= %" PRIu64 " && flow < %" PRIu64 " && !(comm ~ \"kworker/*\")",
		 port << 32, (port + 1) << 32);
	write_text(BATCH_SEND "filter", filter);
	write_text(TRACE "trace", "");
	patch_kernel("echo 1 >%senable", BATCH_SEND);
	send_rounds(peer);
	patch_kernel("echo 0 >%senable", BATCH_SEND);
	/* grep also exits with 1 when it counts none. */
	CHECK(shell(HERE, "grep -c amrdma_batch_send: " TRACE "trace") <= 1);
	count = (int)strtol(shell_output, NULL, 10);
	CHECK(!rmdir(TRACE));
	return count;
}

/* It cannot be descheduled while it sends, so its niceness is no reason to leave that to others. */
FLOW_TEST(a_niced_process_sends_for_itself_unless_the_site_forbids)
{
	int count = 0;

	NEED_ROOT();
	ASSERT_EQ(0, setpriority(PRIO_PROCESS, 0, 5));
	START(variant->node, OPTIONS(.deadline_us = NEVER_US), NULL);
	set_parameter(HERE, "caller_work", "0");
	/* The debug kernel is built without tracing. */
	if (slow_kernel())
		send_rounds(self->peer);
	else
		count = batches_sent_by_processes(&self->me, self->peer);
	set_parameter(HERE, "caller_work", "1");
	ASSERT_EQ(0, count);
	ASSERT_DELIVERED(ROUNDS * ROUND_CALLS);
	if (slow_kernel())
		return;

	ASSERT_GT(batches_sent_by_processes(&self->me, self->peer), 0);
	ASSERT_DELIVERED(2 * ROUNDS * ROUND_CALLS);
}

static void poll_and_stop(void)
{
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, OPTIONS(.spin_us = 10000));
	peer = party_connect(&me, THERE, (int)role_hear());
	for (;;) {
		role_hear();
		for (int i = 0; i < 20; i++) {
			send_numbered(peer, 1, 8);
			CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
		}
		role_tell(0);
	}
}

ROLE(poll_and_stop);

/* It leaves the link's CQ unarmed while it polls. This side never spins, and needs that armed. */
ONCE_TEST(a_process_that_stops_polling_holds_up_nobody)
{
	struct process poller;

	NEED_NODES(2);
	START(THERE, OPTIONS(.spin_us = -1), NULL);
	process_start(&poller, HERE, "poll_and_stop");
	process_tell(&poller, self->server.port);
	for (int i = 1; i <= 20; i++) {
		process_tell(&poller, 0);
		process_hear(&poller);
		send_numbered(self->peer, 1, 8);
		ASSERT_EQ(0, amrdma_sync(self->peer, 5000));
	}
}

TEST_HARNESS_MAIN
