// SPDX-License-Identifier: GPL-2.0
/*
 * Which of a link's lanes a new flow takes.
 *
 * A job opens its flows before they get busy, so lanes are added by the count of endpoints, and
 * not by their traffic. The first few endpoints that have flows to an address share one lane,
 * the next few another, and so on. Once all places are taken, the port picks the lane. The side
 * with more endpoints decides, so that one client of many servers is spread too. Only flows
 * that this node has opened are counted.
 *
 * On a machine with several RDMA ports, the endpoints also take the link's paths in turn. Only
 * a link that is up knows its paths, so link/seek.c finishes that choice.
 */
#include <linux/hash.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "base/params.h"
#include "link/link.h"
#include "rdma/dma.h"

#define LANES_MAX	4
#define PER_LANE	4
#define PLACES		(LANES_MAX * PER_LANE)

enum { OWN, OTHER, SIDES };

struct side {
	u32 taken;
	u32 flows[PLACES];
	u16 ports[PLACES];
};

/* The endpoints between this node and one address. It lasts as long as it counts a flow. */
struct amrdma_spread {
	struct rb_node node;
	struct {
		const struct amrdma_node *node;
		u8 ip[16];
	} key;
	unsigned long flows;
	struct side sides[SIDES];
};

static DEFINE_SPINLOCK(spreads_lock);
static struct rb_root spreads;

static int key_compare(const void *key, const struct rb_node *node)
{
	const struct amrdma_spread *spread = rb_entry(node, struct amrdma_spread, node);

	return memcmp(key, &spread->key, sizeof(spread->key));
}

static bool spread_less(struct rb_node *a, const struct rb_node *b)
{
	return key_compare(&rb_entry(a, struct amrdma_spread, node)->key, b) < 0;
}

/* Returns the endpoint's place, or PLACES if all are taken. */
static u8 side_join(struct side *side, u16 port)
{
	u8 place, unused = PLACES;

	for (place = 0; place < PLACES; place++) {
		if (side->flows[place] && side->ports[place] == port)
			break;
		if (!side->flows[place] && unused == PLACES)
			unused = place;
	}
	if (place == PLACES)
		place = unused;
	if (place < PLACES) {
		side->ports[place] = port;
		side->taken += !side->flows[place]++;
	}
	return place;
}

/* Returns the place that decides. For an endpoint that has none, its port gives one. */
static u32 place_take(struct amrdma_spread_use *use, const struct amrdma_wish *wish,
		      const u16 *ports)
{
	struct amrdma_spread *new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT), *spread;
	struct rb_node *found;
	int side;

	if (!new)
		return 0;
	new->key.node = wish->node;
	memcpy(new->key.ip, wish->path.other.ip, sizeof(new->key.ip));

	spin_lock_bh(&spreads_lock);
	found = rb_find(&new->key, &spreads, key_compare);
	if (!found)
		rb_add(&new->node, &spreads, spread_less);
	spread = found ? rb_entry(found, struct amrdma_spread, node) : new;
	spread->flows++;
	for (side = 0; side < SIDES; side++)
		use->places[side] = side_join(&spread->sides[side], ports[side]);
	side = spread->sides[OTHER].taken > spread->sides[OWN].taken ? OTHER : OWN;
	spin_unlock_bh(&spreads_lock);
	if (found)
		kfree(new);

	use->spread = spread;
	/* Twelve groups divide evenly among any number of lanes. */
	if (use->places[side] == PLACES)
		return reciprocal_scale(hash_32(ports[side], 32), 12 * PER_LANE);
	return use->places[side];
}

/* Fills in the rest of @wish. Call amrdma_spread_leave() when the flow ends. */
void amrdma_spread_join(struct amrdma_spread_use *use, struct amrdma_wish *wish, u16 own_port,
			u16 port)
{
	u32 lanes = clamp(num_online_cpus() / 2, 1U, (u32)LANES_MAX);
	u32 fixed = READ_ONCE(amrdma_lanes);
	const u16 ports[SIDES] = { own_port, port };
	u32 rails = 1, place = 0;
	bool apart = false;

	if (amrdma_addr_is_any(&wish->path.own))
		rails = clamp(amrdma_adapters_survey(&apart), 1U, (u32)PLACES);
	if (fixed) {
		/* The sum gives two endpoints the same lane, whichever of them connects. */
		wish->lane = (own_port + port) % fixed;
		place = wish->lane;
		apart = false;
	} else if (lanes > 1 || rails > 1) {
		place = place_take(use, wish, ports);
		wish->lane = place / PER_LANE % lanes;
	}
	if (rails > 1 && (apart || wish->lane || place % rails)) {
		wish->rail = 1 + place % rails;
		wish->numa_node = apart ? numa_node_id() : NUMA_NO_NODE;
	}
}

/* Takes a @use that is all zeros too. */
void amrdma_spread_leave(struct amrdma_spread_use *use)
{
	struct amrdma_spread *spread = use->spread;
	int i;

	if (!spread)
		return;
	spin_lock_bh(&spreads_lock);
	for (i = 0; i < SIDES; i++) {
		struct side *side = &spread->sides[i];

		if (use->places[i] < PLACES)
			side->taken -= !--side->flows[use->places[i]];
	}
	if (!--spread->flows) {
		rb_erase(&spread->node, &spreads);
		kfree(spread);
	}
	spin_unlock_bh(&spreads_lock);
}
