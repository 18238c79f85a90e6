// SPDX-License-Identifier: GPL-2.0
/* Channels within one process. These need no module, and also run under ThreadSanitizer. */
#include <amrdma/cuda.cuh>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../lib/stream.h"
#include "../lib/test.h"

#define TINY(...)	CHANNEL_OPTIONS(.batch_size = 64, .batches = 2, __VA_ARGS__)
/* 8-byte records in such a channel. */
#define TINY_HOLDS	6

static struct amrdma_reader *reader_of(struct amrdma_channel *channel, struct stream *stream)
{
	struct amrdma_reader *reader;

	CHECK_OK(amrdma_channel_reader(channel, &reader));
	if (stream) {
		CHECK_OK(amrdma_reader_register(reader, RECORD_ID, stream_check, stream));
		CHECK_OK(amrdma_reader_start(reader, stream_end, stream));
	}
	return reader;
}

static int push_word(struct amrdma_channel *channel, uint64_t word)
{
	return amrdma_channel_push(channel, RECORD_ID, &word, sizeof(word));
}

static int64_t read_word(struct amrdma_reader *reader, int timeout_ms)
{
	int64_t word;
	int ret = amrdma_reader_read(reader, &word, sizeof(word), NULL, timeout_ms);

	return ret == sizeof(word) ? word : ret;
}

ONCE_TEST(sixteen_threads_and_ten_million_records)
{
	struct amrdma_channel *channel = new_channel(CHANNEL_OPTIONS(.batch_size = 16 * KIB,
								     .batches = 4));
	const uint64_t each = scaled(10000000) / WRITERS;
	struct stream stream = {};
	struct amrdma_reader *reader = reader_of(channel, &stream);

	stream_write(channel, each);
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS));
	ASSERT_TRUE(stream.end == -EPIPE && !stream.wrong);
	ASSERT_EQ(each * WRITERS, stream.records);
	ASSERT_EQ(0, amrdma_reader_close(reader));
}

ONCE_TEST(batches_that_hold_only_a_few_records)
{
	struct amrdma_channel *channel =
		new_channel(CHANNEL_OPTIONS(.batch_size = 448, .batches = 2));
	const uint64_t each = scaled(2000);
	struct stream stream = {};
	struct amrdma_reader *reader = reader_of(channel, &stream);

	stream_write(channel, each);
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS));
	ASSERT_TRUE(stream.records == each * WRITERS && !stream.wrong);
	ASSERT_EQ(0, amrdma_reader_close(reader));
}

ONCE_TEST(a_slow_writer_is_not_overtaken_and_holds_back_no_earlier_record)
{
	struct amrdma_channel *channel = new_channel(TINY());
	struct amrdma_reader *reader = reader_of(channel, NULL);
	uint64_t *slow;

	ASSERT_EQ(0, push_word(channel, 0));
	ASSERT_EQ(0, amrdma_channel_reserve(channel, NULL, RECORD_ID, 8, (void **)&slow));
	for (int i = 2; i < TINY_HOLDS; i++)
		ASSERT_EQ(0, push_word(channel, i));
	ASSERT_EQ(0, amrdma_channel_flush(channel));
	ASSERT_EQ(0, read_word(reader, 0));
	ASSERT_EQ(-EAGAIN, read_word(reader, 20));
	*slow = 1;
	ASSERT_EQ(0, amrdma_channel_commit(channel, slow));
	ASSERT_EQ(-EINVAL, amrdma_channel_commit(channel, slow));
	ASSERT_EQ(0, amrdma_channel_close(channel, 0));
	for (int i = 1; i < TINY_HOLDS; i++)
		ASSERT_EQ(i, read_word(reader, 0));
	ASSERT_EQ(-EPIPE, read_word(reader, 0));
	ASSERT_EQ(0, amrdma_reader_close(reader));
}

