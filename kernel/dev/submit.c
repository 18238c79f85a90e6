// SPDX-License-Identifier: GPL-2.0
/*
 * Taking what a process has committed: at its doorbell, or at the deadline.
 *
 * The process stores a commit word and then loads need_wakeup, with no barrier between the two,
 * which spares it a fence for each call. So it can miss the flag just as the timer misses the
 * word. The timer therefore sets the flag and reads the words once more a tick later, by when
 * that store has long been visible. selftests/faults/commit.pml models this.
 */
#include "base/compat.h"
#include "base/workqueue.h"
#include "dev/submit.h"

static void bad_count(struct amrdma_submit *submit)
{
	WRITE_ONCE(submit->port->rings.control->bad_submissions, ++submit->bad);
}

static void kick_queue(struct amrdma_submit *submit, struct amrdma_flow *flow)
{
	if (list_empty(&flow->submit.kick_node))
		list_add_tail(&flow->submit.kick_node, &submit->kicks);
}

/* Kicks come last, so that one frame can carry the batches of many flows. */
static void kicks_run(struct amrdma_submit *submit)
{
	struct amrdma_flow *flow, *next;

	list_for_each_entry_safe(flow, next, &submit->kicks, submit.kick_node) {
		list_del_init(&flow->submit.kick_node);
		amrdma_port_note_flow(submit->port, flow->index);
		amrdma_client_kick(&flow->client);
		cond_resched();
	}
}

static bool descriptor_take(struct amrdma_submit *submit, const struct amrdma_desc *desc)
{
	struct amrdma_flow *flow = xa_load(&submit->port->flows, desc->flow);
	struct amrdma_slot *slot = NULL;

	if (!flow || desc->flags & ~AMRDMA_DESC_ACK_NOW)
		return false;
	switch (desc->op) {
	case AMRDMA_DESC_OPEN:
		slot = amrdma_rings_take_slot(&submit->port->rings, desc->slot);
		if (!slot)
			return false;
		list_move_tail(&flow->submit.open_slot_node, &submit->open_slots);
		break;
	case AMRDMA_DESC_SEAL:
		list_del_init(&flow->submit.open_slot_node);
		break;
	default:
		return false;
	}
	kick_queue(submit, flow);
	return amrdma_flow_submit(flow, slot, desc->flags & AMRDMA_DESC_ACK_NOW);
}

static void descriptors_take(struct amrdma_submit *submit)
{
	struct amrdma_rings *rings = &submit->port->rings;
	/* Pairs with the process's release of send_tail. */
	u32 count = smp_load_acquire(&rings->control->send_tail) - submit->head;
	u32 events = READ_ONCE(rings->event_tail);

	lockdep_assert_held(submit->lock);
	/* A tail that makes no sense is ignored, which also bounds the work of one call. */
	if (count > rings->desc_count) {
		bad_count(submit);
		return;
	}
	for (; count; count--) {
		const struct amrdma_desc *shared;
		struct amrdma_desc desc;

		/* Copied first, since the process may change it after any check. */
		shared = &rings->descs[submit->head++ & (rings->desc_count - 1)];
		desc.flow = READ_ONCE(shared->flow);
		desc.slot = READ_ONCE(shared->slot);
		desc.op = READ_ONCE(shared->op);
		desc.flags = READ_ONCE(shared->flags);
		if (!descriptor_take(submit, &desc))
			bad_count(submit);
		submit->active = true;
		cond_resched();
	}
	/* The slots of a flow that has ended come straight back. */
	if (READ_ONCE(rings->event_tail) != events)
		amrdma_rings_wake(rings);
}

static void open_slots_take(struct amrdma_submit *submit)
{
	struct amrdma_flow *flow, *next;
	bool grew, open;

	list_for_each_entry_safe(flow, next, &submit->open_slots, submit.open_slot_node) {
		if (!amrdma_flow_refresh(flow, &grew, &open))
			bad_count(submit);
		if (grew) {
			kick_queue(submit, flow);
			submit->active = true;
		}
		if (!open)
			list_del_init(&flow->submit.open_slot_node);
		cond_resched();
	}
}

static void flows_resume(struct amrdma_submit *submit)
{
	struct amrdma_waiter *waiter;

	/* Only flows with an index wait, and the endpoint's lock keeps those alive. */
	while ((waiter = amrdma_recvring_grant(&submit->port->rings.recv))) {
		struct amrdma_flow *flow = container_of(waiter, struct amrdma_flow, inbox.waiter);

		amrdma_inbox_resume(flow);
		kick_queue(submit, flow);
	}
	if (READ_ONCE(submit->port->rings.recv.reserved))
		queue_delayed_work(amrdma_wq, &submit->expiry_work, AMRDMA_GRANT_JIFFIES);
}

