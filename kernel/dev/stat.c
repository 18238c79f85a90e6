// SPDX-License-Identifier: GPL-2.0
/*
 * The STAT commands, which show only the asker's node. Any user may ask, so nothing here takes a
 * lock that sleeps. Without CAP_NET_ADMIN, users see only their own endpoints. What the uapi calls
 * a link is one lane.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <net/net_namespace.h>

#include "dev/command.h"
#include "dev/endpoint.h"
#include "flow/flow.h"
#include "lane/lane.h"

static enum amrdma_stat_state lane_stat_state(const struct amrdma_lane *lane)
{
	if (amrdma_lane_dead(lane))
		return AMRDMA_STAT_ENDED;
	if (!amrdma_lane_running(lane))
		return AMRDMA_STAT_CONNECTING;
	return amrdma_lane_usable(lane) ? AMRDMA_STAT_RUNNING : AMRDMA_STAT_CLOSING;
}

int amrdma_run_stat_link(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_cmd_stat_link *cmd = &arg->stat_link;
	struct amrdma_lane *lane;
	struct amrdma_path path;

	if (cmd->flags)
		return -EOPNOTSUPP;
	lane = amrdma_table_next(ep->node, cmd->link);
	if (!lane)
		return -ENOENT;
	cmd->link = lane->entry.number;
	BUILD_BUG_ON(sizeof(cmd->out_device) != IB_DEVICE_NAME_MAX);
	amrdma_paths_present(lane, &path, cmd->out_device);
	cmd->out_addr = path.other;
	cmd->out_state = lane_stat_state(lane);
	cmd->out_lane = lane->key.index;
	cmd->out_flows = atomic64_read(&lane->clients.count);
	cmd->out_frames_sent = atomic64_read(&lane->tx.frame_count);
	cmd->out_frames_received = atomic64_read(&lane->rx.frame_count);
	cmd->out_bytes_sent = atomic64_read(&lane->tx.byte_count);
	cmd->out_bytes_received = atomic64_read(&lane->rx.byte_count);
	cmd->out_credit_stalls = atomic64_read(&lane->tx.credit_stalls);
	cmd->out_reconnects = max_t(s64, atomic64_read(&lane->heal.connections) - 1, 0);
	amrdma_lane_put(lane);
	return 0;
}

int amrdma_run_stat_failure(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_cmd_stat_failure *cmd = &arg->stat_failure;

	return cmd->flags ? -EOPNOTSUPP : amrdma_failure_stat(&ep->node->failures, cmd);
}

static bool port_visible(const struct amrdma_port *port)
{
	return uid_eq(port->rings.user->uid, current_uid()) ||
	       ns_capable_noaudit(port->node->net->user_ns, CAP_NET_ADMIN);
}

/* Returns a reference, or NULL. */
static struct amrdma_port *port_next_visible(struct amrdma_node *node, u32 number)
{
	struct amrdma_port *port;

	while ((port = amrdma_port_next(node, number)) && !port_visible(port)) {
		number = port->number + 1;
		amrdma_port_put(port);
		cond_resched();
	}
	return port;
}

int amrdma_run_stat_endpoint(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_cmd_stat_endpoint *cmd = &arg->stat_endpoint;
	struct amrdma_endpoint_counts *counts;
	struct amrdma_control *control;
	struct amrdma_port *port;

	if (cmd->flags)
		return -EOPNOTSUPP;
	port = port_next_visible(ep->node, cmd->port);
	if (!port)
		return -ENOENT;
	counts = &port->rings.counts;
	control = port->rings.control;
	cmd->port = port->number;
	cmd->out_pid = pid_vnr(port->pid);
	cmd->out_uid = from_kuid_munged(current_user_ns(), port->rings.user->uid);
	strscpy_pad(cmd->out_command, port->command, sizeof(cmd->out_command));
	cmd->out_bad_submissions = READ_ONCE(control->bad_submissions);
	cmd->out_calls_sent = READ_ONCE(control->calls_sent);
	cmd->out_calls_run = READ_ONCE(control->calls_run);
	cmd->out_results_awaited = READ_ONCE(control->results_awaited);
	cmd->out_batches_sent = atomic64_read(&counts->batches_sent);
	cmd->out_batches_received = atomic64_read(&counts->batches_received);
	cmd->out_bytes_sent = atomic64_read(&counts->bytes_sent);
	cmd->out_bytes_received = atomic64_read(&counts->bytes_received);
	cmd->out_bytes_moved = atomic64_read(&counts->bytes_moved);
	cmd->out_pauses = atomic64_read(&counts->pauses);
	cmd->out_errors = atomic64_read(&counts->errors);
	amrdma_port_put(port);
	return 0;
}

/* Returns a reference, or NULL. The table keeps its own until it has erased the entry. */
static struct amrdma_flow *flow_next(struct amrdma_port *port, unsigned long index)
{
	struct amrdma_flow *flow;

	xa_lock_bh(&port->flows);
	flow = xa_find(&port->flows, &index, U32_MAX, XA_PRESENT);
	if (flow)
		kref_get(&flow->ref);
	xa_unlock_bh(&port->flows);
	return flow;
}

int amrdma_run_stat_flow(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_cmd_stat_flow *cmd = &arg->stat_flow;
	struct amrdma_port *port;
	struct amrdma_flow *flow;

	if (cmd->flags)
		return -EOPNOTSUPP;
	port = cmd->port > U16_MAX ? NULL : amrdma_port_find(ep->node, cmd->port);
	if (!port)
		return -ENOENT;
	flow = port_visible(port) ? flow_next(port, cmd->flow) : NULL;
	if (flow) {
		cmd->flow = flow->index;
		amrdma_flow_stat(flow, cmd);
		amrdma_flow_put(flow);
	}
	amrdma_port_put(port);
	return flow ? 0 : -ENOENT;
}
