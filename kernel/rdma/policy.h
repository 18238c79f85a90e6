/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_POLICY_H
#define AMRDMA_POLICY_H

#include <linux/amrdma.h>
#include <rdma/rdma_cm.h>

bool amrdma_policy_allows_device(const struct ib_device *device);
bool amrdma_policy_allows_addr(const struct amrdma_addr *addr);
void amrdma_policy_apply(struct rdma_cm_id *id);
void amrdma_policy_set_ack_timeout(struct rdma_cm_id *id);

#endif
