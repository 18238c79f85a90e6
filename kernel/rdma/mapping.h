/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_MAPPING_H
#define AMRDMA_MAPPING_H

#include <rdma/rw.h>

#include "base/wire.h"
#include "region/access.h"

/* One more, because a piece need not start at a page's start. */
#define AMRDMA_PIECE_PAGES	(AMRDMA_PIECE_MAX / PAGE_SIZE + 1)
/* What this side asks for. rdma_rw may have to fit it in one MR, which on mlx5 has 256 pages. */
#define AMRDMA_OWN_PIECE_MAX	SZ_512K

struct amrdma_qp;

/* A piece's pages, as the device sees them. */
struct amrdma_mapping {
	struct ib_cqe cqe;
	bool busy;		/* until the work request with that cqe completes */
	struct scatterlist *sg;
	u32 sg_count;		/* 0 while nothing is mapped */
	enum dma_data_direction dir;
	struct ib_mr *mr;	/* for memory that the peer moves */
	struct rdma_rw_ctx rw;	/* for memory that this side moves */
};

/* Takes a completion that is neither a SEND's nor a receive's. */
static inline void amrdma_mapping_complete(struct ib_cqe *cqe)
{
	container_of(cqe, struct amrdma_mapping, cqe)->busy = false;
}

u32 amrdma_mappings_size_qp(struct rdma_cm_id *id, struct ib_qp_init_attr *attr);
int amrdma_mappings_init(struct amrdma_qp *qp);
bool amrdma_mappings_moving(const struct amrdma_qp *qp);
void amrdma_mappings_stop(struct amrdma_qp *qp);
void amrdma_mappings_destroy(struct amrdma_qp *qp);

int amrdma_mr_register(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range,
		       u64 *addr, u32 *rkey);
void amrdma_mr_invalidate(struct amrdma_qp *qp, u32 index);
bool amrdma_mr_invalidated(struct amrdma_qp *qp, u32 index);
int amrdma_rw_prepare(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range, u64 addr,
		      u32 rkey);
void amrdma_rw_post(struct amrdma_qp *qp, u32 index, u64 addr, u32 rkey);
bool amrdma_rw_done(struct amrdma_qp *qp, u32 index);

#endif
