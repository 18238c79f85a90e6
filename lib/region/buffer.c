// SPDX-License-Identifier: MIT
/*
 * Buffers: counted views of a region. Each buffer and each extent holds one reference to its
 * store, and the last to go frees the region, on whichever thread that is.
 */
#include "endpoint.h"

struct amrdma_buffer {
	struct store *store;
	size_t offset;
	size_t size;
};

static int buffer_create(struct amrdma_region *region, bool owns_region,
			 struct amrdma_buffer **result)
{
	struct amrdma_buffer *buffer = malloc(sizeof(*buffer));
	struct store *store = malloc(sizeof(*store));

	if (!buffer || !store) {
		free(buffer);
		free(store);
		return -ENOMEM;
	}
	*store = (struct store) {
		.region = region, .owns_region = owns_region, .size = region->size, .refs = 1,
	};
	pthread_mutex_init(&store->lock, NULL);
	*buffer = (struct amrdma_buffer) { .store = store, .size = region->size };
	*result = buffer;
	return 0;
}

/* Takes over @region, even if it fails. */
static int buffer_own_region(struct amrdma_region *region, struct amrdma_buffer **buffer)
{
	int err = buffer_create(region, true, buffer);

	if (err)
		amrdma_region_free(region);
	return err;
}

int amr_buffer_alloc(struct memory *memory, size_t size, unsigned int rights,
		     struct amrdma_buffer **buffer)
{
	struct amrdma_region *region;

	return amr_region_alloc(memory, size, rights, &region) ?: buffer_own_region(region, buffer);
}

int amrdma_buffer_alloc(struct amrdma_endpoint *ep, size_t size, unsigned int rights,
			struct amrdma_buffer **buffer)
{
	return amr_check_region(ep, size, rights, buffer) ?:
	       amr_buffer_alloc(ep->mailbox->memory, size, rights, buffer);
}

int amrdma_buffer_adopt(struct amrdma_endpoint *ep, void *data, size_t size, unsigned int rights,
			void (*release)(void *data, size_t size, void *arg), void *arg,
			struct amrdma_buffer **buffer)
{
	struct amrdma_region *region;
	int err = buffer ? amrdma_region_register(ep, data, size, rights, &region) : -EINVAL;

	err = err ?: buffer_own_region(region, buffer);
	if (!err) {
		(*buffer)->store->release = release;
		(*buffer)->store->arg = arg;
	}
	return err;
}

int amrdma_buffer_view(struct amrdma_region *region, struct amrdma_buffer **buffer)
{
	int err = region && buffer ? buffer_create(region, false, buffer) : -EINVAL;

	if (!err)
		amr_region_get(region);
	return err;
}

/* Makes a buffer whose whole memory is part of a region of the library's. */
int amr_buffer_carve(struct amrdma_region *region, size_t offset, size_t size,
		     struct amrdma_buffer **result)
{
	struct store *store;
	int err = amrdma_buffer_view(region, result);

	if (err)
		return err;
	store = (*result)->store;
	store->shares_region = true;
	store->offset = offset;
	store->size = size;
	**result = (struct amrdma_buffer) { store, offset, size };
	return 0;
}

static void store_put(struct store *store)
{
	struct amrdma_completion *when_sole = NULL;
	struct amrdma_region *region = store->region;
	size_t refs, size = region->size;
	void *data = region->data;

	pthread_mutex_lock(&store->lock);
	refs = --store->refs;
	if (refs == 1) {
		when_sole = store->when_sole;
		store->when_sole = NULL;
	}
	pthread_mutex_unlock(&store->lock);
	if (when_sole)
		amr_completion_release(when_sole, 0);
	if (refs)
		return;

	if (store->owns_region)
		amrdma_region_free(region);
	else
		amr_region_put(region);
	if (store->release)
		store->release(data, size, store->arg);
	pthread_mutex_destroy(&store->lock);
	free(store);
}

void amrdma_buffer_drop(struct amrdma_buffer *buffer)
{
	if (buffer)
		store_put(buffer->store);
	free(buffer);
}

/* Another thread may be splitting or resetting it. */
static struct amrdma_buffer buffer_snapshot(const struct amrdma_buffer *buffer, bool take_reference)
{
	struct amrdma_buffer copy;

	pthread_mutex_lock(&buffer->store->lock);
	copy = *buffer;
	buffer->store->refs += take_reference;
	pthread_mutex_unlock(&buffer->store->lock);
	return copy;
}

int amrdma_buffer_clone(const struct amrdma_buffer *buffer, struct amrdma_buffer **result)
{
	struct amrdma_buffer *clone;

	if (!buffer || !result)
		return -EINVAL;
	clone = malloc(sizeof(*clone));
	if (!clone)
		return -ENOMEM;
	*clone = buffer_snapshot(buffer, true);
	*result = clone;
	return 0;
}

