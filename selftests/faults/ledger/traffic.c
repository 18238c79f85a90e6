// SPDX-License-Identifier: GPL-2.0
/* The two sides of a ledger, with every kind of operation. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "ledger.h"

#define ROUND		24
/* Just over a piece. */
#define LARGEST		(512 * KIB + 40000)

enum { WHERE = FIRST_OWNER_FREE_ID, COUNT, COUNT_BULK };

enum kind {
	CALL, REQUEST, ADD, FETCH_ADD, SWAP, COMPARE_SWAP, SIGNAL, PUT, PUT_SIGNAL, GET,
	LARGE_PUT, LARGE_GET, PULL, UNORDERED_PULL, PUSH, KINDS
};

struct places {
	struct amrdma_locator effects;
	struct amrdma_locator pattern;	/* never written; the source has a copy */
	struct amrdma_locator scratch;	/* a slot for each operation of a round */
};

static const char *pattern;

static enum kind kind_of(uint64_t seed, uint64_t number)
{
	uint64_t dice = mix(seed << 20 | number);

	return (dice >> 8) % (dice % 2 ? KINDS : LARGE_PUT);
}

bool leaves_a_trace(uint64_t seed, uint64_t number)
{
	return kind_of(seed, number) != GET && kind_of(seed, number) != LARGE_GET;
}

/* Each operation's data is a stretch of the pattern, which starts at a place of its own. */
static size_t start_of(uint64_t number)
{
	return number * 3;
}

struct target {
	struct ledger *ledger;
	struct places places;
	uint64_t next;
};

static void where(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	amrdma_reply(call, &((struct target *)arg)->places, sizeof(struct places));
}

static void count(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const uint64_t *words = data, number = words[0];
	struct target *target = arg;

	CHECK(number < OPERATIONS);
	target->ledger->wrong += number < target->next || !is_numbered(words + 1, size - 8, number);
	target->next = number + 1;
	target->ledger->effects[number]++;
	amrdma_reply(call, &number, sizeof(number));
}

static void count_bulk(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct ledger *ledger = ((struct target *)arg)->ledger;
	size_t args_size;
	uint64_t number = *(const uint64_t *)amrdma_call_args(call, &args_size);

	CHECK(number < OPERATIONS);
	ledger->wrong += !!memcmp(data, pattern + start_of(number), size);
	ledger->effects[number]++;
}

static struct amrdma_locator share(struct party *party, const void *data, size_t size,
				   unsigned int rights)
{
	struct amrdma_region *region;

	CHECK_OK(amrdma_region_register(party->ep, (void *)data, size, rights, &region));
	return amrdma_region_locator(region);
}

/* Only the first operation of a round may be that large. */
static size_t slot_of(uint64_t number)
{
	return number % ROUND ? LARGEST + number % ROUND * 32 * KIB : 0;
}

#define SCRATCH	(LARGEST + 32 * KIB * ROUND)
#define PATTERN	(LARGEST + 3UL * OPERATIONS)

void target_run(struct ledger *ledger)
{
	struct target target = { .ledger = ledger };
	struct party party;

	pattern = random_bytes(PATTERN, 1);
	party_open(&party, OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST, .max_peers = 4));
	target.places.effects = share(&party, ledger->effects, sizeof(ledger->effects), ALL_RIGHTS);
	target.places.pattern = share(&party, pattern, PATTERN, AMRDMA_READ);
	target.places.scratch = share(&party, zeroed_pages(SCRATCH), SCRATCH, ALL_RIGHTS);
	CHECK_OK(amrdma_register(party.ep, WHERE, where, &target));
	CHECK_OK(amrdma_register(party.ep, COUNT, count, &target));
	CHECK_OK(amrdma_register(party.ep, COUNT_BULK, count_bulk, &target));
	__atomic_store_n(&ledger->progress, amrdma_port(party.ep), __ATOMIC_RELEASE);
	for (;;)
		amrdma_wait(party.ep, -1);
}

