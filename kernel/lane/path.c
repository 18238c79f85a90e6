// SPDX-License-Identifier: GPL-2.0
/*
 * What a lane knows of the paths to its other node: the one that it is on, and the addresses that
 * the node's last greeting listed. Those are only its word, and may be other nodes' as well. So
 * whoever dials one checks which node has answered.
 */
#include <linux/slab.h>

#include "lane/lane.h"
#include "rdma/policy.h"

/* A new flow waits for the dial of its lane, so a dead end is not tried again for so long. */
#define SHUN_JIFFIES	(60 * HZ)

/* For each new connection. @greeting is the other side's. */
void amrdma_paths_take(struct amrdma_lane *lane, const struct amrdma_conn *conn,
		       const struct amrdma_wire_greeting *greeting)
{
	struct amrdma_lane_paths *paths = &lane->paths;

	spin_lock_irq(&lane->queue_lock);
	amrdma_conn_addr(conn->id, true, &paths->path.own);
	amrdma_conn_addr(conn->id, false, &paths->path.other);
	amrdma_conn_device(conn->id, paths->device);
	paths->own_interface = amrdma_interface_id(conn->id);
	paths->interface = le32_to_cpu(greeting->interface);
	paths->others = conn->others;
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
	struct amrdma_path path;

	amrdma_paths_present(lane, &path, NULL);
	*addr = path.other;
}

void amrdma_paths_record(struct amrdma_lane *lane, enum amrdma_failure_type type,
			 struct amrdma_cause cause)
{
	struct amrdma_failure failure = { .link = lane->entry.number, .cause = cause, .type = type };
	struct amrdma_path path;

	amrdma_paths_present(lane, &path, failure.device);
	failure.addr = path.other;
	amrdma_failure_record(&lane->node->failures, &failure);
}

static bool conn_claims(const struct amrdma_conn *conn, const u8 *ip)
{
	struct amrdma_addr dialled;
	u32 i;

	for (i = 0; i < conn->others.count; i++) {
		if (!memcmp(conn->others.at[i].ip, ip, sizeof(dialled.ip)))
			return true;
	}
	amrdma_conn_addr(conn->id, false, &dialled);
	return !memcmp(dialled.ip, ip, sizeof(dialled.ip));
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

/* Keeps new lanes off a path whose dial has failed. Healing may still try it. */
void amrdma_paths_shun(struct amrdma_lane *lane, const struct amrdma_rail *rail)
{
	struct amrdma_dead_ends *ends = &lane->paths.dead_ends;
	u32 index;

	spin_lock_irq(&lane->queue_lock);
	index = ends->count++ % ARRAY_SIZE(ends->at);
	ends->at[index].own = rail->own;
	ends->at[index].other = rail->other;
	ends->since = jiffies;
	spin_unlock_irq(&lane->queue_lock);
}

/* Either end may be at fault, so both are left out, but for the other's end of the home path. */
static bool rail_shunned(const struct amrdma_dead_ends *ends, u32 own, u32 other, u32 home)
{
	u32 i;

	for (i = 0; i < min_t(u32, ends->count, ARRAY_SIZE(ends->at)); i++) {
		if (ends->at[i].own == own || (ends->at[i].other == other && other != home))
			return true;
	}
	return false;
}

static void survey_address(struct amrdma_survey *survey, struct amrdma_lane *lane, u32 other,
			   const struct amrdma_dead_ends *ends)
{
	const struct amrdma_wire_address *listed = &survey->others.at[other];
	struct amrdma_path path = {};
	u32 own;

	memcpy(path.other.ip, listed->ip, sizeof(listed->ip));
	if (!amrdma_policy_allows_addr(&path.other) || amrdma_addr_is_loopback(&path.other))
		return;
	for (own = 0; own < survey->own.count; own++) {
		path.own = survey->own.at[own].addr;
		if (!rail_shunned(ends, survey->own.at[own].id, le32_to_cpu(listed->interface),
				  survey->home.other))
			survey->reach[own][other] =
				amrdma_path_reach(lane->node->net, survey->own.at[own].ifindex, &path);
	}
}

/* Returns NULL without memory. */
static struct amrdma_survey *survey_make(struct amrdma_lane *lane, bool for_rails)
{
	struct amrdma_survey *survey = kzalloc(sizeof(*survey), GFP_KERNEL);
	struct amrdma_lane_paths *paths = &lane->paths;
	struct amrdma_dead_ends ends = {};
	u32 i;

	if (!survey)
		return NULL;
	spin_lock_irq(&lane->queue_lock);
	survey->home = (struct amrdma_rail) { paths->path, paths->own_interface, paths->interface, true };
	survey->others = paths->others;
	if (!time_in_range(jiffies, paths->dead_ends.since, paths->dead_ends.since + SHUN_JIFFIES))
		paths->dead_ends.count = 0;
	if (for_rails)
		ends = paths->dead_ends;
	spin_unlock_irq(&lane->queue_lock);

	if (survey->others.count)
		amrdma_interfaces_list(lane->node, &survey->own, for_rails);
	for (i = 0; i < survey->others.count; i++)
		survey_address(survey, lane, i, &ends);
	return survey;
}

/* Returns 1, 0 if there is no other path, or an error. */
static int detour_find(struct amrdma_lane *lane, u32 turn, struct amrdma_rail *rail)
{
	struct amrdma_survey *survey = survey_make(lane, false);
	int found;

	if (!survey)
		return -ENOMEM;
	found = !!amrdma_choose_detour(survey, turn, rail);
	rail->home = rail->own == survey->home.own && rail->other == survey->home.other;
	kfree(survey);
	return found;
}

/* In doubt, it says that there is one. */
bool amrdma_paths_any_other(struct amrdma_lane *lane)
{
	struct amrdma_rail rail = {};

	return detour_find(lane, 0, &rail);
}

/*
 * The path for this dial of a broken lane, or false if none is left. Every second dial takes the
 * last connection's path, since most outages end, and the others may lead nowhere.
 */
bool amrdma_paths_next(struct amrdma_lane *lane, u32 turn, struct amrdma_path *path)
{
	bool present = amrdma_paths_present(lane, path, NULL);
	struct amrdma_rail rail = {};

	if ((present && !(turn % 2)) || detour_find(lane, present ? turn / 2 : turn, &rail) <= 0)
		return present;
	if (!rail.home)
		WRITE_ONCE(lane->paths.strayed, true);
	*path = rail.path;
	return true;
}

/* The path for a lane beside this one. Returns as amrdma_choose_rail() does, or an error. */
int amrdma_paths_rail(struct amrdma_lane *lane, u32 turn, int numa_node, struct amrdma_rail *rail)
{
	struct amrdma_survey *survey = survey_make(lane, true);
	int count = survey ? amrdma_choose_rail(survey, turn, numa_node, rail) : -ENOMEM;

	kfree(survey);
	return count;
}
