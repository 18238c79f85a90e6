// SPDX-License-Identifier: MIT
/*
 * Addresses as text: HOST:PORT or [IPV6]:PORT. In the module's form, an IPv4 address is mapped
 * into IPv6.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>

#include "base/base.h"

static int port_parse(const char *text)
{
	unsigned long port;
	char *end;

	while (isspace((unsigned char)*text))
		text++;
	if (!isdigit((unsigned char)*text))
		return -EDESTADDRREQ;
	port = strtoul(text, &end, 10);
	while (isspace((unsigned char)*end))
		end++;
	return *end || !port || port > UINT16_MAX ? -EDESTADDRREQ : (int)port;
}

/* Returns the port, and copies out the host without its brackets. */
static int address_split(const char *text, char *host, size_t room)
{
	const char *colon = strrchr(text, ':');
	size_t length;

	if (!colon)
		return -EDESTADDRREQ;
	while (isspace((unsigned char)*text))
		text++;
	length = colon - text;
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
		text++;
		length -= 2;
	} else if (memchr(text, ':', length)) {
		return -EDESTADDRREQ;
	}
	if (!length || length >= room || strcspn(text, "[]/ \t\n") < length)
		return -EDESTADDRREQ;
	memcpy(host, text, length);
	host[length] = '\0';
	return port_parse(colon + 1);
}

static void address_from_socket(struct amrdma_addr *addr, const struct sockaddr *socket, int port)
{
	*addr = (struct amrdma_addr) { .port = port, .ip = { [10] = 0xff, 0xff } };
	if (socket->sa_family == AF_INET) {
		memcpy(addr->ip + 12, &((const struct sockaddr_in *)socket)->sin_addr, 4);
	} else {
		const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)socket;

		memcpy(addr->ip, &v6->sin6_addr, sizeof(addr->ip));
		addr->scope_id = v6->sin6_scope_id;
	}
}

static int host_resolve(const char *text, struct amrdma_addr *addrs, int max)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	char host[NI_MAXHOST];
	struct addrinfo *list;
	int port, count = 0;

	port = address_split(text, host, sizeof(host));
	if (port < 0)
		return port;
	if (getaddrinfo(host, NULL, &hints, &list))
		return -EADDRNOTAVAIL;
	for (const struct addrinfo *info = list; info && count < max; info = info->ai_next) {
		if (info->ai_family == AF_INET || info->ai_family == AF_INET6)
			address_from_socket(&addrs[count++], info->ai_addr, port);
	}
	freeaddrinfo(list);
	return count ?: -EADDRNOTAVAIL;
}

/* Returns how many addresses @text has, up to @max. It may list several, between commas. */
int amr_resolve(const char *text, struct amrdma_addr *addrs, int max)
{
	char *copy = strdup(text), *rest = copy;
	int count = 0, found = copy ? 0 : -ENOMEM;

	while (rest && found >= 0 && count < max) {
		found = host_resolve(strsep(&rest, ","), addrs + count, max - count);
		count += found;
	}
	free(copy);
	return found < 0 ? found : count;
}

static bool address_is_v4(const struct amrdma_addr *addr)
{
	static const uint8_t mapped[12] = { [10] = 0xff, 0xff };

	return !memcmp(addr->ip, mapped, sizeof(mapped));
}

/* Whether @own is the address that @name gives, or is on the interface of that name. */
static bool source_matches(const struct ifaddrs *own, const char *name,
			   const struct addrinfo *named,
			   const struct amrdma_addr *to, struct amrdma_addr *source)
{
	struct amrdma_addr each;

	if (!own->ifa_addr || own->ifa_addr->sa_family != (address_is_v4(to) ? AF_INET : AF_INET6))
		return false;
	address_from_socket(source, own->ifa_addr, 0);
	if (!strcmp(own->ifa_name, name))
		return !source->scope_id == !to->scope_id;
	for (; named; named = named->ai_next) {
		address_from_socket(&each, named->ai_addr, 0);
		if (!memcmp(each.ip, source->ip, sizeof(each.ip)) &&
		    (!each.scope_id || each.scope_id == source->scope_id))
			return true;
	}
	return false;
}

/* Finds the address of this node that @text names, in the family of @to. */
int amr_resolve_source(const char *text, const struct amrdma_addr *to, struct amrdma_addr *source)
{
	static const struct amr_cause none = {
		-EADDRNOTAVAIL,
		.text =
			"the source is no address or interface of this node, in the target's family; see 'ip address'",
	};
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *named = NULL;
	struct ifaddrs *all, *own;
	char name[NI_MAXHOST];
	int err = 0;

	text += strspn(text, " \t[");
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, " \t\n]"), text);
	if (getifaddrs(&all))
		return -errno;
	if (!if_nametoindex(name) && getaddrinfo(name, NULL, &hints, &named))
		named = NULL;
	for (own = all; own && !source_matches(own, name, named, to, source);)
		own = own->ifa_next;
	if (!own)
		err = amr_cause_set(&none);
	if (named)
		freeaddrinfo(named);
	freeifaddrs(all);
	return err;
}

int amr_format_address(const struct amrdma_addr *addr, char *text, size_t size)
{
	char ip[INET6_ADDRSTRLEN];
	struct in6_addr v6;
	int length;

	memcpy(&v6, addr->ip, sizeof(v6));
	if (IN6_IS_ADDR_V4MAPPED(&v6)) {
		inet_ntop(AF_INET, addr->ip + 12, ip, sizeof(ip));
		length = snprintf(text, size, "%s:%u", ip, addr->port);
	} else {
		inet_ntop(AF_INET6, &v6, ip, sizeof(ip));
		if (IN6_IS_ADDR_LINKLOCAL(&v6) && addr->scope_id)
			length = snprintf(text, size, "[%s%%%u]:%u", ip, addr->scope_id,
					  addr->port);
		else
			length = snprintf(text, size, "[%s]:%u", ip, addr->port);
	}
	return (size_t)length < size ? 0 : -ERANGE;
}
