/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A lane is one queue pair's ordered stream of frames, which outlives its connections. Each
 * part of it is written by one file once the lane is made, and the others only read that part.
 * The files, from the lowest up, are those of the prototypes below.
 */
#ifndef AMRDMA_LANE_H
#define AMRDMA_LANE_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "base/step.h"
#include "lane/client.h"
#include "lane/choice.h"
#include "lane/pipe.h"
#include "lane/turns.h"
#include "rdma/conn.h"

/* Frames handled each way in one step. */
#define AMRDMA_BUDGET	16

enum amrdma_lane_state {
	AMRDMA_LANE_BROKEN,	/* waits for a connection, perhaps its first */
	AMRDMA_LANE_RUNNING,
	AMRDMA_LANE_DEAD,
};

/* Each path numbers its lanes below this. Those that are not on the link's first path add it. */
#define AMRDMA_LANES_MAX	8

/* A new flow waits for the dial of its lane, so a dead end is not tried again for so long. */
#define AMRDMA_SHUN_JIFFIES	(60 * HZ)

/* The pair of interfaces that a lane first joined, and which of their lanes it is. */
struct amrdma_lane_key {
	u64 node;
	u64 own_node;
	u32 interface;
	u32 own_interface;
	u64 index;		/* as wide as that, so that there is no padding to compare */
};

/* table.c */
struct amrdma_lane_entry {
	u64 number;		/* set once, for statistics and traces; 0 for a local lane */
	bool listed;		/* under the table's lock */
	bool list_on_frame;	/* cleared under lane->lock */
};

/* client.c, under lane->lock */
struct amrdma_lane_clients {
	struct rb_root tree;
	u64 next_id;
	u32 opening;
	struct list_head shares;
	struct amrdma_turns piece_waiters;
	unsigned long last_used;
	atomic64_t count;	/* for statistics, which must not wait for the lock */

	/* Under lane->queue_lock, by urgency. */
	struct list_head lazy;
	struct amrdma_turns ready;
	struct amrdma_turns parked;
};

/* What amrdma_pipe_sample() needs to know of a piece's beginning. */
struct amrdma_piece_start {
	u64 ns;
	u32 bytes;
};

/* A piece that this node has asked the other to move. */
struct amrdma_own_piece {
	struct amrdma_piece piece;
	struct amrdma_piece_start start;
	enum amrdma_status status;
	/* For asking again. */
	u64 flow;
	enum amrdma_transfer_op op;
	struct amrdma_wire_piece request;
};

/* A piece that this node moves for the other. */
struct amrdma_remote_piece {
	struct amrdma_piece piece;
	struct amrdma_piece_start start;
	enum amrdma_status status;
	u64 addr;
	u32 rkey;
	bool final;		/* if it is asked for again, the status is the reply */
};

/* piece.c, under lane->lock. Each counter wraps, and is never ahead of the one before it. */
struct amrdma_lane_pieces {
	struct {
		struct amrdma_own_piece ring[AMRDMA_PIECES_MANY];
		struct amrdma_pipe pipe;
		u32 asked;
		u32 asked_here;		/* on this connection */
		u32 done;		/* DONE has come */
		u32 retired;		/* the rkey is invalid, and the client has been told */
		unsigned int ticks;	/* since a piece last ended */
	} own;
	struct {
		struct amrdma_remote_piece ring[AMRDMA_PIECES_MANY];
		struct amrdma_pipe pipe;
		u32 ever_received;
		u32 received;		/* goes back when the other node asks again */
		u32 started;
		bool starting;		/* the worker is at the next one, without the lock */
		u32 moved;
		u32 reported;		/* DONE is in a frame */
		unsigned int ticks;
	} remote;
};

/* mux.c, under lane->lock */
struct amrdma_lane_refusals {
	/* Replies to OPENs that made no flow. Refusing must not need memory. */
	u64 ids[AMRDMA_OPENING_MAX];
	u8 reasons[AMRDMA_OPENING_MAX];
	u32 added;
	u32 sent;
};

/* leave.c, under lane->lock */
struct amrdma_lane_leave {
	bool leaving;		/* this side has said BYE, or is about to */
	bool peer_leaving;
	u32 flags_due;		/* BYE or STAY, for the next frame */
};

