// SPDX-License-Identifier: MIT
/*
 * Opening and closing an endpoint, and so every layer below. A close first drains what it can,
 * and then ends whatever is left, so that every completion and callback hears exactly once.
 */
#include <sys/mman.h>

#include "endpoint.h"

#define WORKERS_MAX	1024
#define FLAGS \
	(AMRDMA_NONBLOCK | AMRDMA_IOCTL | AMRDMA_SQPOLL | AMRDMA_ELASTIC | AMRDMA_INTERRUPTIBLE)

static const struct amr_rma_hooks rma_hooks = {
	.transfer_available = amr_transfer_available,
	.transfer_ended = amr_transfer_ended,
	.bulk_arrive = amr_bulk_arrive,
	.bulk_end = amr_bulk_end,
	.pulls_ready = amr_pulls_ready,
	.pulls_run = amr_pulls_run,
	.semaphores_end = amr_semaphores_end,
};

static int options_read(struct amrdma_options *options, const struct amrdma_options *user)
{
	int err = amr_copy_options(options, sizeof(*options), user, END_OF(options, options->arg));

	if (err)
		return err;
	if (options->flags & ~FLAGS ||
	    (options->flags & AMRDMA_IOCTL && options->flags & AMRDMA_SQPOLL))
		return -EOPNOTSUPP;
	if (options->pool_size > AMRDMA_POOL_MAX || options->recv_size > AMRDMA_RECV_MAX ||
	    options->max_peers > AMRDMA_FLOWS_MAX || options->max_results > REQUESTS_MAX ||
	    options->workers > WORKERS_MAX)
		return -EINVAL;
	options->pool_size = options->pool_size ?: 2 << 20;
	options->recv_size = options->recv_size ?: 1 << 20;
	options->queue_size = options->queue_size ?: 1 << 20;
	options->max_peers = options->max_peers ?: 4096;
	options->deadline_us = options->deadline_us ?: 1000;
	options->close_timeout_ms = options->close_timeout_ms ?: 5000;
	options->max_results = options->max_results ?: REQUESTS_MAX;
	options->workers = options->workers ?: 4;
	options->max_bulk_size = options->max_bulk_size ?: 1 << 30;
	options->max_bulk_total = options->max_bulk_total ?: 256 << 20;
	return 0;
}

static size_t endpoint_size(const struct amrdma_options *options)
{
	return sizeof(struct amrdma_endpoint) + options->max_peers * sizeof(struct amrdma_peer);
}

static void endpoint_destroy(struct amrdma_endpoint *ep)
{
	for (unsigned int i = 0; i < ep->table.end; i++) {
		struct amrdma_peer *peer = &ep->peers[i];

		for (int kind = 0; kind < ASSEMBLIES; kind++)
			free(peer->inbound.assemblies[kind].data);
		if (peer->ep)
			amr_aside_drop(peer);
		free(peer->requests.buckets);
		amr_shared_unmap(&peer->shared_out.ring);
		amr_shared_unmap(&peer->shared_in.ring);
	}
	amr_rows_destroy(ep);
	free(ep->rma.transfers.by_id);
	if (ep->mailbox) {
		amr_memory_close(ep->mailbox->memory);
		amr_mailbox_put(ep->mailbox);
	}
	free(ep->spare.data);
	free(ep->shared.copy);
	free(ep->calls.handlers.table);
	amr_pool_destroy(&ep->pool);
	if (ep->control)
		munmap(ep->control, ep->map_size);
	amr_device_close(&ep->device);
	munmap(ep, endpoint_size(&ep->options));
}

static enum amr_command_path command_path(const struct amrdma_options *options)
{
	if (options->flags & AMRDMA_IOCTL)
		return PATH_IOCTL;
	return options->flags & AMRDMA_SQPOLL ? PATH_SQPOLL : PATH_URING;
}

static int mailbox_open(struct amrdma_endpoint *ep, const uint8_t *key)
{
	struct memory *memory = amr_memory_create(key);

	if (!memory)
		return -ENOMEM;
	ep->mailbox = amr_mailbox_create(ep, memory, amr_memory_put);
	if (ep->mailbox)
		return 0;
	amr_memory_put(memory);
	return -ENOMEM;
}

