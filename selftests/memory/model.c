// SPDX-License-Identifier: GPL-2.0
/* Random operations, many at a time, against a plain copy of the target's memory. */
#include <sys/param.h>

#include "../lib/fabric.h"
#include "../lib/test.h"

#define REGION_SIZE	(3 * MIB + 77)
#define SKEW		1003
#define SIZE_LIMIT	(2 * MIB + 1)
#define STEPS		24
#define GUARD		64
#define ARENA_SIZE	(3 * SIZE_LIMIT)

enum kind {
	PUT,
	PUT_BUFFER,
	GET,
	GET_BUFFER,
	ADD,
	FETCH_ADD,
	SWAP,
	COMPARE_SWAP,
	PULL,
	PUSH,
	KINDS
};

struct run {
	struct amrdma_peer *peer;
	struct amrdma_completion *completion;
	struct amrdma_locator target;
	uint64_t state;
	char *model;
	struct amrdma_buffer *source;
	char *plain_source;
	/* Results land end to end in one of two arenas, which are then compared whole. */
	struct amrdma_buffer *buffer;
	char *arenas[2];
	char *expected[2];
	size_t used[2];
	uint64_t bytes;
};

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

static uint64_t pick(struct run *run, uint64_t below)
{
	return mix(mix(++run->state)) % below;
}

static size_t pick_size(struct run *run)
{
	static const size_t edges[] = { 1, 8, AMRDMA_SMALL_MAX, 4 * KIB, 64 * KIB };

	if (!pick(run, 60))
		return (1 + pick(run, 2)) * MIB - 1 + pick(run, 3);
	if (pick(run, 2))
		return edges[pick(run, ARRAY_SIZE(edges))] - 1 + pick(run, 3);
	return pick(run, 1U << pick(run, 16));
}

/* Mostly near the start, so that operations overlap and their order shows. */
static size_t pick_offset(struct run *run, size_t size)
{
	size_t room = REGION_SIZE - size;

	return !pick(run, 10) ? room : pick(run, 4) ? pick(run, 3000) : pick(run, room);
}

/* Returns the offset of room for a result in an arena, and notes what should come there. */
static size_t expect(struct run *run, int arena, const void *value, size_t size)
{
	size_t offset = run->used[arena] + 1 + pick(run, GUARD);

	memcpy(run->expected[arena] + offset, value, size);
	run->used[arena] = offset + size;
	return offset;
}

static void *expect_word(struct run *run, uint64_t value)
{
	size_t offset = (run->used[0] + 15) & ~7UL;

	memcpy(run->expected[0] + offset, &value, sizeof(value));
	run->used[0] = offset + sizeof(value);
	return run->arenas[0] + offset;
}

static int atomic_step(struct run *run, enum kind kind, const struct amrdma_memory_options *options)
{
	size_t offset = (pick_offset(run, 16) + SKEW + 7) / 8 * 8 - SKEW;
	uint64_t value = mix(run->state), old, expected, new;

	memcpy(&old, run->model + offset, sizeof(old));
	expected = old + pick(run, 2);
	new = kind == SWAP ? value : kind != COMPARE_SWAP ? old + value :
	      expected == old ? value : old;
	memcpy(run->model + offset, &new, sizeof(new));
	if (kind == ADD)
		return amrdma_add(run->peer, &run->target, offset, value, options);
	if (kind == COMPARE_SWAP)
		return amrdma_compare_swap(run->peer, &run->target, offset, expected, value,
					   expect_word(run, old), options);
	return (kind == SWAP ? amrdma_swap : amrdma_fetch_add)(run->peer, &run->target, offset,
							       value, expect_word(run, old),
							       options);
}

