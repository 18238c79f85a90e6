// SPDX-License-Identifier: GPL-2.0
/* A link's lanes follow its endpoints, and share nothing. It needs guests with 8 CPUs. */
#include <pthread.h>
#include <sys/prctl.h>

#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"

#define LANES		4
#define PER_LANE	4
#define SENDERS		(LANES * PER_LANE)
#define BREAKS		(short_run() ? 3 : 20)
#define CALLS		20

/* The module's locks that belong to no one lane, flow or endpoint, as lock_stat names them. */
#define SHARED_LOCKS	"routes_lock|spreads_lock|users_lock|half_open_lock|ports.xa_lock|" \
			"lanes.xa_lock|amrdma_lanes_wait.lock|amrdma_stop_wait.lock"
#define OWN_LOCKS	"&lane->|&flow->lock|&qp->wc_lock|&submit->lock|&ring->lock|" \
			"&rings->event_lock|&port->sources.lock|&waker->wait|&ep->lock"

static struct sender {
	struct party party;
	struct server server;
	struct amrdma_peer *peer;
	struct amrdma_peer *self;	/* a same-node flow */
	pthread_t thread;
} senders[SENDERS];

static int64_t rounds;

#define NEED_WIDE_GUESTS() do {					\
	NEED_GUESTS();						\
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2 * LANES)		\
		SKIP(return, "needs %d CPUs", 2 * LANES);	\
} while (0)

/* So many emulated CPUs can keep each other waiting for long. */
static void start_patiently(const char *parameters)
{
	start_afresh(parameters);
	for (int node = HERE; node <= THERE; node++)
		set_timeout(node, 4 * NODE_TIMEOUT_MS);
}

static void *send_round(void *arg)
{
	struct sender *sender = arg;

	send_numbered(sender->peer, CALLS, 2000);
	send_numbered(sender->self, CALLS, 2000);
	CHECK_OK(amrdma_sync(sender->peer, PATIENCE_MS));
	CHECK_OK(amrdma_sync(sender->self, PATIENCE_MS));
	return NULL;
}

static void all_send(void)
{
	for (int i = 0; i < SENDERS; i++)
		CHECK(!pthread_create(&senders[i].thread, NULL, send_round, &senders[i]));
	for (int i = 0; i < SENDERS; i++)
		CHECK(!pthread_join(senders[i].thread, NULL));
	rounds++;
}

static void sender_open(struct sender *sender)
{
	server_start(&sender->server, THERE, NULL);
	party_open(&sender->party, NULL);
	sender->peer = server_connect(&sender->server, &sender->party);
	sender->self = party_connect(&sender->party, HERE, amrdma_port(sender->party.ep));
}

/* A line of lock_stat starts with a class. Its ninth field counts acquisitions. */
static void assert_no_lock_is_shared(struct __test_metadata *_metadata)
{
	/*
	 * Handshakes do take shared locks, and an inquiry can outlast the break that caused it.
	 * After a round every lane runs, so no more of them start.
	 */
	all_send();
	ASSERT_EQ(LANES, await_connections(THERE, LANES));
	ASSERT_EQ(LANES, await_connections(HERE, LANES));

	write_text("/proc/lock_stat", "0");
	write_text("/proc/sys/kernel/lock_stat", "1");
	for (int i = 0; i < 5; i++)
		all_send();
	write_text("/proc/sys/kernel/lock_stat", "0");

	/* The control: the statistics have seen this traffic. */
	ASSERT_EXITS(0, shell(HERE, "awk '$1 == \"&lane->lock:\" && $9' /proc/lock_stat | grep ."));
	ASSERT_EXITS(1, shell(HERE, "awk '$9 && $1 ~ /^(%s):/' /proc/lock_stat | grep .",
			      SHARED_LOCKS));
	/* Nor has the module's code waited for a lock that this test does not know. */
	ASSERT_EXITS(1, shell(HERE, "awk '/\\[amrdma\\]$/ && $1 !~ /^(%s)/' %s | grep .", OWN_LOCKS,
			      "/proc/lock_stat"));
}

