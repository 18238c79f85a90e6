// SPDX-License-Identifier: GPL-2.0
/*
 * The parameters that several layers read. Root may change most of them at any time, so
 * readers use READ_ONCE(). Quotas, site policy and the secret keep their own.
 */
#include <linux/moduleparam.h>

#include "base/params.h"

bool amrdma_local_bypass = true;
bool amrdma_caller_work = true;
unsigned short amrdma_cm_port = 337;
unsigned int amrdma_timeout_ms = 10000;
unsigned int amrdma_linger_ms = 30000;
unsigned int amrdma_idle_ms = 300000;
unsigned int amrdma_lanes;
unsigned int amrdma_shared_rings = 16;
unsigned int amrdma_max_links = 8192;
unsigned int amrdma_max_half_open = 128;

static int duration_set(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 100, 3600 * MSEC_PER_SEC);
}

static const struct kernel_param_ops duration_ops = {
	.set = duration_set,
	.get = param_get_uint,
};

static int lanes_set(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 0, 8);
}

static const struct kernel_param_ops lanes_ops = {
	.set = lanes_set,
	.get = param_get_uint,
};

/* A doorbell, a tick and a poll each look at all of an endpoint's. */
static int shared_rings_set(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 0, 128);
}

static const struct kernel_param_ops shared_rings_ops = {
	.set = shared_rings_set,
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
MODULE_PARM_DESC(lanes, "Queue pairs to each node, up to 8, or 0 for as needed (default: 0)");
module_param_cb(shared_rings, &shared_rings_ops, &amrdma_shared_rings, 0644);
MODULE_PARM_DESC(shared_rings, "Same-node rings each way, for each endpoint (default: 16)");
module_param_named(max_links, amrdma_max_links, uint, 0644);
MODULE_PARM_DESC(max_links, "Links to other nodes (default: 8192)");
module_param_named(max_half_open, amrdma_max_half_open, uint, 0644);
MODULE_PARM_DESC(max_half_open, "Accepted connections yet to prove themselves (default: 128)");
