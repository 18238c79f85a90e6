/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One endpoint whose mapping is plain memory. Nothing is sent and nothing arrives by itself: a
 * test reads the slots that the library has sealed, and writes the events and entries that it
 * wants the library to see. The helpers abort if they cannot do their part.
 */
#ifndef UNIT_PLAIN_H
#define UNIT_PLAIN_H

#include <amrdma.h>
#include <endian.h>
#include <errno.h>
#include <linux/amrdma.h>
#include <stdbool.h>

#define PLAIN_SLOTS	1024
#define PLAIN_FLOWS	64

/* Options for the endpoint, with any others that a test wants. */
#define PLAIN_OPTIONS(...) \
	(&(struct amrdma_options) { \
		.size = sizeof(struct amrdma_options), \
		.flags = AMRDMA_IOCTL | AMRDMA_NONBLOCK, \
		.pool_size = PLAIN_SLOTS * AMRDMA_SLOT_SIZE, \
		.recv_size = AMRDMA_RECV_MIN, \
		.max_peers = PLAIN_FLOWS, \
		__VA_ARGS__ \
	})

struct plain_slot {
	uint32_t flow;
	uint32_t index;
	uint32_t size;
	const char *runs;	/* as a target would get them, with the last one's header */
};

/* The mapping's indices, and how often the library has rung the doorbell. */
extern struct amrdma_control *const plain_control;
extern unsigned int plain_doorbells;

struct amrdma_endpoint *plain_open(const struct amrdma_options *options);
struct amrdma_peer *plain_dial(struct amrdma_endpoint *ep);
struct amrdma_peer *plain_connect(struct amrdma_endpoint *ep);
void plain_start_indices(struct amrdma_endpoint *ep, uint32_t first);

bool plain_take_slot(struct plain_slot *slot);
void plain_return_slot(const struct plain_slot *slot, int error, unsigned int flags);
void plain_end_flow(uint32_t flow, int error, uint64_t note);
void plain_put_runs(uint32_t flow, const void *runs, uint32_t size);
void plain_put_record(uint32_t flow, uint32_t type, const void *data, uint32_t size);

#endif
