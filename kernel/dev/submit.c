// SPDX-License-Identifier: GPL-2.0
/*
 * Taking what a process has committed: at its doorbell, or at the deadline.
 *
 * The process stores a commit word and then loads need_wakeup, with no barrier between the two,
 * which spares it a fence for each call. So it can miss the flag just as the timer misses the
 * word. The timer therefore sets the flag and reads the words once more a tick later, by when
 * that store has long been visible. selftests/faults/commit.pml models this.
 *
 * The timer sends from its softirq, because a real-time task can starve any worker. The process
 * decides how much there is to take, so every job here has a budget, and returns true if that ran
 * out. A doorbell then lets other tasks run, and a tick goes on in a later expiry.
 */
#include "base/compat.h"
#include "dev/submit.h"

/* A descriptor or a commit word costs one, and a kick that sends costs more. */
#define BUDGET		64
#define KICK_COST	16
/* What an expiry costs before it gets here. */
#define EXPIRY_NS	(2 * NSEC_PER_USEC)
/* Reading an endpoint's rings may take a quarter of one CPU. */
#define ENDPOINT_PAUSE	3
/* A user's ticks may take an eighth of all CPUs, after a burst that forgives a stalled CPU. */
#define USER_SHARE	8
#define USER_BURST_NS	(25 * NSEC_PER_MSEC)
/* A receiver can make a shared ring seem to grow, so only the sender's doorbell buys more ticks. */
#define SHARED_TICKS_MAX 1024

static void bad_count(struct amrdma_submit *submit)
{
	WRITE_ONCE(submit->port->rings.control->bad_submissions, ++submit->bad);
}

static void kick_queue(struct amrdma_submit *submit, struct amrdma_flow *flow)
{
	list_move_tail(&flow->submit.kick_node, &submit->kicks);
}

/* Kicks come last, so that one frame can carry the batches of many flows. */
static bool kicks_run(struct amrdma_submit *submit, bool (*kick)(struct amrdma_lane_client *))
{
	struct amrdma_flow *flow;
	int budget = BUDGET;

	while (budget > 0 && !list_empty(&submit->kicks)) {
		flow = list_first_entry(&submit->kicks, struct amrdma_flow, submit.kick_node);
		list_del_init(&flow->submit.kick_node);
		budget -= kick(&flow->client) ? KICK_COST : 1;
		if (amrdma_client_ready(&flow->client))
			list_add_tail(&flow->submit.kick_node, &submit->retries);
	}
	return !list_empty(&submit->kicks);
}

/* A flow that opens a slot goes on the list @opened. */
static bool descriptor_take(struct amrdma_submit *submit, const struct amrdma_desc *desc,
			    struct list_head *opened)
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
		list_move_tail(&flow->submit.open_slot_node, opened);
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

/* Returns where the descriptors end. A tail that makes no sense is ignored. */
static u32 descriptors_tail(struct amrdma_submit *submit)
{
	struct amrdma_rings *rings = &submit->port->rings;
	/* Pairs with the process's release of send_tail. */
	u32 tail = smp_load_acquire(&rings->control->send_tail);

	lockdep_assert_held(&submit->lock);
	if (tail - submit->head <= rings->desc_count)
		return tail;
	bad_count(submit);
	return submit->head;
}

/* Between two steps of a tick, a doorbell may pass the tick's tail, and the other way round. */
static bool descriptors_left(const struct amrdma_submit *submit, u32 tail)
{
	return tail - submit->head - 1 < submit->port->rings.desc_count;
}

static bool descriptors_take(struct amrdma_submit *submit, u32 tail, struct list_head *opened)
{
	struct amrdma_rings *rings = &submit->port->rings;
	u32 events = READ_ONCE(rings->event_tail);
	int budget;

	for (budget = BUDGET; budget && descriptors_left(submit, tail); budget--) {
		const struct amrdma_desc *shared;
		struct amrdma_desc desc;

		/* Copied first, since the process may change it after any check. */
		shared = &rings->descs[submit->head++ & (rings->desc_count - 1)];
		desc.flow = READ_ONCE(shared->flow);
		desc.slot = READ_ONCE(shared->slot);
		desc.op = READ_ONCE(shared->op);
		desc.flags = READ_ONCE(shared->flags);
		if (!descriptor_take(submit, &desc, opened))
			bad_count(submit);
		submit->active = true;
	}
	/* The slots of a flow that has ended come straight back. */
	if (READ_ONCE(rings->event_tail) != events)
		amrdma_rings_wake(rings);
	return descriptors_left(submit, tail);
}

