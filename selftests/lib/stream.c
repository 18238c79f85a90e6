// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <string.h>

#include "stream.h"

struct writer {
	pthread_t thread;
	struct amrdma_channel *channel;
	unsigned int index;
	uint64_t count;
};

static size_t record_size(uint64_t name)
{
	uint64_t dice = mix(name + 1);

	return 8 + (dice >> 8) % (dice % 256 ? 17 : RECORD_MOST - 8);
}

size_t stream_record(uint64_t *record, unsigned int writer, uint64_t number)
{
	record[0] = number * WRITERS + writer;
	fill_numbered(record + 1, record_size(record[0]) - 8, record[0]);
	return record_size(record[0]);
}

void stream_check(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const uint64_t *record = data;
	struct stream *stream = arg;

	stream->records++;
	if (size < 8 || size != record_size(record[0]) ||
	    record[0] / WRITERS != stream->next[record[0] % WRITERS]++ ||
	    !is_numbered(record + 1, size - 8, record[0]))
		stream->wrong++;
}

void stream_end(int error, void *stream)
{
	((struct stream *)stream)->end = error;
}

static void *write_records(void *arg)
{
	const struct writer *writer = arg;
	uint64_t record[RECORD_MOST / 8];
	void *place;

	for (uint64_t i = 0; i < writer->count; i++) {
		size_t size = stream_record(record, writer->index, i);

		if (writer->index % 2) {
			CHECK(!amrdma_channel_push(writer->channel, RECORD_ID, record, size));
		} else {
			CHECK(!amrdma_channel_reserve(writer->channel, NULL, RECORD_ID, size,
						      &place));
			if (i % 20011 == 0)
				CHECK_OK(amrdma_channel_flush(writer->channel));
			memcpy(place, record, size);
			CHECK(!amrdma_channel_commit(writer->channel, place));
		}
		if (i % 5003 == writer->index)
			CHECK_OK(amrdma_channel_flush(writer->channel));
	}
	return NULL;
}

void stream_write(struct amrdma_channel *channel, uint64_t count)
{
	struct writer writers[WRITERS];

	for (unsigned int i = 0; i < WRITERS; i++) {
		writers[i] = (struct writer) { .channel = channel, .index = i, .count = count };
		CHECK(!pthread_create(&writers[i].thread, NULL, write_records, &writers[i]));
	}
	for (unsigned int i = 0; i < WRITERS; i++)
		CHECK(!pthread_join(writers[i].thread, NULL));
}

struct amrdma_channel *new_channel(const struct amrdma_channel_options *options)
{
	struct amrdma_channel *channel;

	CHECK_OK(amrdma_channel_open(options, &channel));
	return channel;
}
