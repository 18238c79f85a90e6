// SPDX-License-Identifier: MIT
/* An endpoint's life: opening, binding, options and closing. */
#include <errno.h>
#include <sys/random.h>

#include "fabric/fabric.h"

/* For messages that follow the first few with no read after them. */
#define DEADLINE_US	200
#define PEERS_MAX	65536
#define MULTI_RECEIVE_MIN	64

static int side_bind(struct endpoint *ep, struct side *side, struct fid *other, uint64_t flags)
{
	bool is_cq = other->fclass == FI_CLASS_CQ;
	struct waiter *waiter = is_cq ? &((struct cq *)other)->waiter :
					&((struct counter *)other)->waiter;
	int err;

	if (waiter->domain != ep->domain || (is_cq ? !!side->cq : !!side->counter))
		return -FI_EINVAL;
	err = fab_waiter_watch(waiter, ep);
	if (err)
		return err;
	waiter->users++;
	if (is_cq) {
		side->cq = (struct cq *)other;
		side->selective = flags & FI_SELECTIVE_COMPLETION;
	} else {
		side->counter = (struct counter *)other;
	}
	return 0;
}

static void side_unbind(struct side *side)
{
	if (side->cq)
		side->cq->waiter.users--;
	if (side->counter)
		side->counter->waiter.users--;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *ep = (struct endpoint *)fid;

	LOCKED(ep->domain);
	switch (other->fclass) {
	case FI_CLASS_CQ:
	case FI_CLASS_CNTR:
		return (flags & FI_SEND ? side_bind(ep, &ep->tx, other, flags) : 0) ?:
		       flags & FI_RECV ? side_bind(ep, &ep->rx, other, flags) : 0;
	case FI_CLASS_AV:
		if (ep->av || ((struct av *)other)->domain != ep->domain)
			return -FI_EINVAL;
		ep->av = (struct av *)other;
		ep->av->users++;
		return 0;
	case FI_CLASS_EQ:
		return 0;
	default:
		return -FI_EINVAL;
	}
}

static int endpoint_control(struct fid *fid, int command, void *arg)
{
	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	return ((struct endpoint *)fid)->av ? 0 : -FI_ENOAV;
}

/* What has been sent still goes. Operations that are pending end with no completion. */
static int endpoint_close(struct fid *fid)
{
	struct endpoint *ep = (struct endpoint *)fid;

	LOCKED(ep->domain);
	ep->closing = true;
	amrdma_close(ep->am);
	fab_contacts_destroy(ep);
	for (enum kind kind = 0; kind < KINDS; kind++)
		ops_free(&ep->posted[kind]);
	ops_free(&ep->claimed);
	side_unbind(&ep->tx);
	side_unbind(&ep->rx);
	if (ep->av)
		ep->av->users--;
	TAILQ_REMOVE(&locked->endpoints, ep, node);
	locked->children--;
	free(ep);
	return 0;
}

static ssize_t endpoint_cancel(struct fid *fid, void *context)
{
	return fab_receive_cancel((struct endpoint *)fid, context);
}

static int option_get(struct fid *fid, int level, int name, void *value, size_t *size)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	*(size_t *)value = ((struct endpoint *)fid)->multi_receive_min;
	*size = sizeof(size_t);
	return 0;
}

static int option_set(struct fid *fid, int level, int name, const void *value, size_t size)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	((struct endpoint *)fid)->multi_receive_min = *(const size_t *)value;
	return 0;
}

static int name_get(struct fid *fid, void *name, size_t *size)
{
	size_t room = *size;

	*size = sizeof(struct name);
	if (room < *size)
		return -FI_ETOOSMALL;
	memcpy(name, &((struct endpoint *)fid)->name, *size);
	return 0;
}

/* Its being set is what makes room wake a sleeper. */
static void room_came(struct amrdma_peer *peer, void *ep)
{
}

static int endpoint_start(struct endpoint *ep)
{
	static uint8_t forms[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	char key[AMRDMA_KEY_MAX + 1];
	const struct amrdma_options options = AMRDMA_OPTIONS(amrdma_options,
		.flags = AMRDMA_NONBLOCK, .key = key, .max_peers = PEERS_MAX,
		.deadline_us = DEADLINE_US, .on_peer = fab_contact_event, .on_room = room_came);
	int err;

	if (getrandom(ep->name.key, sizeof(ep->name.key), 0) != sizeof(ep->name.key))
		return -errno;
	fab_name_key(&ep->name, key);
	err = amrdma_open(&options, &ep->am) ?: fab_name_make(&ep->name, ep->am) ?:
	      amrdma_register(ep->am, ID_GREETING, fab_contact_greeted, ep) ?:
	      amrdma_register(ep->am, ID_ASK, fab_send_asked, NULL) ?:
	      amrdma_register(ep->am, ID_PIECE, fab_receive_piece, NULL) ?:
	      amrdma_register(ep->am, ID_CREDIT, fab_send_credited, NULL);
	for (size_t i = 0; i < sizeof(forms) && !err; i++)
		err = amrdma_register(ep->am, ID_MESSAGE + forms[i], fab_receive_message,
				      &forms[i]);
	return err;
}

int fab_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
		      void *context)
{
	static struct fi_ops base = {
		sizeof(base), endpoint_close, endpoint_bind, endpoint_control, NOT_OFFERED,
		NOT_OFFERED, NOT_OFFERED,
	};
	static struct fi_ops_ep ops = {
		sizeof(ops), endpoint_cancel, option_get, option_set, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED, NOT_OFFERED,
	};
	static struct fi_ops_cm names = {
		sizeof(names), NOT_OFFERED, name_get, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
	};
	struct endpoint *ep = calloc(1, sizeof(*ep));
	int err = ep ? endpoint_start(ep) : -FI_ENOMEM;

	LOCKED((struct domain *)domain);
	if (err) {
		FI_WARN(&fab_provider, FI_LOG_EP_CTRL, "%s\n", amrdma_strerror(err));
		amrdma_close(ep ? ep->am : NULL);
		free(ep);
		return err;
	}
	ep->fid = (struct fid_ep) {
		{ FI_CLASS_EP, context, &base }, &ops, &names, &fab_message_ops,
		.tagged = &fab_tagged_ops,
	};
	ep->domain = locked;
	ep->directed = info->caps & FI_DIRECTED_RECV;
	ep->tx.flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep->rx.flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	ep->multi_receive_min = MULTI_RECEIVE_MIN;
	TAILQ_INIT(&ep->busy);
	TAILQ_INIT(&ep->claimed);
	for (enum kind kind = 0; kind < KINDS; kind++) {
		TAILQ_INIT(&ep->posted[kind]);
		TAILQ_INIT(&ep->unmatched[kind]);
	}
	TAILQ_INSERT_TAIL(&locked->endpoints, ep, node);
	locked->children++;
	*result = &ep->fid;
	return 0;
}
