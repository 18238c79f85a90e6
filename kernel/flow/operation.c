// SPDX-License-Identifier: GPL-2.0
/*
 * Carrying out the small operations in a batch, and setting its calls apart from them.
 *
 * They run on this CPU, in the batch's order, before the process can see any call of the batch.
 * The sending process chose every byte, so each is checked, and a refusal is only a result.
 * A result is a copy of the operations that the sender writes back over its own.
 */
#include "flow/operation.h"
#include "flow/port.h"
#include "flow/runs.h"
#include "region/access.h"

struct walk {
	struct amrdma_batch *batch;
	/* The last ones used, for puts and for their signals. */
	struct amrdma_region *region;
	struct amrdma_region *word_region;
};

static struct amrdma_region *region_find(struct walk *walk, struct amrdma_region **last,
					 __le64 handle)
{
	struct amrdma_port *port = walk->batch->port;

	if (!*last || (*last)->handle != le64_to_cpu(handle)) {
		amrdma_region_put(*last);
		*last = amrdma_region_get(le64_to_cpu(handle), port->mm, port->key);
	}
	return *last;
}

static enum amrdma_status put_signal_execute(struct walk *walk, struct amrdma_region *region,
					     u64 offset, const struct amrdma_signal_op *signal,
					     u32 size)
{
	struct amrdma_region *word_region;
	enum amrdma_status status;

	if (size < sizeof(*signal))
		return AMRDMA_STATUS_INVALID;
	size -= sizeof(*signal);
	word_region = region_find(walk, &walk->word_region, signal->region);
	/* Both are checked first, so that a refusal changes nothing. */
	status = amrdma_region_check(region, AMRDMA_REGION_WRITE, offset, size);
	if (!status)
		status = amrdma_region_check_word(word_region, le64_to_cpu(signal->offset));
	if (status)
		return status;
	amrdma_region_write(region, offset, signal + 1, size);
	amrdma_region_atomic(word_region, le64_to_cpu(signal->offset), AMRDMA_OP_SIGNAL,
			     le64_to_cpu(signal->count), 0);
	return AMRDMA_STATUS_OK;
}

static enum amrdma_status put_part_execute(struct walk *walk, struct amrdma_region *region,
					   const struct amrdma_wire_part *part, u32 size)
{
	const struct amrdma_signal_op *signal = (const void *)(part + 1);
	u64 offset = le64_to_cpu(part->op.offset), extent;
	enum amrdma_status status;

	if (size < sizeof(*part) + sizeof(*signal))
		return AMRDMA_STATUS_INVALID;
	size -= sizeof(*part) + sizeof(*signal);
	extent = le64_to_cpu(part->extent);
	if (size > extent)
		return AMRDMA_STATUS_INVALID;
	status = amrdma_region_check(region, AMRDMA_REGION_WRITE, offset, extent);
	if (status)
		return status;
	if (signal->region && size == extent)
		return put_signal_execute(walk, region, offset, signal, sizeof(*signal) + size);
	if (signal->region)
		status = amrdma_region_check_word(region_find(walk, &walk->word_region,
							      signal->region),
						  le64_to_cpu(signal->offset));
	if (!status)
		amrdma_region_write(region, offset, signal + 1, size);
	return status;
}

static bool opcode_is_32_bit(u32 opcode)
{
	return opcode >= AMRDMA_OP_FETCH_ADD_32 && opcode <= AMRDMA_OP_COMPARE_SWAP_32;
}

static enum amrdma_status atomic_execute(struct amrdma_region *region, u64 offset, u32 opcode,
					 const __le64 *operands, u32 size, __le64 *old)
{
	bool compares = opcode == AMRDMA_OP_COMPARE_SWAP || opcode == AMRDMA_OP_COMPARE_SWAP_32;
	bool narrow = opcode_is_32_bit(opcode);
	enum amrdma_status status;
	u64 value, expected;

	if (size != (compares ? 2 : 1) * sizeof(*operands))
		return AMRDMA_STATUS_INVALID;
	status = amrdma_region_check_atomic(region, offset, narrow ? sizeof(u32) : sizeof(u64));
	if (status)
		return status;
	value = le64_to_cpu(operands[0]);
	expected = compares ? le64_to_cpu(operands[1]) : 0;
	if (narrow)
		value = amrdma_region_atomic32(region, offset, opcode, value, expected);
	else
		value = amrdma_region_atomic(region, offset, opcode, value, expected);
	if (old)
		*old = cpu_to_le64(value);
	return AMRDMA_STATUS_OK;
}

