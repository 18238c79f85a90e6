// SPDX-License-Identifier: MIT
/*
 * Writing to a channel from a CPU thread. A write takes no lock and makes no system call unless
 * it fills a batch, finds the consumer asleep, or finds the ring full. Those cases are kept out of
 * line, so that the common one stays short.
 */
#include "channel/channel.h"

/* A full batch can go, and it falls to this writer to send it. */
static __attribute__((noinline)) void channel_send_batch(struct amrdma_channel *channel)
{
	if (channel->ep)
		amr_forward(channel, false);
	else
		amr_channel_wake(channel);
}

/* Many writers may have seen the flag. Only the one that clears it makes the system call. */
static __attribute__((noinline)) void channel_wake_sleeper(struct amrdma_channel *channel)
{
	if (__atomic_fetch_and(&channel->ring->state, ~AMRDMA_RING_ASLEEP, __ATOMIC_ACQ_REL) &
	    AMRDMA_RING_ASLEEP)
		amr_channel_wake(channel);
}

/* Does what when_full says. @deadline is 0 until the first wait, which saves reading the clock. */
static int channel_await_room(struct amrdma_channel *channel, int64_t *deadline)
{
	struct amrdma_ring *ring = channel->ring;
	int err = 0;

	if (ring->when_full == AMRDMA_FULL_FAIL)
		return -EAGAIN;
	if (ring->when_full == AMRDMA_FULL_DROP) {
		amrdma_word_add(&ring->dropped, 1);
		return AMRDMA_DROPPED;
	}
	/* Only this thread could make room. */
	if (amr_consuming == channel)
		return -EDEADLK;
	/* The writer that finished the oldest batch may have missed that it had. */
	channel_send_batch(channel);
	*deadline = *deadline ?: amr_deadline(ring->timeout_ms);
	pthread_mutex_lock(&channel->lock);
	channel->sleepers++;
	while (!err && !ring->error && !amrdma_ring_open(ring))
		err = amr_cond_sleep(&channel->changed, &channel->lock, *deadline) ? 0 : -ETIMEDOUT;
	channel->sleepers--;
	pthread_mutex_unlock(&channel->lock);
	return err;
}

/* Goes on from a reservation that failed, with its @duties. */
static __attribute__((noinline)) int record_reserve_slow(struct amrdma_channel *channel,
							 size_t size, unsigned int duties,
							 uint64_t **record)
{
	struct amrdma_ring *ring = channel->ring;
	int64_t deadline = 0;

	for (;;) {
		/* Open first, so that the others go on while this one sends. */
		bool open = *record || amrdma_ring_open(ring);
		uint64_t error;
		int ret = 0;

		if (duties & AMRDMA_RING_WAKE)
			channel_wake_sleeper(channel);
		if (*record)
			return 0;
		if (duties & AMRDMA_RING_SEALED)
			channel_send_batch(channel);
		/* Sending may have freed a batch. */
		if (!open && !amrdma_ring_open(ring))
			ret = channel_await_room(channel, &deadline);
		error = load_acquire(&ring->error);
		if (error)
			return -(int)error;
		if (ret)
			return ret;
		duties = 0;
		*record = amrdma_ring_reserve(ring, size, &duties);
	}
}

static inline int record_reserve(struct amrdma_channel *channel, int target, unsigned int id,
				 size_t size, uint64_t **record)
{
	struct amrdma_ring *ring = channel->ring;
	unsigned int duties = 0;
	int err;

	if (unlikely(!ring))
		return -EBADF;
	if (unlikely(target < 0 || id > AMRDMA_ID_MAX || channel->polled))
		return -EINVAL;
	if (unlikely(size > amrdma_ring_record_max(ring)))
		return -EMSGSIZE;
	err = -(int)load_relaxed(&ring->error);
	if (unlikely(err))
		return err;
	*record = amrdma_ring_reserve(ring, size, &duties);
	if (likely(*record && !duties))
		return 0;
	return record_reserve_slow(channel, size, duties, record);
}

/* The target for a record's header. Only a channel on the user's endpoint names peers. */
static inline int channel_target_of(const struct amrdma_channel *channel,
				    const struct amrdma_peer *peer)
{
	bool names_peers = channel->ep && !channel->peer;

	if (!peer)
		return names_peers ? -EINVAL : 0;
	return names_peers && peer->ep == channel->ep ? (int)amr_flow(peer) + 1 : -EINVAL;
}

int amrdma_channel_target(const struct amrdma_channel *channel, const struct amrdma_peer *peer)
{
	int err = amr_check_channel(channel);

	if (err)
		return err;
	return peer ? channel_target_of(channel, peer) : -EINVAL;
}

static inline int record_push(struct amrdma_channel *channel, const struct amrdma_peer *peer,
			      unsigned int id, const void *data, size_t size)
{
	uint64_t *record;
	int target, ret;

	if (unlikely(!channel || (!data && size)))
		return -EINVAL;
	target = channel_target_of(channel, peer);
	ret = record_reserve(channel, target, id, size, &record);
	if (unlikely(ret))
		return ret;
	/* A constant size makes the commonest copy one move. */
	if (size == 8)
		memcpy(record + 1, data, 8);
	else if (size)
		memcpy(record + 1, data, size);
	if (unlikely(amrdma_ring_commit(channel->ring, record, AMRDMA_RECORD(target, id, size))))
		channel_send_batch(channel);
	return 0;
}

int amrdma_channel_push(struct amrdma_channel *channel, unsigned int id, const void *data,
			size_t size)
{
	return record_push(channel, NULL, id, data, size);
}

int amrdma_channel_push_to(struct amrdma_channel *channel, struct amrdma_peer *peer,
			   unsigned int id, const void *data, size_t size)
{
	return peer ? record_push(channel, peer, id, data, size) : -EINVAL;
}

int amrdma_channel_reserve(struct amrdma_channel *channel, struct amrdma_peer *peer,
			   unsigned int id, size_t size, void **data)
{
	uint64_t *record;
	int target, ret;

	if (!channel || !data)
		return -EINVAL;
	*data = NULL;
	target = channel_target_of(channel, peer);
	ret = record_reserve(channel, target, id, size, &record);
	if (ret)
		return ret;
	/* The header waits here for amrdma_channel_commit(). The consumer may be looking at it. */
	__atomic_store_n(record, AMRDMA_RECORD(target, id, size) | AMRDMA_RECORD_RESERVED,
			 __ATOMIC_RELAXED);
	*data = record + 1;
	return 0;
}

int amrdma_channel_commit(struct amrdma_channel *channel, void *data)
{
	int err = amr_check_channel(channel);
	uint64_t *record, header;
	struct amrdma_ring *ring;
	uintptr_t offset;

	if (err)
		return err;
	ring = channel->ring;
	offset = (uintptr_t)data - 8 - (uintptr_t)(ring + 1);
	if (offset % 8 || offset / 8 >= (uint64_t)ring->batch_count * ring->batch_words)
		return -EINVAL;
	record = (uint64_t *)data - 1;
	header = load_relaxed(record);
	if (!(header & AMRDMA_RECORD_RESERVED))
		return -EINVAL;
	if (amrdma_ring_commit(ring, record, header & ~AMRDMA_RECORD_RESERVED))
		channel_send_batch(channel);
	return 0;
}

int amrdma_channel_flush(struct amrdma_channel *channel)
{
	int err = amr_check_channel(channel);

	if (err)
		return err;
	if (channel->ep)
		amr_forward(channel, true);
	else
		amr_channel_wake(channel);
	return -(int)load_acquire(&channel->ring->error);
}
