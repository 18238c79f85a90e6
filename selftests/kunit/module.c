// SPDX-License-Identifier: GPL-2.0
/* Takes the place of kernel/main.c. It starts every layer but the device, which no test opens. */
#include <linux/mmu_notifier.h>
#include <linux/module.h>

#include "base/workqueue.h"
#include "flow/flow.h"
#include "link/link.h"
#include "rdma/dma.h"
#include "region/region.h"

static int __init tests_init(void)
{
	int err = amrdma_nodes_init();

	if (err)
		return err;
	err = amrdma_regions_init();
	if (err)
		goto err_nodes;
	err = amrdma_workqueues_init() ?: amrdma_adapters_init();
	if (!err) {
		err = amrdma_links_init(&amrdma_flow_ops);
		if (!err)
			return 0;
		amrdma_links_exit();
		amrdma_adapters_exit();
	}
	amrdma_workqueues_exit();
	amrdma_regions_exit();
err_nodes:
	amrdma_nodes_exit();
	return err;
}

static void __exit tests_exit(void)
{
	mmu_notifier_synchronize();
	amrdma_links_exit();
	amrdma_adapters_exit();
	amrdma_users_await();
	amrdma_workqueues_exit();
	amrdma_regions_exit();
	amrdma_nodes_exit();
}

module_init(tests_init);
module_exit(tests_exit);
MODULE_DESCRIPTION("KUnit tests of amrdma");
MODULE_LICENSE("GPL");
