// SPDX-License-Identifier: GPL-2.0
/* A busy same-node flow moves onto a shared ring, and every promise still holds there. */
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "../lib/raw.h"
#include "../lib/test.h"
#include "base/record.h"

#define RINGS_MAX	16
/* More than a flow needs to get a ring. */
#define WARM_ROUNDS	400

enum { SEES_WORD = FIRST_OWNER_FREE_ID, DEFERS };

struct word_check {
	struct amrdma_locator word;
	uint64_t least;
};

/* A later put may pass the call, but an earlier one has landed. */
static void sees_word(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	const struct word_check *check = data;
	uint64_t *word = (uint64_t *)owner_memory(&check->word);

	if (__atomic_load_n(word, __ATOMIC_RELAXED) < check->least)
		((struct party *)party)->tally.wrong++;
}

void server_prepare(struct party *party)
{
	owner_prepare(party);
	CHECK_OK(amrdma_register(party->ep, SEES_WORD, sees_word, party));
}

static int64_t bytes_through_module(struct amrdma_endpoint *ep)
{
	struct amrdma_cmd_stat_endpoint stat = { .size = sizeof(stat), .port = amrdma_port(ep) };

	CHECK(!ioctl(amrdma_fd(ep), AMRDMA_CMD_STAT_ENDPOINT, &stat));
	return (int64_t)stat.out_bytes_sent;
}

/* Makes round trips until one needs no help from the module. Returns whether one did. */
static bool warm_up(struct party *party, struct amrdma_peer *peer)
{
	for (int i = 0; i < WARM_ROUNDS; i++) {
		int64_t before = bytes_through_module(party->ep);

		send_numbered(peer, 1, 8);
		CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
		if (bytes_through_module(party->ep) == before)
			return true;
	}
	return false;
}

#define START_ON_RING(my_options, its_options) do {		\
	START(HERE, my_options, its_options);			\
	ASSERT_TRUE(warm_up(&self->me, self->peer));		\
} while (0)

#define ASSERT_ALL_DELIVERED()	ASSERT_DELIVERED(next_number(self->peer))

ONCE_TEST(a_busy_flow_needs_no_copy_by_the_module)
{
	int64_t before;

	START_ON_RING(NULL, NULL);
	before = bytes_through_module(self->me.ep);
	for (int i = 0; i < 300; i++) {
		/* Less than a ring's worth, in slots that end at every place. */
		send_numbered(self->peer, 1 + i % 20, mixed_size(i) % 3000);
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	}
	ASSERT_EQ(before, bytes_through_module(self->me.ep));
	ASSERT_ALL_DELIVERED();
	ASSERT_EQ(0, amrdma_close(self->me.ep));
}

static void trip(struct amrdma_peer *peer, struct party *other, int64_t calls)
{
	send_numbered(peer, 1, 8);
	CHECK_OK(amrdma_flush(peer));
	while (other->tally.calls < calls)
		CHECK_OK(amrdma_poll(other->ep, 0, 0));
}

/* Both ends are in one child, which any system call but its exit would kill. */
ONCE_TEST(nor_a_system_call)
{
	int pid = CHECK_OK(fork());

	if (!pid) {
		struct party from, to;
		struct amrdma_peer *peer;

		party_open(&from, OPTIONS(.deadline_us = NEVER_US));
		party_open(&to, NULL);
		peer = party_connect(&from, HERE, amrdma_port(to.ep));
		for (int i = 1; i <= 10 * WARM_ROUNDS; i++) {
			if (i == WARM_ROUNDS)
				allow_only_exit();
			trip(peer, &to, i);
		}
		CHECK(!to.tally.wrong);
		exit_barely();
	}
	ASSERT_EQ(0, exit_status(pid));
}

/* The server only ever waits in epoll, and the sender makes no further library call. */
ONCE_TEST(the_deadline_wakes_a_receiver_in_epoll)
{
	int64_t before;

	START_ON_RING(NULL, NULL);
	before = bytes_through_module(self->me.ep);
	for (int i = 0; i < 40; i++) {
		/* Both while the timer runs, and once it has stopped. */
		usleep(i * 250);
		send_numbered(self->peer, 1 + i % 3, 8);
		server_await(&self->server, &self->server.tally.calls,
			     (int64_t)next_number(self->peer));
	}
	ASSERT_EQ(before, bytes_through_module(self->me.ep));
	ASSERT_EQ(0, self->server.tally.wrong);
}

