// SPDX-License-Identifier: GPL-2.0
/* Reads what gets and puts have written to memory from malloc(), for Valgrind to watch. */
#include <stdlib.h>
#include <string.h>

#include "../lib/node.h"
#include "../lib/owner.h"

#define SIZE	(256 * KIB)

int main(void)
{
	const size_t sizes[] = { 8, 64 * KIB, SIZE };
	struct amrdma_region *source, *target;
	struct amrdma_locator locator;
	struct amrdma_peer *peer;
	struct party me;
	char *fresh;

	party_open(&me, NULL);
	peer = party_connect(&me, HERE, amrdma_port(me.ep));
	CHECK_OK(amrdma_region_register(me.ep, zeroed_pages(SIZE), SIZE, AMRDMA_READ, &source));
	locator = amrdma_region_locator(source);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		fresh = malloc(sizes[i]);
		CHECK_OK(amrdma_get(peer, &locator, 0, fresh, sizes[i], NULL));
		CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
		CHECK(fresh && !memchr(fresh, 1, sizes[i]));
		free(fresh);
	}
	fresh = malloc(8);
	CHECK_OK(amrdma_region_register(me.ep, fresh, 8, AMRDMA_WRITE, &target));
	locator = amrdma_region_locator(target);
	CHECK_OK(amrdma_put(peer, &locator, 0, "put here", 8, NULL));
	CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	CHECK(fresh && fresh[0] == 'p');
	amrdma_region_free(target);
	amrdma_region_free(source);
	free(fresh);
	return amrdma_close(me.ep);
}
