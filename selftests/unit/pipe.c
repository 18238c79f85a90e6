// SPDX-License-Identifier: GPL-2.0
/* How many bytes of pieces the module keeps in flight, on calculated paths. */
#include <kselftest_harness.h>

#include "lane/pipe.h"

#define KIB	1024ULL
#define PIECE	(512 * KIB)
#define LEAST	(768 * KIB)
#define PIECES	1000

struct path {
	u64 bytes_per_us;
	u64 delay_ns;
};

/* Streams pieces as a lane does. Returns the share of the time that the path was busy, in %. */
static u64 stream(struct amrdma_pipe *pipe, struct path path)
{
	static struct { u64 start, end, bytes; } pieces[PIECES];
	u64 piece_ns = PIECE * 1000 / path.bytes_per_us, now = 0, free_at = 0;
	int started = 0;

	for (int ended = 0; ended < PIECES; ended++) {
		u64 limit = amrdma_pipe_limit(pipe, LEAST);

		for (; started < PIECES && (started - ended) * PIECE < limit; started++) {
			free_at = (free_at > now ? free_at : now) + piece_ns;
			pieces[started].start = now;
			pieces[started].end = free_at + path.delay_ns;
			pieces[started].bytes = (started - ended + 1) * PIECE;
		}
		now = pieces[ended].end;
		amrdma_pipe_sample(pipe, true, pieces[ended].bytes, now - pieces[ended].start);
	}
	return 100 * piece_ns * PIECES / now;
}

TEST(a_slow_short_path_keeps_two_pieces)
{
	struct amrdma_pipe pipe = {};

	ASSERT_LE(99, stream(&pipe, (struct path) { 70, 100000 }));
	ASSERT_GE(2 * PIECE + 16 * KIB, amrdma_pipe_limit(&pipe, LEAST));
}

/* 400 Gb/s and 60 us make 3 MB, of which two pieces would fill less than a third. */
TEST(a_fast_long_path_is_filled_and_no_more_than_twice)
{
	struct amrdma_pipe pipe = {};

	ASSERT_LE(95, stream(&pipe, (struct path) { 50000, 60000 }));
	ASSERT_GE(2 * (3000000 + PIECE) + 16 * KIB, amrdma_pipe_limit(&pipe, LEAST));
}

TEST(a_quick_piece_the_other_way_hides_no_delay)
{
	struct amrdma_pipe pipe = {};

	amrdma_pipe_sample(&pipe, false, 4 * KIB, 1000);
	ASSERT_LE(95, stream(&pipe, (struct path) { 50000, 60000 }));
}

TEST(the_limit_falls_when_the_path_gets_slower)
{
	struct amrdma_pipe pipe = {};

	stream(&pipe, (struct path) { 50000, 60000 });
	stream(&pipe, (struct path) { 1000, 60000 });
	ASSERT_EQ(LEAST, amrdma_pipe_limit(&pipe, LEAST));
}

TEST(a_clock_that_stood_still_is_no_sample)
{
	struct amrdma_pipe pipe = {};

	amrdma_pipe_sample(&pipe, true, PIECE, 0);
	ASSERT_EQ(0, pipe.holds);
}

TEST_HARNESS_MAIN
