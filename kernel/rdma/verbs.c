// SPDX-License-Identifier: GPL-2.0
/*
 * One RC queue pair that sends and receives whole frames. It uses only what InfiniBand, RoCE
 * and iWARP all give a kernel client: plain SENDs, and a receive posted for each in advance.
 * Completion interrupts only notify the owner, who polls the CQ in order under its own lock.
 */
#include <linux/delay.h>
#include <linux/slab.h>

#include "base/wire.h"
#include "rdma/verbs.h"

/* A lone small call and the acknowledgment that rides with it; siw takes no more. */
#define INLINE_MAX	80
#define DRAIN_JIFFIES	(5 * HZ)

/* Each send needs a bit of sends_signalled. */
static_assert(AMRDMA_SENDS_MAX <= 32);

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
		/* Data has overtaken the last step of the connection, which may be lost. */
		rdma_notify(qp->id, event->event);
		break;
	case IB_EVENT_CQ_ERR:
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		amrdma_qp_fail(qp, AMRDMA_CAUSE(EVENT, .code = event->event));
		break;
	default:
		break;
	}
}

void *amrdma_frame_alloc(int numa_node)
{
	return kzalloc_node(AMRDMA_FRAME_SIZE, GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN,
			    numa_node);
}

/* @data may be that of a failed allocation. */
static int buffer_map(struct amrdma_qp *qp, struct amrdma_dma_buffer *buffer, void *data,
		      size_t size, enum dma_data_direction dir)
{
	if (!data)
		return -ENOMEM;
	buffer->dma = ib_dma_map_single(qp->id->device, data, size, dir);
	if (ib_dma_mapping_error(qp->id->device, buffer->dma))
		return -ENOMEM;
	buffer->data = data;
	buffer->size = size;
	return 0;
}

/* Returns the memory, or NULL if none was mapped. */
static void *buffer_unmap(struct amrdma_qp *qp, struct amrdma_dma_buffer *buffer,
			  enum dma_data_direction dir)
{
	void *data = buffer->data;

	if (data)
		ib_dma_unmap_single(qp->id->device, buffer->dma, buffer->size, dir);
	buffer->data = NULL;
	return data;
}

/* The caller keeps @data, which must outlive the mapping. That ends with the queue pair. */
int amrdma_qp_map_send(struct amrdma_qp *qp, u32 index, void *data, u32 size)
{
	return buffer_map(qp, &qp->send[index], data, size, DMA_TO_DEVICE);
}

void amrdma_qp_unmap_send(struct amrdma_qp *qp, u32 index)
{
	buffer_unmap(qp, &qp->send[index], DMA_TO_DEVICE);
}

/* Takes what a post returned. */
static int post_check(struct amrdma_qp *qp, int err)
{
	if (!err)
		return 0;
	amrdma_cause_set(&qp->cause, AMRDMA_CAUSE(POST, .error = abs(err)));
	return -EIO;
}

static int receive_post(struct amrdma_qp *qp, const struct amrdma_dma_buffer *buffer)
{
	struct ib_sge sge = {
		.addr = buffer->dma,
		.length = AMRDMA_FRAME_SIZE,
		.lkey = qp->pd->local_dma_lkey,
	};
	struct ib_recv_wr wr = { .wr_cqe = &qp->recv_cqe, .sg_list = &sge, .num_sge = 1 };

	return post_check(qp, ib_post_recv(qp->id->qp, &wr, NULL));
}

/* The receives are a ring, in the order in which they were posted. */
static struct amrdma_dma_buffer *receive_at(struct amrdma_qp *qp, u32 place)
{
	return &qp->recv[(qp->next_receive + place) % AMRDMA_WINDOW];
}

/* Posts one more receive. On success, takes over @data, which is from amrdma_frame_alloc(). */
int amrdma_qp_add_receive(struct amrdma_qp *qp, void *data)
{
	struct amrdma_dma_buffer *buffer = receive_at(qp, qp->recv_count);
	int err = buffer_map(qp, buffer, data, AMRDMA_FRAME_SIZE, DMA_FROM_DEVICE);

	if (!err && receive_post(qp, buffer)) {
		buffer_unmap(qp, buffer, DMA_FROM_DEVICE);
		err = -EIO;
	}
	qp->recv_count += !err;
	return err;
}

