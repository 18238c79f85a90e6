// SPDX-License-Identifier: GPL-2.0
/* The one table of commands behind ioctl() and io_uring. */
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "dev/command.h"
#include "flow/copied_slot.h"
#include "dev/endpoint.h"
#include "region/region.h"
#include "dev/spin.h"
#include "dev/stat.h"
#include "region/watch.h"

union argument {
	u64 value;
	u32 size;		/* every struct starts with it */
	struct amrdma_cmd_setup setup;
	struct amrdma_cmd_connect connect;
	struct amrdma_cmd_disconnect disconnect;
	struct amrdma_cmd_query query;
	struct amrdma_cmd_send send;
	struct amrdma_cmd_register reg;
	struct amrdma_cmd_deregister dereg;
	struct amrdma_cmd_watch watch;
	struct amrdma_cmd_resolve resolve;
	struct amrdma_cmd_transfer transfer;
	struct amrdma_cmd_cancel cancel;
	struct amrdma_cmd_stat_link stat_link;
	struct amrdma_cmd_stat_endpoint stat_endpoint;
	struct amrdma_cmd_stat_flow stat_flow;
};

struct command {
	int (*run)(struct amrdma_endpoint *ep, union argument *arg);
	u32 size;		/* 0 if the argument is a plain value */
	u32 min_size;		/* of the struct's first version */
	bool has_output;
	bool before_setup;
	bool locks_itself;
};

static int lock(struct amrdma_endpoint *ep, bool before_setup)
{
	int err = 0;

	mutex_lock(&ep->lock);
	if (ep->ended)
		err = -ESHUTDOWN;
	else if (!ep->port && !before_setup)
		err = -EBADFD;
	if (err)
		mutex_unlock(&ep->lock);
	return err;
}

static int run_version(struct amrdma_endpoint *ep, union argument *arg)
{
	return arg->value ? -EOPNOTSUPP : AMRDMA_ABI_VERSION;
}

static int run_setup(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_endpoint_setup(ep, &arg->setup);
}

static int run_connect(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_endpoint_connect(ep, &arg->connect);
}

static int run_doorbell(struct amrdma_endpoint *ep, union argument *arg)
{
	u32 spin_us = arg->value / AMRDMA_DOORBELL_SPIN(1);
	struct amrdma_flow *flow = NULL;
	int ret;

	if (arg->value & ~(u64)(AMRDMA_DOORBELL_OPEN_SLOTS | AMRDMA_DOORBELL_SPIN(U16_MAX)))
		return -EOPNOTSUPP;
	ret = spin_us > AMRDMA_SPIN_MAX_US ? -EINVAL : lock(ep, false);
	if (ret)
		return ret;
	amrdma_submit_doorbell(&ep->submit, arg->value & AMRDMA_DOORBELL_OPEN_SLOTS);
	if (spin_us)
		flow = amrdma_endpoint_last_flow(ep);
	mutex_unlock(&ep->lock);

	if (spin_us)
		amrdma_spin(&ep->port->rings, flow ? &flow->client : NULL, spin_us);
	if (flow)
		amrdma_flow_put(flow);
	return 0;
}

static int run_disconnect(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_endpoint_disconnect(ep, &arg->disconnect);
}

static int run_forget(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_endpoint_forget(ep, arg->value);
}

static int run_query(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_endpoint_query(ep, &arg->query);
}

static int run_close(struct amrdma_endpoint *ep, union argument *arg)
{
	if (arg->value)
		return -EOPNOTSUPP;
	amrdma_endpoint_end(ep, AMRDMA_REASON_CLOSED);
	return 0;
}

static int run_wake(struct amrdma_endpoint *ep, union argument *arg)
{
	const struct amrdma_event event = { .type = AMRDMA_EVENT_WOKEN };

	if (arg->value)
		return -EOPNOTSUPP;
	amrdma_rings_post(&ep->port->rings, &event);
	amrdma_rings_wake(&ep->port->rings);
	return 0;
}

/* Copies first: a fault can take for ever, and the timer's work needs the lock. */
static int run_send(struct amrdma_endpoint *ep, union argument *arg)
{
	LIST_HEAD(copies);
	int err;

	err = amrdma_copies_make(&copies, &arg->send) ?: lock(ep, false);
	if (!err) {
		err = amrdma_endpoint_send(ep, arg->send.flow, &copies);
		mutex_unlock(&ep->lock);
	}
	amrdma_copies_free(&copies);
	return err;
}

