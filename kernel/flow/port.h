/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_PORT_H
#define AMRDMA_PORT_H

#include <linux/kref.h>
#include <linux/rbtree.h>
#include <linux/sched.h>
#include <linux/xarray.h>

#include "base/chore.h"
#include "base/node.h"
#include "flow/rings.h"

/* sources.c */
struct amrdma_sources {
	spinlock_t lock;	/* the rest */
	struct rb_root tree;
	u64 last;		/* the number of the lane last handed out */
};

/* The part of an endpoint that flows use. They keep it alive while they linger. */
struct amrdma_port {
	struct kref ref;
	struct amrdma_node *node;	/* held, and served */
	u32 number;
	u32 max_flows;
	u8 key[AMRDMA_KEY_SIZE];
	struct mm_struct *mm;
	struct pid *pid;
	char command[TASK_COMM_LEN];
	struct mem_cgroup *memcg;
	struct amrdma_rings rings;
	struct amrdma_sources sources;

	/* Holds a reference to each. Only dev/submit.c erases. */
	struct xarray flows;
	bool closed;		/* under that array's lock */
	struct amrdma_chore free_chore;
};

struct amrdma_port *amrdma_port_open(struct amrdma_node *node, struct amrdma_cmd_setup *setup,
				     struct amrdma_user *user);
void amrdma_port_close(struct amrdma_port *port);
struct amrdma_port *amrdma_port_find(struct amrdma_node *node, u16 number);
struct amrdma_port *amrdma_port_next(struct amrdma_node *node, unsigned long number);
void amrdma_port_put(struct amrdma_port *port);
gfp_t amrdma_port_gfp(const struct amrdma_port *port);
bool amrdma_port_keyed(const struct amrdma_port *port);
bool amrdma_port_admits(const struct amrdma_port *port, const u8 *key);
int amrdma_port_add_flow(struct amrdma_port *port, void *flow, u32 *index, gfp_t gfp);
void amrdma_port_remove_flow(struct amrdma_port *port, u32 index);

#endif
