// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/amrdma and its file operations. Each open is one endpoint. ioctl() and io_uring lead to
 * the same commands, and poll() is the only way to sleep until an event.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "base/compat.h"
#include "dev/command.h"
#include "dev/device.h"
#include "dev/endpoint.h"
#include "dev/shared_map.h"

static int device_open(struct inode *inode, struct file *file)
{
	struct amrdma_endpoint *ep;

	if (!current->mm)
		return -EINVAL;
	ep = amrdma_endpoint_create();
	if (IS_ERR(ep))
		return PTR_ERR(ep);
	file->private_data = ep;
	return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	amrdma_endpoint_destroy(file->private_data);
	return 0;
}

static long device_ioctl(struct file *file, unsigned int number, unsigned long arg)
{
	/* Valgrind warns of a number that has no direction, so a process may give one. */
	return amrdma_command(file->private_data, number & ~IOC_IN, arg);
}

#ifdef AMRDMA_HAVE_URING_CMD
static int device_uring_cmd(struct io_uring_cmd *cmd, unsigned int issue_flags)
{
	const struct amrdma_uring_cmd *payload = amrdma_uring_payload(cmd);

	/* The process can still write the SQE, so each field is read once. */
	if (READ_ONCE(payload->__reserved))
		return -EOPNOTSUPP;
	return amrdma_command(cmd->file->private_data, cmd->cmd_op, READ_ONCE(payload->arg));
}
#endif

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct amrdma_endpoint *ep = file->private_data;
	struct amrdma_port *port = amrdma_endpoint_port(ep);

	if (vma->vm_mm != ep->mm)
		return -EBADF;
	if (!port)
		return -EBADFD;
	return vma->vm_pgoff ? amrdma_shared_mmap(port, vma) : amrdma_rings_mmap(&port->rings, vma);
}

static __poll_t device_poll(struct file *file, struct poll_table_struct *table)
{
	struct amrdma_endpoint *ep = file->private_data;
	struct amrdma_port *port = amrdma_endpoint_port(ep);
	__poll_t mask = 0;

	if (!port)
		return EPOLLERR;
	amrdma_waker_poll_wait(port->rings.waker, file, table);
	amrdma_shared_arm(&port->rings.shared);
	if (amrdma_rings_readable(&port->rings))
		mask |= EPOLLIN | EPOLLRDNORM;
	if (READ_ONCE(ep->ended))
		mask |= EPOLLHUP;
	return mask;
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
#ifdef AMRDMA_HAVE_URING_CMD
	.uring_cmd = device_uring_cmd,
#endif
	.mmap = device_mmap,
	.poll = device_poll,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "amrdma",
	.fops = &device_fops,
	.mode = 0660,
};

int amrdma_device_init(void)
{
	return misc_register(&device);
}

void amrdma_device_exit(void)
{
	misc_deregister(&device);
	/* The endpoints of closed files are freed by their notifiers. */
	mmu_notifier_synchronize();
}
