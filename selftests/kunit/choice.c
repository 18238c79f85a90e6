// SPDX-License-Identifier: GPL-2.0
/* Choices that depend on adapters which no guest has: near and far, fast and slow, large pages. */
#include "fixture.h"
#include "lane/choice.h"

/*
 * Four ports on each node, on one subnet. Two are on each NUMA node, and the link is on the first.
 */
static struct amrdma_survey *flat_survey(struct kunit *test)
{
	struct amrdma_survey *survey = test_alloc(test, sizeof(*survey));
	u32 i;

	survey->own.count = 4;
	survey->others.count = 4;
	memset(survey->reach, AMRDMA_REACH_DIRECT, sizeof(survey->reach));
	for (i = 0; i < 4; i++) {
		survey->own.at[i] = (struct amrdma_interface) {
			.addr.ip = { [10] = 0xff, 0xff, 10, 0, 1, i },
			.id = i, .port = i, .numa_node = i / 2, .rate = 128,
		};
		survey->others.at[i] = (struct amrdma_wire_address) {
			.ip = { [10] = 0xff, 0xff, 10, 0, 2, i },
			.interface = cpu_to_le32(i),
		};
	}
	survey->home.path.own = survey->own.at[0].addr;
	memcpy(survey->home.path.other.ip, survey->others.at[0].ip, 16);
	survey->home.home = true;
	return survey;
}

/* Returns the two interfaces of each turn's rail as digits, until the rails repeat. */
static const char *rails_of(struct kunit *test, struct amrdma_survey *survey, int numa_node)
{
	char *text = test_alloc(test, 32), *end = text;
	struct amrdma_rail rail;
	u32 turn;

	for (turn = 0; turn < amrdma_choose_rail(survey, turn, numa_node, &rail); turn++)
		end += sprintf(end, "%u%u%s", rail.own, rail.other, rail.home ? "h " : " ");
	return text;
}

static void each_port_gets_a_rail_to_its_own_port(struct kunit *test)
{
	KUNIT_EXPECT_STREQ(test, rails_of(test, flat_survey(test), NUMA_NO_NODE), "00h 11 22 33 ");
}

static void near_ports_are_preferred(struct kunit *test)
{
	struct amrdma_survey *survey = flat_survey(test);

	KUNIT_EXPECT_STREQ(test, rails_of(test, survey, 0), "00h 11 ");
	KUNIT_EXPECT_STREQ(test, rails_of(test, survey, 1), "22 33 ");
	KUNIT_EXPECT_STREQ(test, rails_of(test, survey, 2), "00h 11 22 33 ");
	/* A near port that has no route is no use. */
	memset(survey->reach[2], AMRDMA_REACH_NONE, 2 * sizeof(survey->reach[2]));
	KUNIT_EXPECT_STREQ(test, rails_of(test, survey, 1), "00h 11 ");
}

static void slow_ports_and_vlans_get_no_rail(struct kunit *test)
{
	struct amrdma_survey *survey = flat_survey(test);

	survey->own.at[1].rate = 32;
	survey->own.at[2].port = 0;
	KUNIT_EXPECT_STREQ(test, rails_of(test, survey, NUMA_NO_NODE), "00h 31 ");
}

static void a_rail_avoids_gateways(struct kunit *test)
{
	struct amrdma_survey *survey = flat_survey(test);

	survey->own.count = 2;
	memset(survey->reach[1], AMRDMA_REACH_GATEWAY, 3);
	KUNIT_EXPECT_STREQ(test, rails_of(test, survey, NUMA_NO_NODE), "00h 13 ");
}

static void the_first_detours_share_neither_end(struct kunit *test)
{
	struct amrdma_survey *survey = flat_survey(test);
	struct amrdma_rail rail;
	unsigned long seen = 0;
	u32 turn;

	for (turn = 0; turn < 15; turn++) {
		KUNIT_ASSERT_EQ(test, amrdma_choose_detour(survey, turn, &rail), 15);
		KUNIT_EXPECT_EQ(test, rail.own && rail.other, turn < 9);
		seen |= BIT(4 * rail.own + rail.other);
	}
	KUNIT_EXPECT_EQ(test, seen, 0xfffe);
}

static void an_mr_has_pages_that_the_device_supports(struct kunit *test)
{
	const u64 irdma = SZ_4K | SZ_2M | SZ_1G;

	KUNIT_EXPECT_EQ(test, amrdma_rkeys_page_size(irdma, SZ_64K), SZ_4K);
	KUNIT_EXPECT_EQ(test, amrdma_rkeys_page_size(irdma, SZ_4K), SZ_4K);
	KUNIT_EXPECT_EQ(test, amrdma_rkeys_page_size(~0xfffULL, SZ_64K), SZ_64K);
	KUNIT_EXPECT_EQ(test, amrdma_rkeys_page_size(SZ_64K, SZ_4K), 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(each_port_gets_a_rail_to_its_own_port),
	KUNIT_CASE(near_ports_are_preferred),
	KUNIT_CASE(slow_ports_and_vlans_get_no_rail),
	KUNIT_CASE(a_rail_avoids_gateways),
	KUNIT_CASE(the_first_detours_share_neither_end),
	KUNIT_CASE(an_mr_has_pages_that_the_device_supports),
	{}
};

static struct kunit_suite suite = { .name = "amrdma_choice", .test_cases = cases };

kunit_test_suite(suite);
