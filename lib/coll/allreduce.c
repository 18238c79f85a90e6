// SPDX-License-Identifier: MIT
/* Barrier and all-reduce, in both forms. */
#include "job/job.h"

struct outcome {
	bool done;
	int error;
};

static void release(struct member *member, int error, void *completion)
{
	amr_completion_release(completion, error);
}

static void record(struct member *member, int error, void *outcome)
{
	*(struct outcome *)outcome = (struct outcome) { true, error };
}

static bool recorded(const void *outcome)
{
	return ((const struct outcome *)outcome)->done;
}

static int start(struct amrdma_endpoint *ep, const struct contribution *contribution)
{
	if (contribution->count > AMRDMA_REDUCE_MAX ||
	    (contribution->count && !contribution->values) ||
	    (unsigned int)contribution->type > AMRDMA_DOUBLE ||
	    (unsigned int)contribution->op > AMRDMA_MAX)
		return -EINVAL;
	return amr_check_rank(ep) ?: amr_collective_start(ep->member, contribution);
}

int amrdma_allreduce_start(struct amrdma_endpoint *ep, void *values, size_t count,
			   enum amrdma_type type, enum amrdma_op op,
			   struct amrdma_completion *completion)
{
	const struct contribution own = { STREAM_USER, values, count, type, op, release, completion };
	int err;

	if (!completion)
		return -EINVAL;
	amr_completion_hold(completion);
	err = start(ep, &own);
	if (err)
		amr_completion_release(completion, 0);
	return err;
}

int amrdma_allreduce(struct amrdma_endpoint *ep, void *values, size_t count, enum amrdma_type type,
		     enum amrdma_op op, int timeout_ms)
{
	struct outcome outcome = {};
	const struct contribution own = { STREAM_USER, values, count, type, op, record, &outcome };
	int err = amr_check_may_dispatch(ep) ?: start(ep, &own);

	if (err)
		return err;
	err = amr_await(ep, recorded, &outcome, amr_deadline(timeout_ms));
	if (outcome.done)
		return outcome.error;
	if (ep->control)
		amr_collective_abandon(ep->member, &outcome);
	return err;
}

int amrdma_barrier_start(struct amrdma_endpoint *ep, struct amrdma_completion *completion)
{
	return amrdma_allreduce_start(ep, NULL, 0, AMRDMA_INT64, AMRDMA_SUM, completion);
}

int amrdma_barrier(struct amrdma_endpoint *ep, int timeout_ms)
{
	return amrdma_allreduce(ep, NULL, 0, AMRDMA_INT64, AMRDMA_SUM, timeout_ms);
}
