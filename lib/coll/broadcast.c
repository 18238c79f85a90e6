// SPDX-License-Identifier: MIT
/*
 * Broadcast along a tree rooted at the caller. Each hop is a request, answered
 * when the handler there and the whole subtree have finished.
 */
#include "job/job.h"

#define BROADCASTS_MAX		64
#define BROADCAST_BYTES_MAX	(16U << 20)

enum {
	ONE_PER_PROCESS = 1 << 0,
	LAST_HOP = 1 << 1,	/* the root's copy to itself */
};

struct header {
	__le32 root;
	__le16 id;
	__le16 flags;
};

/* One that this endpoint began. */
struct broadcast {
	struct member *member;
	struct amrdma_completion *completion;
	size_t size;
	unsigned int id;
};

/* The peers that a copy went to, and their counts of calls once it is in slots. */
struct hops {
	struct amrdma_peer *peers[FAN_OUT + 1];
	uint64_t calls[FAN_OUT + 1];
	int count;
};

static void hop(struct member *member, int rank, const struct header *header, size_t size,
		struct amrdma_completion *subtree, unsigned int flags, struct hops *hops)
{
	const struct amrdma_call_options options = {
		.flags = CALL_FORCED | (flags & AMRDMA_UNBATCHED),
		.completion = subtree,
	};
	struct item item = {
		.data = (const char *)header,
		.type = record_type(KIND_CALL, ID_BROADCAST),
		.size = size,
	};
	struct amrdma_peer *peer;
	int err;

	amr_reap(member->ep);
	err = amr_member_peer(member, rank, &peer) ?: amrdma_peer_error(peer) ?:
	      amr_send_call(peer, &item, &options);
	if (err) {
		amr_completion_hold(subtree);
		amr_completion_release(subtree, err);
		return;
	}
	hops->peers[hops->count] = peer;
	hops->calls[hops->count++] = peer->calls + peer->queued_calls;
}

static void pass_on(struct member *member, const struct header *header, size_t size,
		    struct amrdma_completion *subtree, unsigned int flags, struct hops *hops)
{
	const struct amrdma_job *job = member->job;
	int step = le16toh(header->flags) & ONE_PER_PROCESS ? job->endpoints : 1;
	int root = (int)le32toh(header->root), ranks = job_size(job);
	int place = (member->index - root + ranks) % ranks / step;

	for (int i = 0; i < FAN_OUT; i++) {
		int child = tree_child(place, i, ranks / step);

		if (child >= 0)
			hop(member, (root + child * step) % ranks, header, size, subtree, flags,
			    hops);
	}
}

static void relayed(struct amrdma_completion *subtree, int error, void *call)
{
	amrdma_completion_destroy(subtree);
	if (error)
		amrdma_reply_error(call, error);
	else
		amrdma_reply(call, NULL, 0);
}

void amr_broadcast_relay(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct amrdma_endpoint *ep = call->peer->ep;
	struct amrdma_call local = { .peer = call->peer };
	const struct header *header = data;
	struct amrdma_completion *subtree;
	struct amrdma_call *later;
	struct hops hops = {};

	if (size < sizeof(*header) ||
	    le32toh(header->root) >= (uint32_t)job_size(ep->member->job) ||
	    le16toh(header->id) > AMRDMA_ID_MAX || amrdma_rank(ep) < 0) {
		amr_peer_reject(call->peer, -EPROTO);
		return;
	}
	if (amrdma_defer(call, &later))
		return;
	if (amrdma_completion_create(&subtree)) {
		amrdma_reply_error(later, -ENOMEM);
		return;
	}
	if (!(le16toh(header->flags) & LAST_HOP))
		pass_on(ep->member, header, size, subtree, 0, &hops);

	local.completion = subtree;
	local.origin = (int)le32toh(header->root) + 1;
	amr_completion_hold(subtree);
	amrdma_completion_notify(subtree, ep, relayed, later);
	amr_run_call(ep, &local, le16toh(header->id), header + 1, size - sizeof(*header));
}

