// SPDX-License-Identifier: MIT
/*
 * Walking the receive ring and running handlers. The peer's process wrote the
 * runs, so every length is checked. A handler may fork(), and in the child the
 * endpoint is then all zeros: check ep->control after running one.
 */
#include "internal.h"

/* Runs a call that needs more than its handler: an answer, a worker or a refusal. */
static int take_call(struct amrdma_endpoint *ep, struct amrdma_peer *peer, uint32_t type,
		     const void *data, size_t size)
{
	struct amrdma_call call = { .peer = peer, .wants_answer = tag_kind(type) == KIND_REQUEST };
	int err;

	if (call.wants_answer)
		call.number = peer->next_request++;
	peer->consumed++;
	err = amr_run_call(ep, &call, tag_id(type), data, size);
	if (err && !call.wants_answer)
		amr_status_refuse(peer, tag_id(type), 1,
				  err == -ENOSYS ? REFUSED_NO_HANDLER : REFUSED_NO_MEMORY);
	return !err;
}

/* @data is NULL if there was no memory to put it together. */
static int take_answer(struct amrdma_peer *peer, const void *data, size_t size)
{
	struct requests *requests = &peer->requests;
	uint64_t number = requests->aside_follows ? requests->aside_number :
						    requests->next_answer++;

	requests->aside_follows = false;
	return amr_request_answered(peer, number, data ? 0 : -ENOMEM, data, size) ? 0 : -EPROTO;
}

static int take_answer_to(struct amrdma_peer *peer, const void *data, size_t size, bool aside)
{
	struct requests *requests = &peer->requests;
	const struct reply_to *to = data;
	uint64_t number;
	int error;

	if (size < sizeof(*to) || requests->aside_follows)
		return -EPROTO;
	number = le64toh(to->number);
	error = (int)le32toh(to->error);
	if (aside) {
		requests->aside_number = number;
		requests->aside_follows = !error;
	} else {
		requests->next_answer = error ? number + 1 : number;
	}
	if (error > 0 || (error && !amr_request_answered(peer, number, error, NULL, 0)))
		return -EPROTO;
	return 0;
}

static int take_fragment(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const char *data,
			 uint32_t size)
{
	struct assembly *assembly = peer->requests.aside_follows ? &peer->aside_assembly :
								   &peer->assembly;
	int ret = amr_assembly_add(ep, assembly, data, size);

	if (ret <= 0)
		return ret;
	if (assembly->type == record_type(KIND_CONTROL, CONTROL_REPLY))
		ret = take_answer(peer, assembly->data, assembly->size);
	else if (tag_is_call(assembly->type))
		ret = take_call(ep, peer, assembly->type, assembly->data, assembly->size);
	else
		ret = -EPROTO;
	amr_assembly_drop(ep, assembly);
	return ret;
}

static int take_control(struct amrdma_endpoint *ep, struct amrdma_peer *peer, uint32_t id,
			const char *data, uint32_t size)
{
	switch (id) {
	case CONTROL_REPLY:
		return take_answer(peer, data, size);
	case CONTROL_REPLY_TO:
	case CONTROL_REPLY_UNORDERED:
		return take_answer_to(peer, data, size, id == CONTROL_REPLY_UNORDERED);
	case CONTROL_FRAGMENT:
		return take_fragment(ep, peer, data, size);
	case CONTROL_BULK:
		return amr_bulk_arrive(ep, peer, data, size);
	case CONTROL_SYNC:
		amr_status_send(peer);
		return 0;
	case CONTROL_STATUS:
		return amr_status_receive(peer, data, size) ? 0 : -EPROTO;
	default:
		return -EPROTO;
	}
}

