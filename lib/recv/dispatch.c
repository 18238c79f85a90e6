// SPDX-License-Identifier: MIT
/*
 * Walking the receive ring and running handlers. The ring holds entries, each from one flow;
 * an entry holds runs; and a run holds records of one kind, ID and size.
 *
 * The peer's process wrote the runs, so every length is checked. A handler may fork(), so
 * check amr_forked() after running one. The loops over a run need no such check, because
 * ep->run_stop is NULL in the child.
 */
#include "send/pack.h"

/* Runs a call that needs more than its handler: a reply, a worker or a refusal. */
static int call_dispatch(struct amrdma_endpoint *ep, struct amrdma_peer *peer, uint32_t type,
			 const void *data, size_t size)
{
	struct amrdma_call call = { .peer = peer, .wants_reply = tag_kind(type) == KIND_REQUEST };
	int err;

	if (call.wants_reply)
		call.number = peer->inbound.next_request++;
	amr_status_consume(peer, 1);
	err = amr_run_call(ep, &call, tag_id(type), data, size);
	if (err && !call.wants_reply)
		amr_status_refuse(peer, tag_id(type), 1,
				  err == -ENOSYS ? REFUSED_NO_HANDLER : REFUSED_NO_MEMORY);
	return !err;
}

static int fragment_dispatch(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const char *data,
			     uint32_t size)
{
	struct assembly *assembly = &peer->inbound.assemblies[ASSEMBLY_REPLY];
	const struct fragment *header = (const struct fragment *)data;
	int ret;

	if (size >= sizeof(*header) && tag_is_call(le32toh(header->type)))
		assembly = &peer->inbound.assemblies[ASSEMBLY_CALL];
	else if (peer->requests.unordered_follows)
		assembly = &peer->inbound.assemblies[ASSEMBLY_UNORDERED];
	ret = amr_assembly_add(ep, assembly, data, size);
	if (ret <= 0)
		return ret;
	if (assembly->type == record_type(KIND_CONTROL, CONTROL_REPLY))
		ret = amr_requests_take_reply(peer, assembly->data, assembly->size);
	else if (tag_is_call(assembly->type))
		ret = call_dispatch(ep, peer, assembly->type, assembly->data, assembly->size);
	else
		ret = -EPROTO;
	amr_assembly_drop(ep, assembly);
	return ret;
}

/* Returns how many handlers ran, or an error that ends the flow. */
static int control_dispatch(struct amrdma_endpoint *ep, struct amrdma_peer *peer, uint32_t id,
			    const char *data, uint32_t size)
{
	switch (id) {
	case CONTROL_REPLY:
		return amr_requests_take_reply(peer, data, size);
	case CONTROL_REPLY_TO:
	case CONTROL_REPLY_UNORDERED:
		return amr_requests_take_reply_to(peer, data, size, id == CONTROL_REPLY_UNORDERED);
	case CONTROL_FRAGMENT:
		return fragment_dispatch(ep, peer, data, size);
	case CONTROL_BULK:
		return ep->rma_hooks->bulk_arrive(ep, peer, data, size);
	case CONTROL_SYNC:
		amr_status_take_sync(peer, data, size);
		return 0;
	case CONTROL_SHARED_OFFER:
		return amr_shared_take_offer(peer);
	case CONTROL_SHARED_RESUME:
		return amr_shared_take_resume(peer);
	case CONTROL_HOLD:
		return amr_hold_take(peer, data, size);
	case CONTROL_STATUS:
		return amr_status_take(peer, data, size) ? 0 : -EPROTO;
	default:
		return -EPROTO;
	}
}

/* Takes the run's records one by one. Returns how many handlers ran, even after a bad one. */
static int run_dispatch_records(struct amrdma_endpoint *ep, struct amrdma_peer *peer,
				unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	uint32_t tag = cursor->tag, size = tag_size(tag);
	unsigned int ran = 0;

	/* Of a run of control records, some may have to be set aside and others not. */
	ep->run_stop = tag_kind(tag) == KIND_CONTROL ? NULL : cursor->run_end;
	do {
		const char *data = cursor->pos;
		int ret;

		cursor->pos += record_stride(size);
		if (tag_kind(tag) == KIND_CONTROL)
			ret = control_dispatch(ep, peer, tag_id(tag), data, size);
		else
			ret = call_dispatch(ep, peer, tag, data, size);
		if (ret < 0) {
			if (!amr_forked(ep))
				amr_peer_reject(peer, ret);
			break;
		}
		ran += ret;
	} while ((uintptr_t)cursor->pos < (uintptr_t)ep->run_stop && ran < budget);
	return (int)ran;
}

