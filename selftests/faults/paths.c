// SPDX-License-Identifier: GPL-2.0
/* Several ports: spreading lanes over them, healing across them, and odd networks. */
#include "ports/fixture.h"

#define LARGE		(MIB + 5000)

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

#define START_WITH_TWO_PORTS() do {						\
	port_add(HERE, THERE, 1);						\
	port_add(HERE, THERE, 2);						\
	START_AT("10.1.0.2");							\
} while (0)

PORTS_TEST(endpoints_take_the_ports_in_turn)
{
	port_add(HERE, THERE, 1);
	port_add(HERE, THERE, 2);
	ASSERT_EQ(CLIENTS * CALLS_EACH, clients_call(&self->server, "10.1.0.2"));
	for (int node = HERE; node <= THERE; node++)
		ASSERT_STREQ("[[\"rxe1\",2],[\"rxe2\",2]]",
			     stat_says(node, "[.links[] | [.device, .flows]] | sort"));
	ASSERT_STREQ("[\"10.1.0.1\"]",
		     stat_says(THERE, "[.flows[].peer | split(\":\")[0]] | unique"));
}

PORTS_TEST(one_fixed_lane_stays_on_one_port)
{
	port_add(HERE, THERE, 1);
	port_add(HERE, THERE, 2);
	set_parameter(HERE, "lanes", "1");
	ASSERT_EQ(CLIENTS * CALLS_EACH, clients_call(&self->server, "10.2.0.2"));
	ASSERT_STREQ("[\"rxe2\"]", stat_says(HERE, BUSY_DEVICES));
}

PORTS_TEST(a_second_port_leads_nowhere)
{
	port_add(HERE, THERE, 1);
	port_add(HERE, THERE, 2);
	ASSERT_EQ(0, shell(HERE, CUT, "p2"));
	ASSERT_EQ(CLIENTS * CALLS_EACH, clients_call(&self->server, "10.1.0.2"));
	ASSERT_STREQ("[\"rxe1\"]", stat_says(HERE, BUSY_DEVICES));
	ASSERT_STREQ("[[\"10.2.0.2\",1]]", stat_says(HERE, "[.failures[] | [.node, .times]]"));
}

PORTS_TEST(the_routing_table_prefers_a_port_that_leads_nowhere)
{
	port_add(HERE, THERE, 1);
	tunnel_add(HERE, SPARE, 2);
	device_add(HERE, "p2", 2);
	ASSERT_EQ(0, shell(HERE, "ip route add 10.1.0.2 dev p2"));
	START_AT("10.1.0.2");
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
	ASSERT_STREQ("[\"rxe1\"]", stat_says(HERE, BUSY_DEVICES));
}

/* Calls, an atomic and a large put are all under way when @command takes the first path away. */
static void survive(struct __test_metadata *_metadata, FIXTURE_DATA(ports) * self, int node,
		    const char *command)
{
	void *data = random_bytes(LARGE, 1);
	struct amrdma_locator region, word;
	uint64_t rounds = 0, old;
	char done[64];

	START_WITH_TWO_PORTS();
	region = expose(self->peer, LARGE, 100, ALL_RIGHTS);
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	ASSERT_STREQ("[\"rxe1\"]", stat_says(HERE, BUSY_DEVICES));
	snprintf(done, sizeof(done), "/dev/shm/paths-%d", getpid());
	ASSERT_EQ(0, shell(HERE, "(on %s '%s' && touch %s) >/dev/null 2>&1 &", node_name(node),
			   command, done));
	for (bool last = false; !last; rounds++) {
		last = !access(done, F_OK);
		((uint64_t *)data)[rounds % (LARGE / 8)]++;
		send_numbered(self->peer, CALLS_EACH, 1000);
		ASSERT_EQ(0, amrdma_fetch_add(self->peer, &word, 0, 1, &old, NULL));
		ASSERT_EQ(0, amrdma_put(self->peer, &region, 0, data, LARGE, NULL));
		ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
		ASSERT_EQ(rounds, old);
	}
	ASSERT_DELIVERED(rounds * CALLS_EACH);
	ASSERT_EQ(hash_bytes(data, LARGE), remote_hash(self->peer, &region));
	ASSERT_STREQ("[\"rxe2\"]", stat_says(HERE, BUSY_DEVICES));
	ASSERT_STREQ("[\"rxe2\"]", stat_says(THERE, BUSY_DEVICES));
}

PORTS_TEST(the_diallers_device_is_removed)
{
	survive(_metadata, self, HERE, "rdma link delete rxe1");
}

PORTS_TEST(the_acceptors_device_is_removed)
{
	/* An adapter takes its interface along, and so its address. */
	survive(_metadata, self, THERE, "ip link delete p1");
	/*
	 * A job connects to a rank only when it needs to, by the address that it got at the start.
	 */
	ASSERT_EQ(CLIENTS * CALLS_EACH, clients_call(&self->server, "10.1.0.2"));
}

