// SPDX-License-Identifier: MIT
/*
 * A region on every rank, whose handles are gathered by all-reduce. A rank that cannot allocate
 * its region still takes part, so that all ranks fail together and none is left waiting.
 */
#include "coll/coll.h"
#include "region/region.h"

struct amrdma_symmetric {
	struct amrdma_region *region;
	struct amrdma_semaphore *semaphore;	/* in that region, if it was made for one */
	int ranks;
	struct amrdma_locator locators[];
};

/* An allocation has several steps, and could not be taken up again, so no signal ends it. */
static int symmetric_reduce(struct amrdma_endpoint *ep, uint64_t *values, size_t count,
			    int64_t deadline)
{
	int err;

	do {
		err = amrdma_allreduce(ep, values, count, AMRDMA_UINT64, AMRDMA_MAX,
				       amr_ms_until(deadline));
	} while (err == -EINTR);
	return err;
}

/* Every rank learns the worst of their errors, and whether they asked for the same. */
static int symmetric_agree(struct amrdma_endpoint *ep, uint64_t size, uint64_t rights, int error,
			   int64_t deadline)
{
	/* The maximum of the complements gives the minimum, so one all-reduce finds both. */
	uint64_t most[] = { size, ~size, rights, ~rights, -error };
	int err = symmetric_reduce(ep, most, sizeof(most) / sizeof(*most), deadline);

	if (err)
		return err;
	if (most[0] != ~most[1] || most[2] != ~most[3])
		return -EBADE;
	return -(int)most[4];
}

/* Each rank's @handles are zero but for its own, so their maximum is all of them. */
static int symmetric_gather(struct amrdma_endpoint *ep, struct amrdma_symmetric *symmetric,
			    uint64_t *handles, int64_t deadline)
{
	struct amrdma_locator locator = amrdma_region_locator(symmetric->region);
	size_t ranks = symmetric->ranks;
	int err = 0;

	handles[amrdma_rank(ep)] = locator.region;
	for (size_t done = 0; done < ranks && !err; done += AMRDMA_REDUCE_MAX)
		err = symmetric_reduce(ep, handles + done, min(ranks - done, AMRDMA_REDUCE_MAX),
				       deadline);
	for (size_t rank = 0; rank < ranks; rank++) {
		locator.region = handles[rank];
		symmetric->locators[rank] = locator;
	}
	return err;
}

/* Makes this rank's part. */
static int symmetric_prepare(struct amrdma_endpoint *ep, struct amrdma_symmetric *symmetric,
			     size_t size, unsigned int rights, bool with_semaphore)
{
	struct amrdma_semaphore_options options = { .size = sizeof(options) };
	/* Only handles are exchanged, so every rank's part must have the same offsets. */
	int err = rights & AMRDMA_BY_ADDRESS ? -EOPNOTSUPP :
		  amrdma_region_alloc(ep, size, rights, &symmetric->region);

	if (err)
		return err;
	symmetric->ranks = roster_size(ep->roster.member->roster);
	memset(symmetric->region->data, 0, size);
	options.region = symmetric->region;
	return with_semaphore ? amrdma_semaphore_create(ep, &options, &symmetric->semaphore) : 0;
}

static int symmetric_create(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			    bool with_semaphore, int timeout_ms, struct amrdma_symmetric **result)
{
	AMR_GUARD(ep);
	int err = result ? amr_check_may_dispatch(ep) ?: amr_check_rank(ep) : -EINVAL;
	int64_t deadline = amr_deadline(timeout_ms);
	struct amrdma_symmetric *symmetric;
	int ranks, own = -ENOMEM;
	const uint32_t *sequence;
	uint64_t *handles;

	if (err)
		return err;
	ranks = roster_size(ep->roster.member->roster);
	symmetric = calloc(1, sizeof(*symmetric) + ranks * sizeof(*symmetric->locators));
	handles = calloc(ranks, sizeof(*handles));
	if (symmetric && handles)
		own = symmetric_prepare(ep, symmetric, size, rights, with_semaphore);

	amr_allreduce_forget(ep->roster.member);
	sequence = &coll_of(ep->roster.member)->collectives.next_sequence[STREAM_USER];
	amr_phase_wait_begin(ep, PHASE_SYMMETRIC, sequence, *sequence);
	err = symmetric_agree(ep, size, rights, own, deadline);
	if (!err)
		err = own ?: symmetric_gather(ep, symmetric, handles, deadline);
	if (!amr_forked(ep))
		amr_phase_wait_end(ep);
	free(handles);
	if (err) {
		amrdma_symmetric_free(symmetric);
		return err;
	}
	amr_phase_leave(ep, PHASE_SYMMETRIC, *sequence);
	*result = symmetric;
	return 0;
}

int amrdma_symmetric_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			   int timeout_ms, struct amrdma_symmetric **symmetric)
{
	return symmetric_create(ep, size, rights, false, timeout_ms, symmetric);
}

int amrdma_symmetric_semaphore(struct amrdma_endpoint *ep, int timeout_ms,
			       struct amrdma_symmetric **symmetric,
			       struct amrdma_semaphore **semaphore)
{
	int err = -EINVAL;

	if (semaphore)
		err = symmetric_create(ep, sizeof(uint64_t), AMRDMA_ATOMIC, true, timeout_ms,
				       symmetric);
	if (!err)
		*semaphore = (*symmetric)->semaphore;
	return err;
}

void amrdma_symmetric_free(struct amrdma_symmetric *symmetric)
{
	if (!symmetric)
		return;
	amrdma_semaphore_destroy(symmetric->semaphore);
	amrdma_region_free(symmetric->region);
	free(symmetric);
}

struct amrdma_region *amrdma_symmetric_region(const struct amrdma_symmetric *symmetric)
{
	return symmetric ? symmetric->region : NULL;
}

const struct amrdma_locator *amrdma_symmetric_at(const struct amrdma_symmetric *symmetric, int rank)
{
	if (!symmetric || rank < 0 || rank >= symmetric->ranks)
		return NULL;
	return &symmetric->locators[rank];
}
