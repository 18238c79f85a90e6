// SPDX-License-Identifier: GPL-2.0
/* The life of a link: its work items, its clients and its death. */
#include <linux/slab.h>

#include "lane/busy_poll.h"
#include "lane/frame.h"
#include "lane/heal.h"
#include "lane/keepalive.h"
#include "base/params.h"
#include "lane/table.h"
#include "base/trace.h"

/* What a process sends in its own time: a full batch, and on a local link its answer. */
#define KICK_BUDGET	4

void amrdma_link_set_state(struct amrdma_link *link, enum amrdma_link_state state)
{
	lockdep_assert_held(&link->queue_lock);
	WRITE_ONCE(link->state, state);
	if (state == AMRDMA_LINK_RUNNING)
		trace_amrdma_link_up(link->number, &link->addr);
	else if (state == AMRDMA_LINK_BROKEN)
		trace_amrdma_link_break(link->number, &link->addr);
	else
		trace_amrdma_link_end(link->number, &link->addr);
}

void amrdma_link_poll_soon(struct amrdma_link *link)
{
	unsigned long flags;

	spin_lock_irqsave(&link->queue_lock, flags);
	if (link->state == AMRDMA_LINK_RUNNING)
		queue_work(amrdma_wq, &link->poll_work);
	spin_unlock_irqrestore(&link->queue_lock, flags);
}

void amrdma_link_notify(struct amrdma_qp *qp)
{
	struct amrdma_link *link;

	/* Pairs with amrdma_link_connect(): its first poll sees the news, or this the link. */
	smp_mb();
	link = READ_ONCE(container_of(qp, struct amrdma_conn, qp)->owner);
	if (link)
		amrdma_link_poll_soon(link);
	else
		wake_up_all(&amrdma_node_wait);
}

void amrdma_link_poll(struct amrdma_link *link)
{
	lockdep_assert_held(&link->lock);
	if (link->conn && amrdma_link_running(link))
		amrdma_frames_receive(link);
	amrdma_frames_send(link, AMRDMA_BUDGET);
}

static void poll_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, poll_work);

	mutex_lock(&link->lock);
	amrdma_link_poll(link);
	mutex_unlock(&link->lock);
}

static void lazy_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, lazy_work.work);

	mutex_lock(&link->lock);
	amrdma_frames_hurry(link);
	amrdma_frames_send(link, AMRDMA_BUDGET);
	mutex_unlock(&link->lock);
}

static void free_frames(struct amrdma_link *link)
{
	int i;

	for (i = 0; i < AMRDMA_WINDOW; i++)
		kfree(link->frames[i]);
}

static void teardown_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, teardown_work);
	struct rb_node *node;

	cancel_work_sync(&link->poll_work);
	cancel_delayed_work_sync(&link->lazy_work);
	cancel_delayed_work_sync(&link->keepalive_work);
	amrdma_heal_stop(link);

	/* Whoever takes the lock after this sees a dead link, and sends nothing. */
	mutex_lock(&link->lock);
	while ((node = rb_first(&link->clients))) {
		amrdma_link_detach(link, rb_entry(node, struct amrdma_client, node), -ENOLINK);
		cond_resched();
	}
	amrdma_frames_drop_refusals(link);
	amrdma_pieces_fail(link);
	mutex_unlock(&link->lock);

	hrtimer_cancel(&link->poll_timer);
	free_frames(link);
	amrdma_node_remove(link);
	amrdma_link_put(link);
}

/* Fails every flow. A caller that holds no reference must not touch @link again. */
void amrdma_link_kill(struct amrdma_link *link)
{
	bool first;

	spin_lock_irq(&link->queue_lock);
	first = link->state != AMRDMA_LINK_DEAD;
	if (first)
		amrdma_link_set_state(link, AMRDMA_LINK_DEAD);
	spin_unlock_irq(&link->queue_lock);
	if (first)
		queue_work(amrdma_teardown_wq, &link->teardown_work);
}

static void link_free(struct kref *ref)
{
	struct amrdma_link *link = container_of(ref, struct amrdma_link, ref);

	mutex_destroy(&link->lock);
	mutex_destroy(&link->conn_lock);
	kvfree(link->local_frame);
	kfree_sensitive(link);
}

void amrdma_link_put(struct amrdma_link *link)
{
	kref_put(&link->ref, link_free);
}

