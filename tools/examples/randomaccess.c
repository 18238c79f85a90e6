// SPDX-License-Identifier: MIT
/* RandomAccess: the ranks share one stream of updates. Entry i is on rank i % ranks. */
#include "example.h"

static const char usage[] =
	"Usage: randomaccess [ENTRIES]\n"
	"Example: amrdma run -n 4 randomaccess 1M\n";

enum { UPDATE };

static uint64_t *table, entries = 1 << 18;
static struct example me;

static uint64_t next(uint64_t x)
{
	return x << 1 ^ (x >> 63 ? 7 : 0);
}

static void update(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	uint64_t x = *(const uint64_t *)data;

	table[x % entries / me.ranks] ^= x;
}

/* Counts this rank's entries that differ from those of a serial run. */
static uint64_t count_errors(void)
{
	uint64_t *serial = zeroed(entries, sizeof(*serial)), x = 1, errors = 0;

	for (uint64_t i = 0; i < entries; i++)
		serial[i] = i;
	for (uint64_t i = 0; i < 4 * entries; i++) {
		x = next(x);
		serial[x % entries] ^= x;
	}
	for (uint64_t i = me.rank; i < entries; i += me.ranks)
		errors += table[i / me.ranks] != serial[i];
	free(serial);
	return errors;
}

int main(int argc, char **argv)
{
	uint64_t first, end, x = 1;
	double time;

	entries = argc > 1 ? number(argv[1], UINT32_MAX, usage) : entries;
	join(&me);
	table = zeroed(entries / me.ranks + 1, sizeof(*table));
	for (uint64_t i = me.rank; i < entries; i += me.ranks)
		table[i / me.ranks] = i;
	first = 4 * entries * me.rank / me.ranks;
	end = 4 * entries * (me.rank + 1) / me.ranks;
	for (uint64_t i = 0; i < first; i++)
		x = next(x);
	check(amrdma_register(me.ep, UPDATE, update, NULL));
	check(amrdma_barrier(me.ep, -1));

	time = seconds();
	for (uint64_t i = first; i < end; i++) {
		x = next(x);
		check(amrdma_call_rank(me.ep, (int)(x % entries % me.ranks), UPDATE, &x,
				       sizeof(x)));
	}
	check(amrdma_quiesce(me.ep, -1));
	time = seconds() - time;
	return leave(&me, count_errors(), 4 * entries, "updates", time);
}
