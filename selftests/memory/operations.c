// SPDX-License-Identifier: GPL-2.0
/* Puts, gets and atomics: what they need of the target, and what a mistake costs. */
#include <poll.h>
#include <pthread.h>

#include "../lib/fabric.h"
#include "../lib/test.h"

#define LARGE	BY_RDMA

enum { COUNT_TOO = FIRST_OWNER_FREE_ID, STOP_COUNTING };

static struct {
	pthread_t thread;
	uint64_t *word;
	uint64_t added;
	bool stop;
} counter;

static void *count(void *unused)
{
	for (; !__atomic_load_n(&counter.stop, __ATOMIC_RELAXED); counter.added++)
		__atomic_add_fetch(counter.word, 1, __ATOMIC_RELAXED);
	return NULL;
}

static void count_too(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	counter.word = (uint64_t *)owner_memory(data);
	CHECK(!pthread_create(&counter.thread, NULL, count, NULL));
}

static void stop_counting(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	__atomic_store_n(&counter.stop, true, __ATOMIC_RELAXED);
	CHECK(!pthread_join(counter.thread, NULL));
	amrdma_reply(call, &counter.added, sizeof(counter.added));
}

void server_prepare(struct party *party)
{
	owner_prepare(party);
	CHECK_OK(amrdma_register(party->ep, COUNT_TOO, count_too, NULL));
	CHECK_OK(amrdma_register(party->ep, STOP_COUNTING, stop_counting, NULL));
}

FLOW_TEST(the_target_need_not_run)
{
	const size_t sizes[] = { 8, LARGE };
	struct amrdma_completion *done = new_completion();
	char *out = random_bytes(LARGE, 1), *back = zeroed_pages(LARGE);
	struct amrdma_locator target, word;
	uint64_t old = 0;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, LARGE, 0, ALL_RIGHTS);
	word = expose(self->peer, 8, 0, AMRDMA_ATOMIC);
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	process_signal(&self->server.process, SIGSTOP);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, sizes[i],
					MEMORY_OPTIONS(.completion = done, .signal = &word)));
		ASSERT_EQ(0, finish(done, self->me.ep));
		ASSERT_EQ(0, amrdma_get(self->peer, &target, 0, back, sizes[i], NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(0, memcmp(out, back, sizes[i]));
	}
	ASSERT_EQ(0, amrdma_signal(self->peer, &word, 5, NULL));
	ASSERT_EQ(0,
		  amrdma_swap(self->peer, &word, 0, 0, &old, MEMORY_OPTIONS(.completion = done)));
	ASSERT_EQ(0, finish(done, self->me.ep));
	ASSERT_EQ(7U, old);
}

FLOW_TEST(a_put_does_not_pass_a_call_that_has_no_room)
{
	struct amrdma_completion *reusable = new_completion(), *visible = new_completion();
	char *out = random_bytes(LARGE, 1), *back = zeroed_pages(LARGE);
	struct amrdma_locator target;
	struct amrdma_peer *other;

	START(variant->node, NULL, OPTIONS(.recv_size = SMALLEST));
	other = server_connect(&self->server, &self->me);
	target = expose(self->peer, LARGE, 0, ALL_RIGHTS);
	server_hold(&self->server, true);
	send_numbered(self->peer, 80, KIB);
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, 8,
				MEMORY_OPTIONS(.flags = AMRDMA_REUSABLE, .completion = reusable)));
	ASSERT_EQ(0, amrdma_completion_test(reusable));
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 8, out + 8, LARGE - 8,
				MEMORY_OPTIONS(.completion = visible)));
	ASSERT_EQ(-ETIMEDOUT, amrdma_completion_wait(visible, self->me.ep, QUIET_MS));

	/* Another flow's operations need no room in the ring. */
	ASSERT_EQ(0, amrdma_get(other, &target, 0, back, 64, NULL));
	ASSERT_EQ(0, amrdma_get(other, &target, 64, back + 64, LARGE - 64, NULL));
	ASSERT_EQ(0, amrdma_sync(other, PATIENCE_MS));
	ASSERT_EQ(hash_zeros(LARGE), hash_bytes(back, LARGE));

	server_hold(&self->server, false);
	ASSERT_EQ(hash_bytes(out, LARGE), remote_hash(self->peer, &target));
	ASSERT_EQ(0, finish(visible, self->me.ep));
	ASSERT_DELIVERED(80);
}

