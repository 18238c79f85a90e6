// SPDX-License-Identifier: MIT
/*
 * Setting a peer's records aside, in order, so that dispatch can go on with everyone else's. That
 * happens while too many replies to the peer wait, and behind a mark from a later phase.
 *
 * The peer's own replies are never set aside. So two endpoints that have set each other's calls
 * aside still take each other's replies, and that is all that either waits for.
 */
#include "endpoint.h"

/* A peer is asked to stop calling once this much is set aside. */
#define HOLD_FROM	(256U << 10)

/* Records of one run. */
struct aside_run {
	struct list node;
	uint32_t tag;
	uint32_t size;
	uint32_t done;
	uint64_t records[];
};

static bool tag_is_control(uint32_t tag, enum control_id id)
{
	return tag - tag_size(tag) == record_type(KIND_CONTROL, id);
}

/* Replies, and the records that only steer the flow. */
static bool record_passes(uint32_t tag, const void *record)
{
	const struct fragment *fragment = record;

	if (tag_is_control(tag, CONTROL_FRAGMENT))
		return tag_size(tag) < sizeof(*fragment) || !tag_is_call(le32toh(fragment->type));
	return tag_kind(tag) == KIND_CONTROL && !tag_is_control(tag, CONTROL_SYNC) &&
	       !tag_is_control(tag, CONTROL_STATUS) && !tag_is_control(tag, CONTROL_BULK);
}

static bool record_is_early(const struct amrdma_peer *peer, uint32_t tag, const void *record)
{
	return tag_is_control(tag, CONTROL_SYNC) && peer->roster.member &&
	       amr_phase_is_later(peer->ep, record, tag_size(tag));
}

/* Features cannot wait, since they tell whether the peer can be asked to stop. */
static void record_preview(struct amrdma_peer *peer, uint32_t tag, const char *record)
{
	uint32_t size = tag_size(tag);

	if (tag_is_control(tag, CONTROL_SYNC))
		amr_features_take_sync(peer, record, size);
	else if (tag_is_control(tag, CONTROL_STATUS) && size >= sizeof(struct status))
		amr_features_take_status(peer, record + sizeof(struct status),
					 size - sizeof(struct status));
	peer->aside.has_bulk |= tag_is_control(tag, CONTROL_BULK);
}

/* A record that is still queued is changed in place. */
static void hold_send(struct amrdma_peer *peer, bool on)
{
	struct amr_aside *aside = &peer->aside;

	if (on == !!aside->record.on || !amr_peer_has_feature(peer, RECORD_FEATURE_HOLD) ||
	    peer->flow.error || amr_peer_disconnected(peer))
		return;
	aside->record.on = htole64(on);
	if (!list_empty(&aside->item.node))
		return;
	aside->item = (struct item) {
		.data = (const char *)&aside->record,
		.type = record_type(KIND_CONTROL, CONTROL_HOLD),
		.size = sizeof(aside->record),
		.owner = ITEM_BORROWED,
		.flush = true,
	};
	amr_queue_add_first(peer, &aside->item);
	amr_queue_pump(peer);
}

static int aside_add(struct amrdma_peer *peer, uint32_t tag, const char *records, uint32_t size)
{
	struct aside_run *run = malloc(sizeof(*run) + size);
	struct amr_aside *aside = &peer->aside;

	if (!run)
		return -ENOMEM;
	*run = (struct aside_run) { .tag = tag, .size = size };
	memcpy(run->records, records, size);
	list_init(&run->node);
	list_append(&aside->runs, &run->node);
	if (list_empty(&aside->node))
		list_append(&peer->ep->aside, &aside->node);
	aside->bytes += sizeof(*run) + size;

	record_preview(peer, tag, records);
	amr_features_ask(peer);
	if (aside->bytes > HOLD_FROM)
		hold_send(peer, true);
	return (int)size;
}

/*
 * Offers the rest of a run, whose records are whole. Returns how many of its bytes were set aside,
 * which is 0 if the first record is to be dispatched now, or an error that ends the flow.
 */
int amr_aside_offer(struct amrdma_peer *peer, uint32_t tag, const char *records, uint32_t size)
{
	if (record_passes(tag, records))
		return 0;
	if (list_empty(&peer->aside.runs) && !amr_replies_backed_up(peer) &&
	    !record_is_early(peer, tag, records))
		return 0;
	/* The next control record of the same run may pass, or be a mark. */
	if (tag_kind(tag) == KIND_CONTROL)
		size = record_stride(tag_size(tag));
	return aside_add(peer, tag, records, size);
}

static struct aside_run *aside_first(const struct amrdma_peer *peer)
{
	return list_owner(peer->aside.runs.next, struct aside_run, node);
}

static bool aside_is_ready(const struct amrdma_peer *peer)
{
	const struct aside_run *run = aside_first(peer);

	if (amr_peer_leaving(peer))
		return true;
	if (record_is_early(peer, run->tag, run->records))
		return false;
	/* If both pull, each one's replies may wait behind the pull that the other has kept. */
	return !amr_replies_backed_up(peer) || peer->aside.bytes > ASIDE_MAX ||
	       (peer->aside.has_bulk && peer->requests.bulk_count);
}

/* Returns a peer whose oldest run may be dispatched, or NULL. */
struct amrdma_peer *amr_aside_find_ready(struct amrdma_endpoint *ep)
{
	for (struct list *node = ep->aside.next; node != &ep->aside; node = node->next) {
		struct amrdma_peer *peer = list_owner(node, struct amrdma_peer, aside.node);

		if (!aside_is_ready(peer))
			continue;
		/* To the front, where the search for its next run starts. */
		if (node != ep->aside.next)
			list_append(ep->aside.next, node);
		return peer;
	}
	return NULL;
}

/* Gives what is left of the oldest run. It stays in place until amr_aside_advance(). */
const char *amr_aside_oldest(const struct amrdma_peer *peer, uint32_t *tag, uint32_t *size)
{
	const struct aside_run *run = aside_first(peer);

	*tag = run->tag;
	*size = run->size - run->done;
	return (const char *)run->records + run->done;
}

static void run_free(struct amr_aside *aside, struct aside_run *run)
{
	list_remove(&run->node);
	aside->bytes -= sizeof(*run) + run->size;
	free(run);
}

/* Frees all, and tells nobody. */
void amr_aside_drop(struct amrdma_peer *peer)
{
	struct amr_aside *aside = &peer->aside;

	for (struct list *node = aside->runs.next; node != &aside->runs;) {
		struct aside_run *run = list_owner(node, struct aside_run, node);

		node = node->next;
		run_free(aside, run);
	}
	list_remove(&aside->node);
	aside->has_bulk = false;
}

/* Dispatch has stopped in the oldest run, with @left of its bytes to go. */
void amr_aside_advance(struct amrdma_peer *peer, uint32_t left)
{
	struct aside_run *run = aside_first(peer);

	if (amr_peer_leaving(peer) || (!left && run->node.next == &peer->aside.runs)) {
		amr_aside_drop(peer);
		hold_send(peer, false);
	} else if (!left) {
		run_free(&peer->aside, run);
	} else {
		run->done = run->size - left;
	}
}
