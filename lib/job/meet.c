// SPDX-License-Identifier: MIT
/*
 * The meeting at which a job's processes get its key and each other's addresses. It has an
 * endpoint of its own, so that the job's endpoints never accept the launcher's key.
 *
 *   1. Each process asks process 0 for the job's key, and says what shape it takes the job to have.
 *   2. It opens its endpoints with that key, and gives their ports. From another node, it gives
 *      its subnets first, which release 0.1 does not take.
 *   3. Process 0 replies to all of those requests together, with everyone's addresses. It does so
 *      when all have come, or when it is clear who will not.
 *
 * So no process calls another before the target's endpoint is open.
 */
#include <netinet/in.h>
#include <stdio.h>
#include <sys/random.h>

#include "job/job.h"

/* For process 0's reply to get here after its own timeout. */
#define REPLY_MARGIN_MS	10000

/* The handlers of process 0's meeting endpoint. */
enum { MEET_ASK_KEY, MEET_GIVE_PORTS, MEET_GIVE_SUBNETS };

struct introduction {
	__le32 process;
	__le32 processes;
	__le32 endpoints;
	__le32 has_service;
};

/*
 * Followed by each process's IP address and then by all ports. A process that gave its subnets
 * also gets the address that is proposed to it for each process.
 */
struct verdict {
	__le32 lost;		/* 1 + the process, or 0 */
	__le32 loss;
};

enum attendance { ABSENT, INTRODUCED, WAITING, GONE };

struct attendee {
	enum attendance attendance;
	struct amrdma_peer *peer;
	bool gave_subnets;
	struct subnets subnets;
	struct amrdma_call *call;	/* its MEET_GIVE_PORTS, deferred */
};

struct meeting {
	struct team *team;
	struct attendee *attendees;
	int expected;			/* processes that are neither WAITING nor GONE */
	int error;
	struct verdict verdict;
};

static const struct amrdma_addr loopback = { .ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };

/* 128 random bits, as text. */
int amr_random_key(char *key)
{
	uint8_t bytes[AMRDMA_KEY_MAX / 2];

	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return -errno;
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(key + 2 * i, 3, "%02x", bytes[i]);
	return 0;
}

/* The endpoint over which processes meet; only process 0's takes connections. */
int amr_meeting_open(struct launch *launch, unsigned int port)
{
	const struct amrdma_options options = {
		.size = sizeof(options),
		.port = port,
		.key = launch->key,
		.pool_size = launch->process ? AMRDMA_POOL_MIN : 0,
		.recv_size = launch->process ? AMRDMA_RECV_MIN : 0,
		.max_peers = launch->process ? 16 : 2 * launch->processes + 16,
	};

	return amrdma_open(&options, &launch->meeting);
}

static size_t ports_size(const struct team *team)
{
	return team_local_count(team) * sizeof(__le16);
}

static size_t table_size(const struct team *team)
{
	return sizeof(struct verdict) + team->processes * (sizeof(loopback.ip) + ports_size(team));
}

static size_t proposals_size(const struct team *team)
{
	return team->processes * sizeof(loopback.ip);
}

/* Between the host's byte order and the wire's, either way. */
static void ports_swap(uint16_t *to, const uint16_t *from, size_t size)
{
	for (size_t i = 0; i < size / sizeof(*to); i++)
		to[i] = le16toh(from[i]);
}

static int peer_query_address(struct amrdma_peer *peer, struct amrdma_addr *addr)
{
	struct amrdma_cmd_query query;
	int err = amr_flow_query(&peer->ep->device, amr_flow(peer), &query);

	*addr = query.out_addr;
	return err;
}

static void meeting_note_loss(struct meeting *meeting, int process, enum loss loss)
{
	if (!meeting->verdict.lost)
		meeting->verdict = (struct verdict) { htole32(process + 1), htole32(loss) };
}

