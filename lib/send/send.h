/* SPDX-License-Identifier: MIT */
/*
 * Getting records into slots, and keeping track of what became of them. Nothing in this
 * layer waits or runs a handler, so any of it may be used inside one. The files are listed
 * lowest first, each with the parts of the peer and the endpoint that it owns.
 */
#ifndef AMR_SEND_H
#define AMR_SEND_H

#include "sync/sync.h"

/* Beside the public flags of a call: the library's own record, which is never refused. */
#define CALL_FORCED	(1U << 31)
/* Without room, it is queued as if it came from a handler. */
#define CALL_QUEUES	(1U << 30)
/* It counts against the limit on bulk calls too. */
#define CALL_BULK	(1U << 29)

struct amr_pending;

struct amr_pending_fifo {
	struct amr_pending *first;
	struct amr_pending *last;
};

enum item_owner {
	ITEM_HEAP,		/* the queue frees it */
	ITEM_BORROWED,		/* a waiting sender's, or the peer's status */
};

/* A record on its way into slots. */
struct item {
	struct list node;
	const char *data;	/* what is still to be packed */
	struct amr_pending *pending;	/* NULL if nothing waits for its outcome */
	int64_t deadline;	/* for room, once it has had to wait */
	uint32_t type;
	uint32_t size;
	uint32_t packed;
	uint32_t charge;	/* against queue_size */
	enum item_owner owner;
	bool flush;
	bool is_reply;		/* or carries one's data: it passes calls that are held */
	bool excess;		/* a request beyond the limits of a peer that may be old */
	bool held_operation;	/* queue.c's: an operation that it has moved to the held items */
	int error;		/* why a borrowed item left the queue unsent */
};

/* state.c */
/* What the next pass must do for a peer, besides looking at how far it is from its end. */
enum peer_due {
	DUE_ARRIVAL = 1 << 0,
	DUE_FLUSH = 1 << 1,
	DUE_ROOM = 1 << 2,
};

struct amr_handle {
	uint64_t serial;	/* cleared under the mailbox's lock; never used again */
	unsigned int pins;	/* library calls that are using the peer */
	bool kept;		/* by the user, until amrdma_disconnect() */
	bool awaited;		/* amrdma_connect() itself reports a failure to open */
	unsigned int due;
	struct list due_node;
	void *user_data;
};

struct amr_peer_table {
	struct list due;	/* peers that the next pass must visit */
	uint64_t last_serial;
	unsigned int end;	/* past the highest index that has been used */
	struct amr_cause unreported;	/* left by peers that are gone, for amrdma_close() */
};

void amr_peers_init(struct amrdma_endpoint *ep);
struct amrdma_peer *amr_peer_create(struct amrdma_endpoint *ep, uint32_t flow);
void amr_peer_set_kept(struct amrdma_peer *peer, bool kept);
void amr_peer_set_awaited(struct amrdma_peer *peer);
void amr_peer_pin(struct amrdma_peer *peer);
void amr_peer_unpin(struct amrdma_peer *peer);
void amr_peer_release(struct amrdma_peer *peer);
void amr_peer_schedule(struct amrdma_peer *peer, unsigned int due);
bool amr_peer_take_due(struct amrdma_peer *peer, enum peer_due due);
void amr_peers_visit_due(struct amrdma_endpoint *ep, void (*visit)(struct amrdma_peer *peer));
int amr_flow_query(struct amr_device *device, uint32_t flow, struct amrdma_cmd_query *query);

/* room.c */
enum room {
	ROOM_SLOT = 1 << 0,
	ROOM_TRANSFER = 1 << 1,		/* with ROOM_SLOT: the item needed a transfer too */
	ROOM_REQUEST = 1 << 2,
	ROOM_BROADCAST = 1 << 3,
};

struct amr_room {
	unsigned int wanted;		/* what senders have been refused for */
	struct list blocked_node;
};

int amr_room_refuse(struct amrdma_peer *peer, enum room what, unsigned int flags);
void amr_room_want(struct amrdma_peer *peer, enum room what);
void amr_room_forget(struct amrdma_peer *peer, enum room what);
void amr_room_announce(struct amrdma_peer *peer, enum room what);
void amr_room_block(struct amrdma_peer *peer);
void amr_room_unblock(struct amrdma_peer *peer);
void amr_room_offer(struct amrdma_endpoint *ep, bool (*take)(struct amrdma_peer *peer));

