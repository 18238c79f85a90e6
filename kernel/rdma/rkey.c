// SPDX-License-Identifier: GPL-2.0
/*
 * The rkeys through which the peer reaches the memory of this side's pieces. An rkey covers one
 * piece, and is invalidated before that piece ends.
 *
 * Registering happens in a step, so its scatterlists are there beforehand. A piece that is mapped
 * by itself keeps one until it ends. Any other piece needs one only while it is registered.
 */
#include <linux/vmalloc.h>

#include "rdma/verbs.h"

void amrdma_rkeys_size_qp(struct ib_qp_init_attr *attr)
{
	/* One registers, and one invalidates. */
	attr->cap.max_send_wr += 2 * AMRDMA_PIECES_MANY;
}

/*
 * The largest that the device supports, of those that divide the CPU's pages. 0 if there is none.
 */
u32 amrdma_rkeys_page_size(u64 supported, u32 cpu_page_size)
{
	supported &= 2 * cpu_page_size - 1;
	return supported ? rounddown_pow_of_two(supported) : 0;
}

/* It may sleep, and changes nothing in @qp, so the QP's owner holds no lock for it. */
struct ib_mr *amrdma_rkeys_alloc_mr(struct amrdma_qp *qp)
{
	return ib_alloc_mr(qp->pd, IB_MR_TYPE_MEM_REG,
			   qp->rkeys.mr_pages * (PAGE_SIZE / qp->rkeys.mr_page_size));
}

void amrdma_rkeys_add_mr(struct amrdma_rkeys *rkeys, struct ib_mr *mr)
{
	rkeys->spare[rkeys->spare_count++] = mr;
	rkeys->mr_count++;
}

/* Returns an MR for the caller to free, or NULL if pieces have them all. */
struct ib_mr *amrdma_rkeys_remove_mr(struct amrdma_rkeys *rkeys)
{
	if (!rkeys->spare_count)
		return NULL;
	rkeys->mr_count--;
	return rkeys->spare[--rkeys->spare_count];
}

/* On failure too, amrdma_rkeys_destroy() frees whatever was made. */
int amrdma_rkeys_init(struct amrdma_qp *qp)
{
	struct ib_device *device = qp->id->device;
	struct amrdma_rkeys *rkeys = &qp->rkeys;
	struct ib_mr *mr;
	u64 pages;

	rkeys->mr_page_size = amrdma_rkeys_page_size(device->attrs.page_size_cap, PAGE_SIZE);
	pages = (u64)device->attrs.max_fast_reg_page_list_len * rkeys->mr_page_size >> PAGE_SHIFT;
	if (pages < 2)
		return -EOPNOTSUPP;
	/* There the peer reads through one MR, whose pages need not line up with these. */
	if (rdma_protocol_iwarp(device, qp->id->port_num))
		pages--;
	/* One more, because a piece need not start at a page's start. */
	rkeys->mr_pages = min_t(u64, pages, AMRDMA_OWN_PIECE_MAX / PAGE_SIZE + 1);

	/* They are just over a power of two, to which kmalloc() would round. */
	rkeys->lists = vmalloc_node(AMRDMA_ALONE_MAX * rkeys->mr_pages * sizeof(*rkeys->lists),
				    ibdev_to_node(device));
	if (!rkeys->lists)
		return -ENOMEM;
	rkeys->free_lists = GENMASK(AMRDMA_ALONE_MAX - 1, 0);
	while (rkeys->mr_count < AMRDMA_PIECES) {
		mr = amrdma_rkeys_alloc_mr(qp);
		if (IS_ERR(mr))
			return PTR_ERR(mr);
		amrdma_rkeys_add_mr(rkeys, mr);
	}
	return 0;
}

/* Describes a range in @sg, as if it had been mapped. Returns the count of entries. */
static int list_from_map(struct scatterlist *sg, const struct amrdma_range *range, const u64 *addrs)
{
	u32 offset = amrdma_range_page_offset(range), left = range->length;
	int i, count = amrdma_range_page_count(range);

	sg_init_table(sg, count);
	for (i = 0; i < count; i++) {
		sg_dma_address(&sg[i]) = addrs[i] + offset;
		sg_dma_len(&sg[i]) = min_t(u32, left, PAGE_SIZE - offset);
		left -= sg_dma_len(&sg[i]);
		offset = 0;
	}
	return count;
}

