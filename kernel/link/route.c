// SPDX-License-Identifier: GPL-2.0
/*
 * Which lane leads to an address, and the flows that wait for a dial to find out.
 *
 * A route is only a cache: it is dropped as soon as its lane is found unusable. Dials run on
 * workers, so connecting never waits for the network, and each user has only so many at once.
 */
#include <linux/inetdevice.h>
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
struct route_key {
	struct amrdma_addr addr;	/* its port is the lane's index */
	struct amrdma_user *user;	/* NULL after the dial */
};

/* Keys are compared as bytes, so they must have no padding. */
static_assert(sizeof(struct route_key) == sizeof(struct amrdma_addr) + sizeof(void *));

struct route {
	struct rb_node node;
	struct route_key key;
	struct amrdma_lane *lane;	/* NULL while dialling */
	bool adding;			/* a lane that its flows can do without */
	enum amrdma_quota quota;	/* what the dial is charged to */
	unsigned long deadline;
	struct list_head queued;
	struct list_head waiting;
	struct work_struct dial_work;
};

static DEFINE_SPINLOCK(routes_lock);
/* Users choose the addresses, and how many, so this is a tree and not a hash table. */
static struct rb_root routes;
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

static int key_compare(const void *key, const struct rb_node *node)
{
	return memcmp(key, &rb_entry(node, struct route, node)->key, sizeof(struct route_key));
}

static bool route_less(struct rb_node *a, const struct rb_node *b)
{
	return key_compare(&rb_entry(a, struct route, node)->key, b) < 0;
}

static struct route *route_find(const struct amrdma_addr *addr, struct amrdma_user *user)
{
	const struct route_key key = { *addr, user };

	lockdep_assert_held(&routes_lock);
	return rb_entry_safe(rb_find(&key, &routes, key_compare), struct route, node);
}

static void route_free(struct route *route)
{
	rb_erase(&route->node, &routes);
	if (route->lane)
		amrdma_lane_put(route->lane);
	kfree(route);
}

/* Takes NULL too. Returns false if the route is gone. */
static bool route_keep(struct route *route)
{
	if (!route || !route->lane || amrdma_lane_usable(route->lane))
		return route;
	route_free(route);
	return false;
}

