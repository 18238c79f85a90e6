// SPDX-License-Identifier: GPL-2.0
/* Clocks, files and seccomp. */
#include <amrdma.h>
#include <errno.h>
#include <liburing.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "util.h"

void fail(int error, const char *text, const char *file, int line)
{
	fprintf(stderr, "# %s:%d: failed: %s (%s)\n", file, line, text,
		error ? amrdma_strerror(error) : "false");
	abort();
}

int64_t now_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * INT64_C(1000000) + time.tv_nsec / 1000;
}

int64_t now_ms(void)
{
	return now_us() / 1000;
}

/* Keeps the CPU busy, with no call to the library. */
void compute_us(int64_t time)
{
	int64_t end = now_us() + time;

	while (now_us() < end)
		;
}

bool slow_kernel(void)
{
	const char *kernel = getenv("AMRDMA_KERNEL");

	return kernel && !strcmp(kernel, "debug");
}

/* How soon a death must be reported. */
int64_t death_limit_ms(void)
{
	return slow_kernel() ? 5000 : 1000;
}

bool short_run(void)
{
	return slow_kernel() || getenv("AMRDMA_SHORT");
}

/* A short run gets a twentieth of the work. */
uint64_t scaled(uint64_t count)
{
	return short_run() ? (count + 19) / 20 : count;
}

bool kernel_has_passthrough(void)
{
	struct io_uring_probe *probe = io_uring_get_probe();
	bool has = probe && io_uring_opcode_supported(probe, IORING_OP_URING_CMD);

	io_uring_free_probe(probe);
	return has;
}

/* The number after @label at the start of a line, or -1. */
int64_t read_number(const char *path, const char *label)
{
	FILE *file = fopen(path, "r");
	int64_t number = -1;
	char line[256];

	if (!file)
		return -1;
	while (number < 0 && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, label, strlen(label)))
			number = strtoll(line + strlen(label), NULL, 10);
	}
	fclose(file);
	return number;
}

void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	CHECK(file);
	CHECK(fputs(text, file) >= 0);
	CHECK(!fclose(file));
}

static void filter(int number, unsigned int if_equal, unsigned int otherwise)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, if_equal),
		BPF_STMT(BPF_RET | BPF_K, otherwise),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(code[0]), code };

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

void deny_system_call(int number, int error)
{
	filter(number, SECCOMP_RET_ERRNO | error, SECCOMP_RET_ALLOW);
}

void die_at_system_call(int number)
{
	filter(number, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

/* Any other system call then kills the process. */
void allow_only_exit(void)
{
	filter(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

/* Before _exit(), AddressSanitizer would make a system call of its own. */
void exit_barely(void)
{
	syscall(SYS_exit_group, 0);
}

/* Waits for a child, and returns its status as a shell would. */
int exit_status(int pid)
{
	int status;

	CHECK(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
