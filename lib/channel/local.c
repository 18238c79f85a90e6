// SPDX-License-Identifier: MIT
/* A reader in the channel's own process, which takes records where they lie. */
#include "channel/reader.h"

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

/* With nothing to take: returns how the stream ended, or naps and returns 0. */
static int idle(struct local *local, int end, int64_t deadline)
{
	struct amrdma_channel *channel = local->channel;

	if (end)
		return amr_channel_empty(channel) ? end : -ECONNABORTED;
	if (!amr_expired(deadline))
		amr_channel_nap(channel, channel->batch,
				local->quiet_ticks++ && amr_channel_may_sleep(channel), deadline);
	return 0;
}

static int dispatch(struct amrdma_reader *reader, int64_t deadline)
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
		return idle(local, end, deadline);
	local->quiet_ticks = 0;
	/* Reading on the writers' heels would take each cache line from them many times. */
	if (reader->has_thread && !end && !record && !amr_channel_behind(channel))
		idle(local, 0, deadline);
	return ran;
}

static int read_part(struct amrdma_reader *reader, struct reading *reading, int64_t deadline)
{
	struct local *local = local_of(reader);
	int end = load_acquire(&local->channel->end);
	const uint64_t *record = amr_channel_peek(local->channel);

	if (!record)
		return idle(local, end, deadline);
	local->quiet_ticks = 0;
	if (amr_reader_copy(reader, reading, AMRDMA_RECORD_ID(*record), record + 1,
			    AMRDMA_RECORD_SIZE(*record)))
		amr_channel_skip(local->channel, record);
	return 1;
}

static void wake(struct amrdma_reader *reader)
{
	amr_channel_wake(local_of(reader)->channel);
}

static void thread_runs(struct amrdma_reader *reader, bool runs)
{
	struct amrdma_channel *channel = local_of(reader)->channel;

	pthread_mutex_lock(&channel->lock);
	channel->reader_runs = runs;
	pthread_cond_broadcast(&channel->changed);
	pthread_mutex_unlock(&channel->lock);
}

static void close_local(struct amrdma_reader *reader)
{
	struct local *local = local_of(reader);

	/* Passes a seal, which would otherwise look like a record that was never read. */
	amr_channel_peek(local->channel);
	amr_channel_fail(local->channel, -EPIPE);
	amr_channel_put(local->channel);
	free(local->handlers.table);
	munmap(local, sizeof(*local));
}

static int set_handler(struct amrdma_reader *reader, unsigned int id, amrdma_handler_fn handler,
		       void *arg)
{
	return amr_handlers_set(&local_of(reader)->handlers, id,
				(struct handler) { .fn = handler, .arg = arg });
}

int amrdma_channel_reader(struct amrdma_channel *channel, struct amrdma_reader **reader)
{
	static const struct source source = {
		dispatch, read_part, wake, thread_runs, close_local, set_handler,
	};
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
	local->reader.source = &source;
	local->channel = channel;
	*reader = &local->reader;
	return 0;
}
