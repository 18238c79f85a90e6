// SPDX-License-Identifier: MIT
/*
 * Starting an operation. Small or large, it goes through its peer's queue as a call does, which
 * is what keeps it in the flow's order. The ops here are all that send/ knows of it.
 */
#include "endpoint.h"

static bool operation_pack(struct amrdma_peer *peer, struct item *item)
{
	struct operation *op = operation_of(item->pending);

	/* Cancelled in the queue. It is counted as packed, so that its request can be failed. */
	if (op->pending.cancelled) {
		amr_packed(peer, item);
		op->call_lost = true;
		amr_operation_moved(op, -ECANCELED, true);
		return true;
	}
	return op->transfer ? amr_large_pack(op, item) : amr_small_pack(peer, item);
}

/* After an error, a bulk call's request fails with the peer. */
static void operation_ended(struct amr_pending *pending, int error, bool unsent)
{
	struct operation *op = operation_of(pending);

	if (amr_in_parts(op))
		amr_parts_ended(op, error, unsent);
	else if (error)
		amr_operation_lost(op, error, unsent);
	else
		amr_operation_moved(op, amr_small_take_result(op), true);
}

/* The completion of a transfer in the kernel ends only when that has let go of the memory. */
static void operation_cancel(struct amr_pending *pending)
{
	struct operation *op = operation_of(pending);

	if (op->place == OPERATION_IN_KERNEL)
		amr_transfer_cancel(op);
	else
		amr_operation_let_go(op, -ECANCELED);
}

static const struct amr_pending_ops operation_ops = {
	.pack = operation_pack,
	.ended = operation_ended,
	.part_ended = amr_part_ended,
	.replied = amr_operation_replied,
	.cancel = operation_cancel,
	.report = amr_operation_report,
};

/* Returns NULL if there is no memory. Else the operation must be sent or withdrawn. */
struct operation *amr_operation_create(struct amrdma_peer *peer,
				       struct amrdma_completion *completion)
{
	return amr_operation_alloc(peer, &operation_ops, completion);
}

/* Points it at @size bytes from @offset in @locator. */
int amr_operation_aim(struct operation *op, const struct amrdma_locator *locator, uint64_t offset,
		      uint64_t size)
{
	struct amrdma_locator part = *locator;
	int err = amrdma_locator_narrow(&part, offset, size);

	if (err)
		return err;
	op->region = part.region;
	op->offset = part.offset;
	return part.region ? 0 : -ESTALE;
}

/* A large put takes over @source. A small one is copied from it while it is being sent. */
void amr_operation_put(struct operation *op, struct extent *source, struct item *item)
{
	if (source->size > AMRDMA_SMALL_MAX) {
		op->transfer = AMRDMA_TRANSFER_PUT;
		op->local = *source;
		*source = (struct extent) {};
	} else {
		op->opcode = op->signal.region ? AMRDMA_OP_PUT_SIGNAL : AMRDMA_OP_PUT;
		item->data = source->data;
		item->size = source->size;
	}
}

/* Sends it as a call would be sent, or withdraws it. After success it may be gone already. */
int amr_operation_send(struct operation *op, struct item *item,
		       const struct amrdma_call_options *options)
{
	struct amrdma_peer *peer = op->peer;
	int err;

	item->pending = &op->pending;
	err = amr_send(peer, item, options);
	if (err && peer->ep)
		amr_operation_withdraw(op);
	return err;
}
