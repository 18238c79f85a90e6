// SPDX-License-Identifier: MIT
/*
 * A reader in the channel's own process, which takes records where they lie. It is the ring's
 * consumer, so a batch is not freed while a handler is reading from it.
 */
#include "channel/channel.h"

struct local {
	struct amrdma_reader reader;
	struct amrdma_channel *channel;
	struct handlers handlers;
	unsigned int quiet_ticks;
};

static struct local *local_of(struct amrdma_reader *reader)
{
	return list_owner(reader, struct local, reader);
}

/*
 * With nothing to take: returns how the stream ended, or sleeps and returns 0. The caller reads
 * @end before it looks at the ring, so that no record which came before the end is missed.
 */
static int local_idle(struct local *local, int end, int64_t deadline)
{
	struct amrdma_channel *channel = local->channel;

	if (end)
		return amr_channel_empty(channel) ? end : -ECONNABORTED;
	/* A quiet tick before each long sleep spares the writers a wake-up. */
	if (!amr_expired(deadline))
		amr_channel_sleep(channel, channel->batch,
				  local->quiet_ticks++ && amr_channel_may_sleep(channel), deadline);
	return 0;
}

static int local_dispatch(struct amrdma_reader *reader, int64_t deadline)
{
	struct local *local = local_of(reader);
	struct amrdma_channel *channel = local->channel, *outer = amr_consuming;
	int end = load_acquire(&channel->end), ran = 0;
	uint64_t batch = channel->batch;
	const uint64_t *record;
	struct amrdma_call call = {};
	bool taken = false;

	amr_consuming = channel;
	/* One batch at most, so that the caller is not kept for as long as writers keep up. */
	while ((record = amr_channel_peek(channel)) && (channel->batch == batch || !taken)) {
		const struct handler *handler = amr_handlers_find(&local->handlers,
								  AMRDMA_RECORD_ID(*record));

		batch = channel->batch;
		taken = true;
		if (handler) {
			handler->fn(&call, record + 1, AMRDMA_RECORD_SIZE(*record), handler->arg);
			/* It has forked, and this is the child. */
			if (unlikely(!channel->ring))
				return -EBADF;
			ran++;
		} else {
			amr_channel_lose(channel, 1, -ENOSYS);
		}
		amr_channel_skip(channel, record);
	}
	amr_consuming = outer;
	if (!taken)
		return local_idle(local, end, deadline);
	local->quiet_ticks = 0;
	/* Reading on the writers' heels would take each cache line from them many times. */
	if (reader->has_thread && !end && !record && !amr_channel_behind(channel))
		local_idle(local, 0, deadline);
	return ran;
}

static int local_read(struct amrdma_reader *reader, struct reading *reading, int64_t deadline)
{
	struct local *local = local_of(reader);
	int end = load_acquire(&local->channel->end);
	const uint64_t *record = amr_channel_peek(local->channel);

	if (!record)
		return local_idle(local, end, deadline);
	local->quiet_ticks = 0;
	if (amr_reader_copy(reader, reading, AMRDMA_RECORD_ID(*record), record + 1,
			    AMRDMA_RECORD_SIZE(*record)))
		amr_channel_skip(local->channel, record);
	return 1;
}

static void local_wake(struct amrdma_reader *reader)
{
	amr_channel_wake(local_of(reader)->channel);
}

static void local_thread_runs(struct amrdma_reader *reader, bool runs)
{
	struct amrdma_channel *channel = local_of(reader)->channel;

	pthread_mutex_lock(&channel->lock);
	channel->reader_runs = runs;
	pthread_cond_broadcast(&channel->changed);
	pthread_mutex_unlock(&channel->lock);
}

static void local_close(struct amrdma_reader *reader)
{
	struct local *local = local_of(reader);

	/* Passes a seal, which would otherwise look like a record that was never read. */
	amr_channel_peek(local->channel);
	amr_channel_fail(local->channel, -EPIPE);
	amr_channel_put(local->channel);
	free(local->handlers.table);
	munmap(local, sizeof(*local));
}

static int local_set_handler(struct amrdma_reader *reader, unsigned int id,
			     amrdma_handler_fn handler, void *arg)
{
	return amr_handlers_set(&local_of(reader)->handlers, id,
				(struct handler) { .fn = handler, .arg = arg });
}

static const struct reader_ops local_ops = {
	.dispatch = local_dispatch,
	.read = local_read,
	.wake = local_wake,
	.thread_runs = local_thread_runs,
	.close = local_close,
	.set_handler = local_set_handler,
};

int amrdma_channel_reader(struct amrdma_channel *channel, struct amrdma_reader **reader)
{
	struct local *local;
	bool taken;

	if (!channel || !reader || channel->ep)
		return -EINVAL;
	if (!channel->ring)
		return -EBADF;
	local = amr_handle_alloc(sizeof(*local));
	if (!local)
		return -ENOMEM;
	pthread_mutex_lock(&channel->lock);
	taken = channel->has_reader;
	channel->has_reader = true;
	pthread_mutex_unlock(&channel->lock);
	if (taken) {
		munmap(local, sizeof(*local));
		return -EALREADY;
	}
	__atomic_add_fetch(&channel->refs, 1, __ATOMIC_RELAXED);
	local->reader.ops = &local_ops;
	local->channel = channel;
	*reader = &local->reader;
	return 0;
}
