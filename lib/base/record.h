/* SPDX-License-Identifier: MIT */
/*
 * What one library puts in a run for another. A run's tag gives the kind, ID and
 * size of all its records. Documentation/protocol.rst has the rules.
 */
#ifndef AMR_RECORD_H
#define AMR_RECORD_H

#include <linux/amrdma.h>
#include <stdbool.h>
#include <stdint.h>

enum record_kind {
	KIND_OPERATION,		/* the target's kernel carries it out */
	KIND_CALL,
	KIND_REQUEST,		/* a call that wants a reply */
	KIND_CONTROL,
};

/* The IDs of KIND_CONTROL. */
enum control_id {
	CONTROL_FRAGMENT,
	CONTROL_SYNC,
	CONTROL_STATUS,
	CONTROL_REPLY,
	CONTROL_REPLY_TO,
	CONTROL_REPLY_UNORDERED,
	CONTROL_BULK,
	CONTROL_SHARED_OFFER,
	CONTROL_SHARED_RESUME,
	CONTROL_HOLD,
};

#define RECORD_MAX	(AMRDMA_SPAN_MAX - AMRDMA_RUN_HEADER)
/* A broadcast puts a header before the largest payload. */
#define ASSEMBLED_MAX	((16U << 20) + 8)
/* Requests that may wait for a reply on a flow, without RECORD_FEATURE_UNLIMITED. */
#define REQUESTS_MAX	65536
#define BULK_CALLS_MAX	1024
/* Set in the numbers of bulk calls, which are not counted with other requests. */
#define BULK_NUMBER	(UINT64_C(1) << 63)

/* A tag without the size. */
static inline uint32_t record_type(enum record_kind kind, uint32_t id)
{
	return id << 16 | (uint32_t)kind << 14;
}

static inline uint32_t tag_size(uint32_t tag)
{
	return tag & 0x3fff;
}

static inline enum record_kind tag_kind(uint32_t tag)
{
	return tag >> 14 & 3;
}

static inline bool tag_is_call(uint32_t tag)
{
	return tag_kind(tag) == KIND_CALL || tag_kind(tag) == KIND_REQUEST;
}

static inline uint32_t tag_id(uint32_t tag)
{
	return tag >> 16;
}

/* Even an empty record takes room, so that a run's length gives its count. */
static inline uint32_t record_stride(uint32_t size)
{
	return size ? (size + 7) & ~7U : 8;
}

/* Starts each fragment of a record that is too long for the room there is. */
struct fragment {
	__le32 type;
	__le32 total;		/* in the first fragment; 0 in the rest */
};

enum refusal {
	REFUSED_NO_HANDLER = 1,
	REFUSED_NO_MEMORY,
};

/* Replies to CONTROL_SYNC, and reports refused calls unasked. Counts are totals. */
struct status {
	__le64 consumed;	/* run or refused */
	__le64 refused;
	__le32 id;		/* of the last one refused */
	__le32 refusal;
};

/* The sender takes part in the exchange of features. */
#define RECORD_FEATURE_EXCHANGE	(UINT64_C(1) << 0)
/* It understands CONTROL_HOLD. */
#define RECORD_FEATURE_HOLD	(UINT64_C(1) << 1)
/* It takes more requests than REQUESTS_MAX, and more bulk calls than BULK_CALLS_MAX. */
#define RECORD_FEATURE_UNLIMITED	(UINT64_C(1) << 2)

/*
 * The payload of CONTROL_SYNC, which may also be empty. It follows struct status too, but only
 * to a peer that has sent such a payload. Unknown bits, and any bytes after them, are ignored.
 */
struct features {
	__le64 bits;
};

/* What a rank can leave. Each is made of the collectives of one stream. */
enum phase_kind {
	PHASE_QUIESCE,
	PHASE_SYMMETRIC,
	PHASE_KINDS,
};

/* A CONTROL_SYNC that comes before a rank's first call to a peer after it has left a phase. */
struct mark {
	struct features features;
	__le32 left[PHASE_KINDS];	/* the stream's next sequence number, at that time */
};

/* The payload of CONTROL_HOLD. */
struct hold {
	__le64 on;		/* 1 asks the peer to make no more calls, and 0 lets it go on */
};

/* What became of a call that ended with an error. */
enum fate {
	FATE_UNKNOWN,
	FATE_NOT_RUN,
	FATE_OWN_ERROR,		/* its handler chose the error */
	FATE_REPLY_LOST,	/* it ran, but its reply could not be delivered */
};

/*
 * Both sides number a flow's requests, and a reply is for the one after the
 * last reply's unless this comes first. With an error, no reply follows.
 * As CONTROL_REPLY_UNORDERED, it leaves that count, and a record that is half sent, alone.
 */
struct reply_to {
	__le64 number;
	__le32 error;
	__le16 handler;		/* with an error: 1 + its ID, or 0 */
	__le16 fate;
};

/* How a slot of a shared ring has ended. */
enum shared_end {
	SHARED_OPEN,
	SHARED_NEXT,
	SHARED_PAUSE,		/* read on only after a CONTROL_SHARED_RESUME */
};

/* The receiver clears the first two before it frees the slot. */
struct shared_slot {
	__le64 commit;
	uint32_t end;
	uint32_t reserved[13];
	char data[AMRDMA_SPAN_MAX];
};

/* Both processes are on one node, so all but the runs is in host order. */
struct shared_ring {
	struct amrdma_shared_control control;
	uint32_t freed;		/* slots */
	uint32_t progress;	/* changes with each batch of the flow that the receiver takes */
	uint32_t reserved[926];
	struct shared_slot slots[AMRDMA_SHARED_SLOTS];
};

_Static_assert(sizeof(struct shared_ring) == AMRDMA_SHARED_SIZE, "it is the module's layout");

/* The arguments follow. */
struct bulk_header {
	__le64 number;		/* of the request, and of a pull's offer */
	__le64 size;
	__le64 region;		/* where a push has put the data; 0 for a pull */
	__le64 offset;
	__le64 result_region;	/* unless 0, the reply is the length of what was put there */
	__le64 result_offset;
	__le64 result_length;
	__le32 id;
	__le32 reserved;
};

#endif
