// SPDX-License-Identifier: GPL-2.0
/* The module's ABI without the library, used rightly and wrongly. */
#include <endian.h>

#include "../lib/raw.h"
#include "../lib/root.h"
#include "../lib/test.h"

FIXTURE(device) {
	struct raw raw;
	struct party party;
};

FIXTURE_VARIANT(device) {
	bool by_uring;
};

FIXTURE_VARIANT_ADD(device, ioctl) { false };
FIXTURE_VARIANT_ADD(device, uring) { true };

FIXTURE_SETUP(device)
{
	if (variant->by_uring)
		NEED_PASSTHROUGH();
	raw_open(&self->raw, variant->by_uring);
}

FIXTURE_TEARDOWN(device)
{
	check_for_leaks();
}

#define DEVICE_TEST(name)	TEST_F_TIMEOUT(device, name, TIMEOUT_S)

static void post(struct raw *raw, struct amrdma_desc desc)
{
	struct amrdma_desc *descs = (struct amrdma_desc *)(raw->map + raw->setup.out_desc_offset);
	uint32_t tail = raw->control->send_tail;

	descs[tail % raw->setup.out_desc_count] = desc;
	__atomic_store_n(&raw->control->send_tail, tail + 1, __ATOMIC_RELEASE);
}

static char *slot_data(struct raw *raw, size_t slot)
{
	return raw->map + raw->setup.out_pool_offset + slot * AMRDMA_SLOT_SIZE;
}

static void commit(struct raw *raw, int slot, uint64_t word)
{
	uint64_t *words = (uint64_t *)(raw->map + raw->setup.out_commit_offset);

	__atomic_store_n(&words[slot], htole64(word), __ATOMIC_RELEASE);
}

static void send_slot(struct raw *raw, int flow, int slot, uint64_t word)
{
	commit(raw, slot, word);
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_OPEN, .flow = flow, .slot = slot });
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_SEAL, .flow = flow });
	CHECK_OK(raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
}

DEVICE_TEST(commands_check_their_arguments)
{
	struct raw *raw = &self->raw;
	struct {
		struct amrdma_cmd_setup setup;
		uint64_t newer;
	} grown = { raw->setup, 1 };
	struct amrdma_cmd_query query = { .size = sizeof(query), .flow = 3 };

	ASSERT_EQ(AMRDMA_ABI_VERSION, raw_command(raw, AMRDMA_CMD_VERSION, 0));
	ASSERT_EQ(-ENOTTY, raw_command(raw, AMRDMA_CMD_CLOSE + 100, 0));
	ASSERT_EQ(-ENOTTY, raw_command(raw, AMRDMA_CMD_VERSION - 1, 0));
	ASSERT_EQ(-EBADFD, raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
	ASSERT_EQ(MAP_FAILED, raw_map(raw, 4096, MAP_SHARED));
	ASSERT_EQ(-EFAULT, raw_command(raw, AMRDMA_CMD_SETUP, 8));
	grown.setup.size = 8;
	ASSERT_EQ(-EINVAL, raw_command(raw, AMRDMA_CMD_SETUP, (uintptr_t)&grown));
	grown.setup.size = sizeof(grown);
	ASSERT_EQ(-E2BIG, raw_command(raw, AMRDMA_CMD_SETUP, (uintptr_t)&grown));

	raw_set_up(raw);
	grown.newer = 0;
	ASSERT_EQ(-EALREADY, raw_command(raw, AMRDMA_CMD_SETUP, (uintptr_t)&grown));
	ASSERT_EQ(MAP_FAILED, raw_map(raw, raw->setup.out_map_size, MAP_PRIVATE));
	ASSERT_EQ(MAP_FAILED, raw_map(raw, raw->setup.out_map_size + MIB, MAP_SHARED));
	ASSERT_EQ(-EOPNOTSUPP, raw_command(raw, AMRDMA_CMD_DOORBELL, 2));
	ASSERT_EQ(-EINVAL, raw_command(raw, AMRDMA_CMD_DOORBELL,
				       AMRDMA_DOORBELL_SPIN(AMRDMA_SPIN_MAX_US + 1)));
	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_DOORBELL, AMRDMA_DOORBELL_SPIN(100)));
	ASSERT_EQ(-ENOENT, raw_command(raw, AMRDMA_CMD_QUERY, (uintptr_t)&query));
	ASSERT_EQ(-ENOENT, raw_command(raw, AMRDMA_CMD_FORGET, UINT32_MAX));
	ASSERT_EQ(-EBUSY,
		  raw_command(raw, AMRDMA_CMD_FORGET, raw_connect(raw, (int)raw->setup.out_port)));

	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_CLOSE, 0));
	ASSERT_EQ(-ESHUTDOWN, raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
}

