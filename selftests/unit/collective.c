// SPDX-License-Identifier: GPL-2.0
/*
 * All-reduce and quiesce at rank 0 of three. The test stands for ranks 1 and 2: it writes their
 * UPs, and reads the DOWNs that rank 0 sends.
 */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

#define RANKS	3

/* UP and DOWN, with two values, as Documentation/protocol.rst gives them. */
struct message {
	__le32 sequence;
	uint8_t stream;
	uint8_t type;
	uint8_t op;
	uint8_t mismatch;
	__le64 values[2];
};

FIXTURE(root) {
	struct roster roster;
	struct team_member member;
	struct amrdma_endpoint *ep;
	struct amrdma_completion *done;
	uint32_t waves;
	struct message down;
};

FIXTURE_SETUP(root)
{
	ASSERT_EQ(0, amr_roster_init(&self->roster, 0, RANKS, 1, false));
	self->roster.locals[0] = &self->member.coll.member;
	amr_collectives_init(self->roster.locals[0]);
	amr_teams_init(self->roster.locals[0]);
	self->roster.key[0] = 'k';
	ASSERT_EQ(0, amr_roster_open(&self->roster, PLAIN_OPTIONS()));
	self->ep = self->roster.locals[0]->ep;
	ASSERT_EQ(0, amr_roster_start(&self->roster, &amr_job_hooks));
	ASSERT_EQ(0, amrdma_completion_create(&self->done));
}

FIXTURE_TEARDOWN(root)
{
}

/* Rank 0 has dialled its children in order, so rank N is on flow N - 1. */
static void up_put(struct amrdma_endpoint *ep, int rank, struct message up)
{
	plain_put_record(rank - 1, record_type(KIND_CALL, ID_UP), &up, sizeof(up));
	amrdma_poll(ep, 0, 0);
}

static struct message sum_of(enum collective_stream stream, uint32_t sequence, uint64_t a,
			     uint64_t b)
{
	return (struct message) {
		htole32(sequence), stream, AMRDMA_UINT64, AMRDMA_SUM, 0, { htole64(a), htole64(b) },
	};
}

/* Returns how many DOWNs have been sent since the last call, and keeps the last of them. */
static int downs_take(FIXTURE_DATA(root) * self)
{
	struct plain_slot slot;
	int count = 0;

	while (plain_take_slot(&slot)) {
		uint64_t header = le64toh(*(const __le64 *)slot.runs);

		if (tag_id(AMRDMA_RUN_TAG(header)) == ID_DOWN) {
			memcpy(&self->down, slot.runs + AMRDMA_RUN_HEADER, sizeof(self->down));
			count++;
		}
		plain_return_slot(&slot, 0, 0);
	}
	return count;
}

#define SUM_START(values) \
	ASSERT_EQ(0, amrdma_allreduce_start(self->ep, values, 2, AMRDMA_UINT64, AMRDMA_SUM, \
					    self->done))

TEST_F(root, a_sum_waits_for_every_rank_in_any_order)
{
	uint64_t values[] = { 1, 2 };

	up_put(self->ep, 2, sum_of(STREAM_USER, 0, 100, 200));
	SUM_START(values);
	EXPECT_EQ(0, downs_take(self));
	EXPECT_EQ(-EINPROGRESS, amrdma_completion_test(self->done));
	up_put(self->ep, 1, sum_of(STREAM_USER, 0, 10, 20));
	EXPECT_EQ(0, amrdma_completion_test(self->done));
	EXPECT_EQ(111, values[0]);
	EXPECT_EQ(222, values[1]);
	ASSERT_EQ(2, downs_take(self));
	EXPECT_EQ(222, le64toh(self->down.values[1]));
}

TEST_F(root, collectives_are_matched_by_stream_and_sequence)
{
	uint64_t values[] = { 1, 2 };

	SUM_START(values);
	up_put(self->ep, 1, sum_of(STREAM_USER, 0, 10, 20));
	up_put(self->ep, 2, sum_of(STREAM_USER, 1, 100, 200));
	up_put(self->ep, 2, sum_of(STREAM_QUIESCE, 0, 100, 200));
	EXPECT_EQ(-EINPROGRESS, amrdma_completion_test(self->done));
	up_put(self->ep, 2, sum_of(STREAM_USER, 0, 1000, 2000));
	EXPECT_EQ(1011, values[0]);
}

