/* SPDX-License-Identifier: MIT */
/* Circular lists whose nodes know whether they are on one. */
#ifndef AMR_LIST_H
#define AMR_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
	struct list *next;
	struct list *prev;
};

#define list_owner(node, type, member) ((type *)((char *)(node) - offsetof(type, member)))

static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

/* For a node: that it is on no list. */
static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

/* Takes @node off the list that it is on, if any. */
static inline void list_append(struct list *list, struct list *node)
{
	list_remove(node);
	node->next = list;
	node->prev = list->prev;
	list->prev->next = node;
	list->prev = node;
}

/* Moves all of @from to the end of @to. */
static inline void list_append_all(struct list *to, struct list *from)
{
	if (list_empty(from))
		return;
	from->next->prev = to->prev;
	to->prev->next = from->next;
	from->prev->next = to;
	to->prev = from->prev;
	list_init(from);
}

#endif
