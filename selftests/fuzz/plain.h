/* SPDX-License-Identifier: GPL-2.0 */
/* An endpoint's mapping in plain memory. Nothing that the library sends goes anywhere. */
#ifndef FUZZ_PLAIN_H
#define FUZZ_PLAIN_H

#include <linux/amrdma.h>
#include <stdbool.h>
#include <stddef.h>

/* The one region that a push may name. */
#define PLAIN_REGION		1
#define PLAIN_REGION_SIZE	4096

void plain_post(struct amrdma_event event);
void plain_put_entry(__u32 flow, const void *runs, __u32 size);
bool plain_consumed(void);
void plain_end_transfers(int error);

#endif
