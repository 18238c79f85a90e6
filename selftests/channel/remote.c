// SPDX-License-Identifier: GPL-2.0
/* Channels whose records become calls. */
#include <amrdma/cuda.cuh>
#include <pthread.h>
#include <sys/resource.h>

#include "../lib/fabric.h"
#include "../lib/stream.h"
#include "../lib/test.h"

static struct amrdma_reader *listen_for(unsigned int writers)
{
	struct amrdma_reader *reader;

	CHECK_OK(amrdma_reader_listen(NULL, writers, &reader));
	return reader;
}

static void sixteen_writers(void)
{
	struct amrdma_channel *channel = new_channel(CHANNEL_OPTIONS(.batch_size = 32 * KIB,
		.batches = 4, .address = node_address(HERE, (int)role_hear())));

	stream_write(channel, role_hear());
	CHECK_OK(amrdma_channel_close(channel, PATIENCE_MS));
}

ROLE(sixteen_writers);

ONCE_TEST(ten_million_records_between_two_nodes)
{
	const uint64_t each = scaled(10000000) / WRITERS;
	int64_t packets = packets_sent();
	struct amrdma_reader *reader;
	struct stream stream = {};
	struct process writers;
	int ret;

	NEED_NODES(2);
	reader = listen_for(1);
	ASSERT_EQ(0, amrdma_reader_register(reader, RECORD_ID, stream_check, &stream));
	process_start(&writers, THERE, "sixteen_writers");
	process_tell(&writers, amrdma_reader_port(reader));
	process_tell(&writers, (int64_t)each);
	while ((ret = amrdma_reader_wait(reader, PATIENCE_MS)) > 0)
		;
	ASSERT_TRUE(ret == -EPIPE && !stream.wrong);
	ASSERT_EQ(each * WRITERS, stream.records);
	ASSERT_GT(packets_sent(), packets);
	ASSERT_EQ(0, process_wait(&writers) ?: amrdma_reader_close(reader));
}

static void doomed_writer(void)
{
	struct amrdma_channel *channel =
		new_channel(CHANNEL_OPTIONS(.address = node_address(HERE, (int)role_hear())));
	void *never_committed;

	CHECK(!amrdma_channel_push(channel, 3, random_bytes(50000, 1), 50000));
	CHECK(!amrdma_channel_reserve(channel, NULL, 4, 8, &never_committed));
	CHECK(!amrdma_channel_push(channel, 5, "late", 4));
	if (role_hear())
		raise(SIGKILL);
	CHECK(amrdma_channel_close(channel, 50) == -ETIMEDOUT);
}

ROLE(doomed_writer);

/* The first record comes by the deadline, with no flush, though a later one is held. */
FLOW_TEST(the_reader_gets_a_prefix_and_learns_why_it_ends)
{
	char *data = zeroed_pages(50000);
	struct amrdma_part part;
	struct process writer;

	for (int dies = 0; dies < 2; dies++) {
		struct amrdma_reader *reader = listen_for(1);

		ASSERT_EQ(-EAGAIN, amrdma_reader_read(reader, data, 8, &part, 0));
		process_start(&writer, variant->node, "doomed_writer");
		process_tell(&writer, amrdma_reader_port(reader));
		ASSERT_EQ(30000, amrdma_reader_read(reader, data, 30000, &part, PATIENCE_MS));
		ASSERT_EQ(20000, amrdma_reader_read(reader, data + 30000, 30000, &part, 0));
		ASSERT_TRUE(part.id == 3 && part.size == 50000 && part.offset == 30000);
		ASSERT_EQ(0, memcmp(data, random_bytes(50000, 1), 50000));
		process_tell(&writer, dies);
		ASSERT_EQ(dies ? -ECONNRESET : -ECONNABORTED,
			  amrdma_reader_read(reader, data, 8, &part, PATIENCE_MS));
		ASSERT_EQ(dies ? 128 + SIGKILL : 0, process_wait(&writer));
		ASSERT_EQ(0, amrdma_reader_close(reader));
	}
}

static int push_numbered(struct amrdma_channel *channel, struct amrdma_peer *peer, uint64_t number,
			 size_t size)
{
	uint64_t data[KIB / 8];

	fill_numbered(data, size, number);
	return peer ? amrdma_channel_push_to(channel, peer, NUMBERED, data, size) :
		      amrdma_channel_push(channel, NUMBERED, data, size);
}

