// SPDX-License-Identifier: MIT
/*
 * The life of an operation. Its data may finish moving inside a send, where no
 * callback may run, so one that needs a callback waits for the next pass to end.
 */
#include "rma/rma.h"

int amr_status_error(uint64_t status)
{
	switch (status) {
	case AMRDMA_STATUS_STALE:
		return -ESTALE;
	case AMRDMA_STATUS_RANGE:
		return -ERANGE;
	case AMRDMA_STATUS_DENIED:
		return -EACCES;
	case AMRDMA_STATUS_INVALID:
		return -EINVAL;
	case AMRDMA_STATUS_CLOSED:
		return -ECONNABORTED;
	case AMRDMA_STATUS_NO_MEMORY:
		return -ENOMEM;
	default:
		return -EPROTO;
	}
}

struct operation *amr_operation_create(struct amrdma_peer *peer,
				       struct amrdma_completion *completion)
{
	struct amrdma_endpoint *ep = peer->ep;
	struct operation *op = ep->free_operations;

	if (op)
		ep->free_operations = op->next;
	else
		op = malloc(sizeof(*op));
	if (!op)
		return NULL;
	*op = (struct operation) {
		.peer = peer,
		.serial = ++peer->last_operation,
		.completion = completion,
		.heard = completion,
	};
	list_init(&op->node);
	list_append(&peer->operations, &op->node);
	ep->live_requests++;
	if (completion)
		amr_completion_hold(completion);
	return op;
}

/* The memory goes first, so that its owner finds it free once the completion ends. */
static void let_go(struct operation *op, int error)
{
	struct amrdma_completion *completion = op->completion;

	op->completion = NULL;
	amr_extent_drop(&op->local);
	if (completion)
		amr_completion_release(completion, error);
}

static void destroy(struct operation *op, int error)
{
	struct amrdma_peer *peer = op->peer;
	struct amrdma_endpoint *ep = peer->ep;

	let_go(op, error);
	list_remove(&op->node);
	free(op->call);
	op->next = ep->free_operations;
	ep->free_operations = op;
	ep->live_requests--;
	if (peer->announced)
		amr_peer_has_news(peer);
}

/* For one that was not accepted, of which nobody is to hear. */
void amr_operation_withdraw(struct operation *op)
{
	if (op->request)
		amr_request_withdraw(op->peer, op->request);
	destroy(op, 0);
}

/* Sends it as a call would be sent, or withdraws it. */
int amr_operation_send(struct operation *op, struct item *item,
		       const struct amrdma_call_options *options)
{
	struct amrdma_peer *peer = op->peer;
	int err;

	item->operation = op;
	err = amr_send(peer, item, options);
	if (err && peer->ep)
		amr_operation_withdraw(op);
	return err;
}

/* amr_pack() for an item with an operation. */
bool amr_operation_pack(struct amrdma_peer *peer, struct item *item)
{
	struct operation *op = item->operation;

	if (op->cancelled) {
		amr_packed(peer, item);
		op->call_lost = true;
		amr_operation_moved(op, -ECANCELED, true);
		return true;
	}
	if (!op->transfer)
		return amr_small_pack(peer, item);
	if (!amr_transfer_available(peer)) {
		peer->wants_transfer = true;
		return false;
	}
	if (op->request)
		amr_request_packed(peer, op->request);
	amr_transfer_submit(op);
	return true;
}

static void defer(struct operation *op)
{
	struct amrdma_endpoint *ep = op->peer->ep;

	/* A pass looks at the list when it ends. */
	if (!ep->ended.first && !ep->in_handler)
		amr_wake(ep->shared);
	amr_operations_append(&ep->ended, op);
}

static bool needs_report(const struct operation *op)
{
	return op->error && !op->heard && !op->cancelled && !op->done;
}

static void end(struct operation *op)
{
	struct amrdma_peer *peer = op->peer;

	peer->ep->had_news = true;
	if (needs_report(op))
		peer->sync_error = peer->sync_error ?: op->error;
	if (needs_report(op) && op->lost_with_flow && !peer->announced) {
		/* The news of the peer's end counts it. */
		peer->operations_not_run += op->not_run;
		peer->operations_unknown += !op->not_run;
	} else if (needs_report(op) || op->done) {
		defer(op);
		return;
	}
	destroy(op, op->error);
}

