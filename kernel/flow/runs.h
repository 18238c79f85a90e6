/* SPDX-License-Identifier: GPL-2.0 */
/* Telling the runs of a DATA message apart. The sending process chose every byte. */
#ifndef AMRDMA_RUNS_H
#define AMRDMA_RUNS_H

#include <linux/amrdma.h>
#include <linux/kernel.h>

enum amrdma_run_kind {
	AMRDMA_RUN_OPAQUE,
	AMRDMA_RUN_OPERATIONS,	/* one or more, each whole and with a header */
	AMRDMA_RUN_SKIPPED,
};

struct amrdma_run {
	const void *start;
	u32 size;		/* with its header */
	u32 tag;
	enum amrdma_run_kind kind;
};

/*
 * Returns false at the end. Both pointers are 8-byte aligned. Nonsense makes all
 * the rest opaque: the target's library refuses it, and the lane goes on.
 */
static inline bool amrdma_run_parse(struct amrdma_run *run, const void *pos, const void *end)
{
	u32 size, stride, tag;
	u64 header;

	if (pos == end)
		return false;
	header = le64_to_cpu(*(const __le64 *)pos);
	size = AMRDMA_RUN_END(header) - AMRDMA_RUN_START(header);
	tag = AMRDMA_RUN_TAG(header);
	stride = ALIGN(AMRDMA_TAG_SIZE(tag), 8);

	*run = (struct amrdma_run) { .start = pos, .size = end - pos, .tag = tag };
	if (size <= AMRDMA_RUN_HEADER || size > run->size || size % 8)
		return true;
	if (tag == AMRDMA_TAG_SKIP)
		run->kind = AMRDMA_RUN_SKIPPED;
	else if (tag & AMRDMA_TAG_OPAQUE)
		run->kind = AMRDMA_RUN_OPAQUE;
	else if (AMRDMA_TAG_SIZE(tag) >= sizeof(struct amrdma_operation) &&
		 !((size - AMRDMA_RUN_HEADER) % stride))
		run->kind = AMRDMA_RUN_OPERATIONS;
	else
		return true;
	run->size = size;
	return true;
}

#endif
