// SPDX-License-Identifier: MIT
/*
 * A call that waits for its reply. The request points into this stack, so it is cancelled if
 * the wait ends without one.
 */
#include "endpoint.h"

struct invocation {
	bool done;
	int result;
};

static void invocation_replied(int error, const void *data, size_t size, void *arg)
{
	struct invocation *invocation = arg;

	invocation->done = true;
	invocation->result = error ?: (int)size;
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
	if (!peer->team.member || !peer->flow.error)
		return err;
	return amr_await(peer->ep, peer_announced, peer, deadline) ?: amrdma_peer_error(peer);
}

int amrdma_invoke(struct amrdma_peer *peer, unsigned int id, const void *data, size_t size,
		  void *result, size_t result_size, int timeout_ms)
{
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
	int err;

	if ((!data && size) || (!result && result_size))
		return -EINVAL;
	err = amr_check_peer(peer) ?: amr_check_may_dispatch(peer->ep);
	if (err)
		return err;
	ep = peer->ep;
	err = amr_check_call(peer, id, size) ?: amr_send_call(peer, &item, &options);
	if (err)
		return invocation_refused(peer, err, deadline);
	err = amr_await(ep, invocation_done, &invocation, deadline);
	if (invocation.done)
		return invocation.result;
	if (!amr_forked(ep))
		amr_pending_cancel(ep, item.pending);
	return err;
}
