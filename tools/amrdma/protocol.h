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
	START,		/* the size of the SINK calls to come, as 64 bits */
	SINK,		/* checks the payload against the pattern for its number */
	REPORT,		/* calls REPORTED back with a struct report */
	REPORTED,
	MIRROR,		/* answers with the same payload */
	SINK_BULK,	/* answers with an error unless the data is its argument's pattern */
	EXPOSE,		/* takes a size, and answers with the locator of a region so large */
	FILL,		/* takes a number, and fills that region with its pattern */
	CHECK,		/* takes a number, and answers with an error unless it has that pattern */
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
	uint64_t last;
	size_t i;

	for (i = 0; i < size / 8; i++) {
		if (words[i] != pattern_word(number, i))
			return false;
	}
	if (!(size % 8))
		return true;
	last = pattern_word(number, i);
	return !memcmp(words + i, &last, size % 8);
}

#endif
