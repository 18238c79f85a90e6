/* SPDX-License-Identifier: MIT */
/* Rows of fields, printed as a table or as a JSON array of objects. */
#ifndef TABLE_H
#define TABLE_H

#include <stdbool.h>
#include <stdint.h>

enum table_mode { TABLE_HEADINGS, TABLE_TEXT, TABLE_JSON };

struct table {
	enum table_mode mode;
	int fields;
};

/* A field without a heading appears only in JSON. */
void field_text(struct table *table, const char *key, const char *heading, int width,
		const char *text);
void field_id(struct table *table, const char *key, const char *heading, uint64_t id);
void field_count(struct table *table, const char *key, const char *heading, uint64_t count);
void field_rate(struct table *table, const char *key, const char *heading, double rate);
void end_row(struct table *table);

/* Prints the value of a Prometheus label, with its quotes. */
void print_label(const char *text);

#endif
