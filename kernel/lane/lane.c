// SPDX-License-Identifier: GPL-2.0
/*
 * Making a lane, and taking a dead one apart. One work item does all of the teardown, in an
 * order that leaves nothing running on what it frees.
 */
#include <linux/slab.h>

#include "lane/lane.h"

static void teardown_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, teardown_work);

	/* The lane is dead, so none of this work can be queued again. */
	amrdma_poll_stop(lane);
	amrdma_keepalive_stop(lane);
	/* The QP goes before the pieces end, since their end lets pages be unpinned. */
	amrdma_heal_stop(lane);

	/* Whoever takes the lock after this sees a dead lane, and sends nothing. */
	mutex_lock(&lane->lock);
	amrdma_clients_detach_all(lane);
	amrdma_mux_drop_refusals(lane);
	amrdma_pieces_fail(lane);
	mutex_unlock(&lane->lock);

	amrdma_busy_stop(lane);
	amrdma_frames_free(lane);
	if (!amrdma_lane_local(lane))
		amrdma_table_remove(lane);
	amrdma_lane_put(lane);
}

static struct amrdma_lane *lane_create(void)
{
	struct amrdma_lane *lane = kzalloc(sizeof(*lane), GFP_KERNEL);

	if (!lane)
		return NULL;
	kref_init(&lane->ref);
	mutex_init(&lane->lock);
	spin_lock_init(&lane->queue_lock);
	INIT_WORK(&lane->teardown_work, teardown_work);
	amrdma_clients_init(&lane->clients);
	amrdma_mux_init(lane);
	amrdma_busy_init(lane);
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
	struct amrdma_lane *lane = lane_create();
	int err;

	if (!lane)
		return ERR_PTR(-ENOMEM);
	memcpy(lane->id, greeting->link, sizeof(lane->id));
	lane->dialled = conn->dialled;
	strscpy(lane->device, conn->id->device->name, sizeof(lane->device));
	amrdma_conn_addr(conn->id, false, &lane->addr);
	amrdma_conn_addr(conn->id, true, &lane->own_addr);
	lane->key = amrdma_lane_key(conn, greeting);
	lane->window = min_t(u32, le16_to_cpu(greeting->window), AMRDMA_WINDOW);
	err = amrdma_frames_alloc(lane);
	if (err)
		goto err_frames;

	/* Taken first, because anyone who finds the lane in the table may kill it. */
	kref_get(&lane->ref);
	err = amrdma_table_add(lane);
	if (!err)
		return lane;

	amrdma_lane_put(lane);
err_frames:
	amrdma_frames_free(lane);
	amrdma_lane_put(lane);
	return ERR_PTR(err);
}

/* Returns a reference of the caller's own to a running lane, which it must kill in the end. */
struct amrdma_lane *amrdma_lane_alloc_local(void)
{
	static const struct amrdma_addr loopback = {
		.ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 },
	};
	struct amrdma_lane *lane = lane_create();

	if (!lane)
		return NULL;
	lane->local_frame = kvmalloc(AMRDMA_FRAME_SIZE, GFP_KERNEL);
	if (!lane->local_frame) {
		amrdma_lane_put(lane);
		return NULL;
	}
	lane->addr = loopback;
	lane->state = AMRDMA_LANE_RUNNING;
	kref_get(&lane->ref);
	return lane;
}

/* For unloading: has the lane leave if it can. Returns whether it is worth waiting for. */
bool amrdma_lane_wind_down(struct amrdma_lane *lane)
{
	bool busy;

	mutex_lock(&lane->lock);
	busy = !amrdma_lane_unused(lane);
	if (!amrdma_lane_local(lane) && amrdma_lane_running(lane)) {
		amrdma_leave_start(lane);
		amrdma_frames_send(lane, AMRDMA_BUDGET);
		busy = true;
	}
	mutex_unlock(&lane->lock);
	return busy;
}
