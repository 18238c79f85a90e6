/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_SUBMIT_H
#define AMRDMA_SUBMIT_H

#include <linux/hrtimer.h>

#include "flow/flow.h"

enum amrdma_timer_state {
	AMRDMA_TIMER_STOPPED,
	AMRDMA_TIMER_RUNNING,
	AMRDMA_TIMER_LAST_TICK,	/* need_wakeup is set, and one more tick will come */
};

struct amrdma_submit {
	struct amrdma_port *port;
	ktime_t deadline;

	spinlock_t lock;		/* the rest, and removal from the port's flows */
	u32 head;
	u32 bad;
	/* Flows that may have an open slot, by whether its commit word is due to be read. */
	struct list_head open_slots;
	struct list_head unread_slots;
	struct list_head kicks;		/* flows with something new for their lane */
	struct list_head retries;	/* flows that a kick has left to a worker */
	enum amrdma_timer_state state;
	bool active;			/* something was submitted since the last tick */
	u32 shared_ticks;		/* those that shared rings have caused since a doorbell */
	bool ticking;			/* a tick has steps left */
	u32 tick_tail;			/* where its descriptors end */
	struct hrtimer timer;
	struct hrtimer expiry_timer;
	bool stopped;
};

void amrdma_submit_init(struct amrdma_submit *submit, struct amrdma_port *port, u32 deadline_us);
void amrdma_submit_doorbell(struct amrdma_submit *submit, bool open_slots);
void amrdma_submit_forget(struct amrdma_submit *submit, struct amrdma_flow *flow);
void amrdma_submit_stop(struct amrdma_submit *submit);

#endif