/* Who will take the next completion: a process that polls, or else an interrupt. */
struct amrdma_lane_poller {
	atomic_t present;	/* poll.c */
	bool armed;		/* set under lane->lock before arming; any event clears it */
};

#define AMRDMA_KEPT	32

/* buffers.c, under lane->lock */
struct amrdma_lane_buffers {
	void *data[AMRDMA_SEND_BUFFERS];
	u32 count;		/* of the large ones */
	unsigned long unused;	/* a bit for each of those that keeps no frame */
	u8 kept[AMRDMA_KEPT];	/* each frame's buffer, by its number */
	u32 released;		/* the oldest frame that still has one */
};

/* window.c, under lane->lock */
struct amrdma_lane_window {
	bool busy;
	unsigned int load;
	unsigned int quiet_ticks;
	struct work_struct grow_work;
	struct work_struct mr_work;
};

/* frame.c, under lane->lock. The counts are of frames, and wrap: acked <= posted <= built. */
struct amrdma_lane_tx {
	u32 window;		/* the other side's */
	u32 acked;
	u32 posted;		/* on this connection */
	u32 built;
	bool may_send;
	bool stalled;		/* for want of a credit */
	bool starved;		/* for want of a buffer */
	bool frame_due;		/* even an empty one */
	bool ping_due;
	/* For statistics. */
	atomic64_t frame_count;
	atomic64_t byte_count;
	atomic64_t credit_stalls;
};

/* frame.c, likewise */
struct amrdma_lane_rx {
	u32 received;
	u32 acked;		/* as the other side has been told */
	u32 window;		/* likewise */
	atomic64_t frame_count;
	atomic64_t byte_count;
};

/* keepalive.c, under lane->lock */
struct amrdma_lane_keepalive {
	u32 acked;			/* tx.acked at the last tick */
	unsigned int silent_ticks;	/* since that changed */
	unsigned int conn_ticks;	/* since the connection was made */
	struct delayed_work work;
};

/* path.c, and for the last two survey.c, under lane->queue_lock */
struct amrdma_lane_paths {
	struct amrdma_path path;	/* of the last connection */
	char device[IB_DEVICE_NAME_MAX];
	u32 own_interface;
	u32 interface;
	struct amrdma_addr name;	/* what flows that arrive say that they are from */
	bool moved;			/* its address leads to another node now */
	struct amrdma_addresses others;
	u32 lapsed_count;
	struct amrdma_addr lapsed[8];	/* addresses that the other node no longer lists */
	bool strayed;			/* since it broke, other interfaces have been tried */
	/* Pairs of interfaces between which a dial has failed, of late. */
	struct amrdma_dead_ends {
		u32 count;
		unsigned long since;
		struct {
			u32 own;
			u32 other;
		} at[8];
	} dead_ends;
};

/* heal.c. Changing the connection or its number takes this lock, and then lane->lock. */
struct amrdma_lane_heal {
	struct mutex lock;		/* held while a QP is destroyed */
	struct amrdma_conn *conn;
	u32 connection;			/* the highest number used */
	u32 tries;			/* dials since a connection last made progress */
	u32 acked;			/* tx.acked when the last connection began */
	u32 mr_pages;			/* that its pieces may need */
	struct amrdma_cause cause;	/* of the last connection's end; under lane->lock */
	struct amrdma_qp *qp;		/* the connection's, for a poller without lane->lock */
	spinlock_t qp_lock;		/* keeps that from being freed */
	atomic64_t connections;		/* for statistics */
	struct work_struct drop_work;
	struct delayed_work dial_work;	/* holds a reference while it is queued or runs */
};

/*
 * A lane is born with one reference, which its teardown drops. Attached clients, routes and
 * its healing keep the struct alive after that, but not its buffers.
 */
struct amrdma_lane {
	struct kref ref;

