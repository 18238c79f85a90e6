// SPDX-License-Identifier: MIT
/* Poll sets, which say which of a domain's queues and counters have news. */
#include "fabric/fabric.h"

struct member {
	TAILQ_ENTRY(member) node;
	struct fid *fid;
	uint64_t changes;	/* a counter's, when it was last reported */
};

TAILQ_HEAD(members, member);

struct poll_set {
	struct fid_poll fid;
	struct domain *domain;
	struct members members;
};

static bool member_take_news(struct member *member)
{
	const struct counter *counter = (struct counter *)member->fid;

	if (member->fid->fclass == FI_CLASS_CQ)
		return !TAILQ_EMPTY(&((struct cq *)member->fid)->done);
	if (member->changes == counter->changes)
		return false;
	member->changes = counter->changes;
	return true;
}

/* Members take turns, so that a busy one cannot hide the rest from a caller with little room. */
static int set_poll(struct fid_poll *fid, void **contexts, int room)
{
	struct poll_set *set = (struct poll_set *)fid;
	struct member *member = NULL, *last;
	int count = 0;

	LOCKED(set->domain);
	fab_progress(locked, true);
	last = TAILQ_LAST(&set->members, members);
	while (member != last && count < room) {
		member = TAILQ_FIRST(&set->members);
		TAILQ_REMOVE(&set->members, member, node);
		TAILQ_INSERT_TAIL(&set->members, member, node);
		if (member_take_news(member))
			contexts[count++] = member->fid->context;
	}
	return count;
}

static struct member *member_find(struct poll_set *set, struct fid *fid)
{
	struct member *member = TAILQ_FIRST(&set->members);

	while (member && member->fid != fid)
		member = TAILQ_NEXT(member, node);
	return member;
}

static int set_add(struct fid_poll *fid, struct fid *added, uint64_t flags)
{
	struct poll_set *set = (struct poll_set *)fid;
	struct waiter *waiter = waiter_of(added);
	struct member *member;

	LOCKED(set->domain);
	if (!waiter || waiter->domain != set->domain)
		return -FI_EINVAL;
	if (member_find(set, added))
		return 0;
	member = calloc(1, sizeof(*member));
	if (!member)
		return -FI_ENOMEM;
	member->fid = added;
	waiter->users++;
	TAILQ_INSERT_TAIL(&set->members, member, node);
	return 0;
}

static int set_remove(struct fid_poll *fid, struct fid *removed, uint64_t flags)
{
	struct poll_set *set = (struct poll_set *)fid;
	struct member *member;

	LOCKED(set->domain);
	member = member_find(set, removed);
	if (!member)
		return -FI_EINVAL;
	TAILQ_REMOVE(&set->members, member, node);
	waiter_of(removed)->users--;
	free(member);
	return 0;
}

static int set_close(struct fid *fid)
{
	struct poll_set *set = (struct poll_set *)fid;

	LOCKED(set->domain);
	for (struct member *member = TAILQ_FIRST(&set->members), *next; member; member = next) {
		next = TAILQ_NEXT(member, node);
		waiter_of(member->fid)->users--;
		free(member);
	}
	locked->children--;
	free(set);
	return 0;
}

int fab_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **result)
{
	static struct fi_ops base = {
		sizeof(base), set_close, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED,
	};
	static struct fi_ops_poll ops = { sizeof(ops), set_poll, set_add, set_remove };
	struct poll_set *set = malloc(sizeof(*set));

	LOCKED((struct domain *)domain);
	if (!set)
		return -FI_ENOMEM;
	*set = (struct poll_set) { { { FI_CLASS_POLL, NULL, &base }, &ops }, .domain = locked };
	TAILQ_INIT(&set->members);
	locked->children++;
	*result = &set->fid;
	return 0;
}
