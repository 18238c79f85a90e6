// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a region: pinning it, finding it by handle, and unpinning it.
 *
 * Whoever touches a region's memory holds a use of it, and the last use unpins the pages.
 * Revoking takes the handle out of the table, so that no new use can begin. Lookups run under
 * RCU, so the struct outlives the pages by a grace period.
 */
#include <crypto/algapi.h>
#include <linux/capability.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/rhashtable.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "region/region.h"
#include "region/watch.h"

#define PIN_BATCH	512UL
#define COMPARE_BATCH	64UL
#define REMOTE_RIGHTS	(AMRDMA_REGION_READ | AMRDMA_REGION_WRITE | AMRDMA_REGION_ATOMIC)

static struct rhashtable regions;

static const struct rhashtable_params params = {
	.head_offset = offsetof(struct amrdma_region, node),
	.key_offset = offsetof(struct amrdma_region, handle),
	.key_len = sizeof(u64),
	.automatic_shrinking = true,
};

int amrdma_regions_init(void)
{
	return rhashtable_init(&regions, &params);
}

void amrdma_regions_exit(void)
{
	rhashtable_destroy(&regions);
}

static void region_free(struct kref *ref)
{
	struct amrdma_region *region = container_of(ref, struct amrdma_region, ref);

	memzero_explicit(region->key, sizeof(region->key));
	kfree_rcu(region, rcu);
}

/* A hold keeps the struct, but not the pages. */
struct amrdma_region *amrdma_region_hold(struct amrdma_region *region)
{
	kref_get(&region->ref);
	return region;
}

/* Gives up a hold. Takes NULL too. */
void amrdma_region_drop(struct amrdma_region *region)
{
	if (region)
		kref_put(&region->ref, region_free);
}

static void pages_unpin(struct page **pages, unsigned long count, bool dirty)
{
	unsigned long i;

	for (i = 0; i < count; i += PIN_BATCH) {
		unpin_user_pages_dirty_lock(pages + i, min(count - i, PIN_BATCH), dirty);
		cond_resched();
	}
}

static int region_charge(struct amrdma_region *region)
{
	u64 pinned = atomic64_add_return(region->page_count, &region->mm->pinned_vm);
	int err = -EDQUOT;

	/* The same limit and counter as for memory that is registered through verbs. */
	if (pinned > rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT && !capable(CAP_IPC_LOCK))
		goto err_mm;
	err = amrdma_user_charge(region->user, AMRDMA_QUOTA_REGIONS, 1);
	if (err)
		goto err_mm;
	err = amrdma_user_charge(region->user, AMRDMA_QUOTA_PINNED, PFN_PHYS(region->page_count));
	if (!err)
		return 0;

	amrdma_user_uncharge(region->user, AMRDMA_QUOTA_REGIONS, 1);
err_mm:
	atomic64_sub(region->page_count, &region->mm->pinned_vm);
	return err;
}

static void region_uncharge(struct amrdma_region *region)
{
	amrdma_user_uncharge(region->user, AMRDMA_QUOTA_PINNED, PFN_PHYS(region->page_count));
	amrdma_user_uncharge(region->user, AMRDMA_QUOTA_REGIONS, 1);
	atomic64_sub(region->page_count, &region->mm->pinned_vm);
}

static void region_unpin(struct amrdma_region *region)
{
	struct amrdma_attachment *attachment, *next;

	llist_for_each_entry_safe(attachment, next, llist_del_all(&region->attachments), node)
		attachment->detach(attachment);
	amrdma_watches_destroy(&region->watches);
	pages_unpin(region->pages, region->page_count, region->rights & AMRDMA_REGION_WRITABLE);
	kvfree(region->pages);
	region_uncharge(region);
	amrdma_user_put(region->user);
	mmdrop(region->mm);
	complete_all(&region->unpinned);
	amrdma_region_drop(region);
}

static void unpin_chore(struct amrdma_chore *chore)
{
	region_unpin(container_of(chore, struct amrdma_region, unpin_chore));
}