/* After a failure, endpoint_destroy() undoes however much was done. */
static int endpoint_set_up(struct amrdma_endpoint *ep)
{
	struct amrdma_options *options = &ep->options;
	struct amrdma_cmd_setup setup = {
		.size = sizeof(setup),
		.port = options->port,
		.pool_size = options->pool_size,
		.recv_size = options->recv_size,
		.max_flows = options->max_peers,
		.deadline_us = options->deadline_us,
	};
	char *map;
	int err;

	err = amr_device_open(&ep->device, command_path(options), options->spin_us);
	if (err)
		return err;
	err = amr_copy_key(setup.key, options->key);
	if (err)
		return err;
	err = amr_command(&ep->device, AMRDMA_CMD_SETUP, (uintptr_t)&setup);
	if (err)
		return err;
	map = mmap(NULL, setup.out_map_size, PROT_READ | PROT_WRITE, MAP_SHARED, ep->device.fd, 0);
	if (map == MAP_FAILED)
		return -errno;

	options->port = setup.out_port;
	options->key = NULL;
	ep->spinning.us = options->spin_us ?: SPIN_US;
	ep->control = (struct amrdma_control *)map;
	ep->map_size = setup.out_map_size;
	/* A module that does not know this member leaves it 0. */
	ep->module_features = setup.out_features;
	ep->rma_hooks = &rma_hooks;
	ep->events.ring = (const struct amrdma_event *)(map + setup.out_event_offset);
	ep->events.mask = setup.out_event_count - 1;
	ep->cursor.ring = map + setup.out_recv_offset;
	ep->cursor.mask = setup.recv_size - 1;
	amr_peers_init(ep);
	amr_guard_init(&ep->guard);
	list_init(&ep->aside);
	list_init(&ep->shared.list);
	/* The module has a limit of its own. One that has no shared rings ignores this. */
	ep->control->shared_max = UINT32_MAX;
	list_init(&ep->rma.pulls.waiting);
	list_init(&ep->rma.pulls.fetched);
	return mailbox_open(ep, setup.key) ?: amr_pool_init(&ep->pool, map, &setup);
}

int amrdma_open(const struct amrdma_options *user_options, struct amrdma_endpoint **result)
{
	struct amrdma_options options;
	struct amrdma_endpoint *ep;
	int err;

	if (!result)
		return -EINVAL;
	*result = NULL;
	err = options_read(&options, user_options);
	if (err)
		return err;

	/* Only the pages of peers in use are ever touched. */
	ep = amr_handle_alloc(endpoint_size(&options));
	if (!ep)
		return -ENOMEM;
	ep->options = options;
	ep->device.fd = -1;
	err = endpoint_set_up(ep);
	if (err)
		endpoint_destroy(ep);
	else
		*result = ep;
	return err;
}

/* Only a flush tells whether calls in a shared ring were in time, or else the flow's end. */
static bool shared_rings_accepted(const struct amrdma_endpoint *ep)
{
	const struct list *open = &ep->pool.open;

	for (const struct list *node = open->next; node != open; node = node->next) {
		const struct amrdma_peer *peer = list_owner(node, struct amrdma_peer,
							    share.open_node);

		if (peer->batch.calls != peer->outcome.accepted)
			return false;
	}
	return true;
}

static bool endpoint_drained(const struct amrdma_endpoint *ep)
{
	return ep->pool.free == ep->pool.count && list_empty(&ep->blocked) && !ep->failing &&
	       !ep->work.tasks && !ep->due.mail && !ep->rma.transfers.others &&
	       !ep->pending.reports.first && shared_rings_accepted(ep);
}

/* No event tells that a shared ring has accepted calls, so each round flushes before it looks. */
static void endpoint_drain(struct amrdma_endpoint *ep, int64_t deadline)
{
	do {
		amr_queue_pump_all(ep);
		amr_flush_all(ep);
	} while (!endpoint_drained(ep) && !amr_step(ep, NULL, NULL, NULL, deadline) &&
		 !amr_expired(deadline));
}

