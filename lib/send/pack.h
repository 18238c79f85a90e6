/* SPDX-License-Identifier: MIT */
/*
 * The fast paths of this layer, inline so that the layers above pay no call for them. Each
 * writes only the parts of the file that it is listed under. The caller has checked for room.
 */
#ifndef AMR_PACK_H
#define AMR_PACK_H

#include "endpoint.h"

/* pool.c and shared.c: writing records into a batch. */

/* A batch in plain memory, for the kernel to copy. It needs no commit word of the kernel's. */
static inline struct amr_batch batch_on_buffer(char *data, uint32_t capacity, __le64 *commit_word)
{
	return (struct amr_batch) {
		.data = data, .capacity = capacity, .commit_word = commit_word,
	};
}

/* Room for the record, and for a header in case it starts a run. */
static inline uint32_t record_need(uint32_t size)
{
	return AMRDMA_RUN_HEADER + record_stride(size);
}

static inline uint32_t batch_room(const struct amr_batch *batch)
{
	return batch->capacity - AMRDMA_RUN_END(batch->commit);
}

/* Where the next record with @tag would go. */
static inline char *record_place(const struct amr_batch *batch, uint32_t tag)
{
	return batch->data + AMRDMA_RUN_END(batch->commit) +
	       (tag == AMRDMA_RUN_TAG(batch->commit) ? 0 : AMRDMA_RUN_HEADER);
}

/* Zeroes the padding, which would otherwise show this peer what another was sent. */
static inline void record_pad(char *place, uint32_t size)
{
	memset(place + record_stride(size) - 8, 0, 8);
}

static inline void batch_publish(struct amr_batch *batch, uint64_t commit)
{
	batch->commit = commit;
	/* Pairs with the read barrier in the kernel's amrdma_sendq_refresh(). */
	store_release(batch->commit_word, htole64(commit));
}

/* Makes the record at record_place() visible to the kernel. */
static inline void record_commit(struct amr_batch *batch, uint32_t tag)
{
	uint64_t commit = batch->commit;

	if (unlikely(tag != AMRDMA_RUN_TAG(commit))) {
		uint32_t end = AMRDMA_RUN_END(commit);

		batch->run_limit = 0;
		/* A run's last commit word becomes its header. */
		*(__le64 *)(batch->data + AMRDMA_RUN_START(commit)) = htole64(commit);
		/* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misses the cast to 64 bits */
		commit = AMRDMA_RUN(tag, end, end + AMRDMA_RUN_HEADER);
	}
	batch_publish(batch, commit + record_stride(tag_size(tag)));
}

static inline void record_write(struct amr_batch *batch, uint32_t type, const void *data,
				size_t size)
{
	uint32_t tag = type | (uint32_t)size;
	char *place = record_place(batch, tag);

	if (size % 8 || !size)
		record_pad(place, size);
	if (size == 8)
		memcpy(place, data, 8);
	else if (size)
		memcpy(place, data, size);
	record_commit(batch, tag);
}

/* Whether a record of up to RECORD_MAX bytes may go straight into the open slot. */
static inline bool record_fits(const struct amrdma_peer *peer, size_t size)
{
	return AMRDMA_RUN_END(peer->batch.commit) + record_need(size) <= peer->batch.limit;
}

/* Lets the fast paths into the open slot, unless something must go first. */
static inline void batch_update_limit(struct amrdma_peer *peer)
{
	bool barred = peer->flow.error || amr_peer_leaving(peer) || peer->reservation.data ||
		      !amr_queue_empty(peer) || amr_mark_due(peer) || peer->ep->guard.on;

	peer->batch.limit = barred ? 0 : peer->batch.capacity;
	peer->batch.run_limit = 0;
}

static inline void batch_open(struct amrdma_peer *peer, char *data, uint32_t capacity,
			      __le64 *commit_word)
{
	peer->batch.data = data;
	peer->batch.capacity = capacity;
	peer->batch.commit_word = commit_word;
	list_append(&peer->ep->pool.open, &peer->share.open_node);
	batch_update_limit(peer);
}

/* Leaves the peer with no open slot, and so with no room on any fast path. */
static inline void batch_close(struct amrdma_peer *peer)
{
	peer->batch.commit = 0;
	peer->batch.capacity = 0;
	peer->batch.limit = 0;
	peer->batch.run_limit = 0;
	list_remove(&peer->share.open_node);
}

/* Leaves the open slot with no room for any record, though it stays open. */
static inline void batch_bar_slot(struct amrdma_peer *peer)
{
	peer->batch.capacity = AMRDMA_RUN_END(peer->batch.commit);
	batch_update_limit(peer);
}

/* Returns the place of the call that has just been packed, counting from 1. */
static inline uint64_t batch_count_call(struct amr_batch *batch)
{
	return ++batch->calls;
}

/*
 * record_write(), after which the fastest paths may add to the run: <amrdma/inline.h>, and
 * batch_add_word(). Their positions are the low half of a commit word, with the run's start.
 */
static inline void batch_add(struct amr_batch *batch, uint32_t type, const void *data, size_t size)
{
	uint32_t start;

	record_write(batch, type, data, size);
	start = (uint32_t)batch->commit - AMRDMA_RUN_END(batch->commit);
	batch->run_limit = start + batch->limit;
	batch->run_base = (uint64_t)(uintptr_t)batch->data - start;
}

