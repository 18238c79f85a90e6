// SPDX-License-Identifier: MIT
/*
 * The operations of reductions. Signed sums and products are done unsigned, so that they wrap.
 * A NaN wins a minimum or a maximum from either side.
 */
#include <math.h>

#include "team/team.h"

#define OPERATION(name, type, result)						\
static void name(void *into, const void *from, size_t count, void *arg)		\
{										\
	typeof(type) *restrict ours = into;					\
	const typeof(type) *restrict theirs = from;				\
										\
	for (size_t i = 0; i < count; i++) {					\
		type a = ours[i], b = theirs[i];				\
										\
		ours[i] = (result);						\
	}									\
}

OPERATION(sum_32, uint32_t, a + b)
OPERATION(sum_64, uint64_t, a + b)
OPERATION(sum_float, float, a + b)
OPERATION(sum_double, double, a + b)
OPERATION(product_32, uint32_t, a * b)
OPERATION(product_64, uint64_t, a * b)
OPERATION(product_float, float, a * b)
OPERATION(product_double, double, a * b)
OPERATION(min_int32, int32_t, b < a ? b : a)
OPERATION(min_int64, int64_t, b < a ? b : a)
OPERATION(min_uint32, uint32_t, b < a ? b : a)
OPERATION(min_uint64, uint64_t, b < a ? b : a)
OPERATION(min_float, float, b < a || isnan(b) ? b : a)
OPERATION(min_double, double, b < a || isnan(b) ? b : a)
OPERATION(max_int32, int32_t, b > a ? b : a)
OPERATION(max_int64, int64_t, b > a ? b : a)
OPERATION(max_uint32, uint32_t, b > a ? b : a)
OPERATION(max_uint64, uint64_t, b > a ? b : a)
OPERATION(max_float, float, b > a || isnan(b) ? b : a)
OPERATION(max_double, double, b > a || isnan(b) ? b : a)
OPERATION(and_32, uint32_t, a & b)
OPERATION(and_64, uint64_t, a & b)
OPERATION(or_32, uint32_t, a | b)
OPERATION(or_64, uint64_t, a | b)
OPERATION(xor_32, uint32_t, a ^ b)
OPERATION(xor_64, uint64_t, a ^ b)

/* The operations are in the order of enum amrdma_op. */
static const struct {
	size_t size;
	amrdma_combine_fn ops[AMRDMA_CUSTOM];
} types[] = {
	[AMRDMA_INT64] = { 8, { sum_64, min_int64, max_int64, product_64, and_64, or_64, xor_64 } },
	[AMRDMA_UINT64] = {
		8, { sum_64, min_uint64, max_uint64, product_64, and_64, or_64, xor_64 },
	},
	[AMRDMA_DOUBLE] = { 8, { sum_double, min_double, max_double, product_double } },
	[AMRDMA_INT32] = { 4, { sum_32, min_int32, max_int32, product_32, and_32, or_32, xor_32 } },
	[AMRDMA_UINT32] = {
		4, { sum_32, min_uint32, max_uint32, product_32, and_32, or_32, xor_32 },
	},
	[AMRDMA_FLOAT] = { 4, { sum_float, min_float, max_float, product_float } },
};

int amr_combiner_find(struct combiner *combiner, enum amrdma_type type, enum amrdma_op op,
		      const struct amrdma_team_options *options)
{
	if ((unsigned int)type > AMRDMA_FLOAT || (unsigned int)op > AMRDMA_CUSTOM)
		return amr_cause_invalid("no such type or operation; see <amrdma/job.h>");
	if (op == AMRDMA_CUSTOM ? !options->combine : options->combine || options->element_size)
		return amr_cause_invalid("AMRDMA_CUSTOM, and it alone, goes with 'combine'");
	if (options->element_size > AMRDMA_ELEMENT_MAX)
		return amr_cause_invalid("element_size must be at most AMRDMA_ELEMENT_MAX");
	*combiner = (struct combiner) {
		.combine = options->combine ?: types[type].ops[op],
		.arg = options->arg,
		.element = options->element_size ?: types[type].size,
		.custom = options->combine,
	};
	return combiner->combine ? 0 : amr_cause_invalid("a bitwise operation needs integers");
}
