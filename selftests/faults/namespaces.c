// SPDX-License-Identifier: GPL-2.0
/*
 * Each network namespace is a node. Here a and b are joined by a veth pair, with rxe on each end.
 */
#include <fcntl.h>
#include <sched.h>

#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"

#define LARGE		(MIB + 5000)
#define A		"198.51.100.1"
#define B		"198.51.100.2"

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

/* What the test opens or starts from now on is in that namespace, or with NULL, in the host's. */
static void enter(const char *name)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), name ? "/run/netns/%s" : "/proc/1/ns/net", name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	CHECK(fd >= 0 && !setns(fd, CLONE_NEWNET) && !close(fd));
}

/* The veth pair, and so the devices, go only when a namespace has really been freed. */
static bool devices_go(void)
{
	return !shell(HERE,
		      "timeout %d sh -c 'while ls /sys/class/infiniband | grep -q rxe[ab]; %s'",
		      PATIENCE_MS / 1000, "do sleep 0.2; done");
}

FIXTURE(pair) {
	struct party me;
	struct server server;
	struct amrdma_peer *peer;
};

FIXTURE_SETUP(pair)
{
	NEED_GUESTS();
	/*
	 * ib_core holds an interface until it has removed its device's files from sysfs. On a busy
	 * host that outlasts the ten seconds after which the kernel reports a leaked reference.
	 */
	write_number("/proc/sys/net/core/netdev_unregister_timeout_secs", PATIENCE_MS / 1000);
	shell(HERE, "ip -all netns delete");
	ASSERT_TRUE(devices_go());
	ASSERT_EXITS(0, shell(HERE, "set -e; ip netns add a; ip netns add b; "
			      "ip link add va netns a mtu 9000 type veth peer vb netns b mtu 9000; "
			      "ip -n a address add " A "/24 dev va; "
			      "ip -n b address add " B "/24 dev vb; "
			      "for n in a b; do ip -n $n link set v$n up; ip -n $n link set lo up; "
			      "ip netns exec $n rdma link add rxe$n type rxe netdev v$n; done"));
}

FIXTURE_TEARDOWN(pair)
{
	shell(HERE, "ip -all netns delete");
}

#define PAIR_TEST(name)	TEST_F_TIMEOUT(pair, name, 2 * TIMEOUT_S)

#define START_IN_BOTH(options) do {					\
	enter("b");							\
	server_start(&self->server, HERE, options);			\
	enter("a");							\
	party_open(&self->me, options);					\
	self->peer = party_connect_to(&self->me, B, self->server.port);	\
} while (0)

PAIR_TEST(traffic_crosses_only_over_the_network)
{
	void *data = random_bytes(LARGE, 1);
	struct amrdma_locator region;
	struct amrdma_peer *peer;
	struct party host;

	party_open(&host, OPTIONS(.port = 7000));
	START_IN_BOTH(OPTIONS(.port = 7000));
	region = expose(self->peer, LARGE, 100, ALL_RIGHTS);
	ASSERT_EQ(0, amrdma_put(self->peer, &region, 0, data, LARGE, NULL));
	send_numbered(self->peer, 1000, 8);
	ASSERT_DELIVERED(1000);
	ASSERT_EQ(hash_bytes(data, LARGE), remote_hash(self->peer, &region));
	ASSERT_EQ(0, shell(HERE, "ip -s -j link show va | jq -e '.[0].stats64.tx.bytes > %lu'",
			   LARGE));

	ASSERT_EQ(-EHOSTUNREACH, amrdma_connect(self->me.ep, "node1:7000", NULL, &peer));
	ASSERT_EQ(-EHOSTUNREACH, amrdma_connect(self->me.ep, "node2:7000", NULL, &peer));
	ASSERT_EQ(-EADDRNOTAVAIL, amrdma_connect(self->me.ep, "node2:7000",
						 CONNECT_OPTIONS(.source = "node1"), &peer));
	/* The route that a has to this address is not the host's. */
	ASSERT_EQ(-EHOSTUNREACH, amrdma_connect(host.ep, B ":7000", NULL, &peer));
	ASSERT_EQ(0, amrdma_poll(host.ep, 0, 0));
	ASSERT_EQ(0, host.tally.arrived);

	ASSERT_STREQ("[[\"rxea\"],[7000],[\"192.0.2.2\",\"192.0.2.1\"]]",
		     stat_says(HERE,
			       "[[.links[].device], [.endpoints[].port], [.failures[].node]]"));
	enter("b");
	ASSERT_STREQ("[[\"" A "\"],[]]", stat_says(HERE, "[[.links[].node], .failures]"));
	enter(NULL);
	ASSERT_STREQ("[]", stat_says(HERE, "[.links[] | select(.device != \"rxe0\")]"));
}

