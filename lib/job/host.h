/* SPDX-License-Identifier: MIT */
/* This node's addresses. The amrdma command links host.c too, so that uses nothing else here. */
#ifndef AMR_HOST_H
#define AMR_HOST_H

#include <stddef.h>
#include <stdint.h>

/* Room for a list of addresses. PMI's values have at most 1,024 bytes. */
#define ADDRESS_LIST_SIZE	512

/* An address and the length of its prefix, as IPv6. These travel as they are. */
struct subnet {
	uint8_t ip[16];
	uint8_t prefix;
};

#define SUBNETS_MAX	16

int amr_host_subnets(struct subnet subnets[SUBNETS_MAX]);
void amr_host_addresses(char *list, size_t size, int port);

#endif