static void meeting_give_key(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct meeting *meeting = arg;
	const struct team *team = meeting->team;
	const struct introduction *who = data;
	uint32_t process = size == sizeof(*who) ? le32toh(who->process) : 0;
	struct attendee *attendee;

	if (!process || process >= (uint32_t)team->processes ||
	    meeting->attendees[process].attendance != ABSENT) {
		amrdma_reply_error(call, -EBADE);
		return;
	}
	attendee = &meeting->attendees[process];
	if (le32toh(who->processes) != (uint32_t)team->processes ||
	    le32toh(who->endpoints) != (uint32_t)team->endpoints ||
	    le32toh(who->has_service) != team->has_service) {
		amrdma_reply_error(call, -EBADE);
		meeting->error = -EBADE;
		attendee->attendance = GONE;
		meeting->expected--;
		return;
	}
	attendee->attendance = INTRODUCED;
	attendee->peer = amrdma_caller(call);
	amrdma_peer_set_data(attendee->peer, attendee);
	amrdma_reply(call, team->key, AMRDMA_KEY_MAX);
}

static void meeting_take_subnets(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct attendee *attendee = amrdma_peer_data(amrdma_caller(call));

	if (!attendee || size > sizeof(attendee->subnets.at)) {
		amrdma_reply_error(call, -EBADE);
		return;
	}
	memcpy(attendee->subnets.at, data, size);
	attendee->subnets.count = (int)(size / sizeof(struct subnet));
	attendee->gave_subnets = true;
}

static void meeting_take_ports(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct attendee *attendee = amrdma_peer_data(amrdma_caller(call));
	struct meeting *meeting = arg;
	struct team *team = meeting->team;
	size_t process;

	if (!attendee || attendee->attendance != INTRODUCED || size != ports_size(team)) {
		amrdma_reply_error(call, -EBADE);
		return;
	}
	process = attendee - meeting->attendees;
	ports_swap(team->ports + process * team_local_count(team), data, size);
	/* The address by which it reached this node is one that has an RDMA device. */
	if (!meeting->error)
		meeting->error = peer_query_address(attendee->peer, &team->hosts[process]);
	if (amrdma_defer(call, &attendee->call))
		meeting->error = -ENOMEM;
	attendee->attendance = WAITING;
	meeting->expected--;
}

/* On arrival a peer has no attendee yet, so only its end counts. */
static void meeting_peer_ended(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	struct attendee *attendee = amrdma_peer_data(peer);
	struct meeting *meeting = arg;

	if (!attendee)
		return;
	meeting->expected -= attendee->attendance == INTRODUCED;
	attendee->attendance = GONE;
	meeting_note_loss(meeting, (int)(attendee - meeting->attendees), LOSS_DIED);
}

static bool meeting_is_full(const void *meeting)
{
	return !((const struct meeting *)meeting)->expected;
}

static int verdict_to_error(const struct team *team, const struct verdict *verdict)
{
	uint32_t lost = le32toh(verdict->lost), loss = le32toh(verdict->loss);

	if (lost > (uint32_t)team->processes || loss > LOSS_NEVER_CAME)
		return -EPROTO;
	if (!lost)
		return 0;
	return amr_describe_loss((int)(lost - 1) * team->endpoints, team->endpoints, loss);
}

/* @table has room for the proposals. */
static void meeting_reply(const struct meeting *meeting, const struct attendee *to, void *table)
{
	const struct team *team = meeting->team;
	char *next = (char *)table + table_size(team);

	for (int i = 0; to->gave_subnets && i < team->processes; i++)
		next = mempcpy(next, amr_subnets_propose(&to->subnets, &meeting->attendees[i].subnets,
							 team->hosts[i].ip), sizeof(loopback.ip));
	amrdma_reply(to->call, table, next - (char *)table);
}

