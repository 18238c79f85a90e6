/* SPDX-License-Identifier: MIT */
/* An endpoint and its peers. */
#ifndef AMR_STATE_H
#define AMR_STATE_H

#include <amrdma.h>
#include <liburing.h>

#include "base/list.h"
#include "base/record.h"

struct operation;

struct operations {
	struct operation *first;
	struct operation *last;
};

/* A call whose sender waits for its answer, or for its acceptance. */
struct request {
	struct request *next;
	uint64_t call;		/* peer->calls once it was packed */
	uint64_t number;
	bool wants_answer;
	bool cancelled;
	bool to_locator;
	bool bulk;
	struct operation *operation;	/* a bulk call's */
	struct amrdma_completion *completion;
	void *result;
	size_t result_size;
	size_t *result_length;
	void (*on_result)(int error, const void *data, size_t size, void *arg);
	void *arg;
};

struct requests {
	struct request **buckets;	/* by number */
	uint32_t bucket_count;
	uint32_t count;			/* wherever they are, and cancelled ones too */
	uint32_t bulk_count;
	uint64_t next_number;
	uint64_t next_bulk;
	uint64_t next_answer;
	uint64_t aside_number;
	bool aside_follows;
	bool wants_room;
	struct request *accepting;	/* oldest first */
	struct request *last_accepting;
	struct request *dropped;	/* from the queue, and not yet reported */
};

enum item_owner {
	ITEM_HEAP,		/* the queue frees it */
	ITEM_BORROWED,		/* a waiting sender's, or the peer's status */
};

/* A record on its way into slots. */
struct item {
	struct list node;
	const char *data;	/* what is still to be packed */
	struct request *request;
	struct operation *operation;
	int64_t deadline;	/* for room, once it has had to wait */
	uint32_t type;
	uint32_t size;
	uint32_t packed;
	uint32_t charge;	/* against queue_size */
	enum item_owner owner;
	bool flush;
	int error;		/* why a borrowed item left the queue unsent */
};

struct slot {
	struct amrdma_peer *peer;
	uint64_t calls;		/* the peer's count when the slot was sealed */
	uint32_t span;
	struct operations operations;
};

struct reservation {
	char *data;		/* NULL if there is none */
	uint32_t type;
	uint32_t size;
	bool in_place;
	/* Not freed yet, since the user may still write to it. */
	struct slot *returned_slot;
};

struct assembly {
	char *data;		/* NULL if there was no memory for it */
	size_t room;
	uint32_t type;
	uint32_t size;
	uint32_t filled;
};

/* All zero when unused, and in a child of fork(). */
struct amrdma_peer {
	/* The open slot. A limit of 0 sends amrdma_call() down its slow path. */
	uint64_t commit;
	/* Below this commit word, the open run takes another 8-byte call of word_id. Or 0. */
	uint64_t word_limit;
	uint32_t word_id;
	uint32_t limit;
	uint32_t capacity;
	char *data;
	__le64 *commit_word;
	const uint32_t *need_wakeup;
	uint64_t calls;		/* wholly packed */

	struct amrdma_endpoint *ep;
	struct slot *slot;
	uint32_t held;		/* slots */
	bool streaming;
	struct list open_node;
	struct reservation reservation;

	struct list queue;
	struct list blocked_node;
	size_t queued_bytes;
	uint64_t queued_calls;
	uint64_t queued_controls;
	bool wants_room;

	/* What became of the calls: confirmed, accepted <= maybe_sent <= calls. */
	uint64_t confirmed;
	uint64_t accepted;
	uint64_t answered;	/* these ran too, though no status says so */
	uint64_t maybe_sent;
	uint64_t dropped;	/* from the queue */
	uint64_t refused_there;
	int sync_error;
	int unreported;		/* for amrdma_close(), if there is no error callback */

	struct requests requests;
	bool flush_due;

	struct list operations;
	uint64_t last_operation;
	uint64_t operations_not_run;
	uint64_t operations_unknown;
	uint32_t transfers;
	bool wants_transfer;
	struct list semaphores;	/* under the shared lock */

	uint64_t consumed;
	uint64_t next_request;
	uint64_t next_answer;
	unsigned int working;	/* its calls that workers have, or whose data is moving */
	unsigned int bulk_arrived;	/* bulk calls that wait for data to move, either way */
	bool status_due;
	uint64_t refused_here;
	struct assembly assembly;
	struct assembly aside_assembly;
	struct status status;
	struct item status_item;

