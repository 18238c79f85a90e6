/* SPDX-License-Identifier: MIT */
/* The functions that the library's files share. */
#ifndef AMR_INTERNAL_H
#define AMR_INTERNAL_H

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "sync/mailbox.h"
#include "state.h"

#define likely(x)	__builtin_expect(!!(x), 1)
#define unlikely(x)	__builtin_expect(!!(x), 0)
#define load_relaxed(p)		__atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p)		__atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_release(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)

#define NO_DEADLINE	INT64_MAX
/* Beside the public flags of a call: the library's own record, which is never refused. */
#define CALL_FORCED	(1U << 31)
/* Without room, it is queued as if it came from a handler. */
#define CALL_QUEUES	(1U << 30)
#define CALL_BULK	(1U << 29)

static inline int amr_check_endpoint(const struct amrdma_endpoint *ep)
{
	return !ep ? -EINVAL : ep->control ? 0 : -EBADF;
}

static inline int amr_check_peer(const struct amrdma_peer *peer)
{
	return !peer ? -EINVAL : peer->ep ? 0 : -EBADF;
}

static inline uint32_t amr_flow(const struct amrdma_peer *peer)
{
	return peer - peer->ep->peers;
}

static inline const struct handler *amr_handlers_find(const struct handlers *handlers, uint32_t id)
{
	return id < handlers->count && handlers->table[id].fn ? &handlers->table[id] : NULL;
}

/* options.c */
/* The size of a struct up to the end of @last. For its first release, that never changes. */
#define END_OF(start, last)	((size_t)((char *)(&(last) + 1) - (char *)(start)))

int amr_copy_options(void *to, size_t size, const void *from, size_t first_size);
int amr_copy_key(uint8_t *to, const char *key);

/* address.c */
int amr_resolve(const char *text, struct amrdma_addr *addrs, int max);
int amr_format_address(const struct amrdma_addr *addr, char *text, size_t size);

/* door.c */
int amr_door_open(struct door *door, enum door_kind kind, int spin_us);
void amr_door_close(struct door *door);
int amr_uring_open(struct io_uring *uring, unsigned int entries, struct io_uring_params *params);
void amr_uring_close(struct io_uring *uring);
void amr_door_prepare(const struct door *door, struct io_uring_sqe *sqe, uint32_t number,
		      uint64_t arg);
int amr_command(struct door *door, uint32_t number, uint64_t arg);

/* pool.c */
int amr_pool_init(struct pool *pool, char *map, const struct amrdma_cmd_setup *setup);
void amr_pool_destroy(struct pool *pool);
bool amr_slot_available(const struct amrdma_peer *peer);
bool amr_slot_next(struct amrdma_peer *peer, size_t wanted);
void amr_slot_returned(struct amrdma_endpoint *ep, const struct amrdma_event *event);
void amr_slot_free(struct amrdma_peer *peer, struct slot *slot);
int amr_doorbell(struct amrdma_endpoint *ep, uint32_t flags);
void amr_seal(struct amrdma_peer *peer);
int amr_flush(struct amrdma_peer *peer);
void amr_flush_soon(struct amrdma_peer *peer);
uint32_t amr_seal_all(struct amrdma_endpoint *ep);
int amr_ring_if_due(struct amrdma_endpoint *ep, uint32_t flags);
int amr_flush_all(struct amrdma_endpoint *ep);

/* pack.c */
bool amr_pack(struct amrdma_peer *peer, struct item *item);
void amr_packed(struct amrdma_peer *peer, const struct item *item);

/* queue.c */
bool amr_queue_admits(struct amrdma_peer *peer, size_t size);
void amr_queue_add(struct amrdma_peer *peer, struct item *item);
int amr_queue_copy(struct amrdma_peer *peer, const struct item *item);
void amr_queue_remove(struct amrdma_peer *peer, struct item *item);
void amr_queue_drop(struct amrdma_peer *peer);
void amr_queue_want_room(struct amrdma_peer *peer);
bool amr_queue_pump(struct amrdma_peer *peer);
void amr_queue_pump_all(struct amrdma_endpoint *ep);

