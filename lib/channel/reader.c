// SPDX-License-Identifier: MIT
/* What all readers do, wherever their records come from. */
#include "channel/reader.h"

static __thread struct amrdma_reader *own_reader;

static int check_usable(const struct amrdma_reader *reader)
{
	if (!reader)
		return -EINVAL;
	if (!reader->source)
		return -EBADF;
	if (own_reader == reader)
		return -EDEADLK;
	return reader->has_thread ? -EBUSY : reader->busy ? -EDEADLK : 0;
}

int amrdma_reader_register(struct amrdma_reader *reader, unsigned int id, amrdma_handler_fn handler,
			   void *arg)
{
	if (!reader || id > AMRDMA_ID_MAX)
		return -EINVAL;
	if (!reader->source)
		return -EBADF;
	if (own_reader != reader && reader->has_thread)
		return -EBUSY;
	return reader->source->set_handler(reader, id, handler, arg);
}

int amrdma_reader_wait(struct amrdma_reader *reader, int timeout_ms)
{
	int64_t deadline = amr_deadline(timeout_ms);
	int ret = check_usable(reader) ?: reader->half_read ? -EBUSY : 0;

	if (ret)
		return ret;
	reader->busy = true;
	do {
		ret = reader->source->dispatch(reader, deadline);
	} while (!ret && !amr_expired(deadline));
	reader->busy = false;
	return ret ?: -ETIMEDOUT;
}

/* Copies the next part of a record. Returns whether that was its last. */
bool amr_reader_copy(struct amrdma_reader *reader, struct reading *reading, unsigned int id,
		     const void *data, size_t size)
{
	size_t length = MIN(size - reader->offset, reading->room);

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
	int ret = !data && size ? -EINVAL : check_usable(reader);

	if (ret)
		return ret;
	do {
		ret = reader->source->read(reader, &reading, deadline);
	} while (!ret && !amr_expired(deadline));
	if (ret > 0 && part)
		*part = reading.part;
	return ret < 0 ? ret : reading.copied;
}

static void *run(void *arg)
{
	struct amrdma_reader *reader = arg;
	int ret = 0;

	own_reader = reader;
	while (ret >= 0 && !load_acquire(&reader->stopping))
		ret = reader->source->dispatch(reader, NO_DEADLINE);
	if (ret < 0 && reader->on_end)
		reader->on_end(ret, reader->arg);
	if (reader->source)
		reader->source->thread_runs(reader, false);
	return NULL;
}

int amrdma_reader_start(struct amrdma_reader *reader, void (*on_end)(int error, void *arg),
			void *arg)
{
	int err = reader && reader->has_thread ? -EALREADY : check_usable(reader);

	if (err || reader->half_read)
		return err ?: -EBUSY;
	reader->on_end = on_end;
	reader->arg = arg;
	reader->has_thread = true;
	reader->source->thread_runs(reader, true);
	err = amr_thread_start(&reader->thread, run, reader);
	if (err) {
		reader->source->thread_runs(reader, false);
		reader->has_thread = false;
	}
	return err;
}

int amrdma_reader_stop(struct amrdma_reader *reader)
{
	int err = check_usable(reader);

	if (err != -EBUSY)
		return err;
	store_release(&reader->stopping, true);
	reader->source->wake(reader);
	pthread_join(reader->thread, NULL);
	reader->has_thread = false;
	reader->stopping = false;
	return 0;
}

int amrdma_reader_close(struct amrdma_reader *reader)
{
	int err = reader ? amrdma_reader_stop(reader) : 0;

	if (reader && !err)
		reader->source->close(reader);
	return err;
}
