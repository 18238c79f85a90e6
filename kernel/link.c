// SPDX-License-Identifier: GPL-2.0
/* The life of a link: its work items, its clients and its death. */
#include <linux/slab.h>

#include "frame.h"
#include "link.h"
#include "main.h"
#include "node.h"

#define KEEPALIVE_LOOKS	8
/* What a process sends in its own time: a full batch, and on a local link its answer. */
#define KICK_BUDGET	4

void amrdma_link_poll_soon(struct amrdma_link *link)
{
	unsigned long flags;

	spin_lock_irqsave(&link->queue_lock, flags);
	if (link->state == AMRDMA_LINK_RUNNING)
		queue_work(amrdma_wq, &link->poll_work);
	spin_unlock_irqrestore(&link->queue_lock, flags);
}

static void notify(struct amrdma_qp *qp)
{
	struct amrdma_link *link = container_of(qp, struct amrdma_conn, qp)->owner;

	if (READ_ONCE(link->state) == AMRDMA_LINK_NEW)
		wake_up_all(&amrdma_node_wait);
	amrdma_link_poll_soon(link);
}

static void poll_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, poll_work);

	mutex_lock(&link->lock);
	if (link->conn)
		amrdma_frames_receive(link);
	amrdma_frames_send(link, AMRDMA_BUDGET);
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

static unsigned long keepalive_period(void)
{
	return msecs_to_jiffies(READ_ONCE(amrdma_timeout_ms) / KEEPALIVE_LOOKS);
}

/* Asks the other node for a frame. If it has forgotten the link, the send fails. */
void amrdma_link_probe(struct amrdma_link *link)
{
	mutex_lock(&link->lock);
	link->ping_due = true;
	amrdma_frames_send(link, AMRDMA_BUDGET);
	mutex_unlock(&link->lock);
}

static void keepalive_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, keepalive_work.work);
	unsigned int looks, stalled;

	/* Counting looks, not time, forgives a stall on this side. */
	mutex_lock(&link->lock);
	looks = ++link->looks_since_heard;
	/* A node that talks but never ends a piece would keep pages pinned for ever. */
	stalled = amrdma_pieces_look(&link->pieces);
	mutex_unlock(&link->lock);

	if (looks >= KEEPALIVE_LOOKS || stalled > KEEPALIVE_LOOKS)
		amrdma_link_kill(link);
	else if (looks > 1)
		amrdma_link_probe(link);

	spin_lock_irq(&link->queue_lock);
	if (link->state == AMRDMA_LINK_RUNNING)
		queue_delayed_work(amrdma_wq, &link->keepalive_work, keepalive_period());
	spin_unlock_irq(&link->queue_lock);
}

static void teardown_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, teardown_work);
	struct rb_node *node;

	cancel_work_sync(&link->poll_work);
	cancel_delayed_work_sync(&link->lazy_work);
	cancel_delayed_work_sync(&link->keepalive_work);

	/* Whoever takes the lock after this sees a dead link, and leaves the QP alone. */
	mutex_lock(&link->lock);
	while ((node = rb_first(&link->clients))) {
		amrdma_link_detach(link, rb_entry(node, struct amrdma_client, node), -ENOLINK);
		cond_resched();
	}
	amrdma_frames_drop_refusals(link);
	mutex_unlock(&link->lock);

	if (link->conn)
		amrdma_conn_free(link->conn);
	mutex_lock(&link->lock);
	amrdma_pieces_fail(link);
	mutex_unlock(&link->lock);
	amrdma_node_remove(link);
	amrdma_link_put(link);
}

/* Fails every flow. A caller that holds no reference must not touch @link again. */
void amrdma_link_kill(struct amrdma_link *link)
{
	bool first;

	spin_lock_irq(&link->queue_lock);
	first = link->state != AMRDMA_LINK_DEAD;
	WRITE_ONCE(link->state, AMRDMA_LINK_DEAD);
	spin_unlock_irq(&link->queue_lock);
	if (first)
		queue_work(amrdma_teardown_wq, &link->teardown_work);
}

