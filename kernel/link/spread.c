// SPDX-License-Identifier: GPL-2.0
/*
 * Which of a link's lanes a new flow takes.
 *
 * A job opens its flows before they get busy, so lanes are added by the count of endpoints, and
 * not by their traffic. The first few endpoints that have flows to an address share one lane,
 * the next few another, and so on. Once all places are taken, the port picks the lane. The side
 * with more endpoints decides, so that one client of many servers is spread too. Only flows
 * that this node has opened are counted.
 */
#include <linux/hash.h>
#include <linux/slab.h>

#include "base/params.h"
#include "link/link.h"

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
	u8 ip[16];
	unsigned long flows;
	struct side sides[SIDES];
};

static DEFINE_SPINLOCK(spreads_lock);
static struct rb_root spreads;

static int spread_compare(struct rb_node *a, const struct rb_node *b)
{
	const struct amrdma_spread *first = rb_entry(a, struct amrdma_spread, node);

	return memcmp(first->ip, rb_entry(b, struct amrdma_spread, node)->ip, sizeof(first->ip));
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

/* Returns the lane's index. Call amrdma_spread_leave() when the flow ends. */
u32 amrdma_spread_join(struct amrdma_spread_use *use, const struct amrdma_addr *addr, u16 own_port)
{
	u32 lanes = min(num_online_cpus() / 2, (u32)LANES_MAX), fixed = READ_ONCE(amrdma_lanes);
	const u16 ports[SIDES] = { own_port, addr->port };
	struct amrdma_spread *new, *spread;
	struct rb_node *found;
	int side;

	/* The sum gives two endpoints the same lane, whichever of them connects. */
	if (fixed)
		return (own_port + addr->port) % fixed;
	new = lanes > 1 ? kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT) : NULL;
	if (!new)
		return 0;
	memcpy(new->ip, addr->ip, sizeof(new->ip));

	spin_lock_bh(&spreads_lock);
	found = rb_find_add(&new->node, &spreads, spread_compare);
	spread = found ? rb_entry(found, struct amrdma_spread, node) : new;
	spread->flows++;
	for (side = 0; side < SIDES; side++)
		use->places[side] = side_join(&spread->sides[side], ports[side]);
	side = spread->sides[OTHER].taken > spread->sides[OWN].taken ? OTHER : OWN;
	spin_unlock_bh(&spreads_lock);
	if (found)
		kfree(new);

	use->spread = spread;
	if (use->places[side] < PLACES)
		return use->places[side] / PER_LANE % lanes;
	return reciprocal_scale(hash_32(ports[side], 32), lanes);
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
