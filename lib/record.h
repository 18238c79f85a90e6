/* SPDX-License-Identifier: MIT */
/*
 * What one library puts in a run for another. A run's tag gives the kind, ID and
 * size of all its records. Documentation/protocol.rst has the rules.
 */
#ifndef AMR_RECORD_H
#define AMR_RECORD_H

#include <linux/amrdma.h>
#include <stdint.h>

/* Kind 0 is kept for operations that the target's kernel carries out. */
enum record_kind {
	KIND_CALL = 1,
	KIND_REQUEST,		/* a call that wants an answer */
	KIND_CONTROL,
};

/* The IDs of KIND_CONTROL. */
enum control_id {
	CONTROL_FRAGMENT,
	CONTROL_SYNC,
	CONTROL_STATUS,
	CONTROL_ANSWER,
	CONTROL_ANSWER_TO,
	CONTROL_ASIDE,
};

#define RECORD_MAX	(AMRDMA_SPAN_MAX - AMRDMA_RUN_HEADER)
/* A broadcast puts a header before the largest payload. */
#define ASSEMBLED_MAX	((16U << 20) + 8)
/* Requests that may be unanswered on a flow. */
#define REQUESTS_MAX	65536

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

static inline uint32_t tag_id(uint32_t tag)
{
	return tag >> 16;
}

/* Even an empty record takes room, so that a run's length gives its count. */
static inline uint32_t record_stride(uint32_t size)
{
	return size ? (size + 7) & ~7U : 8;
}

/* Starts each piece of a record that is sent in pieces. */
struct fragment {
	__le32 type;
	__le32 total;		/* in the first piece; 0 in the rest */
};

enum refusal {
	REFUSED_NO_HANDLER = 1,
	REFUSED_NO_MEMORY,
};

/* Answers CONTROL_SYNC, and reports refused calls unasked. Counts are totals. */
struct status {
	__le64 consumed;	/* run or refused */
	__le64 refused;
	__le32 id;		/* of the last one refused */
	__le32 refusal;
};

/*
 * Both sides number a flow's requests, and an answer is for the one after the
 * last answer's unless this comes first. With an error, no answer follows.
 * As CONTROL_ASIDE, it leaves that count, and a record that is half sent, alone.
 */
struct answer_to {
	__le32 number;
	__le32 error;
};

#endif