/* Posts receives until there are @count. May sleep. */
int amrdma_qp_fill_receives(struct amrdma_qp *qp, u32 count)
{
	int err = 0;

	while (!err && qp->recv_count < count) {
		void *data = amrdma_frame_alloc(ibdev_to_node(qp->id->device));

		err = amrdma_qp_add_receive(qp, data);
		if (err)
			kfree(data);
	}
	return err;
}

/* Hardly any kernel client sends inline, so drivers get it wrong: bnxt_re sends no bytes. */
static u32 inline_max(const struct ib_device *device)
{
	switch (device->ops.driver_id) {
	case RDMA_DRIVER_MLX5:
	case RDMA_DRIVER_RXE:
	case RDMA_DRIVER_SIW:
		return INLINE_MAX;
	default:
		return 0;
	}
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
			/* One more for the greeting, and one for sends_drain(). */
			.max_send_wr = AMRDMA_SENDS_MAX + 2,
			.max_recv_wr = AMRDMA_WINDOW,
			.max_recv_sge = 1,
			.max_inline_data = inline_max(device),
		},
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_pd *pd;
	struct ib_cq *cq;
	int err;

	qp->id = id;
	/* siw gives an unsignalled request's pages to TCP, which may read them much later. */
	if (device->ops.driver_id == RDMA_DRIVER_SIW)
		attr.sq_sig_type = IB_SIGNAL_ALL_WR;
	amrdma_rkeys_size_qp(&attr);
	amrdma_moves_size_qp(qp, &attr);
	cq_attr.cqe = attr.cap.max_send_wr + attr.cap.max_recv_wr;
	spin_lock_init(&qp->wc_lock);
	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	qp->pd = pd;
	qp->adapter = amrdma_adapter_get(device);

	/* Not ib_alloc_cq(): completions are handled in order, under the owner's lock. */
	cq = ib_create_cq(device, cq_completion, async_event, qp, &cq_attr);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	qp->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	err = amrdma_rkeys_init(qp);
	if (err)
		return err;
	qp->inline_max = attr.cap.max_inline_data;
	err = rdma_create_qp(id, pd, &attr);
	/* iWARP ends a connection on which a SEND finds no receive, so these are posted first. */
	return err ?: amrdma_qp_fill_receives(qp, AMRDMA_WINDOW_MIN);
}

/* Without @cqe, it asks for no completion. */
static int send_post(struct amrdma_qp *qp, const struct amrdma_dma_buffer *buffer, u32 size,
		     struct ib_cqe *cqe)
{
	struct ib_sge sge = { .addr = buffer->dma, .length = size, .lkey = qp->pd->local_dma_lkey };
	struct ib_send_wr wr = {
		.wr_cqe = cqe,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = cqe ? IB_SEND_SIGNALED : 0,
	};

	/* The device then need not fetch it. Such an SGE holds the CPU's address. */
	if (size <= qp->inline_max) {
		sge.addr = (uintptr_t)buffer->data;
		wr.send_flags |= IB_SEND_INLINE;
	}
	return post_check(qp, ib_post_send(qp->id->qp, &wr, NULL));
}

/* Once for each queue pair. Takes over @greeting, which is from kmalloc(). */
int amrdma_qp_greet(struct amrdma_qp *qp, void *greeting, u32 size)
{
	if (buffer_map(qp, &qp->greeting, greeting, size, DMA_TO_DEVICE)) {
		kfree(greeting);
		return -ENOMEM;
	}
	return send_post(qp, &qp->greeting, size, &qp->greeting_cqe);
}

/*
 * Posts an RDMA WRITE of no bytes, which takes no receive and completes nothing on the other
 * side. It uses the greeting's slot in the send queue, and does nothing while that is taken.
 */
