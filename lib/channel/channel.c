// SPDX-License-Identifier: MIT
/*
 * Opening and closing a channel. Closing gives the consumer time to take every record, and returns
 * an error if any was lost. The memory stays until a local reader has closed too.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "channel/channel.h"

#define BATCH_MAX	(1U << 20)
#define BATCHES_MAX	65536

_Static_assert(sizeof(struct amrdma_ring) == AMRDMA_CHANNEL_HEADER, "the two headers agree");

static int channel_read_options(struct amrdma_channel_options *options,
				const struct amrdma_channel_options *user)
{
	int err = amr_copy_options(options, sizeof(*options), user,
				   END_OF(options, options->endpoint));

	if (err)
		return err;
	if (options->flags & ~(AMRDMA_RETRY | AMRDMA_POLLED) || options->__reserved)
		return -EOPNOTSUPP;
	options->timeout_ms = options->timeout_ms ?: -1;
	options->deadline_us = options->deadline_us ?: 1000;
	options->batch_size = options->batch_size ?: 64 << 10;
	options->batches = options->batches ?: 8;
	if (options->when_full > AMRDMA_FULL_DROP || options->batch_size % 64 ||
	    options->batch_size > BATCH_MAX || options->batches < 2 ||
	    options->batches > BATCHES_MAX || options->batches & (options->batches - 1) ||
	    (uintptr_t)options->memory % 8 || (options->address && options->endpoint))
		return -EINVAL;
	return 0;
}

static struct amrdma_channel *channel_create(const struct amrdma_channel_options *options)
{
	size_t size = sizeof(struct amrdma_ring) + options->batches * options->batch_size;
	struct amrdma_channel *channel = amr_handle_alloc(sizeof(*channel));
	struct amrdma_ring *ring = options->memory ?: aligned_alloc(128, size);

	if (!channel || !ring) {
		if (channel)
			munmap(channel, sizeof(*channel));
		if (!options->memory)
			free(ring);
		return NULL;
	}
	memset(ring, 0, size);
	ring->batch_words = options->batch_size / 8;
	ring->batch_count = options->batches;
	ring->when_full = options->when_full;
	ring->timeout_ms = options->timeout_ms;
	*channel = (struct amrdma_channel) {
		.ring = ring,
		.polled = options->flags & AMRDMA_POLLED,
		.owns_ring = !options->memory,
		.deadline_ns = options->deadline_us * INT64_C(1000),
		.bell = amr_fd_raise(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
		.refs = 1,
	};
	pthread_mutex_init(&channel->drain_lock, NULL);
	pthread_mutex_init(&channel->lock, NULL);
	amr_cond_init(&channel->changed);
	return channel;
}

void amr_channel_put(struct amrdma_channel *channel)
{
	if (__atomic_sub_fetch(&channel->refs, 1, __ATOMIC_ACQ_REL))
		return;
	if (channel->bell >= 0)
		close(channel->bell);
	if (channel->owns_ring)
		free(channel->ring);
	pthread_cond_destroy(&channel->changed);
	pthread_mutex_destroy(&channel->lock);
	pthread_mutex_destroy(&channel->drain_lock);
	munmap(channel, sizeof(*channel));
}

int amrdma_channel_open(const struct amrdma_channel_options *user_options,
			struct amrdma_channel **result)
{
	struct amrdma_channel_options options;
	struct amrdma_channel *channel;
	int err = result ? channel_read_options(&options, user_options) : -EINVAL;

	if (err)
		return err;
	*result = NULL;
	channel = channel_create(&options);
	if (!channel)
		return -ENOMEM;
	if (channel->bell < 0)
		err = -EMFILE;
	else if (options.address || options.endpoint)
		err = amr_forwarder_start(channel, &options);
	if (err)
		amr_channel_put(channel);
	else
		*result = channel;
	return err;
}

/* Ends the stream for a reader in this process, and waits if that has a thread of its own. */
static int channel_end_local(struct amrdma_channel *channel, int64_t deadline)
{
	int err = 0;

	store_release(&channel->end, -EPIPE);
	amr_channel_wake(channel);
	pthread_mutex_lock(&channel->lock);
	while (channel->reader_runs && !err)
		err = amr_cond_sleep(&channel->changed, &channel->lock, deadline) ? 0 : -ETIMEDOUT;
	/* Records that nobody will ever read. */
	if ((!channel->has_reader || channel->ring->error) && !amr_channel_empty(channel))
		err = -EPIPE;
	pthread_mutex_unlock(&channel->lock);
	return err;
}

int amrdma_channel_close(struct amrdma_channel *channel, int timeout_ms)
{
	int64_t deadline = amr_deadline(timeout_ms);
	int err;

	if (!channel)
		return 0;
	if (!channel->ring)
		return -EBADF;
	/* A handler would wait for its own return. */
	if (amr_consuming == channel)
		return -EDEADLK;
	if (channel->ep)
		err = amr_forwarder_stop(channel, deadline);
	else
		err = channel_end_local(channel, deadline);
	err = load_acquire(&channel->loss) ?: err;
	amr_channel_put(channel);
	return err;
}

uint64_t amrdma_channel_dropped(const struct amrdma_channel *channel)
{
	return amr_check_channel(channel) ? 0 : load_acquire(&channel->ring->dropped);
}

uint64_t amrdma_channel_lost(const struct amrdma_channel *channel)
{
	return channel ? load_acquire(&channel->lost) : 0;
}
