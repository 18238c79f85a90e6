// SPDX-License-Identifier: GPL-2.0
/*
 * Opening a lane on one path, or learning that one already leads there. Only the handshake
 * tells which node and device an address means, so a dial may end with a lane that exists.
 * lane/table.c says which lane wins when both nodes dial at once.
 */
#include <linux/random.h>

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
	if (lane->key.own_node <= lane->key.node)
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
static struct amrdma_lane *dial_attempt(struct amrdma_dial *dial, u32 index,
					struct amrdma_lane_key *key)
{
	struct amrdma_wire_greeting request = { .purpose = AMRDMA_PURPOSE_NEW }, reply;
	struct amrdma_conn *conn = amrdma_handshake_dial(dial);
	struct amrdma_lane *lane;
	int err;

	if (IS_ERR(conn))
		return ERR_CAST(conn);
	request.lane = cpu_to_le32(index);
	get_random_bytes(request.link, sizeof(request.link));
	err = amrdma_handshake_exchange(conn, &request, &reply);
	amrdma_handshake_note(dial, conn);
	if (!err || err == -EALREADY)
		*key = amrdma_lane_key(conn, &reply);
	if (err) {
		amrdma_conn_free(conn);
		return ERR_PTR(err);
	}
	lane = lane_start(conn, &reply);
	if (lane == ERR_PTR(-EXFULL) || lane == ERR_PTR(-ENOMEM))
		dial->failure.cause = AMRDMA_CAUSE(RESOURCE, .error = -PTR_ERR(lane));
	return lane;
}

static struct amrdma_lane *lane_find_usable(const struct amrdma_lane_key *key)
{
	struct amrdma_lane *lane = amrdma_table_find(key);

	if (!lane || amrdma_lane_usable(lane))
		return lane;
	amrdma_lane_put(lane);
	return NULL;
}

/* A busy acceptor that names another error than this has a device that cannot serve. */
static int busy_error(struct amrdma_cause cause)
{
	return !cause.error || cause.error == ENOMEM ? -EXFULL : -ENODEV;
}

static struct amrdma_lane *dial_until_deadline(struct amrdma_dial *dial, u32 index)
{
	struct amrdma_failure last = {};
	int err, verdict = -EHOSTUNREACH;
	struct amrdma_lane_key key;
	struct amrdma_lane *lane;

	while (time_before(jiffies, dial->deadline) && !amrdma_node_stopped(dial->node)) {
		lane = dial_attempt(dial, index, &key);
		err = PTR_ERR_OR_ZERO(lane);
		/* A try that the deadline cut short must not hide the reply before it. */
		if (err == -EHOSTUNREACH && time_after_eq(jiffies, dial->deadline))
			break;
		if (err != -EALREADY && err != -EBUSY && err != -ECONNRESET)
			return lane;
		/* Nor must a reset, which is how a full node evicts. */
		if (err != -ECONNRESET)
			verdict = err == -EBUSY ? busy_error(dial->failure.cause) : -EHOSTUNREACH;
		if (err != -ECONNRESET || verdict == -EHOSTUNREACH)
			last = dial->failure;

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
	if (last.cause.kind)
		dial->failure = last;
	return ERR_PTR(verdict);
}

/* Sleeps until about the deadline. Returns a reference, or an error whose cause it records. */
struct amrdma_lane *amrdma_link_dial(struct amrdma_dial *dial, u32 index)
{
	struct amrdma_lane *lane;

	dial->notify = amrdma_lane_notify;
	/* If its time has passed in a queue, nothing more will be known. */
	dial->failure = (struct amrdma_failure) {
		.type = AMRDMA_FAILED_DIAL,
		.addr = dial->path.other,
		.cause = AMRDMA_CAUSE(SILENT),
	};
	lane = dial_until_deadline(dial, index);
	if (IS_ERR(lane))
		amrdma_failure_record(&dial->node->failures, &dial->failure);
	return lane;
}
