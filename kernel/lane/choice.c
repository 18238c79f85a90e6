// SPDX-License-Identifier: GPL-2.0
/* Choosing among the paths between two nodes. This only reckons, from what a survey has found. */
#include "lane/choice.h"

#define ADDRESSES	AMRDMA_ADDRESSES_MAX
#define DETOUR_MERITS	16

static struct amrdma_rail rail_at(const struct amrdma_survey *survey, u32 own, u32 other)
{
	struct amrdma_rail rail = {
		.path.own = survey->own.at[own].addr,
		.own = survey->own.at[own].id,
		.other = le32_to_cpu(survey->others.at[other].interface),
	};

	memcpy(rail.path.other.ip, survey->others.at[other].ip, sizeof(rail.path.other.ip));
	return rail;
}

/*
 * Nobody knows which end has failed, so the best detour shares neither. IPv6 comes after IPv4,
 * whose paths it mostly repeats. Returns -1 for no detour.
 */
static int detour_merit(const struct amrdma_survey *survey, u32 own, u32 other)
{
	struct amrdma_rail rail = rail_at(survey, own, other);
	const struct amrdma_rail *home = &survey->home;

	if (!survey->reach[own][other] || (amrdma_addr_same_ip(&rail.path.own, &home->path.own) &&
					   amrdma_addr_same_ip(&rail.path.other,
							       &home->path.other)))
		return -1;
	return 8 * amrdma_addr_is_v4(&rail.path.own) + 4 * (rail.other != home->other) +
	       2 * (rail.own != home->own) + (survey->reach[own][other] == AMRDMA_REACH_DIRECT);
}

/* Gives the paths other than the home one in turn, the best first. Returns how many there are. */
u32 amrdma_choose_detour(const struct amrdma_survey *survey, u32 turn, struct amrdma_rail *rail)
{
	u32 width = survey->others.count, pairs = survey->own.count * width, count = 0, i;
	int merit;

	for (i = 0; i < pairs; i++)
		count += detour_merit(survey, i / width, i % width) >= 0;
	if (!count)
		return 0;
	turn %= count;
	for (merit = DETOUR_MERITS - 1; merit >= 0; merit--) {
		for (i = 0; i < pairs; i++) {
			if (detour_merit(survey, i / width, i % width) == merit && !turn--)
				*rail = rail_at(survey, i / width, i % width);
		}
	}
	return count;
}

/* The rails found so far: an index of each side's list. The first is the home one. */
struct rails {
	u32 count;
	u8 own[ADDRESSES];
	u8 other[ADDRESSES];
};

/* How many rails end at the same interface as this address. */
static u32 rails_ending_at(const struct amrdma_survey *survey, const struct rails *rails, u32 other)
{
	__le32 interface = survey->others.at[other].interface;
	u32 i, count = le32_to_cpu(interface) == survey->home.other;

	for (i = 1; i < rails->count; i++)
		count += survey->others.at[rails->other[i]].interface == interface;
	return count;
}

/* A port gets one rail. A slow one, such as that of a management network, gets none. */
static void rails_add(const struct amrdma_survey *survey, struct rails *rails, u32 own)
{
	const struct amrdma_interface *all = survey->own.at;
	u32 i, merit, best = 0;

	if (all[own].rate < all[rails->own[0]].rate / 2)
		return;
	for (i = 0; i < rails->count; i++) {
		if (all[rails->own[i]].port == all[own].port)
			return;
	}
	for (i = 0; i < survey->others.count; i++) {
		merit = survey->reach[own][i] * 2 * ADDRESSES - rails_ending_at(survey, rails, i);
		if (survey->reach[own][i] && merit > best) {
			best = merit;
			rails->own[rails->count] = own;
			rails->other[rails->count] = i;
		}
	}
	rails->count += !!best;
}

/*
 * Gives the paths over which to spread lanes in turn, the home one first. If some start on
 * @numa_node, it gives only those. Returns how many it chooses from.
 */
u32 amrdma_choose_rail(const struct amrdma_survey *survey, u32 turn, int numa_node,
		       struct amrdma_rail *rail)
{
	struct rails rails = { 1 };
	u8 near[ADDRESSES];
	u32 i, count = 0;

	*rail = survey->home;
	while (rails.own[0] < survey->own.count && survey->own.at[rails.own[0]].id != rail->own)
		rails.own[0]++;
	if (rails.own[0] == survey->own.count)
		return 1;
	for (i = 0; i < survey->own.count; i++)
		rails_add(survey, &rails, i);

	for (i = 0; i < rails.count && numa_node != NUMA_NO_NODE; i++) {
		if (survey->own.at[rails.own[i]].numa_node == numa_node)
			near[count++] = i;
	}
	i = count ? near[turn % count] : turn % rails.count;
	if (i)
		*rail = rail_at(survey, rails.own[i], rails.other[i]);
	return count ?: rails.count;
}
