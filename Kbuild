# SPDX-License-Identifier: GPL-2.0
obj-m := amrdma.o

# Each folder is a layer, and tools/layers has their order.
amrdma-y := $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/kernel/*.c $(src)/kernel/*/*.c)))

ccflags-y := -I$(src)/include/uapi -I$(src)/kernel

# Stable kernels backport these changes, so look at the headers, not the version.
amrdma-has = $(shell grep -qsE '$(2)' $(addsuffix /linux/$(1),$(srctree)/include include) && echo -D$(3))
ccflags-y += $(call amrdma-has,fs.h,\*uring_cmd\b,AMRDMA_HAVE_URING_CMD)
ccflags-y += $(call amrdma-has,io_uring/cmd.h,io_uring_cmd,AMRDMA_HAVE_URING_CMD_H)
ccflags-y += $(call amrdma-has,io_uring.h,io_uring_sqe_cmd,AMRDMA_HAVE_URING_SQE)
ccflags-y += $(call amrdma-has,hrtimer.h,void hrtimer_setup\b,AMRDMA_HAVE_HRTIMER_SETUP)
ccflags-y += $(call amrdma-has,mm.h,void vm_flags_set\b,AMRDMA_HAVE_VM_FLAGS_SET)
ccflags-y += $(call amrdma-has,eventfd.h,u64 eventfd_signal\b,AMRDMA_HAVE_EVENTFD_COUNT)
ccflags-y += $(call amrdma-has,mm.h,\*may_split\b,AMRDMA_HAVE_MAY_SPLIT)
ccflags-y += $(call amrdma-has,highmem.h,kmap_local_page,AMRDMA_HAVE_KMAP_LOCAL)
ccflags-y += $(call amrdma-has,rbtree.h,rb_find_first,AMRDMA_HAVE_RB_FIND)
ccflags-y += $(shell grep -qsw int_active_memcg $(objtree)/Module.symvers && echo -DAMRDMA_HAVE_ACTIVE_MEMCG)
ccflags-y += $(call amrdma-has,../rdma/rdma_cm.h,rdma_restrict_node_type,AMRDMA_HAVE_RESTRICT_NODE_TYPE)