/* send.c */
int amr_check_call(struct amrdma_peer *peer, unsigned int id, size_t size);
int amr_call_options(struct amrdma_call_options *to, const struct amrdma_call_options *from,
		     const struct amrdma_endpoint *ep);
int amr_ready_to_send(struct amrdma_peer *peer);
int amr_send_waiting(struct amrdma_peer *peer, struct item *item, int64_t deadline);
int amr_send(struct amrdma_peer *peer, struct item *item,
	     const struct amrdma_call_options *options);
int amr_send_call(struct amrdma_peer *peer, struct item *item,
		  const struct amrdma_call_options *options);
int amr_send_forced(struct amrdma_peer *peer, uint32_t type, const void *data, size_t size);

/* request.c */
bool amr_wants_request(const struct amrdma_call_options *options);
bool amr_requests_full(const struct amrdma_peer *peer);
bool amr_bulk_calls_full(const struct amrdma_peer *peer);
int amr_request_make(struct amrdma_peer *peer, struct item *item,
		     const struct amrdma_call_options *options);
void amr_request_packed(struct amrdma_peer *peer, struct request *request);
void amr_request_withdraw(struct amrdma_peer *peer, struct request *request);
void amr_request_cancel(struct amrdma_endpoint *ep, struct request *request);
bool amr_request_answered(struct amrdma_peer *peer, uint64_t number, int error, const void *data,
			  size_t size);
uint32_t amr_requests_store_run(struct amrdma_peer *peer, const char *data, uint32_t size,
				uint32_t count);
void amr_requests_accepted(struct amrdma_peer *peer);
int amr_outcome(const struct amrdma_peer *peer, int cause, bool not_run);
void amr_requests_fail(struct amrdma_peer *peer, struct amrdma_error *error, uint64_t known,
		       uint64_t maybe);
void amr_requests_destroy(struct amrdma_endpoint *ep);

/* answer.c */
int amr_answer(struct amrdma_call *call, int error, const void *data, size_t size);
int amr_answer_in_flow(struct amrdma_peer *peer, uint64_t number, int error, const void *data,
		       size_t size);
void amr_call_detach(struct amrdma_call *to, struct amrdma_call *from, enum call_place place);

/* aside.c */
int amr_answer_aside(const struct amrdma_call *call, int error, const void *data, size_t size);

/* handler.c */
int amr_handlers_set(struct handlers *handlers, unsigned int id, struct handler handler);
const struct handler *amr_find_handler(struct amrdma_endpoint *ep, uint32_t id);
int amr_run_call(struct amrdma_endpoint *ep, struct amrdma_call *call, uint32_t id,
		 const void *data, size_t size);

/* worker.c */
int amr_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg);
int amr_workers_start(struct amrdma_endpoint *ep);
int amr_worker_submit(struct amrdma_endpoint *ep, struct amrdma_call *call,
		      const struct handler *handler, const void *data, size_t size);
void amr_workers_stop(struct amrdma_endpoint *ep);

/* endpoint.c */
void *amr_handle_alloc(size_t size);
int amr_close(struct amrdma_endpoint *ep);

/* connect.c */
int amr_connect_start(struct amrdma_endpoint *ep, const struct amrdma_cmd_connect *cmd,
		      struct amrdma_peer **peer);

/* member.c: called only for an endpoint of a job. */
const struct handler *amr_member_handler(uint32_t id);
void amr_member_pass_begins(struct amrdma_endpoint *ep);
void amr_member_tend(struct amrdma_endpoint *ep);
void amr_member_peer_ended(struct amrdma_peer *peer);
int amr_member_error(const struct amrdma_endpoint *ep);

/* failure.c */
const char *amr_failure_text(void);

