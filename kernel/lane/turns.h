/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A queue in which users take turns, and each user's entries wait in a line of their own. So
 * more entries do not enlarge a user's share. A user stays first until it is rotated.
 */
#ifndef AMRDMA_TURNS_H
#define AMRDMA_TURNS_H

#include <linux/list.h>

struct amrdma_turns {
	struct list_head lines;
	unsigned int count;	/* of entries */
};

/* One user's. It stays in the queue when it empties, until its turn has come again. */
struct amrdma_line {
	struct list_head node;
	struct list_head entries;
};

static inline void amrdma_line_init(struct amrdma_line *line)
{
	INIT_LIST_HEAD(&line->node);
	INIT_LIST_HEAD(&line->entries);
}

static inline void amrdma_turns_add(struct amrdma_turns *turns, struct amrdma_line *line,
				    struct list_head *entry, bool first)
{
	if (first)
		list_add(entry, &line->entries);
	else
		list_add_tail(entry, &line->entries);
	if (list_empty(&line->node))
		list_add_tail(&line->node, &turns->lines);
	WRITE_ONCE(turns->count, turns->count + 1);
}

static inline void amrdma_turns_remove(struct amrdma_turns *turns, struct list_head *entry)
{
	list_del_init(entry);
	WRITE_ONCE(turns->count, turns->count - 1);
}

/* Removes the entry whose turn it is, and returns it. There must be one. */
static inline struct list_head *amrdma_turns_pop(struct amrdma_turns *turns)
{
	struct amrdma_line *line;
	struct list_head *entry;

	for (;;) {
		line = list_first_entry(&turns->lines, struct amrdma_line, node);
		if (!list_empty(&line->entries))
			break;
		list_del_init(&line->node);
	}
	entry = line->entries.next;
	amrdma_turns_remove(turns, entry);
	return entry;
}

/* Ends the turn of this line's user. */
static inline void amrdma_turns_rotate(struct amrdma_turns *turns, struct amrdma_line *line)
{
	list_move_tail(&line->node, &turns->lines);
}

#endif
