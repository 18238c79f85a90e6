// SPDX-License-Identifier: GPL-2.0
/*
 * Giving a lane a connection, and another when that one breaks.
 *
 * The lane's first dialler dials again with RESUME. The other side dials with INQUIRE, only to
 * learn whether the lane is still known. Each side destroys its old QP before it greets, and a
 * broken lane neither sends nor receives. So the counts in the greetings are final, and say
 * exactly what must go again. Nothing else ties a lane to its path, so a dial may take
 * another. The keepalive limits how long a lane may stay broken.
 */
#include "base/workqueue.h"
#include "lane/lane.h"
#include "rdma/handshake.h"

#define RETRY_MS	100
/* Most breaks have healed by then. */
#define INQUIRE_MS	500

static bool lane_broken(const struct amrdma_lane *lane)
{
	return READ_ONCE(lane->state) == AMRDMA_LANE_BROKEN;
}

/* The lane must not be running. */
static void conn_drop(struct amrdma_lane *lane)
{
	struct amrdma_conn *conn = lane->heal.conn;
	struct amrdma_cause cause;

	lockdep_assert_held(&lane->heal.lock);
	if (!conn)
		return;
	cause = amrdma_cause_get(&conn->qp.cause);
	if (lane_broken(lane))
		amrdma_paths_record(lane, AMRDMA_FAILED_CONNECTION, cause);
	amrdma_window_leave_qp(lane);
	amrdma_lock(&lane->lock);
	lane->heal.conn = NULL;
	lane->heal.cause = cause;
	/* Or a path that passes only the handshake would be dialled for ever. */
	if (lane->heal.acked != lane->tx.acked)
		lane->heal.tries = 0;
	amrdma_unlock(&lane->lock);

	/* Not RCU, whose grace period waits for any starved task that was preempted as a reader. */
	spin_lock_bh(&lane->heal.qp_lock);
	lane->heal.qp = NULL;
	spin_unlock_bh(&lane->heal.qp_lock);
	/* Pieces keep their pages until the QP has gone. */
	amrdma_conn_free(conn);
	amrdma_lock(&lane->lock);
	amrdma_pieces_interrupt(lane);
	amrdma_unlock(&lane->lock);
}

static void dial_later(struct amrdma_lane *lane, unsigned int delay_ms)
{
	spin_lock_irq(&lane->queue_lock);
	/* The work takes this lock before it drops the reference. */
	if (lane_broken(lane) &&
	    !mod_delayed_work(amrdma_heal_wq(lane->entry.number), &lane->heal.dial_work,
			      msecs_to_jiffies(delay_ms)))
		kref_get(&lane->ref);
	spin_unlock_irq(&lane->queue_lock);
}

/* Apart from dial_work(), so that a device's removal never waits behind the lane's last dial. */
static void drop_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, heal.drop_work);

	mutex_lock(&lane->heal.lock);
	if (lane_broken(lane)) {
		struct amrdma_conn *conn = lane->heal.conn;

		/* The device is out of rdma_cm's list by now, so any other path avoids it. */
		if (conn && amrdma_conn_reached(conn, AMRDMA_CONN_NEW) == -ENODEV &&
		    !amrdma_paths_any_other(lane))
			amrdma_lane_give_up(lane,
					    AMRDMA_CAUSE(CM, .code = RDMA_CM_EVENT_DEVICE_REMOVAL));
		conn_drop(lane);
		dial_later(lane, lane->dialled ? 0 : INQUIRE_MS);
	}
	mutex_unlock(&lane->heal.lock);
}

/* Fills in what a greeting says of a lane that has no connection. */
void amrdma_lane_describe(struct amrdma_lane *lane, struct amrdma_wire_greeting *greeting)
{
	lockdep_assert_held(&lane->heal.lock);
	memcpy(greeting->link, lane->id, sizeof(lane->id));
	greeting->lane = cpu_to_le32(lane->key.index);
	greeting->connection = cpu_to_le32(lane->heal.connection);
	greeting->received = cpu_to_le32(lane->rx.received);
	greeting->pieces_done = cpu_to_le32(lane->pieces.own.done);
}

/* The pieces that are to be asked for again must fit the MRs of what may be another device. */
bool amrdma_lane_fits(const struct amrdma_lane *lane, const struct amrdma_conn *conn)
{
	lockdep_assert_held(&lane->heal.lock);
	return conn->qp.rkeys.mr_pages >= lane->heal.mr_pages;
}

/* Makes way for the connection with this number, unless a later one has come already. */
bool amrdma_lane_supersede(struct amrdma_lane *lane, u32 connection)
{
	lockdep_assert_held(&lane->heal.lock);
	if ((s32)(connection - lane->heal.connection) <= 0)
		return false;
	amrdma_lock(&lane->lock);
	lane->heal.connection = connection;
	amrdma_lane_break(lane, AMRDMA_CAUSE(DROPPED));
	amrdma_unlock(&lane->lock);
	conn_drop(lane);
	return true;
}

