// SPDX-License-Identifier: MIT
/*
 * Combining two ranks' values, as they are on the wire. Integer sums wrap. A NaN wins a minimum
 * or a maximum from either side, so the result does not depend on which rank had it.
 */
#include <math.h>

#include "coll/coll.h"

union value {
	uint64_t u;
	int64_t i;
	double d;
};

static bool value_is_less(union value a, union value b, enum amrdma_type type)
{
	if (type == AMRDMA_DOUBLE)
		return a.d < b.d;
	if (type == AMRDMA_INT64)
		return a.i < b.i;
	return a.u < b.u;
}

static union value value_combine(union value a, union value b, enum amrdma_type type,
				 enum amrdma_op op)
{
	if (op == AMRDMA_SUM && type == AMRDMA_DOUBLE)
		return (union value) { .d = a.d + b.d };
	if (op == AMRDMA_SUM)
		return (union value) { .u = a.u + b.u };
	if (type == AMRDMA_DOUBLE && isnan(b.d))
		return b;
	if (op == AMRDMA_MIN)
		return value_is_less(b, a, type) ? b : a;
	return value_is_less(a, b, type) ? b : a;
}

void amr_reduce(uint64_t *into, const uint64_t *from, size_t count, enum amrdma_type type,
		enum amrdma_op op)
{
	for (size_t i = 0; i < count; i++) {
		union value a = { .u = le64toh(into[i]) }, b = { .u = le64toh(from[i]) };

		into[i] = htole64(value_combine(a, b, type, op).u);
	}
}
