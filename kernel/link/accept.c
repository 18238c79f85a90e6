// SPDX-License-Identifier: GPL-2.0
/*
 * Replying to the greeting on an accepted connection: opening a lane, resuming one, or saying
 * whether one is still known. The greeting's proof has been checked, but a node's identity is
 * still only its claim. So nothing here displaces a live lane without that lane's random ID.
 */
#include "lane/lane.h"
#include "link/link.h"
#include "rdma/handshake.h"

void amrdma_link_record_refusal(struct amrdma_node *node, const struct rdma_cm_id *id,
				struct amrdma_cause cause)
{
	struct amrdma_failure failure = { .type = AMRDMA_FAILED_ACCEPT, .cause = cause };

	amrdma_conn_addr(id, false, &failure.addr);
	amrdma_conn_device(id, failure.device);
	amrdma_failure_record(&node->failures, &failure);
}

/* Returns a reference to the lane that makes this one needless, if there is one. */
static struct amrdma_lane *rival_find(struct amrdma_lane *lane)
{
	/* A node that dials itself holds its election at the dialling end. */
	if (lane->key.node == lane->key.own_node)
		return NULL;
	/* The dialler has the lower ID, so the choice among new lanes is its own. */
	if (lane->entry.list_on_frame)
		return amrdma_table_find(&lane->key);
	return amrdma_table_elect(lane);
}

/* Takes over @conn, and says yes on it. */
static int conn_adopt(struct amrdma_lane *lane, struct amrdma_conn *conn,
		      const struct amrdma_wire_greeting *request)
{
	struct amrdma_wire_greeting reply = { .purpose = request->purpose };
	int err;

	amrdma_lane_describe(lane, &reply);
	err = amrdma_handshake_send(conn, &reply);
	if (!err)
		return amrdma_lane_connect(lane, conn, request);
	amrdma_conn_free(conn);
	return err;
}

/* Drops the reference. An identity is only a claim, so @rival stays unless it proves dead. */
static enum amrdma_handshake_status duplicate_refuse(struct amrdma_lane *rival)
{
	amrdma_lane_probe(rival);
	amrdma_lane_put(rival);
	return AMRDMA_HANDSHAKE_DUPLICATE;
}

/* A full node must still tell a dialler that the lane which it asks for exists. */
static enum amrdma_handshake_status full_refuse(const struct amrdma_conn *conn,
						const struct amrdma_wire_greeting *request)
{
	struct amrdma_lane_key key = amrdma_lane_key(conn, request);
	struct amrdma_lane *rival = amrdma_table_find(&key);

	return rival ? duplicate_refuse(rival) : AMRDMA_HANDSHAKE_FULL;
}

/* This and the next take over @conn unless they refuse. */
static enum amrdma_handshake_status new_accept(struct amrdma_conn *conn,
					       const struct amrdma_wire_greeting *request)
{
	struct amrdma_lane *lane = amrdma_lane_alloc(conn, request), *rival;

	if (lane == ERR_PTR(-EXFULL))
		return full_refuse(conn, request);
	if (IS_ERR(lane))
		return AMRDMA_HANDSHAKE_BUSY;
	rival = rival_find(lane);
	if (rival) {
		amrdma_lane_kill(lane);
	} else {
		mutex_lock(&lane->heal.lock);
		/* No honest dialler resumes a lane before it has had this reply. */
		if (lane->heal.connection)
			amrdma_conn_free(conn);
		if (lane->heal.connection || conn_adopt(lane, conn, request))
			amrdma_lane_kill(lane);
		mutex_unlock(&lane->heal.lock);
	}
	amrdma_lane_put(lane);
	return rival ? duplicate_refuse(rival) : AMRDMA_HANDSHAKE_OK;
}

/* A node that has not agreed to other paths knows its lanes only by their devices. */
static bool lane_may_resume(const struct amrdma_lane *lane, const struct amrdma_conn *conn,
			    const struct amrdma_wire_greeting *request)
{
	struct amrdma_lane_key key = amrdma_lane_key(conn, request);

	if (lane->roams && amrdma_conn_has(conn, AMRDMA_FEATURE_PATHS))
		return key.node == lane->key.node && key.index == lane->key.index;
	return !memcmp(&key, &lane->key, sizeof(key));
}

static enum amrdma_handshake_status resume_accept(struct amrdma_conn *conn,
						  const struct amrdma_wire_greeting *request)
{
	struct amrdma_lane *lane = amrdma_table_find_id(conn->node, request->link, false);
	enum amrdma_handshake_status status = AMRDMA_HANDSHAKE_OK;

	if (!lane)
		return AMRDMA_HANDSHAKE_UNKNOWN;
	mutex_lock(&lane->heal.lock);
	if (!lane_may_resume(lane, conn, request)) {
		/* One of its devices has gone. */
		amrdma_lane_give_up(lane, AMRDMA_CAUSE(MOVED));
		status = AMRDMA_HANDSHAKE_UNKNOWN;
	} else if (!amrdma_lane_fits(lane, conn) ||
		   !amrdma_lane_supersede(lane, le32_to_cpu(request->connection))) {
		status = AMRDMA_HANDSHAKE_BUSY;
	} else if (amrdma_lane_dead(lane)) {
		status = AMRDMA_HANDSHAKE_UNKNOWN;
	} else {
		conn_adopt(lane, conn, request);
	}
	mutex_unlock(&lane->heal.lock);
	amrdma_lane_put(lane);
	return status;
}

/* The other side has lost the connection with this number, so this side drops it too. */
static enum amrdma_handshake_status inquire_accept(struct amrdma_node *node,
						   const struct amrdma_wire_greeting *request)
{
	struct amrdma_lane *lane = amrdma_table_find_id(node, request->link, true);

	if (!lane)
		return AMRDMA_HANDSHAKE_UNKNOWN;
	amrdma_lock(&lane->lock);
	if (lane->heal.connection == le32_to_cpu(request->connection))
		amrdma_lane_break(lane, AMRDMA_CAUSE(DROPPED));
	amrdma_unlock(&lane->lock);
	amrdma_lane_put(lane);
	return AMRDMA_HANDSHAKE_OK;
}

/* Takes over @conn, whose greeting has been proved. Sleeps for up to half of timeout_ms. */
void amrdma_link_accept(struct amrdma_conn *conn, const struct amrdma_wire_greeting *request)
{
	struct amrdma_wire_greeting reply = {
		.purpose = request->purpose,
		.connection = request->connection,
		.lane = request->lane,
	};

	memcpy(reply.link, request->link, sizeof(reply.link));
	if (request->purpose == AMRDMA_PURPOSE_NEW)
		reply.status = new_accept(conn, request);
	else if (request->purpose == AMRDMA_PURPOSE_RESUME)
		reply.status = resume_accept(conn, request);
	else
		reply.status = inquire_accept(conn->node, request);
	if (reply.status == AMRDMA_HANDSHAKE_FULL)
		amrdma_link_record_refusal(conn->node, conn->id,
					   AMRDMA_CAUSE(REFUSED, .code = reply.status));
	if (reply.status || request->purpose == AMRDMA_PURPOSE_INQUIRE) {
		amrdma_handshake_send_last(conn, &reply);
		amrdma_conn_free(conn);
	}
}
