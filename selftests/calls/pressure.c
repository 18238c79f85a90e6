// SPDX-License-Identifier: GPL-2.0
/* Promise 5: a slow receiver slows only its own senders, in bounded memory. */
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "../lib/root.h"
#include "../lib/test.h"

#define STOP_MS		5000
#define STALLED_PEERS	16

/* In KiB: what a flood could pile up in, in the kernel or in any process. */
static int64_t memory_in_use(int node)
{
	CHECK(!shell(node,
		     "awk '/^(SUnreclaim|VmallocUsed|AnonPages):/ { n += $2 } END { print n }' %s",
		     "/proc/meminfo"));
	return strtoll(shell_output, NULL, 10);
}

FLOW_TEST(a_stopped_receiver_slows_only_its_own_senders)
{
	int64_t sent, moved = 0, here, there, end;
	struct amrdma_peer *second;
	struct server other;

	START(variant->node, NULL, NULL);
	server_start(&other, variant->node, NULL);
	second = server_connect(&other, &self->me);
	send_numbered(self->peer, 1000, 1000);
	here = memory_in_use(HERE);
	there = memory_in_use(variant->node);

	process_signal(&self->server.process, SIGSTOP);
	sent = 1000 + fill_window(&self->me, self->peer, 1000, QUIET_MS);
	for (end = now_ms() + STOP_MS; now_ms() < end; moved += 1000) {
		while (!try_numbered(self->peer, 1000, CALL_OPTIONS(.flags = AMRDMA_NONBLOCK)))
			sent++;
		send_numbered(second, 1000, 1000);
		ASSERT_EQ(0, amrdma_sync(second, PATIENCE_MS));
	}
	/* The first thousand, a ring, and a share of the pool. */
	ASSERT_LT(sent * 1000, (int64_t)(3 * MIB));
	ASSERT_EQ(moved, server_tally(&other)->calls);
	/* KASAN's quarantine holds on to whatever the debug kernel frees. */
	if (!slow_kernel()) {
		ASSERT_LT(memory_in_use(HERE) - here, 8192);
		ASSERT_LT(memory_in_use(variant->node) - there, 8192);
	}

	process_signal(&self->server.process, SIGCONT);
	ASSERT_DELIVERED(sent);
}

static void open_deaf_endpoints(void)
{
	for (int i = 0; i < STALLED_PEERS; i++) {
		struct amrdma_endpoint *ep;

		CHECK_OK(amrdma_open(OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST), &ep));
		role_tell(amrdma_port(ep));
	}
	pause();
}

ROLE(open_deaf_endpoints);

FLOW_TEST(the_stated_number_of_stalled_peers_leaves_room)
{
	struct process deaf;

	START(variant->node, NULL, NULL);
	process_start(&deaf, variant->node, "open_deaf_endpoints");
	for (int i = 0; i < STALLED_PEERS; i++) {
		int port = (int)process_hear(&deaf);
		struct amrdma_peer *stalled = party_connect(&self->me, variant->node, port);

		ASSERT_GT(fill_window(&self->me, stalled, 64, 50), 0);
	}
	send_numbered(self->peer, scaled(100000), 8);
	send_numbered(self->peer, 1, 100000);
	ASSERT_DELIVERED(scaled(100000) + 1);
}

/* More peers than slots: open batches have to make way. */
FLOW_TEST(scattering_over_more_peers_than_slots)
{
	uint64_t calls = scaled(200000);
	struct amrdma_peer *peers[100];

	server_start(&self->server, variant->node, NULL);
	party_open(&self->me, OPTIONS(.pool_size = SMALLEST, .deadline_us = NEVER_US));
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peers[i] = server_connect(&self->server, &self->me);
	for (uint64_t i = 0; i < calls; i += 10)
		send_numbered(peers[i / 10 * 37 % ARRAY_SIZE(peers)], 10, 8);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	server_await(&self->server, &self->server.tally.closed, ARRAY_SIZE(peers));
	ASSERT_EQ((int64_t)calls, self->server.tally.calls);
	ASSERT_EQ(0, self->server.tally.wrong);
}

static void hog(void)
{
	struct amrdma_peer *peer;
	struct party me;
	int node, port;

	party_open(&me, NULL);
	node = (int)role_hear();
	port = (int)role_hear();
	peer = party_connect(&me, node, port);
	send_numbered(peer, 1, 1000);
	role_tell(0);
	for (;;)
		send_numbered(peer, 1, 1000);
}

ROLE(hog);

