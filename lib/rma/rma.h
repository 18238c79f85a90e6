/* SPDX-License-Identifier: MIT */
/*
 * Puts, gets, atomics, signals and bulk calls, from when they are made until they end. The
 * layers below reach this one only through struct amr_pending_ops, struct amr_rma_hooks and a
 * call's deliver function.
 */
#ifndef AMR_RMA_H
#define AMR_RMA_H

#include "call/call.h"

enum operation_place {
	OPERATION_QUEUED,
	OPERATION_IN_SLOT,
	OPERATION_IN_KERNEL,
	OPERATION_MOVED,	/* for better or worse; a bulk call may still want its reply */
};

struct operation {
	struct amr_pending pending;
	struct operation *next_free;
	struct amrdma_peer *peer;
	enum operation_place place;

	/* At most one of these two is set. A bulk call with no data has neither. */
	enum amrdma_opcode opcode;
	enum amrdma_transfer_op transfer;
	uint32_t id;			/* of a transfer in the kernel */
	uint64_t region;
	uint64_t offset;
	struct amrdma_signal_op signal;
	struct extent local;		/* of a transfer, or for a result */
	const struct amrdma_operation *record;	/* in its slot */
	struct {
		uint32_t ended;		/* bytes, whose slots have come back */
		int error;
		bool ran;		/* a part has had its effect, or may have */
	} parts;			/* parts.c's */

	/* A bulk call's run, on the heap, and that run's commit word. */
	char *call;
	uint64_t call_commit;
	/* Outlasts pending.wants_reply, so that the operation survives its own on_result. */
	bool awaits_reply;
	bool call_lost;			/* no reply will come */

	void (*done)(struct amrdma_peer *peer, int error, void *arg);
	void *arg;
	int error;
	uint16_t handler;		/* of a bulk call, as in struct amr_cause */
	uint16_t reply_fate;		/* 1 + the fate that came with its reply's error, or 0 */
	bool unordered;
	bool heard;			/* its error has somewhere to go but on_error */
	bool lost_with_flow;
	bool refused;			/* @error came from moving its data */
};

/* transfer.c's. */
struct transfers {
	struct operation **by_id;
	uint32_t next_id;
	uint32_t fetches;
	uint32_t others;
	struct amr_pending_fifo waiting;	/* fetches */
};

/* arrival.c's: the pulls that peers have made here. */
struct pulls {
	struct list waiting;
	struct list fetched;
	size_t bytes;
	struct amrdma_region *page;	/* which the next small ones share */
	size_t page_used;
};

struct amr_endpoint_rma {
	struct operation *free_operations;	/* operation.c */
	struct transfers transfers;
	struct pulls pulls;
};

/* parts.c's: where the large gets that are under way will write. */
struct gets {
	const char *start;
	const char *end;
	uint32_t in_parts;
};

struct amr_peer_rma {
	struct gets gets;
	uint32_t transfers;		/* transfer.c */
	unsigned int pulls;		/* arrival.c: the peer's, until they run */
	unsigned int deliveries;	/* delivery.c */
	struct list semaphores;		/* semaphore.c, under the mailbox's lock */
};

static inline struct operation *operation_of(struct amr_pending *pending)
{
	return pending ? list_owner(pending, struct operation, pending) : NULL;
}

/* operation.c */
struct operation *amr_operation_alloc(struct amrdma_peer *peer, const struct amr_pending_ops *ops,
				      struct amrdma_completion *completion);
void amr_operation_let_go(struct operation *op, int error);
void amr_operation_withdraw(struct operation *op);
void amr_operation_moved(struct operation *op, int error, bool not_run);
void amr_operation_lost(struct operation *op, int cause, bool not_run);
void amr_operation_replied(struct amr_pending *pending, const struct amr_cause *cause);
void amr_operation_report(struct amr_pending *pending);
bool amr_operations_unmoved(const struct amrdma_peer *peer);
void amr_operations_destroy(struct amrdma_endpoint *ep);
int amr_status_error(uint64_t status);

/* small.c */
bool amr_small_pack(struct amrdma_peer *peer, const struct item *item);
int amr_small_take_result(const struct operation *op);

/* transfer.c */
bool amr_transfer_available(const struct amrdma_peer *peer);
bool amr_transfer_pack(struct operation *op);
void amr_fetch_submit(struct operation *op);
void amr_transfer_ended(struct amrdma_endpoint *ep, const struct amrdma_event *event);
void amr_transfer_cancel(struct operation *op);
void amr_transfers_stop(struct amrdma_endpoint *ep);

/* parts.c */
bool amr_large_pack(struct operation *op, const struct item *item);
void amr_part_ended(const struct amr_part *part, int error, bool unsent);
void amr_parts_ended(struct operation *op, int error, bool unsent);

static inline bool amr_in_parts(const struct operation *op)
{
	return op->opcode == AMRDMA_OP_PUT_PART || op->opcode == AMRDMA_OP_GET_PART;
}

/* start.c */
struct operation *amr_operation_create(struct amrdma_peer *peer,
				       struct amrdma_completion *completion);
int amr_operation_aim(struct operation *op, const struct amrdma_locator *locator, uint64_t offset,
		      uint64_t size);
void amr_operation_put(struct operation *op, struct extent *source, struct item *item);
int amr_operation_send(struct operation *op, struct item *item,
		       const struct amrdma_call_options *options);

/* bulk.c */
struct bulk_call {
	unsigned int id;
	const struct amrdma_locator *to;	/* NULL for a pull */
	uint64_t to_offset;
	const struct amrdma_buffer *buffer;
	size_t offset;
	size_t size;
};

int amr_bulk_options(struct amrdma_bulk_options *to, const struct amrdma_bulk_options *from,
		     unsigned int more_flags);
int amr_bulk_call(struct amrdma_peer *peer, const struct bulk_call *call,
		  const struct amrdma_bulk_options *options);

/* delivery.c */
int amr_deliver(const struct amrdma_call *call, const struct reply *reply);

/* arrival.c */
int amr_bulk_arrive(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const void *data,
		    size_t size);
void amr_bulk_end(struct amrdma_endpoint *ep, struct bulk *bulk);
bool amr_pulls_ready(const struct amrdma_endpoint *ep);
unsigned int amr_pulls_run(struct amrdma_endpoint *ep, unsigned int budget);
void amr_pulls_destroy(struct amrdma_endpoint *ep);

/* semaphore.c */
void amr_semaphores_end(struct amrdma_peer *peer, int error);

#endif
