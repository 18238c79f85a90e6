// SPDX-License-Identifier: MIT
/* Every rank reads random entries of a table whose entry i is on rank i % ranks. */
#include "example.h"

static const char usage[] =
	"Usage: gather [READS_PER_RANK [ENTRIES]]\n"
	"Example: amrdma run -n 4 gather 256k 64k\n";

enum { READ };

static void read_entry(struct amrdma_call *call, const void *data, size_t size, void *table)
{
	amrdma_reply(call, (uint64_t *)table + *(const uint64_t *)data, sizeof(uint64_t));
}

int main(int argc, char **argv)
{
	uint64_t reads = argc > 1 ? number(argv[1], UINT32_MAX, usage) : 1 << 18;
	uint64_t entries = argc > 2 ? number(argv[2], UINT32_MAX, usage) : 1 << 16;
	uint64_t *results = zeroed(reads, sizeof(*results)), *table, stream, errors = 0;
	struct amrdma_completion *done;
	struct example me;
	double time;

	join(&me);
	table = zeroed(entries / me.ranks + 1, sizeof(*table));
	for (uint64_t i = me.rank; i < entries; i += me.ranks)
		table[i / me.ranks] = scramble(i);
	check(amrdma_register(me.ep, READ, read_entry, table));
	check(amrdma_completion_create(&done));
	check(amrdma_barrier(me.ep, -1));

	time = seconds();
	stream = me.rank * reads;
	for (uint64_t i = 0; i < reads; i++) {
		uint32_t entry = below(&stream, entries);
		uint64_t place = entry / me.ranks;

		check(amrdma_request(peer_of(&me, entry % me.ranks), READ, &place, sizeof(place),
				     &results[i], sizeof(results[i]), done));
	}
	check(amrdma_completion_wait(done, me.ep, -1));
	check(amrdma_barrier(me.ep, -1));
	time = seconds() - time;

	stream = me.rank * reads;
	for (uint64_t i = 0; i < reads; i++)
		errors += results[i] != scramble(below(&stream, entries));
	check(amrdma_completion_destroy(done));
	free(results);
	free(table);
	return leave(&me, errors, me.ranks * reads, "reads", time);
}