/* With a deadline that never comes, only the writers themselves can have sent these. */
FLOW_TEST(the_last_writer_sends_a_full_batch_and_a_flush_sends_the_rest)
{
	struct amrdma_channel *channel;
	const char *address;
	uint64_t *slow;

	server_start(&self->server, variant->node, NULL);
	address = node_address(variant->node, self->server.port);
	channel = new_channel(CHANNEL_OPTIONS(.deadline_us = 10 * NEVER_US, .batch_size = 64,
					      .address = address));
	ASSERT_EQ(0, amrdma_channel_reserve(channel, NULL, NUMBERED, 8, (void **)&slow));
	for (int i = 1; i < 4; i++)
		ASSERT_EQ(0, push_numbered(channel, NULL, i, 8));
	usleep(QUIET_MS * 1000);
	ASSERT_EQ(0, server_tally(&self->server)->calls);
	fill_numbered(slow, 8, 0);
	ASSERT_EQ(0, amrdma_channel_commit(channel, slow));
	server_await(&self->server, &self->server.tally.calls, 3);
	ASSERT_EQ(0, push_numbered(channel, NULL, 4, 8));
	ASSERT_EQ(0, amrdma_channel_flush(channel));
	server_await(&self->server, &self->server.tally.calls, 5);
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS));
	server_await(&self->server, &self->server.tally.closed, 1);
	ASSERT_EQ(0, self->server.tally.wrong);
}

FLOW_TEST(a_stalled_reader_fills_it_and_a_dead_one_fails_it)
{
	struct amrdma_channel *channel;
	struct rusage before, after;
	const char *address;
	int64_t sent = 0;
	int err;

	server_start(&self->server, variant->node, OPTIONS(.recv_size = SMALLEST));
	address = node_address(variant->node, self->server.port);
	channel = new_channel(CHANNEL_OPTIONS(.timeout_ms = 10000, .when_full = AMRDMA_FULL_FAIL,
					      .address = address));
	server_hold(&self->server, true);
	while (!(err = push_numbered(channel, NULL, sent, KIB)))
		sent++;
	ASSERT_EQ(-EAGAIN, err);
	server_hold(&self->server, false);
	server_await(&self->server, &self->server.tally.calls, sent);
	ASSERT_EQ(0, self->server.tally.wrong);

	getrusage(RUSAGE_SELF, &before);
	usleep(1000 * 1000);
	getrusage(RUSAGE_SELF, &after);
	ASSERT_LT(after.ru_nvcsw - before.ru_nvcsw, 100);

	process_signal(&self->server.process, SIGKILL);
	do {
		err = push_numbered(channel, NULL, 0, 8);
	} while (!err || err == -EAGAIN);
	ASSERT_EQ(-ECONNRESET, err);
	ASSERT_EQ(-ECONNRESET, amrdma_channel_close(channel, PATIENCE_MS));
}

struct pool_thread {
	pthread_t thread;
	struct amrdma_channel *channel;
	struct amrdma_peer *peer;
};

static void *call_own_peer(void *arg)
{
	const struct pool_thread *self = arg;

	for (uint64_t i = 0; i < scaled(40000); i++)
		CHECK(!push_numbered(self->channel, self->peer, i, i % 40));
	return NULL;
}

FLOW_TEST(each_record_names_its_peer_and_a_dead_one_loses_only_its_own)
{
	struct pool_thread threads[3];
	struct amrdma_channel *channel, *second;
	struct server servers[3];

	party_open(&self->me, NULL);
	for (int i = 0; i < 3; i++) {
		server_start(&servers[i], i ? variant->node : HERE, NULL);
		threads[i].peer = server_connect(&servers[i], &self->me);
	}
	process_signal(&servers[2].process, SIGKILL);
	party_await(&self->me, &self->me.tally.failed, 1);
	channel = new_channel(CHANNEL_OPTIONS(.endpoint = self->me.ep, .batch_size = 8 * KIB));
	ASSERT_EQ(-EINVAL, push_numbered(channel, NULL, 0, 8));
	ASSERT_EQ(-EBUSY, amrdma_channel_open(CHANNEL_OPTIONS(.endpoint = self->me.ep), &second));
	ASSERT_EQ(-EBUSY, amrdma_service_start(self->me.ep));
	ASSERT_EQ(-EBUSY, amrdma_close(self->me.ep));
	for (int i = 0; i < 3; i++) {
		threads[i].channel = channel;
		ASSERT_EQ(0, pthread_create(&threads[i].thread, NULL, call_own_peer, &threads[i]));
	}
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, pthread_join(threads[i].thread, NULL));
	ASSERT_EQ(-ECONNRESET, amrdma_channel_close(channel, PATIENCE_MS));
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, amrdma_sync(threads[i].peer, PATIENCE_MS));
		ASSERT_EQ((int64_t)scaled(40000), server_tally(&servers[i])->calls);
		ASSERT_EQ(0, servers[i].tally.wrong);
	}
}

