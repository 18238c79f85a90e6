// SPDX-License-Identifier: GPL-2.0
/* Regions: pinning them, finding them by handle, and touching their memory. */
#include <crypto/algapi.h>
#include <linux/capability.h>
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/nospec.h>
#include <linux/random.h>
#include <linux/rhashtable.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "base/params.h"
#include "region/region.h"
#include "region/watch.h"

#define PIN_BATCH	512UL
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

static void unpin_pages(struct page **pages, unsigned long count, bool dirty)
{
	unsigned long i;

	for (i = 0; i < count; i += PIN_BATCH) {
		unpin_user_pages_dirty_lock(pages + i, min(count - i, PIN_BATCH), dirty);
		cond_resched();
	}
}

static int charge(struct amrdma_region *region)
{
	u64 pinned = atomic64_add_return(region->page_count, &region->mm->pinned_vm);
	int err = -EDQUOT;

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

static void uncharge(struct amrdma_region *region)
{
	amrdma_user_uncharge(region->user, AMRDMA_QUOTA_PINNED, PFN_PHYS(region->page_count));
	amrdma_user_uncharge(region->user, AMRDMA_QUOTA_REGIONS, 1);
	atomic64_sub(region->page_count, &region->mm->pinned_vm);
}

static void unpin(struct amrdma_region *region)
{
	amrdma_watches_destroy(&region->watches);
	unpin_pages(region->pages, region->page_count, region->rights & AMRDMA_REGION_WRITABLE);
	kvfree(region->pages);
	uncharge(region);
	amrdma_user_put(region->user);
	mmdrop(region->mm);
	complete_all(&region->unpinned);
	kref_put(&region->ref, region_free);
}

static void unpin_work(struct work_struct *work)
{
	unpin(container_of(work, struct amrdma_region, unpin_work));
}

static int pin_pages(struct amrdma_region *region)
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
			unpin_pages(region->pages, done, false);
			kvfree(region->pages);
			return ret == -ENOMEM || ret == -EINTR ? ret : -EFAULT;
		}
		done += ret;
		cond_resched();
	}
	return 0;
}

static int check_request(const struct amrdma_cmd_register *cmd)
{
	if (cmd->flags & ~(REMOTE_RIGHTS | AMRDMA_REGION_CONSTANT))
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
	int err = check_request(cmd);

	if (err)
		return ERR_PTR(err);
	region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	if (!region)
		return ERR_PTR(-ENOMEM);
	region->mm = current->mm;
	region->user = user;
	region->addr = cmd->addr;
	region->length = cmd->length;
	region->page_count = PFN_UP(offset_in_page(region->addr) + region->length);
	region->rights = cmd->flags & REMOTE_RIGHTS;
	if (!(cmd->flags & AMRDMA_REGION_CONSTANT))
		region->rights |= AMRDMA_REGION_WRITABLE;

	err = charge(region);
	if (!err) {
		err = pin_pages(region);
		if (err)
			uncharge(region);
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
	xa_init_flags(&region->watches, XA_FLAGS_ACCOUNT);
	init_completion(&region->unpinned);
	INIT_WORK(&region->unpin_work, unpin_work);
	return region;
}

/* Gives the region its handle. On success, @owner takes over the caller's use. */
int amrdma_region_publish(struct amrdma_region *region, struct list_head *owner)
{
	int err;

	region->owner = owner;
	do {
		region->handle = get_random_u64() ?: 1;
		err = rhashtable_lookup_insert_fast(&regions, &region->node, params);
	} while (err == -EEXIST);
	if (err)
		return -ENOMEM;
	list_add(&region->owned, owner);
	return 0;
}

static void revoke(struct amrdma_region *region)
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
		revoke(region);
	else
		region = NULL;
	rcu_read_unlock();
	return region;
}

void amrdma_regions_revoke_all(struct list_head *owner)
{
	struct amrdma_region *region, *next;

	list_for_each_entry_safe(region, next, owner, owned) {
		revoke(region);
		amrdma_region_put(region);
		cond_resched();
	}
}

/* No peer can prolong the wait, because a link whose pieces stall is killed. */
int amrdma_region_put_and_wait(struct amrdma_region *region)
{
	int err;

	kref_get(&region->ref);
	if (refcount_dec_and_test(&region->uses))
		unpin(region);
	err = wait_for_completion_killable(&region->unpinned) ? -EINTR : 0;
	kref_put(&region->ref, region_free);
	return err;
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

/* Takes NULL too, and never sleeps. */
void amrdma_region_put(struct amrdma_region *region)
{
	if (region && refcount_dec_and_test(&region->uses))
		queue_work(amrdma_unpin_wq, &region->unpin_work);
}

/* @region is NULL if it was not found. The functions below need this to have passed. */
enum amrdma_status amrdma_region_check(const struct amrdma_region *region, u32 right, u64 offset,
				       u64 length)
{
	if (!region)
		return AMRDMA_STATUS_STALE;
	if ((region->rights & right) != right)
		return AMRDMA_STATUS_DENIED;
	if (offset > region->length || length > region->length - offset)
		return AMRDMA_STATUS_RANGE;
	return AMRDMA_STATUS_OK;
}

enum amrdma_status amrdma_region_check_word(const struct amrdma_region *region, u64 offset)
{
	enum amrdma_status status;

	status = amrdma_region_check(region, AMRDMA_REGION_ATOMIC, offset, sizeof(u64));
	if (!status && !IS_ALIGNED(region->addr + offset, sizeof(u64)))
		return AMRDMA_STATUS_INVALID;
	return status;
}

static struct page **page_at(struct amrdma_region *region, u64 offset)
{
	unsigned long index = (offset_in_page(region->addr) + offset) >> PAGE_SHIFT;

	return &region->pages[array_index_nospec(index, region->page_count)];
}

void amrdma_region_read(struct amrdma_region *region, u64 offset, void *to, u32 length)
{
	while (length) {
		u32 start = offset_in_page(region->addr + offset);
		u32 part = min_t(u32, length, PAGE_SIZE - start);

		memcpy_from_page(to, *page_at(region, offset), start, part);
		offset += part;
		to += part;
		length -= part;
	}
}

void amrdma_region_write(struct amrdma_region *region, u64 offset, const void *from, u32 length)
{
	while (length) {
		u32 start = offset_in_page(region->addr + offset);
		u32 part = min_t(u32, length, PAGE_SIZE - start);

		memcpy_to_page(*page_at(region, offset), start, from, part);
		offset += part;
		from += part;
		length -= part;
	}
}

/* Returns the old value. Fully ordered, so whoever sees a signal sees the puts before it. */
u64 amrdma_region_atomic(struct amrdma_region *region, u64 offset, enum amrdma_opcode opcode,
			 u64 value, u64 expected)
{
	void *page = kmap_local_page(*page_at(region, offset));
	atomic64_t *word = page + offset_in_page(region->addr + offset);
	u64 old;

	if (opcode == AMRDMA_OP_SWAP)
		old = atomic64_xchg(word, value);
	else if (opcode == AMRDMA_OP_COMPARE_SWAP)
		old = atomic64_cmpxchg(word, expected, value);
	else
		old = atomic64_fetch_add(value, word);
	kunmap_local(page);
	if (opcode == AMRDMA_OP_SIGNAL)
		amrdma_watches_signal(&region->watches, offset);
	return old;
}

/* Points @piece at @offset, and hands it the caller's use. */
void amrdma_region_piece(struct amrdma_region *region, u64 offset, struct amrdma_piece *piece)
{
	piece->region = region;
	piece->pages = page_at(region, offset);
	piece->offset = offset_in_page(region->addr + offset);
}
