// SPDX-License-Identifier: GPL-2.0
/* Node addresses. The module holds each as IPv6, with IPv4 mapped into it, as the uapi does. */
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/route.h>

#include "base/addr.h"

static struct in6_addr addr_ip(const struct amrdma_addr *addr)
{
	struct in6_addr ip;

	memcpy(&ip, addr->ip, sizeof(ip));
	return ip;
}

bool amrdma_addr_is_v4(const struct amrdma_addr *addr)
{
	struct in6_addr ip = addr_ip(addr);

	return ipv6_addr_v4mapped(&ip);
}

bool amrdma_addr_is_any(const struct amrdma_addr *addr)
{
	struct in6_addr ip = addr_ip(addr);

	return ipv6_addr_v4mapped(&ip) ? !ip.s6_addr32[3] : ipv6_addr_any(&ip);
}

bool amrdma_addr_is_loopback(const struct amrdma_addr *addr)
{
	struct in6_addr ip = addr_ip(addr);

	if (amrdma_addr_is_any(addr))
		return true;
	return ipv6_addr_v4mapped(&ip) ? ipv4_is_loopback(ip.s6_addr32[3]) :
	       ipv6_addr_loopback(&ip);
}

/* Leaves only what names a node, so that two such addresses can be compared as bytes. */
void amrdma_addr_tidy(struct amrdma_addr *addr)
{
	struct in6_addr ip = addr_ip(addr);

	addr->port = 0;
	if (!(ipv6_addr_type(&ip) & IPV6_ADDR_LINKLOCAL))
		addr->scope_id = 0;
}

static bool ipv6_is_own(struct net *net, const struct in6_addr *ip, int scope)
{
	struct net_device *netdev;

	if (ipv6_chk_addr(net, ip, dev_get_by_index_rcu(net, scope), 0))
		return true;
	/* That sees only one VRF. */
	for_each_netdev_rcu(net, netdev) {
		if (!scope && netif_is_l3_master(netdev) && ipv6_chk_addr(net, ip, netdev, 0))
			return true;
	}
	return false;
}

/* In any of the namespace's VRFs. Does not sleep. */
bool amrdma_addr_is_own(struct net *net, const struct amrdma_addr *addr)
{
	struct in6_addr ip = addr_ip(addr);
	bool own;

	rcu_read_lock();
	if (ipv6_addr_v4mapped(&ip))
		own = __ip_dev_find(net, ip.s6_addr32[3], false);
	else
		own = ipv6_mod_enabled() && ipv6_is_own(net, &ip, addr->scope_id);
	rcu_read_unlock();
	return own;
}

/* Not ip_route_output_key(), which takes any address to be on a given interface's link. */
static enum amrdma_reach ipv4_reach(struct net *net, int ifindex, __be32 own, __be32 other)
{
	struct flowi4 flow = { .flowi4_oif = ifindex, .saddr = own, .daddr = other };
	enum amrdma_reach reach = AMRDMA_REACH_NONE;
	struct fib_result result;

	rcu_read_lock();
	if (!fib_lookup(net, &flow, &result, 0) && result.type == RTN_UNICAST &&
	    FIB_RES_OIF(result) == ifindex)
		reach = FIB_RES_NHC(result)->nhc_gw_family ? AMRDMA_REACH_GATEWAY :
							     AMRDMA_REACH_DIRECT;
	rcu_read_unlock();
	return reach;
}

static enum amrdma_reach ipv6_reach(struct net *net, int ifindex, const struct in6_addr *own,
				    const struct in6_addr *other)
{
	struct rt6_info *route = rt6_lookup(net, other, own, ifindex, NULL, 1);
	enum amrdma_reach reach = AMRDMA_REACH_NONE;

	if (route && route->rt6i_idev && route->rt6i_idev->dev->ifindex == ifindex)
		reach = route->rt6i_flags & RTF_GATEWAY ? AMRDMA_REACH_GATEWAY :
			AMRDMA_REACH_DIRECT;
	ip6_rt_put(route);
	return reach;
}

/* Whether the interface has a route for @path, in its VRF or by a rule for its address. */
enum amrdma_reach amrdma_path_reach(struct net *net, int ifindex, const struct amrdma_path *path)
{
	struct in6_addr own = addr_ip(&path->own), other = addr_ip(&path->other);

	if (ipv6_addr_v4mapped(&own) != ipv6_addr_v4mapped(&other))
		return AMRDMA_REACH_NONE;
	if (ipv6_addr_v4mapped(&own))
		return ipv4_reach(net, ifindex, own.s6_addr32[3], other.s6_addr32[3]);
	if (!ipv6_mod_enabled() || ipv6_addr_type(&other) & IPV6_ADDR_LINKLOCAL)
		return AMRDMA_REACH_NONE;
	return ipv6_reach(net, ifindex, &own, &other);
}

void amrdma_addr_to_socket(const struct amrdma_addr *addr, u16 port,
			   struct sockaddr_storage *socket)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)socket;
	struct sockaddr_in *v4 = (struct sockaddr_in *)socket;
	struct in6_addr ip = addr_ip(addr);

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