ONCE_TEST(the_descriptor_is_readable_exactly_while_calls_wait)
{
	struct pollfd input = { .events = POLLIN };
	struct party to;

	party_open(&self->me, OPTIONS(.deadline_us = NEVER_US));
	party_open(&to, NULL);
	input.fd = amrdma_fd(to.ep);
	self->peer = party_connect(&self->me, HERE, amrdma_port(to.ep));
	for (int i = 1; i <= WARM_ROUNDS; i++)
		trip(self->peer, &to, i);
	ASSERT_EQ(0, amrdma_poll(to.ep, 0, 0));
	send_numbered(self->peer, 3, 8);
	ASSERT_EQ(0, poll(&input, 1, QUIET_MS));
	ASSERT_EQ(0, amrdma_flush(self->peer));
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(1, poll(&input, 1, 0));
		ASSERT_EQ(1, amrdma_poll(to.ep, 1, 0));
	}
	ASSERT_EQ(0, poll(&input, 1, 0));
	ASSERT_EQ(0, to.tally.wrong);
}

ONCE_TEST(calls_and_operations_keep_their_order_across_both_paths)
{
	struct amrdma_buffer *large;
	struct word_check check = {};
	int resumed = 0;

	START_ON_RING(NULL, NULL);
	check.word = expose(self->peer, MIB, 0, ALL_RIGHTS);
	large = random_buffer(self->me.ep, MIB, 1);
	for (int i = 0; i < (short_run() ? 12 : 120); i++) {
		check.least++;
		/* A transfer holds the flow back in the module, and the ring must wait too. */
		if (i % 2)
			ASSERT_EQ(0, amrdma_put_buffer(self->peer, &check.word, 8, large, 0,
						       MIB - 8, NULL));
		ASSERT_EQ(0, amrdma_put(self->peer, &check.word, 0, &check.least, 8, NULL));
		for (int j = 0; j < 20; j++) {
			ASSERT_EQ(0, amrdma_call(self->peer, SEES_WORD, &check, sizeof(check)));
			send_numbered(self->peer, 3, j == 15 ? 40000 : mixed_size(i * j));
			ASSERT_EQ(0, amrdma_flush(self->peer));
		}
		resumed += warm_up(&self->me, self->peer);
	}
	ASSERT_EQ(short_run() ? 12 : 120, resumed);
	ASSERT_ALL_DELIVERED();
	amrdma_buffer_drop(large);
}

static void defer(struct amrdma_call *call, const void *data, size_t size, void *later)
{
	CHECK_OK(amrdma_defer(call, later));
}

static void note_result(int error, const void *data, size_t size, void *party)
{
	struct tally *tally = &((struct party *)party)->tally;

	tally->extra = tally->calls;
}

/* Outside a pass, a reply goes through the module. */
ONCE_TEST(a_deferred_reply_keeps_its_place_among_calls)
{
	struct amrdma_call *later = NULL;
	struct party other;

	party_open(&self->me, NULL);
	party_open(&other, NULL);
	ASSERT_EQ(0, amrdma_register(other.ep, DEFERS, defer, &later));
	self->peer = party_connect(&self->me, HERE, amrdma_port(other.ep));
	party_await(&other, &other.tally.arrived, 1);
	for (int64_t round = 1, calls = 0; round <= 3; round++) {
		int64_t before = 0;

		for (int i = 0; i < WARM_ROUNDS; i++) {
			before = bytes_through_module(other.ep);
			trip(other.last_arrived, &self->me, ++calls);
		}
		ASSERT_EQ(before, bytes_through_module(other.ep));
		ASSERT_EQ(0, amrdma_call_with(self->peer, DEFERS, NULL, 0,
					      CALL_OPTIONS(.flags = AMRDMA_UNBATCHED,
							   .on_result = note_result,
							   .arg = &self->me)));
		for (later = NULL; !later;)
			ASSERT_LE(0, amrdma_wait(other.ep, PATIENCE_MS));
		send_numbered(other.last_arrived, 1, 8);
		ASSERT_EQ(0, amrdma_flush(other.last_arrived));
		ASSERT_EQ(0, amrdma_reply(later, NULL, 0));
		calls += 2;
		trip(other.last_arrived, &self->me, calls);
		ASSERT_EQ(calls - 1, self->me.tally.extra);
	}
}

/* Another user may be the receiver, and it can read the whole ring. */
ONCE_TEST(a_reservation_is_not_in_the_ring)
{
	char *room;

	START_ON_RING(NULL, NULL);
	ASSERT_EQ(0, amrdma_reserve(self->peer, NUMBERED, 64, (void **)&room));
	ASSERT_EXITS(0, shell(HERE, "grep /dev/amrdma /proc/%d/maps | cut -d' ' -f1", getpid()));
	for (char *line = shell_output; *line; line++) {
		uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);

		ASSERT_FALSE(start <= (uintptr_t)room && (uintptr_t)room < end);
	}
	ASSERT_LE(2, count_of("\n"));
	fill_numbered(room, 64, next_number(self->peer));
	count_numbered(self->peer);
	ASSERT_EQ(0, amrdma_commit(self->peer, 64, NULL));
	ASSERT_ALL_DELIVERED();
}

