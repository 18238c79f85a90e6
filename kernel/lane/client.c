// SPDX-License-Identifier: GPL-2.0
/*
 * A lane's clients, and the queues in which they wait: to open, for a frame and for a piece.
 * In each queue the users take turns, and each user's clients are first come, first served.
 *
 * Only the holder of lane->lock attaches or detaches a client. Scheduling one takes only
 * queue_lock, so a flow can do that under its own spinlock, and never waits for the lane.
 */
#include <linux/slab.h>

#include "base/compat.h"
#include "base/workqueue.h"
#include "lane/lane.h"

/* What a turn costs besides its bytes, so that turns which add nothing are not free. */
#define TURN_BYTES	64
/* Lazy clients that are made ready at one time. */
#define HURRY_BUDGET	256

/* One user's place on a lane, for as long as it has clients there. */
struct amrdma_share {
	struct list_head node;
	const struct amrdma_user *user;
	unsigned long clients;
	size_t spent;		/* bytes, in its present turn */
	struct amrdma_line piece_waiters;
	/* Under lane->queue_lock. */
	struct amrdma_line ready;
	struct amrdma_line parked;
};

const struct amrdma_client_ops *amrdma_client_ops __read_mostly;

/* Call before the first lane is made. */
void amrdma_clients_set_ops(const struct amrdma_client_ops *ops)
{
	amrdma_client_ops = ops;
}

void amrdma_clients_init(struct amrdma_lane_clients *clients)
{
	INIT_LIST_HEAD(&clients->shares);
	INIT_LIST_HEAD(&clients->piece_waiters.lines);
	INIT_LIST_HEAD(&clients->lazy);
	INIT_LIST_HEAD(&clients->ready.lines);
	INIT_LIST_HEAD(&clients->parked.lines);
	clients->last_used = jiffies;
}

/* Starts the time after which a lane without clients closes. */
void amrdma_clients_note_use(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	lane->clients.last_used = jiffies;
}

static int id_compare(const void *key, const struct rb_node *node)
{
	u64 other = rb_entry(node, struct amrdma_lane_client, node)->id;
	u64 id = *(const u64 *)key;

	return id < other ? -1 : id > other;
}

static bool id_less(struct rb_node *a, const struct rb_node *b)
{
	return id_compare(&rb_entry(a, struct amrdma_lane_client, node)->id, b) < 0;
}

/* The other node chooses half of the IDs, so they are in a tree and not a hash table. */
struct amrdma_lane_client *amrdma_client_find(struct amrdma_lane *lane, u64 id)
{
	lockdep_assert_held(&lane->lock);
	return rb_entry_safe(rb_find(&id, &lane->clients.tree, id_compare),
			     struct amrdma_lane_client, node);
}

/*
 * Gives a zeroed client a share of its own, so that joining a lane cannot fail. On failure
 * too, call amrdma_client_destroy().
 */
int amrdma_client_init(struct amrdma_lane_client *client, const struct amrdma_user *user,
		       gfp_t gfp)
{
	struct amrdma_share *share = kzalloc(sizeof(*share), gfp);

	if (!share)
		return -ENOMEM;
	share->user = user;
	amrdma_line_init(&share->piece_waiters);
	amrdma_line_init(&share->ready);
	amrdma_line_init(&share->parked);
	client->share = share;
	return 0;
}

/* Swaps the client's own share for its user's, if that has one on the lane. */
static void share_join(struct amrdma_lane_client *client, struct amrdma_lane *lane)
{
	struct amrdma_share *share;

	list_for_each_entry(share, &lane->clients.shares, node) {
		if (share->user == client->share->user) {
			kfree(client->share);
			client->share = share;
			break;
		}
	}
	if (!client->share->clients++)
		list_add(&client->share->node, &lane->clients.shares);
}

static void share_leave(struct amrdma_lane_client *client)
{
	struct amrdma_share *share = client->share;

	lockdep_assert_held(&client->lane->queue_lock);
	client->share = NULL;
	if (--share->clients)
		return;
	list_del(&share->node);
	list_del(&share->piece_waiters.node);
	list_del(&share->ready.node);
	list_del(&share->parked.node);
	kfree(share);
}

/* Moves the client to the queue of @urgency, at the front of its user's line if @first. */
static void client_move(struct amrdma_lane_client *client, enum amrdma_urgency urgency, bool first)
{
	struct amrdma_lane_clients *clients = &client->lane->clients;

	lockdep_assert_held(&client->lane->queue_lock);
	if (list_empty(&client->queue) || client->urgency == AMRDMA_LAZY)
		list_del_init(&client->queue);
	else if (client->urgency == AMRDMA_READY)
		amrdma_turns_remove(&clients->ready, &client->queue);
	else
		amrdma_turns_remove(&clients->parked, &client->queue);

	WRITE_ONCE(client->urgency, urgency);
	if (urgency == AMRDMA_LAZY)
		list_add_tail(&client->queue, &clients->lazy);
	else if (urgency == AMRDMA_READY)
		amrdma_turns_add(&clients->ready, &client->share->ready, &client->queue, first);
	else if (urgency == AMRDMA_PARKED)
		amrdma_turns_add(&clients->parked, &client->share->parked, &client->queue, first);
}

