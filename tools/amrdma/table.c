// SPDX-License-Identifier: MIT
/* Rows of fields, printed as a table or as a JSON array of objects. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "table.h"

#define NUMBER_WIDTH	7

enum escapes { FOR_TERMINAL, FOR_JSON, FOR_LABEL };

/* Processes choose their own names, so no byte is trusted. Returns the columns taken. */
static int print_escaped(const char *text, enum escapes escapes)
{
	int columns = 0;

	while (*text) {
		mbstate_t state = {};
		wchar_t wide = 0xfffd;
		int length = (int)mbrtowc(&wide, text, strlen(text), &state);
		bool plain = length > 0 && wcwidth(wide) > 0;
		bool special = plain && (wide == '"' || wide == '\\');

		if (escapes == FOR_JSON && (!plain || special))
			printf("\\u%04x", wide <= 0xffff ? (unsigned int)wide : 0xfffd);
		else if (escapes == FOR_LABEL && special)
			printf("\\%c", *text);
		else if (plain)
			fwrite(text, 1, length, stdout);
		else
			putchar('?');
		columns += plain ? wcwidth(wide) : 1;
		text += MAX(length, 1);
	}
	return columns;
}

void print_label(const char *text)
{
	putchar('"');
	print_escaped(text, FOR_LABEL);
	putchar('"');
}

/* Returns whether the field's value is to be printed. A negative @width aligns left. */
static bool begin_field(struct table *table, const char *key, const char *heading, int width)
{
	if (table->mode == TABLE_JSON) {
		printf("%s\"%s\": ", table->fields++ ? ", " : "{", key);
		return true;
	}
	if (!heading)
		return false;
	if (table->fields++)
		putchar(' ');
	if (table->mode == TABLE_HEADINGS)
		printf("%*s", width, heading);
	return table->mode == TABLE_TEXT;
}

void field_text(struct table *table, const char *key, const char *heading, int width,
		const char *text)
{
	if (!begin_field(table, key, heading, -width))
		return;
	if (table->mode == TABLE_JSON) {
		putchar('"');
		print_escaped(text, FOR_JSON);
		putchar('"');
	} else {
		width -= print_escaped(text, FOR_TERMINAL);
		printf("%*s", MAX(width, 0), "");
	}
}

static int number_width(const struct table *table, const char *heading)
{
	return table->mode == TABLE_JSON || !heading ? 0 : MAX(NUMBER_WIDTH, (int)strlen(heading));
}

void field_id(struct table *table, const char *key, const char *heading, uint64_t id)
{
	int width = number_width(table, heading);

	if (begin_field(table, key, heading, width))
		printf("%*" PRIu64, width, id);
}

void field_rate(struct table *table, const char *key, const char *heading, double rate)
{
	int width = number_width(table, heading);
	const char *unit = "kMGTPE";

	if (!begin_field(table, key, heading, width))
		return;
	if (table->mode == TABLE_JSON) {
		printf("%.1f", rate);
	} else if (rate < 10000) {
		printf("%*.0f", width, rate);
	} else {
		for (; rate >= 1e6 && unit[1]; unit++)
			rate /= 1000;
		printf("%*.1f%c", width - 1, rate / 1000, *unit);
	}
}

void field_count(struct table *table, const char *key, const char *heading, uint64_t count)
{
	if (table->mode == TABLE_JSON)
		field_id(table, key, heading, count);
	else
		field_rate(table, key, heading, (double)count);
}

void end_row(struct table *table)
{
	putchar(table->mode == TABLE_JSON ? '}' : '\n');
	table->fields = 0;
}
