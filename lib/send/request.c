// SPDX-License-Identifier: MIT
/*
 * The caller's side of requests: numbering them, and matching replies to them. A cancelled
 * request stays until its reply comes, so its number is never reused early, and it still counts
 * against the limit. That limit is what bounds the replies that a target of release 0.1 queues.
 */
#include "send/pack.h"

bool amr_wants_request(const struct amrdma_call_options *options)
{
	return options->completion || options->on_result;
}

bool amr_bulk_calls_full(const struct amrdma_peer *peer)
{
	return amr_requests_full(peer) || peer->requests.bulk_count >= BULK_CALLS_MAX;
}

/* Whether a send may pass both limits. Until the peer has told, it is taken to be new. */
bool amr_requests_are_elastic(const struct amrdma_peer *peer)
{
	return amr_send_is_elastic(peer->ep) &&
	       (amr_peer_has_feature(peer, RECORD_FEATURE_UNLIMITED) || !peer->features.answered);
}

/* Whether one more would be too many for a peer that may be old. hold.c keeps such a one back. */
bool amr_request_is_excess(const struct amrdma_peer *peer, bool bulk)
{
	if (amr_peer_has_feature(peer, RECORD_FEATURE_UNLIMITED))
		return false;
	/* An ordinary one behind it would count as sent, and so could keep it back for ever. */
	return peer->queue.excess || peer->requests.count >= REQUESTS_MAX ||
	       (bulk && peer->requests.bulk_count >= BULK_CALLS_MAX);
}

static struct amr_pending **request_bucket(struct amr_requests *requests, uint64_t number)
{
	return &requests->buckets[number & (requests->bucket_count - 1)];
}

static struct amr_pending *request_alloc(struct amrdma_endpoint *ep)
{
	return amr_rows_stock(ep) ? request_pop(&ep->free_requests) : NULL;
}

/* A plain request goes to the free list, but may be read until the next is made. */
static struct amr_pending *request_free(struct amrdma_peer *peer, struct amr_pending *request)
{
	if (!request->ops)
		request_push(&peer->ep->free_requests, request);
	return request;
}

/* Makes the table large enough for one more, so that packing a bulk call cannot fail. */
int amr_requests_grow(struct amrdma_peer *peer)
{
	struct amr_requests *requests = &peer->requests;
	struct amr_pending **old = requests->buckets, **buckets, *request;
	uint32_t old_count = requests->bucket_count, count = 2 * old_count ?: 16;

	if (requests->count < old_count)
		return 0;
	buckets = calloc(count, sizeof(struct amr_pending *));
	if (!buckets)
		return -ENOMEM;
	requests->buckets = buckets;
	requests->bucket_count = count;
	for (uint32_t i = 0; i < old_count; i++) {
		while ((request = request_pop(&old[i])))
			request_push(request_bucket(requests, request->number), request);
	}
	free(old);
	return 0;
}

static void request_count_in(struct amrdma_peer *peer, struct amr_pending *request,
			     const struct amrdma_call_options *options)
{
	request->wants_reply = !(options->flags & AMRDMA_ACCEPTED);
	request->result = options->result;
	request->result_size = options->result_size;
	request->result_length = options->result_length;
	request->on_result = options->on_result;
	request->arg = options->arg;
	peer->requests.count++;
}

/* Gives @item a plain request. If the item then cannot be sent, withdraw that. */
int amr_request_create(struct amrdma_peer *peer, struct item *item,
		       const struct amrdma_call_options *options)
{
	struct amr_pending *request = request_alloc(peer->ep);

	if (!request)
		return -ENOMEM;
	request->cancelled = false;
	request->call = 0;
	request->completion = options->completion;
	request_count_in(peer, request, options);
	amr_pending_count_in(peer->ep, options->completion);
	item->pending = request;
	if (request->wants_reply)
		item->type = record_type(KIND_REQUEST, tag_id(item->type));
	return 0;
}

/*
 * Makes @operation a bulk call. It has a number of its own, since its record may reach the
 * flow long after those of later calls.
 */
void amr_request_attach(struct amrdma_peer *peer, struct amr_pending *operation,
			const struct amrdma_call_options *options, bool to_locator)
{
	request_count_in(peer, operation, options);
	operation->to_locator = to_locator;
	operation->number = BULK_NUMBER | peer->requests.next_bulk++;
	peer->requests.bulk_count++;
}

/* Does nothing for an operation that is not a bulk call. */
void amr_request_packed(struct amrdma_peer *peer, struct amr_pending *request)
{
	struct amr_requests *requests = &peer->requests;

	if (request->ops) {
		if (request->wants_reply)
			request_push(request_bucket(requests, request->number), request);
		return;
	}
	request->call = peer->batch.calls;
	if (request->wants_reply) {
		amr_rows_append(requests, request);
		return;
	}
	request->next = NULL;
	if (requests->accepting)
		requests->last_accepting->next = request;
	else
		requests->accepting = request;
	requests->last_accepting = request;
	amr_flush_soon(peer);
}

