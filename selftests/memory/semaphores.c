// SPDX-License-Identifier: GPL-2.0
/* Semaphores. */
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

#include "../lib/test.h"

#define BLOCK	BY_RDMA
#define BLOCKS	60

enum { SIGNAL_BACK = FIRST_OWNER_FREE_ID, FILL };

struct order {
	struct amrdma_locator semaphore;
	struct amrdma_locator data;
	uint64_t times;
	uint64_t count;
};

static void signal_back(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const struct order *order = data;

	for (uint64_t i = 0; i < order->times; i++)
		CHECK_OK(amrdma_signal(amrdma_caller(call), &order->semaphore, order->count, NULL));
}

static size_t block_size(int block)
{
	static const size_t sizes[] = { BLOCK, BLOCK, 12 * KIB, 12 * KIB, 100, 100, BLOCK, 100 };

	return sizes[block % ARRAY_SIZE(sizes)];
}

/* Signals each block, in the put or behind it. */
static void fill(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const char *source = random_bytes(BLOCKS * BLOCK, 5);
	struct amrdma_peer *peer = amrdma_caller(call);
	const struct order *order = data;

	for (int i = 0; i < BLOCKS; i++) {
		CHECK_OK(amrdma_put(peer, &order->data, i * BLOCK, source + i * BLOCK,
				    block_size(i),
				    MEMORY_OPTIONS(.signal = i % 2 ? &order->semaphore : NULL)));
		if (!(i % 2))
			CHECK_OK(amrdma_signal(peer, &order->semaphore, 1, NULL));
	}
}

void server_prepare(struct party *party)
{
	owner_prepare(party);
	CHECK_OK(amrdma_register(party->ep, SIGNAL_BACK, signal_back, NULL));
	CHECK_OK(amrdma_register(party->ep, FILL, fill, NULL));
}

static struct amrdma_semaphore *new_semaphore(struct party *party)
{
	struct amrdma_semaphore *semaphore;

	CHECK_OK(amrdma_semaphore_create(party->ep, NULL, &semaphore));
	return never_freed(semaphore);
}

static void ask(struct amrdma_peer *peer, struct amrdma_semaphore *semaphore, uint64_t times,
		uint64_t count)
{
	const struct order order = { amrdma_semaphore_locator(semaphore), {}, times, count };

	CHECK_OK(amrdma_call_with(peer, SIGNAL_BACK, &order, sizeof(order),
				  CALL_OPTIONS(.flags = AMRDMA_UNBATCHED)));
}

FLOW_TEST(a_wait_that_times_out_takes_nothing)
{
	struct amrdma_semaphore *semaphore;

	START(variant->node, NULL, NULL);
	semaphore = new_semaphore(&self->me);
	ASSERT_EQ(-ETIMEDOUT, amrdma_semaphore_wait(semaphore, 1, self->me.ep, 50));
	ask(self->peer, semaphore, 1, 1);
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_semaphore_wait(semaphore, 1, NULL, 0));
	ASSERT_EQ(-ETIMEDOUT, amrdma_semaphore_wait(semaphore, 1, NULL, 50));

	ask(self->peer, semaphore, 2, 3);
	ASSERT_EQ(-ETIMEDOUT, amrdma_semaphore_wait(semaphore, 7, self->me.ep, QUIET_MS));
	ASSERT_EQ(0, amrdma_semaphore_wait(semaphore, 5, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(1, amrdma_semaphore_poll(semaphore));
	ASSERT_EQ(0, amrdma_semaphore_poll(semaphore));
	ASSERT_EQ(7U, *amrdma_semaphore_word(semaphore));
	ASSERT_EQ(0, amrdma_semaphore_destroy(semaphore));
}

FLOW_TEST(a_signal_comes_after_the_puts_before_it)
{
	const char *source = random_bytes(BLOCKS * BLOCK, 5);
	char *data = zeroed_pages(BLOCKS * BLOCK + 8);
	struct amrdma_semaphore_options options = { .size = sizeof(options), .offset = 3 };
	struct amrdma_semaphore *semaphore;
	struct order order = {};

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, data, BLOCKS * BLOCK + 8, ALL_RIGHTS,
					    &options.region));
	ASSERT_EQ(-EINVAL, amrdma_semaphore_create(self->me.ep, &options, &semaphore));
	options.offset = BLOCKS * BLOCK;
	ASSERT_EQ(0, amrdma_semaphore_create(self->me.ep, &options, &semaphore));
	order.semaphore = amrdma_semaphore_locator(semaphore);
	order.data = amrdma_region_locator(options.region);
	ASSERT_EQ(0, amrdma_call(self->peer, FILL, &order, sizeof(order)));
	/* With no endpoint: nothing here polls. */
	for (int i = 0; i < BLOCKS; i++) {
		ASSERT_EQ(0, amrdma_semaphore_wait(semaphore, 1, NULL, PATIENCE_MS));
		ASSERT_EQ(0, memcmp(data + i * BLOCK, source + i * BLOCK, block_size(i)));
	}
	ASSERT_EQ((uint64_t)BLOCKS, *(uint64_t *)(data + BLOCKS * BLOCK));
	ASSERT_EQ(0, amrdma_semaphore_destroy(semaphore));
	amrdma_region_free(options.region);
}

