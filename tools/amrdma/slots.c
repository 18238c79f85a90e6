// SPDX-License-Identifier: MIT
/* Lists of hosts, as ssh, mpirun and Slurm write them: "me@a b", "a:4,b:4" and "n[01-04,09]". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "run.h"

#define SEPARATORS	", \t\r\n"
#define ITEM_SIZE	1024

static void slots_add_host(struct slots *slots, const char *host, int count)
{
	/* ssh would take it for an option. */
	if (!*host || *host == '-' || strpbrk(host, "[]"))
		die(EXIT_USAGE, "'%s' is not the name of a host", host);
	if (count > PROCESSES_MAX - slots->count)
		die(EXIT_USAGE, "--hosts names more than %d slots", PROCESSES_MAX);
	while (count--) {
		slots->hosts[slots->count] = must_alloc(strlen(host) + 1);
		memcpy(slots->hosts[slots->count++], host, strlen(host));
	}
}

static void slots_add_ranges(struct slots *slots, const char *prefix, char *ranges,
			     const char *suffix, int count)
{
	char host[2 * ITEM_SIZE];

	for (char *to; (to = strsep(&ranges, ","));) {
		const char *from = strsep(&to, "-");
		int first = (int)parse_number("a range of hosts", from, 0, INT32_MAX - 1);
		int last = (int)parse_number("a range's end", to ?: from, first, INT32_MAX - 1);
		int width = (int)strspn(from + strspn(from, " "), "0123456789");

		for (int number = first; number <= last; number++) {
			snprintf(host, sizeof(host), "%s%0*d%s", prefix, width, number, suffix);
			slots_add_host(slots, host, count);
		}
	}
}

static void slots_add_item(struct slots *slots, char *item)
{
	char *open = strchr(item, '['), *close = open ? strchr(open, ']') : NULL;
	char *colon = strchr(close ?: item, ':');
	int count = 1;

	/* An IPv6 address has several. */
	if (colon && !strchr(colon + 1, ':')) {
		*colon = '\0';
		count = (int)parse_number("a host's slots", colon + 1, 1, PROCESSES_MAX);
	}
	if (!close) {
		slots_add_host(slots, item, count);
		return;
	}
	*open++ = '\0';
	*close++ = '\0';
	if (!*item && !*close && strchr(open, ':'))
		slots_add_host(slots, open, count);
	else
		slots_add_ranges(slots, item, open, close, count);
}

void slots_add(struct slots *slots, const char *list)
{
	const int before = slots->count;
	char item[ITEM_SIZE];

	for (list += strspn(list, SEPARATORS); *list; list += strspn(list, SEPARATORS)) {
		size_t length = strcspn(list, SEPARATORS "[");

		if (list[length] == '[') {
			length += strcspn(list + length, "]");
			length += strcspn(list + length, SEPARATORS);
		}
		if (length >= sizeof(item))
			die(EXIT_USAGE, "a name in --hosts is longer than %zu bytes",
			    sizeof(item) - 1);
		snprintf(item, sizeof(item), "%.*s", (int)length, list);
		slots_add_item(slots, item);
		list += length;
	}
	if (slots->count == before)
		die(EXIT_USAGE, "--hosts names no host");
}
