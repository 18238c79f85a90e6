/* SPDX-License-Identifier: GPL-2.0 */
/* What the libFuzzer targets share. */
#ifndef FUZZ_H
#define FUZZ_H

#include <stddef.h>
#include <stdint.h>

#define require(condition)	((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))

__attribute__((noreturn)) void broken(const char *condition, const char *file, int line);
void touch(const void *data, size_t size);
void *exact_copy(const void *data, size_t size, size_t padded);

void seed_add(const void *data, size_t size);
void seed_end(void);

/* Each target has these two. */
void write_seeds(void);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
