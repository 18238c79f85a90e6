// SPDX-License-Identifier: MIT
/* Commands to the module, through io_uring or else ioctl(). */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "internal.h"

/* Doorbells that the kernel's thread has yet to take. */
#define SQPOLL_ENTRIES	256
#define SQPOLL_IDLE_MS	10

static void drop_uring(struct door *door)
{
	if (door->kind != DOOR_IOCTL)
		amr_uring_close(&door->uring);
	door->kind = DOOR_IOCTL;
}

void amr_door_prepare(const struct door *door, struct io_uring_sqe *sqe, uint32_t number,
		      uint64_t arg)
{
	struct amrdma_uring_cmd payload = { .arg = arg };

	memset(sqe, 0, sizeof(*sqe));
	sqe->opcode = IORING_OP_URING_CMD;
	sqe->fd = door->fd;
	sqe->cmd_op = number;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
}

static bool submit(struct door *door, uint32_t number, uint64_t arg)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&door->uring);

	if (!sqe)
		return false;
	amr_door_prepare(door, sqe, number, arg);
	return io_uring_submit(&door->uring) > 0;
}

/* Returns false if the command was not submitted. */
static bool uring_command(struct door *door, uint32_t number, uint64_t arg, int *result)
{
	struct io_uring_cqe *cqe;
	int err;

	if (!submit(door, number, arg))
		return false;

	/* Commands finish inline, so this finds the completion waiting. */
	do {
		err = io_uring_wait_cqe(&door->uring, &cqe);
	} while (err == -EINTR);
	*result = err ?: cqe->res;
	if (!err)
		io_uring_cqe_seen(&door->uring, cqe);
	return true;
}

static bool has_room(const void *uring)
{
	return io_uring_sq_space_left(uring);
}

int amr_command(struct door *door, uint32_t number, uint64_t arg)
{
	int ret;

	/* Nobody waits for a doorbell. Other commands take the send ring themselves if need be. */
	if (door->kind == DOOR_SQPOLL && number == AMRDMA_CMD_DOORBELL) {
		io_uring_cq_advance(&door->uring, io_uring_cq_ready(&door->uring));
		if (!has_room(&door->uring))
			amr_spin(has_room, &door->uring, door->spin_us, NO_DEADLINE);
		if (submit(door, number, arg))
			return 0;
	} else if (door->kind == DOOR_URING) {
		if (uring_command(door, number, arg, &ret))
			return ret;
		/* A seccomp filter can forbid io_uring at any time. */
		drop_uring(door);
	}
	ret = ioctl(door->fd, number, (unsigned long)arg);
	return ret < 0 ? -errno : ret;
}

/* The door is then as good as @kind allows. @spin_us keeps a polling thread awake. */
int amr_door_open(struct door *door, enum door_kind kind, int spin_us)
{
	struct io_uring_params params = {
		.flags = kind == DOOR_SQPOLL ? IORING_SETUP_SQPOLL : 0,
		.sq_thread_idle = MAX(spin_us / 1000, SQPOLL_IDLE_MS),
	};
	int version = -EPERM;

	door->fd = open("/dev/amrdma", O_RDWR | O_CLOEXEC);
	/* A node left in /dev without the module. */
	if (door->fd < 0 && (errno == ENODEV || errno == ENXIO))
		return -ENOENT;
	/* A device cgroup refuses with EPERM. */
	if (door->fd < 0)
		return errno == EPERM ? -EACCES : -errno;
	if (kind != DOOR_IOCTL &&
	    !amr_uring_open(&door->uring, params.flags ? SQPOLL_ENTRIES : 1, &params)) {
		door->kind = kind;
		door->spin_us = spin_us;
		uring_command(door, AMRDMA_CMD_VERSION, 0, &version);
	}
	if (version < 0) {
		/* A security module may forbid only the passthrough. */
		drop_uring(door);
		version = amr_command(door, AMRDMA_CMD_VERSION, 0);
	}
	return version < 0 ? version : version == AMRDMA_ABI_VERSION ? 0 : -EPROTO;
}

void amr_door_close(struct door *door)
{
	drop_uring(door);
	if (door->fd >= 0)
		close(door->fd);
}
