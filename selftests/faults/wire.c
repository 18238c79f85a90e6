// SPDX-License-Identifier: GPL-2.0
/* The module as seen by another implementation, which keeps the rules and then breaks them. */
#include "../lib/root.h"
#include "../lib/test.h"
#include "peer/flow.h"

#define HALF_OPEN_MAX	16
/* Half of it must be enough to make all of those connections. */
#define SHORT_MS	10000
#define LATE_MS		15000
#define CALLS		50
#define CALL_SIZE	43
#define PUT_SIZE	(128 * KIB)

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

/* A server, and a bystander that reaches it through this node's module. */
FIXTURE(wire) {
	struct party me;
	struct server server;
	struct amrdma_peer *peer;
	int64_t timeout_ms;	/* on THERE, when the test began */
};

FIXTURE_SETUP(wire)
{
	NEED_GUESTS();
	ASSERT_EQ(0, shell(THERE, "cat " PARAMETERS "timeout_ms"));
	self->timeout_ms = strtol(shell_output, NULL, 10);
	ASSERT_GT(self->timeout_ms, 0);
	START(THERE, NULL, NULL);
	send_numbered(self->peer, CALLS, CALL_SIZE);
	ASSERT_DELIVERED(CALLS);
	/*
	 * When a connection breaks, THERE inquires at the peer's address. This node's module
	 * would answer UNKNOWN, and so end the link, unless it has a secret that THERE lacks.
	 */
	write_text(PARAMETERS "secret", OTHER_SECRET);
}

/* In the parent, so that it also follows a CHECK() that failed. */
FIXTURE_TEARDOWN_PARENT(wire)
{
	write_text(PARAMETERS "secret", "\n");
	CHECK(!shell(THERE, "cd " PARAMETERS " && echo > secret && echo %ld > timeout_ms",
		     (long)self->timeout_ms));
}

#define WIRE_TEST(name)	TEST_F_TIMEOUT(wire, name, TIMEOUT_S)

/* The bystander goes on, and the server has run all of its calls and of the peer's. */
#define ASSERT_UNHARMED(peer_calls, failed_flows) do {						\
	send_numbered(self->peer, CALLS, CALL_SIZE);						\
	ASSERT_DELIVERED(next_number(self->peer) + (peer_calls));				\
	ASSERT_EQ(failed_flows, self->server.tally.failed);					\
	ASSERT_EQ(0, self->me.tally.errors + self->me.tally.failed + self->me.tally.closed);	\
} while (0)

static struct link *open_both(struct flow *flow, const struct server *server)
{
	struct link *link = link_open(NULL, NULL);

	CHECK(!flow_open(flow, link, server->port));
	return link;
}

/* A test has one flow that ends in order. */
static void close_both(struct flow *flow, struct server *server)
{
	flow_close(flow);
	link_leave(flow->link);
	server_await(server, &server->tally.closed, 1);
}

WIRE_TEST(correct_talk)
{
	const uint64_t wanted[] = { PUT_SIZE, 0, ALL_RIGHTS };
	void *data = random_bytes(PUT_SIZE, 1);
	struct amrdma_locator region;
	struct link *link;
	struct flow flow;
	uint64_t hash;
	int64_t start;

	link = link_open(NULL, NULL);
	ASSERT_EQ(REASON_NO_PORT, flow_open(&flow, link, 1));
	ASSERT_EQ(0, flow_open(&flow, link, self->server.port));
	flow_send_numbered(&flow, 5 * WINDOW, CALL_SIZE);
	flow_send_numbered(&flow, 1, 0);
	flow_send_numbered(&flow, 1, DATA_MAX - sizeof(struct run));

	flow_invoke(&flow, OWNER_EXPOSE, wanted, sizeof(wanted), &region, sizeof(region));
	ASSERT_EQ(PUT_SIZE, region.length);
	ASSERT_EQ(0, flow_fetch_add(&flow, &region, 5));
	ASSERT_EQ(5, flow_fetch_add(&flow, &region, 7));
	ASSERT_EQ(0, flow_put(&flow, &region, data));
	flow_invoke(&flow, OWNER_HASH, &region, sizeof(region), &hash, sizeof(hash));
	ASSERT_EQ(hash_bytes(data, PUT_SIZE), hash);

	/* Too many for keepalives to stand in for the answers. */
	start = now_ms();
	for (int i = 0; i < 2 * WINDOW; i++)
		link_ping(link);
	ASSERT_LT(now_ms() - start, self->timeout_ms);

	close_both(&flow, &self->server);
	ASSERT_EQ(ANSWER_UNKNOWN, link_resume(link));
	link_free(link);
	ASSERT_UNHARMED(flow.calls_sent, 0);
}

