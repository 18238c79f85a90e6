// SPDX-License-Identifier: MIT
/*
 * Opening a flow to an address. Without AMRDMA_ASYNC, an attempt that fails leaves no peer
 * behind, and reaches no callback: amrdma_connect() itself returns its error.
 */
#include "endpoint.h"

#define ADDRESSES_MAX	16
#define RETRY_MS	20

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

static int connect_attempt(struct amrdma_endpoint *ep, const struct amrdma_cmd_connect *cmd,
			   int64_t deadline, struct amrdma_peer **result)
{
	struct amrdma_peer *peer;
	int err = amr_connect_start(ep, cmd, &peer);

	if (err)
		return err;
	amr_peer_set_awaited(peer);
	amr_peer_pin(peer);
	err = amr_await(ep, connect_settled, peer, deadline);
	if (amr_forked(ep))
		return -EBADF;
	if (!err && peer->flow.connected) {
		*result = peer;
	} else {
		err = err ?: peer->flow.error;
		amrdma_disconnect(peer);
	}
	amr_peer_unpin(peer);
	return err;
}

/* The pause between retries runs handlers, and only its deadline ends it. */
static bool pause_over(const void *arg)
{
	return false;
}

/* Not every address may be an RDMA device's. A retry begins at @from, past the dead ends. */
static int connect_try_each(struct amrdma_endpoint *ep, struct amrdma_cmd_connect *cmd,
			    const struct amrdma_addr *addrs, int *from, int count, int64_t deadline,
			    struct amrdma_peer **peer)
{
	int first = 0;

	for (; *from < count; ++*from) {
		int err;

		cmd->addr = addrs[*from];
		err = connect_attempt(ep, cmd, deadline, peer);
		if (err != -EHOSTUNREACH && err != -ENODEV && err != -ENETUNREACH)
			return err;
		first = first ?: err;
	}
	return first;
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
	struct amrdma_cmd_connect cmd = { .size = sizeof(cmd) };
	struct amrdma_addr addrs[ADDRESSES_MAX];
	struct amrdma_connect_options options;
	int64_t deadline;
	int from = 0, count, err;

	if (!address || !peer)
		return -EINVAL;
	*peer = NULL;
	err = amr_check_endpoint(ep) ?: connect_read_options(&options, user_options, cmd.key);
	if (err)
		return err;
	if (ep->in_handler && options.flags != AMRDMA_ASYNC)
		return -EDEADLK;
	count = amr_resolve(address, addrs, ADDRESSES_MAX);
	if (count < 0)
		return count;
	if (options.flags == AMRDMA_ASYNC) {
		cmd.addr = addrs[0];
		return amr_connect_start(ep, &cmd, peer);
	}

	deadline = amr_deadline(options.timeout_ms ?: -1);
	for (bool refused = false;; refused = true) {
		int64_t next = amr_deadline(RETRY_MS);

		err = connect_try_each(ep, &cmd, addrs, &from, count, deadline, peer);
		/* The deadline may fall within a retry, but the refusal is still the cause. */
		if (err == -ETIMEDOUT && refused)
			return -ECONNREFUSED;
		if (err != -ECONNREFUSED || options.flags != AMRDMA_RETRY || next >= deadline)
			return err;
		err = amr_await(ep, pause_over, NULL, next);
		if (err != -ETIMEDOUT)
			return err;
	}
}
