// SPDX-License-Identifier: GPL-2.0
/* Giving guests ports, and taking them away. */
#include <stdio.h>

#include "../../lib/root.h"
#include "../../lib/server.h"
#include "ports.h"

/*
 * Deleting an interface takes its device along, but in the background. Only the last step must
 * work: a test uses few of these, and release 0.1 refuses lanes=0.
 */
void ports_remove(int node)
{
	CHECK(!shell(node, "for d in $(ls /sys/class/infiniband); do rdma link delete $d; done; %s",
		     "for i in p1 p2 p3 bond0 red; do ip link delete $i; done; ip rule del table 9; "
		     "ip route delete 10.0.0.0/8; "
		     "cd " PARAMETERS "; echo 0 >lanes; echo >subnets; echo >secret"));
}

void tunnel_add(int node, int other, int port)
{
	CHECK(!shell(node,
		     "ip link add p%d mtu 8000 type vxlan id %d remote 192.0.2.%d dstport 4789",
		     port, port, other + 1));
}

void device_add(int node, const char *interface, int port)
{
	CHECK(!shell(node, "i=%s; ip link set $i up && ip address add 10.%d.0.%d/24 dev $i && "
		     "tc qdisc add dev $i root handle 1: netem limit 100000 && "
		     "rdma link add rxe%d type rxe netdev $i", interface, port, node + 1, port));
}

void port_add(int one, int other, int port)
{
	char name[8];

	snprintf(name, sizeof(name), "p%d", port);
	tunnel_add(one, other, port);
	tunnel_add(other, one, port);
	device_add(one, name, port);
	device_add(other, name, port);
}

/* Ports 1 and 2 of the first two nodes then both lead to SHARED_HOST. Routes prefer port 1. */
void ports_share_host(void)
{
	CHECK(!shell(HERE, "ip route add " SHARED_HOST " dev p1 && "
		     "ip route add " SHARED_HOST " dev p2 metric 9"));
	for (int port = 1; port <= 2; port++)
		CHECK(!shell(THERE, "ip address add " SHARED_HOST " dev p%d", port));
}

/* As a job's ranks do, they all connect before any link is up. Returns the calls that ran. */
int64_t clients_call(struct server *server, const char *host)
{
	static struct party clients[CLIENTS];
	struct amrdma_peer *peers[CLIENTS];
	char address[64];

	server_start(server, THERE, NULL);
	snprintf(address, sizeof(address), "%s:%d", host, server->port);
	for (int i = 0; i < CLIENTS; i++)
		party_open(&clients[i], NULL);
	for (int i = 0; i < CLIENTS; i++)
		CHECK_OK(amrdma_connect(clients[i].ep, address,
					CONNECT_OPTIONS(.flags = AMRDMA_ASYNC), &peers[i]));
	for (int i = 0; i < CLIENTS; i++) {
		send_numbered(peers[i], CALLS_EACH, 8);
		CHECK_OK(amrdma_sync(peers[i], PATIENCE_MS));
	}
	return server_tally(server)->calls - server->tally.wrong;
}