/* outcome.c */
/* What became of the calls to a peer: confirmed, accepted <= maybe_sent <= batch.calls. */
struct amr_outcome {
	uint64_t confirmed;	/* the peer's library has run or refused them */
	uint64_t accepted;	/* the peer's kernel has them */
	uint64_t maybe_sent;
	uint64_t refused;
	uint64_t operations_not_run;
	uint64_t operations_unknown;
	struct amr_cause for_sync;	/* the first failure since the last amrdma_sync() */
	struct amr_cause unreported;	/* for a quiesce or a close, without an error callback */
};

/* Calls up to @known ran, and those after @maybe did not. */
struct amr_bounds {
	uint64_t known;
	uint64_t maybe;
};

int amr_outcome_error(const struct amrdma_peer *peer, int cause, bool not_run);
void amr_outcome_report(const struct amrdma_error *error, const struct amr_cause *cause);
void amr_outcome_note_maybe_sent(struct amrdma_peer *peer, uint64_t calls);
void amr_outcome_note_accepted(struct amrdma_peer *peer, uint64_t calls);
void amr_outcome_note_slot(struct amrdma_peer *peer, uint64_t calls,
			   const struct amrdma_event *event);
bool amr_outcome_note_status(struct amrdma_peer *peer, const struct status *status);
void amr_outcome_note_error(struct amrdma_peer *peer, const struct amr_cause *cause);
struct amr_cause amr_outcome_take_unreported(struct amrdma_peer *peer);
void amr_outcome_note_lost_operation(struct amrdma_peer *peer, bool not_run);
void amr_outcome_note_sync(struct amrdma_peer *peer, int result);
struct amr_bounds amr_outcome_count_losses(struct amrdma_peer *peer, struct amrdma_error *error);

/* The inline functions of pack.h */
/* Runs of records in a buffer. A peer's is its open slot, and has no capacity if there is none. */
struct amr_batch {
	/* These are the public struct amrdma_open_run. */
	uint64_t commit;	/* the open run's tag, start and end */
	uint64_t run_limit;	/* 0 unless the fastest paths may add to the open run */
	uint64_t run_base;
	__le64 *commit_word;	/* where the kernel reads the commit word */
	const uint32_t *need_wakeup;
	uint64_t calls;		/* wholly packed, in this batch and all before it */

	uint32_t limit;		/* the capacity, or 0 to send amrdma_call() down its slow path */
	uint32_t capacity;
	char *data;
};

#define SAME_PLACE(ours, public) \
	(offsetof(struct amr_batch, ours) == offsetof(struct amrdma_open_run, public))
_Static_assert(SAME_PLACE(commit, commit) && SAME_PLACE(run_limit, limit) &&
	       SAME_PLACE(run_base, base) && SAME_PLACE(commit_word, commit_word) &&
	       SAME_PLACE(need_wakeup, need_wakeup) && SAME_PLACE(calls, calls),
	       "programs compile this layout in");

/* shared.c, and for the members from @busy on, path.c and call/shared_wait.c */
struct amr_shared_out {
	struct shared_ring *ring;
	struct shared_slot *open;	/* NULL while the flow goes through the module */
	uint32_t opened;
	uint64_t noticed;		/* the commit word at the last notice */
	uint64_t in_time;		/* calls that were there before the receiver closed */
	uint32_t busy;			/* slots of the pool since the last operation */
	uint8_t left;			/* full slots in the ring when the flow last left it */
	bool refused;
	bool detached;			/* a reply may come from another thread */
	bool patient;			/* a sender will wait for room in the ring */
	uint8_t halvings;
};

struct shared_ring *amr_shared_map(struct amrdma_peer *peer, uint64_t offset);
void amr_shared_unmap(struct shared_ring **ring);
bool amr_shared_taken(const struct amrdma_peer *peer);
uint32_t amr_shared_backlog(const struct amrdma_peer *peer);
void amr_shared_account(struct amrdma_peer *peer);
void amr_shared_flush(struct amrdma_peer *peer);
void amr_shared_slot_open(struct amrdma_peer *peer);
void amr_shared_slot_end(struct amrdma_peer *peer, enum shared_end end);
void amr_shared_stop(struct amrdma_peer *peer);

