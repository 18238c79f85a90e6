/* SPDX-License-Identifier: MIT */
#ifndef AMR_CHANNEL_H
#define AMR_CHANNEL_H

#include <amrdma/ring.h>
#include <sys/mman.h>

#include "internal.h"

/* Its consumer is its reader, or whichever thread holds drain_lock. A fork wipes it. */
struct amrdma_channel {
	struct amrdma_ring *ring;
	struct amrdma_endpoint *ep;	/* NULL if the reader is in this process */
	struct amrdma_peer *peer;	/* set if the endpoint is the channel's own */
	bool polled;
	bool owns_ring;
	int64_t deadline_ns;
	int bell;			/* an eventfd that wakes the consumer */
	unsigned int refs;

	/* The consumer's, and on a cache line that writers leave alone. */
	_Alignas(128) uint64_t batch;
	uint32_t word;
	uint64_t flushes_seen;
	uint64_t lost;
	int loss;

	pthread_mutex_t drain_lock;
	bool drain_due;
	bool blocked;			/* the endpoint has no room */
	pthread_t forwarder;
	int64_t close_deadline;

	bool rung;
	int end;			/* once closing: what follows the last record */

	pthread_mutex_t lock;		/* this group */
	pthread_cond_t changed;
	unsigned int sleepers;
	bool has_reader;
	bool reader_runs;		/* on a thread of the library's */
};

/* The channel whose records or handlers this thread is running. */
extern __thread struct amrdma_channel *amr_consuming;

/* channel.c */
void amr_channel_put(struct amrdma_channel *channel);
void amr_channel_fail(struct amrdma_channel *channel, int error);
void amr_channel_lose(struct amrdma_channel *channel, uint64_t count, int error);
bool amr_channel_sleep(struct amrdma_channel *channel, int64_t deadline);

/* consume.c */
const uint64_t *amr_channel_turn(struct amrdma_channel *channel);
bool amr_channel_empty(const struct amrdma_channel *channel);
bool amr_channel_behind(const struct amrdma_channel *channel);
void amr_channel_wake(struct amrdma_channel *channel);
bool amr_channel_may_sleep(struct amrdma_channel *channel);
void amr_channel_nap(struct amrdma_channel *channel, uint64_t batch, bool until_woken,
		     int64_t deadline);

/* forward.c */
int amr_forwarder_start(struct amrdma_channel *channel,
			const struct amrdma_channel_options *options);
int amr_forwarder_stop(struct amrdma_channel *channel, int64_t deadline);
void amr_forward(struct amrdma_channel *channel, bool flush);

static inline int amr_check_channel(const struct amrdma_channel *channel)
{
	return !channel ? -EINVAL : channel->ring ? 0 : -EBADF;
}

/* For the consumer: the header of the next record, or NULL if that is not committed. */
static inline const uint64_t *amr_channel_peek(struct amrdma_channel *channel)
{
	const uint64_t *record = amrdma_ring_batch(channel->ring, channel->batch) + channel->word;

	return likely(load_acquire(record) & AMRDMA_RECORD_COMMITTED) ? record :
									amr_channel_turn(channel);
}

static inline void amr_channel_skip(struct amrdma_channel *channel, const uint64_t *record)
{
	channel->word += amrdma_record_words(AMRDMA_RECORD_SIZE(*record));
}

#endif