static bool opcode_has_result(u32 opcode)
{
	return opcode == AMRDMA_OP_GET || opcode == AMRDMA_OP_FETCH_ADD ||
	       opcode == AMRDMA_OP_SWAP || opcode == AMRDMA_OP_COMPARE_SWAP ||
	       opcode_is_32_bit(opcode);
}

/* @result is the copy of what follows the header, if the opcode has a result. */
static enum amrdma_status operation_execute(struct walk *walk, u32 tag,
					    const struct amrdma_operation *op, void *result)
{
	struct amrdma_region *region = region_find(walk, &walk->region, op->region);
	u32 size = AMRDMA_TAG_SIZE(tag) - sizeof(*op);
	u64 offset = le64_to_cpu(op->offset);
	const void *body = op + 1;
	enum amrdma_status status;

	switch (AMRDMA_TAG_OPCODE(tag)) {
	case AMRDMA_OP_PUT:
		status = amrdma_region_check(region, AMRDMA_REGION_WRITE, offset, size);
		if (!status)
			amrdma_region_write(region, offset, body, size);
		return status;
	case AMRDMA_OP_GET:
		status = amrdma_region_check(region, AMRDMA_REGION_READ, offset, size);
		if (!status)
			amrdma_region_read(region, offset, result, size);
		return status;
	case AMRDMA_OP_PUT_SIGNAL:
		return put_signal_execute(walk, region, offset, body, size);
	case AMRDMA_OP_PUT_PART:
		return put_part_execute(walk, region, (const void *)op, AMRDMA_TAG_SIZE(tag));
	case AMRDMA_OP_ADD ... AMRDMA_OP_SIGNAL:
	case AMRDMA_OP_FETCH_ADD_32 ... AMRDMA_OP_COMPARE_SWAP_32:
		return atomic_execute(region, offset, AMRDMA_TAG_OPCODE(tag), body, size, result);
	default:
		return AMRDMA_STATUS_INVALID;
	}
}

/* Starts a RESULT for @size bytes that begin @back bytes before the batch's end. */
static void *result_add(struct amrdma_batch *batch, u32 back, u32 size)
{
	const struct amrdma_wire_msg *data = batch->msg;
	struct amrdma_results *results = batch->results;
	struct amrdma_wire_msg *msg = (void *)results->data + results->size;
	u64 end = le64_to_cpu(data->value) + le32_to_cpu(data->arg);

	*msg = (struct amrdma_wire_msg) {
		.type = AMRDMA_MSG_RESULT,
		.size = cpu_to_le16(size),
		.value = cpu_to_le64(end - back),
	};
	results->size += sizeof(*msg) + size;
	return msg->body;
}

/* Starts one as a copy of the run's operations from @from on. Returns the copy. */
static void *result_start(struct amrdma_batch *batch, const void *from, u32 size)
{
	const void *body_end = batch->msg->body + le16_to_cpu(batch->msg->size);

	return memcpy(result_add(batch, body_end - from, size), from, size);
}

static void result_fail(struct amrdma_operation *result, enum amrdma_status status)
{
	result->region = 0;
	result->offset = cpu_to_le64(status);
}

