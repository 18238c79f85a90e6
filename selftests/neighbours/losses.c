// SPDX-License-Identifier: GPL-2.0
/*
 * A node that loses thousands of others at once goes on serving the rest. One process on THERE
 * plays all those nodes, each with an identity and a connection of its own.
 */
#include <arpa/inet.h>
#include <sys/resource.h>

#include "../faults/peer/greeting.h"
#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"
#include "scene/cast.h"

/* What one workqueue runs at a time by default. */
#define FEW_DIALS	256
#define NODES		(short_run() ? 320 : 2048)
#define PER_ADDRESS	64
#define FIRST_HOST	128
#define PLAYED		"192.0.2.1[0-9][0-9]:"
#define ACCEPTED	"src-addr 192.0.2.1:337 dst-addr " PLAYED
#define NOBODY		"02:00:00:00:00:99"
#define EACH_ADDRESS	"for host in $(seq %d %d); do echo %s; done | ip -force -batch -"
/* The played nodes reply to no ping, so their lanes must outlast the making of them all. */
#define TIMEOUT_MS	3600000
/* A dial to a lost node then sleeps until rdma_cm gives up, which takes longer than this. */
#define DIAL_MS		60000

static struct sockaddr_in host_address(int host)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	address.sin_addr.s_addr = htonl(ntohl(inet_addr("192.0.2.0")) + host);
	return address;
}

static void play_nodes(void)
{
	const struct rlimit files = { 10000, 10000 };
	int64_t count = role_hear();

	CHECK(!setrlimit(RLIMIT_NOFILE, &files));
	for (int i = 0; i < count; i++) {
		struct sockaddr_in source = host_address(FIRST_HOST + i / PER_ADDRESS);
		struct conn *conn = conn_new_between(&source, host_address(1));
		struct greeting ours = greeting_new();

		/* Or each lane would take a whole window of memory. */
		conn->request.features = FEATURE_WINDOW;
		conn_dial(conn);
		CHECK(!conn_await_answer(conn));
		CHECK(!greet(conn, &ours, NULL).answer);
		role_tell(i);
	}
	role_hear();
}

ROLE(play_nodes);

static int ip_on_addresses(int node, const char *ip_command)
{
	return shell(node, EACH_ADDRESS, FIRST_HOST, FIRST_HOST + NODES / PER_ADDRESS - 1,
		     ip_command);
}

static int count_ids(int node, const char *pattern)
{
	CHECK(!shell(node, "rdma resource show cm_id | awk '/%s/ { n++ } END { print n + 0 }'",
		     pattern));
	return (int)strtol(shell_output, NULL, 10);
}

/*
 * Returns the count of dials once the lanes that will break have started theirs, and else 0.
 * A disconnect is a datagram that a dead process does not send again, so a busy node misses some.
 */
static int all_dials(void)
{
	int dials, unaware;

	if (count_ids(THERE, "src-addr " PLAYED))
		return 0;
	unaware = count_ids(HERE, ACCEPTED);
	dials = count_ids(HERE, "dst-addr " PLAYED "337");
	return dials > FEW_DIALS && dials > (NODES - unaware) * 9 / 10 ? dials : 0;
}

/* The nodes' disconnects can still arrive, but nothing reaches those nodes again. */
static void lose_nodes(struct process *nodes)
{
	CHECK(!ip_on_addresses(HERE, "neighbour replace 192.0.2.$host dev eth0 lladdr " NOBODY));
	process_send_signal(nodes, SIGKILL);
}

/* Not in the fixture, which the teardown in the parent makes every fork share. */
static struct cast cast;

/* The module cannot be unloaded while an endpoint is open on HERE. */
static void endpoints_close(void)
{
	struct amrdma_endpoint *innocent = cast.innocent.ep;

	if (!innocent)
		return;
	cast.innocent.ep = NULL;
	CHECK_OK(amrdma_close(innocent));
	CHECK_OK(server_close(&cast.servers[HERE]));
}

FIXTURE(losses) {
	int64_t worst_ms;
};

FIXTURE_VARIANT(losses) {
	const char *preemption;
};

FIXTURE_VARIANT_ADD(losses, voluntary) { "voluntary" };
FIXTURE_VARIANT_ADD(losses, full) { "full" };

FIXTURE_SETUP(losses)
{
	NEED_GUESTS();
	/* An earlier test's empty lanes would outlast this one, whose ticks are far apart. */
	start_afresh("");
	cast_open(&cast, variant->preemption);
	load_breaker(HERE);
	for (int node = HERE; node <= THERE; node++)
		set_timeout(node, TIMEOUT_MS);
	ASSERT_EQ(0, ip_on_addresses(THERE, "address replace 192.0.2.$host/24 dev eth0"));
}

/* In the parent, so that it follows a CHECK() that failed. A failed ASSERT runs it in the child. */
FIXTURE_TEARDOWN_PARENT(losses)
{
	if (!nodes_are_disposable())
		return;
	cast_close();
	endpoints_close();
	/* After a failure, the lost nodes' lanes would all dial THERE's own module. */
	reload(HERE, "");
	ip_on_addresses(HERE, "neighbour delete 192.0.2.$host dev eth0");
	ip_on_addresses(THERE, "address delete 192.0.2.$host/24 dev eth0");
	set_timeout(THERE, NODE_TIMEOUT_MS);
}

TEST_F_TIMEOUT(losses, a_lane_heals_while_thousands_of_nodes_are_lost, 3 * TIMEOUT_S)
{
	struct process nodes;
	int64_t start;
	int dials = 0;

	process_start(&nodes, THERE, "play_nodes");
	process_tell(&nodes, NODES);
	for (int i = 0; i < NODES; i++)
		ASSERT_EQ(i, process_hear(&nodes));
	ASSERT_EQ(NODES + 1, count_qps(HERE));
	ASSERT_EQ(NODES, count_ids(THERE, "src-addr " PLAYED));
	ASSERT_EQ(NODES, count_ids(HERE, ACCEPTED));

	/* While their lanes break, while their dials start, and once when all of those sleep. */
	lose_nodes(&nodes);
	start = now_ms();
	while (!dials) {
		int64_t healing;

		ASSERT_LT(now_ms(), start + PATIENCE_MS);
		dials = all_dials();
		write_text(BREAKER "after", "1");
		healing = innocent_worst_ms(&cast);
		ASSERT_GT(DIAL_MS / 2, healing);
		ASSERT_GE(0, read_number(BREAKER "after", ""));
		if (healing > self->worst_ms)
			self->worst_ms = healing;
	}
	TH_LOG("%d lost nodes were being dialled; the longest healing took %lld ms", dials,
	       (long long)self->worst_ms);

	/* Unloading cuts the dials short. */
	endpoints_close();
	start = now_ms();
	reload(HERE, "");
	ASSERT_GT(DIAL_MS / 2, now_ms() - start);
}

TEST_HARNESS_MAIN