/* Makes @client the lane's, as the accept op must. */
void amrdma_client_adopt(struct amrdma_lane_client *client, struct amrdma_lane *lane, u64 id)
{
	amrdma_clients_note_use(lane);
	share_join(client, lane);
	client->id = id;
	INIT_LIST_HEAD(&client->queue);
	INIT_LIST_HEAD(&client->piece_wait);
	atomic64_inc(&lane->clients.count);
	rb_add(&client->node, &lane->clients.tree, id_less);
	kref_get(&lane->ref);
	/* Pairs with amrdma_client_lane(), whose callers do not hold lane->lock. */
	smp_store_release(&client->lane, lane);
	amrdma_client_schedule(client, AMRDMA_READY);
}

/* The other node must hold a refusal for each OPEN, so only so many may be outstanding. */
static void parked_admit(struct amrdma_lane *lane)
{
	struct amrdma_lane_clients *clients = &lane->clients;
	struct amrdma_lane_client *client;

	lockdep_assert_held(&lane->lock);
	spin_lock_irq(&lane->queue_lock);
	if (clients->parked.count && clients->opening < AMRDMA_OPENING_MAX) {
		client = list_entry(amrdma_turns_pop(&clients->parked), typeof(*client), queue);
		amrdma_turns_rotate(&clients->parked, &client->share->parked);
		clients->opening++;
		client->opening = true;
		client_move(client, AMRDMA_READY, false);
	}
	spin_unlock_irq(&lane->queue_lock);
}

/* The first message for a client replies to its OPEN, and lets another send one. */
void amrdma_client_open_acked(struct amrdma_lane_client *client)
{
	client->opening = false;
	client->lane->clients.opening--;
	parked_admit(client->lane);
}

/* Attaches a flow that this node opens. The caller kicks it, or polls the lane. */
int amrdma_client_attach(struct amrdma_lane_client *client, struct amrdma_lane *lane)
{
	int err = -EHOSTUNREACH;

	amrdma_lock(&lane->lock);
	if (!amrdma_lane_dead(lane) && !lane->leave.leaving) {
		/* The opener's IDs are even, and never used twice. */
		lane->clients.next_id += 2;
		/* Set first, so that nobody can make the client ready before it is admitted. */
		client->urgency = AMRDMA_PARKED;
		amrdma_client_adopt(client, lane, lane->clients.next_id);
		spin_lock_irq(&lane->queue_lock);
		client_move(client, AMRDMA_PARKED, false);
		spin_unlock_irq(&lane->queue_lock);
		parked_admit(lane);
		err = 0;
	}
	amrdma_unlock(&lane->lock);
	return err;
}

/* May free @client. */
void amrdma_client_detach(struct amrdma_lane_client *client, int error)
{
	struct amrdma_lane *lane = client->lane;

	amrdma_clients_note_use(lane);
	atomic64_dec(&lane->clients.count);
	rb_erase(&client->node, &lane->clients.tree);
	if (!list_empty(&client->piece_wait))
		amrdma_turns_remove(&lane->clients.piece_waiters, &client->piece_wait);
	spin_lock_irq(&lane->queue_lock);
	/* The highest urgency, so that scheduling never queues the client again. */
	client_move(client, AMRDMA_DETACHED, false);
	share_leave(client);
	spin_unlock_irq(&lane->queue_lock);
	amrdma_client_ops->detached(client, error);
}

/* For a dead lane. It lets go of the lock between clients. */
void amrdma_clients_detach_all(struct amrdma_lane *lane)
{
	struct rb_node *node;

	while ((node = rb_first(&lane->clients.tree))) {
		amrdma_client_detach(rb_entry(node, struct amrdma_lane_client, node), -ENOLINK);
		amrdma_relock(&lane->lock);
	}
}

/* A detached client keeps its lane's struct, so that a late kick finds valid memory. */
void amrdma_client_destroy(struct amrdma_lane_client *client)
{
	if (client->lane)
		amrdma_lane_put(client->lane);
	else
		kfree(client->share);
}

u64 amrdma_client_lane_number(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	return lane ? lane->entry.number : 0;
}

/* For a client that was detached with an error. */
struct amrdma_cause amrdma_client_cause(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	return lane ? amrdma_cause_get(&lane->cause) : client->cause;
}

