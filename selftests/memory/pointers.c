// SPDX-License-Identifier: GPL-2.0
/* Whatever a pointer names at the time of the call is what moves, and no more is pinned. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "../lib/test.h"

#define SIZE	(256 * KIB)
/* More than would fit a memlock limit of 8 MiB with a page each. */
#define PULLS_MAX	2500
#define PULLS	(short_run() ? 200 : PULLS_MAX)

enum { KEEP = FIRST_OWNER_FREE_ID, CHECK_KEPT };

static struct amrdma_buffer *kept[PULLS_MAX];

static void keep(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	CHECK_OK(amrdma_call_buffer(call, &kept[((struct party *)party)->tally.extra++]));
}

/* Replies with how much is pinned. Each buffer is its own, though it shares a page. */
static void check_kept(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	int64_t pinned_kib = read_number("/proc/self/status", "VmPin:");
	struct amrdma_buffer *tail;
	void *memory;

	for (int i = 0; i < PULLS; i++) {
		CHECK_OK(amrdma_buffer_split_off(kept[i], 8, &tail));
		amrdma_buffer_drop(tail);
		CHECK_OK(amrdma_buffer_reset(kept[i]));
		CHECK(amrdma_buffer_size(kept[i]) == 100);
		CHECK(is_numbered(amrdma_buffer_data(kept[i]), 100, i));
		CHECK(amrdma_buffer_reclaim(kept[i], &memory, &size) == -EOPNOTSUPP);
		amrdma_buffer_drop(kept[i]);
	}
	amrdma_reply(call, &pinned_kib, sizeof(pinned_kib));
}

void server_prepare(struct party *party)
{
	owner_prepare(party);
	CHECK_OK(amrdma_register(party->ep, KEEP, keep, party));
	CHECK_OK(amrdma_register(party->ep, CHECK_KEPT, check_kept, NULL));
}

static void map_again(char *memory, size_t size)
{
	CHECK(mmap(memory, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		   -1, 0) == memory);
}

/* In the last round only one page is new, and lies beyond the first batch that is compared. */
FLOW_TEST(memory_that_was_mapped_again_moves_with_its_new_bytes)
{
	const size_t sizes[] = { 1536, 2 * KIB, 100 * KIB, SIZE, 2 * SIZE };
	char *memory = zeroed_pages(2 * SIZE);
	struct amrdma_region *region;
	struct amrdma_locator there;

	START(variant->node, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i], same = size == 2 * SIZE ? size - 4 * KIB : 0;

		there = expose(self->peer, size, 0, ALL_RIGHTS);
		ASSERT_EQ(0, amrdma_region_register(self->me.ep, memory, 2 * SIZE,
						    i % 2 ? AMRDMA_WRITE : 0, &region));
		map_again(memory + same, 2 * SIZE - same);
		fill_numbered(memory, size, i);
		ASSERT_EQ(0, amrdma_put(self->peer, &there, 0, memory, size, NULL));
		ASSERT_EQ(hash_bytes(memory, size), remote_hash(self->peer, &there));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));

		memset(memory, 0, size);
		ASSERT_EQ(0, amrdma_get(self->peer, &there, 0, memory, size, NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_TRUE(is_numbered(memory, size, i));
		amrdma_region_free(region);
	}
}

ONCE_TEST(memory_that_is_gone_or_read_only_is_refused)
{
	char *memory = zeroed_pages(SIZE);
	struct amrdma_region *region;
	struct amrdma_locator there;

	START(HERE, NULL, NULL);
	there = expose(self->peer, SIZE, 0, ALL_RIGHTS);
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, memory, SIZE, 0, &region));
	ASSERT_EQ(0, mprotect(memory, SIZE, PROT_READ));
	ASSERT_EQ(0, amrdma_get(self->peer, &there, 0, memory, SIZE, NULL));
	ASSERT_EQ(-EFAULT, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, mprotect(memory, SIZE, PROT_NONE));
	ASSERT_EQ(0, amrdma_put(self->peer, &there, 0, memory, SIZE, NULL));
	ASSERT_EQ(-EFAULT, amrdma_sync(self->peer, PATIENCE_MS));
	amrdma_region_free(region);
}

ONCE_TEST(memory_that_is_still_in_its_region_is_not_pinned_again)
{
	char *memory = random_bytes(SIZE, 1);
	struct amrdma_region *whole, *inner;
	struct amrdma_locator there;

	START(HERE, NULL, NULL);
	there = expose(self->peer, SIZE, 0, ALL_RIGHTS);
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, memory, SIZE, 0, &whole));
	ASSERT_EQ(0, amrdma_region_register(self->me.ep, memory + 8, 8, 0, &inner));
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) {}));
	/* Root has no limit. */
	if (!geteuid())
		ASSERT_EQ(0, seteuid(2001));
	ASSERT_EQ(0, amrdma_put(self->peer, &there, 0, memory + 16, SIZE - 16, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	amrdma_region_free(inner);
	amrdma_region_free(whole);
	ASSERT_EQ(-EDQUOT, amrdma_put(self->peer, &there, 0, memory, SIZE, NULL));
	ASSERT_EQ(0, seteuid(getuid()));
}

ONCE_TEST(an_allocated_region_ends_at_its_size)
{
	struct amrdma_region *region;
	struct amrdma_locator wide;

	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	/* This one goes to the pool. */
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 300, AMRDMA_WRITE, &region));
	amrdma_region_free(region);
	ASSERT_EQ(0, amrdma_region_alloc(self->me.ep, 100, AMRDMA_WRITE, &region));
	wide = amrdma_region_locator(region);
	wide.length = 4096;
	ASSERT_EQ(0, amrdma_put(self->peer, &wide, 200, "x", 1, NULL));
	ASSERT_EQ(-ERANGE, amrdma_sync(self->peer, PATIENCE_MS));
	amrdma_region_free(region);
}

FLOW_TEST(small_pulls_that_are_kept_share_pages)
{
	struct amrdma_buffer *buffer;
	int64_t pinned_kib;

	START(variant->node, NULL, NULL);
	ASSERT_EQ(0, amrdma_buffer_alloc(self->me.ep, 104UL * PULLS, 0, &buffer));
	for (size_t i = 0; i < (size_t)PULLS; i++) {
		fill_numbered((char *)amrdma_buffer_data(buffer) + 104 * i, 100, i);
		ASSERT_EQ(0, amrdma_call_pull(self->peer, KEEP, buffer, 104 * i, 100, NULL));
	}
	ASSERT_EQ(8, amrdma_invoke(self->peer, CHECK_KEPT, NULL, 0, &pinned_kib, 8, PATIENCE_MS));
	ASSERT_GT(PULLS / 5, pinned_kib);
	amrdma_buffer_drop(buffer);
}

/* Valgrind cannot run a program that has a sanitizer. */
#ifndef __SANITIZE_ADDRESS__
ONCE_TEST(valgrind_reports_nothing)
{
	ASSERT_EXITS(0, shell(HERE, "valgrind --error-exitcode=9 --read-inline-info=no '%s'",
			      built("selftests/programs/fresh-memory")));
	ASSERT_SAYS(shell_output, "0 errors");
	ASSERT_EQ(0, count_of("unhandled")) TH_LOG("%s", shell_output);
}
#endif

TEST_HARNESS_MAIN