ONCE_TEST(when_full_it_waits_fails_or_drops)
{
	const int results[] = { -ETIMEDOUT, -EAGAIN, AMRDMA_DROPPED };

	for (unsigned int mode = AMRDMA_FULL_WAIT; mode <= AMRDMA_FULL_DROP; mode++) {
		struct amrdma_channel *channel =
			new_channel(TINY(.when_full = mode, .timeout_ms = 20));
		struct amrdma_reader *reader = reader_of(channel, NULL);
		char large[49] = {};

		for (int i = 0; i < TINY_HOLDS; i++)
			ASSERT_EQ(0, push_word(channel, i));
		for (int i = 0; i < 3; i++)
			ASSERT_EQ(results[mode], push_word(channel, 99));
		ASSERT_EQ(-EMSGSIZE, amrdma_channel_push(channel, RECORD_ID, large, 49));
		ASSERT_EQ(mode == AMRDMA_FULL_DROP ? 3U : 0U, amrdma_channel_dropped(channel));
		for (int i = 0; i < TINY_HOLDS; i++)
			ASSERT_EQ(i, read_word(reader, 0));
		ASSERT_EQ(0, amrdma_channel_push(channel, RECORD_ID, large, 48));
		ASSERT_EQ(48, amrdma_reader_read(reader, large, 49, NULL, 0));
		ASSERT_EQ(0, amrdma_reader_close(reader));
		ASSERT_EQ(-EPIPE, push_word(channel, 0));
		ASSERT_EQ(0, amrdma_channel_close(channel, 0));
	}
}

ONCE_TEST(a_record_is_read_a_part_at_a_time)
{
	struct amrdma_channel *channel = new_channel(NULL);
	struct amrdma_reader *reader = reader_of(channel, NULL);
	struct amrdma_part part;
	char text[8] = {};

	ASSERT_EQ(-EAGAIN, amrdma_reader_read(reader, text, 4, &part, 0));
	ASSERT_EQ(0, amrdma_channel_push(channel, 3, "abcdef", 6));
	ASSERT_EQ(0, amrdma_channel_push(channel, 4, NULL, 0));
	ASSERT_EQ(0, amrdma_channel_push(channel, 5, NULL, 0));
	ASSERT_EQ(4, amrdma_reader_read(reader, text, 4, &part, 0));
	ASSERT_EQ(-EBUSY, amrdma_reader_wait(reader, 0));
	ASSERT_EQ(2, amrdma_reader_read(reader, text + 4, 4, &part, 0));
	ASSERT_TRUE(part.id == 3 && part.size == 6 && part.offset == 4 && !strcmp(text, "abcdef"));
	ASSERT_EQ(0, amrdma_reader_read(reader, text, 4, &part, 0));
	ASSERT_TRUE(part.id == 4 && !part.size);
	/* The third has no handler. */
	ASSERT_EQ(-ETIMEDOUT, amrdma_reader_wait(reader, 0));
	ASSERT_EQ(1U, amrdma_channel_lost(channel));
	ASSERT_EQ(-ENOSYS, amrdma_channel_close(channel, 0));
	ASSERT_EQ(0, amrdma_reader_close(reader));
}

static void count(struct amrdma_call *call, const void *data, size_t size, void *counter)
{
	__atomic_add_fetch((int *)counter, 1, __ATOMIC_RELEASE);
}

static bool reaches(int *counter, int value, int timeout_ms)
{
	int64_t deadline = now_ms() + timeout_ms;

	while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < value && now_ms() < deadline)
		usleep(1000);
	return __atomic_load_n(counter, __ATOMIC_ACQUIRE) == value;
}

