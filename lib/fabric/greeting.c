// SPDX-License-Identifier: MIT
/*
 * The first and last calls on a flow. The module has checked the dialler's key, but anyone may have
 * taken the port that was dialled. So an acceptor shows the key before its calls are believed.
 * A later release may lengthen either opening, or set bits of its features. Both are ignored here.
 */
#include <errno.h>

#include "fabric/fabric.h"

struct greeting {
	uint64_t features;
	struct identity from;
	struct identity to;
};

struct welcome {
	uint64_t features;
	char key[AMRDMA_KEY_MAX];
};

/* A greeting has no key, since a stranger may be the one who gets it. */
int fab_greet(struct contact *contact)
{
	const struct endpoint *ep = contact->ep;
	struct greeting greeting;
	struct welcome welcome;
	int err;

	if (contact->greeted)
		return 0;
	if (contact->peer == contact->accepted) {
		welcome.features = 0;
		memcpy(welcome.key, ep->domain->key_text, sizeof(welcome.key));
		err = amrdma_call(contact->peer, ID_WELCOME, &welcome, sizeof(welcome));
	} else {
		greeting = (struct greeting) { .from = ep->name.id, .to = contact->id };
		err = amrdma_call(contact->peer, ID_GREETING, &greeting, sizeof(greeting));
	}
	contact->greeted = !err;
	if (err)
		fab_contact_owe(contact);
	return err;
}

/* A dialler that this side cannot answer would wait for ever to be asked for its long messages. */
void fab_farewell(struct contact *contact)
{
	if (contact->error && contact->accepted)
		amrdma_call(contact->accepted, ID_FAREWELL, NULL, 0);
}

/*
 * Two flows share a contact only if they do so at the other end too. With socket addresses, the
 * dialler may know this endpoint by another address, or be a later owner of its own port.
 */
static struct contact *contact_for(struct endpoint *ep, const struct greeting *greeting)
{
	struct identity from = greeting->from;
	struct contact *contact;

	if (ep->domain->format)
		memset(from.serial, 0, sizeof(from.serial));
	contact = fab_contact_find(ep, &from);
	if (contact && ep->domain->format &&
	    (contact->accepted || contact->error || amrdma_peer_error(contact->peer) ||
	     memcmp(&greeting->to, &ep->name.id, offsetof(struct identity, serial)) != 0))
		contact = NULL;
	return contact ?: fab_contact_create(ep, &from);
}

void fab_greeting_came(struct amrdma_call *call, const void *data, size_t size, void *ep)
{
	struct amrdma_peer *peer = amrdma_caller(call);
	struct contact *contact = NULL;

	if (size >= sizeof(struct greeting) && !amrdma_peer_data(peer))
		contact = contact_for(ep, data);
	if (!contact || contact->accepted) {
		fab_contact_drop(peer, -EPROTO);
		return;
	}
	amrdma_keep(peer);
	amrdma_peer_set_data(peer, contact);
	contact->accepted = peer;
	fab_farewell(contact);
	if (!contact->peer && !contact->error) {
		contact->peer = peer;
		fab_greet(contact);
	}
}

/* It takes as long wherever they differ. */
static bool keys_equal(const char *a, const char *b)
{
	int difference = 0;

	for (size_t i = 0; i < AMRDMA_KEY_MAX; i++)
		difference |= a[i] ^ b[i];
	return !difference;
}

void fab_welcome_came(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct contact *contact = amrdma_peer_data(amrdma_caller(call));
	const struct welcome *welcome = data;

	if (!contact || size < sizeof(*welcome) || !keys_equal(welcome->key, contact->key))
		fab_contact_drop(amrdma_caller(call), -EKEYREJECTED);
	else
		contact->welcomed = true;
}

void fab_farewell_came(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	fab_contact_drop(amrdma_caller(call), -ECONNRESET);
}