DEVICE_TEST(setup_reports_the_features)
{
	self->raw.setup.out_features = UINT64_MAX;
	raw_set_up(&self->raw);
	EXPECT_EQ(sizeof(self->raw.setup), self->raw.setup.size);
	EXPECT_EQ(AMRDMA_HAS_VERIFY | AMRDMA_HAS_PATHS |
		  (kernel_has_passthrough() ? 0 : AMRDMA_HAS_ONLY_IOCTL),
		  self->raw.setup.out_features);
}

DEVICE_TEST(setup_stays_within_the_first_releases_struct)
{
	const size_t size = offsetof(struct amrdma_cmd_setup, out_features);

	self->raw.setup.size = size;
	self->raw.setup.out_features = UINT64_MAX;
	raw_set_up(&self->raw);
	EXPECT_EQ(size, self->raw.setup.size);
	EXPECT_EQ(UINT64_MAX, self->raw.setup.out_features);
}

DEVICE_TEST(a_newer_struct_learns_how_much_was_filled_in)
{
	struct raw *raw = &self->raw;
	struct {
		struct amrdma_cmd_query query;
		uint64_t newer;
	} grown = { .query.size = sizeof(grown) };

	raw_set_up(raw);
	grown.query.flow = raw_connect(raw, (int)raw->setup.out_port);
	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_QUERY, (uintptr_t)&grown));
	ASSERT_EQ(sizeof(grown.query), grown.query.size);
}

DEVICE_TEST(another_process_cannot_use_the_file)
{
	struct raw *raw = &self->raw;
	int pid;

	raw_set_up(raw);
	pid = fork();
	if (!pid) {
		CHECK_OK(io_uring_queue_init(1, &raw->ring, 0));
		CHECK(raw_command(raw, AMRDMA_CMD_CLOSE, 0) == -EBADF);
		CHECK(raw_map(raw, raw->setup.out_map_size, MAP_SHARED) == MAP_FAILED);
		CHECK(msync(raw->map, 4096, MS_ASYNC) && errno == ENOMEM);
		_exit(0);
	}
	ASSERT_EQ(0, exit_status(pid));
	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
}

static void await_wakeup_flag(struct raw *raw)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (!__atomic_load_n(&raw->control->need_wakeup, __ATOMIC_RELAXED))
		CHECK(now_ms() < deadline);
}

DEVICE_TEST(a_run_is_sent_in_halves_and_the_timer_stops)
{
	struct party *party = &self->party;
	struct raw *raw = &self->raw;
	int flow;

	raw_set_up(raw);
	party_open(party, NULL);
	flow = raw_connect(raw, amrdma_port(party->ep));
	ASSERT_EQ(flow, (int)raw_await(raw, AMRDMA_EVENT_CONNECTED).index);
	for (size_t i = 0; i < 3; i++)
		fill_numbered(slot_data(raw, 5) + 8 + 8 * i, 8, i);
	commit(raw, 5, AMRDMA_RUN(CALL_TAG(8), 0, 16));
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_OPEN, .flow = flow, .slot = 5 });
	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
	party_await(party, &party->tally.calls, 1);

	/* After the last look, nothing but a doorbell finds a new commit. */
	await_wakeup_flag(raw);
	usleep(QUIET_MS * 3000);
	commit(raw, 5, AMRDMA_RUN(CALL_TAG(8), 0, 32));
	ASSERT_EQ(-ETIMEDOUT, amrdma_wait(party->ep, QUIET_MS));
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_SEAL, .flow = flow });
	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
	party_await(party, &party->tally.calls, 3);
	ASSERT_EQ(0, party->tally.wrong);
	ASSERT_EQ(5U, raw_await(raw, AMRDMA_EVENT_SLOT).index);
	ASSERT_EQ(0U, raw->control->bad_submissions);
}

