/* SPDX-License-Identifier: GPL-2.0 */
/* CPU time that a user has cost outside its own tasks. It is paid off as time passes. */
#ifndef AMRDMA_DEBT_H
#define AMRDMA_DEBT_H

#include <linux/atomic.h>
#include <linux/ktime.h>
#include <linux/minmax.h>

#define AMRDMA_DEBT_MAX_NS	(10 * NSEC_PER_SEC)

struct amrdma_debt {
	atomic64_t paid_at;
};

/* In nanoseconds. */
static inline s64 amrdma_debt(const struct amrdma_debt *debt)
{
	return max_t(s64, atomic64_read(&debt->paid_at) - ktime_get(), 0);
}

/* Returns the new debt. */
static inline s64 amrdma_debt_add(struct amrdma_debt *debt, s64 ns)
{
	s64 now = ktime_get(), old = atomic64_read(&debt->paid_at), owed;

	do {
		owed = min_t(s64, max_t(s64, old - now, 0) + ns, AMRDMA_DEBT_MAX_NS);
	} while (!atomic64_try_cmpxchg(&debt->paid_at, &old, now + owed));
	return owed;
}

#endif
