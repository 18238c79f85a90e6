/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SENDQ_H
#define AMRDMA_SENDQ_H

#include "flow/rings.h"
#include "lane/client.h"

/*
 * A flow's slots, end to end, as one stream of bytes. The flow's lock guards
 * it. Always acked <= sent <= ever_sent <= tail.
 */
struct amrdma_sendq {
	struct amrdma_rings *rings;
	u64 name;			/* of the flow, in traces */
	struct list_head unacked;	/* sealed and wholly sent */
	struct list_head unsent;
	struct amrdma_slot *open;	/* the last of unsent, until it is sealed */
	u64 acked;
	u64 sent;
	u64 ever_sent;
	u64 tail;
	u64 limit;			/* where an ordered transfer holds the rest back */
	u32 slot_count;
	u32 copy_count;			/* of those, the ones that are not of the pool */
	u32 window;
	bool paused;
	bool parts;			/* the target takes AMRDMA_MSG_GET */
	bool urgent;			/* the process waits for the next ACK */
	int error;			/* once set, slots go straight back */
};

static inline void amrdma_sendq_set_name(struct amrdma_sendq *q, u32 port, u32 index)
{
	q->name = (u64)port << 32 | index;
}

/* An OPEN and each ACK carry the window. */
static inline void amrdma_sendq_set_window(struct amrdma_sendq *q,
					   const struct amrdma_wire_msg *msg)
{
	q->window = le32_to_cpu(msg->arg);
}

static inline void amrdma_sendq_describe(struct amrdma_sendq *q, u64 flow_value)
{
	q->parts = AMRDMA_FLOW_PARTS_MAX(flow_value);
}

static inline void amrdma_sendq_set_limit(struct amrdma_sendq *q, u64 limit)
{
	q->limit = limit;
}

static inline void amrdma_sendq_want_ack(struct amrdma_sendq *q)
{
	q->urgent = true;
}

bool amrdma_commit_valid(u64 commit);
void amrdma_sendq_init(struct amrdma_sendq *q, struct amrdma_rings *rings);
void amrdma_sendq_open(struct amrdma_sendq *q, struct amrdma_slot *slot);
bool amrdma_sendq_refresh(struct amrdma_sendq *q);
bool amrdma_sendq_seal(struct amrdma_sendq *q);
int amrdma_sendq_charge(struct amrdma_sendq *q, struct list_head *copies);
void amrdma_sendq_uncharge(struct amrdma_sendq *q, struct list_head *copies);
void amrdma_sendq_insert(struct amrdma_sendq *q, struct list_head *copies);
void amrdma_slot_blank(struct amrdma_slot *slot);
bool amrdma_sendq_ready(const struct amrdma_sendq *q);
bool amrdma_sendq_fill(struct amrdma_sendq *q, struct amrdma_frame *frame, u64 id, bool closing);
bool amrdma_sendq_ack(struct amrdma_sendq *q, const struct amrdma_wire_msg *msg);
bool amrdma_sendq_result(struct amrdma_sendq *q, const struct amrdma_wire_msg *msg);
bool amrdma_sendq_drain(struct amrdma_sendq *q);
void amrdma_sendq_abort(struct amrdma_sendq *q, int error);

#endif
