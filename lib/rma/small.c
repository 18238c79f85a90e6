// SPDX-License-Identifier: MIT
/* Operations that travel in a batch, and whose results come back in their slot. */
#include "send/pack.h"
#include "rma/rma.h"

_Static_assert(2 * AMRDMA_RUN_HEADER + sizeof(struct amrdma_operation) + AMRDMA_SMALL_MAX +
	       sizeof(struct bulk_header) + AMRDMA_ARGS_MAX <= AMRDMA_SLOT_SIZE,
	       "a small push fits any slot");

static void write_operation(struct amrdma_peer *peer, struct operation *op, const struct item *item,
			    uint32_t size)
{
	uint32_t tag = AMRDMA_TAG(op->opcode, size);
	struct amrdma_operation *record = (struct amrdma_operation *)record_place(peer, tag);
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
	record_commit(peer, tag);
	op->record = record;
}

/* Returns false if there is no room. An operation with no opcode is just a bulk call's run. */
bool amr_small_pack(struct amrdma_peer *peer, const struct item *item)
{
	struct operation *op = item->operation;
	uint32_t size = sizeof(struct amrdma_operation) + item->size, need;

	if (op->opcode == AMRDMA_OP_GET)
		size += op->local.size;
	else if (op->opcode == AMRDMA_OP_PUT_SIGNAL)
		size += sizeof(op->signal);
	need = record_need(size) + op->call_size;
	if (slot_room(peer) < need && !amr_slot_next(peer, need))
		return false;

	if (op->opcode)
		write_operation(peer, op, item, size);
	if (op->call) {
		uint32_t tag = AMRDMA_RUN_TAG(le64toh(op->call[0]));

		record_write(peer, tag - tag_size(tag), op->call + 1, tag_size(tag));
	}
	op->place = OPERATION_IN_SLOT;
	amr_operations_append(&peer->slot->operations, op);
	if (!item->flush)
		amr_flush_soon(peer);
	amr_packed(peer, item);
	return true;
}

static int take_result(const struct operation *op)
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

void amr_small_returned(struct slot *slot, const struct amrdma_event *event)
{
	struct operation *op;

	while ((op = amr_operations_pop(&slot->operations))) {
		if (event->error)
			amr_operation_lost(op, -event->error, event->flags & AMRDMA_EVENT_UNSENT);
		else
			amr_operation_moved(op, take_result(op), true);
	}
}
