// SPDX-License-Identifier: MIT
/*
 * Making puts, gets, atomics and signals. Up to AMRDMA_SMALL_MAX bytes travel in a batch, and
 * more go in parts or as a transfer, from memory that is pinned until it ends.
 */
#include "endpoint.h"

/* What the caller asks for. Its extent is given up whatever happens. */
struct access {
	enum amrdma_opcode opcode;
	const struct amrdma_locator *locator;
	uint64_t offset;
	struct extent local;
	__le64 operands[2];
};

static int access_read_options(struct amrdma_memory_options *to,
			       const struct amrdma_memory_options *from, enum amrdma_opcode opcode)
{
	unsigned int known = AMRDMA_NONBLOCK | AMRDMA_UNBATCHED;
	int err = amr_copy_options(to, sizeof(*to), from, END_OF(to, to->signal_count));

	if (err)
		return err;
	if (opcode == AMRDMA_OP_PUT)
		known |= AMRDMA_REUSABLE;
	else if (to->signal)
		return -EINVAL;
	else if (opcode != AMRDMA_OP_GET && opcode != AMRDMA_OP_SIGNAL)
		known |= AMRDMA_32_BIT;
	return to->flags & ~known ? -EOPNOTSUPP : 0;
}

static int access_add_signal(struct operation *op, const struct amrdma_memory_options *options)
{
	const struct amrdma_locator *word = options->signal;

	if (!word)
		return 0;
	op->signal.region = htole64(word->region);
	op->signal.offset = htole64(word->offset);
	op->signal.count = htole64(options->signal_count ?: 1);
	if (word->length < sizeof(uint64_t))
		return -ERANGE;
	return word->region ? 0 : -ESTALE;
}

/* An add becomes a fetch-and-add, whose result has nowhere to go. */
static enum amrdma_opcode opcode_for_32_bits(enum amrdma_opcode opcode)
{
	if (opcode == AMRDMA_OP_COMPARE_SWAP)
		return AMRDMA_OP_COMPARE_SWAP_32;
	return opcode == AMRDMA_OP_SWAP ? AMRDMA_OP_SWAP_32 : AMRDMA_OP_FETCH_ADD_32;
}

static int access_prepare(struct operation *op, struct access *access, bool narrow,
			  struct item *item)
{
	size_t word_size = narrow ? sizeof(uint32_t) : sizeof(uint64_t);
	bool moves_bytes = access->opcode == AMRDMA_OP_PUT || access->opcode == AMRDMA_OP_GET;
	struct extent *local = &access->local;
	bool large = local->size > AMRDMA_SMALL_MAX;
	int err;

	err = amr_operation_aim(op, access->locator, access->offset,
				moves_bytes ? local->size : word_size);
	if (!err && large && !local->region)
		err = amr_extent_pin(op->peer->ep->mailbox->memory, local,
				     access->opcode == AMRDMA_OP_GET);
	if (err)
		return err;
	if (access->opcode == AMRDMA_OP_PUT) {
		amr_operation_put(op, local, item);
		return 0;
	}

	if (large)
		op->transfer = AMRDMA_TRANSFER_GET;
	else
		op->opcode = narrow ? opcode_for_32_bits(access->opcode) : access->opcode;
	op->local = *local;
	*local = (struct extent) {};
	if (!moves_bytes) {
		item->data = (const char *)access->operands;
		item->size = (access->opcode == AMRDMA_OP_COMPARE_SWAP ? 2 : 1) * sizeof(__le64);
	}
	return 0;
}

static int access_start(struct amrdma_peer *peer, struct access *access,
			const struct amrdma_memory_options *user_options)
{
	AMR_GUARD(amr_endpoint_of(peer));
	struct amrdma_memory_options options;
	struct amrdma_call_options sending;
	struct item item = {};
	struct operation *op;
	int err;

	amr_cause_clear();
	if (!access->locator || (access->local.size && !access->local.data))
		return -EINVAL;
	err = amr_check_peer(peer) ?: access_read_options(&options, user_options, access->opcode);
	if (err)
		return err;
	err = amr_ready_to_send(peer);
	if (err)
		return err;
	/* It is copied, so its source is reusable on return. */
	if (options.flags & AMRDMA_REUSABLE && access->local.size <= AMRDMA_SMALL_MAX)
		options.completion = NULL;
	op = amr_operation_create(peer, options.completion);
	if (!op)
		return -ENOMEM;
	op->done = options.on_done;
	op->arg = options.arg;
	err = access_add_signal(op, &options) ?:
	      access_prepare(op, access, options.flags & AMRDMA_32_BIT, &item);
	if (err) {
		amr_operation_withdraw(op);
		return err;
	}
	sending = (struct amrdma_call_options) {
		.flags = options.flags | (peer->ep->options.flags & AMRDMA_NONBLOCK) |
			 (access->opcode == AMRDMA_OP_SIGNAL ? CALL_QUEUES : 0),
		.timeout_ms = options.timeout_ms ?: -1,
	};
	return amr_operation_send(op, &item, &sending);
}

