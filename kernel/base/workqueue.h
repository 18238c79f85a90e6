/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_WORKQUEUE_H
#define AMRDMA_WORKQUEUE_H

#include <linux/workqueue.h>

/* The data path. A lane has a few items here, and none of them waits for a user. */
extern struct workqueue_struct *amrdma_wq;
/* Tearing down dead lanes, which may sleep for seconds. */
extern struct workqueue_struct *amrdma_teardown_wq;
/* Freeing connections that got no reply, which nothing else may wait for. */
extern struct workqueue_struct *amrdma_abandon_wq;
/* What users ask for in any amount: two items for each user and each local lane. */
extern struct workqueue_struct *amrdma_user_wq;

/* What a live lane needs that waits for the network or the adapter: a new connection, or an MR. */
struct workqueue_struct *amrdma_heal_wq(unsigned long lane_number);

int amrdma_workqueues_init(void);
void amrdma_workqueues_exit(void);

#endif
