// SPDX-License-Identifier: GPL-2.0
/* The module's stateless checks of the wire, each at the edge of what it accepts. */
#include <errno.h>
#include <kselftest_harness.h>
#include <linux/kernel.h>

#include "base/parse.h"

#define HEADER	sizeof(struct amrdma_wire_msg)

static union {
	struct amrdma_wire_msg msg;
	char bytes[AMRDMA_FRAME_SIZE];
} frame;

static struct amrdma_wire_msg *message_make(u8 type, size_t size, u32 arg)
{
	frame.msg = (struct amrdma_wire_msg) { type, .size = htole16(size), .arg = htole32(arg) };
	return &frame.msg;
}

static size_t message_parse(u8 type, size_t size, u32 arg)
{
	return amrdma_parse_message(message_make(type, size, arg), sizeof(frame));
}

static bool greeting_parses(u8 purpose, u8 status, unsigned int window)
{
	struct amrdma_wire_greeting sent = { purpose, status, .window = htole16(window) }, got;

	return amrdma_parse_greeting(&got, &sent, sizeof(sent));
}

static bool frame_parses(u32 claimed, size_t size)
{
	return amrdma_parse_frame(&(struct amrdma_wire_frame) { .size = htole32(claimed) }, size);
}

/* InfiniBand pads private data, so a hello may be longer than it was sent. */
TEST(a_hello_may_be_padded_but_not_short)
{
	struct amrdma_wire_hello got, sent[2] = {
		{ htole32(AMRDMA_WIRE_MAGIC), htole16(AMRDMA_WIRE_VERSION), .nonce[15] = 7 },
	};

	ASSERT_EQ(0, amrdma_parse_hello(&got, sent, sizeof(got)));
	EXPECT_EQ(0, memcmp(&got, sent, sizeof(got)));
	EXPECT_EQ(0, amrdma_parse_hello(&got, sent, sizeof(sent)));
	EXPECT_EQ(-EHOSTDOWN, amrdma_parse_hello(&got, sent, sizeof(got) - 1));
	EXPECT_EQ(-EHOSTDOWN, amrdma_parse_hello(&got, NULL, sizeof(got)));
}

TEST(a_hello_tells_another_version_from_another_service)
{
	struct amrdma_wire_hello got, sent = {
		htole32(AMRDMA_WIRE_MAGIC), .version = htole16(AMRDMA_WIRE_VERSION + 1),
	};

	EXPECT_EQ(-EPROTO, amrdma_parse_hello(&got, &sent, sizeof(sent)));
	sent.magic = htole32(AMRDMA_WIRE_MAGIC + 1);
	EXPECT_EQ(-EHOSTDOWN, amrdma_parse_hello(&got, &sent, sizeof(sent)));
}

TEST(a_hello_may_offer_unknown_features)
{
	struct amrdma_wire_hello got, sent = {
		htole32(AMRDMA_WIRE_MAGIC), htole16(AMRDMA_WIRE_VERSION), .features = ~0U,
	};

	EXPECT_EQ(0, amrdma_parse_hello(&got, &sent, sizeof(sent)));
}

TEST(a_greeting_has_one_size)
{
	struct amrdma_wire_greeting got, sent[2] = {
		{ AMRDMA_PURPOSE_NEW, .window = htole16(64), .proof[AMRDMA_PROOF_SIZE - 1] = 7 },
	};

	ASSERT_TRUE(amrdma_parse_greeting(&got, sent, sizeof(got)));
	EXPECT_EQ(0, memcmp(&got, sent, sizeof(got)));
	EXPECT_FALSE(amrdma_parse_greeting(&got, sent, sizeof(got) - 1));
	EXPECT_FALSE(amrdma_parse_greeting(&got, sent, sizeof(got) + 1));
}

TEST(only_whole_addresses_follow_a_greeting_and_only_so_many)
{
	const size_t head = sizeof(struct amrdma_wire_greeting);
	const size_t one = sizeof(struct amrdma_wire_address), most = AMRDMA_ADDRESSES_MAX * one;

	EXPECT_EQ(one, amrdma_parse_addresses(head + one));
	EXPECT_EQ(most, amrdma_parse_addresses(head + most));
	EXPECT_EQ(0U, amrdma_parse_addresses(head + most + one));
	EXPECT_EQ(0U, amrdma_parse_addresses(head + one + 1));
	for (size_t size = 0; size <= head; size++)
		EXPECT_EQ(0U, amrdma_parse_addresses(size));
}

TEST(a_greeting_needs_a_purpose_and_a_window)
{
	EXPECT_TRUE(greeting_parses(AMRDMA_PURPOSE_NEW, 0, AMRDMA_WINDOW_MIN));
	EXPECT_TRUE(greeting_parses(AMRDMA_PURPOSE_INQUIRE, 0, AMRDMA_WINDOW_MIN));
	EXPECT_FALSE(greeting_parses(AMRDMA_PURPOSE_NEW - 1, 0, AMRDMA_WINDOW_MIN));
	EXPECT_FALSE(greeting_parses(AMRDMA_PURPOSE_INQUIRE + 1, 0, AMRDMA_WINDOW_MIN));
	EXPECT_FALSE(greeting_parses(AMRDMA_PURPOSE_NEW, 0, AMRDMA_WINDOW_MIN - 1));
	/* A refusal for the secret tells the other node nothing else. */
	EXPECT_TRUE(greeting_parses(0, AMRDMA_HANDSHAKE_SECRET, 0));
	EXPECT_FALSE(greeting_parses(0, AMRDMA_HANDSHAKE_BUSY, 0));
}

