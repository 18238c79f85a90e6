// SPDX-License-Identifier: GPL-2.0
/*
 * Making a lane, and taking a dead one apart. One work item does all of the teardown, in an
 * order that leaves nothing running on what it frees.
 */
#include <linux/slab.h>

#include "lane/lane.h"

/*
 * A put or get in parts is copied three or four times, and a transfer costs a registration and a
 * round trip. An adapter moves a transfer for nothing, and so does a local lane but for one copy.
 * A software device spends more on each byte than all those copies do.
 */
#define PARTS_MAX		SZ_16K
#define PARTS_MAX_IN_SOFTWARE	SZ_128K

static void teardown_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, teardown_work);

	/* The lane is dead, so none of this work can be queued again. */
	amrdma_poll_stop(lane);
	amrdma_keepalive_stop(lane);
	amrdma_window_stop(lane);
	/* The QP goes before the pieces end, since their end lets pages be unpinned. */
	amrdma_heal_stop(lane);
	if (lane->node)
		amrdma_paths_record(lane, AMRDMA_FAILED_LINK, amrdma_cause_get(&lane->cause));

	/* Whoever takes the lock after this sees a dead lane, and sends nothing. */
	amrdma_lock(&lane->lock);
	amrdma_clients_detach_all(lane);
	/* A local lane has lost no connection, so its pieces are still there. */
	amrdma_pieces_interrupt(lane);
	amrdma_pieces_fail(lane);
	amrdma_unlock(&lane->lock);

	amrdma_buffers_free(lane);
	if (lane->payer)
		amrdma_user_uncharge(lane->payer, lane->paid_from, 1);
	amrdma_user_put(lane->payer);
	if (!amrdma_lane_local(lane))
		amrdma_table_remove(lane);
	amrdma_lane_put(lane);
}

static struct amrdma_lane *lane_create(int numa_node)
{
	struct amrdma_lane *lane = kzalloc_node(sizeof(*lane), GFP_KERNEL, numa_node);

	if (!lane)
		return NULL;
	kref_init(&lane->ref);
	lane->numa_node = numa_node;
	lane->pieces_max = AMRDMA_PIECES;
	spin_lock_init(&lane->lock);
	spin_lock_init(&lane->queue_lock);
	INIT_WORK(&lane->teardown_work, teardown_work);
	amrdma_clients_init(&lane->clients);
	amrdma_window_init(lane);
	amrdma_poll_init(lane);
	amrdma_keepalive_init(lane);
	amrdma_heal_init(lane);
	return lane;
}

/*
 * Makes a lane to the node that sent @greeting on @conn, and returns a reference of the
 * caller's own. It must then connect the lane, or kill it.
 */
struct amrdma_lane *amrdma_lane_alloc(struct amrdma_conn *conn,
				      const struct amrdma_wire_greeting *greeting)
{
	struct amrdma_lane *lane = lane_create(ibdev_to_node(conn->id->device));
	int err;

	if (!lane)
		return ERR_PTR(-ENOMEM);
	memcpy(lane->id, greeting->link, sizeof(lane->id));
	lane->dialled = conn->dialled;
	lane->node = amrdma_node_hold(conn->node);
	amrdma_conn_addr(conn->id, false, &lane->addr);
	amrdma_paths_take(lane, conn, greeting);
	lane->key = amrdma_lane_key(conn, greeting);
	lane->elastic = amrdma_conn_has(conn, AMRDMA_FEATURE_WINDOW);
	lane->roams = amrdma_conn_has(conn, AMRDMA_FEATURE_PATHS);
	if (amrdma_conn_has(conn, AMRDMA_FEATURE_PARTS))
		lane->parts_max = ib_uses_virt_dma(conn->id->device) ? PARTS_MAX_IN_SOFTWARE :
								       PARTS_MAX;
	if (amrdma_conn_has(conn, AMRDMA_FEATURE_PIECES))
		lane->pieces_max = AMRDMA_PIECES_MANY;
	err = amrdma_buffers_alloc(lane, lane->elastic ? 1 : AMRDMA_WINDOW);
	if (err)
		goto err_buffers;

	/* Taken first, because anyone who finds the lane in the table may kill it. */
	kref_get(&lane->ref);
	err = amrdma_table_add(lane);
	if (!err)
		return lane;

	amrdma_lane_put(lane);
err_buffers:
	amrdma_buffers_free(lane);
	amrdma_lane_put(lane);
	return ERR_PTR(err);
}

/* Returns a reference of the caller's own to a running lane, which it must kill in the end. */
struct amrdma_lane *amrdma_lane_alloc_local(void)
{
	static const struct amrdma_addr loopback = {
		.ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 },
	};
	struct amrdma_lane *lane = lane_create(NUMA_NO_NODE);

	if (!lane)
		return NULL;
	lane->local_frame = kvmalloc(AMRDMA_FRAME_SIZE, GFP_KERNEL);
	if (!lane->local_frame) {
		amrdma_lane_put(lane);
		return NULL;
	}
	lane->addr = loopback;
	lane->paths.name = loopback;
	lane->parts_max = PARTS_MAX;
	lane->state = AMRDMA_LANE_RUNNING;
	kref_get(&lane->ref);
	return lane;
}

/* Takes over a charge of one lane, unless the other node dialled it or another user pays. */
bool amrdma_lane_take_charge(struct amrdma_lane *lane, struct amrdma_user *user,
			     enum amrdma_quota quota)
{
	bool taken;

	amrdma_lock(&lane->lock);
	taken = lane->dialled && !lane->payer && !amrdma_lane_dead(lane);
	if (taken) {
		lane->payer = amrdma_user_hold(user);
		lane->paid_from = quota;
	}
	amrdma_unlock(&lane->lock);
	return taken;
}

/* For a node that stops: has the lane leave if it can. Returns whether it is worth waiting for. */
bool amrdma_lane_wind_down(struct amrdma_lane *lane)
{
	bool busy;

	amrdma_lock(&lane->lock);
	busy = !amrdma_lane_unused(lane);
	if (!amrdma_lane_local(lane) && amrdma_lane_running(lane)) {
		amrdma_leave_start(lane);
		amrdma_frames_send(lane, AMRDMA_BUDGET);
		busy = true;
	}
	amrdma_unlock(&lane->lock);
	return busy;
}