/* Calls @visit, under the lane's lock, for the other end of a same-node flow that is open. */
int amrdma_client_visit_other_end(struct amrdma_lane_client *client,
				  int (*visit)(struct amrdma_lane_client *other, void *arg),
				  void *arg)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);
	struct amrdma_lane_client *other;
	int err = -ENOTCONN;

	if (!lane || !amrdma_lane_local(lane))
		return lane ? -EXDEV : err;
	amrdma_lock(&lane->lock);
	/* IDs are never used twice, so this is right even for a client that is detached. */
	other = amrdma_client_find(lane, client->id ^ 1);
	if (other)
		err = visit(other, arg);
	amrdma_unlock(&lane->lock);
	return err;
}

static void lazy_send_soon(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->queue_lock);
	if (lane->state == AMRDMA_LANE_RUNNING)
		queue_delayed_work(amrdma_wq, &lane->lazy_work, 1);
}

/* Has the lane call the fill op. Outside the lane's own calls, kick the client too. */
void amrdma_client_schedule(struct amrdma_lane_client *client, enum amrdma_urgency urgency)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	if (!lane)
		return;
	/* Waiting saves frames, and a local lane's frames cost nothing. */
	if (amrdma_lane_local(lane))
		urgency = AMRDMA_READY;
	spin_lock_irq(&lane->queue_lock);
	if (client->urgency < urgency) {
		client_move(client, urgency, false);
		if (urgency == AMRDMA_LAZY)
			lazy_send_soon(lane);
	}
	spin_unlock_irq(&lane->queue_lock);
}

/* Makes the lazy clients ready, ahead of their users' clients with data. */
void amrdma_clients_hurry(struct amrdma_lane *lane)
{
	struct list_head *lazy = &lane->clients.lazy;
	int budget;

	spin_lock_irq(&lane->queue_lock);
	for (budget = HURRY_BUDGET; budget && !list_empty(lazy); budget--)
		client_move(list_first_entry(lazy, struct amrdma_lane_client, queue), AMRDMA_READY,
			    true);
	if (!list_empty(lazy))
		lazy_send_soon(lane);
	spin_unlock_irq(&lane->queue_lock);
}

/* The client is idle before it fills, so whatever it gets meanwhile schedules it again. */
struct amrdma_lane_client *amrdma_clients_next_ready(struct amrdma_lane *lane)
{
	struct amrdma_lane_client *client = NULL;

	lockdep_assert_held(&lane->lock);
	spin_lock_irq(&lane->queue_lock);
	if (lane->clients.ready.count) {
		client = list_entry(amrdma_turns_pop(&lane->clients.ready), typeof(*client), queue);
		WRITE_ONCE(client->urgency, AMRDMA_IDLE);
	}
	spin_unlock_irq(&lane->queue_lock);
	return client;
}

/* For a client that has filled. A user's turn lasts for a frame's worth of bytes. */
void amrdma_client_end_turn(struct amrdma_lane_client *client, size_t bytes)
{
	struct amrdma_share *share = client->share;
	struct amrdma_lane *lane = client->lane;

	lockdep_assert_held(&lane->lock);
	share->spent += bytes + TURN_BYTES;
	if (share->spent < AMRDMA_FRAME_SIZE)
		return;
	share->spent %= AMRDMA_FRAME_SIZE;
	spin_lock_irq(&lane->queue_lock);
	amrdma_turns_rotate(&lane->clients.ready, &share->ready);
	spin_unlock_irq(&lane->queue_lock);
}

/* For a client that has more to send. One that got nothing into the frame stays first. */
void amrdma_client_requeue(struct amrdma_lane_client *client, bool had_turn)
{
	spin_lock_irq(&client->lane->queue_lock);
	client_move(client, AMRDMA_READY, !had_turn);
	spin_unlock_irq(&client->lane->queue_lock);
}

/* Returns whether the client may have one of the @free pieces. If not, it joins the queue. */
bool amrdma_client_claim_piece(struct amrdma_lane_client *client, u32 free)
{
	struct amrdma_turns *waiters = &client->lane->clients.piece_waiters;
	bool its_turn = client->has_piece_turn || !waiters->count;

	lockdep_assert_held(&client->lane->lock);
	client->has_piece_turn = false;
	if (its_turn && free)
		return true;
	if (list_empty(&client->piece_wait))
		amrdma_turns_add(waiters, &client->share->piece_waiters, &client->piece_wait,
				 false);
	return false;
}

/* Gives a turn to as many waiters as pieces are @free. Returns whether it gave any. */
bool amrdma_clients_offer_pieces(struct amrdma_lane *lane, u32 free)
{
	struct amrdma_turns *waiters = &lane->clients.piece_waiters;
	struct amrdma_lane_client *client;
	u32 given;

	lockdep_assert_held(&lane->lock);
	for (given = 0; given < free && waiters->count; given++) {
		client = list_entry(amrdma_turns_pop(waiters), typeof(*client), piece_wait);
		amrdma_turns_rotate(waiters, &client->share->piece_waiters);
		amrdma_client_schedule(client, AMRDMA_READY);
		client->has_piece_turn = true;
	}
	return given;
}
