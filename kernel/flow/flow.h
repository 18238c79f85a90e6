/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One endpoint's end of the two flows between it and a peer. Each part of it is written by one
 * file once the flow is made, and the others only read that part. The files, from the lowest
 * up, are those of the prototypes below.
 */
#ifndef AMRDMA_FLOW_H
#define AMRDMA_FLOW_H

#include "flow/port.h"
#include "flow/sendq.h"
#include "link/link.h"

enum amrdma_flow_state {
	AMRDMA_FLOW_NEW,	/* has yet to send OPEN */
	AMRDMA_FLOW_OPENING,
	AMRDMA_FLOW_OPEN,
	AMRDMA_FLOW_ENDED,
};

enum amrdma_inbox_state {
	AMRDMA_INBOX_RUNNING,
	AMRDMA_INBOX_PAUSED,	/* waits for room, and drops all data */
	AMRDMA_INBOX_OWING,	/* likewise, until its results have gone */
	AMRDMA_INBOX_RESUMING,	/* has room, and drops data until the sender has gone back */
};

/* inbox.c */
struct amrdma_inbox {
	enum amrdma_inbox_state state;
	u32 results_room;
	struct amrdma_waiter waiter;	/* under the receive ring's lock */
	u64 received;
	bool ack_due;
	bool resume_due;
	struct list_head results;
	struct amrdma_chore retry_chore;
};

/* transfer.c. Only a piece under way keeps a transfer's region pinned. */
struct amrdma_transfer {
	struct list_head node;
	struct rb_node offer_node;
	struct amrdma_flow *flow;
	struct amrdma_cmd_transfer cmd;
	u64 position;		/* in the flow, if ordered */
	u64 address;		/* of the local memory, which two regions may share */
	struct amrdma_region *region;	/* a hold, to learn why the handle has gone stale */
	u64 issued;		/* bytes */
	u32 pieces;		/* under way */
	bool started;
	bool moved;		/* a piece has, or may have */
	bool signal_due;
	bool released;		/* an offer, by the peer */
	bool reported;
	int error;
	enum amrdma_status status;
	struct list_head copies;	/* the span, until it is in the flow */
	struct amrdma_slot *trailer;	/* the same, held back behind an ordered put */
};

/* transfer.c: those that this endpoint began */
struct amrdma_transfers {
	struct list_head ordered;
	struct list_head unordered;
	struct list_head offers;	/* the unordered ones */
	struct rb_root unreleased;	/* offers of both kinds, by number */
	struct list_head releases;	/* fetches that have ended, to be told to the peer */
	u64 cut;			/* nothing from here on may go */
	u64 ack_asked;
	u32 reported;			/* those still listed, which the endpoint counts no more */
	bool unordered_next;
	bool failing;			/* aborted, and waiting for the drain chore */
	s16 fetch_error;		/* once the fetches are aborted too */
};

/* ending.c, which lets transfer.c below it mark a cut or a loss, and queue the draining */
struct amrdma_ending {
	enum amrdma_reason closing;	/* set once this side has disconnected */
	bool stop_sent;
	bool reported;			/* ENDED is posted */
	bool moved;			/* the address is no longer the peer's */
	u64 note;
	struct amrdma_chore linger_chore;
	struct amrdma_chore drain_chore;
	int error;			/* for ENDED; final once the flow has ended */
	int peer_error;			/* from the other side's CLOSE */
	u64 peer_note;
};

/* dev/shared_map.c: a shared ring from the flow's other end */
struct amrdma_ring_offer {
	bool made;
	struct amrdma_shared_ring *ring;	/* held until the process maps it */
};

/* dev/submit.c, under its lock */
struct amrdma_submit_nodes {
	struct list_head open_slot_node;
	struct list_head kick_node;
};

/*
 * References are held by the port until the index is forgotten, by the route or lane until the
 * flow ends, by each chore while it is queued, and by each piece of its transfers.
 *
 * Beyond 1,024 bytes, kmalloc() would give each flow twice as much.
 */
struct amrdma_flow {
	struct kref ref;

	/* Set by flow.c when it makes the flow. */
	struct amrdma_port *port;
	u32 index;
	/* Counts an opened flow from its start, and an accepted one from its end. */
	enum amrdma_quota quota;
	struct amrdma_addr addr;
	u8 key[AMRDMA_KEY_SIZE];

	struct amrdma_lane_client client;
	struct amrdma_spread_use spread;
	struct amrdma_submit_nodes submit;
	struct rb_node source_node;	/* sources.c */

	spinlock_t lock;	/* the rest */
	enum amrdma_flow_state state;	/* state.c */
	struct amrdma_sendq sendq;
	struct amrdma_inbox inbox;
	struct amrdma_transfers transfers;
	struct amrdma_ending ending;
	struct amrdma_ring_offer offer;
};

static inline struct amrdma_flow *amrdma_client_flow(struct amrdma_lane_client *client)
{
	return container_of(client, struct amrdma_flow, client);
}

/* The peer must not be told of a close in order once something has been left out. */
static inline void amrdma_ending_mark_cut(struct amrdma_ending *ending)
{
	if (ending->closing == AMRDMA_REASON_CLOSED)
		ending->closing = AMRDMA_REASON_CUT;
}

/* A span has no event of its own, so only ENDED can report its loss. */
static inline void amrdma_ending_lose_span(struct amrdma_flow *flow, int error)
{
	if (flow->state != AMRDMA_FLOW_ENDED && !flow->ending.error)
		flow->ending.error = error;
}

