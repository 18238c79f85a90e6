// SPDX-License-Identifier: GPL-2.0
/*
 * A short wait for the endpoint to become readable. It polls the endpoint's lanes meanwhile, so
 * that no worker has to be woken. Others depend on a lane's poller, so that cannot be preempted.
 * It gives its lanes up whenever another task wants the CPU.
 */
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>

#include "dev/spin.h"

/* An endpoint with more lanes polls them in turn. The others raise interrupts meanwhile. */
#define LANES_MAX	16

/* The task that wants this CPU may be the very one that the caller waits for. */
static bool cpu_give_way(void)
{
	if (single_task_running()) {
		cond_resched();
		return true;
	}
	/* A real-time task would be picked again, so it has to go and sleep. */
	if (READ_ONCE(current->prio) < MAX_RT_PRIO)
		return false;
	schedule();
	return true;
}

static bool time_left(ktime_t end)
{
	return ktime_before(ktime_get(), end) && !signal_pending(current);
}

/* Polls for as long as it may keep the CPU. Returns whether the endpoint is readable. */
static bool lanes_poll(struct amrdma_port *port, ktime_t end)
{
	struct amrdma_flow *flows[LANES_MAX];
	unsigned int count = 0, i;
	unsigned long taken = 0;
	bool readable;

	/* There spinlocks sleep, so a poller could not keep its CPU. */
	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		count = amrdma_sources_get(port, flows, LANES_MAX);
	preempt_disable();
	do {
		for (i = 0; i < count; i++) {
			if (!(taken & BIT(i)) && !amrdma_client_poll_begin(&flows[i]->client))
				continue;
			taken |= BIT(i);
			amrdma_client_poll(&flows[i]->client);
		}
		readable = amrdma_rings_readable(&port->rings);
		cpu_relax();
	} while (!readable && count < LANES_MAX && !need_resched() && single_task_running() &&
		 time_left(end));
	for_each_set_bit(i, &taken, count)
		amrdma_client_poll_end(&flows[i]->client);
	preempt_enable();

	for (i = 0; i < count; i++)
		amrdma_flow_put(flows[i]);
	return readable;
}

void amrdma_spin(struct amrdma_port *port, u32 spin_us)
{
	ktime_t end = ktime_add_us(ktime_get(), spin_us);

	while (!lanes_poll(port, end) && cpu_give_way() && time_left(end))
		;
}
