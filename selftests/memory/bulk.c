// SPDX-License-Identifier: GPL-2.0
/* Bulk calls. */
#include <pthread.h>
#include <sys/param.h>

#include "../lib/test.h"

#define LARGE	(200 * KIB)

enum { PLACED = FIRST_OWNER_FREE_ID, KEEP, GIVE, GIVE_COPY, GIVE_LATER, HOLD, LET_GO, PEAK, ENDS };

static struct amrdma_buffer *kept;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static int64_t holding, peak;

/* The arguments are a locator of the server's own, or nothing to have it refuse. */
static int place(struct amrdma_call *call, size_t size, struct amrdma_buffer **buffer, void *party)
{
	size_t args_size;
	const struct amrdma_locator *where = amrdma_call_args(call, &args_size);

	if (!args_size)
		return -EDOM;
	if (!where->region)
		return amrdma_buffer_adopt(((struct party *)party)->ep, (void *)"constant", 8, 0,
					   NULL, NULL, buffer);
	return amrdma_buffer_adopt(((struct party *)party)->ep, owner_memory(where), where->length,
				   0, NULL, NULL, buffer);
}

static void placed(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	CHECK(data == owner_memory(amrdma_call_args(call, NULL)));
	((struct party *)party)->tally.extra++;
}

static void keep(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	CHECK_OK(amrdma_call_buffer(call, &kept));
	CHECK(amrdma_buffer_data(kept) == data && amrdma_buffer_size(kept) == size);
}

static void give(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	const struct amrdma_slice *slice = amrdma_call_args(call, NULL);

	CHECK(amrdma_call_buffer(call, &kept) == -ENODATA);
	amrdma_reply_buffer(call, kept, slice->offset, slice->size);
}

static void give_copy(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	const struct amrdma_slice *slice = amrdma_call_args(call, NULL);

	amrdma_reply(call, (char *)amrdma_buffer_data(kept) + slice->offset, slice->size);
}

/* On workers: notes how much pulled data the library has handed over at one time. */
static void hold(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	int64_t now = __atomic_add_fetch(&holding, (int64_t)size, __ATOMIC_RELAXED);

	pthread_mutex_lock(&gate);
	peak = MAX(peak, now);
	pthread_mutex_unlock(&gate);
	__atomic_sub_fetch(&holding, (int64_t)size, __ATOMIC_RELAXED);
}

static void let_go(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	pthread_mutex_unlock(&gate);
}

static void tell_peak(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	amrdma_reply(call, &peak, sizeof(peak));
}

/* Looks at one word in each MiB. */
static void ends(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	for (size_t i = 0; i < size; i += MIB)
		CHECK(*(const uint64_t *)((const char *)data + i) == i + 1);
	amrdma_reply(call, &size, sizeof(size));
}

void server_prepare(struct party *party)
{
	owner_prepare(party);
	pthread_mutex_lock(&gate);
	CHECK_OK(amrdma_register(party->ep, PLACED, placed, party));
	CHECK_OK(amrdma_register_placer(party->ep, PLACED, place));
	CHECK_OK(amrdma_register(party->ep, KEEP, keep, party));
	CHECK_OK(amrdma_register(party->ep, GIVE, give, party));
	CHECK_OK(amrdma_register(party->ep, GIVE_COPY, give_copy, party));
	CHECK_OK(amrdma_register_worker(party->ep, GIVE_LATER, give, party));
	CHECK_OK(amrdma_register_worker(party->ep, HOLD, hold, party));
	CHECK_OK(amrdma_register(party->ep, LET_GO, let_go, party));
	CHECK_OK(amrdma_register(party->ep, PEAK, tell_peak, party));
	CHECK_OK(amrdma_register(party->ep, ENDS, ends, party));
}

static struct amrdma_buffer *numbered_buffer(struct party *party, struct amrdma_peer *peer,
					     size_t size)
{
	struct amrdma_buffer *buffer;

	CHECK_OK(amrdma_buffer_alloc(party->ep, size, 0, &buffer));
	fill_numbered(amrdma_buffer_data(buffer), size, next_number(peer));
	count_numbered(peer);
	return never_freed(buffer);
}

