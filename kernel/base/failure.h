/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_FAILURE_H
#define AMRDMA_FAILURE_H

#include <linux/spinlock.h>
#include <rdma/ib_verbs.h>

#include "base/cause.h"

#define AMRDMA_FAILURES_KEPT	64

struct amrdma_failure {
	u64 link;
	struct amrdma_addr addr;
	struct amrdma_cause cause;
	enum amrdma_failure_type type;
	char device[IB_DEVICE_NAME_MAX];
};

/* A node's latest failures. */
struct amrdma_failures {
	spinlock_t lock;	/* the rest */
	u64 last_number;
	struct amrdma_failure_entry {
		struct amrdma_failure failure;
		u64 number;	/* 0 while it is unused */
		u64 jiffies;
		u32 count;
	} entries[AMRDMA_FAILURES_KEPT];
};

void amrdma_failure_record(struct amrdma_failures *failures, const struct amrdma_failure *failure);
int amrdma_failure_stat(struct amrdma_failures *failures, struct amrdma_cmd_stat_failure *cmd);

#endif
