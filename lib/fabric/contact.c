// SPDX-License-Identifier: MIT
/*
 * The flows to other endpoints. A side sends on the first flow that it has, whoever dialled it, so
 * its messages keep their order. What it owes a contact goes out after each poll, as room allows.
 */
#include <endian.h>
#include <errno.h>
#include <search.h>

#include "fabric/fabric.h"

static int name_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct name));
}

static struct contact *contact_find(struct endpoint *ep, const struct name *name)
{
	struct contact **found = tfind(name, &ep->contacts, name_compare), *contact;

	if (found)
		return *found;
	contact = malloc(sizeof(*contact));
	if (!contact)
		return NULL;
	*contact = (struct contact) { .name = *name, .ep = ep, .credit = CREDIT };
	TAILQ_INIT(&contact->offers);
	TAILQ_INIT(&contact->sending);
	TAILQ_INIT(&contact->accessing);
	TAILQ_INIT(&contact->written);
	TAILQ_INIT(&contact->to_ask);
	TAILQ_INIT(&contact->receiving);
	for (enum kind kind = 0; kind < KINDS; kind++) {
		TAILQ_INIT(&contact->posted[kind]);
		TAILQ_INIT(&contact->unmatched[kind]);
	}
	if (tsearch(contact, &ep->contacts, name_compare))
		return contact;
	free(contact);
	return NULL;
}

void fab_contact_owe(struct contact *contact)
{
	if (!contact->busy)
		TAILQ_INSERT_TAIL(&contact->ep->busy, contact, busy_node);
	contact->busy = true;
}

static bool contact_greet(struct contact *contact)
{
	if (!contact->greeted)
		contact->greeted = !amrdma_call(contact->peer, ID_GREETING, &contact->ep->name,
						sizeof(contact->ep->name));
	return contact->greeted;
}

static int contact_dial(struct contact *contact)
{
	char address[AMRDMA_NAME_SIZE], key[AMRDMA_KEY_MAX + 1];
	int err;

	fab_name_address(&contact->name, address);
	fab_key_text(contact->name.key, key);
	err = amrdma_connect(contact->ep->am, address,
			     &AMRDMA_OPTIONS(amrdma_connect_options, .flags = AMRDMA_ASYNC,
					     .key = key),
			     &contact->peer);
	if (err) {
		FI_WARN(&fab_provider, FI_LOG_EP_CTRL, "%s: %s\n", address, amrdma_strerror(err));
		return err;
	}
	amrdma_peer_set_data(contact->peer, contact);
	contact->flows++;
	if (!contact_greet(contact))
		fab_contact_owe(contact);
	return 0;
}

static int addresses_grow(struct endpoint *ep)
{
	struct contact **all =
		reallocarray(ep->by_address, ep->av->count, sizeof(struct contact *));

	if (!all)
		return -FI_ENOMEM;
	while (ep->address_count < ep->av->count)
		all[ep->address_count++] = NULL;
	ep->by_address = all;
	return 0;
}

/* A receive dials too, since only a flow tells of a death. */
int fab_contact_reach(struct endpoint *ep, fi_addr_t address, struct contact **contact)
{
	if (!ep->av || address >= ep->av->count || !ep->av->names[address].port)
		return -FI_EINVAL;
	if (address >= ep->address_count && addresses_grow(ep))
		return -FI_ENOMEM;
	if (!ep->by_address[address])
		ep->by_address[address] = contact_find(ep, &ep->av->names[address]);
	*contact = ep->by_address[address];
	if (!*contact)
		return -FI_ENOMEM;
	return (*contact)->peer || (*contact)->error ? 0 : contact_dial(*contact);
}

void fab_contact_greeted(struct amrdma_call *call, const void *data, size_t size, void *ep)
{
	struct amrdma_peer *peer = amrdma_caller(call);
	struct contact *contact = NULL;

	if (size == sizeof(struct name) && !amrdma_peer_data(peer))
		contact = contact_find(ep, data);
	if (!contact) {
		fab_contact_drop(peer, -EPROTO);
		return;
	}
	amrdma_peer_set_data(peer, contact);
	contact->flows++;
	if (!contact->peer && !contact->error) {
		amrdma_keep(peer);
		contact->peer = peer;
		contact->greeted = true;
	}
}

