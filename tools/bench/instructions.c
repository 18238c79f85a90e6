// SPDX-License-Identifier: MIT
/*
 * instructions CALLS: packs 8-byte calls and dispatches them, for callgrind to count. It is
 * linked with the library's own objects. Only the module is missing, so this program moves
 * each slot to the receive ring itself, outside the functions that are counted.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "endpoint.h"
#include "bench.h"

#define EVENTS	4096

static struct amrdma_cmd_setup layout;
static uint64_t received;
static int memory;

static uint32_t layout_place(uint32_t size)
{
	layout.out_map_size += size;
	return layout.out_map_size - size;
}

int amr_command(struct amr_device *device, uint32_t number, uint64_t arg)
{
	void *setup = (void *)(uintptr_t)arg;	/* NOLINT(performance-no-int-to-ptr) */

	if (number != AMRDMA_CMD_SETUP)
		return 0;
	memcpy(&layout, setup, sizeof(layout));
	layout.out_desc_count = 4 * layout.pool_size / AMRDMA_SLOT_SIZE;
	layout.out_event_count = EVENTS;
	layout_place(sizeof(struct amrdma_control));
	layout.out_desc_offset = layout_place(layout.out_desc_count * sizeof(struct amrdma_desc));
	layout.out_event_offset = layout_place(EVENTS * sizeof(struct amrdma_event));
	layout.out_commit_offset = layout_place(layout.pool_size / AMRDMA_SLOT_SIZE * 8);
	layout.out_pool_offset = layout_place(layout.pool_size);
	layout.out_recv_offset = layout_place(2 * layout.recv_size);
	memcpy(setup, &layout, sizeof(layout));
	return ftruncate(memory, layout.out_map_size);
}

int amr_device_open(struct amr_device *device, enum amr_command_path path, int spin_us)
{
	memory = memfd_create("rings", 0);
	device->fd = memory;
	return 0;
}

void amr_device_close(struct amr_device *device)
{
}

static void slot_deliver(struct amrdma_endpoint *ep, uint32_t slot)
{
	struct amrdma_control *control = ep->control;
	char *map = (char *)control;
	struct amrdma_recv_entry *entry =
		(void *)(map + layout.out_recv_offset + control->recv_tail % layout.recv_size);
	struct amrdma_event *events = (void *)(map + layout.out_event_offset);
	uint64_t commit = le64toh(ep->pool.commits[slot]);

	*entry = (struct amrdma_recv_entry) { 0, AMRDMA_RUN_END(commit) };
	memcpy(entry + 1, ep->pool.data + (size_t)slot * AMRDMA_SLOT_SIZE, entry->size);
	memcpy((char *)(entry + 1) + AMRDMA_RUN_START(commit), &ep->pool.commits[slot], 8);
	control->recv_tail += sizeof(*entry) + entry->size;
	events[control->event_tail++ % EVENTS] =
		(struct amrdma_event) { .type = AMRDMA_EVENT_SLOT, .index = slot };
}

static void slots_deliver(struct amrdma_endpoint *ep)
{
	static uint32_t head, open;

	for (; head != ep->control->send_tail; head++) {
		const struct amrdma_desc *desc = &ep->pool.descs[head % layout.out_desc_count];

		if (desc->op == AMRDMA_DESC_OPEN)
			open = desc->slot;
		else
			slot_deliver(ep, open);
	}
}

static void handler(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	require(*(const uint64_t *)data == received++, "a wrong call");
}

int main(int argc, char **argv)
{
	struct amrdma_connect_options options = { .size = sizeof(options), .flags = AMRDMA_ASYNC };
	uint64_t calls = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;

	check(amrdma_open(NULL, &ep));
	check(amrdma_register(ep, 0, handler, NULL));
	check(amrdma_connect(ep, "192.0.2.1:7000", &options, &peer));
	for (uint64_t i = 0; i < calls; i++) {
		check(amrdma_call(peer, 0, &i, sizeof(i)));
		if (i == calls - 1)
			check(amrdma_flush(peer));
		if (i % 8192 == 0 || i == calls - 1) {
			slots_deliver(ep);
			check(amrdma_poll(ep, 0, 0));
		}
	}
	require(calls && received == calls, "calls were lost");
	return 0;
}
