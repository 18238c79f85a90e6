/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The messages and records of a flow to a test server, one flow at a time on a link.
 * It keeps no data to send again, so the server must never run out of room.
 */
#ifndef PEER_FLOW_H
#define PEER_FLOW_H

#include "../../lib/party.h"
#include "link.h"

/* The room that this peer offers. */
#define FLOW_WINDOW	(1 << 20)

struct flow {
	struct link *link;
	uint64_t id;
	int port;
	bool accepted;
	int refusal;
	uint32_t window;
	uint64_t sent;		/* bytes */
	uint64_t acked;
	uint64_t received;
	uint64_t calls_sent;	/* numbered ones */
	uint64_t calls_received;
	void *awaited;		/* where the answer or the result goes, until it has come */
	size_t awaited_size;
	uint64_t operation;	/* the offset of the last one sent */
};

/* Returns 0, or the reason of the refusal. */
int flow_open(struct flow *flow, struct link *link, int port);
/* Returns once the module has accepted all that was sent. */
void flow_settle(struct flow *flow);
void flow_close(struct flow *flow);

/* Each call takes a frame of its own. */
void flow_call(struct flow *flow, unsigned int id, const void *data, size_t size);
void flow_send_numbered(struct flow *flow, int count, size_t size);
void flow_invoke(struct flow *flow, unsigned int id, const void *data, size_t size, void *answer,
		 size_t answer_size);
uint64_t flow_fetch_add(struct flow *flow, const struct amrdma_locator *word, uint64_t addend);
/* Fills @target with one piece, and returns the status in its DONE. */
uint32_t flow_put(struct flow *flow, const struct amrdma_locator *target, void *data);

/* These only add a message to the link's next frame. */
void flow_add_open(struct flow *flow);
void flow_add_put(struct flow *flow, const struct amrdma_locator *target, const void *data,
		  uint32_t rkey);

#endif
