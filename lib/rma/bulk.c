// SPDX-License-Identifier: MIT
/*
 * The caller's side of bulk calls. Each is a request too, with a number of its
 * own, since its record may reach the flow long after those of later calls.
 */
#include "rma/rma.h"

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

static int write_call(struct operation *op, const struct bulk_call *call,
		      const struct amrdma_bulk_options *options)
{
	const struct amrdma_locator result = options->result_locator ? *options->result_locator :
								       (struct amrdma_locator) {};
	uint32_t size = sizeof(struct bulk_header) + options->args_size;
	struct bulk_header *header;

	op->call_size = AMRDMA_RUN_HEADER + record_stride(size);
	op->call = calloc(1, op->call_size);
	if (!op->call)
		return -ENOMEM;
	op->call[0] = htole64(AMRDMA_RUN(record_type(KIND_CONTROL, CONTROL_BULK) | size, 0,
					 op->call_size));
	header = (struct bulk_header *)(op->call + 1);
	*header = (struct bulk_header) {
		.number = htole64(BULK_NUMBER | op->peer->requests.next_bulk++),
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
	return 0;
}

static int start(struct amrdma_peer *peer, const struct bulk_call *call, struct extent *source,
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
	int err = amr_request_make(peer, &item, &sending);

	if (err)
		return err;
	op = amr_operation_create(peer, options->completion);
	if (!op) {
		amr_request_withdraw(peer, item.request);
		return -ENOMEM;
	}
	op->request = item.request;
	op->wants_answer = true;
	op->request->operation = op;
	op->request->to_locator = options->result_locator;
	op->heard |= !!options->on_result;
	op->unordered = options->flags & AMRDMA_UNORDERED;
	err = call->to ? amr_operation_aim(op, call->to, call->to_offset, call->size) : 0;
	err = err ?: write_call(op, call, options);
	if (err) {
		amr_operation_withdraw(op);
		return err;
	}

	op->request->number = le64toh(((const struct bulk_header *)(op->call + 1))->number);
	if (call->to) {
		amr_operation_put(op, source, &item);
	} else if (call->size) {
		op->transfer = AMRDMA_TRANSFER_OFFER;
		op->region = op->request->number;
		op->local = *source;
		*source = (struct extent) {};
	}
	return amr_operation_send(op, &item, &sending);
}

int amr_bulk_call(struct amrdma_peer *peer, const struct bulk_call *call,
		  const struct amrdma_bulk_options *options)
{
	struct extent source = {};
	int err = amr_check_call(peer, call->id, 0);

	if (!err && (call->buffer || call->offset || call->size))
		err = amr_extent_of(call->buffer, call->offset, call->size, &source);
	if (err)
		return err;
	peer->pins++;
	err = start(peer, call, &source, options);
	amr_extent_drop(&source);
	if (!peer->ep)
		return -EBADF;
	amr_peer_unpin(peer);
	return err;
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