FLOW_TEST(atomics_batch_and_are_atomic_against_the_owners)
{
	const uint64_t adds = scaled(200000), unit = UINT64_C(1) << 40;
	struct amrdma_locator word;
	uint64_t its, total;
	int64_t packets;

	START(variant->node, NULL, NULL);
	word = expose(self->peer, 8, 8, ALL_RIGHTS);
	ASSERT_EQ(0,
		  amrdma_invoke(self->peer, COUNT_TOO, &word, sizeof(word), NULL, 0, PATIENCE_MS));
	packets = packets_sent();
	for (uint64_t i = 0; i < adds; i++)
		ASSERT_EQ(0, amrdma_add(self->peer, &word, 0, unit, NULL));
	ASSERT_EQ(8, amrdma_invoke(self->peer, STOP_COUNTING, NULL, 0, &its, 8, PATIENCE_MS));
	ASSERT_LT(packets_sent() - packets, (int64_t)adds / 4);
	ASSERT_EQ(0, amrdma_get(self->peer, &word, 0, &total, 8, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_GT(its, 0U);
	ASSERT_EQ(adds * unit + its, total);
}

/* More results than the target holds for one flow. */
FLOW_TEST(a_flood_of_small_gets_is_all_answered)
{
	const size_t gets = 500 + scaled(4000), size = AMRDMA_SMALL_MAX;
	char *out = random_bytes(gets + size, 3), *back = zeroed_pages(gets * size);
	struct amrdma_locator target;

	START(variant->node, OPTIONS(.pool_size = 16 * MIB), OPTIONS(.recv_size = 16 * MIB));
	target = expose(self->peer, gets + size, 0, ALL_RIGHTS);
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, gets + size, NULL));
	for (size_t i = 0; i < gets; i++)
		ASSERT_EQ(0, amrdma_get(self->peer, &target, i, back + i * size, size, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	for (size_t i = 0; i < gets; i++)
		ASSERT_EQ(0, memcmp(out + i, back + i * size, size));
}

/* Keeps numbered calls and puts going on the same link until the test says stop. */
static void neighbour(void)
{
	int node = (int)role_hear(), port = (int)role_hear();
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	char *out = random_bytes(2 * LARGE, 9);
	struct amrdma_locator target;
	struct amrdma_peer *peer;
	struct party me;
	int64_t rounds;

	party_open(&me, NULL);
	peer = party_connect(&me, node, port);
	target = expose(peer, 4 * KIB, 0, ALL_RIGHTS);
	role_tell(0);
	for (rounds = 0; !rounds || !poll(&input, 1, 20); rounds++) {
		send_numbered(peer, 10, 8);
		CHECK_OK(amrdma_put(peer, &target, 0, out + rounds % LARGE, 4 * KIB, NULL));
		CHECK(remote_hash(peer, &target) == hash_bytes(out + rounds % LARGE, 4 * KIB));
	}
	CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	CHECK_OK(amrdma_close(me.ep));
	role_tell(10 * rounds);
}

ROLE(neighbour);

/* Every form of access to @bad must end with @error. */
static void refuse_all(struct party *me, struct amrdma_peer *peer, const struct amrdma_locator *bad,
		       const struct amrdma_locator *word, int error)
{
	struct amrdma_buffer *buffer = random_buffer(me->ep, LARGE, 2);
	const uint64_t before = hash_bytes(amrdma_buffer_data(buffer), LARGE);
	struct amrdma_completion *done = new_completion();
	const struct amrdma_memory_options *with = MEMORY_OPTIONS(.completion = done);
	const size_t sizes[] = { 16, LARGE };
	uint64_t old = 42;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i], end = bad->length - size;

		CHECK(!amrdma_put_buffer(peer, bad, end, buffer, 0, size, with));
		CHECK(finish(done, me->ep) == error);
		CHECK(!amrdma_put_buffer(peer, bad, end, buffer, 0, size,
					 MEMORY_OPTIONS(.completion = done, .signal = word)));
		CHECK(finish(done, me->ep) == error);
		CHECK(!amrdma_get_buffer(peer, bad, end, buffer, 0, size, with));
		CHECK(finish(done, me->ep) == error);
		for (unsigned int flags = 0; flags <= AMRDMA_UNORDERED; flags += AMRDMA_UNORDERED) {
			CHECK(!amrdma_call_push(peer, HASH_DATA, bad, end, buffer, 0, size,
						BULK_OPTIONS(.flags = flags, .completion = done)));
			CHECK(finish(done, me->ep) == error);
		}
	}
	CHECK(!amrdma_fetch_add(peer, bad, bad->length - 8, 1, &old, with));
	CHECK(finish(done, me->ep) == error);
	CHECK(old == 42 && hash_bytes(amrdma_buffer_data(buffer), LARGE) == before);
	amrdma_buffer_drop(buffer);
}