/* Makes a route that has dialled everyone's. */
static void route_publish(struct route *route)
{
	struct route *old = route_find(&route->key.addr, NULL);

	if (old)
		route_free(old);
	rb_erase(&route->node, &routes);
	route->key.user = NULL;
	rb_add(&route->node, &routes, route_less);
	/* Or the routes to addresses that nobody asks for again would pile up. */
	route_keep(rb_entry_safe(rb_prev(&route->node), struct route, node));
	route_keep(rb_entry_safe(rb_next(&route->node), struct route, node));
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

/*
 * @lane may be the dial's error. Returns false if the lane died, or began to leave, too soon.
 * It lets go of the lock for each flow.
 */
static bool waiting_attach(struct route *route, struct amrdma_lane *lane) __must_hold(&routes_lock)
{
	struct amrdma_lane_client *client;
	int err = 0;

	while (!err && !list_empty(&route->waiting)) {
		client = list_first_entry(&route->waiting, struct amrdma_lane_client, queue);
		list_del(&client->queue);
		spin_unlock(&routes_lock);
		if (IS_ERR(lane))
			amrdma_client_ops->detached(client, PTR_ERR(lane));
		else
			err = amrdma_client_attach(client, lane);
		cond_resched();
		spin_lock(&routes_lock);
		if (err)
			list_add(&client->queue, &route->waiting);
	}
	return !err;
}

/* Returns a reference to the usable lane that is known to lead to @addr, or NULL. */
static struct amrdma_lane *lane_find(const struct amrdma_addr *addr)
{
	struct amrdma_lane *lane = NULL;
	struct route *route;

	spin_lock(&routes_lock);
	route = route_find(addr, NULL);
	if (route_keep(route)) {
		lane = route->lane;
		kref_get(&lane->ref);
	}
	spin_unlock(&routes_lock);
	return lane;
}

/* For a dial that now goes for the link's first lane. Returns false at the user's quota. */
static bool route_charge_as_link(struct route *route)
{
	if (route->quota == AMRDMA_QUOTA_LINKS)
		return true;
	if (amrdma_user_charge(route->key.user, AMRDMA_QUOTA_LINKS, 1))
		return false;
	amrdma_user_uncharge(route->key.user, route->quota, 1);
	route->quota = AMRDMA_QUOTA_LINKS;
	return true;
}

/* A lane that is only to be added gets half of the time, and its flows then take the first. */
static struct amrdma_lane *route_dial(struct route *route)
{
	struct amrdma_addr addr = route->key.addr;
	struct amrdma_lane *lane;

	if (!route->adding)
		return amrdma_link_dial(&addr, route->deadline);
	/* A dial that this node then refused would leave the other with a lane for nothing. */
	if (route->quota == AMRDMA_QUOTA_LANES && amrdma_table_has_room(addr.port)) {
		lane = amrdma_link_dial(&addr, route->deadline - amrdma_timeout() / 2);
		if (!IS_ERR(lane))
			return lane;
	}
	/* A full node of release 0.1 would refuse even a dial that only finds the first lane. */
	addr.port = 0;
	lane = lane_find(&addr);
	if (lane)
		return lane;
	if (!route_charge_as_link(route))
		return ERR_PTR(-EXFULL);
	return amrdma_link_dial(&addr, route->deadline);
}

static void dial_work(struct work_struct *work)
{
	struct route *route = container_of(work, struct route, dial_work);
	struct amrdma_user *user = route->key.user;
	enum amrdma_quota quota;
	struct amrdma_lane *lane;
	bool taken;

	for (;;) {
		lane = route_dial(route);
		quota = route->quota;
		taken = !IS_ERR(lane) && amrdma_lane_take_charge(lane, user, quota);
		spin_lock(&routes_lock);
		if (waiting_attach(route, lane))
			break;
		spin_unlock(&routes_lock);
		amrdma_lane_put(lane);
		/* That lane is going, and will give back the charge that it took. */
		if (taken)
			amrdma_user_count(user, quota, 1);
	}
	if (!IS_ERR(lane)) {
		amrdma_lane_poll_soon(lane);
		route->lane = lane;
	}
	/* If the first lane stood in, later flows try again for their own. */
	if (route->lane && lane->key.index == route->key.addr.port)
		route_publish(route);
	else
		route_free(route);
	user->dials.running--;
	dials_start(user);
	spin_unlock(&routes_lock);
	if (!taken)
		amrdma_user_uncharge(user, quota, 1);
	amrdma_user_put(user);
}

/* Returns false at the user's quota. A flow cannot do without a lane that the site has fixed. */
static bool route_start(struct route *route, const struct amrdma_addr *addr,
			struct amrdma_user *user)
{
	route->adding = addr->port && !READ_ONCE(amrdma_lanes);
	route->quota = route->adding ? AMRDMA_QUOTA_LANES : AMRDMA_QUOTA_LINKS;
	if (amrdma_user_charge(user, route->quota, 1))
		return false;
	route->key = (struct route_key) { *addr, amrdma_user_hold(user) };
	route->deadline = jiffies + amrdma_timeout();
	INIT_LIST_HEAD(&route->waiting);
	INIT_WORK(&route->dial_work, dial_work);
	rb_add(&route->node, &routes, route_less);
	list_add_tail(&route->queued, &user->dials.queued);
	dials_start(user);
	return true;
}

/* Returns the route that leads to @addr or is dialling it, which may be @new. NULL at the quota. */
static struct route *route_choose(struct route *new, const struct amrdma_addr *addr,
				  struct amrdma_user *user)
{
	struct route *route = route_find(addr, NULL);

	if (route_keep(route))
		return route;
	route = route_find(addr, user);
	if (route)
		return route;
	return route_start(new, addr, user) ? new : NULL;
}

/* Returns a reference to the lane, or NULL if the client now waits for a dial, or an error. */
static struct amrdma_lane *route_get(struct amrdma_lane_client *client,
				     const struct amrdma_addr *addr, struct amrdma_user *user)
{
	struct route *new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT), *route;
	struct amrdma_addr first = *addr;
	struct amrdma_lane *lane;

	if (!new)
		return ERR_PTR(-ENOMEM);
	first.port = 0;
	spin_lock(&routes_lock);
	/* At the quota, a link's first lane stands in. */
	route = route_choose(new, addr, user) ?: route_choose(new, &first, user);
	lane = route ? route->lane : ERR_PTR(-EXFULL);
	if (!IS_ERR_OR_NULL(lane))
		kref_get(&lane->ref);
	else if (!lane)
		list_add_tail(&client->queue, &route->waiting);
	spin_unlock(&routes_lock);
	if (route != new)
		kfree(new);
	return lane;
}

/*
 * Attaches @client to that lane to @addr, now or when the lane is up. After
 * success, the detached op is sure to be called some day.
 */
int amrdma_route_attach(struct amrdma_lane_client *client, const struct amrdma_addr *addr,
			u32 lane_index, struct amrdma_user *user)
{
	struct amrdma_addr node = *addr;
	struct amrdma_lane *lane;
	struct in6_addr ip;
	int err;

	memcpy(&ip, addr->ip, sizeof(ip));
	node.port = lane_index;
	if (!(ipv6_addr_type(&ip) & IPV6_ADDR_LINKLOCAL))
		node.scope_id = 0;

	if (READ_ONCE(amrdma_local_bypass) && (ip_is_loopback(&ip) || amrdma_addr_is_own(&node)))
		return amrdma_client_attach(client, amrdma_local_pick());

	if (ip_is_loopback(&ip))
		loopback_replace(&node);
	/* A lane that refuses is unusable, so the next round dials. */
	do {
		lane = route_get(client, &node, user);
		if (IS_ERR_OR_NULL(lane))
			return PTR_ERR(lane);
		err = amrdma_client_attach(client, lane);
		amrdma_lane_put(lane);
	} while (err);
	return 0;
}

/* On failure too, call amrdma_route_exit(). */
int amrdma_route_init(void)
{
	dial_wq = alloc_workqueue("amrdma_dial", WQ_UNBOUND, 0);
	return dial_wq ? 0 : -ENOMEM;
}

/* Call amrdma_node_stop() first, which cuts the dials short. */
void amrdma_route_exit(void)
{
	if (dial_wq)
		destroy_workqueue(dial_wq);
	while (routes.rb_node)
		route_free(rb_entry(routes.rb_node, struct route, node));
}
