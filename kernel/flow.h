/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_FLOW_H
#define AMRDMA_FLOW_H

#include <linux/workqueue.h>

#include "port.h"
#include "sendq.h"

enum amrdma_flow_state {
	AMRDMA_FLOW_NEW,
	AMRDMA_FLOW_OPENING,
	AMRDMA_FLOW_OPEN,
	AMRDMA_FLOW_ENDED,
};

enum amrdma_recv_state {
	AMRDMA_RECV_RUNNING,
	AMRDMA_RECV_PAUSED,	/* waits for room, and drops all data */
	AMRDMA_RECV_RESUMING,	/* has room, and drops data until the sender has gone back */
};

/*
 * One endpoint's end of the two flows between it and a peer. References are
 * held by the port until the index is forgotten, by the route or link until the
 * flow ends, and by linger_work while it is queued.
 */
struct amrdma_flow {
	struct kref ref;
	struct amrdma_client client;
	struct amrdma_port *port;
	u32 index;
	struct amrdma_addr addr;
	u8 key[AMRDMA_KEY_SIZE];

	/* Under the endpoint's lock. */
	struct list_head watch;
	struct list_head touched;

	spinlock_t lock;	/* the rest */
	enum amrdma_flow_state state;
	struct amrdma_sendq sendq;

	enum amrdma_recv_state recv_state;
	struct amrdma_waiter waiter;
	u64 received;
	bool ack_due;
	bool resume_due;

	enum amrdma_reason closing;
	bool stop_sent;
	u64 note;
	struct delayed_work linger_work;

	int peer_error;
	u64 peer_note;
};

/* flow.c: for the endpoint, under its lock. Kick the flow after any of these. */
struct amrdma_flow *amrdma_flow_connect(struct amrdma_port *port,
					const struct amrdma_cmd_connect *cmd);
bool amrdma_flow_submit(struct amrdma_flow *flow, struct amrdma_slot *slot, bool urgent);
int amrdma_flow_insert(struct amrdma_flow *flow, struct list_head *copies);
bool amrdma_flow_refresh(struct amrdma_flow *flow, bool *grew, bool *open);
void amrdma_flow_resume(struct amrdma_flow *flow);
void amrdma_flow_disconnect(struct amrdma_flow *flow, enum amrdma_reason reason, u64 note);
bool amrdma_flow_ended(struct amrdma_flow *flow);
void amrdma_flow_forget(struct amrdma_flow *flow);

#endif
