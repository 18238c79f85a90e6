/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_OPERATION_H
#define AMRDMA_OPERATION_H

#include <linux/list.h>

#include "base/wire.h"

struct amrdma_port;

/* RESULT messages, ready for a frame but for their flow ID. */
struct amrdma_results {
	struct list_head node;
	u32 room;
	u32 size;
	u32 sent;
	u32 split;		/* what has gone of the body of the next */
	u8 data[] __aligned(8);
};

/* A DATA or GET message that has arrived. */
struct amrdma_batch {
	const struct amrdma_wire_msg *msg;
	struct amrdma_port *port;
	u32 opaque_size;	/* what goes to the receive ring */
	u32 results_room;	/* the most that its results can take; 0 without operations */
	struct amrdma_results *results;
};

void amrdma_batch_survey(struct amrdma_batch *batch);
void amrdma_batch_take(void *opaque, void *batch);

#endif
