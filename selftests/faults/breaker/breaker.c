// SPDX-License-Identifier: GPL-2.0
/*
 * Forces a queue pair of the kernel's into error, just before or after a chosen post.
 * It stands in front of each device's post_send(), where the QP is sure to exist, so
 * it can never be unloaded. For the tests' guests only.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

/* Frames that carry no message would make the count a matter of timing. */
#define EMPTY_FRAME	16

static typeof(((struct ib_device *)NULL)->ops.post_send) real_post_send[32];
static atomic_t before, after;

module_param_named(before, before.counter, int, 0644);
MODULE_PARM_DESC(before, "Counts posts that carry data down, and breaks before the last");
module_param_named(after, after.counter, int, 0644);
MODULE_PARM_DESC(after, "The same, but breaks after it");

static bool counts(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	if (qp->qp_type != IB_QPT_RC || !rdma_is_kernel_res(&qp->res))
		return false;
	for (; wr; wr = wr->next) {
		if (wr->opcode == IB_WR_SEND)
			return wr->sg_list->length > EMPTY_FRAME;
		if (wr->opcode != IB_WR_REG_MR && wr->opcode != IB_WR_LOCAL_INV)
			return true;
	}
	return false;
}

static void count_down(struct ib_qp *qp, atomic_t *left)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (!atomic_dec_if_positive(left))
		ib_modify_qp(qp, &attr, IB_QP_STATE);
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	bool counted = counts(qp, wr);
	int err;

	if (counted)
		count_down(qp, &before);
	err = real_post_send[qp->device->ops.driver_id](qp, wr, bad);
	if (counted)
		count_down(qp, &after);
	return err;
}

static int add(struct ib_device *device)
{
	if (device->ops.driver_id >= ARRAY_SIZE(real_post_send))
		return -EOPNOTSUPP;
	real_post_send[device->ops.driver_id] = device->ops.post_send;
	/* Posts may be under way. */
	smp_store_release(&device->ops.post_send, post_send);
	return 0;
}

static struct ib_client client = { .name = "breaker", .add = add };

static int __init breaker_init(void)
{
	return ib_register_client(&client);
}

module_init(breaker_init);
MODULE_DESCRIPTION("Forced queue pair errors, for amrdma's selftests");
MODULE_LICENSE("GPL");
