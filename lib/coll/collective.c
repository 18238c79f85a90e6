// SPDX-License-Identifier: MIT
/*
 * The all-reduce under every collective: values go up the tree of ranks to rank
 * 0, and the result comes down. A barrier is one of no values.
 */
#include "job/job.h"

struct message {
	__le32 sequence;
	uint8_t stream;
	uint8_t type;
	uint8_t op;
	uint8_t mismatch;
	uint64_t values[];
};

struct part {
	struct message *message;
	size_t size;
};

/* Made when this rank starts it or a child reports, whichever is first. */
struct collective {
	struct list node;
	enum collective_stream stream;
	uint32_t sequence;
	struct contribution own;
	/* This rank's, then its children's: combined in that order, whenever they come. */
	struct part parts[1 + FAN_OUT];
	bool sent_up;
};

static struct collective *find(struct member *member, enum collective_stream stream, uint32_t sequence)
{
	struct list *node;

	for (node = member->collectives.next; node != &member->collectives; node = node->next) {
		struct collective *collective = list_owner(node, struct collective, node);

		if (collective->stream == stream && collective->sequence == sequence)
			return collective;
	}
	return NULL;
}

static struct collective *find_or_make(struct member *member, enum collective_stream stream, uint32_t sequence)
{
	struct collective *collective = find(member, stream, sequence);

	if (collective)
		return collective;
	collective = calloc(1, sizeof(*collective));
	if (!collective)
		return NULL;
	collective->stream = stream;
	collective->sequence = sequence;
	list_init(&collective->node);
	list_append(&member->collectives, &collective->node);
	return collective;
}

static void finish(struct member *member, struct collective *collective, int error)
{
	struct contribution own = collective->own;

	list_remove(&collective->node);
	for (int i = 0; i <= FAN_OUT; i++)
		free(collective->parts[i].message);
	free(collective);
	member->ep->had_news = true;
	if (own.done)
		own.done(member, error, own.arg);
}

static void pass_down(struct member *member, struct collective *collective,
		      const struct message *result, size_t size)
{
	const struct contribution *own = &collective->own;
	bool agreed = !result->mismatch && size == collective->parts[0].size;

	for (int i = 0; i < FAN_OUT; i++) {
		int child = tree_child(member->index, i, job_size(member->job));

		if (child >= 0)
			amr_member_send(member, child, ID_DOWN, result, size);
	}
	for (size_t i = 0; agreed && own->done && i < own->count; i++) {
		uint64_t value = le64toh(result->values[i]);

		memcpy((char *)own->values + i * sizeof(value), &value, sizeof(value));
	}
	finish(member, collective, agreed ? 0 : -EBADE);
}

static void advance(struct member *member, struct collective *collective)
{
	struct part *own = &collective->parts[0];
	struct message *sum = own->message;
	int children;

	for (children = 0; children < FAN_OUT; children++) {
		if (tree_child(member->index, children, job_size(member->job)) < 0)
			break;
		if (!collective->parts[1 + children].message)
			return;
	}
	if (!sum)
		return;

	for (int i = 1; i <= children; i++) {
		const struct message *other = collective->parts[i].message;

		if (other->mismatch || other->type != sum->type || other->op != sum->op ||
		    collective->parts[i].size != own->size)
			sum->mismatch = 1;
		else
			amr_reduce(sum->values, other->values, collective->own.count, sum->type,
				   sum->op);
	}
	collective->sent_up = true;
	if (member->index)
		amr_member_send(member, tree_parent(member->index), ID_UP, sum, own->size);
	else
		pass_down(member, collective, sum, own->size);
}

/* After success, @contribution's done() is called once, perhaps before this returns. */
int amr_collective_start(struct member *member, const struct contribution *contribution)
{
	size_t size = sizeof(struct message) + contribution->count * sizeof(uint64_t);
	uint32_t *sequence = &member->next_sequence[contribution->stream];
	struct message *message = malloc(size);
	struct collective *collective;

	collective = message ? find_or_make(member, contribution->stream, *sequence) : NULL;
	if (!collective) {
		free(message);
		return -ENOMEM;
	}
	*message = (struct message) {
		.sequence = htole32(*sequence),
		.stream = contribution->stream,
		.type = contribution->type,
		.op = contribution->op,
	};
	for (size_t i = 0; i < contribution->count; i++) {
		uint64_t value;

		memcpy(&value, (char *)contribution->values + i * sizeof(value), sizeof(value));
		message->values[i] = htole64(value);
	}
	++*sequence;
	collective->own = *contribution;
	collective->parts[0] = (struct part) { message, size };
	advance(member, collective);
	return 0;
}

/* The collective goes on for the others' sake, but no longer uses the caller's memory. */
void amr_collective_abandon(struct member *member, const void *arg)
{
	struct list *node;

	for (node = member->collectives.next; node != &member->collectives; node = node->next) {
		struct collective *collective = list_owner(node, struct collective, node);

		if (collective->own.arg == arg)
			collective->own.done = NULL;
	}
}

void amr_collectives_fail(struct member *member, int error)
{
	struct list *node = member->collectives.next;

	while (node != &member->collectives) {
		struct collective *collective = list_owner(node, struct collective, node);

		node = node->next;
		finish(member, collective, error);
	}
}

static bool well_formed(const struct message *message, size_t size)
{
	return size >= sizeof(*message) && !(size % 8) && message->stream < STREAMS;
}

void amr_collective_up(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct member *member = amr_member_called(call);
	int place = amrdma_caller_rank(call) - member->index * FAN_OUT;
	const struct message *message = data;
	struct collective *collective;
	struct part *part;

	if (member->loss_seen || member->closing)
		return;
	if (!well_formed(message, size) || place < 1 || place > FAN_OUT) {
		amr_peer_reject(call->peer, -EPROTO);
		return;
	}
	collective = find_or_make(member, message->stream, le32toh(message->sequence));
	part = collective ? &collective->parts[place] : NULL;
	if (part && part->message) {
		amr_peer_reject(call->peer, -EPROTO);
		return;
	}
	if (part)
		*part = (struct part) { malloc(size), size };
	if (!part || !part->message) {
		amr_peer_reject(call->peer, -ENOMEM);
		return;
	}
	memcpy(part->message, message, size);
	advance(member, collective);
}

void amr_collective_down(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct member *member = amr_member_called(call);
	const struct message *message = data;
	struct collective *collective = NULL;

	if (member->loss_seen || member->closing)
		return;
	if (well_formed(message, size))
		collective = find(member, message->stream, le32toh(message->sequence));
	if (collective && collective->sent_up)
		pass_down(member, collective, message, size);
	else
		amr_peer_reject(call->peer, -EPROTO);
}