/* Stores what it can in one go, and leaves the first reply that needs more to the long way. */
static int run_dispatch_replies(struct amrdma_endpoint *ep, struct amrdma_peer *peer)
{
	struct cursor *cursor = &ep->cursor;
	uint32_t size = tag_size(cursor->tag), stride = record_stride(size);
	uint32_t count = (cursor->run_end - cursor->pos) / stride;
	uint32_t stored = amr_requests_store_run(peer, cursor->pos, size, count);
	const char *data = cursor->pos;

	if (stored) {
		cursor->pos += (size_t)stored * stride;
		return 0;
	}
	cursor->pos += stride;
	return amr_requests_take_reply(peer, data, size);
}

static int run_dispatch_requests(struct amrdma_endpoint *ep, struct amrdma_peer *peer,
				 unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	const struct handler *found = amr_find_handler(ep, tag_id(cursor->tag));
	struct amrdma_call call = { .peer = peer, .wants_reply = true };
	uint32_t size = tag_size(cursor->tag);
	struct handler handler;
	unsigned int ran = 0;

	if (!found || found->on_worker)
		return run_dispatch_records(ep, peer, budget);
	handler = *found;
	call.handler = amr_cause_handler(tag_id(cursor->tag));
	ep->run_stop = cursor->run_end;
	do {
		const char *data = cursor->pos;

		cursor->pos += record_stride(size);
		call.number = peer->inbound.next_request++;
		call.replied = false;
		amr_status_consume(peer, 1);
		handler_run(&handler, &call, data, size);
		if (!call.replied && !amr_forked(ep))
			amr_reply(&call, 0);
	} while (++ran < budget && (uintptr_t)cursor->pos < (uintptr_t)ep->run_stop);
	return (int)ran;
}

/*
 * The fastest path: it looks the handler up once, and counts the calls only when the loop
 * ends. It copies the handler, because that may change the table.
 */
static int run_dispatch_calls(struct amrdma_endpoint *ep, struct amrdma_peer *peer,
			      unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	const struct handler *found = amr_find_handler(ep, tag_id(cursor->tag));
	size_t size = tag_size(cursor->tag);
	size_t stride = record_stride(size);
	size_t left = cursor->run_end - cursor->pos;
	const char *pos = cursor->pos;
	struct handler handler;
	uint32_t ran;

	if (!found) {
		cursor->pos = cursor->run_end;
		amr_status_consume(peer, left / stride);
		amr_status_refuse(peer, tag_id(cursor->tag), left / stride, REFUSED_NO_HANDLER);
		return 0;
	}
	if (found->on_worker || (found->takes_array && size != stride))
		return run_dispatch_records(ep, peer, budget);
	handler = *found;
	ep->run_stop = pos + (left < (uint64_t)budget * stride ? left : budget * stride);
	if (handler.takes_array) {
		pos = ep->run_stop;
		handler.array_fn(&cursor->call, cursor->pos, size, (pos - cursor->pos) / size,
				 handler.arg);
	} else {
		do {
			handler.fn(&cursor->call, pos, size, handler.arg);
			pos += stride;
		} while ((uintptr_t)pos < (uintptr_t)ep->run_stop);
	}
	if (amr_forked(ep))
		return 0;

	ran = (uint32_t)(pos - cursor->pos) / (uint32_t)stride;
	cursor->pos = pos;
	amr_status_consume(peer, ran);
	return (int)ran;
}

/* Returns false unless the run holds whole records and lies within its entry. */
static bool run_start(struct cursor *cursor)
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

/* Returns whether it has set records aside, or an error. */
static int run_set_aside(struct amrdma_endpoint *ep, struct amrdma_peer *peer)
{
	struct cursor *cursor = &ep->cursor;
	int size;

	if (likely(!peer->aside.bytes && !amr_replies_backed_up(peer) && !ep->phase.sequence) ||
	    cursor->aside)
		return 0;
	size = amr_aside_offer(peer, cursor->tag, cursor->pos, cursor->run_end - cursor->pos);
	cursor->pos += max(size, 0);
	return min(size, 1);
}

/* Returns how many handlers ran, or an error that ends the flow. */
static int run_dispatch(struct amrdma_endpoint *ep, struct amrdma_peer *peer, unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	int ret;

	if (cursor->pos == cursor->run_end && !run_start(cursor))
		return -EPROTO;
	ret = run_set_aside(ep, peer);
	if (ret)
		return min(ret, 0);
	switch (tag_kind(cursor->tag)) {
	case KIND_CALL:
		return run_dispatch_calls(ep, peer, budget);
	case KIND_REQUEST:
		return run_dispatch_requests(ep, peer, budget);
	case KIND_CONTROL:
		if (tag_id(cursor->tag) == CONTROL_REPLY)
			return run_dispatch_replies(ep, peer);
		return run_dispatch_records(ep, peer, budget);
	default:
		return -EPROTO;
	}
}