static void link_free(struct kref *ref)
{
	struct amrdma_link *link = container_of(ref, struct amrdma_link, ref);

	mutex_destroy(&link->lock);
	kvfree(link->local_frame);
	kfree(link);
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
	mutex_init(&link->lock);
	spin_lock_init(&link->queue_lock);
	INIT_LIST_HEAD(&link->refusals);
	INIT_LIST_HEAD(&link->pieces.starved);
	INIT_LIST_HEAD(&link->ready);
	INIT_LIST_HEAD(&link->lazy);
	INIT_LIST_HEAD(&link->parked);
	INIT_WORK(&link->poll_work, poll_work);
	INIT_DELAYED_WORK(&link->lazy_work, lazy_work);
	INIT_DELAYED_WORK(&link->keepalive_work, keepalive_work);
	INIT_WORK(&link->teardown_work, teardown_work);
	return link;
}

/* Makes a link for @request, which it owns on success, or with NULL, one to dial. */
struct amrdma_link *amrdma_link_alloc(struct rdma_cm_id *request)
{
	struct amrdma_link *link = link_alloc();
	struct amrdma_conn *conn;

	if (!link)
		return ERR_PTR(-ENOMEM);
	conn = amrdma_conn_alloc(request, notify, link);
	if (IS_ERR(conn)) {
		amrdma_link_put(link);
		return ERR_CAST(conn);
	}
	link->conn = conn;
	amrdma_node_add(link);
	return link;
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

/* From here on the link may die at any time, so the caller must hold a reference. */
void amrdma_link_start(struct amrdma_link *link, bool dialled)
{
	mutex_lock(&link->lock);
	/* The side that dialled speaks first, as iWARP demands. */
	link->may_send = dialled;
	link->frame_due = dialled;

	spin_lock_irq(&link->queue_lock);
	WRITE_ONCE(link->state, AMRDMA_LINK_RUNNING);
	queue_work(amrdma_wq, &link->poll_work);
	queue_delayed_work(amrdma_wq, &link->keepalive_work, keepalive_period());
	spin_unlock_irq(&link->queue_lock);
	mutex_unlock(&link->lock);
}

/* Whether killing the link now would cut a flow or a frame short. */
bool amrdma_link_busy(struct amrdma_link *link)
{
	bool busy = false;

	mutex_lock(&link->lock);
	if (READ_ONCE(link->state) == AMRDMA_LINK_RUNNING)
		busy = !RB_EMPTY_ROOT(&link->clients) ||
		       (link->conn && link->conn->qp.sends_posted != link->conn->qp.sends_done);
	mutex_unlock(&link->lock);
	return busy;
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
	client->id = id;
	INIT_LIST_HEAD(&client->queue);
	INIT_LIST_HEAD(&client->starved);
	rb_add(&client->node, &link->clients, id_less);
	kref_get(&link->ref);
	/* Pairs with client_link(), whose callers do not hold link->lock. */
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
	if (!amrdma_link_dead(link)) {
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

void amrdma_link_detach(struct amrdma_link *link, struct amrdma_client *client, int error)
{
	lockdep_assert_held(&link->lock);
	rb_erase(&client->node, &link->clients);
	list_del(&client->starved);
	spin_lock_irq(&link->queue_lock);
	list_del_init(&client->queue);
	WRITE_ONCE(client->urgency, AMRDMA_DETACHED);
	spin_unlock_irq(&link->queue_lock);
	amrdma_client_detached(client, error);
}

static struct amrdma_link *client_link(struct amrdma_client *client)
{
	/* Pairs with amrdma_client_adopt(), which schedules whatever came before it. */
	return smp_load_acquire(&client->link);
}

/* Has the link call amrdma_client_fill(). Outside the link's own calls, kick it too. */
void amrdma_client_schedule(struct amrdma_client *client, enum amrdma_urgency urgency)
{
	struct amrdma_link *link = client_link(client);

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

/* Sends in the caller's context if the link is free, and never waits for it. */
void amrdma_client_kick(struct amrdma_client *client)
{
	struct amrdma_link *link = client_link(client);

	/* A client that is not ready has been served, or is being served now. */
	if (!link || READ_ONCE(client->urgency) != AMRDMA_READY)
		return;
	if (mutex_trylock(&link->lock)) {
		amrdma_frames_send(link, KICK_BUDGET);
		mutex_unlock(&link->lock);
	} else {
		amrdma_link_poll_soon(link);
	}
}

/* Leaves the sending to the link's work. */
void amrdma_client_kick_later(struct amrdma_client *client)
{
	struct amrdma_link *link = client_link(client);

	if (link)
		amrdma_link_poll_soon(link);
}

void amrdma_client_destroy(struct amrdma_client *client)
{
	if (client->link)
		amrdma_link_put(client->link);
}
