// SPDX-License-Identifier: GPL-2.0
/* Uses an endpoint rightly, and then from two threads at once. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "../lib/node.h"
#include "../lib/party.h"

static void *wait_for_ever(void *ep)
{
	while (amrdma_wait(ep, -1) >= 0)
		;
	return NULL;
}

int main(void)
{
	struct amrdma_peer *peer;
	pthread_t thread;
	struct party me;

	party_open(&me, OPTIONS(.deadline_us = NEVER_US));
	peer = party_connect(&me, HERE, amrdma_port(me.ep));
	send_numbered(peer, 1000, 8);
	CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
	/* An endpoint may pass from one thread to another. */
	CHECK_OK(amrdma_service_start(me.ep));
	CHECK_OK(amrdma_service_stop(me.ep));
	send_numbered(peer, 1, 8);
	fputs("so far so good\n", stderr);

	CHECK(!pthread_create(&thread, NULL, wait_for_ever, me.ep));
	for (int i = 0; i < 100; i++, usleep(100000))
		send_numbered(peer, 1, 8);
	_exit(0);
}
