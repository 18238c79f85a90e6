/* SPDX-License-Identifier: MIT */
/*
 * The algorithms that CPU threads and CUDA threads share: a channel's ring, and
 * taking from a semaphore. Programs use <amrdma.h> or <amrdma/cuda.cuh>, not this.
 *
 * A ring is a circle of batches, of which one is open. A writer adds its length to
 * the state, and so learns its place. The writer that runs over the end seals the
 * batch there, and any writer may then open the next, if the consumer has freed it.
 * A header that is marked as committed lets the consumer take that record. It
 * clears a batch before freeing it, so no old byte can pass for a header.
 * selftests/channel/ring.pml is a model of this.
 *
 * The consumer only ever stores to memory that devices change atomically while it
 * owns that memory, because most buses are not atomic between host and device.
 */
#ifndef AMRDMA_RING_H
#define AMRDMA_RING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#include <amrdma/atomic.cuh>
#else
#define AMRDMA_ANYWHERE
#endif

#ifndef __CUDA_ARCH__
#define amrdma_word_load(p)	__atomic_load_n(p, __ATOMIC_ACQUIRE)
#define amrdma_word_store(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)
#define amrdma_word_add(p, v)	__atomic_fetch_add(p, v, __ATOMIC_ACQ_REL)
#define amrdma_word_change(p, old, v) \
	__atomic_compare_exchange_n(p, old, v, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
#endif

/* The state: words reserved in the open batch, a flag, and that batch's number. */
#define AMRDMA_RING_USED(state)		((state) & (AMRDMA_RING_ASLEEP - 1))
#define AMRDMA_RING_ASLEEP		(UINT64_C(1) << 37)
#define AMRDMA_RING_BATCH_SHIFT		38
#define AMRDMA_RING_BATCH_MASK		((UINT64_C(1) << 26) - 1)

/* A record's header. Its target is 1 + the index of its peer, or 0. */
#define AMRDMA_RECORD(target, id, size) \
	((uint64_t)(target) << 40 | (uint64_t)(id) << 24 | (uint64_t)(size))
#define AMRDMA_RECORD_SIZE(header)	((uint32_t)(header) & 0x7fffff)
#define AMRDMA_RECORD_ID(header)	((uint32_t)((header) >> 24) & 0xffff)
#define AMRDMA_RECORD_TARGET(header)	((uint32_t)((header) >> 40) & 0x3fffff)
#define AMRDMA_RECORD_RESERVED		(UINT64_C(1) << 23)
#define AMRDMA_RECORD_SEAL		(UINT64_C(1) << 62)
#define AMRDMA_RECORD_COMMITTED		(UINT64_C(1) << 63)

/* Its batches follow it. It holds no pointer, so a device may map it anywhere. */
struct amrdma_ring {
	uint64_t state;
	uint64_t __pad0[15];

	/* Read by every writer, and seldom written. */
	uint32_t batch_words;
	uint32_t batch_count;	/* a power of two */
	uint32_t when_full;
	int32_t timeout_ms;
	uint64_t error;		/* a positive errno, once the stream has failed */
	uint64_t full;		/* a hint: look at the state before adding to it */
	uint64_t freed;		/* batches */
	uint64_t stalled;	/* the place of the record that holds up a sealed batch */
	uint64_t __pad1[10];

	uint64_t dropped;
	uint64_t flushes;
	uint64_t __pad2[14];
};

/* What a writer must see to once amrdma_ring_reserve() has returned. */
enum {
	AMRDMA_RING_SEALED = 1,
	AMRDMA_RING_WAKE = 2,
};

static inline AMRDMA_ANYWHERE
uint64_t amrdma_record_words(size_t size)
{
	return 1 + (size + 7) / 8;
}

/* The last word of a batch is kept for its seal. */
static inline AMRDMA_ANYWHERE
size_t amrdma_ring_record_max(const struct amrdma_ring *ring)
{
	return (size_t)(ring->batch_words - 2) * 8;
}

static inline AMRDMA_ANYWHERE
uint64_t *amrdma_ring_batch(struct amrdma_ring *ring, uint64_t number)
{
	return (uint64_t *)(ring + 1) + (number & (ring->batch_count - 1)) * ring->batch_words;
}

/* Makes sure that a batch is open. Returns false if the ring is full. */
static inline AMRDMA_ANYWHERE
bool amrdma_ring_open(struct amrdma_ring *ring)
{
	uint64_t state = amrdma_word_load(&ring->state);

	while (AMRDMA_RING_USED(state) >= ring->batch_words) {
		uint64_t next = (state >> AMRDMA_RING_BATCH_SHIFT) + 1;
		uint64_t ahead = (next - amrdma_word_load(&ring->freed)) & AMRDMA_RING_BATCH_MASK;

		/* Any other distance that is too great comes of a stale state. */
		if (ahead == ring->batch_count) {
			if (!amrdma_word_load(&ring->full))
				amrdma_word_store(&ring->full, 1);
			return false;
		}
		next = next << AMRDMA_RING_BATCH_SHIFT | (state & AMRDMA_RING_ASLEEP);
		if (amrdma_word_change(&ring->state, &state, next))
			break;
	}
	if (amrdma_word_load(&ring->full))
		amrdma_word_store(&ring->full, 0);
	return true;
}

/* Returns the record's header, which its payload follows; or NULL if the batch is over. */
static inline AMRDMA_ANYWHERE
uint64_t *amrdma_ring_reserve(struct amrdma_ring *ring, size_t size,
			      unsigned int *duties)
{
	uint64_t words = amrdma_record_words(size), state, used, *batch;

	/* Or writers that keep trying a full ring would overflow the count. */
	if (amrdma_word_load(&ring->full))
		return NULL;
	state = amrdma_word_add(&ring->state, words);
	used = AMRDMA_RING_USED(state);
	batch = amrdma_ring_batch(ring, state >> AMRDMA_RING_BATCH_SHIFT);
	if (state & AMRDMA_RING_ASLEEP)
		*duties |= AMRDMA_RING_WAKE;
	if (used + words < ring->batch_words)
		return batch + used;
	if (used < ring->batch_words) {
		amrdma_word_store(batch + used, AMRDMA_RECORD_SEAL);
		*duties |= AMRDMA_RING_SEALED;
	}
	return NULL;
}

static inline AMRDMA_ANYWHERE
uint64_t amrdma_ring_place(const struct amrdma_ring *ring, const uint64_t *record)
{
	return record - (const uint64_t *)ring;
}

/*
 * Returns whether a full batch was waiting for this record. With no fence here
 * that can be missed, and then the consumer's next tick finds the record.
 */
static inline AMRDMA_ANYWHERE
bool amrdma_ring_commit(struct amrdma_ring *ring, uint64_t *record, uint64_t header)
{
	amrdma_word_store(record, header | AMRDMA_RECORD_COMMITTED);
	return amrdma_word_load(&ring->stalled) == amrdma_ring_place(ring, record);
}

/* Takes @count of the signals that @word has counted, if that many are left. */
static inline AMRDMA_ANYWHERE
bool amrdma_signals_take(uint64_t *word, uint64_t *taken, uint64_t count)
{
	uint64_t seen = amrdma_word_load(taken);

	do {
		if (amrdma_word_load(word) - seen < count)
			return false;
	} while (!amrdma_word_change(taken, &seen, seen + count));
	return true;
}

#endif
