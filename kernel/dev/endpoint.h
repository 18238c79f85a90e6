/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ENDPOINT_H
#define AMRDMA_ENDPOINT_H

#include <linux/mmu_notifier.h>

#include "dev/submit.h"

/* One open file. It ends at CLOSE, at release, or when its opener's mm goes. */
struct amrdma_endpoint {
	struct mm_struct *mm;
	struct amrdma_user *user;
	struct mmu_notifier notifier;
	struct mutex lock;	/* commands and the submit state */
	/* Set once, under the lock, and held until the file is released. */
	struct amrdma_port *port;
	bool ended;
	struct list_head regions;
	struct amrdma_submit submit;
};

struct amrdma_endpoint *amrdma_endpoint_create(void);
void amrdma_endpoint_destroy(struct amrdma_endpoint *ep);

/* Commands, called with the lock held; all but the first, on a live endpoint. */
int amrdma_endpoint_setup(struct amrdma_endpoint *ep, struct amrdma_cmd_setup *cmd);
int amrdma_endpoint_connect(struct amrdma_endpoint *ep, const struct amrdma_cmd_connect *cmd);
struct amrdma_flow *amrdma_endpoint_last_flow(struct amrdma_endpoint *ep);
int amrdma_endpoint_disconnect(struct amrdma_endpoint *ep,
			       const struct amrdma_cmd_disconnect *cmd);
int amrdma_endpoint_forget(struct amrdma_endpoint *ep, u64 index);
int amrdma_endpoint_query(struct amrdma_endpoint *ep, struct amrdma_cmd_query *cmd);
int amrdma_endpoint_send(struct amrdma_endpoint *ep, u32 index, struct list_head *copies);
int amrdma_endpoint_transfer(struct amrdma_endpoint *ep, struct amrdma_transfer *transfer);
int amrdma_endpoint_cancel(struct amrdma_endpoint *ep, const struct amrdma_cmd_cancel *cmd);
void amrdma_endpoint_end(struct amrdma_endpoint *ep, enum amrdma_reason reason);

/* The port, for callers that do not take the lock. NULL before SETUP. */
static inline struct amrdma_port *amrdma_endpoint_port(struct amrdma_endpoint *ep)
{
	/* Pairs with the release in amrdma_endpoint_setup(). */
	return smp_load_acquire(&ep->port);
}

#endif