static bool slots_read(struct amrdma_submit *submit)
{
	struct amrdma_flow *flow;
	bool grew, open;
	int budget;

	for (budget = BUDGET; budget && !list_empty(&submit->unread_slots); budget--) {
		flow = list_first_entry(&submit->unread_slots, struct amrdma_flow,
					submit.open_slot_node);
		list_del_init(&flow->submit.open_slot_node);
		if (!amrdma_flow_refresh(flow, &grew, &open))
			bad_count(submit);
		if (grew) {
			kick_queue(submit, flow);
			submit->active = true;
		}
		if (open)
			list_add_tail(&flow->submit.open_slot_node, &submit->open_slots);
	}
	return !list_empty(&submit->unread_slots);
}

static bool flows_resume(struct amrdma_submit *submit)
{
	struct amrdma_recvring *ring = &submit->port->rings.recv;
	struct amrdma_waiter *waiter;
	int budget;

	/* Only flows with an index wait, and the lock keeps those alive. */
	for (budget = BUDGET; budget && (waiter = amrdma_recvring_grant(ring)); budget--) {
		struct amrdma_flow *flow = container_of(waiter, struct amrdma_flow, inbox.waiter);

		amrdma_inbox_resume(flow);
		kick_queue(submit, flow);
	}
	if (READ_ONCE(ring->reserved) && !hrtimer_is_queued(&submit->expiry_timer))
		hrtimer_start(&submit->expiry_timer, jiffies_to_nsecs(AMRDMA_GRANT_JIFFIES),
			      HRTIMER_MODE_REL_SOFT);
	return !budget;
}

static void timer_set_state(struct amrdma_submit *submit, enum amrdma_timer_state state)
{
	if (submit->state == state)
		return;
	submit->state = state;
	WRITE_ONCE(submit->port->rings.control->need_wakeup, state != AMRDMA_TIMER_RUNNING);
}

/* A process that seals all that it sends, on a lane that keeps up, has no use for the timer. */
static void timer_keep(struct amrdma_submit *submit)
{
	if (list_empty(&submit->open_slots) && list_empty(&submit->unread_slots) &&
	    list_empty(&submit->retries) && !amrdma_shared_sends(&submit->port->rings.shared))
		return;
	if (submit->state == AMRDMA_TIMER_STOPPED)
		hrtimer_start(&submit->timer, submit->deadline, HRTIMER_MODE_REL_SOFT);
	timer_set_state(submit, AMRDMA_TIMER_RUNNING);
}

/* Takes back the room that was granted to senders who have not used it. */
static enum hrtimer_restart grants_expired(struct hrtimer *timer)
{
	struct amrdma_submit *submit = container_of(timer, struct amrdma_submit, expiry_timer);

	amrdma_lock(&submit->lock);
	if (!submit->stopped) {
		amrdma_recvring_expire(&submit->port->rings.recv);
		/* If flows are left waiting, room is reserved, and so this runs again. */
		flows_resume(submit);
		/* Any more than were resumed are a doorbell's or a tick's, which goes on itself. */
		kicks_run(submit, amrdma_client_kick_later);
		timer_keep(submit);
	}
	amrdma_unlock(&submit->lock);
	return HRTIMER_NORESTART;
}

void amrdma_submit_doorbell(struct amrdma_submit *submit, bool open_slots)
{
	u32 tail;

	amrdma_lock(&submit->lock);
	tail = descriptors_tail(submit);
	while (descriptors_take(submit, tail, &submit->open_slots))
		amrdma_relock(&submit->lock);
	if (open_slots) {
		list_splice_tail_init(&submit->open_slots, &submit->unread_slots);
		while (slots_read(submit))
			amrdma_relock(&submit->lock);
	}
	submit->active |= amrdma_shared_send(&submit->port->rings.shared, open_slots);
	submit->shared_ticks = 0;
	while (flows_resume(submit))
		amrdma_relock(&submit->lock);
	while (kicks_run(submit, amrdma_client_kick))
		amrdma_relock(&submit->lock);
	timer_keep(submit);
	amrdma_unlock(&submit->lock);
}