	/* Set by lane.c before anyone can find the lane. */
	void *local_frame;	/* a local lane has no connection, and parses its own frames */
	struct amrdma_node *node;	/* held. NULL for a local lane, which serves every node */
	u8 id[AMRDMA_LINK_ID_SIZE];
	bool dialled;
	struct amrdma_addr addr;	/* the other node's, on the first path */
	struct amrdma_lane_key key;
	bool elastic;		/* both nodes have AMRDMA_FEATURE_WINDOW */
	bool roams;		/* both have AMRDMA_FEATURE_PATHS */
	u32 parts_max;		/* 0 unless both have AMRDMA_FEATURE_PARTS */
	u32 pieces_max;		/* that either node may have outstanding */
	int numa_node;

	struct amrdma_lane_entry entry;
	struct amrdma_lane_heal heal;
	struct amrdma_cause cause;	/* state.c: of its end */

	spinlock_t lock;	/* the QP, and the parts that say so */
	struct amrdma_user *payer;	/* lane.c: whose flows had the lane dialled */
	enum amrdma_quota paid_from;
	struct amrdma_lane_clients clients;
	struct amrdma_lane_refusals refusals;
	struct amrdma_lane_buffers buffers;
	struct amrdma_lane_window window;
	struct amrdma_lane_tx tx;
	struct amrdma_lane_rx rx;
	struct amrdma_lane_pieces pieces;
	struct amrdma_lane_leave leave;
	struct amrdma_lane_keepalive keepalive;
	struct amrdma_lane_poller poller;

	/* All other work is queued under this lock on a live lane, so teardown can cancel it. */
	spinlock_t queue_lock;
	enum amrdma_lane_state state;	/* state.c */
	struct work_struct poll_work;	/* poll.c */
	struct work_struct move_work;	/* poll.c */
	struct delayed_work lazy_work;	/* poll.c */
	struct work_struct teardown_work;
	struct amrdma_lane_paths paths;
};

static inline bool amrdma_lane_local(const struct amrdma_lane *lane)
{
	return lane->local_frame;
}

static inline bool amrdma_lane_dead(const struct amrdma_lane *lane)
{
	return READ_ONCE(lane->state) == AMRDMA_LANE_DEAD;
}

/* Under lane->lock, this means that there is a connection, unless the lane is local. */
static inline bool amrdma_lane_running(const struct amrdma_lane *lane)
{
	return READ_ONCE(lane->state) == AMRDMA_LANE_RUNNING;
}

/* Whether a new flow should take it. A broken lane may lead to a node that is no more. */
static inline bool amrdma_lane_usable(const struct amrdma_lane *lane)
{
	return amrdma_lane_running(lane) && !READ_ONCE(lane->leave.leaving);
}

/* Under lane->lock. NULL for a local lane, and between connections. */
static inline struct amrdma_qp *amrdma_lane_qp(const struct amrdma_lane *lane)
{
	return lane->heal.conn ? &lane->heal.conn->qp : NULL;
}

static inline struct amrdma_lane *amrdma_client_lane(struct amrdma_lane_client *client)
{
	/* Pairs with amrdma_client_adopt(), which schedules whatever came before it. */
	return smp_load_acquire(&client->lane);
}

/* state.c */
void amrdma_lane_set_state(struct amrdma_lane *lane, enum amrdma_lane_state state);
void amrdma_lane_queue_work(struct amrdma_lane *lane, struct workqueue_struct *queue,
			    struct work_struct *work);
void amrdma_lane_poll_soon(struct amrdma_lane *lane);
void amrdma_lane_move_soon(struct amrdma_lane *lane);
void amrdma_lane_notify(struct amrdma_qp *qp);
void amrdma_lane_break(struct amrdma_lane *lane, struct amrdma_cause cause);
void amrdma_lane_kill(struct amrdma_lane *lane);
void amrdma_lane_give_up(struct amrdma_lane *lane, struct amrdma_cause cause);
void amrdma_lane_put(struct amrdma_lane *lane);

/* path.c. The last two may sleep. */
void amrdma_paths_take(struct amrdma_lane *lane, const struct amrdma_conn *conn,
		       const struct amrdma_wire_greeting *greeting);
