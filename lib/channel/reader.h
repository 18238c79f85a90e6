/* SPDX-License-Identifier: MIT */
#ifndef AMR_READER_H
#define AMR_READER_H

#include "channel/channel.h"

/* What amrdma_reader_read() was given, and how much it has copied there. */
struct reading {
	char *data;
	size_t room;
	struct amrdma_part part;
	int copied;		/* -EAGAIN until a record comes */
};

/* Where a reader's records come from. Both return how many they took, or an error. */
struct source {
	int (*dispatch)(struct amrdma_reader *reader, int64_t deadline);
	int (*read)(struct amrdma_reader *reader, struct reading *reading, int64_t deadline);
	void (*wake)(struct amrdma_reader *reader);
	void (*thread_runs)(struct amrdma_reader *reader, bool runs);
	void (*close)(struct amrdma_reader *reader);
	int (*set_handler)(struct amrdma_reader *reader, unsigned int id, amrdma_handler_fn handler,
			   void *arg);
};

struct amrdma_reader {
	const struct source *source;	/* NULL in a child of fork() */
	bool busy;		/* in a handler */
	size_t offset;		/* in a record that is half read */
	bool half_read;

	bool has_thread;
	bool stopping;
	pthread_t thread;
	void (*on_end)(int error, void *arg);
	void *arg;
};

bool amr_reader_copy(struct amrdma_reader *reader, struct reading *reading, unsigned int id,
		     const void *data, size_t size);

#endif
