// SPDX-License-Identifier: MIT
/* Registering memory, and the locators that name it. */
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "region/region.h"

#define RIGHTS	(AMRDMA_READ | AMRDMA_WRITE | AMRDMA_ATOMIC)

/* NOLINTBEGIN(misc-redundant-expression) */
_Static_assert(AMRDMA_READ == AMRDMA_REGION_READ && AMRDMA_WRITE == AMRDMA_REGION_WRITE &&
	       AMRDMA_ATOMIC == AMRDMA_REGION_ATOMIC && AMRDMA_TRANSFER_MAX == AMRDMA_REGION_MAX,
	       "the two headers agree");
/* NOLINTEND(misc-redundant-expression) */

struct memory *amr_memory_create(const uint8_t *key)
{
	struct memory *memory = calloc(1, sizeof(*memory));

	if (!memory)
		return NULL;
	memory->refs = 1;
	memory->fd = -1;
	memcpy(memory->key, key, sizeof(memory->key));
	pthread_mutex_init(&memory->lock, NULL);
	list_init(&memory->regions);
	for (int i = 0; i < POOL_LISTS; i++)
		list_init(&memory->pool[i]);
	return memory;
}

void amr_memory_put(struct memory *memory)
{
	if (__atomic_sub_fetch(&memory->refs, 1, __ATOMIC_ACQ_REL))
		return;
	if (memory->fd >= 0)
		close(memory->fd);
	pthread_mutex_destroy(&memory->lock);
	free(memory);
}

/* Empties the pool for good. */
void amr_memory_close(struct memory *memory)
{
	pthread_mutex_lock(&memory->lock);
	memory->closed = true;
	pthread_mutex_unlock(&memory->lock);
	amr_memory_trim(memory);
}

int amr_memory_command(struct memory *memory, uint32_t number, void *cmd)
{
	struct door door = {};
	int err = 0;

	pthread_mutex_lock(&memory->lock);
	if (memory->fd < 0) {
		err = amr_door_open(&door, DOOR_IOCTL, 0);
		if (err)
			amr_door_close(&door);
		else
			memory->fd = door.fd;
	}
	door.fd = memory->fd;
	pthread_mutex_unlock(&memory->lock);
	return err ?: amr_command(&door, number, (uintptr_t)cmd);
}

struct amrdma_region *amr_region_create(struct memory *memory, void *data, size_t size,
					unsigned int rights)
{
	struct amrdma_region *region = malloc(sizeof(*region));

	if (!region)
		return NULL;
	*region = (struct amrdma_region) {
		.memory = memory, .refs = 1, .data = data, .size = size, .flags = rights,
	};
	list_init(&region->node);
	__atomic_add_fetch(&memory->refs, 1, __ATOMIC_RELAXED);
	return region;
}

int amr_region_pin(struct amrdma_region *region, size_t length)
{
	struct amrdma_cmd_register cmd = {
		.size = sizeof(cmd),
		.flags = region->flags,
		.addr = (uintptr_t)region->data,
		.length = length,
	};
	int err;

	memcpy(cmd.key, region->memory->key, sizeof(cmd.key));
	do {
		err = amr_memory_command(region->memory, AMRDMA_CMD_REGISTER, &cmd);
	} while ((err == -EDQUOT || err == -ETOOMANYREFS) && amr_memory_trim(region->memory));
	region->handle = cmd.out_region;
	return err;
}

static void deregister(struct amrdma_region *region)
{
	struct amrdma_cmd_deregister cmd = { .size = sizeof(cmd), .region = region->handle };

	if (region->handle && !region->deregistered)
		amr_memory_command(region->memory, AMRDMA_CMD_DEREGISTER, &cmd);
	pthread_mutex_lock(&region->memory->lock);
	region->deregistered = true;
	pthread_mutex_unlock(&region->memory->lock);
}

/* Copies into @extent, unless its region has been freed. */
int amr_extent_fill(const struct extent *extent, const void *data)
{
	struct amrdma_region *region = extent->region;
	bool stale;

	if (region)
		pthread_mutex_lock(&region->memory->lock);
	stale = region && region->deregistered;
	if (!stale)
		memcpy(extent->data, data, extent->size);
	if (region)
		pthread_mutex_unlock(&region->memory->lock);
	return stale ? -ESTALE : 0;
}

void amr_region_destroy(struct amrdma_region *region)
{
	deregister(region);
	if (region->mapped)
		munmap(region->data, region->mapped);
	amr_memory_put(region->memory);
	free(region);
}

