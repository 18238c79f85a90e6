// SPDX-License-Identifier: GPL-2.0
/* Puts and gets of a few KiB, which travel in frames, a part in each slot. */
#include <linux/amrdma.h>
#include <sys/ioctl.h>

#include "../lib/test.h"

/* In parts on any flow, and in two slots. */
#define SIZE	(16 * KIB)

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

static int64_t bytes_in_transfers(struct amrdma_endpoint *ep)
{
	struct amrdma_cmd_stat_endpoint stat = { .size = sizeof(stat), .port = amrdma_port(ep) };

	CHECK(!ioctl(amrdma_fd(ep), AMRDMA_CMD_STAT_ENDPOINT, &stat));
	return (int64_t)stat.out_bytes_moved;
}

static int64_t bytes_in_frames(struct amrdma_endpoint *ep)
{
	struct amrdma_cmd_stat_link stat = { .size = sizeof(stat) };
	int64_t total = 0;

	for (; !ioctl(amrdma_fd(ep), AMRDMA_CMD_STAT_LINK, &stat); stat.link++)
		total += (int64_t)stat.out_bytes_sent;
	return total;
}

FLOW_TEST(sizes_around_a_slots_end_move_whole_and_need_no_transfer)
{
	char *out = random_bytes(SIZE, 1), *back = zeroed_pages(SIZE + 1);
	const size_t starts[] = { AMRDMA_SMALL_MAX + 1, 1960, 16240 };
	struct amrdma_completion *done = new_completion();
	struct amrdma_locator target;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, 2 * SIZE, 3, ALL_RIGHTS);
	for (size_t i = 0; i < 100 * ARRAY_SIZE(starts); i += short_run() ? 7 : 1) {
		size_t size = starts[i / 100] + i % 100, at = i * 13;

		memset(back, 0, SIZE + 1);
		/* So that a put also starts in the middle of a slot. */
		send_numbered(self->peer, i % 3, mixed_size(i) * 40 % 2000);
		ASSERT_EQ(0, amrdma_put(self->peer, &target, at, out + i % 8, size, NULL));
		ASSERT_EQ(0, amrdma_get(self->peer, &target, at, back, size,
					MEMORY_OPTIONS(.completion = done)));
		send_numbered(self->peer, i % 2, 8);
		ASSERT_EQ(0, finish(done, self->me.ep));
		ASSERT_EQ(0, memcmp(out + i % 8, back, size));
		ASSERT_EQ(0, back[size]);
	}
	ASSERT_DELIVERED(next_number(self->peer));
	ASSERT_EQ(0, bytes_in_transfers(self->me.ep));
}

ONCE_TEST(a_stream_of_gets_sends_no_room)
{
	const size_t size = 4 * KIB, count = 1000;
	struct amrdma_buffer *back;
	struct amrdma_locator target;
	char *out = random_bytes(size, 1);
	int64_t before;

	NEED_NODES(2);
	START(THERE, NULL, NULL);
	target = expose(self->peer, size, 0, ALL_RIGHTS);
	back = random_buffer(self->me.ep, count * size, 2);
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, size, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	before = bytes_in_frames(self->me.ep);
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, amrdma_get_buffer(self->peer, &target, 0, back, i * size, size, NULL));
	ASSERT_EQ(0, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_LT(bytes_in_frames(self->me.ep) - before, (int64_t)(count * size / 10));
	ASSERT_EQ(0, bytes_in_transfers(self->me.ep));
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, memcmp(out, (char *)amrdma_buffer_data(back) + i * size, size));
	amrdma_buffer_drop(back);
}

