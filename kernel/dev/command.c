// SPDX-License-Identifier: GPL-2.0
/*
 * The one table of commands behind ioctl() and io_uring. A command runs on the kernel's own
 * copy of its argument, only for the address space that opened the file, and finishes inline.
 */
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "dev/command.h"
#include "dev/endpoint.h"

#define HAS_OUTPUT	BIT(0)
#define BEFORE_SETUP	BIT(1)
/* It may fault, wait or spin, so it holds the endpoint's lock for only a part, if at all. */
#define LOCKS_ITSELF	BIT(2)

struct command {
	int (*run)(struct amrdma_endpoint *ep, union amrdma_arg *arg);
	u32 flags;
	u32 size;		/* 0 if the argument is a plain value */
	u32 min_size;		/* of the struct's first version */
};

static int version_run(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	return arg->value ? -EOPNOTSUPP : AMRDMA_ABI_VERSION;
}

#define INDEX(number)	((number) - AMRDMA_CMD_VERSION)

/* For a command with a struct, whose first version ended with the member @last. */
#define STRUCT_COMMAND(name, last, flags) {				\
	amrdma_run_##name, flags, sizeof(struct amrdma_cmd_##name),	\
	offsetofend(struct amrdma_cmd_##name, last)			\
}

static const struct command commands[] = {
	[INDEX(AMRDMA_CMD_VERSION)] = { version_run, BEFORE_SETUP },
	[INDEX(AMRDMA_CMD_SETUP)] =
		STRUCT_COMMAND(setup, out_recv_offset, HAS_OUTPUT | BEFORE_SETUP),
	[INDEX(AMRDMA_CMD_CONNECT)] = STRUCT_COMMAND(connect, key, 0),
	[INDEX(AMRDMA_CMD_DOORBELL)] = { amrdma_run_doorbell, LOCKS_ITSELF },
	[INDEX(AMRDMA_CMD_DISCONNECT)] = STRUCT_COMMAND(disconnect, note, 0),
	[INDEX(AMRDMA_CMD_FORGET)] = { amrdma_run_forget },
	[INDEX(AMRDMA_CMD_QUERY)] = STRUCT_COMMAND(query, out_error, HAS_OUTPUT),
	[INDEX(AMRDMA_CMD_CLOSE)] = { amrdma_run_close, LOCKS_ITSELF },
	[INDEX(AMRDMA_CMD_WAKE)] = { amrdma_run_wake },
	[INDEX(AMRDMA_CMD_SEND)] = STRUCT_COMMAND(send, spans, LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_REGISTER)] =
		STRUCT_COMMAND(register, out_region, HAS_OUTPUT | LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_DEREGISTER)] = STRUCT_COMMAND(deregister, region, LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_WATCH)] = STRUCT_COMMAND(watch, offset, BEFORE_SETUP),
	[INDEX(AMRDMA_CMD_RESOLVE)] = STRUCT_COMMAND(resolve, out_addr, HAS_OUTPUT),
	[INDEX(AMRDMA_CMD_TRANSFER)] = STRUCT_COMMAND(transfer, span, LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_CANCEL)] = STRUCT_COMMAND(cancel, id, 0),
	[INDEX(AMRDMA_CMD_STAT_LINK)] =
		STRUCT_COMMAND(stat_link, out_reconnects, HAS_OUTPUT | LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_STAT_ENDPOINT)] =
		STRUCT_COMMAND(stat_endpoint, out_errors, HAS_OUTPUT | LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_STAT_FLOW)] =
		STRUCT_COMMAND(stat_flow, out_bytes_received, HAS_OUTPUT | LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_VERIFY)] = STRUCT_COMMAND(verify, length, LOCKS_ITSELF),
	[INDEX(AMRDMA_CMD_STAT_FAILURE)] =
		STRUCT_COMMAND(stat_failure, out_text, HAS_OUTPUT | LOCKS_ITSELF),
};

/* Returns the size that the caller gave. */
static int arg_copy_in(const struct command *command, union amrdma_arg *arg, u32 __user *user)
{
	u32 size;

	if (get_user(size, user))
		return -EFAULT;
	if (size < command->min_size)
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;
	return copy_struct_from_user(arg, command->size, user, size) ?: size;
}

static int command_run(const struct command *command, struct amrdma_endpoint *ep,
		       union amrdma_arg *arg)
{
	int ret;

	if (command->flags & LOCKS_ITSELF)
		return command->run(ep, arg);
	ret = amrdma_endpoint_lock(ep, command->flags & BEFORE_SETUP);
	if (ret)
		return ret;
	ret = command->run(ep, arg);
	mutex_unlock(&ep->lock);
	return ret;
}

/* Never returns -EAGAIN, on which io_uring would retry from a recycled SQE. */
int amrdma_command(struct amrdma_endpoint *ep, u32 number, u64 value)
{
	union amrdma_arg arg = { .value = value };
	void __user *user = u64_to_user_ptr(value);
	const struct command *command;
	int ret, size = 0;

	if (INDEX(number) >= ARRAY_SIZE(commands))
		return -ENOTTY;
	command = &commands[array_index_nospec(INDEX(number), ARRAY_SIZE(commands))];
	/* A forked child has the file too, but the rings and regions are not its own. */
	if (current->mm != ep->mm)
		return -EBADF;
	if (command->size) {
		size = arg_copy_in(command, &arg, user);
		if (size < 0)
			return size;
	}

	ret = command_run(command, ep, &arg);
	if (ret < 0 || !(command->flags & HAS_OUTPUT))
		return ret;
	/* The size tells a newer program which of its members were filled in. */
	arg.size = min_t(u32, size, command->size);
	return copy_to_user(user, &arg, arg.size) ? -EFAULT : ret;
}
