// SPDX-License-Identifier: MIT
/*
 * Learning what a peer's library understands, in a way that one without this file tolerates.
 *
 * Such a library rejects an unknown control ID, but ignores the payload of a SYNC and whatever
 * follows struct status. So a SYNC carries its sender's features, and a library that has
 * received such a SYNC appends its own to every status that it sends to that peer.
 *
 * To add a feature, give it a bit in base/record.h and add that to OWN_FEATURES. Where it is
 * wanted, call amr_features_ask(), and use the feature only if amr_peer_has_feature() says so.
 * That is false until the peer's status or SYNC has come, and for ever if the peer lacks the
 * feature, so there must be a way to do without it.
 */
#include <asm/byteorder.h>

#include "endpoint.h"

#define OWN_FEATURES	(RECORD_FEATURE_EXCHANGE | RECORD_FEATURE_HOLD | RECORD_FEATURE_UNLIMITED)

const struct features amr_own_features = { __cpu_to_le64(OWN_FEATURES) };

/* Every SYNC but a mark is this one. Once it has been accepted, call amr_features_set_asked(). */
struct item amr_features_sync_item(void)
{
	return (struct item) {
		.data = (const char *)&amr_own_features,
		.type = record_type(KIND_CONTROL, CONTROL_SYNC),
		.size = sizeof(amr_own_features),
		.flush = true,
	};
}

void amr_features_set_asked(struct amrdma_peer *peer)
{
	peer->features.asked = true;
}

/* Sends a SYNC, unless one has gone or the peer has told already. Never waits. */
int amr_features_ask(struct amrdma_peer *peer)
{
	struct item item = amr_features_sync_item();
	int err;

	if (peer->features.asked || peer->features.wanted)
		return 0;
	err = amrdma_peer_error(peer) ?: amr_queue_copy(peer, &item);
	if (err)
		return err;
	amr_features_set_asked(peer);
	amr_queue_pump(peer);
	return 0;
}

/*
 * For a new flow. An elastic endpoint must know whether the peer keeps the limits on requests.
 * With the SYNC ahead of all calls, any status tells. Without memory for it, the limits stay.
 */
void amr_features_ask_first(struct amrdma_peer *peer)
{
	if (peer->ep->options.flags & AMRDMA_ELASTIC)
		amr_features_ask(peer);
}

/* Returns whether @data has any. A feature is of use only if both sides have it. */
static bool features_learn(struct amrdma_peer *peer, const void *data, size_t size)
{
	const struct features *features = data;

	if (size < sizeof(*features))
		return false;
	peer->features.bits = le64toh(features->bits) & OWN_FEATURES;
	return true;
}

/* Takes the payload of a SYNC. */
void amr_features_take_sync(struct amrdma_peer *peer, const void *data, size_t size)
{
	if (features_learn(peer, data, size))
		peer->features.wanted = true;
}

/* Takes what follows struct status. */
void amr_features_take_status(struct amrdma_peer *peer, const void *data, size_t size)
{
	features_learn(peer, data, size);
	peer->features.answered = true;
}
