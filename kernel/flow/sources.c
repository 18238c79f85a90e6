// SPDX-License-Identifier: GPL-2.0
/*
 * The lanes whose CQs can bring an endpoint news. The port keeps its flows in order of their
 * lanes, so that a waiter finds one flow for each lane, however many share it.
 */
#include "base/compat.h"
#include "flow/flow.h"

static u64 node_lane(const struct rb_node *node)
{
	return amrdma_client_lane_number(&rb_entry(node, struct amrdma_flow, source_node)->client);
}

static bool node_less(struct rb_node *a, const struct rb_node *b)
{
	return node_lane(a) < node_lane(b);
}

/* For a flow that has its lane. A local lane has no CQ. */
void amrdma_sources_add(struct amrdma_flow *flow)
{
	struct amrdma_sources *sources = &flow->port->sources;

	if (!amrdma_client_lane_number(&flow->client))
		return;
	spin_lock_bh(&sources->lock);
	rb_add(&flow->source_node, &sources->tree, node_less);
	spin_unlock_bh(&sources->lock);
}

void amrdma_sources_remove(struct amrdma_flow *flow)
{
	struct amrdma_sources *sources = &flow->port->sources;

	spin_lock_bh(&sources->lock);
	if (!RB_EMPTY_NODE(&flow->source_node))
		rb_erase(&flow->source_node, &sources->tree);
	spin_unlock_bh(&sources->lock);
}

/* Returns a flow of the first lane with a higher number, or NULL. */
static struct rb_node *sources_after(struct amrdma_sources *sources, u64 lane)
{
	struct rb_node *node = sources->tree.rb_node, *found = NULL;

	while (node) {
		if (node_lane(node) > lane) {
			found = node;
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	return found;
}

/*
 * Gives @flows a reference to one flow of each lane, and returns how many. If there are more
 * than @room lanes, the next call goes on where this one stopped.
 */
unsigned int amrdma_sources_get(struct amrdma_port *port, struct amrdma_flow **flows,
				unsigned int room)
{
	struct amrdma_sources *sources = &port->sources;
	struct rb_node *node;
	unsigned int count;

	spin_lock_bh(&sources->lock);
	for (count = 0; count < room; count++) {
		node = sources_after(sources, sources->last) ?: sources_after(sources, 0);
		if (!node || (count && node == &flows[0]->source_node))
			break;
		sources->last = node_lane(node);
		flows[count] = rb_entry(node, struct amrdma_flow, source_node);
		kref_get(&flows[count]->ref);
	}
	spin_unlock_bh(&sources->lock);
	return count;
}
