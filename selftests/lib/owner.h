/* SPDX-License-Identifier: GPL-2.0 */
/* Handlers that let a test make, inspect and free regions in a server. */
#ifndef OWNER_H
#define OWNER_H

#include "party.h"

#define ALL_RIGHTS	(AMRDMA_READ | AMRDMA_WRITE | AMRDMA_ATOMIC)

#define MEMORY_OPTIONS(...) \
	(&(struct amrdma_memory_options) { \
		.size = sizeof(struct amrdma_memory_options), __VA_ARGS__ })
#define BULK_OPTIONS(...) \
	(&(struct amrdma_bulk_options) { .size = sizeof(struct amrdma_bulk_options), __VA_ARGS__ })

enum {
	OWNER_EXPOSE = FIRST_FREE_ID,
	OWNER_FREE,
	OWNER_HASH,
	HASH_DATA,	/* answers with the hash of its data, plus that of its arguments */
	FIRST_OWNER_FREE_ID,
};

void owner_prepare(struct party *party);
/* In the server: the memory that a locator of its own names. */
char *owner_memory(const struct amrdma_locator *locator);

/* Has the peer register zeroed memory that starts @skew bytes into a page. */
struct amrdma_locator expose(struct amrdma_peer *peer, size_t size, size_t skew,
			     unsigned int rights);
/* Deregisters the region, but keeps its memory for remote_hash(). */
void unexpose(struct amrdma_peer *peer, const struct amrdma_locator *locator);
/* What the peer's own CPU sees there. */
uint64_t remote_hash(struct amrdma_peer *peer, const struct amrdma_locator *locator);

uint64_t hash_bytes(const void *data, size_t size);
uint64_t hash_zeros(size_t size);
void *zeroed_pages(size_t size);
void *random_bytes(size_t size, uint64_t seed);
struct amrdma_buffer *random_buffer(struct amrdma_endpoint *ep, size_t size, uint64_t seed);
/* Waits for the completion, and resets it. Returns its error. */
int finish(struct amrdma_completion *completion, struct amrdma_endpoint *ep);

#endif
