/* SPDX-License-Identifier: GPL-2.0 */
/* All that a link knows of a flow, and all that a flow knows of a link. */
#ifndef AMRDMA_CLIENT_H
#define AMRDMA_CLIENT_H

#include <linux/ktime.h>
#include <linux/list.h>
#include <linux/rbtree.h>

#include "base/wire.h"

struct amrdma_link;
struct amrdma_region;
struct amrdma_transfer;
struct page;

enum amrdma_urgency {
	AMRDMA_IDLE,
	AMRDMA_LAZY,		/* join the next frame, or go within two jiffies */
	AMRDMA_READY,
	AMRDMA_PARKED,		/* waits its turn to send OPEN */
	AMRDMA_DETACHED,
};

struct amrdma_client {
	/* Set once, with a reference that amrdma_client_destroy() drops. */
	struct amrdma_link *link;
	u64 id;
	struct rb_node node;
	bool opening;		/* counted in link->opening */
	/* Waiting for a piece, under link->lock. */
	struct list_head starved;
	bool has_turn;
	/* On the route's list while it dials, then under link->queue_lock. */
	struct list_head queue;
	enum amrdma_urgency urgency;
};

/* Pinned memory that one PIECE moves, at either end. */
struct amrdma_piece {
	struct page **pages;
	u32 offset;		/* in the first page */
	u32 length;
	bool written;
	bool repeated;		/* asked for again, so an earlier try may have moved it */
	/* The flow layer's, for amrdma_piece_done(). */
	struct amrdma_region *region;
	struct amrdma_transfer *transfer;
};

/* The unfilled rest of a frame. */
struct amrdma_frame {
	void *pos;
	void *end;
};

static inline bool amrdma_frame_fits(const struct amrdma_frame *frame, size_t body)
{
	return sizeof(struct amrdma_wire_msg) + body <= (size_t)(frame->end - frame->pos);
}

struct amrdma_wire_msg *amrdma_frame_add(struct amrdma_frame *frame, enum amrdma_msg_type type,
					 u64 id, size_t body);

const struct amrdma_addr *amrdma_link_addr(const struct amrdma_link *link);
u64 amrdma_client_link_number(struct amrdma_client *client);
void amrdma_client_adopt(struct amrdma_client *client, struct amrdma_link *link, u64 id);
void amrdma_client_schedule(struct amrdma_client *client, enum amrdma_urgency urgency);
void amrdma_client_kick(struct amrdma_client *client);
void amrdma_client_kick_later(struct amrdma_client *client);
void amrdma_client_poll(struct amrdma_client *client, ktime_t now);
void amrdma_client_stop_polling(struct amrdma_client *client);
void amrdma_client_destroy(struct amrdma_client *client);

/* For amrdma_client_fill(). The second may sleep. */
u32 amrdma_client_piece_room(struct amrdma_client *client);
int amrdma_client_ask(struct amrdma_client *client, struct amrdma_frame *frame,
		      const struct amrdma_piece *piece, enum amrdma_transfer_op op,
		      const struct amrdma_wire_piece *request);

/*
 * The flow layer implements the rest. The link calls them under its lock, and
 * its last call on any client is amrdma_client_detached().
 */
enum amrdma_verdict {
	AMRDMA_GO_ON,
	AMRDMA_FRAME_FULL,	/* has more to send than fitted */
	AMRDMA_FINISHED,
	AMRDMA_VIOLATION,	/* the other node broke the protocol */
};

enum amrdma_reason amrdma_client_accept(struct amrdma_link *link, u64 id,
					const struct amrdma_wire_msg *msg);
enum amrdma_verdict amrdma_client_fill(struct amrdma_client *client, struct amrdma_frame *frame);
enum amrdma_verdict amrdma_client_receive(struct amrdma_client *client,
					  const struct amrdma_wire_msg *msg);
enum amrdma_status amrdma_client_serve(struct amrdma_client *client,
				       const struct amrdma_wire_msg *msg,
				       struct amrdma_piece *piece);
void amrdma_client_detached(struct amrdma_client *client, int error);
/* Ends a piece that was asked for or served, perhaps after its client was detached. */
void amrdma_piece_done(struct amrdma_piece *piece, int error, enum amrdma_status status);

#endif
