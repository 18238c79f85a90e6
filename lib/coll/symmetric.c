// SPDX-License-Identifier: MIT
/* A region on every rank, whose handles are gathered by all-reduce. */
#include "region/region.h"
#include "job/job.h"

struct amrdma_symmetric {
	struct amrdma_region *region;
	int ranks;
	struct amrdma_locator locators[];
};

/* Every rank learns the worst of their errors, and whether they asked for the same. */
static int agree(struct amrdma_endpoint *ep, uint64_t size, uint64_t rights, int error,
		 int64_t deadline)
{
	uint64_t most[] = { size, ~size, rights, ~rights, -error };
	int err = amrdma_allreduce(ep, most, sizeof(most) / sizeof(*most), AMRDMA_UINT64,
				   AMRDMA_MAX, amr_ms_until(deadline));

	if (err)
		return err;
	return most[0] != ~most[1] || most[2] != ~most[3] ? -EBADE : -(int)most[4];
}

static int gather(struct amrdma_endpoint *ep, struct amrdma_symmetric *symmetric,
		  uint64_t *handles, int64_t deadline)
{
	struct amrdma_locator locator = amrdma_region_locator(symmetric->region);
	size_t ranks = symmetric->ranks;
	int err = 0;

	handles[amrdma_rank(ep)] = locator.region;
	for (size_t done = 0; done < ranks && !err; done += AMRDMA_REDUCE_MAX)
		err = amrdma_allreduce(ep, handles + done, MIN(ranks - done, AMRDMA_REDUCE_MAX),
				       AMRDMA_UINT64, AMRDMA_MAX, amr_ms_until(deadline));
	for (size_t rank = 0; rank < ranks; rank++) {
		locator.region = handles[rank];
		symmetric->locators[rank] = locator;
	}
	return err;
}

int amrdma_symmetric_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			   int timeout_ms, struct amrdma_symmetric **result)
{
	int64_t deadline = amr_deadline(timeout_ms);
	struct amrdma_symmetric *symmetric;
	int ranks, own, err;
	uint64_t *handles;

	err = result ? amr_check_may_dispatch(ep) ?: amr_check_rank(ep) : -EINVAL;
	if (err)
		return err;
	ranks = job_size(ep->member->job);
	symmetric = calloc(1, sizeof(*symmetric) + ranks * sizeof(*symmetric->locators));
	handles = calloc(ranks, sizeof(*handles));
	own = symmetric && handles ? amrdma_region_alloc(ep, size, rights, &symmetric->region) :
				     -ENOMEM;
	if (!own) {
		symmetric->ranks = ranks;
		memset(symmetric->region->data, 0, size);
	}
	err = agree(ep, size, rights, own, deadline) ?: own ?:
	      gather(ep, symmetric, handles, deadline);
	free(handles);
	if (err)
		amrdma_symmetric_free(symmetric);
	else
		*result = symmetric;
	return err;
}

void amrdma_symmetric_free(struct amrdma_symmetric *symmetric)
{
	if (symmetric)
		amrdma_region_free(symmetric->region);
	free(symmetric);
}

struct amrdma_region *amrdma_symmetric_region(const struct amrdma_symmetric *symmetric)
{
	return symmetric ? symmetric->region : NULL;
}

const struct amrdma_locator *amrdma_symmetric_at(const struct amrdma_symmetric *symmetric, int rank)
{
	return symmetric && rank >= 0 && rank < symmetric->ranks ? &symmetric->locators[rank] :
								   NULL;
}