FLOW_TEST(tiny_and_huge_calls_alternate_in_order)
{
	const size_t size = short_run() ? MIB + 8 : 8 * MIB;
	struct amrdma_locator target;
	struct amrdma_buffer *buffer;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, 2 * size, 0, AMRDMA_WRITE);
	for (int i = 0; i < 4; i++) {
		send_numbered(self->peer, 1, 8);
		buffer = numbered_buffer(&self->me, self->peer, size);
		ASSERT_EQ(0, i % 2 ? amrdma_call_pull(self->peer, NUMBERED, buffer, 0, size, NULL) :
				     amrdma_call_push(self->peer, NUMBERED, &target, i / 2 * size,
						      buffer, 0, size, NULL));
		amrdma_buffer_drop(buffer);
	}
	send_numbered(self->peer, 1, 8);
	ASSERT_DELIVERED(9);
}

FLOW_TEST(only_an_ordered_pull_holds_back_what_follows)
{
	struct amrdma_completion *pulled = new_completion(), *put = new_completion();
	struct amrdma_buffer *buffer;
	struct amrdma_locator word;

	START(variant->node, NULL, NULL);
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	buffer = random_buffer(self->me.ep, LARGE, 1);
	server_hold(&self->server, true);
	ASSERT_EQ(0,
		  amrdma_call_pull(self->peer, HASH_DATA, buffer, 0, LARGE,
				   BULK_OPTIONS(.flags = AMRDMA_UNORDERED, .completion = pulled)));
	ASSERT_EQ(0, amrdma_add(self->peer, &word, 0, 1, MEMORY_OPTIONS(.completion = put)));
	ASSERT_EQ(0, finish(put, self->me.ep));
	ASSERT_EQ(0, amrdma_call_pull(self->peer, HASH_DATA, buffer, 0, LARGE,
				      BULK_OPTIONS(.completion = pulled)));
	ASSERT_EQ(0, amrdma_add(self->peer, &word, 0, 1, MEMORY_OPTIONS(.completion = put)));
	send_numbered(self->peer, 1, 8);
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(put, self->me.ep, QUIET_MS));

	/* The rest needs no help from this process. */
	server_hold(&self->server, false);
	server_await(&self->server, &self->server.tally.calls, 1);
	ASSERT_EQ(2, self->server.tally.extra);
	ASSERT_EQ(0, finish(pulled, self->me.ep) ?: finish(put, self->me.ep));
}

FLOW_TEST(the_source_is_overwritten_as_soon_as_the_completion_ends)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_locator target;
	struct amrdma_buffer *buffer;
	uint64_t hash, before;
	char *data;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, LARGE, 3, AMRDMA_WRITE);
	buffer = random_buffer(self->me.ep, LARGE, 1);
	data = amrdma_buffer_data(buffer);
	for (int i = 0; i < 8; i++) {
		const struct amrdma_bulk_options *options = BULK_OPTIONS(.completion = done,
			.flags = i & 2 ? AMRDMA_UNORDERED : 0, .result = &hash, .result_size = 8);

		before = hash_bytes(data + 5, LARGE - 99);
		ASSERT_EQ(0, i & 1 ? amrdma_call_push(self->peer, HASH_DATA, &target, 7, buffer, 5,
						      LARGE - 99, options) :
				     amrdma_call_pull(self->peer, HASH_DATA, buffer, 5, LARGE - 99,
						      options));
		ASSERT_EQ(0, finish(done, self->me.ep));
		ASSERT_EQ(1, amrdma_buffer_is_sole(buffer));
		memset(data, i, LARGE);
		ASSERT_EQ(before, hash);
	}
}