/* Returns whether another tick must follow. */
static bool tick_end(struct amrdma_submit *submit)
{
	submit->ticking = false;
	if (!list_empty(&submit->retries)) {
		timer_set_state(submit, AMRDMA_TIMER_RUNNING);
		return true;
	}
	if (submit->state == AMRDMA_TIMER_LAST_TICK) {
		timer_set_state(submit, AMRDMA_TIMER_STOPPED);
		return false;
	}
	if (!submit->active) {
		timer_set_state(submit, AMRDMA_TIMER_LAST_TICK);
		/* The tick is counted from when the process can see the flag. */
		smp_mb();
	}
	submit->active = false;
	return true;
}

/*
 * No cgroup pays for a tick, so a user with too many of them gets its deadlines stretched. Returns
 * how long the user's next step must wait.
 */
static s64 tick_charge(struct amrdma_submit *submit, s64 cost)
{
	struct amrdma_debt *debt = &submit->port->rings.user->tick_debt;
	unsigned int cpus = num_online_cpus();

	return amrdma_debt_add(debt, div_s64(USER_SHARE * cost, cpus)) -
	       div_s64(USER_SHARE * USER_BURST_NS, cpus);
}

/* Returns when the timer must next expire, or 0 for never. */
static ktime_t tick_step(struct amrdma_submit *submit)
{
	ktime_t pause = tick_charge(submit, EXPIRY_NS), start;
	bool more;

	if (pause > 0)
		return pause;
	start = ktime_get();
	if (!submit->ticking) {
		submit->ticking = true;
		submit->tick_tail = descriptors_tail(submit);
		list_splice_tail_init(&submit->open_slots, &submit->unread_slots);
		list_splice_tail_init(&submit->retries, &submit->kicks);
		if (amrdma_shared_send(&submit->port->rings.shared, true) &&
		    submit->shared_ticks++ < SHARED_TICKS_MAX)
			submit->active = true;
	}
	more = descriptors_take(submit, submit->tick_tail, &submit->unread_slots) ||
	       slots_read(submit);
	pause = ENDPOINT_PAUSE * (ktime_get() - start + EXPIRY_NS);
	more |= kicks_run(submit, amrdma_client_send);
	pause = max(pause, tick_charge(submit, ktime_get() - start));

	if (more)
		return pause;
	return tick_end(submit) ? max(submit->deadline, pause) : 0;
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	struct amrdma_submit *submit = container_of(timer, struct amrdma_submit, timer);
	ktime_t next;

	amrdma_lock(&submit->lock);
	next = submit->state == AMRDMA_TIMER_STOPPED ? 0 : tick_step(submit);
	if (next)
		hrtimer_start(timer, next, HRTIMER_MODE_REL_SOFT);
	amrdma_unlock(&submit->lock);
	return HRTIMER_NORESTART;
}

void amrdma_submit_init(struct amrdma_submit *submit, struct amrdma_port *port, u32 deadline_us)
{
	submit->port = port;
	submit->deadline = ns_to_ktime((u64)deadline_us * NSEC_PER_USEC);
	spin_lock_init(&submit->lock);
	INIT_LIST_HEAD(&submit->open_slots);
	INIT_LIST_HEAD(&submit->unread_slots);
	INIT_LIST_HEAD(&submit->kicks);
	INIT_LIST_HEAD(&submit->retries);
	hrtimer_setup(&submit->timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
	hrtimer_setup(&submit->expiry_timer, grants_expired, CLOCK_MONOTONIC,
		      HRTIMER_MODE_REL_SOFT);
}

/* Drops the index of a flow that has ended, or that was disconnected and kicked for good. */
void amrdma_submit_forget(struct amrdma_submit *submit, struct amrdma_flow *flow)
{
	amrdma_lock(&submit->lock);
	list_del(&flow->submit.open_slot_node);
	list_del(&flow->submit.kick_node);
	amrdma_port_remove_flow(submit->port, flow->index);
	amrdma_unlock(&submit->lock);
	amrdma_flow_put(flow);
}

/* Sends what is committed, and stops the timers. The caller then disconnects every flow. */
void amrdma_submit_stop(struct amrdma_submit *submit)
{
	amrdma_submit_doorbell(submit, true);
	amrdma_lock(&submit->lock);
	timer_set_state(submit, AMRDMA_TIMER_STOPPED);
	submit->stopped = true;
	amrdma_unlock(&submit->lock);
	hrtimer_cancel(&submit->timer);
	hrtimer_cancel(&submit->expiry_timer);
}
