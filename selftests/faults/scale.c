// SPDX-License-Identifier: GPL-2.0
/* Ten times the usual number of endpoints and flows costs no more for each. */
#include <sys/epoll.h>

#include "../lib/root.h"
#include "../lib/test.h"

#define ENDPOINTS	320
#define FLOWS		10000
#define FIRST_PORT	20000
#define RINGS(...)	OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST, .max_peers = 128, \
				__VA_ARGS__)

static struct party parties[ENDPOINTS];
static struct amrdma_peer *peers[FLOWS];
static int owners[FLOWS];

static void serve_many(void)
{
	struct epoll_event events[64];
	int epoll = epoll_create1(0);

	for (int i = 0; i < ENDPOINTS; i++) {
		party_open(&parties[i], RINGS(.port = FIRST_PORT + i));
		events[0] = (struct epoll_event) { EPOLLIN, { parties[i].ep } };
		CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, amrdma_fd(parties[i].ep), events));
	}
	role_tell(0);
	for (;;) {
		for (int i = epoll_wait(epoll, events, ARRAY_SIZE(events), -1); i > 0; i--)
			CHECK_OK(amrdma_poll(events[i - 1].data.ptr, 0, AMRDMA_FLUSH));
	}
}

ROLE(serve_many);

struct cost {
	int64_t open_us;
	int64_t call_us;
	int64_t bytes;
};

/* Has each flow carry @count calls, and waits for all of them together. */
static void call_on(int first, int end, int count)
{
	static struct amrdma_completion *done[ENDPOINTS];

	for (int i = first; i < end; i++) {
		done[owners[i]] = done[owners[i]] ?: new_completion();
		send_numbered(peers[i], count - 1, 8);
		CHECK_OK(try_numbered(peers[i], 8, CALL_OPTIONS(.completion = done[owners[i]])));
	}
	for (int i = 0; i < ENDPOINTS && done[i]; i++)
		CHECK_OK(amrdma_completion_wait(done[i], parties[i].ep, PATIENCE_MS));
}

/* Microseconds for each of the first @flows to carry ten calls. */
static int64_t time_calls(int flows)
{
	int64_t start = now_us();

	/* Both sizes do the same work: one round of the smaller is too short to time. */
	for (int i = 0; i < FLOWS / flows; i++)
		call_on(0, flows, 10);
	return (now_us() - start) / FLOWS;
}

/*
 * Opens the flows from @first on. Each tenth of the flows stays among @endpoints,
 * which start @stride after those of the tenth before.
 */
static struct cost grow(int endpoints, int stride, int first, int end)
{
	int64_t kib = kernel_kib(), start = now_us();
	struct cost cost = {};

	for (int i = first; i < end; i++) {
		int base = i / (FLOWS / 10) * stride;
		int port = FIRST_PORT + base + (int)(mix(i) % endpoints);

		owners[i] = base + i % endpoints;
		CHECK_OK(amrdma_connect(parties[owners[i]].ep, node_address(THERE, port),
					CONNECT_OPTIONS(.flags = AMRDMA_ASYNC), &peers[i]));
	}
	call_on(first, end, 1);
	cost.open_us = (now_us() - start) / (end - first);
	cost.bytes = (kernel_kib() - kib) * (int64_t)KIB / (end - first);
	return cost;
}

/* Grows from the usual size to ten times it, in the shape that grow() makes of the arguments. */
static void assert_flat(struct __test_metadata *_metadata, int endpoints, int stride)
{
	struct cost usual, large;
	struct process server;

	process_start(&server, THERE, "serve_many");
	for (int i = 0; i < ENDPOINTS; i++)
		party_open(&parties[i], RINGS());
	process_hear(&server);
	/* The link itself is not counted. */
	grow(1, 0, 0, 1);
	usual = grow(ENDPOINTS / 10, 0, 1, FLOWS / 10);
	usual.call_us = time_calls(FLOWS / 10);
	large = grow(endpoints, stride, FLOWS / 10, FLOWS);
	large.call_us = time_calls(FLOWS);
	TH_LOG("for each flow: %ld then %ld us to open, %ld then %ld us to use, %ld then %ld bytes",
	       (long)usual.open_us, (long)large.open_us, (long)usual.call_us, (long)large.call_us,
	       (long)usual.bytes, (long)large.bytes);
	/* This tells the cost of a larger working set from that of flows merely being open. */
	TH_LOG("for each of the first tenth, with the rest idle: %ld us to use",
	       (long)time_calls(FLOWS / 10));

	ASSERT_GT(large.bytes, 0);
	ASSERT_LT(large.bytes, 2048);
	/* A cost that grew with the number of flows would show as ten times. */
	ASSERT_LT(large.open_us, 5 * usual.open_us);
	ASSERT_LT(large.call_us, 5 * usual.call_us);
	for (int i = 0; i < ENDPOINTS; i++)
		ASSERT_EQ(0, parties[i].tally.errors);
}

/* An endpoint's turns come ten times further apart, so fewer batches share a doorbell. */
ONCE_TEST(time_and_memory_for_each_flow_stay_flat)
{
	NEED_NODES(2);
	NEED_ROOT();
	assert_flat(_metadata, ENDPOINTS, 0);
}

/* Each endpoint sees the usual traffic, so only the node's size differs. */
ONCE_TEST(and_with_ten_groups_of_the_usual_size)
{
	NEED_GUESTS();
	/* What the last test left must not be freed during the measurement. */
	reload(THERE, "");
	start_afresh("");
	assert_flat(_metadata, ENDPOINTS / 10, ENDPOINTS / 10);
}

TEST_HARNESS_MAIN
