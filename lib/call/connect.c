// SPDX-License-Identifier: MIT
/*
 * Opening a flow to an address. Without AMRDMA_ASYNC, an attempt that fails leaves no peer
 * behind, and reaches no callback: amrdma_connect() itself returns its error.
 */
#include "base/remedy.h"
#include "endpoint.h"

#define ADDRESSES_MAX	16
#define RETRY_MS	20

/* What each try of one amrdma_connect() needs. */
struct connect {
	struct amrdma_cmd_connect cmd;
	struct amrdma_addr addrs[ADDRESSES_MAX];
	int count;
	int from;		/* a retry begins here, past the dead ends */
	bool deaf;		/* some address has led to a node that does not listen */
	const char *source;
	int64_t deadline;
};

int amr_connect_start(struct amrdma_endpoint *ep, const struct amrdma_cmd_connect *cmd,
		      struct amrdma_peer **peer)
{
	int flow = amr_command(&ep->device, AMRDMA_CMD_CONNECT, (uintptr_t)cmd);

	if (flow < 0)
		return flow;
	*peer = amr_peer_create(ep, flow);
	amr_peer_set_kept(*peer, true);
	amr_features_ask_first(*peer);
	return 0;
}

static bool connect_settled(const void *arg)
{
	const struct amrdma_peer *peer = arg;

	return peer->flow.connected || amr_peer_announced(peer);
}

/* Sets @moved if the flow was sent over a link whose node no longer has the address. */
static int connect_attempt(struct amrdma_endpoint *ep, struct connect *connect, bool *moved,
			   struct amrdma_peer **result)
{
	struct amrdma_peer *peer;
	struct amr_cause cause;
	int err;

	*moved = false;
	err = amr_connect_start(ep, &connect->cmd, &peer);
	if (err)
		return err;
	amr_peer_set_awaited(peer);
	amr_peer_pin(peer);
	err = amr_await(ep, connect_settled, peer, connect->deadline);
	if (amr_forked(ep))
		return -EBADF;
	cause = amr_peer_cause(peer, err ?: peer->flow.connected ? 0 : peer->flow.error,
			       FATE_UNKNOWN);
	*moved = cause.error && peer->flow.cause.kind == AMRDMA_CAUSE_MOVED;
	connect->deaf |= cause.error == -EHOSTUNREACH && amr_cause_is_deafness(&peer->flow.cause);
	if (cause.error)
		amrdma_disconnect(peer);
	else
		*result = peer;
	amr_peer_unpin(peer);
	return amr_cause_set(&cause);
}

/* The pause between retries runs handlers, and only its deadline ends it. */
static bool pause_over(const void *arg)
{
	return false;
}

static int connect_aim(struct connect *connect)
{
	connect->cmd.addr = connect->addrs[connect->from];
	if (!connect->source)
		return 0;
	return amr_resolve_source(connect->source, &connect->cmd.addr, &connect->cmd.source);
}

/* Not every address may be an RDMA device's, or be of the source's family. */
static int connect_try_each(struct amrdma_endpoint *ep, struct connect *connect,
			    struct amrdma_peer **peer)
{
	struct amr_cause first = {};

	for (; connect->from < connect->count; connect->from++) {
		int err = connect_aim(connect);
		bool moved = false;

		err = err ?: connect_attempt(ep, connect, &moved, peer);
		/* The module has dropped that route by now. */
		if (moved)
			err = connect_attempt(ep, connect, &moved, peer);
		if (err != -EHOSTUNREACH && err != -ENODEV && err != -ENETUNREACH &&
		    err != -EADDRNOTAVAIL)
			return err;
		if (!first.error || first.error == -EADDRNOTAVAIL)
			first = amr_cause_of(err);
	}
	return amr_cause_set(&first);
}

static int connect_retry(struct amrdma_endpoint *ep, struct connect *connect,
			 struct amrdma_peer **peer)
{
	struct amr_cause refusal = {};

	for (;;) {
		int64_t next = amr_deadline(RETRY_MS);
		int err = connect_try_each(ep, connect, peer);

		/* The deadline may fall within a retry, but the refusal is still the cause. */
		if (err == -ETIMEDOUT && refusal.error)
			return amr_cause_set(&refusal);
		/* A container listens only while it has an endpoint. */
		if (connect->deaf && connect->from == connect->count)
			connect->from = 0;
		else if (err != -ECONNREFUSED)
			return err;
		connect->deaf = false;
		if (next >= connect->deadline)
			return err;
		refusal = amr_cause_of(err);
		err = amr_await(ep, pause_over, NULL, next);
		if (err != -ETIMEDOUT)
			return err;
	}
}

static int connect_read_options(struct amrdma_connect_options *options,
				const struct amrdma_connect_options *user, uint8_t *key)
{
	int err = amr_copy_options(options, sizeof(*options), user, END_OF(options, options->key));

	if (err)
		return err;
	err = amr_copy_key(key, options->key);
	if (err)
		return err;
	if (options->flags && options->flags != AMRDMA_ASYNC && options->flags != AMRDMA_RETRY)
		return -EOPNOTSUPP;
	return 0;
}

int amrdma_connect(struct amrdma_endpoint *ep, const char *address,
		   const struct amrdma_connect_options *user_options, struct amrdma_peer **peer)
{
	AMR_GUARD(ep);
	struct connect connect = { .cmd.size = sizeof(connect.cmd) };
	struct amrdma_connect_options options;
	int err;

	if (!address || !peer)
		return -EINVAL;
	*peer = NULL;
	amr_cause_clear();
	err = amr_check_endpoint(ep) ?:
	      connect_read_options(&options, user_options, connect.cmd.key);
	if (err)
		return err;
	if (ep->in_handler && options.flags != AMRDMA_ASYNC)
		return -EDEADLK;
	connect.count = amr_resolve(address, connect.addrs, ADDRESSES_MAX);
	if (connect.count < 0)
		return connect.count;
	connect.source = options.source;
	connect.deadline = amr_deadline(options.timeout_ms ?: -1);

	if (options.flags == AMRDMA_ASYNC)
		return connect_aim(&connect) ?: amr_connect_start(ep, &connect.cmd, peer);
	if (options.flags == AMRDMA_RETRY)
		return connect_retry(ep, &connect, peer);
	return connect_try_each(ep, &connect, peer);
}
