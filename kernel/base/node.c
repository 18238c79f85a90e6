// SPDX-License-Identifier: GPL-2.0
/* The nodes. A network namespace gets its own when it first opens the device. */
#include <linux/random.h>
#include <linux/slab.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "base/node.h"

DECLARE_WAIT_QUEUE_HEAD(amrdma_lanes_wait);
static unsigned int pernet_id;

static struct amrdma_node **node_slot(struct net *net)
{
	return net_generic(net, pernet_id);
}

static struct amrdma_node *node_alloc(struct net *net)
{
	struct amrdma_node *node = kzalloc(sizeof(*node), GFP_KERNEL_ACCOUNT);

	if (!node)
		return NULL;
	node->net = net;
	/* A new ID at each load keeps a new lane from being refused as a stale one's duplicate. */
	node->id = get_random_u64();
	init_waitqueue_head(&node->stop_wait);
	spin_lock_init(&node->failures.lock);
	INIT_LIST_HEAD(&node->serve.entry);
	xa_init_flags(&node->ports, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_BH);
	return node;
}

/* The caller holds @net. Returns a reference, or NULL without memory. */
struct amrdma_node *amrdma_node_get(struct net *net)
{
	/* Pairs with the exchange below. */
	struct amrdma_node *node = smp_load_acquire(node_slot(net)), *first;

	if (node)
		return amrdma_node_hold(node);
	node = node_alloc(net);
	if (!node)
		return NULL;
	first = cmpxchg(node_slot(net), NULL, node);
	if (first)
		kfree(node);
	return amrdma_node_hold(first ?: node);
}

struct amrdma_node *amrdma_node_hold(struct amrdma_node *node)
{
	get_net(node->net);
	return node;
}

/* In any context. Takes NULL too. */
void amrdma_node_put(struct amrdma_node *node)
{
	if (node)
		put_net(node->net);
}

/* A stopped node makes no lane, and its handshakes end without waiting for their timeouts. */
void amrdma_node_set_stopped(struct amrdma_node *node, bool stopped)
{
	WRITE_ONCE(node->stopped, stopped);
	wake_up_all(&node->stop_wait);
}

static void net_exit(struct net *net)
{
	struct amrdma_node *node = *node_slot(net);

	if (node)
		xa_destroy(&node->ports);
	kfree(node);
}

static struct pernet_operations net_ops = {
	.exit = net_exit,
	.id = &pernet_id,
	.size = sizeof(struct amrdma_node *),
};

int amrdma_nodes_init(void)
{
	return register_pernet_subsys(&net_ops);
}

/* Frees every node, so nothing may hold one. */
void amrdma_nodes_exit(void)
{
	unregister_pernet_subsys(&net_ops);
}
