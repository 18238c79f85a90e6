// SPDX-License-Identifier: MIT
/*
 * Registering memory, the pool of the library's own regions that were freed, and locators.
 *
 * A region that has given out a locator is never pooled: a peer could still reach its next
 * user's data through that locator.
 */
#include <limits.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memcheck.h"
#include "endpoint.h"

#define RIGHTS	(AMRDMA_READ | AMRDMA_WRITE | AMRDMA_ATOMIC | AMRDMA_BY_ADDRESS)
#define POOLED_MAX	(64U << 20)

/* NOLINTBEGIN(misc-redundant-expression) */
_Static_assert(AMRDMA_READ == AMRDMA_REGION_READ && AMRDMA_WRITE == AMRDMA_REGION_WRITE &&
	       AMRDMA_ATOMIC == AMRDMA_REGION_ATOMIC && AMRDMA_TRANSFER_MAX == AMRDMA_REGION_MAX &&
	       AMRDMA_BY_ADDRESS == AMRDMA_REGION_BY_ADDRESS, "the two headers agree");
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

/* Regions have a file of their own, so that they outlive the endpoint and suit any thread. */
int amr_memory_command(struct memory *memory, uint32_t number, void *cmd)
{
	struct amr_device device = {};
	int err = 0;

	pthread_mutex_lock(&memory->lock);
	if (memory->fd < 0) {
		err = amr_device_open(&device, PATH_IOCTL, 0);
		if (err)
			amr_device_close(&device);
		else
			memory->fd = device.fd;
	}
	device.fd = memory->fd;
	pthread_mutex_unlock(&memory->lock);
	return err ?: amr_command(&device, number, (uintptr_t)cmd);
}

static struct amrdma_region *region_create(struct memory *memory, void *data, size_t size,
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

static void region_deregister(struct amrdma_region *region)
{
	struct amrdma_cmd_deregister cmd = { .size = sizeof(cmd), .region = region->handle };

	if (region->handle && !region->deregistered)
		amr_memory_command(region->memory, AMRDMA_CMD_DEREGISTER, &cmd);
	pthread_mutex_lock(&region->memory->lock);
	region->deregistered = true;
	pthread_mutex_unlock(&region->memory->lock);
}

static void region_destroy(struct amrdma_region *region)
{
	region_deregister(region);
	if (region->mapped)
		munmap(region->data, region->mapped);
	amr_memory_put(region->memory);
	free(region);
}

/* Whole pages, in eight sizes for each doubling, so that neighbouring sizes share. */
static size_t pool_round_size(size_t size)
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

static struct amrdma_region *pool_take(struct memory *memory, size_t size, unsigned int rights,
				       unsigned int numa_node)
{
	size_t mapped = pool_round_size(size);
	struct list *list = pool_list(memory, mapped), *node;
	struct amrdma_region *found = NULL;

	pthread_mutex_lock(&memory->lock);
	for (node = list->prev; node != list; node = node->prev) {
		struct amrdma_region *region = list_owner(node, struct amrdma_region, node);

		if (region->mapped == mapped && region->flags == rights &&
		    (!rights || region->size == size) && region->numa_node == numa_node) {
			list_remove(node);
			memory->pooled_bytes -= mapped;
			found = region;
			break;
		}
	}
	pthread_mutex_unlock(&memory->lock);
	return found;
}

/* Returns whether the pool has taken the region, which has no references left. */
static bool pool_recycle(struct amrdma_region *region)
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
static bool pool_trim(struct memory *memory)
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
		region_destroy(region);
	}
	return true;
}

/* Empties the pool for good. */
void amr_memory_close(struct memory *memory)
{
	pthread_mutex_lock(&memory->lock);
	memory->closed = true;
	pthread_mutex_unlock(&memory->lock);
	pool_trim(memory);
}

/* Pooled regions count against the limits too, so at a limit it frees them and tries again. */
static int region_pin(struct amrdma_region *region, size_t length)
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
	} while ((err == -EDQUOT || err == -ETOOMANYREFS) && pool_trim(region->memory));
	region->handle = cmd.out_region;
	return err;
}

/* On arm64, getcpu() is a system call and sched_getcpu() is not. */
static unsigned int numa_node_here(void)
{
	static __thread unsigned int cpu = UINT_MAX, node;

	if (sched_getcpu() != (int)cpu)
		getcpu(&cpu, &node);
	return node;
}

