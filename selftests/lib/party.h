/* SPDX-License-Identifier: GPL-2.0 */
/* An endpoint that checks the numbered calls it gets, and counts all that it hears. */
#ifndef PARTY_H
#define PARTY_H

#include <amrdma.h>

#include "util.h"

enum {
	NUMBERED,	/* checks that it is the peer's next, with the right length and bytes */
	NUMBERED_TOO,	/* the same, so that runs also break on the ID */
	FLOOD,		/* sends numbered calls back, going on whenever there is room */
	FIRST_FREE_ID,
	UNKNOWN_ID = 999,
};

#define SMALLEST	(64 * KIB)
/* A put or get of this size is too long to go in parts, on any device. */
#define BY_RDMA		(132 * KIB)
#define NEVER_US	60000000

struct flood {
	uint64_t count;
	uint64_t size;
};

struct tally {
	int64_t calls;
	int64_t bytes;
	int64_t wrong;		/* also counts handlers that nested */
	int64_t arrived;
	int64_t closed;
	int64_t failed;
	int64_t calls_at_end;	/* when the last peer closed or failed */
	int64_t errors;
	int64_t error;		/* the last, and its details */
	int64_t id;
	int64_t not_run;
	int64_t unknown;
	int64_t rooms;
	int64_t refusals;	/* -ENOBUFS, in a flood */
	int64_t flooded;
	int64_t extra;		/* for the handlers of server_prepare() */
};

struct party {
	struct amrdma_endpoint *ep;
	struct tally tally;
	struct amrdma_peer *last_arrived;
	bool in_handler;
};

#define OPTIONS(...) \
	(&(struct amrdma_options) { .size = sizeof(struct amrdma_options), __VA_ARGS__ })
#define CONNECT_OPTIONS(...) \
	(&(struct amrdma_connect_options) { \
		.size = sizeof(struct amrdma_connect_options), __VA_ARGS__ })
#define CALL_OPTIONS(...) \
	(&(struct amrdma_call_options) { .size = sizeof(struct amrdma_call_options), __VA_ARGS__ })

void party_open(struct party *party, const struct amrdma_options *options);
struct amrdma_peer *party_connect(struct party *party, int node, int port);
struct amrdma_peer *party_connect_to(struct party *party, const char *host, int port);
/* Runs handlers until a count in the party's tally reaches @value. */
void party_await(struct party *party, const int64_t *count, int64_t value);

uint64_t next_number(struct amrdma_peer *peer);
void fill_numbered(void *data, size_t size, uint64_t number);
bool is_numbered(const void *data, size_t size, uint64_t number);
/* For a call that fill_numbered() built by hand. */
void count_numbered(struct amrdma_peer *peer);
int try_numbered(struct amrdma_peer *peer, size_t size, const struct amrdma_call_options *options);
void send_numbered(struct amrdma_peer *peer, uint64_t count, size_t size);
/* Sends without waiting until there is no room for @quiet_ms. Returns how many went. */
int64_t fill_window(struct party *party, struct amrdma_peer *peer, size_t size, int quiet_ms);
uint64_t mix(uint64_t x);
size_t mixed_size(uint64_t number);

#endif
