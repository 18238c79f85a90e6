// SPDX-License-Identifier: GPL-2.0
/*
 * The receiving half of a flow. It takes a batch whole or not at all, and only in sequence.
 *
 * No room is set aside in advance, since a thousand senders would leave none. A batch that
 * does not fit is dropped, and the ACK says PAUSE. When there is room, an ACK says RESUME, and
 * the sender goes back to the first byte not accepted. So a slow receiver holds up only its own
 * senders, and never the lane. selftests/faults/flow.pml models this.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "base/trace.h"
#include "flow/flow.h"
#include "flow/operation.h"

#define RETRY_MS	50
/* Less room than this is not worth splitting a result. */
#define SPLIT_MIN	2048

/* There is room again. If the flow has ended meanwhile, it gave that back. Kick it afterwards. */
void amrdma_inbox_resume(struct amrdma_flow *flow)
{
	amrdma_lock(&flow->lock);
	flow->inbox.state = AMRDMA_INBOX_RESUMING;
	flow->inbox.resume_due = true;
	flow->inbox.ack_due = true;
	amrdma_client_schedule(&flow->client, AMRDMA_READY);
	amrdma_unlock(&flow->lock);
}

static void retry_chore(struct amrdma_chore *chore)
{
	struct amrdma_flow *flow = container_of(chore, struct amrdma_flow, inbox.retry_chore);

	amrdma_inbox_resume(flow);
	amrdma_client_kick(&flow->client);
	amrdma_flow_put(flow);
}

/* For a flow that has paused for want of kernel memory, whose return nothing announces. */
static void resume_later(struct amrdma_flow *flow)
{
	lockdep_assert_held(&flow->lock);
	/* The chore takes the lock before it drops this reference. */
	if (amrdma_chore_queue(&flow->inbox.retry_chore, RETRY_MS))
		kref_get(&flow->ref);
}

/* The caller holds a reference besides the chore's. */
void amrdma_inbox_cancel_retry(struct amrdma_flow *flow)
{
	if (amrdma_chore_cancel(&flow->inbox.retry_chore))
		amrdma_flow_put(flow);
}

/* Gives up the flow's place in the queue for room, or the room that it was granted. */
void amrdma_inbox_leave_ring(struct amrdma_flow *flow)
{
	amrdma_recvring_leave(&flow->port->rings.recv, &flow->inbox.waiter);
}

void amrdma_inbox_init(struct amrdma_inbox *inbox, struct amrdma_user *user)
{
	INIT_LIST_HEAD(&inbox->waiter.node);
	INIT_LIST_HEAD(&inbox->results);
	amrdma_chore_init(&inbox->retry_chore, user, retry_chore);
}

static struct amrdma_results *results_alloc(struct amrdma_port *port, u32 room)
{
	struct mem_cgroup *memcg = set_active_memcg(port->memcg);
	struct amrdma_results *results;

	results = kmalloc(struct_size(results, data, room), amrdma_port_gfp(port));
	set_active_memcg(memcg);
	if (results)
		*results = (struct amrdma_results) { .room = room };
	return results;
}

static void results_free(struct amrdma_flow *flow, struct amrdma_results *results)
{
	list_del(&results->node);
	flow->inbox.results_room -= results->room;
	kfree(results);
}

/* Returns the state that the flow is then in. */
static enum amrdma_inbox_state batch_accept(struct amrdma_flow *flow, struct amrdma_batch *batch)
{
	struct amrdma_endpoint_counts *counts = &flow->port->rings.counts;
	struct amrdma_recvring *ring = &flow->port->rings.recv;
	u32 size = le32_to_cpu(batch->msg->arg);

	/*
	 * An operation cannot be undone, so there must be room for its result beforehand. Results
	 * wait only for the lane, never for a process, so pausing for them cannot deadlock.
	 */
	if (batch->results_room &&
	    (!batch->results || flow->inbox.results_room >= AMRDMA_RESULTS_MAX)) {
		amrdma_inbox_leave_ring(flow);
		if (batch->results)
			return AMRDMA_INBOX_OWING;
		resume_later(flow);
		return AMRDMA_INBOX_PAUSED;
	}
	if (!batch->opaque_size) {
		/* Operations alone need no room in the ring, and so no help from the process. */
		amrdma_inbox_leave_ring(flow);
		amrdma_batch_take(NULL, batch);
	} else if (!amrdma_recvring_put(ring, &flow->inbox.waiter, flow->index,
					batch->opaque_size, amrdma_batch_take, batch)) {
		return AMRDMA_INBOX_PAUSED;
	}

	trace_amrdma_batch_receive(flow->sendq.name, flow->inbox.received, size);
	atomic64_inc(&counts->batches_received);
	atomic64_add(size, &counts->bytes_received);
	flow->inbox.received += size;
	if (batch->results && batch->results->size) {
		list_add_tail(&batch->results->node, &flow->inbox.results);
		flow->inbox.results_room += batch->results->room;
		batch->results = NULL;
	}
	return AMRDMA_INBOX_RUNNING;
}

static enum amrdma_verdict batch_receive(struct amrdma_flow *flow, struct amrdma_batch *batch)
{
	bool urgent = batch->results_room || batch->msg->flags & AMRDMA_DATA_ACK_NOW;

