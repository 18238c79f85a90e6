// SPDX-License-Identifier: GPL-2.0
/* How the module divides a DATA message into runs, of which it acts only on sound operations. */
#include <kselftest_harness.h>

#include "flow/runs.h"

#define CALLS	(AMRDMA_TAG(7, 8) | 0x4000)
#define ADDS	AMRDMA_TAG(AMRDMA_OP_ADD, sizeof(struct amrdma_operation) + 8)

static __le64 body[32];

static struct amrdma_run first_run(u32 tag, u32 start, u32 end)
{
	struct amrdma_run run = {};

	body[0] = htole64(AMRDMA_RUN(tag, start, end));
	amrdma_run_parse(&run, body, body + ARRAY_SIZE(body));
	return run;
}

static bool rest_is_opaque(u32 tag, u32 start, u32 end)
{
	struct amrdma_run run = first_run(tag, start, end);

	return run.kind == AMRDMA_RUN_OPAQUE && run.size == sizeof(body);
}

TEST(runs_follow_each_other_to_the_end)
{
	static const struct amrdma_run expected[] = {
		{ body, 24, CALLS, AMRDMA_RUN_OPAQUE },
		{ body + 3, 56, ADDS, AMRDMA_RUN_OPERATIONS },
		{ body + 10, 176, AMRDMA_TAG_SKIP, AMRDMA_RUN_SKIPPED },
	};
	const void *pos = body, *end = body + ARRAY_SIZE(body);
	struct amrdma_run run;

	body[0] = htole64(AMRDMA_RUN(CALLS, 0, 24));
	body[3] = htole64(AMRDMA_RUN(ADDS, 24, 80));
	body[10] = htole64(AMRDMA_RUN(AMRDMA_TAG_SKIP, 80, 256));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++, pos += run.size) {
		ASSERT_TRUE(amrdma_run_parse(&run, pos, end));
		EXPECT_EQ(expected[i].start, run.start);
		EXPECT_EQ(expected[i].tag, run.tag);
		EXPECT_EQ(expected[i].kind, run.kind);
		ASSERT_EQ(expected[i].size, run.size);
	}
	EXPECT_FALSE(amrdma_run_parse(&run, pos, end));
}

/* A header gives offsets in the sender's slot, and a message may start anywhere in that. */
TEST(only_the_difference_of_the_offsets_counts)
{
	EXPECT_EQ(32, first_run(ADDS, 4000, 4032).size);
}

TEST(either_opaque_bit_hides_a_run)
{
	EXPECT_EQ(AMRDMA_RUN_OPAQUE, first_run(ADDS | 0x4000, 0, 32).kind);
	EXPECT_EQ(AMRDMA_RUN_OPAQUE, first_run(ADDS | 0x8000, 0, 32).kind);
	EXPECT_EQ(32, first_run(ADDS | 0x8000, 0, 32).size);
}

TEST(an_impossible_length_makes_the_rest_opaque)
{
	EXPECT_TRUE(rest_is_opaque(ADDS, 0, 0));
	EXPECT_TRUE(rest_is_opaque(ADDS, 0, AMRDMA_RUN_HEADER));
	EXPECT_TRUE(rest_is_opaque(ADDS, 64, 32));
	EXPECT_TRUE(rest_is_opaque(CALLS, 0, 28));
	EXPECT_TRUE(rest_is_opaque(AMRDMA_TAG_SKIP, 0, sizeof(body) + 8));
}

TEST(operations_are_whole_and_have_their_headers)
{
	const u32 header = sizeof(struct amrdma_operation);

	EXPECT_EQ(AMRDMA_RUN_OPERATIONS, first_run(AMRDMA_TAG(AMRDMA_OP_PUT, header), 0, 24).kind);
	EXPECT_TRUE(rest_is_opaque(AMRDMA_TAG(AMRDMA_OP_PUT, header - 1), 0, 24));
	EXPECT_TRUE(rest_is_opaque(AMRDMA_TAG(AMRDMA_OP_PUT, 0), 0, 24));
	EXPECT_TRUE(rest_is_opaque(ADDS, 0, 48));
	/* Each is padded to 8 bytes. */
	EXPECT_EQ(56, first_run(AMRDMA_TAG(AMRDMA_OP_PUT, header + 1), 0, 56).size);
}

TEST_HARNESS_MAIN
