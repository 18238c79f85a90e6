/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_WORKQUEUE_H
#define AMRDMA_WORKQUEUE_H

#include <linux/workqueue.h>

/* The data path. Its work never waits for the network. */
extern struct workqueue_struct *amrdma_wq;
/* Tearing down lanes and ports, which may sleep for seconds. */
extern struct workqueue_struct *amrdma_teardown_wq;
/* Dialling for broken lanes, which waits for the network. */
extern struct workqueue_struct *amrdma_heal_wq;
/* Freeing connections that got no reply, which nothing else may wait for. */
extern struct workqueue_struct *amrdma_abandon_wq;
/* Unpinning regions, which takes page locks that a user's file system may hold. */
extern struct workqueue_struct *amrdma_unpin_wq;

int amrdma_workqueues_init(void);
void amrdma_workqueues_exit(void);

#endif