static int run_register(struct amrdma_endpoint *ep, union argument *arg)
{
	struct amrdma_region *region = amrdma_region_pin(&arg->reg, ep->user);
	int err;

	if (IS_ERR(region))
		return PTR_ERR(region);
	err = lock(ep, true);
	if (!err) {
		err = amrdma_region_publish(region, &ep->regions);
		arg->reg.out_region = region->handle;
		mutex_unlock(&ep->lock);
	}
	if (err)
		amrdma_region_put_and_wait(region);
	return err;
}

static int run_deregister(struct amrdma_endpoint *ep, union argument *arg)
{
	int err = arg->dereg.flags ? -EOPNOTSUPP : lock(ep, true);
	struct amrdma_region *region;

	if (err)
		return err;
	region = amrdma_region_revoke(arg->dereg.region, &ep->regions);
	mutex_unlock(&ep->lock);
	return region ? amrdma_region_put_and_wait(region) : -ESTALE;
}

static int run_watch(struct amrdma_endpoint *ep, union argument *arg)
{
	struct amrdma_region *region = amrdma_region_get(arg->watch.region, ep->mm, NULL);
	int err = 0;

	if (!region)
		return -ESTALE;
	if (amrdma_region_check_word(region, arg->watch.offset))
		err = -EINVAL;
	else if (arg->watch.fd == -1)
		amrdma_watches_remove(&region->watches, arg->watch.offset);
	else
		err = amrdma_watches_add(&region->watches, arg->watch.offset, arg->watch.fd,
					 region->user);
	amrdma_region_put(region);
	return err;
}

static int run_resolve(struct amrdma_endpoint *ep, union argument *arg)
{
	struct amrdma_cmd_resolve *cmd = &arg->resolve;
	struct amrdma_region *region;
	enum amrdma_status status;

	if (cmd->flags)
		return -EOPNOTSUPP;
	region = amrdma_region_get(cmd->region, ep->mm, ep->port->key);
	status = amrdma_region_check(region, AMRDMA_REGION_WRITE, cmd->offset, cmd->length);
	cmd->out_addr = status ? 0 : region->addr + cmd->offset;
	amrdma_region_put(region);
	return status;
}

static int run_transfer(struct amrdma_endpoint *ep, union argument *arg)
{
	struct amrdma_transfer *transfer = amrdma_transfer_create(&arg->transfer);
	int err;

	if (IS_ERR(transfer))
		return PTR_ERR(transfer);
	err = lock(ep, false);
	if (!err) {
		err = amrdma_endpoint_transfer(ep, transfer);
		mutex_unlock(&ep->lock);
	}
	if (err)
		amrdma_transfer_free(transfer);
	return err;
}

static int run_cancel(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_endpoint_cancel(ep, &arg->cancel);
}

static int run_stat_link(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_stat_link(&arg->stat_link);
}

static int run_stat_endpoint(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_stat_endpoint(&arg->stat_endpoint);
}

static int run_stat_flow(struct amrdma_endpoint *ep, union argument *arg)
{
	return amrdma_stat_flow(&arg->stat_flow);
}

#define INDEX(number)	((number) - AMRDMA_CMD_VERSION)

