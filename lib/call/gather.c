// SPDX-License-Identifier: MIT
/* Making a call of several parts. They are joined in the batch itself wherever it has room. */
#include <sys/uio.h>

#include "send/pack.h"

/* Returns the payload's length, or an error. */
static int parts_measure(const struct iovec *parts, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++) {
		if (!parts || (!parts[i].iov_base && parts[i].iov_len))
			return amr_cause_invalid("the parts are NULL, or one with bytes in it is");
		if (parts[i].iov_len > AMRDMA_PAYLOAD_MAX - size)
			return amr_cause_set(&(struct amr_cause) { .error = -EMSGSIZE });
		size += parts[i].iov_len;
	}
	return (int)size;
}

static void parts_join(char *to, const struct iovec *parts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (parts[i].iov_len)
			to = mempcpy(to, parts[i].iov_base, parts[i].iov_len);
	}
}

static int gather_slowly(struct amrdma_peer *peer, unsigned int id, const struct iovec *parts,
			 size_t count, size_t size, const struct amrdma_call_options *user_options)
{
	AMR_GUARD(amr_endpoint_of(peer));
	struct amrdma_call_options options;
	void *room = NULL;
	int err = peer ? amr_check_call(peer, id, size) : -EINVAL;

	err = err ?: amr_call_options(&options, user_options, peer->ep);
	err = err ?: amr_reserve(peer, id, size, options.flags, &room);
	if (err)
		return err;
	parts_join(room, parts, count);
	return amr_cause_not_made(amrdma_commit(peer, size, user_options), id);
}

int amrdma_call_gather(struct amrdma_peer *peer, unsigned int id, const struct iovec *parts,
		       size_t count, const struct amrdma_call_options *options)
{
	int size = parts_measure(parts, count);
	uint32_t tag = record_type(KIND_CALL, id) | (uint32_t)size;
	char *place;

	if (size < 0)
		return size;
	if (options || !peer || id > AMRDMA_ID_MAX || size > (int)RECORD_MAX ||
	    !record_fits(peer, size))
		return gather_slowly(peer, id, parts, count, size, options);
	place = record_place(&peer->batch, tag);
	record_pad(place, size);
	parts_join(place, parts, count);
	record_commit(&peer->batch, tag);
	batch_count_call(&peer->batch);
	return batch_keep_timer(peer);
}
