/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ENDPOINT_H
#define AMRDMA_ENDPOINT_H

#include <linux/mmu_notifier.h>

#include "dev/submit.h"

/* One open file. It ends at CLOSE, at release, or when its opener's mm goes. */
struct amrdma_endpoint {
	struct mm_struct *mm;
	struct amrdma_user *user;
	struct amrdma_node *node;	/* its opener's at the time; held */
	struct mmu_notifier notifier;
	struct mutex lock;	/* commands; only the process's own threads take it */
	/* Set once, under the lock, and held until the file is released. */
	struct amrdma_port *port;
	int ended;		/* whoever sets it must finish the endpoint */
	struct amrdma_chore death_chore;
	struct completion finished;
	struct list_head regions;
	struct amrdma_submit submit;
};

struct amrdma_endpoint *amrdma_endpoint_create(void);
void amrdma_endpoint_destroy(struct amrdma_endpoint *ep);
int amrdma_endpoint_lock(struct amrdma_endpoint *ep, bool before_setup);

/* The port, for callers that do not take the lock. NULL before SETUP. */
static inline struct amrdma_port *amrdma_endpoint_port(struct amrdma_endpoint *ep)
{
	/* Pairs with the release in amrdma_run_setup(). */
	return smp_load_acquire(&ep->port);
}

#endif
