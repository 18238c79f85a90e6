// SPDX-License-Identifier: MIT
/*
 * With only the kernel's header and liburing: "raw" serves one client on port 7200, and
 * "raw IPV4" sends it the numbers 1 to 100 in one batch. The server checks their sum.
 */
#include <arpa/inet.h>
#include <endian.h>
#include <liburing.h>
#include <linux/amrdma.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PORT	7200
#define COUNT	100

static struct amrdma_cmd_setup setup = {
	.size = sizeof(setup),
	.pool_size = AMRDMA_POOL_MIN,
	.recv_size = AMRDMA_RECV_MIN,
	.max_flows = 1,
	.deadline_us = 1000,
};

static struct amrdma_control *control;
static struct io_uring ring;
static char *map;
static int device;

static int check(int result, const char *what)
{
	if (result < 0) {
		fprintf(stderr, "raw: %s: %s\n", what, strerror(-result));
		exit(1);
	}
	return result;
}

static int submit(const char *what)
{
	struct io_uring_cqe *cqe;
	int result;

	check(io_uring_submit(&ring), what);
	check(io_uring_wait_cqe(&ring, &cqe), what);
	result = cqe->res;
	io_uring_cqe_seen(&ring, cqe);
	return check(result, what);
}

static int command(unsigned int number, uintptr_t arg, const char *what)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	const struct amrdma_uring_cmd payload = { .arg = arg };

	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, device, NULL, 0, 0);
	sqe->cmd_op = number;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
	return submit(what);
}

/* Returns the next event of @type, or the end of the flow. */
static struct amrdma_event await(enum amrdma_event_type type)
{
	const struct amrdma_event *events = (void *)(map + setup.out_event_offset);
	struct amrdma_event event;

	do {
		while (control->event_head == io_uring_smp_load_acquire(&control->event_tail)) {
			io_uring_prep_poll_add(io_uring_get_sqe(&ring), device, POLLIN);
			submit("wait");
		}
		event = events[control->event_head % setup.out_event_count];
		io_uring_smp_store_release(&control->event_head, control->event_head + 1);
	} while (event.type != type && event.type != AMRDMA_EVENT_ENDED);
	return event;
}

static int connect_to(const char *ip)
{
	struct amrdma_cmd_connect cmd = {
		.size = sizeof(cmd),
		.addr = { .ip = { [10] = 0xff, 0xff }, .port = PORT },
	};

	check(inet_pton(AF_INET, ip, cmd.addr.ip + 12) == 1 ? 0 : -EINVAL, "the IPv4 address");
	for (int tries = 600;; tries--) {
		int flow = command(AMRDMA_CMD_CONNECT, (uintptr_t)&cmd, "connect");
		int error = await(AMRDMA_EVENT_CONNECTED).error;

		if (error != ECONNREFUSED || !tries)
			return check(-error, "connect") ?: flow;
		command(AMRDMA_CMD_FORGET, flow, "forget");
		usleep(100000);
	}
}

/* One run, in slot 0. Its header is the slot's commit word. */
static void send_numbers(uint32_t flow)
{
	struct amrdma_desc *descs = (void *)(map + setup.out_desc_offset);
	uint64_t *commit = (void *)(map + setup.out_commit_offset);
	uint64_t *slot = (void *)(map + setup.out_pool_offset);

	for (int i = 1; i <= COUNT; i++)
		slot[i] = htole64(i);
	*commit = htole64(AMRDMA_RUN(AMRDMA_TAG_OPAQUE, 0, AMRDMA_RUN_HEADER + 8 * COUNT));
	descs[0] = (struct amrdma_desc) { .flow = flow, .op = AMRDMA_DESC_OPEN, .slot = 0 };
	descs[1] = (struct amrdma_desc) { .flow = flow, .op = AMRDMA_DESC_SEAL };
	io_uring_smp_store_release(&control->send_tail, 2);
	command(AMRDMA_CMD_DOORBELL, 0, "doorbell");
	check(-await(AMRDMA_EVENT_SLOT).error, "send");
}

/* So little never wraps the ring, and every entry is one run. */
static uint64_t sum_numbers(void)
{
	const char *at = map + setup.out_recv_offset, *end;
	uint64_t sum = 0;

	control->recv_paused = 1;
	await(AMRDMA_EVENT_ENDED);
	end = at + io_uring_smp_load_acquire(&control->recv_tail);
	while (at < end) {
		const struct amrdma_recv_entry *entry = (const void *)at;
		const uint64_t *words = (const void *)(entry + 1);

		for (uint32_t i = 1; i < entry->size / 8; i++)
			sum += le64toh(words[i]);
		at += sizeof(*entry) + entry->size;
	}
	return sum;
}

int main(int argc, char **argv)
{
	uint64_t sum = COUNT * (COUNT + 1) / 2;

	if (argc > 1 && argv[1][0] == '-') {
		puts("Usage: raw [IPV4]\nExample: raw & raw 127.0.0.1");
		return 0;
	}
	device = open("/dev/amrdma", O_RDWR);
	check(device < 0 ? -errno : 0, "/dev/amrdma");
	check(io_uring_queue_init(1, &ring, 0), "io_uring");
	setup.port = argc > 1 ? 0 : PORT;
	command(AMRDMA_CMD_SETUP, (uintptr_t)&setup, "setup");
	map = mmap(NULL, setup.out_map_size, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
	check(map == MAP_FAILED ? -errno : 0, "mmap");
	control = (void *)map;

	if (argc > 1) {
		send_numbers(connect_to(argv[1]));
	} else {
		sum = sum_numbers();
		printf("sum = %llu\n", (unsigned long long)sum);
	}
	command(AMRDMA_CMD_CLOSE, 0, "close");
	return sum != COUNT * (COUNT + 1) / 2;
}
