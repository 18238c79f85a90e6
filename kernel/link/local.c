// SPDX-License-Identifier: GPL-2.0
/*
 * The lanes of same-node flows, which last from loading to unloading. They run the same flow
 * code as any other lane, with no RDMA device. Each has one lock, so flows take them in turn.
 */
#include <linux/inetdevice.h>
#include <net/ipv6.h>

#include "lane/lane.h"
#include "link/link.h"

#define LOCAL_LANES	16

static struct amrdma_lane *lanes[LOCAL_LANES];
static unsigned int lane_count;

/* On failure too, call amrdma_local_exit(). */
int amrdma_local_init(void)
{
	while (lane_count < min_t(unsigned int, num_possible_cpus(), LOCAL_LANES)) {
		lanes[lane_count] = amrdma_lane_alloc_local();
		if (!lanes[lane_count])
			return -ENOMEM;
		lane_count++;
	}
	return 0;
}

struct amrdma_lane *amrdma_local_pick(void)
{
	static atomic_t next;

	return lanes[(u32)atomic_inc_return(&next) % lane_count];
}

/*
 * For a flow that is to go through a device. On Ethernet, rdma_cm cannot reach a loopback address.
 */
void amrdma_local_replace_loopback(struct net *net, struct amrdma_addr *addr)
{
	struct net_device *netdev;
	struct ib_device *device;
	struct in6_addr ip;
	__be32 ip4 = 0;

	rcu_read_lock();
	for_each_netdev_rcu(net, netdev) {
		device = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
		if (!device)
			continue;
		ib_device_put(device);
		if (netif_running(netdev))
			ip4 = inet_select_addr(netdev, 0, RT_SCOPE_LINK);
		if (ip4)
			break;
	}
	rcu_read_unlock();
	if (ip4) {
		ipv6_addr_set_v4mapped(ip4, &ip);
		memcpy(addr->ip, &ip, sizeof(ip));
	}
}

/* Returns whether any flow still lingers. */
bool amrdma_local_wind_down(void)
{
	bool busy = false;
	unsigned int i;

	for (i = 0; i < lane_count; i++)
		busy |= amrdma_lane_wind_down(lanes[i]);
	return busy;
}

void amrdma_local_exit(void)
{
	unsigned int i;

	for (i = 0; i < lane_count; i++) {
		amrdma_lane_kill(lanes[i]);
		/* Its flows use workqueues that are destroyed before the teardown's own. */
		flush_work(&lanes[i]->teardown_work);
		amrdma_lane_put(lanes[i]);
	}
}
