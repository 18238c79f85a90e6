/* SPDX-License-Identifier: GPL-2.0 */
/* All that a link knows of a flow, and all that a flow knows of a link. */
#ifndef AMRDMA_CLIENT_H
#define AMRDMA_CLIENT_H

#include <linux/list.h>
#include <linux/rbtree.h>

#include "wire.h"

struct amrdma_link;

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
	/* On the route's list while it dials, then under link->queue_lock. */
	struct list_head queue;
	enum amrdma_urgency urgency;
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
void amrdma_client_adopt(struct amrdma_client *client, struct amrdma_link *link, u64 id);
void amrdma_client_schedule(struct amrdma_client *client, enum amrdma_urgency urgency);
void amrdma_client_kick(struct amrdma_client *client);
void amrdma_client_kick_later(struct amrdma_client *client);
void amrdma_client_destroy(struct amrdma_client *client);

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
void amrdma_client_detached(struct amrdma_client *client, int error);

#endif