/* Its data has moved, or never will, and its local memory is free. */
void amr_operation_moved(struct operation *op, int error, bool not_run)
{
	op->place = OPERATION_MOVED;
	op->error = op->error ?: error;
	op->not_run = error && not_run;
	if (op->cancelled)
		let_go(op, -ECANCELED);
	else
		amr_extent_drop(&op->local);

	op->call_lost &= op->wants_answer;
	if (op->call_lost)
		defer(op);
	else if (!op->wants_answer)
		end(op);
}

void amr_operation_lost(struct operation *op, int cause, bool not_run)
{
	op->lost_with_flow = true;
	amr_operation_moved(op, amr_outcome(op->peer, cause, not_run), not_run);
}

/* For an item that leaves the queue unsent. Its request, if any, fails with the peer. */
void amr_operation_dropped(struct operation *op, int cause)
{
	amr_operation_lost(op, cause, true);
}

bool amr_operation_not_run(const struct operation *op)
{
	return op->not_run;
}

/* Its request has been freed, but the request's callback has yet to run. */
void amr_operation_forget_request(struct operation *op)
{
	op->request = NULL;
}

void amr_operation_answered(struct operation *op, int error)
{
	op->request = NULL;
	op->wants_answer = false;
	op->error = op->error ?: error;
	if (op->place == OPERATION_MOVED && !op->call_lost)
		end(op);
}

static void conclude(struct operation *op)
{
	struct amrdma_peer *peer = op->peer;

	if (op->call_lost && op->request)
		amr_request_answered(peer, op->request->number, op->error, NULL, 0);
	if (peer->ep && op->done) {
		op->done(peer, op->error, op->arg);
	} else if (peer->ep && needs_report(op)) {
		peer->sync_error = peer->sync_error ?: op->error;
		amr_report(&(struct amrdma_error) {
			.peer = peer,
			.error = op->error,
			.not_run = op->not_run,
			.unknown = !op->not_run,
		});
	}
	if (peer->ep)
		destroy(op, op->error);
}

/* Runs the callbacks of those that have ended. */
void amr_operations_tend(struct amrdma_endpoint *ep)
{
	struct operation *op;

	while ((op = amr_operations_pop(&ep->ended)))
		conclude(op);
}

void amr_operations_append(struct operations *list, struct operation *op)
{
	op->next = NULL;
	if (list->first)
		list->last->next = op;
	else
		list->first = op;
	list->last = op;
}

struct operation *amr_operations_pop(struct operations *list)
{
	struct operation *op = list->first;

	if (op)
		list->first = op->next;
	return op;
}

/* Whether every operation up to the one with this serial number has ended. */
bool amr_operations_ended(const struct amrdma_peer *peer, uint64_t serial)
{
	return list_empty(&peer->operations) ||
	       list_owner(peer->operations.next, struct operation, node)->serial > serial;
}

/* Whether any has data or a call that the target's node has yet to take. */
bool amr_operations_unmoved(const struct amrdma_peer *peer)
{
	for (struct list *node = peer->operations.next; node != &peer->operations;
	     node = node->next) {
		const struct operation *op = list_owner(node, struct operation, node);

		if (op->place != OPERATION_MOVED && op->transfer != AMRDMA_TRANSFER_FETCH)
			return true;
	}
	return peer->operations_not_run || peer->operations_unknown;
}

/* The completion of a transfer in the kernel ends only when that has stopped. */
int amr_operations_cancel(struct amrdma_peer *peer, const struct amrdma_completion *completion)
{
	int count = 0;

	for (struct list *node = peer->operations.next; node != &peer->operations;
	     node = node->next) {
		struct operation *op = list_owner(node, struct operation, node);

		if (op->completion != completion || op->cancelled)
			continue;
		op->cancelled = true;
		count++;
		if (op->request)
			amr_request_cancel(peer->ep, op->request);
		if (op->place == OPERATION_IN_KERNEL)
			amr_transfer_cancel(op);
		else
			let_go(op, -ECANCELED);
	}
	return count;
}

/* Ends what is left once the endpoint has closed, and its transfers and requests have ended. */
void amr_operations_destroy(struct amrdma_endpoint *ep)
{
	struct operation *op;

	for (uint32_t i = 0; i < ep->pool.count; i++) {
		while ((op = amr_operations_pop(&ep->pool.slots[i].operations))) {
			op->heard = true;
			amr_operation_moved(op, -ECANCELED, false);
		}
	}
	amr_operations_tend(ep);
	while ((op = ep->free_operations)) {
		ep->free_operations = op->next;
		free(op);
	}
}
