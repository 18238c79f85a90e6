// SPDX-License-Identifier: GPL-2.0
/*
 * What a lane knows of the paths to its other node: the one that it is on, and the addresses that
 * the node's last greeting listed. Those are only its word, and may be other nodes' as well. So
 * whoever dials one checks which node has answered.
 */
#include <linux/slab.h>

#include "lane/lane.h"

static bool addresses_have(const struct amrdma_addresses *list, const u8 *ip)
{
	u32 i;

	for (i = 0; i < list->count; i++) {
		if (!memcmp(list->at[i].ip, ip, sizeof(list->at[i].ip)))
			return true;
	}
	return false;
}

static bool paths_have_lapsed(const struct amrdma_lane_paths *paths, const u8 *ip)
{
	u32 i;

	for (i = 0; i < min_t(u32, paths->lapsed_count, ARRAY_SIZE(paths->lapsed)); i++) {
		if (!memcmp(paths->lapsed[i].ip, ip, sizeof(paths->lapsed[i].ip)))
			return !addresses_have(&paths->others, ip);
	}
	return false;
}

static void others_replace(struct amrdma_lane_paths *paths, const struct amrdma_addresses *list)
{
	const struct amrdma_wire_address *old;

	for (old = paths->others.at; old < paths->others.at + paths->others.count; old++) {
		if (!addresses_have(list, old->ip))
			memcpy(paths->lapsed[paths->lapsed_count++ % ARRAY_SIZE(paths->lapsed)].ip,
			       old->ip, sizeof(old->ip));
	}
	paths->others = *list;
}

/* For each new connection. @greeting is the other side's. */
void amrdma_paths_take(struct amrdma_lane *lane, const struct amrdma_conn *conn,
		       const struct amrdma_wire_greeting *greeting)
{
	struct amrdma_lane_paths *paths = &lane->paths;
	struct amrdma_addr other;

	amrdma_conn_addr(conn->id, false, &other);
	spin_lock_irq(&lane->queue_lock);
	if (!amrdma_addr_same_ip(&other, &paths->path.other))
		paths->name = other;
	amrdma_conn_addr(conn->id, true, &paths->path.own);
	paths->path.other = other;
	amrdma_conn_device(conn->id, paths->device);
	paths->own_interface = amrdma_conn_interface(conn);
	paths->interface = le32_to_cpu(greeting->interface);
	others_replace(paths, &conn->others);
	paths->moved = false;
	WRITE_ONCE(paths->strayed, false);
	spin_unlock_irq(&lane->queue_lock);
}

/* @device may be NULL. Returns false if the path is known to lead to another node now. */
bool amrdma_paths_present(struct amrdma_lane *lane, struct amrdma_path *path, char *device)
{
	bool moved;

	spin_lock_irq(&lane->queue_lock);
	*path = lane->paths.path;
	if (device)
		memcpy(device, lane->paths.device, sizeof(lane->paths.device));
	moved = lane->paths.moved;
	spin_unlock_irq(&lane->queue_lock);
	return !moved;
}

void amrdma_lane_addr(struct amrdma_lane *lane, struct amrdma_addr *addr)
{
	spin_lock_irq(&lane->queue_lock);
	*addr = lane->paths.name;
	spin_unlock_irq(&lane->queue_lock);
}

/* Whether the other node has ceased to list @addr. Its port may be down, or it may have moved. */
bool amrdma_lane_has_lapsed(struct amrdma_lane *lane, const struct amrdma_addr *addr)
{
	unsigned long flags;
	bool lapsed;

	spin_lock_irqsave(&lane->queue_lock, flags);
	lapsed = paths_have_lapsed(&lane->paths, addr->ip);
	spin_unlock_irqrestore(&lane->queue_lock, flags);
	return lapsed;
}

/* Tells the link's other lanes of addresses that have lapsed, since those may not have broken. */
void amrdma_paths_spread_news(struct amrdma_lane *lane)
{
	struct amrdma_addresses *list;
	struct amrdma_lane *each = NULL;

	list = READ_ONCE(lane->paths.lapsed_count) ? kmalloc(sizeof(*list), GFP_KERNEL) : NULL;
	if (!list)
		return;
	spin_lock_irq(&lane->queue_lock);
	*list = lane->paths.others;
	spin_unlock_irq(&lane->queue_lock);
	while ((each = amrdma_table_advance(lane->node, each))) {
		spin_lock_irq(&each->queue_lock);
		if (each != lane && each->roams && each->key.node == lane->key.node)
			others_replace(&each->paths, list);
		spin_unlock_irq(&each->queue_lock);
	}
	kfree(list);
}

/*
 * Returns a reference to a usable lane to the one node that lists @addr, or has done so; or NULL.
 */
struct amrdma_lane *amrdma_paths_find_owner(struct amrdma_node *node,
					    const struct amrdma_addr *addr)
{
	struct amrdma_lane *lane = NULL, *found = NULL;
	bool owns, several = false;

	while ((lane = amrdma_table_advance(node, lane))) {
		spin_lock_irq(&lane->queue_lock);
		owns = addresses_have(&lane->paths.others, addr->ip) ||
		       paths_have_lapsed(&lane->paths, addr->ip);
		spin_unlock_irq(&lane->queue_lock);
		several |= owns && found && found->key.node != lane->key.node;
		if (owns && !found && amrdma_lane_usable(lane)) {
			kref_get(&lane->ref);
			found = lane;
		}
	}
	if (!several)
		return found;
	amrdma_lane_put(found);
	return NULL;
}

/* When both nodes dial at once, the elector closes one of the lanes before its first frame. */
static bool lane_was_withdrawn(const struct amrdma_lane *lane, struct amrdma_cause cause)
{
	if (!READ_ONCE(lane->entry.list_on_frame))
		return false;
	return cause.kind == AMRDMA_CAUSE_MOVED || amrdma_cause_is_weak(cause) ||
	       (cause.kind == AMRDMA_CAUSE_CM && cause.code == RDMA_CM_EVENT_DISCONNECTED);
}

void amrdma_paths_record(struct amrdma_lane *lane, enum amrdma_failure_type type,
			 struct amrdma_cause cause)
{
	struct amrdma_failure failure = {
		.link = lane->entry.number, .cause = cause, .type = type,
	};
	struct amrdma_path path;

	if (lane_was_withdrawn(lane, cause))
		return;
	amrdma_paths_present(lane, &path, failure.device);
	failure.addr = path.other;
	amrdma_failure_record(&lane->node->failures, &failure);
}

static bool conn_claims(const struct amrdma_conn *conn, const u8 *ip)
{
	struct amrdma_addr dialled;

	amrdma_conn_addr(conn->id, false, &dialled);
	return addresses_have(&conn->others, ip) || !memcmp(dialled.ip, ip, sizeof(dialled.ip));
}

/*
 * Forgets the addresses of the other node that has answered on @conn. If that has taken the place
 * of the lane's, it has them all. Returns whether the lane's last path is among them.
 */
bool amrdma_paths_strike(struct amrdma_lane *lane, const struct amrdma_conn *conn)
{
	struct amrdma_lane_paths *paths = &lane->paths;
	u32 i, kept = 0;
	bool moved;

	spin_lock_irq(&lane->queue_lock);
	for (i = 0; i < paths->others.count; i++) {
		if (!conn_claims(conn, paths->others.at[i].ip))
			paths->others.at[kept++] = paths->others.at[i];
	}
	paths->others.count = kept;
	paths->moved |= conn_claims(conn, paths->path.other.ip);
	moved = paths->moved;
	spin_unlock_irq(&lane->queue_lock);
	return moved;
}
