/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_PORT_H
#define AMRDMA_PORT_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/xarray.h>

#include "flow/rings.h"

/* The part of an endpoint that flows use. They keep it alive while they linger. */
struct amrdma_port {
	struct kref ref;
	u32 number;
	u32 max_flows;
	u8 key[AMRDMA_KEY_SIZE];
	struct mm_struct *mm;
	struct pid *pid;
	char command[TASK_COMM_LEN];
	struct mem_cgroup *memcg;
	struct amrdma_rings rings;
	u32 last_flow;		/* to send or receive; only a hint */

	struct mutex lock;	/* closed, against accepts */
	bool closed;
	/* Holds a reference to each. Only the holder of the endpoint's lock erases. */
	struct xarray flows;
	struct work_struct free_work;
};

struct amrdma_port *amrdma_port_open(struct amrdma_cmd_setup *setup, struct amrdma_user *user);
void amrdma_port_close(struct amrdma_port *port);
struct amrdma_port *amrdma_port_find(u16 number);
struct amrdma_port *amrdma_port_next(unsigned long number);
void amrdma_port_put(struct amrdma_port *port);
bool amrdma_port_keyed(const struct amrdma_port *port);
bool amrdma_port_admits(const struct amrdma_port *port, const u8 *key);
int amrdma_port_add_flow(struct amrdma_port *port, void *flow, u32 *index, gfp_t gfp);
void amrdma_port_remove_flow(struct amrdma_port *port, u32 index);

/* A process that waits polls the lane of the flow that last sent or received. */
static inline void amrdma_port_note_flow(struct amrdma_port *port, u32 index)
{
	WRITE_ONCE(port->last_flow, index);
}

/*
 * For what a lane allocates at a port's expense. The whole lane would wait while a cgroup
 * over memory.high is throttled, so the first try does not block. The second may be
 * throttled, but can reclaim, as a cgroup full of page cache needs. It waits for no OOM killer.
 */
#define AMRDMA_GFP_FIRST	(GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN)
#define AMRDMA_GFP_SECOND	(GFP_KERNEL_ACCOUNT | __GFP_NORETRY | __GFP_NOWARN)

#endif
