# SPDX-License-Identifier: GPL-2.0
obj-m := amrdma.o
amrdma-y := $(addprefix kernel/, \
	main.o device.o command.o endpoint.o submit.o spin.o copy.o \
	flow.o message.o sendq.o port.o rings.o recvring.o \
	inbox.o operation.o transfer.o serve.o region.o watch.o \
	route.o dial.o listen.o answer.o handshake.o node.o \
	link.o frame.o busy.o piece.o heal.o keepalive.o conn.o verbs.o rdma.o \
	parse.o user.o policy.o secret.o stat.o)

ccflags-y := -I$(src)/include/uapi
CFLAGS_kernel/main.o := -I$(src)/kernel

# Stable kernels backport these changes, so look at the headers, not the version.
amrdma-has = $(shell grep -qsE '$(2)' $(addsuffix /linux/$(1),$(srctree)/include include) && echo -D$(3))
ccflags-y += $(call amrdma-has,io_uring/cmd.h,io_uring_cmd,AMRDMA_HAVE_URING_CMD_H)
ccflags-y += $(call amrdma-has,io_uring.h,io_uring_sqe_cmd,AMRDMA_HAVE_URING_SQE)
ccflags-y += $(call amrdma-has,hrtimer.h,void hrtimer_setup\b,AMRDMA_HAVE_HRTIMER_SETUP)
ccflags-y += $(call amrdma-has,mm.h,void vm_flags_set\b,AMRDMA_HAVE_VM_FLAGS_SET)
ccflags-y += $(call amrdma-has,eventfd.h,u64 eventfd_signal\b,AMRDMA_HAVE_EVENTFD_COUNT)
