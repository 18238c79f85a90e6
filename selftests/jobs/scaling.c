// SPDX-License-Identifier: GPL-2.0
/* What each rank sends in a collective, by the module's counters. Its jobs use no environment. */
#include <linux/amrdma.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "../lib/root.h"
#include "../lib/test.h"
#include "trial/trial.h"

#define REPEATS		20
#define SMALL		512
#define LARGE		(256 * KIB)

struct sent {
	uint64_t bytes;
	uint64_t across;	/* of those, to other nodes */
};

static struct sent sent_by(struct amrdma_endpoint *ep, struct sent before)
{
	struct amrdma_cmd_stat_flow flow = { .size = sizeof(flow), .port = amrdma_port(ep) };
	struct sent sent = { -before.bytes, -before.across };

	for (; !ioctl(amrdma_fd(ep), AMRDMA_CMD_STAT_FLOW, &flow); flow.flow++) {
		sent.bytes += flow.out_bytes_sent + flow.out_bytes_queued;
		sent.across += flow.out_link ? flow.out_bytes_sent + flow.out_bytes_queued : 0;
	}
	return sent;
}

/* Returns the most that any rank has sent, and the sum of what has crossed. */
static struct sent measure(struct amrdma_job *job, enum verb verb, size_t bytes, int repeats)
{
	struct amrdma_endpoint *ep = amrdma_job_endpoint(job, 0);
	struct sent sent = sent_by(ep, (struct sent) {});
	struct amrdma_team *team = team_of(job, 0);
	static char data[LARGE];

	for (int i = 0; i < repeats; i++)
		CHECK_OK(verb == BROADCAST ? amrdma_team_broadcast(team, data, bytes, 1, NULL) :
			 amrdma_team_reduce(team, data, data, bytes / 8, AMRDMA_UINT64, AMRDMA_SUM,
					    AMRDMA_TO_ALL, NULL));
	CHECK_OK(amrdma_team_barrier(team, NULL));
	sent = sent_by(ep, sent);
	CHECK_OK(amrdma_allreduce(ep, &sent.bytes, 1, AMRDMA_UINT64, AMRDMA_MAX, -1));
	CHECK_OK(amrdma_allreduce(ep, &sent.across, 1, AMRDMA_UINT64, AMRDMA_SUM, -1));
	if (amrdma_rank(ep) == 0)
		fprintf(stderr, "# %d ranks, %s of %zu: a rank sends %.2f times that; %.2f cross\n",
			amrdma_job_size(job), verb == BROADCAST ? "broadcast" : "all-reduce", bytes,
			(double)sent.bytes / repeats / (double)bytes,
			(double)sent.across / repeats / (double)bytes);
	return (struct sent) { sent.bytes / repeats, sent.across / repeats };
}

static void rank_run(int process, int processes, int port)
{
	struct amrdma_job *job;
	struct sent sent;

	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.process = process, .processes = processes, .key = "k",
					     .root = node_address(HERE, port),
					     .timeout_ms = PATIENCE_MS,
					     .endpoint = OPTIONS(.spin_us = -1)), &job));
	CHECK(amrdma_rank(amrdma_job_endpoint(job, 0)) == process);
	CHECK_OK(trial_run(team_of(job, 0), processes, ALLREDUCE, 20000));
	/* Four children, and two other nodes. Three nodes exchange four messages in all. */
	sent = measure(job, ALLREDUCE, SMALL, REPEATS);
	CHECK(sent.bytes >= SMALL && sent.bytes < 6 * SMALL * 5 / 4);
	CHECK(sent.across >= 4L * SMALL && sent.across < 6L * SMALL);
	sent = measure(job, ALLREDUCE, LARGE, 1);
	CHECK(sent.bytes > LARGE && sent.bytes < LARGE * 21 / 10);
	sent = measure(job, BROADCAST, LARGE, 1);
	CHECK(sent.bytes >= LARGE && sent.bytes < LARGE * 21 / 10);
	CHECK(sent.across >= 2 * LARGE && sent.across < LARGE * 22 / 10);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

