// SPDX-License-Identifier: MIT
/* How amrdma doctor reads files and speaks. */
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

void remedy(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line("  run:", format, args);
	va_end(args);
}

const char *quoted(const char *word)
{
	static char text[512];
	bool plain = *word;
	char *end = text;

	for (const char *at = word; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("._-:/", *at);
	if (plain)
		return word;
	*end++ = '\'';
	for (; *word && end < text + sizeof(text) - 6; word++)
		end = *word == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, word, 1);
	memcpy(end, "'", 2);
	return text;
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
