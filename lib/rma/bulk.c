// SPDX-License-Identifier: MIT
/*
 * The caller's side of bulk calls. Each is an operation, for its data, and a request too. A
 * push puts the data and then sends the call. A pull sends the call with an offer, and the
 * target fetches the data.
 */
#include "send/pack.h"

int amr_bulk_options(struct amrdma_bulk_options *to, const struct amrdma_bulk_options *from,
		     unsigned int more_flags)
{
	int err = amr_copy_options(to, sizeof(*to), from, END_OF(to, to->result_locator));

	if (err)
		return err;
	if (to->flags & ~(AMRDMA_NONBLOCK | AMRDMA_UNBATCHED | AMRDMA_UNORDERED | more_flags))
		return -EOPNOTSUPP;
	if ((to->args_size && !to->args) || (to->result_size && !to->result) ||
	    (to->result && to->result_locator))
		return -EINVAL;
	if (to->result_locator && !to->result_locator->region)
		return -ESTALE;
	return to->args_size > AMRDMA_ARGS_MAX ? -EMSGSIZE : 0;
}

/* Writes the call's record as a run of its own, since the kernel sends it with a transfer. */
static int bulk_write_call(struct operation *op, const struct bulk_call *call,
			   const struct amrdma_bulk_options *options)
{
	uint32_t size = sizeof(struct bulk_header) + options->args_size;
	uint32_t tag = record_type(KIND_CONTROL, CONTROL_BULK) | size;
	struct amrdma_locator result = {};
	struct bulk_header *header;
	struct amr_batch batch;
	__le64 commit_word;

	op->call = calloc(1, record_need(size));
	if (!op->call)
		return -ENOMEM;
	if (options->result_locator)
		result = *options->result_locator;
	batch = batch_on_buffer(op->call, record_need(size), &commit_word);
	header = (struct bulk_header *)record_place(&batch, tag);
	*header = (struct bulk_header) {
		.number = htole64(op->pending.number),
		.size = htole64(call->size),
		.region = htole64(op->region),
		.offset = htole64(op->offset),
		.result_region = htole64(result.region),
		.result_offset = htole64(result.offset),
		.result_length = htole64(result.length),
		.id = htole32(call->id),
	};
	if (options->args_size)
		memcpy(header + 1, options->args, options->args_size);
	record_commit(&batch, tag);
	op->call_commit = batch.commit;
	return 0;
}

static int bulk_start(struct amrdma_peer *peer, const struct bulk_call *call, struct extent *source,
		      const struct amrdma_bulk_options *options)
{
	const struct amrdma_call_options sending = {
		.flags = options->flags | (peer->ep->options.flags & AMRDMA_NONBLOCK) | CALL_BULK,
		.timeout_ms = options->timeout_ms ?: -1,
		.result = options->result,
		.result_size = options->result_size,
		.result_length = options->result_length,
		.on_result = options->on_result,
		.arg = options->arg,
	};
	struct item item = {};
	struct operation *op;
	int err = amr_request_admit(peer, &item, &sending);

	if (err)
		return err;
	op = amr_operation_create(peer, options->completion);
	if (!op)
		return -ENOMEM;
	op->awaits_reply = true;
	op->handler = amr_cause_handler(call->id);
	op->heard |= !!options->on_result;
	op->unordered = options->flags & AMRDMA_UNORDERED;
	if (call->to)
		err = amr_operation_aim(op, call->to, call->to_offset, call->size);
	if (!err) {
		amr_request_attach(peer, &op->pending, &sending, options->result_locator);
		err = bulk_write_call(op, call, options);
	}
	if (err) {
		amr_operation_withdraw(op);
		return err;
	}

	if (call->to) {
		amr_operation_put(op, source, &item);
	} else if (call->size) {
		op->transfer = AMRDMA_TRANSFER_OFFER;
		op->region = op->pending.number;
		op->local = *source;
		*source = (struct extent) {};
	}
	return amr_operation_send(op, &item, &sending);
}

int amr_bulk_call(struct amrdma_peer *peer, const struct bulk_call *call,
		  const struct amrdma_bulk_options *options)
{
	AMR_GUARD(amr_endpoint_of(peer));
	struct extent source = {};
	int err = amr_check_call(peer, call->id, 0);

	if (!err && (call->buffer || call->offset || call->size))
		err = amr_extent_of(call->buffer, call->offset, call->size, &source);
	if (err)
		return err;
	amr_peer_pin(peer);
	err = bulk_start(peer, call, &source, options);
	amr_extent_drop(&source);
	if (!peer->ep)
		return -EBADF;
	amr_peer_unpin(peer);
	return amr_cause_not_made(err, call->id);
}

int amrdma_call_pull(struct amrdma_peer *peer, unsigned int id, const struct amrdma_buffer *buffer,
		     size_t offset, size_t size, const struct amrdma_bulk_options *user_options)
{
	const struct bulk_call call = { id, NULL, 0, buffer, offset, size };
	struct amrdma_bulk_options options;

	return amr_bulk_options(&options, user_options, 0) ?: amr_bulk_call(peer, &call, &options);
}

int amrdma_call_push(struct amrdma_peer *peer, unsigned int id, const struct amrdma_locator *to,
		     uint64_t to_offset, const struct amrdma_buffer *buffer, size_t offset,
		     size_t size, const struct amrdma_bulk_options *user_options)
{
	const struct bulk_call call = { id, to, to_offset, buffer, offset, size };
	struct amrdma_bulk_options options;

	if (!to)
		return -EINVAL;
	return amr_bulk_options(&options, user_options, 0) ?: amr_bulk_call(peer, &call, &options);
}
