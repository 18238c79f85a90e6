// SPDX-License-Identifier: MIT
/*
 * instructions CALLS: makes 8-byte calls and requests, and runs them, for callgrind to count.
 * It is linked with the library's own objects. Only the module is missing, so this program
 * moves each slot to the receive ring itself, outside the functions that are counted.
 */
#include <sys/mman.h>
#include <unistd.h>

/* First, to get the inline call as any program does. */
#include <amrdma.h>

#include "endpoint.h"
#include "bench.h"

#define EVENTS	4096
#define ROUND	8000

enum { CALLED, ASKED };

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

static __attribute__((noinline)) void calls_send(struct amrdma_peer *peer, uint64_t first)
{
	for (uint64_t i = first; i < first + ROUND; i++) {
		uint64_t number = i;

		check(amrdma_call(peer, CALLED, &number, sizeof(number)));
	}
}

/* The same loop without the call, whose instructions are not the library's. */
static __attribute__((noinline)) void calls_skip(uint64_t first)
{
	for (uint64_t i = first; i < first + ROUND; i++) {
		uint64_t number = i;

		__asm__ volatile("" : : "r"(&number) : "memory");
	}
}

static void call_handler(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	require(*(const uint64_t *)data == received++, "a wrong call");
}

static void request_handler(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	check(amrdma_reply(call, data, size));
}

/* Functions of their own, for callgrind to count. The comment keeps gcc from merging them. */
#define PASS(name)								\
	static __attribute__((noinline)) void name(struct amrdma_endpoint *ep)	\
	{									\
		check(amrdma_poll(ep, 0, 0));					\
		__asm__ volatile("/* " #name " */");				\
	}

PASS(calls_dispatch)
PASS(requests_dispatch)
PASS(replies_take)

static void deliver(struct amrdma_peer *peer)
{
	check(amrdma_flush(peer));
	slots_deliver(peer->ep);
}

/* The flow leads back to itself, so the one endpoint plays both sides. */
static void round_run(struct amrdma_peer *peer, uint64_t first, struct amrdma_completion *done)
{
	static uint64_t results[ROUND];

	calls_skip(first);
	calls_send(peer, first);
	deliver(peer);
	calls_dispatch(peer->ep);

	for (uint64_t i = 0, number = first; i < ROUND; i++, number++)
		check(amrdma_request(peer, ASKED, &number, sizeof(number), &results[i], 8, done));
	deliver(peer);
	requests_dispatch(peer->ep);
	deliver(peer);
	replies_take(peer->ep);
	require(!amrdma_completion_test(done), "replies were lost");
	for (uint64_t i = 0; i < ROUND; i++)
		require(results[i] == first + i, "a wrong result");
}

int main(int argc, char **argv)
{
	struct amrdma_connect_options options = { .size = sizeof(options), .flags = AMRDMA_ASYNC };
	uint64_t calls = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
	struct amrdma_completion *done;
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;

	check(amrdma_open(NULL, &ep));
	check(amrdma_register(ep, CALLED, call_handler, NULL));
	check(amrdma_register(ep, ASKED, request_handler, NULL));
	check(amrdma_completion_create(&done));
	check(amrdma_connect(ep, "192.0.2.1:7000", &options, &peer));
	for (uint64_t first = 0; first < calls; first += ROUND)
		round_run(peer, first, done);
	require(calls && received == calls, "calls were lost, or CALLS is no multiple of 8,000");
	return 0;
}
