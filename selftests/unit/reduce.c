// SPDX-License-Identifier: GPL-2.0
/* Combining two ranks' values, for each type and operation. */
#include <kselftest_harness.h>
#include <math.h>

#include "library.h"

static uint64_t reduce_bits(uint64_t a, uint64_t b, enum amrdma_type type, enum amrdma_op op)
{
	uint64_t into = htole64(a), from = htole64(b);

	amr_reduce(&into, &from, 1, type, op);
	return le64toh(into);
}

static int64_t reduce_signed(int64_t a, int64_t b, enum amrdma_op op)
{
	return (int64_t)reduce_bits(a, b, AMRDMA_INT64, op);
}

static double reduce_doubles(double a, double b, enum amrdma_op op)
{
	union { double real; uint64_t bits; } x = { a }, y = { b };

	x.bits = reduce_bits(x.bits, y.bits, AMRDMA_DOUBLE, op);
	return x.real;
}

TEST(integer_sums_wrap)
{
	EXPECT_EQ(-2, reduce_signed(5, -7, AMRDMA_SUM));
	EXPECT_EQ(INT64_MIN, reduce_signed(INT64_MAX, 1, AMRDMA_SUM));
	EXPECT_EQ(1, reduce_bits(UINT64_MAX, 2, AMRDMA_UINT64, AMRDMA_SUM));
}

TEST(the_type_decides_the_order)
{
	EXPECT_EQ(-1, reduce_signed(-1, 1, AMRDMA_MIN));
	EXPECT_EQ(-1, reduce_signed(1, -1, AMRDMA_MIN));
	EXPECT_EQ(1, reduce_signed(-1, 1, AMRDMA_MAX));
	EXPECT_EQ(1, reduce_signed(1, -1, AMRDMA_MAX));
	EXPECT_EQ(1, reduce_bits(UINT64_MAX, 1, AMRDMA_UINT64, AMRDMA_MIN));
	EXPECT_EQ(UINT64_MAX, reduce_bits(1, UINT64_MAX, AMRDMA_UINT64, AMRDMA_MAX));
	/* As integers, the bits of negative doubles are in the opposite order. */
	EXPECT_TRUE(reduce_doubles(-1, -2, AMRDMA_MIN) == -2);
	EXPECT_TRUE(reduce_doubles(-2, -1, AMRDMA_MAX) == -1);
}

TEST(doubles_add_as_doubles)
{
	EXPECT_TRUE(reduce_doubles(0.5, -2.25, AMRDMA_SUM) == -1.75);
	EXPECT_TRUE(reduce_doubles(INFINITY, -1, AMRDMA_SUM) == INFINITY);
}

TEST(a_nan_wins_from_either_side)
{
	static const enum amrdma_op ops[] = { AMRDMA_SUM, AMRDMA_MIN, AMRDMA_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
		EXPECT_TRUE(isnan(reduce_doubles(NAN, 1, ops[i])));
		EXPECT_TRUE(isnan(reduce_doubles(1, NAN, ops[i])));
	}
}

TEST(an_integer_is_never_a_nan)
{
	EXPECT_EQ(1, reduce_signed(1, INT64_MAX, AMRDMA_MIN));
}

TEST(each_value_is_combined_and_no_more)
{
	uint64_t into[] = { htole64(1), htole64(2), htole64(3) };
	const uint64_t from[] = { htole64(10), htole64(20), htole64(30) };

	amr_reduce(into, from, 2, AMRDMA_UINT64, AMRDMA_SUM);
	EXPECT_EQ(11, le64toh(into[0]));
	EXPECT_EQ(22, le64toh(into[1]));
	EXPECT_EQ(3, le64toh(into[2]));
}

TEST_HARNESS_MAIN
