// SPDX-License-Identifier: MIT
/*
 * Finding an address by which other nodes can reach this one over RDMA. The host's name comes
 * last, because it often resolves to a management network that has no RDMA device.
 */
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "job/job.h"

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
static bool interface_has_rdma(const char *interface)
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

static bool interfaces_find_address(const struct ifaddrs *each, int family, char *name,
				    size_t size)
{
	char ip[INET6_ADDRSTRLEN + IF_NAMESIZE + 1];

	for (; each; each = each->ifa_next) {
		if (!each->ifa_addr || each->ifa_addr->sa_family != family ||
		    !(each->ifa_flags & IFF_RUNNING) || each->ifa_flags & IFF_LOOPBACK ||
		    !interface_has_rdma(each->ifa_name))
			continue;
		/* A link-local address has a scope, which means nothing elsewhere. */
		if (getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), ip, sizeof(ip), NULL,
				0, NI_NUMERICHOST) ||
		    strchr(ip, '%'))
			continue;
		snprintf(name, size, family == AF_INET ? "%s" : "[%s]", ip);
		return true;
	}
	return false;
}

/* AMRDMA_HOST, else an RDMA interface's address, else the host's name. */
void amr_host_name(char *name, size_t size)
{
	const char *given = getenv("AMRDMA_HOST");
	struct ifaddrs *list;
	bool found = false;

	if (given) {
		snprintf(name, size, "%s", given);
		return;
	}
	if (!getifaddrs(&list)) {
		found = interfaces_find_address(list, AF_INET, name, size) ||
			interfaces_find_address(list, AF_INET6, name, size);
		freeifaddrs(list);
	}
	if (!found && gethostname(name, size))
		snprintf(name, size, "localhost");
}
