// SPDX-License-Identifier: GPL-2.0
/*
 * With ten times the usual number of endpoints and flows, every call still runs once and in
 * order, and a flow's memory stays within its bound. Times are printed for the manual's
 * table. They depend on the machine, so they never decide the result.
 */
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

static struct tally total_tally(void)
{
	struct tally total = {};

	for (int i = 0; i < ENDPOINTS; i++) {
		total.calls += parties[i].tally.calls;
		total.wrong += parties[i].tally.wrong;
		total.errors += parties[i].tally.errors;
	}
	return total;
}

/* Serves until the test speaks, and then sends it the total tally. */
static void serve_many(void)
{
	struct epoll_event events[64];
	int epoll = epoll_create1(0);
	struct tally total;
	bool asked = false;

	for (int i = 0; i < ENDPOINTS; i++) {
		party_open(&parties[i], RINGS(.port = FIRST_PORT + i));
		events[0] = (struct epoll_event) { EPOLLIN, { parties[i].ep } };
		CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, amrdma_fd(parties[i].ep), events));
	}
	events[0] = (struct epoll_event) { EPOLLIN, { NULL } };
	CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, events));
	role_tell(0);
	while (!asked) {
		for (int i = epoll_wait(epoll, events, ARRAY_SIZE(events), -1); i > 0; i--) {
			if (events[i - 1].data.ptr)
				CHECK_OK(amrdma_poll(events[i - 1].data.ptr, 0, AMRDMA_FLUSH));
			else
				asked = true;
		}
	}
	total = total_tally();
	role_send(&total, sizeof(total));
	/* The flows stay open until the test has ended. */
	for (;;)
		pause();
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

static double ratio(int64_t large, int64_t usual)
{
	return (double)large / (double)usual;
}

/* Grows from the usual size to ten times it, in the shape that grow() makes of the arguments. */
static void assert_flat(struct __test_metadata *_metadata, int endpoints, int stride)
{
	int64_t tenth_us, sent = 0;
	struct cost usual, large;
	struct process server;
	struct tally served;

	process_start(&server, THERE, "serve_many");
	for (int i = 0; i < ENDPOINTS; i++)
		party_open(&parties[i], RINGS());
	process_hear(&server);
	/* The link itself is not counted, nor the buffers that it gets once it is busy. */
	grow(1, 0, 0, 1);
	send_numbered(peers[0], 500, 4000);
	call_on(0, 1, 1);
	usual = grow(ENDPOINTS / 10, 0, 1, FLOWS / 10);
	usual.call_us = time_calls(FLOWS / 10);
	large = grow(endpoints, stride, FLOWS / 10, FLOWS);
	large.call_us = time_calls(FLOWS);
	/* This tells the cost of a larger working set from that of flows merely being open. */
	tenth_us = time_calls(FLOWS / 10);
	TH_LOG("for each flow, large over usual: memory %.2f (%ld bytes), time to open %.2f,",
	       ratio(large.bytes, usual.bytes), (long)large.bytes,
	       ratio(large.open_us, usual.open_us));
	TH_LOG("time for ten calls %.2f on the first tenth and %.2f on every flow",
	       ratio(tenth_us, usual.call_us), ratio(large.call_us, usual.call_us));

	ASSERT_GT(large.bytes, 0);
	/* 1 KiB, and the buffers of lanes that may get busy only now. */
	ASSERT_LT(large.bytes, 1900);

	for (int i = 0; i < FLOWS; i++)
		sent += (int64_t)next_number(peers[i]);
	process_tell(&server, 0);
	process_receive(&server, &served, sizeof(served));
	ASSERT_EQ(sent, served.calls);
	ASSERT_EQ(0, served.wrong);
	ASSERT_EQ(0, served.errors + total_tally().errors);
}

/* An endpoint's turns come ten times further apart, so fewer batches share a doorbell. */
ONCE_TEST(memory_for_each_flow_stays_flat)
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
