/* SPDX-License-Identifier: GPL-2.0 */
/* What the RDMA stack itself says, as a check on the module. */
#ifndef FABRIC_H
#define FABRIC_H

#include <stdbool.h>
#include <stdint.h>

/* No RDMA packet carries more. */
#define PACKET_MAX	4096

int64_t packets_sent(void);
int count_qps(int node);
int await_qps(int node, int count);
int await_connections(int node, int count);
const char *stat_says(int node, const char *filter);
bool await_stat(int node, const char *filter);

#endif
