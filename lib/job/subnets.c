// SPDX-License-Identifier: MIT
/*
 * Addresses for two processes that have reached process 0 over different subnets. Process 0 knows
 * everyone's subnets, and proposes an address on one that the two share. Only a process itself
 * knows its routes, so it decides whether it needs that.
 */
#include <netinet/in.h>
#include <unistd.h>

#include "job/job.h"

static bool subnets_contain(const struct subnets *subnets, const uint8_t *ip)
{
	for (int i = 0; i < subnets->count; i++) {
		const struct subnet *subnet = &subnets->at[i];
		int prefix = min(subnet->prefix, 128), bytes = prefix / 8, bits = prefix % 8;

		if (!memcmp(subnet->ip, ip, bytes) &&
		    (!bits || !((subnet->ip[bytes] ^ ip[bytes]) >> (8 - bits))))
			return true;
	}
	return false;
}

/* Returns an address of @other on one of the subnets of @own, or else @known. */
const uint8_t *amr_subnets_propose(const struct subnets *own, const struct subnets *other,
				   const uint8_t *known)
{
	if (subnets_contain(own, known))
		return known;
	for (int i = 0; i < other->count; i++) {
		if (subnets_contain(own, other->at[i].ip))
			return other->at[i].ip;
	}
	return known;
}

/* Whether the routing table leads to @ip from an RDMA interface. It sends nothing. */
bool amr_subnets_route(const struct subnets *own, const uint8_t *ip)
{
	struct sockaddr_in6 to = { .sin6_family = AF_INET6, .sin6_port = htons(1) }, from = {};
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(from);
	bool routes;

	if (fd < 0)
		return false;
	memcpy(&to.sin6_addr, ip, sizeof(to.sin6_addr));
	routes = !connect(fd, (struct sockaddr *)&to, sizeof(to)) &&
		 !getsockname(fd, (struct sockaddr *)&from, &size) &&
		 subnets_contain(own, from.sin6_addr.s6_addr);
	close(fd);
	return routes;
}