/* Takes the run's records one by one. Returns how many handlers ran, even after a bad one. */
static int take_records(struct amrdma_endpoint *ep, struct amrdma_peer *peer, unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	uint32_t tag = cursor->tag, size = tag_size(tag);
	unsigned int ran = 0;

	cursor->stop = cursor->run_end;
	do {
		const char *data = cursor->pos;
		int ret;

		cursor->pos += record_stride(size);
		if (tag_kind(tag) == KIND_CONTROL)
			ret = take_control(ep, peer, tag_id(tag), data, size);
		else
			ret = take_call(ep, peer, tag, data, size);
		if (ret < 0) {
			if (ep->control)
				amr_peer_reject(peer, ret);
			break;
		}
		ran += ret;
	} while ((uintptr_t)cursor->pos < (uintptr_t)cursor->stop && ran < budget);
	return (int)ran;
}

/* Stores what it can in one go, and leaves the first answer that needs more to the long way. */
static int take_answers(struct amrdma_endpoint *ep, struct amrdma_peer *peer)
{
	struct cursor *cursor = &ep->cursor;
	uint32_t size = tag_size(cursor->tag), stride = record_stride(size);
	uint32_t count = (cursor->run_end - cursor->pos) / stride;
	uint32_t stored = amr_requests_store_run(peer, cursor->pos, size, count);
	const char *data = cursor->pos;

	cursor->pos += (size_t)(stored ?: 1) * stride;
	return stored ? 0 : take_answer(peer, data, size);
}

static int take_requests(struct amrdma_endpoint *ep, struct amrdma_peer *peer, unsigned int budget)
{
	struct cursor *cursor = &ep->cursor;
	const struct handler *found = amr_find_handler(ep, tag_id(cursor->tag));
	struct amrdma_call call = { .peer = peer, .wants_answer = true };
	uint32_t size = tag_size(cursor->tag);
	struct handler handler;
	unsigned int ran = 0;

	if (!found || found->on_worker)
		return take_records(ep, peer, budget);
	handler = *found;
	cursor->stop = cursor->run_end;
	do {
		const char *data = cursor->pos;

		cursor->pos += record_stride(size);
		call.number = peer->next_request++;
		call.answered = false;
		peer->consumed++;
		handler_run(&handler, &call, data, size);
		if (!call.answered && ep->control)
			amr_answer(&call, 0, NULL, 0);
	} while (++ran < budget && (uintptr_t)cursor->pos < (uintptr_t)cursor->stop);
	return (int)ran;
}

static int take_plain_calls(struct amrdma_endpoint *ep, struct amrdma_peer *peer,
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
		peer->consumed += left / stride;
		amr_status_refuse(peer, tag_id(cursor->tag), left / stride, REFUSED_NO_HANDLER);
		return 0;
	}
	if (found->on_worker || (found->takes_array && size != stride))
		return take_records(ep, peer, budget);
	handler = *found;
	cursor->stop = pos + (left < (uint64_t)budget * stride ? left : budget * stride);
	if (handler.takes_array) {
		pos = cursor->stop;
		handler.array_fn(&cursor->call, cursor->pos, size, (pos - cursor->pos) / size,
				 handler.arg);
	} else {
		do {
			handler.fn(&cursor->call, pos, size, handler.arg);
			pos += stride;
		} while ((uintptr_t)pos < (uintptr_t)cursor->stop);
	}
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
		return take_plain_calls(ep, peer, budget);
	case KIND_REQUEST:
		return take_requests(ep, peer, budget);
	case KIND_CONTROL:
		if (tag_id(cursor->tag) == CONTROL_REPLY)
			return take_answers(ep, peer);
		return take_records(ep, peer, budget);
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

	while (cursor->head != tail && ran < budget && !ep->control->recv_paused) {
		struct amrdma_peer *peer;
		int ret;

		if (!cursor->entry)
			start_entry(ep);
		peer = cursor->call.peer;
		ret = peer->leaving ? 0 : step(ep, peer, budget - ran);
		if (!ep->control)
			break;
		if (ret < 0)
			amr_peer_reject(peer, ret);
		else
			ran += ret;
		if (peer->leaving || cursor->pos == cursor->entry_end)
			finish_entry(ep);
	}
	return ran;
}
