// SPDX-License-Identifier: GPL-2.0
/* The memory behind plain.h. The linker sends the library's system calls here. */
#include <assert.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "library.h"
#include "plain.h"

#define DESCS	(4 * PLAIN_SLOTS)
#define EVENTS	(4 * PLAIN_SLOTS)

static struct mapping {
	struct amrdma_control control;
	struct amrdma_desc descs[DESCS];
	struct amrdma_event events[EVENTS];
	__le64 commits[PLAIN_SLOTS];
	char pool[PLAIN_SLOTS][AMRDMA_SLOT_SIZE];
	char ring[AMRDMA_RECV_MIN + sizeof(struct amrdma_recv_entry) + AMRDMA_SPAN_MAX];
} map;

struct amrdma_control *const plain_control = &map.control;
unsigned int plain_doorbells;

static int device = -1;
static uint32_t flow_count, send_head;
static uint32_t open_slots[PLAIN_FLOWS];	/* 1 + the index, or 0 */

static void event_post(struct amrdma_event event)
{
	assert(map.control.event_tail - map.control.event_head < EVENTS);
	map.events[map.control.event_tail++ % EVENTS] = event;
}

static void setup_describe(struct amrdma_cmd_setup *setup)
{
	assert(setup->pool_size == sizeof(map.pool) && setup->recv_size == AMRDMA_RECV_MIN);
	setup->out_port = 1;
	setup->out_map_size = sizeof(map);
	setup->out_desc_offset = offsetof(struct mapping, descs);
	setup->out_desc_count = DESCS;
	setup->out_event_offset = offsetof(struct mapping, events);
	setup->out_event_count = EVENTS;
	setup->out_commit_offset = offsetof(struct mapping, commits);
	setup->out_pool_offset = offsetof(struct mapping, pool);
	setup->out_recv_offset = offsetof(struct mapping, ring);
}

void *__real_mmap(void *addr, size_t size, int prot, int flags, int fd, off_t offset);
int __real_munmap(void *addr, size_t size);

/* The descriptor is always readable, so the library never sleeps. */
int __wrap_open(const char *path, int flags, ...)
{
	assert(!strcmp(path, "/dev/amrdma") && device < 0);
	device = eventfd(1, 0);
	return device;
}

int __wrap_ioctl(int fd, unsigned long number, ...)
{
	va_list args;
	void *cmd;

	assert(fd == device);
	va_start(args, number);
	cmd = va_arg(args, void *);
	va_end(args);
	switch (number) {
	case AMRDMA_CMD_VERSION:
		return AMRDMA_ABI_VERSION;
	case AMRDMA_CMD_SETUP:
		setup_describe(cmd);
		return 0;
	case AMRDMA_CMD_CONNECT:
		assert(flow_count < PLAIN_FLOWS);
		return (int)flow_count++;
	case AMRDMA_CMD_DOORBELL:
		plain_doorbells++;
		return 0;
	case AMRDMA_CMD_WAKE:
		event_post((struct amrdma_event) { .type = AMRDMA_EVENT_WOKEN });
		return 0;
	default:
		return 0;
	}
}

void *__wrap_mmap(void *addr, size_t size, int prot, int flags, int fd, off_t offset)
{
	return fd >= 0 && fd == device ? &map : __real_mmap(addr, size, prot, flags, fd, offset);
}

int __wrap_munmap(void *addr, size_t size)
{
	return addr == &map ? 0 : __real_munmap(addr, size);
}

/* Once in a test. The harness gives each test a process of its own. */
struct amrdma_endpoint *plain_open(const struct amrdma_options *options)
{
	struct amrdma_endpoint *ep;

	if (amrdma_open(options, &ep))
		abort();
	return ep;
}

/* A peer whose target has not replied. Flows are numbered from 0, in the order of dialling. */
struct amrdma_peer *plain_dial(struct amrdma_endpoint *ep)
{
	const struct amrdma_connect_options options = { sizeof(options), .flags = AMRDMA_ASYNC };
	struct amrdma_peer *peer;

	if (amrdma_connect(ep, "127.0.0.1:1", &options, &peer))
		abort();
	return peer;
}

struct amrdma_peer *plain_connect(struct amrdma_endpoint *ep)
{
	struct amrdma_peer *peer = plain_dial(ep);

	event_post((struct amrdma_event) { AMRDMA_EVENT_CONNECTED, .index = flow_count - 1 });
	amrdma_poll(ep, 0, 0);
	return peer;
}

/* Makes a new endpoint look as if each of its rings had already counted up to @first. */
void plain_start_indices(struct amrdma_endpoint *ep, uint32_t first)
{
	assert(!flow_count && first % 8 == 0);
	send_head = first;
	map.control = (struct amrdma_control) {
		.send_tail = first,
		.recv_head = first,
		.recv_tail = first,
		.event_head = first,
		.event_tail = first,
	};
	ep->pool.tail = first;
	ep->pool.rung_tail = first;
	ep->events.next = first;
	ep->cursor.head = first;
}

/* Gives the next slot that the send ring seals, or returns false. */
bool plain_take_slot(struct plain_slot *slot)
{
	while (send_head != map.control.send_tail) {
		const struct amrdma_desc *desc = &map.descs[send_head++ % DESCS];
		uint32_t sealed = open_slots[desc->flow];
		uint64_t commit;
		char *runs;

		assert(desc->op == AMRDMA_DESC_OPEN || desc->op == AMRDMA_DESC_SEAL);
		open_slots[desc->flow] = desc->op == AMRDMA_DESC_OPEN ? desc->slot + 1 : 0;
		if (!sealed--)
			continue;
		runs = (char *)&map.pool + sealed * AMRDMA_SLOT_SIZE;
		commit = le64toh(map.commits[sealed]);
		memcpy(runs + AMRDMA_RUN_START(commit), &map.commits[sealed], AMRDMA_RUN_HEADER);
		*slot = (struct plain_slot) { desc->flow, sealed, AMRDMA_RUN_END(commit), runs };
		return true;
	}
	return false;
}

/* @error is a positive errno, as in an event. */
void plain_return_slot(const struct plain_slot *slot, int error, unsigned int flags)
{
	event_post((struct amrdma_event) { AMRDMA_EVENT_SLOT, flags, error, slot->index, 0 });
}

void plain_end_flow(uint32_t flow, int error, uint64_t note)
{
	event_post((struct amrdma_event) { AMRDMA_EVENT_ENDED, 0, error, flow, note });
}

/* Adds an entry to the receive ring. */
void plain_put_runs(uint32_t flow, const void *runs, uint32_t size)
{
	struct amrdma_recv_entry entry = { flow, size };
	char *place = map.ring + map.control.recv_tail % AMRDMA_RECV_MIN;

	map.control.recv_tail += sizeof(entry) + size;
	assert(map.control.recv_tail - map.control.recv_head <= AMRDMA_RECV_MIN);
	memcpy(place, &entry, sizeof(entry));
	memcpy(place + sizeof(entry), runs, size);
}

/* Adds an entry of one record. */
void plain_put_record(uint32_t flow, uint32_t type, const void *data, uint32_t size)
{
	uint32_t end = AMRDMA_RUN_HEADER + record_stride(size);
	uint64_t run[AMRDMA_SPAN_MAX / 8] = { htole64(AMRDMA_RUN(type | size, 0, end)) };

	assert(end <= sizeof(run));
	memcpy(run + 1, data, size);
	plain_put_runs(flow, run, end);
}
