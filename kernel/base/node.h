/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_NODE_H
#define AMRDMA_NODE_H

#include <linux/sched.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "base/failure.h"

struct net;
struct rdma_cm_id;

/* One network namespace. It lasts as long as that does, so holding it means holding that. */
struct amrdma_node {
	struct net *net;
	u64 id;
	bool stopped;
	struct wait_queue_head stop_wait;	/* woken when that is set */
	struct amrdma_failures failures;

	/* link/listen.c: for IPv4 and IPv6 */
	struct rdma_cm_id *listeners[2];

	/* link/serve.c, under its lock */
	struct {
		struct list_head entry;
		unsigned long users;
		unsigned long deadline;
		bool listening;
		unsigned int starts;
		int error;
		struct delayed_work work;
	} serve;

	/* flow/port.c. It holds no references: a port leaves it before its endpoint lets go. */
	struct xarray ports;
	u32 next_port;
};

/* Woken when a lane becomes usable, or goes. */
extern struct wait_queue_head amrdma_lanes_wait;

static inline bool amrdma_node_stopped(const struct amrdma_node *node)
{
	return READ_ONCE(node->stopped);
}

int amrdma_nodes_init(void);
void amrdma_nodes_exit(void);
struct amrdma_node *amrdma_node_get(struct net *net);
struct amrdma_node *amrdma_node_hold(struct amrdma_node *node);
void amrdma_node_put(struct amrdma_node *node);
void amrdma_node_set_stopped(struct amrdma_node *node, bool stopped);

#endif