static void entry_start(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const char *runs,
			uint32_t size)
{
	struct cursor *cursor = &ep->cursor;

	ep->dispatching = peer;
	cursor->call.peer = peer;
	cursor->shared = runs == ep->shared.copy;
	cursor->pos = runs;
	cursor->run_end = runs;
	cursor->entry_end = runs + size;
}

/* What its sender had put in their shared ring comes before it. That is a ring's worth at most. */
static void head_start(struct amrdma_endpoint *ep)
{
	struct cursor *cursor = &ep->cursor;
	const struct amrdma_recv_entry *entry;
	struct amrdma_peer *peer;

	cursor->entry = cursor->ring + (cursor->head & cursor->mask);
	entry = (const struct amrdma_recv_entry *)cursor->entry;
	peer = &ep->peers[entry->flow];
	while (peer->shared_in.running && cursor->ahead++ < AMRDMA_SHARED_SLOTS) {
		int size = amr_shared_fetch(peer);

		if (size) {
			entry_start(ep, peer, ep->shared.copy, size);
			return;
		}
		if (peer->shared_in.drained)
			break;
	}
	cursor->ahead = 0;
	entry_start(ep, peer, (const char *)(entry + 1), entry->size);
}

/* Returns whether there was a run that had been set aside, and may now go on. */
static bool aside_start(struct amrdma_endpoint *ep)
{
	struct cursor *cursor = &ep->cursor;
	struct amrdma_peer *peer = cursor->aside_seen ? NULL : amr_aside_find_ready(ep);
	uint32_t size;

	cursor->aside_seen = !peer;
	if (!peer)
		return false;
	ep->dispatching = peer;
	cursor->call.peer = peer;
	cursor->aside = true;
	cursor->pos = amr_aside_oldest(peer, &cursor->tag, &size);
	cursor->run_end = cursor->pos + size;
	cursor->entry_end = cursor->run_end;
	return true;
}

/* Returns false if nothing is left. The receive ring and the shared rings take turns. */
static bool entry_next(struct amrdma_endpoint *ep, uint32_t tail)
{
	struct amrdma_peer *peer = NULL;
	int size;

	if (unlikely(!list_empty(&ep->aside)) && aside_start(ep))
		return true;
	if (ep->cursor.head == tail || !ep->cursor.shared)
		peer = amr_shared_next(ep, &size);
	if (peer)
		entry_start(ep, peer, ep->shared.copy, size);
	else if (ep->cursor.head != tail)
		head_start(ep);
	return ep->dispatching;
}

static void entry_finish(struct amrdma_endpoint *ep)
{
	struct amrdma_peer *peer = ep->dispatching;
	struct cursor *cursor = &ep->cursor;

	ep->dispatching = NULL;
	if (cursor->aside) {
		cursor->aside = false;
		amr_aside_advance(peer, cursor->run_end - cursor->pos);
		return;
	}
	if (cursor->shared) {
		amr_shared_settle(peer);
		return;
	}
	if (peer->shared_in.ring)
		amr_shared_note_entry(peer);
	cursor->head += cursor->entry_end - cursor->entry;
	/* Pairs with the kernel's acquire: it may overwrite the entry now. */
	store_release(&ep->control->recv_head, cursor->head);
}

/* Runs up to @budget handlers from the entries before @tail, shared rings, and aside.c. */
unsigned int amr_dispatch(struct amrdma_endpoint *ep, uint32_t tail, unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	unsigned int ran = 0;

	amr_shared_begin_pass(ep);
	cursor->aside_seen = false;
	while (ran < budget && !ep->control->recv_paused) {
		struct amrdma_peer *peer;
		int ret;

		if (!ep->dispatching && !entry_next(ep, tail))
			break;
		peer = ep->dispatching;
		ret = amr_peer_leaving(peer) ? 0 : run_dispatch(ep, peer, budget - ran);
		if (amr_forked(ep))
			break;
		if (ret < 0)
			amr_peer_reject(peer, ret);
		else
			ran += ret;
		/* What stopped a run that was set aside may also keep its rest there. */
		if (amr_peer_leaving(peer) || cursor->pos == cursor->entry_end || cursor->aside)
			entry_finish(ep);
	}
	return ran;
}
