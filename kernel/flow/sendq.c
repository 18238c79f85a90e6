// SPDX-License-Identifier: GPL-2.0
/*
 * The sending half of a flow. A slot stays here until the target has accepted all of it, so a
 * batch that the target drops can go again from the slot itself.
 *
 * The process may change a slot at any time. Lengths come only from the commit word, which is
 * read once, checked and kept. The bytes are copied without a check, and the target checks them.
 */
#include <linux/sizes.h>
#include <linux/slab.h>

#include "base/trace.h"
#include "flow/sendq.h"

/* Slots that an aborted queue gives back in one step. One frame can abort a thousand queues. */
#define DRAIN_BUDGET	8
#define PAD_SIZE	(AMRDMA_RUN_HEADER + 8)

static u32 slot_size(const struct amrdma_slot *slot)
{
	return AMRDMA_RUN_END(slot->commit);
}

static u64 slot_end(const struct amrdma_slot *slot)
{
	return slot->base + slot_size(slot);
}

/* The surcharge pays for the slot's own record, and bounds how many there are. */
static u32 copy_charge(const struct amrdma_slot *slot)
{
	return SZ_1K + (slot->data == slot + 1 ? slot_size(slot) : 0);
}

bool amrdma_commit_valid(u64 commit)
{
	u32 start = AMRDMA_RUN_START(commit), end = AMRDMA_RUN_END(commit);

	return !((start | end) % 8) && start < end && end <= AMRDMA_SPAN_MAX;
}

void amrdma_sendq_init(struct amrdma_sendq *q, struct amrdma_rings *rings)
{
	q->rings = rings;
	q->limit = U64_MAX;
	INIT_LIST_HEAD(&q->unacked);
	INIT_LIST_HEAD(&q->unsent);
}

static void sendq_uncharge(struct amrdma_sendq *q, u32 charge)
{
	atomic_sub(charge, &q->rings->copied);
	amrdma_user_uncharge(q->rings->user, AMRDMA_QUOTA_QUEUED, charge);
}

static void slot_return(struct amrdma_sendq *q, struct amrdma_slot *slot)
{
	list_del(&slot->node);
	q->slot_count--;
	if (slot->allocated) {
		q->copy_count--;
		sendq_uncharge(q, copy_charge(slot));
		kfree(slot);
	} else {
		/* Only a slot of which nothing ever left is sure to have had no effect. */
		amrdma_rings_return_slot(q->rings, slot, q->error,
					 q->error && slot->first >= q->ever_sent);
	}
}

/* Moves slots along as far as the offsets allow. */
static void sendq_settle(struct amrdma_sendq *q)
{
	struct amrdma_slot *slot, *next;

	/* The last slot of an aborted queue must be left for its draining to find. */
	if (q->error)
		return;
	list_for_each_entry_safe(slot, next, &q->unsent, node) {
		if (slot == q->open || slot_end(slot) > q->sent)
			break;
		list_move_tail(&slot->node, &q->unacked);
	}
	list_for_each_entry_safe(slot, next, &q->unacked, node) {
		if (slot_end(slot) > q->acked)
			break;
		slot_return(q, slot);
	}
}

/* The previous slot must be sealed. */
void amrdma_sendq_open(struct amrdma_sendq *q, struct amrdma_slot *slot)
{
	slot->base = q->tail;
	slot->first = q->tail;
	slot->commit = 0;
	list_add_tail(&slot->node, &q->unsent);
	q->slot_count++;
	/* Slots come back in order, so one that is behind others waits for their draining. */
	if (!q->error)
		q->open = slot;
	else if (q->slot_count == 1)
		slot_return(q, slot);
}

/* Reads the open slot's commit word. Returns false, and ignores it, if it is bad. */
bool amrdma_sendq_refresh(struct amrdma_sendq *q)
{
	struct amrdma_slot *slot = q->open;
	u32 index, end;
	u64 commit;

	if (!slot)
		return true;
	index = slot - q->rings->slots;
	commit = le64_to_cpu(READ_ONCE(q->rings->commits[index]));
	/* Pairs with the process's release: the bytes up to the end are in place. */
	smp_rmb();
	if (commit == slot->commit)
		return true;

	/* A slot only grows, since part of it may have gone, and it stays within the pool. */
	end = AMRDMA_RUN_END(commit);
	if (!amrdma_commit_valid(commit) || end <= slot_size(slot) ||
	    end > (q->rings->slot_count - index) * AMRDMA_SLOT_SIZE)
		return false;
	slot->commit = commit;
	q->tail = slot_end(slot);
	return true;
}

