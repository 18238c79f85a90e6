// SPDX-License-Identifier: MIT
/*
 * Waiting for what has been sent: amrdma_sync() and amrdma_completion_wait(). Each also ends
 * when what it waits for can no longer happen.
 */
#include "endpoint.h"

/* What had been started when amrdma_sync() was called. Later calls do not prolong it. */
struct sync {
	const struct amrdma_peer *peer;
	uint64_t calls;
	uint64_t last_operation;
};

static bool sync_confirmed(const struct sync *sync)
{
	return sync->peer->flow.connected && sync->peer->outcome.confirmed >= sync->calls;
}

/* Waits for the announcement, not just the failure: the peer's last word may confirm. */
static bool sync_settled(const void *arg)
{
	const struct sync *sync = arg;
	const struct amrdma_peer *peer = sync->peer;

	if (!peer->ep || amr_peer_leaving(peer))
		return true;
	if (!amr_pending_ended_up_to(peer, sync->last_operation))
		return false;
	return amr_peer_announced(peer) || (sync_confirmed(sync) && !peer->flow.error);
}

/* Sends a SYNC behind the calls, unless a status has confirmed them already. */
static int sync_ask(struct amrdma_peer *peer, const struct sync *sync, int64_t deadline)
{
	struct item item = amr_features_sync_item();
	int err = amr_ready_to_send(peer);

	if (err || peer->outcome.confirmed >= sync->calls)
		return err;
	if (!amr_send_now(peer, &item))
		err = amr_send_waiting(peer, &item, deadline);
	if (!err)
		amr_features_set_asked(peer);
	return err;
}

static int sync_run(struct amrdma_peer *peer, const struct sync *sync, int64_t deadline)
{
	struct amrdma_endpoint *ep = peer->ep;
	int err = sync_ask(peer, sync, deadline);

	/* A flow that has failed takes no SYNC, but its end may still confirm the calls. */
	if (err && !peer->flow.error)
		return err;
	err = amr_await(ep, sync_settled, sync, deadline);
	if (err)
		return amr_peer_explain(peer, err);

	/* A peer that ran everything and then closed has done what was asked. */
	if (!sync_confirmed(sync) || (peer->flow.error && peer->flow.error != -EPIPE))
		err = amrdma_peer_error(peer);
	else
		err = amr_cause_set(&peer->outcome.for_sync);
	amr_outcome_note_sync(peer, err);
	return err;
}

int amrdma_sync(struct amrdma_peer *peer, int timeout_ms)
{
	AMR_GUARD(amr_endpoint_of(peer));
	struct sync sync = { .peer = peer };
	int err = amr_check_peer(peer) ?: amr_check_may_dispatch(peer->ep);

	if (err)
		return err;
	sync.calls = amr_calls_made(peer);
	sync.last_operation = peer->operations.last_serial;
	amr_peer_pin(peer);
	err = sync_run(peer, &sync, amr_deadline(timeout_ms));
	if (peer->ep)
		amr_peer_unpin(peer);
	return err;
}

struct completion_wait {
	const struct amrdma_completion *completion;
	const struct amrdma_endpoint *ep;
};

static bool completion_wait_over(const void *arg)
{
	const struct completion_wait *wait = arg;

	return amr_completion_at_zero(wait->completion) || amr_job_error(wait->ep);
}

int amrdma_completion_wait(struct amrdma_completion *completion, struct amrdma_endpoint *ep,
			   int timeout_ms)
{
	const struct completion_wait wait = { completion, ep };
	int err = completion ? amr_check_may_wait(ep) : -EINVAL;
	int64_t deadline = amr_deadline(timeout_ms);
	struct amr_waiter waiter;
	int result;

	if (err)
		return err;
	if (!ep)
		return amr_completion_sleep(completion, deadline);

	/* Another thread may be the one to take it to zero, and must then wake this endpoint. */
	waiter.mailbox = ep->mailbox;
	amr_completion_add_waiter(completion, &waiter);
	err = amr_await(ep, completion_wait_over, &wait, deadline);
	if (!err && !amr_completion_at_zero(completion)) {
		/* The job has lost a rank. No late result may be stored after this returns. */
		amrdma_cancel(ep, completion);
		err = amr_job_error(ep);
	}
	result = amr_completion_remove_waiter(completion, &waiter);
	if (err)
		amr_cause_clear();
	return err ?: result;
}
