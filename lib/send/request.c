// SPDX-License-Identifier: MIT
/*
 * The caller's side of results. A cancelled request stays until its answer comes,
 * so its number is never reused early, and it still counts against the limit.
 */
#include "send/pack.h"

bool amr_wants_request(const struct amrdma_call_options *options)
{
	return options->completion || options->on_result;
}

bool amr_requests_full(const struct amrdma_peer *peer)
{
	return peer->requests.count >= peer->ep->options.max_results;
}

bool amr_bulk_calls_full(const struct amrdma_peer *peer)
{
	return amr_requests_full(peer) || peer->requests.bulk_count >= BULK_CALLS_MAX;
}

static struct request **bucket(struct requests *requests, uint64_t number)
{
	return &requests->buckets[number & (requests->bucket_count - 1)];
}

static void push(struct request **list, struct request *request)
{
	request->next = *list;
	*list = request;
}

static struct request *pop(struct request **list)
{
	struct request *request = *list;

	if (request)
		*list = request->next;
	return request;
}

static int grow_buckets(struct requests *requests)
{
	struct request **old = requests->buckets, *request;
	uint32_t count = requests->bucket_count;

	requests->buckets = calloc(2 * count ?: 16, sizeof(struct request *));
	if (!requests->buckets) {
		requests->buckets = old;
		return -ENOMEM;
	}
	requests->bucket_count = 2 * count ?: 16;
	for (uint32_t i = 0; i < count; i++) {
		while ((request = pop(&old[i])))
			push(bucket(requests, request->number), request);
	}
	free(old);
	return 0;
}

static bool may_request(const void *peer)
{
	return !amr_requests_full(peer) || amrdma_peer_error(peer);
}

static bool may_make_bulk_call(const void *peer)
{
	return !amr_bulk_calls_full(peer) || amrdma_peer_error(peer);
}

/* A handler's request is refused, not queued: answers must never wait behind it. */
static int wait_for_limit(struct amrdma_peer *peer, struct item *item,
			  const struct amrdma_call_options *options)
{
	if (peer->ep->in_handler || options->flags & AMRDMA_NONBLOCK) {
		peer->requests.wants_room = true;
		return peer->ep->in_handler ? -ENOBUFS : -EAGAIN;
	}
	item->deadline = amr_deadline(options->timeout_ms);
	return amr_await(peer->ep, options->flags & CALL_BULK ? may_make_bulk_call : may_request,
			 peer, item->deadline) ?: amr_ready_to_send(peer);
}

static void settle_holds(struct amrdma_endpoint *ep)
{
	if (ep->holds_owed)
		amr_completion_hold_many(ep->held, ep->holds_owed);
	ep->holds_owed = 0;
	ep->held = NULL;
}

static __attribute__((noinline)) void hold_another(struct amrdma_endpoint *ep,
						   struct amrdma_completion *completion)
{
	settle_holds(ep);
	amr_completion_hold(completion);
	ep->held = completion;
}

/*
 * The first of a row of requests keeps their completion above zero, so the others
 * need no atomic operation each. Their holds are added before any is released.
 */
static inline void count_in(struct amrdma_peer *peer, struct amrdma_completion *completion)
{
	struct amrdma_endpoint *ep = peer->ep;

	peer->requests.count++;
	ep->live_requests++;
	if (!completion)
		return;
	if (likely(completion == ep->held))
		ep->holds_owed++;
	else
		hold_another(ep, completion);
}

static void release(struct amrdma_endpoint *ep, struct amrdma_completion *completion, int error)
{
	/* A callback may have forked, and the child has no endpoint. */
	if (ep)
		settle_holds(ep);
	if (completion)
		amr_completion_release(completion, error);
}

/* Gives @item a request. If it then cannot be sent, withdraw that. */
int amr_request_make(struct amrdma_peer *peer, struct item *item,
		     const struct amrdma_call_options *options)
{
	bool bulk = options->flags & CALL_BULK;
	struct request *request;
	int err = 0;

	if ((bulk ? amr_bulk_calls_full(peer) : amr_requests_full(peer)) &&
	    !(options->flags & CALL_FORCED))
		err = wait_for_limit(peer, item, options);
	if (!err && peer->requests.count >= peer->requests.bucket_count)
		err = grow_buckets(&peer->requests);
	if (err)
		return err;
	request = pop(&peer->ep->free_requests) ?: malloc(sizeof(*request));
	if (!request)
		return -ENOMEM;

	*request = (struct request) {
		.wants_answer = !(options->flags & AMRDMA_ACCEPTED),
		.bulk = bulk,
		.completion = options->completion,
		.result = options->result,
		.result_size = options->result_size,
		.result_length = options->result_length,
		.on_result = options->on_result,
		.arg = options->arg,
	};
	count_in(peer, options->completion);
	peer->requests.bulk_count += bulk;
	item->request = request;
	if (request->wants_answer && !bulk)
		item->type = record_type(KIND_REQUEST, tag_id(item->type));
	return 0;
}