static struct amrdma_link *link_alloc(void)
{
	struct amrdma_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return NULL;
	kref_init(&link->ref);
	mutex_init(&link->conn_lock);
	mutex_init(&link->lock);
	spin_lock_init(&link->queue_lock);
	INIT_LIST_HEAD(&link->refusals);
	INIT_LIST_HEAD(&link->pieces.starved);
	INIT_LIST_HEAD(&link->ready);
	INIT_LIST_HEAD(&link->lazy);
	INIT_LIST_HEAD(&link->parked);
	INIT_WORK(&link->poll_work, poll_work);
	INIT_DELAYED_WORK(&link->lazy_work, lazy_work);
	amrdma_busy_init(link);
	amrdma_keepalive_init(link);
	amrdma_heal_init(link);
	INIT_WORK(&link->teardown_work, teardown_work);
	return link;
}

/*
 * Makes a link to the node that sent @greeting on @conn, and returns a reference of the
 * caller's own. It must then connect the link, or kill it.
 */
struct amrdma_link *amrdma_link_alloc(struct amrdma_conn *conn,
				      const struct amrdma_wire_greeting *greeting)
{
	struct amrdma_link *link = link_alloc();
	int i, err = 0;

	if (!link)
		return ERR_PTR(-ENOMEM);
	memcpy(link->id, greeting->link, sizeof(link->id));
	link->dialled = conn->dialled;
	strscpy(link->device, conn->id->device->name, sizeof(link->device));
	amrdma_conn_addr(conn->id, false, &link->addr);
	amrdma_conn_addr(conn->id, true, &link->own_addr);
	link->pair = amrdma_node_pair(conn, greeting);
	link->window = min_t(u32, le16_to_cpu(greeting->window), AMRDMA_WINDOW);
	/* See node.c. A node that dials itself opens flows from the dialling end only. */
	link->list_when_heard = !link->dialled && amrdma_node_id > link->pair.node;
	for (i = 0; i < AMRDMA_WINDOW && !err; i++) {
		link->frames[i] = amrdma_frame_alloc();
		err = link->frames[i] ? 0 : -ENOMEM;
	}
	kref_get(&link->ref);
	err = err ?: amrdma_node_add(link);
	if (!err)
		return link;
	free_frames(link);
	link_free(&link->ref);
	return ERR_PTR(err);
}

struct amrdma_link *amrdma_link_alloc_local(void)
{
	static const struct amrdma_addr loopback = {
		.ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 },
	};
	struct amrdma_link *link = link_alloc();

	if (!link)
		return NULL;
	link->local_frame = kvmalloc(AMRDMA_FRAME_SIZE, GFP_KERNEL);
	if (!link->local_frame) {
		amrdma_link_put(link);
		return NULL;
	}
	link->addr = loopback;
	link->state = AMRDMA_LINK_RUNNING;
	amrdma_node_add(link);
	return link;
}

static int compare_id(const void *key, const struct rb_node *node)
{
	u64 other = rb_entry(node, struct amrdma_client, node)->id;
	u64 id = *(const u64 *)key;

	return id < other ? -1 : id > other;
}

static bool id_less(struct rb_node *a, const struct rb_node *b)
{
	return compare_id(&rb_entry(a, struct amrdma_client, node)->id, b) < 0;
}

struct amrdma_client *amrdma_link_find_client(struct amrdma_link *link, u64 id)
{
	lockdep_assert_held(&link->lock);
	return rb_entry_safe(rb_find(&id, &link->clients, compare_id), struct amrdma_client, node);
}

/* Attaches a flow, as amrdma_client_accept() must. */
void amrdma_client_adopt(struct amrdma_client *client, struct amrdma_link *link, u64 id)
{
	lockdep_assert_held(&link->lock);
	link->last_used = jiffies;
	client->id = id;
	INIT_LIST_HEAD(&client->queue);
	INIT_LIST_HEAD(&client->starved);
	atomic64_inc(&link->counts.flows);
	rb_add(&client->node, &link->clients, id_less);
	kref_get(&link->ref);
	/* Pairs with amrdma_client_link(), whose callers do not hold link->lock. */
	smp_store_release(&client->link, link);
	amrdma_client_schedule(client, AMRDMA_READY);
}

