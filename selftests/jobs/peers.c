// SPDX-License-Identifier: GPL-2.0
/* Peers that come and go. */
#include <malloc.h>

#include "../lib/test.h"

enum { DISMISS = FIRST_FREE_ID, VISIT };

static void dismiss(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	send_numbered(amrdma_caller(call), 1, 8);
	amrdma_reply(call, "bye", 4);
	amrdma_disconnect(amrdma_caller(call));
}

void server_prepare(struct party *party)
{
	CHECK_OK(amrdma_register(party->ep, DISMISS, dismiss, NULL));
}

FLOW_TEST(the_called_side_calls_back_and_disconnects)
{
	char answer[4];

	START(variant->node, NULL, NULL);
	server_await(&self->server, &self->server.tally.arrived, 1);
	ASSERT_EQ(4, amrdma_invoke(self->peer, DISMISS, NULL, 0, answer, 4, PATIENCE_MS));
	ASSERT_STREQ("bye", answer);
	party_await(&self->me, &self->me.tally.closed, 1);
	ASSERT_EQ(1, self->me.tally.calls_at_end);
	ASSERT_EQ(-EPIPE, amrdma_peer_error(self->peer));
	ASSERT_EQ(0, self->me.tally.errors);
}

#define GROUP_SIZE	20

/* Each process is a group of clients. Some die instead of closing. */
static void client_group(int port, bool dies)
{
	const struct amrdma_options *small = OPTIONS(.flags = AMRDMA_IOCTL, .pool_size = SMALLEST,
						     .recv_size = SMALLEST, .max_peers = 1);
	struct amrdma_endpoint *eps[GROUP_SIZE];
	struct amrdma_peer *peer;

	for (int i = 0; i < GROUP_SIZE; i++) {
		CHECK_OK(amrdma_open(small, &eps[i]));
		CHECK_OK(amrdma_connect(eps[i], node_address(HERE, port),
					CONNECT_OPTIONS(.flags = AMRDMA_ASYNC), &peer));
		CHECK_OK(amrdma_request(peer, VISIT, NULL, 0, NULL, 0, new_completion()));
	}
	if (dies)
		raise(SIGKILL);
	for (int i = 0; i < GROUP_SIZE; i++)
		CHECK_OK(amrdma_close(eps[i]));
	_exit(0);
}

static void clients(void)
{
	int port = (int)role_hear();

	for (int64_t groups; (groups = role_hear());) {
		for (int i = 0; i < groups; i++) {
			int pid = fork();

			if (!pid)
				client_group(port, i % 4 == 0);
			CHECK(exit_status(pid) == (i % 4 ? 0 : 128 + SIGKILL));
		}
	}
}

ROLE(clients);

struct visitors {
	int64_t calls;
	int64_t closed;
	int64_t died;
};

static void visit(struct amrdma_call *call, const void *data, size_t size, void *visitors)
{
	CHECK(amrdma_peer_data(amrdma_caller(call)) == amrdma_caller(call));
	((struct visitors *)visitors)->calls++;
}

static void news(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	struct visitors *visitors = arg;

	CHECK(amrdma_peer_data(peer) == (event == AMRDMA_PEER_ARRIVED ? NULL : peer));
	amrdma_peer_set_data(peer, peer);
	visitors->closed += event == AMRDMA_PEER_CLOSED;
	visitors->died += event == AMRDMA_PEER_FAILED;
}

/* The table has room for a twentieth of them, so a leak of places would show too. */
ONCE_TEST(ten_thousand_clients_come_and_go)
{
	int64_t groups = short_run() ? 4 : 100, total = 0, heap = 0, resident = 0, slab = 0;
	struct visitors visitors = {};
	struct amrdma_endpoint *ep;
	struct process crowd;

	NEED_NODES(2);
	ASSERT_EQ(0,
		  amrdma_open(OPTIONS(.max_peers = 500, .on_peer = news, .arg = &visitors), &ep));
	ASSERT_EQ(0, amrdma_register(ep, VISIT, visit, &visitors));
	process_start(&crowd, THERE, "clients");
	process_tell(&crowd, amrdma_port(ep));
	for (int round = 0; round < 5; round++) {
		process_tell(&crowd, groups);
		total += groups * GROUP_SIZE;
		while (visitors.closed + visitors.died < total)
			ASSERT_GE(amrdma_wait(ep, PATIENCE_MS), 0);
		if (round)
			continue;
		heap = (int64_t)mallinfo2().uordblks;
		resident = read_number("/proc/self/status", "RssAnon:");
		slab = read_number("/proc/meminfo", "SUnreclaim:");
	}
	ASSERT_EQ(total, visitors.calls);
	ASSERT_EQ(total / 4, visitors.died);
	/* Less than 8 bytes for each of the later clients; for the kernel, less than a flow. */
	ASSERT_LT((int64_t)mallinfo2().uordblks - heap, 64 * 1000);
	ASSERT_LT(read_number("/proc/self/status", "RssAnon:") - resident, 512);
	if (!slow_kernel())
		ASSERT_LT(read_number("/proc/meminfo", "SUnreclaim:") - slab, 2048);
}

TEST_HARNESS_MAIN
