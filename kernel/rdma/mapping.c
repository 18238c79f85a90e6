// SPDX-License-Identifier: GPL-2.0
/* RDMA READ and WRITE on a queue pair: lending memory for a piece, and moving one. */
#include <linux/slab.h>

#include "rdma/verbs.h"

#define SGE_MAX		16

/* Sets the limits that pieces need. Returns how many work requests they can have posted. */
u32 amrdma_rdma_size_qp(struct rdma_cm_id *id, struct ib_qp_init_attr *attr)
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
	return AMRDMA_PIECES * (per_move + 3);
}

static int alloc_sg(struct amrdma_mapping *mapping)
{
	mapping->sg = kvmalloc_array(AMRDMA_PIECE_PAGES, sizeof(*mapping->sg), GFP_KERNEL);
	return mapping->sg ? 0 : -ENOMEM;
}

/* On failure too, amrdma_rdma_destroy() frees whatever was made. */
int amrdma_rdma_init(struct amrdma_qp *qp)
{
	struct ib_mr *mr;
	int i;

	qp->lend_pages = min_t(u32, qp->id->device->attrs.max_fast_reg_page_list_len,
			       AMRDMA_PIECE_PAGES);
	/* There the peer reads through one MR, whose pages need not line up with these. */
	if (rdma_protocol_iwarp(qp->id->device, qp->id->port_num))
		qp->lend_pages--;
	if (qp->id->device->attrs.max_fast_reg_page_list_len < 2)
		return -ENODEV;
	for (i = 0; i < AMRDMA_PIECES; i++) {
		if (alloc_sg(&qp->lent[i]) || alloc_sg(&qp->moving[i]))
			return -ENOMEM;
		mr = ib_alloc_mr(qp->pd, IB_MR_TYPE_MEM_REG, qp->lend_pages);
		if (IS_ERR(mr))
			return PTR_ERR(mr);
		qp->lent[i].mr = mr;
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

/* Returns the count of entries. Neighbouring pages share one, which saves work requests. */
static u32 fill_sg(struct amrdma_qp *qp, struct amrdma_mapping *mapping,
		   const struct amrdma_piece *piece)
{
	size_t most = segment_max(qp->id->device);
	u32 pages = PFN_UP(piece->offset + piece->length);
	u32 offset = piece->offset, left = piece->length;
	struct scatterlist *sg = mapping->sg;
	u32 i, count = 0;

	sg_init_table(sg, pages);
	for (i = 0; i < pages; i++) {
		u32 part = min_t(u32, left, PAGE_SIZE - offset);

		if (i && piece->pages[i] == piece->pages[i - 1] + 1 &&
		    page_folio(piece->pages[i]) == page_folio(piece->pages[i - 1]) &&
		    sg[count - 1].length + part <= most)
			sg[count - 1].length += part;
		else
			sg_set_page(&sg[count++], piece->pages[i], part, offset);
		left -= part;
		offset = 0;
	}
	sg_mark_end(&sg[count - 1]);
	mapping->dir = piece->written ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
	return count;
}

static void unmap_lent(struct amrdma_qp *qp, struct amrdma_mapping *mapping)
{
	if (mapping->sg_count)
		ib_dma_unmap_sg(qp->id->device, mapping->sg, mapping->sg_count, mapping->dir);
	mapping->sg_count = 0;
}

static void unmap_moving(struct amrdma_qp *qp, struct amrdma_mapping *mapping)
{
	if (mapping->sg_count)
		rdma_rw_ctx_destroy(&mapping->rw, qp->id->qp, qp->id->port_num, mapping->sg,
				    mapping->sg_count, mapping->dir);
	mapping->sg_count = 0;
}

/* A post that fails may have been done in part, so only the QP's end frees the memory. */
static void posted(struct amrdma_qp *qp, int err)
{
	if (!err)
		return;
	WRITE_ONCE(qp->failed, true);
	qp->notify(qp);
}

/* Lets the peer read or write just this piece, until amrdma_rdma_recall(). */
int amrdma_rdma_lend(struct amrdma_qp *qp, u32 index, const struct amrdma_piece *piece, u64 *addr,
		     u32 *rkey)
{
	struct amrdma_mapping *mapping = &qp->lent[index];
	u32 count = fill_sg(qp, mapping, piece);
	struct ib_mr *mr = mapping->mr;
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = mr };
	int mapped;

	mapped = ib_dma_map_sg(qp->id->device, mapping->sg, count, mapping->dir);
	if (mapped <= 0)
		return -ENOMEM;
	mapping->sg_count = count;
	if (ib_map_mr_sg(mr, mapping->sg, mapped, NULL, PAGE_SIZE) != mapped) {
		unmap_lent(qp, mapping);
		return -ENOMEM;
	}
	/* On software devices it is a kernel address. */
	if (ib_uses_virt_dma(qp->id->device))
		mr->iova &= ~PAGE_MASK;
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	wr.access = piece->written ? IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE :
				     IB_ACCESS_REMOTE_READ;
	posted(qp, ib_post_send(qp->id->qp, &wr.wr, NULL));
	*addr = mr->iova;
	*rkey = mr->rkey;
	return 0;
}

void amrdma_rdma_recall(struct amrdma_qp *qp, u32 index)
{
	struct amrdma_mapping *mapping = &qp->lent[index];
	struct ib_send_wr wr = {
		.wr_cqe = &mapping->cqe,
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = mapping->mr->rkey,
	};

	if (!mapping->sg_count)
		return;
	mapping->busy = true;
	posted(qp, ib_post_send(qp->id->qp, &wr, NULL));
}

/* Returns true, having unmapped the memory, once the peer can no longer reach it. */
bool amrdma_rdma_recalled(struct amrdma_qp *qp, u32 index)
{
	if (qp->lent[index].busy)
		return false;
	unmap_lent(qp, &qp->lent[index]);
	return true;
}

/*
 * If an ACK arrives amid a READ's responses, rxe completes the READ as a success with data
 * missing, and fails only what follows it. So there another READ, of the first byte again,
 * has to vouch for it. An empty WRITE would make rxe fail to repeat the READ before it.
 */
static int post_move(struct amrdma_qp *qp, struct amrdma_mapping *mapping, u64 addr, u32 rkey)
{
	struct ib_sge first = { sg_dma_address(mapping->sg), 1, qp->pd->local_dma_lkey };
	struct ib_rdma_wr witness = {
		.wr.wr_cqe = &mapping->cqe,
		.wr.sg_list = &first,
		.wr.num_sge = 1,
		.wr.opcode = IB_WR_RDMA_READ,
		.wr.send_flags = IB_SEND_SIGNALED,
		.remote_addr = addr,
		.rkey = rkey,
	};
	bool doubt = mapping->dir == DMA_FROM_DEVICE &&
		     qp->id->device->ops.driver_id == RDMA_DRIVER_RXE;

	return rdma_rw_ctx_post(&mapping->rw, qp->id->qp, qp->id->port_num, &mapping->cqe,
				doubt ? &witness.wr : NULL);
}

/* Starts to read into @piece, or write from it, the memory that the peer has lent. */
int amrdma_rdma_move(struct amrdma_qp *qp, u32 index, const struct amrdma_piece *piece, u64 addr,
		     u32 rkey)
{
	struct amrdma_mapping *mapping = &qp->moving[index];
	u32 count = fill_sg(qp, mapping, piece);
	int ret, i;

	ret = rdma_rw_ctx_init(&mapping->rw, qp->id->qp, qp->id->port_num, mapping->sg, count, 0,
			       addr, rkey, mapping->dir);
	if (ret < 0)
		return ret;
	/* A READ names its destination to the peer, and siw's address is a kernel pointer. */
	if (piece->written && ib_uses_virt_dma(qp->id->device) &&
	    rdma_protocol_iwarp(qp->id->device, qp->id->port_num)) {
		for (i = 0; i < mapping->rw.nr_ops; i++) {
			mapping->rw.reg[i].mr->iova &= ~PAGE_MASK;
			mapping->rw.reg[i].sge.addr = mapping->rw.reg[i].mr->iova;
		}
	}
	mapping->sg_count = count;
	mapping->busy = true;
	posted(qp, post_move(qp, mapping, addr, rkey));
	return 0;
}

bool amrdma_rdma_moved(struct amrdma_qp *qp, u32 index)
{
	if (qp->moving[index].busy)
		return false;
	unmap_moving(qp, &qp->moving[index]);
	return true;
}

/* rdma_rw needs the QP to unmap, so stop the device first. The pages stay pinned meanwhile. */
void amrdma_rdma_stop(struct amrdma_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	int i;

	ib_modify_qp(qp->id->qp, &attr, IB_QP_STATE);
	for (i = 0; i < AMRDMA_PIECES; i++)
		unmap_moving(qp, &qp->moving[i]);
}

/* Call once the QP is gone. */
void amrdma_rdma_destroy(struct amrdma_qp *qp)
{
	int i;

	for (i = 0; i < AMRDMA_PIECES; i++) {
		if (qp->lent[i].mr)
			ib_dereg_mr(qp->lent[i].mr);
		unmap_lent(qp, &qp->lent[i]);
		kvfree(qp->lent[i].sg);
		kvfree(qp->moving[i].sg);
	}
}