WIRE_TEST(healing)
{
	const struct flood flood = { .count = 200, .size = CALL_SIZE };
	struct greeting other;
	struct link *link;
	struct flow flow;
	uint32_t arrived;

	link = open_both(&flow, &self->server);
	link_ping(link);

	/* Three frames arrive but their acks do not, two never leave, and the flood is lost. */
	flow_send_numbered(&flow, 2, CALL_SIZE);
	flow_call(&flow, FLOOD, &flood, sizeof(flood));
	arrived = link->sent;
	link_lose_until(link, MSG_DATA);
	link_break(link);
	flow_send_numbered(&flow, 2, CALL_SIZE);

	ASSERT_EQ(0, link_resume(link));
	ASSERT_EQ(arrived, link->theirs.received);
	LINK_AWAIT(link, flow.calls_received >= flood.count);
	ASSERT_GT(link->resent, 0);

	/* None of these may disturb the link. The first repeats its connection's number. */
	other = link->ours;
	ASSERT_EQ(ANSWER_BUSY, greeting_try(other, NULL, NULL));
	link_ping(link);

	other.connection++;
	randomize(other.link, sizeof(other.link));
	ASSERT_EQ(ANSWER_UNKNOWN, greeting_try(other, NULL, NULL));
	link_ping(link);

	other = greeting_new();
	other.node = link->ours.node;
	ASSERT_EQ(ANSWER_DUPLICATE, greeting_try(other, NULL, NULL));
	flow_send_numbered(&flow, WINDOW, CALL_SIZE);

	close_both(&flow, &self->server);
	ASSERT_EQ(flood.count, flow.calls_received);
	link_free(link);
	ASSERT_UNHARMED(flow.calls_sent, 0);
}

/* Only siw has such a moment: the module on any other device just replies. */
WIRE_TEST(a_greeting_that_comes_during_the_accept)
{
	struct link *link;
	struct flow flow;

	load_breaker(THERE);
	ASSERT_EXITS(0, shell(THERE, "echo %d >" BREAKER "slow_accepts", over_siw()));
	link = open_both(&flow, &self->server);
	ASSERT_EXITS(0, shell(THERE, "grep -x 0 " BREAKER "slow_accepts"));
	flow_send_numbered(&flow, WINDOW, CALL_SIZE);
	close_both(&flow, &self->server);
	link_free(link);
	ASSERT_UNHARMED(flow.calls_sent, 0);
}

WIRE_TEST(cluster_secret)
{
	struct hello request;
	struct link *link;
	struct conn *conn;
	struct flow flow;
	size_t size;
	char *heard;
	FILE *log;

	ASSERT_EQ(0, shell(THERE, "echo " SECRET " > " PARAMETERS "secret"));
	log = open_memstream(&heard, &size);
	ASSERT_TRUE(log);

	/* This checks the module's proof too. */
	link = link_open(SECRET, log);
	request = link->conn->request;
	ASSERT_EQ(0, flow_open(&flow, link, self->server.port));
	flow_send_numbered(&flow, WINDOW, CALL_SIZE);
	close_both(&flow, &self->server);

	ASSERT_EQ(ANSWER_SECRET, greeting_try(greeting_new(), OTHER_SECRET, log));
	ASSERT_EQ(ANSWER_SECRET, greeting_try(greeting_new(), NULL, log));

	/* A replay of all that the dialler sent: only the module's nonce is new. */
	conn = conn_new(log);
	conn->request = request;
	conn_dial(conn);
	ASSERT_EQ(0, conn_await_answer(conn));
	ASSERT_EQ(ANSWER_SECRET, greet(conn, &link->ours, SECRET).answer);
	conn_close(conn);

	ASSERT_EQ(0, fclose(log));
	ASSERT_TRUE(memmem(heard, size, &link->theirs, sizeof(link->theirs)));
	for (size_t i = 0; i + 8 <= strlen(SECRET); i++)
		ASSERT_FALSE(memmem(heard, size, &SECRET[i], 8));
	free(heard);
	link_free(link);
	ASSERT_UNHARMED(flow.calls_sent, 0);
}

static void reuse_flow_id(struct flow *flow, const struct amrdma_locator *region)
{
	flow_add_open(flow);
	link_send(flow->link, 0);
}

/* Its region is none, so a module that let the length pass would only refuse the piece. */
static void oversize_piece(struct flow *flow, const struct amrdma_locator *region)
{
	flow_add_put(flow, &(struct amrdma_locator){ .length = PIECE_MAX + 1 }, NULL, 0);
	link_send(flow->link, 0);
}

/* All are in one frame, and the first cannot be answered without a round trip. */
static void exceed_pieces(struct flow *flow, const struct amrdma_locator *region)
{
	void *data = zeroed_pages(region->length);
	uint32_t rkey = conn_share(flow->link->conn, data, region->length)->rkey;

	for (int i = 0; i <= PIECES_MAX; i++)
		flow_add_put(flow, region, data, rkey);
	link_send(flow->link, 0);
}

