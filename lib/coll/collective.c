// SPDX-License-Identifier: MIT
/*
 * The all-reduce under every collective. A barrier is one of no values.
 *
 * A rank sends UP to its parent once it has its own values and those of all its children. Rank 0
 * then has the result, and DOWN carries it back along the same tree. So a collective ends on no
 * rank before every rank has started it, and all ranks get the same bits.
 *
 * Ranks that disagree on the type, the operation or the count still go through both steps. The
 * mismatch travels in place of a result, so that all of them fail and none is left waiting.
 */
#include "coll/coll.h"

struct collective_message {
	__le32 sequence;
	uint8_t stream;
	uint8_t type;
	uint8_t op;
	uint8_t mismatch;
	uint64_t values[];
};

struct part {
	struct collective_message *message;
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

static struct collectives *collectives_of(struct member *member)
{
	return &coll_of(member)->collectives;
}

void amr_collectives_init(struct member *member)
{
	list_init(&collectives_of(member)->open);
}

static struct collective *collective_find(struct member *member, enum collective_stream stream,
					  uint32_t sequence)
{
	struct list *open = &collectives_of(member)->open;

	for (struct list *node = open->next; node != open; node = node->next) {
		struct collective *collective = list_owner(node, struct collective, node);

		if (collective->stream == stream && collective->sequence == sequence)
			return collective;
	}
	return NULL;
}

/* Finds it, or makes it. Returns NULL if there is no memory. */
static struct collective *collective_get(struct member *member, enum collective_stream stream,
					 uint32_t sequence)
{
	struct collective *collective = collective_find(member, stream, sequence);

	if (collective)
		return collective;
	collective = calloc(1, sizeof(*collective));
	if (!collective)
		return NULL;
	collective->stream = stream;
	collective->sequence = sequence;
	list_init(&collective->node);
	list_append(&collectives_of(member)->open, &collective->node);
	return collective;
}

static void collective_finish(struct member *member, struct collective *collective, int error)
{
	struct contribution own = collective->own;

	list_remove(&collective->node);
	for (int i = 0; i <= FAN_OUT; i++)
		free(collective->parts[i].message);
	free(collective);
	/* amrdma_wait() returns for this, since the program may be waiting for the result. */
	member->ep->notified = true;
	if (own.done)
		own.done(member, error, own.arg);
}

static void collective_pass_down(struct member *member, struct collective *collective,
				 const struct collective_message *result, size_t size)
{
	const struct contribution *own = &collective->own;
	bool agreed = !result->mismatch && size == collective->parts[0].size;

	for (int i = 0; i < FAN_OUT; i++) {
		int child = tree_child(member->index, i, roster_size(member->roster));

		if (child >= 0)
			amr_member_send(member, child, ID_DOWN, result, size);
	}
	for (size_t i = 0; agreed && own->done && i < own->count; i++) {
		uint64_t value = le64toh(result->values[i]);

		memcpy((char *)own->values + i * sizeof(value), &value, sizeof(value));
	}
	collective_finish(member, collective, agreed ? 0 : -EBADE);
}

/* Goes on if all parts have come. Their fixed order makes sums of doubles repeatable. */
static void collective_advance(struct member *member, struct collective *collective)
{
	struct part *own = &collective->parts[0];
	struct collective_message *sum = own->message;
	int children;

	for (children = 0; children < FAN_OUT; children++) {
		if (tree_child(member->index, children, roster_size(member->roster)) < 0)
			break;
		if (!collective->parts[1 + children].message)
			return;
	}
	if (!sum)
		return;

	for (int i = 1; i <= children; i++) {
		const struct collective_message *other = collective->parts[i].message;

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
		collective_pass_down(member, collective, sum, own->size);
}

/* After success, @contribution's done() is called once, perhaps before this returns. */
int amr_collective_start(struct member *member, const struct contribution *contribution)
{
	size_t size = sizeof(struct collective_message) + contribution->count * sizeof(uint64_t);
	uint32_t *sequence = &collectives_of(member)->next_sequence[contribution->stream];
	struct collective_message *message = malloc(size);
	struct collective *collective;

	if (!message)
		return -ENOMEM;
	collective = collective_get(member, contribution->stream, *sequence);
	if (!collective) {
		free(message);
		return -ENOMEM;
	}
	*message = (struct collective_message) {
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
	collective_advance(member, collective);
	return 0;
}

/* Returns a bit for each child whose UP this member still lacks. */
unsigned int amr_collective_missing(struct member *member, enum collective_stream stream,
				    uint32_t sequence)
{
	const struct collective *collective = collective_find(member, stream, sequence);
	unsigned int missing = 0;

	if (!collective && collective_started(member, stream, sequence))
		return 0;
	for (int i = 0;
	     i < FAN_OUT && tree_child(member->index, i, roster_size(member->roster)) >= 0;
	     i++)
		missing |= !(collective && collective->parts[1 + i].message) << i;
	return missing;
}

/* The collective goes on, but ends in other memory. Without @new_arg, nobody hears of its end. */
void amr_collective_redirect(struct member *member, const void *arg, void *values, void *new_arg)
{
	struct list *open = &collectives_of(member)->open;

	for (struct list *node = open->next; node != open; node = node->next) {
		struct collective *collective = list_owner(node, struct collective, node);

		if (collective->own.arg != arg)
			continue;
		collective->own.values = values;
		collective->own.arg = new_arg;
		if (!new_arg)
			collective->own.done = NULL;
	}
}

void amr_collectives_fail(struct member *member, int error)
{
	struct list *open = &collectives_of(member)->open, *node = open->next;

	while (node != open) {
		struct collective *collective = list_owner(node, struct collective, node);

		node = node->next;
		collective_finish(member, collective, error);
	}
}

/* Before the endpoint closes. Closing runs passes, in which a child's UP must allocate nothing. */
void amr_collectives_close(struct member *member)
{
	amr_collectives_fail(member, -ECANCELED);
	collectives_of(member)->closed = true;
}

static bool message_is_valid(const struct collective_message *message, size_t size)
{
	return size >= sizeof(*message) && !(size % 8) && message->stream < STREAMS;
}

/* The handler of UP. A child may be ahead of this rank, so its values are kept. */
void amr_collective_up(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct member *member = amr_member_called(call);
	int place = amrdma_caller_rank(call) - member->index * FAN_OUT;
	const struct collective_message *message = data;
	struct collective *collective;
	struct part *part;

	if (amr_job_error(member->ep) || collectives_of(member)->closed)
		return;
	if (!message_is_valid(message, size) || place < 1 || place > FAN_OUT) {
		amr_peer_reject(call->peer, -EPROTO);
		return;
	}
	collective = collective_get(member, message->stream, le32toh(message->sequence));
	if (!collective) {
		amr_peer_reject(call->peer, -ENOMEM);
		return;
	}
	part = &collective->parts[place];
	if (part->message) {
		amr_peer_reject(call->peer, -EPROTO);
		return;
	}
	*part = (struct part) { malloc(size), size };
	if (!part->message) {
		amr_peer_reject(call->peer, -ENOMEM);
		return;
	}
	memcpy(part->message, message, size);
	collective_advance(member, collective);
}

/* The handler of DOWN, which can only follow this rank's UP. */
void amr_collective_down(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct member *member = amr_member_called(call);
	const struct collective_message *message = data;
	struct collective *collective = NULL;

	if (amr_job_error(member->ep) || collectives_of(member)->closed)
		return;
	if (message_is_valid(message, size))
		collective = collective_find(member, message->stream, le32toh(message->sequence));
	if (collective && collective->sent_up)
		collective_pass_down(member, collective, message, size);
	else
		amr_peer_reject(call->peer, -EPROTO);
}