/* memory/ */
struct memory *amr_memory_create(const uint8_t *key);
void amr_memory_close(struct memory *memory);
void amr_memory_put(struct memory *memory);
void amr_operations_append(struct operations *list, struct operation *op);
struct operation *amr_operations_pop(struct operations *list);
bool amr_operation_pack(struct amrdma_peer *peer, struct item *item);
void amr_operation_dropped(struct operation *op, int cause);
bool amr_operation_not_run(const struct operation *op);
void amr_operation_forget_request(struct operation *op);
void amr_operation_answered(struct operation *op, int error);
void amr_operations_tend(struct amrdma_endpoint *ep);
bool amr_operations_ended(const struct amrdma_peer *peer, uint64_t serial);
bool amr_operations_unmoved(const struct amrdma_peer *peer);
int amr_operations_cancel(struct amrdma_peer *peer, const struct amrdma_completion *completion);
void amr_operations_destroy(struct amrdma_endpoint *ep);
void amr_small_returned(struct slot *slot, const struct amrdma_event *event);
bool amr_transfer_available(const struct amrdma_peer *peer);
void amr_transfer_ended(struct amrdma_endpoint *ep, const struct amrdma_event *event);
void amr_transfers_stop(struct amrdma_endpoint *ep);
int amr_bulk_arrive(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const void *data,
		    size_t size);
void amr_bulk_end(struct amrdma_endpoint *ep, struct bulk *bulk);
unsigned int amr_pulls_run(struct amrdma_endpoint *ep, unsigned int budget);
void amr_pulls_destroy(struct amrdma_endpoint *ep);
int amr_deliver(const struct amrdma_call *call, const struct answer *answer);
void amr_semaphores_end(struct amrdma_peer *peer, int error);

/* reserve.c */
void amr_reservation_end(struct amrdma_peer *peer);
void amr_reservations_end(struct amrdma_endpoint *ep);

/* status.c */
void amr_status_send(struct amrdma_peer *peer);
void amr_status_refuse(struct amrdma_peer *peer, uint32_t id, uint64_t count, enum refusal why);
bool amr_status_receive(struct amrdma_peer *peer, const void *data, size_t size);

/* dispatch.c */
unsigned int amr_dispatch(struct amrdma_endpoint *ep, uint32_t tail, unsigned int budget);

/* assembly.c */
int amr_assembly_add(struct amrdma_endpoint *ep, struct assembly *assembly, const char *data,
		     uint32_t size);
void amr_assembly_drop(struct amrdma_endpoint *ep, struct assembly *assembly);

/* peer.c */
struct amrdma_peer *amr_peer_create(struct amrdma_endpoint *ep, uint32_t flow);
void amr_peer_event(struct amrdma_endpoint *ep, const struct amrdma_event *event);
void amr_peer_fail(struct amrdma_peer *peer, int error);
void amr_peer_reject(struct amrdma_peer *peer, int error);
void amr_peer_leave(struct amrdma_peer *peer);
void amr_peer_disconnect_now(struct amrdma_peer *peer);
void amr_peer_has_news(struct amrdma_peer *peer);
void amr_peer_release(struct amrdma_peer *peer);
void amr_peer_unpin(struct amrdma_peer *peer);
void amr_peer_work_begin(struct amrdma_peer *peer);
void amr_peer_work_end(struct amrdma_peer *peer);
void amr_peers_tend(struct amrdma_endpoint *ep);
void amr_report(const struct amrdma_error *error);

/* progress.c */
int64_t amr_deadline(int timeout_ms);
bool amr_expired(int64_t deadline);
int amr_ms_until(int64_t deadline);
int amr_check_may_dispatch(const struct amrdma_endpoint *ep);
bool amr_has_work(const struct amrdma_endpoint *ep);
void amr_reap(struct amrdma_endpoint *ep);
/* Where nothing is known of how long a wait will be. */
#define SPIN_US	50
bool amr_spin(bool (*done)(const void *arg), const void *arg, int spin_us, int64_t deadline);
int amr_step(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	     struct pollfd *other, int64_t deadline);
int amr_await(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	      int64_t deadline);

/* 0, or -EOWNERDEAD once the endpoint's job has lost a rank. */
static inline int amr_job_error(const struct amrdma_endpoint *ep)
{
	return ep->member ? amr_member_error(ep) : 0;
}

/* Lets amrdma_call() into the open slot, unless something must go first. */
static inline void amr_update_limit(struct amrdma_peer *peer)
{
	bool barred = peer->error || peer->leaving || peer->reservation.data ||
		      !list_empty(&peer->queue);

	peer->limit = barred ? 0 : peer->capacity;
	peer->word_limit = 0;
}

#endif