PORTS_TEST(a_port_goes_down)
{
	survive(_metadata, self, HERE, "ip link set p1 down");
}

PORTS_TEST(a_path_falls_silent)
{
	survive(_metadata, self, THERE, "tc qdisc replace dev p1 root handle 1: netem loss 100%");
}

static void stay_off(struct __test_metadata *_metadata, FIXTURE_DATA(ports) * self,
		     const char *parameter, const char *value, const char *cause)
{
	START_WITH_TWO_PORTS();
	set_parameter(THERE, parameter, value);
	set_timeout(HERE, slow_kernel() ? 20000 : 4000);
	ASSERT_EQ(0, shell(HERE, "rdma link delete rxe1"));
	party_await(&self->me, &self->me.tally.failed, 1);
	ASSERT_EQ(-ENOLINK, self->me.tally.error);
	ASSERT_SAYS(stat_says(HERE, "[.failures[] | select(.device == \"rxe2\") | .cause]"), cause);
}

PORTS_TEST(the_other_path_needs_the_secret)
{
	stay_off(_metadata, self, "secret", SECRET, "the secrets differ");
}

PORTS_TEST(the_other_path_needs_the_policy)
{
	stay_off(_metadata, self, "subnets", "10.1.0.0/24", "the acceptor's policy");
}

/* Private subnets repeat, so an address that node2 lists may lead to node3. */
PORTS_TEST(another_node_answers_on_a_second_path)
{
	self->uses_spare = true;
	ports_remove(SPARE);
	port_add(HERE, THERE, 1);
	port_add(HERE, SPARE, 2);
	tunnel_add(THERE, SPARE, 3);
	device_add(THERE, "p3", 3);
	for (int node = THERE; node <= SPARE; node++)
		ASSERT_EQ(0, shell(node,
				   "i=p%d; ip address flush $i && ip address add 10.2.0.9/24 dev $i",
				   node == THERE ? 3 : 2));
	ASSERT_EQ(CLIENTS * CALLS_EACH, clients_call(&self->server, "10.1.0.2"));

	party_open(&self->me, NULL);
	self->peer = party_connect_to(&self->me, "10.1.0.2", self->server.port);
	ASSERT_EQ(0, shell(HERE, CUT, "p1"));
	send_numbered(self->peer, 5, 8);
	/* The second failed dial of the first path comes after node3 has had its say. */
	ASSERT_TRUE(await_stat(HERE, "[.failures[] | select(.failed == \"dial\" and .link > 0) | "
				     ".times] | add > 1"));
	ASSERT_EQ(0, shell(HERE, UNCUT, "p1"));
	ASSERT_DELIVERED(CLIENTS * CALLS_EACH + 5);
}

PORTS_TEST(a_connect_names_its_source)
{
	const char *const sources[] = { "10.2.0.1", " [10.2.0.1] ", "p2" };
	char address[64];
	int err;

	START_WITH_TWO_PORTS();
	ports_share_host();
	snprintf(address, sizeof(address), SHARED_HOST ":%d", self->server.port);
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		ASSERT_EQ(0, amrdma_connect(self->me.ep, address,
					    CONNECT_OPTIONS(.source = sources[i]), &self->peer));
		send_numbered(self->peer, 1, 8);
	}
	ASSERT_STREQ("[[\"10.1.0.1\",1],[\"10.2.0.1\",3]]",
		     stat_says(THERE, "[.links[] | [.node, .flows]] | sort"));
	err = amrdma_connect(self->me.ep, address, CONNECT_OPTIONS(.source = "10.2.0.2"),
			     &self->peer);
	ASSERT_EQ(-EADDRNOTAVAIL, err);
	ASSERT_SAYS(amrdma_strerror(err), "the source is no address or interface of this node");
}

PORTS_TEST(each_vlan_has_its_own_link)
{
	port_add(HERE, THERE, 1);
	for (int node = HERE; node <= THERE; node++)
		ASSERT_EQ(0, shell(node, "ip link add link p1 name p1.5 up type vlan id 5 && "
				   "ip address add 10.5.0.%d/24 dev p1.5", node + 1));
	START_AT("10.1.0.2");
	ASSERT_EQ(CLIENTS * CALLS_EACH, clients_call(&self->server, "10.5.0.2"));
	ASSERT_STREQ("[[\"10.1.0.2\",1],[\"10.5.0.2\",4]]",
		     stat_says(HERE, "[.links[] | [.node, .flows]] | sort"));
}

PORTS_TEST(a_bond_fails_over)
{
	for (int node = HERE; node <= THERE; node++) {
		tunnel_add(node, !node, 1);
		tunnel_add(node, !node, 2);
		ASSERT_EQ(0, shell(node, "modprobe -q bonding max_bonds=0; "
				   "ip link add bond0 mtu 8000 type bond mode active-backup && "
				   "ip link set p1 master bond0 && ip link set p2 master bond0"));
		device_add(node, "bond0", 1);
	}
	START_AT("10.1.0.2");
	send_numbered(self->peer, CALLS_EACH, 1000);
	for (int node = HERE; node <= THERE; node++)
		ASSERT_EQ(0, shell(node, "ip link delete p1"));
	send_numbered(self->peer, CALLS_EACH, 1000);
	ASSERT_DELIVERED(2 * CALLS_EACH);
	ASSERT_EXITS(0, shell(HERE, "AMRDMA_RSH=on amrdma run -H node1,node2 %s",
			      built("examples/hello")));
}