/* The slot's one run is cut at each copy, all before the receiver has room for any. */
DEVICE_TEST(copies_go_between_the_commits_of_an_open_slot)
{
	const uint64_t one_call = AMRDMA_RUN(CALL_TAG(8), 0, 16);
	struct amrdma_cmd_send none = { .size = sizeof(none) };
	struct party *party = &self->party, filler;
	struct raw *raw = &self->raw;
	int64_t filled;
	int flow;

	raw_set_up(raw);
	party_open(party, OPTIONS(.recv_size = SMALLEST));
	party_open(&filler, NULL);
	filled = fill_window(&filler, party_connect(&filler, HERE, amrdma_port(party->ep)), 8, 50);
	flow = raw_connect(raw, amrdma_port(party->ep));
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_OPEN, .flow = flow });
	for (size_t i = 0; i < 100; i++) {
		fill_numbered(slot_data(raw, 0) + 8 + 8 * i, 8, 3 * i);
		commit(raw, 0, one_call + 8 * i);
		ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_DOORBELL, AMRDMA_DOORBELL_OPEN_SLOTS));
		ASSERT_EQ(0, raw_send_numbered(raw, flow, 3 * i + 1, one_call));
		ASSERT_EQ(0, raw_send_numbered(raw, flow, 3 * i + 2, one_call));
	}
	party_await(party, &party->tally.calls, filled + 300);
	ASSERT_EQ(0, party->tally.wrong);

	ASSERT_EQ(-EINVAL,
		  raw_send_numbered(raw, flow, 0, AMRDMA_RUN(CALL_TAG(8), 0, AMRDMA_SPAN_MAX + 8)));
	ASSERT_EQ(-EINVAL, raw_send_numbered(raw, flow, 0, AMRDMA_RUN(CALL_TAG(8), 16, 16)));
	ASSERT_EQ(-ENOENT, raw_send_numbered(raw, flow + 1, 0, one_call));
	ASSERT_EQ(-EINVAL, raw_command(raw, AMRDMA_CMD_SEND, (uintptr_t)&none));
	none.count = 1;
	ASSERT_EQ(-EFAULT, raw_command(raw, AMRDMA_CMD_SEND, (uintptr_t)&none));
}

DEVICE_TEST(spans_that_outstay_the_linger_are_reported)
{
	struct amrdma_cmd_disconnect cmd = { .size = sizeof(cmd) };
	struct raw *raw = &self->raw;
	int disconnected;

	NEED_GUESTS();
	raw_set_up(raw);
	party_open(&self->party, OPTIONS(.recv_size = SMALLEST));
	cmd.flow = raw_connect(raw, amrdma_port(self->party.ep));
	raw_overfill(raw, (int)cmd.flow);
	set_parameter(HERE, "linger_ms", "100");
	disconnected = raw_command(raw, AMRDMA_CMD_DISCONNECT, (uintptr_t)&cmd);
	set_parameter(HERE, "linger_ms", "30000");
	ASSERT_EQ(0, disconnected);
	ASSERT_EQ(ETIMEDOUT, raw_await(raw, AMRDMA_EVENT_ENDED).error);
}

/* The peer cannot send its CLOSE yet, since this side takes none of its calls. */
DEVICE_TEST(spans_that_a_closing_peer_refuses_are_reported)
{
	struct amrdma_cmd_disconnect cmd = { .size = sizeof(cmd) }, peer_cmd = cmd;
	struct raw *raw = &self->raw, peer;
	struct amrdma_event ended;

	raw_set_up(raw);
	raw_open(&peer, false);
	raw_set_up(&peer);
	cmd.flow = raw_connect(raw, (int)peer.setup.out_port);
	peer_cmd.flow = raw_await(&peer, AMRDMA_EVENT_ARRIVED).index;
	raw_overfill(raw, (int)cmd.flow);
	raw_overfill(&peer, (int)peer_cmd.flow);
	peer_cmd.note = 77;
	ASSERT_EQ(0, raw_command(&peer, AMRDMA_CMD_DISCONNECT, (uintptr_t)&peer_cmd));
	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_DISCONNECT, (uintptr_t)&cmd));
	ended = raw_await(raw, AMRDMA_EVENT_ENDED);
	ASSERT_EQ(EPIPE, ended.error);
	ASSERT_EQ(peer_cmd.note, ended.value);
}