static void meeting_reply_to_all(struct meeting *meeting)
{
	const struct team *team = meeting->team;
	struct verdict *table = malloc(table_size(team) + proposals_size(team));
	char *next;

	if (!table) {
		meeting->error = -ENOMEM;
	} else {
		*table = meeting->verdict;
		next = (char *)(table + 1);
		for (int i = 0; i < team->processes; i++)
			next = mempcpy(next, team->hosts[i].ip, sizeof(loopback.ip));
		ports_swap((uint16_t *)next, team->ports, team->processes * ports_size(team));
	}
	for (int i = 1; i < team->processes; i++) {
		if (meeting->attendees[i].call && meeting->error)
			amrdma_reply_error(meeting->attendees[i].call, meeting->error);
		else if (meeting->attendees[i].call)
			meeting_reply(meeting, &meeting->attendees[i], table);
	}
	free(table);
}

/* Goes on after a loss, so that those still to come hear the true cause. */
static int meeting_host(struct team *team, struct amrdma_endpoint *ep, int timeout_ms)
{
	struct meeting meeting = { .team = team, .expected = team->processes - 1 };
	int err;

	meeting.attendees = calloc(team->processes, sizeof(*meeting.attendees));
	if (!meeting.attendees)
		return -ENOMEM;
	ep->options.on_peer = meeting_peer_ended;
	ep->options.arg = &meeting;
	err = amrdma_register(ep, MEET_ASK_KEY, meeting_give_key, &meeting);
	if (!err)
		err = amrdma_register(ep, MEET_GIVE_PORTS, meeting_take_ports, &meeting);
	if (!err)
		err = amrdma_register(ep, MEET_GIVE_SUBNETS, meeting_take_subnets, NULL);
	if (!err)
		err = amr_await(ep, meeting_is_full, &meeting, amr_deadline(timeout_ms));
	for (int i = 1; err == -ETIMEDOUT && i < team->processes; i++) {
		if (meeting.attendees[i].attendance < WAITING)
			meeting_note_loss(&meeting, i, LOSS_NEVER_CAME);
	}
	if (err != -ETIMEDOUT)
		meeting.error = meeting.error ?: err;
	meeting_reply_to_all(&meeting);

	/* Closing the endpoint runs passes, and the meeting is gone by then. */
	ep->options.on_peer = NULL;
	amrdma_register(ep, MEET_ASK_KEY, NULL, NULL);
	amrdma_register(ep, MEET_GIVE_PORTS, NULL, NULL);
	amrdma_register(ep, MEET_GIVE_SUBNETS, NULL, NULL);
	free(meeting.attendees);
	return meeting.error ?: verdict_to_error(team, &meeting.verdict);
}

/* Process 0 sees those on its own node at a loopback address, which is @root from here. */
static void table_read(struct team *team, const char *next, const struct amrdma_addr *root)
{
	for (int i = 0; i < team->processes; i++, next += sizeof(loopback.ip)) {
		team->hosts[i] = *root;
		if (memcmp(next, loopback.ip, sizeof(loopback.ip)) != 0)
			memcpy(team->hosts[i].ip, next, sizeof(loopback.ip));
	}
	ports_swap(team->ports, (const uint16_t *)next, team->processes * ports_size(team));
}

static void proposals_read(struct team *team, const uint8_t *next, const struct subnets *own)
{
	for (int i = 0; i < team->processes; i++, next += sizeof(loopback.ip)) {
		uint8_t *known = team->hosts[i].ip;

		if (memcmp(next, loopback.ip, sizeof(loopback.ip)) != 0 &&
		    memcmp(next, known, sizeof(loopback.ip)) != 0 && !amr_subnets_route(own, known))
			memcpy(known, next, sizeof(loopback.ip));
	}
}

/* Leaves @own empty unless process 0 has taken them. */
static int subnets_give(struct amrdma_peer *root, struct subnets *own, int timeout_ms)
{
	int ret = 0;

	own->count = root->flow.description & AMRDMA_FLOW_LOCAL ? 0 : amr_host_subnets(own->at);
	if (own->count)
		ret = amrdma_invoke(root, MEET_GIVE_SUBNETS, own->at, own->count * sizeof(*own->at),
				    NULL, 0, timeout_ms);
	if (ret == -ENOSYS)
		own->count = 0;
	return own->count ? ret : 0;
}

