// SPDX-License-Identifier: GPL-2.0
/* The receiving half of a flow: taking a batch whole or pausing, and owing its results. */
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "flow/flow.h"
#include "flow/inbox.h"
#include "flow/operation.h"
#include "base/trace.h"

/* Results wait only for the link, never for a process, so pausing for them cannot deadlock. */
#define RESULTS_MAX	SZ_256K

static struct amrdma_results *alloc_results(struct amrdma_port *port, u32 room)
{
	struct mem_cgroup *memcg = set_active_memcg(port->memcg);
	struct amrdma_results *results;
	size_t size = struct_size(results, data, room);

	results = kmalloc(size, AMRDMA_GFP_FIRST) ?: kmalloc(size, AMRDMA_GFP_SECOND);
	set_active_memcg(memcg);
	if (results)
		*results = (struct amrdma_results) { .room = room };
	return results;
}

static void free_results(struct amrdma_flow *flow, struct amrdma_results *results)
{
	list_del(&results->node);
	flow->results_room -= results->room;
	kfree(results);
}

/* Returns the state that the flow is then in. */
static enum amrdma_recv_state take(struct amrdma_flow *flow, struct amrdma_batch *batch)
{
	struct amrdma_endpoint_counts *counts = &flow->port->rings.counts;
	struct amrdma_recvring *ring = &flow->port->rings.recv;
	u32 size = le32_to_cpu(batch->msg->arg);

	if (batch->results_room && (!batch->results || flow->results_room >= RESULTS_MAX)) {
		amrdma_recvring_leave(ring, &flow->waiter);
		if (batch->results)
			return AMRDMA_RECV_OWING;
		amrdma_flow_resume_later(flow);
		return AMRDMA_RECV_PAUSED;
	}
	if (!batch->opaque_size) {
		amrdma_recvring_leave(ring, &flow->waiter);
		amrdma_batch_take(NULL, batch);
	} else if (!amrdma_recvring_put(ring, &flow->waiter, flow->index, batch->opaque_size,
					amrdma_batch_take, batch)) {
		return AMRDMA_RECV_PAUSED;
	}

	trace_amrdma_batch_receive(flow->sendq.name, flow->received, size);
	atomic64_inc(&counts->batches_received);
	atomic64_add(size, &counts->bytes_received);
	flow->received += size;
	if (batch->results && batch->results->size) {
		list_add_tail(&batch->results->node, &flow->results);
		flow->results_room += batch->results->room;
		batch->results = NULL;
	}
	return AMRDMA_RECV_RUNNING;
}

static enum amrdma_verdict receive(struct amrdma_flow *flow, struct amrdma_batch *batch)
{
	bool urgent = batch->results_room || batch->msg->flags & AMRDMA_DATA_ACK_NOW;

	lockdep_assert_held(&flow->lock);
	if (flow->state != AMRDMA_FLOW_OPEN)
		return AMRDMA_VIOLATION;
	if (flow->closing || flow->recv_state == AMRDMA_RECV_PAUSED ||
	    flow->recv_state == AMRDMA_RECV_OWING)
		return AMRDMA_GO_ON;
	if (le64_to_cpu(batch->msg->value) != flow->received)
		return flow->recv_state == AMRDMA_RECV_RESUMING ? AMRDMA_GO_ON : AMRDMA_VIOLATION;

	flow->recv_state = take(flow, batch);
	flow->ack_due = true;
	urgent |= flow->recv_state != AMRDMA_RECV_RUNNING;
	amrdma_client_schedule(&flow->client, urgent ? AMRDMA_READY : AMRDMA_LAZY);
	return AMRDMA_GO_ON;
}

/* Takes a DATA message. */
enum amrdma_verdict amrdma_inbox_receive(struct amrdma_flow *flow,
					 const struct amrdma_wire_msg *msg)
{
	struct amrdma_batch batch = { .msg = msg, .port = flow->port };
	enum amrdma_verdict verdict;

	WRITE_ONCE(flow->port->last_flow, flow->index);
	amrdma_batch_survey(&batch);
	if (batch.results_room)
		batch.results = alloc_results(flow->port, batch.results_room);

	spin_lock(&flow->lock);
	verdict = receive(flow, &batch);
	spin_unlock(&flow->lock);
	kfree(batch.results);
	if (batch.opaque_size)
		amrdma_rings_wake(&flow->port->rings);
	return verdict;
}

/* Sends the results, which must precede any ACK. Returns false if @frame filled up first. */
bool amrdma_inbox_fill(struct amrdma_flow *flow, struct amrdma_frame *frame)
{
	struct amrdma_results *results, *next;

	list_for_each_entry_safe(results, next, &flow->results, node) {
		while (results->sent < results->size) {
			const struct amrdma_wire_msg *kept = (void *)results->data + results->sent;
			u32 size = le16_to_cpu(kept->size);
			struct amrdma_wire_msg *msg;

			msg = amrdma_frame_add(frame, AMRDMA_MSG_RESULT, flow->client.id, size);
			if (!msg)
				return false;
			msg->value = kept->value;
			memcpy(msg->body, kept->body, size);
			results->sent += sizeof(*kept) + size;
		}
		free_results(flow, results);
	}
	if (flow->recv_state == AMRDMA_RECV_OWING) {
		flow->recv_state = AMRDMA_RECV_RESUMING;
		flow->resume_due = true;
	}
	return true;
}

void amrdma_inbox_drop_results(struct amrdma_flow *flow)
{
	struct amrdma_results *results, *next;

	list_for_each_entry_safe(results, next, &flow->results, node)
		free_results(flow, results);
}
