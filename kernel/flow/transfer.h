/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_TRANSFER_H
#define AMRDMA_TRANSFER_H

#include "lane/client.h"

struct amrdma_flow;
struct amrdma_slot;

/*
 * A transfer that this endpoint began, under its flow's lock. It names its region
 * by handle: only a piece under way keeps that pinned, and the flow alive.
 */
struct amrdma_transfer {
	struct list_head node;
	struct amrdma_flow *flow;
	struct amrdma_cmd_transfer cmd;
	u64 position;		/* in the flow, if ordered */
	u64 address;		/* of the local memory, which two regions may share */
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

struct amrdma_transfers {
	struct list_head ordered;
	struct list_head unordered;
	struct list_head offers;	/* the unordered ones */
	struct list_head releases;	/* fetches that have ended, to be told to the peer */
	u64 cut;			/* nothing from here on may go */
	u64 ack_asked;
	u32 reported;			/* those still listed, which the endpoint counts no more */
	bool unordered_next;
};

void amrdma_transfers_init(struct amrdma_transfers *transfers);
struct amrdma_transfer *amrdma_transfer_create(const struct amrdma_cmd_transfer *cmd);
void amrdma_transfer_free(struct amrdma_transfer *transfer);

/* These take the flow's lock. */
int amrdma_transfer_start(struct amrdma_flow *flow, struct amrdma_transfer *transfer);
void amrdma_transfer_cancel(struct amrdma_flow *flow, u32 id);
void amrdma_transfers_cancel(struct amrdma_flow *flow);
bool amrdma_transfers_ask(struct amrdma_flow *flow, struct amrdma_frame *frame);

/* These need it held. */
bool amrdma_transfers_idle(const struct amrdma_transfers *transfers);
bool amrdma_transfers_want_ack(struct amrdma_flow *flow);
bool amrdma_transfers_fill(struct amrdma_flow *flow, struct amrdma_frame *frame);
void amrdma_transfers_abort(struct amrdma_flow *flow, int error, bool fetches_too);
struct amrdma_transfer *amrdma_offer_find(struct amrdma_flow *flow, u64 number);
void amrdma_offer_release(struct amrdma_flow *flow, u64 number);
int amrdma_transfer_piece(struct amrdma_transfer *transfer, u64 offset,
			  struct amrdma_piece *piece);

#endif
