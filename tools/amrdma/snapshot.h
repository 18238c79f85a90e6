/* SPDX-License-Identifier: MIT */
/* All that the module will tell this user, at one time. Each list is in the order of numbers. */
#ifndef SNAPSHOT_H
#define SNAPSHOT_H

#include <linux/amrdma.h>
#include <stdbool.h>
#include <stddef.h>

struct snapshot {
	double time;
	struct amrdma_cmd_stat_link *links;
	struct amrdma_cmd_stat_endpoint *endpoints;
	struct amrdma_cmd_stat_flow *flows;
	struct amrdma_cmd_stat_failure *failures;
	size_t link_count;
	size_t endpoint_count;
	size_t flow_count;
	size_t failure_count;
};

void snapshot_take(struct snapshot *snapshot, int device);
void snapshot_free(struct snapshot *snapshot);
void snapshot_print_prometheus(const struct snapshot *snapshot);
const char *failure_type_text(const struct amrdma_cmd_stat_failure *failure);
/* Valid until the next call. */
const char *address_text(const struct amrdma_addr *addr, bool with_port);

/* These give what an earlier snapshot has of the same object, or all zeros. */
struct amrdma_cmd_stat_link snapshot_link(const struct snapshot *snapshot,
					  const struct amrdma_cmd_stat_link *link);
struct amrdma_cmd_stat_endpoint snapshot_endpoint(const struct snapshot *snapshot,
						  const struct amrdma_cmd_stat_endpoint *endpoint);

#endif
