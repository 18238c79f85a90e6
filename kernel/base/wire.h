/* SPDX-License-Identifier: GPL-2.0 */
/* The wire format, which only ever gains additions. Documentation/protocol.rst gives the rules. */
#ifndef AMRDMA_WIRE_H
#define AMRDMA_WIRE_H

#include <linux/amrdma.h>
#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/sizes.h>

#define AMRDMA_WIRE_MAGIC	0x64726d61	/* "amrd" */
#define AMRDMA_WIRE_VERSION	1
#define AMRDMA_FRAME_SIZE	32768
#define AMRDMA_WINDOW_MIN	4
#define AMRDMA_LINK_ID_SIZE	16
#define AMRDMA_PROOF_SIZE	32
/* OPENs that a node may have outstanding, and so refusals that it may have to hold. */
#define AMRDMA_OPENING_MAX	512
/* The unsent results of one flow, in bytes, from which its target drops its operations. */
#define AMRDMA_RESULTS_MAX	SZ_256K
/* PIECEs that a node may have outstanding, and the most that each may move. */
#define AMRDMA_PIECES		4
#define AMRDMA_PIECE_MAX	((u32)SZ_1M)
/* The first of those limits, with AMRDMA_FEATURE_PIECES. */
#define AMRDMA_PIECES_MANY	16
/* That may follow a greeting. */
#define AMRDMA_ADDRESSES_MAX	32

enum amrdma_handshake_status {
	AMRDMA_HANDSHAKE_OK,
	AMRDMA_HANDSHAKE_VERSION,
	AMRDMA_HANDSHAKE_BUSY,		/* try again */
	AMRDMA_HANDSHAKE_POLICY,
	AMRDMA_HANDSHAKE_MTU,
	AMRDMA_HANDSHAKE_SECRET,
	AMRDMA_HANDSHAKE_DUPLICATE,
	AMRDMA_HANDSHAKE_UNKNOWN,
	AMRDMA_HANDSHAKE_FULL,
};

/* Each frame gives its sender's window, which may then change. */
#define AMRDMA_FEATURE_WINDOW	BIT(0)
/* The node knows AMRDMA_OP_PUT_PART and AMRDMA_MSG_GET. */
#define AMRDMA_FEATURE_PARTS	BIT(1)
/* The node takes AMRDMA_PIECES_MANY outstanding PIECEs. */
#define AMRDMA_FEATURE_PIECES	BIT(2)
/* Greetings list their senders' addresses, and a lane may resume on any path. */
#define AMRDMA_FEATURE_PATHS	BIT(3)

/* The private data of a connection's request, and of its accept or reject. */
struct amrdma_wire_hello {
	__le32 magic;
	__le16 version;
	__le16 status;
	__le32 features;	/* a feature is in use if both sides offer it */
	__le32 detail;		/* with MTU, the most to ask for in bytes; with BUSY, an errno */
	u8 nonce[16];
};

enum amrdma_purpose {
	AMRDMA_PURPOSE_NEW = 1,
	AMRDMA_PURPOSE_RESUME,
	AMRDMA_PURPOSE_INQUIRE,
};

/* The first SEND each way on a connection. */
struct amrdma_wire_greeting {
	u8 purpose;
	u8 status;
	__le16 window;		/* frames */
	__le32 interface;
	__le64 node;		/* random, new each time the module loads */
	u8 link[AMRDMA_LINK_ID_SIZE];	/* the lane's ID, which is random */
	__le32 connection;	/* counts the lane's connections */
	__le32 received;	/* frames */
	__le32 pieces_done;	/* PIECEs whose DONE has come */
	__le32 lane;		/* tells apart the lanes of one pair of interfaces */
	u8 proof[AMRDMA_PROOF_SIZE];
};

/* With AMRDMA_FEATURE_PATHS, these follow the greeting in its SEND. */
struct amrdma_wire_address {
	u8 ip[16];
	__le32 interface;
	__le32 reserved;
};

#define AMRDMA_FRAME_PING	BIT(0)
#define AMRDMA_FRAME_RESENT	BIT(1)
#define AMRDMA_FRAME_BYE	BIT(2)
#define AMRDMA_FRAME_STAY	BIT(3)
#define AMRDMA_FRAME_WINDOW	GENMASK(15, 8)	/* with AMRDMA_FEATURE_WINDOW */