/*
 * An empty slot comes back with the one before it. Thousands of them would cost their user no
 * turn, and then all come back in one step. So each becomes a run that the target skips.
 */
static void slot_pad(struct amrdma_sendq *q, struct amrdma_slot *slot)
{
	memset(slot->data, 0, PAD_SIZE);
	slot->commit = AMRDMA_RUN(AMRDMA_TAG_SKIP, 0, PAD_SIZE);
	q->tail = slot_end(slot);
}

/* Returns false if the last commit word was bad. */
bool amrdma_sendq_seal(struct amrdma_sendq *q)
{
	bool valid = amrdma_sendq_refresh(q);

	if (q->open && !slot_size(q->open) && q->slot_count > 1)
		slot_pad(q, q->open);
	q->open = NULL;
	sendq_settle(q);
	return valid;
}

static u32 copies_charge(struct list_head *copies)
{
	struct amrdma_slot *slot;
	u32 charge = 0;

	list_for_each_entry(slot, copies, node)
		charge += copy_charge(slot);
	return charge;
}

/* Hold the endpoint's lock too, which keeps other flows from passing the check meanwhile. */
int amrdma_sendq_charge(struct amrdma_sendq *q, struct list_head *copies)
{
	u32 charge = copies_charge(copies);

	if (atomic_read(&q->rings->copied) + charge > AMRDMA_COPIED_MAX ||
	    (charge && amrdma_user_charge(q->rings->user, AMRDMA_QUOTA_QUEUED, charge)))
		return -ENOBUFS;
	atomic_add(charge, &q->rings->copied);
	return 0;
}

void amrdma_sendq_uncharge(struct amrdma_sendq *q, struct list_head *copies)
{
	sendq_uncharge(q, copies_charge(copies));
}

/*
 * Takes over charged slots, and queues them after all that is known of the open
 * slot. The first is blank. It stands in for that part of the open slot, whose
 * own record moves behind the others and goes on from there.
 */
void amrdma_sendq_insert(struct amrdma_sendq *q, struct list_head *copies)
{
	struct amrdma_slot *open = q->open, *slot;

	if (open) {
		slot = list_first_entry(copies, struct amrdma_slot, node);
		slot->data = open->data;
		slot->commit = open->commit;
		q->tail = open->base;
	}
	list_for_each_entry(slot, copies, node) {
		slot->base = q->tail;
		q->tail = slot_end(slot);
		q->slot_count++;
		q->copy_count++;
	}
	list_splice_tail_init(copies, open ? &open->node : &q->unsent);
	if (open)
		open->base = q->tail - slot_size(open);
	sendq_settle(q);
}

/* Has the target skip an unsent slot, whose place in the flow is already fixed. */
void amrdma_slot_blank(struct amrdma_slot *slot)
{
	slot->commit = AMRDMA_RUN(AMRDMA_TAG_SKIP, 0, slot_size(slot));
}

static bool slot_has_gets(const struct amrdma_sendq *q, const struct amrdma_slot *slot)
{
	u32 tag = AMRDMA_RUN_TAG(slot->commit);

	return q->parts && tag == AMRDMA_TAG(AMRDMA_OP_GET_PART, AMRDMA_TAG_SIZE(tag)) &&
	       !AMRDMA_RUN_START(slot->commit);
}

/* Whether the first unsent slot may go now. */
bool amrdma_sendq_ready(const struct amrdma_sendq *q)
{
	struct amrdma_slot *slot;
	u32 window = q->window;

	if (q->error || q->paused || q->sent >= min(q->tail, q->limit))
		return false;
	/* One message may always be in flight: its ACK brings a new window. */
	slot = list_first_entry(&q->unsent, struct amrdma_slot, node);
	/* The target drops what comes while it holds more results than that. */
	if (slot_has_gets(q, slot))
		window = min_t(u32, window, AMRDMA_RESULTS_MAX);
	return q->sent == q->acked || slot_end(slot) - q->acked <= window;
}