static int meeting_exchange(struct team *team, struct amrdma_peer *root, struct verdict *table,
			    const struct amrdma_options *options, int timeout_ms)
{
	const struct introduction me = {
		htole32(team->process), htole32(team->processes), htole32(team->endpoints),
		htole32(team->has_service),
	};
	struct amrdma_addr addr;
	struct subnets own;
	size_t size;
	int ret;

	ret = peer_query_address(root, &addr);
	if (ret)
		return ret;
	ret = amrdma_invoke(root, MEET_ASK_KEY, &me, sizeof(me), team->key, AMRDMA_KEY_MAX,
			    timeout_ms);
	if (ret < 0)
		return ret;
	ret = subnets_give(root, &own, timeout_ms) ?: amr_team_open(team, options);
	if (ret)
		return ret;
	size = table_size(team) + (own.count ? proposals_size(team) : 0);
	ports_swap((uint16_t *)table, team->ports + team->process * team_local_count(team),
		   ports_size(team));
	ret = amrdma_invoke(root, MEET_GIVE_PORTS, table, ports_size(team), table, size, timeout_ms);
	if (ret < 0)
		return ret;
	if ((size_t)ret != size)
		return -EPROTO;
	table_read(team, (const char *)(table + 1), &addr);
	if (own.count)
		proposals_read(team, (const uint8_t *)table + table_size(team), &own);
	return verdict_to_error(team, table);
}

static int meeting_attend(struct team *team, const struct launch *launch,
			  const struct amrdma_options *options, int timeout_ms)
{
	const struct amrdma_connect_options connect = {
		.size = sizeof(connect),
		.flags = AMRDMA_RETRY,
		.timeout_ms = timeout_ms,
		.key = launch->key,
	};
	struct amrdma_peer *root;
	struct verdict *table;
	int err;

	err = amrdma_connect(launch->meeting, launch->root, &connect, &root);
	if (err == -ECONNREFUSED || err == -ETIMEDOUT)
		return amr_describe_loss(0, team->endpoints, LOSS_NEVER_CAME);
	if (err == -EHOSTUNREACH)
		return amr_describe_loss(0, team->endpoints, LOSS_UNREACHABLE);
	if (err)
		return err;

	if (timeout_ms >= 0 || timeout_ms == AMRDMA_NO_WAIT)
		timeout_ms = (int)min((int64_t)max(timeout_ms, 0) + REPLY_MARGIN_MS, INT32_MAX);
	table = malloc(table_size(team) + proposals_size(team));
	err = table ? meeting_exchange(team, root, table, options, timeout_ms) : -ENOMEM;
	free(table);
	if (err == -ETIMEDOUT || err == -ENOLINK)
		return amr_describe_loss(0, team->endpoints, LOSS_UNREACHABLE);
	if (err == -ECONNRESET || err == -ECOMM)
		return amr_describe_loss(0, team->endpoints, LOSS_DIED);
	if (err == -EPIPE || err == -ECONNABORTED || err == -ENOSYS)
		return amr_describe_loss(0, team->endpoints, LOSS_LEFT);
	return err;
}

/* Opens this process's endpoints, and fills in the job's key and addresses. */
int amr_meet(struct team *team, struct launch *launch, const struct amrdma_options *options,
	     int timeout_ms)
{
	int err;

	if (team->process)
		return meeting_attend(team, launch, options, timeout_ms);
	team->hosts[0] = loopback;
	err = amr_random_key(team->key);
	if (!err)
		err = amr_team_open(team, options);
	if (err || team->processes == 1)
		return err;
	return meeting_host(team, launch->meeting, timeout_ms);
}
