// SPDX-License-Identifier: MIT
/*
 * Broadcast along a tree rooted at the caller. Each hop is a request, whose reply comes when the
 * handler there and the whole subtree have finished.
 *
 * A relay runs in a handler, so it can neither wait nor be refused. The limits are therefore kept
 * at the root, on the broadcasts that it has begun and that have not finished.
 */
#include "coll/coll.h"

#define BROADCASTS_MAX		64
#define BROADCAST_BYTES_MAX	(16U << 20)

/* The flags of a header. */
enum {
	HOP_PER_PROCESS = 1 << 0,
	HOP_LAST = 1 << 1,	/* the root's copy to itself */
	HOP_LISTED = 1 << 2,	/* the subtree's other ranks and their count follow the payload */
};

/* The payload follows. */
struct broadcast_header {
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

/* A hop that cannot be sent fails @subtree, as one that fails later does. */
static void hop_send(struct member *member, int rank, const struct broadcast_header *header,
		     size_t size, struct amrdma_completion *subtree, unsigned int flags,
		     struct hops *hops)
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

	amr_events_reap(member->ep);
	err = amr_member_peer(member, rank, &peer);
	if (!err)
		err = amrdma_peer_error(peer);
	if (!err)
		err = amr_send_call(peer, &item, &options);
	if (err) {
		amr_completion_hold(subtree);
		amr_completion_release(subtree, err);
		return;
	}
	hops->peers[hops->count] = peer;
	hops->calls[hops->count++] = peer->batch.calls + peer->queue.calls;
}

static void broadcast_pass_on(struct member *member, const struct broadcast_header *header,
			      size_t size, struct amrdma_completion *subtree, unsigned int flags,
			      struct hops *hops)
{
	const struct roster *roster = member->roster;
	int step = le16toh(header->flags) & HOP_PER_PROCESS ? roster->endpoints : 1;
	int root = (int)le32toh(header->root);

	for (int i = 0; i < FAN_OUT; i++) {
		int child = broadcast_child(member->index, i, root, step, roster_size(roster));

		if (child >= 0)
			hop_send(member, child, header, size, subtree, flags, hops);
	}
}

/*
 * The same for a team, of which a relay need know nothing. Each child is the first of a quarter of
 * the ranks, and gets the rest of those. @copy has the header and @size bytes in all, and then
 * room.
 */
static void listed_pass_on(struct member *member, struct broadcast_header *copy, size_t size,
			   const struct audience *others, struct amrdma_completion *subtree,
			   unsigned int flags, struct hops *hops)
{
	for (size_t i = 0; i < FAN_OUT; i++) {
		size_t first = others->count * i / FAN_OUT, end = others->count * (i + 1) / FAN_OUT;
		const char *ranks = (const char *)others->ranks + first * sizeof(__le32);
		__le32 child, count = htole32(end - first - 1);
		size_t list = (end - first - 1) * sizeof(__le32);

		if (first == end)
			continue;
		memcpy(&child, ranks, sizeof(child));
		memcpy(mempcpy((char *)copy + size, ranks + sizeof(child), list), &count,
		       sizeof(count));
		hop_send(member, (int)le32toh(child), copy, size + list + sizeof(count), subtree,
			 flags, hops);
	}
}

/* Takes the list off the end of a hop. Returns false if it is not one of the job's ranks. */
static bool audience_read(struct audience *others, const struct member *member, const char *data,
			  size_t *size)
{
	__le32 word;

	if (*size < sizeof(struct broadcast_header) + sizeof(word))
		return false;
	*size -= sizeof(word);
	memcpy(&word, data + *size, sizeof(word));
	others->count = le32toh(word);
	if (others->count > (*size - sizeof(struct broadcast_header)) / sizeof(word))
		return false;
	*size -= others->count * sizeof(word);
	others->ranks = data + *size;
	for (size_t i = 0; i < others->count; i++) {
		memcpy(&word, data + *size + i * sizeof(word), sizeof(word));
		if (le32toh(word) >= (uint32_t)roster_size(member->roster))
			return false;
	}
	return true;
}

