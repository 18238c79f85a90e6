/* SPDX-License-Identifier: GPL-2.0 */
/* An endpoint that speaks the module's ABI itself, with no library. */
#ifndef RAW_H
#define RAW_H

#include <liburing.h>
#include <linux/amrdma.h>

#include "party.h"

/* A call to NUMBERED, as Documentation/protocol.rst lays it out. */
#define CALL_TAG(size)	(NUMBERED << 16 | 1U << 14 | (size))

struct raw {
	int fd;
	bool by_uring;
	struct io_uring ring;
	struct amrdma_cmd_setup setup;
	char *map;
	struct amrdma_control *control;
};

/* Fills in raw->setup with the smallest rings. A test may change that before raw_set_up(). */
void raw_open(struct raw *raw, bool by_uring);
/* Returns the command's result, or its negative errno. */
int raw_command(struct raw *raw, unsigned int number, uintptr_t arg);
void *raw_map(struct raw *raw, size_t size, int flags);
void raw_set_up(struct raw *raw);
/* Opens a flow to a port of this node, and returns its index. */
int raw_connect(struct raw *raw, int port);
/* Takes events up to the next one of this type. */
struct amrdma_event raw_await(struct raw *raw, enum amrdma_event_type type);
/* Sends a numbered call of 8 bytes as a span, with this commit word. */
int raw_send_numbered(struct raw *raw, int flow, uint64_t number, uint64_t word);
/* Sends more numbered calls than the smallest receive ring holds. Returns how many. */
int64_t raw_overfill(struct raw *raw, int flow);

#endif