bool amrdma_paths_present(struct amrdma_lane *lane, struct amrdma_path *path, char *device);
bool amrdma_paths_strike(struct amrdma_lane *lane, const struct amrdma_conn *conn);
void amrdma_paths_record(struct amrdma_lane *lane, enum amrdma_failure_type type,
			 struct amrdma_cause cause);
void amrdma_paths_spread_news(struct amrdma_lane *lane);
struct amrdma_lane *amrdma_paths_find_owner(struct amrdma_node *node,
					    const struct amrdma_addr *addr);

/* survey.c. The last three may sleep. */
void amrdma_paths_shun(struct amrdma_lane *lane, const struct amrdma_rail *rail);
bool amrdma_paths_shunning(struct amrdma_lane *lane);
bool amrdma_paths_any_other(struct amrdma_lane *lane);
bool amrdma_paths_next(struct amrdma_lane *lane, u32 turn, struct amrdma_path *path);
int amrdma_paths_rail(struct amrdma_lane *lane, u32 turn, int numa_node, struct amrdma_rail *rail);

/* table.c */
struct amrdma_lane_key amrdma_lane_key(const struct amrdma_conn *conn,
				       const struct amrdma_wire_greeting *greeting);
bool amrdma_table_has_room(u64 index);
int amrdma_table_add(struct amrdma_lane *lane);
void amrdma_table_remove(struct amrdma_lane *lane);
void amrdma_table_list(struct amrdma_lane *lane);
void amrdma_table_note_frame(struct amrdma_lane *lane);
struct amrdma_lane *amrdma_table_elect(struct amrdma_lane *lane);
struct amrdma_lane *amrdma_table_find(const struct amrdma_lane_key *key);
struct amrdma_lane *amrdma_table_find_id(struct amrdma_node *node, const u8 *id, bool dialled);
struct amrdma_lane *amrdma_table_next(struct amrdma_node *node, u64 number);
struct amrdma_lane *amrdma_table_advance(struct amrdma_node *node, struct amrdma_lane *lane);
void amrdma_table_kill(struct amrdma_node *node);
void amrdma_table_exit(void);

/* client.c. amrdma_client_attach() takes lane->lock, and those after it need it held. */
extern const struct amrdma_client_ops *amrdma_client_ops;
void amrdma_clients_init(struct amrdma_lane_clients *clients);
int amrdma_client_attach(struct amrdma_lane_client *client, struct amrdma_lane *lane);
void amrdma_client_open_acked(struct amrdma_lane_client *client);
void amrdma_client_detach(struct amrdma_lane_client *client, int error);
void amrdma_clients_detach_all(struct amrdma_lane *lane);
void amrdma_clients_note_use(struct amrdma_lane *lane);
void amrdma_clients_hurry(struct amrdma_lane *lane);
struct amrdma_lane_client *amrdma_clients_next_ready(struct amrdma_lane *lane);
void amrdma_client_end_turn(struct amrdma_lane_client *client, size_t bytes);
void amrdma_client_requeue(struct amrdma_lane_client *client, bool had_turn);
bool amrdma_client_claim_piece(struct amrdma_lane_client *client, u32 free);
bool amrdma_clients_offer_pieces(struct amrdma_lane *lane, u32 free);

/* piece.c, under lane->lock */
int amrdma_pieces_receive(struct amrdma_lane *lane, struct amrdma_lane_client *client,
			  const struct amrdma_wire_msg *msg);
int amrdma_pieces_receive_done(struct amrdma_lane *lane, const struct amrdma_wire_msg *msg);
bool amrdma_pieces_start(struct amrdma_lane *lane);
void amrdma_pieces_start_slow(struct amrdma_lane *lane);
void amrdma_pieces_advance(struct amrdma_lane *lane);
bool amrdma_pieces_due(const struct amrdma_lane *lane);
bool amrdma_pieces_idle(const struct amrdma_lane_pieces *pieces);
int amrdma_pieces_fill(struct amrdma_lane *lane, struct amrdma_frame *frame);
bool amrdma_pieces_pass_turn(struct amrdma_lane *lane);
unsigned int amrdma_pieces_tick(struct amrdma_lane_pieces *pieces);
void amrdma_pieces_interrupt(struct amrdma_lane *lane);
int amrdma_pieces_resume(struct amrdma_lane *lane, u32 done);
void amrdma_pieces_fail(struct amrdma_lane *lane);

