/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_VERBS_H
#define AMRDMA_VERBS_H

#include <rdma/rdma_cm.h>

#include "base/cause.h"
#include "rdma/mapping.h"

/* The most frames in flight each way. Two windows of buffers keep a lane within 2 MiB. */
#define AMRDMA_WINDOW		24
/* Only a completion frees places in the send queue, so at least one send in so many has one. */
#define AMRDMA_SIGNAL_EVERY	8
/* A whole window fits behind the sends that wait for the next completion. */
#define AMRDMA_SENDS_MAX	(AMRDMA_WINDOW + AMRDMA_SIGNAL_EVERY)
/* The last holds all the short frames. */
#define AMRDMA_SEND_BUFFERS	(AMRDMA_WINDOW + 1)

struct amrdma_dma_buffer {
	void *data;
	u64 dma;
	u32 size;
};

/*
 * A queue pair with its receive buffers. The send buffers are the lane's, and outlive
 * it. The owner serialises all calls but amrdma_qp_pending().
 * Both queues complete in order.
 */
struct amrdma_qp {
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct amrdma_adapter *adapter;	/* may be NULL */
	/* Asks for amrdma_qp_poll(). Called in any context. */
	void (*notify)(struct amrdma_qp *qp);
	struct amrdma_cause cause;	/* of the connection's end */
	bool failed;		/* never cleared */
	bool greeting_slot_free;	/* the greeting, or the last empty WRITE, has completed */
	u32 sends_posted;
	u32 sends_done;
	u32 sends_signalled;	/* a bit for each of the last 32, by its number */
	u32 next_receive;
	u32 recv_count;		/* with the one whose frame is being read */
	u32 inline_max;
	spinlock_t wc_lock;	/* polling the CQ, and this group */
	u32 wc_next;
	u32 wc_count;
	struct ib_wc wc[16];

	struct amrdma_dma_buffer greeting;
	struct amrdma_dma_buffer send[AMRDMA_SEND_BUFFERS];
	struct amrdma_dma_buffer recv[AMRDMA_WINDOW];
	/* Only their addresses count: they tell completions apart. */
	struct ib_cqe greeting_cqe;
	struct ib_cqe send_cqe;
	struct ib_cqe recv_cqe;

	struct amrdma_rkeys rkeys;
	struct amrdma_moves moves;
};

/* In any context. The next amrdma_qp_poll() that finds no completion returns -EIO. */
static inline void amrdma_qp_fail(struct amrdma_qp *qp, struct amrdma_cause cause)
{
	amrdma_cause_set(&qp->cause, cause);
	WRITE_ONCE(qp->failed, true);
	qp->notify(qp);
}

/* A post that fails may have been done in part, so only the QP's end frees the memory. */
static inline bool amrdma_qp_post(struct amrdma_qp *qp, const struct ib_send_wr *wr)
{
	int err = ib_post_send(qp->id->qp, wr, NULL);

	if (err)
		amrdma_qp_fail(qp, AMRDMA_CAUSE(POST, .error = abs(err)));
	return !err;
}

void *amrdma_frame_alloc(int numa_node);
int amrdma_qp_create(struct amrdma_qp *qp, struct rdma_cm_id *id);
void amrdma_qp_destroy(struct amrdma_qp *qp);
int amrdma_qp_greet(struct amrdma_qp *qp, void *greeting, u32 size);
int amrdma_qp_write_empty(struct amrdma_qp *qp);
int amrdma_qp_add_receive(struct amrdma_qp *qp, void *data);
int amrdma_qp_fill_receives(struct amrdma_qp *qp, u32 count);
int amrdma_qp_map_send(struct amrdma_qp *qp, u32 index, void *data, u32 size);
void amrdma_qp_unmap_send(struct amrdma_qp *qp, u32 index);
void *amrdma_qp_send_buffer(struct amrdma_qp *qp, u32 index, u32 offset, u32 size);
int amrdma_qp_send(struct amrdma_qp *qp, u32 index, u32 offset, u32 size, bool signal);
bool amrdma_qp_pending(struct amrdma_qp *qp);
int amrdma_qp_poll(struct amrdma_qp *qp, const void **frame);
int amrdma_qp_repost(struct amrdma_qp *qp);
void amrdma_qp_drop_receive(struct amrdma_qp *qp);
bool amrdma_qp_arm(struct amrdma_qp *qp);

#endif
