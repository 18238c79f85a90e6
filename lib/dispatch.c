// SPDX-License-Identifier: MIT
/*
 * Walking the receive ring and running handlers. The peer's process wrote the
 * runs, so every length is checked. A handler may fork(), and in the child the
 * endpoint is then all zeros: check ep->control after running one.
 */
#include "internal.h"

static void reject_peer(struct amrdma_peer *peer)
{
	amr_peer_fail(peer, -EPROTO);
	amr_peer_leave(peer);
}

static const struct handler *find_handler(const struct amrdma_endpoint *ep, uint32_t id)
{
	return id < ep->handler_count && ep->handlers[id].fn ? &ep->handlers[id] : NULL;
}

/* Keeps the largest buffer, so that a stream of large calls allocates once. */
void amr_assembly_drop(struct amrdma_endpoint *ep, struct assembly *assembly)
{
	if (assembly->room > ep->spare.room) {
		free(ep->spare.data);
		ep->spare = *assembly;
	} else {
		free(assembly->data);
	}
	memset(assembly, 0, sizeof(*assembly));
}

static void assembly_start(struct amrdma_endpoint *ep, struct assembly *assembly, uint32_t type,
			   uint32_t size)
{
	amr_assembly_drop(ep, assembly);
	if (ep->spare.room >= size) {
		*assembly = ep->spare;
		memset(&ep->spare, 0, sizeof(ep->spare));
	} else {
		assembly->data = malloc(size);
		assembly->room = assembly->data ? size : 0;
	}
	assembly->type = type;
	assembly->size = size;
	assembly->filled = 0;
}

/* Returns how many handlers ran. */
static int run_assembled(struct amrdma_endpoint *ep, struct amrdma_peer *peer)
{
	struct assembly *assembly = &peer->assembly;
	uint32_t id = tag_id(assembly->type);
	const struct handler *handler = find_handler(ep, id);
	bool runs = handler && assembly->data;

	if (runs) {
		peer->consumed++;
		handler->fn(&ep->cursor.call, assembly->data, assembly->size, handler->arg);
	} else {
		amr_status_refuse(peer, id, 1, handler ? REFUSED_NO_MEMORY : REFUSED_NO_HANDLER);
	}
	amr_assembly_drop(ep, assembly);
	return runs;
}

/* Returns how many handlers ran, or -EPROTO. */
static int take_fragment(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const char *data,
			 uint32_t size)
{
	const struct fragment *header = (const struct fragment *)data;
	struct assembly *assembly = &peer->assembly;
	uint32_t type, total;

	if (size <= sizeof(*header))
		return -EPROTO;
	size -= sizeof(*header);
	type = le32toh(header->type);
	total = le32toh(header->total);
	if (total > AMRDMA_PAYLOAD_MAX || tag_kind(type) != KIND_CALL)
		return -EPROTO;
	if (total)
		assembly_start(ep, assembly, type, total);
	if (type != assembly->type || size > assembly->size - assembly->filled)
		return -EPROTO;

	if (assembly->data)
		memcpy(assembly->data + assembly->filled, header + 1, size);
	assembly->filled += size;
	return assembly->filled == assembly->size ? run_assembled(ep, peer) : 0;
}

static int take_control(struct amrdma_endpoint *ep, struct amrdma_peer *peer)
{
	struct cursor *cursor = &ep->cursor;
	uint32_t size = tag_size(cursor->tag);
	const char *data = cursor->pos;

	cursor->pos += record_stride(size);
	switch (tag_id(cursor->tag)) {
	case CONTROL_FRAGMENT:
		return take_fragment(ep, peer, data, size);
	case CONTROL_SYNC:
		amr_status_send(peer);
		return 0;
	case CONTROL_STATUS:
		return amr_status_receive(peer, data, size) ? 0 : -EPROTO;
	default:
		return -EPROTO;
	}
}