/* mux.c, under lane->lock */
bool amrdma_mux_due(const struct amrdma_lane *lane);
int amrdma_mux_fill(struct amrdma_lane *lane, void *start);
int amrdma_mux_receive(struct amrdma_lane *lane, const void *pos, size_t left, bool resent);

/* leave.c, under lane->lock */
bool amrdma_lane_unused(const struct amrdma_lane *lane);
void amrdma_leave_start(struct amrdma_lane *lane);
void amrdma_leave_receive(struct amrdma_lane *lane, u32 flags);
u32 amrdma_leave_take_flags(struct amrdma_lane *lane);

/* buffers.c. All but the first two need lane->lock. */
int amrdma_buffers_alloc(struct amrdma_lane *lane, u32 count);
void amrdma_buffers_free(struct amrdma_lane *lane);
int amrdma_buffers_map(struct amrdma_lane *lane, struct amrdma_qp *qp);
int amrdma_buffers_add(struct amrdma_lane *lane, void *data);
void amrdma_buffers_trim(struct amrdma_lane *lane);
void amrdma_buffers_release(struct amrdma_lane *lane, u32 seq);
struct amrdma_wire_frame *amrdma_buffers_frame(struct amrdma_lane *lane, u32 seq);
struct amrdma_wire_frame *amrdma_buffers_begin(struct amrdma_lane *lane, u32 seq, bool large);
struct amrdma_wire_frame *amrdma_buffers_keep(struct amrdma_lane *lane, u32 seq,
					      struct amrdma_wire_frame *frame, u32 size);
int amrdma_buffers_send(struct amrdma_lane *lane, u32 seq, u32 size);

/* window.c. All but the first three need lane->lock. */
void amrdma_window_init(struct amrdma_lane *lane);
void amrdma_window_stop(struct amrdma_lane *lane);
void amrdma_window_leave_qp(struct amrdma_lane *lane);
void amrdma_window_count(struct amrdma_lane *lane, u32 size);
void amrdma_window_tick(struct amrdma_lane *lane);
int amrdma_window_repost(struct amrdma_lane *lane, bool resent);

/* frame.c, under lane->lock */
int amrdma_frames_resume(struct amrdma_lane *lane, u32 received, u32 window);
void amrdma_frames_ping(struct amrdma_lane *lane);
void amrdma_frames_receive(struct amrdma_lane *lane);
void amrdma_frames_send(struct amrdma_lane *lane, int budget);

/* poll.c */
void amrdma_poll_init(struct amrdma_lane *lane);
void amrdma_poll_stop(struct amrdma_lane *lane);

/* keepalive.c */
void amrdma_keepalive_init(struct amrdma_lane *lane);
void amrdma_keepalive_start(struct amrdma_lane *lane);
void amrdma_keepalive_stop(struct amrdma_lane *lane);
unsigned long amrdma_keepalive_dial_time(void);
void amrdma_lane_probe(struct amrdma_lane *lane);

/* heal.c. All but the first two need lane->heal.lock. */
void amrdma_heal_init(struct amrdma_lane *lane);
void amrdma_heal_stop(struct amrdma_lane *lane);
void amrdma_lane_describe(struct amrdma_lane *lane, struct amrdma_wire_greeting *greeting);
bool amrdma_lane_fits(const struct amrdma_lane *lane, const struct amrdma_conn *conn);
bool amrdma_lane_supersede(struct amrdma_lane *lane, u32 connection);
int amrdma_lane_connect(struct amrdma_lane *lane, struct amrdma_conn *conn,
			const struct amrdma_wire_greeting *greeting);

/* lane.c */
struct amrdma_lane *amrdma_lane_alloc(struct amrdma_conn *conn,
				      const struct amrdma_wire_greeting *greeting);
struct amrdma_lane *amrdma_lane_alloc_local(void);
bool amrdma_lane_take_charge(struct amrdma_lane *lane, struct amrdma_user *user,
			     enum amrdma_quota quota);
bool amrdma_lane_wind_down(struct amrdma_lane *lane);

#endif
