// SPDX-License-Identifier: GPL-2.0
/*
 * The table of all namespaces' lanes, by number. It holds no references: a lane's teardown
 * takes it out before dropping its own.
 *
 * A key has one listed lane, however many connections race to be it. The node with the lower
 * ID elects the first that it sees, and rejects or drops the rest. The other node lists the
 * lane once it knows of the choice: its own request was accepted, or a frame came on a
 * connection that it accepted.
 */
#include <crypto/algapi.h>
#include <linux/xarray.h>

#include "base/params.h"
#include "lane/lane.h"

/* More than a node has pairs of devices and lanes, so that no one address can take them all. */
#define LANES_PER_ADDRESS	64

/* Its lock also guards entry.listed. Numbers rise, so the last match is the newest. */
static DEFINE_XARRAY_FLAGS(lanes, XA_FLAGS_LOCK_BH);
/* The lanes in the table, and those that are not their link's first. Written under its lock. */
static unsigned int lanes_all, lanes_added;

/* Under the table's lock. Unlike xa_for_each(), this does not descend anew for each lane. */
static struct amrdma_lane *table_step(struct xa_state *xas)
{
	struct amrdma_lane *lane;

	do {
		lane = xas_next_entry(xas, ULONG_MAX);
	} while (xa_is_zero(lane));	/* a number that is only reserved */
	return lane;
}

/* The key of the lane that @conn would serve, given the other side's greeting. */
struct amrdma_lane_key amrdma_lane_key(const struct amrdma_conn *conn,
				       const struct amrdma_wire_greeting *greeting)
{
	return (struct amrdma_lane_key) {
		.node = le64_to_cpu(greeting->node),
		.own_node = conn->node->id,
		.interface = le32_to_cpu(greeting->interface),
		.own_interface = amrdma_conn_interface(conn),
		.index = le32_to_cpu(greeting->lane),
	};
}

/*
 * The parameter max_links counts lanes. No quota here counts the lanes that other nodes add, so
 * added lanes get only half of it, and cannot keep a link's first lane out.
 *
 * Without the table's lock this is a hint. It takes no lock, since a user can ask in a loop.
 */
bool amrdma_table_has_room(u64 index)
{
	unsigned int max = READ_ONCE(amrdma_max_links);

	if (index && !READ_ONCE(amrdma_lanes) && READ_ONCE(lanes_added) >= max / 2)
		return false;
	return READ_ONCE(lanes_all) < max;
}

static bool address_has_room(const struct amrdma_lane *new)
{
	struct amrdma_lane *lane;
	XA_STATE(xas, &lanes, 0);
	unsigned int same = 0;

	lockdep_assert_held(&lanes.xa_lock);
	while ((lane = table_step(&xas)))
		same += lane->node == new->node && amrdma_addr_same_ip(&lane->addr, &new->addr);
	return same < LANES_PER_ADDRESS;
}

/*
 * A job hands the address from which a flow arrives to all its nodes. They may lack the subnet of
 * an added lane, so such a lane goes by the address of its link's first.
 */
static void lane_name(struct amrdma_lane *new)
{
	struct amrdma_lane *lane;
	XA_STATE(xas, &lanes, 0);

	lockdep_assert_held(&lanes.xa_lock);
	while (new->roams && new->key.index && (lane = table_step(&xas))) {
		if (lane->node == new->node && lane->key.node == new->key.node && !lane->key.index)
			new->paths.name = lane->addr;
	}
}

static void table_count(const struct amrdma_lane *lane, int change)
{
	lockdep_assert_held(&lanes.xa_lock);
	WRITE_ONCE(lanes_all, lanes_all + change);
	if (lane->key.index)
		WRITE_ONCE(lanes_added, lanes_added + change);
}

/* Numbers the lane, and enters it unlisted. A lane that is refused leaves a gap in the numbers. */
int amrdma_table_add(struct amrdma_lane *lane)
{
	static atomic_long_t last_number;
	unsigned long number = atomic_long_inc_return(&last_number);
	int err;

	lane->entry.number = number;
	/*
	 * Only an acceptor with the higher ID waits for a frame. A node that dials itself opens
	 * flows from the dialling end only.
	 */
	lane->entry.list_on_frame = !lane->dialled && lane->key.own_node > lane->key.node;

	/* Reserved first, so that the store needs no memory and keeps the lock after the check. */
	err = xa_reserve_bh(&lanes, number, GFP_KERNEL);
	if (err)
		return err;
	xa_lock_bh(&lanes);
	/* Under the lock, so that amrdma_table_kill() finds any lane that this has let in. */
	if (amrdma_node_stopped(lane->node))
		err = -EHOSTUNREACH;
	else if (!amrdma_table_has_room(lane->key.index) || !address_has_room(lane))
		err = -EXFULL;
	if (err) {
		__xa_erase(&lanes, number);
	} else {
		lane_name(lane);
		__xa_store(&lanes, number, lane, GFP_NOWAIT);
		table_count(lane, 1);
	}
	xa_unlock_bh(&lanes);
	return err;
}

