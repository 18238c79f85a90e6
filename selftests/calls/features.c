// SPDX-License-Identifier: GPL-2.0
/*
 * How libraries learn each other's features. The other side speaks the module's ABI itself, so
 * it can play a library that is older or newer, and see each byte that this one sends.
 */
#include <endian.h>
#include <poll.h>

#include "../lib/raw.h"
#include "../lib/test.h"

/* Record types and lengths, as Documentation/protocol.rst lays them out. */
#define CALL(id)	((id) << 16 | 1U << 14)
#define SYNC		(1U << 16 | 3U << 14)
#define STATUS		(2U << 16 | 3U << 14)
#define SHORT_STATUS	24
#define LONG_STATUS	32
#define EXCHANGE	UINT64_C(1)
#define WORDS_MAX	8

struct record {
	uint32_t type;
	uint32_t size;
	uint64_t words[WORDS_MAX];
};

/* The other side, and its one flow. */
struct other {
	struct raw raw;
	uint32_t flow;
	uint32_t offset;	/* of the next run, in the entry at the head of the ring */
};

FIXTURE(features) {
	struct party me;
	struct amrdma_peer *peer;
	struct other other;
};

static void other_send(struct other *other, const struct record *record)
{
	uint32_t length = AMRDMA_RUN_HEADER + (record->size ? (record->size + 7) & ~7U : 8);
	uint64_t run[1 + WORDS_MAX] = {};
	struct amrdma_span span = {
		.data = (uintptr_t)run,
		.commit = AMRDMA_RUN(record->type | record->size, 0, length),
	};
	struct amrdma_cmd_send cmd = {
		.size = sizeof(cmd),
		.flow = other->flow,
		.count = 1,
		.spans = (uintptr_t)&span,
	};

	for (int i = 0; i < WORDS_MAX; i++)
		run[1 + i] = htole64(record->words[i]);
	CHECK_OK(raw_command(&other->raw, AMRDMA_CMD_SEND, (uintptr_t)&cmd));
}

static bool raw_has_record(const struct raw *raw)
{
	return __atomic_load_n(&raw->control->recv_tail, __ATOMIC_ACQUIRE) !=
	       raw->control->recv_head;
}

/* Runs @party's handlers until it has sent a record. Each must be alone in its run. */
static struct record other_receive(struct other *other, struct party *party)
{
	struct raw *raw = &other->raw;
	struct pollfd fds[] = { { raw->fd, POLLIN, 0 }, { amrdma_fd(party->ep), POLLIN, 0 } };
	const struct amrdma_recv_entry *entry;
	struct record record = {};
	const uint64_t *run;
	uint64_t header;
	uint32_t length;

	while (!raw_has_record(raw)) {
		CHECK(TEMP_FAILURE_RETRY(poll(fds, 2, PATIENCE_MS)) > 0);
		raw->control->event_head = __atomic_load_n(&raw->control->event_tail,
							   __ATOMIC_ACQUIRE);
		CHECK_OK(amrdma_poll(party->ep, 0, 0));
	}
	entry = (void *)(raw->map + raw->setup.out_recv_offset +
			 raw->control->recv_head % raw->setup.recv_size);
	run = (const uint64_t *)(entry + 1) + other->offset / 8;
	header = le64toh(run[0]);
	record.size = AMRDMA_RUN_TAG(header) & 0x3fff;
	record.type = AMRDMA_RUN_TAG(header) - record.size;
	length = AMRDMA_RUN_END(header) - AMRDMA_RUN_START(header);
	CHECK(record.size <= sizeof(record.words));
	CHECK(length == AMRDMA_RUN_HEADER + (record.size ?: 8));
	for (uint32_t i = 0; i < record.size / 8; i++)
		record.words[i] = le64toh(run[1 + i]);

	other->offset += length;
	if (other->offset == entry->size) {
		other->offset = 0;
		__atomic_add_fetch(&raw->control->recv_head, sizeof(*entry) + entry->size,
				   __ATOMIC_RELEASE);
	}
	return record;
}

FIXTURE_SETUP(features)
{
	struct raw *raw = &self->other.raw;

	raw_open(raw, false);
	raw_set_up(raw);
	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, (int)raw->setup.out_port);
	self->other.flow = raw_await(raw, AMRDMA_EVENT_ARRIVED).index;
}