ONCE_TEST(a_lone_record_wakes_a_sleeping_reader)
{
	struct amrdma_channel *channel = new_channel(NULL);
	struct amrdma_reader *reader = reader_of(channel, NULL);
	struct rusage before, after;
	int records = 0;

	ASSERT_EQ(0, amrdma_reader_register(reader, RECORD_ID, count, &records));
	ASSERT_EQ(0, amrdma_reader_start(reader, NULL, NULL));
	for (int i = 1; i <= 2; i++) {
		getrusage(RUSAGE_SELF, &before);
		usleep(QUIET_MS * 1000);
		getrusage(RUSAGE_SELF, &after);
		ASSERT_LT(after.ru_nvcsw - before.ru_nvcsw, 30);
		ASSERT_EQ(0, push_word(channel, 0));
		ASSERT_TRUE(reaches(&records, i, PATIENCE_MS));
	}
	ASSERT_EQ(0, amrdma_reader_stop(reader));
	ASSERT_EQ(0, push_word(channel, 0));
	ASSERT_EQ(1, amrdma_reader_wait(reader, 0));
	ASSERT_EQ(0, amrdma_channel_close(channel, 0) ?: amrdma_reader_close(reader));
}

/* The seal and the flush ring the bell only once between them. */
ONCE_TEST(a_flush_behind_a_full_batch_needs_no_deadline)
{
	struct amrdma_channel *channel = new_channel(TINY(.deadline_us = 10 * NEVER_US));
	struct amrdma_reader *reader = reader_of(channel, NULL);
	int records = 0;

	for (int i = 0; i < 4; i++)
		ASSERT_EQ(0, push_word(channel, 0));
	ASSERT_EQ(0, amrdma_channel_flush(channel));
	ASSERT_EQ(0, amrdma_reader_register(reader, RECORD_ID, count, &records));
	ASSERT_EQ(0, amrdma_reader_start(reader, NULL, NULL));
	ASSERT_TRUE(reaches(&records, 4, PATIENCE_MS));
	for (int round = 2; round < 200; round++) {
		for (int i = 0; i < 4; i++)
			ASSERT_EQ(0, push_word(channel, 0));
		ASSERT_EQ(0, amrdma_channel_flush(channel));
		ASSERT_TRUE(reaches(&records, 4 * round, PATIENCE_MS));
	}
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS) ?: amrdma_reader_close(reader));
}

static void write_back(struct amrdma_call *call, const void *data, size_t size, void *channel)
{
	CHECK(push_word(channel, 0) == -EDEADLK);
	CHECK(amrdma_channel_close(channel, 0) == -EDEADLK);
}

static void *close_soon(void *reader)
{
	usleep(QUIET_MS * 1000);
	CHECK_OK(amrdma_reader_close(reader));
	return NULL;
}

ONCE_TEST(no_writer_waits_for_a_reader_that_cannot_come)
{
	struct amrdma_channel *channel = new_channel(TINY());
	struct amrdma_reader *reader = reader_of(channel, NULL);
	pthread_t closer;
	int err;

	ASSERT_EQ(0, amrdma_reader_register(reader, RECORD_ID, write_back, channel));
	for (int i = 0; i < TINY_HOLDS; i++)
		ASSERT_EQ(0, push_word(channel, i));
	ASSERT_EQ(TINY_HOLDS / 2, amrdma_reader_wait(reader, 0));
	ASSERT_EQ(0, pthread_create(&closer, NULL, close_soon, reader));
	while (!(err = push_word(channel, 0)))
		;
	ASSERT_EQ(-EPIPE, err);
	ASSERT_EQ(0, pthread_join(closer, NULL));
	ASSERT_EQ(-EPIPE, amrdma_channel_close(channel, 0));
}

ONCE_TEST(a_child_cannot_use_what_it_inherits)
{
	struct amrdma_channel *channel = new_channel(NULL);
	struct amrdma_reader *reader = reader_of(channel, NULL);
	int pid, status;

	ASSERT_EQ(0, push_word(channel, 7));
	pid = fork();
	if (!pid) {
		CHECK(push_word(channel, 0) == -EBADF && amrdma_channel_flush(channel) == -EBADF);
		CHECK(read_word(reader, 0) == -EBADF && amrdma_reader_close(reader) == -EBADF);
		_exit(amrdma_channel_close(channel, 0) != -EBADF);
	}
	ASSERT_TRUE(waitpid(pid, &status, 0) == pid && !status);
	ASSERT_EQ(7, read_word(reader, 0));
	ASSERT_EQ(0, amrdma_channel_close(channel, 0) ?: amrdma_reader_close(reader));
}

