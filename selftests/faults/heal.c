// SPDX-License-Identifier: GPL-2.0
/* Promise 8: a broken link resumes, and one that cannot fails its flows. */
#include <linux/amrdma.h>
#include <sys/ioctl.h>

#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"

/* More than two pieces, and not a whole number of pages. */
#define LARGE		(MIB + 5000)
/* Parts for more than one frame. */
#define PARTS		40000
#define SHORT_TIMEOUT	3000
#define LONG_TIMEOUT	40000

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

static const char *const moments[] = { "before", "after" };

static void arm(int node, const char *moment, int post)
{
	CHECK(!shell(node, "echo %d >%s%s", post, BREAKER, moment));
}

static bool has_broken(int node, const char *moment)
{
	return !shell(node, "[ $(cat %s%s) = 0 ]", BREAKER, moment);
}

/* Of all this node's links. A breaker that broke nothing would pass every other check. */
static uint64_t reconnects(const struct party *party)
{
	struct amrdma_cmd_stat_link link = { .size = sizeof(link) };
	uint64_t count = 0;

	for (; !ioctl(amrdma_fd(party->ep), AMRDMA_CMD_STAT_LINK, &link); link.link++)
		count += link.out_reconnects;
	return count;
}

static uint64_t reconnects_at_start;

#define ASSERT_HEALED(times) ASSERT_GE(reconnects(&self->me), reconnects_at_start + (times))

#define START_WITH_BREAKERS() do {						\
	NEED_GUESTS();								\
	load_breaker(HERE);							\
	load_breaker(THERE);							\
	START(THERE, NULL, NULL);						\
	reconnects_at_start = reconnects(&self->me);				\
} while (0)

ONCE_TEST(a_break_between_a_fetch_add_and_its_reply)
{
	struct amrdma_locator word;
	uint64_t old, count = 0;

	START_WITH_BREAKERS();
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	for (int node = HERE; node <= THERE; node++) {
		for (size_t i = 0; i < ARRAY_SIZE(moments); i++) {
			arm(node, moments[i], 1);
			ASSERT_EQ(0, amrdma_fetch_add(self->peer, &word, 0, 1, &old, NULL));
			ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
			ASSERT_TRUE(has_broken(node, moments[i]));
			ASSERT_EQ(count++, old);
		}
	}
	ASSERT_EQ(hash_bytes(&count, 8), remote_hash(self->peer, &word));
	/* A break after one post may be mended together with that before the next. */
	ASSERT_HEALED(2);
}

/* Only siw has such a moment: on any other device this is a plain dial and a plain break. */
ONCE_TEST(every_greeting_comes_during_the_accept)
{
	const int accepts = 1000;
	int err;

	NEED_GUESTS();
	load_breaker(HERE);
	load_breaker(THERE);
	start_afresh("");
	server_start(&self->server, THERE, NULL);
	party_open(&self->me, NULL);
	arm(THERE, "slow_accepts", over_siw() ? accepts : 0);
	err = amrdma_connect(self->me.ep, node_address(THERE, self->server.port), NULL,
			     &self->peer);
	if (!err) {
		arm(HERE, "before", 1);
		send_numbered(self->peer, 1, 8);
		err = amrdma_sync(self->peer, PATIENCE_MS);
	}
	/* Before any assertion, so that later tests find accepts as they were. */
	CHECK(!shell(THERE, "cd " BREAKER " && cat slow_accepts && echo 0 >slow_accepts"));
	ASSERT_EQ(0, err);
	/* At least the link's first connection, and the one that healed it. */
	ASSERT_LE(strtol(shell_output, NULL, 10), over_siw() ? accepts - 2 : 0);
	ASSERT_HEALED(1);
	ASSERT_DELIVERED(1);
}

/* The target posts a READ, a DONE, and the signal's DONE; the caller, two PIECEs. */
ONCE_TEST(a_break_at_each_step_of_a_put_with_a_signal)
{
	struct amrdma_locator to, word;
	const size_t size = BY_RDMA;
	uint64_t count = 0;

	START_WITH_BREAKERS();
	to = expose(self->peer, size, 100, ALL_RIGHTS);
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	for (int step = 0; step < 10; step++) {
		int node = step < 6 ? THERE : HERE, post = step % 6 / 2 + 1;
		void *data = random_bytes(size, step);

		arm(node, moments[step % 2], post);
		ASSERT_EQ(0, amrdma_put(self->peer, &to, 0, data, size,
					MEMORY_OPTIONS(.signal = &word)));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_TRUE(has_broken(node, moments[step % 2]));
		ASSERT_EQ(hash_bytes(data, size), remote_hash(self->peer, &to));
		count++;
		ASSERT_EQ(hash_bytes(&count, 8), remote_hash(self->peer, &word));
		ASSERT_HEALED(count);
	}
}