ONCE_TEST(a_stopped_receiver_holds_as_much_as_without_a_ring_and_loses_nothing)
{
	struct amrdma_peer *other_peer;
	struct server other;

	START_ON_RING(NULL, NULL);
	server_start(&other, HERE, NULL);
	other_peer = server_connect(&other, &self->me);
	process_signal(&self->server.process, SIGSTOP);
	/* These would wait for room, if a full ring were the end of it. */
	send_numbered(self->peer, 1000, KIB);
	ASSERT_GT(fill_window(&self->me, self->peer, KIB, QUIET_MS), 0);
	ASSERT_TRUE(warm_up(&self->me, other_peer));

	process_signal(&self->server.process, SIGCONT);
	ASSERT_ALL_DELIVERED();
	ASSERT_TRUE(warm_up(&self->me, self->peer));
}

ONCE_TEST(two_endpoints_flood_each_other)
{
	const struct flood flood = { scaled(1000000), 24 };

	START_ON_RING(NULL, NULL);
	ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
	send_numbered(self->peer, flood.count, 24);
	party_await(&self->me, &self->me.tally.calls, (int64_t)flood.count);
	ASSERT_ALL_DELIVERED();
	ASSERT_EQ(0, self->me.tally.wrong);
}

static void send_and_die(void)
{
	struct amrdma_peer *peer;
	struct party me;

	party_open(&me, OPTIONS(.deadline_us = NEVER_US));
	peer = party_connect(&me, HERE, (int)role_hear());
	CHECK(warm_up(&me, peer));
	role_tell(0);
	send_numbered(peer, role_hear(), 40);
	role_tell((int64_t)next_number(peer));
	role_hear();
}

ROLE(send_and_die);

ONCE_TEST(what_a_killed_sender_had_committed_runs_before_its_death_is_told)
{
	/* A few that it never flushed; several slots; and more than the ring holds. */
	const int64_t counts[] = { 3, 1000, 10000 };
	struct process sender;
	int64_t sent = 0;

	server_start(&self->server, HERE, NULL);
	for (int i = 0; i < (int)ARRAY_SIZE(counts); i++) {
		process_start(&sender, HERE, "send_and_die");
		process_tell(&sender, self->server.port);
		process_hear(&sender);
		server_hold(&self->server, true);
		process_tell(&sender, counts[i]);
		sent += process_hear(&sender);
		process_signal(&sender, SIGKILL);
		server_hold(&self->server, false);
		server_await(&self->server, &self->server.tally.failed, i + 1);
		ASSERT_EQ(sent, self->server.tally.calls_at_end);
		ASSERT_EQ(0, self->server.tally.wrong);
	}
}

ONCE_TEST(a_close_does_not_wait_for_the_receiver)
{
	int64_t sent;

	START_ON_RING(OPTIONS(.deadline_us = NEVER_US), NULL);
	server_hold(&self->server, true);
	send_numbered(self->peer, 100, 8);
	sent = (int64_t)next_number(self->peer);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	server_hold(&self->server, false);
	server_await(&self->server, &self->server.tally.closed, 1);
	ASSERT_EQ(sent, self->server.tally.calls_at_end);
}

ONCE_TEST(calls_put_in_the_ring_of_a_receiver_that_has_closed_are_reported)
{
	START_ON_RING(NULL, NULL);
	ASSERT_EQ(0, server_close(&self->server));
	send_numbered(self->peer, 5, 8);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	ASSERT_EQ(-EPIPE, self->me.tally.error);
	ASSERT_EQ(5, self->me.tally.not_run);
	ASSERT_EQ(0, self->me.tally.unknown);
}

ONCE_TEST(calls_in_the_ring_of_a_killed_receiver_may_have_run)
{
	START_ON_RING(NULL, NULL);
	server_hold(&self->server, true);
	send_numbered(self->peer, 5, 8);
	process_signal(&self->server.process, SIGKILL);
	party_await(&self->me, &self->me.tally.failed, 1);
	ASSERT_EQ(0, self->me.tally.not_run);
	ASSERT_EQ(5, self->me.tally.unknown);
}

