// SPDX-License-Identifier: GPL-2.0
/*
 * This node's identity, and the wait queue of everything that sets connections up. Every
 * such wait also ends when the node stops, so that unloading never waits for the network.
 */
#include <linux/random.h>

#include "base/node.h"

u64 amrdma_node_id;
DECLARE_WAIT_QUEUE_HEAD(amrdma_node_wait);
static bool stopping;

/* A new ID at each load tells other nodes that their old lanes lead nowhere. */
void amrdma_node_init(void)
{
	amrdma_node_id = get_random_u64();
}

void amrdma_node_stop(void)
{
	WRITE_ONCE(stopping, true);
	wake_up_all(&amrdma_node_wait);
}

bool amrdma_node_stopping(void)
{
	return READ_ONCE(stopping);
}
