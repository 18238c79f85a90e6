// SPDX-License-Identifier: MIT
/*
 * Entries for an io_uring that is the program's own. The library only fills them in, and
 * cannot know whether they are ever submitted.
 */
#include "endpoint.h"

int amrdma_prep_wait(struct amrdma_endpoint *ep, struct io_uring_sqe *sqe)
{
	int err = sqe ? amr_check_endpoint(ep) : -EINVAL;

	if (err)
		return err;
	memset(sqe, 0, sizeof(*sqe));
	io_uring_prep_poll_add(sqe, ep->device.fd, POLLIN);
	return 0;
}

/* The entry may never be submitted, so this does not count as a doorbell that has rung. */
int amrdma_prep_flush(struct amrdma_endpoint *ep, struct io_uring_sqe *sqe)
{
	AMR_GUARD(ep);
	int err = sqe ? amr_check_endpoint(ep) : -EINVAL;

	if (err)
		return err;
	if (ep->module_features & AMRDMA_HAS_ONLY_IOCTL) {
		memset(sqe, 0, sizeof(*sqe));
		io_uring_prep_nop(sqe);
		return amrdma_flush_all(ep);
	}
	amr_command_prepare(&ep->device, sqe, AMRDMA_CMD_DOORBELL, amr_seal_all(ep));
	return 0;
}