int amr_region_alloc(struct memory *memory, size_t size, unsigned int rights,
		     struct amrdma_region **result)
{
	size_t mapped = pool_round_size(size);
	struct amrdma_region *region;
	unsigned int numa_node = numa_node_here();
	void *data;
	int err;

	region = pool_take(memory, size, rights, numa_node);
	if (region) {
		region->refs = 1;
		region->size = size;
		*result = region;
		return 0;
	}

	data = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return -ENOMEM;
	region = region_create(memory, data, size, rights);
	if (!region) {
		munmap(data, mapped);
		return -ENOMEM;
	}
	region->mapped = mapped;
	region->numa_node = numa_node;
	/*
	 * Pinning is the first touch, so the pages come from this thread's node. Peers must not
	 * reach beyond the size, so only a region without rights can serve other sizes later.
	 */
	err = region_pin(region, rights ? size : mapped);
	if (err)
		region_destroy(region);
	else
		*result = region;
	return err;
}

struct amrdma_region *amr_region_get(struct amrdma_region *region)
{
	__atomic_add_fetch(&region->refs, 1, __ATOMIC_RELAXED);
	return region;
}

void amr_region_put(struct amrdma_region *region)
{
	if (!__atomic_sub_fetch(&region->refs, 1, __ATOMIC_ACQ_REL) && !pool_recycle(region))
		region_destroy(region);
}

/* With @may_be_constant, memory that cannot be written will do. */
int amr_region_register(struct memory *memory, void *data, size_t size, unsigned int flags,
			bool may_be_constant, struct amrdma_region **result)
{
	struct amrdma_region *region = region_create(memory, data, size, flags);
	int err = region ? region_pin(region, size) : -ENOMEM;

	if (err == -EFAULT && may_be_constant) {
		region->flags |= AMRDMA_REGION_CONSTANT;
		err = region_pin(region, size);
	}
	if (!err)
		*result = region;
	else if (region)
		region_destroy(region);
	return err;
}

static struct amrdma_region **region_index(const struct amrdma_region *region)
{
	struct memory *memory = region->memory;

	return region->flags & AMRDMA_REGION_CONSTANT ? &memory->constant : &memory->writable;
}

/* Lets plain puts and gets find the region. */
static void region_give_to_user(struct amrdma_region *region)
{
	if (region->flags & (AMRDMA_WRITE | AMRDMA_ATOMIC))
		VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(region->data, region->size);
	pthread_mutex_lock(&region->memory->lock);
	amr_index_add(region_index(region), region);
	pthread_mutex_unlock(&region->memory->lock);
}

int amr_check_region(const struct amrdma_endpoint *ep, size_t size, unsigned int rights,
		     void *result)
{
	amr_cause_clear();
	if (!result || !size || size > AMRDMA_TRANSFER_MAX)
		return -EINVAL;
	if (rights & ~RIGHTS)
		return -EOPNOTSUPP;
	return amr_check_endpoint(ep);
}

int amrdma_region_register(struct amrdma_endpoint *ep, void *data, size_t size,
			   unsigned int rights, struct amrdma_region **region)
{
	bool only_read = !(rights & (AMRDMA_WRITE | AMRDMA_ATOMIC));
	int err = amr_check_region(ep, size, rights, region);

	if (err)
		return err;
	err = amr_region_register(ep->mailbox->memory, data, size, rights, only_read, region);
	if (!err)
		region_give_to_user(*region);
	return err;
}

int amrdma_region_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			struct amrdma_region **region)
{
	int err = amr_check_region(ep, size, rights, region) ?:
		  amr_region_alloc(ep->mailbox->memory, size, rights, region);

	if (!err)
		region_give_to_user(*region);
	return err;
}

void amrdma_region_free(struct amrdma_region *region)
{
	if (!region)
		return;
	pthread_mutex_lock(&region->memory->lock);
	amr_index_remove(region_index(region), region);
	pthread_mutex_unlock(&region->memory->lock);
	/* Others may keep the memory mapped, but not the region alive. */
	if (load_acquire(&region->refs) > 1)
		region_deregister(region);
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
	return (struct amrdma_locator) {
		region->handle, amr_region_offset(region, region->data), region->size,
	};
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
