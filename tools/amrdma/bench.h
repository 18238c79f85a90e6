/* SPDX-License-Identifier: MIT */
#ifndef BENCH_H
#define BENCH_H

#include "cli.h"

struct figure {
	const char *key;
	const char *unit;
	double value;
};

struct result {
	struct figure figures[3];	/* those that the mode lacks have no key */
	bool verified;
};

void progress_start(const struct client *client);
void progress_stop(void);
void measure(const char *mode, const struct client *client, struct result *result);
void set_rate(const struct client *client, struct result *result, double time);
void measure_put(const struct client *client, struct result *result);
void measure_get(const struct client *client, struct result *result);
void measure_bulk(const struct client *client, struct result *result);

#endif
