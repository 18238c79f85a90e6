// SPDX-License-Identifier: GPL-2.0
/* Networks as they come: several addresses, races to connect, odd MTUs and late devices. */
#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"

#define CALLS_EACH	100

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

ONCE_TEST(several_addresses_share_one_link)
{
	const char *const hosts[] = { "[fe80::2%eth0]", "192.0.2.102", "[2001:db8::2]", "node2" };
	char address[64];

	NEED_GUESTS();
	start_afresh("");
	ASSERT_EQ(0, shell(HERE, "ip address replace fe80::1/64 dev eth0 nodad"));
	ASSERT_EQ(0, shell(THERE, "ip address replace fe80::2/64 dev eth0 nodad && %s",
			   "ip address replace 192.0.2.102/24 dev eth0"));
	load_breaker(HERE);
	server_start(&self->server, THERE, NULL);
	party_open(&self->me, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		snprintf(address, sizeof(address), "%s:%d", hosts[i], self->server.port);
		ASSERT_EQ(0, amrdma_connect(self->me.ep, address, NULL, &self->peer))
			TH_LOG("%s", address);
		/* The link heals at the address that it was made to, scope and all. */
		write_number(BREAKER "before", !i);
		send_numbered(self->peer, CALLS_EACH, 8);
		ASSERT_DELIVERED((i + 1) * CALLS_EACH);
	}
	ASSERT_EQ(1, await_qps(HERE, 1));
	ASSERT_EQ(1, await_qps(THERE, 1));
	/* Open MPI, in later tests, hangs on a node that has two. */
	ASSERT_EQ(0, shell(THERE, "ip address delete 192.0.2.102/24 dev eth0"));
}

static void dial_when_told(void)
{
	struct amrdma_peer *peer;
	struct party me;
	int port;

	party_open(&me, NULL);
	role_tell(amrdma_port(me.ep));
	while ((port = (int)role_hear())) {
		int64_t calls = me.tally.calls;

		peer = party_connect(&me, HERE, port);
		send_numbered(peer, CALLS_EACH, 8);
		CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
		party_await(&me, &me.tally.calls, calls + CALLS_EACH);
		CHECK_OK(amrdma_disconnect(peer));
		role_tell(me.tally.wrong);
	}
}

ROLE(dial_when_told);

/* Each load draws a new node ID, so each side gets to be the one that elects. */
TEST_F_TIMEOUT(once, both_nodes_connect_at_once, 12 * TIMEOUT_S)
{
	struct process other;
	int port;

	NEED_GUESTS();
	process_start(&other, THERE, "dial_when_told");
	port = (int)process_hear(&other);
	for (int round = 0; round < (brief_run() ? 5 : 100); round++) {
		reload(HERE, "");
		party_open(&self->me, NULL);
		process_tell(&other, amrdma_port(self->me.ep));
		compute_us(round % 5 * INT64_C(4000));
		send_numbered(party_connect(&self->me, THERE, port), CALLS_EACH, 8);
		party_await(&self->me, &self->me.tally.closed, 1);
		ASSERT_EQ(0, process_hear(&other));
		ASSERT_EQ(CALLS_EACH, self->me.tally.calls);
		ASSERT_EQ(0, self->me.tally.wrong + self->me.tally.errors);
		ASSERT_EQ(1, await_qps(HERE, 1));
		/* The lane that lost the election is no failure. */
		ASSERT_STREQ("[]", stat_says(HERE, "[.failures[] | select(.link > 0) | .cause]"));
		ASSERT_EQ(0, amrdma_close(self->me.ep));
	}
}

ONCE_TEST(the_nodes_have_different_mtus)
{
	const size_t size = BY_RDMA;
	struct amrdma_locator region;

	NEED_GUESTS();
	for (int small = HERE; small <= THERE; small++) {
		void *data = random_bytes(size, small), *back = zeroed_pages(size);

		ASSERT_EQ(0, shell(small, "ip link set eth0 mtu 1500"));
		start_afresh("");
		START(THERE, NULL, NULL);
		region = expose(self->peer, size, 0, ALL_RIGHTS);
		ASSERT_EQ(0, amrdma_put(self->peer, &region, 0, data, size, NULL));
		ASSERT_EQ(0, amrdma_get(self->peer, &region, 0, back, size, NULL));
		send_numbered(self->peer, 10, 10000);
		ASSERT_DELIVERED(10);
		ASSERT_EQ(0, memcmp(data, back, size));
		ASSERT_EQ(0, amrdma_close(self->me.ep));
		ASSERT_EQ(0, shell(small, "ip link set eth0 mtu 9000"));
	}
}

/* The target's READs then meet late ACKs, which rxe takes badly: see confirm_needed(). */
ONCE_TEST(puts_survive_reordering)
{
	const size_t size = BY_RDMA, count = slow_kernel() ? 4 : 40;
	char *data = random_bytes(size * count, 1);
	struct amrdma_locator region;
	int err = 0;

	NEED_GUESTS();
	START(THERE, NULL, NULL);
	region = expose(self->peer, size * count, 0, ALL_RIGHTS);
	ASSERT_EQ(0, shell(HERE, IMPAIR "delay 3ms reorder 10%%"));
	for (size_t at = 0; at < size * count && !err; at += size)
		err = amrdma_put(self->peer, &region, at, data + at, size, NULL);
	EXPECT_EQ(0, err ?: amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, shell(HERE, IMPAIR));
	ASSERT_EQ(hash_bytes(data, size * count), remote_hash(self->peer, &region));
}

ONCE_TEST(the_module_is_loaded_before_any_device_or_address)
{
	NEED_GUESTS();
	ASSERT_EQ(0, shell(HERE, UNLOAD " && " REMOVE_DEVICE " && ip address flush eth0 && " LOAD));
	party_open(&self->me, NULL);
	EXPECT_GT(0, amrdma_connect(self->me.ep, "192.0.2.2:1", NULL, &self->peer));
	ASSERT_EQ(0, shell(HERE, ADD_DEVICE " && ip address add 192.0.2.1/24 dev eth0 && %s",
			   "ip address add 2001:db8::1/64 dev eth0 nodad"));
	/* Later tests need it, to find IPv6 neighbours. */
	ASSERT_EQ(0, shell(HERE, "ip address add fe80::1/64 dev eth0 nodad"));

	/* Only the module here could have given that answer. */
	ASSERT_EQ(1, shell(THERE, "amrdma ping node1:1"));
	ASSERT_SAYS(shell_output, "no endpoint is open");
	server_start(&self->server, THERE, NULL);
	self->peer = server_connect(&self->server, &self->me);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
}

TEST_HARNESS_MAIN
