// SPDX-License-Identifier: GPL-2.0
/*
 * What each user holds, against the quotas that root sets. A user is a uid. Many containers run as
 * root, so root is another user in each network namespace. A record lasts as long as anything
 * refers to it. Every charge is given back before that.
 */
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/moduleparam.h>
#include <linux/nsproxy.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <net/net_namespace.h>

#include "base/user.h"

static struct {
	unsigned int limit;
	u32 unit;
	int error;
} quotas[AMRDMA_QUOTAS] = {
	[AMRDMA_QUOTA_ENDPOINTS] = { 4096, 1, -ENFILE },
	[AMRDMA_QUOTA_RINGS] = { 16384, SZ_1M, -ENFILE },
	[AMRDMA_QUOTA_FLOWS] = { 4194304, 1, -EMLINK },
	[AMRDMA_QUOTA_REGIONS] = { 1048576, 1, -ETOOMANYREFS },
	[AMRDMA_QUOTA_PINNED] = { 4194304, SZ_1M, -ETOOMANYREFS },
	[AMRDMA_QUOTA_WATCHES] = { 1048576, 1, -ETOOMANYREFS },
	[AMRDMA_QUOTA_QUEUED] = { 4096, SZ_1M, -ENOBUFS },
	[AMRDMA_QUOTA_LINKS] = { 65536, 1, -EXFULL },
	[AMRDMA_QUOTA_LANES] = { 2048, 1, -EDQUOT },
};

module_param_named(user_endpoints, quotas[AMRDMA_QUOTA_ENDPOINTS].limit, uint, 0644);
MODULE_PARM_DESC(user_endpoints, "Open files of /dev/amrdma, for each user (default: 4096)");
module_param_named(user_ring_mib, quotas[AMRDMA_QUOTA_RINGS].limit, uint, 0644);
MODULE_PARM_DESC(user_ring_mib, "MiB of endpoints' rings, for each user (default: 16384)");
module_param_named(user_flows, quotas[AMRDMA_QUOTA_FLOWS].limit, uint, 0644);
MODULE_PARM_DESC(user_flows, "Flows opened, and ended ones kept, for each user (default: 4194304)");
module_param_named(user_regions, quotas[AMRDMA_QUOTA_REGIONS].limit, uint, 0644);
MODULE_PARM_DESC(user_regions, "Regions, for each user (default: 1048576)");
module_param_named(user_pinned_mib, quotas[AMRDMA_QUOTA_PINNED].limit, uint, 0644);
MODULE_PARM_DESC(user_pinned_mib, "MiB of regions, for each user (default: 4194304)");
module_param_named(user_watches, quotas[AMRDMA_QUOTA_WATCHES].limit, uint, 0644);
MODULE_PARM_DESC(user_watches, "Eventfds tied to semaphores, for each user (default: 1048576)");
module_param_named(user_queued_mib, quotas[AMRDMA_QUOTA_QUEUED].limit, uint, 0644);
MODULE_PARM_DESC(user_queued_mib, "MiB of copied sends, for each user (default: 4096)");
module_param_named(user_links, quotas[AMRDMA_QUOTA_LINKS].limit, uint, 0644);
MODULE_PARM_DESC(user_links, "Links opened to other nodes, for each user (default: 65536)");
module_param_named(user_lanes, quotas[AMRDMA_QUOTA_LANES].limit, uint, 0644);
MODULE_PARM_DESC(user_lanes, "Lanes added to links, for each user (default: 2048)");

static DEFINE_SPINLOCK(users_lock);
static DEFINE_HASHTABLE(users, 6);

/* Returns a reference, or NULL without memory. User namespaces do not change the user. */
struct amrdma_user *amrdma_user_get_current(void)
{
	struct amrdma_user *new = kzalloc(sizeof(*new), GFP_KERNEL), *user;
	kuid_t uid = current_uid();

	if (!new)
		return NULL;
	kref_init(&new->ref);
	new->uid = uid;
	new->net = uid_eq(uid, GLOBAL_ROOT_UID) ? current->nsproxy->net_ns : NULL;
	spin_lock_init(&new->chores.lock);
	INIT_LIST_HEAD(&new->chores.waiting);
	INIT_LIST_HEAD(&new->dials.queued);

	/* A record whose last reference has gone stays in the table until user_free() runs. */
	spin_lock_bh(&users_lock);
	hash_for_each_possible(users, user, node, __kuid_val(uid)) {
		if (uid_eq(user->uid, uid) && user->net == new->net &&
		    kref_get_unless_zero(&user->ref))
			break;
	}
	if (!user)
		hash_add(users, &new->node, __kuid_val(uid));
	spin_unlock_bh(&users_lock);
	if (!user)
		return new;
	kfree(new);
	return user;
}

struct amrdma_user *amrdma_user_hold(struct amrdma_user *user)
{
	kref_get(&user->ref);
	return user;
}

static void user_free(struct kref *ref)
{
	struct amrdma_user *user = container_of(ref, struct amrdma_user, ref);
	int i;

	spin_lock_bh(&users_lock);
	hash_del(&user->node);
	spin_unlock_bh(&users_lock);
	for (i = 0; i < AMRDMA_QUOTAS; i++)
		WARN_ON_ONCE(atomic64_read(&user->used[i]));
	kfree(user);
	/* Pairs with the wait in amrdma_users_await(). */
	smp_mb();
	wake_up_var(users);
}

/* For unloading. Chores and wakers hold their user, so none is left afterwards. */
void amrdma_users_await(void)
{
	wait_var_event(users, hash_empty(users));
}

/* Takes NULL too. */
void amrdma_user_put(struct amrdma_user *user)
{
	if (user)
		kref_put(&user->ref, user_free);
}

static u64 user_limit(const struct amrdma_user *user, enum amrdma_quota quota)
{
	if (user->net == &init_net)
		return U64_MAX;
	/* The three kinds of flow are counted apart, but have one parameter. */
	if (quota == AMRDMA_QUOTA_ENDED_KEYED || quota == AMRDMA_QUOTA_ENDED_KEYLESS)
		quota = AMRDMA_QUOTA_FLOWS;
	return (u64)READ_ONCE(quotas[quota].limit) * quotas[quota].unit;
}

/* Never sleeps. */
int amrdma_user_charge(struct amrdma_user *user, enum amrdma_quota quota, u64 amount)
{
	if (atomic64_add_return(amount, &user->used[quota]) <= user_limit(user, quota))
		return 0;
	amrdma_user_uncharge(user, quota, amount);
	return quotas[quota].error;
}

/* Charges for what cannot be refused, and so may take the count past its limit. */
void amrdma_user_count(struct amrdma_user *user, enum amrdma_quota quota, u64 amount)
{
	atomic64_add(amount, &user->used[quota]);
}

/* With nothing counted it is false, even where the limit is 0. */
bool amrdma_user_at_limit(struct amrdma_user *user, enum amrdma_quota quota)
{
	u64 used = atomic64_read(&user->used[quota]);

	return used && used >= user_limit(user, quota);
}

void amrdma_user_uncharge(struct amrdma_user *user, enum amrdma_quota quota, u64 amount)
{
	atomic64_sub(amount, &user->used[quota]);
}