static int region_pin_pages(struct amrdma_region *region)
{
	unsigned int flags = FOLL_LONGTERM;
	unsigned long done = 0;

	if (region->rights & AMRDMA_REGION_WRITABLE)
		flags |= FOLL_WRITE;
	region->pages = kvmalloc_array(region->page_count, sizeof(*region->pages),
				       GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!region->pages)
		return -ENOMEM;
	while (done < region->page_count) {
		int ret = -EINTR;

		if (!fatal_signal_pending(current))
			ret = pin_user_pages_fast((region->addr & PAGE_MASK) + done * PAGE_SIZE,
						  min(region->page_count - done, PIN_BATCH), flags,
						  region->pages + done);
		if (ret <= 0) {
			pages_unpin(region->pages, done, false);
			kvfree(region->pages);
			return ret == -ENOMEM || ret == -EINTR ? ret : -EFAULT;
		}
		done += ret;
		cond_resched();
	}
	return 0;
}

static int request_check(const struct amrdma_cmd_register *cmd)
{
	if (cmd->flags & ~(REMOTE_RIGHTS | AMRDMA_REGION_CONSTANT | AMRDMA_REGION_BY_ADDRESS))
		return -EOPNOTSUPP;
	if (cmd->flags & AMRDMA_REGION_CONSTANT &&
	    cmd->flags & (AMRDMA_REGION_WRITE | AMRDMA_REGION_ATOMIC))
		return -EINVAL;
	if (!cmd->length || cmd->length > AMRDMA_REGION_MAX)
		return -EINVAL;
	if (cmd->addr >= ULONG_MAX - PAGE_SIZE || cmd->length > ULONG_MAX - PAGE_SIZE - cmd->addr)
		return -EFAULT;
	return 0;
}

/* Returns the region with one use. Faults can take for ever, so hold no lock. */
struct amrdma_region *amrdma_region_pin(const struct amrdma_cmd_register *cmd,
					struct amrdma_user *user)
{
	struct amrdma_region *region;
	int err = request_check(cmd);

	if (err)
		return ERR_PTR(err);
	region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	if (!region)
		return ERR_PTR(-ENOMEM);
	region->mm = current->mm;
	region->user = user;
	region->addr = cmd->addr;
	region->origin = cmd->flags & AMRDMA_REGION_BY_ADDRESS ? 0 : cmd->addr;
	region->length = cmd->length;
	region->page_count = PFN_UP(offset_in_page(region->addr) + region->length);
	region->rights = cmd->flags & REMOTE_RIGHTS;
	if (!(cmd->flags & AMRDMA_REGION_CONSTANT))
		region->rights |= AMRDMA_REGION_WRITABLE;

	err = region_charge(region);
	if (!err) {
		err = region_pin_pages(region);
		if (err)
			region_uncharge(region);
	}
	if (err) {
		kfree(region);
		return ERR_PTR(err);
	}

	mmgrab(region->mm);
	amrdma_user_hold(user);
	memcpy(region->key, cmd->key, sizeof(region->key));
	refcount_set(&region->uses, 1);
	kref_init(&region->ref);
	xa_init_flags(&region->watches, XA_FLAGS_ACCOUNT | XA_FLAGS_LOCK_BH);
	init_llist_head(&region->attachments);
	init_completion(&region->unpinned);
	amrdma_chore_init(&region->unpin_chore, user, unpin_chore);
	return region;
}

/*
 * Whether the caller's addresses for these bytes still lead to the region's pages. The caller
 * is the region's process, and has a use. This may fault, so hold no lock.
 */
bool amrdma_region_is_mapped(const struct amrdma_region *region, u64 offset, u64 length,
			     bool writable)
{
	unsigned long index = PFN_DOWN(amrdma_region_position(region, offset));
	unsigned long end = PFN_UP(amrdma_region_position(region, offset) + length);
	struct page *pages[COMPARE_BATCH];
	bool same = true;

	while (same && index < end) {
		int count = pin_user_pages_fast((region->addr & PAGE_MASK) + index * PAGE_SIZE,
						min(end - index, COMPARE_BATCH),
						writable ? FOLL_WRITE : 0, pages);

		if (count <= 0)
			return false;
		same = !memcmp(pages, region->pages + index, count * sizeof(*pages)) &&
		       !fatal_signal_pending(current);
		unpin_user_pages(pages, count);
		index += count;
		cond_resched();
	}
	return same;
}

