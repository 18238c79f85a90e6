/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_LINK_H
#define AMRDMA_LINK_H

#include <linux/hrtimer.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "lane/client.h"
#include "rdma/conn.h"
#include "lane/piece.h"

enum amrdma_link_state {
	AMRDMA_LINK_BROKEN,	/* waits for a connection, perhaps its first */
	AMRDMA_LINK_RUNNING,
	AMRDMA_LINK_DEAD,
};

/* The pair of devices that a link joins, and which of their links it is. */
struct amrdma_pair {
	u64 node;
	u32 device;
	u32 own_device;
	u64 lane;		/* as wide as that, so that there is no padding to compare */
};

/* For statistics only, which must not wait for the link's lock. */
struct amrdma_link_counts {
	atomic64_t flows;
	atomic64_t frames_sent;
	atomic64_t bytes_sent;
	atomic64_t frames_received;
	atomic64_t bytes_received;
	atomic64_t credit_stalls;
	atomic64_t connections;
};

/*
 * A link is born with one reference, which its teardown drops. Attached flows,
 * routes and its healing keep the struct alive after that, but not its buffers.
 */
struct amrdma_link {
	struct kref ref;
	/* A local link has no connection: it parses each frame that it builds. */
	void *local_frame;
	u8 id[AMRDMA_LINK_ID_SIZE];
	bool dialled;
	struct amrdma_addr addr;
	struct amrdma_addr own_addr;
	struct amrdma_pair pair;
	u32 window;
	u64 number;		/* for statistics and traces; 0 for a local link */
	char device[IB_DEVICE_NAME_MAX];
	struct amrdma_link_counts counts;

	/* Under links_lock. */
	struct list_head all;
	struct rb_node by_number;
	bool listed;

	/* Changing this group, which also takes the lock below. Held while a QP is destroyed. */
	struct mutex conn_lock;
	struct amrdma_conn *conn;
	u32 connection;		/* the highest number used */

	struct mutex lock;	/* the QP and this group */
	struct rb_root clients;
	struct list_head refusals;
	u32 refusal_count;
	u64 next_id;
	u32 opening;
	void *frames[AMRDMA_WINDOW];
	u32 first_kept;		/* the index of frame sent_acked */
	u32 sent;		/* frames */
	u32 posted;		/* less than that until the kept ones have gone again */
	u32 sent_acked;
	u32 received;
	u32 received_acked;
	bool may_send;
	bool stalled;
	bool list_when_heard;
	bool frame_due;
	u32 flags_due;
	unsigned int looks;	/* of the keepalive, since a frame was acknowledged */
	unsigned int conn_looks;
	unsigned long last_used;
	bool leaving;		/* it has said BYE, or is about to */
	bool peer_leaving;
	struct amrdma_pieces pieces;

	spinlock_t queue_lock;	/* this group, and the queueing of any work below */
	enum amrdma_link_state state;
	struct list_head ready;
	struct list_head lazy;
	struct list_head parked;

	/* See busy.c. */
	struct amrdma_qp __rcu *polled_qp;
	atomic64_t polled_at;
	bool unarmed;
	struct hrtimer poll_timer;

	struct work_struct poll_work;
	struct delayed_work lazy_work;
	struct delayed_work keepalive_work;
	struct work_struct drop_work;
	struct delayed_work heal_work;	/* holds a reference while it is queued or runs */
	struct work_struct teardown_work;
};

struct amrdma_link *amrdma_link_alloc(struct amrdma_conn *conn,
				      const struct amrdma_wire_greeting *greeting);
struct amrdma_link *amrdma_link_alloc_local(void);
void amrdma_link_notify(struct amrdma_qp *qp);
void amrdma_link_kill(struct amrdma_link *link);
void amrdma_link_put(struct amrdma_link *link);
int amrdma_link_attach(struct amrdma_link *link, struct amrdma_client *client);

/* For the files of this layer. */
void amrdma_link_set_state(struct amrdma_link *link, enum amrdma_link_state state);
bool amrdma_link_caller_may_work(void);
void amrdma_link_poll(struct amrdma_link *link);
struct amrdma_client *amrdma_link_find_client(struct amrdma_link *link, u64 id);
void amrdma_link_answered(struct amrdma_link *link, struct amrdma_client *client);
void amrdma_link_detach(struct amrdma_link *link, struct amrdma_client *client, int error);
void amrdma_link_poll_soon(struct amrdma_link *link);

static inline struct amrdma_link *amrdma_client_link(struct amrdma_client *client)
{
	/* Pairs with amrdma_client_adopt(), which schedules whatever came before it. */
	return smp_load_acquire(&client->link);
}

static inline bool amrdma_link_dead(const struct amrdma_link *link)
{
	return READ_ONCE(link->state) == AMRDMA_LINK_DEAD;
}

/* Under link->lock, this means that there is a connection, unless the link is local. */
static inline bool amrdma_link_running(const struct amrdma_link *link)
{
	return READ_ONCE(link->state) == AMRDMA_LINK_RUNNING;
}

/* Whether a new flow should take it. A broken link may lead to a node that is no more. */
static inline bool amrdma_link_usable(const struct amrdma_link *link)
{
	return amrdma_link_running(link) && !READ_ONCE(link->leaving);
}

#endif
