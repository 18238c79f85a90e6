/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UTIL_H
#define UTIL_H

#include <stdbool.h>
#include <stdint.h>

#include "leaks.h"

#define KIB	1024UL
#define MIB	(1024 * KIB)

/* Longer than anything that works ever takes. */
#ifndef PATIENCE_MS
#define PATIENCE_MS	120000
#endif

/* For code outside a test's body: ends the process, which fails the test. */
#define CHECK(condition) check(!!(condition), 0, #condition, __FILE__, __LINE__)
#define CHECK_OK(call) ({						\
	int result_ = (call);						\
	check(result_ >= 0, result_, #call, __FILE__, __LINE__);	\
	result_;							\
})

void fail(int error, const char *text, const char *file, int line) __attribute__((noreturn));

static inline void check(bool ok, int error, const char *text, const char *file, int line)
{
	if (!ok)
		fail(error, text, file, line);
}

int64_t now_us(void);
int64_t now_ms(void);
void compute_us(int64_t time);
bool slow_kernel(void);
bool short_run(void);
bool kernel_has_passthrough(void);
int64_t death_limit_ms(void);
uint64_t scaled(uint64_t count);
int64_t read_number(const char *path, const char *label);
void write_text(const char *path, const char *text);
void deny_system_call(int number, int error);
void die_at_system_call(int number);
void allow_only_exit(void);
void exit_barely(void);
int exit_status(int pid);

#endif
