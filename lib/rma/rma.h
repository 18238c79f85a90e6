/* SPDX-License-Identifier: MIT */
/* Puts, gets, atomics, signals and bulk calls, from when they are made until they end. */
#ifndef AMR_OPERATION_H
#define AMR_OPERATION_H

#include "region/region.h"

enum operation_place {
	OPERATION_QUEUED,
	OPERATION_IN_SLOT,
	OPERATION_IN_KERNEL,
	OPERATION_MOVED,	/* for better or worse; a bulk call may still want its answer */
};

struct operation {
	struct list node;		/* in its peer's list, oldest first */
	struct operation *next;		/* in a slot, a list of the endpoint's, or free */
	struct amrdma_peer *peer;
	uint64_t serial;
	enum operation_place place;

	/* One of these two is set. */
	enum amrdma_opcode opcode;
	enum amrdma_transfer_op transfer;
	uint64_t region;
	uint64_t offset;
	struct amrdma_signal_op signal;
	struct extent local;		/* of a transfer, or for a result */
	const struct amrdma_operation *record;
	uint32_t id;			/* in the kernel */

	/* A bulk call's run, with its header. */
	__le64 *call;
	uint32_t call_size;
	struct request *request;
	bool wants_answer;
	bool call_lost;			/* no answer will come */

	struct amrdma_completion *completion;
	void (*done)(struct amrdma_peer *peer, int error, void *arg);
	void *arg;
	int error;
	bool unordered;
	bool heard;			/* its error has somewhere to go but on_error */
	bool cancelled;
	bool not_run;
	bool lost_with_flow;
};

/* operation.c */
struct operation *amr_operation_create(struct amrdma_peer *peer,
				       struct amrdma_completion *completion);
void amr_operation_withdraw(struct operation *op);
int amr_operation_send(struct operation *op, struct item *item,
		       const struct amrdma_call_options *options);
void amr_operation_moved(struct operation *op, int error, bool not_run);
void amr_operation_lost(struct operation *op, int cause, bool not_run);
int amr_status_error(uint64_t status);

/* small.c */
bool amr_small_pack(struct amrdma_peer *peer, const struct item *item);

/* transfer.c */
void amr_transfer_submit(struct operation *op);
void amr_fetch_submit(struct operation *op);
void amr_transfer_cancel(struct operation *op);

/* access.c */
int amr_operation_aim(struct operation *op, const struct amrdma_locator *locator, uint64_t offset,
		      uint64_t size);
void amr_operation_put(struct operation *op, struct extent *source, struct item *item);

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

#endif
