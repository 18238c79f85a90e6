// SPDX-License-Identifier: GPL-2.0
/* Which link leads to an address, and the flows that wait for the answer. */
#include <linux/hashtable.h>
#include <linux/inetdevice.h>
#include <linux/jhash.h>
#include <linux/slab.h>
#include <net/ipv6.h>

#include "link/dial.h"
#include "lane/lane.h"
#include "base/params.h"
#include "link/route.h"
#include "base/user.h"

/* Each has one lock, so same-node flows are spread over several. */
#define LOCAL_LINKS	16
/* A dial keeps a worker asleep, so one user's dead addresses must not take them all. */
#define USER_DIALS	16

/* While it dials, a route is its user's alone. Two that reach one node get one link. */
struct route {
	struct hlist_node node;
	struct amrdma_addr addr;
	struct amrdma_link *link;	/* NULL while dialling */
	struct amrdma_user *user;	/* NULL afterwards */
	unsigned long deadline;
	struct list_head queued;
	struct list_head waiting;
	struct work_struct dial_work;
};

static DEFINE_MUTEX(routes_lock);
static DEFINE_HASHTABLE(routes, 10);
static struct amrdma_link *local_links[LOCAL_LINKS];
static unsigned int local_link_count;
/* Apart from the teardowns, which a queue full of sleeping dials must not hold up. */
static struct workqueue_struct *dial_wq;

static bool is_loopback(const struct in6_addr *ip)
{
	if (ipv6_addr_v4mapped(ip))
		return !ip->s6_addr32[3] || ipv4_is_loopback(ip->s6_addr32[3]);
	return ipv6_addr_any(ip) || ipv6_addr_loopback(ip);
}

/* On Ethernet, rdma_cm cannot reach a loopback address, so use a device's own. */
static void replace_loopback(struct amrdma_addr *addr)
{
	struct net_device *netdev;
	struct ib_device *device;
	struct in6_addr ip;
	__be32 ip4 = 0;

	rcu_read_lock();
	for_each_netdev_rcu(&init_net, netdev) {
		device = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
		if (!device)
			continue;
		ib_device_put(device);
		if (netif_running(netdev))
			ip4 = inet_select_addr(netdev, 0, RT_SCOPE_LINK);
		if (ip4)
			break;
	}
	rcu_read_unlock();
	if (ip4) {
		ipv6_addr_set_v4mapped(ip4, &ip);
		memcpy(addr->ip, &ip, sizeof(ip));
	}
}

static void route_free(struct route *route)
{
	hash_del(&route->node);
	if (route->link)
		amrdma_link_put(route->link);
	kfree(route);
}

static void start_dials(struct amrdma_user *user)
{
	struct route *route;

	lockdep_assert_held(&routes_lock);
	while (user->dials < USER_DIALS && !list_empty(&user->queued_dials)) {
		route = list_first_entry(&user->queued_dials, struct route, queued);
		list_del(&route->queued);
		user->dials++;
		queue_work(dial_wq, &route->dial_work);
	}
}

/* Returns false if the link died, or began to leave, before it had taken them all. */
static bool attach_waiting(struct route *route, struct amrdma_link *link)
{
	struct amrdma_client *client, *next;

	list_for_each_entry_safe(client, next, &route->waiting, queue) {
		list_del(&client->queue);
		if (IS_ERR(link)) {
			amrdma_client_detached(client, PTR_ERR(link));
		} else if (amrdma_link_attach(link, client)) {
			list_add(&client->queue, &route->waiting);
			return false;
		}
		cond_resched();
	}
	return true;
}

static void dial_work(struct work_struct *work)
{
	struct route *route = container_of(work, struct route, dial_work);
	struct amrdma_user *user = route->user;
	struct amrdma_link *link;

	for (;;) {
		link = amrdma_dial(&route->addr, route->deadline);
		mutex_lock(&routes_lock);
		if (attach_waiting(route, link))
			break;
		mutex_unlock(&routes_lock);
		amrdma_link_put(link);
	}
	route->user = NULL;
	if (IS_ERR(link)) {
		route_free(route);
	} else {
		route->link = link;
		amrdma_link_poll_soon(link);
	}
	user->dials--;
	start_dials(user);
	mutex_unlock(&routes_lock);
	amrdma_user_put(user);
}