ONCE_TEST(an_endpoint_has_only_so_many_rings_and_gets_them_back)
{
	struct amrdma_peer *peers[RINGS_MAX + 1];

	server_start(&self->server, HERE, NULL);
	party_open(&self->me, NULL);
	for (int i = 0; i <= RINGS_MAX; i++) {
		peers[i] = server_connect(&self->server, &self->me);
		ASSERT_EQ(i < RINGS_MAX, warm_up(&self->me, peers[i]));
	}
	ASSERT_EQ(0, amrdma_disconnect(peers[0]));
	server_await(&self->server, &self->server.tally.closed, 1);
	ASSERT_TRUE(warm_up(&self->me, server_connect(&self->server, &self->me)));
	ASSERT_EQ(0, server_tally(&self->server)->wrong);
}

static struct shared_ring *ring_map(struct raw *raw, uint64_t offset)
{
	return mmap(NULL, AMRDMA_SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, raw->fd,
		    (off_t)offset);
}

#define ASSERT_REFUSED(error, raw, offset) do {			\
	ASSERT_EQ(MAP_FAILED, ring_map(raw, offset));		\
	ASSERT_EQ(error, errno);				\
} while (0)

ONCE_TEST(the_module_offers_a_ring_once_and_only_to_one_who_takes_rings)
{
	struct shared_ring *made, *taken;
	struct raw from, to;
	int flow, its_flow;

	raw_open(&from, false);
	raw_open(&to, false);
	raw_set_up(&from);
	raw_set_up(&to);
	flow = raw_connect(&from, (int)to.setup.out_port);
	its_flow = (int)raw_await(&to, AMRDMA_EVENT_ARRIVED).index;
	ASSERT_REFUSED(ENOSPC, &from, AMRDMA_SHARED_SEND(flow));
	ASSERT_REFUSED(ENOENT, &from, AMRDMA_SHARED_SEND(flow + 1));
	ASSERT_REFUSED(ENOENT, &to, AMRDMA_SHARED_RECV(its_flow));
	ASSERT_REFUSED(EINVAL, &from, AMRDMA_SHARED_SEND(flow) + 64 * KIB);

	to.control->shared_max = 1;
	made = ring_map(&from, AMRDMA_SHARED_SEND(flow));
	ASSERT_NE(MAP_FAILED, made);
	ASSERT_REFUSED(EEXIST, &from, AMRDMA_SHARED_SEND(flow));
	ASSERT_EQ(AMRDMA_SHARED_OFFERED, made->control.state);
	taken = ring_map(&to, AMRDMA_SHARED_RECV(its_flow));
	ASSERT_NE(MAP_FAILED, taken);
	ASSERT_EQ(AMRDMA_SHARED_TAKEN, made->control.state);
	ASSERT_EQ(-1, munmap(taken, 64 * KIB));
	ASSERT_EQ(0, munmap(taken, AMRDMA_SHARED_SIZE));
	ASSERT_EQ(AMRDMA_SHARED_CLOSED, made->control.state);
}

static void control_send(struct raw *raw, int flow, enum control_id id)
{
	CHECK_OK(raw_send_numbered(raw, flow, 0, AMRDMA_RUN(record_type(KIND_CONTROL, id), 0, 16)));
}

ONCE_TEST(nonsense_in_a_ring_ends_only_its_flow)
{
	const uint64_t commits[] = {
		AMRDMA_RUN(CALL_TAG(8), 0, AMRDMA_SPAN_MAX + 8), AMRDMA_RUN(CALL_TAG(8), 4, 16),
		AMRDMA_RUN(CALL_TAG(8), 32, 16), AMRDMA_RUN(CALL_TAG(16), 0, 16),
		AMRDMA_RUN(AMRDMA_TAG(AMRDMA_OP_PUT, 24), 0, 32),
	};
	struct raw *raw = &(struct raw) {};

	START_ON_RING(NULL, NULL);
	raw_open(raw, false);
	raw_set_up(raw);
	for (int i = 0; i < (int)ARRAY_SIZE(commits); i++) {
		int flow = raw_connect(raw, self->server.port);
		struct shared_ring *ring = ring_map(raw, AMRDMA_SHARED_SEND(flow));

		ASSERT_NE(MAP_FAILED, ring);
		ring->slots[0].commit = commits[i];
		control_send(raw, flow, CONTROL_SHARED_OFFER);
		control_send(raw, flow, CONTROL_SHARED_RESUME);
		server_await(&self->server, &self->server.tally.failed, i + 1);
		ASSERT_EQ(-EPROTO, self->server.tally.error);
		ASSERT_EQ(0, munmap(ring, AMRDMA_SHARED_SIZE));
		ASSERT_EQ(ECONNABORTED, raw_await(raw, AMRDMA_EVENT_ENDED).error);
		ASSERT_EQ(0, raw_command(raw, AMRDMA_CMD_FORGET, flow));
	}
	send_numbered(self->peer, 1, 8);
	ASSERT_ALL_DELIVERED();
}

TEST_HARNESS_MAIN
