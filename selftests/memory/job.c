// SPDX-License-Identifier: GPL-2.0
/* Remote memory across a job. */
#include "../lib/test.h"

#define THREADS	2
#define PROCESSES 3
#define RANKS	(THREADS * PROCESSES)
#define PART	(10 * KIB)
#define ROOT	3

enum { ARRIVED = FIRST_OWNER_FREE_ID };

struct arrivals {
	int count;
	const void *data;
	uint64_t hash;
	uint64_t args;
};

static void arrived(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct arrivals *arrivals = arg;

	CHECK(amrdma_caller_rank(call) == ROOT);
	*arrivals = (struct arrivals) { arrivals->count + 1, data, hash_bytes(data, size),
					*(const uint64_t *)amrdma_call_args(call, NULL) };
}

/* Each rank puts into its own part on every rank. Only quiesce says when that is over. */
static void exchange(struct amrdma_endpoint *ep, struct amrdma_symmetric *all, const char *source)
{
	const char *own = amrdma_region_data(amrdma_symmetric_region(all));
	int rank = amrdma_rank(ep);

	for (int to = 0; to < RANKS; to++) {
		CHECK_OK(amrdma_put(rank_peer(ep, to), amrdma_symmetric_at(all, to), rank * PART,
				    source + rank * PART, PART, NULL));
		CHECK_OK(amrdma_add(rank_peer(ep, to), amrdma_symmetric_at(all, to), RANKS * PART,
				    1, NULL));
	}
	CHECK_OK(amrdma_quiesce(ep, PATIENCE_MS));
	CHECK(!memcmp(own, source, RANKS * PART));
	CHECK(*(const uint64_t *)(own + RANKS * PART) == RANKS);
}

enum { SCATTER = 1, SLICES = 2, PUSH = 4, PER_PROCESS = 8, FORMS = 16 };

static struct amrdma_slice slice_of(uint64_t form, int target)
{
	size_t part = RANKS * PART / (form & PER_PROCESS ? PROCESSES : RANKS);

	if (!(form & SCATTER))
		return (struct amrdma_slice) { 0, RANKS * PART };
	return form & SLICES ? (struct amrdma_slice) { 7 * target + 1, 1000 * (size_t)target } :
			       (struct amrdma_slice) { target * part, part };
}

static void spread(struct amrdma_endpoint *ep, struct amrdma_symmetric *all, uint64_t form)
{
	struct amrdma_buffer *buffer = random_buffer(ep, RANKS * PART, form);
	int step = form & PER_PROCESS ? THREADS : 1;
	struct amrdma_completion *done = new_completion();
	const struct amrdma_bulk_options *options = BULK_OPTIONS(.completion = done, .args = &form,
		.args_size = sizeof(form), .flags = form & PER_PROCESS ? AMRDMA_PER_PROCESS : 0);
	struct amrdma_slice slices[RANKS];
	struct amrdma_locator to[RANKS];

	for (int i = 0; i < RANKS / step; i++) {
		slices[i] = slice_of(form, i);
		to[i] = *amrdma_symmetric_at(all, i * step + ROOT % step);
		CHECK_OK(amrdma_locator_narrow(&to[i], 5, RANKS * PART));
	}
	if (form & SCATTER)
		CHECK_OK(amrdma_scatter(ep, ARRIVED, buffer, form & SLICES ? slices : NULL,
					form & PUSH ? to : NULL, options));
	else
		CHECK_OK(amrdma_broadcast_buffer(ep, ARRIVED, buffer, form & PUSH ? to : NULL,
						 options));
	amrdma_buffer_drop(buffer);
	CHECK_OK(finish(done, ep));
}

static void rank_main(struct amrdma_job *job, int local)
{
	struct amrdma_endpoint *ep = amrdma_job_endpoint(job, local);
	int rank = amrdma_rank(ep);
	struct arrivals arrivals = {};
	struct amrdma_symmetric *all;

	CHECK_OK(amrdma_register(ep, ARRIVED, arrived, &arrivals));
	CHECK(amrdma_symmetric_alloc(ep, 8 + (rank == 1), 0, PATIENCE_MS, &all) == -EBADE);
	CHECK(amrdma_symmetric_alloc(ep, 8, AMRDMA_BY_ADDRESS, PATIENCE_MS, &all) == -EOPNOTSUPP);
	CHECK_OK(amrdma_symmetric_alloc(ep, RANKS * PART + 8, ALL_RIGHTS, PATIENCE_MS, &all));
	exchange(ep, all, random_bytes(RANKS * PART, 99));

	for (uint64_t form = 0; form < FORMS; form++) {
		int step = form & PER_PROCESS ? THREADS : 1;
		struct amrdma_slice slice = slice_of(form, rank / step);
		char *source = random_bytes(RANKS * PART, form);

		arrivals.count = 0;
		CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
		if (rank == ROOT)
			spread(ep, all, form);
		CHECK_OK(amrdma_barrier(ep, PATIENCE_MS));
		CHECK(arrivals.count == (rank % step == ROOT % step));
		if (!arrivals.count)
			continue;
		CHECK(arrivals.args == form);
		CHECK(arrivals.hash == hash_bytes(source + slice.offset, slice.size));
		CHECK(!(form & PUSH) ||
		      arrivals.data ==
			      (char *)amrdma_region_data(amrdma_symmetric_region(all)) + 5);
	}
	amrdma_symmetric_free(all);
}

static void member(void)
{
	struct amrdma_job *job;

	rank_prepare();
	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.endpoints = THREADS, .timeout_ms = PATIENCE_MS),
				 &job));
	run_threads(job, rank_main);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(member);

ONCE_TEST(symmetric_regions_and_every_form_of_broadcast_and_scatter)
{
	struct ranks ranks;

	NEED_NODES(2);
	ranks_start(&ranks, PROCESSES, "member", 0);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

TEST_HARNESS_MAIN