FLOW_TEST(a_bad_locator_changes_nothing_and_hurts_nobody)
{
	struct amrdma_locator good, no_rights, stale, foreign, word, bad;
	struct amrdma_peer *elsewhere;
	struct process other;
	struct server second;

	START(variant->node, NULL, NULL);
	server_start(&second, variant->node, NULL);
	elsewhere = server_connect(&second, &self->me);
	good = expose(self->peer, 2 * LARGE, 0, ALL_RIGHTS);
	no_rights = expose(self->peer, LARGE, 0, 0);
	stale = expose(self->peer, LARGE, 0, ALL_RIGHTS);
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	foreign = expose(elsewhere, LARGE, 0, ALL_RIGHTS);
	unexpose(self->peer, &stale);
	process_start(&other, HERE, "neighbour");
	process_tell(&other, variant->node);
	process_tell(&other, second.port);
	process_hear(&other);

	refuse_all(&self->me, self->peer, &no_rights, &word, -EACCES);
	refuse_all(&self->me, self->peer, &stale, &word, -ESTALE);
	refuse_all(&self->me, self->peer, &foreign, &word, -ESTALE);
	bad = good;
	bad.region ^= 1;
	refuse_all(&self->me, self->peer, &bad, &word, -ESTALE);
	bad = good;
	bad.length += 8;
	refuse_all(&self->me, self->peer, &bad, &word, -ERANGE);
	bad.offset = UINT64_MAX - bad.length;
	refuse_all(&self->me, self->peer, &bad, &word, -ERANGE);

	ASSERT_EQ(hash_zeros(2 * LARGE), remote_hash(self->peer, &good));
	ASSERT_EQ(hash_zeros(LARGE), remote_hash(self->peer, &no_rights));
	ASSERT_EQ(hash_zeros(LARGE), remote_hash(self->peer, &stale));
	ASSERT_EQ(hash_zeros(LARGE), remote_hash(elsewhere, &foreign));
	ASSERT_EQ(hash_zeros(8), remote_hash(self->peer, &word));
	ASSERT_EQ(0, server_tally(&self->server)->extra);
	ASSERT_EQ(0, self->me.tally.errors);
	process_tell(&other, 0);
	bad.length = process_hear(&other);
	ASSERT_EQ((int64_t)bad.length, server_tally(&second)->calls);
	ASSERT_EQ(0, second.tally.wrong + second.tally.failed);
}