struct source {
	struct ledger *ledger;
	struct amrdma_peer *peer;
	struct places places;
	struct amrdma_buffer *pattern;
	struct amrdma_buffer *scratch;
	uint64_t seed;
	struct amrdma_completion *completions[ROUND];
	uint64_t results[ROUND];
};

static size_t size_of(const struct source *source, uint64_t number)
{
	enum kind kind = kind_of(source->seed, number);
	uint64_t dice = mix(source->seed + number * 77);

	if (kind < LARGE_PUT)
		return 8 + dice % (kind <= REQUEST && !(dice >> 61) ? 20000 : 1000);
	return number % ROUND || dice >> 63 ? 2000 + dice % 30000 : LARGEST;
}

static int issue_call(struct source *source, uint64_t number, bool wants_answer)
{
	static uint64_t words[4096];
	size_t size = size_of(source, number);

	words[0] = number;
	fill_numbered(words + 1, size - 8, number);
	if (!wants_answer)
		return amrdma_call(source->peer, COUNT, words, size);
	return amrdma_request(source->peer, COUNT, words, size, &source->results[number % ROUND], 8,
			      source->completions[number % ROUND]);
}

static int issue_bulk(struct source *source, uint64_t number, enum kind kind)
{
	const struct amrdma_bulk_options *options =
		BULK_OPTIONS(.flags = kind == UNORDERED_PULL ? AMRDMA_UNORDERED : 0,
			     .completion = source->completions[number % ROUND], .args = &number,
			     .args_size = sizeof(number));
	size_t size = size_of(source, number);

	if (kind == PUSH)
		return amrdma_call_push(source->peer, COUNT_BULK, &source->places.scratch,
					slot_of(number), source->pattern, start_of(number), size,
					options);
	return amrdma_call_pull(source->peer, COUNT_BULK, source->pattern, start_of(number), size,
				options);
}

static int issue(struct source *source, uint64_t number)
{
	struct amrdma_memory_options *options =
		MEMORY_OPTIONS(.completion = source->completions[number % ROUND]);
	struct amrdma_locator effect = source->places.effects;
	uint64_t *result = &source->results[number % ROUND], one = 1;
	enum kind kind = kind_of(source->seed, number);
	struct amrdma_peer *peer = source->peer;
	size_t size = size_of(source, number);

	CHECK_OK(amrdma_locator_narrow(&effect, 8 * number, 8));
	*result = UINT64_MAX;
	switch (kind) {
	case CALL:
	case REQUEST:
		return issue_call(source, number, kind == REQUEST);
	case ADD:
		return amrdma_add(peer, &effect, 0, 1, options);
	case FETCH_ADD:
		return amrdma_fetch_add(peer, &effect, 0, 1, result, options);
	case SWAP:
		return amrdma_swap(peer, &effect, 0, 1, result, options);
	case COMPARE_SWAP:
		return amrdma_compare_swap(peer, &effect, 0, 0, 1, result, options);
	case SIGNAL:
		return amrdma_signal(peer, &effect, 1, options);
	case PUT:
		return amrdma_put(peer, &effect, 0, &one, sizeof(one), options);
	case PUT_SIGNAL:
	case LARGE_PUT:
		options->signal = &effect;
		return amrdma_put_buffer(peer, &source->places.scratch, slot_of(number),
					 source->pattern, start_of(number), size, options);
	case GET:
	case LARGE_GET:
		return amrdma_get_buffer(peer, &source->places.pattern, start_of(number),
					 source->scratch, slot_of(number), size, options);
	default:
		return issue_bulk(source, number, kind);
	}
}

/*
 * A failure ends the source, as that of any operation does. The peer need not have an error yet,
 * because a dying target's regions can go before its flow.
 */
