/* SPDX-License-Identifier: MIT */
/*
 * An endpoint and its peers, put together from the parts that each layer's header defines.
 *
 * Only the owner that is named beside a part writes it. The exceptions are the making and
 * unmaking of the whole: endpoint.c's for an endpoint, and send/state.c's for a peer.
 *
 * The parts are embedded, not pointed to, because all of this is MADV_WIPEONFORK memory. A
 * child of fork() finds every part zero, and in every part zero means "no room" and "nothing
 * to do". So the fast paths need no check of their own for a fork.
 */
#ifndef AMR_ENDPOINT_H
#define AMR_ENDPOINT_H

#include "rma/rma.h"

/* How send/ and recv/ reach rma/, which is above them. Every endpoint has the same table. */
struct amr_rma_hooks {
	bool (*transfer_available)(const struct amrdma_peer *peer);
	void (*transfer_ended)(struct amrdma_endpoint *ep, const struct amrdma_event *event);
	int (*bulk_arrive)(struct amrdma_endpoint *ep, struct amrdma_peer *peer, const void *data,
			   size_t size);
	void (*bulk_end)(struct amrdma_endpoint *ep, struct bulk *bulk);
	bool (*pulls_ready)(const struct amrdma_endpoint *ep);
	unsigned int (*pulls_run)(struct amrdma_endpoint *ep, unsigned int budget);
	void (*semaphores_end)(struct amrdma_peer *peer, int error);
};

/* How send/, recv/ and call/ reach the job of an endpoint that is in one. */
struct amr_job_hooks {
	/* For an ID above AMRDMA_ID_MAX. Returns NULL if there is none. */
	const struct handler *(*find_handler)(uint32_t id);
	void (*pass_begins)(struct amrdma_endpoint *ep);
	void (*pass_ends)(struct amrdma_endpoint *ep);
	/* For a peer that is a member: as soon as it fails, and before its end is announced. */
	void (*peer_failed)(struct amrdma_peer *peer);
	void (*peer_ended)(struct amrdma_peer *peer);
	int (*rank_peer)(struct amrdma_endpoint *ep, int rank, struct amrdma_peer **peer);
};

/* All zero unless the endpoint is in a job. */
struct amr_endpoint_roster {
	struct member *member;
	const struct amr_job_hooks *hooks;
	int error;		/* -EOWNERDEAD once the loss of a rank has been passed on */
};

struct amr_peer_roster {
	int member;		/* 1 + its index in the job, or 0 */
	int caller_rank;	/* the same, but 0 for a service endpoint */
	uint64_t refusals_told;	/* see amr_member_tell_refusals() */
};

/* All zero when its index is unused. */
struct amrdma_peer {
	struct amr_batch batch;		/* send/pool.c; all that amrdma_call() needs, so first */
	struct amrdma_endpoint *ep;	/* send/state.c */
	struct amr_share share;		/* send/pool.c */
	struct reservation reservation;	/* send/pool.c */
	struct amr_shared_out shared_out;	/* send/shared.c */
	struct amr_hold hold;		/* send/hold.c */
	struct amr_queue queue;		/* send/queue.c */
	struct amr_marking marking;	/* send/phase.c */
	struct amr_room room;		/* send/room.c */
	struct amr_outcome outcome;	/* send/outcome.c */
	struct amr_requests requests;	/* send/request.c */
	struct amr_operations operations;	/* send/pending.c */
	struct amr_inbound inbound;	/* recv/ */
	struct amr_aside aside;		/* recv/aside.c */
	struct amr_shared_in shared_in;	/* recv/shared.c */
	struct amr_status status;	/* send/status.c */
	struct amr_features features;	/* send/features.c */
	struct amr_flow flow;		/* send/peer.c */
	struct amr_handle handle;	/* send/state.c */
	struct amr_peer_rma rma;	/* rma/ */
	struct amr_peer_roster roster;	/* roster/ */
};

struct amrdma_endpoint {
	/* Set when it opens. */
	struct amrdma_control *control;	/* the start of the module's mapping */
	size_t map_size;
	uint64_t module_features;	/* 0 from a module that reports none */
	struct amrdma_options options;	/* job/ and channel/ adjust those of their own endpoints */
	struct amr_device device;
	struct amr_mailbox *mailbox;
	const struct amr_rma_hooks *rma_hooks;

	/* The pass in progress, which every layer may consult. */
	bool in_handler;		/* or in a callback: nothing may wait */
	bool notified;			/* any layer sets it: amrdma_wait() has cause to return */
	uint32_t passes;		/* how many have begun */
	struct amrdma_peer *dispatching;	/* whose entry of the receive ring is half read */
	const char *run_stop;		/* see amr_run_interrupt() */

	struct amr_guard guard;		/* sync/guard.c */
	struct amr_due due;		/* sync/mailbox.c */
	struct amr_pool pool;		/* send/pool.c */
	struct amr_events events;	/* send/event.c */
	struct amr_pending_totals pending;	/* send/pending.c */
	struct amr_pending *free_requests;	/* send/row.c and request.c */
	struct list blocked;		/* send/room.c: peers with a queue, or that want a slot */
	struct amr_peer_table table;	/* send/state.c */
	unsigned int failing;		/* send/peer.c: peers that failed and are not announced */
	struct amr_phase phase;		/* send/phase.c */
	struct cursor cursor;		/* recv/dispatch.c */
	struct list aside;		/* recv/aside.c: peers that have records set aside */
	struct amr_shared_rings shared;	/* recv/shared.c */
	struct amr_call_table calls;	/* recv/handler.c */
	struct assembly spare;		/* recv/assembly.c */
	struct amr_work work;		/* recv/worker.c */
	struct amr_spinning spinning;	/* recv/progress.c */
	struct amr_driver driver;	/* call/service.c */
	struct amr_endpoint_rma rma;	/* rma/ */
	struct amr_endpoint_roster roster;	/* roster/ */

