/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that a lane knows of a flow, and all that a flow knows of a lane. A lane pulls: a client
 * says that it has something to send, and fills part of a frame when its turn comes.
 */
#ifndef AMRDMA_CLIENT_H
#define AMRDMA_CLIENT_H

#include <linux/list.h>
#include <linux/rbtree.h>

#include "base/wire.h"
#include "region/access.h"

struct amrdma_lane;
struct amrdma_node;
struct amrdma_share;

/* In rising order: scheduling never lowers a client's urgency. */
enum amrdma_urgency {
	AMRDMA_IDLE,
	AMRDMA_LAZY,		/* join the next frame, or go within two jiffies */
	AMRDMA_READY,
	AMRDMA_PARKED,		/* waits its turn to send OPEN */
	AMRDMA_DETACHED,
};

/* Owned by client.c. */
struct amrdma_lane_client {
	/* Set once, with a reference that amrdma_client_destroy() drops. */
	struct amrdma_lane *lane;
	union {
		u64 id;
		struct amrdma_cause cause;	/* why its route found it no lane */
	};

	/* Under lane->lock. */
	struct amrdma_share *share;	/* its user's, and NULL once it is detached */
	struct rb_node node;
	bool opening;			/* its OPEN counts against AMRDMA_OPENING_MAX */
	struct list_head piece_wait;	/* in the queue for a free piece */
	bool has_piece_turn;

	/* Under lane->queue_lock. Until the client has a lane, its route may use the node. */
	struct list_head queue;
	enum amrdma_urgency urgency;
};

/* The memory that one PIECE moves, at either end. */
struct amrdma_piece {
	struct amrdma_range range;
	bool repeated;		/* asked for again, so an earlier try may have moved it */
	void *context;		/* the client's, for piece_done */
};

/* The unfilled rest of a frame. */
struct amrdma_frame {
	void *pos;
	void *end;
};

static inline size_t amrdma_frame_room(const struct amrdma_frame *frame)
{
	return frame->end - frame->pos;
}

static inline bool amrdma_frame_fits(const struct amrdma_frame *frame, size_t body)
{
	return sizeof(struct amrdma_wire_msg) + body <= amrdma_frame_room(frame);
}

/* What a GET asks for counts as if it were there, which bounds the work of one frame. */
static inline void amrdma_frame_charge(struct amrdma_frame *frame, size_t bytes)
{
	frame->end -= bytes;
}

/* Returns a zeroed message header with room for @body behind it, or NULL. */
static inline struct amrdma_wire_msg *amrdma_frame_add(struct amrdma_frame *frame,
						       enum amrdma_msg_type type, u64 id,
						       size_t body)
{
	struct amrdma_wire_msg *msg = frame->pos;

	if (!amrdma_frame_fits(frame, body))
		return NULL;
	*msg = (struct amrdma_wire_msg) {
		.type = type,
		.size = cpu_to_le16(body),
		.flow = cpu_to_le64(id),
	};
	frame->pos += sizeof(*msg) + body;
	return msg;
}

enum amrdma_verdict {
	AMRDMA_GO_ON,
	AMRDMA_FRAME_FULL,	/* has more to send than fitted */
	AMRDMA_FINISHED,
	AMRDMA_VIOLATION,	/* the other node broke the protocol */
};

/**
 * struct amrdma_client_ops - what lanes need of the layer above, called under the lane's spinlock
 * @accept: takes an OPEN. It adopts a new client, or returns the reason to refuse
 * @fill: adds to the frame what the client has to send
 * @receive: takes any message for the client but a PIECE
 * @resolve_piece: finds the memory that the other node's PIECE may move. The piece comes
 *	with its length, and @piece_done follows whatever the status
 * @piece_done: ends a piece of either side, perhaps after its client was detached
 * @detached: the last call on a client. A route that finds no lane calls it too
 */
struct amrdma_client_ops {
	enum amrdma_reason (*accept)(struct amrdma_lane *lane, u64 id,
				     const struct amrdma_wire_msg *msg);
	enum amrdma_verdict (*fill)(struct amrdma_lane_client *client, struct amrdma_frame *frame);
	enum amrdma_verdict (*receive)(struct amrdma_lane_client *client,
				       const struct amrdma_wire_msg *msg);
	enum amrdma_status (*resolve_piece)(struct amrdma_lane_client *client,
					    const struct amrdma_wire_msg *msg,
					    struct amrdma_piece *piece);
	void (*piece_done)(struct amrdma_piece *piece, int error, enum amrdma_status status);
	void (*detached)(struct amrdma_lane_client *client, int error);
};

/* Whether it has something to send that no frame has taken yet. */
static inline bool amrdma_client_ready(const struct amrdma_lane_client *client)
{
	return READ_ONCE(client->urgency) == AMRDMA_READY;
}

/* client.c */
void amrdma_clients_set_ops(const struct amrdma_client_ops *ops);
int amrdma_client_init(struct amrdma_lane_client *client, const struct amrdma_user *user,
		       gfp_t gfp);
void amrdma_client_adopt(struct amrdma_lane_client *client, struct amrdma_lane *lane, u64 id);
void amrdma_client_schedule(struct amrdma_lane_client *client, enum amrdma_urgency urgency);
u64 amrdma_client_lane_number(struct amrdma_lane_client *client);
struct amrdma_cause amrdma_client_cause(struct amrdma_lane_client *client);
struct amrdma_lane_client *amrdma_client_find(struct amrdma_lane *lane, u64 id);
int amrdma_client_visit_other_end(struct amrdma_lane_client *client,
				  int (*visit)(struct amrdma_lane_client *other, void *arg),
				  void *arg);
void amrdma_client_destroy(struct amrdma_lane_client *client);

/* state.c */
struct amrdma_node *amrdma_lane_node(const struct amrdma_lane *lane);
bool amrdma_lane_roams(const struct amrdma_lane *lane);
u64 amrdma_lane_describe_flows(const struct amrdma_lane *lane);

/* path.c */
void amrdma_lane_addr(struct amrdma_lane *lane, struct amrdma_addr *addr);
bool amrdma_lane_has_lapsed(struct amrdma_lane *lane, const struct amrdma_addr *addr);

/* poll.c. Hold no flow's lock. The first three return whether they took the lane's. */
bool amrdma_client_kick(struct amrdma_lane_client *client);
bool amrdma_client_kick_later(struct amrdma_lane_client *client);
bool amrdma_client_send(struct amrdma_lane_client *client);
bool amrdma_client_poll_begin(struct amrdma_lane_client *client);
void amrdma_client_poll(struct amrdma_lane_client *client);
void amrdma_client_poll_end(struct amrdma_lane_client *client);

/* piece.c, from within the fill op. */
bool amrdma_client_piece_room(struct amrdma_lane_client *client);
u32 amrdma_client_piece_size(struct amrdma_lane_client *client, const struct amrdma_range *range);
int amrdma_client_ask(struct amrdma_lane_client *client, struct amrdma_frame *frame,
		      const struct amrdma_piece *piece, enum amrdma_transfer_op op,
		      const struct amrdma_wire_piece *request);

#endif
