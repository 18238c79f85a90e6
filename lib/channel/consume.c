// SPDX-License-Identifier: MIT
/*
 * The consumer's side of a ring: freeing batches, counting what is lost, and sleeping.
 *
 * While records come, the consumer wakes once a tick, and when a writer fills a batch. It sleeps
 * for longer only after it has set AMRDMA_RING_ASLEEP in the state of an empty ring. Each writer
 * changes that same word to reserve, so either the flag is not set or the writer sees it.
 */
#include <sys/eventfd.h>

#include "channel/channel.h"

/* How often to look at a ring whose writers cannot wake anyone. */
#define POLL_NS	100000

__thread struct amrdma_channel *amr_consuming;

/* Nothing more can be read, so writers get @error. */
void amr_channel_fail(struct amrdma_channel *channel, int error)
{
	pthread_mutex_lock(&channel->lock);
	if (!channel->ring->error)
		store_release(&channel->ring->error, -error);
	pthread_cond_broadcast(&channel->changed);
	pthread_mutex_unlock(&channel->lock);
}

/* For the consumer, which is the only one to write these. Any thread may read them. */
void amr_channel_lose(struct amrdma_channel *channel, uint64_t count, int error)
{
	if (count && !channel->loss)
		store_release(&channel->loss, error);
	store_release(&channel->lost, channel->lost + count);
}

/* It is cleared first, or an old payload could pass for a committed header. */
static void batch_free(struct amrdma_channel *channel)
{
	struct amrdma_ring *ring = channel->ring;

	memset(amrdma_ring_batch(ring, channel->batch), 0, (channel->word + 1) * sizeof(uint64_t));
	channel->word = 0;
	/* Under the lock, so that a writer cannot find the ring full and then miss the signal. */
	pthread_mutex_lock(&channel->lock);
	store_release(&ring->freed, ++channel->batch);
	if (channel->sleepers)
		pthread_cond_broadcast(&channel->changed);
	pthread_mutex_unlock(&channel->lock);
}

/* The consumer is one ahead of the writers from freeing a batch until the next opens. */
#define ONE_BEHIND	AMRDMA_RING_BATCH_MASK

static uint64_t ring_writers_lead(uint64_t state, uint64_t batch)
{
	return ((state >> AMRDMA_RING_BATCH_SHIFT) - batch) & AMRDMA_RING_BATCH_MASK;
}

static bool batch_is_sealed(const struct amrdma_ring *ring, uint64_t batch)
{
	uint64_t state = load_acquire(&ring->state), lead = ring_writers_lead(state, batch);

	if (lead)
		return lead != ONE_BEHIND;
	return AMRDMA_RING_USED(state) >= ring->batch_words;
}

/* Whether the batch that the consumer is in is full. */
bool amr_channel_behind(const struct amrdma_channel *channel)
{
	return batch_is_sealed(channel->ring, channel->batch);
}

/* amr_channel_peek(), past a seal or at a record that is not committed. */
const uint64_t *amr_channel_peek_slow(struct amrdma_channel *channel)
{
	struct amrdma_ring *ring = channel->ring;

	for (;;) {
		const uint64_t *record = amrdma_ring_batch(ring, channel->batch) + channel->word;
		uint64_t header = load_acquire(record), place = amrdma_ring_place(ring, record);

		if (header & AMRDMA_RECORD_COMMITTED)
			return record;
		if (header & AMRDMA_RECORD_SEAL) {
			if (load_relaxed(&ring->stalled))
				store_release(&ring->stalled, 0);
			batch_free(channel);
		} else if (load_relaxed(&ring->stalled) != place && amr_channel_behind(channel)) {
			/* Asks its writer to send the batch, then looks once more. */
			__atomic_store_n(&ring->stalled, place, __ATOMIC_SEQ_CST);
		} else {
			return NULL;
		}
	}
}

static bool ring_is_empty(const struct amrdma_channel *channel, uint64_t state)
{
	uint64_t lead = ring_writers_lead(state, channel->batch);

	if (lead)
		return lead == ONE_BEHIND;
	return AMRDMA_RING_USED(state) == channel->word;
}

/* Whether every record that was ever reserved has been taken. */
bool amr_channel_empty(const struct amrdma_channel *channel)
{
	return ring_is_empty(channel, load_acquire(&channel->ring->state));
}

/* If the ring is empty, has the next writer wake the consumer, and returns true. */
bool amr_channel_may_sleep(struct amrdma_channel *channel)
{
	uint64_t state = load_acquire(&channel->ring->state);

	return !channel->polled && ring_is_empty(channel, state) &&
	       amrdma_word_change(&channel->ring->state, &state, state | AMRDMA_RING_ASLEEP);
}

/* Ends the consumer's sleep, or its next. The flag spares a system call if that is done. */
void amr_channel_wake(struct amrdma_channel *channel)
{
	if (!__atomic_exchange_n(&channel->rung, true, __ATOMIC_ACQ_REL))
		eventfd_write(channel->bell, 1);
}

/* Whether a device has asked for a flush since the last call. */
static bool ring_take_flushes(struct amrdma_channel *channel)
{
	uint64_t flushes = load_acquire(&channel->ring->flushes);
	bool flushed = flushes != channel->flushes_seen;

	channel->flushes_seen = flushes;
	return flushed;
}

/*
 * Sleeps until the bell rings or the endpoint has work; and unless @until_woken, for
 * one tick at most. A polled ring's tick ends early at a flush, or once @batch is full.
 */
void amr_channel_sleep(struct amrdma_channel *channel, uint64_t batch, bool until_woken,
		       int64_t deadline)
{
	struct pollfd fds[] = { { channel->bell, POLLIN, 0 },
				{ channel->ep ? channel->ep->device.fd : -1, POLLIN, 0 } };
	bool polls = channel->polled && !until_woken;
	eventfd_t rings;

	if (!until_woken)
		deadline = min(deadline, amr_now() + channel->deadline_ns);
	do {
		if (amr_sleep(fds, 2, polls ? min(deadline, amr_now() + POLL_NS) : deadline))
			break;
	} while (polls && !amr_expired(deadline) && !ring_take_flushes(channel) &&
		 !batch_is_sealed(channel->ring, batch));

	if (fds[0].revents) {
		eventfd_read(channel->bell, &rings);
		/* Acquires what the writers that found it still set had done. */
		(void)__atomic_exchange_n(&channel->rung, false, __ATOMIC_ACQ_REL);
	}
}