FLOW_TEST(each_right_is_separate_and_errors_reach_on_error)
{
	struct amrdma_locator readable, writable, shifted;
	char *out = random_bytes(LARGE, 1);

	START(variant->node, NULL, NULL);
	readable = expose(self->peer, LARGE, 0, AMRDMA_READ);
	writable = expose(self->peer, LARGE, 0, AMRDMA_WRITE);
	shifted = expose(self->peer, 16, 4, AMRDMA_ATOMIC);
	ASSERT_EQ(-ERANGE, amrdma_put(self->peer, &writable, LARGE - 7, out, 8, NULL));
	ASSERT_EQ(-ERANGE, amrdma_get(self->peer, &readable, UINT64_MAX, out, 8, NULL));
	ASSERT_EQ(-EFAULT, amrdma_get(self->peer, &readable, 0, (void *)8, LARGE, NULL));
	ASSERT_EQ(-EINVAL, amrdma_put(self->peer, NULL, 0, out, 8, NULL));

	ASSERT_EQ(0, amrdma_put(self->peer, &readable, 0, out, 8, NULL));
	ASSERT_EQ(0, amrdma_put(self->peer, &readable, 0, out, LARGE, NULL));
	ASSERT_EQ(0, amrdma_get(self->peer, &writable, 0, out, 8, NULL));
	ASSERT_EQ(0, amrdma_get(self->peer, &writable, 0, out, LARGE, NULL));
	ASSERT_EQ(0, amrdma_add(self->peer, &writable, 0, 1, NULL));
	/* A good put with a bad semaphore is refused whole. */
	ASSERT_EQ(0, amrdma_put(self->peer, &writable, 0, out, 8,
				MEMORY_OPTIONS(.signal = &readable)));
	ASSERT_EQ(0, amrdma_put(self->peer, &writable, 0, out, LARGE,
				MEMORY_OPTIONS(.signal = &readable)));
	ASSERT_EQ(-EACCES, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(7, self->me.tally.errors);
	ASSERT_EQ(1, self->me.tally.not_run);
	ASSERT_SAYS(amrdma_strerror(-EACCES), "with that right");
	ASSERT_EQ(hash_zeros(LARGE), remote_hash(self->peer, &writable));

	ASSERT_EQ(0, amrdma_add(self->peer, &shifted, 0, 1, NULL));
	ASSERT_EQ(-EINVAL, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_add(self->peer, &shifted, 4, 1, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
}

/* With no flush and no wait, as in an event loop. */
FLOW_TEST(a_completion_ends_under_bare_polling)
{
	struct amrdma_completion *done = new_completion();
	struct pollfd input = { .events = POLLIN };
	struct amrdma_locator word;
	uint64_t old[3];

	START(variant->node, OPTIONS(.deadline_us = NEVER_US), NULL);
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, amrdma_fetch_add(self->peer, &word, 0, 10, &old[i],
					      MEMORY_OPTIONS(.completion = done)));
	input.fd = amrdma_fd(self->me.ep);
	while (amrdma_completion_test(done) == -EINPROGRESS) {
		ASSERT_EQ(1, poll(&input, 1, NEVER_US / 2000));
		ASSERT_EQ(0, amrdma_poll(self->me.ep, 0, 0));
	}
	ASSERT_EQ(20U, old[2]);
}

/* The word is the last of its region, and its neighbour shares its 64 bits. */
FLOW_TEST(atomics_on_32_bits_wrap_and_leave_their_neighbours_alone)
{
	const struct amrdma_memory_options *narrow = MEMORY_OPTIONS(.flags = AMRDMA_32_BIT);
	const uint32_t wanted[3] = { 7, 0, 9 };
	struct amrdma_locator words;
	uint64_t old[5];

	START(variant->node, NULL, NULL);
	words = expose(self->peer, sizeof(wanted), 0, ALL_RIGHTS);
	ASSERT_EQ(0, amrdma_swap(self->peer, &words, 0, UINT64_MAX, &old[0], narrow));
	ASSERT_EQ(0, amrdma_fetch_add(self->peer, &words, 0, 5, &old[1], narrow));
	ASSERT_EQ(0, amrdma_compare_swap(self->peer, &words, 0, 3, 6, &old[2], narrow));
	ASSERT_EQ(0, amrdma_compare_swap(self->peer, &words, 0, 4, 7, &old[3], narrow));
	ASSERT_EQ(0, amrdma_add(self->peer, &words, 8, 9, narrow));
	ASSERT_EQ(0, amrdma_fetch_add(self->peer, &words, 4, 0, &old[4], narrow));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, memcmp(old, (uint64_t[]) { 0, UINT32_MAX, 4, 4, 0 }, sizeof(old)));
	ASSERT_EQ(0, amrdma_add(self->peer, &words, 2, 1, narrow));
	ASSERT_EQ(-EINVAL, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_SAYS(amrdma_strerror(-EINVAL), "misaligned");
	ASSERT_EQ(-EINVAL, amrdma_add(self->peer, NULL, 0, 1, narrow));
	ASSERT_FALSE(strstr(amrdma_strerror(-EINVAL), "misaligned"));
	words.length += 4;
	ASSERT_EQ(0, amrdma_add(self->peer, &words, 12, 1, narrow));
	ASSERT_EQ(-ERANGE, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_SAYS(amrdma_strerror(-ERANGE), "AMRDMA_BY_ADDRESS");
	words.length -= 4;
	ASSERT_EQ(-EOPNOTSUPP, amrdma_get(self->peer, &words, 0, old, 4, narrow));
	ASSERT_EQ(hash_bytes(wanted, sizeof(wanted)), remote_hash(self->peer, &words));
}

/* Keeps 1 for success, or the error. */
static void note_done(struct amrdma_peer *peer, int error, void *arg)
{
	CHECK(!*(int *)arg);
	CHECK(error != -ERANGE || strstr(amrdma_strerror(error), "beyond the region"));
	*(int *)arg = error ?: 1;
}

FLOW_TEST(a_callback_hears_of_each_operation_once)
{
	const size_t sizes[] = { 8, 5000, LARGE };
	char *out = random_bytes(LARGE, 1), *back = zeroed_pages(LARGE);
	struct amrdma_locator target, stale;
	int refused = 0;

	START(variant->node, NULL, NULL);
	stale = expose(self->peer, LARGE, 0, ALL_RIGHTS);
	target = expose(self->peer, LARGE, 0, ALL_RIGHTS);
	unexpose(self->peer, &stale);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		int done[3] = {};

		ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, sizes[i],
					MEMORY_OPTIONS(.on_done = note_done, .arg = &done[0])));
		ASSERT_EQ(0, amrdma_put(self->peer, &stale, 0, out, sizes[i],
					MEMORY_OPTIONS(.on_done = note_done, .arg = &done[1])));
		ASSERT_EQ(0, amrdma_get(self->peer, &target, 0, back, sizes[i],
					MEMORY_OPTIONS(.on_done = note_done, .arg = &done[2])));
		while (!done[0] || !done[1] || !done[2])
			CHECK_OK(amrdma_wait(self->me.ep, PATIENCE_MS));
		ASSERT_TRUE(done[0] == 1 && done[1] == -ESTALE && done[2] == 1);
		ASSERT_EQ(0, memcmp(out, back, sizes[i]));
	}
	target.offset = LARGE;
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, 8,
				MEMORY_OPTIONS(.on_done = note_done, .arg = &refused)));
	while (!refused)
		CHECK_OK(amrdma_wait(self->me.ep, PATIENCE_MS));
	ASSERT_EQ(-ERANGE, refused);
	ASSERT_EQ(0, self->me.tally.errors);
}

