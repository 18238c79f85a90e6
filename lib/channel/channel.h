/* SPDX-License-Identifier: MIT */
/*
 * A channel is a ring with many writers and one consumer; <amrdma/ring.h> has the algorithm.
 *
 * The consumer is either a reader in this process (local.c), or forward.c, which turns the records
 * into calls. Those calls may go to a reader in another process (listener.c). Writers never wait
 * for the consumer unless the ring is full.
 */
#ifndef AMR_CHANNEL_H
#define AMR_CHANNEL_H

#include <amrdma/ring.h>
#include <sys/mman.h>

#include "endpoint.h"

/* Its consumer is its reader, or whichever thread holds drain_lock. A fork wipes it. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps threads apart */
struct amrdma_channel {
	/* Constant once the channel is open, but for the count of references. */
	struct amrdma_ring *ring;
	struct amrdma_endpoint *ep;	/* NULL if the reader is in this process */
	struct amrdma_peer *peer;	/* set if the endpoint is the channel's own */
	bool polled;			/* its writers are on a device, and can wake nobody */
	bool owns_ring;
	int64_t deadline_ns;		/* the length of the consumer's tick */
	int bell;			/* an eventfd that wakes the consumer */
	unsigned int refs;		/* the opener's, and a local reader's */

	/* consume.c's, for the consumer, and on a cache line that writers leave alone. */
	_Alignas(128) uint64_t batch;
	uint32_t word;			/* of the next record in that batch */
	uint64_t flushes_seen;
	uint64_t lost;
	int loss;			/* why the first record was lost */

	/* forward.c's. */
	pthread_mutex_t drain_lock;
	bool drain_due;			/* a writer found the lock taken */
	bool blocked;			/* the endpoint has no room */
	pthread_t forwarder;
	int64_t close_deadline;

	/* Any thread's, by atomic operations. */
	bool rung;			/* the bell has been written, and not yet read */
	int end;			/* once closing: what follows the last record */

	/* Under the lock. The condition is signalled for room, an error, or a reader's end. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	unsigned int sleepers;		/* writers that wait for room */
	bool has_reader;
	bool reader_runs;		/* on a thread of the library's */
};

/* What amrdma_reader_read() was given, and how much it has copied there. */
struct reading {
	char *data;
	size_t room;
	struct amrdma_part part;
	int copied;		/* -EAGAIN until a record comes */
};

/* Where a reader's records come from. The first two return how many they took, or an error. */
struct reader_ops {
	int (*dispatch)(struct amrdma_reader *reader, int64_t deadline);
	int (*read)(struct amrdma_reader *reader, struct reading *reading, int64_t deadline);
	void (*wake)(struct amrdma_reader *reader);
	void (*thread_runs)(struct amrdma_reader *reader, bool runs);
	void (*close)(struct amrdma_reader *reader);
	int (*set_handler)(struct amrdma_reader *reader, unsigned int id, amrdma_handler_fn handler,
			   void *arg);
};

struct amrdma_reader {
	const struct reader_ops *ops;	/* NULL in a child of fork() */
	bool busy;		/* in a handler */
	size_t offset;		/* in a record that is half read */
	bool half_read;

	bool has_thread;
	bool stopping;
	pthread_t thread;
	void (*on_end)(int error, void *arg);
	void *arg;
};

/* The channel whose records or handlers this thread is running. */
extern __thread struct amrdma_channel *amr_consuming;

/* consume.c */
void amr_channel_fail(struct amrdma_channel *channel, int error);
void amr_channel_lose(struct amrdma_channel *channel, uint64_t count, int error);
const uint64_t *amr_channel_peek_slow(struct amrdma_channel *channel);
bool amr_channel_empty(const struct amrdma_channel *channel);
bool amr_channel_behind(const struct amrdma_channel *channel);
void amr_channel_wake(struct amrdma_channel *channel);
bool amr_channel_may_sleep(struct amrdma_channel *channel);
void amr_channel_sleep(struct amrdma_channel *channel, uint64_t batch, bool until_woken,
		       int64_t deadline);

/* forward.c */
int amr_forwarder_start(struct amrdma_channel *channel,
			const struct amrdma_channel_options *options);
int amr_forwarder_stop(struct amrdma_channel *channel, int64_t deadline);
void amr_forward(struct amrdma_channel *channel, bool flush);

/* channel.c */
void amr_channel_put(struct amrdma_channel *channel);

/* reader.c */
bool amr_reader_copy(struct amrdma_reader *reader, struct reading *reading, unsigned int id,
		     const void *data, size_t size);

static inline int amr_check_channel(const struct amrdma_channel *channel)
{
	if (!channel)
		return -EINVAL;
	return channel->ring ? 0 : -EBADF;
}

/* For the consumer: the header of the next record, or NULL if that is not committed. */
static inline const uint64_t *amr_channel_peek(struct amrdma_channel *channel)
{
	const uint64_t *record = amrdma_ring_batch(channel->ring, channel->batch) + channel->word;

	/* Pairs with the release in amrdma_ring_commit(), which follows the payload. */
	if (likely(load_acquire(record) & AMRDMA_RECORD_COMMITTED))
		return record;
	return amr_channel_peek_slow(channel);
}

static inline void amr_channel_skip(struct amrdma_channel *channel, const uint64_t *record)
{
	channel->word += amrdma_record_words(AMRDMA_RECORD_SIZE(*record));
}

#endif
