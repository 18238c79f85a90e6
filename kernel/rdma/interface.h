/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_INTERFACE_H
#define AMRDMA_INTERFACE_H

#include <rdma/rdma_cm.h>

#include "base/node.h"
#include "base/wire.h"

/* An address of this node, on a network interface that has an RDMA port. */
struct amrdma_interface {
	struct amrdma_addr addr;
	int ifindex;
	u32 id;			/* as greetings give it */
	u64 port;		/* the same for all the interfaces of one port, such as its VLANs */
	int numa_node;
	u32 rate;		/* only for comparing, and 0 unless it was asked for */
};

struct amrdma_interfaces {
	u32 count;
	struct amrdma_interface at[AMRDMA_ADDRESSES_MAX];
};

u32 amrdma_interface_id(const struct rdma_cm_id *id);
void amrdma_interfaces_list(struct amrdma_node *node, struct amrdma_interfaces *list, bool rates);

#endif
