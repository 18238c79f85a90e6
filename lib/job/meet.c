// SPDX-License-Identifier: MIT
/*
 * The meeting at which a job's processes get its key and each other's addresses. It has an
 * endpoint of its own, so that the job's endpoints never accept the launcher's key.
 *
 *   1. Each process asks process 0 for the job's key, and says what shape it takes the job to have.
 *   2. It opens its endpoints with that key, and gives their ports. It gives its details first,
 *      which release 0.1 does not take.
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
#define IP_SIZE		sizeof(amr_loopback.ip)

/* The handlers of process 0's meeting endpoint. */
enum { MEET_ASK_KEY, MEET_GIVE_PORTS, MEET_GIVE_DETAILS };

struct introduction {
	__le32 process;
	__le32 processes;
	__le32 endpoints;
	__le32 has_service;
};

/*
 * Followed by each process's IP address and then by all ports. A process that gave its details
 * also gets a briefing on each process.
 */
struct verdict {
	__le32 lost;		/* 1 + the process, or 0 */
	__le32 loss;
};

enum attendance { ABSENT, INTRODUCED, WAITING, GONE };

struct attendee {
	enum attendance attendance;
	struct amrdma_peer *peer;
	struct amrdma_call *call;	/* its MEET_GIVE_PORTS, deferred */
};

struct meeting {
	struct roster *roster;
	struct attendee *attendees;
	struct profile *profiles;	/* by process, as they are */
	int expected;			/* processes that are neither WAITING nor GONE */
	int error;
	struct verdict verdict;
};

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

static size_t ports_size(const struct roster *roster)
{
	return roster_local_count(roster) * sizeof(__le16);
}

static size_t table_size(const struct roster *roster)
{
	return sizeof(struct verdict) + roster->processes * (IP_SIZE + ports_size(roster));
}

static size_t briefings_size(const struct roster *roster)
{
	return roster->processes * sizeof(struct briefing);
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
	const struct roster *roster = meeting->roster;
	const struct introduction *who = data;
	uint32_t process = size == sizeof(*who) ? le32toh(who->process) : 0;
	struct attendee *attendee;

	if (!process || process >= (uint32_t)roster->processes ||
	    meeting->attendees[process].attendance != ABSENT) {
		amrdma_reply_error(call, -EBADE);
		return;
	}
	attendee = &meeting->attendees[process];
	if (le32toh(who->processes) != (uint32_t)roster->processes ||
	    le32toh(who->endpoints) != (uint32_t)roster->endpoints ||
	    le32toh(who->has_service) != roster->has_service) {
		amrdma_reply_error(call, -EBADE);
		meeting->error = -EBADE;
		attendee->attendance = GONE;
		meeting->expected--;
		return;
	}
	attendee->attendance = INTRODUCED;
	attendee->peer = amrdma_caller(call);
	amrdma_peer_set_data(attendee->peer, attendee);
	amrdma_reply(call, roster->key, AMRDMA_KEY_MAX);
}

static void meeting_take_details(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct attendee *attendee = amrdma_peer_data(amrdma_caller(call));
	struct meeting *meeting = arg;

	if (!attendee ||
	    !amr_details_read(&meeting->profiles[attendee - meeting->attendees], data, size))
		amrdma_reply_error(call, -EBADE);
}

