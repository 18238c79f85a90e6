// SPDX-License-Identifier: GPL-2.0
/*
 * This node's identity and its links.
 *
 * A pair of devices has one listed link, however many connections race to be
 * it. The node with the lower ID elects the first that it sees, and rejects or
 * drops the rest. The other node lists the link once it knows of the choice:
 * its own request was accepted, or a frame came on a connection it accepted.
 */
#include <crypto/algapi.h>
#include <linux/delay.h>
#include <linux/random.h>

#include "lane/keepalive.h"
#include "base/params.h"
#include "lane/table.h"

#define DRAIN_MS	1000
/* More than a node has pairs of devices and lanes, so that no one address can take all links. */
#define LINKS_PER_ADDRESS	64

u64 amrdma_node_id;
DECLARE_WAIT_QUEUE_HEAD(amrdma_node_wait);

static DEFINE_SPINLOCK(links_lock);
static LIST_HEAD(links);
/* Those of them that lead to a node. */
static struct rb_root numbered = RB_ROOT;
static u64 last_number;
static bool stopping;

void amrdma_node_init(void)
{
	amrdma_node_id = get_random_u64();
}

struct amrdma_pair amrdma_node_pair(const struct amrdma_conn *conn,
				    const struct amrdma_wire_greeting *greeting)
{
	return (struct amrdma_pair) {
		.node = le64_to_cpu(greeting->node),
		.device = le32_to_cpu(greeting->device),
		.own_device = conn->id->device->index,
		.lane = le32_to_cpu(greeting->lane),
	};
}

static bool has_room(const struct amrdma_addr *addr)
{
	unsigned int all = 0, same = 0;
	struct amrdma_link *link;

	lockdep_assert_held(&links_lock);
	list_for_each_entry(link, &links, all) {
		all += !link->local_frame;
		same += !memcmp(link->addr.ip, addr->ip, sizeof(addr->ip));
	}
	return all < READ_ONCE(amrdma_max_links) && same < LINKS_PER_ADDRESS;
}

#define numbered_link(node) rb_entry(node, struct amrdma_link, by_number)

static bool number_less(struct rb_node *a, const struct rb_node *b)
{
	return numbered_link(a)->number < numbered_link(b)->number;
}

/* Never fails for a local link. */
int amrdma_node_add(struct amrdma_link *link)
{
	int err = 0;

	spin_lock(&links_lock);
	if (link->local_frame || has_room(&link->addr))
		list_add(&link->all, &links);
	else
		err = -EXFULL;
	if (!err && !link->local_frame) {
		link->number = ++last_number;
		rb_add(&link->by_number, &numbered, number_less);
	}
	spin_unlock(&links_lock);
	return err;
}

void amrdma_node_remove(struct amrdma_link *link)
{
	spin_lock(&links_lock);
	list_del(&link->all);
	if (link->number)
		rb_erase(&link->by_number, &numbered);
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

/* Returns a reference to that end of the link with @id, or NULL. */
struct amrdma_link *amrdma_node_find_id(const u8 *id, bool dialled)
{
	struct amrdma_link *link, *found = NULL;

	spin_lock(&links_lock);
	list_for_each_entry(link, &links, all) {
		if (!link->local_frame && link->dialled == dialled && !amrdma_link_dead(link) &&
		    !crypto_memneq(link->id, id, sizeof(link->id))) {
			kref_get(&link->ref);
			found = link;
			break;
		}
	}
	spin_unlock(&links_lock);
	return found;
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

/* Returns a reference to the first link to a node from @number on, or NULL. */
struct amrdma_link *amrdma_node_next(u64 number)
{
	struct amrdma_link *found = NULL;
	struct rb_node *node;

	spin_lock(&links_lock);
	for (node = numbered.rb_node; node;) {
		if (numbered_link(node)->number >= number) {
			found = numbered_link(node);
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	if (found)
		kref_get(&found->ref);
	spin_unlock(&links_lock);
	return found;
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

/* Gives flows a moment to finish, and links to leave. Those that come or go may be missed. */
void amrdma_node_drain(void)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(DRAIN_MS);
	struct amrdma_link *link;
	unsigned int n;
	bool busy;

	do {
		busy = false;
		for (n = 0; (link = nth_link(n)); n++) {
			busy |= amrdma_link_wind_down(link);
			amrdma_link_put(link);
		}
		if (busy)
			msleep(20);
	} while (busy && time_before(jiffies, deadline));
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
