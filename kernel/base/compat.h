/* SPDX-License-Identifier: GPL-2.0 */
/* Differences between kernel versions; Kbuild probes for them. */
#ifndef AMRDMA_COMPAT_H
#define AMRDMA_COMPAT_H

#include <linux/eventfd.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#ifdef AMRDMA_HAVE_URING_CMD_H
#include <linux/io_uring/cmd.h>
#else
#include <linux/io_uring.h>
#endif

static inline const void *amrdma_uring_payload(const struct io_uring_cmd *cmd)
{
#if defined(AMRDMA_HAVE_URING_CMD_H) || defined(AMRDMA_HAVE_URING_SQE)
	return cmd->sqe->cmd;
#else
	return cmd->cmd;
#endif
}

static inline void amrdma_eventfd_signal(struct eventfd_ctx *eventfd)
{
#ifdef AMRDMA_HAVE_EVENTFD_COUNT
	eventfd_signal(eventfd, 1);
#else
	eventfd_signal(eventfd);
#endif
}

#ifndef AMRDMA_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef AMRDMA_HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#endif
