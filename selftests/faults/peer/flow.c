// SPDX-License-Identifier: GPL-2.0
#include <linux/amrdma.h>
#include <string.h>

#include "flow.h"

/* Any will do, since the server only ever answers on the flow. */
#define OWN_PORT	7

static size_t padded(size_t size)
{
	return size ? (size + 7) / 8 * 8 : 8;
}

static void add_ack(struct flow *flow, uint8_t flags)
{
	const struct message ack = { .type = MSG_ACK, .flags = flags, .arg = FLOW_WINDOW,
				     .flow = flow->id, .value = flow->received };

	link_add(flow->link, ack);
}

static void take_awaited(struct flow *flow, const void *data)
{
	CHECK(flow->awaited);
	memcpy(flow->awaited, data, flow->awaited_size);
	flow->awaited = NULL;
}

static void take_record(struct flow *flow, uint32_t tag, const void *data)
{
	if (TAG_KIND(tag) == KIND_CALL) {
		CHECK(TAG_ID(tag) == NUMBERED);
		CHECK(is_numbered(data, TAG_SIZE(tag), flow->calls_received++));
	} else {
		CHECK(tag == TAG(KIND_LIBRARY, LIBRARY_ANSWER, flow->awaited_size));
		take_awaited(flow, data);
	}
}

static void take_runs(struct flow *flow, const char *runs, size_t size)
{
	while (size) {
		const struct run *run = (const void *)runs;
		size_t length = run->end - run->start, step = padded(TAG_SIZE(run->tag));

		CHECK(length >= sizeof(*run) && length <= size && length % 8 == 0);
		if (run->tag != AMRDMA_TAG_SKIP) {
			CHECK((length - sizeof(*run)) % step == 0);
			for (size_t at = sizeof(*run); at < length; at += step)
				take_record(flow, run->tag, runs + at);
		}
		runs += length;
		size -= length;
	}
}

static void take_data(struct flow *flow, const struct message *message)
{
	/* This peer never pauses a flow, so nothing may be skipped or come twice. */
	CHECK(message->value == flow->received && message->size <= DATA_MAX);
	CHECK(message->size == message->arg || message->size == message->arg + sizeof(struct run));
	take_runs(flow, (const char *)(message + 1), message->size);
	flow->received += message->arg;
	add_ack(flow, 0);
}

static void take_ack(struct flow *flow, const struct message *message)
{
	CHECK(!(message->flags & (ACK_PAUSE | ACK_RESUME)));
	CHECK(message->value >= flow->acked && message->value <= flow->sent);
	flow->accepted = true;
	flow->acked = message->value;
	flow->window = message->arg;
	if (message->flags & ACK_ASK)
		add_ack(flow, 0);
}

static void take_result(struct flow *flow, const struct message *message)
{
	uint64_t start = message->value, end = start + message->size;

	CHECK(start >= flow->acked && end <= flow->sent);
	CHECK(start <= flow->operation && flow->operation + flow->awaited_size <= end);
	take_awaited(flow, (const char *)(message + 1) + (flow->operation - start));
	flow->acked = end;
}

static void take_message(void *arg, const struct message *message)
{
	struct flow *flow = arg;

	if (message->flow != flow->id + 1)
		return;
	if (message->type == MSG_ACK) {
		take_ack(flow, message);
	} else if (!flow->accepted) {
		CHECK(message->type == MSG_CLOSE && message->arg);
		flow->refusal = (int)message->arg;
	} else if (message->type == MSG_RESULT) {
		take_result(flow, message);
	} else {
		CHECK(message->type == MSG_DATA);
		take_data(flow, message);
	}
}

void flow_add_open(struct flow *flow)
{
	const struct message header = { .type = MSG_OPEN, .size = sizeof(struct open_body),
					.arg = FLOW_WINDOW, .flow = flow->id };
	struct open_body *body = link_add(flow->link, header);

	body->target_port = flow->port;
	body->own_port = OWN_PORT;
}

static void detach(struct link *link)
{
	link->deliver = NULL;
	link->flow = NULL;
}