TEST_F(root, a_mismatch_fails_every_rank_and_changes_no_value)
{
	struct message other = sum_of(STREAM_USER, 0, 100, 200);
	uint64_t values[] = { 1, 2 };

	other.op = AMRDMA_MAX;
	SUM_START(values);
	up_put(self->ep, 1, sum_of(STREAM_USER, 0, 10, 20));
	up_put(self->ep, 2, other);
	EXPECT_EQ(-EBADE, amrdma_completion_test(self->done));
	EXPECT_EQ(1, values[0]);
	ASSERT_EQ(2, downs_take(self));
	EXPECT_EQ(1, self->down.mismatch);
}

TEST_F(root, a_lost_rank_fails_a_quiesce)
{
	ASSERT_EQ(0, amrdma_quiesce_start(self->ep, self->done));
	downs_take(self);
	plain_end_flow(1, ECONNRESET, 0);
	amrdma_poll(self->ep, 0, 0);
	EXPECT_EQ(-EOWNERDEAD, amrdma_completion_test(self->done));
	EXPECT_EQ(0, strncmp("rank 2 ", amrdma_strerror(-EOWNERDEAD), 7));
}

/*
 * The children join a wave, having made and run that many calls. Each has also run rank 0's
 * HELLO, which counts like a user's call. Returns the state of the quiesce.
 */
static int wave_join(FIXTURE_DATA(root) * self, uint64_t made, uint64_t done)
{
	up_put(self->ep, 1, sum_of(STREAM_QUIESCE, self->waves, made, 1));
	up_put(self->ep, 2, sum_of(STREAM_QUIESCE, self->waves, 0, 1 + done));
	self->waves++;
	/* Rank 0 joins at the end of a pass. */
	amrdma_poll(self->ep, 0, 0);
	return amrdma_completion_test(self->done);
}

TEST_F(root, quiesce_takes_two_equal_balanced_waves)
{
	ASSERT_EQ(0, amrdma_quiesce_start(self->ep, self->done));
	EXPECT_EQ(-EINPROGRESS, wave_join(self, 5, 5));
	EXPECT_EQ(0, wave_join(self, 5, 5));
	EXPECT_EQ(4, downs_take(self));
	/* The waves' own calls are not in the totals. */
	EXPECT_EQ(2 + 5, le64toh(self->down.values[0]));
}

/* Either may balance only because one call is counted where it ran, and another where made. */
TEST_F(root, balanced_waves_that_differ_are_not_quiet)
{
	ASSERT_EQ(0, amrdma_quiesce_start(self->ep, self->done));
	for (int calls = 5; calls <= 8; calls++)
		ASSERT_EQ(-EINPROGRESS, wave_join(self, calls, calls));
	EXPECT_EQ(0, wave_join(self, 8, 8));
}

TEST_F(root, equal_waves_with_a_call_on_its_way_are_not_quiet)
{
	ASSERT_EQ(0, amrdma_quiesce_start(self->ep, self->done));
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(-EINPROGRESS, wave_join(self, 5, 4));
	EXPECT_EQ(-EINPROGRESS, wave_join(self, 5, 5));
	EXPECT_EQ(0, wave_join(self, 5, 5));
}

TEST_F(root, a_new_quiesce_does_not_count_the_last_ones_wave)
{
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, amrdma_quiesce_start(self->ep, self->done));
		ASSERT_EQ(-EINPROGRESS, wave_join(self, 5, 5));
		ASSERT_EQ(0, wave_join(self, 5, 5));
	}
}

TEST_F(root, a_rank_with_declared_work_joins_no_wave)
{
	ASSERT_EQ(0, amrdma_work_begin(self->ep, 1));
	ASSERT_EQ(0, amrdma_quiesce_start(self->ep, self->done));
	EXPECT_EQ(-EINPROGRESS, wave_join(self, 0, 0));
	EXPECT_EQ(0, downs_take(self));
	ASSERT_EQ(0, amrdma_work_end(self->ep, 1));
	amrdma_poll(self->ep, 0, 0);
	EXPECT_EQ(2, downs_take(self));
	EXPECT_EQ(0, wave_join(self, 0, 0));
}

/* It may have handed that work to a rank which had already been counted as idle. */
TEST_F(root, work_that_begins_and_ends_between_waves_is_movement)
{
	ASSERT_EQ(0, amrdma_quiesce_start(self->ep, self->done));
	/* Rank 0 has joined the second wave by the time that this returns. */
	ASSERT_EQ(-EINPROGRESS, wave_join(self, 5, 4));
	ASSERT_EQ(0, amrdma_work_begin(self->ep, 1));
	ASSERT_EQ(0, amrdma_work_end(self->ep, 1));
	EXPECT_EQ(-EINPROGRESS, wave_join(self, 5, 5));
	EXPECT_EQ(-EINPROGRESS, wave_join(self, 5, 5));
	EXPECT_EQ(0, wave_join(self, 5, 5));
}

TEST_HARNESS_MAIN
