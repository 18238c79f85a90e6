// SPDX-License-Identifier: MIT
/*
 * The receiving end of shared rings. The sender can change a slot at any time, so what it has
 * committed is first copied out, as whole runs. Dispatch then checks and runs the copy, as it
 * would an entry of the receive ring.
 *
 * A ring has news while its count of notices differs from the count seen. That also makes the
 * descriptor readable, so the count is stored only once all that it covers has run.
 */
#include "send/pack.h"

/* The sender may go on for ever, so a pass takes no more from a ring than it can hold. */
#define TURNS	(AMRDMA_SHARED_SLOTS + 1)

static struct amrdma_peer *peer_of(const struct list *node)
{
	return list_owner(node, struct amrdma_peer, shared_in.node);
}

/* If the ring cannot be mapped, the sender never uses it. */
int amr_shared_take_offer(struct amrdma_peer *peer)
{
	struct amr_shared_rings *rings = &peer->ep->shared;
	struct amr_shared_in *in = &peer->shared_in;

	if (in->offered || !(peer->flow.description & AMRDMA_FLOW_LOCAL))
		return -EPROTO;
	in->offered = true;
	if (!rings->copy)
		rings->copy = malloc(AMRDMA_RUN_HEADER + AMRDMA_SPAN_MAX);
	if (rings->copy)
		in->ring = amr_shared_map(peer, AMRDMA_SHARED_RECV(amr_flow(peer)));
	if (in->ring) {
		list_init(&in->node);
		list_append(&rings->list, &in->node);
	}
	return 0;
}

int amr_shared_take_resume(struct amrdma_peer *peer)
{
	if (!peer->shared_in.ring || peer->shared_in.running || peer->ep->cursor.shared)
		return -EPROTO;
	peer->shared_in.running = true;
	return 0;
}

static bool ring_has_news(const struct shared_ring *ring)
{
	return load_relaxed(&ring->control.notices) != load_relaxed(&ring->control.seen);
}

bool amr_shared_have_news(const struct amrdma_endpoint *ep)
{
	const struct list *list = &ep->shared.list;

	for (const struct list *node = list->next; node != list; node = node->next) {
		if (ring_has_news(peer_of(node)->shared_in.ring))
			return true;
	}
	return false;
}

static void turns_give(struct amr_shared_in *in)
{
	/* Pairs with the barrier of whoever gave notice. */
	uint32_t notices = load_acquire(&in->ring->control.notices);

	/* A copy that is half run does not cover a later notice. */
	in->drained &= notices == in->notices;
	in->notices = notices;
	if (!in->ending)
		in->turns = TURNS;
}

/* Has the ring read as if its sender had given notice. */
static void news_force(struct amr_shared_in *in)
{
	turns_give(in);
	store_relaxed(&in->ring->control.seen, in->notices - 1);
}

void amr_shared_begin_pass(struct amrdma_endpoint *ep)
{
	struct list *list = &ep->shared.list;

	for (struct list *node = list->next; node != list; node = node->next) {
		struct amr_shared_in *in = &peer_of(node)->shared_in;

		if (ring_has_news(in->ring))
			turns_give(in);
	}
}

/* Returns the header for the part from @from on of the run that was open, or 0 if there is none. */
static uint64_t run_rest(const struct shared_slot *slot, uint64_t old, uint64_t commit)
{
	uint32_t from = AMRDMA_RUN_END(old), start = AMRDMA_RUN_START(old);
	uint64_t header = commit;

	if (start != AMRDMA_RUN_START(commit))
		header = le64toh(load_relaxed((const __le64 *)(slot->data + start)));
	if (!from || AMRDMA_RUN_END(header) <= from)
		return 0;
	return AMRDMA_RUN(AMRDMA_RUN_TAG(header), from - AMRDMA_RUN_HEADER, AMRDMA_RUN_END(header));
}

