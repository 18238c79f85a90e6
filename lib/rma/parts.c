// SPDX-License-Identifier: MIT
/*
 * Puts and gets that are too large for any one slot, and too small to pay for a transfer. They
 * travel in batches, a part in each slot. All parts are packed at once, so an operation is never
 * half sent, and it lives until its last slot has come back.
 *
 * Such an operation starts as a transfer, and stays one if slots are scarce.
 */
#include "send/pack.h"

/* Less room than this is not worth a part. */
#define PART_MIN	512
#define GATHER_MAX_US	1000

struct part {
	struct amrdma_operation op;
	__le64 extent;
};

static uint32_t part_header_size(const struct operation *op)
{
	return sizeof(struct part) + (op->opcode == AMRDMA_OP_PUT_PART ? sizeof(op->signal) : 0);
}

/* The most narrow slots that @size bytes can take. */
static uint32_t slots_needed(size_t size)
{
	return size / (AMRDMA_SLOT_SIZE - 64) + 1;
}

/* Returns how many of @left bytes the open slot takes, having opened another if need be. */
static uint32_t put_make_room(struct operation *op, uint32_t left)
{
	uint32_t header = AMRDMA_RUN_HEADER + part_header_size(op);
	struct amr_batch *batch = &op->peer->batch;

	if (batch_room(batch) < header + min(record_stride(left), PART_MIN))
		amr_slot_next(op->peer, header + record_stride(left));
	return min(left, batch_room(batch) - header);
}

/* The same for a get, whose run must be alone in its slot. Gets of one size share a run. */
static uint32_t get_make_room(struct operation *op, uint32_t left)
{
	uint32_t header = AMRDMA_RUN_HEADER + part_header_size(op);
	uint32_t size = part_header_size(op) + left;
	struct amrdma_peer *peer = op->peer;

	if (size <= RECORD_MAX &&
	    AMRDMA_RUN_TAG(peer->batch.commit) == AMRDMA_TAG(op->opcode, size) &&
	    AMRDMA_RUN_END(peer->batch.commit) + record_stride(size) <=
	    amr_slot_capacity(peer->share.open))
		return left;
	amr_slot_next(peer, header + record_stride(left));
	return min(left, batch_room(&peer->batch) - header);
}

/* Packs @size bytes, from @done on. */
static void part_write(struct operation *op, uint32_t done, uint32_t size)
{
	uint32_t tag = AMRDMA_TAG(op->opcode, part_header_size(op) + size);
	struct amr_batch *batch = &op->peer->batch;
	struct part *part = (void *)record_place(batch, tag);

	record_pad((char *)part, tag_size(tag));
	part->op.region = htole64(op->region);
	part->op.offset = htole64(op->offset + done);
	part->extent = htole64(op->local.size - done);
	/* A node that left a get's room alone would otherwise pass off what another was sent. */
	if (op->opcode == AMRDMA_OP_GET_PART)
		memset(part + 1, 0, size);
	else
		memcpy(mempcpy(part + 1, &op->signal, sizeof(op->signal)), op->local.data + done,
		       size);
	record_commit(batch, tag);
	op->record = &part->op;
	/* The module leaves a get's room unsent only while no other run follows it. */
	if (op->opcode == AMRDMA_OP_GET_PART)
		batch_bar_slot(op->peer);
}

static void parts_write(struct operation *op)
{
	struct amrdma_peer *peer = op->peer;

	for (uint32_t done = 0, size;; done += size) {
		uint32_t left = op->local.size - done;

		size = op->opcode == AMRDMA_OP_PUT_PART ? put_make_room(op, left) :
							  get_make_room(op, left);
		part_write(op, done, size);
		if (size == left)
			break;
		peer->share.open->part = (struct amr_part) { &op->pending, op->record, size };
	}
	amr_pending_append(&peer->share.open->operations, &op->pending);
}

