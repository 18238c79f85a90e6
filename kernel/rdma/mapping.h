/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How the device reaches the memory of pieces. One side of a piece registers its memory under an
 * rkey, and the other side moves the data. Both take the addresses from the region's map, and
 * map the piece by itself while there is none.
 */
#ifndef AMRDMA_MAPPING_H
#define AMRDMA_MAPPING_H

#include <rdma/rw.h>

#include "base/wire.h"
#include "rdma/dma.h"

/* What this side asks for. rdma_rw may have to fit it in one MR, which on mlx5 has 256 pages. */
#define AMRDMA_OWN_PIECE_MAX	SZ_512K
/* Pieces that may be mapped by themselves at one time, each way. */
#define AMRDMA_ALONE_MAX	4

struct amrdma_qp;

/* What both sides keep for a piece. */
struct amrdma_mapping {
	struct ib_cqe cqe;
	bool busy;		/* until the work request with that cqe completes */
	/* Only for a piece that is mapped by itself. */
	struct scatterlist *sg;
	u32 sg_count;		/* 0 while nothing is mapped */
	enum dma_data_direction dir;
};

/* rkey.c. A piece has the entry of its own index in its ring. */
struct amrdma_rkeys {
	u32 mr_pages;			/* of the CPU's size */
	u32 mr_page_size;
	struct scatterlist *lists;	/* AMRDMA_ALONE_MAX of them, each of mr_pages entries */
	unsigned long free_lists;	/* a bit for each */
	u32 mr_count;			/* at least AMRDMA_PIECES */
	u32 spare_count;
	struct ib_mr *spare[AMRDMA_PIECES_MANY];	/* the MRs that no piece has */
	struct amrdma_rkey {
		struct amrdma_mapping mapping;
		struct ib_mr *mr;	/* NULL for an empty piece */
	} ring[AMRDMA_PIECES_MANY];
};

/* move.c, likewise */
struct amrdma_moves {
	u32 sge;		/* that any READ or WRITE may have */
	u32 mr_requests;	/* the most that rdma_rw posts for one piece's MRs */
	u32 requests_max;
	struct amrdma_move {
		struct amrdma_mapping mapping;
		u32 requests;	/* that it has in the send queue while it is busy */
		struct rdma_rw_ctx rw;
	} ring[AMRDMA_PIECES_MANY];
};

/* Takes a completion that is neither a SEND's nor a receive's. */
static inline void amrdma_mapping_complete(struct ib_cqe *cqe)
{
	container_of(cqe, struct amrdma_mapping, cqe)->busy = false;
}

/* Describes @range in mapping->sg. Returns the count of entries. */
static inline u32 amrdma_mapping_fill(struct amrdma_mapping *mapping, struct ib_device *device,
				      const struct amrdma_range *range)
{
	mapping->dir = range->written ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
	return amrdma_range_to_sg(range, mapping->sg, amrdma_dma_segment_max(device));
}

/* How many more pieces can surely be registered. */
static inline u32 amrdma_rkeys_room(const struct amrdma_rkeys *rkeys)
{
	return min_t(u32, hweight_long(rkeys->free_lists), rkeys->spare_count);
}

/* rkey.c */
u32 amrdma_rkeys_page_size(u64 supported, u32 cpu_page_size);
void amrdma_rkeys_size_qp(struct ib_qp_init_attr *attr);
int amrdma_rkeys_init(struct amrdma_qp *qp);
void amrdma_rkeys_destroy(struct amrdma_qp *qp);
struct ib_mr *amrdma_rkeys_alloc_mr(struct amrdma_qp *qp);
void amrdma_rkeys_add_mr(struct amrdma_rkeys *rkeys, struct ib_mr *mr);
struct ib_mr *amrdma_rkeys_remove_mr(struct amrdma_rkeys *rkeys);
int amrdma_rkey_register(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range,
			 u64 *addr, u32 *key);
void amrdma_rkey_invalidate(struct amrdma_qp *qp, u32 index);
bool amrdma_rkey_invalidated(struct amrdma_qp *qp, u32 index);

/* move.c */
void amrdma_moves_size_qp(struct amrdma_qp *qp, struct ib_qp_init_attr *attr);
bool amrdma_moves_busy(const struct amrdma_qp *qp);
void amrdma_moves_stop(struct amrdma_qp *qp);
int amrdma_move_start(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range, u64 addr,
		      u32 rkey);
int amrdma_move_prepare(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range, u64 addr,
			u32 rkey);
void amrdma_move_post(struct amrdma_qp *qp, u32 index, u64 addr, u32 rkey);
bool amrdma_move_done(struct amrdma_qp *qp, u32 index);

#endif