static inline bool amrdma_transfer_is(const struct amrdma_transfer *transfer,
				      enum amrdma_transfer_op op)
{
	return transfer->cmd.op == op;
}

/* state.c */
void amrdma_flow_set_state(struct amrdma_flow *flow, enum amrdma_flow_state state);
void amrdma_flow_put(struct amrdma_flow *flow);

/* sources.c */
void amrdma_sources_add(struct amrdma_flow *flow);
void amrdma_sources_remove(struct amrdma_flow *flow);
unsigned int amrdma_sources_get(struct amrdma_port *port, struct amrdma_flow **flows,
				unsigned int room);

/* inbox.c. Call the first four without the flow's lock, and the rest with it. */
void amrdma_inbox_init(struct amrdma_inbox *inbox, struct amrdma_user *user);
enum amrdma_verdict amrdma_inbox_receive(struct amrdma_flow *flow,
					 const struct amrdma_wire_msg *msg);
void amrdma_inbox_resume(struct amrdma_flow *flow);
void amrdma_inbox_cancel_retry(struct amrdma_flow *flow);
void amrdma_inbox_owe_ack(struct amrdma_flow *flow);
bool amrdma_inbox_add_ack(struct amrdma_flow *flow, struct amrdma_frame *frame, u8 flags);
bool amrdma_inbox_fill(struct amrdma_flow *flow, struct amrdma_frame *frame);
void amrdma_inbox_leave_ring(struct amrdma_flow *flow);
void amrdma_inbox_end(struct amrdma_flow *flow);

/* transfer_count.c */
int amrdma_transfer_count_add(struct amrdma_rings *rings, u32 id);
void amrdma_transfer_count_end(struct amrdma_rings *rings, const struct amrdma_event *event);

/* transfer_order.c, under the flow's lock */
bool amrdma_transfer_has_piece(const struct amrdma_transfer *transfer);
struct amrdma_transfer *amrdma_transfers_next(struct amrdma_transfers *transfers, u64 acked);

/* transfer.c. These take the flow's lock if they need it. */
void amrdma_transfers_init(struct amrdma_transfers *transfers);
struct amrdma_transfer *amrdma_transfer_create(const struct amrdma_cmd_transfer *cmd);
void amrdma_transfer_free(struct amrdma_transfer *transfer);
int amrdma_transfer_start(struct amrdma_flow *flow, struct amrdma_transfer *transfer);
void amrdma_transfers_cancel(struct amrdma_flow *flow, const u32 *id);
bool amrdma_transfers_ask(struct amrdma_flow *flow, struct amrdma_frame *frame);
void amrdma_transfer_piece_done(struct amrdma_piece *piece, int error, enum amrdma_status status);

/* These need it held. */
bool amrdma_transfers_idle(const struct amrdma_transfers *transfers);
bool amrdma_transfers_fill(struct amrdma_flow *flow, struct amrdma_frame *frame);
bool amrdma_transfers_ask_ack(struct amrdma_flow *flow, struct amrdma_frame *frame);
void amrdma_transfers_fail(struct amrdma_flow *flow);
void amrdma_flow_abort(struct amrdma_flow *flow, int error, bool fetches_too);
struct amrdma_transfer *amrdma_offer_find(struct amrdma_flow *flow, u64 number);
void amrdma_offer_release(struct amrdma_flow *flow, u64 number);
int amrdma_transfer_begin_piece(struct amrdma_transfer *transfer, u64 offset,
				struct amrdma_piece *piece);

/* target.c */
enum amrdma_status amrdma_flow_resolve_piece(struct amrdma_lane_client *client,
					     const struct amrdma_wire_msg *msg,
					     struct amrdma_piece *piece);

/* ending.c. The last two need the flow's lock. */
void amrdma_ending_init(struct amrdma_ending *ending, struct amrdma_user *user);
void amrdma_flow_disconnect(struct amrdma_flow *flow, enum amrdma_reason reason, u64 note);
void amrdma_flow_detached(struct amrdma_lane_client *client, int error);
bool amrdma_flow_ended(struct amrdma_flow *flow, u32 *error);
struct amrdma_cause amrdma_flow_cause(struct amrdma_flow *flow);
enum amrdma_verdict amrdma_ending_fill(struct amrdma_flow *flow, struct amrdma_frame *frame);
enum amrdma_verdict amrdma_ending_receive(struct amrdma_flow *flow,
					  const struct amrdma_wire_msg *msg);

/* message.c */
enum amrdma_verdict amrdma_flow_fill(struct amrdma_lane_client *client, struct amrdma_frame *frame);
enum amrdma_verdict amrdma_flow_receive(struct amrdma_lane_client *client,
					const struct amrdma_wire_msg *msg);

/* flow.c */
extern const struct amrdma_client_ops amrdma_flow_ops;
void amrdma_flow_stat(struct amrdma_flow *flow, struct amrdma_cmd_stat_flow *cmd);

/* For the endpoint. Kick the flow after any of these. */
struct amrdma_flow *amrdma_flow_connect(struct amrdma_port *port,
					const struct amrdma_cmd_connect *cmd);
bool amrdma_flow_submit(struct amrdma_flow *flow, struct amrdma_slot *slot, bool urgent);
int amrdma_flow_insert(struct amrdma_flow *flow, struct list_head *copies);
bool amrdma_flow_refresh(struct amrdma_flow *flow, bool *grew, bool *open);

#endif
