// SPDX-License-Identifier: MIT
/*
 * A bulk call from one rank straight to each of many. It is refused as a whole or accepted as a
 * whole: once the first call has been made, a failure of any other is reported, not returned.
 */
#include "coll/coll.h"

struct scatter {
	struct bulk_call call;		/* the first target's, unless there are slices */
	size_t stride;
	const struct amrdma_slice *slices;
	int targets;
	int step;			/* between the targets' ranks */
};

static struct bulk_call scatter_call_for(const struct scatter *scatter, int target)
{
	struct bulk_call call = scatter->call;

	if (scatter->slices) {
		call.offset = scatter->slices[target].offset;
		call.size = scatter->slices[target].size;
	} else {
		call.offset = target * scatter->stride;
	}
	if (call.to)
		call.to += target;
	return call;
}

static int scatter_check_bounds(const struct scatter *scatter)
{
	size_t size = amrdma_buffer_size(scatter->call.buffer);

	for (int i = 0; i < scatter->targets; i++) {
		const struct bulk_call call = scatter_call_for(scatter, i);

		if (!within(call.offset, call.size, size) ||
		    (call.to && call.size > call.to->length))
			return -ERANGE;
	}
	return 0;
}

/* Reports a call that was not made as an operation that failed, or else loses this rank. */
static void scatter_report_failure(struct amrdma_peer *peer, struct amrdma_completion *completion,
				   int error)
{
	struct operation *op = amr_operation_create(peer, completion);

	if (op) {
		amr_operation_moved(op, error, true);
		return;
	}
	amr_roster_lose(peer->ep->roster.member->roster, peer->ep->roster.member->index,
			LOSS_UNREACHABLE);
	if (completion) {
		amr_completion_hold(completion);
		amr_completion_release(completion, error);
	}
}

/* Makes the calls, starting after this rank so that roots do not all pick on the same one. */
static int scatter_send(struct amrdma_endpoint *ep, const struct scatter *scatter,
			const struct amrdma_bulk_options *options, struct amrdma_peer *self)
{
	int rank = amrdma_rank(ep);

	for (int i = 1; i <= scatter->targets; i++) {
		int target = (rank / scatter->step + i) % scatter->targets;
		const struct bulk_call call = scatter_call_for(scatter, target);
		struct amrdma_peer *peer;
		int err;

		err = amrdma_rank_peer(ep, target * scatter->step + rank % scatter->step, &peer);
		if (!err)
			err = amr_bulk_call(peer, &call, options);
		/* Nothing has been accepted yet; or a handler has forked, and this is the child. */
		if (err && (i == 1 || amr_forked(ep)))
			return err;
		if (err)
			scatter_report_failure(peer ?: self, options->completion, err);
	}
	return 0;
}

/* It can refuse only as a whole, so a caller that may not wait needs room for every call. */
static int scatter_check_room(struct amrdma_endpoint *ep, const struct scatter *scatter)
{
	for (int rank = amrdma_rank(ep) % scatter->step;
	     rank < roster_size(ep->roster.member->roster);
	     rank += scatter->step) {
		struct amrdma_peer *peer = ep->roster.member->peers[rank];

		if (peer && amr_bulk_calls_full(peer) && !amr_requests_are_elastic(peer))
			return amr_room_refuse(peer, ROOM_REQUEST, 0);
	}
	return 0;
}

static int scatter_start(struct amrdma_endpoint *ep, struct scatter *scatter, bool divide,
			 const struct amrdma_bulk_options *user_options)
{
	AMR_GUARD(ep);
	struct amrdma_bulk_options options;
	struct amrdma_peer *self;
	int err;

	err = amr_check_rank(ep);
	if (!err)
		err = amr_bulk_options(&options, user_options, AMRDMA_PER_PROCESS);
	if (err)
		return err;
	if (!scatter->call.buffer || options.result || options.result_length ||
	    options.on_result || options.result_locator)
		return -EINVAL;
	scatter->step = options.flags & AMRDMA_PER_PROCESS ? ep->roster.member->roster->endpoints :
			1;
	scatter->targets = roster_size(ep->roster.member->roster) / scatter->step;
	scatter->call.size = amrdma_buffer_size(scatter->call.buffer);
	if (divide) {
		if (scatter->call.size % scatter->targets)
			return -EINVAL;
		scatter->call.size /= scatter->targets;
		scatter->stride = scatter->call.size;
	}
	err = scatter_check_bounds(scatter);
	if (!err)
		err = amrdma_rank_peer(ep, amrdma_rank(ep), &self);
	if (!err && !amr_send_may_wait(ep, options.flags | ep->options.flags)) {
		err = scatter_check_room(ep, scatter);
		options.flags |= CALL_FORCED;
	}
	if (err)
		return err;

	/* Without this hold, the completion could reach zero between two targets. */
	if (options.completion)
		amr_completion_hold(options.completion);
	err = scatter_send(ep, scatter, &options, self);
	if (options.completion)
		amr_completion_release(options.completion, 0);
	return err;
}

int amrdma_broadcast_buffer(struct amrdma_endpoint *ep, unsigned int id,
			    const struct amrdma_buffer *buffer, const struct amrdma_locator *to,
			    const struct amrdma_bulk_options *options)
{
	struct scatter scatter = { .call = { .id = id, .to = to, .buffer = buffer } };

	return scatter_start(ep, &scatter, false, options);
}

int amrdma_scatter(struct amrdma_endpoint *ep, unsigned int id, const struct amrdma_buffer *buffer,
		   const struct amrdma_slice *slices, const struct amrdma_locator *to,
		   const struct amrdma_bulk_options *options)
{
	struct scatter scatter = {
		.call = { .id = id, .to = to, .buffer = buffer },
		.slices = slices,
	};

	return scatter_start(ep, &scatter, !slices, options);
}