/* Forks every third rank. */
static void node_ranks(void)
{
	int first = (int)role_hear(), processes = (int)role_hear(), port = (int)role_hear();
	int pids[TRIAL_RANKS_MAX], count = 0;

	for (int process = first; process < processes; process += 3) {
		pids[count] = fork();
		if (!pids[count++]) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			rank_run(process, processes, port);
			_exit(0);
		}
	}
	while (count--)
		CHECK(!exit_status(pids[count]));
}

ROLE(node_ranks);

/* Shared rings would pass the counters by. */
ONCE_TEST(counts_on_3_8_and_61_ranks)
{
	static const int sizes[] = { 3, 8, 61 };
	struct ranks ranks;
	int failed = 0;

	NEED_GUESTS();
	for (int node = HERE; node <= SPARE; node++)
		set_parameter(node, "shared_rings", "0");
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		ranks_plan(&ranks, 3);
		for (int node = HERE; node <= SPARE; node++) {
			const int64_t words[] = { node, sizes[i], ranks.port };

			process_start(&ranks.processes[node], node, "node_ranks");
			process_send(&ranks.processes[node], words, sizeof(words));
		}
		failed += ranks_wait(&ranks);
	}
	/* Other tests expect no link to the spare node. */
	for (int node = HERE; node <= SPARE; node++)
		reload(node, "");
	ASSERT_EQ(0, failed);
}

static int allgather_fail(const void *send, void *receive, size_t size, void *arg)
{
	return 1;
}

ONCE_TEST(a_job_that_is_given_badly_says_why)
{
	struct amrdma_job *job;

	ASSERT_EQ(-EINVAL,
		  amrdma_job_join(JOB_OPTIONS(.root = "localhost:7000", .key = "k"), &job));
	ASSERT_SAYS(amrdma_strerror(-EINVAL), "'processes'");
	ASSERT_EQ(-EINVAL, amrdma_job_join(JOB_OPTIONS(.processes = 2, .process = 2), &job));
	ASSERT_EQ(-EINVAL, amrdma_job_join(JOB_OPTIONS(.processes = 2, .root = "a:1"), &job));
	ASSERT_SAYS(amrdma_strerror(-EINVAL), "'root' and 'key'");
	ASSERT_EQ(-EDESTADDRREQ,
		  amrdma_job_join(JOB_OPTIONS(.processes = 2, .root = "localhost", .key = "k"),
				  &job));
	ASSERT_EQ(-ELIBACC,
		  amrdma_job_join(JOB_OPTIONS(.processes = 2, .allgather = allgather_fail), &job));
	ASSERT_SAYS(amrdma_strerror(-ELIBACC), "all-gather");
	setenv("AMRDMA_SIZE", "nonsense", 1);
	ASSERT_EQ(0, amrdma_job_join(JOB_OPTIONS(.processes = 1), &job));
	ASSERT_EQ(0, amrdma_job_leave(job, PATIENCE_MS));
}

ONCE_TEST(an_endpoint_tells_where_it_is)
{
	char list[512], wanted[64];

	party_open(&self->me, NULL);
	ASSERT_EQ(-ERANGE, amrdma_addresses(self->me.ep, list, 8));
	ASSERT_SAYS(amrdma_strerror(-ERANGE), "no room");
	snprintf(wanted, sizeof(wanted), "[2001:db8::1]:%1$d,[::1]:%1$d,node1:%1$d",
		 amrdma_port(self->me.ep));
	setenv("AMRDMA_HOST", " 2001:db8::1, [::1] node1\n", 1);
	ASSERT_EQ(0, amrdma_addresses(self->me.ep, list, sizeof(list)));
	ASSERT_STREQ(wanted, list);
	setenv("AMRDMA_HOST", "", 1);
	ASSERT_EQ(0, amrdma_addresses(self->me.ep, list, sizeof(list)));
	ASSERT_EQ(0, amrdma_connect(self->me.ep, list, NULL, &self->peer));
	send_numbered(self->peer, 3, 8);
	ASSERT_EQ(-EINVAL, amrdma_spin(self->me.ep, 10001));
	for (int64_t end = now_ms() + PATIENCE_MS; self->me.tally.calls < 3;)
		ASSERT_TRUE(amrdma_spin(self->me.ep, 100) >= 0 && now_ms() < end);
}

TEST_HARNESS_MAIN
