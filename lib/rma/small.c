// SPDX-License-Identifier: MIT
/*
 * Operations that travel in a batch. The kernel writes each one's result over its record, so
 * that is read from the slot when the slot comes back.
 */
#include "send/pack.h"

_Static_assert(2 * AMRDMA_RUN_HEADER + sizeof(struct amrdma_operation) + AMRDMA_SMALL_MAX +
	       sizeof(struct bulk_header) + AMRDMA_ARGS_MAX <= AMRDMA_SLOT_SIZE,
	       "a small push fits any slot");

static void small_write(struct amrdma_peer *peer, struct operation *op, const struct item *item,
			uint32_t size)
{
	uint32_t tag = AMRDMA_TAG(op->opcode, size);
	struct amrdma_operation *record = (void *)record_place(&peer->batch, tag);
	char *body = (char *)(record + 1);

	record_pad((char *)record, size);
	record->region = htole64(op->region);
	record->offset = htole64(op->offset);
	if (op->opcode == AMRDMA_OP_PUT_SIGNAL)
		body = mempcpy(body, &op->signal, sizeof(op->signal));
	/* A get's room would otherwise show this peer what another was sent. */
	if (op->opcode == AMRDMA_OP_GET)
		memset(body, 0, op->local.size);
	else if (item->size)
		memcpy(body, item->data, item->size);
	record_commit(&peer->batch, tag);
	op->record = record;
}

/* Returns false if there is no room. An operation with no opcode is just a bulk call's run. */
bool amr_small_pack(struct amrdma_peer *peer, const struct item *item)
{
	struct operation *op = operation_of(item->pending);
	uint32_t size = sizeof(struct amrdma_operation) + item->size, need;

	if (op->opcode == AMRDMA_OP_GET)
		size += op->local.size;
	else if (op->opcode == AMRDMA_OP_PUT_SIGNAL)
		size += sizeof(op->signal);
	/* A push and its call share a slot, so that one event ends both. */
	need = record_need(size) + AMRDMA_RUN_END(op->call_commit);
	if (batch_room(&peer->batch) < need && !amr_slot_next(peer, need))
		return false;

	if (op->opcode)
		small_write(peer, op, item, size);
	if (op->call) {
		uint32_t tag = AMRDMA_RUN_TAG(op->call_commit);

		record_write(&peer->batch, tag - tag_size(tag), op->call + AMRDMA_RUN_HEADER,
			     tag_size(tag));
	}
	op->place = OPERATION_IN_SLOT;
	amr_pending_append(&peer->share.open->operations, &op->pending);
	if (!item->flush)
		amr_flush_soon(peer);
	amr_packed(peer, item);
	return true;
}

/* Returns its error. The kernel marks a failure by clearing the record's region. */
int amr_small_take_result(const struct operation *op)
{
	const struct amrdma_operation *record = op->record;
	uint64_t old;

	if (record && !record->region)
		return amr_status_error(le64toh(record->offset));
	if (!record || !op->local.data)
		return 0;
	if (op->opcode == AMRDMA_OP_GET)
		return amr_extent_fill(&op->local, record + 1);
	old = le64toh(*(const __le64 *)(record + 1));
	memcpy(op->local.data, &old, sizeof(old));
	return 0;
}
