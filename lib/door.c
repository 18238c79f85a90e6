// SPDX-License-Identifier: MIT
/* Commands to the module, through io_uring or else ioctl(). */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "internal.h"

static void drop_uring(struct door *door)
{
	if (door->has_uring)
		io_uring_queue_exit(&door->uring);
	door->has_uring = false;
}

/* Returns false if the command was not submitted. */
static bool uring_command(struct door *door, uint32_t number, uint64_t arg, int *result)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&door->uring);
	struct amrdma_uring_cmd payload = { .arg = arg };
	struct io_uring_cqe *cqe;
	int err;

	if (!sqe)
		return false;
	memset(sqe, 0, sizeof(*sqe));
	sqe->opcode = IORING_OP_URING_CMD;
	sqe->fd = door->fd;
	sqe->cmd_op = number;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
	if (io_uring_submit(&door->uring) != 1)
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

int amr_command(struct door *door, uint32_t number, uint64_t arg)
{
	int ret;

	if (door->has_uring && uring_command(door, number, arg, &ret))
		return ret;
	/* A seccomp filter can forbid io_uring at any time. */
	drop_uring(door);
	ret = ioctl(door->fd, number, (unsigned long)arg);
	return ret < 0 ? -errno : ret;
}

int amr_door_open(struct door *door, bool try_uring)
{
	int version;

	door->fd = open("/dev/amrdma", O_RDWR | O_CLOEXEC);
	/* A node left in /dev without the module. */
	if (door->fd < 0 && (errno == ENODEV || errno == ENXIO))
		return -ENOENT;
	/* A device cgroup refuses with EPERM. */
	if (door->fd < 0)
		return errno == EPERM ? -EACCES : -errno;
	door->has_uring = try_uring && !io_uring_queue_init(1, &door->uring, 0);
	version = amr_command(door, AMRDMA_CMD_VERSION, 0);
	if (version < 0 && door->has_uring) {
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
