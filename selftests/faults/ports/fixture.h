/* SPDX-License-Identifier: GPL-2.0 */
/* Tests that start with fresh modules and no ports, and leave the nodes their usual one. */
#ifndef PORTS_FIXTURE_H
#define PORTS_FIXTURE_H

#include "../../lib/fabric.h"
#include "../../lib/root.h"
#include "../../lib/test.h"
#include "ports.h"

#define CUT		"tc qdisc replace dev %s root handle 1: netem loss 100%%"
#define UNCUT		"tc qdisc replace dev %s root handle 1: netem loss 0%%"
#define BUSY_DEVICES	"[.links[] | select(.flows > 0) | .device] | sort"

FIXTURE(ports) {
	struct party me;
	struct server server;
	struct amrdma_peer *peer;
	bool uses_spare;	/* if not, an earlier test may have powered that node off */
};

FIXTURE_SETUP(ports)
{
	NEED_GUESTS();
	for (int node = HERE; node <= THERE; node++) {
		ports_remove(node);
		reload(node, slow_kernel() ? "timeout_ms=40000" : "");
	}
}

FIXTURE_TEARDOWN(ports)
{
	int last = self->uses_spare ? SPARE : THERE;

	for (int node = HERE; node <= last && nodes_are_disposable(); node++) {
		ports_remove(node);
		CHECK(!shell(node, ADD_DEVICE));
		set_timeout(node, NODE_TIMEOUT_MS);
	}
}

#define PORTS_TEST(name)	TEST_F_TIMEOUT(ports, name, 4 * TIMEOUT_S)

#define START_AT(host) do {							\
	server_start(&self->server, THERE, NULL);				\
	party_open(&self->me, NULL);						\
	self->peer = party_connect_to(&self->me, host, self->server.port);	\
} while (0)

#endif