/* They all find the ring full, and a sender that never lets up competes for it. */
FLOW_TEST(a_thousand_endpoints_send_to_one)
{
	const struct amrdma_options *small = OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST,
						     .max_peers = 1);
	static struct amrdma_peer *peers[1000];
	static struct party parties[1000];
	int64_t count = short_run() ? 100 : 1000;
	struct process greedy;
	struct rlimit files;

	ASSERT_EQ(0, getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &files));
	server_start(&self->server, variant->node, OPTIONS(.recv_size = 4 * SMALLEST));
	server_hold(&self->server, true);
	for (int i = 0; i < count; i++) {
		party_open(&parties[i], small);
		peers[i] = server_connect(&self->server, &parties[i]);
	}
	process_start(&greedy, HERE, "hog");
	process_tell(&greedy, variant->node);
	process_tell(&greedy, self->server.port);
	process_hear(&greedy);
	for (int i = 0; i < count; i++) {
		send_numbered(peers[i], 1000, 8);
		ASSERT_EQ(0, amrdma_flush(peers[i]));
	}

	server_hold(&self->server, false);
	for (int i = 0; i < count; i++)
		ASSERT_EQ(0, amrdma_sync(peers[i], PATIENCE_MS));
	server_tally(&self->server);
	/* Each of the hog's calls has 1000 bytes, and each of the others 8. */
	ASSERT_EQ(count * 1000 * (1000 - 8),
		  self->server.tally.calls * 1000 - self->server.tally.bytes);
	ASSERT_EQ(0, self->server.tally.wrong);
}

/* Both flood, and neither does anything unless epoll says so. */
FLOW_TEST(full_windows_wake_both_sides_from_epoll)
{
	for (size_t ring = SMALLEST; ring <= 4 * MIB; ring *= 4) {
		const struct amrdma_options *options =
			OPTIONS(.flags = AMRDMA_NONBLOCK, .pool_size = ring, .recv_size = ring);
		struct flood flood = { .count = (short_run() ? 2 : 4) * ring / 1000,
				       .size = 1000 };
		struct epoll_event event = { .events = EPOLLIN };
		int epoll = epoll_create1(0);
		uint64_t sent = 0;

		START(variant->node, options, options);
		ASSERT_EQ(0, epoll_ctl(epoll, EPOLL_CTL_ADD, amrdma_fd(self->me.ep), &event));
		server_hold(&self->server, true);
		ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
		sent = fill_window(&self->me, self->peer, flood.size, 50);
		ASSERT_LT(sent, flood.count);
		server_hold(&self->server, false);

		while (sent < flood.count || self->me.tally.calls < (int64_t)flood.count) {
			ASSERT_EQ(1, TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, PATIENCE_MS)));
			ASSERT_GE(amrdma_poll(self->me.ep, 100, 0), 0);
			while (sent < flood.count && !try_numbered(self->peer, flood.size, NULL))
				sent++;
		}
		ASSERT_DELIVERED(flood.count);
		ASSERT_EQ(0, self->me.tally.wrong);
		ASSERT_GT(self->me.tally.rooms, 0);
		ASSERT_EQ(0, server_close(&self->server));
		ASSERT_EQ(0, amrdma_close(self->me.ep));
	}
}

/* Returns 0 if the child's cgroup paid for its endpoints, at no more than 4 MiB each. */
static int measure_endpoints(void)
{
	int64_t before, kernel, each;
	struct party parties[8];

	write_text(CGROUP "/cgroup.procs", "0");
	before = read_number(CGROUP "/memory.current", "");
	for (size_t i = 0; i < ARRAY_SIZE(parties); i++) {
		party_open(&parties[i], NULL);
		party_connect(&parties[i], HERE, amrdma_port(parties[i].ep));
	}
	each = (read_number(CGROUP "/memory.current", "") - before) / (int64_t)ARRAY_SIZE(parties);
	kernel = read_number(CGROUP "/memory.stat", "kernel ") / (int64_t)ARRAY_SIZE(parties);
	fprintf(stderr, "# a default endpoint takes %ld KiB\n", (long)each / 1024);
	/* Linux 5.10 has no such line, and cannot charge the rings. They must still open there. */
	if (read_number(CGROUP "/memory.stat", "kernel ") < 0)
		return each > (int64_t)(4 * MIB);
	return kernel < (int64_t)(2 * MIB) || each < (int64_t)(3 * MIB) ||
	       each > (int64_t)(4 * MIB);
}

ONCE_TEST(an_endpoint_is_charged_to_its_process)
{
	int pid, status;

	NEED_ROOT();
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	pid = fork();
	if (!pid)
		_exit(measure_endpoints());
	status = exit_status(pid);
	ASSERT_EQ(0, rmdir(CGROUP));
	ASSERT_EQ(0, status);
}

TEST_HARNESS_MAIN
