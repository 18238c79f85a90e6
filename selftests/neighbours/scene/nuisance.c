// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "../../lib/party.h"
#include "nuisance.h"

/* An open slot starts the timer. The rest of the ring is zeros, which are bad descriptors. */
void nonsense_open(struct raw *raw, uint32_t pool_size)
{
	struct amrdma_desc *descs;
	int flow;

	raw_open(raw, false);
	raw->setup.pool_size = pool_size;
	raw->setup.deadline_us = AMRDMA_DEADLINE_MIN_US;
	raw_set_up(raw);
	flow = raw_connect(raw, (int)raw->setup.out_port);
	descs = (struct amrdma_desc *)(raw->map + raw->setup.out_desc_offset);
	descs[0] = (struct amrdma_desc) { .op = AMRDMA_DESC_OPEN, .flow = flow };
	raw->control->send_tail = 1;
	CHECK_OK(raw_command(raw, AMRDMA_CMD_DOORBELL, 0));
}

uint32_t nonsense_submit(struct raw *raw)
{
	uint32_t bad = __atomic_load_n(&raw->control->bad_submissions, __ATOMIC_RELAXED);

	__atomic_store_n(&raw->control->send_tail, bad + raw->setup.out_desc_count,
			 __ATOMIC_RELEASE);
	return bad;
}

void dead_address_dial(struct amrdma_endpoint *ep, int number)
{
	struct amrdma_peer *peer;
	char address[64];

	/* On the guests' own network. */
	snprintf(address, sizeof(address), "[2001:db8::1:%x]:7000", number);
	CHECK_OK(amrdma_connect(ep, address, CONNECT_OPTIONS(.flags = AMRDMA_ASYNC), &peer));
}
