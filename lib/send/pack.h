/* SPDX-License-Identifier: MIT */
/* Writing one record into a peer's open slot. The caller has checked for room. */
#ifndef AMR_PACK_H
#define AMR_PACK_H

#include "internal.h"

/* Room for the record, and for a header in case it starts a run. */
static inline uint32_t record_need(uint32_t size)
{
	return AMRDMA_RUN_HEADER + record_stride(size);
}

static inline uint32_t slot_room(const struct amrdma_peer *peer)
{
	return peer->capacity - AMRDMA_RUN_END(peer->commit);
}

/* Where the next record with @tag would go. */
static inline char *record_place(const struct amrdma_peer *peer, uint32_t tag)
{
	return peer->data + AMRDMA_RUN_END(peer->commit) +
	       (tag == AMRDMA_RUN_TAG(peer->commit) ? 0 : AMRDMA_RUN_HEADER);
}

/* Zeroes the padding, which would otherwise show this peer what another was sent. */
static inline void record_pad(char *place, uint32_t size)
{
	memset(place + record_stride(size) - 8, 0, 8);
}

static inline void publish(struct amrdma_peer *peer, uint64_t commit)
{
	peer->commit = commit;
	/* Pairs with the read barrier in the kernel's amrdma_sendq_refresh(). */
	store_release(peer->commit_word, htole64(commit));
}

/* Makes the record at record_place() visible to the kernel. */
static inline void record_commit(struct amrdma_peer *peer, uint32_t tag)
{
	uint64_t commit = peer->commit;

	if (unlikely(tag != AMRDMA_RUN_TAG(commit))) {
		uint32_t end = AMRDMA_RUN_END(commit);

		peer->word_limit = 0;
		/* A run's last commit word becomes its header. */
		*(__le64 *)(peer->data + AMRDMA_RUN_START(commit)) = htole64(commit);
		/* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misses the cast to 64 bits */
		commit = AMRDMA_RUN(tag, end, end + AMRDMA_RUN_HEADER);
	}
	publish(peer, commit + record_stride(tag_size(tag)));
}

static inline void record_write(struct amrdma_peer *peer, uint32_t type, const void *data,
				size_t size)
{
	uint32_t tag = type | (uint32_t)size;
	char *place = record_place(peer, tag);

	if (size % 8 || !size)
		record_pad(place, size);
	if (size == 8)
		memcpy(place, data, 8);
	else if (size)
		memcpy(place, data, size);
	record_commit(peer, tag);
}

/* Whether a record of up to RECORD_MAX bytes may go straight into the open slot. */
static inline bool record_fits(const struct amrdma_peer *peer, size_t size)
{
	return AMRDMA_RUN_END(peer->commit) + record_need(size) <= peer->limit;
}

/* Call after committing. The kernel's last look makes up for the missing fence. */
static inline bool timer_stopped(const struct amrdma_peer *peer)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return load_relaxed(peer->need_wakeup);
}

#endif