/* Ends all that is pending with it. Its unmatched messages can still be received. */
void fab_contact_fail(struct contact *contact, int error)
{
	struct ops *receives[] = {
		&contact->receiving, &contact->to_ask, &contact->posted[UNTAGGED],
		&contact->posted[TAGGED], NULL,
	};
	struct op *op;

	if (!contact->error && error != -EPIPE && !contact->ep->closing)
		FI_WARN(&fab_provider, FI_LOG_EP_DATA, "a peer is lost: %s\n",
			amrdma_strerror(error));
	contact->error = contact->error ?: error;
	while ((op = ops_take(&contact->sending) ?: ops_take(&contact->offers) ?:
		     ops_take(&contact->written)))
		fab_complete(op, contact->error);
	while ((op = ops_take(&contact->accessing)))
		fab_access_ended(NULL, contact->error, op);
	for (size_t i = 0; receives[i]; i++) {
		while ((op = ops_take(receives[i])))
			fab_receive_end(op, contact->error);
	}
}

/* For a flow whose call cannot be taken. Ending the flows tells the other side. */
void fab_contact_drop(struct amrdma_peer *peer, int error)
{
	struct contact *contact = amrdma_peer_data(peer);

	amrdma_peer_set_data(peer, NULL);
	if (contact) {
		fab_contact_fail(contact, error);
		if (contact->peer && contact->peer != peer)
			amrdma_disconnect(contact->peer);
		contact->peer = NULL;
	}
	amrdma_disconnect(peer);
}

/* While one of its flows is left, that may still bring messages. */
void fab_contact_event(struct amrdma_peer *peer, enum amrdma_peer_event event, void *ep)
{
	struct contact *contact = amrdma_peer_data(peer);

	if (!contact || (event != AMRDMA_PEER_CLOSED && event != AMRDMA_PEER_FAILED))
		return;
	if (!--contact->flows || (event == AMRDMA_PEER_FAILED && peer == contact->peer))
		fab_contact_fail(contact, amrdma_peer_error(peer));
}

/* Returns false if some is left for when there is room. */
static bool contact_pay(struct contact *contact)
{
	uint64_t credit = htole64(contact->credit_owed);
	struct op *op;

	if (!contact_greet(contact))
		return false;
	if (contact->credit_owed >= CREDIT / 4) {
		if (amrdma_call(contact->peer, ID_CREDIT, &credit, sizeof(credit)))
			return false;
		contact->credit_owed = 0;
	}
	while ((op = TAILQ_FIRST(&contact->to_ask))) {
		uint64_t words[3] = { htole64(op->number), htole64(op->entry.len) };

		fab_receive_expose(op);
		words[2] = htole64(amrdma_region_locator(op->region).region);
		if (amrdma_call(contact->peer, ID_ASK, words, sizeof(words)))
			return false;
		TAILQ_REMOVE(&contact->to_ask, op, node);
		if (op->entry.len)
			TAILQ_INSERT_TAIL(&contact->receiving, op, node);
		else
			fab_receive_end(op, 0);
	}
	return fab_access_pay(contact) && fab_send_pieces(contact);
}

void fab_contacts_pay(struct endpoint *ep)
{
	for (struct contact *contact = TAILQ_FIRST(&ep->busy), *next; contact; contact = next) {
		next = TAILQ_NEXT(contact, busy_node);
		contact->busy = !contact->error && !contact_pay(contact);
		if (!contact->busy)
			TAILQ_REMOVE(&ep->busy, contact, busy_node);
	}
}

static void contact_destroy(void *arg)
{
	struct contact *contact = arg;

	fab_contact_fail(contact, -ECANCELED);
	for (enum kind kind = 0; kind < KINDS; kind++)
		ops_free(&contact->unmatched[kind]);
	free(contact);
}

void fab_contacts_destroy(struct endpoint *ep)
{
	tdestroy(ep->contacts, contact_destroy);
	free(ep->by_address);
}
