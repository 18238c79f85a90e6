// SPDX-License-Identifier: GPL-2.0
/* Finding the paths that lead to a lane's other node now, for healing and for further lanes. */
#include <linux/slab.h>

#include "lane/lane.h"
#include "rdma/policy.h"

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

bool amrdma_paths_shunning(struct amrdma_lane *lane)
{
	return READ_ONCE(lane->paths.dead_ends.count);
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
				amrdma_path_reach(lane->node->net, survey->own.at[own].ifindex,
						  &path);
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
	survey->home = (struct amrdma_rail) {
		paths->path, paths->own_interface, paths->interface, true,
	};
	survey->others = paths->others;
	if (jiffies - paths->dead_ends.since > AMRDMA_SHUN_JIFFIES)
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