/* Takes over @conn, even on failure. @greeting is the other side's. */
int amrdma_lane_connect(struct amrdma_lane *lane, struct amrdma_conn *conn,
			const struct amrdma_wire_greeting *greeting)
{
	int err = -ECONNRESET;

	lockdep_assert_held(&lane->heal.lock);
	amrdma_lock(&lane->lock);
	/* A dead lane's buffers are freed, though not while the caller has heal.lock. */
	if (lane_broken(lane) && amrdma_lane_fits(lane, conn))
		err = amrdma_buffers_map(lane, &conn->qp);
	if (err) {
		amrdma_unlock(&lane->lock);
		amrdma_conn_free(conn);
		return err;
	}
	amrdma_paths_take(lane, conn, greeting);
	lane->heal.mr_pages = conn->qp.rkeys.mr_pages;
	lane->heal.conn = conn;
	WRITE_ONCE(conn->owner, lane);
	/* Pairs with amrdma_client_poll(). */
	smp_store_release(&lane->heal.qp, &conn->qp);
	err = amrdma_frames_resume(lane, le32_to_cpu(greeting->received),
				   le16_to_cpu(greeting->window));
	if (!err)
		err = amrdma_pieces_resume(lane, le32_to_cpu(greeting->pieces_done));
	if (err)
		amrdma_lane_give_up(lane, AMRDMA_CAUSE(PROTOCOL));
	lane->heal.acked = lane->tx.acked;

	spin_lock_irq(&lane->queue_lock);
	if (lane_broken(lane)) {
		amrdma_lane_set_state(lane, AMRDMA_LANE_RUNNING);
		atomic64_inc(&lane->heal.connections);
		/* Its barrier pairs with that in amrdma_lane_notify(). */
		queue_work(amrdma_wq, &lane->poll_work);
		amrdma_keepalive_start(lane);
	}
	spin_unlock_irq(&lane->queue_lock);
	amrdma_unlock(&lane->lock);
	amrdma_paths_spread_news(lane);
	wake_up_all(&amrdma_lanes_wait);
	return err;
}

/* Returns false if the lane needs no dial now. */
static bool request_prepare(struct amrdma_lane *lane, struct amrdma_wire_greeting *request,
			    u32 *turn)
{
	bool waiting;

	mutex_lock(&lane->heal.lock);
	/* With a connection, drop_work() is still to come. */
	waiting = lane_broken(lane) && !lane->heal.conn;
	/* Each try has a new number, so that the acceptor can tell a late one from the last. */
	if (waiting && lane->dialled)
		amrdma_lane_supersede(lane, lane->heal.connection + 1);
	if (waiting) {
		amrdma_lane_describe(lane, request);
		*turn = lane->heal.tries++;
	}
	mutex_unlock(&lane->heal.lock);
	request->purpose = lane->dialled ? AMRDMA_PURPOSE_RESUME : AMRDMA_PURPOSE_INQUIRE;
	return waiting;
}

/*
 * Takes a proven reply that does not resume the lane. Only the lane's own node can end it, by
 * saying that it is unknown, or another node that has taken all of that one's addresses.
 */
static void refusal_take(struct amrdma_lane *lane, struct amrdma_conn *conn, bool same_node)
{
	if (same_node || (amrdma_paths_strike(lane, conn) && !amrdma_paths_any_other(lane)))
		amrdma_lane_give_up(lane, AMRDMA_CAUSE(MOVED));
}

static void dial_attempt(struct amrdma_lane *lane, struct amrdma_wire_greeting *request, u32 turn)
{
	struct amrdma_dial dial = { .node = lane->node, .notify = amrdma_lane_notify };
	struct amrdma_wire_greeting reply = {};
	struct amrdma_conn *conn;
	bool same_node;
	int err;

	if (!amrdma_paths_next(lane, turn, &dial.path))
		return;
	/* rdma_cm would wait for seconds before it sent a lost request again. */
	dial.deadline = jiffies + amrdma_keepalive_dial_time();
	conn = amrdma_handshake_dial(&dial);
	if (IS_ERR(conn))
		goto out_failed;
	err = amrdma_handshake_exchange(conn, request, &reply);
	same_node = le64_to_cpu(reply.node) == lane->key.node;
	if (!err && same_node && lane->dialled) {
		mutex_lock(&lane->heal.lock);
		amrdma_lane_connect(lane, conn, &reply);
		mutex_unlock(&lane->heal.lock);
		return;
	}
	if (err == -ENOLINK || (!err && !same_node))
		refusal_take(lane, conn, same_node);
	else if (err)
		amrdma_handshake_note(&dial, conn);
	amrdma_conn_free(conn);
out_failed:
	dial.failure.link = lane->entry.number;
	amrdma_failure_record(&lane->node->failures, &dial.failure);
}

static void dial_work(struct work_struct *work)
{
	struct amrdma_lane *lane = container_of(work, struct amrdma_lane, heal.dial_work.work);
	struct amrdma_wire_greeting request = {};
	u32 turn;

	if (!amrdma_node_stopped(lane->node) && request_prepare(lane, &request, &turn))
		dial_attempt(lane, &request, turn);
	dial_later(lane, lane->dialled ? RETRY_MS : INQUIRE_MS);
	amrdma_lane_put(lane);
}

void amrdma_heal_init(struct amrdma_lane *lane)
{
	mutex_init(&lane->heal.lock);
	spin_lock_init(&lane->heal.qp_lock);
	INIT_WORK(&lane->heal.drop_work, drop_work);
	INIT_DELAYED_WORK(&lane->heal.dial_work, dial_work);
}

/* Frees a dead lane's connection. A dial that is under way ends in its own time. */
void amrdma_heal_stop(struct amrdma_lane *lane)
{
	cancel_work_sync(&lane->heal.drop_work);
	if (cancel_delayed_work(&lane->heal.dial_work))
		amrdma_lane_put(lane);
	mutex_lock(&lane->heal.lock);
	conn_drop(lane);
	mutex_unlock(&lane->heal.lock);
}