/* Both ends of each operation are such regions, and neither starts with a page. */
FLOW_TEST(a_region_by_address_takes_addresses_and_no_offsets)
{
	const size_t sizes[] = { 8, 5000, LARGE };
	char *here = (char *)random_bytes(2 * LARGE + 24, 1) + 24;
	struct amrdma_region *local;
	struct amrdma_locator there, all;

	START(variant->node, NULL, NULL);
	there = expose(self->peer, LARGE + 8, 104, ALL_RIGHTS | AMRDMA_BY_ADDRESS);
	ASSERT_EQ(104U, there.offset % 4096);
	all = (struct amrdma_locator) { .region = there.region, .length = UINT64_MAX };
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, here, 2 * LARGE, AMRDMA_BY_ADDRESS,
					    &local));
	ASSERT_EQ((uintptr_t)here, amrdma_region_locator(local).offset);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const uint64_t outside[] = {
			0, there.offset - 1, there.offset + LARGE + 9 - sizes[i],
		};

		ASSERT_EQ(0, amrdma_put(self->peer, &all, there.offset + 8, here, sizes[i],
					MEMORY_OPTIONS(.signal = &there)));
		ASSERT_EQ(0, amrdma_get(self->peer, &there, 8, here + LARGE, sizes[i], NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(0, memcmp(here, here + LARGE, sizes[i]));
		for (size_t j = 0; j < ARRAY_SIZE(outside); j++) {
			ASSERT_EQ(0, amrdma_put(self->peer, &all, outside[j], here, sizes[i],
						NULL));
			ASSERT_EQ(-ERANGE, amrdma_sync(self->peer, PATIENCE_MS));
		}
	}
	memcpy(here + LARGE - 8, &(uint64_t) { ARRAY_SIZE(sizes) }, 8);
	/* The server finds its memory by offsets. */
	there.offset = 0;
	ASSERT_EQ(hash_bytes(here + LARGE - 8, LARGE + 8), remote_hash(self->peer, &there));
	amrdma_region_free(local);
}

TEST_HARNESS_MAIN