/* Copies what @commit adds to @old. Returns the size of the copy, or -EPROTO. */
static int slot_copy(char *to, const struct shared_slot *slot, uint64_t old, uint64_t commit)
{
	uint32_t from = AMRDMA_RUN_END(old), end = AMRDMA_RUN_END(commit);
	uint32_t last = AMRDMA_RUN_START(commit);
	__le64 *words = (__le64 *)to;
	uint64_t rest;

	if (commit == old)
		return 0;
	if ((last | end) % 8 || last >= end || end <= from || end > AMRDMA_SPAN_MAX)
		return -EPROTO;
	rest = run_rest(slot, old, commit);
	if (rest)
		*words++ = htole64(rest);
	if (end - from == 8)
		memcpy(words, slot->data + from, 8);
	else
		memcpy(words, slot->data + from, end - from);
	/* The slot's own copy of this header is missing, or being written right now. */
	if (last >= from)
		words[(last - from) / 8] = htole64(commit);
	return (int)((char *)words - to + end - from);
}

static void progress_count(struct shared_ring *ring)
{
	store_relaxed(&ring->progress, ring->progress + 1);
}

static int slot_take(struct amrdma_peer *peer)
{
	struct amr_shared_in *in = &peer->shared_in;
	struct shared_slot *slot = &in->ring->slots[in->freed % AMRDMA_SHARED_SLOTS];
	/* In this order, since the commit word is final once the slot has ended. */
	uint32_t end = load_acquire(&slot->end);
	uint64_t commit = le64toh(load_acquire(&slot->commit));
	int size = slot_copy(peer->ep->shared.copy, slot, in->commit, commit);

	if (size < 0)
		return size;
	in->drained = end != SHARED_NEXT;
	in->commit = end ? 0 : commit;
	if (end) {
		in->running = end == SHARED_NEXT;
		store_relaxed(&slot->commit, 0);
		store_relaxed(&slot->end, 0);
		store_release(&in->ring->freed, ++in->freed);
		progress_count(in->ring);
	}
	return size;
}

/* Copies the ring's next runs, and returns their size, or 0 if there are none to run now. */
int amr_shared_fetch(struct amrdma_peer *peer)
{
	struct amr_shared_in *in = &peer->shared_in;
	int size;

	if (!in->running || amr_peer_leaving(peer)) {
		in->drained = true;
		return 0;
	}
	size = slot_take(peer);
	if (size < 0) {
		in->drained = true;
		amr_peer_reject(peer, -EPROTO);
		return 0;
	}
	return size;
}

/* For when the last copy has run, or there was none. */
void amr_shared_settle(struct amrdma_peer *peer)
{
	struct amr_shared_in *in = &peer->shared_in;

	if (!in->drained && (in->turns || !in->ending))
		return;
	in->turns = 0;
	in->running &= !in->ending;
	store_relaxed(&in->ring->control.seen, in->notices);
}

/* Returns the next peer whose ring has runs, having copied them, or NULL. The rings take turns. */
struct amrdma_peer *amr_shared_next(struct amrdma_endpoint *ep, int *size)
{
	struct list *list = &ep->shared.list;

	for (struct list *node = list->next; node != list; node = node->next) {
		struct amrdma_peer *peer = peer_of(node);

		/* One that has had its last turn must not stay readable. */
		if (peer->shared_in.ending && !peer->shared_in.turns)
			amr_shared_settle(peer);
		while (peer->shared_in.turns) {
			peer->shared_in.turns--;
			*size = amr_shared_fetch(peer);
			if (*size) {
				if (node->next != list)
					list_append(list, node);
				return peer;
			}
			amr_shared_settle(peer);
		}
	}
	return NULL;
}

/* For an entry that came through the module. It may have let the ring go on. */
void amr_shared_note_entry(struct amrdma_peer *peer)
{
	struct amr_shared_in *in = &peer->shared_in;

	progress_count(in->ring);
	if (in->running)
		news_force(in);
}

/* For a flow whose last entry has run. Returns whether the ring's last calls have run too. */
bool amr_shared_finish(struct amrdma_peer *peer)
{
	struct amr_shared_in *in = &peer->shared_in;

	if (peer->ep->dispatching == peer)
		return false;
	if (in->running && !in->ending) {
		news_force(in);
		in->ending = true;
		/* This pass may be past its handlers, and no wake-up is coming for the next. */
		amr_pass_set_due(peer->ep, true);
	}
	if (in->running)
		return false;
	if (in->ring)
		list_remove(&in->node);
	amr_shared_unmap(&in->ring);
	return true;
}