/* Gives the region its handle. On success, @owner takes over the caller's use. */
int amrdma_region_publish(struct amrdma_region *region, struct list_head *owner)
{
	int err;

	region->owner = owner;
	do {
		/* A handle that cannot be guessed makes a stale one harmless. 0 means none. */
		region->handle = get_random_u64() ?: 1;
		err = rhashtable_lookup_insert_fast(&regions, &region->node, params);
	} while (err == -EEXIST);
	if (err)
		return -ENOMEM;
	list_add(&region->owned, owner);
	return 0;
}

static void region_unlist(struct amrdma_region *region)
{
	list_del(&region->owned);
	rhashtable_remove_fast(&regions, &region->node, params);
}

/* Returns the region with the use that @owner had, or NULL. Nobody finds it any more. */
struct amrdma_region *amrdma_region_revoke(u64 handle, struct list_head *owner)
{
	struct amrdma_region *region;

	rcu_read_lock();
	region = rhashtable_lookup(&regions, &handle, params);
	if (region && region->owner == owner)
		region_unlist(region);
	else
		region = NULL;
	rcu_read_unlock();
	return region;
}

/* No peer can prolong the wait, because a lane whose pieces stall is killed. */
int amrdma_region_put_and_wait(struct amrdma_region *region)
{
	int err;

	/* Whoever has the last use unpins it, and this keeps the completion until then. */
	amrdma_region_hold(region);
	if (refcount_dec_and_test(&region->uses))
		region_unpin(region);
	err = wait_for_completion_killable(&region->unpinned) ? -EINTR : 0;
	amrdma_region_drop(region);
	return err;
}

/* Revokes all of @owner's regions, and waits until nothing touches their memory. */
int amrdma_regions_close(struct list_head *owner)
{
	struct amrdma_region *region, *next;
	int err = 0;

	/* All of them first, so that none takes new pieces during the wait for another. */
	list_for_each_entry(region, owner, owned) {
		rhashtable_remove_fast(&regions, &region->node, params);
		cond_resched();
	}
	list_for_each_entry_safe(region, next, owner, owned) {
		list_del(&region->owned);
		err = amrdma_region_put_and_wait(region) ?: err;
		cond_resched();
	}
	return err;
}

/* Revokes them without waiting, for a file that ends with no CLOSE. */
void amrdma_regions_release(struct list_head *owner, bool abandoned)
{
	struct amrdma_region *region, *next;

	list_for_each_entry_safe(region, next, owner, owned) {
		WRITE_ONCE(region->abandoned, abandoned);
		/* Pairs with amrdma_region_abandoned(). */
		smp_wmb();
		region_unlist(region);
		amrdma_region_put(region);
		cond_resched();
	}
}

/* The caller has a hold on @region. */
bool amrdma_region_abandoned(const struct amrdma_region *region)
{
	/* Pairs with amrdma_regions_release(): whoever fails to get the region sees the flag. */
	smp_rmb();
	return READ_ONCE(region->abandoned);
}

/* Returns a use, or NULL. @key is that of the endpoint that a peer came through, if any. */
struct amrdma_region *amrdma_region_get(u64 handle, const struct mm_struct *mm, const u8 *key)
{
	struct amrdma_region *region;

	rcu_read_lock();
	region = rhashtable_lookup(&regions, &handle, params);
	if (region && !refcount_inc_not_zero(&region->uses))
		region = NULL;
	rcu_read_unlock();
	if (!region)
		return NULL;
	if (region->mm == mm && (!key || !memchr_inv(region->key, 0, AMRDMA_KEY_SIZE) ||
				 !crypto_memneq(region->key, key, AMRDMA_KEY_SIZE)))
		return region;
	amrdma_region_put(region);
	return NULL;
}

/* Takes NULL too. Unpinning takes page locks that the user's file system may hold. */
void amrdma_region_put(struct amrdma_region *region)
{
	if (region && refcount_dec_and_test(&region->uses))
		amrdma_chore_queue(&region->unpin_chore, 0);
}
