// SPDX-License-Identifier: GPL-2.0
/* Buffers, and who owns their memory. */
#include <pthread.h>

#include "../lib/test.h"

#define SIZE	(64 * KIB)

struct released {
	int count;
	void *data;
	size_t size;
};

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

static void release(void *data, size_t size, void *arg)
{
	struct released *released = arg;

	*released = (struct released) { released->count + 1, data, size };
}

static struct amrdma_buffer *adopt(struct party *party, char *data, struct released *released)
{
	struct amrdma_buffer *buffer;

	CHECK_OK(amrdma_buffer_adopt(party->ep, data, SIZE, 0, release, released, &buffer));
	return buffer;
}

static bool views(const struct amrdma_buffer *buffer, const char *data, size_t size)
{
	return amrdma_buffer_data(buffer) == data && amrdma_buffer_size(buffer) == size;
}

ONCE_TEST(split_drop_and_reset)
{
	struct amrdma_buffer *whole, *first = NULL, *second = NULL, *tail = NULL;
	struct amrdma_completion *sole = new_completion();
	char *data = zeroed_pages(SIZE);
	struct released released = {};

	party_open(&self->me, NULL);
	whole = adopt(&self->me, data, &released);
	ASSERT_EQ(-ERANGE, amrdma_buffer_split(whole, SIZE + 1, &first, &second));
	ASSERT_EQ(-ERANGE, amrdma_buffer_split_off(whole, SIZE + 1, &tail));
	ASSERT_TRUE(views(whole, data, SIZE) && !first && !second && !tail);
	ASSERT_EQ(1, amrdma_buffer_is_sole(whole));

	ASSERT_EQ(0, amrdma_buffer_split(whole, 100, &first, &second));
	ASSERT_EQ(0, amrdma_buffer_split_off(second, 50, &tail));
	ASSERT_TRUE(views(first, data, 100) && views(second, data + 100, 50));
	ASSERT_TRUE(views(tail, data + 150, SIZE - 150));
	ASSERT_EQ(150U, amrdma_buffer_locator(tail).offset);
	ASSERT_EQ(-EBUSY, amrdma_buffer_reset(second));
	ASSERT_EQ(0, amrdma_buffer_when_sole(second, sole));
	amrdma_buffer_drop(first);
	ASSERT_EQ(-EINPROGRESS, amrdma_completion_test(sole));
	amrdma_buffer_drop(tail);
	ASSERT_EQ(0, amrdma_completion_test(sole));
	ASSERT_EQ(0, amrdma_buffer_reset(second));
	ASSERT_TRUE(views(second, data, SIZE));

	ASSERT_EQ(0, released.count);
	amrdma_buffer_drop(second);
	ASSERT_TRUE(released.count == 1 && released.data == data && released.size == SIZE);
}

ONCE_TEST(the_sole_owner_takes_the_memory_back)
{
	struct amrdma_buffer *buffer, *tail;
	char *data = zeroed_pages(SIZE);
	struct released released = {};
	struct amrdma_region *region;
	size_t size;
	void *back;

	party_open(&self->me, NULL);
	buffer = adopt(&self->me, data, &released);
	ASSERT_EQ(0, amrdma_buffer_split_off(buffer, 8, &tail));
	ASSERT_EQ(-EBUSY, amrdma_buffer_reclaim(tail, &back, &size));
	amrdma_buffer_drop(buffer);
	ASSERT_EQ(0, amrdma_buffer_reclaim(tail, &back, &size));
	ASSERT_TRUE(back == data && size == SIZE && !released.count);
	ASSERT_EQ(0, read_number("/proc/self/status", "VmPin:"));

	ASSERT_EQ(-EOPNOTSUPP,
		  amrdma_buffer_reclaim(random_buffer(self->me.ep, 8, 0), &back, &size));
	/* A view keeps the library's memory mapped after its region is freed. */
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, SIZE, 0, &region));
	ASSERT_EQ(0, amrdma_buffer_view(region, &buffer));
	ASSERT_TRUE(views(buffer, amrdma_region_data(region), SIZE));
	amrdma_region_free(region);
	memset(amrdma_buffer_data(buffer), 1, SIZE);
	amrdma_buffer_drop(buffer);
}

FLOW_TEST(a_transfer_holds_a_reference_and_waits_for_no_other_flow)
{
	struct amrdma_completion *done = new_completion();
	struct released released = {}, stuck = {};
	char *data = random_bytes(SIZE, 1);
	struct amrdma_buffer *buffer;
	struct amrdma_locator target;
	struct server stopped;
	uint64_t hash = 0;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, SIZE, 0, ALL_RIGHTS);
	server_start(&stopped, variant->node, NULL);
	server_hold(&stopped, true);
	buffer = adopt(&self->me, data, &stuck);
	ASSERT_EQ(0,
		  amrdma_call_pull(server_connect(&stopped, &self->me), HASH_DATA, buffer, 0, SIZE,
				   BULK_OPTIONS(.completion = done, .result = &hash,
						.result_size = 8)));
	amrdma_buffer_drop(buffer);

	buffer = adopt(&self->me, data, &released);
	ASSERT_EQ(0, amrdma_put_buffer(self->peer, &target, 0, buffer, 0, SIZE, NULL));
	amrdma_buffer_drop(buffer);
	ASSERT_EQ(hash_bytes(data, SIZE), remote_hash(self->peer, &target));
	ASSERT_TRUE(released.count == 1 && !stuck.count);

	server_hold(&stopped, false);
	ASSERT_EQ(0, finish(done, self->me.ep));
	ASSERT_TRUE(stuck.count == 1 && hash == hash_bytes(data, SIZE));
}

static void *churn(void *shared)
{
	struct amrdma_buffer *clone, *tail;

	for (uint64_t i = 0; i < scaled(50000); i++) {
		CHECK_OK(amrdma_buffer_clone(shared, &clone));
		CHECK_OK(amrdma_buffer_split_off(clone, i % SIZE, &tail));
		CHECK(!amrdma_buffer_is_sole(tail));
		amrdma_buffer_drop(clone);
		amrdma_buffer_drop(tail);
	}
	return NULL;
}

ONCE_TEST(threads_share_a_buffer)
{
	struct released released = {};
	struct amrdma_buffer *buffer;
	pthread_t threads[4];

	party_open(&self->me, NULL);
	buffer = adopt(&self->me, zeroed_pages(SIZE), &released);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, churn, buffer));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	ASSERT_TRUE(amrdma_buffer_is_sole(buffer) && !released.count);
	amrdma_buffer_drop(buffer);
	ASSERT_EQ(1, released.count);
}

TEST_HARNESS_MAIN
