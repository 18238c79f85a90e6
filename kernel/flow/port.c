// SPDX-License-Identifier: GPL-2.0
/*
 * The node's ports, their keys and their tables of flows. A port gives up its number when its
 * endpoint ends, but lingering flows keep its rings until they have sent what was committed.
 */
#include <crypto/algapi.h>
#include <linux/capability.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/workqueue.h"
#include "flow/port.h"

#define FIRST_UNPRIVILEGED	1024
#define FIRST_AUTOMATIC		32768

/* Holds no references: a port leaves it before its endpoint lets go. */
static DEFINE_XARRAY_ALLOC(ports);

static int port_bind(struct amrdma_port *port, u32 number)
{
	static u32 next;
	int err;

	if (number) {
		port->number = number;
		err = xa_insert(&ports, number, port, GFP_KERNEL);
	} else {
		err = xa_alloc_cyclic(&ports, &port->number, port,
				      XA_LIMIT(FIRST_AUTOMATIC, U16_MAX), &next, GFP_KERNEL);
	}
	/* A positive result only says that the numbers have wrapped. */
	return err == -EBUSY ? -EADDRINUSE : min(err, 0);
}

/* Fills in the results in @setup. Flows may arrive as soon as this succeeds. */
struct amrdma_port *amrdma_port_open(struct amrdma_cmd_setup *setup, struct amrdma_user *user)
{
	struct amrdma_port *port;
	int err;

	if (setup->port > U16_MAX)
		return ERR_PTR(-EINVAL);
	if (setup->port && setup->port < FIRST_UNPRIVILEGED && !capable(CAP_NET_BIND_SERVICE))
		return ERR_PTR(-EPERM);

	port = kzalloc(sizeof(*port), GFP_KERNEL_ACCOUNT);
	if (!port)
		return ERR_PTR(-ENOMEM);
	kref_init(&port->ref);
	mutex_init(&port->lock);
	xa_init_flags(&port->flows, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	port->max_flows = setup->max_flows;
	port->mm = current->mm;
	mmgrab(port->mm);
	port->pid = get_task_pid(current, PIDTYPE_TGID);
	get_task_comm(port->command, current->group_leader);
	port->memcg = get_mem_cgroup_from_mm(current->mm);
	memcpy(port->key, setup->key, sizeof(port->key));

	/* Binding comes last, since it lets flows arrive. */
	err = amrdma_rings_init(&port->rings, setup, user);
	if (!err)
		err = port_bind(port, setup->port);
	if (err) {
		amrdma_port_put(port);
		return ERR_PTR(err);
	}
	setup->out_port = port->number;
	return port;
}

/* Frees the number. No flow is added after this. */
void amrdma_port_close(struct amrdma_port *port)
{
	xa_erase(&ports, port->number);
	mutex_lock(&port->lock);
	port->closed = true;
	mutex_unlock(&port->lock);
}

/* Returns a reference, or NULL. */
struct amrdma_port *amrdma_port_find(u16 number)
{
	struct amrdma_port *port;

	xa_lock(&ports);
	port = xa_load(&ports, number);
	if (port)
		kref_get(&port->ref);
	xa_unlock(&ports);
	return port;
}

/* The same, for the first port from @number on. */
struct amrdma_port *amrdma_port_next(unsigned long number)
{
	struct amrdma_port *port;

	xa_lock(&ports);
	port = xa_find(&ports, &number, U16_MAX, XA_PRESENT);
	if (port)
		kref_get(&port->ref);
	xa_unlock(&ports);
	return port;
}

static void port_free_work(struct work_struct *work)
{
	struct amrdma_port *port = container_of(work, struct amrdma_port, free_work);

	amrdma_rings_destroy(&port->rings);
	xa_destroy(&port->flows);
	mem_cgroup_put(port->memcg);
	put_pid(port->pid);
	mmdrop(port->mm);
	mutex_destroy(&port->lock);
	kfree_sensitive(port);
}

/* The last reference may go under a lane's lock, which is no place to free megabytes. */
static void port_free(struct kref *ref)
{
	struct amrdma_port *port = container_of(ref, struct amrdma_port, ref);

	INIT_WORK(&port->free_work, port_free_work);
	queue_work(amrdma_teardown_wq, &port->free_work);
}

void amrdma_port_put(struct amrdma_port *port)
{
	kref_put(&port->ref, port_free);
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
 * Sets @index before anyone can find @flow. To exclude amrdma_port_close(), an
 * accept holds port->lock. A connect holds the endpoint's lock instead, so that
 * its wait for memory does not hold up the lane behind an accept.
 */
int amrdma_port_add_flow(struct amrdma_port *port, void *flow, u32 *index, gfp_t gfp)
{
	int err;

	if (port->closed)
		return -ECONNREFUSED;
	err = xa_alloc(&port->flows, index, flow, XA_LIMIT(0, port->max_flows - 1), gfp);
	return err == -EBUSY ? -EMFILE : err;
}

/* Hold the endpoint's lock. The caller drops the table's reference. */
void amrdma_port_remove_flow(struct amrdma_port *port, u32 index)
{
	xa_erase(&port->flows, index);
}