static void finished(struct amrdma_completion *tree, int error, void *arg)
{
	struct broadcast broadcast = *(struct broadcast *)arg;
	struct member *member = broadcast.member;
	struct amrdma_error report = {
		.peer = member->peers[member->index],
		.error = error,
		.id = broadcast.id,
		.unknown = 1,
	};

	amrdma_completion_destroy(tree);
	free(arg);
	member->broadcasts--;
	member->broadcast_bytes -= broadcast.size;
	if (member->broadcast_refused) {
		member->broadcast_refused = false;
		report.peer->room_due = true;
		amr_peer_has_news(report.peer);
		amr_wake(member->shared);
	}
	if (broadcast.completion)
		amr_completion_release(broadcast.completion, error);
	else if (error)
		amr_report(&report);
}

static bool has_room(const void *arg)
{
	const struct member *member = arg;

	return (member->broadcasts < BROADCASTS_MAX &&
		member->broadcast_bytes < BROADCAST_BYTES_MAX) ||
	       member->loss_seen;
}

static bool in_slots(const void *arg)
{
	const struct hops *hops = arg;

	for (int i = 0; i < hops->count; i++) {
		if (hops->peers[i]->calls < hops->calls[i] && !hops->peers[i]->error)
			return false;
	}
	return true;
}

static int begin(struct member *member, unsigned int id, const void *data, size_t size,
		 const struct amrdma_call_options *options, struct hops *hops)
{
	struct broadcast *broadcast = malloc(sizeof(*broadcast));
	struct header *header = malloc(sizeof(*header) + size);
	struct amrdma_completion *tree;
	struct amrdma_peer *self;
	int err;

	err = broadcast && header ? amr_member_peer(member, member->index, &self) : -ENOMEM;
	err = err ?: amrdma_completion_create(&tree);
	if (err) {
		free(broadcast);
		free(header);
		return err;
	}
	*broadcast = (struct broadcast) { member, options->completion, size, id };
	member->broadcasts++;
	member->broadcast_bytes += size;
	if (options->completion)
		amr_completion_hold(options->completion);

	header->root = htole32(member->index);
	header->id = htole16(id);
	header->flags = htole16(options->flags & AMRDMA_PER_PROCESS ? ONE_PER_PROCESS : 0);
	if (size)
		memcpy(header + 1, data, size);
	pass_on(member, header, sizeof(*header) + size, tree, options->flags, hops);
	header->flags |= htole16(LAST_HOP);
	hop(member, member->index, header, sizeof(*header) + size, tree, options->flags, hops);
	free(header);
	return amrdma_completion_notify(tree, member->ep, finished, broadcast);
}

int amrdma_broadcast(struct amrdma_endpoint *ep, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *user_options)
{
	struct amrdma_call_options options;
	struct hops hops = {};
	int64_t deadline;
	bool may_wait;
	int err;

	err = amr_check_rank(ep) ?:
	      amr_copy_options(&options, sizeof(options), user_options,
			       END_OF(&options, options.arg));
	if (err)
		return err;
	if (options.flags & ~(AMRDMA_NONBLOCK | AMRDMA_UNBATCHED | AMRDMA_PER_PROCESS))
		return -EOPNOTSUPP;
	if (id > AMRDMA_ID_MAX || (!data && size) || options.result || options.result_length ||
	    options.on_result)
		return -EINVAL;
	if (size > AMRDMA_PAYLOAD_MAX)
		return -EMSGSIZE;

	may_wait = !ep->in_handler && !((options.flags | ep->options.flags) & AMRDMA_NONBLOCK);
	if (!may_wait && !has_room(ep->member)) {
		ep->member->broadcast_refused = true;
		return ep->in_handler ? -ENOBUFS : -EAGAIN;
	}
	deadline = amr_deadline(options.timeout_ms ?: -1);
	err = amr_await(ep, has_room, ep->member, deadline) ?: amr_member_error(ep) ?:
	      begin(ep->member, id, data, size, &options, &hops);
	/* It has been accepted either way, but from slots it leaves without further help. */
	if (!err && may_wait)
		amr_await(ep, in_slots, &hops, deadline);
	return err;
}
