// SPDX-License-Identifier: GPL-2.0
/*
 * Which lane leads to an address, and the flows that wait for a dial to find out.
 *
 * A route is only a cache: it is dropped as soon as its lane is found unusable. Dials run on
 * workers, so connecting never waits for the network, and each user has only so many at once.
 */
#include <linux/jhash.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "base/params.h"
#include "base/user.h"
#include "lane/lane.h"
#include "link/link.h"

/* A dial keeps a worker asleep, so one user's dead addresses must not take them all. */
#define USER_DIALS	16

/* While it dials, a route is its user's alone. Two that reach one node get one lane. */
struct route_key {
	struct amrdma_wish wish;
	struct amrdma_user *user;	/* NULL after the dial */
};

/* Keys are compared as bytes, so they must have no padding. */
static_assert(sizeof(struct route_key) == sizeof(struct amrdma_path) + 8 + 2 * sizeof(void *));

/* It holds its node. */
struct route {
	struct rb_node node;
	struct route_key key;
	struct amrdma_lane *lane;	/* NULL while dialling */
	int doubts;			/* the count for its address when it began */
	bool adding;			/* a lane that its flows can do without */
	bool stood_in;			/* and they have to */
	enum amrdma_quota quota;	/* what the dial is charged to */
	unsigned long deadline;		/* of the dial, and later of a makeshift */
	int error;			/* that of the route which it has followed */
	struct amrdma_seek seek;
	bool lapsed;			/* whether its address had, when it was published */
	struct list_head queued;
	struct list_head waiting;
	struct list_head followers;	/* routes that need this one's lane, to learn the paths */
	struct work_struct dial_work;
};

static DEFINE_SPINLOCK(routes_lock);
/* Users choose the addresses, and how many, so this is a tree and not a hash table. */
static struct rb_root routes;
/* Apart from the teardowns, which a queue full of sleeping dials must not hold up. */
static struct workqueue_struct *dial_wq;

/* Addresses share these. A needless doubt only costs a dial. */
static atomic_t *doubts_of(const struct amrdma_addr *addr)
{
	static atomic_t doubts[1024];

	return &doubts[jhash(addr->ip, sizeof(addr->ip), 0) % ARRAY_SIZE(doubts)];
}

/*
 * Has the next flow to an address that has moved dial again. It takes no lock, so a lane may call.
 */
void amrdma_routes_doubt(const struct amrdma_addr *addr)
{
	atomic_inc(doubts_of(addr));
}

static struct amrdma_wish wish_for_first_lane(const struct amrdma_wish *wish)
{
	return (struct amrdma_wish) { wish->node, wish->path };
}

static int key_compare(const void *key, const struct rb_node *node)
{
	return memcmp(key, &rb_entry(node, struct route, node)->key, sizeof(struct route_key));
}

static bool route_less(struct rb_node *a, const struct rb_node *b)
{
	return key_compare(&rb_entry(a, struct route, node)->key, b) < 0;
}

static struct route *route_find(const struct amrdma_wish *wish, struct amrdma_user *user)
{
	const struct route_key key = { *wish, user };

	lockdep_assert_held(&routes_lock);
	return rb_entry_safe(rb_find(&key, &routes, key_compare), struct route, node);
}

static void route_free(struct route *route)
{
	rb_erase(&route->node, &routes);
	if (route->lane)
		amrdma_lane_put(route->lane);
	amrdma_node_put(route->key.wish.node);
	kfree(route);
}

static bool route_holds(const struct route *route)
{
	const struct amrdma_addr *addr = &route->key.wish.path.other;

	if (route->seek.makeshift && time_after(jiffies, route->deadline))
		return false;
	return amrdma_lane_usable(route->lane) && route->doubts == atomic_read(doubts_of(addr)) &&
	       route->lapsed == amrdma_lane_has_lapsed(route->lane, addr);
}

/* Takes NULL too. Returns false if the route is gone. */
static bool route_keep(struct route *route)
{
	if (!route || !route->lane || route_holds(route))
		return route;
	route_free(route);
	return false;
}

