// SPDX-License-Identifier: GPL-2.0
/* Where a handler runs: on a worker, or on the service thread. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>

#include "../lib/test.h"

#define WORKERS	3

enum { GATED = FIRST_FREE_ID, OPEN_GATE, SLOW, MAKE, MAKE_HERE, WHO };

static sem_t gate;
static int inside, most_inside, passed;

/* Blocks until the endpoint's own thread lets it go. */
static void gated(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	int now = __atomic_add_fetch(&inside, 1, __ATOMIC_SEQ_CST);
	int most = __atomic_load_n(&most_inside, __ATOMIC_SEQ_CST);

	while (now > most && !__atomic_compare_exchange_n(&most_inside, &most, now, false,
							  __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		;
	sem_wait(&gate);
	__atomic_sub_fetch(&inside, 1, __ATOMIC_SEQ_CST);
	__atomic_add_fetch(&passed, 1, __ATOMIC_SEQ_CST);
	amrdma_reply(call, data, size);
}

static void open_gate(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	int counts[2] = {
		__atomic_load_n(&most_inside, __ATOMIC_SEQ_CST),
		__atomic_load_n(&passed, __ATOMIC_SEQ_CST),
	};

	for (int i = 0; i < *(const int *)data; i++)
		sem_post(&gate);
	amrdma_reply(call, counts, sizeof(counts));
}

static void slow(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	usleep(QUIET_MS * 1000);
	__atomic_add_fetch(&passed, 1, __ATOMIC_SEQ_CST);
}

/* Answers with numbered bytes: the payload has their size, and then their number. */
static void make(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const uint64_t *wanted = data;
	void *answer = malloc(wanted[0] + 8);

	CHECK(answer);
	fill_numbered(answer, wanted[0], wanted[1]);
	CHECK_OK(amrdma_reply(call, answer, wanted[0]));
	free(answer);
}

static void who(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	char name[AMRDMA_NAME_SIZE];

	CHECK(!amrdma_caller(call));
	CHECK_OK(amrdma_caller_name(call, name, sizeof(name)));
	amrdma_reply(call, name, strlen(name) + 1);
}

void server_prepare(struct party *party)
{
	sem_init(&gate, 0, 0);
	CHECK_OK(amrdma_register_worker(party->ep, GATED, gated, NULL));
	CHECK_OK(amrdma_register(party->ep, OPEN_GATE, open_gate, NULL));
	CHECK_OK(amrdma_register_worker(party->ep, SLOW, slow, NULL));
	CHECK_OK(amrdma_register_worker(party->ep, MAKE, make, NULL));
	CHECK_OK(amrdma_register(party->ep, MAKE_HERE, make, NULL));
	CHECK_OK(amrdma_register_worker(party->ep, WHO, who, NULL));
}

/* Returns the most handlers seen inside at once (0), or how many have passed (1). */
static int let_through(struct amrdma_peer *peer, int count, int which)
{
	int counts[2];

	CHECK_OK(amrdma_invoke(peer, OPEN_GATE, &count, sizeof(count), counts, sizeof(counts),
			       PATIENCE_MS));
	return counts[which];
}

FLOW_TEST(workers_block_while_the_endpoint_goes_on)
{
	struct amrdma_completion *completion = new_completion();
	uint64_t results[20];
	char name[AMRDMA_NAME_SIZE];

	START(variant->node, NULL, OPTIONS(.workers = WORKERS));
	for (uint64_t i = 0; i < ARRAY_SIZE(results); i++)
		ASSERT_EQ(0, amrdma_request(self->peer, GATED, &i, 8, &results[i], 8, completion));
	while (let_through(self->peer, 0, 0) < WORKERS)
		;
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(completion, self->me.ep, QUIET_MS));
	ASSERT_EQ(WORKERS, let_through(self->peer, ARRAY_SIZE(results), 0));
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	for (uint64_t i = 0; i < ARRAY_SIZE(results); i++)
		ASSERT_EQ(i, results[i]);

	ASSERT_GT(amrdma_invoke(self->peer, WHO, NULL, 0, name, sizeof(name), PATIENCE_MS), 0);
	ASSERT_EQ(amrdma_port(self->me.ep), (int)strtol(strrchr(name, ':') + 1, NULL, 10));
}

FLOW_TEST(a_worker_answers_while_the_endpoints_thread_is_away)
{
	struct amrdma_completion *completion = new_completion();

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_request(self->peer, SLOW, NULL, 0, NULL, 0, completion));
	send_numbered(self->peer, 1, 8);
	server_await(&self->server, &self->server.tally.calls, 1);
	server_hold(&self->server, true);
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
}

FLOW_TEST(sync_and_close_wait_for_workers)
{
	struct amrdma_completion *completion = new_completion();

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_call(self->peer, SLOW, NULL, 0));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(1, let_through(self->peer, 0, 1));

	for (int i = 0; i < 6; i++)
		ASSERT_EQ(0, amrdma_request(self->peer, SLOW, NULL, 0, NULL, 0, completion));
	let_through(self->peer, 0, 0);
	ASSERT_EQ(0, server_close(&self->server));
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
}

