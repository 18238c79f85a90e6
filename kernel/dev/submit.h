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
	struct mutex *lock;		/* the endpoint's: guards the rest */
	u32 head;
	u32 bad;
	struct list_head open_slots;	/* flows that may have one */
	struct list_head kicks;		/* flows with something new for their lane */
	enum amrdma_timer_state state;
	bool active;			/* something was submitted since the last tick */
	ktime_t deadline;
	struct hrtimer timer;
	struct work_struct tick_work;
	struct delayed_work expiry_work;
	bool stopped;
};

void amrdma_submit_init(struct amrdma_submit *submit, struct amrdma_port *port,
			struct mutex *lock, u32 deadline_us);
void amrdma_submit_doorbell(struct amrdma_submit *submit, bool open_slots);
void amrdma_submit_forget(struct amrdma_flow *flow);
void amrdma_submit_stop(struct amrdma_submit *submit);
void amrdma_submit_destroy(struct amrdma_submit *submit);

#endif
