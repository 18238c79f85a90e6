// SPDX-License-Identifier: MIT
/*
 * A reader for channels elsewhere: an endpoint with a peer for each writing channel. The stream
 * ends when the expected number of writers have ended and no other is connected. It ends well
 * only if every one of them closed, and none of their records was refused.
 */
#include "channel/channel.h"

struct listener {
	struct amrdma_reader reader;
	struct amrdma_endpoint *ep;
	unsigned int writers;	/* that have yet to end */
	unsigned int peers;
	int failure;

	struct reading *reading;
	/* A record that did not fit. */
	char *kept;
	size_t kept_size;
	unsigned int kept_id;
};

static struct listener *listener_of(const struct amrdma_reader *reader)
{
	return list_owner(reader, struct listener, reader);
}

static void listener_on_peer(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	struct listener *listener = arg;

	if (event == AMRDMA_PEER_ARRIVED) {
		listener->peers++;
		return;
	}
	listener->peers--;
	listener->writers -= listener->writers > 0;
	if (event == AMRDMA_PEER_FAILED)
		listener->failure = listener->failure ?: amrdma_peer_error(peer);
	/* The writer may have closed before it could hear of that. */
	if (peer->status.refused)
		listener->failure = listener->failure ?: -ENOSYS;
}

static bool listener_has_work(const void *arg)
{
	const struct listener *listener = arg;

	return amr_has_work(listener->ep) || load_acquire(&listener->reader.stopping);
}

/* Runs up to @budget handlers, or else sleeps until there may be some. */
static int listener_take(struct listener *listener, unsigned int budget, int64_t deadline)
{
	struct pollfd fd = { .fd = listener->ep->device.fd, .events = POLLIN };
	int ret = amrdma_poll(listener->ep, budget, AMRDMA_FLUSH);

	if (ret)
		return ret;
	if (!listener->writers && !listener->peers)
		return listener->failure ?: -EPIPE;
	if (!amr_expired(deadline) &&
	    !amr_spin(listener_has_work, listener, listener->ep->spinning.us, deadline))
		amr_sleep(&fd, 1, deadline);
	return 0;
}

static int listener_dispatch(struct amrdma_reader *reader, int64_t deadline)
{
	return listener_take(listener_of(reader), 0, deadline);
}

/* Takes any call during a read. Its data is gone on return, so what does not fit is kept. */
static void listener_copy_out(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct listener *listener = arg;

	listener->kept_id = listener->ep->calls.any_id;
	if (size > listener->reading->room) {
		listener->kept = malloc(size);
		if (!listener->kept) {
			amr_peer_reject(call->peer, -ENOMEM);
			return;
		}
		listener->kept_size = size;
		memcpy(listener->kept, data, size);
	}
	amr_reader_copy(&listener->reader, listener->reading, listener->kept_id, data, size);
}

static int listener_read(struct amrdma_reader *reader, struct reading *reading, int64_t deadline)
{
	struct listener *listener = listener_of(reader);
	int ret = amr_check_endpoint(listener->ep);

	if (ret)
		return ret;
	if (listener->kept) {
		if (amr_reader_copy(reader, reading, listener->kept_id, listener->kept,
				    listener->kept_size)) {
			free(listener->kept);
			listener->kept = NULL;
		}
		return 1;
	}
	listener->reading = reading;
	amr_handlers_divert(listener->ep, listener_copy_out, listener);
	ret = listener_take(listener, 1, deadline);
	amr_handlers_divert(listener->ep, NULL, NULL);
	return ret < 0 ? ret : reading->copied >= 0;
}

static void listener_wake(struct amrdma_reader *reader)
{
	amr_wake(listener_of(reader)->ep->mailbox);
}

/* No channel in this process waits for the thread. */
static void listener_thread_runs(struct amrdma_reader *reader, bool runs)
{
}

static void listener_close(struct amrdma_reader *reader)
{
	struct listener *listener = listener_of(reader);

	amrdma_close(listener->ep);
	free(listener->kept);
	munmap(listener, sizeof(*listener));
}

static int listener_set_handler(struct amrdma_reader *reader, unsigned int id,
				amrdma_handler_fn handler, void *arg)
{
	return amrdma_register(listener_of(reader)->ep, id, handler, arg);
}

static const struct reader_ops listener_ops = {
	.dispatch = listener_dispatch,
	.read = listener_read,
	.wake = listener_wake,
	.thread_runs = listener_thread_runs,
	.close = listener_close,
	.set_handler = listener_set_handler,
};

int amrdma_reader_listen(const struct amrdma_options *user_options, unsigned int writers,
			 struct amrdma_reader **reader)
{
	struct amrdma_options options;
	struct listener *listener;
	int err = amr_copy_options(&options, sizeof(options), user_options,
				   END_OF(&options, options.arg));

	if (err)
		return err;
	if (!reader || !writers || options.on_error || options.on_peer || options.on_room)
		return -EINVAL;
	listener = amr_handle_alloc(sizeof(*listener));
	if (!listener)
		return -ENOMEM;
	listener->reader.ops = &listener_ops;
	listener->writers = writers;
	options.size = sizeof(options);
	options.on_peer = listener_on_peer;
	options.arg = listener;
	err = amrdma_open(&options, &listener->ep);
	if (err)
		munmap(listener, sizeof(*listener));
	else
		*reader = &listener->reader;
	return err;
}

int amrdma_reader_port(const struct amrdma_reader *reader)
{
	if (!reader || reader->ops != &listener_ops)
		return -EINVAL;
	return amrdma_port(listener_of(reader)->ep);
}