/* pool.c */
/* The last record of a slot, if its operation goes on in the next. */
struct amr_part {
	struct amr_pending *pending;
	const struct amrdma_operation *record;
	uint32_t size;
};

struct slot {
	struct amrdma_peer *peer;
	uint64_t calls;		/* the peer's count when the slot was sealed */
	uint32_t span;
	struct amr_pending_fifo operations;	/* pending.c's: their results come back in it */
	struct amr_part part;
};

/* A peer's share of the pool. */
struct amr_share {
	struct slot *open;
	uint32_t held;		/* slots, the open one included */
	bool streaming;		/* it has filled a slot since its last flush */
	struct list open_node;
};

struct reservation {
	char *data;		/* NULL if there is none */
	uint32_t type;
	uint32_t size;
	bool in_place;		/* in the open slot; else on the heap */
	/* Not freed yet, since the user may still write to it. */
	struct slot *returned_slot;
};

struct amr_pool {
	char *data;
	__le64 *commits;
	struct slot *slots;
	uint8_t *free_map;
	uint32_t count;
	uint32_t free;
	struct amrdma_desc *descs;
	uint32_t desc_mask;
	uint32_t tail;
	uint32_t rung_tail;	/* the tail at the last doorbell */
	uint32_t unrung_bytes;
	bool wake_due;		/* shared.c sets it: a receiver needs the doorbell */
	uint32_t batch_bytes;
	unsigned int reservations;	/* in place */
	struct list open;	/* peers with an open slot */
};

static inline uint32_t amr_slot_capacity(const struct slot *slot)
{
	return slot->span == 1 ? AMRDMA_SLOT_SIZE : AMRDMA_SPAN_MAX;
}

int amr_pool_init(struct amr_pool *pool, char *map, const struct amrdma_cmd_setup *setup);
void amr_pool_destroy(struct amr_pool *pool);
bool amr_slot_available(const struct amrdma_peer *peer);
bool amr_slots_available(const struct amrdma_peer *peer, uint32_t count);
bool amr_slot_next(struct amrdma_peer *peer, size_t wanted);
void amr_slot_close(struct amrdma_peer *peer);
void amr_slot_recycle(struct slot *slot, bool was_open);
int amr_doorbell(struct amrdma_endpoint *ep, uint32_t flags);
int amr_timer_restart(struct amrdma_peer *peer);
void amr_seal(struct amrdma_peer *peer);
uint32_t amr_seal_all(struct amrdma_endpoint *ep);
int amr_ring_if_due(struct amrdma_endpoint *ep, uint32_t flags);
int amr_flush(struct amrdma_peer *peer);
void amr_flush_soon(struct amrdma_peer *peer);
int amr_flush_all(struct amrdma_endpoint *ep);
void amr_reservation_begin(struct amrdma_peer *peer, const struct reservation *reservation);
char *amr_reservation_detach(struct amrdma_peer *peer);
void amr_reservation_end(struct amrdma_peer *peer);

/* hold.c */
struct amr_hold {
	bool asked;		/* the peer's last CONTROL_HOLD was on */
	uint32_t pass;
	size_t sent;		/* bytes, since that pass began */
};

int amr_hold_take(struct amrdma_peer *peer, const void *data, size_t size);
bool amr_hold_keeps_calls(const struct amrdma_peer *peer);
bool amr_hold_keeps_excess(const struct amrdma_peer *peer, const struct item *item);
bool amr_hold_keeps(const struct amrdma_peer *peer, const struct item *item);
void amr_hold_count_sent(struct amrdma_peer *peer, size_t bytes);
bool amr_hold_wants_pass(const struct amrdma_peer *peer);
bool amr_hold_awaits_pass(const struct amrdma_peer *peer);
void amr_hold_bring_pass(struct amrdma_peer *peer);