	struct amrdma_peer peers[];	/* by the kernel's index of the flow */
};

/* endpoint.c */
int amr_close(struct amrdma_endpoint *ep);

/* A callback may fork(). The child finds the endpoint wiped, and must only unwind. */
static inline bool amr_forked(const struct amrdma_endpoint *ep)
{
	return !ep->control;
}

static inline int amr_check_endpoint(const struct amrdma_endpoint *ep)
{
	if (!ep)
		return -EINVAL;
	return amr_forked(ep) ? -EBADF : 0;
}

static inline int amr_check_peer(const struct amrdma_peer *peer)
{
	if (!peer)
		return -EINVAL;
	return peer->ep ? 0 : -EBADF;
}

static inline void amr_guard_end(struct amr_guard **guard)
{
	if (unlikely(*guard))
		amr_guard_leave(*guard);
}

static inline struct amr_guard *amr_guard_begin(struct amrdma_endpoint *ep)
{
	return unlikely(ep && ep->guard.on) ? amr_guard_enter(ep) : NULL;
}

static inline struct amrdma_endpoint *amr_endpoint_of(const struct amrdma_peer *peer)
{
	return peer ? peer->ep : NULL;
}

/* A declaration. In the checking mode, this thread is inside @ep until the function returns. */
#define AMR_GUARD(ep) \
	struct amr_guard *inside __attribute__((cleanup(amr_guard_end), unused)) = \
		amr_guard_begin(ep)

/* 0, or -EOWNERDEAD once the endpoint's job has lost a rank. */
static inline int amr_job_error(const struct amrdma_endpoint *ep)
{
	return ep->roster.error;
}

/* Ends dispatch's loop over a run after the current handler. A fork() does the same. */
static inline void amr_run_interrupt(struct amrdma_endpoint *ep)
{
	ep->run_stop = NULL;
}

/* Whether a send with these flags is queued when it finds no slot. */
static inline bool amr_send_queues(const struct amrdma_endpoint *ep, unsigned int flags)
{
	return ep->in_handler || flags & CALL_QUEUES;
}

/* Whether a send is one of a handler's or callback's, for which no limit holds. */
static inline bool amr_send_is_elastic(const struct amrdma_endpoint *ep)
{
	return ep->in_handler && ep->options.flags & AMRDMA_ELASTIC;
}

/* Whether a send that finds no slot waits instead of being queued. Else it is refused. */
static inline bool amr_send_may_wait(const struct amrdma_endpoint *ep, unsigned int flags)
{
	return !amr_send_queues(ep, flags) && !(flags & AMRDMA_NONBLOCK);
}

static inline uint32_t amr_flow(const struct amrdma_peer *peer)
{
	return peer - peer->ep->peers;
}

static inline bool amr_peer_leaving(const struct amrdma_peer *peer)
{
	return peer->flow.departure != DEPARTURE_NONE;
}

static inline bool amr_peer_disconnected(const struct amrdma_peer *peer)
{
	return peer->flow.departure == DEPARTURE_DISCONNECTED;
}

static inline bool amr_peer_ended(const struct amrdma_peer *peer)
{
	return peer->flow.ending != ENDING_NONE;
}

static inline bool amr_peer_announced(const struct amrdma_peer *peer)
{
	return peer->flow.ending == ENDING_ANNOUNCED;
}

/* Whether the peer's library is known to have @feature. See send/features.c. */
static inline bool amr_peer_has_feature(const struct amrdma_peer *peer, uint64_t feature)
{
	return (peer->features.bits & feature) == feature;
}

static inline bool amr_queue_empty(const struct amrdma_peer *peer)
{
	return list_empty(&peer->queue.items) && list_empty(&peer->queue.held);
}

/* While this holds, the peer's calls are set aside. */
static inline bool amr_replies_backed_up(const struct amrdma_peer *peer)
{
	return peer->queue.reply_bytes > peer->ep->options.queue_size;
}

/* Whether this rank has left a phase since it last told the peer so. */
static inline bool amr_mark_due(const struct amrdma_peer *peer)
{
	return peer->roster.member && peer->marking.told != peer->ep->phase.leavings;
}

static inline struct amr_cause amr_peer_cause(const struct amrdma_peer *peer, int error,
					      enum fate fate)
{
	bool of_link = error == peer->flow.end_error || error == -ECOMM;

	return (struct amr_cause) {
		.error = error,
		.rank = peer->roster.caller_rank,
		.fate = fate,
		.remedy = of_link ? peer->flow.link_cause : NULL,
	};
}

/* Returns @error, with the peer's rank as its cause. Takes 0 too. */
static inline int amr_peer_explain(const struct amrdma_peer *peer, int error)
{
	const struct amr_cause cause = amr_peer_cause(peer, error, FATE_UNKNOWN);

	return error ? amr_cause_set(&cause) : 0;
}

static inline bool amr_requests_full(const struct amrdma_peer *peer)
{
	return peer->requests.count >= peer->ep->options.max_results;
}

/* Every call to the peer that this library has accepted. */
static inline uint64_t amr_calls_made(const struct amrdma_peer *peer)
{
	return peer->batch.calls + peer->queue.calls + peer->queue.dropped;
}

#endif