/* Its item has left the queue unsent. It fails when the peer's end is announced. */
void amr_request_dropped(struct amrdma_peer *peer, struct amr_pending *request)
{
	if (!request->ops || request->wants_reply)
		request_push(&peer->requests.dropped, request);
}

/* An operation only ceases to be a request. */
static void request_count_out(struct amrdma_peer *peer, struct amr_pending *request)
{
	if (request->ops) {
		request->wants_reply = false;
		peer->requests.bulk_count--;
	} else {
		amr_pending_count_out(peer->ep, !request->cancelled);
	}
	peer->requests.count--;
	if (unlikely(peer->room.wanted))
		amr_room_announce(peer, ROOM_REQUEST);
}

/* For one whose item was not accepted, and of which nobody is to hear. */
void amr_request_withdraw(struct amrdma_peer *peer, struct amr_pending *request)
{
	if (!request->ops && !request->cancelled)
		amr_pending_release(peer->ep, request->completion, NULL);
	request_count_out(peer, request_free(peer, request));
}

/*
 * @request must wait on no list. It is counted out first, so that its callback has room to make
 * another. That may reuse a plain request, so nothing is read from one after the callback.
 */
static void request_resolve(struct amrdma_peer *peer, struct amr_pending *request,
			    struct amr_cause cause, const void *data, size_t size)
{
	struct amrdma_completion *completion = request->completion;
	const struct amr_pending_ops *ops = request->ops;

	if (request->to_locator) {
		size = size == sizeof(__le64) && !cause.error ? le64toh(*(const __le64 *)data) : 0;
		data = NULL;
	}
	request_count_out(peer, request);
	if (!request->cancelled) {
		peer->ep->notified = true;
		if (!cause.error && amr_result_store(request, data, size))
			cause = amr_peer_cause(peer, -EOVERFLOW, FATE_REPLY_LOST);
		if (request->on_result && cause.error)
			request->on_result(amr_cause_set(&cause), NULL, 0, request->arg);
		else if (request->on_result)
			request->on_result(0, data, size, request->arg);
		/* An operation's completion waits for its data too. */
		if (!ops)
			amr_pending_release(peer->ep, completion, &cause);
	}
	if (ops && peer->ep)
		ops->replied(request, &cause);
}

/* The reply to @number has overtaken those of older requests, so they must be found by number. */
static int requests_overtake(struct amrdma_peer *peer, uint64_t number)
{
	struct amr_requests *requests = &peer->requests;

	while (requests->rows.first && requests->rows.first->number < number) {
		struct amr_pending *request;

		request = amr_requests_grow(peer) ? NULL : amr_rows_detach(peer);
		if (!request)
			return -ENOMEM;
		request_push(request_bucket(requests, request->number), request);
	}
	return 0;
}

/* Returns -EPROTO if there is no such request. After any error, the flow must end. */
int amr_request_replied(struct amrdma_peer *peer, uint64_t number, struct amr_cause cause,
			const void *data, size_t size)
{
	struct amr_requests *requests = &peer->requests;
	struct amr_pending **link, oldest, *request = &oldest;

	if (number < requests->next_number && requests_overtake(peer, number))
		return -ENOMEM;
	if (requests->rows.first && requests->rows.first->number == number) {
		oldest = amr_rows_shift(peer);
	} else {
		if (!requests->buckets)
			return -EPROTO;
		for (link = request_bucket(requests, number); *link && (*link)->number != number;)
			link = &(*link)->next;
		if (!*link)
			return -EPROTO;
		request = request_free(peer, request_pop(link));
	}
	requests->replied = max(requests->replied, request->call);
	request_resolve(peer, request, cause, data, size);
	return 0;
}

/* Takes a CONTROL_REPLY. @data is NULL if there was no memory to put it together. */
int amr_requests_take_reply(struct amrdma_peer *peer, const void *data, size_t size)
{
	struct amr_requests *requests = &peer->requests;
	uint64_t number = requests->unordered_follows ? requests->unordered_number :
							requests->next_reply++;

	requests->unordered_follows = false;
	return amr_request_replied(peer, number,
				   amr_peer_cause(peer, data ? 0 : -ENOMEM, FATE_REPLY_LOST), data,
				   size);
}

/* Takes a CONTROL_REPLY_TO or a CONTROL_REPLY_UNORDERED: see struct reply_to. */
int amr_requests_take_reply_to(struct amrdma_peer *peer, const void *data, size_t size,
			       bool unordered)
{
	struct amr_requests *requests = &peer->requests;
	const struct reply_to *to = data;
	struct amr_cause cause;
	uint64_t number;
	int error;

	if (size < sizeof(*to) || requests->unordered_follows)
		return -EPROTO;
	number = le64toh(to->number);
	error = (int)le32toh(to->error);
	if (unordered) {
		requests->unordered_number = number;
		requests->unordered_follows = !error;
	} else {
		requests->next_reply = error ? number + 1 : number;
	}
	if (error > 0)
		return -EPROTO;
	if (!error)
		return 0;
	cause = amr_peer_cause(peer, error, le16toh(to->fate));
	cause.handler = le16toh(to->handler);
	return amr_request_replied(peer, number, cause, NULL, 0);
}