/* Only the last byte is out of range, so the first part alone would have been allowed. */
FLOW_TEST(a_refusal_changes_nothing_at_either_end)
{
	char *out = random_bytes(SIZE, 1), *back = random_bytes(SIZE, 2);
	struct amrdma_completion *done = new_completion();
	struct amrdma_locator target, widened, word;
	uint64_t hash = hash_bytes(back, SIZE);

	START(variant->node, NULL, NULL);
	target = expose(self->peer, SIZE, 0, ALL_RIGHTS);
	word = expose(self->peer, 8, 0, AMRDMA_READ);
	widened = target;
	widened.length++;
	ASSERT_EQ(0, amrdma_put(self->peer, &widened, 1, out, SIZE,
				MEMORY_OPTIONS(.completion = done)));
	ASSERT_EQ(-ERANGE, finish(done, self->me.ep));
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, SIZE,
				MEMORY_OPTIONS(.completion = done, .signal = &word)));
	ASSERT_EQ(-EACCES, finish(done, self->me.ep));
	ASSERT_EQ(hash_zeros(SIZE), remote_hash(self->peer, &target));

	ASSERT_EQ(0, amrdma_get(self->peer, &widened, 1, back, SIZE, NULL));
	ASSERT_EQ(-ERANGE, amrdma_sync(self->peer, PATIENCE_MS));
	ASSERT_EQ(hash, hash_bytes(back, SIZE));
	party_await(&self->me, &self->me.tally.errors, 1);
	ASSERT_EQ(1, self->me.tally.not_run);
	ASSERT_EQ(0, bytes_in_transfers(self->me.ep));
}

FLOW_TEST(a_signal_is_raised_once)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_locator target, word;
	uint64_t value = 0;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, SIZE, 0, ALL_RIGHTS);
	word = expose(self->peer, 8, 0, ALL_RIGHTS);
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, random_bytes(SIZE, 1), SIZE,
				MEMORY_OPTIONS(.signal = &word, .signal_count = 5)));
	ASSERT_EQ(0, amrdma_get(self->peer, &word, 0, &value, 8,
				MEMORY_OPTIONS(.completion = done)));
	ASSERT_EQ(0, finish(done, self->me.ep));
	ASSERT_EQ(5U, value);
}

FLOW_TEST(a_put_sends_what_an_earlier_get_has_brought)
{
	/* Each of the two goes in parts, or as a transfer. */
	const size_t sizes[] = { SIZE, MIB };
	struct amrdma_locator from, to;
	char *out;

	START(variant->node, NULL, NULL);
	from = expose(self->peer, MIB, 0, ALL_RIGHTS);
	to = expose(self->peer, MIB, 0, ALL_RIGHTS);
	to.length = SIZE;
	for (int i = 0; i < 4; i++) {
		struct amrdma_locator whole = { to.region, to.offset, MIB };
		char *between = zeroed_pages(MIB);

		out = random_bytes(MIB, i);
		ASSERT_EQ(0, amrdma_put(self->peer, &from, 0, out, MIB, NULL));
		ASSERT_EQ(0, amrdma_get(self->peer, &from, 0, between, sizes[i / 2], NULL));
		ASSERT_EQ(0, amrdma_put(self->peer, &whole, 0, between, sizes[i % 2], NULL));
		ASSERT_EQ(hash_bytes(out, SIZE), remote_hash(self->peer, &to));
	}
}

FLOW_TEST(stalled_peers_that_hold_the_pool_leave_a_put_its_transfer)
{
	char *out = random_bytes(SIZE, 1);
	struct amrdma_locator target;
	struct server stalled;

	START(variant->node, NULL, NULL);
	target = expose(self->peer, SIZE, 0, ALL_RIGHTS);
	server_start(&stalled, variant->node, OPTIONS(.recv_size = SMALLEST));
	server_hold(&stalled, true);
	for (int i = 0; i < 12; i++)
		fill_window(&self->me, server_connect(&stalled, &self->me), KIB, 10);
	ASSERT_EQ(0, amrdma_put(self->peer, &target, 0, out, SIZE, NULL));
	ASSERT_EQ(hash_bytes(out, SIZE), remote_hash(self->peer, &target));
	ASSERT_EQ((int64_t)SIZE, bytes_in_transfers(self->me.ep));
}

TEST_HARNESS_MAIN