/* First uses up the module's credits, so that it cannot return any of ours. */
static void exceed_credits(struct flow *flow, const struct amrdma_locator *region)
{
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct link *link = flow->link;

	link->silent = true;
	while (link->received - link->told < link->window) {
		while (link_credits(link) > 1)
			link_send(link, FRAME_PING);
		CHECK(link_step(link, deadline));
	}
	for (; link->sent - link->acked <= link->window; link->sent++)
		conn_send(link->conn, link_seal(link), FRAME_HEADER);
}

/* Either a function, or one frame that is right but for what is given here. */
static const struct offence {
	const char *name;
	void (*commit)(struct flow *flow, const struct amrdma_locator *region);
	struct message message;
	int seq, ack, size;	/* added to the frame's fields */
	int cut;		/* bytes left out of the SEND */
	bool resume;		/* tries RESUME even in a short run */
} offences[] = {
	{ "a truncated frame header", .cut = 8 },
	{ "a truncated frame", .message = { MSG_ACK }, .cut = 8, .resume = true },
	{ "a truncated message header", .message = { MSG_ACK }, .size = -8, .cut = 8 },
	{ "a truncated body", .message = { MSG_DATA, .size = 16, .arg = 16 }, .size = -8,
	  .cut = 8 },
	{ "a frame longer than it says", .message = { MSG_ACK },
	  .size = -(int)sizeof(struct message) },
	{ "a frame out of sequence", .seq = 1 },
	{ "an ack of frames never sent", .ack = 2 * WINDOW },
	{ "an unknown message type", .message = { 99 } },
	{ "oversized DATA", .message = { MSG_DATA, .size = DATA_MAX + 8, .arg = DATA_MAX + 8 } },
	{ "DATA at a wrong offset", .message = { MSG_DATA, .size = 16, .arg = 16, .value = 16 },
	  .resume = true },
	{ "an ACK of bytes never sent", .message = { MSG_ACK, .arg = FLOW_WINDOW, .value = 8 } },
	{ "a RESULT for bytes never sent", .message = { MSG_RESULT, .size = 24, .value = 8 } },
	{ "an unasked DONE", .message = { MSG_DONE } },
	{ "a reused flow ID", .commit = reuse_flow_id },
	{ "an oversized PIECE", .commit = oversize_piece },
	{ "a fifth unanswered PIECE", .commit = exceed_pieces },
	{ "a frame without a credit", .commit = exceed_credits, .resume = true },
};

static void send_spoiled(struct flow *flow, const struct offence *offence)
{
	struct message message = offence->message;
	struct link *link = flow->link;
	struct frame frame;
	size_t size;

	if (message.type) {
		struct run *run;

		message.flow = message.type == MSG_DONE ? 0 : flow->id;
		run = link_add(link, message);
		/* One run that the target would skip. */
		if (message.type == MSG_DATA)
			run->end = message.size;
	}
	frame = *link_seal(link);
	size = frame.size - offence->cut;
	frame.seq += offence->seq;
	frame.ack += offence->ack;
	frame.size += offence->size;
	conn_send(link->conn, &frame, size);
}

WIRE_TEST(a_broken_rule_ends_the_link)
{
	struct amrdma_locator region;
	int64_t failed = 0;

	region = expose(self->peer, PUT_SIZE, 0, ALL_RIGHTS);
	for (size_t i = 0; i < ARRAY_SIZE(offences); i++) {
		const struct offence *offence = &offences[i];
		struct link *link;
		struct flow flow;
		int64_t deadline;

		TH_LOG("%s", offence->name);
		link = open_both(&flow, &self->server);
		/* A link that was kept for healing, or ended for its silence, would outlast it. */
		deadline = now_ms() + self->timeout_ms;
		if (offence->commit)
			offence->commit(&flow, &region);
		else
			send_spoiled(&flow, offence);
		ASSERT_TRUE(conn_await_end(link->conn, deadline));
		server_await(&self->server, &self->server.tally.failed, ++failed);
		ASSERT_LT(now_ms(), deadline);
		link_break(link);
		if (offence->resume || !brief_run())
			ASSERT_EQ(ANSWER_UNKNOWN, link_resume(link));
		link_free(link);
		send_numbered(self->peer, 1, CALL_SIZE);
	}
	ASSERT_UNHARMED(0, failed);
}

