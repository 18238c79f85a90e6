// SPDX-License-Identifier: MIT
/*
 * Regions by address, in logarithmic time. They may overlap, so each place knows how far the
 * regions below it reach. The tree is a treap, and the regions' random handles keep it balanced.
 */
#include "region/region.h"

/* NOLINTBEGIN(misc-no-recursion): no deeper than the tree */

static uintptr_t region_end(const struct amrdma_region *region)
{
	return (uintptr_t)region->data + region->size;
}

static uintptr_t tree_reach(const struct amrdma_region *tree)
{
	return tree ? tree->place.reach : 0;
}

static bool region_precedes(const struct amrdma_region *a, const struct amrdma_region *b)
{
	return a->data == b->data ? a < b : a->data < b->data;
}

static struct amrdma_region *tree_update(struct amrdma_region *tree)
{
	uintptr_t below = max(tree_reach(tree->place.left), tree_reach(tree->place.right));

	tree->place.reach = max(region_end(tree), below);
	return tree;
}

/* All of @low must precede all of @high. */
static struct amrdma_region *trees_join(struct amrdma_region *low, struct amrdma_region *high)
{
	if (!low || !high)
		return low ?: high;
	if (low->handle > high->handle) {
		low->place.right = trees_join(low->place.right, high);
		return tree_update(low);
	}
	high->place.left = trees_join(low, high->place.left);
	return tree_update(high);
}

/* Divides @tree into what precedes @at and what follows it. @at itself is in neither. */
static void tree_split(struct amrdma_region *tree, const struct amrdma_region *at,
		       struct amrdma_region **low, struct amrdma_region **high)
{
	if (!tree) {
		*low = NULL;
		*high = NULL;
	} else if (tree == at) {
		*low = tree->place.left;
		*high = tree->place.right;
	} else if (region_precedes(tree, at)) {
		tree_split(tree->place.right, at, &tree->place.right, high);
		*low = tree_update(tree);
	} else {
		tree_split(tree->place.left, at, low, &tree->place.left);
		*high = tree_update(tree);
	}
}

/* NOLINTEND(misc-no-recursion) */

void amr_index_add(struct amrdma_region **root, struct amrdma_region *region)
{
	struct amrdma_region *low, *high;

	tree_split(*root, region, &low, &high);
	region->place = (struct amr_place) { .reach = region_end(region) };
	*root = trees_join(trees_join(low, region), high);
}

/* Takes a region that is not there too. */
void amr_index_remove(struct amrdma_region **root, const struct amrdma_region *region)
{
	struct amrdma_region *low, *high;

	tree_split(*root, region, &low, &high);
	*root = trees_join(low, high);
}

/* Returns any region that has all of these bytes, or NULL. */
struct amrdma_region *amr_index_find(struct amrdma_region *root, const void *data, size_t size)
{
	uintptr_t start = (uintptr_t)data, end = start + size;
	struct amrdma_region *tree = root;

	while (tree && end >= start) {
		bool starts_in_time = (uintptr_t)tree->data <= start;

		if (starts_in_time && region_end(tree) >= end)
			return tree;
		/* If this one starts in time, so do all on its left. */
		if (!starts_in_time || tree_reach(tree->place.left) >= end)
			tree = tree->place.left;
		else
			tree = tree->place.right;
	}
	return NULL;
}
