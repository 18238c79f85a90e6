/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_CHOICE_H
#define AMRDMA_CHOICE_H

#include "rdma/conn.h"
#include "rdma/interface.h"

/* A path, with the IDs of its two interfaces. */
struct amrdma_rail {
	struct amrdma_path path;
	u32 own;
	u32 other;
	bool home;		/* it is the path of the lane that was asked */
};

/* Both nodes' addresses, and which of them have routes to which. */
struct amrdma_survey {
	struct amrdma_interfaces own;
	struct amrdma_addresses others;
	u8 reach[AMRDMA_ADDRESSES_MAX][AMRDMA_ADDRESSES_MAX];	/* enum amrdma_reach */
	struct amrdma_rail home;
};

u32 amrdma_choose_detour(const struct amrdma_survey *survey, u32 turn, struct amrdma_rail *rail);
u32 amrdma_choose_rail(const struct amrdma_survey *survey, u32 turn, int numa_node,
		       struct amrdma_rail *rail);

#endif