static void listed_relay(struct member *member, const struct broadcast_header *header, size_t size,
			 const struct audience *others, struct amrdma_completion *subtree,
			 struct hops *hops)
{
	void *copy = malloc(size + others->count * sizeof(__le32));

	if (copy) {
		listed_pass_on(member, memcpy(copy, header, size), size, others, subtree, 0, hops);
	} else {
		amr_completion_hold(subtree);
		amr_completion_release(subtree, -ENOMEM);
	}
	free(copy);
}

static void broadcast_relayed(struct amrdma_completion *subtree, int error, void *call)
{
	const struct amr_cause cause = amr_cause_of(error);

	amrdma_completion_destroy(subtree);
	amr_reply_with_cause(call, &cause);
}

/* The handler of a hop. The children's copies are made first, and need not await its end. */
void amr_broadcast_relay(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct amrdma_endpoint *ep = call->peer->ep;
	struct amrdma_call local = { .peer = call->peer };
	const struct broadcast_header *header = data;
	struct amrdma_completion *subtree;
	struct audience others = {};
	struct amrdma_call *later;
	struct hops hops = {};

	if (size < sizeof(*header) ||
	    le32toh(header->root) >= (uint32_t)roster_size(ep->roster.member->roster) ||
	    le16toh(header->id) > AMRDMA_ID_MAX || amrdma_rank(ep) < 0 ||
	    (le16toh(header->flags) & HOP_LISTED &&
	     !audience_read(&others, ep->roster.member, data, &size))) {
		amr_peer_reject(call->peer, -EPROTO);
		return;
	}
	if (amrdma_defer(call, &later))
		return;
	if (amrdma_completion_create(&subtree)) {
		amr_reply_with_cause(later, &(struct amr_cause) { .error = -ENOMEM });
		return;
	}
	if (others.count)
		listed_relay(ep->roster.member, header, size, &others, subtree, &hops);
	else if (!(le16toh(header->flags) & (HOP_LAST | HOP_LISTED)))
		broadcast_pass_on(ep->roster.member, header, size, subtree, 0, &hops);

	/* The user's handler sees the root as its caller, and its reply counts in the subtree. */
	local.completion = subtree;
	local.origin = (int)le32toh(header->root) + 1;
	amr_completion_hold(subtree);
	amrdma_completion_notify(subtree, ep, broadcast_relayed, later);
	amr_run_call(ep, &local, le16toh(header->id), header + 1, size - sizeof(*header));
}

static void broadcast_finished(struct amrdma_completion *tree, int error, void *arg)
{
	struct broadcast broadcast = *(struct broadcast *)arg;
	struct member *member = broadcast.member;
	struct broadcasts *begun = &coll_of(member)->broadcasts;
	struct amrdma_error report = {
		.peer = member->peers[member->index],
		.error = error,
		.id = broadcast.id,
		.unknown = 1,
	};
	struct amr_cause cause = amr_cause_of(error);

	/* The reply came through a child, and may be that of any rank below it. */
	cause.rank = 0;
	cause.handler = amr_cause_handler(broadcast.id);
	amrdma_completion_destroy(tree);
	free(arg);
	begun->count--;
	begun->bytes -= broadcast.size;
	if (report.peer->room.wanted & ROOM_BROADCAST) {
		amr_room_announce(report.peer, ROOM_BROADCAST);
		amr_wake(member->mailbox);
	}
	if (broadcast.completion)
		amr_completion_release_with(broadcast.completion, &cause);
	else if (error)
		amr_outcome_report(&report, &cause);
}

static bool broadcast_has_room(const void *arg)
{
	const struct member *member = arg;
	const struct broadcasts *begun = &coll_of(member)->broadcasts;

	/* A loss ends the wait too, and the caller then finds the error. */
	if (amr_job_error(member->ep) || amr_send_is_elastic(member->ep))
		return true;
	return begun->count < BROADCASTS_MAX && begun->bytes < BROADCAST_BYTES_MAX;
}

static bool hops_are_in_slots(const void *arg)
{
	const struct hops *hops = arg;

	for (int i = 0; i < hops->count; i++) {
		if (hops->peers[i]->batch.calls < hops->calls[i] && !hops->peers[i]->flow.error)
			return false;
	}
	return true;
}

