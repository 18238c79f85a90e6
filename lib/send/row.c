// SPDX-License-Identifier: MIT
/*
 * A peer's requests that wait for replies in their turn, oldest first. Requests that follow one
 * another, share a completion, and have evenly spaced results form a row, which takes one record
 * however long it is. So a stream of them allocates nothing, and a run of replies is one copy.
 */
#include "send/pack.h"

/* Returns whether the endpoint has a free record. */
bool amr_rows_stock(struct amrdma_endpoint *ep)
{
	/* What only an operation sets is zero here, and stays so on the free list. */
	if (!ep->free_requests)
		ep->free_requests = calloc(1, sizeof(*ep->free_requests));
	return ep->free_requests;
}

void amr_rows_destroy(struct amrdma_endpoint *ep)
{
	while (ep->free_requests)
		free(request_pop(&ep->free_requests));
}

static inline struct amr_pending *row_unlink(struct amr_rows *rows)
{
	if (rows->open == rows->first)
		rows->open = NULL;
	return request_pop(&rows->first);
}

/* Forgets the first @count requests of the oldest row. */
static inline void row_advance(struct amrdma_peer *peer, uint32_t count)
{
	struct amr_rows *rows = &peer->requests.rows;
	struct amr_pending *row = rows->first;

	row->length -= count;
	if (row->length) {
		row->number += count;
		row->call += count;
		row->result = (char *)row->result + count * row->step;
		return;
	}
	request_push(&peer->ep->free_requests, row_unlink(rows));
}

/* Takes the oldest request out of its row, and returns it. */
struct amr_pending amr_rows_shift(struct amrdma_peer *peer)
{
	struct amr_pending request = *peer->requests.rows.first;

	request.length = 1;
	row_advance(peer, 1);
	return request;
}

/*
 * The same for a request that goes on waiting. Returns its record, or NULL without memory.
 * A lone request keeps the record that it has, since amrdma_invoke() may yet cancel that.
 */
struct amr_pending *amr_rows_detach(struct amrdma_peer *peer)
{
	struct amr_pending *request;

	if (peer->requests.rows.first->length == 1)
		return row_unlink(&peer->requests.rows);
	if (!amr_rows_stock(peer->ep))
		return NULL;
	request = request_pop(&peer->ep->free_requests);
	*request = amr_rows_shift(peer);
	return request;
}

/* Returns how many of the @count replies it stored. */
static inline __attribute__((always_inline)) uint32_t
row_store(const struct amr_pending *row, const char *data, uint32_t size, uint32_t count)
{
	ptrdiff_t step = row->step;
	char *result = row->result;

	if (row->cancelled || row->on_result || amr_result_store(row, data, size))
		return 0;
	count = min(count, row->length);
	for (uint32_t i = 1; i < count; i++) {
		result += step;
		data += record_stride(size);
		/* NOLINTNEXTLINE(*NonNullParamChecker): only a lone request has no result */
		memcpy(result, data, size);
	}
	return count;
}

static inline __attribute__((always_inline)) uint32_t
rows_store(struct amrdma_peer *peer, const char *data, uint32_t size, uint32_t count)
{
	struct amr_requests *requests = &peer->requests;
	const struct amrdma_completion *completion = requests->rows.first->completion;
	struct amr_pending *row;
	uint32_t done = 0;

	while (done < count && (row = requests->rows.first) &&
	       row->number == requests->next_reply + done && row->completion == completion) {
		uint32_t stored = row_store(row, data + (size_t)done * record_stride(size), size,
					    count - done);

		if (!stored)
			break;
		requests->replied = max(requests->replied, row->call + stored - 1);
		row_advance(peer, stored);
		done += stored;
	}
	return done;
}

/*
 * Takes up to @count replies of @size bytes, for as long as they only need storing and share the
 * completion of the oldest row, which must exist. Returns how many that was.
 */
uint32_t amr_rows_store(struct amrdma_peer *peer, const char *data, uint32_t size, uint32_t count)
{
	/* The commonest size gets a loop of its own, with no call in it. */
	if (size == 8)
		return rows_store(peer, data, 8, count);
	return rows_store(peer, data, size, count);
}

/* Returns how many requests it cancelled. */
int amr_rows_cancel(struct amrdma_peer *peer, const struct amrdma_completion *completion)
{
	struct amr_rows *rows = &peer->requests.rows;
	int count = 0;

	rows->open = NULL;
	for (struct amr_pending *row = rows->first; row; row = row->next) {
		if (row->cancelled || row->completion != completion)
			continue;
		/* The last hold is released below, with the error. */
		amr_pending_settle_holds(peer->ep);
		amr_completion_release_many(row->completion, row->length - 1);
		amr_pending_count_out(peer->ep, row->length - 1);
		amr_pending_cancel(peer->ep, row);
		count += (int)row->length;
	}
	return count;
}
