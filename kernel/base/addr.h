/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ADDR_H
#define AMRDMA_ADDR_H

#include <linux/amrdma.h>
#include <linux/socket.h>
#include <linux/string.h>

struct net;

/* In rising order of merit. */
enum amrdma_reach {
	AMRDMA_REACH_NONE,
	AMRDMA_REACH_GATEWAY,
	AMRDMA_REACH_DIRECT,
};

/* The two ends of a connection. The first may be all zeros, for the routing table's choice. */
struct amrdma_path {
	struct amrdma_addr own;
	struct amrdma_addr other;
};

static inline bool amrdma_addr_same_ip(const struct amrdma_addr *a, const struct amrdma_addr *b)
{
	return !memcmp(a->ip, b->ip, sizeof(a->ip));
}

bool amrdma_addr_is_v4(const struct amrdma_addr *addr);
bool amrdma_addr_is_any(const struct amrdma_addr *addr);
bool amrdma_addr_is_loopback(const struct amrdma_addr *addr);
void amrdma_addr_tidy(struct amrdma_addr *addr);
bool amrdma_addr_is_own(struct net *net, const struct amrdma_addr *addr);
enum amrdma_reach amrdma_path_reach(struct net *net, int ifindex, const struct amrdma_path *path);
void amrdma_addr_to_socket(const struct amrdma_addr *addr, u16 port,
			   struct sockaddr_storage *socket);

#endif
