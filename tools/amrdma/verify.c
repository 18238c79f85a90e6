// SPDX-License-Identifier: MIT
/*
 * One trial of each operation, at one size. The size is also the number of the pattern, so that
 * what an earlier trial left behind cannot pass.
 */
#include <stdlib.h>

#include "protocol.h"
#include "verify.h"

#define FILLER		0x5a
#define SIGNALS		3

static struct amrdma_locator expose(const struct client *client, size_t size)
{
	struct amrdma_locator region;

	client_check(client, client_ask(client, EXPOSE, size, &region, sizeof(region)));
	return region;
}

static void finish(const struct client *client, int result)
{
	client_check(client, result ?: amrdma_sync(client->peer, client->timeout_ms));
}

static void wipe(const struct client *client, char *buffer)
{
	memset(buffer, FILLER, client->size + VERIFY_SLACK);
}

/* Whether @buffer holds the pattern, and nothing was written beyond it since wipe(). */
static bool arrived(const struct client *client, const char *buffer)
{
	bool right = pattern_matches(buffer, client->size, client->size);

	for (size_t i = 0; i < VERIFY_SLACK; i++)
		right &= buffer[client->size + i] == FILLER;
	return right;
}

bool verify_call(const struct client *client, char *buffer)
{
	double time;

	return client_echo(client, buffer, client->size, &time);
}

bool verify_result(const struct client *client, char *buffer)
{
	char *payload = must_alloc(client->size);
	int length;

	pattern_fill(payload, client->size, client->size);
	wipe(client, buffer);
	length = amrdma_invoke(client->peer, MIRROR, payload, client->size, buffer, client->size,
			       client->timeout_ms);
	client_check(client, length);
	free(payload);
	return (uint64_t)length == client->size && arrived(client, buffer);
}

bool verify_put(const struct client *client, char *buffer)
{
	const struct amrdma_locator region = expose(client, client->size);

	pattern_fill(buffer, client->size, client->size);
	finish(client, amrdma_put(client->peer, &region, 0, buffer, client->size, NULL));
	return client_matched(client, client_ask(client, CHECK, client->size, NULL, 0));
}

bool verify_get(const struct client *client, char *buffer)
{
	const struct amrdma_locator region = expose(client, client->size);

	client_check(client, client_ask(client, FILL, client->size, NULL, 0));
	wipe(client, buffer);
	finish(client, amrdma_get(client->peer, &region, 0, buffer, client->size, NULL));
	return arrived(client, buffer);
}

/* The region is a semaphore's word, and then the data, at an address that is no page's start. */
bool verify_signal(const struct client *client, char *buffer)
{
	const struct amrdma_locator region = expose(client, sizeof(uint64_t) + client->size);
	struct amrdma_locator word = region;
	const struct amrdma_memory_options options =
		AMRDMA_OPTIONS(amrdma_memory_options, .signal = &word, .signal_count = SIGNALS);
	uint64_t signals = 0;

	pattern_fill(buffer, client->size, client->size);
	finish(client, amrdma_locator_narrow(&word, 0, sizeof(signals)) ?:
		       amrdma_put(client->peer, &region, sizeof(signals), buffer, client->size,
				  &options) ?:
		       amrdma_signal(client->peer, &word, 1, NULL));
	wipe(client, buffer);
	finish(client, amrdma_fetch_add(client->peer, &word, 0, 0, &signals, NULL) ?:
		       amrdma_get(client->peer, &region, sizeof(signals), buffer, client->size,
				  NULL));
	return signals == SIGNALS + 1 && arrived(client, buffer);
}

/* On the last word of a region of this size, with a carry across the word's middle. */
bool verify_atomics(const struct client *client, char *buffer)
{
	const uint64_t at = client->size / 8 * 8, start = UINT32_MAX - client->size;
	const uint64_t step = client->size + 1;
	const uint64_t expected[] = { 0, start, start + step, start + step, 7 + step };
	const struct amrdma_locator region = expose(client, at + 8);
	struct amrdma_peer *peer = client->peer;
	uint64_t old[] = { 1, 1, 1, 1, 1 };

	finish(client, amrdma_swap(peer, &region, at, start, &old[0], NULL) ?:
		       amrdma_fetch_add(peer, &region, at, step, &old[1], NULL) ?:
		       amrdma_compare_swap(peer, &region, at, start, 5, &old[2], NULL) ?:
		       amrdma_compare_swap(peer, &region, at, start + step, 7, &old[3], NULL) ?:
		       amrdma_add(peer, &region, at, step, NULL) ?:
		       amrdma_swap(peer, &region, at, 0, &old[4], NULL));
	return !memcmp(old, expected, sizeof(old));
}