/*
 * Returns the header of the run that a send from @from would split, moved up to
 * just before @from, or 0 if a run starts there. The process may have written
 * anything in the slot: then it sends nonsense, which its peer's library refuses.
 */
static u64 run_resumed_header(const struct amrdma_slot *slot, const void *data, u32 from)
{
	u32 last = AMRDMA_RUN_START(slot->commit);
	u64 header = slot->commit;
	u32 pos = 0;

	if (from == last)
		return 0;
	while (from < last) {
		if (pos == from)
			return 0;
		header = le64_to_cpu(READ_ONCE(*(const __le64 *)(data + pos)));
		if (AMRDMA_RUN_END(header) > from)
			break;
		if (AMRDMA_RUN_END(header) <= pos || AMRDMA_RUN_END(header) % 8)
			return 0;
		pos = AMRDMA_RUN_END(header);
	}
	return AMRDMA_RUN(AMRDMA_RUN_TAG(header), from - AMRDMA_RUN_HEADER, AMRDMA_RUN_END(header));
}

/* Adds the slot from @from on to @frame, as whole runs. */
static struct amrdma_wire_msg *runs_add(const struct amrdma_slot *slot, u32 from,
					struct amrdma_frame *frame, u64 id)
{
	const void *data = slot->data;
	u32 last = AMRDMA_RUN_START(slot->commit);
	u32 size = slot_size(slot) - from;
	u64 resumed = run_resumed_header(slot, data, from);
	struct amrdma_wire_msg *msg;
	__le64 *body;

	msg = amrdma_frame_add(frame, AMRDMA_MSG_DATA, id, size + (resumed ? sizeof(*body) : 0));
	if (!msg)
		return NULL;
	body = (__le64 *)msg->body;
	if (resumed)
		*body++ = cpu_to_le64(resumed);
	memcpy(body, data + from, size);
	/* The slot's own copy of this header is missing, or being written right now. */
	if (last >= from)
		body[(last - from) / sizeof(*body)] = cpu_to_le64(slot->commit);
	return msg;
}

/* The same for a slot of gets, whose room stays behind. */
static struct amrdma_wire_msg *gets_add(const struct amrdma_slot *slot, u32 from,
					struct amrdma_frame *frame, u64 id)
{
	u32 each = AMRDMA_TAG_SIZE(AMRDMA_RUN_TAG(slot->commit)), stride = ALIGN(each, 8);
	u32 first = max(from, AMRDMA_RUN_HEADER), bytes = slot_size(slot) - first;
	u32 size = slot_size(slot) - from, count, i;
	struct amrdma_wire_gets *gets;
	struct amrdma_wire_msg *msg;

	/* The room may hold what another flow was sent, so nonsense goes as zeros. */
	if (each < sizeof(gets->parts[0]) || !bytes || bytes % stride ||
	    (first - AMRDMA_RUN_HEADER) % stride) {
		memset(slot->data + from, 0, size);
		return runs_add(slot, from, frame, id);
	}
	count = bytes / stride;
	if (!amrdma_frame_fits(frame, struct_size(gets, parts, count) + size))
		return NULL;
	amrdma_frame_charge(frame, size);
	msg = amrdma_frame_add(frame, AMRDMA_MSG_GET, id, struct_size(gets, parts, count));
	gets = (void *)msg->body;
	gets->size = cpu_to_le32(each);
	gets->reserved = 0;
	for (i = 0; i < count; i++)
		memcpy(&gets->parts[i], slot->data + first + i * stride, sizeof(gets->parts[i]));
	return msg;
}

/* Adds the unsent part of the first slot to @frame. */
static struct amrdma_wire_msg *data_add(struct amrdma_sendq *q, struct amrdma_frame *frame, u64 id)
{
	struct amrdma_slot *slot = list_first_entry(&q->unsent, struct amrdma_slot, node);
	u32 from = q->sent - slot->base, size = slot_size(slot) - from;
	struct amrdma_wire_msg *msg;

	if (slot_has_gets(q, slot))
		msg = gets_add(slot, from, frame, id);
	else
		msg = runs_add(slot, from, frame, id);
	if (!msg)
		return NULL;
	msg->arg = cpu_to_le32(size);
	msg->value = cpu_to_le64(q->sent);