/* Takes back the room that was granted to senders who have not used it. */
static void expiry_work(struct work_struct *work)
{
	struct amrdma_submit *submit = container_of(work, struct amrdma_submit, expiry_work.work);

	mutex_lock(submit->lock);
	if (!submit->stopped) {
		amrdma_recvring_expire(&submit->port->rings.recv);
		flows_resume(submit);
		kicks_run(submit);
	}
	mutex_unlock(submit->lock);
}

static void timer_set_state(struct amrdma_submit *submit, enum amrdma_timer_state state)
{
	if (submit->state == state)
		return;
	submit->state = state;
	WRITE_ONCE(submit->port->rings.control->need_wakeup, state != AMRDMA_TIMER_RUNNING);
}

void amrdma_submit_doorbell(struct amrdma_submit *submit, bool open_slots)
{
	descriptors_take(submit);
	if (open_slots)
		open_slots_take(submit);
	flows_resume(submit);
	kicks_run(submit);

	/* A process that seals all that it sends has no use for the timer. */
	if (list_empty(&submit->open_slots))
		return;
	if (submit->state == AMRDMA_TIMER_STOPPED)
		hrtimer_start(&submit->timer, submit->deadline, HRTIMER_MODE_REL);
	timer_set_state(submit, AMRDMA_TIMER_RUNNING);
}

static void deadline_tick(struct amrdma_submit *submit)
{
	ktime_t start = ktime_get(), cost;

	descriptors_take(submit);
	open_slots_take(submit);
	cost = ktime_sub(ktime_get(), start);
	kicks_run(submit);

	if (submit->state == AMRDMA_TIMER_LAST_TICK) {
		timer_set_state(submit, AMRDMA_TIMER_STOPPED);
		return;
	}
	if (!submit->active) {
		timer_set_state(submit, AMRDMA_TIMER_LAST_TICK);
		/* The tick is counted from when the process can see the flag. */
		smp_mb();
	}
	submit->active = false;
	/* Nobody pays for this work, so a vast number of open slots stretches the deadline. */
	hrtimer_start(&submit->timer, max(submit->deadline, 4 * cost), HRTIMER_MODE_REL);
}

static void tick_work(struct work_struct *work)
{
	struct amrdma_submit *submit = container_of(work, struct amrdma_submit, tick_work);

	mutex_lock(submit->lock);
	if (submit->state != AMRDMA_TIMER_STOPPED)
		deadline_tick(submit);
	mutex_unlock(submit->lock);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	struct amrdma_submit *submit = container_of(timer, struct amrdma_submit, timer);

	queue_work(amrdma_wq, &submit->tick_work);
	return HRTIMER_NORESTART;
}

void amrdma_submit_init(struct amrdma_submit *submit, struct amrdma_port *port,
			struct mutex *lock, u32 deadline_us)
{
	submit->port = port;
	submit->lock = lock;
	submit->deadline = ns_to_ktime((u64)deadline_us * NSEC_PER_USEC);
	INIT_LIST_HEAD(&submit->open_slots);
	INIT_LIST_HEAD(&submit->kicks);
	INIT_WORK(&submit->tick_work, tick_work);
	INIT_DELAYED_WORK(&submit->expiry_work, expiry_work);
	hrtimer_setup(&submit->timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

/* Drops a flow's index, and with it the endpoint's hold on the flow. Its kick has run. */
void amrdma_submit_forget(struct amrdma_flow *flow)
{
	list_del(&flow->submit.open_slot_node);
	amrdma_flow_forget(flow);
}

/* Takes the last descriptors. Disconnecting the flows then seals their open slots. */
void amrdma_submit_stop(struct amrdma_submit *submit)
{
	descriptors_take(submit);
	kicks_run(submit);
	timer_set_state(submit, AMRDMA_TIMER_STOPPED);
	submit->stopped = true;
}

/* Call without the lock, after amrdma_submit_stop(). */
void amrdma_submit_destroy(struct amrdma_submit *submit)
{
	hrtimer_cancel(&submit->timer);
	cancel_work_sync(&submit->tick_work);
	cancel_delayed_work_sync(&submit->expiry_work);
}
