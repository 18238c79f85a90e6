// SPDX-License-Identifier: GPL-2.0
/*
 * A queue pair's mappings, through which the device reaches the memory of pieces. One side of
 * a piece registers its memory, and the other posts the RDMA READ or WRITE. An rkey covers
 * one piece, and is invalidated before that piece ends.
 */
#include <linux/slab.h>

#include "rdma/verbs.h"

#define SGE_MAX		16

/* Sets the limits that pieces need. Returns how many work requests they can have posted. */
u32 amrdma_mappings_size_qp(struct rdma_cm_id *id, struct ib_qp_init_attr *attr)
{
	const struct ib_device_attr *limits = &id->device->attrs;
	u32 mrs = rdma_rw_mr_factor(id->device, id->port_num, AMRDMA_PIECE_PAGES);
	u32 sge = min_t(u32, limits->max_send_sge, SGE_MAX);
	u32 per_move;

	attr->port_num = id->port_num;
	attr->cap.max_send_sge = sge;
	attr->cap.max_rdma_ctxs = AMRDMA_PIECES * mrs;
	/* rdma_rw splits a piece by SGEs, or has three requests for each MR. */
	per_move = max_t(u32, DIV_ROUND_UP(AMRDMA_PIECE_PAGES, sge), 3 * mrs);
	/* Three more register, invalidate and confirm a READ. */
	return AMRDMA_PIECES * (per_move + 3);
}

/* On failure too, amrdma_mappings_destroy() frees whatever was made. */
int amrdma_mappings_init(struct amrdma_qp *qp)
{
	struct ib_device *device = qp->id->device;
	u32 pages = device->attrs.max_fast_reg_page_list_len;
	struct scatterlist *sg;
	struct ib_mr *mr;
	int i;

	if (pages < 2)
		return -ENODEV;
	/* There the peer reads through one MR, whose pages need not line up with these. */
	if (rdma_protocol_iwarp(device, qp->id->port_num))
		pages--;
	qp->mr_pages = min_t(u32, pages, AMRDMA_OWN_PIECE_MAX / PAGE_SIZE + 1);

	/* Registering happens in a step, so its memory is there beforehand. */
	sg = kvmalloc_node(AMRDMA_PIECES * qp->mr_pages * sizeof(*sg), GFP_KERNEL,
			   ibdev_to_node(device));
	if (!sg)
		return -ENOMEM;
	for (i = 0; i < AMRDMA_PIECES; i++, sg += qp->mr_pages) {
		qp->registered[i].sg = sg;
		mr = ib_alloc_mr(qp->pd, IB_MR_TYPE_MEM_REG, qp->mr_pages);
		if (IS_ERR(mr))
			return PTR_ERR(mr);
		qp->registered[i].mr = mr;
	}
	return 0;
}

static size_t segment_max(struct ib_device *device)
{
	if (ib_uses_virt_dma(device))
		return SIZE_MAX;
	/* The second is that of bounce buffers. */
	return min_t(size_t, ib_dma_max_seg_size(device), dma_max_mapping_size(device->dma_device));
}

/* Returns the count of scatterlist entries. */
static u32 mapping_fill(struct amrdma_qp *qp, struct amrdma_mapping *mapping,
			const struct amrdma_range *range)
{
	mapping->dir = range->written ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
	return amrdma_range_to_sg(range, mapping->sg, segment_max(qp->id->device));
}

static void mr_unmap(struct amrdma_qp *qp, struct amrdma_mapping *mapping)
{
	if (mapping->sg_count)
		ib_dma_unmap_sg(qp->id->device, mapping->sg, mapping->sg_count, mapping->dir);
	mapping->sg_count = 0;
}

static void rw_unmap(struct amrdma_qp *qp, struct amrdma_mapping *mapping)
{
	if (mapping->sg_count)
		rdma_rw_ctx_destroy(&mapping->rw, qp->id->qp, qp->id->port_num, mapping->sg,
				    mapping->sg_count, mapping->dir);
	mapping->sg_count = 0;
	kvfree(mapping->sg);
	mapping->sg = NULL;
}

/* A post that fails may have been done in part, so only the QP's end frees the memory. */
static void post_check(struct amrdma_qp *qp, int err)
{
	if (err)
		amrdma_qp_fail(qp);
}

/* Lets the peer read or write just this range, until amrdma_mr_invalidate(). */
int amrdma_mr_register(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range,
		       u64 *addr, u32 *rkey)
{
	struct amrdma_mapping *mapping = &qp->registered[index];
	u32 count = mapping_fill(qp, mapping, range);
	struct ib_mr *mr = mapping->mr;
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = mr };
	int mapped;

	mapped = ib_dma_map_sg(qp->id->device, mapping->sg, count, mapping->dir);
	if (mapped <= 0)
		return -ENOMEM;
	mapping->sg_count = count;
	if (ib_map_mr_sg(mr, mapping->sg, mapped, NULL, PAGE_SIZE) != mapped) {
		mr_unmap(qp, mapping);
		return -ENOMEM;
	}
	/* On software devices it is a kernel address. */
	if (ib_uses_virt_dma(qp->id->device))
		mr->iova &= ~PAGE_MASK;
	/* A new key each time makes a late access to the last piece fail. */
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	wr.access = range->written ? IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE :
				     IB_ACCESS_REMOTE_READ;
	post_check(qp, ib_post_send(qp->id->qp, &wr.wr, NULL));
	*addr = mr->iova;
	*rkey = mr->rkey;
	return 0;
}

