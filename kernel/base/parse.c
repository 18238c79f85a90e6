// SPDX-License-Identifier: GPL-2.0
/*
 * Every check on the wire that needs no state. What passes here is safe to index by its
 * own sizes. The fuzzer and the unit tests build this file as it is.
 */
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "base/parse.h"

/* Returns -EHOSTDOWN if the peer is not amrdma, -EPROTO if it is another version. */
int amrdma_parse_hello(struct amrdma_wire_hello *hello, const void *data, size_t size)
{
	if (!data || size < sizeof(*hello))
		return -EHOSTDOWN;
	memcpy(hello, data, sizeof(*hello));
	if (le32_to_cpu(hello->magic) != AMRDMA_WIRE_MAGIC)
		return -EHOSTDOWN;
	return le16_to_cpu(hello->version) == AMRDMA_WIRE_VERSION ? 0 : -EPROTO;
}

/* Returns how many of the @size bytes in a greeting's SEND are its addresses. */
size_t amrdma_parse_addresses(size_t size)
{
	size_t list = size - sizeof(struct amrdma_wire_greeting);

	if (list > AMRDMA_ADDRESSES_MAX * sizeof(struct amrdma_wire_address))
		return 0;
	return list % sizeof(struct amrdma_wire_address) ? 0 : list;
}

bool amrdma_parse_greeting(struct amrdma_wire_greeting *greeting, const void *data, size_t size)
{
	if (size != sizeof(*greeting))
		return false;
	memcpy(greeting, data, sizeof(*greeting));
	/* This refusal goes to a stranger, so its other fields are all zero. */
	if (greeting->status == AMRDMA_HANDSHAKE_SECRET)
		return true;
	return greeting->purpose >= AMRDMA_PURPOSE_NEW &&
	       greeting->purpose <= AMRDMA_PURPOSE_INQUIRE &&
	       le16_to_cpu(greeting->window) >= AMRDMA_WINDOW_MIN;
}

bool amrdma_parse_frame(const struct amrdma_wire_frame *frame, size_t size)
{
	return size >= sizeof(*frame) && size <= AMRDMA_FRAME_SIZE &&
	       le32_to_cpu(frame->size) == size;
}

/* @arg counts the run's header too, unless an earlier message has. */
static bool gets_well_formed(const struct amrdma_wire_gets *gets, u32 size, u32 arg)
{
	u32 each, count, bytes;

	if (size <= sizeof(*gets) || (size - sizeof(*gets)) % sizeof(gets->parts[0]))
		return false;
	each = le32_to_cpu(gets->size);
	if (each < sizeof(gets->parts[0]) || each > AMRDMA_SPAN_MAX)
		return false;
	count = (size - sizeof(*gets)) / sizeof(gets->parts[0]);
	bytes = count * ALIGN(each, 8);
	return bytes <= AMRDMA_SPAN_MAX - AMRDMA_RUN_HEADER &&
	       (arg == bytes || arg == bytes + AMRDMA_RUN_HEADER);
}

static bool message_well_formed(const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_piece *piece = (const void *)msg->body;
	u32 size = le16_to_cpu(msg->size), arg = le32_to_cpu(msg->arg);

	switch (msg->type) {
	case AMRDMA_MSG_OPEN:
		return size >= sizeof(struct amrdma_wire_open) && !(le64_to_cpu(msg->flow) & 1);
	case AMRDMA_MSG_DATA:
		/* A message that starts amid a run repeats that run's header. */
		return arg && arg <= size && size <= AMRDMA_SPAN_MAX &&
		       (size == arg || size == arg + AMRDMA_RUN_HEADER);
	case AMRDMA_MSG_GET:
		return gets_well_formed((const void *)msg->body, size, arg);
	case AMRDMA_MSG_PIECE:
		return size >= sizeof(*piece) && arg <= AMRDMA_PIECE_MAX &&
		       arg <= le64_to_cpu(piece->extent);
	case AMRDMA_MSG_DONE:
		return arg <= U8_MAX;
	case AMRDMA_MSG_ACK:
	case AMRDMA_MSG_STOP:
	case AMRDMA_MSG_CLOSE:
	case AMRDMA_MSG_RESULT:
	case AMRDMA_MSG_RELEASE:
		return true;
	default:
		return false;
	}
}

/* Returns the size of the message, which has @left bytes to lie in, or 0 if it is malformed. */
size_t amrdma_parse_message(const struct amrdma_wire_msg *msg, size_t left)
{
	size_t size;

	if (left < sizeof(*msg))
		return 0;
	size = sizeof(*msg) + le16_to_cpu(msg->size);
	return size <= left && !(size % 8) && message_well_formed(msg) ? size : 0;
}
