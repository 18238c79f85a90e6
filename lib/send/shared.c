// SPDX-License-Identifier: MIT
/*
 * The sending end of a shared ring. Its slots take runs as the pool's do, but they go round in
 * order, and the receiver frees them with no event. A flush only gives notice: the slot stays open.
 *
 * The receiver can write anything in the ring, so nothing that is read from it is an index.
 */
#include <sys/mman.h>

#include "send/pack.h"

/* Returns NULL if the module refuses. */
struct shared_ring *amr_shared_map(struct amrdma_peer *peer, uint64_t offset)
{
	void *map = mmap64(NULL, AMRDMA_SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
			   peer->ep->device.fd, (off64_t)offset);

	return map == MAP_FAILED ? NULL : map;
}

void amr_shared_unmap(struct shared_ring **ring)
{
	if (*ring)
		munmap(*ring, AMRDMA_SHARED_SIZE);
	*ring = NULL;
}

/* Whether the receiver has mapped the ring, and still takes calls. */
bool amr_shared_taken(const struct amrdma_peer *peer)
{
	return load_acquire(&peer->shared_out.ring->control.state) == AMRDMA_SHARED_TAKEN;
}

/* The slots that the receiver has yet to free. */
uint32_t amr_shared_backlog(const struct amrdma_peer *peer)
{
	/* Pairs with its release, after it has copied and cleared the slot. */
	return peer->shared_out.opened - load_acquire(&peer->shared_out.ring->freed);
}

/* Calls in the ring count as accepted only once all that went through the module has been. */
void amr_shared_account(struct amrdma_peer *peer)
{
	if (!peer->share.held && !peer->flow.error)
		amr_outcome_note_accepted(peer, peer->shared_out.in_time);
}

static void notice_give(struct amrdma_peer *peer)
{
	struct amrdma_shared_control *control = &peer->shared_out.ring->control;

	peer->shared_out.noticed = peer->batch.commit;
	/* Its barrier pairs with that of a receiver which is going to sleep, or is closing. */
	__atomic_add_fetch(&control->notices, 1, __ATOMIC_SEQ_CST);
	/* Only now, or a sender that is stopped here would lose its deadline. */
	store_relaxed(&control->noticed, peer->batch.commit);
	if (__atomic_load_n(&control->need_doorbell, __ATOMIC_SEQ_CST))
		peer->ep->pool.wake_due = true;
	if (amr_shared_taken(peer)) {
		peer->shared_out.in_time = peer->batch.calls;
		amr_shared_account(peer);
	}
}

/* The caller then rings the doorbell, if that is due. */
void amr_shared_flush(struct amrdma_peer *peer)
{
	if (peer->batch.commit != peer->shared_out.noticed)
		notice_give(peer);
}

/* Needs a free slot, and no open one. */
void amr_shared_slot_open(struct amrdma_peer *peer)
{
	struct amr_shared_out *out = &peer->shared_out;
	struct shared_slot *slot = &out->ring->slots[out->opened % AMRDMA_SHARED_SLOTS];

	out->open = slot;
	out->noticed = 0;
	store_relaxed(&out->ring->control.noticed, 0);
	store_release(&out->ring->control.open_slot, out->opened++);
	batch_open(peer, slot->data, AMRDMA_SPAN_MAX, &slot->commit);
}

static void slot_close(struct amrdma_peer *peer)
{
	peer->shared_out.open = NULL;
	/* The receiver may run these calls, whatever becomes of the flow. */
	amr_outcome_note_maybe_sent(peer, peer->batch.calls);
	batch_close(peer);
}

/* As after a flush, a doorbell may be due. */
void amr_shared_slot_end(struct amrdma_peer *peer, enum shared_end end)
{
	/* Pairs with the receiver's acquire: the commit word is final. */
	store_release(&peer->shared_out.open->end, end);
	notice_give(peer);
	slot_close(peer);
}

/* For a flow that has failed or ended. */
void amr_shared_stop(struct amrdma_peer *peer)
{
	if (peer->shared_out.open)
		slot_close(peer);
}