static bool fetched_back(struct source *source, uint64_t number, char *slot, size_t size)
{
	int err = amrdma_get(source->peer, &source->places.scratch, slot_of(number), slot, size,
			     NULL) ?: amrdma_sync(source->peer, PATIENCE_MS);

	CHECK(err != -ETIMEDOUT);
	source->ledger->error = source->ledger->error ?: err;
	return !err;
}

/* For an operation that is said to be done. A put's bytes are fetched back. */
static bool came_out_right(struct source *source, uint64_t number)
{
	char *slot = (char *)amrdma_buffer_data(source->scratch) + slot_of(number);
	uint64_t result = source->results[number % ROUND];
	size_t size = size_of(source, number);

	switch (kind_of(source->seed, number)) {
	case REQUEST:
		return result == number;
	case FETCH_ADD:
	case SWAP:
	case COMPARE_SWAP:
		return result == 0;
	case PUT_SIGNAL:
	case LARGE_PUT:
		return !fetched_back(source, number, slot, size) ||
		       !memcmp(slot, pattern + start_of(number), size);
	case GET:
	case LARGE_GET:
		return !memcmp(slot, pattern + start_of(number), size);
	default:
		return true;
	}
}

static void record(struct source *source, uint64_t number, int error)
{
	struct ledger *ledger = source->ledger;

	CHECK(error != -ETIMEDOUT);
	ledger->outcomes[number] = !error ? DONE : error == -ECOMM ? NOT_RUN : UNKNOWN;
	ledger->error = ledger->error ?: error;
	if (error || came_out_right(source, number))
		return;
	ledger->wrong++;
	fprintf(stderr, "# operation %d of seed %d, of kind %d and %zu bytes, came out wrong\n",
		(int)number, (int)source->seed, kind_of(source->seed, number),
		size_of(source, number));
}

static void run_round(struct source *source, struct amrdma_endpoint *ep, uint64_t first)
{
	struct ledger *ledger = source->ledger;
	int synced;

	for (uint64_t number = first; number < first + ROUND; number++) {
		int err;

		ledger->outcomes[number] = ISSUED;
		err = issue(source, number);
		if (err) {
			ledger->outcomes[number] = NOT_RUN;
			ledger->error = err;
		}
	}
	synced = amrdma_sync(source->peer, PATIENCE_MS);
	for (uint64_t number = first; number < first + ROUND; number++) {
		if (ledger->outcomes[number] != ISSUED)
			continue;
		record(source, number, kind_of(source->seed, number) == CALL ? synced :
				       finish(source->completions[number % ROUND], ep));
	}
}

void source_run(struct ledger *ledger, const char *address, uint64_t seed)
{
	struct source source = { .ledger = ledger, .seed = seed };
	struct party party;

	party_open(&party, OPTIONS(.pool_size = 4 * SMALLEST, .recv_size = SMALLEST));
	source.pattern = random_buffer(party.ep, PATTERN, 1);
	pattern = amrdma_buffer_data(source.pattern);
	CHECK_OK(amrdma_buffer_alloc(party.ep, SCRATCH, 0, &source.scratch));
	for (int i = 0; i < ROUND; i++)
		CHECK_OK(amrdma_completion_create(&source.completions[i]));
	ledger->error = amrdma_connect(party.ep, address, NULL, &source.peer);
	if (!ledger->error) {
		int ret = amrdma_invoke(source.peer, WHERE, NULL, 0, &source.places,
					sizeof(source.places), PATIENCE_MS);

		ledger->error = ret < 0 ? ret : 0;
	}
	for (uint64_t first = 0; first + ROUND <= OPERATIONS; first += ROUND) {
		if (ledger->error || __atomic_load_n(&ledger->stop, __ATOMIC_RELAXED))
			break;
		run_round(&source, party.ep, first);
		__atomic_store_n(&ledger->progress, (int64_t)first + ROUND, __ATOMIC_RELEASE);
	}
	amrdma_close(party.ep);
}