/* Maps a piece by itself, in the list with this @number. Returns as ib_dma_map_sg() does. */
static int list_map(struct amrdma_qp *qp, struct amrdma_mapping *mapping, u32 number,
		    const struct amrdma_range *range)
{
	int count, mapped;

	mapping->sg = qp->rkeys.lists + number * qp->rkeys.mr_pages;
	count = amrdma_mapping_fill(mapping, qp->id->device, range);
	mapped = ib_dma_map_sg(qp->id->device, mapping->sg, count, mapping->dir);
	if (mapped > 0) {
		mapping->sg_count = count;
		qp->rkeys.free_lists &= ~BIT(number);
	}
	return mapped;
}

static void list_unmap(struct amrdma_qp *qp, struct amrdma_mapping *mapping)
{
	if (!mapping->sg_count)
		return;
	ib_dma_unmap_sg(qp->id->device, mapping->sg, mapping->sg_count, mapping->dir);
	mapping->sg_count = 0;
	qp->rkeys.free_lists |= BIT((mapping->sg - qp->rkeys.lists) / qp->rkeys.mr_pages);
}

static int mr_fill(struct amrdma_qp *qp, struct ib_mr *mr, struct amrdma_mapping *mapping,
		   const struct amrdma_range *range)
{
	const u64 *addrs = amrdma_dma_find(qp->adapter, range);
	u32 number = __ffs(qp->rkeys.free_lists);
	struct scatterlist *sg = qp->rkeys.lists + number * qp->rkeys.mr_pages;
	int count;

	if (addrs)
		count = list_from_map(sg, range, addrs);
	else
		count = list_map(qp, mapping, number, range);
	if (count > 0 && ib_map_mr_sg(mr, sg, count, NULL, qp->rkeys.mr_page_size) == count)
		return 0;
	list_unmap(qp, mapping);
	return -ENOMEM;
}

/* Lets the peer read or write just this range. It needs amrdma_rkeys_room(). */
int amrdma_rkey_register(struct amrdma_qp *qp, u32 index, const struct amrdma_range *range,
			 u64 *addr, u32 *key)
{
	struct amrdma_rkey *rkey = &qp->rkeys.ring[index];
	struct ib_mr *mr = qp->rkeys.spare[qp->rkeys.spare_count - 1];
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = mr };
	int err = mr_fill(qp, mr, &rkey->mapping, range);

	if (err)
		return err;
	/* On software devices it is a kernel address. */
	if (ib_uses_virt_dma(qp->id->device))
		mr->iova &= ~PAGE_MASK;
	/* A new key each time makes a late access to the last piece fail. */
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	wr.access = range->written ? IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE :
				     IB_ACCESS_REMOTE_READ;
	qp->rkeys.spare_count--;
	rkey->mr = mr;
	amrdma_qp_post(qp, &wr.wr);
	*addr = mr->iova;
	*key = mr->rkey;
	return 0;
}

void amrdma_rkey_invalidate(struct amrdma_qp *qp, u32 index)
{
	struct amrdma_rkey *rkey = &qp->rkeys.ring[index];
	struct ib_send_wr wr = {
		.wr_cqe = &rkey->mapping.cqe,
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
	};

	/* An empty piece has registered nothing. */
	if (!rkey->mr)
		return;
	wr.ex.invalidate_rkey = rkey->mr->rkey;
	rkey->mapping.busy = true;
	amrdma_qp_post(qp, &wr);
}

/* Returns true, having let go of the memory, once the peer can no longer reach it. */
bool amrdma_rkey_invalidated(struct amrdma_qp *qp, u32 index)
{
	struct amrdma_rkey *rkey = &qp->rkeys.ring[index];

	if (rkey->mapping.busy)
		return false;
	list_unmap(qp, &rkey->mapping);
	if (rkey->mr)
		qp->rkeys.spare[qp->rkeys.spare_count++] = rkey->mr;
	rkey->mr = NULL;
	return true;
}

/* Call once the QP is gone. */
void amrdma_rkeys_destroy(struct amrdma_qp *qp)
{
	struct amrdma_rkey *rkey;
	struct ib_mr *mr;

	while ((mr = amrdma_rkeys_remove_mr(&qp->rkeys)))
		ib_dereg_mr(mr);
	for (rkey = qp->rkeys.ring; rkey < qp->rkeys.ring + AMRDMA_PIECES_MANY; rkey++) {
		if (rkey->mr)
			ib_dereg_mr(rkey->mr);
		list_unmap(qp, &rkey->mapping);
	}
	vfree(qp->rkeys.lists);
}