void amrdma_table_remove(struct amrdma_lane *lane)
{
	xa_lock_bh(&lanes);
	__xa_erase(&lanes, lane->entry.number);
	table_count(lane, -1);
	xa_unlock_bh(&lanes);
	wake_up_all(&amrdma_lanes_wait);
}

/* For a lane that the other node has elected. */
void amrdma_table_list(struct amrdma_lane *lane)
{
	xa_lock_bh(&lanes);
	lane->entry.listed = true;
	xa_unlock_bh(&lanes);
	wake_up_all(&amrdma_lanes_wait);
}

/* A dialler sends frames only on the lane that it has elected. */
void amrdma_table_note_frame(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lane->lock);
	if (!lane->entry.list_on_frame)
		return;
	WRITE_ONCE(lane->entry.list_on_frame, false);
	amrdma_table_list(lane);
}

static struct amrdma_lane *lane_hold(struct amrdma_lane *lane)
{
	lockdep_assert_held(&lanes.xa_lock);
	if (lane)
		kref_get(&lane->ref);
	return lane;
}

/* A lane that the other node has given up may still be listed here, beside its successor. */
static struct amrdma_lane *table_find_listed(const struct amrdma_lane_key *key)
{
	struct amrdma_lane *lane, *found = NULL;
	XA_STATE(xas, &lanes, 0);

	while ((lane = table_step(&xas))) {
		if (lane->entry.listed && !amrdma_lane_dead(lane) &&
		    !memcmp(&lane->key, key, sizeof(*key)))
			found = lane;
	}
	return lane_hold(found);
}

/* Lists @lane and returns NULL, or returns a reference to the one that came first. */
struct amrdma_lane *amrdma_table_elect(struct amrdma_lane *lane)
{
	struct amrdma_lane *rival;

	xa_lock_bh(&lanes);
	rival = table_find_listed(&lane->key);
	lane->entry.listed = !rival;
	xa_unlock_bh(&lanes);
	wake_up_all(&amrdma_lanes_wait);
	return rival;
}

/* Returns a reference to the listed lane of @key, or NULL. */
struct amrdma_lane *amrdma_table_find(const struct amrdma_lane_key *key)
{
	struct amrdma_lane *lane;

	xa_lock_bh(&lanes);
	lane = table_find_listed(key);
	xa_unlock_bh(&lanes);
	return lane;
}

/* Returns a reference to that end of the lane with @id, or NULL. The ID is a secret. */
struct amrdma_lane *amrdma_table_find_id(struct amrdma_node *node, const u8 *id, bool dialled)
{
	struct amrdma_lane *lane, *found = NULL;
	XA_STATE(xas, &lanes, 0);

	xa_lock_bh(&lanes);
	while ((lane = table_step(&xas))) {
		if (lane->node == node && lane->dialled == dialled && !amrdma_lane_dead(lane) &&
		    !crypto_memneq(lane->id, id, sizeof(lane->id)))
			found = lane;
	}
	lane_hold(found);
	xa_unlock_bh(&lanes);
	return found;
}

/*
 * Returns a reference to the first lane of @node from @number on, or NULL. A NULL @node stands
 * for all. Users can ask in a loop, so it holds the lock for one lane at a time, and may sleep.
 */
struct amrdma_lane *amrdma_table_next(struct amrdma_node *node, u64 number)
{
	unsigned long index = min_t(u64, number, ULONG_MAX);
	struct amrdma_lane *lane;
	bool other;

	for (;; index++) {
		xa_lock_bh(&lanes);
		lane = xa_find(&lanes, &index, ULONG_MAX, XA_PRESENT);
		other = lane && node && lane->node != node;
		if (!other)
			lane_hold(lane);
		xa_unlock_bh(&lanes);
		if (!other)
			return lane;
		cond_resched();
	}
}

/* For a walk, which starts with NULL: trades the reference to @lane for one to the next. */
struct amrdma_lane *amrdma_table_advance(struct amrdma_node *node, struct amrdma_lane *lane)
{
	u64 number = lane ? lane->entry.number + 1 : 0;

	if (lane)
		amrdma_lane_put(lane);
	return amrdma_table_next(node, number);
}

/* Kills the lanes of @node, or with NULL all. */
void amrdma_table_kill(struct amrdma_node *node)
{
	struct amrdma_lane *lane;
	XA_STATE(xas, &lanes, 0);

	xa_lock_bh(&lanes);
	while ((lane = table_step(&xas))) {
		if (!node || lane->node == node)
			amrdma_lane_kill(lane);
	}
	xa_unlock_bh(&lanes);
}

/* Not xa_empty(), since a reservation that failed may have left empty nodes behind. */
static bool table_empty(void)
{
	unsigned long number = 0;

	return !xa_find(&lanes, &number, ULONG_MAX, XA_PRESENT);
}

/* Kills every lane, and waits until it has gone. Nobody may be making lanes any more. */
void amrdma_table_exit(void)
{
	amrdma_table_kill(NULL);
	wait_event(amrdma_lanes_wait, table_empty());
	xa_destroy(&lanes);
}