/* Finds the route or starts to dial it. Drops those of unusable links on the way. */
static struct route *route_get(const struct amrdma_addr *addr, struct amrdma_user *user)
{
	u32 hash = jhash(addr, sizeof(*addr), 0);
	struct route *route, *dialling = NULL;
	struct hlist_node *next;

	lockdep_assert_held(&routes_lock);
	hash_for_each_possible_safe(routes, route, next, node, hash) {
		if (route->link && !amrdma_link_usable(route->link))
			route_free(route);
		else if (memcmp(&route->addr, addr, sizeof(*addr)))
			continue;
		else if (route->link)
			return route;
		else if (route->user == user)
			dialling = route;
	}
	if (dialling)
		return dialling;
	route = kzalloc(sizeof(*route), GFP_KERNEL);
	if (!route)
		return NULL;
	route->addr = *addr;
	route->user = amrdma_user_hold(user);
	route->deadline = jiffies + amrdma_timeout();
	INIT_LIST_HEAD(&route->waiting);
	INIT_WORK(&route->dial_work, dial_work);
	hash_add(routes, &route->node, hash);
	list_add_tail(&route->queued, &user->queued_dials);
	start_dials(user);
	return route;
}

/*
 * Attaches @client to the link to @addr, now or when the link is up. After
 * success, amrdma_client_detached() is sure to be called some day.
 */
int amrdma_route_attach(struct amrdma_client *client, const struct amrdma_addr *addr, u32 own_port,
			struct amrdma_user *user)
{
	struct amrdma_addr node = *addr;
	static atomic_t next_local;
	struct route *route;
	struct in6_addr ip;
	int err = 0;

	memcpy(&ip, addr->ip, sizeof(ip));
	/* A route has a lane for a port. Two endpoints get the same one from either side. */
	node.port = (own_port + addr->port) % READ_ONCE(amrdma_lanes);
	if (!(ipv6_addr_type(&ip) & IPV6_ADDR_LINKLOCAL))
		node.scope_id = 0;

	if (READ_ONCE(amrdma_local_bypass) && (is_loopback(&ip) || amrdma_addr_is_own(&node))) {
		u32 i = (u32)atomic_inc_return(&next_local) % local_link_count;

		return amrdma_link_attach(local_links[i], client);
	}

	if (is_loopback(&ip))
		replace_loopback(&node);
	mutex_lock(&routes_lock);
	/* A link that refuses is unusable, so the next round dials. */
	do {
		route = route_get(&node, user);
		if (!route)
			err = -ENOMEM;
		else if (!route->link)
			list_add_tail(&client->queue, &route->waiting);
	} while (route && route->link && amrdma_link_attach(route->link, client));
	mutex_unlock(&routes_lock);
	return err;
}

/* On failure too, call amrdma_route_exit(). */
int amrdma_route_init(void)
{
	dial_wq = alloc_workqueue("amrdma_dial", WQ_UNBOUND, 0);
	if (!dial_wq)
		return -ENOMEM;
	while (local_link_count < min_t(unsigned int, num_possible_cpus(), LOCAL_LINKS)) {
		struct amrdma_link *link = amrdma_link_alloc_local();

		if (!link)
			return -ENOMEM;
		kref_get(&link->ref);
		local_links[local_link_count++] = link;
	}
	return 0;
}

/* Call amrdma_node_stop() first, which cuts the dials short. */
void amrdma_route_exit(void)
{
	struct hlist_node *next;
	struct route *route;
	unsigned int i;

	if (dial_wq)
		destroy_workqueue(dial_wq);
	hash_for_each_safe(routes, i, next, route, node)
		route_free(route);
	for (i = 0; i < local_link_count; i++)
		amrdma_link_put(local_links[i]);
}
