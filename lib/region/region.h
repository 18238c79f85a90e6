/* SPDX-License-Identifier: MIT */
/* Regions and buffers, which any thread may use, and which outlive their endpoint. */
#ifndef AMR_REGION_H
#define AMR_REGION_H

#include "sync/sync.h"

#define POOL_LISTS	16

/* An endpoint's regions. They are registered through a file of their own. */
struct memory {
	unsigned int refs;
	uint8_t key[AMRDMA_KEY_SIZE];
	pthread_mutex_t lock;	/* the rest, and each region's node and place */
	int fd;			/* -1 until it is needed */
	bool closed;
	/* The user's regions, by address: see index.c. */
	struct amrdma_region *writable;
	struct amrdma_region *constant;
	struct list pool[POOL_LISTS];
	size_t pooled_bytes;
};

struct amr_place {
	struct amrdma_region *left;
	struct amrdma_region *right;
	uintptr_t reach;	/* the highest end of this region and those below it */
};

struct amrdma_region {
	struct memory *memory;
	struct list node;	/* in the pool */
	struct amr_place place;
	char *data;
	size_t size;
	size_t mapped;		/* 0 unless the memory is the library's */
	unsigned int numa_node;
	unsigned int flags;	/* as the kernel has them */
	uint64_t handle;
	unsigned int refs;
	bool located;		/* it has given out a locator */
	bool deregistered;
};

/* The memory that buffers view. */
struct store {
	struct amrdma_region *region;
	bool owns_region;
	bool shares_region;	/* with other stores: the library's memory, from @offset on */
	size_t offset;
	size_t size;
	void (*release)(void *data, size_t size, void *arg);
	void *arg;
	pthread_mutex_t lock;	/* the rest, and each of its buffers */
	size_t refs;
	struct amrdma_completion *when_sole;
};

/* Part of this process's memory that an operation uses, and what keeps that in place. */
struct extent {
	char *data;
	size_t size;
	struct store *store;
	struct amrdma_region *region;	/* a reference of its own only without a store */
	bool unconfirmed;		/* it was found by address, and may have other pages */
};

/* index.c */
void amr_index_add(struct amrdma_region **root, struct amrdma_region *region);
void amr_index_remove(struct amrdma_region **root, const struct amrdma_region *region);
struct amrdma_region *amr_index_find(struct amrdma_region *root, const void *data, size_t size);

/* region.c */
struct memory *amr_memory_create(const uint8_t *key);
void amr_memory_close(struct memory *memory);
void amr_memory_put(struct memory *memory);
int amr_memory_command(struct memory *memory, uint32_t number, void *cmd);
int amr_region_alloc(struct memory *memory, size_t size, unsigned int rights,
		     struct amrdma_region **region);
struct amrdma_region *amr_region_get(struct amrdma_region *region);
void amr_region_put(struct amrdma_region *region);
int amr_check_region(const struct amrdma_endpoint *ep, size_t size, unsigned int rights,
		     void *result);
int amr_region_register(struct memory *memory, void *data, size_t size, unsigned int flags,
			bool may_be_constant, struct amrdma_region **region);

/* extent.c */
int amr_extent_pin(struct memory *memory, struct extent *extent, bool written);
int amr_extent_confirm(struct extent *extent, bool written, bool can_verify);
int amr_extent_lock(const struct extent *extent);
void amr_extent_unlock(const struct extent *extent);
int amr_extent_fill(const struct extent *extent, const void *data);

/* buffer.c */
int amr_buffer_alloc(struct memory *memory, size_t size, unsigned int rights,
		     struct amrdma_buffer **buffer);
int amr_buffer_carve(struct amrdma_region *region, size_t offset, size_t size,
		     struct amrdma_buffer **buffer);
int amr_extent_of(const struct amrdma_buffer *buffer, size_t offset, size_t size,
		  struct extent *extent);
void amr_extent_drop(struct extent *extent);

/* What the kernel and peers call that place in the region. */
static inline uint64_t amr_region_offset(const struct amrdma_region *region, const char *data)
{
	return (uintptr_t)data - (region->flags & AMRDMA_BY_ADDRESS ? 0 : (uintptr_t)region->data);
}

static inline bool within(uint64_t offset, uint64_t size, uint64_t length)
{
	return offset <= length && size <= length - offset;
}

#endif
