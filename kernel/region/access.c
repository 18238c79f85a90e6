// SPDX-License-Identifier: GPL-2.0
/*
 * Touching a region's memory. Only this folder touches a region's pages.
 * The caller holds a use of the region, and has had its offsets checked here first.
 */
#include <linux/highmem.h>
#include <linux/nospec.h>
#include <linux/scatterlist.h>

#include "base/compat.h"
#include "region/access.h"
#include "region/watch.h"

/* @region is NULL if it was not found. The functions below need this to have passed. */
enum amrdma_status amrdma_region_check(const struct amrdma_region *region, u32 right, u64 offset,
				       u64 length)
{
	if (!region)
		return AMRDMA_STATUS_STALE;
	if ((region->rights & right) != right)
		return AMRDMA_STATUS_DENIED;
	/* An address below the region wraps round to one far beyond it. */
	offset = amrdma_region_address(region, offset) - region->addr;
	if (offset > region->length || length > region->length - offset)
		return AMRDMA_STATUS_RANGE;
	return AMRDMA_STATUS_OK;
}

enum amrdma_status amrdma_region_check_atomic(const struct amrdma_region *region, u64 offset,
					      u32 size)
{
	enum amrdma_status status = amrdma_region_check(region, AMRDMA_REGION_ATOMIC, offset, size);

	if (!status && !IS_ALIGNED(amrdma_region_address(region, offset), size))
		return AMRDMA_STATUS_INVALID;
	return status;
}

static u32 region_page_offset(const struct amrdma_region *region, u64 offset)
{
	return offset_in_page(amrdma_region_address(region, offset));
}

static unsigned long region_page_index(const struct amrdma_region *region, u64 offset)
{
	unsigned long index = PFN_DOWN(amrdma_region_position(region, offset));

	/* The offset is a peer's, so the check on it must hold under speculation too. */
	return array_index_nospec(index, region->page_count);
}

static struct page **region_page_at(struct amrdma_region *region, u64 offset)
{
	return &region->pages[region_page_index(region, offset)];
}

void amrdma_region_read(struct amrdma_region *region, u64 offset, void *to, u32 length)
{
	while (length) {
		u32 start = region_page_offset(region, offset);
		u32 part = min_t(u32, length, PAGE_SIZE - start);

		memcpy_from_page(to, *region_page_at(region, offset), start, part);
		offset += part;
		to += part;
		length -= part;
	}
}

void amrdma_region_write(struct amrdma_region *region, u64 offset, const void *from, u32 length)
{
	while (length) {
		u32 start = region_page_offset(region, offset);
		u32 part = min_t(u32, length, PAGE_SIZE - start);

		memcpy_to_page(*region_page_at(region, offset), start, from, part);
		offset += part;
		from += part;
		length -= part;
	}
}

/* Returns the old value. Fully ordered, so whoever sees a signal sees the puts before it. */
u64 amrdma_region_atomic(struct amrdma_region *region, u64 offset, enum amrdma_opcode opcode,
			 u64 value, u64 expected)
{
	void *page = kmap_local_page(*region_page_at(region, offset));
	atomic64_t *word = page + region_page_offset(region, offset);
	u64 old;

	if (opcode == AMRDMA_OP_SWAP)
		old = atomic64_xchg(word, value);
	else if (opcode == AMRDMA_OP_COMPARE_SWAP)
		old = atomic64_cmpxchg(word, expected, value);
	else
		old = atomic64_fetch_add(value, word);
	kunmap_local(page);
	if (opcode == AMRDMA_OP_SIGNAL)
		amrdma_watches_signal(&region->watches, offset);
	return old;
}

u32 amrdma_region_atomic32(struct amrdma_region *region, u64 offset, enum amrdma_opcode opcode,
			   u32 value, u32 expected)
{
	void *page = kmap_local_page(*region_page_at(region, offset));
	atomic_t *word = page + region_page_offset(region, offset);
	u32 old;

	if (opcode == AMRDMA_OP_SWAP_32)
		old = atomic_xchg(word, value);
	else if (opcode == AMRDMA_OP_COMPARE_SWAP_32)
		old = atomic_cmpxchg(word, expected, value);
	else
		old = atomic_fetch_add(value, word);
	kunmap_local(page);
	return old;
}

/* A pinned folio cannot be split, so the answer never changes. */
static bool page_follows(struct page *page, struct page *before)
{
	return page == before + 1 && compound_head(page) == compound_head(before);
}

/* Returns how many pages from @index on are neighbours in memory: from 1 up to @most. */
u32 amrdma_region_run(const struct amrdma_region *region, unsigned long index, u32 most,
		      struct page **first)
{
	struct page **pages = region->pages + index;
	u32 count = 1;

	while (count < most && index + count < region->page_count &&
	       page_follows(pages[count], pages[count - 1]))
		count++;
	*first = pages[0];
	return count;
}

/* Where in its first page the range starts. */
u32 amrdma_range_page_offset(const struct amrdma_range *range)
{
	return range->region ? region_page_offset(range->region, range->offset) : 0;
}

/* For a range that is not empty: the index of that page among the region's. */
unsigned long amrdma_range_first_page(const struct amrdma_range *range)
{
	return region_page_index(range->region, range->offset);
}

u32 amrdma_range_page_count(const struct amrdma_range *range)
{
	return PFN_UP(amrdma_range_page_offset(range) + range->length);
}

/* For two ranges of the same length, which is not 0. */
void amrdma_range_copy(const struct amrdma_range *to, const struct amrdma_range *from)
{
	u32 done, part;

	for (done = 0; done < to->length; done += part) {
		u32 to_start = region_page_offset(to->region, to->offset + done);
		u32 from_start = region_page_offset(from->region, from->offset + done);
		struct page *page = *region_page_at(to->region, to->offset + done);
		void *dst = kmap_local_page(page);
		void *src = kmap_local_page(*region_page_at(from->region, from->offset + done));

		part = min_t(u32, PAGE_SIZE - max(to_start, from_start), to->length - done);
		/* The two regions may share pages. */
		memmove(dst + to_start, src + from_start, part);
		flush_dcache_page(page);
		kunmap_local(src);
		kunmap_local(dst);
	}
}

/*
 * Describes a range that is not empty in @sg, which needs an entry for each page, and returns
 * the count of entries used. Neighbouring pages share one, which saves work requests.
 */
u32 amrdma_range_to_sg(const struct amrdma_range *range, struct scatterlist *sg,
		       size_t segment_max)
{
	u32 offset = amrdma_range_page_offset(range), left = range->length;
	struct page **pages = region_page_at(range->region, range->offset);
	u32 page_count = amrdma_range_page_count(range);
	u32 i, count = 0;

	sg_init_table(sg, page_count);
	for (i = 0; i < page_count; i++) {
		u32 part = min_t(u32, left, PAGE_SIZE - offset);

		if (i && page_follows(pages[i], pages[i - 1]) &&
		    sg[count - 1].length + part <= segment_max)
			sg[count - 1].length += part;
		else
			sg_set_page(&sg[count++], pages[i], part, offset);
		left -= part;
		offset = 0;
	}
	sg_mark_end(&sg[count - 1]);
	return count;
}
