// SPDX-License-Identifier: GPL-2.0
/* Loading, unloading and the module's parameters. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "device.h"
#include "listen.h"
#include "main.h"
#include "node.h"
#include "region.h"
#include "route.h"

bool amrdma_local_bypass = true;
unsigned short amrdma_cm_port = 337;
unsigned int amrdma_timeout_ms = 10000;
unsigned int amrdma_linger_ms = 30000;
unsigned int amrdma_idle_ms = 300000;
unsigned int amrdma_max_links = 8192;
unsigned int amrdma_max_half_open = 128;

struct workqueue_struct *amrdma_wq;
struct workqueue_struct *amrdma_teardown_wq;
struct workqueue_struct *amrdma_heal_wq;

static int set_duration(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 100, 3600 * MSEC_PER_SEC);
}

static const struct kernel_param_ops duration_ops = {
	.set = set_duration,
	.get = param_get_uint,
};

module_param_named(local_bypass, amrdma_local_bypass, bool, 0644);
MODULE_PARM_DESC(local_bypass, "Keep same-node flows off the RDMA device (default: 1)");
module_param_named(cm_port, amrdma_cm_port, ushort, 0444);
MODULE_PARM_DESC(cm_port, "rdma_cm port of links, the same on all nodes (default: 337)");
module_param_cb(timeout_ms, &duration_ops, &amrdma_timeout_ms, 0644);
MODULE_PARM_DESC(timeout_ms, "Ride out any outage shorter than this (default: 10000)");
module_param_cb(linger_ms, &duration_ops, &amrdma_linger_ms, 0644);
MODULE_PARM_DESC(linger_ms, "Keep sending this long after a close or a crash (default: 30000)");
module_param_cb(idle_ms, &duration_ops, &amrdma_idle_ms, 0644);
MODULE_PARM_DESC(idle_ms, "Close a link that has had no flow this long (default: 300000)");
module_param_named(max_links, amrdma_max_links, uint, 0644);
MODULE_PARM_DESC(max_links, "Links to other nodes (default: 8192)");
module_param_named(max_half_open, amrdma_max_half_open, uint, 0644);
MODULE_PARM_DESC(max_half_open, "Accepted connections yet to prove themselves (default: 128)");

static void stop_links(void)
{
	amrdma_node_stop();
	amrdma_listen_exit();
	amrdma_route_exit();
	amrdma_node_exit();
	destroy_workqueue(amrdma_heal_wq);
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
	err = -ENOMEM;
	amrdma_wq = alloc_workqueue("amrdma", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (!amrdma_wq)
		goto err_regions;
	amrdma_teardown_wq = alloc_workqueue("amrdma_teardown", WQ_UNBOUND, 0);
	if (!amrdma_teardown_wq)
		goto err_wq;
	amrdma_heal_wq = alloc_workqueue("amrdma_heal", WQ_UNBOUND, 0);
	if (!amrdma_heal_wq)
		goto err_teardown_wq;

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
err_teardown_wq:
	destroy_workqueue(amrdma_teardown_wq);
err_wq:
	destroy_workqueue(amrdma_wq);
err_regions:
	amrdma_regions_exit();
	return err;
}

static void __exit amrdma_exit(void)
{
	amrdma_device_exit();
	/* No file is open, but the flows of closed ones may still linger. */
	amrdma_node_drain();
	stop_links();
	/* In this order: a linger timer's work may let go of the last port. */
	destroy_workqueue(amrdma_wq);
	destroy_workqueue(amrdma_teardown_wq);
	amrdma_regions_exit();
}

module_init(amrdma_init);
module_exit(amrdma_exit);
MODULE_DESCRIPTION("Active messages over RDMA");
MODULE_LICENSE("GPL");
