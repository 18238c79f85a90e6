// SPDX-License-Identifier: GPL-2.0
/*
 * The commands on regions. Pinning and unpinning can take for ever, and other threads need
 * the endpoint's lock. So REGISTER and DEREGISTER hold it only for the list of regions.
 */
#include "dev/command.h"
#include "dev/endpoint.h"
#include "region/access.h"
#include "region/watch.h"

int amrdma_run_register(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_region *region = amrdma_region_pin(&arg->reg, ep->user);
	int err;

	if (IS_ERR(region))
		return PTR_ERR(region);
	err = amrdma_endpoint_lock(ep, true);
	if (!err) {
		err = amrdma_region_publish(region, &ep->regions);
		arg->reg.out_region = region->handle;
		mutex_unlock(&ep->lock);
	}
	if (err)
		amrdma_region_put_and_wait(region);
	return err;
}

int amrdma_run_deregister(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_region *region;
	int err;

	if (arg->dereg.flags)
		return -EOPNOTSUPP;
	err = amrdma_endpoint_lock(ep, true);
	if (err)
		return err;
	region = amrdma_region_revoke(arg->dereg.region, &ep->regions);
	mutex_unlock(&ep->lock);
	return region ? amrdma_region_put_and_wait(region) : -ESTALE;
}

int amrdma_run_watch(struct amrdma_endpoint *ep, union amrdma_arg *arg)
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

int amrdma_run_resolve(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	struct amrdma_cmd_resolve *cmd = &arg->resolve;
	struct amrdma_region *region;
	enum amrdma_status status;

	if (cmd->flags)
		return -EOPNOTSUPP;
	region = amrdma_region_get(cmd->region, ep->mm, ep->port->key);
	status = amrdma_region_check(region, AMRDMA_REGION_WRITE, cmd->offset, cmd->length);
	cmd->out_addr = status ? 0 : amrdma_region_address(region, cmd->offset);
	amrdma_region_put(region);
	return status;
}

int amrdma_run_verify(struct amrdma_endpoint *ep, union amrdma_arg *arg)
{
	const struct amrdma_cmd_verify *cmd = &arg->verify;
	struct amrdma_region *region;
	int ret = -ERANGE;

	if (cmd->flags & ~AMRDMA_REGION_CONSTANT)
		return -EOPNOTSUPP;
	region = amrdma_region_get(cmd->region, ep->mm, NULL);
	if (!region)
		return -ESTALE;
	if (!amrdma_region_check(region, 0, cmd->offset, cmd->length))
		ret = amrdma_region_is_mapped(region, cmd->offset, cmd->length,
					      !(cmd->flags & AMRDMA_REGION_CONSTANT));
	amrdma_region_put(region);
	return ret;
}
