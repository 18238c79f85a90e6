// SPDX-License-Identifier: GPL-2.0
/* A failed dial or link keeps its cause, for the program, for stat, for doctor and for the log. */
#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"

#define SHORT_TIMEOUT	"timeout_ms=3000"

/* Returns the text of the connect's error, which must be @error. */
static const char *knock(struct party *party, const char *address, int error)
{
	struct amrdma_peer *peer;
	int err = amrdma_connect(party->ep, address, NULL, &peer);

	check(err == error, err, address, __FILE__, __LINE__);
	return amrdma_strerror(err);
}

#define ASSERT_RECORDED(node, type, words) \
	ASSERT_SAYS(stat_says(node, "[.failures[] | select(.failed == \"" type "\") | .cause]"), \
		    words)

ONCE_TEST(an_address_that_leads_nowhere)
{
	NEED_GUESTS();
	start_afresh(SHORT_TIMEOUT);
	party_open(&self->me, NULL);
	ASSERT_SAYS(knock(&self->me, "203.0.113.9:1", -EHOSTUNREACH),
		    "cause: no route (-ENETUNREACH); check 'ip route'");
	ASSERT_SAYS(knock(&self->me, "192.0.2.99:1", -EHOSTUNREACH), "no neighbour answers");
	knock(&self->me, "203.0.113.9:1", -EHOSTUNREACH);
	ASSERT_STREQ("[[\"203.0.113.9\",2],[\"192.0.2.99\",1]]",
		     stat_says(HERE, "[.failures[] | [.node, .times]]"));
	ASSERT_EXITS(0, shell(HERE, "amrdma stat"));
	ASSERT_SAYS(shell_output, "check the address, its VLAN");
	ASSERT_EXITS(0, shell(HERE, "amrdma doctor"));
	ASSERT_SAYS(shell_output, "with 192.0.2.99: no neighbour answers");
	ASSERT_EXITS(0, shell(HERE, "amrdma stat --prometheus"));
	ASSERT_SAYS(shell_output,
		    "node=\"203.0.113.9\",device=\"\",cause=\"no route (-ENETUNREACH)\"} 2");
	ASSERT_EXITS(0, shell(HERE,
			      "dmesg | grep 'a dial to ::ffff:192.0.2.99 failed: no neighbour'"));

	/* The next error has no such cause. */
	set_timeout(HERE, NODE_TIMEOUT_MS);
	ASSERT_FALSE(strstr(knock(&self->me, "node2:1", -ECONNREFUSED), "cause"));
}

ONCE_TEST(only_the_latest_are_kept)
{
	char address[32];

	NEED_GUESTS();
	start_afresh("");
	party_open(&self->me, NULL);
	for (int i = 1; i <= 70; i++) {
		snprintf(address, sizeof(address), "203.0.113.%d:1", i);
		knock(&self->me, address, -EHOSTUNREACH);
	}
	ASSERT_STREQ("[64,\"203.0.113.70\",\"203.0.113.7\"]",
		     stat_says(HERE, ".failures | [length, first.node, last.node]"));
}

ONCE_TEST(a_node_that_refuses)
{
	NEED_GUESTS();
	start_afresh("secret=" SECRET);
	party_open(&self->me, NULL);
	ASSERT_SAYS(knock(&self->me, "node2:1", -EKEYREVOKED), "refused: the secrets differ");
	set_parameter(HERE, "secret", "");
	ASSERT_TRUE(await_stat(THERE, "any(.failures[]; .failed == \"accept\" and "
				      "(.cause | contains(\"secrets\")))"));

	unload(THERE);
	EXPECT_TRUE(strstr(knock(&self->me, "node2:1", -EHOSTDOWN), "cause: rdma_cm event"));
	load(THERE, "");
}

ONCE_TEST(an_adapter_that_makes_no_queue_pair)
{
	const char *text;
	int err;

	NEED_GUESTS();
	for (int node = HERE; node <= THERE; node++) {
		load_breaker(node);
		start_afresh(slow_kernel() ? "" : SHORT_TIMEOUT);
		party_open(&self->me, NULL);
		ASSERT_EQ(0, shell(node, "echo 1 >" BREAKER "refuse"));
		err = amrdma_connect(self->me.ep, "node2:1", NULL, &self->peer);
		text = amrdma_strerror(err);
		ASSERT_EQ(0, shell(node, "echo 0 >" BREAKER "refuse"));
		ASSERT_EQ(-ENODEV, err);
		ASSERT_SAYS(text, node == HERE ? "cause: cannot make" : "the acceptor cannot make");
		ASSERT_SAYS(text, "(-EOPNOTSUPP); the adapter may not serve kernel clients");
		ASSERT_EQ(0, amrdma_close(self->me.ep));
	}
	ASSERT_RECORDED(THERE, "accept", "cannot make a queue pair");
	set_timeout(HERE, NODE_TIMEOUT_MS);
}

ONCE_TEST(a_connection_that_has_healed)
{
	NEED_GUESTS();
	load_breaker(HERE);
	start_afresh("");
	START(THERE, NULL, NULL);
	write_number(BREAKER "after", 1);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
	ASSERT_TRUE(await_stat(HERE, ".links[0].reconnects > 0"));
	ASSERT_RECORDED(HERE, "connection", over_siw() ? "status" : "vendor code 0x81");
	ASSERT_STREQ("true", stat_says(HERE, ".links[0].link == .failures[-1].link"));
}

/* Returns the error's text, for a call that is lost with its link. */
static const char *lose_link(FIXTURE_DATA(once) * self, const char *parameters)
{
	int err;

	start_afresh(parameters);
	START(THERE, NULL, NULL);
	set_timeout(HERE, 3000);
	CHECK(!shell(HERE, IMPAIR "loss 100%%"));
	send_numbered(self->peer, 1, 8);
	err = amrdma_sync(self->peer, PATIENCE_MS);
	CHECK(!shell(HERE, IMPAIR) && err == -ENOLINK);
	/* Or the next start would wait for the other side to time out. */
	CHECK(server_close(&self->server) <= 0);
	reload(THERE, "");
	set_timeout(HERE, NODE_TIMEOUT_MS);
	return amrdma_strerror(err);
}

/* TCP does not give up within the test, so siw is silent either way. */
ONCE_TEST(a_lost_link_and_the_ack_timeout)
{
	NEED_GUESTS();
	load_breaker(HERE);
	ASSERT_SAYS(lose_link(self, "ack_timeout_ms=600000"),
		    "cause: no answer in time; check that");
	amrdma_close(self->me.ep);
	ASSERT_SAYS(lose_link(self, "ack_timeout_ms=100"),
		    over_siw() ? "no answer" : "retry counter exceeded\", vendor code 0x81");
	ASSERT_RECORDED(HERE, "link", over_siw() ? "no answer" : "retry counter exceeded");
	set_parameter(HERE, "ack_timeout_ms", "0");
}

ONCE_TEST(a_job_names_the_cause)
{
	NEED_GUESTS();
	ASSERT_NE(0, shell(HERE,
			   "AMRDMA_RANK=1 AMRDMA_SIZE=2 AMRDMA_KEY=k AMRDMA_ROOT=203.0.113.9:1 %s",
			   built("examples/hello")));
	ASSERT_SAYS(shell_output, "cannot be reached; check its node; cause: no route");
}

TEST_HARNESS_MAIN
