// SPDX-License-Identifier: MIT
/*
 * Finding the addresses by which other nodes can reach this one over RDMA. The host's name is
 * the last resort, because it often leads to a management network that has no RDMA device.
 */
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/host.h"

static bool file_says(const char *path, const char *word)
{
	FILE *file = fopen(path, "re");
	char line[IF_NAMESIZE + 2];
	bool says;

	if (!file)
		return false;
	says = fgets(line, sizeof(line), file) && !strcmp(strtok(line, "\n") ?: "", word);
	fclose(file);
	return says;
}

/* An adapter's own interface, or one that a software device sits on. */
static bool interface_is_port(const char *interface)
{
	char path[64 + IF_NAMESIZE];
	bool found = false;
	glob_t files;

	snprintf(path, sizeof(path), "/sys/class/net/%s/device/infiniband", interface);
	if (!access(path, F_OK))
		return true;
	if (glob("/sys/class/infiniband/*/ports/*/gid_attrs/ndevs/0", 0, NULL, &files))
		return false;
	for (size_t i = 0; i < files.gl_pathc && !found; i++)
		found = file_says(files.gl_pathv[i], interface);
	globfree(&files);
	return found;
}

/* VLANs and bonds have the ports of the interfaces below them. The kernel bounds the depth. */
static bool interface_has_rdma(const char *interface) /* NOLINT(misc-no-recursion) */
{
	bool found = interface_is_port(interface);
	char pattern[64 + IF_NAMESIZE];
	glob_t lower;

	snprintf(pattern, sizeof(pattern), "/sys/class/net/%s/lower_*", interface);
	if (found || glob(pattern, 0, NULL, &lower))
		return found;
	for (size_t i = 0; i < lower.gl_pathc && !found; i++)
		found = interface_has_rdma(strrchr(lower.gl_pathv[i], '/') + strlen("/lower_"));
	globfree(&lower);
	return found;
}

/* Leaves out what does not fit. */
static void list_append(char *list, size_t size, const struct ifaddrs *each, int family, int port)
{
	char ip[INET6_ADDRSTRLEN + IF_NAMESIZE + 1], interface[IF_NAMESIZE];

	for (; each; each = each->ifa_next) {
		size_t used = strlen(list);

		/* An address's label is its interface's name, a colon and an alias. */
		snprintf(interface, sizeof(interface), "%.*s", (int)strcspn(each->ifa_name, ":"),
			 each->ifa_name);
		if (!each->ifa_addr || each->ifa_addr->sa_family != family ||
		    !(each->ifa_flags & IFF_RUNNING) || each->ifa_flags & IFF_LOOPBACK ||
		    !interface_has_rdma(interface))
			continue;
		/* A link-local address has a scope, which means nothing elsewhere. */
		if (getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), ip, sizeof(ip), NULL,
				0, NI_NUMERICHOST) ||
		    strchr(ip, '%'))
			continue;
		if ((size_t)snprintf(list + used, size - used,
				     family == AF_INET ? "%s%s:%d" : "%s[%s]:%d", used ? "," : "",
				     ip, port) >= size - used)
			list[used] = '\0';
	}
}

/* AMRDMA_HOST, else every RDMA interface's addresses, else the host's name; each with @port. */
void amr_host_addresses(char *list, size_t size, int port)
{
	const char *given = getenv("AMRDMA_HOST");
	char name[NI_MAXHOST] = "localhost";
	struct ifaddrs *all;

	*list = '\0';
	if (!given && !getifaddrs(&all)) {
		list_append(list, size, all, AF_INET, port);
		list_append(list, size, all, AF_INET6, port);
		freeifaddrs(all);
	}
	if (*list)
		return;
	gethostname(name, sizeof(name));
	snprintf(list, size, "%.255s:%d", given ?: name, port);
}
