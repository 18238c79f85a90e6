/* SPDX-License-Identifier: MIT */
/* The handlers of "amrdma serve", and the payloads that its clients check. */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define DEFAULT_PORT	7000

enum {
	ECHO,		/* calls ECHOED back with the same payload */
	ECHOED,
	START,		/* takes the size of the calls to come, and answers with their sink's ID */
	START_ARRAY,	/* the same, for a sink that takes whole runs */
	REPORT,		/* calls REPORTED back with a struct report */
	REPORTED,
	MIRROR,		/* answers with the same payload */
	SINK_BULK,	/* answers with an error unless the data is its argument's pattern */
	EXPOSE,		/* takes a size, and answers with the locator of a region so large */
	FILL,		/* takes a number, and fills that region with its pattern */
	CHECK,		/* takes a number, and answers with an error unless it has that pattern */
	FIRST_SINK,	/* a client's own: checks each payload against the pattern for its number */
	DESCRIBE = 65000,	/* answers with lines of text about the server's node */
};

/* Little-endian, like all numbers here. */
struct report {
	uint64_t calls;
	uint64_t wrong;
};

static inline uint64_t pattern_word(uint64_t number, size_t offset)
{
	return htole64(number + offset * UINT64_C(0x9e3779b97f4a7c15));
}

static inline void pattern_fill(void *data, size_t size, uint64_t number)
{
	uint64_t *words = data, last;
	size_t i;

	if (size == 8) {
		words[0] = pattern_word(number, 0);
		return;
	}
#pragma GCC unroll 8
	for (i = 0; i < size / 8; i++)
		words[i] = pattern_word(number, i);
	if (size % 8) {
		last = pattern_word(number, i);
		memcpy(words + i, &last, size % 8);
	}
}

static inline bool pattern_matches(const void *data, size_t size, uint64_t number)
{
	const uint64_t *words = data;
	uint64_t last, difference = 0;
	size_t i;

	if (size == 8)
		return words[0] == pattern_word(number, 0);
#pragma GCC unroll 8
	for (i = 0; i < size / 8; i++)
		difference |= words[i] ^ pattern_word(number, i);
	last = pattern_word(number, i);
	return !difference && (!(size % 8) || !memcmp(words + i, &last, size % 8));
}

/* For payloads in a row, numbered from @first. With more than one, @size is a multiple of 8. */
static inline bool patterns_match(const char *data, size_t size, size_t count, uint64_t first)
{
	bool right = true;

	for (size_t i = 0; i < count; i++)
		right &= pattern_matches(data + i * size, size, first + i);
	return right;
}

#endif