/* Until rank 0 opens an endpoint, its namespace does not listen. */
PAIR_TEST(a_job_whose_first_rank_comes_last)
{
	ASSERT_EXITS(0, shell(HERE, "export AMRDMA_SIZE=2 AMRDMA_KEY=k AMRDMA_ROOT=" A ":7001; "
			      "AMRDMA_RANK=1 ip netns exec b %1$s & "
			      "until ip netns exec b amrdma stat | grep -q rejected; do :; done; "
			      "AMRDMA_RANK=0 ip netns exec a %1$s && wait $!",
			      built("examples/hello")));
}

PAIR_TEST(calls_outlive_the_last_endpoint_and_then_the_links_go)
{
	for (int64_t round = 1; round <= 2; round++) {
		if (round == 1) {
			START_IN_BOTH(NULL);
		} else {
			party_open(&self->me, NULL);
			self->peer = party_connect_to(&self->me, B, self->server.port);
		}
		send_numbered(self->peer, 1000, 8);
		ASSERT_EQ(0, amrdma_close(self->me.ep));
		server_await(&self->server, &self->server.tally.closed, round);
		ASSERT_EQ(1000 * round, self->server.tally.calls);
		ASSERT_TRUE(await_stat(HERE, ".links == []"));
	}
	enter("b");
	ASSERT_STREQ("[]", stat_says(HERE, ".failures"));
}

static void delete_under_traffic(struct __test_metadata *_metadata, FIXTURE_DATA(pair) * self,
				 bool unplugged)
{
	struct amrdma_buffer *buffer;
	struct amrdma_locator region;

	START_IN_BOTH(NULL);
	region = expose(self->peer, LARGE, 0, ALL_RIGHTS);
	buffer = random_buffer(self->me.ep, LARGE, 1);
	for (int i = 0; i < 20; i++) {
		CHECK_OK(amrdma_put_buffer(self->peer, &region, 0, buffer, 0, LARGE, NULL));
		CHECK_OK(amrdma_get_buffer(self->peer, &region, 0, buffer, 0, LARGE, NULL));
	}
	ASSERT_EQ(0, shell(HERE, "ip netns delete b"));
	if (unplugged)
		ASSERT_EQ(0, shell(HERE, "tc qdisc add dev va root netem loss 100%%"));
	process_send_signal(&self->server.process, SIGKILL);
	party_await(&self->me, &self->me.tally.failed, 1);
	ASSERT_TRUE(devices_go());
	ASSERT_TRUE(await_stat(HERE, ".links == []"));
}

PAIR_TEST(a_namespace_is_deleted_under_traffic)
{
	delete_under_traffic(_metadata, self, false);
}

PAIR_TEST(a_namespace_is_deleted_during_an_outage)
{
	delete_under_traffic(_metadata, self, true);
}

PAIR_TEST(root_has_quotas_in_a_container)
{
	struct amrdma_endpoint *ep;

	set_parameter(HERE, "user_endpoints", "1");
	party_open(&self->me, NULL);
	party_open(&self->me, NULL);
	enter("a");
	party_open(&self->me, NULL);
	EXPECT_EQ(-ENFILE, amrdma_open(NULL, &ep));
	enter("b");
	EXPECT_EQ(0, amrdma_open(NULL, &ep));
	set_parameter(HERE, "user_endpoints", "4096");
}

PAIR_TEST(the_module_is_unloaded_while_namespaces_are_served)
{
	START_IN_BOTH(NULL);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	ASSERT_EQ(0, server_close(&self->server));
	reload(HERE, "");
	enter(NULL);
	ASSERT_EQ(0, shell(HERE, "ip netns delete a"));
	ASSERT_TRUE(devices_go());
}

TEST_HARNESS_MAIN