FLOW_TEST(the_target_places_or_refuses_a_pull)
{
	struct amrdma_completion *done = new_completion();
	char *model = zeroed_pages(2 * LARGE);
	struct amrdma_locator target, part;
	const struct amrdma_bulk_options *to_part =
		BULK_OPTIONS(.completion = done, .args = &part, .args_size = sizeof(part));
	struct amrdma_buffer *buffer;

	START(variant->node, NULL, OPTIONS(.max_bulk_size = LARGE));
	target = expose(self->peer, 2 * LARGE, 0, 0);
	buffer = random_buffer(self->me.ep, LARGE + 11, 1);
	part = target;
	ASSERT_EQ(0, amrdma_locator_narrow(&part, 1001, LARGE + 500));
	ASSERT_EQ(0, amrdma_call_pull(self->peer, PLACED, buffer, 11, LARGE, to_part));
	ASSERT_EQ(0, finish(done, self->me.ep));

	part.length = 100;
	ASSERT_EQ(0, amrdma_call_pull(self->peer, PLACED, buffer, 0, 101, to_part));
	ASSERT_EQ(-ERANGE, finish(done, self->me.ep));
	part.region = 0;
	ASSERT_EQ(0, amrdma_call_pull(self->peer, PLACED, buffer, 0, 8, to_part));
	ASSERT_EQ(-EFAULT, finish(done, self->me.ep));
	ASSERT_EQ(0, amrdma_call_pull(self->peer, PLACED, buffer, 0, 8,
				      BULK_OPTIONS(.completion = done)));
	ASSERT_EQ(-EDOM, finish(done, self->me.ep));
	ASSERT_EQ(0, amrdma_call_pull(self->peer, HASH_DATA, buffer, 0, LARGE + 1, to_part));
	ASSERT_EQ(-EFBIG, finish(done, self->me.ep));
	ASSERT_EQ(-ERANGE, amrdma_call_pull(self->peer, HASH_DATA, buffer, 12, LARGE, NULL));
	ASSERT_EQ(-EMSGSIZE, amrdma_call_pull(self->peer, HASH_DATA, buffer, 0, 8,
					      BULK_OPTIONS(.args = model, .args_size = 257)));
	ASSERT_EQ(0, amrdma_call_pull(self->peer, UNKNOWN_ID, buffer, 0, 8, NULL));
	ASSERT_EQ(-ENOSYS, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(1, self->me.tally.errors);

	memcpy(model + 1001, (char *)amrdma_buffer_data(buffer) + 11, LARGE);
	ASSERT_EQ(hash_bytes(model, 2 * LARGE), remote_hash(self->peer, &target));
	ASSERT_EQ(1, server_tally(&self->server)->extra);
}

FLOW_TEST(a_kept_buffer_is_the_answer_straight_into_a_locator)
{
	const size_t sizes[] = { 0, 100, LARGE - 9 };
	struct amrdma_completion *done = new_completion();
	struct amrdma_buffer *buffer;
	struct amrdma_region *region;
	struct amrdma_locator into;
	struct amrdma_slice slice;
	size_t length;
	const struct amrdma_bulk_options *options = BULK_OPTIONS(.completion = done, .args = &slice,
		.args_size = sizeof(slice), .result_locator = &into, .result_length = &length);
	char *back = zeroed_pages(LARGE + 8), *data;

	START(variant->node, NULL, NULL);
	buffer = random_buffer(self->me.ep, LARGE, 1);
	data = amrdma_buffer_data(buffer);
	ASSERT_EQ(0, amrdma_call_pull(self->peer, KEEP, buffer, 0, LARGE, NULL));
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, back, LARGE + 8, AMRDMA_WRITE, &region));
	into = amrdma_region_locator(region);
	ASSERT_EQ(0, amrdma_locator_narrow(&into, 3, LARGE - 5));
	for (unsigned int i = 0; i < 3 * ARRAY_SIZE(sizes); i++) {
		slice = (struct amrdma_slice) { 9, sizes[i / 3] };
		memset(back, 0, LARGE);
		ASSERT_EQ(0, amrdma_call_pull(self->peer, GIVE + i % 3, NULL, 0, 0, options));
		ASSERT_EQ(0, finish(done, self->me.ep));
		ASSERT_EQ(slice.size, length);
		ASSERT_EQ(0, memcmp(back + 3, data + 9, length));
		ASSERT_EQ(0, back[2] | back[3 + length]);
	}

	slice = (struct amrdma_slice) { 0, LARGE };
	ASSERT_EQ(0, amrdma_call_pull(self->peer, GIVE, NULL, 0, 0, options));
	ASSERT_EQ(-EOVERFLOW, finish(done, self->me.ep));
	/* Without a locator it is copied. */
	ASSERT_EQ(0, amrdma_call_pull(self->peer, GIVE, NULL, 0, 0,
				      BULK_OPTIONS(.completion = done, .args = &slice,
						   .args_size = sizeof(slice), .result = back,
						   .result_size = LARGE)));
	ASSERT_EQ(0, finish(done, self->me.ep) ?: memcmp(back, data, LARGE));
	amrdma_region_free(region);
	slice.size = LARGE / 2;
	ASSERT_EQ(0, amrdma_call_pull(self->peer, GIVE, NULL, 0, 0, options));
	ASSERT_EQ(-ESTALE, finish(done, self->me.ep));
}