static int access_run(struct amrdma_peer *peer, struct access *access,
		      const struct amrdma_memory_options *options)
{
	int err = access_start(peer, access, options);

	amr_extent_drop(&access->local);
	return err;
}

int amrdma_put(struct amrdma_peer *peer, const struct amrdma_locator *to, uint64_t offset,
	       const void *data, size_t size, const struct amrdma_memory_options *options)
{
	struct access access = { .opcode = AMRDMA_OP_PUT, .locator = to, .offset = offset,
				 .local = { .data = (char *)data, .size = size } };

	return access_run(peer, &access, options);
}

int amrdma_get(struct amrdma_peer *peer, const struct amrdma_locator *from, uint64_t offset,
	       void *data, size_t size, const struct amrdma_memory_options *options)
{
	struct access access = { .opcode = AMRDMA_OP_GET, .locator = from, .offset = offset,
				 .local = { .data = data, .size = size } };

	return access_run(peer, &access, options);
}

int amrdma_put_buffer(struct amrdma_peer *peer, const struct amrdma_locator *to, uint64_t offset,
		      const struct amrdma_buffer *buffer, size_t buffer_offset, size_t size,
		      const struct amrdma_memory_options *options)
{
	struct access access = { .opcode = AMRDMA_OP_PUT, .locator = to, .offset = offset };

	return amr_extent_of(buffer, buffer_offset, size, &access.local) ?:
	       access_run(peer, &access, options);
}

int amrdma_get_buffer(struct amrdma_peer *peer, const struct amrdma_locator *from, uint64_t offset,
		      struct amrdma_buffer *buffer, size_t buffer_offset, size_t size,
		      const struct amrdma_memory_options *options)
{
	struct access access = { .opcode = AMRDMA_OP_GET, .locator = from, .offset = offset };
	int err = amr_extent_of(buffer, buffer_offset, size, &access.local);

	if (!err && access.local.region->flags & AMRDMA_REGION_CONSTANT) {
		amr_extent_drop(&access.local);
		return -EFAULT;
	}
	return err ?: access_run(peer, &access, options);
}

static int atomic_start(struct amrdma_peer *peer, enum amrdma_opcode opcode,
			const struct amrdma_locator *at, uint64_t offset, uint64_t value,
			uint64_t expected, uint64_t *old,
			const struct amrdma_memory_options *options)
{
	struct access access = { .opcode = opcode, .locator = at, .offset = offset,
				 .local.data = (char *)old,
				 .operands = { htole64(value), htole64(expected) } };

	return access_start(peer, &access, options);
}

int amrdma_add(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
	       uint64_t value, const struct amrdma_memory_options *options)
{
	return atomic_start(peer, AMRDMA_OP_ADD, at, offset, value, 0, NULL, options);
}

int amrdma_fetch_add(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
		     uint64_t value, uint64_t *old, const struct amrdma_memory_options *options)
{
	return atomic_start(peer, AMRDMA_OP_FETCH_ADD, at, offset, value, 0, old, options);
}

int amrdma_swap(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
		uint64_t value, uint64_t *old, const struct amrdma_memory_options *options)
{
	return atomic_start(peer, AMRDMA_OP_SWAP, at, offset, value, 0, old, options);
}

int amrdma_compare_swap(struct amrdma_peer *peer, const struct amrdma_locator *at, uint64_t offset,
			uint64_t expected, uint64_t value, uint64_t *old,
			const struct amrdma_memory_options *options)
{
	return atomic_start(peer, AMRDMA_OP_COMPARE_SWAP, at, offset, value, expected, old,
			    options);
}

int amrdma_signal(struct amrdma_peer *peer, const struct amrdma_locator *semaphore, uint64_t count,
		  const struct amrdma_memory_options *options)
{
	return atomic_start(peer, AMRDMA_OP_SIGNAL, semaphore, 0, count, 0, NULL, options);
}
