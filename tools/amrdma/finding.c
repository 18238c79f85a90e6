// SPDX-License-Identifier: MIT
/* How amrdma doctor and amrdma check read files and speak. */
#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "doctor.h"

unsigned int faults;

/* Names of hosts and interfaces may hold anything. */
static void print_line(const char *label, const char *format, va_list args)
{
	char line[1024];

	vsnprintf(line, sizeof(line), format, args);
	for (char *at = line; *at; at++) {
		if (!isprint((unsigned char)*at))
			*at = '?';
	}
	printf("%-8s%s\n", label, line);
}

void finding(enum verdict verdict, const char *format, ...)
{
	static const char *const labels[] = { "ok", "warning", "FAULT" };
	va_list args;

	faults += verdict == FAULT;
	va_start(args, format);
	print_line(labels[verdict], format, args);
	va_end(args);
}

void labelled(const char *label, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(label, format, args);
	va_end(args);
}

void remedy(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line("  run:", format, args);
	va_end(args);
}

bool read_line(char *line, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	FILE *file;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	file = fopen(path, "re");
	if (!file || !fgets(line, (int)size, file))
		*line = '\0';
	if (file)
		fclose(file);
	line[strcspn(line, "\n")] = '\0';
	return *line;
}