int flow_open(struct flow *flow, struct link *link, int port)
{
	link->last_flow += 2;
	*flow = (struct flow){ .link = link, .id = link->last_flow, .port = port };
	link->deliver = take_message;
	link->flow = flow;
	flow_add_open(flow);
	link_send(link, 0);
	LINK_AWAIT(link, flow->accepted || flow->refusal);
	if (flow->refusal)
		detach(link);
	return flow->refusal;
}

void flow_settle(struct flow *flow)
{
	add_ack(flow, ACK_ASK);
	link_send(flow->link, 0);
	LINK_AWAIT(flow->link, flow->acked == flow->sent);
}

void flow_close(struct flow *flow)
{
	struct message last = { .type = MSG_CLOSE, .arg = REASON_IN_ORDER, .flow = flow->id };

	flow_settle(flow);
	last.value = flow->calls_received;
	link_add(flow->link, last);
	detach(flow->link);
	link_send(flow->link, 0);
}

static void send_record(struct flow *flow, uint32_t tag, const void *data, uint8_t flags)
{
	size_t size = sizeof(struct run) + padded(TAG_SIZE(tag));
	const struct message header = { .type = MSG_DATA, .flags = flags, .size = size, .arg = size,
					.flow = flow->id, .value = flow->sent };
	struct run *run;

	LINK_AWAIT(flow->link,
		   flow->acked == flow->sent || flow->sent + size - flow->acked <= flow->window);
	run = link_add(flow->link, header);
	*run = (struct run){ .end = size, .tag = tag };
	memcpy(run + 1, data, TAG_SIZE(tag));
	flow->sent += size;
	link_send(flow->link, 0);
}

void flow_call(struct flow *flow, unsigned int id, const void *data, size_t size)
{
	send_record(flow, TAG(KIND_CALL, id, size), data, 0);
}

void flow_send_numbered(struct flow *flow, int count, size_t size)
{
	uint64_t data[DATA_MAX / 8];

	while (count--) {
		fill_numbered(data, size, flow->calls_sent++);
		flow_call(flow, NUMBERED, data, size);
	}
}

static void exchange(struct flow *flow, uint32_t tag, const void *data, void *reply, size_t size)
{
	flow->awaited = reply;
	flow->awaited_size = size;
	send_record(flow, tag, data, DATA_ACK_NOW);
	LINK_AWAIT(flow->link, !flow->awaited);
}

void flow_invoke(struct flow *flow, unsigned int id, const void *data, size_t size, void *answer,
		 size_t answer_size)
{
	exchange(flow, TAG(KIND_REQUEST, id, size), data, answer, answer_size);
}

uint64_t flow_fetch_add(struct flow *flow, const struct amrdma_locator *word, uint64_t addend)
{
	struct {
		struct amrdma_operation header;
		uint64_t value;
	} operation = { { word->region, word->offset }, addend };

	flow->operation = flow->sent + sizeof(struct run);
	exchange(flow, TAG(KIND_OPERATION, AMRDMA_OP_FETCH_ADD, sizeof(operation)), &operation,
		 &operation, sizeof(operation));
	CHECK(operation.header.region == word->region && operation.header.offset == word->offset);
	return operation.value;
}

void flow_add_put(struct flow *flow, const struct amrdma_locator *target, const void *data,
		  uint32_t rkey)
{
	const struct message header = { .type = MSG_PIECE, .flags = PIECE_PUT,
					.size = sizeof(struct piece_body), .arg = target->length,
					.flow = flow->id, .value = (uintptr_t)data };
	struct piece_body *body = link_add(flow->link, header);

	*body = (struct piece_body){ .region = target->region, .offset = target->offset,
				     .extent = target->length, .rkey = rkey };
}

uint32_t flow_put(struct flow *flow, const struct amrdma_locator *target, void *data)
{
	struct link *link = flow->link;
	uint32_t answered = link->answered;

	flow_add_put(flow, target, data, conn_share(link->conn, data, target->length)->rkey);
	link_send(link, 0);
	LINK_AWAIT(link, link->answered > answered);
	return link->status;
}