FLOW_TEST(pulls_beyond_the_receivers_total_wait)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_buffer *buffer;
	int64_t most;

	START(variant->node, NULL, OPTIONS(.max_bulk_total = 2 * LARGE, .workers = 8));
	buffer = random_buffer(self->me.ep, LARGE, 1);
	for (int i = 0; i < 8; i++)
		ASSERT_EQ(0, amrdma_call_pull(self->peer, HOLD, buffer, 0, LARGE,
					      BULK_OPTIONS(.flags = AMRDMA_UNORDERED,
							   .completion = done)));
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(done, self->me.ep, 3 * QUIET_MS));
	ASSERT_EQ(0, amrdma_buffer_is_sole(buffer));
	ASSERT_EQ(0, amrdma_call(self->peer, LET_GO, NULL, 0));
	ASSERT_EQ(0, finish(done, self->me.ep));
	ASSERT_EQ(8, amrdma_invoke(self->peer, PEAK, NULL, 0, &most, 8, PATIENCE_MS));
	ASSERT_LE(most, (int64_t)(2 * LARGE));
}

FLOW_TEST(a_cancelled_pull_frees_its_source_and_the_flow)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_buffer *buffer;

	START(variant->node, NULL, NULL);
	buffer = random_buffer(self->me.ep, LARGE, 1);
	server_hold(&self->server, true);
	ASSERT_EQ(0, amrdma_call_pull(self->peer, HASH_DATA, buffer, 0, LARGE,
				      BULK_OPTIONS(.completion = done)));
	send_numbered(self->peer, 2, 8);
	ASSERT_EQ(1, amrdma_cancel(self->me.ep, done));
	ASSERT_EQ(-ECANCELED, finish(done, self->me.ep));
	ASSERT_EQ(1, amrdma_buffer_is_sole(buffer));
	server_hold(&self->server, false);
	ASSERT_DELIVERED(2);
	ASSERT_EQ(0, self->server.tally.extra + self->me.tally.errors);
}

FLOW_TEST(pulls_fail_when_their_target_dies)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_buffer *buffer;
	int accepted = 0, err;

	START(variant->node, NULL, NULL);
	buffer = random_buffer(self->me.ep, LARGE, 1);
	server_hold(&self->server, true);
	while (!(err = amrdma_call_pull(self->peer, HASH_DATA, buffer, 0, LARGE,
					BULK_OPTIONS(.flags = AMRDMA_NONBLOCK,
						     .completion = done))))
		accepted++;
	ASSERT_TRUE(err == -EAGAIN && accepted > 100);
	process_signal(&self->server.process, SIGKILL);
	ASSERT_EQ(-ECOMM, finish(done, self->me.ep));
	ASSERT_EQ(1, amrdma_buffer_is_sole(buffer));
}

/* Each side's fetches must get past its own offers, of which there are more than fit. */
static void pull_both_ways(struct party *party, struct amrdma_peer *peer)
{
	const int64_t count = 200 + (int64_t)scaled(1200);
	struct amrdma_buffer *buffer = random_buffer(party->ep, 2 * KIB, 1);

	for (int64_t i = 0; i < count; i++)
		CHECK_OK(amrdma_call_pull(peer, HASH_DATA, buffer, 0, 2 * KIB,
					  BULK_OPTIONS(.flags = i % 8 ? AMRDMA_UNORDERED : 0)));
	CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	party_await(party, &party->tally.extra, count);
	CHECK(party->tally.extra == count && !party->tally.errors);
	CHECK_OK(amrdma_close(party->ep));
}

static void other_puller(void)
{
	struct party me;

	party_open(&me, NULL);
	owner_prepare(&me);
	pull_both_ways(&me, party_connect(&me, HERE, (int)role_hear()));
}

ROLE(other_puller);

FLOW_TEST(two_sides_pull_from_each_other)
{
	struct process other;

	party_open(&self->me, NULL);
	owner_prepare(&self->me);
	process_start(&other, variant->node, "other_puller");
	process_tell(&other, amrdma_port(self->me.ep));
	party_await(&self->me, &self->me.tally.arrived, 1);
	ASSERT_EQ(0, amrdma_keep(self->me.last_arrived));
	pull_both_ways(&self->me, self->me.last_arrived);
	ASSERT_EQ(0, process_wait(&other));
}

ONCE_TEST(a_pull_of_a_gibibyte)
{
	const size_t size = scaled(1024) * MIB;
	struct amrdma_buffer *buffer;
	size_t seen = 0;

	START(HERE, NULL, NULL);
	ASSERT_EQ(0, amrdma_buffer_alloc(self->me.ep, size, 0, &buffer));
	for (size_t i = 0; i < size; i += MIB)
		*(uint64_t *)((char *)amrdma_buffer_data(buffer) + i) = i + 1;
	ASSERT_EQ(0, amrdma_call_pull(self->peer, ENDS, buffer, 0, size,
				      BULK_OPTIONS(.result = &seen, .result_size = sizeof(seen))));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(size, seen);
	amrdma_buffer_drop(buffer);
}

TEST_HARNESS_MAIN