/* As in a VRF, the main table has no route but the default one, through a management port. */
PORTS_TEST(the_route_is_in_another_table)
{
	port_add(HERE, THERE, 1);
	ASSERT_EQ(0,
		  shell(HERE, "ip route delete 10.1.0.0/24 && ip route add 10.0.0.0/8 dev eth0 && "
			   "ip route add 10.1.0.0/24 dev p1 table 9 && "
			   "ip rule add from 10.1.0.1 table 9"));
	START_AT("10.1.0.2");
	ASSERT_EQ(0, shell(HERE, "ip route delete 10.0.0.0/8"));
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
}

/* rxe passes no packet in a VRF. So this shows only that a dial finds its device and neighbour. */
PORTS_TEST(a_dial_starts_in_a_vrf)
{
	port_add(HERE, THERE, 1);
	ASSERT_EQ(0,
		  shell(HERE, "ip link add red up type vrf table 10 && ip link set p1 master red"));
	server_start(&self->server, HERE, NULL);
	party_open(&self->me, NULL);
	send_numbered(party_connect_to(&self->me, "10.1.0.1", self->server.port), 1, 8);
	ASSERT_STREQ("[]", stat_says(HERE, ".links"));

	ASSERT_EQ(-EHOSTUNREACH, amrdma_connect(self->me.ep, "10.1.0.2:1", NULL, &self->peer));
	ASSERT_STREQ("[\"rxe1\",\"no answer in time\"]",
		     stat_says(HERE, ".failures[0] | [.device, .cause]"));
}

PORTS_TEST(each_pair_of_a_jobs_nodes_has_its_own_subnet)
{
	self->uses_spare = true;
	ports_remove(SPARE);
	port_add(HERE, THERE, 1);
	port_add(HERE, SPARE, 2);
	port_add(THERE, SPARE, 3);
	ASSERT_EXITS(0, shell(HERE, "AMRDMA_RSH=on amrdma run -H node1,node2,node3 %s",
			      built("examples/hello")));
	ASSERT_STREQ("[\"rxe1\",\"rxe3\"]", stat_says(THERE, "[.links[].device] | unique"));
}

/* @first is the address by which the link to node2 is made. */
static void follow(struct __test_metadata *_metadata, FIXTURE_DATA(once) * self, const char *first)
{
	const char *address = "192.0.2.77/24 dev eth0", *moving = "192.0.2.77";
	struct server heir;

	shell(SPARE, "ip address delete %s", address);
	ASSERT_EQ(0, shell(THERE, "ip address replace %s", address));
	start_afresh(slow_kernel() ? "timeout_ms=40000" : "");
	set_timeout(THERE, slow_kernel() ? 40000 : NODE_TIMEOUT_MS);
	ASSERT_EQ(0, shell(HERE, "ip neighbour flush to %s", moving));
	START_AT(first);
	self->peer = party_connect_to(&self->me, moving, self->server.port);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);

	server_start(&heir, SPARE, OPTIONS(.port = self->server.port));
	ASSERT_EQ(0, shell(THERE, "ip address delete %s", address));
	ASSERT_EQ(0, shell(SPARE, "ip address add %s", address));
	ASSERT_EQ(0, shell(HERE, "ip neighbour flush to %s", moving));
	send_numbered(party_connect_to(&self->me, moving, heir.port), 3, 8);
	server_await(&heir, &heir.tally.calls, 3);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(10);
	ASSERT_EQ(0, shell(SPARE, "ip address delete %s", address));
	set_timeout(HERE, NODE_TIMEOUT_MS);
	set_timeout(THERE, NODE_TIMEOUT_MS);
}

ONCE_TEST(a_second_address_moves_to_another_node)
{
	NEED_GUESTS();
	follow(_metadata, self, "node2");
}

ONCE_TEST(the_address_of_a_link_moves_to_another_node)
{
	NEED_GUESTS();
	follow(_metadata, self, "192.0.2.77");
}

/* Each test rebuilds the nodes' ports, which is slow. So a short run takes one of each kind. */
int main(int argc, char **argv)
{
	char *few[2 * 4 + 2] = {
		argv[0], "-t", "the_address_of_a_link_moves_to_another_node",
		"-t", "endpoints_take_the_ports_in_turn", "-t", "the_diallers_device_is_removed",
		"-t", "the_other_path_needs_the_secret", NULL,
	};

	if (brief_run() && argc == 1)
		return test_harness_run(ARRAY_SIZE(few) - 1, few);
	return test_harness_run(argc, argv);
}
