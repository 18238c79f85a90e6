// SPDX-License-Identifier: GPL-2.0
/*
 * What LeakSanitizer needs to judge a program that uses the library. Nothing is suppressed by
 * function or by library: memory is excused only while an open handle still points to it, or
 * if the test that owns it says so. "make test-sanitized" links this into the tools too.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "leaks.h"

/* Weak, so that they are null in a build without the sanitizer. */
void __lsan_do_leak_check(void);
void __lsan_ignore_object(const void *object);
void __lsan_register_root_region(uintptr_t start, size_t size);
#pragma weak __lsan_do_leak_check
#pragma weak __lsan_ignore_object
#pragma weak __lsan_register_root_region

/*
 * Endpoints and channels lie in mappings of their own, marked wipe-on-fork, where the sanitizer
 * does not look for pointers. Closing a handle unmaps it, so what the close forgot is reported.
 * This is a destructor because those run before the sanitizer's own check at exit().
 */
static __attribute__((destructor)) void add_open_handles(void)
{
	FILE *maps = __lsan_register_root_region ? fopen("/proc/self/smaps", "re") : NULL;
	uintptr_t start = 0, end = 0;
	char line[512];

	if (!maps)
		return;
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t address = strtoul(line, &rest, 16);

		if (*rest == '-') {
			start = address;
			end = strtoul(rest + 1, NULL, 16);
		} else if (!strncmp(line, "VmFlags:", 8) && strstr(line, " wf")) {
			__lsan_register_root_region(start, end - start);
		}
	}
	fclose(maps);
}

void check_for_leaks(void)
{
	if (!__lsan_do_leak_check)
		return;
	/* The check traces this process, which the kernel refuses after a change of user. */
	if (seteuid(getuid()) || prctl(PR_SET_DUMPABLE, 1))
		abort();
	add_open_handles();
	__lsan_do_leak_check();
}

void *never_freed(void *object)
{
	if (__lsan_ignore_object)
		__lsan_ignore_object(object);
	return object;
}
