/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The layouts in Documentation/protocol.rst. This peer shares no code with the
 * module or the library, so that it also tests that document.
 */
#ifndef PEER_FORMAT_H
#define PEER_FORMAT_H

#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers go out in host order");

#define WIRE_PORT	337
#define WIRE_MAGIC	0x64726d61
#define WIRE_VERSION	1
#define WINDOW_MIN	4
#define FRAME_MAX	32768
#define DATA_MAX	16320
#define PIECE_MAX	(1 << 20)
#define PIECES_MAX	4

enum answer {
	ANSWER_VERSION = 1,
	ANSWER_BUSY,
	ANSWER_POLICY,
	ANSWER_MTU,
	ANSWER_SECRET,
	ANSWER_DUPLICATE,
	ANSWER_UNKNOWN,
	ANSWER_FULL,
};

enum { FEATURE_WINDOW = 1 };

struct hello {
	uint32_t magic;
	uint16_t version;
	uint16_t answer;
	uint32_t features;
	uint32_t mtu;
	uint8_t nonce[16];
};

enum purpose { PURPOSE_NEW = 1, PURPOSE_RESUME, PURPOSE_INQUIRE };

struct greeting {
	uint8_t purpose;
	uint8_t answer;
	uint16_t window;
	uint32_t device;
	uint64_t node;
	uint8_t link[16];
	uint32_t connection;
	uint32_t received;
	uint32_t answered;
	uint32_t zero;
	uint8_t proof[32];
};

enum { FRAME_PING = 1, FRAME_RESENT = 2, FRAME_BYE = 4, FRAME_STAY = 8 };

#define FRAME_HEADER	16

struct frame {
	uint32_t seq;
	uint32_t ack;
	uint32_t size;
	uint32_t flags;
	uint64_t messages[(FRAME_MAX - FRAME_HEADER) / 8];
};

enum message_type {
	MSG_OPEN = 1,
	MSG_ACK,
	MSG_DATA,
	MSG_STOP,
	MSG_CLOSE,
	MSG_RESULT,
	MSG_PIECE,
	MSG_DONE,
	MSG_RELEASE,
};

enum { ACK_PAUSE = 1, ACK_RESUME = 2, ACK_ASK = 4 };
enum { DATA_ACK_NOW = 1 };
enum { PIECE_PUT = 1 };
enum { REASON_IN_ORDER = 1, REASON_NO_PORT = 4 };

struct message {
	uint8_t type;
	uint8_t flags;
	uint16_t size;
	uint32_t arg;
	uint64_t flow;
	uint64_t value;
};

struct open_body {
	uint16_t target_port;
	uint16_t own_port;
	uint32_t zero;
	uint8_t key[32];
};

struct piece_body {
	uint64_t region;
	uint64_t offset;
	uint64_t extent;
	uint64_t signal[3];
	uint32_t rkey;
	uint32_t zero;
};

struct run {
	uint16_t end;
	uint16_t start;
	uint32_t tag;
};

enum kind { KIND_OPERATION, KIND_CALL, KIND_REQUEST, KIND_LIBRARY };
enum { LIBRARY_ANSWER = 3 };

#define TAG(kind, id, size)	((uint32_t)(id) << 16 | (uint32_t)(kind) << 14 | (uint32_t)(size))
#define TAG_SIZE(tag)		((tag) & 0x3fff)
#define TAG_KIND(tag)		((tag) >> 14 & 3)
#define TAG_ID(tag)		((tag) >> 16)

_Static_assert(sizeof(struct hello) == 32 && sizeof(struct greeting) == 80 &&
	       sizeof(struct frame) == FRAME_MAX && sizeof(struct message) == 24 &&
	       sizeof(struct open_body) == 40 && sizeof(struct piece_body) == 56, "no padding");

#endif
