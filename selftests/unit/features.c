// SPDX-License-Identifier: GPL-2.0
/* Asking a peer for its features, as code that wants one would. */
#include <kselftest_harness.h>

#include "library.h"
#include "plain.h"

#define SYNC	record_type(KIND_CONTROL, CONTROL_SYNC)
#define STATUS	record_type(KIND_CONTROL, CONTROL_STATUS)

FIXTURE(features) {
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
};

FIXTURE_SETUP(features)
{
	self->ep = plain_open(PLAIN_OPTIONS());
	self->peer = plain_connect(self->ep);
}

FIXTURE_TEARDOWN(features)
{
	EXPECT_EQ(0, amrdma_peer_error(self->peer));
}

/* With @size short of the features, this is the status of the first release. */
static void status_put(struct amrdma_endpoint *ep, uint64_t bits, uint32_t size)
{
	struct {
		struct status counts;
		struct features features;
	} record = { .features = { htole64(bits) } };

	plain_put_record(0, STATUS, &record, size);
	amrdma_poll(ep, 0, AMRDMA_FLUSH);
}

TEST_F(features, a_peer_is_asked_once)
{
	struct plain_slot slot;
	const __le64 *words;

	ASSERT_EQ(0, amr_features_ask(self->peer));
	ASSERT_TRUE(plain_take_slot(&slot));
	words = (const __le64 *)slot.runs;
	ASSERT_EQ(2 * sizeof(*words), slot.size);
	EXPECT_EQ(SYNC | sizeof(struct features), AMRDMA_RUN_TAG(le64toh(words[0])));
	EXPECT_EQ(RECORD_FEATURE_EXCHANGE | RECORD_FEATURE_HOLD | RECORD_FEATURE_UNLIMITED,
		  le64toh(words[1]));

	ASSERT_EQ(0, amr_features_ask(self->peer));
	amrdma_flush_all(self->ep);
	EXPECT_FALSE(plain_take_slot(&slot));
}

TEST_F(features, only_a_long_status_gives_them)
{
	ASSERT_EQ(0, amr_features_ask(self->peer));
	status_put(self->ep, UINT64_MAX, sizeof(struct status));
	EXPECT_FALSE(amr_peer_has_feature(self->peer, RECORD_FEATURE_EXCHANGE));

	status_put(self->ep, UINT64_MAX, sizeof(struct status) + sizeof(struct features));
	EXPECT_TRUE(amr_peer_has_feature(self->peer, RECORD_FEATURE_EXCHANGE));
	EXPECT_FALSE(amr_peer_has_feature(self->peer, UINT64_C(1) << 63));
}

TEST_HARNESS_MAIN