	struct list news_node;
	uint64_t serial;	/* cleared under the shared lock; never used again */
	int member;		/* 1 + its index in the job, or 0 */
	int caller_rank;	/* the same, but 0 for a service endpoint */
	int error;		/* what sends get */
	int end_error;
	uint64_t end_note;
	uint32_t end_position;	/* in the receive ring, past its last entry */
	unsigned int pins;	/* library calls that are using it */
	bool connected;
	bool kept;
	bool awaited;		/* amrdma_connect() itself reports a failure to open */
	bool arrival_due;
	bool room_due;
	bool rejected;		/* by this side, for the cause in error */
	bool leaving;		/* this side is ending it, and ignores its calls */
	bool disconnected;
	bool ended;
	bool announced;
	void *user_data;
};

enum call_place {
	CALL_IN_HANDLER,
	CALL_ON_WORKER,
	CALL_DEFERRED,
};

struct amrdma_call {
	struct amrdma_peer *peer;
	uint64_t number;
	bool wants_answer;
	bool answered;
	enum call_place place;
	/* A broadcast is answered to a completion, and has its root as its caller. */
	struct amrdma_completion *completion;
	int origin;		/* 1 + the rank, or 0 */
	/* Once it has left its handler: how to tell whether the peer is still there. */
	struct shared *shared;
	uint64_t serial;
	struct bulk *bulk;	/* until its handler returns */
	struct amrdma_locator result;
};

struct answer {
	int error;
	const void *data;
	size_t size;
	const struct amrdma_buffer *buffer;	/* if the data is in one */
	size_t offset;
};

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

static inline void handler_run(const struct handler *handler, struct amrdma_call *call,
			       const void *data, size_t size)
{
	if (handler->takes_array)
		handler->array_fn(call, data, size, 1, handler->arg);
	else
		handler->fn(call, data, size, handler->arg);
}

struct handlers {
	struct handler *table;
	unsigned int count;
};

enum door_kind { DOOR_IOCTL, DOOR_URING, DOOR_SQPOLL };

struct door {
	int fd;
	enum door_kind kind;
	int spin_us;
	struct io_uring uring;
};

struct pool {
	char *data;
	__le64 *commits;
	struct slot *slots;
	uint8_t *free_map;
	uint32_t count;
	uint32_t free;
	struct amrdma_desc *descs;
	uint32_t desc_mask;
	uint32_t tail;
	uint32_t rung_tail;
	uint32_t unrung_bytes;
	uint32_t batch_bytes;
	struct list open;	/* peers with an open slot */
};

struct transfers {
	struct operation **by_id;
	uint32_t next_id;
	uint32_t fetches;
	uint32_t others;
	struct operations waiting;	/* fetches */
};

/* Pulls that peers have made here. */
struct pulls {
	struct list waiting;
	struct list fetched;
	size_t bytes;
};

/* Where dispatch has got to; it may stop in the middle of a run. */
struct cursor {
	const char *ring;
	uint32_t mask;
	uint32_t head;
	const char *entry;	/* NULL between entries */
	const char *entry_end;
	const char *pos;
	const char *run_end;
	const char *stop;	/* cleared to end the run's loop after this handler */
	uint32_t tag;
	struct amrdma_call call;
};

/* In MADV_WIPEONFORK memory with its peers: a child of fork() sees no control. */
struct amrdma_endpoint {
	struct amrdma_control *control;
	size_t map_size;
	struct amrdma_options options;
	struct door door;
	struct pool pool;
	struct cursor cursor;

	const struct amrdma_event *events;
	uint32_t event_mask;
	uint32_t event_next;

	struct handlers handlers;
	struct handler any;	/* if set, takes every call, and finds its ID below */
	uint32_t any_id;
	struct assembly spare;
	int spin_us;		/* for the next wait */
	bool in_handler;
	bool had_news;
	int unreported;

	struct shared *shared;
	bool mail_due;
	bool pass_due;
	unsigned int reservations;	/* in place */
	struct request *free_requests;
	struct amrdma_completion *held;	/* by the latest request; see count_in() */
	uint32_t holds_owed;
	uint64_t live_requests;	/* not cancelled; and operations, and bulk calls that came */
	struct operation *free_operations;
	struct operations ended;	/* with a callback due */
	struct transfers transfers;
	struct pulls pulls;
	uint64_t last_serial;
	struct workers *workers;
	size_t work_bytes;
	unsigned int tasks;
	struct service *service;
	bool in_channel;	/* whose threads use it */
	struct member *member;

	struct list blocked;	/* peers with a queue, or that want room */
	struct list news;	/* peers that need amr_peers_tend() */
	unsigned int failing;	/* peers that have failed and are not yet announced */
	unsigned int peer_end;
	struct amrdma_peer peers[];
};

#endif
