// SPDX-License-Identifier: MIT
/*
 * Putting a record together from its fragments. The peer chooses the lengths, so each is
 * checked. If there is no memory the fragments are still counted, and the record is refused at
 * its end.
 */
#include "endpoint.h"

/* Keeps the largest buffer, so that a stream of large calls allocates once. */
void amr_assembly_drop(struct amrdma_endpoint *ep, struct assembly *assembly)
{
	if (assembly->room > ep->spare.room) {
		free(ep->spare.data);
		ep->spare = *assembly;
	} else {
		free(assembly->data);
	}
	memset(assembly, 0, sizeof(*assembly));
}

static void assembly_start(struct amrdma_endpoint *ep, struct assembly *assembly, uint32_t type,
			   uint32_t size)
{
	amr_assembly_drop(ep, assembly);
	if (ep->spare.room >= size) {
		*assembly = ep->spare;
		memset(&ep->spare, 0, sizeof(ep->spare));
	} else {
		assembly->data = malloc(size);
		assembly->room = assembly->data ? size : 0;
	}
	assembly->type = type;
	assembly->size = size;
	assembly->filled = 0;
}

/* Returns 1 if that was the last fragment, 0 if not, or -EPROTO. */
int amr_assembly_add(struct amrdma_endpoint *ep, struct assembly *assembly, const char *data,
		     uint32_t size)
{
	const struct fragment *header = (const struct fragment *)data;
	uint32_t type, total;

	if (size <= sizeof(*header))
		return -EPROTO;
	size -= sizeof(*header);
	type = le32toh(header->type);
	total = le32toh(header->total);
	if (total > (tag_id(type) > AMRDMA_ID_MAX ? ASSEMBLED_MAX : AMRDMA_PAYLOAD_MAX))
		return -EPROTO;
	/* A first fragment abandons a record whose sender gave up half way. */
	if (total)
		assembly_start(ep, assembly, type, total);
	if (type != assembly->type || size > assembly->size - assembly->filled)
		return -EPROTO;

	if (assembly->data)
		memcpy(assembly->data + assembly->filled, header + 1, size);
	assembly->filled += size;
	return assembly->filled == assembly->size;
}