static int broadcast_begin(struct member *member, const struct audience *others, unsigned int id,
			   const void *data, size_t size, const struct amrdma_call_options *options,
			   struct hops *hops)
{
	size_t list = others ? others->count * sizeof(__le32) : 0;
	struct broadcast *broadcast = malloc(sizeof(*broadcast));
	struct broadcast_header *header = malloc(sizeof(*header) + size + list);
	struct amrdma_completion *tree;
	struct amrdma_peer *self;
	int err;

	err = broadcast && header ? amr_member_peer(member, member->index, &self) : -ENOMEM;
	if (!err)
		err = amrdma_completion_create(&tree);
	if (err) {
		free(broadcast);
		free(header);
		return err;
	}
	*broadcast = (struct broadcast) { member, options->completion, size, id };
	coll_of(member)->broadcasts.count++;
	coll_of(member)->broadcasts.bytes += size;
	if (options->completion)
		amr_completion_hold(options->completion);

	header->root = htole32(member->index);
	header->id = htole16(id);
	header->flags = htole16(options->flags & AMRDMA_PER_PROCESS ? HOP_PER_PROCESS : 0);
	if (size)
		memcpy(header + 1, data, size);
	if (others) {
		header->flags = htole16(HOP_LISTED);
		listed_pass_on(member, header, sizeof(*header) + size, others, tree, options->flags,
			       hops);
	} else {
		broadcast_pass_on(member, header, sizeof(*header) + size, tree, options->flags,
				  hops);
	}
	/* The root calls itself, so that its handler too runs in a pass and is never nested. */
	header->flags = htole16(HOP_LAST);
	hop_send(member, member->index, header, sizeof(*header) + size, tree, options->flags, hops);
	free(header);
	return amrdma_completion_notify(tree, member->ep, broadcast_finished, broadcast);
}

/* To this rank and @others, or with NULL to the whole job. */
int amr_broadcast(struct amrdma_endpoint *ep, const struct audience *others, unsigned int id,
		  const void *data, size_t size, const struct amrdma_call_options *user_options)
{
	AMR_GUARD(ep);
	struct amrdma_call_options options;
	struct hops hops = {};
	int64_t deadline;
	bool may_wait;
	int err;

	err = amr_check_rank(ep);
	if (err)
		return err;
	err = amr_copy_options(&options, sizeof(options), user_options,
			       END_OF(&options, options.arg));
	if (err)
		return err;
	if (options.flags &
	    ~(AMRDMA_NONBLOCK | AMRDMA_UNBATCHED | (others ? 0 : AMRDMA_PER_PROCESS)))
		return -EOPNOTSUPP;
	if (id > AMRDMA_ID_MAX || (!data && size) || options.result || options.result_length ||
	    options.on_result)
		return -EINVAL;
	if (size > AMRDMA_PAYLOAD_MAX - (others ? others->count * sizeof(__le32) : 0))
		return -EMSGSIZE;

	may_wait = amr_send_may_wait(ep, options.flags | ep->options.flags);
	/* The room callback names a peer, and for broadcasts that is this rank itself. */
	if (!may_wait && !broadcast_has_room(ep->roster.member))
		return amr_room_refuse(ep->roster.member->peers[ep->roster.member->index],
				       ROOM_BROADCAST, 0);
	deadline = amr_deadline(options.timeout_ms ?: -1);
	err = amr_await(ep, broadcast_has_room, ep->roster.member, deadline);
	if (!err)
		err = amr_job_error(ep);
	if (!err)
		err = broadcast_begin(ep->roster.member, others, id, data, size, &options, &hops);
	/* It has been accepted either way, but from slots it leaves without further help. */
	if (!err && may_wait)
		amr_await(ep, hops_are_in_slots, &hops, deadline);
	return err;
}

int amrdma_broadcast(struct amrdma_endpoint *ep, unsigned int id, const void *data, size_t size,
		     const struct amrdma_call_options *options)
{
	return amr_broadcast(ep, NULL, id, data, size, options);
}
