/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Locks, outermost first. Documentation/internals.rst says what each guards.
 *
 *	endpoint->lock			mutex
 *	routes_lock			mutex
 *	link->conn_lock			mutex
 *	link->lock			mutex
 *	port->lock			mutex
 *	flow->lock			spinlock
 *	links_lock, and the locks of the receive ring and the event ring
 *	link->queue_lock		spinlock, also taken in interrupts
 */
#ifndef AMRDMA_MAIN_H
#define AMRDMA_MAIN_H

#include <linux/jiffies.h>
#include <linux/workqueue.h>

extern bool amrdma_local_bypass;
extern bool amrdma_caller_work;
extern unsigned short amrdma_cm_port;
extern unsigned int amrdma_timeout_ms;
extern unsigned int amrdma_linger_ms;
extern unsigned int amrdma_idle_ms;
extern unsigned int amrdma_lanes;
extern unsigned int amrdma_max_links;
extern unsigned int amrdma_max_half_open;

static inline unsigned long amrdma_timeout(void)
{
	return msecs_to_jiffies(READ_ONCE(amrdma_timeout_ms));
}

/* The data path. Its work never waits for the network. */
extern struct workqueue_struct *amrdma_wq;
/* Tearing down links and ports, which may sleep for seconds. */
extern struct workqueue_struct *amrdma_teardown_wq;
/* Dialling for broken links, which waits for the network. */
extern struct workqueue_struct *amrdma_heal_wq;
/* Freeing connections that were never answered, which nothing else may wait for. */
extern struct workqueue_struct *amrdma_abandon_wq;
/* Unpinning regions, which takes page locks that a user's file system may hold. */
extern struct workqueue_struct *amrdma_unpin_wq;

#endif