static const struct command commands[] = {
	[INDEX(AMRDMA_CMD_VERSION)] = {
		.run = run_version,
		.before_setup = true,
	},
	[INDEX(AMRDMA_CMD_SETUP)] = {
		.run = run_setup,
		.size = sizeof(struct amrdma_cmd_setup),
		.min_size = offsetofend(struct amrdma_cmd_setup, out_recv_offset),
		.has_output = true,
		.before_setup = true,
	},
	[INDEX(AMRDMA_CMD_CONNECT)] = {
		.run = run_connect,
		.size = sizeof(struct amrdma_cmd_connect),
		.min_size = offsetofend(struct amrdma_cmd_connect, key),
	},
	[INDEX(AMRDMA_CMD_DOORBELL)] = { .run = run_doorbell, .locks_itself = true },
	[INDEX(AMRDMA_CMD_DISCONNECT)] = {
		.run = run_disconnect,
		.size = sizeof(struct amrdma_cmd_disconnect),
		.min_size = offsetofend(struct amrdma_cmd_disconnect, note),
	},
	[INDEX(AMRDMA_CMD_FORGET)] = { .run = run_forget },
	[INDEX(AMRDMA_CMD_QUERY)] = {
		.run = run_query,
		.size = sizeof(struct amrdma_cmd_query),
		.min_size = offsetofend(struct amrdma_cmd_query, out_error),
		.has_output = true,
	},
	[INDEX(AMRDMA_CMD_CLOSE)] = { .run = run_close },
	[INDEX(AMRDMA_CMD_WAKE)] = { .run = run_wake },
	[INDEX(AMRDMA_CMD_SEND)] = {
		.run = run_send,
		.size = sizeof(struct amrdma_cmd_send),
		.min_size = offsetofend(struct amrdma_cmd_send, spans),
		.locks_itself = true,
	},
	[INDEX(AMRDMA_CMD_REGISTER)] = {
		.run = run_register,
		.size = sizeof(struct amrdma_cmd_register),
		.min_size = offsetofend(struct amrdma_cmd_register, out_region),
		.has_output = true,
		.locks_itself = true,
	},
	[INDEX(AMRDMA_CMD_DEREGISTER)] = {
		.run = run_deregister,
		.size = sizeof(struct amrdma_cmd_deregister),
		.min_size = offsetofend(struct amrdma_cmd_deregister, region),
		.locks_itself = true,
	},
	[INDEX(AMRDMA_CMD_WATCH)] = {
		.run = run_watch,
		.size = sizeof(struct amrdma_cmd_watch),
		.min_size = offsetofend(struct amrdma_cmd_watch, offset),
		.before_setup = true,
	},
	[INDEX(AMRDMA_CMD_RESOLVE)] = {
		.run = run_resolve,
		.size = sizeof(struct amrdma_cmd_resolve),
		.min_size = offsetofend(struct amrdma_cmd_resolve, out_addr),
		.has_output = true,
	},
	[INDEX(AMRDMA_CMD_TRANSFER)] = {
		.run = run_transfer,
		.size = sizeof(struct amrdma_cmd_transfer),
		.min_size = offsetofend(struct amrdma_cmd_transfer, span),
		.locks_itself = true,
	},
	[INDEX(AMRDMA_CMD_CANCEL)] = {
		.run = run_cancel,
		.size = sizeof(struct amrdma_cmd_cancel),
		.min_size = offsetofend(struct amrdma_cmd_cancel, id),
	},
	[INDEX(AMRDMA_CMD_STAT_LINK)] = {
		.run = run_stat_link,
		.size = sizeof(struct amrdma_cmd_stat_link),
		.min_size = offsetofend(struct amrdma_cmd_stat_link, out_reconnects),
		.has_output = true,
		.locks_itself = true,
	},
	[INDEX(AMRDMA_CMD_STAT_ENDPOINT)] = {
		.run = run_stat_endpoint,
		.size = sizeof(struct amrdma_cmd_stat_endpoint),
		.min_size = offsetofend(struct amrdma_cmd_stat_endpoint, out_errors),
		.has_output = true,
		.locks_itself = true,
	},
	[INDEX(AMRDMA_CMD_STAT_FLOW)] = {
		.run = run_stat_flow,
		.size = sizeof(struct amrdma_cmd_stat_flow),
		.min_size = offsetofend(struct amrdma_cmd_stat_flow, out_bytes_received),
		.has_output = true,
		.locks_itself = true,
	},
};

/* Returns the size that the caller gave. */
static int copy_in(const struct command *command, union argument *arg, u32 __user *user)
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

/* Never returns -EAGAIN, on which io_uring would retry from a recycled SQE. */
int amrdma_command(struct amrdma_endpoint *ep, u32 number, u64 value)
{
	union argument arg = { .value = value };
	void __user *user = u64_to_user_ptr(value);
	const struct command *command;
	int ret, size = 0;

	if (INDEX(number) >= ARRAY_SIZE(commands))
		return -ENOTTY;
	command = &commands[array_index_nospec(INDEX(number), ARRAY_SIZE(commands))];
	if (current->mm != ep->mm)
		return -EBADF;
	if (command->size) {
		size = copy_in(command, &arg, user);
		if (size < 0)
			return size;
	}

	ret = command->locks_itself ? 0 : lock(ep, command->before_setup);
	if (ret)
		return ret;
	ret = command->run(ep, &arg);
	if (!command->locks_itself)
		mutex_unlock(&ep->lock);

	if (ret < 0 || !command->has_output)
		return ret;
	arg.size = min_t(u32, size, command->size);
	return copy_to_user(user, &arg, arg.size) ? -EFAULT : ret;
}