static void *take_hundred(void *semaphore)
{
	for (int i = 0; i < 50; i++)
		CHECK_OK(amrdma_semaphore_wait(semaphore, 2, NULL, PATIENCE_MS));
	return NULL;
}

FLOW_TEST(threads_share_the_signals)
{
	struct amrdma_semaphore *semaphore;
	pthread_t threads[4];

	START(variant->node, NULL, NULL);
	semaphore = new_semaphore(&self->me);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, take_hundred, semaphore));
	for (int i = 0; i < 100; i++) {
		ask(self->peer, semaphore, 3, 1);
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(0, amrdma_semaphore_post(semaphore, 1));
	}
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	ASSERT_EQ(0, amrdma_semaphore_poll(semaphore));
}

ONCE_TEST(a_wait_sleeps)
{
	struct amrdma_semaphore *semaphore;
	struct rusage before, after;

	party_open(&self->me, NULL);
	semaphore = new_semaphore(&self->me);
	getrusage(RUSAGE_SELF, &before);
	ASSERT_EQ(-ETIMEDOUT, amrdma_semaphore_wait(semaphore, 1, NULL, 500));
	ASSERT_EQ(-ETIMEDOUT, amrdma_semaphore_wait(semaphore, 1, self->me.ep, 500));
	getrusage(RUSAGE_SELF, &after);
	ASSERT_GE(after.ru_nvcsw - before.ru_nvcsw, 2);
	ASSERT_LT(after.ru_nvcsw - before.ru_nvcsw, 200);
}

FLOW_TEST(in_an_event_loop)
{
	struct pollfd input = { .events = POLLIN };
	struct amrdma_semaphore *semaphore;
	int taken = 0;

	START(variant->node, NULL, NULL);
	semaphore = new_semaphore(&self->me);
	input.fd = amrdma_semaphore_fd(semaphore);
	ASSERT_EQ(0, amrdma_semaphore_poll(semaphore));
	ASSERT_EQ(0, poll(&input, 1, 0));
	ask(self->peer, semaphore, 1000, 1);
	while (taken < 1000) {
		ASSERT_EQ(1, poll(&input, 1, PATIENCE_MS));
		while (amrdma_semaphore_poll(semaphore) == 1)
			taken++;
	}
	ASSERT_EQ(1000, taken);
}

FLOW_TEST(a_bound_peers_death_ends_the_wait)
{
	struct amrdma_semaphore *signalled, *silent;
	struct pollfd input = { .events = POLLIN };

	START(variant->node, NULL, NULL);
	signalled = new_semaphore(&self->me);
	silent = new_semaphore(&self->me);
	ASSERT_EQ(0, amrdma_semaphore_bind(signalled, self->peer));
	ASSERT_EQ(0, amrdma_semaphore_bind(silent, self->peer));
	input.fd = amrdma_semaphore_fd(signalled);
	ask(self->peer, signalled, 1, 1);
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	process_signal(&self->server.process, SIGKILL);

	ASSERT_EQ(-ECONNRESET, amrdma_semaphore_wait(silent, 1, NULL, PATIENCE_MS));
	ASSERT_EQ(-ECONNRESET, amrdma_semaphore_wait(signalled, 2, self->me.ep, PATIENCE_MS));
	ASSERT_EQ(1, poll(&input, 1, 0));
	ASSERT_EQ(1, amrdma_semaphore_poll(signalled));
	ASSERT_EQ(-ECONNRESET, amrdma_semaphore_poll(signalled));
}

FLOW_TEST(a_signal_never_waits)
{
	struct amrdma_locator word;
	uint64_t sent = 0, total;
	int err;

	START(variant->node, OPTIONS(.pool_size = SMALLEST, .queue_size = SMALLEST),
	      OPTIONS(.recv_size = SMALLEST));
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	server_hold(&self->server, true);
	fill_window(&self->me, self->peer, KIB, QUIET_MS);
	while (!(err = amrdma_signal(self->peer, &word, 1, NULL)))
		sent++;
	ASSERT_TRUE(err == -ENOBUFS && sent > 100);
	server_hold(&self->server, false);
	ASSERT_EQ(0, amrdma_get(self->peer, &word, 0, &total, 8, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(sent, total);
}

TEST_HARNESS_MAIN
