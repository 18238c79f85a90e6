// SPDX-License-Identifier: GPL-2.0
/*
 * A short wait for the endpoint to become readable. It polls a lane meanwhile, so that no
 * worker has to be woken. It holds no lock between polls, and lets other tasks run.
 */
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>

#include "dev/spin.h"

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

/* @client may be NULL. */
void amrdma_spin(struct amrdma_rings *rings, struct amrdma_lane_client *client, u32 spin_us)
{
	ktime_t now = ktime_get(), end = ktime_add_us(now, spin_us);

	do {
		if (client)
			amrdma_client_poll(client, now);
		if (amrdma_rings_readable(rings))
			return;
		cpu_relax();
		if (!cpu_give_way())
			break;
		now = ktime_get();
	} while (ktime_before(now, end) && !signal_pending(current));
	if (client)
		amrdma_client_stop_polling(client);
}
