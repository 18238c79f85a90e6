// SPDX-License-Identifier: MIT
/* The modes of amrdma bench that move remote memory. */
#include "bench.h"
#include "protocol.h"

enum { EARLIER = 1, LAST };

/* Transfers to the same bytes would have to wait for each other. */
#define PLACES	4

static struct amrdma_buffer *new_buffer(const struct client *client, size_t size, uint64_t pattern)
{
	struct amrdma_buffer *buffer;

	if (!size)
		die(EXIT_USAGE, "--size must be at least 1 for this mode");
	client_check(client, amrdma_buffer_alloc(client->ep, size, 0, &buffer));
	pattern_fill(amrdma_buffer_data(buffer), size, pattern);
	return buffer;
}

/* Goes round a few places. Its last turn uses another buffer, which is what is checked. */
static void measure_transfers(const struct client *client, struct result *result, bool put)
{
	const size_t size = client->size, places = client->count < PLACES ? 1 : PLACES;
	const size_t total = places * size;
	struct amrdma_buffer *earlier = new_buffer(client, total, EARLIER);
	struct amrdma_buffer *last = new_buffer(client, total, put ? LAST : EARLIER);
	struct amrdma_locator region;
	double start;
	int err = 0;

	client_check(client, client_ask(client, EXPOSE, total, &region, sizeof(region)));
	client_check(client, client_ask(client, FILL, put ? EARLIER : LAST, NULL, 0));
	start = seconds();
	for (uint64_t left = client->count; left-- && !err;) {
		struct amrdma_buffer *buffer = left < places ? last : earlier;
		size_t at = left % places * size;

		err = put ? amrdma_put_buffer(client->peer, &region, at, buffer, at, size, NULL) :
			    amrdma_get_buffer(client->peer, &region, at, buffer, at, size, NULL);
	}
	client_check(client, err ?: amrdma_sync(client->peer, -1));
	set_rate(client, result, seconds() - start);
	result->verified = put ? client_matched(client, client_ask(client, CHECK, LAST, NULL, 0)) :
				 pattern_matches(amrdma_buffer_data(last), total, LAST);
	amrdma_buffer_drop(earlier);
	amrdma_buffer_drop(last);
}

void measure_put(const struct client *client, struct result *result)
{
	measure_transfers(client, result, true);
}

void measure_get(const struct client *client, struct result *result)
{
	measure_transfers(client, result, false);
}

/* Three patterns in turn, so that a reused buffer at the server cannot pass for a new one. */
void measure_bulk(const struct client *client, struct result *result)
{
	struct amrdma_buffer *buffers[3];
	uint64_t pattern;
	const struct amrdma_bulk_options options = {
		.size = sizeof(options),
		.flags = AMRDMA_UNORDERED,
		.args = &pattern,
		.args_size = sizeof(pattern),
	};
	double start;
	int err = 0;

	for (int i = 0; i < 3; i++)
		buffers[i] = new_buffer(client, client->size, i);
	start = seconds();
	for (uint64_t i = 0; i < client->count && !err; i++) {
		pattern = htole64(i % 3);
		err = amrdma_call_pull(client->peer, SINK_BULK, buffers[i % 3], 0, client->size,
				       &options);
	}
	result->verified = client_matched(client, err ?: amrdma_sync(client->peer, -1));
	set_rate(client, result, seconds() - start);
	for (int i = 0; i < 3; i++)
		amrdma_buffer_drop(buffers[i]);
}
