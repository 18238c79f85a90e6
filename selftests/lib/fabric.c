// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "fabric.h"
#include "node.h"

#define ADAPTER_COUNTERS	"/sys/class/infiniband/*/ports/*/counters/port_xmit_packets"
#define SETTLE_MS		20000

/* By all of this node's devices. rxe's count comes by netlink, as sysfs keeps it for 10 ms. */
int64_t packets_sent(void)
{
	glob_t files;
	int64_t total;

	CHECK(!shell(HERE, "rdma statistic show | awk '%s'",
		     "{ for (i = 1; i < NF; i++) if ($i == \"sent_pkts\") n += $(i + 1) }\n"
		     "END { printf \"%.0f\", n }"));
	total = strtoll(shell_output, NULL, 10);
	if (glob(ADAPTER_COUNTERS, 0, NULL, &files))
		return total;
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

/* A dial counts from its start, before it has a queue pair. */
static int count_connections(int node)
{
	CHECK(!shell(node, "rdma resource show cm_id | awk '%s'",
		     "/amrdma/ && !/ LISTEN / { n++ } END { print n + 0 }"));
	return (int)strtol(shell_output, NULL, 10);
}

/* Connections that lost a race go in the background. Returns the last count seen. */
static int await_count(int (*count)(int node), int node, int wanted)
{
	int64_t deadline = now_ms() + SETTLE_MS;
	int seen;

	do {
		seen = count(node);
	} while (seen != wanted && now_ms() < deadline);
	return seen;
}

int await_qps(int node, int count)
{
	return await_count(count_qps, node, count);
}

int await_connections(int node, int count)
{
	return await_count(count_connections, node, count);
}

/* Evaluates a filter of jq on what "amrdma stat --json" says on that node. */
const char *stat_says(int node, const char *filter)
{
	CHECK(!shell(node, "amrdma stat --json | jq -cj '%s'", filter));
	return shell_output;
}

/* Returns whether the filter came to be true in time. */
bool await_stat(int node, const char *filter)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (strcmp(stat_says(node, filter), "true") != 0) {
		if (now_ms() > deadline)
			return false;
	}
	return true;
}
