// SPDX-License-Identifier: MIT
/*
 * The meeting at which a job's processes get its key and each other's addresses.
 * Each asks process 0 for the key, opens its endpoints, and gives their ports.
 * That request is answered when all have come, or when it is clear who will not.
 */
#include <netinet/in.h>

#include "job/job.h"

/* For process 0's answer to get here after its own timeout. */
#define ANSWER_MARGIN_MS	10000

enum { ASK_KEY, GIVE_PORTS };

struct introduction {
	__le32 process;
	__le32 processes;
	__le32 endpoints;
	__le32 has_service;
};

/* Followed, if nobody was lost, by each process's IP address and then by all ports. */
struct verdict {
	__le32 lost;		/* 1 + the process, or 0 */
	__le32 loss;
};

enum attendance { ABSENT, INTRODUCED, WAITING, GONE };

struct guest {
	enum attendance attendance;
	struct amrdma_peer *peer;
	struct amrdma_call *call;
};

struct meeting {
	struct amrdma_job *job;
	struct guest *guests;
	int expected;
	int error;
	struct verdict verdict;
};

static const struct amrdma_addr loopback = { .ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };

static size_t ports_size(const struct amrdma_job *job)
{
	return job_local_members(job) * sizeof(__le16);
}

static size_t table_size(const struct amrdma_job *job)
{
	return sizeof(struct verdict) + job->processes * (sizeof(loopback.ip) + ports_size(job));
}

static void swap_ports(uint16_t *to, const uint16_t *from, size_t size)
{
	for (size_t i = 0; i < size / sizeof(*to); i++)
		to[i] = le16toh(from[i]);
}

static int peer_address(struct amrdma_peer *peer, struct amrdma_addr *addr)
{
	struct amrdma_cmd_query cmd = { .size = sizeof(cmd), .flow = amr_flow(peer) };
	int err = amr_command(&peer->ep->door, AMRDMA_CMD_QUERY, (uintptr_t)&cmd);

	*addr = cmd.out_addr;
	return err;
}

static void note_loss(struct meeting *meeting, int process, enum loss loss)
{
	if (!meeting->verdict.lost)
		meeting->verdict = (struct verdict) { htole32(process + 1), htole32(loss) };
}

static void ask_key(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct meeting *meeting = arg;
	const struct amrdma_job *job = meeting->job;
	const struct introduction *who = data;
	uint32_t process = size == sizeof(*who) ? le32toh(who->process) : 0;
	struct guest *guest;

	if (!process || process >= (uint32_t)job->processes ||
	    meeting->guests[process].attendance != ABSENT) {
		amrdma_reply_error(call, -EBADE);
		return;
	}
	guest = &meeting->guests[process];
	if (le32toh(who->processes) != (uint32_t)job->processes ||
	    le32toh(who->endpoints) != (uint32_t)job->endpoints ||
	    le32toh(who->has_service) != job->has_service) {
		amrdma_reply_error(call, -EBADE);
		meeting->error = -EBADE;
		guest->attendance = GONE;
		meeting->expected--;
		return;
	}
	guest->attendance = INTRODUCED;
	guest->peer = amrdma_caller(call);
	amrdma_peer_set_data(guest->peer, guest);
	amrdma_reply(call, job->key, AMRDMA_KEY_MAX);
}

static void give_ports(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct guest *guest = amrdma_peer_data(amrdma_caller(call));
	struct meeting *meeting = arg;
	struct amrdma_job *job = meeting->job;
	size_t process;

	if (!guest || guest->attendance != INTRODUCED || size != ports_size(job)) {
		amrdma_reply_error(call, -EBADE);
		return;
	}
	process = guest - meeting->guests;
	swap_ports(job->ports + process * job_local_members(job), data, size);
	meeting->error = meeting->error ?: peer_address(guest->peer, &job->hosts[process]);
	if (amrdma_defer(call, &guest->call))
		meeting->error = -ENOMEM;
	guest->attendance = WAITING;
	meeting->expected--;
}

static void peer_news(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	struct guest *guest = amrdma_peer_data(peer);
	struct meeting *meeting = arg;

	if (!guest)
		return;
	meeting->expected -= guest->attendance == INTRODUCED;
	guest->attendance = GONE;
	note_loss(meeting, (int)(guest - meeting->guests), LOSS_DIED);
}

static bool all_came(const void *meeting)
{
	return !((const struct meeting *)meeting)->expected;
}

static int judge(const struct amrdma_job *job, const struct verdict *verdict)
{
	uint32_t lost = le32toh(verdict->lost), loss = le32toh(verdict->loss);

	if (lost > (uint32_t)job->processes || loss > LOSS_NEVER_CAME)
		return -EPROTO;
	return lost ? amr_describe_loss((int)(lost - 1) * job->endpoints, job->endpoints, loss) : 0;
}

