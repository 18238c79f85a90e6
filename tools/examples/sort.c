// SPDX-License-Identifier: MIT
/*
 * A sample sort. The ranks gather samples of their keys, choose the same splitters from them, and
 * send each key to its rank in one all-to-all. A scan and an all-reduce check the result.
 */
#include "example.h"

#define SAMPLES	32

static const char usage[] = "Usage: sort [KEYS_PER_RANK]\n"
			    "Example: amrdma run -n 4 sort 1M\n";

struct keys {
	uint64_t *at;
	size_t count;
};

static int key_compare(const void *a, const void *b)
{
	uint64_t one = *(const uint64_t *)a, other = *(const uint64_t *)b;

	return (one > other) - (one < other);
}

/* Returns the bytes of the sorted @own that belong to each rank. */
static size_t *partition(struct amrdma_team *team, const struct keys *own)
{
	size_t ranks = amrdma_team_size(team), rank = 0, *sizes = zeroed(ranks, sizeof(*sizes));
	uint64_t samples[SAMPLES], *all = zeroed(ranks, sizeof(samples));

	for (size_t i = 0; i < SAMPLES; i++)
		samples[i] = own->at[i * own->count / SAMPLES];
	check(amrdma_team_gather(team, samples, all, sizeof(samples), NULL));
	qsort(all, ranks * SAMPLES, sizeof(*all), key_compare);
	for (size_t i = 0; i < own->count; i++) {
		while (rank + 1 < ranks && own->at[i] >= all[(rank + 1) * SAMPLES])
			rank++;
		sizes[rank] += sizeof(*own->at);
	}
	free(all);
	return sizes;
}

static struct keys sample_sort(struct amrdma_team *team, const struct keys *own)
{
	size_t ranks = amrdma_team_size(team), *out, *in = zeroed(ranks, sizeof(*in));
	struct keys got = {};

	qsort(own->at, own->count, sizeof(*own->at), key_compare);
	out = partition(team, own);
	check(amrdma_team_exchange(team, out, in, sizeof(*out), NULL));
	for (size_t i = 0; i < ranks; i++)
		got.count += in[i] / sizeof(*got.at);
	got.at = zeroed(got.count, sizeof(*got.at));
	check(amrdma_team_exchange(team, own->at, got.at, 0,
				   &AMRDMA_OPTIONS(amrdma_team_options, .send_sizes = out,
						   .receive_sizes = in)));
	qsort(got.at, got.count, sizeof(*got.at), key_compare);
	free(out);
	free(in);
	return got;
}

/* The same for the same keys, however they are spread. */
static uint64_t checksum(struct amrdma_team *team, const struct keys *keys)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < keys->count; i++)
		sum += scramble(keys->at[i]);
	check(amrdma_team_reduce(team, &sum, &sum, 1, AMRDMA_UINT64, AMRDMA_SUM, AMRDMA_TO_ALL,
				 NULL));
	return sum;
}

static uint64_t count_disorder(struct amrdma_team *team, const struct keys *keys)
{
	uint64_t last = keys->count ? keys->at[keys->count - 1] : 0, before = 0, errors = 0;

	check(amrdma_team_reduce(team, &last, &before, 1, AMRDMA_UINT64, AMRDMA_MAX,
				 AMRDMA_PREFIX_BEFORE, NULL));
	for (size_t i = 0; i < keys->count; before = keys->at[i++])
		errors += keys->at[i] < before;
	return errors;
}

int main(int argc, char **argv)
{
	struct keys own = { .count = argc > 1 ? number(argv[1], 1 << 30, usage) : 20000 }, sorted;
	struct amrdma_team *team;
	struct example me;
	uint64_t errors;
	double time;

	join(&me);
	check(amrdma_job_team(me.ep, &team));
	own.at = zeroed(own.count, sizeof(*own.at));
	for (size_t i = 0; i < own.count; i++)
		own.at[i] = scramble(me.rank * own.count + i);

	time = seconds();
	sorted = sample_sort(team, &own);
	time = seconds() - time;
	errors = checksum(team, &own);
	errors = errors != checksum(team, &sorted);
	errors += count_disorder(team, &sorted);
	free(own.at);
	free(sorted.at);
	return leave(&me, errors, own.count * me.ranks, "keys", time);
}