/* Makes a route that has dialled everyone's. */
static void route_publish(struct route *route)
{
	struct route *old = route_find(&route->key.wish, NULL);

	if (old)
		route_free(old);
	rb_erase(&route->node, &routes);
	route->key.user = NULL;
	route->deadline = jiffies + AMRDMA_SHUN_JIFFIES;
	route->lapsed = amrdma_lane_has_lapsed(route->lane, &route->key.wish.path.other);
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
		if (IS_ERR(lane)) {
			client->cause = route->seek.cause;
			amrdma_client_ops->detached(client, PTR_ERR(lane));
		} else {
			err = amrdma_client_attach(client, lane);
		}
		cond_resched();
		spin_lock(&routes_lock);
		if (err)
			list_add(&client->queue, &route->waiting);
	}
	return !err;
}

/* Returns a reference to the usable lane that is known for @wish, or NULL. */
static struct amrdma_lane *lane_find(const struct amrdma_wish *wish)
{
	struct amrdma_lane *lane = NULL;
	struct route *route;

	spin_lock(&routes_lock);
	route = route_find(wish, NULL);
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

static struct amrdma_lane *route_seek(struct route *route, const struct amrdma_wish *wish,
				      unsigned long deadline)
{
	struct amrdma_wish plain = wish_for_first_lane(wish);
	struct amrdma_lane *first = wish->rail ? lane_find(&plain) : NULL, *lane;

	route->seek = (struct amrdma_seek) { .deadline = deadline };
	if (!first)
		return amrdma_link_seek(wish, &route->seek);
	lane = amrdma_link_seek_beside(first, wish, &route->seek);
	/* Its address may have moved since, and then the first lane's route will find that. */
	route->seek.makeshift |= amrdma_lane_has_lapsed(first, &wish->path.other);
	amrdma_lane_put(first);
	return lane;
}

/* A lane that is only to be added gets half of the time, and its flows then take the first. */
static struct amrdma_lane *route_dial(struct route *route)
{
	struct amrdma_wish plain = wish_for_first_lane(&route->key.wish);
	struct amrdma_lane *lane;

