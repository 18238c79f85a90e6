// SPDX-License-Identifier: GPL-2.0
/*
 * Opening a lane to an address, or learning that one already leads there. Only the handshake
 * tells which node and device an address means, so a dial may end with a lane that exists.
 * lane/table.c says which lane wins when both nodes dial at once.
 */
#include <linux/random.h>

#include "base/node.h"
#include "lane/lane.h"
#include "link/link.h"
#include "rdma/handshake.h"

#define REDIAL_MS	250

/* Takes over @conn. Returns a reference, or -EALREADY if another lane won the election. */
static struct amrdma_lane *lane_start(struct amrdma_conn *conn,
				      const struct amrdma_wire_greeting *reply)
{
	struct amrdma_lane *lane = amrdma_lane_alloc(conn, reply), *rival = NULL;
	int err = -EALREADY;

	if (IS_ERR(lane)) {
		amrdma_conn_free(conn);
		return lane;
	}
	/* The node with the lower ID elects. If that is the other, accepting was its choice. */
	if (amrdma_node_id <= lane->key.node)
		rival = amrdma_table_elect(lane);
	else
		amrdma_table_list(lane);
	if (rival) {
		amrdma_lane_put(rival);
		amrdma_conn_free(conn);
	} else {
		mutex_lock(&lane->heal.lock);
		err = amrdma_lane_connect(lane, conn, reply);
		mutex_unlock(&lane->heal.lock);
	}
	if (!err)
		return lane;
	amrdma_lane_kill(lane);
	amrdma_lane_put(lane);
	return ERR_PTR(err);
}

/* With -EALREADY, @key tells which lane there is. */
static struct amrdma_lane *dial_attempt(const struct amrdma_addr *addr, unsigned long deadline,
					struct amrdma_lane_key *key)
{
	struct amrdma_wire_greeting request = { .purpose = AMRDMA_PURPOSE_NEW }, reply;
	struct amrdma_conn *conn = amrdma_handshake_dial(NULL, addr, deadline, amrdma_lane_notify);
	int err;

	if (IS_ERR(conn))
		return ERR_CAST(conn);
	request.lane = cpu_to_le32(addr->port);
	get_random_bytes(request.link, sizeof(request.link));
	err = amrdma_handshake_exchange(conn, &request, &reply);
	if (!err || err == -EALREADY)
		*key = amrdma_lane_key(conn, &reply);
	if (!err)
		return lane_start(conn, &reply);
	amrdma_conn_free(conn);
	return ERR_PTR(err);
}

static struct amrdma_lane *lane_find_usable(const struct amrdma_lane_key *key)
{
	struct amrdma_lane *lane = amrdma_table_find(key);

	if (!lane || amrdma_lane_usable(lane))
		return lane;
	amrdma_lane_put(lane);
	return NULL;
}

/* The port in @addr is the lane's index. Sleeps until about @deadline. Returns a reference. */
struct amrdma_lane *amrdma_link_dial(const struct amrdma_addr *addr, unsigned long deadline)
{
	struct amrdma_lane_key key;
	struct amrdma_lane *lane;
	bool busy = false;
	int err;

	while (time_before(jiffies, deadline) && !amrdma_node_stopping()) {
		lane = dial_attempt(addr, deadline, &key);
		err = PTR_ERR_OR_ZERO(lane);
		/* A try that the deadline cut short must not hide the reply before it. */
		if (err == -EHOSTUNREACH && time_after_eq(jiffies, deadline))
			break;
		if (err != -EALREADY && err != -EBUSY && err != -ECONNRESET)
			return lane;
		/* Nor must a reset, which is how a full node evicts. */
		if (err != -ECONNRESET)
			busy = err == -EBUSY;

		/*
		 * After -EALREADY, that lane is usable here, or is about to be, or
		 * it is stale, and the probe that our request set off will end it.
		 */
		lane = NULL;
		wait_event_idle_timeout(amrdma_lanes_wait,
					err == -EALREADY && (lane = lane_find_usable(&key)),
					msecs_to_jiffies(REDIAL_MS));
		if (lane)
			return lane;
	}
	return ERR_PTR(busy ? -EXFULL : -EHOSTUNREACH);
}
