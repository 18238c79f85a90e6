// SPDX-License-Identifier: GPL-2.0
/*
 * Loading and unloading. Each folder is a layer, and calls only those below it:
 *
 *	dev/	the file, its commands, and the deadline
 *	flow/	order and flow control between two endpoints
 *	link/	finding or making the lanes to a node
 *	lane/	one queue pair's ordered, healing stream of frames
 *	rdma/	connections, queue pairs and DMA mappings
 *	region/	pinned memory
 *	base/	the wire format, nodes, parameters, quotas, steps and chores
 *
 * Lanes reach flows only through the table of functions that is passed down here.
 * Documentation/internals.rst has the locks and the lifetimes.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "base/params.h"
#include "base/workqueue.h"
#include "dev/device.h"
#include "flow/flow.h"
#include "link/link.h"
#include "rdma/dma.h"
#include "region/region.h"

static int __init amrdma_init(void)
{
	int err;

	if (!amrdma_cm_port) {
		pr_err("cm_port must be from 1 to 65535\n");
		return -EINVAL;
	}
	err = amrdma_nodes_init();
	if (err)
		return err;
	err = amrdma_regions_init();
	if (err)
		goto err_nodes;
	err = amrdma_workqueues_init();
	if (err)
		goto err_workqueues;
	err = amrdma_adapters_init();
	if (err)
		goto err_workqueues;
	err = amrdma_links_init(&amrdma_flow_ops);
	if (err)
		goto err_links;
	/* Last, since processes can use everything as soon as the device is there. */
	err = amrdma_device_init();
	if (err)
		goto err_links;
	return 0;

err_links:
	amrdma_links_exit();
	amrdma_adapters_exit();
err_workqueues:
	amrdma_workqueues_exit();
	amrdma_regions_exit();
err_nodes:
	amrdma_nodes_exit();
	return err;
}

static void __exit amrdma_exit(void)
{
	amrdma_device_exit();
	/* No file is open, but the flows of closed ones may still linger. */
	amrdma_links_drain();
	amrdma_links_exit();
	amrdma_adapters_exit();
	amrdma_users_await();
	amrdma_workqueues_exit();
	amrdma_regions_exit();
	amrdma_nodes_exit();
}

module_init(amrdma_init);
module_exit(amrdma_exit);
MODULE_DESCRIPTION("Active messages over RDMA");
MODULE_LICENSE("GPL");