static void parts_pack(struct operation *op, const struct item *item)
{
	struct amrdma_peer *peer = op->peer;
	/* A transfer would start at once. This gathers only behind others, and not for long. */
	bool gathers = peer->operations.list.next != &op->pending.node &&
		       peer->ep->options.deadline_us <= GATHER_MAX_US;
	const struct item packed = { .pending = &op->pending, .flush = item->flush || !gathers };
	int err = amr_extent_lock(&op->local);

	if (err) {
		amr_operation_moved(op, err, true);
		return;
	}
	op->opcode = op->transfer == AMRDMA_TRANSFER_PUT ? AMRDMA_OP_PUT_PART : AMRDMA_OP_GET_PART;
	op->transfer = 0;
	op->place = OPERATION_IN_SLOT;
	peer->rma.gets.in_parts += op->opcode == AMRDMA_OP_GET_PART;
	parts_write(op);
	amr_extent_unlock(&op->local);
	if (!packed.flush)
		amr_flush_soon(peer);
	amr_packed(peer, &packed);
}

/* Whether a get that is under way may still write to the operation's memory. */
static bool gets_overlap(const struct operation *op)
{
	const struct amr_peer_rma *rma = &op->peer->rma;

	return (rma->gets.in_parts || rma->transfers) && op->local.data < rma->gets.end &&
	       rma->gets.start < op->local.data + op->local.size;
}

static void gets_note(const struct operation *op)
{
	struct amr_peer_rma *rma = &op->peer->rma;
	bool none = !rma->gets.end || (!rma->gets.in_parts && !rma->transfers);
	const char *start = op->local.data, *end = start + op->local.size;

	if (none || start < rma->gets.start)
		rma->gets.start = start;
	if (none || end > rma->gets.end)
		rma->gets.end = end;
}

static bool parts_suit(const struct operation *op)
{
	const struct amrdma_peer *peer = op->peer;

	return !op->call && !op->unordered &&
	       op->local.size <= AMRDMA_FLOW_PARTS_MAX(peer->flow.description) &&
	       slots_needed(op->local.size) <= peer->ep->pool.count / 8;
}

/*
 * Packs an operation that has a transfer's op. Returns false if it has to wait.
 *
 * The module keeps transfers in order where their local memory overlaps. But a put in parts is
 * read now, and a get in parts is written only when its slots come back. So an operation waits for
 * any get in parts that it overlaps, and stays a transfer behind any other.
 */
bool amr_large_pack(struct operation *op, const struct item *item)
{
	bool is_get = op->transfer == AMRDMA_TRANSFER_GET, overlaps = gets_overlap(op);
	bool in_parts = parts_suit(op) && (is_get || !overlaps);
	struct amrdma_peer *peer = op->peer;
	bool has_slots = in_parts && amr_slots_available(peer, slots_needed(op->local.size));

	/* Once none of its own slots is left to come back, the rest are other peers'. */
	if (!has_slots &&
	    ((in_parts && peer->share.held) || (overlaps && peer->rma.gets.in_parts))) {
		amr_flush(peer);
		return false;
	}
	if (is_get)
		gets_note(op);
	if (!has_slots)
		return amr_transfer_pack(op);
	parts_pack(op, item);
	return true;
}

/* The module marks a failure by clearing the record's region. */
static void part_take(struct operation *op, const struct amrdma_operation *record, uint32_t size)
{
	struct extent to = op->local;
	int err = 0;

	if (!record->region) {
		err = amr_status_error(le64toh(record->offset));
	} else if (op->opcode == AMRDMA_OP_GET_PART && to.data && !op->parts.error) {
		to.data += op->parts.ended;
		to.size = size;
		err = amr_extent_fill(&to, (const struct part *)record + 1);
	}
	op->parts.error = op->parts.error ?: err;
	op->parts.ran |= !op->parts.error;
	op->parts.ended += size;
}

/* After an error, the slots of the later parts come back with one too. */
void amr_part_ended(const struct amr_part *part, int error, bool unsent)
{
	struct operation *op = operation_of(part->pending);

	if (error)
		op->parts.ran |= !unsent;
	else
		part_take(op, part->record, part->size);
}

void amr_parts_ended(struct operation *op, int error, bool unsent)
{
	op->peer->rma.gets.in_parts -= op->opcode == AMRDMA_OP_GET_PART;
	if (error) {
		amr_operation_lost(op, error, unsent && !op->parts.ran);
		return;
	}
	part_take(op, op->record, op->local.size - op->parts.ended);
	amr_operation_moved(op, op->parts.error, !op->parts.ran);
}
