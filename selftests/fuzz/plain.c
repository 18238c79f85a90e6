// SPDX-License-Identifier: GPL-2.0
/* Stands in for the library's system calls, which the Makefile renames. */
#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "fuzz.h"
#include "plain.h"

#define SLOTS	(AMRDMA_POOL_MIN / AMRDMA_SLOT_SIZE)
#define EVENTS	(2 * AMRDMA_TRANSFERS_MAX)

static struct mapping {
	struct amrdma_control control;
	struct amrdma_desc descs[4 * SLOTS];
	struct amrdma_event events[EVENTS];
	__le64 commits[SLOTS];
	char pool[AMRDMA_POOL_MIN];
	char ring[AMRDMA_RECV_MIN + sizeof(struct amrdma_recv_entry) + AMRDMA_SPAN_MAX];
} map;

static char region[PLAIN_REGION_SIZE];
static uint32_t transfers[AMRDMA_TRANSFERS_MAX], transfer_count;
static struct amrdma_recv_entry *entry;

void plain_post(struct amrdma_event event)
{
	require(map.control.event_tail - map.control.event_head < EVENTS);
	map.events[map.control.event_tail++ % EVENTS] = event;
}

/* Only the latest entry may be read, so the one before must have been consumed. */
void plain_put_entry(__u32 flow, const void *runs, __u32 size)
{
	require(plain_consumed());
	if (entry)
		ASAN_POISON_MEMORY_REGION(entry, sizeof(*entry) + entry->size);
	else
		ASAN_POISON_MEMORY_REGION(map.ring, sizeof(map.ring));
	entry = (void *)map.ring + map.control.recv_tail % AMRDMA_RECV_MIN;
	ASAN_UNPOISON_MEMORY_REGION(entry, sizeof(*entry) + size);
	*entry = (struct amrdma_recv_entry) { flow, size };
	memcpy(entry + 1, runs, size);
	map.control.recv_tail += sizeof(*entry) + size;
}

bool plain_consumed(void)
{
	return map.control.recv_head == map.control.recv_tail;
}

void plain_end_transfers(int error)
{
	for (uint32_t i = 0; i < transfer_count; i++)
		plain_post((struct amrdma_event) {
			.type = AMRDMA_EVENT_TRANSFER,
			.error = error,
			.index = transfers[i],
			.value = AMRDMA_STATUS_STALE,
		});
	transfer_count = 0;
}

static void set_up(struct amrdma_cmd_setup *setup)
{
	require(setup->pool_size == AMRDMA_POOL_MIN && setup->recv_size == AMRDMA_RECV_MIN);
	memset(&map.control, 0, sizeof(map.control));
	setup->out_map_size = sizeof(map);
	setup->out_desc_offset = offsetof(struct mapping, descs);
	setup->out_desc_count = 4 * SLOTS;
	setup->out_event_offset = offsetof(struct mapping, events);
	setup->out_event_count = EVENTS;
	setup->out_commit_offset = offsetof(struct mapping, commits);
	setup->out_pool_offset = offsetof(struct mapping, pool);
	setup->out_recv_offset = offsetof(struct mapping, ring);
}

static int resolve(struct amrdma_cmd_resolve *cmd)
{
	if (cmd->region != PLAIN_REGION)
		return AMRDMA_STATUS_STALE;
	if (cmd->offset > sizeof(region) || cmd->length > sizeof(region) - cmd->offset)
		return AMRDMA_STATUS_RANGE;
	cmd->out_addr = (uintptr_t)(region + cmd->offset);
	return AMRDMA_STATUS_OK;
}

static int command(unsigned long number, void *cmd)
{
	switch (number) {
	case AMRDMA_CMD_VERSION:
		return AMRDMA_ABI_VERSION;
	case AMRDMA_CMD_SETUP:
		set_up(cmd);
		break;
	case AMRDMA_CMD_RESOLVE:
		return resolve(cmd);
	case AMRDMA_CMD_TRANSFER:
		require(transfer_count < AMRDMA_TRANSFERS_MAX);
		transfers[transfer_count++] = ((struct amrdma_cmd_transfer *)cmd)->id;
		break;
	case AMRDMA_CMD_CANCEL:
		plain_end_transfers(ECANCELED);
		break;
	case AMRDMA_CMD_WAKE:
		plain_post((struct amrdma_event) { .type = AMRDMA_EVENT_WOKEN });
		break;
	default:
		break;
	}
	return 0;
}

/* The endpoint's descriptor is always readable, so the library never sleeps. */
int plain_open(const char *path, int flags, ...)
{
	return eventfd(1, 0);
}

int plain_ioctl(int fd, unsigned long number, ...)
{
	va_list args;
	void *cmd;

	va_start(args, number);
	cmd = va_arg(args, void *);
	va_end(args);
	return command(number, cmd);
}

/* From the heap, where AddressSanitizer sees overruns and leaks. */
void *plain_mmap(void *addr, size_t size, int prot, int flags, int fd, off_t offset)
{
	return fd >= 0 ? &map : calloc(1, size) ?: MAP_FAILED;
}

int plain_munmap(void *addr, size_t size)
{
	if (addr != &map)
		free(addr);
	return 0;
}

int plain_madvise(void *addr, size_t size, int advice)
{
	return 0;
}