TEST_F_TIMEOUT(once, lanes_open_with_endpoints_and_close_once_empty, 4 * TIMEOUT_S)
{
	NEED_WIDE_GUESTS();
	load_breaker(HERE);
	start_patiently("");

	for (int lanes = 1; lanes <= LANES; lanes++) {
		for (int i = 0; i < PER_LANE; i++)
			sender_open(&senders[(lanes - 1) * PER_LANE + i]);
		ASSERT_EQ(lanes, await_qps(HERE, lanes));
		ASSERT_EQ(lanes, await_qps(THERE, lanes));
	}
	for (int i = 0; i < BREAKS; i++) {
		write_number(i % 2 ? BREAKER "before" : BREAKER "after", 1 + i % SENDERS);
		all_send();
		ASSERT_GE(0, read_number(i % 2 ? BREAKER "before" : BREAKER "after", ""));
	}
	/* Only the debug kernel has lock statistics. */
	if (slow_kernel())
		assert_no_lock_is_shared(_metadata);

	for (int i = SENDERS - 1; i >= 0; i--) {
		ASSERT_EQ(rounds * CALLS, server_tally(&senders[i].server)->calls);
		ASSERT_EQ(rounds * CALLS, senders[i].party.tally.calls);
		ASSERT_EQ(0, senders[i].server.tally.wrong + senders[i].party.tally.wrong);
		ASSERT_EQ(0, amrdma_close(senders[i].party.ep));
		/* The first lane stays for the next process. */
		if (i % PER_LANE == 0)
			ASSERT_EQ(i / PER_LANE ?: 1, await_qps(THERE, i / PER_LANE ?: 1));
	}
	ASSERT_EQ(1, await_qps(HERE, 1));
}

static void connect_endpoints(struct server *server, int count)
{
	for (int i = 0; i < count; i++) {
		struct party *party = &senders[i].party;

		party_open(party, NULL);
		CHECK_OK(amrdma_sync(server_connect(server, party), PATIENCE_MS));
	}
}

/* Returns once a process of a plain user's has flows from enough endpoints for three lanes. */
static int user_start(struct server *server)
{
	int done[2], pid;
	char byte = 0;

	CHECK(!pipe(done));
	pid = CHECK_OK(fork());
	if (!pid) {
		CHECK(!setuid(2001) && !prctl(PR_SET_PDEATHSIG, SIGKILL));
		connect_endpoints(server, 3 * PER_LANE);
		CHECK(write(done[1], &byte, 1) == 1);
		pause();
	}
	close(done[1]);
	CHECK(read(done[0], &byte, 1) == 1);
	return pid;
}

ONCE_TEST(a_user_adds_lanes_up_to_its_quota)
{
	struct server server;

	NEED_WIDE_GUESTS();
	start_patiently("user_lanes=1");
	server_start(&server, THERE, NULL);

	/* A lane that has closed counts no more. */
	for (int round = 0; round < 2; round++) {
		int pid = user_start(&server);

		ASSERT_EQ(2, await_qps(HERE, 2));
		ASSERT_EQ(0, kill(pid, SIGKILL));
		exit_status(pid);
		ASSERT_EQ(1, await_qps(HERE, 1));
	}
	/* Another user is not held to that one's quota. */
	user_start(&server);
	connect_endpoints(&server, 1);
	ASSERT_EQ(3, await_qps(HERE, 3));
	set_parameter(HERE, "user_lanes", "2048");
}

/* With room for two links the table is full, and with room for three it is not. */
ONCE_TEST(added_lanes_get_half_of_max_links)
{
	static const struct {
		int node;
		const char *max_links;
	} limits[] = { { THERE, "3" }, { THERE, "2" }, { HERE, "3" } };
	struct server server;

	NEED_WIDE_GUESTS();
	start_patiently("");
	server_start(&server, THERE, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		set_parameter(limits[i].node, "max_links", limits[i].max_links);
		connect_endpoints(&server, 3 * PER_LANE);
		EXPECT_EQ(2, await_qps(THERE, 2));
		set_parameter(limits[i].node, "max_links", "8192");
		for (int j = 0; j < 3 * PER_LANE; j++)
			ASSERT_EQ(0, amrdma_close(senders[j].party.ep));
		ASSERT_EQ(1, await_qps(THERE, 1));
	}
}

TEST_HARNESS_MAIN
