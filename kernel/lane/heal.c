// SPDX-License-Identifier: GPL-2.0
/*
 * Giving a link a connection, and another when that one breaks. A broken link
 * neither sends nor receives, so its counts stand still for the greetings. How
 * long it may stay so is the keepalive's affair.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "lane/frame.h"
#include "rdma/handshake.h"
#include "lane/heal.h"
#include "lane/keepalive.h"
#include "base/params.h"
#include "lane/table.h"

#define RETRY_MS	100
/* Most breaks have healed by then. */
#define INQUIRE_MS	500

static bool broken(const struct amrdma_link *link)
{
	return READ_ONCE(link->state) == AMRDMA_LINK_BROKEN;
}

/* Holding the lock makes sure that the caller means the present connection. */
void amrdma_link_break(struct amrdma_link *link)
{
	lockdep_assert_held(&link->lock);
	if (link->leaving && link->peer_leaving) {
		amrdma_link_kill(link);
		return;
	}
	spin_lock_irq(&link->queue_lock);
	if (link->state == AMRDMA_LINK_RUNNING) {
		amrdma_link_set_state(link, AMRDMA_LINK_BROKEN);
		queue_work(amrdma_teardown_wq, &link->drop_work);
	}
	spin_unlock_irq(&link->queue_lock);
}

/* The link must not be running. */
static void drop(struct amrdma_link *link)
{
	struct amrdma_conn *conn = link->conn;

	lockdep_assert_held(&link->conn_lock);
	if (!conn)
		return;
	mutex_lock(&link->lock);
	link->conn = NULL;
	mutex_unlock(&link->lock);

	RCU_INIT_POINTER(link->polled_qp, NULL);
	synchronize_rcu();
	amrdma_conn_free(conn);
	mutex_lock(&link->lock);
	amrdma_pieces_interrupt(link);
	mutex_unlock(&link->lock);
}

static void heal_later(struct amrdma_link *link, unsigned int delay_ms)
{
	spin_lock_irq(&link->queue_lock);
	/* The work takes this lock before it drops the reference. */
	if (broken(link) &&
	    !mod_delayed_work(amrdma_heal_wq, &link->heal_work, msecs_to_jiffies(delay_ms)))
		kref_get(&link->ref);
	spin_unlock_irq(&link->queue_lock);
}

/* Apart from the healing, so that a device's removal never waits behind a dial. */
static void drop_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, drop_work);

	mutex_lock(&link->conn_lock);
	if (broken(link)) {
		if (link->conn && amrdma_conn_reached(link->conn, AMRDMA_CONN_NEW) == -ENODEV)
			amrdma_link_kill(link);
		pr_info_ratelimited("the link to %pI6c broke\n", link->addr.ip);
		drop(link);
		heal_later(link, link->dialled ? 0 : INQUIRE_MS);
	}
	mutex_unlock(&link->conn_lock);
}

/* For a link that has no connection. */
void amrdma_link_describe(struct amrdma_link *link, struct amrdma_wire_greeting *greeting)
{
	lockdep_assert_held(&link->conn_lock);
	memcpy(greeting->link, link->id, sizeof(link->id));
	greeting->lane = cpu_to_le32(link->pair.lane);
	greeting->connection = cpu_to_le32(link->connection);
	greeting->received = cpu_to_le32(link->received);
	greeting->pieces_done = cpu_to_le32(link->pieces.answered);
}

/* Makes way for the connection with this number, unless a later one has come already. */
bool amrdma_link_supersede(struct amrdma_link *link, u32 connection)
{
	lockdep_assert_held(&link->conn_lock);
	if ((s32)(connection - link->connection) <= 0)
		return false;
	mutex_lock(&link->lock);
	link->connection = connection;
	amrdma_link_break(link);
	mutex_unlock(&link->lock);
	drop(link);
	return true;
}

/* Takes over @conn, even on failure. @greeting is the other side's. */
int amrdma_link_connect(struct amrdma_link *link, struct amrdma_conn *conn,
			const struct amrdma_wire_greeting *greeting)
{
	/* A dead link's frames are freed, though not while the caller has this lock. */
	int err = broken(link) ? amrdma_qp_map_sends(&conn->qp, link->frames) : -ECONNRESET;

	lockdep_assert_held(&link->conn_lock);
	if (err) {
		amrdma_conn_free(conn);
		return err;
	}
	mutex_lock(&link->lock);
	link->conn = conn;
	WRITE_ONCE(conn->owner, link);
	rcu_assign_pointer(link->polled_qp, &conn->qp);
	err = amrdma_frames_resume(link, le32_to_cpu(greeting->received)) ?:
	      amrdma_pieces_resume(link, le32_to_cpu(greeting->pieces_done));
	if (err)
		amrdma_link_kill(link);

	spin_lock_irq(&link->queue_lock);
	if (broken(link)) {
		amrdma_link_set_state(link, AMRDMA_LINK_RUNNING);
		atomic64_inc(&link->counts.connections);
		/* Its barrier pairs with that in amrdma_link_notify(). */
		queue_work(amrdma_wq, &link->poll_work);
		amrdma_keepalive_start(link);
	}
	spin_unlock_irq(&link->queue_lock);
	mutex_unlock(&link->lock);
	wake_up_all(&amrdma_node_wait);
	return err;
}

/* Returns false if the link needs no dial now. */
static bool prepare(struct amrdma_link *link, struct amrdma_wire_greeting *question)
{
	bool waiting;

	mutex_lock(&link->conn_lock);
	/* With a connection, drop_work() is still to come. */
	waiting = broken(link) && !link->conn;
	if (waiting && link->dialled)
		amrdma_link_supersede(link, link->connection + 1);
	if (waiting)
		amrdma_link_describe(link, question);
	mutex_unlock(&link->conn_lock);
	question->purpose = link->dialled ? AMRDMA_PURPOSE_RESUME : AMRDMA_PURPOSE_INQUIRE;
	return waiting;
}

static void attempt(struct amrdma_link *link, struct amrdma_wire_greeting *question)
{
	struct amrdma_wire_greeting answer;
	struct amrdma_conn *conn;
	int err;

	/* rdma_cm would wait for seconds before it sent a lost request again. */
	conn = amrdma_handshake_dial(&link->own_addr, &link->addr,
				     jiffies + amrdma_keepalive_dial_time());
	if (IS_ERR(conn))
		return;
	err = amrdma_handshake_ask(conn, question, &answer);
	if (!err && link->dialled) {
		mutex_lock(&link->conn_lock);
		amrdma_link_connect(link, conn, &answer);
		mutex_unlock(&link->conn_lock);
		return;
	}
	amrdma_conn_free(conn);
	if (err == -ENOLINK)
		amrdma_link_kill(link);
}

static void heal_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, heal_work.work);
	struct amrdma_wire_greeting question = {};

	if (!amrdma_node_stopping() && prepare(link, &question))
		attempt(link, &question);
	heal_later(link, link->dialled ? RETRY_MS : INQUIRE_MS);
	amrdma_link_put(link);
}

void amrdma_heal_init(struct amrdma_link *link)
{
	INIT_WORK(&link->drop_work, drop_work);
	INIT_DELAYED_WORK(&link->heal_work, heal_work);
}

/* Frees a dead link's connection. A dial that is under way ends in its own time. */
void amrdma_heal_stop(struct amrdma_link *link)
{
	cancel_work_sync(&link->drop_work);
	if (cancel_delayed_work(&link->heal_work))
		amrdma_link_put(link);
	mutex_lock(&link->conn_lock);
	drop(link);
	mutex_unlock(&link->conn_lock);
}
