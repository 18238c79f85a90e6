// SPDX-License-Identifier: MIT
/* Opening and closing an endpoint. */
#include <sys/mman.h>

#include "internal.h"

#define WORKERS_MAX	1024

static int read_options(struct amrdma_options *options, const struct amrdma_options *user)
{
	int err = amr_copy_options(options, sizeof(*options), user, END_OF(options, options->arg));

	if (err)
		return err;
	if (options->flags & ~(AMRDMA_NONBLOCK | AMRDMA_IOCTL | AMRDMA_SQPOLL) ||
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

/* Zeroed memory for a handle, which a child of fork() finds zeroed again. munmap() frees it. */
void *amr_handle_alloc(size_t size)
{
	void *handle = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (handle == MAP_FAILED)
		return NULL;
	if (!madvise(handle, size, MADV_WIPEONFORK))
		return handle;
	munmap(handle, size);
	return NULL;
}

static size_t state_size(const struct amrdma_options *options)
{
	return sizeof(struct amrdma_endpoint) + options->max_peers * sizeof(struct amrdma_peer);
}

static void destroy(struct amrdma_endpoint *ep)
{
	for (unsigned int i = 0; i < ep->peer_end; i++) {
		struct amrdma_peer *peer = &ep->peers[i];

		free(peer->assembly.data);
		free(peer->aside_assembly.data);
		free(peer->requests.buckets);
	}
	amr_requests_destroy(ep);
	free(ep->transfers.by_id);
	if (ep->shared) {
		amr_memory_close(ep->shared->memory);
		amr_shared_put(ep->shared);
	}
	free(ep->spare.data);
	free(ep->handlers.table);
	amr_pool_destroy(&ep->pool);
	if (ep->control)
		munmap(ep->control, ep->map_size);
	amr_door_close(&ep->door);
	munmap(ep, state_size(&ep->options));
}

static int set_up(struct amrdma_endpoint *ep)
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
	enum door_kind kind = options->flags & AMRDMA_IOCTL ? DOOR_IOCTL :
			      options->flags & AMRDMA_SQPOLL ? DOOR_SQPOLL : DOOR_URING;
	char *map;
	int err;

	err = amr_door_open(&ep->door, kind, options->spin_us) ?:
	      amr_copy_key(setup.key, options->key) ?:
	      amr_command(&ep->door, AMRDMA_CMD_SETUP, (uintptr_t)&setup);
	if (err)
		return err;
	map = mmap(NULL, setup.out_map_size, PROT_READ | PROT_WRITE, MAP_SHARED, ep->door.fd, 0);
	if (map == MAP_FAILED)
		return -errno;

	options->port = setup.out_port;
	options->key = NULL;
	ep->spin_us = options->spin_us ?: SPIN_US;
	ep->control = (struct amrdma_control *)map;
	ep->map_size = setup.out_map_size;
	ep->events = (const struct amrdma_event *)(map + setup.out_event_offset);
	ep->event_mask = setup.out_event_count - 1;
	ep->cursor.ring = map + setup.out_recv_offset;
	ep->cursor.mask = setup.recv_size - 1;
	list_init(&ep->blocked);
	list_init(&ep->news);
	list_init(&ep->pulls.waiting);
	list_init(&ep->pulls.fetched);
	ep->shared = amr_shared_create(ep, setup.key);
	return ep->shared ? amr_pool_init(&ep->pool, map, &setup) : -ENOMEM;
}

int amrdma_open(const struct amrdma_options *user_options, struct amrdma_endpoint **result)
{
	struct amrdma_options options;
	struct amrdma_endpoint *ep;
	int err;

	if (!result)
		return -EINVAL;
	*result = NULL;
	err = read_options(&options, user_options);
	if (err)
		return err;

	/* Only the pages of peers in use are ever touched. */
	ep = amr_handle_alloc(state_size(&options));
	if (!ep)
		return -ENOMEM;
	ep->options = options;
	ep->door.fd = -1;
	err = set_up(ep);
	if (err)
		destroy(ep);
	else
		*result = ep;
	return err;
}

static bool drained(const void *arg)
{
	const struct amrdma_endpoint *ep = arg;

	return ep->pool.free == ep->pool.count && list_empty(&ep->blocked) && !ep->failing &&
	       !ep->tasks && !ep->mail_due && !ep->transfers.others && !ep->ended.first;
}

/* Returns the first failure of calls that the user has not heard of. */
static int disconnect_all(struct amrdma_endpoint *ep)
{
	int err = ep->unreported;

	for (unsigned int i = 0; i < ep->peer_end; i++) {
		struct amrdma_peer *peer = &ep->peers[i];

		if (!peer->ep)
			continue;
		err = err ?: peer->unreported;
		if (!peer->announced &&
		    (peer->calls + peer->queued_calls + peer->dropped > peer->accepted ||
		     amr_operations_unmoved(peer)))
			err = err ?: peer->error ?: -ETIMEDOUT;
		peer->leaving = true;
		amr_reservation_end(peer);
		amr_peer_disconnect_now(peer);
		amr_semaphores_end(peer, -ECANCELED);
	}
	return err;
}

/* Nothing can be sent any more, but the callbacks still hear what became of their calls. */
static void cancel_requests(struct amrdma_endpoint *ep)
{
	ep->in_handler = true;
	for (unsigned int i = 0; i < ep->peer_end; i++) {
		if (ep->peers[i].ep) {
			ep->peers[i].leaving = true;
			ep->peers[i].pins++;
			amr_update_limit(&ep->peers[i]);
		}
	}
	for (unsigned int i = 0; i < ep->peer_end; i++) {
		struct amrdma_error error = { .error = -ECANCELED };

		if (ep->peers[i].ep)
			amr_requests_fail(&ep->peers[i], &error, UINT64_MAX, UINT64_MAX);
	}
}

int amr_close(struct amrdma_endpoint *ep)
{
	int err = amrdma_service_stop(ep) ?: amr_check_may_dispatch(ep);

	if (err)
		return err;
	/* Or a sender that goes on whenever it has room would keep this waiting. */
	ep->options.on_room = NULL;
	amr_reservations_end(ep);
	amr_await(ep, drained, ep, amr_deadline(ep->options.close_timeout_ms));
	if (!ep->control)
		return -EBADF;
	/* A worker may be waiting for one of them. */
	if (ep->tasks)
		cancel_requests(ep);
	amr_workers_stop(ep);

	err = disconnect_all(ep);
	amr_transfers_stop(ep);
	amr_command(&ep->door, AMRDMA_CMD_CLOSE, 0);
	cancel_requests(ep);
	if (ep->control)
		amr_pulls_destroy(ep);
	if (ep->control)
		amr_shared_close(ep);
	if (ep->control)
		amr_operations_destroy(ep);
	if (!ep->control)
		return -EBADF;
	amr_pulls_destroy(ep);
	destroy(ep);
	return err;
}

int amrdma_close(struct amrdma_endpoint *ep)
{
	if (!ep)
		return 0;
	return ep->member ? -EINVAL : ep->in_channel ? -EBUSY : amr_close(ep);
}

int amrdma_port(const struct amrdma_endpoint *ep)
{
	return amr_check_endpoint(ep) ?: (int)ep->options.port;
}

int amrdma_fd(const struct amrdma_endpoint *ep)
{
	return amr_check_endpoint(ep) ?: ep->door.fd;
}
