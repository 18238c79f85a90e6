// SPDX-License-Identifier: MIT
/*
 * What requests and operations have in common: they are counted, hold a completion, and can be
 * cancelled. Each releases its completion exactly once, after amr_pending_settle_holds().
 */
#include "send/pack.h"

/* Adds the holds that amr_pending_count_in() has put off. */
void amr_pending_settle_holds(struct amrdma_endpoint *ep)
{
	if (ep->pending.holds_owed)
		amr_completion_hold_many(ep->pending.held, ep->pending.holds_owed);
	ep->pending.holds_owed = 0;
	ep->pending.held = NULL;
}

void amr_pending_hold_another(struct amrdma_endpoint *ep, struct amrdma_completion *completion)
{
	amr_pending_settle_holds(ep);
	amr_completion_hold(completion);
	ep->pending.held = completion;
}

/* @cause may be NULL, or have no error. */
void amr_pending_release(struct amrdma_endpoint *ep, struct amrdma_completion *completion,
			 const struct amr_cause *cause)
{
	if (!completion)
		return;
	/* A callback may have forked, and the child's peer has no endpoint. */
	if (ep)
		amr_pending_settle_holds(ep);
	amr_completion_release_with(completion, cause);
}

/* For an operation, whose ops and completion are set. Until it ends, it keeps the peer's index. */
void amr_pending_begin(struct amrdma_peer *peer, struct amr_pending *pending)
{
	pending->serial = ++peer->operations.last_serial;
	list_init(&pending->node);
	list_append(&peer->operations.list, &pending->node);
	amr_pending_count_in(peer->ep, pending->completion);
}

void amr_pending_end(struct amrdma_peer *peer, struct amr_pending *pending)
{
	list_remove(&pending->node);
	amr_pending_count_out(peer->ep, 1);
	if (amr_peer_announced(peer))
		amr_peer_schedule(peer, 0);
}

/* Whether every operation up to the one with this serial number has ended. */
bool amr_pending_ended_up_to(const struct amrdma_peer *peer, uint64_t serial)
{
	const struct list *list = &peer->operations.list;

	return list_empty(list) ||
	       list_owner(list->next, struct amr_pending, node)->serial > serial;
}

/* Nobody hears of it again, but it stays where it is until it would have ended. */
void amr_pending_cancel(struct amrdma_endpoint *ep, struct amr_pending *pending)
{
	pending->cancelled = true;
	if (pending->ops) {
		pending->ops->cancel(pending);
		return;
	}
	amr_pending_count_out(ep, 1);
	amr_pending_release(ep, pending->completion, &(struct amr_cause) { .error = -ECANCELED });
	amr_pending_publish(ep);
	/* A quiesce may have been waiting for just this. */
	if (ep->roster.member && !ep->pending.live)
		amr_wake(ep->mailbox);
}

void amr_pending_append(struct amr_pending_fifo *fifo, struct amr_pending *pending)
{
	pending->next_in_fifo = NULL;
	if (fifo->first)
		fifo->last->next_in_fifo = pending;
	else
		fifo->first = pending;
	fifo->last = pending;
}

struct amr_pending *amr_pending_pop(struct amr_pending_fifo *fifo)
{
	struct amr_pending *pending = fifo->first;

	if (pending)
		fifo->first = pending->next_in_fifo;
	return pending;
}

/* An operation may end inside a send, where no callback may run. So a pass reports it. */
void amr_pending_report_later(struct amrdma_endpoint *ep, struct amr_pending *pending)
{
	/* A pass that is running looks at the list when it ends. */
	if (!ep->pending.reports.first && !ep->in_handler)
		amr_wake(ep->mailbox);
	amr_pending_append(&ep->pending.reports, pending);
}

/* If a report forks, the child finds the list empty. */
void amr_pending_run_reports(struct amrdma_endpoint *ep)
{
	struct amr_pending *pending;

	while ((pending = amr_pending_pop(&ep->pending.reports)))
		pending->ops->report(pending);
}
