/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_INBOX_H
#define AMRDMA_INBOX_H

#include "lane/client.h"

struct amrdma_flow;

enum amrdma_verdict amrdma_inbox_receive(struct amrdma_flow *flow,
					 const struct amrdma_wire_msg *msg);
/* These need the flow's lock. */
bool amrdma_inbox_fill(struct amrdma_flow *flow, struct amrdma_frame *frame);
void amrdma_inbox_drop_results(struct amrdma_flow *flow);

#endif