/* path.c */
bool amr_path_next(struct amrdma_peer *peer, size_t wanted);
void amr_path_use_pool(struct amrdma_peer *peer);
void amr_path_note_detached(struct amrdma_peer *peer);

/* pending.c */
/* How this layer drives an operation without knowing what it is. */
struct amr_pending_ops {
	/* Takes the place of amr_pack() for its item. Returns false if there is no room. */
	bool (*pack)(struct amrdma_peer *peer, struct item *item);
	/* Its slot has come back, or with an error, its flow has failed. Runs no callback. */
	void (*ended)(struct amr_pending *pending, int error, bool unsent);
	/* The same, for the slot of a part that is not its last. */
	void (*part_ended)(const struct amr_part *part, int error, bool unsent);
	/* Its reply has come or never will, and on_result has run. */
	void (*replied)(struct amr_pending *pending, const struct amr_cause *cause);
	void (*cancel)(struct amr_pending *pending);
	/* In a pass, after amr_pending_report_later(). It may run callbacks. */
	void (*report)(struct amr_pending *pending);
};

/*
 * Something that was started, and whose end somebody waits for. A row of requests is only this.
 * An operation embeds it and has @ops. A bulk call is an operation that wants a reply.
 */
struct amr_pending {
	const struct amr_pending_ops *ops;
	struct amrdma_completion *completion;
	bool cancelled;

	/* As a request, or the first of a row; request.c's and row.c's. */
	bool wants_reply;	/* else a plain request waits only to be accepted */
	bool to_locator;	/* the reply is only the length of what was put there */
	bool not_run;		/* set by rma/ for an operation, which has no count of calls */
	uint32_t length;	/* of the row */
	ptrdiff_t step;		/* from each of its results to the next */
	struct amr_pending *next;	/* on a list of its peer's, or free */
	uint64_t call;		/* batch.calls once it was packed; 0 for an operation */
	uint64_t number;
	void *result;
	size_t result_size;
	size_t *result_length;
	void (*on_result)(int error, const void *data, size_t size, void *arg);
	void *arg;

	/* As an operation. A plain request never touches these. */
	struct list node;
	uint64_t serial;
	struct amr_pending *next_in_fifo;
};

struct amr_operations {
	struct list list;	/* oldest first */
	uint64_t last_serial;
};

struct amr_pending_totals {
	/* Requests that are not cancelled, operations, and bulk calls that have come. */
	uint64_t live;
	struct amrdma_completion *held;	/* by the latest; see amr_pending_count_in() */
	uint32_t holds_owed;
	struct amr_pending_fifo reports;
};

void amr_pending_hold_another(struct amrdma_endpoint *ep, struct amrdma_completion *completion);
void amr_pending_settle_holds(struct amrdma_endpoint *ep);
void amr_pending_release(struct amrdma_endpoint *ep, struct amrdma_completion *completion,
			 const struct amr_cause *cause);
void amr_pending_begin(struct amrdma_peer *peer, struct amr_pending *pending);
void amr_pending_end(struct amrdma_peer *peer, struct amr_pending *pending);
void amr_pending_cancel(struct amrdma_endpoint *ep, struct amr_pending *pending);
bool amr_pending_ended_up_to(const struct amrdma_peer *peer, uint64_t serial);
void amr_pending_append(struct amr_pending_fifo *fifo, struct amr_pending *pending);
struct amr_pending *amr_pending_pop(struct amr_pending_fifo *fifo);
void amr_pending_report_later(struct amrdma_endpoint *ep, struct amr_pending *pending);
void amr_pending_run_reports(struct amrdma_endpoint *ep);

/* row.c, and its functions in pack.h */
struct amr_rows {
	struct amr_pending *first;
	struct amr_pending *last;
	struct amr_pending *open;	/* the last, if it may grow */
	uintptr_t last_result;
};

bool amr_rows_stock(struct amrdma_endpoint *ep);
void amr_rows_destroy(struct amrdma_endpoint *ep);
struct amr_pending amr_rows_shift(struct amrdma_peer *peer);
struct amr_pending *amr_rows_detach(struct amrdma_peer *peer);
uint32_t amr_rows_store(struct amrdma_peer *peer, const char *data, uint32_t size, uint32_t count);
int amr_rows_cancel(struct amrdma_peer *peer, const struct amrdma_completion *completion);

