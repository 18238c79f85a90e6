// SPDX-License-Identifier: GPL-2.0
/*
 * A lane's clients, and the queues in which they wait: to open, for a frame and for a piece.
 * Each queue is first come, first served, so that no flow can starve another.
 *
 * Only the holder of lane->lock attaches or detaches a client. Scheduling one takes only
 * queue_lock, so a flow can do that under its own spinlock, and never waits for the lane.
 */
#include "base/workqueue.h"
#include "lane/lane.h"

const struct amrdma_client_ops *amrdma_client_ops __read_mostly;

/* Call before the first lane is made. */
void amrdma_clients_set_ops(const struct amrdma_client_ops *ops)
{
	amrdma_client_ops = ops;
}

void amrdma_clients_init(struct amrdma_lane_clients *clients)
{
	INIT_LIST_HEAD(&clients->piece_waiters);
	INIT_LIST_HEAD(&clients->lazy);
	INIT_LIST_HEAD(&clients->ready);
	INIT_LIST_HEAD(&clients->parked);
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

/* Makes @client the lane's, as the accept op must. */
void amrdma_client_adopt(struct amrdma_lane_client *client, struct amrdma_lane *lane, u64 id)
{
	amrdma_clients_note_use(lane);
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
	client = list_first_entry_or_null(&clients->parked, struct amrdma_lane_client, queue);
	if (client && clients->opening < AMRDMA_OPENING_MAX) {
		clients->opening++;
		client->opening = true;
		WRITE_ONCE(client->urgency, AMRDMA_READY);
		list_move_tail(&client->queue, &clients->ready);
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

	mutex_lock(&lane->lock);
	if (!amrdma_lane_dead(lane) && !lane->leave.leaving) {
		/* The opener's IDs are even, and never used twice. */
		lane->clients.next_id += 2;
		/* Set first, so that nobody can make the client ready before it is admitted. */
		client->urgency = AMRDMA_PARKED;
		amrdma_client_adopt(client, lane, lane->clients.next_id);
		spin_lock_irq(&lane->queue_lock);
		list_add_tail(&client->queue, &lane->clients.parked);
		spin_unlock_irq(&lane->queue_lock);
		parked_admit(lane);
		err = 0;
	}
	mutex_unlock(&lane->lock);
	return err;
}

/* May free @client. */
void amrdma_client_detach(struct amrdma_lane_client *client, int error)
{
	struct amrdma_lane *lane = client->lane;

	amrdma_clients_note_use(lane);
	atomic64_dec(&lane->clients.count);
	rb_erase(&client->node, &lane->clients.tree);
	list_del(&client->piece_wait);
	spin_lock_irq(&lane->queue_lock);
	list_del_init(&client->queue);
	/* The highest urgency, so that scheduling never queues the client again. */
	WRITE_ONCE(client->urgency, AMRDMA_DETACHED);
	spin_unlock_irq(&lane->queue_lock);
	amrdma_client_ops->detached(client, error);
}

void amrdma_clients_detach_all(struct amrdma_lane *lane)
{
	struct rb_node *node;

	while ((node = rb_first(&lane->clients.tree))) {
		amrdma_client_detach(rb_entry(node, struct amrdma_lane_client, node), -ENOLINK);
		cond_resched();
	}
}

/* A detached client keeps its lane's struct, so that a late kick finds valid memory. */
void amrdma_client_destroy(struct amrdma_lane_client *client)
{
	if (client->lane)
		amrdma_lane_put(client->lane);
}

u64 amrdma_client_lane_number(struct amrdma_lane_client *client)
{
	struct amrdma_lane *lane = amrdma_client_lane(client);

	return lane ? lane->entry.number : 0;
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
		WRITE_ONCE(client->urgency, urgency);
		list_move_tail(&client->queue,
			       urgency == AMRDMA_LAZY ? &lane->clients.lazy : &lane->clients.ready);
		if (urgency == AMRDMA_LAZY && lane->state == AMRDMA_LANE_RUNNING)
			queue_delayed_work(amrdma_wq, &lane->lazy_work, 1);
	}
	spin_unlock_irq(&lane->queue_lock);
}

/* Makes the lazy clients ready, ahead of those with data. */
void amrdma_clients_hurry(struct amrdma_lane *lane)
{
	struct amrdma_lane_client *client;

	spin_lock_irq(&lane->queue_lock);
	list_for_each_entry(client, &lane->clients.lazy, queue)
		WRITE_ONCE(client->urgency, AMRDMA_READY);
	list_splice_init(&lane->clients.lazy, &lane->clients.ready);
	spin_unlock_irq(&lane->queue_lock);
}

/* The client is idle before it fills, so whatever it gets meanwhile schedules it again. */
struct amrdma_lane_client *amrdma_clients_next_ready(struct amrdma_lane *lane)
{
	struct amrdma_lane_client *client;

	lockdep_assert_held(&lane->lock);
	spin_lock_irq(&lane->queue_lock);
	client = list_first_entry_or_null(&lane->clients.ready, struct amrdma_lane_client, queue);
	if (client) {
		list_del_init(&client->queue);
		WRITE_ONCE(client->urgency, AMRDMA_IDLE);
	}
	spin_unlock_irq(&lane->queue_lock);
	return client;
}

/* For a client that has more to send. One that got nothing into the frame stays first. */
void amrdma_client_requeue(struct amrdma_lane_client *client, bool had_turn)
{
	struct amrdma_lane *lane = client->lane;

	spin_lock_irq(&lane->queue_lock);
	WRITE_ONCE(client->urgency, AMRDMA_READY);
	if (had_turn)
		list_move_tail(&client->queue, &lane->clients.ready);
	else
		list_move(&client->queue, &lane->clients.ready);
	spin_unlock_irq(&lane->queue_lock);
}

/* Returns whether the client may have one of the @free pieces. If not, it joins the queue. */
bool amrdma_client_claim_piece(struct amrdma_lane_client *client, u32 free)
{
	struct list_head *waiters = &client->lane->clients.piece_waiters;
	bool its_turn = client->has_piece_turn || list_empty(waiters);

	lockdep_assert_held(&client->lane->lock);
	client->has_piece_turn = false;
	if (its_turn && free)
		return true;
	if (list_empty(&client->piece_wait))
		list_add_tail(&client->piece_wait, waiters);
	return false;
}

/* Gives a turn to as many waiters as pieces are @free. Returns whether it gave any. */
bool amrdma_clients_offer_pieces(struct amrdma_lane *lane, u32 free)
{
	struct list_head *waiters = &lane->clients.piece_waiters;
	struct amrdma_lane_client *client;
	u32 given;

	lockdep_assert_held(&lane->lock);
	for (given = 0; given < free && !list_empty(waiters); given++) {
		client = list_first_entry(waiters, struct amrdma_lane_client, piece_wait);
		list_del_init(&client->piece_wait);
		amrdma_client_schedule(client, AMRDMA_READY);
		client->has_piece_turn = true;
	}
	return given;
}
