// SPDX-License-Identifier: GPL-2.0
/* What leaves, and in which order, while the peer has asked for no more calls. */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

enum { ECHO, PUT_AND_ECHO };

FIXTURE(hold) {
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
};

static void echo(struct amrdma_call *call, const void *data, size_t size, void *puts)
{
	if (puts)
		amrdma_put(amrdma_caller(call), &(struct amrdma_locator) { 1, 0, 8 }, 0, "x", 1,
			   NULL);
	amrdma_reply(call, data, size);
}

static void hold_put(uint64_t on)
{
	plain_put_record(0, record_type(KIND_CONTROL, CONTROL_HOLD), &(__le64){ htole64(on) }, 8);
}

/* Makes a pass, and returns a letter for each run that has left: Operation, Call or Reply. */
static const char *runs_sent(struct amrdma_endpoint *ep)
{
	static char letters[16];
	struct plain_slot slot;
	size_t count = 0;

	amrdma_poll(ep, 0, AMRDMA_FLUSH);
	while (plain_take_slot(&slot)) {
		for (uint64_t header, at = 0; at < slot.size; at = AMRDMA_RUN_END(header)) {
			header = le64toh(*(const __le64 *)(slot.runs + at));
			letters[count++] = "OCCR"[tag_kind(AMRDMA_RUN_TAG(header))];
		}
	}
	letters[count] = 0;
	return letters;
}

FIXTURE_SETUP(hold)
{
	struct item call = { .type = record_type(KIND_CALL, 0) };

	self->ep = plain_open(PLAIN_OPTIONS());
	self->peer = plain_connect(self->ep);
	ASSERT_EQ(0, amrdma_register(self->ep, ECHO, echo, NULL));
	ASSERT_EQ(0, amrdma_register(self->ep, PUT_AND_ECHO, echo, self));
	hold_put(1);
	ASSERT_STREQ("", runs_sent(self->ep));
	ASSERT_EQ(0, amr_send_nowait(self->peer, &call, CALL_QUEUES));
	ASSERT_STREQ("", runs_sent(self->ep));
}

FIXTURE_TEARDOWN(hold)
{
	EXPECT_EQ(0, amrdma_peer_error(self->peer));
}

TEST_F(hold, a_reply_passes_and_the_call_follows_its_end)
{
	plain_put_record(0, record_type(KIND_REQUEST, ECHO), "", 0);
	ASSERT_STREQ("R", runs_sent(self->ep));
	hold_put(0);
	ASSERT_STREQ("C", runs_sent(self->ep));
}

TEST_F(hold, a_reply_never_passes_its_handlers_put)
{
	plain_put_record(0, record_type(KIND_REQUEST, PUT_AND_ECHO), "", 0);
	ASSERT_STREQ("COR", runs_sent(self->ep));
}

TEST_HARNESS_MAIN
