// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "link.h"

uint32_t link_credits(const struct link *link)
{
	return link->window - (link->sent - link->acked);
}

static bool owes_half(const struct link *link)
{
	return !link->silent && link->received - link->told >= link->window / 2;
}

void *link_add(struct link *link, struct message header)
{
	char *end = (char *)&link->next + link->next.size;

	link->next.size += sizeof(header) + header.size;
	CHECK(link->next.size <= FRAME_MAX);
	link->due = true;
	return memset(mempcpy(end, &header, sizeof(header)), 0, header.size);
}

struct frame *link_seal(struct link *link)
{
	if (!link->silent)
		link->told = link->received;
	link->next.seq = link->sent;
	link->next.ack = link->told;
	return &link->next;
}

static void send_if_due(struct link *link)
{
	struct frame *frame = &link->kept[link->sent % WINDOW];

	if (!link->due || link_credits(link) < (owes_half(link) ? 1 : 2))
		return;
	link_seal(link);
	memcpy(frame, &link->next, link->next.size);
	link->next.size = FRAME_HEADER;
	link->next.flags = 0;
	link->due = false;
	link->sent++;
	if (link->conn)
		conn_send(link->conn, frame, frame->size);
}

void link_send(struct link *link, uint32_t flags)
{
	link->next.flags |= flags;
	link->due = true;
	send_if_due(link);
	LINK_AWAIT(link, !link->due);
}

static bool receive_frame(struct link *link, struct frame *frame, int64_t deadline)
{
	int size;

	CHECK(link->conn);
	size = conn_receive(link->conn, frame, sizeof(*frame), deadline);
	if (size < 0)
		return false;
	CHECK(size >= FRAME_HEADER && frame->size == (uint32_t)size);
	return true;
}

/* Returns the message at @offset and moves past it, or NULL at the frame's end. */
static const struct message *next_message(const struct frame *frame, size_t *offset)
{
	const struct message *message = (const void *)((const char *)frame + *offset);

	if (*offset == frame->size)
		return NULL;
	CHECK(*offset + sizeof(*message) <= frame->size);
	*offset += sizeof(*message) + message->size;
	CHECK(message->size % 8 == 0 && *offset <= frame->size);
	return message;
}

static void take_ack(struct link *link, uint32_t ack)
{
	CHECK(ack >= link->acked && ack <= link->sent);
	link->acked = ack;
}

static void take_header(struct link *link, const struct frame *frame)
{
	/* The module has seen no later ack than ours, so it had at most these. */
	uint32_t credits = link->window - (link->received - link->told);
	bool resent = frame->flags & FRAME_RESENT;

	CHECK(frame->seq == link->received);
	CHECK(credits > 0);
	CHECK(credits > 1 || resent || frame->ack - link->acked >= link->window / 2);
	take_ack(link, frame->ack);
	link->received++;
	link->resent += resent;
	if (owes_half(link) || (frame->flags & FRAME_PING && !link->silent))
		link->due = true;
}

static void take_farewell(struct link *link, uint32_t flags)
{
	/* The module never opens a flow to this peer, so it has no reason to stay. */
	CHECK(!(flags & FRAME_STAY));
	if (!(flags & FRAME_BYE))
		return;
	link->heard_bye = !link->deliver;
	if (!link->said_bye) {
		link->said_bye = link->heard_bye;
		link->next.flags |= link->heard_bye ? FRAME_BYE : FRAME_STAY;
		link->due = true;
	}
}

bool link_step(struct link *link, int64_t deadline)
{
	const struct message *message;
	size_t offset = FRAME_HEADER;
	struct frame frame;

	if (!receive_frame(link, &frame, deadline))
		return false;
	take_header(link, &frame);
	while ((message = next_message(&frame, &offset))) {
		if (message->type != MSG_DONE) {
			if (link->deliver)
				link->deliver(link->flow, message);
		} else if (!(frame.flags & FRAME_RESENT)) {
			link->answered++;
			link->status = message->arg;
		}
	}
	take_farewell(link, frame.flags);
	send_if_due(link);
	return true;
}

void link_lose_until(struct link *link, enum message_type type)
{
	int64_t deadline = now_ms() + PATIENCE_MS;
	const struct message *message;
	struct frame frame;

	for (;;) {
		size_t offset = FRAME_HEADER;

		CHECK(receive_frame(link, &frame, deadline));
		while ((message = next_message(&frame, &offset))) {
			if (message->type == type)
				return;
		}
	}
}

void link_ping(struct link *link)
{
	uint32_t sent;

	link_send(link, FRAME_PING);
	sent = link->sent;
	LINK_AWAIT(link, link->acked >= sent);
}

void link_break(struct link *link)
{
	conn_close(link->conn);
	link->conn = NULL;
}

static void resend_kept(struct link *link)
{
	for (uint32_t seq = link->acked; seq != link->sent; seq++) {
		struct frame *frame = &link->kept[seq % WINDOW];

		frame->flags |= FRAME_RESENT;
		frame->ack = link->told;
		conn_send(link->conn, frame, frame->size);
	}
}

static int dial(struct link *link)
{
	link->conn = conn_open(link->log);
	link->ours.received = link->received;
	link->ours.answered = link->answered;
	greeting_sign(&link->ours, link->conn, link->secret);
	link->theirs = greet(link->conn, &link->ours, link->secret);
	if (link->theirs.answer) {
		link_break(link);
		return link->theirs.answer;
	}
	CHECK(link->theirs.window >= WINDOW_MIN);
	link->window = link->theirs.window < WINDOW ? link->theirs.window : WINDOW;
	link->told = link->received;
	take_ack(link, link->theirs.received);
	/* The module may send nothing until it has had a frame. */
	if (link->acked == link->sent)
		link_send(link, 0);
	else
		resend_kept(link);
	return 0;
}

struct link *link_open(const char *secret, FILE *log)
{
	struct link *link = calloc(1, sizeof(*link));

	CHECK(link);
	link->ours = greeting_new();
	link->secret = secret;
	link->log = log;
	link->next.size = FRAME_HEADER;
	CHECK(!dial(link));
	return link;
}

int link_resume(struct link *link)
{
	int64_t deadline = now_ms() + PATIENCE_MS;
	int answer;

	CHECK(!link->conn);
	link->ours.purpose = PURPOSE_RESUME;
	do {
		link->ours.connection++;
		answer = dial(link);
	} while (answer == ANSWER_BUSY && now_ms() < deadline);
	return answer;
}

void link_leave(struct link *link)
{
	if (!link->said_bye) {
		link->said_bye = true;
		link->next.flags |= FRAME_BYE;
		link->due = true;
	}
	send_if_due(link);
	LINK_AWAIT(link, link->heard_bye && !(link->next.flags & FRAME_BYE));
	link_break(link);
}

void link_free(struct link *link)
{
	if (link->conn)
		link_break(link);
	free(link);
}
