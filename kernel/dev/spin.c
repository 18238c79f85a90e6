// SPDX-License-Identifier: GPL-2.0
/* A short wait for news, which polls the link so that no work item has to be woken. */
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>

#include "dev/spin.h"

/* The task that wants this CPU may be the very one that would bring the news. */
static bool give_way(void)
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

/* @client may be NULL. */
void amrdma_spin(struct amrdma_rings *rings, struct amrdma_client *client, u32 spin_us)
{
	ktime_t now = ktime_get(), end = ktime_add_us(now, spin_us);

	do {
		if (client)
			amrdma_client_poll(client, now);
		if (amrdma_rings_readable(rings))
			return;
		cpu_relax();
		if (!give_way())
			break;
		now = ktime_get();
	} while (ktime_before(now, end) && !signal_pending(current));
	if (client)
		amrdma_client_stop_polling(client);
}
