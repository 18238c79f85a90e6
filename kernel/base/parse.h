/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_PARSE_H
#define AMRDMA_PARSE_H

#include "base/wire.h"

int amrdma_parse_hello(struct amrdma_wire_hello *hello, const void *data, size_t size);
size_t amrdma_parse_addresses(size_t size);
bool amrdma_parse_greeting(struct amrdma_wire_greeting *greeting, const void *data, size_t size);
bool amrdma_parse_frame(const struct amrdma_wire_frame *frame, size_t size);
size_t amrdma_parse_message(const struct amrdma_wire_msg *msg, size_t left);

#endif
