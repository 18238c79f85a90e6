// SPDX-License-Identifier: MIT
/* Reading the module's statistics. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "cli.h"
#include "snapshot.h"

static bool ask(int device, unsigned long command, void *stat)
{
	if (!ioctl(device, command, stat))
		return true;
	/* An older module lacks some of the commands. */
	if (errno != ENOENT && errno != ENOTTY)
		die(EXIT_FAILURE, "cannot read the statistics: %s", amrdma_strerror(-errno));
	return false;
}

/* Returns the array, which doubles when its count is a power of two. */
static void *append(void *array, size_t *count, const void *item, size_t size)
{
	if (!(*count & (*count - 1)))
		array = reallocarray(array, 2 * *count + 1, size);
	if (!array)
		die(EXIT_FAILURE, "out of memory");
	memcpy((char *)array + (*count)++ * size, item, size);
	return array;
}

void snapshot_take(struct snapshot *snapshot, int device)
{
	struct amrdma_cmd_stat_endpoint endpoint = { .size = sizeof(endpoint) };
	struct amrdma_cmd_stat_failure failure = { .size = sizeof(failure) };
	struct amrdma_cmd_stat_link link = { .size = sizeof(link) };

	*snapshot = (struct snapshot) { .time = seconds() };
	for (; ask(device, AMRDMA_CMD_STAT_LINK, &link); link.link++)
		snapshot->links = append(snapshot->links, &snapshot->link_count, &link,
					 sizeof(link));
	for (; ask(device, AMRDMA_CMD_STAT_FAILURE, &failure); failure.failure++)
		snapshot->failures = append(snapshot->failures, &snapshot->failure_count, &failure,
					    sizeof(failure));
	for (; ask(device, AMRDMA_CMD_STAT_ENDPOINT, &endpoint); endpoint.port++) {
		struct amrdma_cmd_stat_flow flow = { .size = sizeof(flow), .port = endpoint.port };

		snapshot->endpoints = append(snapshot->endpoints, &snapshot->endpoint_count,
					     &endpoint, sizeof(endpoint));
		for (; ask(device, AMRDMA_CMD_STAT_FLOW, &flow); flow.flow++)
			snapshot->flows = append(snapshot->flows, &snapshot->flow_count, &flow,
						 sizeof(flow));
	}
}

void snapshot_free(struct snapshot *snapshot)
{
	free(snapshot->links);
	free(snapshot->endpoints);
	free(snapshot->flows);
	free(snapshot->failures);
}

struct amrdma_cmd_stat_link snapshot_link(const struct snapshot *snapshot,
					  const struct amrdma_cmd_stat_link *link)
{
	for (size_t i = 0; i < snapshot->link_count; i++) {
		if (snapshot->links[i].link == link->link)
			return snapshot->links[i];
	}
	return (struct amrdma_cmd_stat_link) {};
}

/* A port may have passed to another endpoint meanwhile. */
struct amrdma_cmd_stat_endpoint snapshot_endpoint(const struct snapshot *snapshot,
						  const struct amrdma_cmd_stat_endpoint *endpoint)
{
	for (size_t i = 0; i < snapshot->endpoint_count; i++) {
		const struct amrdma_cmd_stat_endpoint *old = &snapshot->endpoints[i];

		if (old->port == endpoint->port && old->out_pid == endpoint->out_pid)
			return *old;
	}
	return (struct amrdma_cmd_stat_endpoint) {};
}

const char *failure_type_text(const struct amrdma_cmd_stat_failure *failure)
{
	static const char *const names[] = {
		"unknown", "dial", "accept", "connection", "link", "listen",
	};

	return names[failure->out_type <= AMRDMA_FAILED_LISTEN ? failure->out_type : 0];
}

const char *address_text(const struct amrdma_addr *addr, bool with_port)
{
	struct sockaddr_in6 socket = { .sin6_family = AF_INET6, .sin6_scope_id = addr->scope_id };
	static char host[AMRDMA_NAME_SIZE], text[2 * AMRDMA_NAME_SIZE];
	const char *ip = host;
	bool v4;

	memcpy(&socket.sin6_addr, addr->ip, sizeof(addr->ip));
	getnameinfo((void *)&socket, sizeof(socket), host, sizeof(host), NULL, 0, NI_NUMERICHOST);
	v4 = IN6_IS_ADDR_V4MAPPED(&socket.sin6_addr);
	if (v4)
		ip += strlen("::ffff:");
	snprintf(text, sizeof(text), v4 ? "%s:%u" : "[%s]:%u", ip, addr->port);
	return with_port ? text : ip;
}
