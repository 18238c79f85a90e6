// SPDX-License-Identifier: MIT
/*
 * Finding the addresses by which other nodes can reach this one over RDMA. The host's name is
 * the last resort, because it often leads to a management network that has no RDMA device.
 */
#include <arpa/inet.h>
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
	/* A bond that fails over gets its first GID anew, in a later place. */
	if (glob("/sys/class/infiniband/*/ports/*/gid_attrs/ndevs/[0-7]", 0, NULL, &files))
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

/* A link-local address has a scope, which means nothing elsewhere. */
static bool address_serves(const struct ifaddrs *each, int family)
{
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)each->ifa_addr;
	char interface[IF_NAMESIZE];

	if (!v6 || v6->sin6_family != family || !each->ifa_netmask ||
	    (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)))
		return false;
	/* An address's label is its interface's name, a colon and an alias. */
	snprintf(interface, sizeof(interface), "%.*s", (int)strcspn(each->ifa_name, ":"),
		 each->ifa_name);
	return each->ifa_flags & IFF_RUNNING && !(each->ifa_flags & IFF_LOOPBACK) &&
	       interface_has_rdma(interface);
}

/* Puts IPv4 in the last four bytes, and leaves the others. */
static void ip_copy(uint8_t ip[16], const struct sockaddr *socket, int family)
{
	if (family == AF_INET)
		memcpy(ip + 12, &((const struct sockaddr_in *)socket)->sin_addr, 4);
	else
		memcpy(ip, &((const struct sockaddr_in6 *)socket)->sin6_addr, 16);
}

static int subnets_append(struct subnet *subnets, int count, const struct ifaddrs *each, int family)
{
	for (; each && count < SUBNETS_MAX; each = each->ifa_next) {
		struct subnet subnet = { .ip = { [10] = 0xff, 0xff } };
		uint8_t mask[16];

		if (!address_serves(each, family))
			continue;
		memset(mask, 0xff, sizeof(mask));
		ip_copy(mask, each->ifa_netmask, family);
		ip_copy(subnet.ip, each->ifa_addr, family);
		for (size_t i = 0; i < sizeof(mask); i++)
			subnet.prefix += __builtin_popcount(mask[i]);
		subnets[count++] = subnet;
	}
	return count;
}

/* Lists the addresses of the RDMA interfaces, IPv4 first. Returns how many. */
int amr_host_subnets(struct subnet subnets[SUBNETS_MAX])
{
	struct ifaddrs *all;
	int count;

	if (getifaddrs(&all))
		return 0;
	count = subnets_append(subnets, subnets_append(subnets, 0, all, AF_INET), all, AF_INET6);
	freeifaddrs(all);
	return count;
}

/* Leaves it out if it does not fit. */
static void list_append(char *list, size_t size, const char *host, int length, int port)
{
	bool v6 = memchr(host, ':', length);
	size_t used = strlen(list);

	if ((size_t)snprintf(list + used, size - used, v6 ? "%s[%.*s]:%d" : "%s%.*s:%d",
			     used ? "," : "", length, host, port) >= size - used)
		list[used] = '\0';
}

static void list_append_subnet(char *list, size_t size, const struct subnet *subnet, int port)
{
	char ip[INET6_ADDRSTRLEN];
	struct in6_addr v6;
	bool v4;

	memcpy(&v6, subnet->ip, sizeof(v6));
	v4 = IN6_IS_ADDR_V4MAPPED(&v6);
	inet_ntop(v4 ? AF_INET : AF_INET6, subnet->ip + (v4 ? 12 : 0), ip, sizeof(ip));
	list_append(list, size, ip, (int)strlen(ip), port);
}

/* People put commas or spaces between hosts, and may or may not bracket an IPv6 address. */
static void list_append_hosts(char *list, size_t size, const char *hosts, int port)
{
	static const char between[] = ", \t\r\n[]";

	while (*(hosts += strspn(hosts, between))) {
		int length = (int)strcspn(hosts, between);

		list_append(list, size, hosts, length, port);
		hosts += length;
	}
}

/* AMRDMA_HOST, else every RDMA interface's addresses, else the host's name; each with @port. */
void amr_host_addresses(char *list, size_t size, int port)
{
	char name[NI_MAXHOST] = "localhost";
	struct subnet subnets[SUBNETS_MAX];
	int count;

	*list = '\0';
	list_append_hosts(list, size, getenv("AMRDMA_HOST") ?: "", port);
	count = *list ? 0 : amr_host_subnets(subnets);
	for (int i = 0; i < count; i++)
		list_append_subnet(list, size, &subnets[i], port);
	if (*list)
		return;
	gethostname(name, sizeof(name));
	list_append_hosts(list, size, name, port);
}