int amrdma_qp_write_empty(struct amrdma_qp *qp)
{
	struct ib_sge sge = { .lkey = qp->pd->local_dma_lkey };
	struct ib_rdma_wr write = {
		.wr = {
			.wr_cqe = &qp->greeting_cqe,
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = IB_WR_RDMA_WRITE,
			.send_flags = IB_SEND_SIGNALED,
		},
		/* Nobody looks the key up, but some iWARP adapters refuse 0. */
		.rkey = 1,
	};

	if (!qp->greeting_slot_free)
		return 0;
	qp->greeting_slot_free = false;
	return post_check(qp, ib_post_send(qp->id->qp, &write.wr, NULL));
}

/* Gives the CPU a part of a buffer. The device must have finished any send from it. */
void *amrdma_qp_send_buffer(struct amrdma_qp *qp, u32 index, u32 offset, u32 size)
{
	ib_dma_sync_single_for_cpu(qp->id->device, qp->send[index].dma + offset, size,
				   DMA_TO_DEVICE);
	return qp->send[index].data + offset;
}

/* Without @signal, the send may count as done only once a later one is. */
int amrdma_qp_send(struct amrdma_qp *qp, u32 index, u32 offset, u32 size, bool signal)
{
	u32 bit = BIT(qp->sends_posted % 32);
	const struct amrdma_dma_buffer part = {
		.data = qp->send[index].data + offset,
		.dma = qp->send[index].dma + offset,
	};

	ib_dma_sync_single_for_device(qp->id->device, part.dma, size, DMA_TO_DEVICE);
	qp->sends_posted++;
	if (signal || !(qp->sends_posted % AMRDMA_SIGNAL_EVERY)) {
		qp->sends_signalled |= bit;
		return send_post(qp, &part, size, &qp->send_cqe);
	}
	qp->sends_signalled &= ~bit;
	return send_post(qp, &part, size, NULL);
}

/* A send's completion also stands for the unsignalled ones before it. */
static void sends_retire(struct amrdma_qp *qp)
{
	while (qp->sends_done != qp->sends_posted) {
		if (qp->sends_signalled & BIT(qp->sends_done++ % 32))
			break;
	}
}

/* Returns whether qp->wc holds a completion, having polled the CQ if it held none. */
static bool completions_refill(struct amrdma_qp *qp)
{
	int count;

	lockdep_assert_held(&qp->wc_lock);
	if (qp->wc_next != qp->wc_count)
		return true;
	count = ib_poll_cq(qp->cq, ARRAY_SIZE(qp->wc), qp->wc);
	if (post_check(qp, min(count, 0)))
		WRITE_ONCE(qp->failed, true);
	qp->wc_count = max(count, 0);
	qp->wc_next = 0;
	return count > 0;
}

/* This takes completions off the CQ, so after true someone must call amrdma_qp_poll(). */
bool amrdma_qp_pending(struct amrdma_qp *qp)
{
	bool pending;

	spin_lock_bh(&qp->wc_lock);
	pending = completions_refill(qp) || READ_ONCE(qp->failed);
	spin_unlock_bh(&qp->wc_lock);
	return pending;
}

static int completion_next(struct amrdma_qp *qp, struct ib_wc *wc)
{
	bool found;

	spin_lock_bh(&qp->wc_lock);
	found = completions_refill(qp);
	if (found)
		*wc = qp->wc[qp->wc_next++];
	spin_unlock_bh(&qp->wc_lock);
	if (!found)
		return READ_ONCE(qp->failed) ? -EIO : -EAGAIN;
	if (wc->status == IB_WC_SUCCESS)
		return 0;
	amrdma_cause_set(&qp->cause,
			 AMRDMA_CAUSE(COMPLETION, .code = wc->status, .detail = wc->vendor_err));
	return -EIO;
}

/*
 * Retires finished sends until a frame arrives. Returns its size, -EAGAIN if
 * there is none, or -EIO. The frame is valid until its buffer is reposted or dropped.
 */