/* The put's second frame, and the second of the get's results. */
ONCE_TEST(a_break_between_the_parts_of_a_put_and_a_get)
{
	struct amrdma_locator region;

	START_WITH_BREAKERS();
	region = expose(self->peer, PARTS, 100, ALL_RIGHTS);
	for (size_t i = 0; i < ARRAY_SIZE(moments); i++) {
		void *data = random_bytes(PARTS, i), *back = zeroed_pages(PARTS);

		arm(HERE, moments[i], 2);
		ASSERT_EQ(0, amrdma_put(self->peer, &region, 0, data, PARTS, NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_TRUE(has_broken(HERE, moments[i]));
		ASSERT_EQ(hash_bytes(data, PARTS), remote_hash(self->peer, &region));

		arm(THERE, moments[i], 2);
		ASSERT_EQ(0, amrdma_get(self->peer, &region, 0, back, PARTS, NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_TRUE(has_broken(THERE, moments[i]));
		ASSERT_EQ(0, memcmp(data, back, PARTS));
	}
	ASSERT_HEALED(2);
}

ONCE_TEST(a_break_in_the_middle_of_a_large_put_and_get)
{
	struct amrdma_locator region;

	START_WITH_BREAKERS();
	region = expose(self->peer, LARGE, 100, ALL_RIGHTS);
	for (int post = 2; post <= (brief_run() ? 2 : 4); post++) {
		void *data = random_bytes(LARGE, post), *back = zeroed_pages(LARGE);

		arm(THERE, "after", post);
		ASSERT_EQ(0, amrdma_put(self->peer, &region, 0, data, LARGE, NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_TRUE(has_broken(THERE, "after"));
		ASSERT_EQ(hash_bytes(data, LARGE), remote_hash(self->peer, &region));

		arm(THERE, "after", post);
		ASSERT_EQ(0, amrdma_get(self->peer, &region, 0, back, LARGE, NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_TRUE(has_broken(THERE, "after"));
		ASSERT_EQ(0, memcmp(data, back, LARGE));
	}
	ASSERT_HEALED(1);
}

/* A debug kernel on a busy host takes seconds for each dial, and to move a cable. */
static void allow_for_slow_dials(int node)
{
	set_timeout(node, slow_kernel() ? LONG_TIMEOUT : NODE_TIMEOUT_MS);
}

static void start_outage(void)
{
	CHECK(!shell(HERE, "cable 6 >/dev/null 2>&1 & %s",
		     "until grep -q 0 /sys/class/net/eth0/carrier; do :; done"));
}

/* With full windows both ways. Whether the connection outlasts it is up to the device. */
ONCE_TEST(an_outage_shorter_than_the_timeout)
{
	const struct flood flood = { 1500, 1000 };

	NEED_GUESTS();
	allow_for_slow_dials(HERE);
	allow_for_slow_dials(THERE);
	START(THERE, NULL, NULL);
	ASSERT_EQ(0, amrdma_call(self->peer, FLOOD, &flood, sizeof(flood)));
	party_await(&self->me, &self->me.tally.calls, 1);
	start_outage();
	send_numbered(self->peer, flood.count, flood.size);
	ASSERT_DELIVERED(flood.count);
	party_await(&self->me, &self->me.tally.calls, (int64_t)flood.count);
	ASSERT_EQ(0, self->me.tally.wrong + self->me.tally.errors);
	ASSERT_EQ(1, await_qps(HERE, 1));
	set_timeout(HERE, NODE_TIMEOUT_MS);
	set_timeout(THERE, NODE_TIMEOUT_MS);
}

/* So the link must dial, and its first dials go unanswered. */
ONCE_TEST(a_break_during_an_outage)
{
	struct amrdma_locator word;
	uint64_t old = 1, sum = 5;

	START_WITH_BREAKERS();
	set_timeout(HERE, LONG_TIMEOUT);
	set_timeout(THERE, LONG_TIMEOUT);
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	start_outage();
	write_number(BREAKER "after", 1);
	ASSERT_EQ(0, amrdma_fetch_add(self->peer, &word, 0, sum, &old, NULL));
	send_numbered(self->peer, 100, 1000);
	ASSERT_DELIVERED(100);
	ASSERT_TRUE(has_broken(HERE, "after"));
	ASSERT_EQ(0, old);
	ASSERT_EQ(hash_bytes(&sum, 8), remote_hash(self->peer, &word));
	ASSERT_HEALED(1);
	set_timeout(HERE, NODE_TIMEOUT_MS);
	set_timeout(THERE, NODE_TIMEOUT_MS);
}

ONCE_TEST(an_outage_longer_than_the_timeout)
{
	int64_t ran;

	NEED_GUESTS();
	START(THERE, NULL, NULL);
	send_numbered(self->peer, 7, 8);
	server_await(&self->server, &self->server.tally.calls, 7);
	set_timeout(HERE, SHORT_TIMEOUT);
	ASSERT_EQ(0, shell(HERE, IMPAIR "loss 100%%"));
	/* These leave only if a keepalive has not broken the link yet. */
	send_numbered(self->peer, 3, 8);
	party_await(&self->me, &self->me.tally.failed, 1);
	allow_for_slow_dials(HERE);
	ASSERT_EQ(0, shell(HERE, IMPAIR));
	ASSERT_EQ(-ENOLINK, self->me.tally.error);
	ASSERT_LE(7, self->me.tally.unknown);
	ASSERT_EQ(10, self->me.tally.unknown + self->me.tally.not_run);

	/* The other side has not given up yet, and must not resume what this side did. */
	self->peer = server_connect(&self->server, &self->me);
	set_timeout(HERE, NODE_TIMEOUT_MS);
	server_await(&self->server, &self->server.tally.failed, 1);
	/* Under siw, TCP may yet deliver what it was given. */
	ran = self->server.tally.calls;
	ASSERT_LE(ran, over_siw() ? self->me.tally.unknown : 7);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(ran + 5);
}

/* The new incarnation comes up behind a dead network, so the old one says no word. */
ONCE_TEST(a_node_comes_back_as_a_new_incarnation)
{
	int64_t start;
	int err;

	NEED_GUESTS();
	/* So that only the answer of the new incarnation can end the old flow in time. */
	set_timeout(HERE, 60000);
	for (int dialler = HERE; dialler <= THERE; dialler++) {
		if (dialler == THERE) {
			reload(THERE, "");
			ASSERT_EQ(1, shell(THERE, "amrdma ping node1:1"));
			ASSERT_SAYS(shell_output, "no endpoint is open");
		}
		START(THERE, NULL, NULL);
		/* A reboot would also forget what siw has left with TCP. */
		ASSERT_EQ(0, shell(THERE, IMPAIR "loss 100%%; %s; %s; %s",
				   "kill -9 $(pidof heal); " UNLOAD,
				   "ss -Kt '( sport = :337 or dport = :337 )'",
				   LOAD " && " IMPAIR));
		/* A keepalive or TCP may have brought the news already. */
		err = try_numbered(self->peer, 8, NULL);
		ASSERT_TRUE(!err || err == -ENOLINK);
		start = now_ms();
		party_await(&self->me, &self->me.tally.failed, 1);
		ASSERT_LT(now_ms() - start, 60000);
		ASSERT_EQ(-ENOLINK, self->me.tally.error);

		server_start(&self->server, THERE, NULL);
		self->peer = server_connect(&self->server, &self->me);
		send_numbered(self->peer, 5, 8);
		ASSERT_DELIVERED(5);
		ASSERT_EQ(0, server_close(&self->server));
		ASSERT_EQ(0, amrdma_close(self->me.ep));
	}
	set_timeout(HERE, NODE_TIMEOUT_MS);
}

ONCE_TEST(only_a_link_without_flows_closes)
{
	int64_t rounds = brief_run() ? 4 : 20;

	NEED_GUESTS();
	START(THERE, NULL, NULL);
	set_parameter(HERE, "idle_ms", "100");
	ASSERT_EQ(-ETIMEDOUT, amrdma_wait(self->me.ep, 2000));
	/* Connects land on either side of the look at which the link leaves. */
	for (int64_t i = 1; i <= rounds; i++) {
		send_numbered(self->peer, 5, 8);
		ASSERT_DELIVERED(5 * i);
		ASSERT_EQ(0, amrdma_disconnect(self->peer));
		usleep(100000 + mix(i) % 700000);
		self->peer = server_connect(&self->server, &self->me);
	}
	ASSERT_EQ(0, amrdma_disconnect(self->peer));
	ASSERT_EQ(0, await_qps(HERE, 0));
	ASSERT_EQ(0, await_qps(THERE, 0));
	set_parameter(HERE, "idle_ms", "300000");
	ASSERT_EQ(0, self->me.tally.errors + server_tally(&self->server)->errors);
}

/* Neither process lends a hand: one is stopped, and the other sits in the shell's command. */
ONCE_TEST(the_device_is_removed_under_traffic_and_added_back)
{
	struct amrdma_buffer *buffer;
	struct amrdma_locator region;
	int64_t start, took;

	NEED_GUESTS();
	for (int node = HERE; node <= THERE; node++) {
		START(THERE, NULL, NULL);
		region = expose(self->peer, LARGE, 0, ALL_RIGHTS);
		buffer = random_buffer(self->me.ep, LARGE, 1);
		process_signal(&self->server.process, SIGSTOP);
		for (int i = 0; i < 50; i++) {
			CHECK_OK(amrdma_put_buffer(self->peer, &region, 0, buffer, 0, LARGE, NULL));
			CHECK_OK(amrdma_get_buffer(self->peer, &region, 0, buffer, 0, LARGE, NULL));
		}
		start = now_ms();
		ASSERT_EQ(0, shell(node, REMOVE_DEVICE));
		took = now_ms() - start;
		ASSERT_EQ(0, shell(node, ADD_DEVICE));
		TH_LOG("removed in %ld ms", (long)took);
		/* Under KASAN, the transfers leave the command little of a CPU. */
		ASSERT_LT(took, slow_kernel() ? 5 * MARGIN_MS : MARGIN_MS);
		ASSERT_EQ(-ENOLINK, amrdma_sync(self->peer, PATIENCE_MS));

		process_signal(&self->server.process, SIGCONT);
		self->peer = server_connect(&self->server, &self->me);
		send_numbered(self->peer, 5, 8);
		ASSERT_DELIVERED(5);
	}
}

TEST_HARNESS_MAIN