static int step(struct run *run, enum kind kind)
{
	unsigned int flags = pick(run, 8) ? 0 : AMRDMA_UNBATCHED;
	const struct amrdma_memory_options *options =
		MEMORY_OPTIONS(.flags = flags, .completion = pick(run, 2) ? run->completion : NULL);
	size_t size = pick_size(run), offset = pick_offset(run, size), from = pick(run, 5000);
	const char *source = run->plain_source + from;
	struct amrdma_bulk_options *bulk = BULK_OPTIONS(.completion = run->completion,
		.args = run->plain_source, .args_size = pick(run, AMRDMA_ARGS_MAX + 1),
		.result_size = sizeof(uint64_t));

	if (kind >= ADD && kind <= COMPARE_SWAP)
		return atomic_step(run, kind, options);
	run->bytes += size;
	if (kind == PUT || kind == PUT_BUFFER || kind == PUSH)
		memcpy(run->model + offset, source, size);
	if (kind == PULL || kind == PUSH)
		bulk->result = expect_word(run, hash_bytes(source, size) +
						hash_bytes(bulk->args, bulk->args_size));
	switch (kind) {
	case PUT:
		return amrdma_put(run->peer, &run->target, offset, source, size, options);
	case PUT_BUFFER:
		return amrdma_put_buffer(run->peer, &run->target, offset, run->source, from, size,
					 options);
	case GET:
		return amrdma_get(run->peer, &run->target, offset,
				  run->arenas[0] + expect(run, 0, run->model + offset, size), size,
				  options);
	case GET_BUFFER:
		return amrdma_get_buffer(run->peer, &run->target, offset, run->buffer,
					 expect(run, 1, run->model + offset, size), size, options);
	case PULL:
		return amrdma_call_pull(run->peer, HASH_DATA, run->source, from, size, bulk);
	default:
		return amrdma_call_push(run->peer, HASH_DATA, &run->target, offset, run->source,
					from, size, bulk);
	}
}

/* A push ends the round, since a later put may pass its handler. */
static void round_of_steps(struct run *run)
{
	enum kind kind = PUT;

	for (int i = 0; i < STEPS && kind != PUSH &&
	     MAX(run->used[0], run->used[1]) < ARENA_SIZE - SIZE_LIMIT - 3 * GUARD; i++) {
		kind = pick(run, KINDS);
		CHECK_OK(step(run, kind));
	}
	CHECK_OK(amrdma_sync(run->peer, PATIENCE_MS));
	CHECK(!amrdma_completion_test(run->completion));
	for (int i = 0; i < 2; i++) {
		CHECK(!memcmp(run->arenas[i], run->expected[i], run->used[i] + GUARD));
		memset(run->arenas[i], 0, run->used[i]);
		memset(run->expected[i], 0, run->used[i]);
		run->used[i] = 0;
	}
}

FLOW_TEST(random_operations_match_a_model)
{
	const char *seed = getenv("AMRDMA_SEED");
	struct run run = { .state = (seed ? strtoull(seed, NULL, 0) : 1) << 32 };
	int64_t packets = packets_sent();

	START(variant->node, NULL, NULL);
	run.peer = self->peer;
	run.completion = new_completion();
	run.target = expose(run.peer, REGION_SIZE, SKEW, ALL_RIGHTS);
	run.model = zeroed_pages(REGION_SIZE);
	run.source = random_buffer(self->me.ep, SIZE_LIMIT + 5000, 7);
	run.plain_source = random_bytes(SIZE_LIMIT + 5000, 7);
	ASSERT_EQ(0, amrdma_buffer_adopt(self->me.ep, zeroed_pages(ARENA_SIZE), ARENA_SIZE, 0, NULL,
					 NULL, &run.buffer));
	run.arenas[0] = zeroed_pages(ARENA_SIZE);
	run.arenas[1] = amrdma_buffer_data(run.buffer);
	run.expected[0] = zeroed_pages(ARENA_SIZE);
	run.expected[1] = zeroed_pages(ARENA_SIZE);

	for (uint64_t round = 0; round < 20 + scaled(300); round++)
		round_of_steps(&run);
	ASSERT_EQ(hash_bytes(run.model, REGION_SIZE), remote_hash(run.peer, &run.target));
	ASSERT_EQ(0, self->me.tally.errors);
	ASSERT_EQ(1, amrdma_buffer_is_sole(run.source));
	if (variant->node == THERE)
		ASSERT_GT(packets_sent() - packets, (int64_t)(run.bytes / 4 / PACKET_MAX));
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	amrdma_buffer_drop(run.source);
	amrdma_buffer_drop(run.buffer);
}

TEST_HARNESS_MAIN
