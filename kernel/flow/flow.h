/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_FLOW_H
#define AMRDMA_FLOW_H

#include <linux/workqueue.h>

#include "flow/port.h"
#include "flow/sendq.h"
#include "flow/transfer.h"

enum amrdma_flow_state {
	AMRDMA_FLOW_NEW,
	AMRDMA_FLOW_OPENING,
	AMRDMA_FLOW_OPEN,
	AMRDMA_FLOW_ENDED,
};

enum amrdma_recv_state {
	AMRDMA_RECV_RUNNING,
	AMRDMA_RECV_PAUSED,	/* waits for room, and drops all data */
	AMRDMA_RECV_OWING,	/* likewise, until its results have gone */
	AMRDMA_RECV_RESUMING,	/* has room, and drops data until the sender has gone back */
};

/*
 * One endpoint's end of the two flows between it and a peer. References are
 * held by the port until the index is forgotten, by the route or link until the
 * flow ends, by either work while it is queued, and by its transfers' pieces.
 */
struct amrdma_flow {
	struct kref ref;
	struct amrdma_client client;
	struct amrdma_port *port;
	u32 index;
	bool charged;		/* to the user, who opened it */
	struct amrdma_addr addr;
	u8 key[AMRDMA_KEY_SIZE];

	/* Under the endpoint's lock. */
	struct list_head watch;
	struct list_head touched;

	spinlock_t lock;	/* the rest */
	enum amrdma_flow_state state;
	int end_error;
	struct amrdma_sendq sendq;
	struct amrdma_transfers transfers;

	enum amrdma_recv_state recv_state;
	struct amrdma_waiter waiter;
	u64 received;
	bool ack_due;
	bool resume_due;
	struct list_head results;
	u32 results_room;
	struct delayed_work retry_work;

	enum amrdma_reason closing;
	bool stop_sent;
	u64 note;
	struct delayed_work linger_work;

	int peer_error;
	u64 peer_note;
};

static inline bool amrdma_flow_drained(const struct amrdma_flow *flow)
{
	return !flow->sendq.slot_count && amrdma_transfers_idle(&flow->transfers);
}

void amrdma_flow_put(struct amrdma_flow *flow);
void amrdma_flow_resume_later(struct amrdma_flow *flow);
void amrdma_flow_abort(struct amrdma_flow *flow, int error, bool fetches_too);
void amrdma_flow_stat(struct amrdma_flow *flow, struct amrdma_cmd_stat_flow *cmd);

/* For the endpoint, under its lock. Kick the flow after any of these. */
struct amrdma_flow *amrdma_flow_connect(struct amrdma_port *port,
					const struct amrdma_cmd_connect *cmd);
bool amrdma_flow_submit(struct amrdma_flow *flow, struct amrdma_slot *slot, bool urgent);
int amrdma_flow_insert(struct amrdma_flow *flow, struct list_head *copies);
bool amrdma_flow_refresh(struct amrdma_flow *flow, bool *grew, bool *open);
void amrdma_flow_resume(struct amrdma_flow *flow);
void amrdma_flow_disconnect(struct amrdma_flow *flow, enum amrdma_reason reason, u64 note);
bool amrdma_flow_ended(struct amrdma_flow *flow, u32 *error);
void amrdma_flow_forget(struct amrdma_flow *flow);

#endif
