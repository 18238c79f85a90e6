/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AMRDMA_ACCESS_H
#define AMRDMA_ACCESS_H

#include "region/region.h"

struct scatterlist;

/* A checked part of a region. Whoever fills it in gives it a use of that region. */
struct amrdma_range {
	struct amrdma_region *region;	/* may be NULL if the length is 0 */
	u64 offset;
	u32 length;
	bool written;			/* data moves into it, and not out of it */
};

enum amrdma_status amrdma_region_check(const struct amrdma_region *region, u32 right, u64 offset,
				       u64 length);
enum amrdma_status amrdma_region_check_atomic(const struct amrdma_region *region, u64 offset,
					      u32 size);

static inline enum amrdma_status amrdma_region_check_word(const struct amrdma_region *region,
							  u64 offset)
{
	return amrdma_region_check_atomic(region, offset, sizeof(u64));
}

void amrdma_region_read(struct amrdma_region *region, u64 offset, void *to, u32 length);
void amrdma_region_write(struct amrdma_region *region, u64 offset, const void *from, u32 length);
u64 amrdma_region_atomic(struct amrdma_region *region, u64 offset, enum amrdma_opcode opcode,
			 u64 value, u64 expected);
u32 amrdma_region_atomic32(struct amrdma_region *region, u64 offset, enum amrdma_opcode opcode,
			   u32 value, u32 expected);

u32 amrdma_region_run(const struct amrdma_region *region, unsigned long index, u32 most,
		      struct page **first);

u32 amrdma_range_page_offset(const struct amrdma_range *range);
unsigned long amrdma_range_first_page(const struct amrdma_range *range);
u32 amrdma_range_page_count(const struct amrdma_range *range);
void amrdma_range_copy(const struct amrdma_range *to, const struct amrdma_range *from);
u32 amrdma_range_to_sg(const struct amrdma_range *range, struct scatterlist *sg,
		       size_t segment_max);

#endif
