// SPDX-License-Identifier: GPL-2.0
/* The checks that stand between a peer's offsets and a region's pinned pages. */
#include <linux/random.h>

#include "fixture.h"

#define ALL_RIGHTS	(AMRDMA_REGION_READ | AMRDMA_REGION_WRITE | AMRDMA_REGION_ATOMIC)
#define LENGTH		1000

static void a_range_must_lie_within_the_region(struct kunit *test)
{
	static const struct {
		u64 offset, length;
		enum amrdma_status status;
	} rows[] = {
		{ 0, LENGTH, AMRDMA_STATUS_OK },
		{ LENGTH - 1, 1, AMRDMA_STATUS_OK },
		{ LENGTH, 0, AMRDMA_STATUS_OK },
		{ 0, LENGTH + 1, AMRDMA_STATUS_RANGE },
		{ 1, LENGTH, AMRDMA_STATUS_RANGE },
		{ LENGTH, 1, AMRDMA_STATUS_RANGE },
		{ LENGTH + 1, 0, AMRDMA_STATUS_RANGE },
		/* These would pass if they were cut to 32 bits, or added. */
		{ SZ_4G, 1, AMRDMA_STATUS_RANGE },
		{ 0, SZ_4G, AMRDMA_STATUS_RANGE },
		{ U64_MAX, 1, AMRDMA_STATUS_RANGE },
		{ 1, U64_MAX, AMRDMA_STATUS_RANGE },
		{ BIT_ULL(63), BIT_ULL(63), AMRDMA_STATUS_RANGE },
	};
	struct amrdma_region *region = test_region(test, 0, LENGTH, ALL_RIGHTS);
	enum amrdma_status status;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		status = amrdma_region_check(region, ALL_RIGHTS, rows[i].offset, rows[i].length);
		KUNIT_EXPECT_EQ_MSG(test, status, rows[i].status, "row %d", i);
	}
}

static void a_missing_region_is_stale(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, amrdma_region_check(NULL, 0, 0, 0), AMRDMA_STATUS_STALE);
	KUNIT_EXPECT_EQ(test, amrdma_region_check_word(NULL, 0), AMRDMA_STATUS_STALE);
}

static void every_right_that_is_needed_must_be_given(struct kunit *test)
{
	struct amrdma_region *region;
	u32 given, needed;

	for (given = 0; given <= ALL_RIGHTS; given++) {
		region = test_region(test, 0, LENGTH, given);
		for (needed = 0; needed <= ALL_RIGHTS; needed++)
			KUNIT_EXPECT_EQ_MSG(test, amrdma_region_check(region, needed, 0, 1),
					    needed & ~given ? AMRDMA_STATUS_DENIED : 0,
					    "%#x given, %#x needed", given, needed);
		KUNIT_EXPECT_EQ(test, amrdma_region_check_word(region, 0),
				given & AMRDMA_REGION_ATOMIC ? 0 : AMRDMA_STATUS_DENIED);
	}
}

static void its_own_process_may_write_all_but_a_constant_region(struct kunit *test)
{
	struct amrdma_region *constant = test_region(test, 0, LENGTH, AMRDMA_REGION_CONSTANT);
	struct amrdma_region *plain = test_region(test, 0, LENGTH, 0);

	KUNIT_EXPECT_EQ(test, amrdma_region_check(plain, AMRDMA_REGION_WRITABLE, 0, 1), 0);
	KUNIT_EXPECT_EQ(test, amrdma_region_check(constant, AMRDMA_REGION_WRITABLE, 0, 1),
			AMRDMA_STATUS_DENIED);
}

static void a_word_is_aligned_by_its_address(struct kunit *test)
{
	struct amrdma_region *region = test_region(test, 3, 28, AMRDMA_REGION_ATOMIC);
	u32 offset;

	for (offset = 0; offset <= 20; offset++)
		KUNIT_EXPECT_EQ_MSG(test, amrdma_region_check_word(region, offset),
				    offset % 8 == 5 ? 0 : AMRDMA_STATUS_INVALID, "at %u", offset);
	/* Both are aligned. The first lacks its last byte, and the second is before the start. */
	KUNIT_EXPECT_EQ(test, amrdma_region_check_word(region, 21), AMRDMA_STATUS_RANGE);
	KUNIT_EXPECT_EQ(test, amrdma_region_check_word(region, U64_MAX - 2), AMRDMA_STATUS_RANGE);
}

static void bad_registrations_are_refused(struct kunit *test)
{
	static const struct {
		u32 flags;
		u64 addr, length;
		int err;
	} rows[] = {
		{ AMRDMA_REGION_WRITABLE, SZ_1M, 1, -EOPNOTSUPP },
		{ AMRDMA_REGION_CONSTANT | AMRDMA_REGION_WRITE, SZ_1M, 1, -EINVAL },
		{ AMRDMA_REGION_CONSTANT | AMRDMA_REGION_ATOMIC, SZ_1M, 1, -EINVAL },
		{ 0, SZ_1M, 0, -EINVAL },
		{ 0, SZ_1M, AMRDMA_REGION_MAX + 1, -EINVAL },
		{ 0, U64_MAX, 1, -EFAULT },
		{ 0, U64_MAX - SZ_1M, SZ_2M, -EFAULT },
	};
	struct amrdma_user *user = test_region(test, 0, 1, 0)->user;
	struct amrdma_cmd_register cmd = {};
	int i, err;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		cmd.flags = rows[i].flags;
		cmd.addr = rows[i].addr;
		cmd.length = rows[i].length;
		test_process_enter();
		err = PTR_ERR_OR_ZERO(amrdma_region_pin(&cmd, user));
		test_process_leave();
		KUNIT_EXPECT_EQ_MSG(test, err, rows[i].err, "row %d", i);
	}
}

static void a_copy_across_pages_touches_only_its_range(struct kunit *test)
{
	const u32 size = 3 * PAGE_SIZE, length = 2 * PAGE_SIZE + 1;
	struct amrdma_range from = { test_region(test, 5, size, 0), 11, length };
	struct amrdma_range to = { test_region(test, PAGE_SIZE - 9, size, 0), 2, length };
	u8 *data = test_alloc(test, size), *copy = test_alloc(test, size);

	get_random_bytes(data, size);
	amrdma_region_write(from.region, 0, data, size);
	amrdma_range_copy(&to, &from);
	amrdma_region_read(to.region, 0, copy, size);
	KUNIT_EXPECT_NULL(test, memchr_inv(copy, 0, 2));
	KUNIT_EXPECT_EQ(test, memcmp(copy + 2, data + 11, length), 0);
	KUNIT_EXPECT_NULL(test, memchr_inv(copy + 2 + length, 0, size - 2 - length));
}

static struct kunit_case region_cases[] = {
	KUNIT_CASE(a_range_must_lie_within_the_region),
	KUNIT_CASE(a_missing_region_is_stale),
	KUNIT_CASE(every_right_that_is_needed_must_be_given),
	KUNIT_CASE(its_own_process_may_write_all_but_a_constant_region),
	KUNIT_CASE(a_word_is_aligned_by_its_address),
	KUNIT_CASE(bad_registrations_are_refused),
	KUNIT_CASE(a_copy_across_pages_touches_only_its_range),
	{}
};

static struct kunit_suite region_suite = {
	.name = "amrdma_region",
	.suite_init = test_process_init,
	.test_cases = region_cases,
};

kunit_test_suite(region_suite);
