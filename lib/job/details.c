// SPDX-License-Identifier: MIT
/*
 * What the meeting carries beyond the job's key and ports: which processes share a node, their
 * agents' ports, and the address by which each can best reach each other.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/job.h"

const struct amrdma_addr amr_loopback = { .ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };

/* A node is one namespace of one boot. A wrong answer, without /proc, would only cost speed. */
static uint64_t node_identify(void)
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	struct stat namespace = {};
	uint64_t words[8] = {}, id;

	if (fd < 0 || read(fd, words, sizeof(words)) <= 0)
		gethostname((char *)words, sizeof(words));
	if (fd >= 0)
		close(fd);
	stat("/proc/thread-self/ns/net", &namespace);
	id = namespace.st_ino;
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		id = hash_add(id, words[i]);
	return id;
}

/* Returns their size. */
size_t amr_details_write(struct details *details, const struct lineage *lineage,
			 const struct subnets *own)
{
	details->node = htole64(node_identify());
	details->agent_port = htole16(lineage ? amrdma_port(lineage->agent) : 0);
	memcpy(details->subnets, own->at, own->count * sizeof(*own->at));
	return offsetof(struct details, subnets) + own->count * sizeof(*own->at);
}

bool amr_details_read(struct profile *profile, const struct details *details, size_t size)
{
	if (size < offsetof(struct details, subnets) || size > sizeof(*details))
		return false;
	size -= offsetof(struct details, subnets);
	profile->given = true;
	profile->node_id = le64toh(details->node);
	profile->agent_port = le16toh(details->agent_port);
	profile->subnets.count = (int)(size / sizeof(struct subnet));
	memcpy(profile->subnets.at, details->subnets, size);
	return true;
}

/* Numbers the nodes. Returns -EBADE if only some of the processes are recoverable. */
int amr_profiles_settle(struct profile *profiles, int count)
{
	for (int i = 0; i < count; i++) {
		int first = 0;

		if (profiles[i].given && !profiles[i].agent_port != !profiles[0].agent_port)
			return -EBADE;
		while (profiles[first].node_id != profiles[i].node_id)
			first++;
		profiles[i].node = first;
	}
	return 0;
}

/* One for each process, as @process should see it. @to need not be aligned. */
void amr_briefings_write(void *to, const struct roster *roster, const struct profile *profiles,
			 int process)
{
	for (int i = 0; i < roster->processes; i++) {
		struct briefing briefing = {
			.node = htole32(profiles[i].node),
			.agent_port = htole16(profiles[i].agent_port),
			.given = htole16(profiles[i].given),
		};

		memcpy(briefing.proposed,
		       amr_subnets_propose(&profiles[process].subnets, &profiles[i].subnets,
					   roster->hosts[i].ip), sizeof(briefing.proposed));
		to = mempcpy(to, &briefing, sizeof(briefing));
	}
}

static void proposal_take(uint8_t *known, const uint8_t *proposed, const struct subnets *own)
{
	const size_t size = sizeof(amr_loopback.ip);

	if (own->count && memcmp(proposed, amr_loopback.ip, size) != 0 &&
	    memcmp(proposed, known, size) != 0 && !amr_subnets_route(own, known))
		memcpy(known, proposed, size);
}

/* The roster gets its nodes only if every process has given its details. */
int amr_briefings_read(struct amrdma_job *job, const void *from, const struct subnets *own)
{
	struct roster *roster = &job->roster;
	bool all = true;

	roster->nodes = calloc(roster->processes, sizeof(*roster->nodes));
	if (!roster->nodes)
		return -ENOMEM;
	for (int i = 0; i < roster->processes; i++) {
		struct briefing briefing;

		memcpy(&briefing, (const char *)from + i * sizeof(briefing), sizeof(briefing));
		roster->nodes[i] = le32toh(briefing.node);
		if (roster->nodes[i] >= (uint32_t)roster->processes)
			return -EPROTO;
		all &= !!briefing.given;
		proposal_take(roster->hosts[i].ip, briefing.proposed, own);
		if (job->lineage)
			amr_lineage_place(job->lineage, i, roster, le16toh(briefing.agent_port));
	}
	if (!all) {
		free(roster->nodes);
		roster->nodes = NULL;
	}
	return 0;
}