FIXTURE_TEARDOWN(features)
{
}

#define FEATURES_TEST(name)	TEST_F_TIMEOUT(features, name, TIMEOUT_S)

/* Sends a record, and returns the status that it must cause. */
static struct record status_after(FIXTURE_DATA(features) * self, struct record record)
{
	other_send(&self->other, &record);
	record = other_receive(&self->other, &self->me);
	CHECK(record.type == STATUS);
	return record;
}

FEATURES_TEST(a_peer_that_has_not_asked_gets_the_short_status)
{
	ASSERT_EQ(SHORT_STATUS, status_after(self, (struct record) { SYNC, 0, {} }).size);
	ASSERT_EQ(SHORT_STATUS,
		  status_after(self, (struct record) { CALL(UNKNOWN_ID), 0, {} }).size);
	/* Too short to be features. */
	ASSERT_EQ(SHORT_STATUS, status_after(self, (struct record) { SYNC, 7, { EXCHANGE } }).size);
}

FEATURES_TEST(a_peer_that_has_asked_gets_the_features_in_every_status)
{
	struct record status = status_after(self, (struct record) { SYNC, 8, { EXCHANGE } });

	ASSERT_EQ(LONG_STATUS, status.size);
	ASSERT_EQ(0, status.words[0]);
	ASSERT_EQ(EXCHANGE, status.words[3] & EXCHANGE);

	status = status_after(self, (struct record) { CALL(UNKNOWN_ID), 0, {} });
	ASSERT_EQ(LONG_STATUS, status.size);
	ASSERT_EQ(1, status.words[0]);
	ASSERT_EQ(1, status.words[1]);
	ASSERT_EQ(EXCHANGE, status.words[3] & EXCHANGE);
}

FEATURES_TEST(unknown_bits_and_longer_payloads_are_ignored)
{
	struct record known = status_after(self, (struct record) { SYNC, 8, { EXCHANGE } });
	struct record status =
		status_after(self, (struct record) { SYNC, 24, { UINT64_MAX, UINT64_MAX, 7 } });

	ASSERT_EQ(LONG_STATUS, status.size);
	ASSERT_EQ(known.words[3], status.words[3]);
	ASSERT_EQ(0, amrdma_peer_error(self->peer));
}

FEATURES_TEST(the_librarys_sync_carries_its_features)
{
	/* The statuses of an older library, of this one, and of a newer one. */
	static const uint32_t sizes[] = { SHORT_STATUS, LONG_STATUS, LONG_STATUS + 16 };

	for (uint64_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const struct record status = { STATUS, sizes[i], { i + 1, 0, 0, UINT64_MAX, 7 } };
		struct record sync;

		ASSERT_EQ(0, amrdma_call(self->peer, NUMBERED, NULL, 0));
		/* Nobody replies during this, but it leaves its SYNC behind. */
		ASSERT_EQ(-ETIMEDOUT, amrdma_sync(self->peer, 0));
		ASSERT_EQ(CALL(NUMBERED), other_receive(&self->other, &self->me).type);
		sync = other_receive(&self->other, &self->me);
		ASSERT_EQ(SYNC, sync.type);
		ASSERT_EQ(8, sync.size);
		ASSERT_EQ(EXCHANGE, sync.words[0] & EXCHANGE);

		/* The status that follows shows that the library has taken this one. */
		other_send(&self->other, &status);
		ASSERT_EQ(SHORT_STATUS, status_after(self, (struct record) { SYNC, 0, {} }).size);
		ASSERT_EQ(0, amrdma_sync(self->peer, 0));
	}
}

FEATURES_TEST(calls_alone_ask_for_nothing)
{
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, amrdma_call(self->peer, NUMBERED, NULL, 0));
		ASSERT_EQ(0, amrdma_flush(self->peer));
		ASSERT_EQ(CALL(NUMBERED), other_receive(&self->other, &self->me).type);
	}
	ASSERT_EQ(SHORT_STATUS, status_after(self, (struct record) { SYNC, 0, {} }).size);
}

TEST_HARNESS_MAIN
