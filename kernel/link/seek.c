// SPDX-License-Identifier: GPL-2.0
/* Which paths to dial for a new lane, and for how long each. Any of them may lead nowhere. */
#include <linux/slab.h>

#include "base/params.h"
#include "lane/lane.h"
#include "link/link.h"
#include "rdma/handshake.h"

/* Leaves one address of each interface that has a route to @to. */
static void sources_find(struct amrdma_node *node, const struct amrdma_addr *to,
			 struct amrdma_interfaces *list)
{
	u32 i, kept = 0;

	amrdma_interfaces_list(node, list, false);
	for (i = 0; i < list->count; i++) {
		struct amrdma_path path = { list->at[i].addr, *to };
		int ifindex = list->at[i].ifindex;

		if ((!kept || list->at[kept - 1].ifindex != ifindex) &&
		    amrdma_path_reach(node->net, ifindex, &path))
			list->at[kept++] = list->at[i];
	}
	list->count = kept;
}

/* Whether another interface might do better. Any other error is the other node's answer. */
static bool path_failed(const struct amrdma_lane *lane)
{
	long err = PTR_ERR(lane);

	return err == -EHOSTUNREACH || err == -ENODEV || err == -ENETUNREACH;
}

/* The deadline for one of so many @ways, which is never too near for a dial. */
static unsigned long time_share(unsigned long deadline, u32 ways)
{
	unsigned long left = max((long)(deadline - jiffies), 0L);

	return deadline - left + min(left, max(left / ways, amrdma_keepalive_dial_time()));
}

/* A node that has answered, but was busy until its share of the time ran out, gets the rest. */
static struct amrdma_lane *share_dial(struct amrdma_dial *dial, u32 index, unsigned long deadline,
				      u32 ways)
{
	struct amrdma_lane *lane;

	dial->deadline = time_share(deadline, ways);
	lane = amrdma_link_dial(dial, index);
	if (lane != ERR_PTR(-EXFULL) || !time_in_range_open(jiffies, dial->deadline, deadline))
		return lane;
	dial->deadline = deadline;
	return amrdma_link_dial(dial, index);
}

/*
 * Dials as the routing table says, and then from each other interface that has a route. Those may
 * be in a VRF, or be further ports on one subnet.
 */
static struct amrdma_lane *sources_dial(const struct amrdma_wish *wish, unsigned long deadline,
					struct amrdma_cause *cause)
{
	struct amrdma_interfaces *sources = kzalloc(sizeof(*sources), GFP_KERNEL);
	struct amrdma_dial dial = { .node = wish->node, .path = wish->path };
	struct amrdma_lane *lane;
	int tried;
	u32 i;

	*cause = AMRDMA_CAUSE(RESOURCE, .error = ENOMEM);
	if (!sources)
		return ERR_PTR(-ENOMEM);
	if (amrdma_addr_is_any(&wish->path.own))
		sources_find(wish->node, &wish->path.other, sources);
	lane = share_dial(&dial, wish->lane, deadline, sources->count ?: 1);
	tried = dial.ifindex;
	for (i = 0; i < sources->count && path_failed(lane); i++) {
		if (sources->at[i].ifindex == tried || time_after_eq(jiffies, deadline))
			continue;
		dial.path.own = sources->at[i].addr;
		lane = share_dial(&dial, wish->lane, deadline, sources->count - i);
	}
	kfree(sources);
	*cause = dial.failure.cause;
	return lane;
}

/*
 * Returns a reference. If nobody answers at the address, a lane to the node that has listed it will
 * do. Programs go on using the addresses that they began with, when a port has failed.
 */
struct amrdma_lane *amrdma_link_seek(const struct amrdma_wish *wish, struct amrdma_seek *seek)
{
	struct amrdma_lane *owner = NULL, *lane;
	unsigned long deadline = seek->deadline;

	if (amrdma_addr_is_any(&wish->path.own))
		owner = amrdma_paths_find_owner(wish->node, &wish->path.other);
	if (owner && amrdma_lane_has_lapsed(owner, &wish->path.other))
		deadline = time_share(deadline, U32_MAX);
	lane = sources_dial(wish, deadline, &seek->cause);
	/* A node that has answered, if only to refuse, is not to be passed by. */
	seek->makeshift = owner && path_failed(lane) && lane != ERR_PTR(-ENETUNREACH) &&
			  seek->cause.kind != AMRDMA_CAUSE_REFUSED && amrdma_lane_usable(owner);
	if (seek->makeshift)
		return owner;
	if (owner)
		amrdma_lane_put(owner);
	return lane;
}

/* The lanes that a link may have are divided among its paths. Those that a site has fixed stay. */
static u32 rail_index(const struct amrdma_wish *wish, const struct amrdma_rail *rail, u32 rails)
{
	if (READ_ONCE(amrdma_lanes))
		return wish->lane;
	return wish->lane / rails + (rail->home ? 0 : AMRDMA_LANES_MAX);
}

/* Dials on the path whose turn it is, among those to the node of @first. Returns a reference. */
struct amrdma_lane *amrdma_link_seek_beside(struct amrdma_lane *first,
					    const struct amrdma_wish *wish,
					    struct amrdma_seek *seek)
{
	struct amrdma_dial dial = { .node = wish->node };
	struct amrdma_lane *lane;
	struct amrdma_rail rail;
	u32 index, tries = 0;
	int rails;

	do {
		rails = amrdma_paths_rail(first, wish->rail - 1, wish->numa_node, &rail);
		if (rails < 0)
			return ERR_PTR(rails);
		seek->makeshift = amrdma_paths_shunning(first);
		index = rail_index(wish, &rail, rails);
		if (!index) {
			kref_get(&first->ref);
			return first;
		}
		dial.path = rail.path;
		dial.deadline = jiffies + amrdma_keepalive_dial_time();
		if (rail.home)
			dial.deadline = seek->deadline;
		/* A dial that was cut short would say nothing of the path. */
		else if (time_before(seek->deadline, dial.deadline))
			return ERR_PTR(-EHOSTUNREACH);
		lane = amrdma_link_dial(&dial, index);
		seek->cause = dial.failure.cause;
		if (!IS_ERR(lane) && lane->key.node != first->key.node) {
			amrdma_lane_put(lane);
			lane = ERR_PTR(-EHOSTUNREACH);
			seek->cause = AMRDMA_CAUSE(MOVED);
		}
		if (!IS_ERR(lane) || rail.home)
			break;
		amrdma_paths_shun(first, &rail);
	} while (++tries < AMRDMA_ADDRESSES_MAX);
	return lane;
}
