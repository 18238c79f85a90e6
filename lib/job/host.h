/* SPDX-License-Identifier: MIT */
/* This node's addresses. The amrdma command links host.c too, so that uses nothing else here. */
#ifndef AMR_HOST_H
#define AMR_HOST_H

#include <stddef.h>

/* Room for a list of addresses. PMI's values have at most 1,024 bytes. */
#define ADDRESS_LIST_SIZE	512

void amr_host_addresses(char *list, size_t size, int port);

#endif
