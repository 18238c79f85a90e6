// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <stdlib.h>

#include "fabric.h"

#define PORTS	"/sys/class/infiniband/*/ports/*/"
#include "node.h"

#define SETTLE_MS	20000

/* By all of this node's devices: rxe has the first counter, and adapters the second. */
int64_t packets_sent(void)
{
	int64_t total = 0;
	glob_t files;

	CHECK(!glob(PORTS "{hw_counters/sent_pkts,counters/port_xmit_packets}", GLOB_BRACE, NULL,
		    &files));
	for (size_t i = 0; i < files.gl_pathc; i++)
		total += read_number(files.gl_pathv[i], "");
	globfree(&files);
	return total;
}

/* The module's queue pairs. They are listed as rdma_cm's, whose IDs tell the real owner. */
int count_qps(int node)
{
	CHECK(!shell(node, "{ rdma resource show cm_id; rdma resource show qp; } | awk '%s'",
		     "/cm-idn.* lqpn .*amrdma/ { ours[$2 $6] }\n"
		     "$3 == \"lqpn\" && $2 $4 in ours { n++ } END { print n + 0 }"));
	return (int)strtol(shell_output, NULL, 10);
}

/* Connections that lost a race go in the background. Returns the last count seen. */
int await_qps(int node, int count)
{
	int64_t deadline = now_ms() + SETTLE_MS;
	int seen;

	do {
		seen = count_qps(node);
	} while (seen != count && now_ms() < deadline);
	return seen;
}
