// SPDX-License-Identifier: GPL-2.0
/*
 * This node's identity and its links.
 *
 * A pair of devices has one listed link, however many connections race to be
 * it. The node with the lower ID elects the first that it sees, and rejects or
 * drops the rest. The other node lists the link once it knows of the choice:
 * its own request was accepted, or a frame came on a connection it accepted.
 */
#include <linux/delay.h>
#include <linux/random.h>

#include "node.h"

#define DRAIN_MS	1000

u64 amrdma_node_id;
DECLARE_WAIT_QUEUE_HEAD(amrdma_node_wait);

static DEFINE_SPINLOCK(links_lock);
static LIST_HEAD(links);
static bool stopping;

void amrdma_node_init(void)
{
	amrdma_node_id = get_random_u64();
}

/* Fills in all but the link ID. */
void amrdma_node_hello(struct amrdma_wire_hello *hello, const struct ib_device *device,
		       enum amrdma_hello_status status)
{
	hello->magic = cpu_to_le32(AMRDMA_WIRE_MAGIC);
	hello->version = cpu_to_le16(AMRDMA_WIRE_VERSION);
	hello->status = cpu_to_le16(status);
	hello->features = 0;
	hello->receives = cpu_to_le32(AMRDMA_RECEIVES);
	hello->node = cpu_to_le64(amrdma_node_id);
	hello->device = cpu_to_le32(device->index);
	hello->reserved = 0;
}

/* Takes in the other node's hello, before the link is listed or started. */
void amrdma_node_meet(struct amrdma_link *link, const struct amrdma_wire_hello *hello)
{
	struct rdma_cm_id *id = link->conn->id;

	link->pair.node = le64_to_cpu(hello->node);
	link->pair.device = le32_to_cpu(hello->device);
	link->pair.own_device = id->device->index;
	link->peer_receives = le32_to_cpu(hello->receives);
	amrdma_addr_from_socket(&link->addr, &id->route.addr.dst_addr);
}

void amrdma_node_add(struct amrdma_link *link)
{
	spin_lock(&links_lock);
	list_add(&link->all, &links);
	spin_unlock(&links_lock);
}

void amrdma_node_remove(struct amrdma_link *link)
{
	spin_lock(&links_lock);
	list_del(&link->all);
	spin_unlock(&links_lock);
	wake_up_all(&amrdma_node_wait);
}

void amrdma_node_list(struct amrdma_link *link)
{
	spin_lock(&links_lock);
	link->listed = true;
	spin_unlock(&links_lock);
	wake_up_all(&amrdma_node_wait);
}

static struct amrdma_link *find(const struct amrdma_pair *pair)
{
	struct amrdma_link *link;

	lockdep_assert_held(&links_lock);
	list_for_each_entry(link, &links, all) {
		if (link->listed && !amrdma_link_dead(link) &&
		    !memcmp(&link->pair, pair, sizeof(*pair))) {
			kref_get(&link->ref);
			return link;
		}
	}
	return NULL;
}

/* Returns a reference to the listed link of @pair, or NULL. */
struct amrdma_link *amrdma_node_find(const struct amrdma_pair *pair)
{
	struct amrdma_link *link;

	spin_lock(&links_lock);
	link = find(pair);
	spin_unlock(&links_lock);
	return link;
}

/* Lists @link and returns NULL, or returns a reference to the one that came first. */
struct amrdma_link *amrdma_node_elect(struct amrdma_link *link)
{
	struct amrdma_link *rival;

	spin_lock(&links_lock);
	rival = find(&link->pair);
	link->listed = !rival;
	spin_unlock(&links_lock);
	wake_up_all(&amrdma_node_wait);
	return rival;
}

/* Returns a reference, or NULL past the end. */
static struct amrdma_link *nth_link(unsigned int n)
{
	struct amrdma_link *link, *found = NULL;

	spin_lock(&links_lock);
	list_for_each_entry(link, &links, all) {
		if (!n--) {
			kref_get(&link->ref);
			found = link;
			break;
		}
	}
	spin_unlock(&links_lock);
	return found;
}

/* Gives lingering flows a moment to finish. Links that come or go meanwhile may be missed. */
void amrdma_node_drain(void)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(DRAIN_MS);
	struct amrdma_link *link;
	unsigned int n;

	for (n = 0; (link = nth_link(n)); n++) {
		while (amrdma_link_busy(link) && time_before(jiffies, deadline))
			msleep(20);
		amrdma_link_put(link);
	}
}

void amrdma_node_stop(void)
{
	WRITE_ONCE(stopping, true);
	wake_up_all(&amrdma_node_wait);
}

bool amrdma_node_stopping(void)
{
	return READ_ONCE(stopping);
}

/* Nobody may be making links any more. */
void amrdma_node_exit(void)
{
	struct amrdma_link *link;

	spin_lock(&links_lock);
	list_for_each_entry(link, &links, all)
		amrdma_link_kill(link);
	spin_unlock(&links_lock);
	wait_event(amrdma_node_wait, list_empty(&links));
}
