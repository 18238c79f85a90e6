// SPDX-License-Identifier: GPL-2.0
/* Promise 1: calls run once and in order, whatever their size and however they are made. */
#include <netdb.h>

#include "../lib/fabric.h"
#include "../lib/test.h"

FLOW_TEST(ten_million_mixed_calls)
{
	uint64_t count = scaled(10000000);
	int64_t bytes = 0, packets = 0;

	START(variant->node, NULL, NULL);
	if (node_count() > 1)
		packets = packets_sent();
	for (uint64_t i = 0; i < count; i++) {
		send_numbered(self->peer, 1, mixed_size(i));
		bytes += (int64_t)mixed_size(i);
	}
	ASSERT_DELIVERED(count);
	ASSERT_EQ(bytes, self->server.tally.bytes);

	if (variant->node == THERE) {
		packets = packets_sent() - packets;
		ASSERT_GE(packets, bytes / PACKET_MAX);
		ASSERT_LT(packets, (int64_t)count / 20) TH_LOG("the calls were not batched");
	} else if (nodes_are_disposable()) {
		ASSERT_LT(packets_sent() - packets, bytes / PACKET_MAX / 10);
	}
}

/* The timer cuts runs at every point, and the small ring has some of the pieces sent again. */
FLOW_TEST(long_runs_with_a_very_short_deadline)
{
	uint64_t bursts = scaled(20000);

	START(variant->node, OPTIONS(.deadline_us = 20), OPTIONS(.recv_size = SMALLEST));
	for (uint64_t i = 0; i < bursts; i++) {
		/* Drained first, so that no send has to wait while the server is held. */
		if (i % 4000 == 0) {
			ASSERT_DELIVERED(i * 20);
			server_hold(&self->server, true);
		}
		if (i % 4000 == 600)
			server_hold(&self->server, false);
		send_numbered(self->peer, 20, i < bursts / 2 ? 8 : 8 + i % 3);
		compute_us((int64_t)(i % 40));
	}
	ASSERT_DELIVERED(bursts * 20);
}

FLOW_TEST(small_calls_between_the_largest)
{
	const size_t sizes[] = { 8, AMRDMA_PAYLOAD_MAX, 0, 1, MIB + 1, 8, 100000, 8 };

	START(variant->node, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		send_numbered(self->peer, 1, sizes[i]);
	ASSERT_DELIVERED(ARRAY_SIZE(sizes));
}

/* Every size up to two wide slots, then each power of two and its neighbours. */
ONCE_TEST(to_oneself_at_every_size)
{
	int64_t calls = 1, bytes = 0;
	struct party *me = &self->me;

	party_open(me, NULL);
	self->peer = party_connect(me, HERE, amrdma_port(me->ep));
	ASSERT_EQ(0, amrdma_call(self->peer, NUMBERED, NULL, 0));
	count_numbered(self->peer);
	for (size_t size = 0; size <= 33000; size += short_run() ? 13 : 1) {
		send_numbered(self->peer, 1, size);
		calls++;
		bytes += (int64_t)size;
	}
	for (size_t power = 64 * KIB; power <= AMRDMA_PAYLOAD_MAX; power *= 2) {
		for (size_t size = power - 1; size <= power + 1 && size <= AMRDMA_PAYLOAD_MAX;
		     size++) {
			send_numbered(self->peer, 1, size);
			calls++;
			bytes += (int64_t)size;
		}
	}
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(calls, me->tally.calls);
	ASSERT_EQ(bytes, me->tally.bytes);
	ASSERT_EQ(0, me->tally.wrong);
	ASSERT_EQ(0, amrdma_close(me->ep));
}

static void build_in_place(struct amrdma_peer *peer, size_t reserved, size_t used)
{
	void *data;

	CHECK_OK(amrdma_reserve(peer, NUMBERED, reserved, &data));
	fill_numbered(data, used, next_number(peer));
	count_numbered(peer);
	CHECK_OK(amrdma_commit(peer, used, NULL));
}

FLOW_TEST(reserve_fill_commit)
{
	uint64_t rounds = scaled(100000);

	START(variant->node, OPTIONS(.pool_size = SMALLEST), NULL);
	for (uint64_t i = 0; i < rounds; i++) {
		build_in_place(self->peer, mixed_size(i), mixed_size(i));
		build_in_place(self->peer, mixed_size(i), mixed_size(i) / 2);
		build_in_place(self->peer, mixed_size(i) + 9, mixed_size(i) / 2);
		send_numbered(self->peer, 1, mixed_size(i));
	}
	build_in_place(self->peer, AMRDMA_PAYLOAD_MAX, MIB);
	ASSERT_DELIVERED(4 * rounds + 1);
}

FLOW_TEST(a_reservation_holds_up_nothing_before_it)
{
	void *data, *second;

	START(variant->node, OPTIONS(.deadline_us = NEVER_US), NULL);
	send_numbered(self->peer, 3, 8);
	ASSERT_EQ(0, amrdma_reserve(self->peer, NUMBERED, 8, &data));
	ASSERT_EQ(-EBUSY, try_numbered(self->peer, 8, NULL));
	ASSERT_EQ(-EBUSY, amrdma_reserve(self->peer, NUMBERED, 8, &second));
	ASSERT_EQ(-EBUSY, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(-EINVAL, amrdma_commit(self->peer, 9, NULL));
	ASSERT_EQ(0, amrdma_flush(self->peer));
	server_await(&self->server, &self->server.tally.calls, 3);

	fill_numbered(data, 8, 3);
	count_numbered(self->peer);
	ASSERT_EQ(0, amrdma_commit(self->peer, 8, NULL));
	ASSERT_EQ(-EINVAL, amrdma_commit(self->peer, 8, NULL));
	ASSERT_EQ(0, amrdma_reserve(self->peer, NUMBERED, 100, &data));
	ASSERT_EQ(0, amrdma_unreserve(self->peer));
	send_numbered(self->peer, 1, 8);
	ASSERT_DELIVERED(5);
}

ONCE_TEST(over_ipv6)
{
	const struct addrinfo hints = { .ai_family = AF_INET6 };
	char ip[NI_MAXHOST] = "2001:db8::2", address[NI_MAXHOST + 16], name[AMRDMA_NAME_SIZE];
	struct addrinfo *info;

	NEED_NODES(2);
	if (!getaddrinfo(node_name(THERE), NULL, &hints, &info))
		getnameinfo(info->ai_addr, info->ai_addrlen, ip, sizeof(ip), NULL, 0,
			    NI_NUMERICHOST);
	else if (!nodes_are_disposable())
		SKIP(return, "%s has no IPv6 address", node_name(THERE));
	server_start(&self->server, THERE, NULL);
	party_open(&self->me, NULL);
	snprintf(address, sizeof(address), "[%s]:%d", ip, self->server.port);
	ASSERT_EQ(0, amrdma_connect(self->me.ep, address, NULL, &self->peer));
	ASSERT_EQ(0, amrdma_peer_name(self->peer, name, sizeof(name)));
	ASSERT_STREQ(address, name);
	send_numbered(self->peer, 1000, 8);
	ASSERT_DELIVERED(1000);
}

TEST_HARNESS_MAIN