int amrdma_qp_poll(struct amrdma_qp *qp, const void **frame)
{
	const struct amrdma_dma_buffer *buffer;
	struct ib_wc wc;
	int err;

	for (;;) {
		err = completion_next(qp, &wc);
		if (err)
			return err;
		if (wc.wr_cqe == &qp->recv_cqe)
			break;
		if (wc.wr_cqe == &qp->send_cqe)
			sends_retire(qp);
		else if (wc.wr_cqe == &qp->greeting_cqe)
			qp->greeting_slot_free = true;
		else if (wc.wr_cqe)
			amrdma_mapping_complete(wc.wr_cqe);
	}
	buffer = &qp->recv[qp->next_receive];
	ib_dma_sync_single_for_cpu(qp->id->device, buffer->dma, AMRDMA_FRAME_SIZE,
				   DMA_FROM_DEVICE);
	*frame = buffer->data;
	return wc.byte_len;
}

/* Gives the buffer of the frame last polled back to the device. */
int amrdma_qp_repost(struct amrdma_qp *qp)
{
	struct amrdma_dma_buffer *buffer = receive_at(qp, qp->recv_count);

	swap(*buffer, qp->recv[qp->next_receive]);
	qp->next_receive = (qp->next_receive + 1) % AMRDMA_WINDOW;
	ib_dma_sync_single_for_device(qp->id->device, buffer->dma, AMRDMA_FRAME_SIZE,
				      DMA_FROM_DEVICE);
	return receive_post(qp, buffer);
}

/* Frees that buffer instead. */
void amrdma_qp_drop_receive(struct amrdma_qp *qp)
{
	kfree(buffer_unmap(qp, receive_at(qp, 0), DMA_FROM_DEVICE));
	qp->next_receive = (qp->next_receive + 1) % AMRDMA_WINDOW;
	qp->recv_count--;
}

/* Asks for a notification. Returns false if the caller must poll again first. */
bool amrdma_qp_arm(struct amrdma_qp *qp)
{
	bool empty;

	if (ib_req_notify_cq(qp->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0)
		return false;
	/* A process that polls may have just taken completions off the CQ. */
	spin_lock_bh(&qp->wc_lock);
	empty = qp->wc_next == qp->wc_count;
	spin_unlock_bh(&qp->wc_lock);
	return empty;
}

/*
 * Stops the QP, and waits until the device has given back all that was posted to its send queue.
 * Not ib_drain_sq(), which needs a CQ that the core polls, and waits for a dead device for ever.
 */
static void sends_drain(struct amrdma_qp *qp)
{
	unsigned long deadline = jiffies + DRAIN_JIFFIES;
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct ib_cqe last_cqe = {};
	struct ib_rdma_wr last = {
		.wr.wr_cqe = &last_cqe,
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
	};
	struct ib_wc wc = {};
	int ret;

	ib_modify_qp(qp->id->qp, &attr, IB_QP_STATE);
	ret = ib_post_send(qp->id->qp, &last.wr, NULL);
	while (ret >= 0 && wc.wr_cqe != &last_cqe && time_before(jiffies, deadline)) {
		ret = ib_poll_cq(qp->cq, 1, &wc);
		if (!ret)
			fsleep(USEC_PER_MSEC);
	}
	if (wc.wr_cqe != &last_cqe)
		dev_notice_ratelimited(&qp->id->device->dev, "amrdma could not drain a QP\n");
}

/* Once the QP is gone, the device has finished with all but the memory that rdma_rw maps. */
void amrdma_qp_destroy(struct amrdma_qp *qp)
{
	int i;

	if (!qp->pd)
		return;
	if (qp->id->qp) {
		if (amrdma_moves_busy(qp))
			sends_drain(qp);
		amrdma_moves_stop(qp);
		rdma_destroy_qp(qp->id);
	}
	amrdma_rkeys_destroy(qp);
	amrdma_adapter_put(qp->adapter);
	if (qp->cq)
		ib_destroy_cq(qp->cq);
	kfree(buffer_unmap(qp, &qp->greeting, DMA_TO_DEVICE));
	for (i = 0; i < AMRDMA_SEND_BUFFERS; i++)
		amrdma_qp_unmap_send(qp, i);
	for (i = 0; i < AMRDMA_WINDOW; i++)
		kfree(buffer_unmap(qp, &qp->recv[i], DMA_FROM_DEVICE));
	ib_dealloc_pd(qp->pd);
}