	trace_amrdma_batch_send(q->name, q->sent, size);
	atomic64_inc(&q->rings->counts.batches_sent);
	atomic64_add(size, &q->rings->counts.bytes_sent);
	q->sent += size;
	q->ever_sent = max(q->ever_sent, q->sent);
	sendq_settle(q);
	return msg;
}

/*
 * The target delays ACKs to save frames, but only an ACK frees a slot. So ask for one at once
 * if data is held back, or if the window or the pool runs low.
 */
static bool sendq_needs_prompt_ack(const struct amrdma_sendq *q)
{
	u64 in_flight = q->sent - q->acked;
	u32 slots = q->rings->slot_count;

	if (q->sent != q->tail || in_flight >= q->window / 2)
		return true;
	/* This flow holds a sixteenth of the pool, or all flows together hold half. */
	return in_flight >= slots * AMRDMA_SLOT_SIZE / 16 || q->slot_count >= slots / 16 ||
	       atomic_read(&q->rings->busy_count) >= slots / 2;
}

/* Returns false if @frame filled up first. */
bool amrdma_sendq_fill(struct amrdma_sendq *q, struct amrdma_frame *frame, u64 id, bool closing)
{
	struct amrdma_wire_msg *msg = NULL;

	while (amrdma_sendq_ready(q)) {
		msg = data_add(q, frame, id);
		if (!msg)
			return false;
	}
	if (msg && (closing || q->urgent || sendq_needs_prompt_ack(q))) {
		msg->flags = AMRDMA_DATA_ACK_NOW;
		q->urgent = false;
	}
	return true;
}

/* Returns false if the message makes no sense. */
bool amrdma_sendq_ack(struct amrdma_sendq *q, const struct amrdma_wire_msg *msg)
{
	u64 acked = le64_to_cpu(msg->value);

	if (q->error)
		return true;
	if (acked < q->acked || acked > q->sent || acked % 8)
		return false;
	q->acked = acked;
	amrdma_sendq_set_window(q, msg);
	if (!q->paused && msg->flags & AMRDMA_ACK_PAUSE)
		atomic64_inc(&q->rings->counts.pauses);
	q->paused = msg->flags & AMRDMA_ACK_PAUSE;
	/* The target has dropped whatever it has not acknowledged. */
	if (msg->flags & AMRDMA_ACK_RESUME) {
		q->sent = acked;
		list_splice_init(&q->unacked, &q->unsent);
	}
	sendq_settle(q);
	return true;
}

/* Writes results over their operations, and acknowledges all up to their end. */
bool amrdma_sendq_result(struct amrdma_sendq *q, const struct amrdma_wire_msg *msg)
{
	u64 offset = le64_to_cpu(msg->value);
	u32 size = le16_to_cpu(msg->size);
	struct amrdma_slot *slot;

	if (q->error)
		return true;
	if (offset < q->acked || offset >= q->sent || size > q->sent - offset || offset % 8)
		return false;
	q->acked = offset;
	sendq_settle(q);
	/* So a node can change nothing but what was sent to it. */
	slot = list_first_entry(list_empty(&q->unacked) ? &q->unsent : &q->unacked,
				struct amrdma_slot, node);
	if (offset < slot->base || offset + size > slot_end(slot))
		return false;
	memcpy(slot->data + (offset - slot->base), msg->body, size);
	q->acked += size;
	sendq_settle(q);
	return true;
}

/* Gives back some slots of an aborted queue, in order. Returns whether any are left. */
bool amrdma_sendq_drain(struct amrdma_sendq *q)
{
	int budget;

	list_splice_init(&q->unacked, &q->unsent);
	for (budget = DRAIN_BUDGET; budget && q->slot_count; budget--)
		slot_return(q, list_first_entry(&q->unsent, struct amrdma_slot, node));
	return q->slot_count;
}

/* Starts to give every slot back, the open one too. The caller drains any that are left. */
void amrdma_sendq_abort(struct amrdma_sendq *q, int error)
{
	if (q->error)
		return;
	q->error = error;
	q->open = NULL;
	amrdma_sendq_drain(q);
}
