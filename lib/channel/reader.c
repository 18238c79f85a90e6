// SPDX-License-Identifier: MIT
/*
 * What all readers do, wherever their records come from. One thread uses a reader at a time:
 * the caller's, or between start and stop, the reader's own.
 */
#include "channel/channel.h"

/* The reader whose own thread this is. */
static __thread struct amrdma_reader *own_reader;

static int reader_check_usable(const struct amrdma_reader *reader)
{
	if (!reader)
		return -EINVAL;
	if (!reader->ops)
		return -EBADF;
	if (own_reader == reader)
		return -EDEADLK;
	if (reader->has_thread)
		return -EBUSY;
	return reader->busy ? -EDEADLK : 0;
}

int amrdma_reader_register(struct amrdma_reader *reader, unsigned int id, amrdma_handler_fn handler,
			   void *arg)
{
	if (!reader || id > AMRDMA_ID_MAX)
		return -EINVAL;
	if (!reader->ops)
		return -EBADF;
	if (own_reader != reader && reader->has_thread)
		return -EBUSY;
	return reader->ops->set_handler(reader, id, handler, arg);
}

int amrdma_reader_wait(struct amrdma_reader *reader, int timeout_ms)
{
	int64_t deadline = amr_deadline(timeout_ms);
	int ret = reader_check_usable(reader);

	if (ret)
		return ret;
	/* A handler takes whole records only. */
	if (reader->half_read)
		return -EBUSY;
	reader->busy = true;
	do {
		ret = reader->ops->dispatch(reader, deadline);
	} while (!ret && !amr_expired(deadline));
	reader->busy = false;
	return ret ?: -ETIMEDOUT;
}

/* Copies the next part of a record. Returns whether that was its last. */
bool amr_reader_copy(struct amrdma_reader *reader, struct reading *reading, unsigned int id,
		     const void *data, size_t size)
{
	size_t length = min(size - reader->offset, reading->room);

	if (length)
		memcpy(reading->data, (const char *)data + reader->offset, length);
	reading->part = (struct amrdma_part) { .id = id, .size = size, .offset = reader->offset };
	reading->copied = (int)length;
	reader->half_read = reader->offset + length < size;
	reader->offset = reader->half_read ? reader->offset + length : 0;
	return !reader->half_read;
}

int amrdma_reader_read(struct amrdma_reader *reader, void *data, size_t size,
		       struct amrdma_part *part, int timeout_ms)
{
	struct reading reading = { .data = data, .room = size, .copied = -EAGAIN };
	int64_t deadline = timeout_ms ? amr_deadline(timeout_ms) : 0;
	int ret = !data && size ? -EINVAL : reader_check_usable(reader);

	if (ret)
		return ret;
	do {
		ret = reader->ops->read(reader, &reading, deadline);
	} while (!ret && !amr_expired(deadline));
	if (ret > 0 && part)
		*part = reading.part;
	return ret < 0 ? ret : reading.copied;
}

static void *reader_thread(void *arg)
{
	struct amrdma_reader *reader = arg;
	int ret = 0;

	own_reader = reader;
	while (ret >= 0 && !load_acquire(&reader->stopping))
		ret = reader->ops->dispatch(reader, NO_DEADLINE);
	if (ret < 0 && reader->on_end)
		reader->on_end(ret, reader->arg);
	/* A handler may have forked, and the child finds the reader wiped. */
	if (reader->ops)
		reader->ops->thread_runs(reader, false);
	return NULL;
}

int amrdma_reader_start(struct amrdma_reader *reader, void (*on_end)(int error, void *arg),
			void *arg)
{
	int err = reader && reader->has_thread ? -EALREADY : reader_check_usable(reader);

	if (err)
		return err;
	if (reader->half_read)
		return -EBUSY;
	reader->on_end = on_end;
	reader->arg = arg;
	reader->has_thread = true;
	reader->ops->thread_runs(reader, true);
	err = amr_thread_start(&reader->thread, reader_thread, reader);
	if (err) {
		reader->ops->thread_runs(reader, false);
		reader->has_thread = false;
	}
	return err;
}

int amrdma_reader_stop(struct amrdma_reader *reader)
{
	int err = reader_check_usable(reader);

	/* Only -EBUSY says that there is a thread, and that it is not this one. */
	if (err != -EBUSY)
		return err;
	store_release(&reader->stopping, true);
	reader->ops->wake(reader);
	pthread_join(reader->thread, NULL);
	reader->has_thread = false;
	reader->stopping = false;
	return 0;
}

int amrdma_reader_close(struct amrdma_reader *reader)
{
	int err = reader ? amrdma_reader_stop(reader) : 0;

	if (reader && !err)
		reader->ops->close(reader);
	return err;
}