/* The failure of calls to @peer that the user has not heard of. Its error may be 0. */
static struct amr_cause peer_unheard_failure(const struct amrdma_peer *peer)
{
	if (!peer->outcome.unreported.error && !amr_peer_announced(peer) &&
	    (amr_calls_made(peer) > peer->outcome.accepted || amr_operations_unmoved(peer)))
		return amr_peer_cause(peer, peer->flow.error ?: -ETIMEDOUT, FATE_UNKNOWN);
	return peer->outcome.unreported;
}

/* Returns the first failure of calls that the user has not heard of. */
static struct amr_cause peers_disconnect(struct amrdma_endpoint *ep)
{
	struct amr_cause first = ep->table.unreported;

	for (unsigned int i = 0; i < ep->table.end; i++) {
		struct amrdma_peer *peer = &ep->peers[i];

		if (!peer->ep)
			continue;
		if (!first.error)
			first = peer_unheard_failure(peer);
		amr_peer_set_leaving(peer);
		amr_reservation_end(peer);
		amr_peer_disconnect_now(peer);
		amr_semaphores_end(peer, -ECANCELED);
	}
	return first;
}

/* Nothing can be sent any more, but the callbacks still hear what became of their calls. */
static void requests_cancel_all(struct amrdma_endpoint *ep)
{
	const struct amr_bounds all_ran = { UINT64_MAX, UINT64_MAX };

	ep->in_handler = true;
	for (unsigned int i = 0; i < ep->table.end; i++) {
		if (ep->peers[i].ep) {
			amr_peer_set_leaving(&ep->peers[i]);
			/* Never unpinned: a callback may disconnect it, but it must stay. */
			amr_peer_pin(&ep->peers[i]);
		}
	}
	for (unsigned int i = 0; i < ep->table.end; i++) {
		struct amrdma_error error = { .error = -ECANCELED };

		if (ep->peers[i].ep)
			amr_requests_fail(&ep->peers[i], &error, all_ran);
	}
}

/*
 * Runs the last callbacks, once the kernel has let go of everything. Any of them may fork(), so
 * each step first checks that there is still an endpoint.
 */
static void endpoint_run_last_callbacks(struct amrdma_endpoint *ep)
{
	requests_cancel_all(ep);
	if (!amr_forked(ep))
		amr_pulls_destroy(ep);
	if (!amr_forked(ep))
		amr_mailbox_close(ep);
	if (!amr_forked(ep))
		amr_operations_destroy(ep);
	/* Again, for the pulls whose fetches have only just been reported. */
	if (!amr_forked(ep))
		amr_pulls_destroy(ep);
}

/* amrdma_close(), also for an endpoint of a job. */
int amr_close(struct amrdma_endpoint *ep)
{
	int err = amrdma_service_stop(ep) ?: amr_check_may_dispatch(ep);
	struct amr_cause unheard;

	if (err)
		return err;
	/* Or a sender that goes on whenever it has room would keep this waiting. */
	ep->options.on_room = NULL;
	amr_reservations_end(ep);
	endpoint_drain(ep, amr_deadline(ep->options.close_timeout_ms));
	if (amr_forked(ep))
		return -EBADF;
	/* A worker may be waiting for one of them. */
	if (ep->work.tasks)
		requests_cancel_all(ep);
	amr_workers_stop(ep);

	unheard = peers_disconnect(ep);
	amr_transfers_stop(ep);
	amr_command(&ep->device, AMRDMA_CMD_CLOSE, 0);
	endpoint_run_last_callbacks(ep);
	if (amr_forked(ep))
		return -EBADF;
	endpoint_destroy(ep);
	return amr_cause_set(&unheard);
}

int amrdma_close(struct amrdma_endpoint *ep)
{
	if (!ep)
		return 0;
	if (ep->roster.member)
		return -EINVAL;
	if (ep->driver.in_channel)
		return -EBUSY;
	return amr_close(ep);
}

int amrdma_port(const struct amrdma_endpoint *ep)
{
	return amr_check_endpoint(ep) ?: (int)ep->options.port;
}

int amrdma_fd(const struct amrdma_endpoint *ep)
{
	return amr_check_endpoint(ep) ?: ep->device.fd;
}
