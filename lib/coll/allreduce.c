// SPDX-License-Identifier: MIT
/*
 * The public barrier and all-reduce, in their waiting and their starting forms. Once either has
 * reported its end, even by a timeout, the caller's values are never touched again.
 */
#include "coll/coll.h"

struct outcome {
	bool done;
	int error;
};

static void allreduce_release(struct member *member, int error, void *completion)
{
	amr_completion_release(completion, error);
}

static void outcome_set(struct member *member, int error, void *outcome)
{
	*(struct outcome *)outcome = (struct outcome) { true, error };
}

static bool outcome_is_set(const void *outcome)
{
	return ((const struct outcome *)outcome)->done;
}

static int allreduce_start(struct amrdma_endpoint *ep, const struct contribution *contribution)
{
	AMR_GUARD(ep);
	int err;

	if (contribution->count > AMRDMA_REDUCE_MAX ||
	    (contribution->count && !contribution->values) ||
	    (unsigned int)contribution->type > AMRDMA_DOUBLE ||
	    (unsigned int)contribution->op > AMRDMA_MAX)
		return -EINVAL;
	err = amr_check_rank(ep);
	if (err)
		return err;
	return amr_collective_start(ep->team.member, contribution);
}

int amrdma_allreduce_start(struct amrdma_endpoint *ep, void *values, size_t count,
			   enum amrdma_type type, enum amrdma_op op,
			   struct amrdma_completion *completion)
{
	const struct contribution own = {
		STREAM_USER, values, count, type, op, allreduce_release, completion,
	};
	int err;

	if (!completion)
		return -EINVAL;
	/* First, since the collective may end before it has returned. */
	amr_completion_hold(completion);
	err = allreduce_start(ep, &own);
	if (err)
		amr_completion_release(completion, 0);
	return err;
}

int amrdma_allreduce(struct amrdma_endpoint *ep, void *values, size_t count, enum amrdma_type type,
		     enum amrdma_op op, int timeout_ms)
{
	struct outcome outcome = {};
	const struct contribution own = {
		STREAM_USER, values, count, type, op, outcome_set, &outcome,
	};
	int err = amr_check_may_dispatch(ep);

	if (!err)
		err = allreduce_start(ep, &own);
	if (err)
		return err;
	err = amr_collective_await(ep->team.member, STREAM_USER, outcome_is_set, &outcome,
				   amr_deadline(timeout_ms));
	if (outcome.done)
		return outcome.error;
	/* A handler may have forked, and the child has no member. */
	if (!amr_forked(ep))
		amr_collective_abandon(ep->team.member, &outcome);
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
