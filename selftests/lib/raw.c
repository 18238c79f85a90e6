// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "raw.h"

void raw_open(struct raw *raw, bool by_uring)
{
	raw->fd = open("/dev/amrdma", O_RDWR);
	raw->by_uring = by_uring;
	raw->setup = (struct amrdma_cmd_setup) {
		.size = sizeof(raw->setup),
		.pool_size = SMALLEST,
		.recv_size = SMALLEST,
		.max_flows = 16,
		.deadline_us = 1000,
	};
	CHECK(raw->fd >= 0);
	if (by_uring)
		CHECK_OK(io_uring_queue_init(1, &raw->ring, 0));
}

int raw_command(struct raw *raw, unsigned int number, uintptr_t arg)
{
	struct amrdma_uring_cmd payload = { .arg = arg };
	struct io_uring_sqe *sqe;
	struct io_uring_cqe *cqe;
	int ret;

	if (!raw->by_uring) {
		ret = ioctl(raw->fd, number, arg);
		return ret < 0 ? -errno : ret;
	}
	sqe = io_uring_get_sqe(&raw->ring);
	*sqe = (struct io_uring_sqe){ .opcode = IORING_OP_URING_CMD,
				      .fd = raw->fd,
				      .cmd_op = number };
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
	CHECK(io_uring_submit(&raw->ring) == 1);
	/* No waiting: commands finish inline. */
	CHECK_OK(io_uring_peek_cqe(&raw->ring, &cqe));
	ret = cqe->res;
	io_uring_cqe_seen(&raw->ring, cqe);
	return ret;
}

void *raw_map(struct raw *raw, size_t size, int flags)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, flags, raw->fd, 0);
}

void raw_set_up(struct raw *raw)
{
	CHECK_OK(raw_command(raw, AMRDMA_CMD_SETUP, (uintptr_t)&raw->setup));
	raw->map = raw_map(raw, raw->setup.out_map_size, MAP_SHARED);
	CHECK(raw->map != MAP_FAILED);
	raw->control = (struct amrdma_control *)raw->map;
}

int raw_connect(struct raw *raw, int port)
{
	struct amrdma_cmd_connect cmd = {
		.size = sizeof(cmd),
		.addr = { .ip = { [15] = 1 }, .port = port },
	};

	return CHECK_OK(raw_command(raw, AMRDMA_CMD_CONNECT, (uintptr_t)&cmd));
}

struct amrdma_event raw_await(struct raw *raw, enum amrdma_event_type type)
{
	const struct amrdma_event *events = (void *)(raw->map + raw->setup.out_event_offset);
	struct pollfd input = { .fd = raw->fd, .events = POLLIN };
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct amrdma_event event;

	do {
		/* The file is readable a moment before the shared tail moves. */
		do {
			CHECK(TEMP_FAILURE_RETRY(poll(&input, 1, PATIENCE_MS)) == 1);
			CHECK(now_ms() < deadline);
		} while (__atomic_load_n(&raw->control->event_tail, __ATOMIC_ACQUIRE) ==
			 raw->control->event_head);
		event = events[raw->control->event_head++ % raw->setup.out_event_count];
	} while (event.type != type);
	return event;
}

int raw_send_numbered(struct raw *raw, int flow, uint64_t number, uint64_t word)
{
	uint64_t words[2];
	struct amrdma_span span = { (uintptr_t)words, word };
	struct amrdma_cmd_send cmd = { sizeof(cmd), 0, flow, 1, (uintptr_t)&span };

	fill_numbered(&words[1], 8, number);
	return raw_command(raw, AMRDMA_CMD_SEND, (uintptr_t)&cmd);
}

int64_t raw_overfill(struct raw *raw, int flow)
{
	/* Each call takes 16 bytes of the ring, with its run's header. */
	const int64_t count = SMALLEST / 16 + 100;

	for (int64_t i = 0; i < count; i++)
		CHECK_OK(raw_send_numbered(raw, flow, i, AMRDMA_RUN(CALL_TAG(8), 0, 16)));
	return count;
}
