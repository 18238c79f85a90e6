// SPDX-License-Identifier: GPL-2.0
/*
 * What a sender is told when its flow ends: which calls did not run, which may have, and the
 * error that each request gets. Each call is reported once, to one place.
 */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

FIXTURE(losses) {
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	struct amrdma_error error;
	int reports;
	int results[3];
};

static void error_note(const struct amrdma_error *error, void *arg)
{
	FIXTURE_DATA(losses) * self = arg;

	self->error = *error;
	self->reports++;
}

FIXTURE_SETUP(losses)
{
	self->ep = plain_open(PLAIN_OPTIONS(.on_error = error_note, .arg = self));
}

FIXTURE_TEARDOWN(losses)
{
}

static void result_note(int error, const void *data, size_t size, void *result)
{
	*(int *)result = error;
}

/*
 * Sends three slots, of 2, 3 and 4 calls. The target's node accepts the first, the second leaves
 * but is not acknowledged, and the third never leaves. With @requests, each slot ends with one.
 */
static void flow_lose_slots(struct __test_metadata *_metadata, FIXTURE_DATA(losses) * self,
			    int error, bool requests)
{
	struct plain_slot slots[3];

	self->peer = plain_connect(self->ep);
	for (int i = 0; i < 3; i++) {
		const struct amrdma_call_options request = {
			sizeof(request), .on_result = result_note, .arg = &self->results[i],
		};

		for (int call = 0; call <= i; call++)
			ASSERT_EQ(0, amrdma_call(self->peer, 1, NULL, 0));
		ASSERT_EQ(0, amrdma_call_with(self->peer, 1, NULL, 0, requests ? &request : NULL));
		ASSERT_EQ(0, amrdma_flush(self->peer));
		ASSERT_TRUE(plain_take_slot(&slots[i]));
	}
	plain_return_slot(&slots[0], 0, 0);
	plain_return_slot(&slots[1], error, 0);
	plain_return_slot(&slots[2], error, AMRDMA_EVENT_UNSENT);
}

static void flow_end(FIXTURE_DATA(losses) * self, int error, uint64_t note)
{
	plain_end_flow(0, error, note);
	amrdma_poll(self->ep, 0, 0);
}

static void status_put(uint64_t consumed, uint64_t refused)
{
	const struct status status = {
		htole64(consumed), htole64(refused), htole32(1), htole32(REFUSED_NO_HANDLER),
	};

	plain_put_record(0, record_type(KIND_CONTROL, CONTROL_STATUS), &status, sizeof(status));
}

#define EXPECT_REPORT(cause, may_have_run, did_not_run) \
	do { \
		EXPECT_EQ(1, self->reports); \
		EXPECT_EQ(cause, self->error.error); \
		EXPECT_EQ(may_have_run, self->error.unknown); \
		EXPECT_EQ(did_not_run, self->error.not_run); \
	} while (0)

/* Even accepted calls may have been waiting in the target's ring. */
TEST_F(losses, a_death_leaves_all_that_was_sent_unknown)
{
	flow_lose_slots(_metadata, self, ECONNRESET, false);
	flow_end(self, ECONNRESET, 0);
	EXPECT_REPORT(-ECONNRESET, 5, 4);
}

TEST_F(losses, a_last_status_still_confirms_calls)
{
	flow_lose_slots(_metadata, self, ECONNRESET, false);
	status_put(3, 0);
	flow_end(self, ECONNRESET, 0);
	EXPECT_REPORT(-ECONNRESET, 2, 4);
}

TEST_F(losses, a_reply_confirms_the_calls_before_its_request)
{
	flow_lose_slots(_metadata, self, ECONNRESET, true);
	self->results[0] = 1;
	plain_put_record(0, record_type(KIND_CONTROL, CONTROL_REPLY), "", 0);
	flow_end(self, ECONNRESET, 0);
	EXPECT_EQ(0, self->results[0]);
	EXPECT_REPORT(-ECONNRESET, 2, 3);
}

