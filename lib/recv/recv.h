/* SPDX-License-Identifier: MIT */
/*
 * Running handlers and callbacks, and replying to calls. Until an endpoint closes, its thread
 * runs them only from a pass, in progress.c. The files are listed lowest first.
 */
#ifndef AMR_RECV_H
#define AMR_RECV_H

#include "region/region.h"
#include "send/send.h"

struct bulk;

enum __attribute__((packed)) call_place {
	CALL_IN_HANDLER,
	CALL_ON_WORKER,
	CALL_DEFERRED,
};

struct reply {
	int error;
	enum fate fate;		/* of the call, if this has an error or meets one */
	const void *data;
	size_t size;
	const struct amrdma_buffer *buffer;	/* if the data is in one */
	size_t offset;
};

struct amrdma_call {
	struct amrdma_peer *peer;
	uint64_t number;
	bool wants_reply;
	bool replied;
	enum call_place place;
	/* For an error reply, as in struct reply_to. */
	uint16_t handler;
	uint16_t fate;
	/* A broadcast has its root as its caller, and its reply goes to a completion. */
	int origin;		/* 1 + the rank, or 0 */
	struct amrdma_completion *completion;
	/* Once it has left its handler: how to tell whether the peer is still there. */
	struct amr_mailbox *mailbox;
	uint64_t serial;
	struct bulk *bulk;	/* until its handler returns */
	/* If set, puts the reply's data into @result. It works even once the endpoint is gone. */
	int (*deliver)(const struct amrdma_call *call, const struct reply *reply);
	struct amrdma_locator result;
};

static inline struct reply_to reply_to_of(const struct amrdma_call *call, int error)
{
	struct reply_to to = { .number = htole64(call->number), .error = htole32(error) };

	if (error) {
		to.handler = htole16(call->handler);
		to.fate = htole16(call->fate);
	}
	return to;
}

/* assembly.c */
struct assembly {
	char *data;		/* NULL if there was no memory for it */
	size_t room;
	uint32_t type;
	uint32_t size;
	uint32_t filled;
};

int amr_assembly_add(struct amrdma_endpoint *ep, struct assembly *assembly, const char *data,
		     uint32_t size);
void amr_assembly_drop(struct amrdma_endpoint *ep, struct assembly *assembly);

/* A reply may come between the fragments of a call, and one from another thread anywhere. */
enum { ASSEMBLY_CALL, ASSEMBLY_REPLY, ASSEMBLY_UNORDERED, ASSEMBLIES };

/* What is half done of a peer's calls. Each member has the owner that it names. */
struct amr_inbound {
	uint64_t next_request;			/* dispatch.c */
	uint64_t next_reply;			/* reply.c */
	struct assembly assemblies[ASSEMBLIES];	/* assembly.c */
};

/* aside.c */
/* Beyond this, a peer's calls run though its replies are backed up. */
#define ASIDE_MAX	(32U << 20)

struct amr_aside {
	struct list runs;
	struct list node;	/* on the endpoint's list, while there are any */
	size_t bytes;
	bool has_bulk;
	struct hold record;	/* the last that was queued */
	struct item item;
};

int amr_aside_offer(struct amrdma_peer *peer, uint32_t tag, const char *records, uint32_t size);
struct amrdma_peer *amr_aside_find_ready(struct amrdma_endpoint *ep);
const char *amr_aside_oldest(const struct amrdma_peer *peer, uint32_t *tag, uint32_t *size);
void amr_aside_advance(struct amrdma_peer *peer, uint32_t left);
void amr_aside_drop(struct amrdma_peer *peer);

/* reply_copy.c */
int amr_call_lock_flow(const struct amrdma_call *call);
int amr_reply_by_copy(const struct amrdma_call *call, int error, const void *data, size_t size);

/* reply.c */
/* A reply on its way to the endpoint's thread, which calls @send if the peer is still there. */
struct amr_reply_mail {
	struct amr_mail mail;
	void (*send)(struct amr_reply_mail *reply);	/* takes it over */
	struct amrdma_call call;
	int error;
	size_t size;
	size_t charge;		/* rma/delivery.c's: what it counts as among the waiting replies */
	struct extent source;	/* in @copy, or in a buffer */
	char copy[];
};

struct amr_reply_mail *amr_reply_mail_create(const struct amrdma_call *call, const void *copied,
					     size_t size);
int amr_reply_mail_post(struct amr_reply_mail *reply, void (*send)(struct amr_reply_mail *reply));
void amr_reply_mail_free(struct amr_reply_mail *reply);
int amr_reply(struct amrdma_call *call, int refusal);
int amr_reply_with_cause(struct amrdma_call *call, const struct amr_cause *cause);
int amr_reply_in_flow(const struct amrdma_call *call, int error, const void *data, size_t size);
void amr_call_detach(struct amrdma_call *to, struct amrdma_call *from, enum call_place place);

