// SPDX-License-Identifier: MIT
/* Every rank counts random keys into a table whose bucket b is on rank b % ranks. */
#include "example.h"

static const char usage[] =
	"Usage: histogram [UPDATES_PER_RANK [BUCKETS]]\n"
	"Example: amrdma run -n 4 histogram 1M 64k\n";

enum { COUNT };

static uint64_t *table, buckets = 1 << 16;

static void count(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	table[*(const uint64_t *)data]++;
}

int main(int argc, char **argv)
{
	uint64_t updates = argc > 1 ? number(argv[1], UINT64_C(1) << 40, usage) : 1 << 20;
	uint64_t errors = 0, stream, *serial;
	struct example me;
	double time;

	buckets = argc > 2 ? number(argv[2], UINT32_MAX, usage) : buckets;
	join(&me);
	table = zeroed(buckets / me.ranks + 1, sizeof(*table));
	check(amrdma_register(me.ep, COUNT, count, NULL));
	check(amrdma_barrier(me.ep, -1));

	time = seconds();
	stream = me.rank * updates;
	for (uint64_t i = 0; i < updates; i++) {
		uint32_t bucket = below(&stream, buckets);
		uint64_t place = bucket / me.ranks;
		int owner = (int)(bucket % me.ranks);

		check(amrdma_call_rank(me.ep, owner, COUNT, &place, sizeof(place)));
	}
	check(amrdma_quiesce(me.ep, -1));
	time = seconds() - time;

	serial = zeroed(buckets, sizeof(*serial));
	for (stream = 0; stream < me.ranks * updates;)
		serial[below(&stream, buckets)]++;
	for (uint64_t bucket = me.rank; bucket < buckets; bucket += me.ranks)
		errors += table[bucket / me.ranks] != serial[bucket];
	free(serial);
	return leave(&me, errors, me.ranks * updates, "updates", time);
}
