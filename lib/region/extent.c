// SPDX-License-Identifier: MIT
/*
 * The memory behind a put or get that names it by pointer. What moves is always what the pointer
 * names now. The CPU sees to that where it copies. A transfer uses a region's pages instead, and
 * a region keeps those after its addresses have been unmapped, so it is confirmed first.
 */
#include "endpoint.h"

static int extent_pin_afresh(struct memory *memory, struct extent *extent, bool written)
{
	return amr_region_register(memory, extent->data, extent->size,
				   written ? 0 : AMRDMA_REGION_CONSTANT, false, &extent->region);
}

/* Finds a region that has @extent's addresses, or else pins them for as long as @extent lasts. */
int amr_extent_pin(struct memory *memory, struct extent *extent, bool written)
{
	struct amrdma_region *region;

	pthread_mutex_lock(&memory->lock);
	region = amr_index_find(memory->writable, extent->data, extent->size);
	if (!region && !written)
		region = amr_index_find(memory->constant, extent->data, extent->size);
	if (region)
		extent->region = amr_region_get(region);
	pthread_mutex_unlock(&memory->lock);
	extent->unconfirmed = region;
	return region ? 0 : extent_pin_afresh(memory, extent, written);
}

/* Before a transfer of an unconfirmed extent: pins it afresh if its region has other pages. */
int amr_extent_confirm(struct extent *extent, bool written, bool can_verify)
{
	struct amrdma_region *found = extent->region;
	struct amrdma_cmd_verify cmd = {
		.size = sizeof(cmd),
		.flags = written ? 0 : AMRDMA_REGION_CONSTANT,
		.region = found->handle,
		.offset = amr_region_offset(found, extent->data),
		.length = extent->size,
	};
	int ret = can_verify ? amr_memory_command(found->memory, AMRDMA_CMD_VERIFY, &cmd) : 0;

	if (ret)
		return min(ret, 0);
	ret = extent_pin_afresh(found->memory, extent, written);
	if (!ret)
		amr_region_put(found);
	/* With a module that cannot tell, a program with no room to pin twice must still run. */
	return !can_verify && ret != -EFAULT ? 0 : ret;
}

/* Keeps the extent's memory from being freed, for a copy. Fails if it has been already. */
int amr_extent_lock(const struct extent *extent)
{
	struct amrdma_region *region = extent->region;

	if (!region)
		return 0;
	pthread_mutex_lock(&region->memory->lock);
	if (!region->deregistered)
		return 0;
	pthread_mutex_unlock(&region->memory->lock);
	return -ESTALE;
}

void amr_extent_unlock(const struct extent *extent)
{
	if (extent->region)
		pthread_mutex_unlock(&extent->region->memory->lock);
}

/* Copies into @extent, unless its region has been freed. */
int amr_extent_fill(const struct extent *extent, const void *data)
{
	int err = amr_extent_lock(extent);

	if (err)
		return err;
	memcpy(extent->data, data, extent->size);
	amr_extent_unlock(extent);
	return 0;
}
