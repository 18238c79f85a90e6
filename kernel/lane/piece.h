/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_PIECE_H
#define AMRDMA_PIECE_H

#include "lane/client.h"

struct amrdma_asked {
	struct amrdma_piece piece;
	enum amrdma_status status;
	/* For asking again. */
	u64 flow;
	enum amrdma_transfer_op op;
	struct amrdma_wire_piece request;
};

struct amrdma_served {
	struct amrdma_piece piece;
	enum amrdma_status status;
	u64 addr;
	u32 rkey;
	bool final;		/* if it is asked for again, the status is the answer */
};

/*
 * A link's pieces, under its lock. Each side answers them in the order asked, so
 * both are rings, and an entry's mapping is the QP's with the same index.
 */
struct amrdma_pieces {
	struct amrdma_asked asked[AMRDMA_PIECES];
	u32 asked_count;
	u32 asked_here;		/* on this connection */
	u32 answered;
	u32 retired;

	struct amrdma_served served[AMRDMA_PIECES];
	u32 ever_served;
	u32 served_count;
	u32 started;
	u32 moved;
	u32 reported;

	struct list_head starved;
	unsigned int asked_looks;
	unsigned int served_looks;
};

int amrdma_pieces_receive(struct amrdma_link *link, struct amrdma_client *client,
			  const struct amrdma_wire_msg *msg);
int amrdma_pieces_receive_done(struct amrdma_link *link, const struct amrdma_wire_msg *msg);
bool amrdma_pieces_start(struct amrdma_link *link);
void amrdma_pieces_advance(struct amrdma_link *link);
bool amrdma_pieces_due(const struct amrdma_pieces *pieces);
bool amrdma_pieces_idle(const struct amrdma_pieces *pieces);
int amrdma_pieces_fill(struct amrdma_link *link, struct amrdma_frame *frame);
bool amrdma_pieces_pass_turn(struct amrdma_link *link);
unsigned int amrdma_pieces_look(struct amrdma_pieces *pieces);
void amrdma_pieces_interrupt(struct amrdma_link *link);
int amrdma_pieces_resume(struct amrdma_link *link, u32 answered);
void amrdma_pieces_fail(struct amrdma_link *link);

#endif
