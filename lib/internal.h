/* SPDX-License-Identifier: MIT */
/* The library's state, and the functions that its files share. */
#ifndef AMR_INTERNAL_H
#define AMR_INTERNAL_H

#include <amrdma.h>
#include <endian.h>
#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "list.h"
#include "record.h"

#define likely(x)	__builtin_expect(!!(x), 1)
#define unlikely(x)	__builtin_expect(!!(x), 0)
#define load_relaxed(p)		__atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p)		__atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_release(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)

#define NO_DEADLINE	INT64_MAX

enum item_owner {
	ITEM_HEAP,		/* the queue frees it */
	ITEM_BORROWED,		/* a waiting sender's, or the peer's status */
};

/* A record on its way into slots. */
struct item {
	struct list node;
	const char *data;	/* what is still to be packed */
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
	bool wants_room;

	/* What became of the calls: confirmed, accepted <= maybe_sent <= calls. */
	uint64_t confirmed;
	uint64_t accepted;
	uint64_t maybe_sent;
	uint64_t dropped;	/* from the queue */
	uint64_t refused_there;
	int sync_error;
	int unreported;		/* for amrdma_close(), if there is no error callback */

	uint64_t consumed;
	uint64_t refused_here;
	struct assembly assembly;
	struct status status;
	struct item status_item;

	struct list news_node;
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
	bool leaving;		/* this side is ending it, and ignores its calls */
	bool disconnected;
	bool ended;
	bool announced;
	void *user_data;
};

struct amrdma_call {
	struct amrdma_peer *peer;
};

struct handler {
	amrdma_handler_fn fn;
	void *arg;
};

struct door {
	int fd;
	bool has_uring;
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

	struct handler *handlers;
	unsigned int handler_count;
	struct assembly spare;
	bool in_handler;
	bool had_news;
	int unreported;

	struct list blocked;	/* peers with a queue, or that want room */
	struct list news;	/* peers that need amr_peers_tend() */
	unsigned int failing;	/* peers that have failed and are not yet announced */
	unsigned int peer_end;
	struct amrdma_peer peers[];
};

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

/* options.c */
int amr_copy_options(void *to, size_t size, const void *from, size_t first_size);
int amr_copy_key(uint8_t *to, const char *key);

/* address.c */
int amr_resolve(const char *text, struct amrdma_addr *addrs, int max);
int amr_format_address(const struct amrdma_addr *addr, char *text, size_t size);

/* door.c */
int amr_door_open(struct door *door, bool try_uring);
void amr_door_close(struct door *door);
int amr_command(struct door *door, uint32_t number, uint64_t arg);

/* pool.c */
int amr_pool_init(struct pool *pool, char *map, const struct amrdma_cmd_setup *setup);
void amr_pool_destroy(struct pool *pool);
bool amr_slot_available(const struct amrdma_peer *peer);
bool amr_slot_next(struct amrdma_peer *peer, size_t wanted);
void amr_slot_returned(struct amrdma_endpoint *ep, const struct amrdma_event *event);
void amr_slot_free(struct amrdma_peer *peer, struct slot *slot);
int amr_doorbell(struct amrdma_endpoint *ep, uint32_t flags);
int amr_flush(struct amrdma_peer *peer);
int amr_flush_all(struct amrdma_endpoint *ep);

/* pack.c */
bool amr_pack(struct amrdma_peer *peer, struct item *item);
void amr_packed(struct amrdma_peer *peer, bool flush);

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

/* reserve.c */
void amr_reservation_end(struct amrdma_peer *peer);

/* status.c */
void amr_status_send(struct amrdma_peer *peer);
void amr_status_refuse(struct amrdma_peer *peer, uint32_t id, uint64_t count, enum refusal why);
bool amr_status_receive(struct amrdma_peer *peer, const void *data, size_t size);

/* dispatch.c */
unsigned int amr_dispatch(struct amrdma_endpoint *ep, uint32_t tail, unsigned int budget);
void amr_assembly_drop(struct amrdma_endpoint *ep, struct assembly *assembly);

/* peer.c */
struct amrdma_peer *amr_peer_create(struct amrdma_endpoint *ep, uint32_t flow);
void amr_peer_event(struct amrdma_endpoint *ep, const struct amrdma_event *event);
void amr_peer_fail(struct amrdma_peer *peer, int error);
void amr_peer_leave(struct amrdma_peer *peer);
void amr_peer_disconnect_now(struct amrdma_peer *peer);
void amr_peer_has_news(struct amrdma_peer *peer);
void amr_peer_release(struct amrdma_peer *peer);
void amr_peer_unpin(struct amrdma_peer *peer);
void amr_peers_tend(struct amrdma_endpoint *ep);
void amr_report(const struct amrdma_error *error);

/* progress.c */
int64_t amr_deadline(int timeout_ms);
bool amr_expired(int64_t deadline);
void amr_reap(struct amrdma_endpoint *ep);
int amr_await(struct amrdma_endpoint *ep, bool (*done)(const void *arg), const void *arg,
	      int64_t deadline);

/* Lets amrdma_call() into the open slot, unless something must go first. */
static inline void amr_update_limit(struct amrdma_peer *peer)
{
	bool barred = peer->error || peer->leaving || peer->reservation.data ||
		      !list_empty(&peer->queue);

	peer->limit = barred ? 0 : peer->capacity;
}

#endif
