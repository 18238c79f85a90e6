// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fabric.h"
#include "root.h"

void unload(int node)
{
	CHECK(!shell(node, UNLOAD));
}

void load(int node, const char *parameters)
{
	CHECK(!shell(node, LOAD " %s", parameters));
}

void reload(int node, const char *parameters)
{
	CHECK(!shell(node, UNLOAD " && " LOAD " %s", parameters));
}

void start_afresh(const char *parameters)
{
	reload(HERE, parameters);
	CHECK(await_qps(THERE, 0) == 0);
}

void set_parameter(int node, const char *name, const char *value)
{
	char path[128], line[512];

	snprintf(path, sizeof(path), PARAMETERS "%s", name);
	snprintf(line, sizeof(line), "%s\n", value);
	if (node == HERE)
		write_text(path, line);
	else
		CHECK(!shell(node, "echo '%s' >%s", value, path));
}

void set_timeout(int node, int ms)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", ms);
	set_parameter(node, "timeout_ms", text);
}

void write_number(const char *path, int64_t number)
{
	char text[32];

	snprintf(text, sizeof(text), "%lld", (long long)number);
	write_text(path, text);
}

/* QEMU can miss a patch that is made while another CPU runs, so the others are offline. */
void patch_kernel(const char *format, ...)
{
	const char *others = "for cpu in /sys/devices/system/cpu/cpu[1-9]*";
	char command[512];
	va_list args;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	if (nodes_are_disposable())
		CHECK(!shell(HERE, "%s; do echo 0 >$cpu/online; done", others));
	CHECK(!shell(HERE, "%s", command));
	if (nodes_are_disposable())
		CHECK(!shell(HERE, "%s; do echo 1 >$cpu/online; done", others));
}

void load_breaker(int node)
{
	CHECK(!shell(node, "[ -e %s ] || insmod \"${AMRDMA_MODULE%%/*}-breaker/breaker.ko\"",
		     BREAKER));
}

bool over_siw(void)
{
	return !strcmp(getenv("AMRDMA_DRIVER") ?: "", "siw");
}

bool brief_run(void)
{
	return getenv("AMRDMA_SHORT");
}

/* Large kmalloc()s count as slab, and rxe's queues come from vmalloc(). */
int64_t kernel_kib(void)
{
	write_text("/proc/sys/vm/stat_refresh", "1");
	return read_number("/proc/meminfo", "SUnreclaim:") +
	       read_number("/proc/meminfo", "VmallocUsed:");
}