/* request.c, and amr_request_add() in pack.h */
struct amr_requests {
	struct amr_rows rows;
	struct amr_pending **buckets;	/* by number: bulk calls, and requests out of turn */
	uint32_t bucket_count;
	uint32_t count;			/* wherever they are, and cancelled ones too */
	uint32_t bulk_count;
	bool unordered_follows;		/* the next reply is for unordered_number */
	uint64_t unordered_number;
	uint64_t next_number;
	uint64_t next_bulk;
	uint64_t next_reply;
	uint64_t replied;		/* calls that ran, though no status says so */
	struct amr_pending *accepting;	/* oldest first */
	struct amr_pending *last_accepting;
	struct amr_pending *dropped;	/* from the queue, and not yet reported */
};

bool amr_wants_request(const struct amrdma_call_options *options);
bool amr_bulk_calls_full(const struct amrdma_peer *peer);
bool amr_requests_are_elastic(const struct amrdma_peer *peer);
bool amr_request_is_excess(const struct amrdma_peer *peer, bool bulk);
int amr_requests_grow(struct amrdma_peer *peer);
int amr_request_create(struct amrdma_peer *peer, struct item *item,
		       const struct amrdma_call_options *options);
void amr_request_attach(struct amrdma_peer *peer, struct amr_pending *operation,
			const struct amrdma_call_options *options, bool to_locator);
void amr_request_packed(struct amrdma_peer *peer, struct amr_pending *request);
void amr_request_dropped(struct amrdma_peer *peer, struct amr_pending *request);
void amr_request_withdraw(struct amrdma_peer *peer, struct amr_pending *request);
int amr_request_replied(struct amrdma_peer *peer, uint64_t number, struct amr_cause cause,
			const void *data, size_t size);
int amr_requests_take_reply(struct amrdma_peer *peer, const void *data, size_t size);
int amr_requests_take_reply_to(struct amrdma_peer *peer, const void *data, size_t size,
			       bool unordered);
uint32_t amr_requests_store_run(struct amrdma_peer *peer, const char *data, uint32_t size,
				uint32_t count);
void amr_requests_accepted(struct amrdma_peer *peer);
void amr_requests_fail(struct amrdma_peer *peer, struct amrdma_error *error,
		       struct amr_bounds bounds);

/* pack.c */
void amr_fragment_write(struct amr_batch *batch, struct item *item);
bool amr_pack(struct amrdma_peer *peer, struct item *item);
void amr_packed(struct amrdma_peer *peer, const struct item *item);

/* queue.c */
struct amr_queue {
	struct list held;	/* older than @items, whose replies have passed them */
	struct list items;
	size_t bytes;
	size_t reply_bytes;	/* with those that wait for a put */
	uint64_t calls;
	uint64_t replies;
	uint32_t excess;
	uint32_t held_operations;
	uint64_t dropped;	/* calls that were accepted, and left the queue unsent */
};

bool amr_queue_admits(struct amrdma_peer *peer, size_t size);
void amr_queue_add(struct amrdma_peer *peer, struct item *item);
void amr_queue_add_first(struct amrdma_peer *peer, struct item *item);
void amr_queue_count_replies(struct amrdma_peer *peer, ptrdiff_t bytes);
int amr_queue_copy(struct amrdma_peer *peer, const struct item *item);
void amr_queue_remove(struct amrdma_peer *peer, struct item *item);
void amr_queue_drop(struct amrdma_peer *peer);
bool amr_queue_pump(struct amrdma_peer *peer);
void amr_queue_pump_all(struct amrdma_endpoint *ep);

/* peer.c. The two stages are independent: either side may end the flow first. */
enum departure {
	DEPARTURE_NONE,
	DEPARTURE_LEAVING,	/* this side is ending the flow, and ignores its calls */
	DEPARTURE_DISCONNECTED,	/* and has told the kernel so */
};

enum ending {
	ENDING_NONE,
	ENDING_ENDED,		/* the kernel says that the flow has ended */
	ENDING_ANNOUNCED,	/* and its last calls have run, so the user has been told */
};

