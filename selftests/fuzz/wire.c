// SPDX-License-Identifier: GPL-2.0
/*
 * Fuzzes kernel/base/parse.c and flow/runs.h. Each input is tried as a hello, a greeting
 * and a frame. What they accept is read as the module reads it, with no further check.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "flow/runs.h"
#include "fuzz.h"

static void try_hello(const void *data, size_t size)
{
	struct amrdma_wire_hello hello;
	int err = amrdma_parse_hello(&hello, data, size);

	require(amrdma_parse_hello(&hello, NULL, size) == -EHOSTDOWN);
	if (err == -EHOSTDOWN)
		return;
	require(size >= sizeof(hello) && !memcmp(&hello, data, sizeof(hello)));
	require(le32toh(hello.magic) == AMRDMA_WIRE_MAGIC);
	require(err == (le16toh(hello.version) == AMRDMA_WIRE_VERSION ? 0 : -EPROTO));
}

static void try_greeting(const void *data, size_t size)
{
	struct amrdma_wire_greeting greeting;

	if (!amrdma_parse_greeting(&greeting, data, size))
		return;
	require(size == sizeof(greeting) && !memcmp(&greeting, data, size));
	if (greeting.status == AMRDMA_HANDSHAKE_SECRET)
		return;
	require(greeting.purpose && greeting.purpose <= AMRDMA_PURPOSE_INQUIRE);
	require(le16toh(greeting.window) >= AMRDMA_WINDOW_MIN);
}

/* As execute_run() does: each operation is read, and its copy in a RESULT is written. */
static void walk_operations(const struct amrdma_run *run)
{
	size_t size = AMRDMA_TAG_SIZE(run->tag), length = run->size - AMRDMA_RUN_HEADER;
	void *copy;

	require(!(run->tag & AMRDMA_TAG_OPAQUE));
	require(run->size > AMRDMA_RUN_HEADER && size >= sizeof(struct amrdma_operation));
	copy = exact_copy(run->start + AMRDMA_RUN_HEADER, length, length);
	for (size_t at = 0; at < length; at += ALIGN(size, 8))
		touch(copy + at, size);
	free(copy);
}

static void walk_runs(const void *pos, const void *end)
{
	struct amrdma_run run;

	for (; amrdma_run_parse(&run, pos, end); pos += run.size) {
		require(run.start == pos && run.size && !(run.size % 8) && run.size <= end - pos);
		touch(run.start, run.size);
		if (run.kind == AMRDMA_RUN_OPERATIONS)
			walk_operations(&run);
		else if (run.kind == AMRDMA_RUN_SKIPPED)
			require(run.tag == AMRDMA_TAG_SKIP);
		else
			require(run.tag & AMRDMA_TAG_OPAQUE || pos + run.size == end);
	}
	require(pos == end);
}

static void use_gets(const struct amrdma_wire_gets *gets, u32 size, u32 arg)
{
	u64 count = (size - sizeof(*gets)) / sizeof(gets->parts[0]), each = le32toh(gets->size);

	touch(gets->parts, count * sizeof(gets->parts[0]));
	require(count && each >= sizeof(gets->parts[0]) && arg <= AMRDMA_SPAN_MAX);
	require(arg - count * ALIGN(each, 8) <= AMRDMA_RUN_HEADER && !(arg % 8));
}

static void use_message(const struct amrdma_wire_msg *msg)
{
	const struct amrdma_wire_piece *piece = (const void *)msg->body;
	u32 size = le16toh(msg->size), arg = le32toh(msg->arg);

	touch(msg->body, size);
	switch (msg->type) {
	case AMRDMA_MSG_OPEN:
		touch(msg->body, sizeof(struct amrdma_wire_open));
		require(!(le64toh(msg->flow) & 1));
		break;
	case AMRDMA_MSG_DATA:
		/* The receive ring has only this much room past its end. */
		require(size <= AMRDMA_SPAN_MAX);
		require(arg && arg <= size && !(arg % 8) && size - arg <= AMRDMA_RUN_HEADER);
		walk_runs(msg->body, msg->body + size);
		break;
	case AMRDMA_MSG_GET:
		use_gets((const void *)msg->body, size, arg);
		break;
	case AMRDMA_MSG_PIECE:
		touch(piece, sizeof(*piece));
		require(arg <= AMRDMA_PIECE_MAX && arg <= le64toh(piece->extent));
		break;
	case AMRDMA_MSG_DONE:
		require(arg == (u8)arg);
		break;
	default:
		require(msg->type >= AMRDMA_MSG_OPEN && msg->type <= AMRDMA_MSG_RELEASE);
	}
}