static int take_calls(struct amrdma_endpoint *ep, struct amrdma_peer *peer, unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	const struct handler *found = find_handler(ep, tag_id(cursor->tag));
	size_t size = tag_size(cursor->tag);
	size_t stride = record_stride(size);
	size_t left = cursor->run_end - cursor->pos;
	const char *pos = cursor->pos;
	struct handler handler;
	uint32_t ran;

	if (!found) {
		cursor->pos = cursor->run_end;
		amr_status_refuse(peer, tag_id(cursor->tag), left / stride, REFUSED_NO_HANDLER);
		return 0;
	}
	handler = *found;
	cursor->stop = pos + (left < (uint64_t)budget * stride ? left : budget * stride);
	do {
		handler.fn(&cursor->call, pos, size, handler.arg);
		pos += stride;
	} while ((uintptr_t)pos < (uintptr_t)cursor->stop);
	if (!ep->control)
		return 0;

	ran = (uint32_t)(pos - cursor->pos) / (uint32_t)stride;
	cursor->pos = pos;
	peer->consumed += ran;
	return (int)ran;
}

static bool start_run(struct cursor *cursor)
{
	uint64_t header = le64toh(*(const __le64 *)cursor->pos);
	uint32_t length = AMRDMA_RUN_END(header) - AMRDMA_RUN_START(header) - AMRDMA_RUN_HEADER;

	cursor->pos += AMRDMA_RUN_HEADER;
	cursor->tag = AMRDMA_RUN_TAG(header);
	if (!length || length > (size_t)(cursor->entry_end - cursor->pos) ||
	    length % record_stride(tag_size(cursor->tag)))
		return false;
	cursor->run_end = cursor->pos + length;
	return true;
}

/* Returns how many handlers ran, or -EPROTO. */
static int step(struct amrdma_endpoint *ep, struct amrdma_peer *peer, unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;

	if (cursor->pos == cursor->run_end && !start_run(cursor))
		return -EPROTO;
	switch (tag_kind(cursor->tag)) {
	case KIND_CALL:
		return take_calls(ep, peer, budget);
	case KIND_CONTROL:
		return take_control(ep, peer);
	default:
		return -EPROTO;
	}
}

static void start_entry(struct amrdma_endpoint *ep)
{
	struct cursor *cursor = &ep->cursor;
	const struct amrdma_recv_entry *entry;

	cursor->entry = cursor->ring + (cursor->head & cursor->mask);
	entry = (const struct amrdma_recv_entry *)cursor->entry;
	cursor->call.peer = &ep->peers[entry->flow];
	cursor->pos = (const char *)(entry + 1);
	cursor->run_end = cursor->pos;
	cursor->entry_end = cursor->pos + entry->size;
}

static void finish_entry(struct amrdma_endpoint *ep)
{
	struct cursor *cursor = &ep->cursor;

	cursor->head += cursor->entry_end - cursor->entry;
	cursor->entry = NULL;
	/* Pairs with the kernel's acquire: it may overwrite the entry now. */
	store_release(&ep->control->recv_head, cursor->head);
}

/* Runs up to @budget handlers from the entries before @tail. Returns how many ran. */
unsigned int amr_dispatch(struct amrdma_endpoint *ep, uint32_t tail, unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	unsigned int ran = 0;

	while (cursor->head != tail && ran < budget) {
		struct amrdma_peer *peer;
		int ret;

		if (!cursor->entry)
			start_entry(ep);
		peer = cursor->call.peer;
		ret = peer->leaving ? 0 : step(ep, peer, budget - ran);
		if (!ep->control)
			break;
		if (ret < 0)
			reject_peer(peer);
		else
			ran += ret;
		if (peer->leaving || cursor->pos == cursor->entry_end)
			finish_entry(ep);
	}
	return ran;
}

struct amrdma_peer *amrdma_caller(const struct amrdma_call *call)
{
	return call ? call->peer : NULL;
}

int amrdma_register(struct amrdma_endpoint *ep, unsigned int id, amrdma_handler_fn handler,
		    void *arg)
{
	int err = amr_check_endpoint(ep);

	if (err)
		return err;
	if (id > AMRDMA_ID_MAX)
		return -EINVAL;
	if (handler && find_handler(ep, id))
		return -EEXIST;
	if (id >= ep->handler_count) {
		unsigned int count = (id | 63) + 1;
		struct handler *handlers = realloc(ep->handlers, count * sizeof(*handlers));

		if (!handlers)
			return -ENOMEM;
		memset(handlers + ep->handler_count, 0,
		       (count - ep->handler_count) * sizeof(*handlers));
		ep->handlers = handlers;
		ep->handler_count = count;
	}
	ep->handlers[id] = (struct handler) { handler, arg };
	/* The run in progress may be this ID's. */
	ep->cursor.stop = NULL;
	return 0;
}
