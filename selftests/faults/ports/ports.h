/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Nodes with several ports. Port N is the VXLAN interface pN, with the device rxeN and the subnet
 * 10.N.0.0/24. eth0 carries them all, and has no RDMA device meanwhile.
 */
#ifndef PORTS_H
#define PORTS_H

#include "../../lib/server.h"

#define CLIENTS		4
#define CALLS_EACH	100
#define SHARED_HOST	"10.9.0.2"

void ports_remove(int node);
void tunnel_add(int node, int other, int port);
void device_add(int node, const char *interface, int port);
void port_add(int one, int other, int port);
void ports_share_host(void);
int64_t clients_call(struct server *server, const char *host);

#endif