ONCE_TEST(a_polled_channel_and_semaphore_and_a_reader_with_two_writers)
{
	static uint64_t memory[(AMRDMA_CHANNEL_HEADER + 2 * KIB) / 8];
	const struct amrdma_semaphore_options polled = { .size = sizeof(polled),
							 .flags = AMRDMA_POLLED };
	struct amrdma_reader *reader = listen_for(2);
	const char *address = never_freed(strdup(node_address(HERE, amrdma_reader_port(reader))));
	struct amrdma_channel *device = new_channel(CHANNEL_OPTIONS(.flags = AMRDMA_POLLED,
		.memory = memory, .batch_size = KIB, .batches = 2, .address = address));
	struct amrdma_channel *host = new_channel(CHANNEL_OPTIONS(.address = address));
	uint64_t record[RECORD_MOST / 8];
	struct amrdma_semaphore *semaphore;
	struct stream stream = {};

	ASSERT_EQ(0, amrdma_reader_register(reader, RECORD_ID, stream_check, &stream));
	ASSERT_EQ(0, amrdma_reader_start(reader, stream_end, &stream));
	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(0, amrdma_device_push(memory, RECORD_ID, record,
						stream_record(record, 0, i)));
	ASSERT_EQ(0, amrdma_channel_close(device, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_channel_push(host, RECORD_ID, record, stream_record(record, 1, 0)));
	ASSERT_EQ(0, amrdma_channel_close(host, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_reader_stop(reader));
	while (amrdma_reader_wait(reader, PATIENCE_MS) > 0)
		;
	ASSERT_TRUE(stream.records == 1001 && !stream.wrong);
	ASSERT_EQ(-EPIPE, amrdma_reader_wait(reader, 0));

	party_open(&self->me, NULL);
	ASSERT_EQ(0, amrdma_semaphore_create(self->me.ep, &polled, &semaphore));
	amrdma_device_signal(amrdma_semaphore_word(semaphore), 2);
	ASSERT_EQ(0, amrdma_semaphore_wait(semaphore, 2, NULL, PATIENCE_MS));
	ASSERT_EQ(0, amrdma_semaphore_destroy(semaphore));
}

FLOW_TEST(device_code_names_its_peer)
{
	static uint64_t memory[(AMRDMA_CHANNEL_HEADER + 2 * KIB) / 8];
	struct amrdma_channel *channel;
	uint64_t data;
	int target;

	START(variant->node, NULL, NULL);
	channel = new_channel(CHANNEL_OPTIONS(.flags = AMRDMA_POLLED, .endpoint = self->me.ep,
					      .memory = memory, .batch_size = KIB, .batches = 2,
					      .deadline_us = 10 * NEVER_US));
	target = amrdma_channel_target(channel, self->peer);
	ASSERT_GT(target, 0);
	fill_numbered(&data, sizeof(data), 0);
	ASSERT_EQ(0, amrdma_device_push_to(memory, target, NUMBERED, &data, sizeof(data)));
	amrdma_device_flush(memory);
	server_await(&self->server, &self->server.tally.calls, 1);
	ASSERT_EQ(0, self->server.tally.wrong);
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS));
}

ONCE_TEST(a_record_with_no_handler_and_a_reader_that_leaves_are_reported)
{
	struct amrdma_reader *reader = listen_for(1);
	const char *address = never_freed(strdup(node_address(HERE, amrdma_reader_port(reader))));
	struct amrdma_channel *channel = new_channel(CHANNEL_OPTIONS(.address = address));
	int err;

	ASSERT_EQ(0, amrdma_channel_push(channel, 9, NULL, 0));
	ASSERT_EQ(0, amrdma_channel_close(channel, PATIENCE_MS));
	ASSERT_EQ(-ENOSYS, amrdma_reader_wait(reader, PATIENCE_MS));

	channel = new_channel(CHANNEL_OPTIONS(.address = address));
	ASSERT_EQ(0, amrdma_reader_close(reader));
	while (!(err = amrdma_channel_push(channel, 9, NULL, 0)))
		;
	ASSERT_EQ(-EPIPE, err);
	amrdma_channel_close(channel, PATIENCE_MS);
}

TEST_HARNESS_MAIN
