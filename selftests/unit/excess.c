// SPDX-License-Identifier: GPL-2.0
/* An elastic endpoint's requests beyond the limit, to a peer that proves to be of release 0.1. */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

#define EXCESS	5

static struct amrdma_completion *replies, *trigger;
static struct amrdma_endpoint *ep;
static struct amrdma_peer *peer;
static int refusal;

static void request_many(struct amrdma_completion *completion, int error, void *count)
{
	for (int i = 0; i < *(int *)count && !refusal; i++)
		refusal = amrdma_request(peer, 0, NULL, 0, NULL, 0, replies);
}

static void request_in_a_callback(int count)
{
	amrdma_completion_notify(trigger, ep, request_many, &count);
	amrdma_poll(ep, 0, 0);
}

/* Takes slots for as long as any comes. Returns how many requests have been packed in all. */
static uint64_t accept_all(void)
{
	struct plain_slot slot;

	amrdma_poll(ep, 0, AMRDMA_FLUSH);
	while (plain_take_slot(&slot)) {
		plain_return_slot(&slot, 0, 0);
		amrdma_poll(ep, 0, AMRDMA_FLUSH);
	}
	return peer->batch.calls;
}

TEST(they_wait_for_replies_and_later_ones_are_refused)
{
	const struct status old = {};

	ep = plain_open(PLAIN_OPTIONS());
	ep->options.flags |= AMRDMA_ELASTIC;
	peer = plain_connect(ep);
	ASSERT_EQ(0, amrdma_completion_create(&replies) || amrdma_completion_create(&trigger));
	request_in_a_callback(REQUESTS_MAX + EXCESS);
	ASSERT_EQ(0, refusal);
	ASSERT_EQ(REQUESTS_MAX, accept_all());

	plain_put_record(0, record_type(KIND_CONTROL, CONTROL_STATUS), &old, sizeof(old));
	ASSERT_EQ(REQUESTS_MAX, accept_all());
	request_in_a_callback(1);
	ASSERT_EQ(-ENOBUFS, refusal);

	for (int i = 0; i < REQUESTS_MAX; i++) {
		plain_put_record(0, record_type(KIND_CONTROL, CONTROL_REPLY), "", 0);
		amrdma_poll(ep, 0, 0);
	}
	ASSERT_EQ(REQUESTS_MAX + EXCESS, accept_all());
	ASSERT_EQ(0, amrdma_peer_error(peer));
}

TEST_HARNESS_MAIN
