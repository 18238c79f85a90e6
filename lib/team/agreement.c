// SPDX-License-Identifier: MIT
/*
 * The messages of a collective's first phase. Each sums up the ranks behind its sender: whether
 * they agree, their reduced value, and a bag of items on their way to other ranks.
 */
#include "team/team.h"

/* After the header. The value follows, and then the bag. Each is padded to 8 bytes. */
struct summary {
	__le64 signature;
	__le64 balance;
	__le32 value_size;
	__le32 mismatch;
};

/* An item starts with a word that has its sender, its receiver and its size. */
#define RANK_BITS	20
_Static_assert(MEMBERS_MAX < TO_EVERYONE, "an item must be able to name every rank");

static size_t padded(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

static size_t item_room(const struct bag_item *item)
{
	return sizeof(__le64) + padded(item->size);
}

static char *bytes_write(char *to, const void *from, size_t size)
{
	if (size % 8)
		memset(to + padded(size) - 8, 0, 8);
	if (size)
		memmove(to, from, size);
	return to + padded(size);
}

static char *item_write(char *to, const struct bag_item *item)
{
	__le64 word = htole64((item->size << RANK_BITS | item->to) << RANK_BITS | item->from);

	memcpy(to, &word, sizeof(word));
	return bytes_write(to + sizeof(word), item->data, item->size);
}

/* Returns the new room, or NULL. */
static char *bag_grow(struct agreement *agreement, size_t size)
{
	char *bag = realloc(agreement->bag, agreement->bag_size + size);

	if (!bag)
		return NULL;
	agreement->bag = bag;
	agreement->bag_size += size;
	return bag + agreement->bag_size - size;
}

int amr_bag_add(struct agreement *agreement, const struct bag_item *item)
{
	char *room = bag_grow(agreement, item_room(item));

	if (room)
		item_write(room, item);
	return room ? 0 : -ENOMEM;
}

/*
 * Gives the item at *@at, and moves that on. Returns false at the end, or at one that is cut short.
 */
bool amr_bag_next(const struct agreement *agreement, size_t *at, struct bag_item *item)
{
	uint64_t word;

	if (*at >= agreement->bag_size)
		return false;
	word = le64toh(*(const __le64 *)(agreement->bag + *at));
	*item = (struct bag_item) {
		.from = (int)(word & TO_EVERYONE),
		.to = (int)(word >> RANK_BITS & TO_EVERYONE),
		.size = word >> 2 * RANK_BITS,
		.data = agreement->bag + *at + sizeof(word),
	};
	*at += item_room(item);
	return *at <= agreement->bag_size;
}

/* Whether the way to rank @to leads through this step's peer. */
static bool step_leads_to(const struct amrdma_team *team, const struct step *step, int to)
{
	int node = team->node_of[to], peer_node = team->node_of[step->peer];
	int local = team_local_of(team, to), peer_local = team_local_of(team, step->peer);

	if (step->kind == STEP_SEND_UP)
		return true;
	if (step->kind == STEP_SEND_ACROSS)
		return !((node ^ peer_node) & (team->node_of[team->rank] ^ peer_node));
	while (local > peer_local)
		local = tree_parent(local);
	return node == peer_node && local == peer_local;
}

/*
 * Returns the step's message, with room for its header, or NULL. The items that go leave the bag,
 * but for those for everyone. After a step up, they come back with the result.
 */
void *amr_agreement_write(struct agreement *agreement, const struct amrdma_team *team,
			  const struct step *step, size_t *size)
{
	struct team_header *header = malloc(sizeof(*header) + sizeof(struct summary) +
					    padded(agreement->value_size) + agreement->bag_size);
	struct summary *summary = (struct summary *)(header + 1);
	size_t at = 0, kept = 0;
	struct bag_item item;
	char *end;

	if (!header)
		return NULL;
	*summary = (struct summary) {
		htole64(agreement->signature), htole64(agreement->balance),
		htole32(agreement->value_size), htole32(agreement->mismatch),
	};
	end = bytes_write((char *)(summary + 1), agreement->value, agreement->value_size);
	while (amr_bag_next(agreement, &at, &item)) {
		bool goes = item.to >= team->size || step_leads_to(team, step, item.to);

		if (goes)
			end = item_write(end, &item);
		if (goes && (item.to < team->size || step->kind == STEP_SEND_UP))
			continue;
		memmove(agreement->bag + kept, item.data - sizeof(__le64), item_room(&item));
		kept += item_room(&item);
	}
	agreement->bag_size = kept;
	*size = end - (char *)header;
	return header;
}

/* Two ranks that combine the same values do it the same way round, so they get the same bits. */
static void value_merge(struct agreement *agreement, const struct combiner *combiner,
			bool theirs_first, const char *theirs)
{
	size_t size = agreement->value_size;
	char *spare = agreement->value + padded(size);

	if (theirs_first) {
		memcpy(spare, agreement->value, size);
		memcpy(agreement->value, theirs, size);
	}
	combiner->combine(agreement->value, theirs_first ? spare : theirs, size / combiner->element,
			  combiner->arg);
}

/*
 * Takes a message, without its header. agreement->value must have room for two values. A @combiner
 * of NULL leaves the value as it is.
 */
int amr_agreement_read(struct agreement *agreement, const struct combiner *combiner, bool is_result,
		       bool theirs_first, const void *data, size_t size)
{
	const struct summary *summary = data;
	const char *value = (const char *)(summary + 1);
	size_t value_size;
	char *room;

	if (size < sizeof(*summary) || size % 8)
		return -EPROTO;
	size -= sizeof(*summary);
	value_size = le32toh(summary->value_size);
	if (padded(value_size) > size)
		return -EPROTO;
	agreement->balance = (is_result ? 0 : agreement->balance) + le64toh(summary->balance);
	agreement->mismatch |= summary->mismatch || value_size != agreement->value_size ||
			       le64toh(summary->signature) != agreement->signature;
	if (agreement->mismatch) {
		agreement->bag_size = 0;
		return 0;
	}

	if (value_size && is_result)
		memcpy(agreement->value, value, value_size);
	else if (value_size && combiner)
		value_merge(agreement, combiner, theirs_first, value);
	size -= padded(value_size);
	room = size ? bag_grow(agreement, size) : NULL;
	if (room)
		memcpy(room, value + padded(value_size), size);
	return room || !size ? 0 : -ENOMEM;
}