/* The device reports these as it would a fault of the network. */
WIRE_TEST(a_fault_ends_only_the_connection)
{
	void *data = random_bytes(PUT_SIZE, 2);
	struct amrdma_locator region;
	struct frame *oversized;
	struct link *link;
	struct flow flow;

	region = expose(self->peer, PUT_SIZE, 0, ALL_RIGHTS);
	link = open_both(&flow, &self->server);

	oversized = zeroed_pages(SEND_MAX);
	*oversized = *link_seal(link);
	oversized->size = SEND_MAX;
	conn_send(link->conn, oversized, SEND_MAX);
	ASSERT_TRUE(conn_await_end(link->conn, now_ms() + self->timeout_ms / 2));
	link_break(link);
	ASSERT_EQ(0, link_resume(link));
	flow_send_numbered(&flow, 2, CALL_SIZE);

	flow_add_put(&flow, &region, data, ~conn_share(link->conn, data, PUT_SIZE)->rkey);
	link_send(link, 0);
	ASSERT_TRUE(conn_await_end(link->conn, now_ms() + self->timeout_ms / 2));
	link_break(link);
	ASSERT_EQ(hash_zeros(PUT_SIZE), remote_hash(self->peer, &region));
	ASSERT_EQ(0, link_resume(link));

	/* The unanswered piece is asked for again, this time with the right key. */
	ASSERT_EQ(0, flow_put(&flow, &region, data));
	ASSERT_EQ(hash_bytes(data, PUT_SIZE), remote_hash(self->peer, &region));
	close_both(&flow, &self->server);
	link_free(link);
	ASSERT_UNHARMED(flow.calls_sent, 0);
}

static int answer_to_hello(uint32_t magic, uint16_t version)
{
	struct conn *conn = conn_new(NULL);
	int answer;

	conn->request.magic = magic;
	conn->request.version = version;
	conn_dial(conn);
	answer = conn_await_answer(conn);
	conn_close(conn);
	return answer;
}

WIRE_TEST(a_bad_hello_or_greeting)
{
	const struct greeting greeting = greeting_new();
	struct conn *conn;

	ASSERT_EQ(ANSWER_VERSION, answer_to_hello(WIRE_MAGIC, WIRE_VERSION + 1));
	ASSERT_EQ(ANSWER_VERSION, answer_to_hello(WIRE_MAGIC + 1, WIRE_VERSION));

	conn = conn_open(NULL);
	conn_send(conn, &greeting, sizeof(greeting) - 8);
	/* Sooner than it would be dropped for bringing no greeting. */
	ASSERT_TRUE(conn_await_end(conn, conn->dialled_ms + self->timeout_ms * 2 / 5));
	conn_close(conn);
	ASSERT_UNHARMED(0, 0);
}

WIRE_TEST(silence)
{
	struct conn *mute[HALF_OPEN_MAX + 1];
	struct link *link;
	struct flow flow;
	int64_t deadline;

	set_timeout(THERE, SHORT_MS);
	link = link_open(NULL, NULL);
	link->silent = true;
	ASSERT_EQ(0, flow_open(&flow, link, self->server.port));
	deadline = now_ms() + SHORT_MS * 3 / 2 + LATE_MS;

	/* All at once, or the first would be dropped before the last was made. */
	for (int i = 0; i <= HALF_OPEN_MAX; i++)
		mute[i] = conn_new(NULL);
	for (int i = 0; i < HALF_OPEN_MAX; i++)
		conn_dial(mute[i]);
	for (int i = 0; i < HALF_OPEN_MAX; i++)
		ASSERT_EQ(0, conn_await_answer(mute[i]));
	/* Silent connections cannot keep a new one out: the oldest makes way. */
	conn_dial(mute[HALF_OPEN_MAX]);
	ASSERT_EQ(0, conn_await_answer(mute[HALF_OPEN_MAX]));
	ASSERT_TRUE(conn_await_end(mute[0], mute[0]->dialled_ms + SHORT_MS / 2));
	send_numbered(self->peer, CALLS, CALL_SIZE);
	ASSERT_DELIVERED(2 * CALLS);

	for (int i = 1; i <= HALF_OPEN_MAX; i++) {
		ASSERT_TRUE(conn_await_end(mute[i], mute[i]->accepted_ms + SHORT_MS + LATE_MS));
		ASSERT_GT(now_ms() - mute[i]->dialled_ms, SHORT_MS * 2 / 5);
	}
	for (int i = 0; i <= HALF_OPEN_MAX; i++)
		conn_close(mute[i]);
	/* Their places are free again. */
	conn_close(conn_open(NULL));

	ASSERT_TRUE(conn_await_end(link->conn, deadline));
	server_await(&self->server, &self->server.tally.failed, 1);
	ASSERT_LT(now_ms(), deadline);
	ASSERT_EQ(-ENOLINK, self->server.tally.error);
	link_free(link);
	ASSERT_UNHARMED(0, 1);
}

TEST_HARNESS_MAIN