/* Starts each later SEND. Messages follow. */
struct amrdma_wire_frame {
	__le32 seq;		/* frames sent before this one */
	__le32 ack;		/* frames received, and so the credits returned */
	__le32 size;
	__le32 flags;
};

enum amrdma_msg_type {
	AMRDMA_MSG_OPEN = 1,	/* arg: window; body: struct amrdma_wire_open */
	AMRDMA_MSG_ACK,		/* arg: window; value: bytes accepted */
	AMRDMA_MSG_DATA,	/* arg: bytes of the flow; value: their offset */
	AMRDMA_MSG_STOP,	/* arg: reason */
	AMRDMA_MSG_CLOSE,	/* arg: reason; value: note */
	AMRDMA_MSG_RESULT,	/* value: the offset of the operations that the body replaces */
	AMRDMA_MSG_PIECE,	/* flags: the transfer's op; arg: length; value: RDMA address */
	AMRDMA_MSG_DONE,	/* arg: the status of the oldest outstanding PIECE; no flow */
	AMRDMA_MSG_RELEASE,	/* value: the number of an offer */
	AMRDMA_MSG_GET,		/* as DATA, but the body is a struct amrdma_wire_gets */
};

#define AMRDMA_ACK_PAUSE	BIT(0)
#define AMRDMA_ACK_RESUME	BIT(1)
#define AMRDMA_ACK_ASK		BIT(2)
#define AMRDMA_DATA_ACK_NOW	BIT(0)

enum amrdma_reason {
	AMRDMA_REASON_NONE,
	AMRDMA_REASON_CLOSED,
	AMRDMA_REASON_CUT,
	AMRDMA_REASON_DIED,
	AMRDMA_REASON_NO_PORT,
	AMRDMA_REASON_BAD_KEY,
	AMRDMA_REASON_FULL,
	AMRDMA_REASON_MOVED,
};

struct amrdma_wire_msg {
	u8 type;
	u8 flags;
	__le16 size;		/* of the body, a multiple of 8 */
	__le32 arg;
	__le64 flow;		/* even from the flow's opener, plus 1 towards it */
	__le64 value;
	u8 body[];
};

struct amrdma_wire_open {
	__le16 to_port;
	__le16 from_port;
	__le32 reserved;
	u8 key[AMRDMA_KEY_SIZE];
};

/* The body of an OPEN, with AMRDMA_FEATURE_PATHS. */
struct amrdma_wire_open_to {
	struct amrdma_wire_open open;
	u8 ip[16];		/* what the opener connected to */
};

/* What a part of a put or get starts with. */
struct amrdma_wire_part {
	struct amrdma_operation op;
	__le64 extent;
};

/* A run of AMRDMA_OP_GET_PART, or the rest of one, without the operations' room. */
struct amrdma_wire_gets {
	__le32 size;		/* of each operation, with its room */
	__le32 reserved;
	struct amrdma_wire_part parts[];
};

/* Asks the target to move part of a transfer, between its region and the memory of the rkey. */
struct amrdma_wire_piece {
	__le64 region;
	__le64 offset;
	__le64 extent;		/* from the offset to the transfer's end, all of it checked */
	struct amrdma_signal_op signal;	/* checked always, and raised if the length is 0 */
	__le32 rkey;
	__le32 reserved;
};

/* InfiniBand carries no more than 56 bytes in a request. */
static_assert(sizeof(struct amrdma_wire_hello) == 32);
static_assert(sizeof(struct amrdma_wire_greeting) == 80);
static_assert(sizeof(struct amrdma_wire_address) == 24);
static_assert(sizeof(struct amrdma_wire_frame) == 16);
static_assert(sizeof(struct amrdma_wire_msg) == 24);
static_assert(sizeof(struct amrdma_wire_open) == 40);
static_assert(sizeof(struct amrdma_wire_piece) == 56);
static_assert(sizeof(struct amrdma_wire_frame) +
	      2 * (sizeof(struct amrdma_wire_msg) + AMRDMA_SPAN_MAX) <= AMRDMA_FRAME_SIZE);

#endif
