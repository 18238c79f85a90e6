// SPDX-License-Identifier: MIT
/* The library's own regions, and the pool of those that were freed. */
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "region/region.h"

#define POOLED_MAX	(64U << 20)

/* Whole pages, in eight sizes for each doubling, so that neighbouring sizes share. */
static size_t rounded(size_t size)
{
	size_t step = (size_t)getpagesize();

	while (size <= POOLED_MAX && step * 16 < size)
		step *= 2;
	return (size + step - 1) & ~(step - 1);
}

static struct list *pool_list(struct memory *memory, size_t mapped)
{
	return &memory->pool[(63 - __builtin_clzll(mapped)) % POOL_LISTS];
}

static struct amrdma_region *take_pooled(struct memory *memory, size_t mapped, unsigned int rights,
					 unsigned int numa_node)
{
	struct list *list = pool_list(memory, mapped), *node;
	struct amrdma_region *found = NULL;

	pthread_mutex_lock(&memory->lock);
	for (node = list->prev; node != list; node = node->prev) {
		struct amrdma_region *region = list_owner(node, struct amrdma_region, node);

		if (region->mapped == mapped && region->flags == rights &&
		    region->numa_node == numa_node) {
			list_remove(node);
			memory->pooled_bytes -= mapped;
			found = region;
			break;
		}
	}
	pthread_mutex_unlock(&memory->lock);
	return found;
}

int amr_region_alloc(struct memory *memory, size_t size, unsigned int rights,
		     struct amrdma_region **result)
{
	size_t mapped = rounded(size);
	struct amrdma_region *region;
	unsigned int numa_node = 0;
	void *data;
	int err;

	getcpu(NULL, &numa_node);
	region = take_pooled(memory, mapped, rights, numa_node);
	if (region) {
		region->refs = 1;
		region->size = size;
		*result = region;
		return 0;
	}

	data = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return -ENOMEM;
	region = amr_region_create(memory, data, size, rights);
	if (!region) {
		munmap(data, mapped);
		return -ENOMEM;
	}
	region->mapped = mapped;
	region->numa_node = numa_node;
	/* Pinning is the first touch, so the pages come from this thread's node. */
	err = amr_region_pin(region, mapped);
	if (err)
		amr_region_destroy(region);
	else
		*result = region;
	return err;
}

/* Returns whether the pool has taken the region, which has no references left. */
bool amr_region_recycle(struct amrdma_region *region)
{
	struct memory *memory = region->memory;
	bool taken;

	if (!region->mapped || region->located || region->deregistered)
		return false;
	pthread_mutex_lock(&memory->lock);
	taken = !memory->closed && memory->pooled_bytes + region->mapped <= POOLED_MAX;
	if (taken) {
		list_append(pool_list(memory, region->mapped), &region->node);
		memory->pooled_bytes += region->mapped;
	}
	pthread_mutex_unlock(&memory->lock);
	return taken;
}

/* Empties the pool. Returns whether there was anything in it. */
bool amr_memory_trim(struct memory *memory)
{
	struct list all, *node;

	list_init(&all);
	pthread_mutex_lock(&memory->lock);
	for (int i = 0; i < POOL_LISTS; i++)
		list_append_all(&all, &memory->pool[i]);
	memory->pooled_bytes = 0;
	pthread_mutex_unlock(&memory->lock);

	if (list_empty(&all))
		return false;
	for (node = all.next; node != &all;) {
		struct amrdma_region *region = list_owner(node, struct amrdma_region, node);

		node = node->next;
		amr_region_destroy(region);
	}
	return true;
}
