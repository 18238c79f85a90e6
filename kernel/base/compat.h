/* SPDX-License-Identifier: GPL-2.0 */
/* Differences between kernel versions; Kbuild probes for them. */
#ifndef AMRDMA_COMPAT_H
#define AMRDMA_COMPAT_H

#include <linux/eventfd.h>
#include <linux/highmem.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/rbtree.h>
#include <linux/sched/mm.h>
#ifdef AMRDMA_HAVE_URING_CMD_H
#include <linux/io_uring/cmd.h>
#else
#include <linux/io_uring.h>
#endif

#ifdef AMRDMA_HAVE_URING_CMD
static inline const void *amrdma_uring_payload(const struct io_uring_cmd *cmd)
{
#if defined(AMRDMA_HAVE_URING_CMD_H) || defined(AMRDMA_HAVE_URING_SQE)
	return cmd->sqe->cmd;
#else
	return cmd->cmd;
#endif
}
#endif

static inline void amrdma_eventfd_signal(struct eventfd_ctx *eventfd)
{
#ifdef AMRDMA_HAVE_EVENTFD_COUNT
	eventfd_signal(eventfd, 1);
#else
	eventfd_signal(eventfd);
#endif
}

#ifndef AMRDMA_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef AMRDMA_HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

/* Linux 5.10 does not let a module name the cgroup in a step, whose memory then nobody pays for. */
#if defined(CONFIG_MEMCG) && !defined(AMRDMA_HAVE_ACTIVE_MEMCG)
static inline struct mem_cgroup *amrdma_set_active_memcg(struct mem_cgroup *memcg)
{
	return in_interrupt() ? NULL : xchg(&current->active_memcg, memcg);
}

#define set_active_memcg	amrdma_set_active_memcg
#endif

/* Nor can it map a page that a cgroup has paid for. */
static inline gfp_t amrdma_mappable_gfp(gfp_t gfp)
{
#ifdef PG_kmemcg
	return gfp & ~__GFP_ACCOUNT;
#else
	return gfp;
#endif
}

#ifndef AMRDMA_HAVE_RESTRICT_NODE_TYPE
struct rdma_cm_id;

static inline int rdma_restrict_node_type(struct rdma_cm_id *id, u8 type)
{
	return 0;
}
#endif

#ifndef AMRDMA_HAVE_MAY_SPLIT
#define may_split	split
#endif

/* The module never sleeps while it has such a mapping. */
#ifndef AMRDMA_HAVE_KMAP_LOCAL
#define kmap_local_page	kmap_atomic
#define kunmap_local	kunmap_atomic
#endif

#ifndef AMRDMA_HAVE_RB_FIND
typedef int amrdma_rb_compare(const void *key, const struct rb_node *node);

static inline struct rb_node *rb_find_first(const void *key, const struct rb_root *tree,
					    amrdma_rb_compare *compare)
{
	struct rb_node *at, *least = NULL;
	int order;

	for (at = tree->rb_node; at; at = order > 0 ? at->rb_right : at->rb_left) {
		order = compare(key, at);
		least = order ? least : at;
	}
	return least;
}

#define rb_find	rb_find_first

static inline struct rb_node *rb_next_match(const void *key, struct rb_node *node,
					    amrdma_rb_compare *compare)
{
	struct rb_node *next = rb_next(node);

	return next && !compare(key, next) ? next : NULL;
}

static inline void rb_add(struct rb_node *new, struct rb_root *tree,
			  bool (*less)(struct rb_node *a, const struct rb_node *b))
{
	struct rb_node **place, *above = NULL;

	for (place = &tree->rb_node; *place;) {
		above = *place;
		place = less(new, above) ? &above->rb_left : &above->rb_right;
	}
	rb_link_node(new, above, place);
	rb_insert_color(new, tree);
}
#endif

#endif
