// SPDX-License-Identifier: GPL-2.0
/* Bad input gets an error that names the cause and the remedy, and loses nothing else. */
#include <grp.h>
#include <sched.h>
#include <sys/fsuid.h>

#include "../lib/test.h"

#define NOBODY	65534

#define ASSERT_ERROR(expected, call, cause, remedy) do {	\
	ASSERT_EQ(expected, call);				\
	ASSERT_SAYS(amrdma_strerror(expected), cause);		\
	ASSERT_SAYS(amrdma_strerror(expected), remedy);		\
} while (0)

FLOW_TEST(a_closed_port)
{
	struct amrdma_peer *peer;

	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 5, 8);
	ASSERT_ERROR(-ECONNREFUSED,
		     amrdma_connect(self->me.ep, node_address(variant->node, 1), NULL, &peer),
		     "no endpoint", "start the server");
	ASSERT_EQ(-ECONNREFUSED,
		  amrdma_connect(self->me.ep, node_address(variant->node, 1),
				 CONNECT_OPTIONS(.flags = AMRDMA_RETRY, .timeout_ms = 2000),
				 &peer));
	ASSERT_DELIVERED(5);
	ASSERT_EQ(0, self->me.tally.errors);
}

FLOW_TEST(keys)
{
	static const char key[] = "0123456789abcdef0123456789abcdeX";
	const char *const wrong[] = { NULL, "0123456789abcdef0123456789abcdeY", "0123", "X" };
	const char *address;

	server_start(&self->server, variant->node, OPTIONS(.key = key));
	address = node_address(variant->node, self->server.port);
	party_open(&self->me, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		ASSERT_ERROR(-EKEYREJECTED,
			     amrdma_connect(self->me.ep, address, CONNECT_OPTIONS(.key = wrong[i]),
					    &self->peer),
			     "refused the key", "connect with");

	/* Calls that do not wait for the answer get no further. */
	ASSERT_EQ(0, amrdma_connect(self->me.ep, address, CONNECT_OPTIONS(.flags = AMRDMA_ASYNC),
				    &self->peer));
	try_numbered(self->peer, 8, NULL);
	ASSERT_EQ(-EKEYREJECTED, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(0, server_tally(&self->server)->arrived);

	ASSERT_EQ(0,
		  amrdma_connect(self->me.ep, address, CONNECT_OPTIONS(.key = key), &self->peer));
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
}

FLOW_TEST(a_payload_over_the_limit)
{
	static char payload[AMRDMA_PAYLOAD_MAX + 1];
	void *data;

	START(variant->node, NULL, NULL);
	send_numbered(self->peer, 5, 8);
	ASSERT_ERROR(-EMSGSIZE, amrdma_call(self->peer, NUMBERED, payload, sizeof(payload)),
		     "16 MiB", "split");
	ASSERT_EQ(-EMSGSIZE, amrdma_call(self->peer, NUMBERED, payload, SIZE_MAX));
	ASSERT_EQ(-EMSGSIZE, amrdma_reserve(self->peer, NUMBERED, sizeof(payload), &data));
	ASSERT_EQ(-EINVAL, amrdma_call(self->peer, NUMBERED, NULL, 8));
	ASSERT_EQ(-EINVAL, amrdma_call(self->peer, AMRDMA_ID_MAX + 1, payload, 8));
	ASSERT_EQ(-EINVAL, amrdma_call(NULL, NUMBERED, payload, 8));
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(10);
}

FLOW_TEST(too_many_peers)
{
	const char *address;
	struct amrdma_peer *peer;

	START(variant->node, OPTIONS(.max_peers = 2), OPTIONS(.max_peers = 1));
	address = node_address(variant->node, self->server.port);
	ASSERT_ERROR(-EUSERS, amrdma_connect(self->me.ep, address, NULL, &peer),
		     "no room", "max_peers");
	ASSERT_EQ(0, amrdma_connect(self->me.ep, address, CONNECT_OPTIONS(.flags = AMRDMA_ASYNC),
				    &peer));
	ASSERT_ERROR(-EMFILE, amrdma_connect(self->me.ep, address, NULL, &peer),
		     "too many peers", "max_peers");
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
}

ONCE_TEST(addresses_that_do_not_parse)
{
	const char *const bad[] = {
		"", "node", ":7000", "node:", "node:0", "node:65536", "node:-1", "node:7e3",
		"node:70 00", "::1:7000", "[::1]", "[::1:7000", "[]:7000", "no de:7000",
		"tcp://node:7000",
	};
	char padded[64];

	party_open(&self->me, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ASSERT_ERROR(-EDESTADDRREQ, amrdma_connect(self->me.ep, bad[i], NULL, &self->peer),
			     "cannot parse", "HOST:PORT");
	/* A name with an empty label, which the resolver refuses without asking anyone. */
	ASSERT_ERROR(-EADDRNOTAVAIL,
		     amrdma_connect(self->me.ep, "no..such:7000", NULL, &self->peer),
		     "cannot resolve", "spelling");

	snprintf(padded, sizeof(padded), "  [::1]:%d\n", amrdma_port(self->me.ep));
	ASSERT_EQ(0, amrdma_connect(self->me.ep, padded, NULL, &self->peer));
}

ONCE_TEST(bad_options)
{
	const struct amrdma_options *const out_of_range[] = {
		OPTIONS(.port = 65536),
		OPTIONS(.pool_size = 100000),
		OPTIONS(.pool_size = 4096),
		OPTIONS(.recv_size = 128 * MIB),
		OPTIONS(.deadline_us = 1),
		OPTIONS(.max_peers = ~0U),
		&(struct amrdma_options){ .port = 7000 },
	};
	struct {
		struct amrdma_options known;
		uint64_t newer;
	} grown = { .known.size = sizeof(grown) };
	struct amrdma_endpoint *ep, *second;

	for (size_t i = 0; i < ARRAY_SIZE(out_of_range); i++)
		ASSERT_EQ(-EINVAL, amrdma_open(out_of_range[i], &ep));
	ASSERT_EQ(-EOPNOTSUPP, amrdma_open(OPTIONS(.flags = 1U << 31), &ep));
	ASSERT_EQ(-ENOKEY, amrdma_open(OPTIONS(.key = ""), &ep));
	ASSERT_ERROR(-ENOKEY, amrdma_open(OPTIONS(.key = "0123456789abcdef0123456789abcdef0"), &ep),
		     "32 bytes", "NULL");

	ASSERT_EQ(0, amrdma_open(&grown.known, &ep));
	grown.newer = 1;
	ASSERT_EQ(-E2BIG, amrdma_open(&grown.known, &second));

	grown.known = *OPTIONS(.port = amrdma_port(ep));
	ASSERT_ERROR(-EADDRINUSE, amrdma_open(&grown.known, &second), "this port", "another port");
	ASSERT_EQ(0, amrdma_close(ep));
	ASSERT_EQ(0, amrdma_open(&grown.known, &second));
}

ONCE_TEST(no_permission)
{
	struct amrdma_endpoint *ep;

	NEED_ROOT();
	ASSERT_EQ(0, setresgid(NOBODY, NOBODY, NOBODY) || setgroups(0, NULL) || seteuid(NOBODY));
	ASSERT_ERROR(-EACCES, amrdma_open(NULL, &ep), "no permission", "chgrp");
}

/* The file system's user stays root, which opens the device; the capabilities go. */
ONCE_TEST(an_ordinary_user_has_all_but_the_low_ports)
{
	NEED_ROOT();
	ASSERT_EQ(0, seteuid(NOBODY));
	setfsuid(0);
	ASSERT_ERROR(-EPERM, amrdma_open(OPTIONS(.port = 1023), &self->me.ep), "1024",
		     "higher port");
	party_open(&self->me, NULL);
	self->peer = party_connect(&self->me, HERE, amrdma_port(self->me.ep));
	send_numbered(self->peer, 5, 8);
	party_await(&self->me, &self->me.tally.calls, 5);
}

static const char *loopback(int port)
{
	static char address[32];

	snprintf(address, sizeof(address), "127.0.0.1:%d", port);
	return address;
}

/* faults/namespaces has those with RDMA devices, which need a newer kernel. */
ONCE_TEST(another_network_namespace_has_its_own_ports)
{
	struct amrdma_peer *peer;
	struct party inside;
	int port;

	NEED_ROOT();
	party_open(&self->me, NULL);
	port = amrdma_port(self->me.ep);
	ASSERT_EQ(0, unshare(CLONE_NEWNET));
	party_open(&inside, OPTIONS(.port = 7000));
	ASSERT_EQ(-ECONNREFUSED, amrdma_connect(inside.ep, loopback(port), NULL, &peer));
	ASSERT_EQ(0, amrdma_close(inside.ep));

	party_open(&inside, OPTIONS(.port = port));
	ASSERT_EQ(0, amrdma_connect(inside.ep, loopback(port), NULL, &peer));
	send_numbered(peer, 5, 8);
	party_await(&inside, &inside.tally.calls, 5);
	ASSERT_EQ(0, amrdma_poll(self->me.ep, 0, 0));
	/* An endpoint stays in the namespace where it was opened. */
	ASSERT_EQ(0, amrdma_connect(self->me.ep, loopback(port), NULL, &peer));
	send_numbered(peer, 3, 8);
	party_await(&self->me, &self->me.tally.calls, 3);
}

TEST_HARNESS_MAIN