	lockdep_assert_held(&flow->lock);
	if (flow->state != AMRDMA_FLOW_OPEN)
		return AMRDMA_VIOLATION;
	if (flow->ending.closing || flow->inbox.state == AMRDMA_INBOX_PAUSED ||
	    flow->inbox.state == AMRDMA_INBOX_OWING)
		return AMRDMA_GO_ON;
	if (le64_to_cpu(batch->msg->value) != flow->inbox.received) {
		/* Batches that left before the sender saw the pause may still be arriving. */
		if (flow->inbox.state == AMRDMA_INBOX_RESUMING)
			return AMRDMA_GO_ON;
		return AMRDMA_VIOLATION;
	}

	flow->inbox.state = batch_accept(flow, batch);
	flow->inbox.ack_due = true;
	urgent |= flow->inbox.state != AMRDMA_INBOX_RUNNING;
	amrdma_client_schedule(&flow->client, urgent ? AMRDMA_READY : AMRDMA_LAZY);
	return AMRDMA_GO_ON;
}

/* Takes a DATA or a GET message. */
enum amrdma_verdict amrdma_inbox_receive(struct amrdma_flow *flow,
					 const struct amrdma_wire_msg *msg)
{
	struct amrdma_batch batch = { .msg = msg, .port = flow->port };
	enum amrdma_verdict verdict;

	amrdma_batch_survey(&batch);
	if (batch.results_room)
		batch.results = results_alloc(flow->port, batch.results_room);

	amrdma_lock(&flow->lock);
	verdict = batch_receive(flow, &batch);
	amrdma_unlock(&flow->lock);
	kfree(batch.results);
	if (batch.opaque_size)
		amrdma_rings_wake(&flow->port->rings);
	return verdict;
}

/* The caller schedules the flow. */
void amrdma_inbox_owe_ack(struct amrdma_flow *flow)
{
	lockdep_assert_held(&flow->lock);
	flow->inbox.ack_due = true;
}

/* Call only once all results have gone. Returns false if @frame is full. */
bool amrdma_inbox_add_ack(struct amrdma_flow *flow, struct amrdma_frame *frame, u8 flags)
{
	struct amrdma_wire_msg *msg = amrdma_frame_add(frame, AMRDMA_MSG_ACK, flow->client.id, 0);
	struct amrdma_inbox *inbox = &flow->inbox;

	if (!msg)
		return false;
	msg->arg = cpu_to_le32(amrdma_recvring_window(&flow->port->rings.recv));
	msg->value = cpu_to_le64(inbox->received);
	if (inbox->state == AMRDMA_INBOX_PAUSED)
		flags |= AMRDMA_ACK_PAUSE;
	else if (inbox->resume_due)
		flags |= AMRDMA_ACK_RESUME;
	trace_amrdma_ack(flow->sendq.name, inbox->received, flags);
	msg->flags = flags;
	inbox->ack_due = false;
	inbox->resume_due = false;
	return true;
}

/* Sends the next result, or as much of a long one as fits. Returns false if @frame is full. */
static bool result_fill(struct amrdma_flow *flow, struct amrdma_results *results,
			struct amrdma_frame *frame)
{
	const struct amrdma_wire_msg *kept = (void *)results->data + results->sent;
	u32 size = le16_to_cpu(kept->size) - results->split;
	struct amrdma_wire_msg *msg;

	if (amrdma_frame_fits(frame, SPLIT_MIN))
		size = min_t(u32, size, amrdma_frame_room(frame) - sizeof(*msg));
	msg = amrdma_frame_add(frame, AMRDMA_MSG_RESULT, flow->client.id, size);
	if (!msg)
		return false;
	msg->value = cpu_to_le64(le64_to_cpu(kept->value) + results->split);
	memcpy(msg->body, kept->body + results->split, size);
	results->split += size;
	if (results->split == le16_to_cpu(kept->size)) {
		results->sent += sizeof(*kept) + results->split;
		results->split = 0;
	}
	return true;
}

/*
 * Sends the results and then the ACK, in that order, because an ACK frees the slots that the
 * results are written into. Returns false if @frame filled up first.
 */
bool amrdma_inbox_fill(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	struct amrdma_results *results, *next;

	list_for_each_entry_safe(results, next, &flow->inbox.results, node) {
		while (results->sent < results->size) {
			if (!result_fill(flow, results, frame))
				return false;
		}
		results_free(flow, results);
	}
	if (flow->inbox.state == AMRDMA_INBOX_OWING) {
		flow->inbox.state = AMRDMA_INBOX_RESUMING;
		flow->inbox.resume_due = true;
	}
	return !flow->inbox.ack_due || amrdma_inbox_add_ack(flow, frame, 0);
}

/* Drops the results that are owed, and gives up the flow's claim on the receive ring. */
void amrdma_inbox_end(struct amrdma_flow *flow)
{
	struct amrdma_results *results, *next;

	list_for_each_entry_safe(results, next, &flow->inbox.results, node)
		results_free(flow, results);
	amrdma_inbox_leave_ring(flow);
}
