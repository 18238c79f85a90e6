// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "owner.h"

#define REGIONS_MAX	64

struct request {
	uint64_t size;
	uint64_t skew;
	uint64_t rights;
};

static struct owned {
	uint64_t handle;
	struct amrdma_region *region;
	char *data;
} owned[REGIONS_MAX];
static int owned_count;

uint64_t hash_bytes(const void *data, size_t size)
{
	uint64_t hash = size, word;
	size_t i;

	for (i = 0; i + 8 <= size; i += 8) {
		memcpy(&word, (const char *)data + i, 8);
		hash = (hash << 5 | hash >> 59) + word;
	}
	for (; i < size; i++)
		hash = mix(hash) + ((const uint8_t *)data)[i];
	return hash;
}

void *zeroed_pages(size_t size)
{
	void *data = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			  0);

	CHECK(data != MAP_FAILED);
	return data;
}

uint64_t hash_zeros(size_t size)
{
	void *zeros = zeroed_pages(size);
	uint64_t hash = hash_bytes(zeros, size);

	munmap(zeros, size + 1);
	return hash;
}

static void fill_random(uint64_t *words, size_t size, uint64_t seed)
{
	uint64_t word = mix(seed + 1);

	for (size_t i = 0; i < (size + 7) / 8; i++) {
		word = word * UINT64_C(6364136223846793005) + 1442695040888963407;
		words[i] = word ^ word >> 32;
	}
}

void *random_bytes(size_t size, uint64_t seed)
{
	void *data = zeroed_pages(size);

	fill_random(data, size, seed);
	return data;
}

struct amrdma_buffer *random_buffer(struct amrdma_endpoint *ep, size_t size, uint64_t seed)
{
	struct amrdma_buffer *buffer;

	CHECK_OK(amrdma_buffer_alloc(ep, size, 0, &buffer));
	fill_random(amrdma_buffer_data(buffer), size, seed);
	/* Only this view: once the test drops it, what lies behind it must be freed. */
	return never_freed(buffer);
}

int finish(struct amrdma_completion *completion, struct amrdma_endpoint *ep)
{
	int err = amrdma_completion_wait(completion, ep, PATIENCE_MS);

	CHECK_OK(amrdma_completion_reset(completion));
	return err;
}

static struct owned *find(const struct amrdma_locator *locator)
{
	int i = 0;

	while (i < owned_count && owned[i].handle != locator->region)
		i++;
	CHECK(i < owned_count);
	return &owned[i];
}

char *owner_memory(const struct amrdma_locator *locator)
{
	return find(locator)->data + locator->offset;
}

static void on_expose(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	const struct request *request = data;
	struct owned *made = &owned[owned_count++];
	struct amrdma_locator locator;

	CHECK(owned_count <= REGIONS_MAX);
	made->data = (char *)zeroed_pages(request->skew + request->size) + request->skew;
	CHECK_OK(amrdma_region_register(((struct party *)party)->ep, made->data, request->size,
					request->rights, &made->region));
	locator = amrdma_region_locator(made->region);
	made->handle = locator.region;
	amrdma_reply(call, &locator, sizeof(locator));
}

static void on_free(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	amrdma_region_free(find(data)->region);
}

static void on_hash(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	const struct amrdma_locator *locator = data;
	uint64_t hash = hash_bytes(owner_memory(locator), locator->length);

	amrdma_reply(call, &hash, sizeof(hash));
}

static void hash_data(struct amrdma_call *call, const void *data, size_t size, void *party)
{
	size_t args_size;
	const void *args = amrdma_call_args(call, &args_size);
	uint64_t hash = hash_bytes(data, size) + hash_bytes(args, args_size);

	((struct party *)party)->tally.extra++;
	amrdma_reply(call, &hash, sizeof(hash));
}

void owner_prepare(struct party *party)
{
	CHECK_OK(amrdma_register(party->ep, OWNER_EXPOSE, on_expose, party));
	CHECK_OK(amrdma_register(party->ep, OWNER_FREE, on_free, party));
	CHECK_OK(amrdma_register(party->ep, OWNER_HASH, on_hash, party));
	CHECK_OK(amrdma_register(party->ep, HASH_DATA, hash_data, party));
}

struct amrdma_locator expose(struct amrdma_peer *peer, size_t size, size_t skew,
			     unsigned int rights)
{
	const struct request request = { size, skew, rights };
	struct amrdma_locator locator;

	CHECK_OK(amrdma_invoke(peer, OWNER_EXPOSE, &request, sizeof(request), &locator,
			       sizeof(locator), PATIENCE_MS));
	return locator;
}

void unexpose(struct amrdma_peer *peer, const struct amrdma_locator *locator)
{
	CHECK_OK(amrdma_invoke(peer, OWNER_FREE, locator, sizeof(*locator), NULL, 0, PATIENCE_MS));
}

uint64_t remote_hash(struct amrdma_peer *peer, const struct amrdma_locator *locator)
{
	uint64_t hash;

	CHECK_OK(amrdma_invoke(peer, OWNER_HASH, locator, sizeof(*locator), &hash, sizeof(hash),
			       PATIENCE_MS));
	return hash;
}