static void admit_parked(struct amrdma_link *link)
{
	struct amrdma_client *client;

	lockdep_assert_held(&link->lock);
	spin_lock_irq(&link->queue_lock);
	client = list_first_entry_or_null(&link->parked, struct amrdma_client, queue);
	if (client && link->opening < AMRDMA_OPENING_MAX) {
		link->opening++;
		client->opening = true;
		WRITE_ONCE(client->urgency, AMRDMA_READY);
		list_move_tail(&client->queue, &link->ready);
	}
	spin_unlock_irq(&link->queue_lock);
}

/* The first message for a flow answers its OPEN, and lets another send one. */
void amrdma_link_answered(struct amrdma_link *link, struct amrdma_client *client)
{
	client->opening = false;
	link->opening--;
	admit_parked(link);
}

/* Attaches a flow that this node opens. The caller kicks it, or polls the link. */
int amrdma_link_attach(struct amrdma_link *link, struct amrdma_client *client)
{
	int err = -EHOSTUNREACH;

	mutex_lock(&link->lock);
	if (!amrdma_link_dead(link) && !link->leaving) {
		link->next_id += 2;
		client->urgency = AMRDMA_PARKED;
		amrdma_client_adopt(client, link, link->next_id);
		spin_lock_irq(&link->queue_lock);
		list_add_tail(&client->queue, &link->parked);
		spin_unlock_irq(&link->queue_lock);
		admit_parked(link);
		err = 0;
	}
	mutex_unlock(&link->lock);
	return err;
}

const struct amrdma_addr *amrdma_link_addr(const struct amrdma_link *link)
{
	return &link->addr;
}

u64 amrdma_client_link_number(struct amrdma_client *client)
{
	struct amrdma_link *link = amrdma_client_link(client);

	return link ? link->number : 0;
}

void amrdma_link_detach(struct amrdma_link *link, struct amrdma_client *client, int error)
{
	lockdep_assert_held(&link->lock);
	link->last_used = jiffies;
	atomic64_dec(&link->counts.flows);
	rb_erase(&client->node, &link->clients);
	list_del(&client->starved);
	spin_lock_irq(&link->queue_lock);
	list_del_init(&client->queue);
	WRITE_ONCE(client->urgency, AMRDMA_DETACHED);
	spin_unlock_irq(&link->queue_lock);
	amrdma_client_detached(client, error);
}

/* Has the link call amrdma_client_fill(). Outside the link's own calls, kick it too. */
void amrdma_client_schedule(struct amrdma_client *client, enum amrdma_urgency urgency)
{
	struct amrdma_link *link = amrdma_client_link(client);

	if (!link)
		return;
	if (link->local_frame)
		urgency = AMRDMA_READY;
	spin_lock_irq(&link->queue_lock);
	if (client->urgency < urgency) {
		WRITE_ONCE(client->urgency, urgency);
		list_move_tail(&client->queue, urgency == AMRDMA_LAZY ? &link->lazy : &link->ready);
		if (urgency == AMRDMA_LAZY && link->state == AMRDMA_LINK_RUNNING)
			queue_delayed_work(amrdma_wq, &link->lazy_work, 1);
	}
	spin_unlock_irq(&link->queue_lock);
}

/* Every user of a link waits for the holder of its lock, so that should be hard to starve. */
bool amrdma_link_caller_may_work(void)
{
	return READ_ONCE(amrdma_caller_work) && task_nice(current) <= 0 &&
	       READ_ONCE(current->policy) != SCHED_IDLE;
}

/* Sends in the caller's context if the link is free, and never waits for it. */
void amrdma_client_kick(struct amrdma_client *client)
{
	struct amrdma_link *link = amrdma_client_link(client);

	/* A client that is not ready has been served, or is being served now. */
	if (!link || READ_ONCE(client->urgency) != AMRDMA_READY)
		return;
	if (amrdma_link_caller_may_work() && mutex_trylock(&link->lock)) {
		amrdma_frames_send(link, KICK_BUDGET);
		mutex_unlock(&link->lock);
	} else {
		amrdma_link_poll_soon(link);
	}
}

/* Leaves the sending to the link's work. */
void amrdma_client_kick_later(struct amrdma_client *client)
{
	struct amrdma_link *link = amrdma_client_link(client);

	if (link)
		amrdma_link_poll_soon(link);
}

void amrdma_client_destroy(struct amrdma_client *client)
{
	if (client->link)
		amrdma_link_put(client->link);
}
