/* SPDX-License-Identifier: MIT */
/* The trials of amrdma check. Each returns whether the bytes were right, and dies of an error. */
#ifndef VERIFY_H
#define VERIFY_H

#include "cli.h"

/* How many bytes beyond client->size @buffer must have. */
#define VERIFY_SLACK	64

bool verify_call(const struct client *client, char *buffer);
bool verify_result(const struct client *client, char *buffer);
bool verify_put(const struct client *client, char *buffer);
bool verify_get(const struct client *client, char *buffer);
bool verify_signal(const struct client *client, char *buffer);
bool verify_atomics(const struct client *client, char *buffer);

#endif
