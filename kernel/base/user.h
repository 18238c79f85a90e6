/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_USER_H
#define AMRDMA_USER_H

#include <linux/atomic.h>
#include <linux/kref.h>
#include <linux/list.h>
#include <linux/llist.h>
#include <linux/spinlock.h>
#include <linux/uidgid.h>

#include "base/debt.h"

enum amrdma_quota {
	AMRDMA_QUOTA_ENDPOINTS,
	AMRDMA_QUOTA_RINGS,	/* bytes */
	AMRDMA_QUOTA_FLOWS,	/* opened */
	/* Flows that were accepted, have ended, and are not yet forgotten. */
	AMRDMA_QUOTA_ENDED_KEYED,
	AMRDMA_QUOTA_ENDED_KEYLESS,
	AMRDMA_QUOTA_REGIONS,
	AMRDMA_QUOTA_PINNED,	/* bytes */
	AMRDMA_QUOTA_WATCHES,
	AMRDMA_QUOTA_QUEUED,	/* bytes */
	/* Lanes that were dialled, or are being dialled. */
	AMRDMA_QUOTA_LINKS,	/* those that a flow cannot do without */
	AMRDMA_QUOTA_LANES,	/* those that are only added */
	AMRDMA_QUOTAS,
};

/* Whatever is charged to it must keep it alive, directly or not. */
struct amrdma_user {
	struct kref ref;
	struct hlist_node node;
	kuid_t uid;
	const struct net *net;	/* only for root. It is compared, and not held */
	atomic64_t used[AMRDMA_QUOTAS];

	struct amrdma_debt tick_debt;	/* dev/submit.c */

	/* Owned by step.c. */
	struct {
		struct llist_head late;
		atomic_t late_count;	/* a worker is at them while this is not 0 */
	} wakes;

	/* Owned by chore.c. */
	struct {
		spinlock_t lock;	/* the rest */
		struct list_head waiting;
		bool running;
	} chores;

	/* Owned by link/route.c, under its lock. */
	struct {
		unsigned int running;
		struct list_head queued;
	} dials;
};

struct amrdma_user *amrdma_user_get_current(void);
struct amrdma_user *amrdma_user_hold(struct amrdma_user *user);
void amrdma_user_put(struct amrdma_user *user);
void amrdma_users_await(void);
int amrdma_user_charge(struct amrdma_user *user, enum amrdma_quota quota, u64 amount);
void amrdma_user_count(struct amrdma_user *user, enum amrdma_quota quota, u64 amount);
bool amrdma_user_at_limit(struct amrdma_user *user, enum amrdma_quota quota);
void amrdma_user_uncharge(struct amrdma_user *user, enum amrdma_quota quota, u64 amount);

#endif
