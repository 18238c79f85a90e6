// SPDX-License-Identifier: MIT
/* A call that waits for its answer. */
#include "internal.h"

struct invocation {
	bool done;
	int result;
};

static void answered(int error, const void *data, size_t size, void *arg)
{
	struct invocation *invocation = arg;

	invocation->done = true;
	invocation->result = error ?: (int)size;
}

static bool done(const void *invocation)
{
	return ((const struct invocation *)invocation)->done;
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
		.on_result = answered,
		.arg = &invocation,
	};
	struct amrdma_endpoint *ep;
	int err;

	if ((!data && size) || (!result && result_size))
		return -EINVAL;
	err = amr_check_peer(peer) ?: amr_check_may_dispatch(peer->ep) ?:
	      amr_check_call(peer, id, size);
	if (err)
		return err;
	ep = peer->ep;
	err = amr_send_call(peer, &item, &options);
	if (err)
		return err;
	err = amr_await(ep, done, &invocation, deadline);
	if (invocation.done)
		return invocation.result;
	if (ep->control)
		amr_request_cancel(ep, item.request);
	return err;
}