/* Numbers follow the order in the flow, so a request gets its own only once packed. */
static inline void await_answer(struct requests *requests, struct request *request)
{
	request->number = requests->next_number++;
	push(bucket(requests, request->number), request);
}

void amr_request_packed(struct amrdma_peer *peer, struct request *request)
{
	struct requests *requests = &peer->requests;

	if (request->bulk) {
		push(bucket(requests, request->number), request);
		return;
	}
	request->call = peer->calls;
	if (request->wants_answer) {
		await_answer(requests, request);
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

static void announce_room(struct amrdma_peer *peer)
{
	if (unlikely(peer->requests.wants_room)) {
		peer->requests.wants_room = false;
		peer->room_due = true;
		amr_peer_has_news(peer);
	}
}

static void count_out(struct amrdma_peer *peer, struct request *request)
{
	push(&peer->ep->free_requests, request);
	peer->requests.count--;
	peer->requests.bulk_count -= request->bulk;
	announce_room(peer);
}

void amr_request_withdraw(struct amrdma_peer *peer, struct request *request)
{
	if (!request->cancelled) {
		peer->ep->live_requests--;
		release(peer->ep, request->completion, 0);
	}
	count_out(peer, request);
}

void amr_request_cancel(struct amrdma_endpoint *ep, struct request *request)
{
	request->cancelled = true;
	ep->live_requests--;
	release(ep, request->completion, -ECANCELED);
	/* A quiesce may have been waiting for just this. */
	if (ep->member && !ep->live_requests)
		amr_wake(ep->shared);
}

static inline int store(const struct request *request, const void *data, size_t size)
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

/* @request must be on no list. Its callback may make another, which may reuse it. */
static void resolve(struct amrdma_peer *peer, struct request *request, int error, const void *data,
		    size_t size)
{
	struct amrdma_completion *completion = request->completion;
	struct operation *operation = request->operation;

	if (request->to_locator) {
		size = size == sizeof(__le64) && !error ? le64toh(*(const __le64 *)data) : 0;
		data = NULL;
	}
	count_out(peer, request);
	if (!request->cancelled) {
		peer->ep->live_requests--;
		peer->ep->had_news = true;
		error = error ?: store(request, data, size);
		/* Before the callback, which may cancel it. */
		if (operation)
			amr_operation_forget_request(operation);
		if (request->on_result)
			request->on_result(error, error ? NULL : data, error ? 0 : size,
					   request->arg);
		release(peer->ep, completion, error);
	}
	if (operation && peer->ep)
		amr_operation_answered(operation, error);
}

/* Returns false if there is no such request. */
bool amr_request_answered(struct amrdma_peer *peer, uint64_t number, int error, const void *data,
			  size_t size)
{
	struct request **link;

	if (!peer->requests.buckets)
		return false;
	for (link = bucket(&peer->requests, number); *link; link = &(*link)->next) {
		if ((*link)->number == number) {
			peer->answered = MAX(peer->answered, (*link)->call);
			resolve(peer, pop(link), error, data, size);
			return true;
		}
	}
	return false;
}

/*
 * Takes up to @count answers of @size bytes, for as long as they only need storing
 * and share one completion. Returns how many that was.
 */
uint32_t amr_requests_store_run(struct amrdma_peer *peer, const char *data, uint32_t size,
				uint32_t count)
{
	struct requests *requests = &peer->requests;
	struct amrdma_completion *completion = NULL;
	struct request *spare = peer->ep->free_requests;
	uint64_t number = requests->next_answer, call = 0;
	uint32_t done;

	if (!requests->buckets || requests->aside_follows)
		return 0;
	for (done = 0; done < count; done++, number++, data += record_stride(size)) {
		struct request **link = bucket(requests, number);
		struct request *request = *link;

		if (!request || request->number != number || request->cancelled ||
		    request->on_result || request->bulk ||
		    (done && request->completion != completion) || store(request, data, size))
			break;
		completion = request->completion;
		call = request->call;
		*link = request->next;
		push(&spare, request);
	}
	if (!done)
		return 0;
	requests->next_answer = number;
	requests->count -= done;
	announce_room(peer);
	peer->answered = MAX(peer->answered, call);
	peer->ep->free_requests = spare;
	peer->ep->live_requests -= done;
	peer->ep->had_news = true;
	settle_holds(peer->ep);
	amr_completion_release_many(completion, done);
	return done;
}

/* These have no callback, so this may run inside a send. */
void amr_requests_accepted(struct amrdma_peer *peer)
{
	struct requests *requests = &peer->requests;

	while (requests->accepting && requests->accepting->call <= peer->accepted)
		resolve(peer, pop(&requests->accepting), 0, NULL, 0);
}

/* The error for a call that certainly did not run, or that may have. */
int amr_outcome(const struct amrdma_peer *peer, int cause, bool not_run)
{
	if (cause == -EOWNERDEAD || cause == -ECANCELED)
		return cause;
	if (peer->leaving && !peer->rejected)
		return -ECANCELED;
	if (cause == -EPIPE)
		return not_run ? cause : -ECONNABORTED;
	return not_run && peer->connected ? -ECOMM : cause;
}

static void fail_list(struct amrdma_peer *peer, struct request **list, struct amrdma_error *error,
		      uint64_t known, uint64_t maybe)
{
	struct request *request;

	while (peer->ep && (request = pop(list))) {
		bool not_run = !request->call || request->call > maybe;

		if (request->operation)
			not_run = amr_operation_not_run(request->operation);
		else if (not_run)
			error->not_run--;
		else if (request->call > known)
			error->unknown--;
		resolve(peer, request, amr_outcome(peer, error->error, not_run), NULL, 0);
	}
}

/* Calls up to @known ran, and those after @maybe did not. Takes the requests out of @error. */
void amr_requests_fail(struct amrdma_peer *peer, struct amrdma_error *error, uint64_t known,
		       uint64_t maybe)
{
	struct requests *requests = &peer->requests;

	fail_list(peer, &requests->accepting, error, known, maybe);
	for (uint32_t i = 0; i < requests->bucket_count; i++)
		fail_list(peer, bucket(requests, requests->next_number + i), error, known, maybe);
	fail_list(peer, &requests->dropped, error, known, maybe);
}

void amr_requests_destroy(struct amrdma_endpoint *ep)
{
	while (ep->free_requests)
		free(pop(&ep->free_requests));
}

static int cancel_one(struct amrdma_endpoint *ep, struct request *request,
		      const struct amrdma_completion *completion)
{
	if (!request || request->cancelled || request->completion != completion)
		return 0;
	amr_request_cancel(ep, request);
	return 1;
}

static int cancel_list(struct amrdma_endpoint *ep, struct request *request,
		       const struct amrdma_completion *completion)
{
	int count = 0;

	for (; request; request = request->next)
		count += cancel_one(ep, request, completion);
	return count;
}

int amrdma_cancel(struct amrdma_endpoint *ep, struct amrdma_completion *completion)
{
	int count = completion ? amr_check_endpoint(ep) : -EINVAL;

	for (unsigned int i = 0; count >= 0 && i < ep->peer_end; i++) {
		struct amrdma_peer *peer = &ep->peers[i];
		struct requests *requests = &peer->requests;

		if (peer->ep)
			count += amr_operations_cancel(peer, completion);
		if (!requests->count)
			continue;
		count += cancel_list(ep, requests->accepting, completion);
		count += cancel_list(ep, requests->dropped, completion);
		for (uint32_t b = 0; b < requests->bucket_count; b++)
			count += cancel_list(ep, requests->buckets[b], completion);
		for (struct list *node = peer->queue.next; node != &peer->queue; node = node->next)
			count += cancel_one(ep, list_owner(node, struct item, node)->request,
					    completion);
	}
	return count;
}

static __attribute__((noinline)) int request_slowly(struct amrdma_peer *peer, unsigned int id,
						    const void *data, size_t size, void *result,
						    size_t result_size,
						    struct amrdma_completion *completion)
{
	const struct amrdma_call_options options = {
		.size = sizeof(options),
		.completion = completion,
		.result = result,
		.result_size = result_size,
	};

	return completion ? amrdma_call_with(peer, id, data, size, &options) : -EINVAL;
}

int amrdma_request(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		   void *result, size_t result_size, struct amrdma_completion *completion)
{
	struct request *request;

	if (unlikely(!peer || !data || !result || !completion || id > AMRDMA_ID_MAX ||
		     size > RECORD_MAX || !record_fits(peer, size) || amr_requests_full(peer) ||
		     peer->requests.count >= peer->requests.bucket_count ||
		     !peer->ep->free_requests))
		return request_slowly(peer, id, data, size, result, result_size, completion);

	request = pop(&peer->ep->free_requests);
	/* Field by field: gcc clears a whole struct with a slow string instruction. */
	request->wants_answer = true;
	request->cancelled = false;
	request->to_locator = false;
	request->bulk = false;
	request->operation = NULL;
	request->completion = completion;
	request->result = result;
	request->result_size = result_size;
	request->result_length = NULL;
	request->on_result = NULL;
	count_in(peer, completion);
	record_write(peer, record_type(KIND_REQUEST, id), data, size);
	request->call = ++peer->calls;
	await_answer(&peer->requests, request);
	if (unlikely(timer_stopped(peer)))
		amr_doorbell(peer->ep, AMRDMA_DOORBELL_OPEN_SLOTS);
	return 0;
}
