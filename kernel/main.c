// SPDX-License-Identifier: GPL-2.0
/* Loading, unloading and the module's parameters. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "dev/device.h"
#include "link/listen.h"
#include "base/params.h"
#include "lane/table.h"
#include "region/region.h"
#include "link/route.h"

#define CREATE_TRACE_POINTS
#include "base/trace.h"

bool amrdma_local_bypass = true;
bool amrdma_caller_work = true;
unsigned short amrdma_cm_port = 337;
unsigned int amrdma_timeout_ms = 10000;
unsigned int amrdma_linger_ms = 30000;
unsigned int amrdma_idle_ms = 300000;
unsigned int amrdma_lanes = 1;
unsigned int amrdma_max_links = 8192;
unsigned int amrdma_max_half_open = 128;

struct workqueue_struct *amrdma_wq;
struct workqueue_struct *amrdma_teardown_wq;
struct workqueue_struct *amrdma_heal_wq;
struct workqueue_struct *amrdma_abandon_wq;
struct workqueue_struct *amrdma_unpin_wq;

static int set_duration(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 100, 3600 * MSEC_PER_SEC);
}

static const struct kernel_param_ops duration_ops = {
	.set = set_duration,
	.get = param_get_uint,
};

static int set_lanes(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 1, 8);
}

static const struct kernel_param_ops lanes_ops = {
	.set = set_lanes,
	.get = param_get_uint,
};

module_param_named(local_bypass, amrdma_local_bypass, bool, 0644);
MODULE_PARM_DESC(local_bypass, "Keep same-node flows off the RDMA device (default: 1)");
module_param_named(caller_work, amrdma_caller_work, bool, 0644);
MODULE_PARM_DESC(caller_work, "Let processes send and poll for their links (default: 1)");
module_param_named(cm_port, amrdma_cm_port, ushort, 0444);
MODULE_PARM_DESC(cm_port, "rdma_cm port of links, the same on all nodes (default: 337)");
module_param_cb(timeout_ms, &duration_ops, &amrdma_timeout_ms, 0644);
MODULE_PARM_DESC(timeout_ms, "Ride out any outage shorter than this (default: 10000)");
module_param_cb(linger_ms, &duration_ops, &amrdma_linger_ms, 0644);
MODULE_PARM_DESC(linger_ms, "Keep sending this long after a close or a crash (default: 30000)");
module_param_cb(idle_ms, &duration_ops, &amrdma_idle_ms, 0644);
MODULE_PARM_DESC(idle_ms, "Close a link that has had no flow this long (default: 300000)");
module_param_cb(lanes, &lanes_ops, &amrdma_lanes, 0644);
MODULE_PARM_DESC(lanes, "Queue pairs to spread the flows to a node over, up to 8 (default: 1)");
module_param_named(max_links, amrdma_max_links, uint, 0644);
MODULE_PARM_DESC(max_links, "Links to other nodes (default: 8192)");
module_param_named(max_half_open, amrdma_max_half_open, uint, 0644);
MODULE_PARM_DESC(max_half_open, "Accepted connections yet to prove themselves (default: 128)");

/* Destroyed in this order, since the work of each may queue some on the later ones. */
static const struct {
	struct workqueue_struct **queue;
	const char *name;
	unsigned int flags;
} workqueues[] = {
	{ &amrdma_heal_wq, "amrdma_heal" },
	{ &amrdma_abandon_wq, "amrdma_abandon" },
	{ &amrdma_wq, "amrdma", WQ_HIGHPRI },
	{ &amrdma_teardown_wq, "amrdma_teardown" },
	{ &amrdma_unpin_wq, "amrdma_unpin" },
};

static int alloc_workqueues(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(workqueues); i++) {
		*workqueues[i].queue = alloc_workqueue("%s", WQ_UNBOUND | workqueues[i].flags, 0,
						       workqueues[i].name);
		if (!*workqueues[i].queue)
			return -ENOMEM;
	}
	return 0;
}

static void destroy_workqueues(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(workqueues) && *workqueues[i].queue; i++)
		destroy_workqueue(*workqueues[i].queue);
}

static void stop_links(void)
{
	amrdma_node_stop();
	amrdma_listen_exit();
	amrdma_route_exit();
	amrdma_node_exit();
}

static int __init amrdma_init(void)
{
	int err;

	if (!amrdma_cm_port) {
		pr_err("cm_port must be from 1 to 65535\n");
		return -EINVAL;
	}
	err = amrdma_regions_init();
	if (err)
		return err;
	err = alloc_workqueues();
	if (err)
		goto err_workqueues;

	amrdma_node_init();
	err = amrdma_route_init();
	if (err)
		goto err_links;
	err = amrdma_listen_init();
	if (err) {
		pr_err("cannot listen on rdma_cm port %u (%pe); see the cm_port parameter\n",
		       amrdma_cm_port, ERR_PTR(err));
		goto err_links;
	}
	err = amrdma_device_init();
	if (err)
		goto err_links;
	return 0;

err_links:
	stop_links();
err_workqueues:
	destroy_workqueues();
	amrdma_regions_exit();
	return err;
}

static void __exit amrdma_exit(void)
{
	amrdma_device_exit();
	/* No file is open, but the flows of closed ones may still linger. */
	amrdma_node_drain();
	stop_links();
	destroy_workqueues();
	amrdma_regions_exit();
}

module_init(amrdma_init);
module_exit(amrdma_exit);
MODULE_DESCRIPTION("Active messages over RDMA");
MODULE_LICENSE("GPL");
