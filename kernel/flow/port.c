// SPDX-License-Identifier: GPL-2.0
/*
 * A node's ports, their keys and their tables of flows. A port gives up its number when its
 * endpoint ends, but lingering flows keep its rings until they have sent what was committed.
 */
#include <crypto/algapi.h>
#include <linux/capability.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <net/net_namespace.h>

#include "flow/port.h"
#include "link/link.h"

#define FIRST_UNPRIVILEGED	1024
#define FIRST_AUTOMATIC		32768
/* How far past its limit the lanes may take a memory cgroup. */
#define OVERDRAFT_PAGES		(SZ_16M >> PAGE_SHIFT)

static int port_bind(struct amrdma_port *port, u32 number)
{
	struct amrdma_node *node = port->node;
	int err;

	if (number) {
		port->number = number;
		err = xa_insert_bh(&node->ports, number, port, GFP_KERNEL);
	} else {
		err = xa_alloc_cyclic_bh(&node->ports, &port->number, port,
					 XA_LIMIT(FIRST_AUTOMATIC, U16_MAX), &node->next_port,
					 GFP_KERNEL);
	}
	/* A positive result only says that the numbers have wrapped. */
	return err == -EBUSY ? -EADDRINUSE : min(err, 0);
}

static void port_free(struct amrdma_chore *chore)
{
	struct amrdma_port *port = container_of(chore, struct amrdma_port, free_chore);

	amrdma_rings_destroy(&port->rings);
	xa_destroy(&port->flows);
	mem_cgroup_put(port->memcg);
	put_pid(port->pid);
	mmdrop(port->mm);
	amrdma_serve_end(port->node);
	amrdma_node_put(port->node);
	kfree_sensitive(port);
}

/* Fills in the results in @setup. Flows may arrive as soon as this succeeds. */
struct amrdma_port *amrdma_port_open(struct amrdma_node *node, struct amrdma_cmd_setup *setup,
				     struct amrdma_user *user)
{
	struct amrdma_port *port;
	int err;

	if (setup->port > U16_MAX)
		return ERR_PTR(-EINVAL);
	if (setup->port && setup->port < FIRST_UNPRIVILEGED &&
	    !ns_capable(node->net->user_ns, CAP_NET_BIND_SERVICE))
		return ERR_PTR(-EPERM);

	port = kzalloc(sizeof(*port), GFP_KERNEL_ACCOUNT);
	if (!port)
		return ERR_PTR(-ENOMEM);
	kref_init(&port->ref);
	spin_lock_init(&port->sources.lock);
	amrdma_chore_init(&port->free_chore, user, port_free);
	xa_init_flags(&port->flows, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT | XA_FLAGS_LOCK_BH);
	port->max_flows = setup->max_flows;
	port->mm = current->mm;
	mmgrab(port->mm);
	port->pid = get_task_pid(current, PIDTYPE_TGID);
	get_task_comm(port->command, current->group_leader);
	port->memcg = get_mem_cgroup_from_mm(current->mm);
	memcpy(port->key, setup->key, sizeof(port->key));
	port->node = amrdma_node_hold(node);
	/*
	 * A node that cannot listen is still of use. Its record says why, and its next port
	 * retries.
	 */
	amrdma_serve_begin(node);

	/* Binding comes last, since it lets flows arrive. */
	err = amrdma_rings_init(&port->rings, setup, user);
	if (!err)
		err = port_bind(port, setup->port);
	if (err) {
		port_free(&port->free_chore);
		return ERR_PTR(err);
	}
	setup->out_port = port->number;
	return port;
}

/* Frees the number. No flow is added after this. */
void amrdma_port_close(struct amrdma_port *port)
{
	xa_erase_bh(&port->node->ports, port->number);
	xa_lock_bh(&port->flows);
	port->closed = true;
	xa_unlock_bh(&port->flows);
}

/* Returns a reference, or NULL. */
struct amrdma_port *amrdma_port_find(struct amrdma_node *node, u16 number)
{
	struct amrdma_port *port;

	xa_lock_bh(&node->ports);
	port = xa_load(&node->ports, number);
	if (port)
		kref_get(&port->ref);
	xa_unlock_bh(&node->ports);
	return port;
}

/* The same, for the first port from @number on. */
struct amrdma_port *amrdma_port_next(struct amrdma_node *node, unsigned long number)
{
	struct amrdma_port *port;

	xa_lock_bh(&node->ports);
	port = xa_find(&node->ports, &number, U16_MAX, XA_PRESENT);
	if (port)
		kref_get(&port->ref);
	xa_unlock_bh(&node->ports);
	return port;
}

/* The last reference may go in a step, which is no place to free megabytes. */
static void port_release(struct kref *ref)
{
	amrdma_chore_queue(&container_of(ref, struct amrdma_port, ref)->free_chore, 0);
}

void amrdma_port_put(struct amrdma_port *port)
{
	kref_put(&port->ref, port_release);
}

/*
 * For what a lane allocates at the port's expense. A step cannot reclaim, and page cache keeps
 * many a cgroup at its limit. So the charge is forced, as a socket's is, but only so far. The
 * cgroup's own next allocation then reclaims.
 */
gfp_t amrdma_port_gfp(const struct amrdma_port *port)
{
#ifdef CONFIG_MEMCG
	struct page_counter *counter = port->memcg ? &port->memcg->memory : NULL;

	for (; counter; counter = counter->parent) {
		if (page_counter_read(counter) > READ_ONCE(counter->max) + OVERDRAFT_PAGES)
			return GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN;
	}
#endif
	return GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN;
}

bool amrdma_port_keyed(const struct amrdma_port *port)
{
	return memchr_inv(port->key, 0, sizeof(port->key));
}

bool amrdma_port_admits(const struct amrdma_port *port, const u8 *key)
{
	return !amrdma_port_keyed(port) || !crypto_memneq(port->key, key, sizeof(port->key));
}

/*
 * Sets @index before anyone can find @flow. A wait for memory drops the lock, but only
 * a connect may wait, and its endpoint cannot end meanwhile.
 */
int amrdma_port_add_flow(struct amrdma_port *port, void *flow, u32 *index, gfp_t gfp)
{
	int err = -ECONNREFUSED;

	xa_lock_bh(&port->flows);
	if (!port->closed)
		err = __xa_alloc(&port->flows, index, flow, XA_LIMIT(0, port->max_flows - 1), gfp);
	xa_unlock_bh(&port->flows);
	return err == -EBUSY ? -EMFILE : err;
}

/* The caller drops the table's reference. */
void amrdma_port_remove_flow(struct amrdma_port *port, u32 index)
{
	xa_erase_bh(&port->flows, index);
}