TEST_F(losses, an_orderly_close_leaves_nothing_unknown)
{
	flow_lose_slots(_metadata, self, EPIPE, false);
	flow_end(self, EPIPE, 3);
	EXPECT_REPORT(-EPIPE, 0, 6);
}

TEST_F(losses, a_note_of_more_calls_than_were_made_is_ignored)
{
	flow_lose_slots(_metadata, self, EPIPE, false);
	flow_end(self, EPIPE, 10);
	EXPECT_REPORT(-EPIPE, 5, 4);
}

TEST_F(losses, a_close_after_every_call_is_no_error)
{
	flow_lose_slots(_metadata, self, 0, false);
	flow_end(self, EPIPE, 9);
	EXPECT_EQ(0, self->reports);
	EXPECT_EQ(-EPIPE, amrdma_peer_error(self->peer));
}

TEST_F(losses, requests_tell_not_run_from_unknown_and_are_not_counted_twice)
{
	flow_lose_slots(_metadata, self, ECONNRESET, true);
	flow_end(self, ECONNRESET, 0);
	EXPECT_EQ(-ECONNRESET, self->results[0]);
	EXPECT_EQ(-ECONNRESET, self->results[1]);
	EXPECT_EQ(-ECOMM, self->results[2]);
	EXPECT_REPORT(-ECONNRESET, 3, 3);
}

TEST_F(losses, a_close_tells_requests_that_ran_from_those_that_did_not)
{
	flow_lose_slots(_metadata, self, EPIPE, true);
	flow_end(self, EPIPE, 3);
	EXPECT_EQ(-ECONNABORTED, self->results[0]);
	EXPECT_EQ(-EPIPE, self->results[1]);
	EXPECT_EQ(-EPIPE, self->results[2]);
	EXPECT_REPORT(-EPIPE, 0, 4);
}

TEST_F(losses, a_disconnect_cancels_requests_and_reports_no_accepted_call)
{
	flow_lose_slots(_metadata, self, 0, true);
	ASSERT_EQ(0, amrdma_disconnect(self->peer));
	flow_end(self, 0, 0);
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(-ECANCELED, self->results[i]);
	EXPECT_EQ(0, self->reports);
}

TEST_F(losses, a_flow_that_never_opened_gives_its_requests_the_cause)
{
	const struct amrdma_call_options request = {
		sizeof(request), AMRDMA_UNBATCHED, .on_result = result_note, .arg = self->results,
	};
	struct plain_slot slot;

	ASSERT_EQ(0, amrdma_call_with(plain_dial(self->ep), 1, NULL, 0, &request));
	ASSERT_TRUE(plain_take_slot(&slot));
	plain_return_slot(&slot, ECONNREFUSED, AMRDMA_EVENT_UNSENT);
	flow_end(self, ECONNREFUSED, 0);
	EXPECT_EQ(-ECONNREFUSED, self->results[0]);
	EXPECT_REPORT(-ECONNREFUSED, 0, 0);
}

TEST_F(losses, a_status_reports_only_its_new_refusals)
{
	flow_lose_slots(_metadata, self, 0, false);
	status_put(4, 3);
	amrdma_poll(self->ep, 0, 0);
	EXPECT_REPORT(-ENOSYS, 0, 3);
	self->reports = 0;
	status_put(9, 5);
	amrdma_poll(self->ep, 0, 0);
	EXPECT_REPORT(-ENOSYS, 0, 2);
}

TEST_F(losses, a_status_of_more_calls_than_were_made_ends_the_flow)
{
	flow_lose_slots(_metadata, self, 0, false);
	status_put(10, 0);
	amrdma_poll(self->ep, 0, 0);
	EXPECT_EQ(-EPROTO, amrdma_peer_error(self->peer));
}

TEST_HARNESS_MAIN
