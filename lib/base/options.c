// SPDX-License-Identifier: MIT
/*
 * Reading what callers pass in. A struct starts with its size and only ever grows, and a
 * member that a caller does not know reads as 0.
 */
#include "base/base.h"

/* Copies a size-prefixed struct from a program that may be older or newer than this library. */
int amr_copy_options(void *to, size_t size, const void *from, size_t first_size)
{
	size_t given;

	amr_cause_clear();
	memset(to, 0, size);
	if (!from)
		return 0;
	given = *(const size_t *)from;
	if (given < first_size)
		return -EINVAL;
	for (size_t i = size; i < given; i++) {
		if (((const char *)from)[i])
			return -E2BIG;
	}
	memcpy(to, from, given < size ? given : size);
	return 0;
}

/* An empty key, as from an unset variable, must not quietly mean no key. */
int amr_copy_key(uint8_t *to, const char *key)
{
	size_t length = key ? strlen(key) : 0;

	_Static_assert(AMRDMA_KEY_MAX == AMRDMA_KEY_SIZE, "the two headers agree");
	if (!key)
		return 0;
	if (!length || length > AMRDMA_KEY_MAX)
		return -ENOKEY;
	for (size_t i = 0; i < length; i++)
		to[i] = key[i];
	return 0;
}
