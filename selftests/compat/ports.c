// SPDX-License-Identifier: GPL-2.0
/*
 * Two nodes with two ports each, where one has a module that knows nothing of paths. ./group.sh
 * runs this with that module on each side in turn. Between today's modules, every test fails.
 */
#include "../faults/ports/fixture.h"

static void ports_add(void)
{
	port_add(HERE, THERE, 1);
	port_add(HERE, THERE, 2);
	ports_share_host();
	/* Release 0.1 fails a dial if rdma_cm misses the answer to its ARP request. */
	for (int port = 1; port <= 2; port++)
		CHECK(!shell(HERE, "i=p%d; ip neighbour replace " SHARED_HOST " dev $i "
			     "lladdr $(on node2 cat /sys/class/net/$i/address)", port));
}

PORTS_TEST(flows_are_not_spread)
{
	ports_add();
	ASSERT_EQ(CLIENTS * CALLS_EACH, clients_call(&self->server, "10.1.0.2"));
	for (int node = HERE; node <= THERE; node++)
		ASSERT_STREQ("[\"rxe1\"]", stat_says(node, "[.links[].device] | unique"));
}

PORTS_TEST(a_link_does_not_move_to_another_port)
{
	ports_add();
	START_AT(SHARED_HOST);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
	set_timeout(HERE, slow_kernel() ? 20000 : 4000);
	ASSERT_EQ(0, shell(HERE, "ip link set p1 down"));
	party_await(&self->me, &self->me.tally.failed, 1);
	ASSERT_EQ(-ENOLINK, self->me.tally.error);

	/* The other port was a way all along. */
	set_timeout(HERE, slow_kernel() ? 40000 : NODE_TIMEOUT_MS);
	self->peer = party_connect_to(&self->me, SHARED_HOST, self->server.port);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(10);
	ASSERT_STREQ("[\"rxe2\"]", stat_says(HERE, BUSY_DEVICES));
}

/* Only for today's module on this node, since an old one keeps no failures. */
PORTS_TEST(a_link_waits_for_its_own_port)
{
	ports_add();
	set_timeout(HERE, slow_kernel() ? 60000 : 20000);
	set_timeout(THERE, 120000);
	START_AT(SHARED_HOST);
	load_breaker(HERE);
	ASSERT_EQ(0, shell(HERE, CUT, "p1"));
	write_number(BREAKER "after", 1);
	send_numbered(self->peer, CALLS_EACH, 1000);
	amrdma_flush(self->peer);
	/* The second dial is the first that could take another path. */
	ASSERT_TRUE(await_stat(HERE,
			       "[.failures[] | select(.failed == \"dial\") | .times] | add > 1"));
	ASSERT_EQ(0, shell(HERE, UNCUT, "p1"));
	ASSERT_DELIVERED(CALLS_EACH);
	ASSERT_STREQ("[\"rxe1\"]", stat_says(HERE, "[.links[], .failures[] | .device] | unique"));
}

TEST_HARNESS_MAIN