static void answer_all(struct meeting *meeting)
{
	const struct amrdma_job *job = meeting->job;
	struct verdict *table = malloc(table_size(job));
	char *next;

	if (!table) {
		meeting->error = -ENOMEM;
	} else {
		*table = meeting->verdict;
		next = (char *)(table + 1);
		for (int i = 0; i < job->processes; i++)
			next = mempcpy(next, job->hosts[i].ip, sizeof(loopback.ip));
		swap_ports((uint16_t *)next, job->ports, job->processes * ports_size(job));
	}
	for (int i = 1; i < job->processes; i++) {
		if (meeting->guests[i].call && meeting->error)
			amrdma_reply_error(meeting->guests[i].call, meeting->error);
		else if (meeting->guests[i].call)
			amrdma_reply(meeting->guests[i].call, table, table_size(job));
	}
	free(table);
}

/* Goes on after a loss, so that those still to come hear the true cause. */
static int host(struct amrdma_job *job, struct amrdma_endpoint *ep, int timeout_ms)
{
	struct meeting meeting = { .job = job, .expected = job->processes - 1 };
	int err;

	meeting.guests = calloc(job->processes, sizeof(*meeting.guests));
	if (!meeting.guests)
		return -ENOMEM;
	ep->options.on_peer = peer_news;
	ep->options.arg = &meeting;
	err = amrdma_register(ep, ASK_KEY, ask_key, &meeting) ?:
	      amrdma_register(ep, GIVE_PORTS, give_ports, &meeting) ?:
	      amr_await(ep, all_came, &meeting, amr_deadline(timeout_ms));
	for (int i = 1; err == -ETIMEDOUT && i < job->processes; i++) {
		if (meeting.guests[i].attendance < WAITING)
			note_loss(&meeting, i, LOSS_NEVER_CAME);
	}
	if (err != -ETIMEDOUT)
		meeting.error = meeting.error ?: err;
	answer_all(&meeting);

	ep->options.on_peer = NULL;
	amrdma_register(ep, ASK_KEY, NULL, NULL);
	amrdma_register(ep, GIVE_PORTS, NULL, NULL);
	free(meeting.guests);
	return meeting.error ?: judge(job, &meeting.verdict);
}

/* Process 0 sees those on its own node at a loopback address, which is @root from here. */
static void read_table(struct amrdma_job *job, const char *next, const struct amrdma_addr *root)
{
	for (int i = 0; i < job->processes; i++, next += sizeof(loopback.ip)) {
		job->hosts[i] = *root;
		if (memcmp(next, loopback.ip, sizeof(loopback.ip)) != 0)
			memcpy(job->hosts[i].ip, next, sizeof(loopback.ip));
	}
	swap_ports(job->ports, (const uint16_t *)next, job->processes * ports_size(job));
}

static int exchange(struct amrdma_job *job, struct amrdma_peer *root, struct verdict *table,
		    const struct amrdma_options *options, int timeout_ms)
{
	const struct introduction me = {
		htole32(job->process), htole32(job->processes), htole32(job->endpoints),
		htole32(job->has_service),
	};
	struct amrdma_addr addr;
	int ret;

	ret = peer_address(root, &addr) ?:
	      amrdma_invoke(root, ASK_KEY, &me, sizeof(me), job->key, AMRDMA_KEY_MAX, timeout_ms);
	ret = ret < 0 ? ret : amr_job_open_members(job, options);
	if (ret)
		return ret;
	swap_ports((uint16_t *)table, job->ports + job->process * job_local_members(job),
		   ports_size(job));
	ret = amrdma_invoke(root, GIVE_PORTS, table, ports_size(job), table, table_size(job),
			    timeout_ms);
	if (ret < 0)
		return ret;
	if ((size_t)ret != table_size(job))
		return -EPROTO;
	read_table(job, (const char *)(table + 1), &addr);
	return judge(job, table);
}

static int attend(struct amrdma_job *job, const struct launch *launch,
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
		return amr_describe_loss(0, job->endpoints, LOSS_NEVER_CAME);
	if (err)
		return err == -EHOSTUNREACH ?
			       amr_describe_loss(0, job->endpoints, LOSS_UNREACHABLE) :
			       err;

	if (timeout_ms >= 0)
		timeout_ms = (int)MIN((int64_t)timeout_ms + ANSWER_MARGIN_MS, INT32_MAX);
	table = malloc(table_size(job));
	err = table ? exchange(job, root, table, options, timeout_ms) : -ENOMEM;
	free(table);
	if (err == -ETIMEDOUT || err == -ENOLINK)
		return amr_describe_loss(0, job->endpoints, LOSS_UNREACHABLE);
	if (err == -ECONNRESET || err == -ECOMM)
		return amr_describe_loss(0, job->endpoints, LOSS_DIED);
	if (err == -EPIPE || err == -ECONNABORTED || err == -ENOSYS)
		return amr_describe_loss(0, job->endpoints, LOSS_LEFT);
	return err;
}

/* Opens this process's endpoints, and fills in the job's key and addresses. */
int amr_meet(struct amrdma_job *job, struct launch *launch, const struct amrdma_options *options,
	     int timeout_ms)
{
	int err;

	if (job->process)
		return attend(job, launch, options, timeout_ms);
	job->hosts[0] = loopback;
	err = amr_random_key(job->key) ?: amr_job_open_members(job, options);
	return err || job->processes == 1 ? err : host(job, launch->meeting, timeout_ms);
}
