// SPDX-License-Identifier: GPL-2.0
/* Root's say over links: where they may go, how they are marked, and who may make them. */
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>

#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"

/* Where there is a link, the answer is that nothing listens. */
static int knock(struct party *party, const char *host)
{
	struct amrdma_peer *peer;
	char address[64];

	snprintf(address, sizeof(address), "%s:1", host);
	return amrdma_connect(party->ep, address, NULL, &peer);
}

ONCE_TEST(devices_and_subnets_bind_both_ends)
{
	static const char *const forbidding[][2] = {
		{ "devices", "mlx5_0,rxe,siw00" },
		{ "subnets", "192.0.2.128/25,198.51.100.0/24,::/0" },
	};

	NEED_GUESTS();
	start_afresh("");
	party_open(&self->me, NULL);
	for (int node = HERE; node <= THERE; node++) {
		for (size_t i = 0; i < ARRAY_SIZE(forbidding); i++) {
			set_parameter(node, forbidding[i][0], forbidding[i][1]);
			EXPECT_EQ(-ENETUNREACH, knock(&self->me, "192.0.2.2"));
			set_parameter(node, forbidding[i][0], "");
		}
	}
	ASSERT_SAYS(amrdma_strerror(-ENETUNREACH), "site policy");

	set_parameter(HERE, "devices", "rxe0, siw0");
	set_parameter(HERE, "subnets", "2001:db8:1::/48,192.0.2.0/30");
	EXPECT_EQ(-ENETUNREACH, knock(&self->me, "[2001:db8::2]"));
	EXPECT_EQ(-ECONNREFUSED, knock(&self->me, "192.0.2.2"));
	EXPECT_NE(0, shell(HERE, "echo 192.0.2.0/33 >%ssubnets", PARAMETERS));
	EXPECT_NE(0, shell(HERE, "echo rxe0,mlx5_0:1 >%sdevices", PARAMETERS));
	EXPECT_NE(0, shell(HERE, "echo node2 >%ssubnets", PARAMETERS));
	EXPECT_EQ(0, shell(HERE, "cat %ssubnets", PARAMETERS));
	EXPECT_STREQ("2001:db8:1::/48,192.0.2.0/30\n", shell_output);
	set_parameter(HERE, "devices", "");
	set_parameter(HERE, "subnets", "");
}

ONCE_TEST(the_cluster_secret)
{
	NEED_GUESTS();
	start_afresh("secret=" SECRET);
	load_breaker(HERE);
	party_open(&self->me, NULL);
	EXPECT_EQ(-EKEYREVOKED, knock(&self->me, "node2"));
	EXPECT_EQ(1, shell(THERE, "amrdma ping node1:1"));
	EXPECT_TRUE(strstr(shell_output, "cluster secret"));
	set_parameter(THERE, "secret", OTHER_SECRET);
	EXPECT_EQ(-EKEYREVOKED, knock(&self->me, "node2"));
	EXPECT_NE(0, shell(HERE, "echo short >%ssecret", PARAMETERS));
	EXPECT_NE(0, shell(HERE, "cat %ssecret", PARAMETERS));

	set_parameter(THERE, "secret", SECRET);
	server_start(&self->server, THERE, NULL);
	self->peer = server_connect(&self->server, &self->me);
	write_number(BREAKER "before", 1);
	send_numbered(self->peer, 5, 8);
	EXPECT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	set_parameter(HERE, "secret", "");
	set_parameter(THERE, "secret", "");
	ASSERT_DELIVERED(5);
}

/* Counts the large packets that have left with @class. */
static int count_marked(int tap, uint8_t class)
{
	struct iphdr header;
	int count = 0;

	while (recv(tap, &header, sizeof(header), MSG_DONTWAIT) > 0)
		count += header.version == 4 && ntohs(header.tot_len) > 1000 && header.tos == class;
	return count;
}

ONCE_TEST(the_traffic_class_is_on_the_packets)
{
	struct sockaddr_ll on = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ALL),
		.sll_ifindex = (int)if_nametoindex("eth0"),
	};
	int tap;

	NEED_GUESTS();
	for (int class = 96; class >= 0; class -= 96) {
		start_afresh(class ? "traffic_class=96" : "");
		START(THERE, NULL, NULL);
		tap = socket(AF_PACKET, SOCK_DGRAM, 0);
		ASSERT_EQ(0, bind(tap, (struct sockaddr *)&on, sizeof(on)));
		send_numbered(self->peer, 5, 2000);
		ASSERT_DELIVERED(5);
		/* siw takes no notice of the class that it is given. */
		ASSERT_EQ(class && !over_siw(), count_marked(tap, 96) > 0);
		ASSERT_EQ(0, amrdma_close(self->me.ep));
	}
}

ONCE_TEST(another_port_and_no_work_by_callers)
{
	NEED_GUESTS();
	start_afresh("cm_port=338 caller_work=0");
	party_open(&self->me, NULL);
	EXPECT_EQ(-EHOSTDOWN, knock(&self->me, "node2"));
	reload(THERE, "cm_port=338 caller_work=0");
	server_start(&self->server, THERE, NULL);
	self->peer = server_connect(&self->server, &self->me);
	send_numbered(self->peer, 500, 1000);
	ASSERT_DELIVERED(500);
	ASSERT_EQ(0, server_close(&self->server));
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	reload(THERE, "");
	start_afresh("");
}

ONCE_TEST(the_limits_on_links)
{
	NEED_GUESTS();
	start_afresh("timeout_ms=4000");
	party_open(&self->me, NULL);
	/* In this order, since a dialler that is full leaves the other side a lane for a while. */
	for (int node = THERE; node >= HERE; node--) {
		set_parameter(node, "max_links", "0");
		EXPECT_EQ(-EXFULL, knock(&self->me, "node2"));
		set_parameter(node, "max_links", "8192");
	}
	set_parameter(THERE, "max_half_open", "0");
	EXPECT_EQ(-EXFULL, knock(&self->me, "node2"));
	set_parameter(THERE, "max_half_open", "128");
	set_timeout(HERE, NODE_TIMEOUT_MS);
	ASSERT_SAYS(amrdma_strerror(-EXFULL), "max_links");
	ASSERT_EQ(-ECONNREFUSED, knock(&self->me, "node2"));

	/* Only a dial can tell that another address leads to the link that exists. */
	for (int node = HERE; node <= THERE; node++)
		set_parameter(node, "max_links", "1");
	EXPECT_EQ(-ECONNREFUSED, knock(&self->me, "[2001:db8::2]"));
	for (int node = HERE; node <= THERE; node++)
		set_parameter(node, "max_links", "8192");
}

TEST_HARNESS_MAIN