static void run_execute(struct walk *walk, const struct amrdma_run *run)
{
	bool returns = opcode_has_result(AMRDMA_TAG_OPCODE(run->tag));
	u32 stride = ALIGN(AMRDMA_TAG_SIZE(run->tag), 8);
	const void *pos = run->start + AMRDMA_RUN_HEADER;
	const void *end = run->start + run->size;
	struct amrdma_operation *copy = NULL;

	if (returns)
		copy = result_start(walk->batch, pos, end - pos);
	for (; pos < end; pos += stride) {
		enum amrdma_status status;

		status = operation_execute(walk, run->tag, pos, returns ? copy + 1 : NULL);
		/* A CPU or a device that sees a later write must see this one too. */
		dma_wmb();
		if (status) {
			/* A run without results gets a copy only from its first failure on. */
			if (!copy)
				copy = result_start(walk->batch, pos, end - pos);
			result_fail(copy, status);
		}
		if (copy)
			copy = (void *)copy + stride;
	}
}

/* The bytes of a GET's operations, with their room. */
static u32 gets_size(const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_gets *gets = (const void *)msg->body;
	u32 count = (le16_to_cpu(msg->size) - sizeof(*gets)) / sizeof(gets->parts[0]);

	return count * ALIGN(le32_to_cpu(gets->size), 8);
}

static void gets_execute(struct walk *walk)
{
	const struct amrdma_wire_gets *gets = (const void *)walk->batch->msg->body;
	const struct amrdma_wire_part *part = gets->parts;
	u32 total = gets_size(walk->batch->msg), stride = ALIGN(le32_to_cpu(gets->size), 8);
	u32 size = le32_to_cpu(gets->size) - sizeof(*part);
	void *pos = result_add(walk->batch, total, total), *end = pos + total;

	for (; pos < end; pos += stride, part++) {
		struct amrdma_region *region = region_find(walk, &walk->region, part->op.region);
		u64 offset = le64_to_cpu(part->op.offset), extent = le64_to_cpu(part->extent);
		enum amrdma_status status = AMRDMA_STATUS_INVALID;
		u32 filled = sizeof(*part);

		memcpy(pos, part, sizeof(*part));
		if (size <= extent)
			status = amrdma_region_check(region, AMRDMA_REGION_READ, offset, extent);
		if (status) {
			result_fail(pos, status);
		} else {
			amrdma_region_read(region, offset, pos + filled, size);
			filled += size;
		}
		memset(pos + filled, 0, stride - filled);
	}
}

/* Fills in the sizes. */
void amrdma_batch_survey(struct amrdma_batch *batch)
{
	const void *pos = batch->msg->body, *end = pos + le16_to_cpu(batch->msg->size);
	struct amrdma_run run;

	if (batch->msg->type == AMRDMA_MSG_GET) {
		batch->results_room = sizeof(*batch->msg) + gets_size(batch->msg);
		return;
	}
	for (; amrdma_run_parse(&run, pos, end); pos += run.size) {
		if (run.kind == AMRDMA_RUN_OPAQUE)
			batch->opaque_size += run.size;
		else if (run.kind == AMRDMA_RUN_OPERATIONS)
			batch->results_room += sizeof(*batch->msg) + run.size - AMRDMA_RUN_HEADER;
	}
}

/* Carries out the operations, and copies the other runs to @opaque. Never sleeps. */
void amrdma_batch_take(void *opaque, void *arg)
{
	struct amrdma_batch *batch = arg;
	const void *pos = batch->msg->body, *end = pos + le16_to_cpu(batch->msg->size);
	struct walk walk = { .batch = batch };
	struct amrdma_run run;

	if (batch->msg->type == AMRDMA_MSG_GET) {
		gets_execute(&walk);
		amrdma_region_put(walk.region);
		return;
	}
	/* Most batches hold only calls. */
	if (batch->opaque_size == end - pos) {
		memcpy(opaque, pos, end - pos);
		return;
	}
	for (; amrdma_run_parse(&run, pos, end); pos += run.size) {
		if (run.kind == AMRDMA_RUN_OPERATIONS) {
			run_execute(&walk, &run);
		} else if (run.kind == AMRDMA_RUN_OPAQUE) {
			memcpy(opaque, pos, run.size);
			opaque += run.size;
		}
	}
	amrdma_region_put(walk.region);
	amrdma_region_put(walk.word_region);
}
