// SPDX-License-Identifier: GPL-2.0
/* One RC queue pair that sends and receives whole frames. */
#include <linux/slab.h>

#include "verbs.h"
#include "wire.h"

static_assert(!(AMRDMA_SENDS & (AMRDMA_SENDS - 1)));
static_assert(!(AMRDMA_RECEIVES & (AMRDMA_RECEIVES - 1)));

/* rxe holds its CQ's lock here, so polling has to wait for another context. */
static void cq_completion(struct ib_cq *cq, void *context)
{
	struct amrdma_qp *qp = context;

	qp->notify(qp);
}

static void async_event(struct ib_event *event, void *context)
{
	struct amrdma_qp *qp = context;

	switch (event->event) {
	case IB_EVENT_COMM_EST:
		rdma_notify(qp->id, event->event);
		break;
	case IB_EVENT_CQ_ERR:
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		WRITE_ONCE(qp->failed, true);
		qp->notify(qp);
		break;
	default:
		break;
	}
}

static int map_buffers(struct ib_device *device, struct amrdma_dma_buffer *buffers,
		       int count, enum dma_data_direction dir)
{
	int i;

	for (i = 0; i < count; i++) {
		void *data = kzalloc(AMRDMA_FRAME_SIZE,
				     GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);

		if (!data)
			return -ENOMEM;
		buffers[i].dma = ib_dma_map_single(device, data, AMRDMA_FRAME_SIZE, dir);
		if (ib_dma_mapping_error(device, buffers[i].dma)) {
			kfree(data);
			return -ENOMEM;
		}
		buffers[i].data = data;
	}
	return 0;
}

static void unmap_buffers(struct ib_device *device, struct amrdma_dma_buffer *buffers,
			  int count, enum dma_data_direction dir)
{
	int i;

	for (i = 0; i < count && buffers[i].data; i++) {
		ib_dma_unmap_single(device, buffers[i].dma, AMRDMA_FRAME_SIZE, dir);
		kfree(buffers[i].data);
	}
}

static int post_receive(struct amrdma_qp *qp, const struct amrdma_dma_buffer *buffer)
{
	struct ib_sge sge = {
		.addr = buffer->dma,
		.length = AMRDMA_FRAME_SIZE,
		.lkey = qp->pd->local_dma_lkey,
	};
	struct ib_recv_wr wr = { .wr_cqe = &qp->recv_cqe, .sg_list = &sge, .num_sge = 1 };

	return ib_post_recv(qp->id->qp, &wr, NULL);
}

