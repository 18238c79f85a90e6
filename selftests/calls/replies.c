// SPDX-License-Identifier: GPL-2.0
/* A client that does not take its replies has its calls set aside, and costs its server little. */
#include <malloc.h>

#include "../lib/test.h"

#define REPLY_SIZE	(64 * KIB)
/* The default queue_size, a pool's worth of calls, and room for the allocator. */
#define GROWTH_MAX	((int64_t)(8 * MIB))

enum { LARGE = FIRST_FREE_ID, PEAK, ASK_BACK };

/* Of the heap, and of pinned memory, which the library maps by itself. */
static int64_t peak_bytes;

static void peak_note(void)
{
	struct mallinfo2 heap = mallinfo2();
	int64_t size = (int64_t)(heap.uordblks + heap.hblkhd);

	size += read_number("/proc/self/status", "VmPin:") * (int64_t)KIB;
	if (size > peak_bytes)
		peak_bytes = size;
}

/* The payload, or a bulk call's arguments, start with the call's number, as the reply does. */
static void reply_large(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	static uint64_t reply[REPLY_SIZE / 8];
	struct party *party = arg;
	size_t args_size;
	const uint64_t *number = amrdma_call_args(call, &args_size) ?: data;

	party->tally.wrong += *number != (uint64_t)party->tally.extra++;
	fill_numbered(reply, sizeof(reply), *number);
	amrdma_reply(call, reply, sizeof(reply));
	if (*number % 8 == 0)
		peak_note();
}

static void reply_peak(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	peak_note();
	amrdma_reply(call, &peak_bytes, sizeof(peak_bytes));
}

static int64_t replies;

static void reply_check(int error, const void *data, size_t size, void *arg)
{
	CHECK_OK(error);
	CHECK(size == REPLY_SIZE && is_numbered(data, size, replies++));
}

struct asking {
	uint64_t count;
	uint64_t size;
	uint64_t pull_every;
};

static void ask(struct party *party, struct amrdma_peer *peer, struct asking asking)
{
	static uint64_t payload[REPLY_SIZE / 8];
	struct amrdma_buffer *buffer = random_buffer(party->ep, 8, 1);

	for (uint64_t i = 0; i < asking.count; i++) {
		payload[0] = i;
		if (asking.pull_every && i % asking.pull_every == asking.pull_every - 1)
			CHECK_OK(amrdma_call_pull(peer, LARGE, buffer, 0, 8,
						  BULK_OPTIONS(.args = &i, .args_size = sizeof(i),
							       .on_result = reply_check)));
		else
			CHECK_OK(amrdma_call_with(peer, LARGE, payload, asking.size,
						  CALL_OPTIONS(.on_result = reply_check)));
	}
	amrdma_buffer_drop(buffer);
	CHECK_OK(amrdma_flush(peer));
}

static void ask_back(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	ask(party, amrdma_caller(call), *(const struct asking *)data);
}

void server_prepare(struct party *party)
{
	CHECK_OK(amrdma_register(party->ep, LARGE, reply_large, party));
	CHECK_OK(amrdma_register(party->ep, PEAK, reply_peak, NULL));
	CHECK_OK(amrdma_register(party->ep, ASK_BACK, ask_back, party));
}

/* Asks as another client, which therefore must not have to wait. */
static int64_t server_peak(struct server *server)
{
	struct party other;
	int64_t peak;

	party_open(&other, NULL);
	CHECK_OK(amrdma_invoke(server_connect(server, &other), PEAK, NULL, 0, &peak, sizeof(peak),
			       PATIENCE_MS));
	CHECK_OK(amrdma_close(other.ep));
	return peak;
}

/* Asks the module, since polling would take replies. */
static void await_accepted(struct party *party)
{
	while (shell(HERE, "amrdma stat --json | jq -e '[.flows[] | select(.port == %d) | %s'",
		     amrdma_port(party->ep), ".bytes_queued] | add == 0"))
		;
}

