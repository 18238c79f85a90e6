// SPDX-License-Identifier: GPL-2.0
/*
 * Which lane leads to an address, and the flows that wait for a dial to find out.
 *
 * A route is only a cache: it is dropped as soon as its lane is found unusable. Dials run on
 * workers, so connecting never waits for the network, and each user has only so many at once.
 */
#include <linux/hashtable.h>
#include <linux/inetdevice.h>
#include <linux/random.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <net/ipv6.h>

#include "base/addr.h"
#include "base/params.h"
#include "base/user.h"
#include "lane/lane.h"
#include "link/link.h"

/* A dial keeps a worker asleep, so one user's dead addresses must not take them all. */
#define USER_DIALS	16

/* While it dials, a route is its user's alone. Two that reach one node get one lane. */
struct route {
	struct hlist_node node;
	struct amrdma_addr addr;	/* its port is the lane's index */
	struct amrdma_lane *lane;	/* NULL while dialling */
	struct amrdma_user *user;	/* NULL afterwards */
	unsigned long deadline;
	struct list_head queued;
	struct list_head waiting;
	struct work_struct dial_work;
};

static DEFINE_MUTEX(routes_lock);
static DEFINE_HASHTABLE(routes, 10);
/* Users choose the addresses, and must not be able to put them all in one chain. */
static hsiphash_key_t hash_key __read_mostly;
/* Apart from the teardowns, which a queue full of sleeping dials must not hold up. */
static struct workqueue_struct *dial_wq;

static bool ip_is_loopback(const struct in6_addr *ip)
{
	if (ipv6_addr_v4mapped(ip))
		return !ip->s6_addr32[3] || ipv4_is_loopback(ip->s6_addr32[3]);
	return ipv6_addr_any(ip) || ipv6_addr_loopback(ip);
}

/* On Ethernet, rdma_cm cannot reach a loopback address, so use a device's own. */
static void loopback_replace(struct amrdma_addr *addr)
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
	if (route->lane)
		amrdma_lane_put(route->lane);
	kfree(route);
}

static void dials_start(struct amrdma_user *user)
{
	struct route *route;

	lockdep_assert_held(&routes_lock);
	while (user->dials.running < USER_DIALS && !list_empty(&user->dials.queued)) {
		route = list_first_entry(&user->dials.queued, struct route, queued);
		list_del(&route->queued);
		user->dials.running++;
		queue_work(dial_wq, &route->dial_work);
	}
}

/* @lane may be the dial's error. Returns false if the lane died, or began to leave, too soon. */
static bool waiting_attach(struct route *route, struct amrdma_lane *lane)
{
	struct amrdma_lane_client *client, *next;

	list_for_each_entry_safe(client, next, &route->waiting, queue) {
		list_del(&client->queue);
		if (IS_ERR(lane)) {
			amrdma_client_ops->detached(client, PTR_ERR(lane));
		} else if (amrdma_client_attach(client, lane)) {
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
	struct amrdma_lane *lane;

	for (;;) {
		lane = amrdma_link_dial(&route->addr, route->deadline);
		mutex_lock(&routes_lock);
		if (waiting_attach(route, lane))
			break;
		mutex_unlock(&routes_lock);
		amrdma_lane_put(lane);
	}
	route->user = NULL;
	if (IS_ERR(lane)) {
		route_free(route);
	} else {
		route->lane = lane;
		amrdma_lane_poll_soon(lane);
	}
	user->dials.running--;
	dials_start(user);
	mutex_unlock(&routes_lock);
	amrdma_user_put(user);
}

/* Finds the route or starts to dial it. Drops those of unusable lanes on the way. */
static struct route *route_get(const struct amrdma_addr *addr, struct amrdma_user *user)
{
	u32 hash = hsiphash(addr, sizeof(*addr), &hash_key);
	struct route *route, *dialling = NULL;
	struct hlist_node *next;

	lockdep_assert_held(&routes_lock);
	hash_for_each_possible_safe(routes, route, next, node, hash) {
		if (route->lane && !amrdma_lane_usable(route->lane))
			route_free(route);
		else if (memcmp(&route->addr, addr, sizeof(*addr)))
			continue;
		else if (route->lane)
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
	list_add_tail(&route->queued, &user->dials.queued);
	dials_start(user);
	return route;
}

/*
 * Attaches @client to the lane to @addr, now or when the lane is up. After
 * success, the detached op is sure to be called some day.
 */
int amrdma_route_attach(struct amrdma_lane_client *client, const struct amrdma_addr *addr,
			u32 own_port, struct amrdma_user *user)
{
	struct amrdma_addr node = *addr;
	struct route *route;
	struct in6_addr ip;

	memcpy(&ip, addr->ip, sizeof(ip));
	/* The sum gives two endpoints the same lane, whichever of them connects. */
	node.port = (own_port + addr->port) % READ_ONCE(amrdma_lanes);
	if (!(ipv6_addr_type(&ip) & IPV6_ADDR_LINKLOCAL))
		node.scope_id = 0;

	if (READ_ONCE(amrdma_local_bypass) && (ip_is_loopback(&ip) || amrdma_addr_is_own(&node)))
		return amrdma_client_attach(client, amrdma_local_pick());

	if (ip_is_loopback(&ip))
		loopback_replace(&node);
	mutex_lock(&routes_lock);
	/* A lane that refuses is unusable, so the next round dials. */
	do {
		route = route_get(&node, user);
	} while (route && route->lane && amrdma_client_attach(client, route->lane));
	if (route && !route->lane)
		list_add_tail(&client->queue, &route->waiting);
	mutex_unlock(&routes_lock);
	return route ? 0 : -ENOMEM;
}

/* On failure too, call amrdma_route_exit(). */
int amrdma_route_init(void)
{
	get_random_bytes(&hash_key, sizeof(hash_key));
	dial_wq = alloc_workqueue("amrdma_dial", WQ_UNBOUND, 0);
	return dial_wq ? 0 : -ENOMEM;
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
}
