// SPDX-License-Identifier: MIT
/* Combining two ranks' values, as they are on the wire. */
#include <math.h>

#include "job/job.h"

union value {
	uint64_t u;
	int64_t i;
	double d;
};

static bool less(union value a, union value b, enum amrdma_type type)
{
	return type == AMRDMA_DOUBLE ? a.d < b.d : type == AMRDMA_INT64 ? a.i < b.i : a.u < b.u;
}

static union value combine(union value a, union value b, enum amrdma_type type, enum amrdma_op op)
{
	if (op == AMRDMA_SUM && type == AMRDMA_DOUBLE)
		return (union value) { .d = a.d + b.d };
	if (op == AMRDMA_SUM)
		return (union value) { .u = a.u + b.u };
	if (type == AMRDMA_DOUBLE && isnan(b.d))
		return b;
	return (op == AMRDMA_MIN ? less(b, a, type) : less(a, b, type)) ? b : a;
}

void amr_reduce(uint64_t *into, const uint64_t *from, size_t count, enum amrdma_type type,
		enum amrdma_op op)
{
	for (size_t i = 0; i < count; i++) {
		union value a = { .u = le64toh(into[i]) }, b = { .u = le64toh(from[i]) };

		into[i] = htole64(combine(a, b, type, op).u);
	}
}
