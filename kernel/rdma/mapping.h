/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_RDMA_H
#define AMRDMA_RDMA_H

#include <rdma/rw.h>

#include "lane/client.h"

/* One more, because a piece need not start at a page's start. */
#define AMRDMA_PIECE_PAGES	(AMRDMA_PIECE_MAX / PAGE_SIZE + 1)

struct amrdma_qp;

/* A piece's pages, as the device sees them. */
struct amrdma_mapping {
	struct ib_cqe cqe;
	bool busy;		/* until the work request with that cqe completes */
	struct scatterlist *sg;
	u32 sg_count;		/* 0 while nothing is mapped */
	enum dma_data_direction dir;
	struct ib_mr *mr;	/* for memory that is lent */
	struct rdma_rw_ctx rw;	/* for memory that this side moves */
};

u32 amrdma_rdma_size_qp(struct rdma_cm_id *id, struct ib_qp_init_attr *attr);
int amrdma_rdma_init(struct amrdma_qp *qp);
void amrdma_rdma_stop(struct amrdma_qp *qp);
void amrdma_rdma_destroy(struct amrdma_qp *qp);

int amrdma_rdma_lend(struct amrdma_qp *qp, u32 index, const struct amrdma_piece *piece, u64 *addr,
		     u32 *rkey);
void amrdma_rdma_recall(struct amrdma_qp *qp, u32 index);
bool amrdma_rdma_recalled(struct amrdma_qp *qp, u32 index);
int amrdma_rdma_move(struct amrdma_qp *qp, u32 index, const struct amrdma_piece *piece, u64 addr,
		     u32 rkey);
bool amrdma_rdma_moved(struct amrdma_qp *qp, u32 index);

#endif
