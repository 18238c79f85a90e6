// SPDX-License-Identifier: MIT
/*
 * A call that waits for its reply. The request points into this stack, so it is cancelled if
 * the wait ends without one.
 */
#include "endpoint.h"

struct invocation {
	bool done;
	int size;
	struct amr_cause cause;
};

static void invocation_replied(int error, const void *data, size_t size, void *arg)
{
	struct invocation *invocation = arg;

	invocation->done = true;
	invocation->size = (int)size;
	invocation->cause = amr_cause_of(error);
}

static bool invocation_done(const void *invocation)
{
	return ((const struct invocation *)invocation)->done;
}

static bool peer_announced(const void *arg)
{
	const struct amrdma_peer *peer = arg;

	return !peer->ep || amr_peer_announced(peer);
}

/* A rank's end becomes the job's loss, and is passed on, only when it is announced. */
static int invocation_refused(struct amrdma_peer *peer, int err, int64_t deadline)
{
	if (!peer->roster.member || !peer->flow.error)
		return err;
	return amr_await(peer->ep, peer_announced, peer, deadline) ?: amrdma_peer_error(peer);
}

int amrdma_invoke(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		  void *result, size_t result_size, int timeout_ms)
{
	AMR_GUARD(amr_endpoint_of(peer));
	struct item item = { .data = data, .type = record_type(KIND_CALL, id), .size = size };
	int64_t deadline = amr_deadline(timeout_ms);
	struct invocation invocation = {};
	const struct amrdma_call_options options = {
		.flags = AMRDMA_UNBATCHED,
		.timeout_ms = timeout_ms,
		.result = result,
		.result_size = result_size,
		.on_result = invocation_replied,
		.arg = &invocation,
	};
	struct amrdma_endpoint *ep;
	int err, rank;

	if ((!data && size) || (!result && result_size))
		return -EINVAL;
	err = amr_check_peer(peer) ?: amr_check_may_dispatch(peer->ep);
	if (err)
		return err;
	ep = peer->ep;
	rank = peer->roster.caller_rank;
	err = amr_check_call(peer, id, size) ?: amr_send_call(peer, &item, &options);
	if (err)
		return amr_cause_not_made(invocation_refused(peer, err, deadline), id);
	err = amr_await(ep, invocation_done, &invocation, deadline);
	if (!invocation.done) {
		if (amr_forked(ep))
			return err;
		amr_pending_cancel(ep, item.pending);
		invocation.cause = (struct amr_cause) { .error = err, .rank = rank };
	}
	if (!invocation.cause.error)
		return invocation.size;
	invocation.cause.handler = amr_cause_handler(id);
	return amr_cause_set(&invocation.cause);
}