ONCE_TEST(bad_options_and_records_that_nobody_will_read)
{
	struct amrdma_channel *channel;

	ASSERT_EQ(-EINVAL, amrdma_channel_open(CHANNEL_OPTIONS(.batches = 3), &channel));
	ASSERT_EQ(-EINVAL, amrdma_channel_open(CHANNEL_OPTIONS(.batch_size = 100), &channel));
	channel = new_channel(NULL);
	ASSERT_EQ(-EINVAL, amrdma_channel_push(channel, AMRDMA_ID_MAX + 1, NULL, 0));
	ASSERT_EQ(-EINVAL, amrdma_channel_commit(channel, &channel));
	ASSERT_EQ(0, push_word(channel, 0));
	ASSERT_EQ(-EPIPE, amrdma_channel_close(channel, 0));
}

static uint64_t device_memory[(AMRDMA_CHANNEL_HEADER + 4 * (4 * KIB)) / 8];

static void *write_as_a_device(void *writer)
{
	uint64_t record[RECORD_MOST / 8];

	for (uint64_t i = 0; i < scaled(10000); i++) {
		size_t size = stream_record(record, *(unsigned int *)writer, i);

		CHECK(!amrdma_device_push(device_memory, RECORD_ID, record, size));
		if (i % 1000 == 0)
			amrdma_device_flush(device_memory);
	}
	return NULL;
}

ONCE_TEST(the_device_functions_on_cpu_threads)
{
	struct amrdma_channel *channel = new_channel(CHANNEL_OPTIONS(.flags = AMRDMA_POLLED,
		.batch_size = 4 * KIB, .batches = 4, .memory = device_memory));
	unsigned int writers[] = { 0, 1, 2, 3 };
	struct stream stream = {};
	struct amrdma_reader *reader = reader_of(channel, &stream);
	pthread_t threads[4];

	ASSERT_EQ(-EINVAL, push_word(channel, 0));
	ASSERT_EQ(-EMSGSIZE, amrdma_device_push(device_memory, RECORD_ID, writers, 4 * KIB));
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, write_as_a_device, &writers[i]));
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS));
	ASSERT_TRUE(stream.records == 4 * scaled(10000) && !stream.wrong);
	ASSERT_EQ(0, amrdma_reader_close(reader));
}

static uint64_t words[4];
/* Not static: under ThreadSanitizer, gcc would keep it in a register across atomics. */
uint64_t ball;

static void *return_the_ball(void *unused)
{
	for (int i = 0; i < 100; i++) {
		CHECK(!amrdma_device_wait((struct amrdma_device_semaphore) { words, words + 1 }, 2,
					  PATIENCE_MS));
		ball++;
		amrdma_device_signal(words + 2, 1);
	}
	return NULL;
}

ONCE_TEST(device_semaphores_on_cpu_threads)
{
	const struct amrdma_device_semaphore back = { words + 2, words + 3 };
	pthread_t thread;

	ASSERT_EQ(-ETIMEDOUT, amrdma_device_wait(back, 1, 10));
	ASSERT_EQ(0, pthread_create(&thread, NULL, return_the_ball, NULL));
	for (uint64_t i = 0; i < 100; i++) {
		ASSERT_EQ(0, amrdma_device_poll(back));
		ball++;
		amrdma_device_signal(words, 2);
		ASSERT_EQ(0, amrdma_device_wait(back, 1, PATIENCE_MS));
		ASSERT_EQ(2 * i + 2, ball);
	}
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

TEST_HARNESS_MAIN