/* On failure too, amrdma_qp_destroy() frees whatever was made. */
int amrdma_qp_create(struct amrdma_qp *qp, struct rdma_cm_id *id)
{
	static atomic_t next_vector;
	struct ib_device *device = id->device;
	struct ib_cq_init_attr cq_attr = {
		.comp_vector = (u32)atomic_inc_return(&next_vector) % device->num_comp_vectors,
	};
	struct ib_qp_init_attr attr = {
		.event_handler = async_event,
		.qp_context = qp,
		.cap = {
			.max_send_wr = AMRDMA_SENDS,
			.max_recv_wr = AMRDMA_RECEIVES,
			.max_recv_sge = 1,
		},
		/* siw may still read the buffer of an unsignalled send. */
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_pd *pd;
	struct ib_cq *cq;
	int i, err;

	attr.cap.max_send_wr += amrdma_rdma_size_qp(id, &attr);
	cq_attr.cqe = attr.cap.max_send_wr + attr.cap.max_recv_wr;
	qp->id = id;
	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	qp->pd = pd;

	/* Not ib_alloc_cq(): completions are handled in order, under the owner's lock. */
	cq = ib_create_cq(device, cq_completion, async_event, qp, &cq_attr);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	qp->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	err = map_buffers(device, qp->send, AMRDMA_SENDS, DMA_TO_DEVICE);
	if (!err)
		err = map_buffers(device, qp->recv, AMRDMA_RECEIVES, DMA_FROM_DEVICE);
	if (!err)
		err = amrdma_rdma_init(qp);
	if (!err)
		err = rdma_create_qp(id, pd, &attr);
	for (i = 0; !err && i < AMRDMA_RECEIVES; i++)
		err = post_receive(qp, &qp->recv[i]);
	return err;
}

/*
 * Work requests point at nothing that needs completing, so there is no drain:
 * once the QP is gone, the device has finished with the buffers.
 */
void amrdma_qp_destroy(struct amrdma_qp *qp)
{
	if (!qp->pd)
		return;
	if (qp->id->qp) {
		amrdma_rdma_stop(qp);
		rdma_destroy_qp(qp->id);
	}
	amrdma_rdma_destroy(qp);
	if (qp->cq)
		ib_destroy_cq(qp->cq);
	unmap_buffers(qp->id->device, qp->send, AMRDMA_SENDS, DMA_TO_DEVICE);
	unmap_buffers(qp->id->device, qp->recv, AMRDMA_RECEIVES, DMA_FROM_DEVICE);
	ib_dealloc_pd(qp->pd);
}

/* The buffer that amrdma_qp_send() will send, or NULL if all are in flight. */
void *amrdma_qp_send_buffer(struct amrdma_qp *qp)
{
	if (qp->sends_posted - qp->sends_done == AMRDMA_SENDS)
		return NULL;
	return qp->send[qp->sends_posted % AMRDMA_SENDS].data;
}

int amrdma_qp_send(struct amrdma_qp *qp, u32 size)
{
	struct ib_sge sge = {
		.addr = qp->send[qp->sends_posted % AMRDMA_SENDS].dma,
		.length = size,
		.lkey = qp->pd->local_dma_lkey,
	};
	struct ib_send_wr wr = {
		.wr_cqe = &qp->send_cqe,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};

	ib_dma_sync_single_for_device(qp->id->device, sge.addr, size, DMA_TO_DEVICE);
	qp->sends_posted++;
	return ib_post_send(qp->id->qp, &wr, NULL);
}

static int next_completion(struct amrdma_qp *qp, const struct ib_wc **wc)
{
	if (qp->wc_next == qp->wc_count) {
		int count = ib_poll_cq(qp->cq, ARRAY_SIZE(qp->wc), qp->wc);

		if (count <= 0)
			return count || READ_ONCE(qp->failed) ? -EIO : -EAGAIN;
		qp->wc_count = count;
		qp->wc_next = 0;
	}
	*wc = &qp->wc[qp->wc_next++];
	return (*wc)->status == IB_WC_SUCCESS ? 0 : -EIO;
}

/*
 * Retires finished sends until a frame arrives. Returns its size, -EAGAIN if
 * there is none, or -EIO. The frame is valid until amrdma_qp_repost().
 */
int amrdma_qp_poll(struct amrdma_qp *qp, const void **frame)
{
	const struct amrdma_dma_buffer *buffer;
	const struct ib_wc *wc;
	int err;

	for (;;) {
		err = next_completion(qp, &wc);
		if (err)
			return err;
		if (wc->wr_cqe == &qp->recv_cqe)
			break;
		if (wc->wr_cqe == &qp->send_cqe) {
			buffer = &qp->send[qp->sends_done++ % AMRDMA_SENDS];
			ib_dma_sync_single_for_cpu(qp->id->device, buffer->dma, AMRDMA_FRAME_SIZE,
						   DMA_TO_DEVICE);
		} else if (wc->wr_cqe) {
			container_of(wc->wr_cqe, struct amrdma_mapping, cqe)->busy = false;
		}
	}
	buffer = &qp->recv[qp->receives_done % AMRDMA_RECEIVES];
	ib_dma_sync_single_for_cpu(qp->id->device, buffer->dma, AMRDMA_FRAME_SIZE,
				   DMA_FROM_DEVICE);
	*frame = buffer->data;
	return wc->byte_len;
}

int amrdma_qp_repost(struct amrdma_qp *qp)
{
	const struct amrdma_dma_buffer *buffer = &qp->recv[qp->receives_done++ % AMRDMA_RECEIVES];

	ib_dma_sync_single_for_device(qp->id->device, buffer->dma, AMRDMA_FRAME_SIZE,
				      DMA_FROM_DEVICE);
	return post_receive(qp, buffer);
}

/* Asks for a notification. Returns false if the caller must poll again first. */
bool amrdma_qp_arm(struct amrdma_qp *qp)
{
	return ib_req_notify_cq(qp->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) <= 0;
}