DEVICE_TEST(bad_submissions_are_counted_and_ignored)
{
	const int last_slot = SMALLEST / AMRDMA_SLOT_SIZE - 1;
	const uint64_t bad_words[] = {
		AMRDMA_RUN(CALL_TAG(8), 0, 20), AMRDMA_RUN(CALL_TAG(8), 4, 16),
		AMRDMA_RUN(CALL_TAG(8), 32, 16), AMRDMA_RUN(CALL_TAG(8), 0, AMRDMA_SPAN_MAX + 8),
	};
	struct party *party = &self->party;
	struct raw *raw = &self->raw;
	int flow;

	raw_set_up(raw);
	party_open(party, NULL);
	flow = raw_connect(raw, amrdma_port(party->ep));
	for (size_t i = 0; i < ARRAY_SIZE(bad_words); i++)
		send_slot(raw, flow, (int)i, bad_words[i]);
	send_slot(raw, flow, last_slot, AMRDMA_RUN(CALL_TAG(8), 0, AMRDMA_SLOT_SIZE + 8));
	post(raw,
	     (struct amrdma_desc){ .op = AMRDMA_DESC_OPEN, .flow = flow, .slot = last_slot + 1 });
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_OPEN, .flow = UINT32_MAX });
	post(raw, (struct amrdma_desc) { .op = 77, .flow = flow });
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_OPEN, .flow = flow, .slot = 9 });
	post(raw, (struct amrdma_desc) { .op = AMRDMA_DESC_OPEN, .flow = flow, .slot = 9 });

	fill_numbered(slot_data(raw, 10) + 8, 8, 0);
	send_slot(raw, flow, 10, AMRDMA_RUN(CALL_TAG(8), 0, 16));
	ASSERT_EQ(ARRAY_SIZE(bad_words) + 5, raw->control->bad_submissions);
	party_await(party, &party->tally.calls, 1);
	ASSERT_EQ(0, party->tally.wrong + party->tally.errors);

	raw->control->send_tail += UINT32_MAX / 2;
	ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
	ASSERT_EQ(ARRAY_SIZE(bad_words) + 6, raw->control->bad_submissions);
}

DEVICE_TEST(the_library_drops_a_peer_that_sends_nonsense)
{
	const uint32_t control = 3U << 14;
	const struct {
		uint64_t header;	/* of a first run, if the commit word does not start at 0 */
		uint64_t body;
		uint64_t commit;
	} cases[] = {
		{ AMRDMA_RUN(CALL_TAG(8), 0, 4096), 0, AMRDMA_RUN(CALL_TAG(8), 16, 32) },
		{ AMRDMA_RUN(CALL_TAG(8), 64, 16), 0, AMRDMA_RUN(CALL_TAG(8), 16, 32) },
		{ 0, 0, AMRDMA_RUN(CALL_TAG(8), 0, 8) },
		{ 0, 0, AMRDMA_RUN(CALL_TAG(1000), 0, 16) },
		{ 0, 0, AMRDMA_RUN(8, 0, 16) },
		{ 0, 0, AMRDMA_RUN(77 << 16 | control | 8, 0, 16) },
		/* Fragments: with no first, of too much, and longer than their total. */
		{ 0, CALL_TAG(0), AMRDMA_RUN(control | 16, 0, 24) },
		{ 0, (AMRDMA_PAYLOAD_MAX + UINT64_C(1)) << 32 | CALL_TAG(0),
		  AMRDMA_RUN(control | 16, 0, 24) },
		{ 0, UINT64_C(4) << 32 | CALL_TAG(0), AMRDMA_RUN(control | 16, 0, 24) },
		/* An answer, and an error, to requests that were never made. */
		{ 0, 0, AMRDMA_RUN(3 << 16 | control | 8, 0, 16) },
		{ 0, 0, AMRDMA_RUN(5 << 16 | control | 16, 0, 24) },
		/* A bulk call with half a header. */
		{ 0, 0, AMRDMA_RUN(6 << 16 | control | 32, 0, 40) },
		/* A status that confirms a call that was never made. */
		{ 0, 1, AMRDMA_RUN(2 << 16 | control | 24, 0, 32) },
	};
	struct party *party = &self->party;
	struct raw *raw = &self->raw;
	struct amrdma_peer *peer;

	raw_set_up(raw);
	party_open(party, NULL);
	peer = party_connect(party, HERE, amrdma_port(party->ep));
	for (int i = 0; i < (int)ARRAY_SIZE(cases); i++) {
		uint64_t *words = (uint64_t *)slot_data(raw, i);

		words[0] = htole64(cases[i].header);
		words[1] = htole64(cases[i].body);
		/* Where an answer has its error. */
		words[2] = 0;
		if (AMRDMA_RUN_TAG(cases[i].commit) >> 16 == 5)
			words[2] = htole32(-EIO);
		send_slot(raw, raw_connect(raw, amrdma_port(party->ep)), i, cases[i].commit);
		party_await(party, &party->tally.failed, i + 1);
		ASSERT_EQ(-EPROTO, party->tally.error);
		ASSERT_EQ(ECONNABORTED, raw_await(raw, AMRDMA_EVENT_ENDED).error);
	}
	send_numbered(peer, 5, 8);
	ASSERT_EQ(0, amrdma_sync(peer, PATIENCE_MS));
	ASSERT_EQ(5, party->tally.calls);
}

TEST_HARNESS_MAIN
