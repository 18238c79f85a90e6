// SPDX-License-Identifier: GPL-2.0
/* A target first writes its seed inputs into the folder AMRDMA_FUZZ_SEEDS, if that is set. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

static const char *seed_folder;
static FILE *seed;

void broken(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}

/* AddressSanitizer checks all of a memcpy() at once, which is far quicker than a loop. */
void touch(const void *data, size_t size)
{
	static char sink[4096];

	for (size_t done = 0; done < size; done += sizeof(sink)) {
		memcpy(sink, data + done, size - done < sizeof(sink) ? size - done : sizeof(sink));
		__asm__ volatile("" : : "r"(sink) : "memory");
	}
}

/* Cuts the data or adds zeros to make @padded bytes, with nothing readable behind them. */
void *exact_copy(const void *data, size_t size, size_t padded)
{
	void *copy = calloc(1, padded);

	require(copy);
	return memcpy(copy, data, size < padded ? size : padded);
}

void seed_add(const void *data, size_t size)
{
	static unsigned int count;
	char path[PATH_MAX];

	if (!seed) {
		snprintf(path, sizeof(path), "%s/seed-%u", seed_folder, count++);
		seed = fopen(path, "w");
	}
	require(seed && fwrite(data, 1, size, seed) == size);
}

void seed_end(void)
{
	require(seed && !fclose(seed));
	seed = NULL;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	seed_folder = getenv("AMRDMA_FUZZ_SEEDS");
	if (seed_folder)
		write_seeds();
	return 0;
}
