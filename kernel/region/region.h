/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_REGION_H
#define AMRDMA_REGION_H

#include <linux/amrdma.h>
#include <linux/completion.h>
#include <linux/kref.h>
#include <linux/llist.h>
#include <linux/rhashtable-types.h>
#include <linux/xarray.h>

#include "base/chore.h"

/* Beside the uapi's rights: that of the process's own transfers to write. */
#define AMRDMA_REGION_WRITABLE	BIT(31)

/* What a higher layer keeps of a region for as long as the pages are pinned. */
struct amrdma_attachment {
	struct llist_node node;
	/* Called just before they are unpinned. It may sleep, and may free the attachment. */
	void (*detach)(struct amrdma_attachment *attachment);
};

/*
 * Pinned memory. Its pages stay while it has uses: one for being registered, and
 * one for each piece, or batch of operations, that is under way.
 */
struct amrdma_region {
	struct rhash_head node;
	u64 handle;
	struct mm_struct *mm;
	struct amrdma_user *user;
	u8 key[AMRDMA_KEY_SIZE];
	u32 rights;
	unsigned long addr;
	unsigned long origin;	/* the address that offsets count from: addr, or 0 */
	u64 length;
	struct page **pages;
	unsigned long page_count;
	refcount_t uses;
	struct xarray watches;
	struct llist_head attachments;	/* only grows while there are uses */

	/* The list of the endpoint that registered it, under that one's lock. */
	struct list_head *owner;
	struct list_head owned;
	bool abandoned;		/* it was revoked because its process is dying */

	struct kref ref;	/* one until it is unpinned, and one for each hold */
	struct completion unpinned;
	struct amrdma_chore unpin_chore;
	struct rcu_head rcu;
};

/* Where @offset is in the process. */
static inline u64 amrdma_region_address(const struct amrdma_region *region, u64 offset)
{
	return region->origin + offset;
}

/* Where @offset is, from the start of the region's first page. */
static inline u64 amrdma_region_position(const struct amrdma_region *region, u64 offset)
{
	return amrdma_region_address(region, offset) - (region->addr & PAGE_MASK);
}

/* These four need a use. This one returns another. */
static inline struct amrdma_region *amrdma_region_use(struct amrdma_region *region)
{
	refcount_inc(&region->uses);
	return region;
}

/* Whether the region is revoked, and waits only for the caller. */
static inline bool amrdma_region_last_use(const struct amrdma_region *region)
{
	return refcount_read(&region->uses) == 1;
}

static inline void amrdma_region_attach(struct amrdma_region *region,
					struct amrdma_attachment *attachment,
					void (*detach)(struct amrdma_attachment *attachment))
{
	attachment->detach = detach;
	llist_add(&attachment->node, &region->attachments);
}

static inline struct llist_node *amrdma_region_attachments(struct amrdma_region *region)
{
	/* Pairs with the barrier in llist_add(). */
	return smp_load_acquire(&region->attachments.first);
}

int amrdma_regions_init(void);
void amrdma_regions_exit(void);

struct amrdma_region *amrdma_region_pin(const struct amrdma_cmd_register *cmd,
					struct amrdma_user *user);
bool amrdma_region_is_mapped(const struct amrdma_region *region, u64 offset, u64 length,
			     bool writable);
int amrdma_region_publish(struct amrdma_region *region, struct list_head *owner);
struct amrdma_region *amrdma_region_revoke(u64 handle, struct list_head *owner);
int amrdma_region_put_and_wait(struct amrdma_region *region);
int amrdma_regions_close(struct list_head *owner);
void amrdma_regions_release(struct list_head *owner, bool abandoned);
bool amrdma_region_abandoned(const struct amrdma_region *region);

struct amrdma_region *amrdma_region_get(u64 handle, const struct mm_struct *mm, const u8 *key);
void amrdma_region_put(struct amrdma_region *region);
struct amrdma_region *amrdma_region_hold(struct amrdma_region *region);
void amrdma_region_drop(struct amrdma_region *region);

#endif
