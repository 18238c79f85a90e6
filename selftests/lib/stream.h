/* SPDX-License-Identifier: GPL-2.0 */
/* Threads that write numbered records to a channel, and a check of all that is read. */
#ifndef STREAM_H
#define STREAM_H

#include "party.h"

#define WRITERS		16
#define RECORD_MOST	400
#define RECORD_ID	7

#define CHANNEL_OPTIONS(...) \
	(&(struct amrdma_channel_options) { \
		.size = sizeof(struct amrdma_channel_options), __VA_ARGS__ })

struct stream {
	uint64_t next[WRITERS];
	uint64_t records;
	uint64_t wrong;
	int end;
};

/* Returns the size. @record has room for RECORD_MOST bytes. */
size_t stream_record(uint64_t *record, unsigned int writer, uint64_t number);
void stream_check(struct amrdma_call *call, const void *data, size_t size, void *stream);
void stream_end(int error, void *stream);
/* Returns when WRITERS threads have written @count records each, with flushes racing. */
void stream_write(struct amrdma_channel *channel, uint64_t count);
struct amrdma_channel *new_channel(const struct amrdma_channel_options *options);

#endif