FLOW_TEST(a_client_stops_with_thousands_of_large_replies_outstanding)
{
	const struct asking asking = { short_run() ? 600 : 4000, 8, 0 };

	START(variant->node, NULL, NULL);
	ask(&self->me, self->peer, asking);
	await_accepted(&self->me);
	ASSERT_GT(GROWTH_MAX, server_peak(&self->server));
	ASSERT_GT(100, server_tally(&self->server)->extra);

	party_await(&self->me, &replies, (int64_t)asking.count);
	ASSERT_GT(GROWTH_MAX, server_peak(&self->server));
	ASSERT_EQ(0, server_tally(&self->server)->wrong);
}

FLOW_TEST(calls_that_were_set_aside_run_after_their_caller_has_gone)
{
	int pid;

	server_start(&self->server, variant->node, NULL);
	pid = fork();
	if (!pid) {
		party_open(&self->me, NULL);
		self->peer = server_connect(&self->server, &self->me);
		ask(&self->me, self->peer, (struct asking) { 300, 8, 0 });
		send_numbered(self->peer, 10, 30000);
		CHECK_OK(amrdma_flush(self->peer));
		await_accepted(&self->me);
		raise(SIGKILL);
	}
	exit_status(pid);
	server_await(&self->server, &self->server.tally.failed, 1);
	ASSERT_EQ(300, self->server.tally.extra);
	ASSERT_EQ(10, self->server.tally.calls_at_end);
	ASSERT_EQ(0, self->server.tally.wrong);
}

/* Its server takes all that it sends, so it never lacks a slot, and has no cause to poll. */
FLOW_TEST(a_client_that_goes_on_calling_is_asked_to_stop)
{
	const struct asking asking = { 600, 8, 0 };
	const int64_t calls = 3000;

	START(variant->node, NULL, NULL);
	ask(&self->me, self->peer, asking);
	await_accepted(&self->me);
	send_numbered(self->peer, calls, 8000);
	ASSERT_DELIVERED(calls);
	ASSERT_EQ((int64_t)asking.count, replies);
	ASSERT_GT(GROWTH_MAX, server_peak(&self->server));
}

/* Each is copied into pinned memory until its put has ended. */
FLOW_TEST(replies_that_wait_for_a_put_count_too)
{
	struct amrdma_completion *completion = new_completion();
	struct amrdma_region *region;
	struct amrdma_locator to;

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, REPLY_SIZE, AMRDMA_WRITE, &region));
	to = amrdma_region_locator(region);
	server_hold(&self->server, true);
	for (uint64_t i = 0; i < 300; i++)
		ASSERT_EQ(0, amrdma_call_pull(self->peer, LARGE, NULL, 0, 0,
					      BULK_OPTIONS(.args = &i, .args_size = sizeof(i),
							   .completion = completion,
							   .result_locator = &to)));
	server_hold(&self->server, false);
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(300, server_tally(&self->server)->extra);
	ASSERT_EQ(0, self->server.tally.wrong);
	ASSERT_GT(GROWTH_MAX, server_peak(&self->server));
	amrdma_region_free(region);
}

static void flood_each_other(struct __test_metadata *_metadata, FIXTURE_DATA(flow) * self, int node,
			     struct asking asking)
{
	START(node, NULL, OPTIONS(.flags = AMRDMA_ELASTIC));
	server_prepare(&self->me);
	ASSERT_EQ(0, amrdma_call(self->peer, ASK_BACK, &asking, sizeof(asking)));
	ask(&self->me, self->peer, asking);
	party_await(&self->me, &replies, (int64_t)asking.count);
	party_await(&self->me, &self->me.tally.extra, (int64_t)asking.count);
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, self->me.tally.wrong + server_tally(&self->server)->wrong);
}

FLOW_TEST(two_servers_flood_each_other)
{
	flood_each_other(_metadata, self, variant->node,
			 (struct asking) { short_run() ? 400 : 1000, 3000, 0 });
	ASSERT_GT(GROWTH_MAX, peak_bytes);
	ASSERT_GT(GROWTH_MAX, server_peak(&self->server));
}

/* Each one's replies wait behind its own pull, which the other has set aside. */
FLOW_TEST(two_servers_flood_each_other_with_pulls_too)
{
	flood_each_other(_metadata, self, variant->node, (struct asking) { 200, 8, 100 });
}

TEST_HARNESS_MAIN