static void try_frame(const struct amrdma_wire_frame *frame, size_t left)
{
	const void *pos;
	size_t size;

	if (!amrdma_parse_frame(frame, left))
		return;
	require(left >= sizeof(*frame) && left <= AMRDMA_FRAME_SIZE);
	require(left == le32toh(frame->size));
	pos = frame + 1;
	for (left -= sizeof(*frame); (size = amrdma_parse_message(pos, left)); left -= size) {
		struct amrdma_wire_msg *msg;

		require(size >= sizeof(*msg) && size <= left && !(size % 8));
		/* On its own, so that a read into the next message is caught. */
		msg = exact_copy(pos, size, size);
		require(amrdma_parse_message(msg, size) == size);
		use_message(msg);
		free(msg);
		pos += size;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct amrdma_wire_frame *frame;
	size_t claimed;

	try_hello(data, size);
	try_greeting(data, size);
	try_frame((const void *)data, size);
	if (size < sizeof(*frame))
		return 0;

	/* Again at the size that it claims, so that short inputs reach the upper limits. */
	claimed = le32toh(((const struct amrdma_wire_frame *)data)->size);
	if (claimed != size && claimed < 2UL * AMRDMA_FRAME_SIZE) {
		frame = exact_copy(data, size, claimed);
		try_frame(frame, claimed);
		free(frame);
	}
	return 0;
}

static void seed_frame(u32 size)
{
	const struct amrdma_wire_frame frame = { .size = htole32(sizeof(frame) + size) };

	seed_add(&frame, sizeof(frame));
}

/* @words start the body, and the rest of it is zeros. Only a last message may leave those out. */
static void seed_message(u8 type, u32 arg, u32 size, const u64 *words, size_t count)
{
	const struct amrdma_wire_msg msg = { type, 0, htole16(size), htole32(arg), 0, 0 };

	seed_add(&msg, sizeof(msg));
	for (size_t i = 0; i < count; i++)
		seed_add(&(__le64){ htole64(words[i]) }, sizeof(__le64));
}

void write_seeds(void)
{
	const struct amrdma_wire_hello hello = {
		.magic = htole32(AMRDMA_WIRE_MAGIC),
		.version = htole16(AMRDMA_WIRE_VERSION),
	};
	const struct amrdma_wire_greeting greeting = {
		.purpose = AMRDMA_PURPOSE_NEW,
		.window = htole16(AMRDMA_WINDOW_MIN),
	};
	const u64 runs[] = {
		AMRDMA_RUN(AMRDMA_TAG(AMRDMA_OP_ADD, 24), 0, 32), 1, 0, 1,
		AMRDMA_RUN(AMRDMA_TAG_SKIP, 32, 48), 0,
		AMRDMA_RUN(AMRDMA_TAG_OPAQUE | 8, 48, 64), 0,
	};
	const u64 piece[7] = { 1, 0, AMRDMA_PIECE_MAX };
	const u32 header = sizeof(struct amrdma_wire_msg);

	seed_add(&hello, sizeof(hello));
	seed_end();
	seed_add(&greeting, sizeof(greeting));
	seed_end();
	for (int type = AMRDMA_MSG_OPEN; type <= AMRDMA_MSG_RELEASE; type++) {
		seed_frame(2 * header + sizeof(piece));
		seed_message(type, sizeof(piece), sizeof(piece), piece, 7);
		seed_message(AMRDMA_MSG_ACK, 0, 0, NULL, 0);
		seed_end();
	}
	seed_frame(header + sizeof(runs));
	seed_message(AMRDMA_MSG_DATA, sizeof(runs), sizeof(runs), runs, 8);
	seed_end();
	for (u32 size = AMRDMA_SPAN_MAX; size <= AMRDMA_SPAN_MAX + 8; size += 8) {
		seed_frame(header + size);
		seed_message(AMRDMA_MSG_DATA, AMRDMA_SPAN_MAX, size, runs, 8);
		seed_end();
	}
}
