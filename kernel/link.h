/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_LINK_H
#define AMRDMA_LINK_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "client.h"
#include "conn.h"
#include "piece.h"

enum amrdma_link_state {
	AMRDMA_LINK_NEW,	/* only its maker touches its connection */
	AMRDMA_LINK_RUNNING,
	AMRDMA_LINK_DEAD,
};

/* The pair of devices that a link joins. */
struct amrdma_pair {
	u64 node;
	u32 device;
	u32 own_device;
};

/*
 * A link is born with one reference, which its teardown drops. Attached flows
 * and routes keep the struct alive after that, but not the connection.
 */
struct amrdma_link {
	struct kref ref;
	/* A local link has no connection: it parses each frame that it builds. */
	struct amrdma_conn *conn;
	void *local_frame;
	struct amrdma_addr addr;
	struct amrdma_pair pair;
	u32 peer_receives;
	bool list_when_heard;

	/* Under links_lock. */
	struct list_head all;
	bool listed;

	struct mutex lock;	/* the QP and this group */
	struct rb_root clients;
	struct list_head refusals;
	u32 refusal_count;
	u64 next_id;
	u32 opening;
	u32 sent;		/* frames */
	u32 sent_acked;
	u32 received;
	u32 received_acked;
	unsigned int looks_since_heard;
	bool may_send;
	bool frame_due;
	bool ping_due;
	struct amrdma_pieces pieces;

	spinlock_t queue_lock;	/* this group, and the queueing of any work below */
	enum amrdma_link_state state;
	struct list_head ready;
	struct list_head lazy;
	struct list_head parked;

	struct work_struct poll_work;
	struct delayed_work lazy_work;
	struct delayed_work keepalive_work;
	struct work_struct teardown_work;
};

struct amrdma_link *amrdma_link_alloc(struct rdma_cm_id *request);
struct amrdma_link *amrdma_link_alloc_local(void);
void amrdma_link_start(struct amrdma_link *link, bool dialled);
void amrdma_link_probe(struct amrdma_link *link);
void amrdma_link_kill(struct amrdma_link *link);
void amrdma_link_put(struct amrdma_link *link);
bool amrdma_link_busy(struct amrdma_link *link);
int amrdma_link_attach(struct amrdma_link *link, struct amrdma_client *client);

/* For frame.c. */
struct amrdma_client *amrdma_link_find_client(struct amrdma_link *link, u64 id);
void amrdma_link_answered(struct amrdma_link *link, struct amrdma_client *client);
void amrdma_link_detach(struct amrdma_link *link, struct amrdma_client *client, int error);
void amrdma_link_poll_soon(struct amrdma_link *link);

static inline bool amrdma_link_dead(const struct amrdma_link *link)
{
	return READ_ONCE(link->state) == AMRDMA_LINK_DEAD;
}

#endif
