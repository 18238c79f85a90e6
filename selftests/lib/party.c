// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node.h"
#include "party.h"

/* Kept for as long as the test lasts. */
struct peer_state {
	uint64_t sent;
	uint64_t received;
	struct flood flood;
};

static struct peer_state *state_of(struct amrdma_peer *peer)
{
	struct peer_state *state = amrdma_peer_data(peer);

	if (!state) {
		state = never_freed(calloc(1, sizeof(*state)));
		CHECK(state);
		amrdma_peer_set_data(peer, state);
	}
	return state;
}

uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 31) * UINT64_C(0x9e3779b97f4a7c15);
	return x ^ x >> 29;
}

/* Depends on the size too, so that a payload cut short does not match. */
static uint64_t first_word(uint64_t number, size_t size)
{
	return mix(number + ((uint64_t)size << 36) + 1);
}

/* Writes whole words: @data has room up to a multiple of 8. */
void fill_numbered(void *data, size_t size, uint64_t number)
{
	uint64_t word = first_word(number, size), *words = data;

	for (size_t i = 0; i < (size + 7) / 8; i++)
		words[i] = word + i;
}

bool is_numbered(const void *data, size_t size, uint64_t number)
{
	uint64_t word = first_word(number, size);
	const uint64_t *words = data;
	size_t i;

	for (i = 0; i < size / 8; i++, word++) {
		if (words[i] != word)
			return false;
	}
	return (uintptr_t)data % 8 == 0 && (!(size % 8) || !memcmp(words + i, &word, size % 8));
}

/* Mostly under 48 bytes, in short runs; now and then a few slots long. */
size_t mixed_size(uint64_t number)
{
	uint64_t lone = mix(number + 1);

	if (lone % 65536 == 0)
		return lone >> 47;
	if (lone % 1024 == 0)
		return (lone >> 32) % 5000;
	return mix(number / 4 + 1) % 48;
}

uint64_t next_number(struct amrdma_peer *peer)
{
	return state_of(peer)->sent;
}

void count_numbered(struct amrdma_peer *peer)
{
	state_of(peer)->sent++;
}

int try_numbered(struct amrdma_peer *peer, size_t size, const struct amrdma_call_options *options)
{
	/* A handler may send while a send waits, so each has a buffer. Threads send short calls. */
	static uint64_t buffers[2][AMRDMA_PAYLOAD_MAX / 8];
	static int depth;
	struct peer_state *state = state_of(peer);
	uint64_t number = state->sent++;
	unsigned int id = number % 4096 < 4000 ? NUMBERED : NUMBERED_TOO;
	uint64_t short_buffer[512];
	bool is_long = size >= sizeof(short_buffer);
	uint64_t *data = is_long ? buffers[depth++] : short_buffer;
	int err;

	fill_numbered(data, size, number);
	err = options ? amrdma_call_with(peer, id, data, size, options) :
			amrdma_call(peer, id, data, size);
	/* The source is ours again. */
	data[0] = 0;
	data[size / 16] = 0;
	data[size ? (size - 1) / 8 : 0] = 0;
	if (is_long)
		depth--;
	if (err)
		state->sent--;
	return err;
}

void send_numbered(struct amrdma_peer *peer, uint64_t count, size_t size)
{
	while (count--)
		CHECK_OK(try_numbered(peer, size, NULL));
}

int64_t fill_window(struct party *party, struct amrdma_peer *peer, size_t size, int quiet_ms)
{
	int64_t count = 0;
	int err;

	do {
		while (!(err = try_numbered(peer, size, CALL_OPTIONS(.flags = AMRDMA_NONBLOCK))))
			count++;
		CHECK(err == -EAGAIN);
	} while (amrdma_wait(party->ep, quiet_ms) != -ETIMEDOUT);
	return count;
}

static void numbered(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct party *party = arg;

	party->tally.calls++;
	party->tally.bytes += (int64_t)size;
	if (party->in_handler ||
	    !is_numbered(data, size, state_of(amrdma_caller(call))->received++))
		party->tally.wrong++;
}

static void go_on_flooding(struct party *party, struct amrdma_peer *peer)
{
	struct flood *flood = &state_of(peer)->flood;
	int err = 0;

	party->tally.wrong += party->in_handler;
	party->in_handler = true;
	while (flood->count && !(err = try_numbered(peer, flood->size, NULL))) {
		flood->count--;
		party->tally.flooded++;
	}
	party->tally.refusals += err == -ENOBUFS;
	party->in_handler = false;
}

static void start_flood(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	CHECK(size == sizeof(struct flood));
	state_of(amrdma_caller(call))->flood = *(const struct flood *)data;
	go_on_flooding(arg, amrdma_caller(call));
}

static void on_room(struct amrdma_peer *peer, void *arg)
{
	struct party *party = arg;

	party->tally.rooms++;
	go_on_flooding(party, peer);
}

static void on_error(const struct amrdma_error *error, void *arg)
{
	struct tally *tally = &((struct party *)arg)->tally;

	tally->errors++;
	tally->error = error->error;
	tally->id = error->id;
	tally->not_run = (int64_t)error->not_run;
	tally->unknown = (int64_t)error->unknown;
}

static void on_peer(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	struct party *party = arg;

	if (event == AMRDMA_PEER_ARRIVED) {
		party->tally.arrived++;
		party->last_arrived = peer;
		return;
	}
	party->tally.closed += event == AMRDMA_PEER_CLOSED;
	party->tally.failed += event == AMRDMA_PEER_FAILED;
	party->tally.calls_at_end = party->tally.calls;
}

void party_open(struct party *party, const struct amrdma_options *given)
{
	struct amrdma_options options = given ? *given : *OPTIONS();

	memset(party, 0, sizeof(*party));
	options.on_error = on_error;
	options.on_peer = on_peer;
	options.on_room = on_room;
	options.arg = party;
	options.close_timeout_ms = options.close_timeout_ms ?: PATIENCE_MS;
	CHECK_OK(amrdma_open(&options, &party->ep));
	CHECK_OK(amrdma_register(party->ep, NUMBERED, numbered, party));
	CHECK_OK(amrdma_register(party->ep, NUMBERED_TOO, numbered, party));
	CHECK_OK(amrdma_register(party->ep, FLOOD, start_flood, party));
}

struct amrdma_peer *party_connect(struct party *party, int node, int port)
{
	struct amrdma_peer *peer;

	CHECK_OK(amrdma_connect(party->ep, node_address(node, port), NULL, &peer));
	return peer;
}

void party_await(struct party *party, const int64_t *count, int64_t value)
{
	while (*count < value)
		CHECK_OK(amrdma_wait(party->ep, PATIENCE_MS));
}

struct amrdma_peer *party_connect_to(struct party *party, const char *host, int port)
{
	struct amrdma_peer *peer;
	char address[300];

	snprintf(address, sizeof(address), "%s:%d", host, port);
	CHECK_OK(amrdma_connect(party->ep, address, NULL, &peer));
	return peer;
}
