// SPDX-License-Identifier: MIT
/* amrdma doctor's look at the RDMA devices, their ports and their addresses. */
#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "doctor.h"

#define DEVICES		"/sys/class/infiniband"

struct port {
	const char *device;
	int number;
	struct ibv_port_attr attr;
	char interface[IF_NAMESIZE + 1];
};

static struct ifaddrs *interfaces;

/* RoCE and iWARP name it beside the first GID, unless it is down. IPoIB shares the parent. */
static void find_interface(struct port *port)
{
	char pattern[128], number[16];
	glob_t found;

	if (read_line(port->interface, sizeof(port->interface),
		      DEVICES "/%s/ports/%d/gid_attrs/ndevs/0", port->device, port->number) ||
	    read_line(port->interface, sizeof(port->interface), DEVICES "/%s/parent", port->device))
		return;
	snprintf(pattern, sizeof(pattern), DEVICES "/%s/device/net/*", port->device);
	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = found.gl_pathc; i--;) {
		read_line(number, sizeof(number), "%s/dev_port", found.gl_pathv[i]);
		if (found.gl_pathc == 1 || strtol(number, NULL, 10) == port->number - 1)
			snprintf(port->interface, sizeof(port->interface), "%s",
				 strrchr(found.gl_pathv[i], '/') + 1);
	}
	globfree(&found);
}

/* Every interface has a link-local address, which hardly anyone means to use. */
static bool is_usable(const struct sockaddr *addr)
{
	if (addr && addr->sa_family == AF_INET6)
		return !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)addr)->sin6_addr);
	return addr && addr->sa_family == AF_INET;
}

/* The address may be on a VLAN or a bond above @interface. The kernel bounds the depth. */
static const struct ifaddrs *find_address(const char *interface) /* NOLINT(misc-no-recursion) */
{
	const struct ifaddrs *entry;
	char pattern[64];
	glob_t upper;

	for (entry = interfaces; entry; entry = entry->ifa_next) {
		if (!strcmp(entry->ifa_name, interface) && is_usable(entry->ifa_addr))
			return entry;
	}
	snprintf(pattern, sizeof(pattern), "/sys/class/net/%s/upper_*", interface);
	if (glob(pattern, 0, NULL, &upper))
		return NULL;
	for (size_t i = 0; i < upper.gl_pathc && !entry; i++)
		entry = find_address(strrchr(upper.gl_pathv[i], '/') + strlen("/upper_"));
	globfree(&upper);
	return entry;
}

static bool policy_allows(const char *device)
{
	char list[4096], *rest = list, *name;

	if (!read_line(list, sizeof(list), "/sys/module/amrdma/parameters/devices"))
		return true;
	while ((name = strsep(&rest, ", "))) {
		if (!strcmp(name, device))
			return true;
	}
	return false;
}

/* A spare port is no fault, so these only warn. Returns whether links can use the port. */
static bool check_port(struct port *port)
{
	bool ethernet = port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	char address[NI_MAXHOST] = "";
	const struct ifaddrs *entry;

	find_interface(port);
	entry = find_address(port->interface);
	if (port->attr.state != IBV_PORT_ACTIVE) {
		finding(WARNING, "%s port %d is not active (%s); check its cable", port->device,
			port->number, ibv_port_state_str(port->attr.state));
		if (!ethernet)
			remedy("sudo systemctl start opensm   # if there is no subnet manager");
		else if (*port->interface)
			remedy("sudo ip link set %s up", quoted(port->interface));
	} else if (!*port->interface) {
		finding(WARNING, "%s port %d has no network interface", port->device, port->number);
		if (!ethernet)
			remedy("sudo modprobe ib_ipoib");
	} else if (!entry) {
		finding(WARNING, "%s port %d: %s has no IP address", port->device, port->number,
			port->interface);
		remedy("sudo ip address add ADDRESS/PREFIX dev %s", quoted(port->interface));
	} else if (!policy_allows(port->device)) {
		finding(WARNING, "site policy does not allow %s", port->device);
		remedy("echo | sudo tee /sys/module/amrdma/parameters/devices   # allows all");
	} else {
		getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_in6), address, sizeof(address),
			    NULL, 0, NI_NUMERICHOST);
		finding(FINE, "%s port %d is active on %s, at %s", port->device, port->number,
			entry->ifa_name, address);
		return true;
	}
	return false;
}

/* Returns how many of its ports are usable, or -1 if that cannot be told. */
static int check_device(struct ibv_device *device)
{
	struct port port = { .device = ibv_get_device_name(device) };
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attr;
	int usable = 0;

	if (!context || ibv_query_device(context, &attr)) {
		finding(WARNING, "cannot examine %s, though amrdma may work: %s", port.device,
			strerror(errno));
		remedy("sudo amrdma doctor");
		usable = -1;
	}
	for (port.number = 1; usable >= 0 && port.number <= attr.phys_port_cnt; port.number++)
		usable += !ibv_query_port(context, port.number, &port.attr) && check_port(&port);
	if (context)
		ibv_close_device(context);
	return usable;
}

static void no_device(void)
{
	const char *interface = "INTERFACE";
	glob_t found;

	if (!glob(DEVICES "/*", 0, NULL, &found)) {
		finding(WARNING, "rdma-core does not see %s, though amrdma may work",
			strrchr(found.gl_pathv[0], '/') + 1);
		remedy("sudo modprobe ib_uverbs && sudo apt install ibverbs-providers");
		globfree(&found);
		return;
	}
	for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
		if (!(entry->ifa_flags & IFF_LOOPBACK) && is_usable(entry->ifa_addr)) {
			interface = entry->ifa_name;
			break;
		}
	}
	finding(FAULT, "no RDMA device; Soft-RoCE makes one of an ordinary network card");
	remedy("sudo modprobe rdma_rxe && sudo rdma link add rxe0 type rxe netdev %s",
	       quoted(interface));
}

void check_fabric(void)
{
	struct ibv_device **devices;
	bool usable = false;
	int count = 0;

	if (getifaddrs(&interfaces))
		die(EXIT_FAILURE, "cannot list the network interfaces: %s", strerror(errno));
	devices = ibv_get_device_list(&count);
	for (int i = 0; devices && i < count; i++)
		usable |= check_device(devices[i]) != 0;
	if (!devices || !count)
		no_device();
	else if (!usable)
		finding(FAULT, "no RDMA port is usable, so only this node can be reached");
	if (devices)
		ibv_free_device_list(devices);
	freeifaddrs(interfaces);
}