struct amr_flow {
	int error;		/* what sends get */
	enum departure departure;
	enum ending ending;
	bool connected;
	uint64_t description;	/* the module's, once it is connected */
	bool rejected;		/* by this side, for the cause in error */
	int end_error;
	uint32_t end_position;	/* in the receive ring, past its last entry */
	uint64_t end_note;
	struct amrdma_cause cause;	/* why its dial or its link failed */
	const char *link_cause;	/* that in words, or NULL */
};

void amr_peer_event(struct amrdma_endpoint *ep, const struct amrdma_event *event);
void amr_peer_fail(struct amrdma_peer *peer, int error);
void amr_peer_blame(struct amrdma_peer *peer, int error);
void amr_peer_reject(struct amrdma_peer *peer, int error);
void amr_peer_set_leaving(struct amrdma_peer *peer);
void amr_peer_set_announced(struct amrdma_peer *peer);
void amr_peer_leave(struct amrdma_peer *peer);
void amr_peer_disconnect_now(struct amrdma_peer *peer);

/* event.c */
struct amr_events {
	const struct amrdma_event *ring;
	uint32_t mask;
	uint32_t next;		/* ahead of the kernel's event_head until a pass ends */
};

void amr_events_reap(struct amrdma_endpoint *ep);

/* phase.c */
struct amr_phase {
	uint32_t left[PHASE_KINDS];
	uint32_t leavings;
	/* While a blocking call waits in one: its stream's sequence number, now and at first. */
	const uint32_t *sequence;
	uint32_t first;
	enum phase_kind kind;
};

struct amr_marking {
	uint32_t told;		/* the endpoint's @leavings at the last mark */
	bool unanswered;	/* so the peer may be setting the calls aside */
};

void amr_phase_wait_begin(struct amrdma_endpoint *ep, enum phase_kind kind,
			  const uint32_t *sequence, uint32_t first);
void amr_phase_wait_end(struct amrdma_endpoint *ep);
void amr_phase_leave(struct amrdma_endpoint *ep, enum phase_kind kind, uint32_t sequence);
int amr_phase_mark(struct amrdma_peer *peer);
void amr_phase_note_status(struct amrdma_peer *peer);
bool amr_phase_is_later(const struct amrdma_endpoint *ep, const void *sync, size_t size);

/* send.c */
int amr_ready_to_send(struct amrdma_peer *peer);
bool amr_send_now(struct amrdma_peer *peer, struct item *item);
int amr_send_nowait(struct amrdma_peer *peer, struct item *item, unsigned int flags);
int amr_send_reply(struct amrdma_peer *peer, enum control_id id, const void *data, size_t size);

/* features.c */
struct amr_features {
	uint64_t bits;		/* the peer's RECORD_FEATURE_*; 0 until they are learnt */
	bool answered;		/* a status has come */
	bool asked;		/* a SYNC with this library's bits has gone to the peer */
	bool wanted;		/* the peer has sent such a SYNC, so its statuses carry the bits */
};

extern const struct features amr_own_features;

struct item amr_features_sync_item(void);
void amr_features_set_asked(struct amrdma_peer *peer);
int amr_features_ask(struct amrdma_peer *peer);
void amr_features_ask_first(struct amrdma_peer *peer);
void amr_features_take_sync(struct amrdma_peer *peer, const void *data, size_t size);
void amr_features_take_status(struct amrdma_peer *peer, const void *data, size_t size);

/* status.c */
/* How far this side has got with the peer's calls. */
struct amr_status {
	uint64_t consumed;
	uint64_t refused;
	unsigned int working;	/* its calls that workers have, or whose data is moving */
	bool due;		/* once none is working */
	struct {
		struct status counts;
		struct features features;
	} record;
	struct item item;
};

void amr_status_refuse(struct amrdma_peer *peer, uint32_t id, uint64_t count, enum refusal why);
void amr_status_take_sync(struct amrdma_peer *peer, const void *data, size_t size);
bool amr_status_take(struct amrdma_peer *peer, const void *data, size_t size);
void amr_peer_work_begin(struct amrdma_peer *peer);
void amr_peer_work_end(struct amrdma_peer *peer);

#endif
