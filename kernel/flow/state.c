// SPDX-License-Identifier: GPL-2.0
/* A flow's state, which only ever moves forward, and the end of its memory. */
#include <linux/slab.h>

#include "flow/flow.h"

void amrdma_flow_set_state(struct amrdma_flow *flow, enum amrdma_flow_state state)
{
	lockdep_assert_held(&flow->lock);
	flow->state = state;
}

static void flow_free(struct kref *ref)
{
	struct amrdma_flow *flow = container_of(ref, struct amrdma_flow, ref);

	if (flow->offer.ring) {
		amrdma_shared_ring_put(flow->offer.ring);
		atomic_dec(&flow->port->rings.shared.taken);
	}
	amrdma_client_destroy(&flow->client);
	amrdma_user_uncharge(flow->port->rings.user, flow->quota, 1);
	amrdma_port_put(flow->port);
	/* It holds the target's key. */
	kfree_sensitive(flow);
}

void amrdma_flow_put(struct amrdma_flow *flow)
{
	kref_put(&flow->ref, flow_free);
}