	if (route->error)
		return ERR_PTR(route->error);
	if (!route->adding)
		return route_seek(route, &route->key.wish, route->deadline);
	/* A dial that this node then refused would leave the other with a lane for nothing. */
	if (route->quota == AMRDMA_QUOTA_LANES && amrdma_table_has_room(1)) {
		lane = route_seek(route, &route->key.wish, route->deadline - amrdma_timeout() / 2);
		if (!IS_ERR(lane))
			return lane;
	}
	route->stood_in = true;
	/* A full node of release 0.1 would refuse even a dial that only finds the first lane. */
	lane = lane_find(&plain);
	if (lane)
		return lane;
	route->seek.cause = AMRDMA_CAUSE(NONE);
	if (!route_charge_as_link(route))
		return ERR_PTR(-EXFULL);
	return route_seek(route, &plain, route->deadline);
}

/* Their own time starts now. They share a failure, so that no flow waits for it twice. */
static void followers_release(struct route *route, int error)
{
	struct route *follower;

	lockdep_assert_held(&routes_lock);
	list_for_each_entry(follower, &route->followers, queued) {
		follower->deadline = jiffies + amrdma_timeout();
		follower->error = error;
		follower->seek.cause = route->seek.cause;
	}
	list_splice_tail(&route->followers, &route->key.user->dials.queued);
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
	followers_release(route, PTR_ERR_OR_ZERO(lane));
	/* If the first lane stood in, later flows try again for their own. */
	if (route->lane && !route->stood_in && !amrdma_node_stopped(route->key.wish.node))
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

/*
 * It dials once @leader has, if there is one. Returns false at the user's quota. A flow cannot do
 * without a lane that the site has fixed.
 */
static bool route_start(struct route *route, const struct amrdma_wish *wish,
			struct amrdma_user *user, struct route *leader)
{
	route->adding = (wish->lane || wish->rail) && !READ_ONCE(amrdma_lanes);
	route->quota = route->adding ? AMRDMA_QUOTA_LANES : AMRDMA_QUOTA_LINKS;
	if (amrdma_user_charge(user, route->quota, 1))
		return false;
	route->key = (struct route_key) { *wish, amrdma_user_hold(user) };
	amrdma_node_hold(wish->node);
	route->doubts = atomic_read(doubts_of(&wish->path.other));
	route->deadline = jiffies + amrdma_timeout();
	INIT_LIST_HEAD(&route->waiting);
	INIT_LIST_HEAD(&route->followers);
	INIT_WORK(&route->dial_work, dial_work);
	rb_add(&route->node, &routes, route_less);
	list_add_tail(&route->queued, leader ? &leader->followers : &user->dials.queued);
	dials_start(user);
	return true;
}

/* Returns the route that has the lane or is dialling it, or NULL. */
static struct route *route_known(const struct amrdma_wish *wish, struct amrdma_user *user)
{
	struct route *route = route_find(wish, NULL);

	return route_keep(route) ? route : route_find(wish, user);
}

/* Returns the route to wait for, or NULL at the quota. It may take either of @spares. */
static struct route *route_choose(struct route **spares, const struct amrdma_wish *wish,
				  struct amrdma_user *user)
{
	struct amrdma_wish plain = wish_for_first_lane(wish);
	struct route *route = route_known(wish, user), *first;

	if (route)
		return route;
	if (!wish->rail && route_start(spares[0], wish, user, NULL))
		return xchg(&spares[0], NULL);
	first = route_known(&plain, user);
	if (!first && route_start(spares[0], &plain, user, NULL))
		first = xchg(&spares[0], NULL);
	if (first && wish->rail && route_start(spares[1], wish, user, first->lane ? NULL : first))
		return xchg(&spares[1], NULL);
	/* At the quota, a link's first lane stands in. */
	return first;
}

/* Returns a reference to the lane, or NULL if the client now waits for a dial, or an error. */
static struct amrdma_lane *route_get(struct amrdma_lane_client *client,
				     const struct amrdma_wish *wish, struct amrdma_user *user)
{
	struct amrdma_lane *lane = ERR_PTR(-ENOMEM);
	struct route *spares[2] = {}, *route;

	spares[0] = kzalloc(sizeof(*route), GFP_KERNEL_ACCOUNT);
	if (wish->rail)
		spares[1] = kzalloc(sizeof(*route), GFP_KERNEL_ACCOUNT);
	if (!spares[0] || (wish->rail && !spares[1]))
		goto out;
	spin_lock(&routes_lock);
	route = route_choose(spares, wish, user);
	lane = route ? route->lane : ERR_PTR(-EXFULL);
	if (!IS_ERR_OR_NULL(lane))
		kref_get(&lane->ref);
	else if (!lane)
		list_add_tail(&client->queue, &route->waiting);
	spin_unlock(&routes_lock);
out:
	kfree(spares[0]);
	kfree(spares[1]);
	return lane;
}

/*
 * Attaches @client to a lane, now or when the lane is up. After success, the detached op is sure
 * to be called some day.
 */
int amrdma_route_attach(struct amrdma_lane_client *client, const struct amrdma_wish *given,
			struct amrdma_user *user)
{
	bool loopback = amrdma_addr_is_loopback(&given->path.other);
	struct amrdma_wish wish = *given;
	struct amrdma_lane *lane;
	int err;

	if (READ_ONCE(amrdma_local_bypass) &&
	    (loopback || amrdma_addr_is_own(wish.node->net, &wish.path.other)))
		return amrdma_client_attach(client, amrdma_local_pick());

	if (loopback)
		amrdma_local_replace_loopback(wish.node->net, &wish.path.other);
	/* A lane that refuses is unusable, so the next round dials. */
	do {
		lane = route_get(client, &wish, user);
		if (IS_ERR_OR_NULL(lane))
			return PTR_ERR(lane);
		err = amrdma_client_attach(client, lane);
		amrdma_lane_put(lane);
	} while (err);
	return 0;
}

static int node_compare(const void *node, const struct rb_node *entry)
{
	return memcmp(&node, &rb_entry(entry, struct route, node)->key.wish.node, sizeof(node));
}

/* For a node that has stopped. Its dials publish nothing more, and free their own routes. */
void amrdma_routes_drop(struct amrdma_node *node)
{
	struct rb_node *entry, *next;

	spin_lock(&routes_lock);
	for (entry = rb_find_first(node, &routes, node_compare); entry; entry = next) {
		next = rb_next_match(node, entry, node_compare);
		if (rb_entry(entry, struct route, node)->lane)
			route_free(rb_entry(entry, struct route, node));
	}
	spin_unlock(&routes_lock);
}

/* On failure too, call amrdma_route_exit(). */
int amrdma_route_init(void)
{
	dial_wq = alloc_workqueue("amrdma_dial", WQ_UNBOUND, 0);
	return dial_wq ? 0 : -ENOMEM;
}

/* Stop every node first, which cuts the dials short. */
void amrdma_route_exit(void)
{
	if (dial_wq)
		destroy_workqueue(dial_wq);
}
