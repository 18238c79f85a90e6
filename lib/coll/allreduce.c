// SPDX-License-Identifier: MIT
/*
 * The public barrier and all-reduce, in their waiting and their starting forms. Once either has
 * reported its end, even by a timeout, the caller's values are never touched again.
 *
 * Programs call again after -EINTR. That resumes the collective, or this rank would get ahead.
 */
#include "coll/coll.h"

struct outcome {
	bool done;
	int error;
};

/* A collective whose wait a signal has ended. */
struct interrupted {
	struct outcome outcome;
	enum amrdma_type type;
	enum amrdma_op op;
	size_t count;
	uint64_t values[];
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

/* One that was interrupted goes on for the others' sake. */
void amr_allreduce_forget(struct member *member)
{
	struct interrupted *interrupted = coll_of(member)->interrupted;

	if (interrupted)
		amr_collective_redirect(member, &interrupted->outcome, NULL, NULL);
	free(interrupted);
	coll_of(member)->interrupted = NULL;
}

static int allreduce_interrupt(struct member *member, const struct contribution *own)
{
	struct interrupted *kept = malloc(sizeof(*kept) + own->count * sizeof(*kept->values));

	if (!kept) {
		amr_collective_redirect(member, own->arg, NULL, NULL);
		return -ENOMEM;
	}
	*kept = (struct interrupted) { .type = own->type, .op = own->op, .count = own->count };
	amr_collective_redirect(member, own->arg, kept->values, &kept->outcome);
	coll_of(member)->interrupted = kept;
	return -EINTR;
}

/* Returns whether @own is the one that was interrupted, which then ends in the caller's memory. */
static bool allreduce_resume(struct member *member, const struct contribution *own)
{
	struct interrupted *kept = coll_of(member)->interrupted;

	if (!kept || kept->type != own->type || kept->op != own->op || kept->count != own->count)
		return false;
	*(struct outcome *)own->arg = kept->outcome;
	if (!kept->outcome.done)
		amr_collective_redirect(member, &kept->outcome, own->values, own->arg);
	else if (!kept->outcome.error && own->count)
		memcpy(own->values, kept->values, own->count * sizeof(*kept->values));
	amr_allreduce_forget(member);
	return true;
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
	/* Only the waiting forms take up, or give up, one that was interrupted. */
	if (contribution->done == outcome_set) {
		if (allreduce_resume(ep->roster.member, contribution))
			return 0;
		amr_allreduce_forget(ep->roster.member);
	}
	return amr_collective_start(ep->roster.member, contribution);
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
	err = amr_collective_await(ep->roster.member, STREAM_USER, outcome_is_set, &outcome,
				   amr_deadline(timeout_ms));
	if (outcome.done)
		return outcome.error;
	/* A handler may have forked, and the child has no member. */
	if (amr_forked(ep))
		return err;
	if (err == -EINTR)
		return allreduce_interrupt(ep->roster.member, &own);
	amr_collective_redirect(ep->roster.member, &outcome, NULL, NULL);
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