/* Takes a reference, which amr_extent_drop() gives up. */
int amr_extent_of(const struct amrdma_buffer *buffer, size_t offset, size_t size,
		  struct extent *extent)
{
	struct amrdma_buffer view;

	amr_cause_clear();
	*extent = (struct extent) {};
	if (!buffer)
		return -EINVAL;
	view = buffer_snapshot(buffer, true);
	if (!within(offset, size, view.size)) {
		store_put(view.store);
		return -ERANGE;
	}
	extent->store = view.store;
	extent->region = view.store->region;
	extent->data = extent->region->data + view.offset + offset;
	extent->size = size;
	return 0;
}

/* Leaves only the size. */
void amr_extent_drop(struct extent *extent)
{
	const struct extent old = *extent;

	*extent = (struct extent) { .size = old.size };
	if (old.store)
		store_put(old.store);
	else if (old.region)
		amr_region_put(old.region);
}

void *amrdma_buffer_data(const struct amrdma_buffer *buffer)
{
	return buffer ? buffer->store->region->data + buffer_snapshot(buffer, false).offset : NULL;
}

size_t amrdma_buffer_size(const struct amrdma_buffer *buffer)
{
	return buffer ? buffer_snapshot(buffer, false).size : 0;
}

struct amrdma_locator amrdma_buffer_locator(const struct amrdma_buffer *buffer)
{
	struct amrdma_locator locator = {};

	if (buffer) {
		struct amrdma_buffer view = buffer_snapshot(buffer, false);

		locator = amrdma_region_locator(view.store->region);
		amrdma_locator_narrow(&locator, view.offset, view.size);
	}
	return locator;
}

int amrdma_buffer_split_off(struct amrdma_buffer *buffer, size_t at, struct amrdma_buffer **result)
{
	struct amrdma_buffer *tail;
	bool fits;

	if (!buffer || !result)
		return -EINVAL;
	tail = malloc(sizeof(*tail));
	if (!tail)
		return -ENOMEM;
	pthread_mutex_lock(&buffer->store->lock);
	fits = at <= buffer->size;
	if (fits) {
		*tail = (struct amrdma_buffer) { buffer->store, buffer->offset + at,
						 buffer->size - at };
		buffer->size = at;
		buffer->store->refs++;
	}
	pthread_mutex_unlock(&buffer->store->lock);
	if (fits)
		*result = tail;
	else
		free(tail);
	return fits ? 0 : -ERANGE;
}

int amrdma_buffer_split(struct amrdma_buffer *buffer, size_t at, struct amrdma_buffer **first,
			struct amrdma_buffer **second)
{
	int err = first ? amrdma_buffer_split_off(buffer, at, second) : -EINVAL;

	if (!err)
		*first = buffer;
	return err;
}

int amrdma_buffer_is_sole(const struct amrdma_buffer *buffer)
{
	bool sole;

	if (!buffer)
		return 0;
	pthread_mutex_lock(&buffer->store->lock);
	sole = buffer->store->refs == 1;
	pthread_mutex_unlock(&buffer->store->lock);
	return sole;
}

int amrdma_buffer_when_sole(struct amrdma_buffer *buffer, struct amrdma_completion *completion)
{
	int err = 0;

	if (!buffer || !completion)
		return -EINVAL;
	pthread_mutex_lock(&buffer->store->lock);
	if (buffer->store->when_sole) {
		err = -EBUSY;
	} else if (buffer->store->refs > 1) {
		amr_completion_hold(completion);
		buffer->store->when_sole = completion;
	}
	pthread_mutex_unlock(&buffer->store->lock);
	return err;
}

int amrdma_buffer_reset(struct amrdma_buffer *buffer)
{
	bool sole;

	if (!buffer)
		return -EINVAL;
	pthread_mutex_lock(&buffer->store->lock);
	sole = buffer->store->refs == 1;
	if (sole) {
		buffer->offset = buffer->store->offset;
		buffer->size = buffer->store->size;
	}
	pthread_mutex_unlock(&buffer->store->lock);
	return sole ? 0 : -EBUSY;
}

int amrdma_buffer_reclaim(struct amrdma_buffer *buffer, void **data, size_t *size)
{
	struct store *store;

	if (!buffer || !data || !size)
		return -EINVAL;
	store = buffer->store;
	if (store->shares_region || (store->owns_region && store->region->mapped))
		return -EOPNOTSUPP;
	if (!amrdma_buffer_is_sole(buffer))
		return -EBUSY;
	*data = store->region->data;
	*size = store->region->size;
	store->release = NULL;
	amrdma_buffer_drop(buffer);
	return 0;
}
