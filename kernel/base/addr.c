// SPDX-License-Identifier: GPL-2.0
/* Node addresses. The module holds each as IPv6, with IPv4 mapped into it, as the uapi does. */
#include <net/addrconf.h>
#include <net/ipv6.h>
#include <net/route.h>

#include "base/addr.h"

bool amrdma_addr_is_own(const struct amrdma_addr *addr)
{
	struct net_device *netdev;
	struct in6_addr ip;
	bool own;

	memcpy(&ip, addr->ip, sizeof(ip));
	if (ipv6_addr_v4mapped(&ip))
		return inet_addr_type(&init_net, ip.s6_addr32[3]) == RTN_LOCAL;
	rcu_read_lock();
	netdev = dev_get_by_index_rcu(&init_net, addr->scope_id);
	own = IS_ENABLED(CONFIG_IPV6) && ipv6_chk_addr(&init_net, &ip, netdev, 0);
	rcu_read_unlock();
	return own;
}

void amrdma_addr_to_socket(const struct amrdma_addr *addr, u16 port,
			   struct sockaddr_storage *socket)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)socket;
	struct sockaddr_in *v4 = (struct sockaddr_in *)socket;
	struct in6_addr ip;

	memcpy(&ip, addr->ip, sizeof(ip));
	memset(socket, 0, sizeof(*socket));
	if (ipv6_addr_v4mapped(&ip)) {
		v4->sin_family = AF_INET;
		v4->sin_port = htons(port);
		v4->sin_addr.s_addr = ip.s6_addr32[3];
	} else {
		v6->sin6_family = AF_INET6;
		v6->sin6_port = htons(port);
		v6->sin6_addr = ip;
		v6->sin6_scope_id = addr->scope_id;
	}
}