void amrdma_mr_invalidate(struct amrdma_qp *qp, u32 index)
{
	struct amrdma_mapping *mapping = &qp->registered[index];
	struct ib_send_wr wr = {
		.wr_cqe = &mapping->cqe,
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = mapping->mr->rkey,
	};

	/* An empty piece has registered nothing. */
	if (!mapping->sg_count)
		return;
	mapping->busy = true;
	post_check(qp, ib_post_send(qp->id->qp, &wr, NULL));
}

/* Returns true, having unmapped the memory, once the peer can no longer reach it. */
bool amrdma_mr_invalidated(struct amrdma_qp *qp, u32 index)
{
	if (qp->registered[index].busy)
		return false;
	mr_unmap(qp, &qp->registered[index]);
	return true;
}

/*
 * If an ACK arrives amid a READ's responses, rxe completes the READ as a success with data
 * missing, and fails only what follows it. So there another READ, of the first byte again,
 * has to vouch for it. An empty WRITE would make rxe fail to repeat the READ before it.
 */
static int rw_post_chain(struct amrdma_qp *qp, struct amrdma_mapping *mapping, u64 addr, u32 rkey)
{
	struct ib_sge first = { sg_dma_address(mapping->sg), 1, qp->pd->local_dma_lkey };
	struct ib_rdma_wr confirm_read = {
		.wr.wr_cqe = &mapping->cqe,
		.wr.sg_list = &first,
		.wr.num_sge = 1,
		.wr.opcode = IB_WR_RDMA_READ,
		.wr.send_flags = IB_SEND_SIGNALED,
		.remote_addr = addr,
		.rkey = rkey,
	};
	bool confirm = mapping->dir == DMA_FROM_DEVICE &&
		       qp->id->device->ops.driver_id == RDMA_DRIVER_RXE;

	return rdma_rw_ctx_post(&mapping->rw, qp->id->qp, qp->id->port_num, &mapping->cqe,
				confirm ? &confirm_read.wr : NULL);
}

/*
 * Prepares to read into @range, or write from it, the memory that the peer has registered.
 * It may sleep, and touches only its own mapping, so the QP's owner holds no lock for it.
 */
int amrdma_rw_prepare(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range, u64 addr,
		      u32 rkey)
{
	struct amrdma_mapping *mapping = &qp->rw[index];
	u32 count = PFN_UP(amrdma_range_page_offset(range) + range->length);
	int ret, i;

	mapping->sg = kvmalloc_array(count, sizeof(*mapping->sg), GFP_KERNEL);
	if (!mapping->sg)
		return -ENOMEM;
	count = mapping_fill(qp, mapping, range);
	ret = rdma_rw_ctx_init(&mapping->rw, qp->id->qp, qp->id->port_num, mapping->sg, count, 0,
			       addr, rkey, mapping->dir);
	if (ret < 0)
		return ret;
	/* A READ names its destination to the peer, and siw's address is a kernel pointer. */
	if (range->written && ib_uses_virt_dma(qp->id->device) &&
	    rdma_protocol_iwarp(qp->id->device, qp->id->port_num)) {
		for (i = 0; i < mapping->rw.nr_ops; i++) {
			mapping->rw.reg[i].mr->iova &= ~PAGE_MASK;
			mapping->rw.reg[i].sge.addr = mapping->rw.reg[i].mr->iova;
		}
	}
	mapping->sg_count = count;
	return 0;
}

void amrdma_rw_post(struct amrdma_qp *qp, u32 index, u64 addr, u32 rkey)
{
	qp->rw[index].busy = true;
	post_check(qp, rw_post_chain(qp, &qp->rw[index], addr, rkey));
}

/* Returns true, having unmapped the memory, once the READ or WRITE has completed. */
bool amrdma_rw_done(struct amrdma_qp *qp, u32 index)
{
	if (qp->rw[index].busy)
		return false;
	rw_unmap(qp, &qp->rw[index]);
	return true;
}

/* Whether the device may still be at a READ or a WRITE. */
bool amrdma_mappings_moving(const struct amrdma_qp *qp)
{
	int i;

	for (i = 0; i < AMRDMA_PIECES; i++) {
		if (qp->rw[i].busy)
			return true;
	}
	return false;
}

/* rdma_rw needs the QP to unmap, so this comes before its end. Nothing may be moving. */
void amrdma_mappings_stop(struct amrdma_qp *qp)
{
	int i;

	for (i = 0; i < AMRDMA_PIECES; i++)
		rw_unmap(qp, &qp->rw[i]);
}

/* Call once the QP is gone. */
void amrdma_mappings_destroy(struct amrdma_qp *qp)
{
	int i;

	for (i = 0; i < AMRDMA_PIECES; i++) {
		if (qp->registered[i].mr)
			ib_dereg_mr(qp->registered[i].mr);
		mr_unmap(qp, &qp->registered[i]);
	}
	kvfree(qp->registered[0].sg);
}