static void meeting_take_ports(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct attendee *attendee = amrdma_peer_data(amrdma_caller(call));
	struct meeting *meeting = arg;
	struct roster *roster = meeting->roster;
	size_t process;

	if (!attendee || attendee->attendance != INTRODUCED || size != ports_size(roster)) {
		amrdma_reply_error(call, -EBADE);
		return;
	}
	process = attendee - meeting->attendees;
	ports_swap(roster->ports + process * roster_local_count(roster), data, size);
	/* The address by which it reached this node is one that has an RDMA device. */
	if (!meeting->error)
		meeting->error = peer_query_address(attendee->peer, &roster->hosts[process]);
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

static int verdict_to_error(const struct roster *roster, const struct verdict *verdict)
{
	uint32_t lost = le32toh(verdict->lost), loss = le32toh(verdict->loss);

	if (lost > (uint32_t)roster->processes || loss > LOSS_NEVER_CAME)
		return -EPROTO;
	if (!lost)
		return 0;
	return amr_describe_loss((int)(lost - 1) * roster->endpoints, roster->endpoints, loss);
}

/* @table has room for the briefings. */
static void meeting_reply(const struct meeting *meeting, int process, char *table)
{
	const struct roster *roster = meeting->roster;
	struct amrdma_call *call = meeting->attendees[process].call;
	size_t size = table_size(roster);

	if (meeting->error) {
		amrdma_reply_error(call, meeting->error);
		return;
	}
	if (meeting->profiles[process].given) {
		amr_briefings_write(table + size, roster, meeting->profiles, process);
		size += briefings_size(roster);
	}
	amrdma_reply(call, table, size);
}

static void meeting_reply_to_all(const struct meeting *meeting, char *table)
{
	const struct roster *roster = meeting->roster;
	char *next = mempcpy(table, &meeting->verdict, sizeof(meeting->verdict));

	for (int i = 0; i < roster->processes; i++)
		next = mempcpy(next, roster->hosts[i].ip, IP_SIZE);
	ports_swap((uint16_t *)next, roster->ports, roster->processes * ports_size(roster));
	for (int i = 1; i < roster->processes; i++) {
		if (meeting->attendees[i].call)
			meeting_reply(meeting, i, table);
	}
}

/* Goes on after a loss, so that those still to come hear the true cause. */
static int meeting_hold(struct meeting *meeting, struct amrdma_endpoint *ep, char *table,
			int timeout_ms)
{
	const struct roster *roster = meeting->roster;
	int err;

	ep->options.on_peer = meeting_peer_ended;
	ep->options.arg = meeting;
	err = amrdma_register(ep, MEET_ASK_KEY, meeting_give_key, meeting) ?:
	      amrdma_register(ep, MEET_GIVE_PORTS, meeting_take_ports, meeting) ?:
	      amrdma_register(ep, MEET_GIVE_DETAILS, meeting_take_details, meeting) ?:
	      amr_await(ep, meeting_is_full, meeting, amr_deadline(timeout_ms));
	for (int i = 1; err == -ETIMEDOUT && i < roster->processes; i++) {
		if (meeting->attendees[i].attendance < WAITING)
			meeting_note_loss(meeting, i, LOSS_NEVER_CAME);
	}
	if (err != -ETIMEDOUT)
		meeting->error = meeting->error ?: err;
	meeting->error = meeting->error ?:
			 amr_profiles_settle(meeting->profiles, roster->processes);
	meeting_reply_to_all(meeting, table);

	/* Closing the endpoint runs passes, and the meeting is gone by then. */
	ep->options.on_peer = NULL;
	amrdma_register(ep, MEET_ASK_KEY, NULL, NULL);
	amrdma_register(ep, MEET_GIVE_PORTS, NULL, NULL);
	amrdma_register(ep, MEET_GIVE_DETAILS, NULL, NULL);
	return meeting->error ?: verdict_to_error(roster, &meeting->verdict);
}

/* The others have reached process 0 already, so it needs no proposals and offers no subnets. */
static int meeting_host(struct amrdma_job *job, struct amrdma_endpoint *ep, int timeout_ms)
{
	struct roster *roster = &job->roster;
	struct meeting meeting = {
		.roster = roster,
		.expected = roster->processes - 1,
		.attendees = calloc(roster->processes, sizeof(*meeting.attendees)),
		.profiles = calloc(roster->processes, sizeof(*meeting.profiles)),
	};
	char *table = malloc(table_size(roster) + briefings_size(roster));
	const struct subnets none = {};
	struct details own;
	int err = -ENOMEM;

	if (meeting.attendees && meeting.profiles && table) {
		amr_details_read(meeting.profiles, &own,
				 amr_details_write(&own, job->lineage, &none));
		err = meeting.expected ? meeting_hold(&meeting, ep, table, timeout_ms) : 0;
	}
	if (!err) {
		amr_briefings_write(table, roster, meeting.profiles, 0);
		err = amr_briefings_read(job, table, &none);
	}
	free(table);
	free(meeting.profiles);
	free(meeting.attendees);
	return err;
}

/* Process 0 sees those on its own node at a loopback address, which is @root from here. */
static void table_read(struct roster *roster, const char *next, const struct amrdma_addr *root)
{
	for (int i = 0; i < roster->processes; i++, next += IP_SIZE) {
		roster->hosts[i] = *root;
		if (memcmp(next, amr_loopback.ip, IP_SIZE) != 0)
			memcpy(roster->hosts[i].ip, next, IP_SIZE);
	}
	ports_swap(roster->ports, (const uint16_t *)next, roster->processes * ports_size(roster));
}

static int endpoints_open(struct amrdma_job *job, const struct amrdma_options *options)
{
	return amr_roster_open(&job->roster, options) ?:
	       job->lineage ? amr_lineage_open(job->lineage, job->roster.key) : 0;
}

/* Returns -ENOSYS if process 0 has release 0.1. Its own node needs no proposals. */
static int details_give(const struct amrdma_job *job, struct amrdma_peer *root, struct subnets *own,
			int timeout_ms)
{
	struct details details;

	own->count = root->flow.description & AMRDMA_FLOW_LOCAL ? 0 : amr_host_subnets(own->at);
	return amrdma_invoke(root, MEET_GIVE_DETAILS, &details,
			     amr_details_write(&details, job->lineage, own), NULL, 0, timeout_ms);
}

static int meeting_exchange(struct amrdma_job *job, struct amrdma_peer *root, struct verdict *table,
			    const struct amrdma_options *options, int timeout_ms)
{
	struct roster *roster = &job->roster;
	const struct introduction me = {
		htole32(roster->process), htole32(roster->processes), htole32(roster->endpoints),
		htole32(roster->has_service),
	};
	struct amrdma_addr addr;
	struct subnets own;
	bool briefed;
	size_t size;
	int ret;

	ret = peer_query_address(root, &addr);
	if (ret)
		return ret;
	ret = amrdma_invoke(root, MEET_ASK_KEY, &me, sizeof(me), roster->key, AMRDMA_KEY_MAX,
			    timeout_ms);
	if (ret < 0)
		return ret;
	ret = endpoints_open(job, options) ?: details_give(job, root, &own, timeout_ms);
	if (ret && ret != -ENOSYS)
		return ret;
	briefed = !ret;
	size = table_size(roster) + (briefed ? briefings_size(roster) : 0);
	ports_swap((uint16_t *)table, roster->ports + roster->process * roster_local_count(roster),
		   ports_size(roster));
	ret = amrdma_invoke(root, MEET_GIVE_PORTS, table, ports_size(roster), table, size,
			    timeout_ms);
	if (ret < 0)
		return ret;
	if ((size_t)ret != size)
		return -EPROTO;
	table_read(roster, (const char *)(table + 1), &addr);
	ret = verdict_to_error(roster, table);
	if (ret || !briefed)
		return ret;
	return amr_briefings_read(job, (const char *)table + table_size(roster), &own);
}

static int meeting_attend(struct amrdma_job *job, const struct launch *launch,
			  const struct amrdma_options *options, int timeout_ms)
{
	const struct amrdma_connect_options connect = {
		.size = sizeof(connect),
		.flags = AMRDMA_RETRY,
		.timeout_ms = timeout_ms,
		.key = launch->key,
	};
	const struct roster *roster = &job->roster;
	struct amrdma_peer *root;
	struct verdict *table;
	int err;

	err = amrdma_connect(launch->meeting, launch->root, &connect, &root);
	if (err == -ECONNREFUSED || err == -ETIMEDOUT)
		return amr_describe_loss(0, roster->endpoints, LOSS_NEVER_CAME);
	if (err == -EHOSTUNREACH)
		return amr_describe_loss(0, roster->endpoints, LOSS_UNREACHABLE);
	if (err)
		return err;

	if (timeout_ms >= 0 || timeout_ms == AMRDMA_NO_WAIT)
		timeout_ms = (int)min((int64_t)max(timeout_ms, 0) + REPLY_MARGIN_MS, INT32_MAX);
	table = malloc(table_size(roster) + briefings_size(roster));
	err = table ? meeting_exchange(job, root, table, options, timeout_ms) : -ENOMEM;
	free(table);
	if (err == -ETIMEDOUT || err == -ENOLINK)
		return amr_describe_loss(0, roster->endpoints, LOSS_UNREACHABLE);
	if (err == -ECONNRESET || err == -ECOMM)
		return amr_describe_loss(0, roster->endpoints, LOSS_DIED);
	if (err == -EPIPE || err == -ECONNABORTED || err == -ENOSYS)
		return amr_describe_loss(0, roster->endpoints, LOSS_LEFT);
	return err;
}

/* Opens this process's endpoints, and fills in the job's key and addresses. */
int amr_meet(struct amrdma_job *job, struct launch *launch, const struct amrdma_options *options,
	     int timeout_ms)
{
	if (job->roster.process)
		return meeting_attend(job, launch, options, timeout_ms);
	job->roster.hosts[0] = amr_loopback;
	return amr_random_key(job->roster.key) ?: endpoints_open(job, options) ?:
	       meeting_host(job, launch->meeting, timeout_ms);
}
