// SPDX-License-Identifier: GPL-2.0
/*
 * Root's say in where links may go: devices, subnets, the traffic class and the ACK timeout. It is
 * checked when a connection is made, so a change leaves established ones alone.
 */
#include <linux/inet.h>
#include <linux/moduleparam.h>
#include <net/ipv6.h>

#include "rdma/policy.h"

#define LIST_MAX	1024
#define SEPARATORS	" ,\n"
/* rdma_cm's own is 0.5 s or more on RoCE, and each lost packet would stall a lane for so long. */
#define ROCE_ACK_TIMEOUT_MS	64
/* A queue pair's timeout is this, times a power of two. */
#define ACK_TIMEOUT_UNIT_NS	4096

/* Kept as root wrote it, and parsed at each use. An empty list allows everything. */
struct list {
	/* Returns whether @entry covers @what, which may be NULL, or -EINVAL. */
	int (*covers)(const char *entry, size_t length, const void *what);
	char text[LIST_MAX];
};

static DEFINE_MUTEX(policy_lock);
static u8 traffic_class;
static unsigned int ack_timeout_ms;

static int device_covers(const char *entry, size_t length, const void *name)
{
	/* A pattern or a port would match nothing, without a word. */
	if (length >= IB_DEVICE_NAME_MAX || strcspn(entry, "*?[!:/") < length)
		return -EINVAL;
	return name && strlen(name) == length && !memcmp(entry, name, length);
}

static int subnet_covers(const char *entry, size_t length, const void *addr)
{
	char text[INET6_ADDRSTRLEN + 4], *rest = text, *start;
	struct in6_addr subnet = {}, ip;
	u8 prefix, most = 128;

	if (length >= sizeof(text))
		return -EINVAL;
	strscpy(text, entry, length + 1);
	start = strsep(&rest, "/");
	if (in4_pton(start, -1, &subnet.s6_addr[12], '\0', NULL)) {
		subnet.s6_addr16[5] = htons(0xffff);
		most = 32;
	} else if (!in6_pton(start, -1, subnet.s6_addr, '\0', NULL)) {
		return -EINVAL;
	}
	prefix = most;
	if (rest && (kstrtou8(rest, 10, &prefix) || prefix > most))
		return -EINVAL;
	if (!addr)
		return 0;
	memcpy(&ip, addr, sizeof(ip));
	return ipv6_addr_v4mapped(&ip) == ipv6_addr_v4mapped(&subnet) &&
	       ipv6_prefix_equal(&ip, &subnet, 128 - most + prefix);
}

static struct list devices = { .covers = device_covers };
static struct list subnets = { .covers = subnet_covers };

static int list_search(const struct list *list, const char *text, const void *what)
{
	int ret = 0;

	for (text += strspn(text, SEPARATORS); *text && !ret; text += strspn(text, SEPARATORS)) {
		size_t length = strcspn(text, SEPARATORS);

		ret = list->covers(text, length, what);
		text += length;
	}
	return ret;
}

static bool list_allows(const struct list *list, const void *what)
{
	bool allowed;

	mutex_lock(&policy_lock);
	allowed = !list->text[0] || list_search(list, list->text, what) > 0;
	mutex_unlock(&policy_lock);
	return allowed;
}

bool amrdma_policy_allows_device(const struct ib_device *device)
{
	return list_allows(&devices, device->name);
}

bool amrdma_policy_allows_addr(const struct amrdma_addr *addr)
{
	return list_allows(&subnets, addr->ip);
}

/* Call before @id resolves a route or listens. With 0, rdma_cm's own default stays. */
void amrdma_policy_apply(struct rdma_cm_id *id)
{
	if (traffic_class)
		rdma_set_service_type(id, traffic_class);
}

/*
 * Call once @id has its device, and before it has a route or a queue pair. On InfiniBand the
 * subnet manager knows best, and a software device is too slow for a short timeout.
 */
void amrdma_policy_set_ack_timeout(struct rdma_cm_id *id)
{
	u64 ms = READ_ONCE(ack_timeout_ms);

	if (!ms && rdma_protocol_roce(id->device, id->port_num) && !ib_uses_virt_dma(id->device))
		ms = ROCE_ACK_TIMEOUT_MS;
	if (ms)
		rdma_set_ack_timeout(id, min(fls64(ms * NSEC_PER_MSEC / ACK_TIMEOUT_UNIT_NS), 31));
}

static int list_set(const char *value, const struct kernel_param *param)
{
	struct list *list = param->arg;

	if (strlen(value) >= LIST_MAX)
		return -ENOSPC;
	/* Nothing covers NULL, so this parses every entry. */
	if (list_search(list, value, NULL))
		return -EINVAL;
	mutex_lock(&policy_lock);
	strscpy(list->text, value + strspn(value, SEPARATORS), LIST_MAX);
	strim(list->text);
	mutex_unlock(&policy_lock);
	return 0;
}

/* The module's parameter lock keeps list_set() out. */
static int list_get(char *buffer, const struct kernel_param *param)
{
	const struct list *list = param->arg;

	return sysfs_emit(buffer, "%s\n", list->text);
}

static const struct kernel_param_ops list_ops = {
	.set = list_set,
	.get = list_get,
};

module_param_cb(devices, &list_ops, &devices, 0644);
MODULE_PARM_DESC(devices, "RDMA devices that links may use, as mlx5_0,mlx5_1 (default: all)");
module_param_cb(subnets, &list_ops, &subnets, 0644);
MODULE_PARM_DESC(subnets, "Where other nodes may be, as 192.0.2.0/24,2001:db8::/64 (default: all)");
module_param(traffic_class, byte, 0444);
MODULE_PARM_DESC(traffic_class, "IP traffic class of links, or 0 for the device's (default: 0)");
module_param(ack_timeout_ms, uint, 0644);
MODULE_PARM_DESC(ack_timeout_ms, "Resend a packet after this long, or 0 to choose (default: 0)");