/* Whether the open run is one of 8-byte records of @type, and has room for another. */
static inline bool batch_takes_word(const struct amr_batch *batch, uint32_t type)
{
	return batch->commit - ((uint64_t)(type | 8) << 32) < batch->run_limit;
}

static inline void batch_add_word(struct amr_batch *batch, const void *data)
{
	uint64_t commit = batch->commit;

	memcpy(batch->data + AMRDMA_RUN_END(commit), data, 8);
	batch_publish(batch, commit + 8);
}

/* Adds @count calls of @size bytes, which need no padding, to the open run. */
static inline void batch_extend_run(struct amr_batch *batch, const void *data, size_t size,
				    size_t count)
{
	uint64_t commit = batch->commit;

	memcpy(batch->data + AMRDMA_RUN_END(commit), data, count * size);
	batch_publish(batch, commit + count * size);
	batch->calls += count;
}

/*
 * Call after committing: sees to it that the kernel's timer will send the batch. Returns 0.
 * There is no fence between the commit and this load, so a timer that is just stopping can
 * be missed. The kernel makes up for that by looking once more, a tick after it sets the flag.
 */
static inline int batch_keep_timer(struct amrdma_peer *peer)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return unlikely(load_relaxed(peer->batch.need_wakeup)) ? amr_timer_restart(peer) : 0;
}

/* pending.c */

/* For amrdma stat. The fastest path's requests show after a flush, and ends after a pass. */
static inline void amr_pending_publish(struct amrdma_endpoint *ep)
{
	ep->control->results_awaited = (uint32_t)ep->pending.live;
}

/* For one whose completion is the latest's. */
static inline void amr_pending_count_in_row(struct amrdma_endpoint *ep)
{
	ep->pending.live++;
	ep->pending.holds_owed++;
}

/*
 * The first of a row of operations keeps their completion above zero, so the others need no
 * atomic instruction each. Their holds are added before any is released.
 */
static inline void amr_pending_count_in(struct amrdma_endpoint *ep,
					struct amrdma_completion *completion)
{
	ep->pending.live++;
	amr_pending_publish(ep);
	if (!completion)
		return;
	if (likely(completion == ep->pending.held))
		ep->pending.holds_owed++;
	else
		amr_pending_hold_another(ep, completion);
}

static inline void amr_pending_count_out(struct amrdma_endpoint *ep, uint32_t count)
{
	ep->pending.live -= count;
}

/* row.c and request.c */

static inline void request_push(struct amr_pending **list, struct amr_pending *request)
{
	request->next = *list;
	*list = request;
}

static inline struct amr_pending *request_pop(struct amr_pending **list)
{
	struct amr_pending *request = *list;

	if (request)
		*list = request->next;
	return request;
}

static inline int amr_result_store(const struct amr_pending *request, const void *data, size_t size)
{
	if (request->result_length)
		*request->result_length = size;
	if (!request->result || !data || !size)
		return 0;
	if (size > request->result_size)
		return -EOVERFLOW;
	if (size == 8)
		memcpy(request->result, data, 8);
	else
		memcpy(request->result, data, size);
	return 0;
}

/* Numbers follow the order in the flow, so a request gets its own only once packed. */
static inline void amr_rows_append(struct amr_requests *requests, struct amr_pending *request)
{
	struct amr_rows *rows = &requests->rows;

	request->number = requests->next_number++;
	request->length = 1;
	request->next = NULL;
	if (rows->first)
		rows->last->next = request;
	else
		rows->first = request;
	rows->last = request;
	rows->open = NULL;
	rows->last_result = (uintptr_t)request->result;
}

/*
 * For a request whose record has just been packed. The endpoint must have a free record, and the
 * caller counts the request in as pending.
 */
static inline __attribute__((always_inline)) void
amr_request_add(struct amrdma_peer *peer, void *result, size_t result_size,
		struct amrdma_completion *completion)
{
	struct amr_requests *requests = &peer->requests;
	ptrdiff_t step = (ptrdiff_t)((uintptr_t)result - requests->rows.last_result);
	uint64_t call = batch_count_call(&peer->batch);
	struct amr_pending *row = requests->rows.open;

	requests->count++;
	if (likely(row && row->step == step && row->completion == completion &&
		   row->result_size == result_size && row->call + row->length == call)) {
		row->length++;
		requests->next_number++;
		requests->rows.last_result = (uintptr_t)result;
		return;
	}
	row = request_pop(&peer->ep->free_requests);
	/* Field by field: gcc clears a whole struct with a slow string instruction. */
	row->cancelled = false;
	row->wants_reply = true;
	row->completion = completion;
	row->result = result;
	row->result_size = result_size;
	row->result_length = NULL;
	row->on_result = NULL;
	row->call = call;
	/* A guess: the next result lies as far on as this one did. */
	row->step = step;
	amr_rows_append(requests, row);
	requests->rows.open = row;
}

/* status.c */

/* Counts calls that have run or been refused, or that a worker has. */
static inline void amr_status_consume(struct amrdma_peer *peer, uint64_t count)
{
	peer->status.consumed += count;
}

#endif
