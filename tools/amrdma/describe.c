// SPDX-License-Identifier: MIT
/* What a bug report needs to know of a node. */
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli.h"
#include "doctor.h"

static void describe_port(FILE *out, struct ibv_context *context, int port)
{
	struct ibv_port_attr attr;
	char rate[64];

	if (ibv_query_port(context, port, &attr))
		return;
	read_line(rate, sizeof(rate), "%s/ports/%d/rate", context->device->ibdev_path, port);
	fprintf(out, "  port %d: %s, %s, MTU %d, %s\n", port, ibv_port_state_str(attr.state),
		context->device->transport_type == IBV_TRANSPORT_IWARP ? "iWARP" :
		attr.link_layer == IBV_LINK_LAYER_ETHERNET ? "RoCE" : "InfiniBand",
		128 << attr.active_mtu, rate);
}

static void describe_device(FILE *out, struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	char path[PATH_MAX], driver[PATH_MAX] = "";
	struct ibv_device_attr attr = {};

	snprintf(path, sizeof(path), "%s/device/driver", device->ibdev_path);
	/* A software device has no driver there. Its description may hold the host's name. */
	if (readlink(path, driver, sizeof(driver) - 1) < 0)
		snprintf(driver, sizeof(driver), "in software");
	if (context)
		ibv_query_device(context, &attr);
	fprintf(out, "%s: driver %s, firmware %s, vendor %#x, part %u\n", device->name,
		basename(driver), *attr.fw_ver ? attr.fw_ver : "unknown", attr.vendor_id,
		attr.vendor_part_id);
	if (!context)
		return;
	for (int port = 1; port <= attr.phys_port_cnt; port++)
		describe_port(out, context, port);
	ibv_close_device(context);
}

char *describe_node(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct utsname system = {};
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		die(EXIT_FAILURE, "out of memory");
	uname(&system);
	fprintf(out, "amrdma " AMRDMA_VERSION ", Linux %s on %s, %ld CPUs, pages of %ld KiB\n",
		system.release, system.machine, sysconf(_SC_NPROCESSORS_ONLN),
		sysconf(_SC_PAGESIZE) / 1024);
	for (size_t i = 0; devices && devices[i]; i++)
		describe_device(out, devices[i]);
	if (devices)
		ibv_free_device_list(devices);
	if (fclose(out))
		die(EXIT_FAILURE, "out of memory");
	return text;
}
