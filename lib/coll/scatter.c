// SPDX-License-Identifier: MIT
/* A bulk call from one rank straight to each of many. */
#include "rma/rma.h"
#include "job/job.h"

struct spread {
	struct bulk_call call;		/* the first target's, unless there are slices */
	size_t stride;
	const struct amrdma_slice *slices;
	int targets;
	int step;			/* between the targets' ranks */
};

static struct bulk_call call_for(const struct spread *spread, int target)
{
	struct bulk_call call = spread->call;

	call.offset = spread->slices ? spread->slices[target].offset : target * spread->stride;
	call.size = spread->slices ? spread->slices[target].size : call.size;
	call.to = call.to ? call.to + target : NULL;
	return call;
}

static int check(const struct spread *spread)
{
	size_t size = amrdma_buffer_size(spread->call.buffer);

	for (int i = 0; i < spread->targets; i++) {
		const struct bulk_call call = call_for(spread, i);

		if (!within(call.offset, call.size, size) ||
		    (call.to && call.size > call.to->length))
			return -ERANGE;
	}
	return 0;
}

static void failed_anyway(struct amrdma_peer *peer, struct amrdma_completion *completion, int error)
{
	struct operation *op = amr_operation_create(peer, completion);

	if (op) {
		amr_operation_moved(op, error, true);
		return;
	}
	amr_job_lose(peer->ep->member->job, peer->ep->member->index, LOSS_UNREACHABLE);
	if (completion) {
		amr_completion_hold(completion);
		amr_completion_release(completion, error);
	}
}

/* Makes the calls, starting after this rank so that roots do not all pick on the same one. */
static int send_all(struct amrdma_endpoint *ep, const struct spread *spread,
		    const struct amrdma_bulk_options *options, struct amrdma_peer *self)
{
	int rank = amrdma_rank(ep);

	for (int i = 1; i <= spread->targets; i++) {
		int target = (rank / spread->step + i) % spread->targets;
		const struct bulk_call call = call_for(spread, target);
		struct amrdma_peer *peer;
		int err;

		err = amrdma_rank_peer(ep, target * spread->step + rank % spread->step, &peer) ?:
		      amr_bulk_call(peer, &call, options);
		if (err && (i == 1 || !ep->control))
			return err;
		if (err)
			failed_anyway(peer ?: self, options->completion, err);
	}
	return 0;
}

/* It can refuse only as a whole, so a caller that may not wait needs room for every call. */
static int check_room(struct amrdma_endpoint *ep, const struct spread *spread)
{
	for (int rank = amrdma_rank(ep) % spread->step; rank < job_size(ep->member->job);
	     rank += spread->step) {
		struct amrdma_peer *peer = ep->member->peers[rank];

		if (peer && amr_bulk_calls_full(peer)) {
			peer->requests.wants_room = true;
			return ep->in_handler ? -ENOBUFS : -EAGAIN;
		}
	}
	return 0;
}

static int start(struct amrdma_endpoint *ep, struct spread *spread, bool divide,
		 const struct amrdma_bulk_options *user_options)
{
	struct amrdma_bulk_options options;
	struct amrdma_peer *self;
	int err;

	err = amr_check_rank(ep) ?: amr_bulk_options(&options, user_options, AMRDMA_PER_PROCESS);
	if (err)
		return err;
	if (!spread->call.buffer || options.result || options.result_length || options.on_result ||
	    options.result_locator)
		return -EINVAL;
	spread->step = options.flags & AMRDMA_PER_PROCESS ? ep->member->job->endpoints : 1;
	spread->targets = job_size(ep->member->job) / spread->step;
	spread->call.size = amrdma_buffer_size(spread->call.buffer);
	if (divide) {
		if (spread->call.size % spread->targets)
			return -EINVAL;
		spread->call.size /= spread->targets;
		spread->stride = spread->call.size;
	}
	err = check(spread) ?: amrdma_rank_peer(ep, amrdma_rank(ep), &self);
	if (!err && (ep->in_handler || (options.flags | ep->options.flags) & AMRDMA_NONBLOCK)) {
		err = check_room(ep, spread);
		options.flags |= CALL_FORCED;
	}
	if (err)
		return err;

	/* Or it could reach zero between two targets. */
	if (options.completion)
		amr_completion_hold(options.completion);
	err = send_all(ep, spread, &options, self);
	if (options.completion)
		amr_completion_release(options.completion, 0);
	return err;
}

int amrdma_broadcast_buffer(struct amrdma_endpoint *ep, unsigned int id,
			    const struct amrdma_buffer *buffer, const struct amrdma_locator *to,
			    const struct amrdma_bulk_options *options)
{
	struct spread spread = { .call = { .id = id, .to = to, .buffer = buffer } };

	return start(ep, &spread, false, options);
}

int amrdma_scatter(struct amrdma_endpoint *ep, unsigned int id, const struct amrdma_buffer *buffer,
		   const struct amrdma_slice *slices, const struct amrdma_locator *to,
		   const struct amrdma_bulk_options *options)
{
	struct spread spread = { .call = { .id = id, .to = to, .buffer = buffer },
				 .slices = slices };

	return start(ep, &spread, !slices, options);
}
