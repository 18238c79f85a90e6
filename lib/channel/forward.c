// SPDX-License-Identifier: MIT
/*
 * Turning a channel's records into calls. Whoever holds drain_lock is the ring's
 * consumer and the endpoint's thread, and never waits. Only the forwarding thread
 * polls the endpoint; it also sees to the deadline, and to what found no room.
 */
#include "send/pack.h"
#include "channel/channel.h"

/* A device may have written the header, so its target is checked. NULL fails the call. */
static struct amrdma_peer *record_peer(struct amrdma_channel *channel, uint64_t header)
{
	uint32_t target = AMRDMA_RECORD_TARGET(header);

	if (!target)
		return channel->peer;
	if (channel->peer || target > channel->ep->table.end)
		return NULL;
	return &channel->ep->peers[target - 1];
}

static int record_forward(struct amrdma_peer *peer, const uint64_t *record)
{
	static const struct amrdma_call_options at_once = {
		.size = sizeof(at_once),
		.flags = AMRDMA_NONBLOCK,
	};
	uint32_t id = AMRDMA_RECORD_ID(*record), size = AMRDMA_RECORD_SIZE(*record);

	/* The plain call is faster, and cannot wait if the record fits in the open slot. */
	if (likely(peer && size <= RECORD_MAX && record_fits(peer, size)))
		return amrdma_call(peer, id, record + 1, size);
	return amrdma_call_with(peer, id, record + 1, size, &at_once);
}

/* Goes once round the ring at most, and with @full_only, stops at the open batch. */
static bool forward_drain(struct amrdma_channel *channel, bool full_only)
{
	uint64_t first = channel->batch, batch = first;
	const uint64_t *record;
	bool moved = false;

	channel->blocked = false;
	while ((record = amr_channel_peek(channel))) {
		int err;

		if (channel->batch != batch) {
			batch = channel->batch;
			if (batch - first > channel->ring->batch_count ||
			    (full_only && !amr_channel_behind(channel)))
				break;
		}
		err = record_forward(record_peer(channel, *record), record);
		channel->blocked = err == -EAGAIN;
		if (channel->blocked)
			break;
		if (err)
			amr_channel_lose(channel, 1, err);
		amr_channel_skip(channel, record);
		moved = true;
	}
	amrdma_flush_all(channel->ep);
	return moved;
}

/* Hands the forwarding thread what a writer asked for while the lock was taken. */
static void forward_unlock(struct amrdma_channel *channel)
{
	pthread_mutex_unlock(&channel->drain_lock);
	if (__atomic_exchange_n(&channel->drain_due, false, __ATOMIC_ACQ_REL))
		amr_channel_wake(channel);
}

/* For a writer, which must not wait for the lock: its holder may be in a handler. */
void amr_forward(struct amrdma_channel *channel, bool flush)
{
	if (amr_consuming == channel) {
		amr_channel_wake(channel);
		return;
	}
	if (pthread_mutex_trylock(&channel->drain_lock)) {
		(void)__atomic_exchange_n(&channel->drain_due, true, __ATOMIC_ACQ_REL);
		/* The holder may have let go before it could see that. */
		if (pthread_mutex_trylock(&channel->drain_lock))
			return;
	}
	forward_drain(channel, !flush);
	forward_unlock(channel);
}

static void *forward_thread(void *arg)
{
	struct amrdma_channel *channel = arg;
	bool moved_before = false;

	amr_consuming = channel;
	for (;;) {
		bool closing = load_acquire(&channel->end), until_woken, moved, done;
		int64_t deadline = closing ? channel->close_deadline : NO_DEADLINE;
		uint64_t batch;

		pthread_mutex_lock(&channel->drain_lock);
		amrdma_poll(channel->ep, 0, 0);
		/* A handler has forked, and this is the child. */
		if (!channel->ring)
			return NULL;
		moved = forward_drain(channel, false);
		done = closing && (amr_channel_empty(channel) || amr_expired(deadline));
		/* Room comes with an event. A quiet tick before each sleep spares wake-ups. */
		until_woken = channel->blocked ||
			      (!moved && !moved_before && amr_channel_may_sleep(channel));
		if (moved && amr_channel_behind(channel) && !channel->blocked)
			deadline = 0;
		batch = channel->batch;
		forward_unlock(channel);
		if (done)
			return NULL;
		moved_before = moved;
		amr_channel_sleep(channel, batch, until_woken, deadline);
	}
}

static void forward_on_error(const struct amrdma_error *error, void *channel)
{
	amr_channel_lose(channel, error->not_run + error->unknown, error->error);
}

static void forward_on_peer(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	struct amrdma_channel *channel = arg;

	if (peer == channel->peer)
		amr_channel_fail(channel, amrdma_peer_error(peer));
}

static int forward_connect(struct amrdma_channel *channel,
			   const struct amrdma_channel_options *given)
{
	/* Many threads use it in turn, and an io_uring is tied to those that have used it. */
	const struct amrdma_options options = {
		.size = sizeof(options),
		.flags = AMRDMA_IOCTL,
		.recv_size = AMRDMA_RECV_MIN,
		.max_peers = 1,
		.on_error = forward_on_error,
		.on_peer = forward_on_peer,
		.arg = channel,
	};
	const struct amrdma_connect_options connect = {
		.size = sizeof(connect),
		.flags = given->flags & AMRDMA_RETRY,
		.timeout_ms = given->timeout_ms,
		.key = given->key,
	};
	int err;

	err = amrdma_open(&options, &channel->ep);
	if (err)
		return err;
	err = amrdma_connect(channel->ep, given->address, &connect, &channel->peer);
	if (err)
		return err;
	return amrdma_peer_error(channel->peer);
}

static int forward_take_endpoint(struct amrdma_channel *channel, struct amrdma_endpoint *ep)
{
	int err = amr_driver_take_for_channel(ep);

	if (!err)
		channel->ep = ep;
	return err;
}

int amr_forwarder_start(struct amrdma_channel *channel,
			const struct amrdma_channel_options *options)
{
	struct amrdma_endpoint *given = options->endpoint;
	int err = given ? forward_take_endpoint(channel, given) : forward_connect(channel, options);

	if (!err)
		err = amr_thread_start(&channel->forwarder, forward_thread, channel);
	if (err && !given)
		amrdma_close(channel->ep);
	else if (err && channel->ep)
		amr_driver_return(given);
	return err;
}

int amr_forwarder_stop(struct amrdma_channel *channel, int64_t deadline)
{
	int err, closed;

	channel->close_deadline = deadline;
	/* Pairs with the acquire in forward_thread(), which then reads the deadline. */
	store_release(&channel->end, -EPIPE);
	amr_channel_wake(channel);
	pthread_join(channel->forwarder, NULL);
	err = amr_channel_empty(channel) ? 0 : -ETIMEDOUT;
	amr_driver_return(channel->ep);
	if (!channel->peer)
		return err;

	/* So that the reader does not take what it has got for the whole stream. */
	if (err)
		amr_peer_reject(channel->peer, err);
	channel->ep->options.close_timeout_ms = amr_ms_until(deadline);
	closed = amrdma_close(channel->ep);
	return err ?: closed;
}