/* Takes what amr_rows_store() can of a run of replies, and releases their completion in one go. */
uint32_t amr_requests_store_run(struct amrdma_peer *peer, const char *data, uint32_t size,
				uint32_t count)
{
	struct amr_requests *requests = &peer->requests;
	struct amrdma_completion *completion;
	uint32_t done;

	if (!requests->rows.first || requests->unordered_follows)
		return 0;
	completion = requests->rows.first->completion;
	done = amr_rows_store(peer, data, size, count);
	if (!done)
		return 0;
	requests->next_reply += done;
	requests->count -= done;
	amr_room_announce(peer, ROOM_REQUEST);
	peer->ep->notified = true;
	amr_pending_count_out(peer->ep, done);
	amr_pending_settle_holds(peer->ep);
	amr_completion_release_many(completion, done);
	return done;
}

/* These have no callback, so this may run inside a send. */
void amr_requests_accepted(struct amrdma_peer *peer)
{
	struct amr_requests *requests = &peer->requests;

	while (requests->accepting && requests->accepting->call <= peer->outcome.accepted)
		request_resolve(peer, request_free(peer, request_pop(&requests->accepting)),
				(struct amr_cause) {}, NULL, 0);
}

static void request_fail(struct amrdma_peer *peer, struct amr_pending *request,
			 struct amrdma_error *error, struct amr_bounds bounds)
{
	bool not_run = !request->call || request->call > bounds.maybe;

	if (request->ops)
		not_run = request->not_run;
	else if (not_run)
		error->not_run--;
	else if (request->call > bounds.known)
		error->unknown--;
	request_resolve(peer, request,
			amr_peer_cause(peer, amr_outcome_error(peer, error->error, not_run),
				       not_run ? FATE_NOT_RUN : FATE_UNKNOWN), NULL, 0);
}

static void requests_fail_list(struct amrdma_peer *peer, struct amr_pending **list,
			       struct amrdma_error *error, struct amr_bounds bounds)
{
	while (peer->ep && *list)
		request_fail(peer, request_free(peer, request_pop(list)), error, bounds);
}

/* Each request hears of its own loss, so this takes them out of @error's counts. */
void amr_requests_fail(struct amrdma_peer *peer, struct amrdma_error *error,
		       struct amr_bounds bounds)
{
	struct amr_requests *requests = &peer->requests;

	requests_fail_list(peer, &requests->accepting, error, bounds);
	/* From the bucket after the newest, which is roughly oldest first. */
	for (uint32_t i = 0; i < requests->bucket_count; i++)
		requests_fail_list(peer, request_bucket(requests, requests->next_number + i), error,
				   bounds);
	while (requests->rows.first) {
		struct amr_pending oldest = amr_rows_shift(peer);

		request_fail(peer, &oldest, error, bounds);
	}
	requests_fail_list(peer, &requests->dropped, error, bounds);
}

static int pending_cancel_if(struct amrdma_endpoint *ep, struct amr_pending *pending,
			     const struct amrdma_completion *completion)
{
	if (!pending || pending->cancelled || pending->completion != completion)
		return 0;
	amr_pending_cancel(ep, pending);
	return 1;
}

static int requests_cancel_list(struct amrdma_endpoint *ep, struct amr_pending *request,
				const struct amrdma_completion *completion)
{
	int count = 0;

	for (; request; request = request->next)
		count += pending_cancel_if(ep, request, completion);
	return count;
}

static int items_cancel(struct amrdma_endpoint *ep, const struct list *items,
			const struct amrdma_completion *completion)
{
	int count = 0;

	for (struct list *node = items->next; node != items; node = node->next)
		count += pending_cancel_if(ep, list_owner(node, struct item, node)->pending,
					   completion);
	return count;
}

/* A bulk call is met twice, but by the second time it has been cancelled. */
static int peer_cancel(struct amrdma_peer *peer, const struct amrdma_completion *completion)
{
	struct list *operations = &peer->operations.list, *node;
	struct amr_requests *requests = &peer->requests;
	struct amrdma_endpoint *ep = peer->ep;
	int count = 0;

	for (node = operations->next; node != operations; node = node->next)
		count += pending_cancel_if(ep, list_owner(node, struct amr_pending, node),
					   completion);
	if (!requests->count)
		return count;
	count += amr_rows_cancel(peer, completion);
	count += requests_cancel_list(ep, requests->accepting, completion);
	count += requests_cancel_list(ep, requests->dropped, completion);
	for (uint32_t i = 0; i < requests->bucket_count; i++)
		count += requests_cancel_list(ep, requests->buckets[i], completion);
	return count + items_cancel(ep, &peer->queue.held, completion) +
	       items_cancel(ep, &peer->queue.items, completion);
}

int amrdma_cancel(struct amrdma_endpoint *ep, struct amrdma_completion *completion)
{
	AMR_GUARD(ep);
	int err = completion ? amr_check_endpoint(ep) : -EINVAL, count = 0;

	if (err)
		return err;
	for (unsigned int i = 0; i < ep->table.end; i++) {
		if (ep->peers[i].ep)
			count += peer_cancel(&ep->peers[i], completion);
	}
	return count;
}
