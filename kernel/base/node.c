// SPDX-License-Identifier: GPL-2.0
/*
 * This node's identity, and the two wait queues that belong to no one connection. A handshake
 * also ends when the node stops, so that unloading need not wait for its timeout.
 */
#include <linux/random.h>

#include "base/node.h"

u64 amrdma_node_id;
DECLARE_WAIT_QUEUE_HEAD(amrdma_lanes_wait);
DECLARE_WAIT_QUEUE_HEAD(amrdma_stop_wait);
static bool stopping;

/* A new ID at each load keeps a new lane from being refused as a stale one's duplicate. */
void amrdma_node_init(void)
{
	amrdma_node_id = get_random_u64();
}

void amrdma_node_stop(void)
{
	WRITE_ONCE(stopping, true);
	wake_up_all(&amrdma_stop_wait);
}

bool amrdma_node_stopping(void)
{
	return READ_ONCE(stopping);
}
