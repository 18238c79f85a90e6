/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_NODE_H
#define AMRDMA_NODE_H

#include <linux/sched.h>
#include <linux/wait.h>

extern u64 amrdma_node_id;
/* Woken when a lane becomes usable, or goes. */
extern struct wait_queue_head amrdma_lanes_wait;
/* Woken when the node stops. */
extern struct wait_queue_head amrdma_stop_wait;

void amrdma_node_init(void);
void amrdma_node_stop(void);
bool amrdma_node_stopping(void);

#endif