struct amrdma_region *amr_region_get(struct amrdma_region *region)
{
	__atomic_add_fetch(&region->refs, 1, __ATOMIC_RELAXED);
	return region;
}

void amr_region_put(struct amrdma_region *region)
{
	if (!__atomic_sub_fetch(&region->refs, 1, __ATOMIC_ACQ_REL) && !amr_region_recycle(region))
		amr_region_destroy(region);
}

/* With @may_be_constant, memory that cannot be written will do. */
static int pin(struct memory *memory, void *data, size_t size, unsigned int flags,
	       bool may_be_constant, struct amrdma_region **result)
{
	struct amrdma_region *region = amr_region_create(memory, data, size, flags);
	int err = region ? amr_region_pin(region, size) : -ENOMEM;

	if (err == -EFAULT && may_be_constant) {
		region->flags |= AMRDMA_REGION_CONSTANT;
		err = amr_region_pin(region, size);
	}
	if (!err)
		*result = region;
	else if (region)
		amr_region_destroy(region);
	return err;
}

static void list_first(struct amrdma_region *region)
{
	list_remove(&region->node);
	list_append(region->memory->regions.next, &region->node);
}

/* Lets plain puts and gets find the region. */
static void give_to_user(struct amrdma_region *region)
{
	pthread_mutex_lock(&region->memory->lock);
	list_first(region);
	pthread_mutex_unlock(&region->memory->lock);
}

/* Finds the region that has @extent's memory, or else pins that for as long as @extent lasts. */
int amr_extent_pin(struct memory *memory, struct extent *extent, bool written)
{
	struct list *node;

	pthread_mutex_lock(&memory->lock);
	for (node = memory->regions.next; node != &memory->regions; node = node->next) {
		struct amrdma_region *region = list_owner(node, struct amrdma_region, node);

		if (within((uintptr_t)extent->data - (uintptr_t)region->data, extent->size,
			   region->size) && !(written && region->flags & AMRDMA_REGION_CONSTANT)) {
			extent->region = amr_region_get(region);
			list_first(region);
			break;
		}
	}
	pthread_mutex_unlock(&memory->lock);
	if (extent->region)
		return 0;
	return pin(memory, extent->data, extent->size, written ? 0 : AMRDMA_REGION_CONSTANT, false,
		   &extent->region);
}

int amr_check_region(const struct amrdma_endpoint *ep, size_t size, unsigned int rights,
		     void *result)
{
	if (!result || !size || size > AMRDMA_TRANSFER_MAX)
		return -EINVAL;
	return rights & ~RIGHTS ? -EOPNOTSUPP : amr_check_endpoint(ep);
}

int amrdma_region_register(struct amrdma_endpoint *ep, void *data, size_t size,
			   unsigned int rights, struct amrdma_region **region)
{
	int err = amr_check_region(ep, size, rights, region) ?:
		  pin(ep->shared->memory, data, size, rights, !(rights & ~AMRDMA_READ), region);

	if (!err)
		give_to_user(*region);
	return err;
}

int amrdma_region_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			struct amrdma_region **region)
{
	int err = amr_check_region(ep, size, rights, region) ?:
		  amr_region_alloc(ep->shared->memory, size, rights, region);

	if (!err)
		give_to_user(*region);
	return err;
}

void amrdma_region_free(struct amrdma_region *region)
{
	if (!region)
		return;
	pthread_mutex_lock(&region->memory->lock);
	list_remove(&region->node);
	pthread_mutex_unlock(&region->memory->lock);
	/* Others may keep the memory mapped, but not the region alive. */
	if (load_acquire(&region->refs) > 1)
		deregister(region);
	amr_region_put(region);
}

void *amrdma_region_data(const struct amrdma_region *region)
{
	return region ? region->data : NULL;
}

size_t amrdma_region_size(const struct amrdma_region *region)
{
	return region ? region->size : 0;
}

struct amrdma_locator amrdma_region_locator(struct amrdma_region *region)
{
	if (!region)
		return (struct amrdma_locator) {};
	__atomic_store_n(&region->located, true, __ATOMIC_RELAXED);
	return (struct amrdma_locator) { .region = region->handle, .length = region->size };
}

int amrdma_locator_narrow(struct amrdma_locator *locator, uint64_t offset, uint64_t length)
{
	if (!locator)
		return -EINVAL;
	if (!within(offset, length, locator->length) || locator->offset > ~locator->length)
		return -ERANGE;
	locator->offset += offset;
	locator->length = length;
	return 0;
}
