// SPDX-License-Identifier: GPL-2.0
/*
 * The eventfds to signal when a peer signals a word of a region. Each word has a list of
 * them. Their wakers form a chain, so a signal costs its lane the same for any number.
 */
#include <linux/amrdma.h>
#include <linux/eventfd.h>
#include <linux/file.h>
#include <linux/slab.h>

#include "base/step.h"
#include "region/watch.h"

struct watch {
	struct watch *next;
	struct amrdma_waker *waker;
	struct amrdma_user *user;
	u32 place;	/* how many follow it in the list */
};

static void watch_list_free(struct watch *watch)
{
	while (watch) {
		struct watch *next = watch->next;

		amrdma_waker_put(watch->waker);
		amrdma_user_uncharge(watch->user, AMRDMA_QUOTA_WATCHES, 1);
		kfree(watch);
		watch = next;
	}
}

static int watch_push(struct xarray *watches, unsigned long index, struct watch *watch)
{
	void *found;

	lockdep_assert_held(&watches->xa_lock);
	/* An allocation drops the lock, so the list may have changed by then. */
	do {
		watch->next = xa_load(watches, index);
		watch->place = watch->next ? watch->next->place + 1 : 0;
		if (watch->place == AMRDMA_WATCHES_MAX)
			return -ENOSPC;
		found = __xa_cmpxchg(watches, index, watch->next, watch, GFP_KERNEL_ACCOUNT);
	} while (!xa_is_err(found) && found != watch->next);
	if (!xa_is_err(found) && watch->next)
		amrdma_waker_chain(watch->waker, watch->next->waker);
	return xa_err(found);
}

/* A watch keeps its eventfd after the descriptor has gone, and no cgroup pays for that. */
static struct watch *watch_create(struct file *eventfd, struct amrdma_user *user)
{
	int err = amrdma_user_charge(user, AMRDMA_QUOTA_WATCHES, 1);
	struct watch *watch;

	if (err)
		return ERR_PTR(err);
	watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	if (watch)
		watch->waker = amrdma_waker_create(user, eventfd);
	if (!watch || !watch->waker) {
		kfree(watch);
		amrdma_user_uncharge(user, AMRDMA_QUOTA_WATCHES, 1);
		return ERR_PTR(-ENOMEM);
	}
	watch->user = user;
	return watch;
}

int amrdma_watches_add(struct xarray *watches, u64 offset, int fd, struct amrdma_user *user)
{
	struct file *eventfd = eventfd_fget(fd);
	struct watch *watch;
	int err;

	if (IS_ERR(eventfd))
		return -EINVAL;
	watch = watch_create(eventfd, user);
	fput(eventfd);
	if (IS_ERR(watch))
		return PTR_ERR(watch);
	xa_lock_bh(watches);
	err = watch_push(watches, offset / sizeof(u64), watch);
	xa_unlock_bh(watches);
	/* Pairs with amrdma_watches_signal(). The unlock alone would let the later load pass. */
	smp_mb();
	if (err) {
		watch->next = NULL;
		watch_list_free(watch);
	}
	return err;
}

void amrdma_watches_remove(struct xarray *watches, u64 offset)
{
	watch_list_free(xa_erase_bh(watches, offset / sizeof(u64)));
}

/*
 * The process adds a watch and then reads the word. The caller raises the word, with a fully
 * ordered atomic, and then looks for watches. So at least one of them sees the other's store.
 */
void amrdma_watches_signal(struct xarray *watches, u64 offset)
{
	struct watch *watch;

	if (xa_empty(watches))
		return;
	amrdma_lock(&watches->xa_lock);
	watch = xa_load(watches, offset / sizeof(u64));
	if (watch)
		amrdma_wake(watch->waker);
	amrdma_unlock(&watches->xa_lock);
}

void amrdma_watches_destroy(struct xarray *watches)
{
	struct watch *watch;
	unsigned long index;

	xa_for_each(watches, index, watch) {
		watch_list_free(watch);
		cond_resched();
	}
	xa_destroy(watches);
}
