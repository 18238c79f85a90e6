// SPDX-License-Identifier: GPL-2.0
/* Starting and stopping this layer. Whatever makes lanes stops before the lanes are killed. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/delay.h>
#include <net/net_namespace.h>

#include "base/params.h"
#include "lane/lane.h"
#include "link/link.h"

#define DRAIN_MS	1000
#define DRAIN_STEP_MS	20

/* The first namespace is served for as long as the module is loaded. */
static int first_node_serve(void)
{
	struct amrdma_node *node = amrdma_node_get(&init_net);
	int err = node ? amrdma_serve_begin(node) : -ENOMEM;

	amrdma_node_put(node);
	if (err)
		pr_err("cannot listen on rdma_cm port %u (%pe); see the cm_port parameter\n",
		       amrdma_cm_port, ERR_PTR(err));
	return err;
}

/* On failure too, call amrdma_links_exit(). Other nodes may open flows before this returns. */
int amrdma_links_init(const struct amrdma_client_ops *ops)
{
	amrdma_clients_set_ops(ops);
	return amrdma_local_init() ?: amrdma_route_init() ?: amrdma_listen_init() ?:
	       amrdma_serve_init() ?: first_node_serve();
}

static bool lanes_wind_down(void)
{
	bool busy = amrdma_local_wind_down();
	struct amrdma_lane *lane = NULL;

	while ((lane = amrdma_table_advance(NULL, lane)))
		busy |= amrdma_lane_wind_down(lane);
	return busy;
}

/* Gives flows a moment to finish, and lanes to leave, so that other nodes need not time out. */
void amrdma_links_drain(void)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(DRAIN_MS);

	while (time_before(jiffies, deadline) && lanes_wind_down())
		msleep(DRAIN_STEP_MS);
}

void amrdma_links_exit(void)
{
	/* This cuts short the handshakes and dials that the next two wait for. */
	amrdma_serve_exit();
	amrdma_listen_exit();
	amrdma_route_exit();
	amrdma_local_exit();
	amrdma_table_exit();
}