TEST(a_frame_is_as_long_as_it_says)
{
	const size_t least = sizeof(struct amrdma_wire_frame);

	EXPECT_TRUE(frame_parses(least, least));
	EXPECT_TRUE(frame_parses(AMRDMA_FRAME_SIZE, AMRDMA_FRAME_SIZE));
	EXPECT_FALSE(frame_parses(least - 1, least - 1));
	EXPECT_FALSE(frame_parses(AMRDMA_FRAME_SIZE + 1, AMRDMA_FRAME_SIZE + 1));
	EXPECT_FALSE(frame_parses(64, 72));
	EXPECT_FALSE(frame_parses(72, 64));
}

TEST(a_message_is_aligned_and_within_its_frame)
{
	const struct amrdma_wire_msg *ack = message_make(AMRDMA_MSG_ACK, 16, 0);

	EXPECT_EQ(HEADER + 16, amrdma_parse_message(ack, HEADER + 16));
	EXPECT_EQ(0, amrdma_parse_message(ack, HEADER + 15));
	EXPECT_EQ(0, amrdma_parse_message(message_make(AMRDMA_MSG_ACK, 0, 0), HEADER - 1));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_ACK, 12, 0));
}

TEST(only_some_types_may_be_empty)
{
	for (unsigned int type = 0; type <= U8_MAX; type++) {
		bool may = type == AMRDMA_MSG_ACK || type == AMRDMA_MSG_STOP ||
			   type == AMRDMA_MSG_CLOSE || type == AMRDMA_MSG_RESULT ||
			   type == AMRDMA_MSG_DONE || type == AMRDMA_MSG_RELEASE;

		EXPECT_EQ(may ? HEADER : 0, message_parse(type, 0, 0)) TH_LOG("type %u", type);
	}
}

TEST(an_open_has_its_body_and_an_even_flow)
{
	const size_t body = sizeof(struct amrdma_wire_open);

	EXPECT_EQ(0, message_parse(AMRDMA_MSG_OPEN, body - 8, 0));
	EXPECT_EQ(HEADER + body + 8, message_parse(AMRDMA_MSG_OPEN, body + 8, 0));
	EXPECT_EQ(HEADER + body, message_parse(AMRDMA_MSG_OPEN, body, 0));
	frame.msg.flow = htole64(3);
	EXPECT_EQ(0, amrdma_parse_message(&frame.msg, sizeof(frame)));
}

TEST(data_is_its_bytes_and_at_most_one_resumed_header)
{
	EXPECT_EQ(HEADER + 64, message_parse(AMRDMA_MSG_DATA, 64, 64));
	EXPECT_EQ(HEADER + 64, message_parse(AMRDMA_MSG_DATA, 64, 56));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_DATA, 64, 48));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_DATA, 64, 72));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_DATA, 8, 0));
	/* Adding a header's size to this count would wrap to the body's size. */
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_DATA, 0, -AMRDMA_RUN_HEADER));
	EXPECT_NE(0, message_parse(AMRDMA_MSG_DATA, AMRDMA_SPAN_MAX, AMRDMA_SPAN_MAX));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_DATA, AMRDMA_SPAN_MAX + 8, AMRDMA_SPAN_MAX));
}

TEST(gets_ask_for_what_the_flow_counts)
{
	struct amrdma_wire_gets *gets = (void *)(frame.bytes + HEADER);
	const size_t two = sizeof(*gets) + 2 * sizeof(gets->parts[0]);

	gets->size = htole32(1001);
	EXPECT_EQ(HEADER + two, message_parse(AMRDMA_MSG_GET, two, 2016));
	EXPECT_EQ(HEADER + two, message_parse(AMRDMA_MSG_GET, two, 2016 + AMRDMA_RUN_HEADER));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_GET, two, 2008));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_GET, two + 8, 2016));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_GET, sizeof(*gets), 0));
	gets->size = htole32(16);
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_GET, two, 32));
	gets->size = htole32(AMRDMA_SPAN_MAX / 2);
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_GET, two, AMRDMA_SPAN_MAX));
	/* Twice this would wrap to 48. */
	gets->size = htole32(0x80000018);
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_GET, two, 48));
}

TEST(a_piece_is_within_its_extent_and_the_limit)
{
	struct amrdma_wire_piece *piece = (void *)(frame.bytes + HEADER);

	piece->extent = htole64(100);
	EXPECT_EQ(HEADER + sizeof(*piece), message_parse(AMRDMA_MSG_PIECE, sizeof(*piece), 100));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_PIECE, sizeof(*piece), 101));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_PIECE, sizeof(*piece) - 8, 100));
	piece->extent = htole64(1ULL << 32);
	EXPECT_NE(0, message_parse(AMRDMA_MSG_PIECE, sizeof(*piece), AMRDMA_PIECE_MAX));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_PIECE, sizeof(*piece), AMRDMA_PIECE_MAX + 1));
}

TEST(the_status_of_a_piece_fits_a_byte)
{
	EXPECT_EQ(HEADER, message_parse(AMRDMA_MSG_DONE, 0, U8_MAX));
	EXPECT_EQ(0, message_parse(AMRDMA_MSG_DONE, 0, U8_MAX + 1));
}

TEST_HARNESS_MAIN
