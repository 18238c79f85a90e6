// SPDX-License-Identifier: MIT
/*
 * Commands to the module, through io_uring or else ioctl(). Both lead to the same commands, so
 * a device whose io_uring fails goes on with ioctl(), and its callers never know.
 */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/base.h"
#include "base/memcheck.h"

/* Doorbells that the kernel's thread has yet to take. */
#define SQPOLL_ENTRIES	256
#define SQPOLL_IDLE_MS	10

static void uring_drop(struct amr_device *device)
{
	if (device->path != PATH_IOCTL)
		amr_uring_close(&device->uring);
	device->path = PATH_IOCTL;
}

void amr_command_prepare(const struct amr_device *device, struct io_uring_sqe *sqe, uint32_t number,
			 uint64_t arg)
{
	struct amrdma_uring_cmd payload = { .arg = arg };

	memset(sqe, 0, sizeof(*sqe));
	sqe->opcode = IORING_OP_URING_CMD;
	sqe->fd = device->fd;
	sqe->cmd_op = number;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
}

static bool uring_submit(struct amr_device *device, uint32_t number, uint64_t arg)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&device->uring);

	if (!sqe)
		return false;
	amr_command_prepare(device, sqe, number, arg);
	return io_uring_submit(&device->uring) > 0;
}

/* Returns false if the command was not submitted. */
static bool uring_command(struct amr_device *device, uint32_t number, uint64_t arg, int *result)
{
	struct io_uring_cqe *cqe;
	int err;

	if (!uring_submit(device, number, arg))
		return false;

	/* Commands finish inline, so this finds the completion waiting. */
	do {
		err = io_uring_wait_cqe(&device->uring, &cqe);
	} while (err == -EINTR);
	*result = err ?: cqe->res;
	if (!err)
		io_uring_cqe_seen(&device->uring, cqe);
	return true;
}

static bool uring_has_room(const void *uring)
{
	return io_uring_sq_space_left(uring);
}

static int ioctl_command(const struct amr_device *device, uint32_t number, uint64_t arg)
{
	int ret = ioctl(device->fd, number, (unsigned long)arg);

	return ret < 0 ? -errno : ret;
}

int amr_command(struct amr_device *device, uint32_t number, uint64_t arg)
{
	int ret;

	/* Nobody waits for a doorbell. Other commands take the send ring themselves if need be. */
	if (device->path == PATH_SQPOLL && number == AMRDMA_CMD_DOORBELL) {
		io_uring_cq_advance(&device->uring, io_uring_cq_ready(&device->uring));
		if (!uring_has_room(&device->uring))
			amr_spin(uring_has_room, &device->uring, device->spin_us, NO_DEADLINE);
		if (uring_submit(device, number, arg))
			return 0;
	} else if (device->path == PATH_URING) {
		if (uring_command(device, number, arg, &ret))
			return ret;
		/* A seccomp filter can forbid io_uring at any time. */
		uring_drop(device);
	}
	/* Valgrind warns of a number that has no direction. Release 0.1's module takes none. */
	ret = RUNNING_ON_VALGRIND ? ioctl_command(device, number | IOC_IN, arg) : -ENOTTY;
	return ret == -ENOTTY ? ioctl_command(device, number, arg) : ret;
}

/* Takes @path if the system allows it, and else ioctl(). @spin_us keeps a polling thread awake. */
int amr_device_open(struct amr_device *device, enum amr_command_path path, int spin_us)
{
	struct io_uring_params params = {
		.flags = path == PATH_SQPOLL ? IORING_SETUP_SQPOLL : 0,
		.sq_thread_idle = max(spin_us / 1000, SQPOLL_IDLE_MS),
	};
	int version = -EPERM;

	device->fd = amr_fd_raise(open("/dev/amrdma", O_RDWR | O_CLOEXEC));
	/* A node left in /dev without the module. */
	if (device->fd < 0 && (errno == ENODEV || errno == ENXIO))
		return -ENOENT;
	/* A device cgroup refuses with EPERM. */
	if (device->fd < 0)
		return errno == EPERM ? -EACCES : -errno;
	if (path != PATH_IOCTL &&
	    !amr_uring_open(&device->uring, params.flags ? SQPOLL_ENTRIES : 1, &params)) {
		device->path = path;
		device->spin_us = spin_us;
		uring_command(device, AMRDMA_CMD_VERSION, 0, &version);
	}
	if (version < 0) {
		/* A security module may forbid only the passthrough. */
		uring_drop(device);
		version = amr_command(device, AMRDMA_CMD_VERSION, 0);
	}
	if (version < 0)
		return version;
	return version == AMRDMA_ABI_VERSION ? 0 : -EPROTO;
}

void amr_device_close(struct amr_device *device)
{
	uring_drop(device);
	if (device->fd >= 0)
		close(device->fd);
}
