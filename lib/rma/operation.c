// SPDX-License-Identifier: MIT
/*
 * How an operation ends. That takes its data having moved and, for a bulk call, its reply, in
 * either order. The data may finish moving inside a send, where no callback may run, so one
 * that needs a callback waits for a pass.
 *
 * Each failure is told to exactly one of: the operation's own callback or completion, the
 * announcement of its peer's end, and on_error.
 */
#include "endpoint.h"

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

struct operation *amr_operation_alloc(struct amrdma_peer *peer, const struct amr_pending_ops *ops,
				      struct amrdma_completion *completion)
{
	struct operation *op = peer->ep->rma.free_operations;

	if (op)
		peer->ep->rma.free_operations = op->next_free;
	else
		op = malloc(sizeof(*op));
	if (!op)
		return NULL;
	*op = (struct operation) {
		.pending = { .ops = ops, .completion = completion },
		.peer = peer,
		.heard = completion,
	};
	amr_pending_begin(peer, &op->pending);
	return op;
}

/* Returns NULL where the error's general message says as much. */
static const char *refusal_text(const struct operation *op)
{
	if (op->error == -EACCES)
		return "the region does not allow this; register it with that right";
	if (op->error == -ERANGE)
		return "this is beyond the region; check the offset, size and AMRDMA_BY_ADDRESS";
	if (op->error == -EINVAL && (op->opcode || op->signal.region))
		return "the word is misaligned; or it has 32 bits, and its node has release 0.1";
	return NULL;
}

static struct amr_cause operation_cause(const struct operation *op, int error)
{
	struct amr_cause cause = amr_peer_cause(op->peer, error, FATE_UNKNOWN);

	cause.handler = op->handler;
	if (error == op->error && op->refused)
		cause.text = refusal_text(op);
	if (error == op->error && op->reply_fate)
		cause.fate = op->reply_fate - 1;
	else if (op->pending.not_run)
		cause.fate = FATE_NOT_RUN;
	return cause;
}

/* The memory goes first, so that its owner finds it free once the completion ends. */
void amr_operation_let_go(struct operation *op, int error)
{
	struct amrdma_completion *completion = op->pending.completion;
	const struct amr_cause cause = operation_cause(op, error);

	op->pending.completion = NULL;
	amr_extent_drop(&op->local);
	amr_pending_release(op->peer->ep, completion, &cause);
}

static void operation_destroy(struct operation *op, int error)
{
	struct amrdma_endpoint *ep = op->peer->ep;

	amr_operation_let_go(op, error);
	amr_pending_end(op->peer, &op->pending);
	free(op->call);
	op->next_free = ep->rma.free_operations;
	ep->rma.free_operations = op;
}

/* For one that was not accepted, of which nobody is to hear. */
void amr_operation_withdraw(struct operation *op)
{
	if (op->pending.wants_reply)
		amr_request_withdraw(op->peer, &op->pending);
	operation_destroy(op, 0);
}

/* Whether it has failed, and has nobody of its own to tell. */
static bool operation_unheard(const struct operation *op)
{
	return op->error && !op->heard && !op->pending.cancelled && !op->done;
}

static void operation_end(struct operation *op)
{
	struct amrdma_peer *peer = op->peer;
	bool unheard = operation_unheard(op);

	peer->ep->notified = true;
	if (unheard) {
		const struct amr_cause cause = operation_cause(op, op->error);

		amr_outcome_note_error(peer, &cause);
	}
	if (unheard && op->lost_with_flow && !amr_peer_announced(peer)) {
		amr_outcome_note_lost_operation(peer, op->pending.not_run);
	} else if (unheard || op->done) {
		amr_pending_report_later(peer->ep, &op->pending);
		return;
	}
	operation_destroy(op, op->error);
}

/* Its data has moved, or never will, and its local memory is free. */
void amr_operation_moved(struct operation *op, int error, bool not_run)
{
	op->place = OPERATION_MOVED;
	op->refused = error && !op->error && !op->lost_with_flow;
	op->error = op->error ?: error;
	op->pending.not_run = error && not_run;
	if (op->pending.cancelled)
		amr_operation_let_go(op, -ECANCELED);
	else
		amr_extent_drop(&op->local);

	/* A request whose call never left must be failed here, and that runs its callback. */
	op->call_lost &= op->awaits_reply;
	if (op->call_lost)
		amr_pending_report_later(op->peer->ep, &op->pending);
	else if (!op->awaits_reply)
		operation_end(op);
}

/* Its flow has failed, for @cause. */
void amr_operation_lost(struct operation *op, int cause, bool not_run)
{
	op->lost_with_flow = true;
	amr_operation_moved(op, amr_outcome_error(op->peer, cause, not_run), not_run);
}

/* If its call was lost, a report is due or running, and that ends it. */
void amr_operation_replied(struct amr_pending *pending, const struct amr_cause *cause)
{
	struct operation *op = operation_of(pending);

	op->awaits_reply = false;
	op->error = op->error ?: cause->error;
	if (cause->error && cause->error == op->error)
		op->reply_fate = cause->fate + 1;
	if (op->place == OPERATION_MOVED && !op->call_lost)
		operation_end(op);
}

/* Runs its callbacks, and frees it. After each, a child of fork() finds no endpoint. */
void amr_operation_report(struct amr_pending *pending)
{
	struct operation *op = operation_of(pending);
	const struct amr_cause cause = operation_cause(op, op->error);
	struct amrdma_peer *peer = op->peer;

	if (op->call_lost && pending->wants_reply)
		amr_request_replied(peer, pending->number, cause, NULL, 0);
	if (!peer->ep)
		return;
	if (op->done) {
		amr_cause_set(&cause);
		op->done(peer, op->error, op->arg);
	} else if (operation_unheard(op)) {
		amr_outcome_note_error(peer, &cause);
		amr_outcome_report(&(struct amrdma_error) {
			.peer = peer,
			.error = op->error,
			.not_run = pending->not_run,
			.unknown = !pending->not_run,
		}, &cause);
	}
	if (peer->ep)
		operation_destroy(op, op->error);
}

/* Whether any has data or a call that the target's node has yet to take. */
bool amr_operations_unmoved(const struct amrdma_peer *peer)
{
	const struct list *list = &peer->operations.list;

	for (struct list *node = list->next; node != list; node = node->next) {
		const struct operation *op = list_owner(node, struct operation, pending.node);

		if (op->place != OPERATION_MOVED && op->transfer != AMRDMA_TRANSFER_FETCH)
			return true;
	}
	return peer->outcome.operations_not_run || peer->outcome.operations_unknown;
}

/* Ends what is left once the endpoint has closed, and its transfers and requests have ended. */
void amr_operations_destroy(struct amrdma_endpoint *ep)
{
	struct operation *op;

	for (uint32_t i = 0; i < ep->pool.count; i++) {
		while ((op = operation_of(amr_pending_pop(&ep->pool.slots[i].operations)))) {
			/* amrdma_close() itself returns an error for these. */
			op->heard = true;
			amr_operation_moved(op, -ECANCELED, false);
		}
	}
	amr_pending_run_reports(ep);
	while ((op = ep->rma.free_operations)) {
		ep->rma.free_operations = op->next_free;
		free(op);
	}
}