/* Large answers of both kinds are in flight together, in fragments, and some are resent. */
FLOW_TEST(answers_from_workers_mix_with_those_of_the_endpoint)
{
	const size_t sizes[] = { 0, 8, 16296, 16297, 3000, 32577, 700000 };
	struct amrdma_completion *completion = new_completion();
	size_t count = ARRAY_SIZE(sizes) * (short_run() ? 2 : 10);
	void *results[ARRAY_SIZE(sizes) * 10];

	START(variant->node, OPTIONS(.recv_size = SMALLEST), OPTIONS(.pool_size = SMALLEST));
	for (uint64_t i = 0; i < count; i++) {
		uint64_t wanted[2] = { sizes[i % ARRAY_SIZE(sizes)], i };

		results[i] = never_freed(calloc(1, wanted[0] + 8));
		ASSERT_EQ(0, amrdma_request(self->peer, i % 2 ? MAKE : MAKE_HERE, wanted,
					    sizeof(wanted), results[i], wanted[0], completion));
	}
	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	for (uint64_t i = 0; i < count; i++)
		ASSERT_TRUE(is_numbered(results[i], sizes[i % ARRAY_SIZE(sizes)], i));
}

/* The caller reads nothing until they are all made, and the module holds only three. */
ONCE_TEST(answers_beyond_what_the_module_will_copy_are_not_refused)
{
	struct amrdma_completion *completion = new_completion();
	struct amrdma_peer *second;
	uint64_t *results[5];
	struct party other;

	START(HERE, NULL, OPTIONS(.workers = 1));
	for (uint64_t i = 0; i < ARRAY_SIZE(results); i++) {
		uint64_t wanted[2] = { AMRDMA_PAYLOAD_MAX, i };

		results[i] = never_freed(calloc(1, AMRDMA_PAYLOAD_MAX));
		ASSERT_EQ(0, amrdma_request(self->peer, MAKE, wanted, sizeof(wanted), results[i],
					    AMRDMA_PAYLOAD_MAX, completion));
	}
	ASSERT_EQ(0, amrdma_call(self->peer, SLOW, NULL, 0));
	ASSERT_EQ(0, amrdma_flush(self->peer));
	party_open(&other, NULL);
	for (second = server_connect(&self->server, &other); !let_through(second, 0, 1);)
		usleep(20000);

	ASSERT_EQ(0, amrdma_completion_wait(completion, self->me.ep, PATIENCE_MS));
	for (uint64_t i = 0; i < ARRAY_SIZE(results); i++)
		ASSERT_TRUE(is_numbered(results[i], AMRDMA_PAYLOAD_MAX, i));
}

FLOW_TEST(one_large_call_on_a_worker_does_not_stop_the_endpoint)
{
	static char payload[2 * MIB];

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_call(self->peer, GATED, payload, sizeof(payload)));
	ASSERT_EQ(0, let_through(self->peer, 1, 1));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
}

ONCE_TEST(a_backlog_of_work_holds_senders_back_and_the_endpoint_sleeps)
{
	static char payload[1000];
	struct party sender;
	int sent = 0;

	party_open(&self->me, OPTIONS(.recv_size = SMALLEST, .queue_size = SMALLEST));
	server_prepare(&self->me);
	party_open(&sender, OPTIONS(.flags = AMRDMA_NONBLOCK, .pool_size = SMALLEST));
	self->peer = party_connect(&sender, HERE, amrdma_port(self->me.ep));
	do {
		while (!amrdma_call(self->peer, GATED, payload, sizeof(payload)))
			ASSERT_LT(++sent, 1000);
		amrdma_poll(self->me.ep, 0, 0);
	} while (amrdma_wait(sender.ep, QUIET_MS) != -ETIMEDOUT);
	amrdma_poll(self->me.ep, 0, 0);
	ASSERT_EQ(0, poll(&(struct pollfd) { amrdma_fd(self->me.ep), POLLIN, 0 }, 1, 0));

	for (int i = 0; i < sent; i++)
		sem_post(&gate);
	while (__atomic_load_n(&passed, __ATOMIC_SEQ_CST) < sent)
		ASSERT_GE(amrdma_wait(self->me.ep, PATIENCE_MS), 0);
}

static void stop_self(struct amrdma_call *call, const void *data, size_t size, void *ep)
{
	amrdma_reply_error(call, amrdma_service_stop(ep));
}

ONCE_TEST(the_service_thread_answers_on_its_own)
{
	struct party service;

	party_open(&service, NULL);
	ASSERT_EQ(0, amrdma_register(service.ep, FIRST_FREE_ID, stop_self, service.ep));
	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(service.ep));
	ASSERT_EQ(0, amrdma_service_start(service.ep));
	ASSERT_EQ(-EALREADY, amrdma_service_start(service.ep));
	send_numbered(self->peer, 10000, 8);
	ASSERT_EQ(-EDEADLK,
		  amrdma_invoke(self->peer, FIRST_FREE_ID, NULL, 0, NULL, 0, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_service_stop(service.ep));
	ASSERT_EQ(10000, service.tally.calls);

	send_numbered(self->peer, 1, 8);
	ASSERT_EQ(-ETIMEDOUT, amrdma_sync(self->peer, QUIET_MS));
	ASSERT_EQ(0, amrdma_service_start(service.ep));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_close(service.ep));
}

static void defer(struct amrdma_call *call, const void *data, size_t size, void *later)
{
	CHECK_OK(amrdma_defer(call, later));
}

ONCE_TEST(answering_after_the_endpoint_has_closed_is_an_error)
{
	struct amrdma_call *later = NULL;

	party_open(&self->me, NULL);
	ASSERT_EQ(0, amrdma_register(self->me.ep, FIRST_FREE_ID, defer, &later));
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	ASSERT_EQ(0, amrdma_request(self->peer, FIRST_FREE_ID, NULL, 0, NULL, 0, new_completion()));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	ASSERT_EQ(-EBADF, amrdma_reply(later, "late", 4));
}

TEST_HARNESS_MAIN
