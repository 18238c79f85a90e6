// SPDX-License-Identifier: GPL-2.0
/* Finding regions by address, against a search of them all. */
#include <kselftest_harness.h>

#include "library.h"

#define REGIONS	50000

static struct amrdma_region regions[REGIONS];
static char space[2 * REGIONS];

static bool region_has(const struct amrdma_region *region, const char *data, size_t size)
{
	return region->refs && region->data <= data && data + size <= region->data + region->size;
}

TEST(overlapping_regions_come_and_go)
{
	enum { COUNT = 100, RANGE = 1000 };
	struct amrdma_region *root = NULL, *found;

	for (int i = 0; i < 100000; i++) {
		struct amrdma_region *region = &regions[random() % COUNT];
		const char *data = space + random() % RANGE;
		size_t size = 1 + random() % 50;
		bool any = false;

		amr_index_remove(&root, region);
		*region = (struct amrdma_region) {
			.refs = random() % 2,
			.data = space + random() % RANGE / 8 * 8,
			.size = 1 + random() % (1 << random() % 9),
			.handle = random(),
		};
		if (region->refs)
			amr_index_add(&root, region);
		for (int j = 0; j < COUNT; j++)
			any |= region_has(&regions[j], data, size);
		found = amr_index_find(root, data, size);
		ASSERT_EQ(any, !!found);
		ASSERT_TRUE(!found || region_has(found, data, size));
	}
}

/* Addresses that only rise are what would make a plain tree a list. */
TEST(fifty_thousand_regions_are_few_steps_away)
{
	struct amrdma_region *root = NULL;

	for (size_t i = 0; i < REGIONS; i++) {
		regions[i] = (struct amrdma_region) { .data = space + 2 * i, .size = 2 };
		regions[i].handle = random();
		amr_index_add(&root, &regions[i]);
	}
	for (const struct amrdma_region *wanted = regions; wanted < regions + REGIONS; wanted++) {
		int steps = 0;

		ASSERT_EQ(wanted, amr_index_find(root, wanted->data + 1, 1));
		for (const struct amrdma_region *at = root; at != wanted; steps++)
			at = wanted < at ? at->place.left : at->place.right;
		ASSERT_GT(60, steps);
	}
}

TEST_HARNESS_MAIN
