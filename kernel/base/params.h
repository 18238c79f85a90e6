/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_PARAMS_H
#define AMRDMA_PARAMS_H

#include <linux/jiffies.h>

extern bool amrdma_local_bypass;
extern bool amrdma_caller_work;
extern unsigned short amrdma_cm_port;
extern unsigned int amrdma_timeout_ms;
extern unsigned int amrdma_linger_ms;
extern unsigned int amrdma_idle_ms;
extern unsigned int amrdma_lanes;
extern unsigned int amrdma_shared_rings;
extern unsigned int amrdma_max_links;
extern unsigned int amrdma_max_half_open;

static inline unsigned long amrdma_timeout(void)
{
	return msecs_to_jiffies(READ_ONCE(amrdma_timeout_ms));
}

#endif
