// SPDX-License-Identifier: GPL-2.0
/*
 * Forces a queue pair of the kernel's into error, just before or after a chosen post, and
 * makes siw's accepts lose their race with the dialler's first SEND. It also refuses new QPs,
 * and gives failed completions a vendor code. It stands in front of each device's verbs, and
 * of TCP's sendmsg(), so it can never be unloaded. For the tests' guests only.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <net/tcp.h>
#include <rdma/ib_verbs.h>

/* Frames that carry no message would make the count a matter of timing. */
#define EMPTY_FRAME	16
/* The first bytes of iWARP's accept, from RFC 5044. */
#define MPA_REPLY_KEY	"MPA ID Rep Frame"
#define VENDOR_CODE	0x81

static typeof(((struct ib_device *)NULL)->ops.post_send) real_post_send[32];
static typeof(((struct ib_device *)NULL)->ops.poll_cq) real_poll_cq[32];
static typeof(((struct ib_device *)NULL)->ops.alloc_pd) real_alloc_pd[32];
static bool refuse;
static atomic_t posts_before, posts_after, slow_accepts;

module_param_named(before, posts_before.counter, int, 0644);
MODULE_PARM_DESC(before, "Counts posts that carry data down, and breaks before the last");
module_param_named(after, posts_after.counter, int, 0644);
MODULE_PARM_DESC(after, "The same, but breaks after it");
module_param_named(slow_accepts, slow_accepts.counter, int, 0644);
MODULE_PARM_DESC(slow_accepts, "Counts siw's accepts down, and holds each until data has come");
module_param(refuse, bool, 0644);
MODULE_PARM_DESC(refuse, "Gives the kernel's clients no protection domain, and so no QP");

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	if (!udata && READ_ONCE(refuse))
		return -EOPNOTSUPP;
	return real_alloc_pd[pd->device->ops.driver_id](pd, udata);
}

static int poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int i, count = real_poll_cq[cq->device->ops.driver_id](cq, room, wc);

	for (i = 0; i < count; i++)
		wc[i].vendor_err = wc[i].status ? VENDOR_CODE : 0;
	return count;
}

static bool counts(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	if (qp->qp_type != IB_QPT_RC || !rdma_is_kernel_res(&qp->res))
		return false;
	for (; wr; wr = wr->next) {
		if (wr->opcode == IB_WR_SEND)
			return wr->sg_list->length > EMPTY_FRAME;
		/* How many requests a piece takes depends on its pages, so only its last counts. */
		if (wr->opcode != IB_WR_LOCAL_INV && wr->send_flags & IB_SEND_SIGNALED)
			return true;
	}
	return false;
}

static void count_down(struct ib_qp *qp, atomic_t *left)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct ib_sge unregistered = { .length = 1, .lkey = U32_MAX };
	struct ib_send_wr bad_send = {
		.sg_list = &unregistered,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};
	const struct ib_send_wr *refused;

	if (atomic_dec_if_positive(left))
		return;
	/* A post may not sleep, and siw's ib_modify_qp() does. A bad key ends its QP too. */
	if (qp->device->ops.driver_id == RDMA_DRIVER_SIW)
		real_post_send[RDMA_DRIVER_SIW](qp, &bad_send, &refused);
	else
		ib_modify_qp(qp, &attr, IB_QP_STATE);
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	bool counted = counts(qp, wr);
	int err;

	if (counted)
		count_down(qp, &posts_before);
	err = real_post_send[qp->device->ops.driver_id](qp, wr, bad);
	if (counted)
		count_down(qp, &posts_after);
	return err;
}

static bool is_mpa_reply(const struct iov_iter *iter)
{
	return iov_iter_is_kvec(iter) && iter->nr_segs &&
	       iter->kvec->iov_len >= strlen(MPA_REPLY_KEY) &&
	       !memcmp(iter->kvec->iov_base, MPA_REPLY_KEY, strlen(MPA_REPLY_KEY));
}

/* The socket's lock makes sure that TCP has also made its callback for the data. */
static bool awaits_data(struct sock *sk)
{
	bool waiting;

	lock_sock(sk);
	waiting = sk->sk_state == TCP_ESTABLISHED && skb_queue_empty(&sk->sk_receive_queue);
	release_sock(sk);
	return waiting;
}

/* siw_accept() sends its reply from here, and only then hands the socket to the QP. */
static int sendmsg(struct sock *sk, struct msghdr *msg, size_t size)
{
	bool slow = is_mpa_reply(&msg->msg_iter) && atomic_dec_if_positive(&slow_accepts) >= 0;
	int sent = tcp_sendmsg(sk, msg, size);

	while (slow && sent > 0 && awaits_data(sk))
		fsleep(USEC_PER_MSEC);
	return sent;
}

static int add(struct ib_device *device)
{
	if (device->ops.driver_id >= ARRAY_SIZE(real_post_send))
		return -EOPNOTSUPP;
	real_post_send[device->ops.driver_id] = device->ops.post_send;
	real_poll_cq[device->ops.driver_id] = device->ops.poll_cq;
	real_alloc_pd[device->ops.driver_id] = device->ops.alloc_pd;
	/* Calls may be under way, and must find those three. */
	smp_wmb();
	WRITE_ONCE(device->ops.post_send, post_send);
	WRITE_ONCE(device->ops.poll_cq, poll_cq);
	WRITE_ONCE(device->ops.alloc_pd, alloc_pd);
	if (device->ops.driver_id == RDMA_DRIVER_SIW)
		WRITE_ONCE(tcp_prot.sendmsg, sendmsg);
	return 0;
}

static struct ib_client client = { .name = "breaker", .add = add };

static int __init breaker_init(void)
{
	return ib_register_client(&client);
}

module_init(breaker_init);
MODULE_DESCRIPTION("Forced queue pair errors and slow accepts, for amrdma's selftests");
MODULE_LICENSE("GPL");