/* worker.c */
struct handler {
	union {
		amrdma_handler_fn fn;
		amrdma_array_fn array_fn;
	};
	void *arg;
	bool on_worker;
	bool takes_array;
	amrdma_placer_fn placer;
};

struct amr_work {
	struct workers *workers;	/* NULL until a worker handler is registered */
	size_t bytes;
	unsigned int tasks;
};

int amr_workers_start(struct amrdma_endpoint *ep);
int amr_worker_submit(struct amrdma_endpoint *ep, struct amrdma_call *call,
		      const struct handler *handler, const void *data, size_t size);
void amr_workers_stop(struct amrdma_endpoint *ep);

/* handler.c */
struct handlers {
	struct handler *table;
	unsigned int count;
};

struct amr_call_table {
	struct handlers handlers;
	struct handler any;	/* if set, takes every call, and finds its ID below */
	uint32_t any_id;
};

int amr_handlers_set(struct handlers *handlers, unsigned int id, struct handler handler);
void amr_handlers_divert(struct amrdma_endpoint *ep, amrdma_handler_fn fn, void *arg);
const struct handler *amr_find_handler(struct amrdma_endpoint *ep, uint32_t id);
int amr_run_call(struct amrdma_endpoint *ep, struct amrdma_call *call, uint32_t id,
		 const void *data, size_t size);

static inline const struct handler *amr_handlers_find(const struct handlers *handlers, uint32_t id)
{
	return id < handlers->count && handlers->table[id].fn ? &handlers->table[id] : NULL;
}

static inline void handler_run(const struct handler *handler, struct amrdma_call *call,
			       const void *data, size_t size)
{
	if (handler->takes_array)
		handler->array_fn(call, data, size, 1, handler->arg);
	else
		handler->fn(call, data, size, handler->arg);
}

/* shared.c */
struct amr_shared_in {
	struct shared_ring *ring;
	struct list node;
	uint64_t commit;	/* how far the oldest slot has been copied */
	uint32_t freed;
	uint32_t notices;	/* when it last got turns */
	uint8_t turns;		/* copies that it may still have in this pass */
	bool offered;
	bool running;		/* between a CONTROL_SHARED_RESUME and a SHARED_PAUSE */
	bool drained;		/* the last copy left nothing to read */
	bool ending;		/* the flow has ended, so it gets no more turns */
};

struct amr_shared_rings {
	struct list list;
	char *copy;
};

int amr_shared_take_offer(struct amrdma_peer *peer);
int amr_shared_take_resume(struct amrdma_peer *peer);
bool amr_shared_have_news(const struct amrdma_endpoint *ep);
void amr_shared_begin_pass(struct amrdma_endpoint *ep);
int amr_shared_fetch(struct amrdma_peer *peer);
void amr_shared_settle(struct amrdma_peer *peer);
struct amrdma_peer *amr_shared_next(struct amrdma_endpoint *ep, int *size);
void amr_shared_note_entry(struct amrdma_peer *peer);
bool amr_shared_finish(struct amrdma_peer *peer);

/* dispatch.c */
/* Where dispatch has got to in the receive ring. It may stop in the middle of a run. */
struct cursor {
	const char *ring;
	uint32_t mask;
	uint32_t head;
	const char *entry;	/* only while the endpoint's @dispatching is set */
	const char *entry_end;
	const char *pos;
	const char *run_end;
	uint32_t tag;
	bool shared;		/* the entry is a copy from a shared ring */
	bool aside;		/* or else a run that was set aside, whatever @shared says */
	bool aside_seen;	/* this pass has found none of those ready */
	uint32_t ahead;		/* such copies that have gone ahead of the entry at the head */
	struct amrdma_call call;	/* shared by the handlers of a run of plain calls */
};

unsigned int amr_dispatch(struct amrdma_endpoint *ep, uint32_t tail, unsigned int budget);

/* notify.c */
void amr_peers_run_callbacks(struct amrdma_endpoint *ep);

/* progress.c */
/* How the next wait will spin. */
struct amr_spinning {
	int us;
	unsigned int skips;	/* waits that will not watch the shared rings first */
	unsigned int backoff;
	const sigset_t *mask;	/* the thread's own, while amr_signals_hold() has replaced it */
};

struct amr_signals {
	bool held;
	sigset_t mask;
};

void amr_signals_hold(struct amrdma_endpoint *ep, struct amr_signals *signals);
void amr_signals_release(struct amrdma_endpoint *ep, const struct amr_signals *signals);
int amr_check_may_dispatch(const struct amrdma_endpoint *ep);
int amr_check_may_wait(const struct amrdma_endpoint *ep);
bool amr_has_work(const struct amrdma_endpoint *ep);
int amr_step(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	     struct pollfd *other, int64_t deadline);
int amr_await(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	      int64_t deadline);

#endif
