// SPDX-License-Identifier: GPL-2.0
/*
 * Going on after a loss. Where only deaths are involved, recovery has no timeout to fall back on.
 */
#include <linux/amrdma.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../lib/fabric.h"
#include "../lib/root.h"
#include "../lib/test.h"
#include "trial/trial.h"

#define PROCESSES	5
#define ABSENCE_MS	8000
/* Drops RoCE's packets, but not those by which the test steers the other node. */
#define DROP		" && tc filter add dev eth0 ingress protocol "
#define DEAFEN		"{ tc qdisc | grep clsact || tc qdisc add dev eth0 clsact; }" \
			DROP "ip u32 match ip protocol 17 0xff action drop" \
			DROP "ipv6 u32 match ip6 protocol 17 0xff action drop"
/* The qdisc stays, for the reason that root.h gives with IMPAIR. */
#define RESTORE		"tc filter delete dev eth0 ingress"

/* What a victim tells the others at the start of each job. */
struct script {
	enum verb verb;
	size_t bytes;
	int step;
	bool over;
};

static struct amrdma_job *join(struct script *script, int teller)
{
	struct amrdma_job *job;

	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.flags = AMRDMA_RECOVERABLE, .timeout_ms = PATIENCE_MS,
					     .endpoint = OPTIONS(.spin_us = -1)), &job));
	if (script) {
		CHECK_OK(amrdma_team_broadcast(team_of(job, 0), script, sizeof(*script), teller,
					       NULL));
		/* All have the script once the teller is through this. */
		amrdma_team_barrier(team_of(job, 0), NULL);
	}
	return job;
}

static int own_process(void)
{
	return (int)strtol(getenv("AMRDMA_RANK") ?: "", NULL, 10);
}

/* Checks that the job is of just the processes in @mask, and that it works. Then leaves it. */
static void check_and_leave(struct amrdma_job *job, unsigned int mask)
{
	int self = amrdma_job_process_of(job, amrdma_team_rank(team_of(job, 0))), process = 0;

	for (int origin = 0; origin < PROCESSES; origin++) {
		if (mask & 1U << origin)
			CHECK(amrdma_job_origin(job, process++) == origin);
	}
	CHECK(amrdma_job_processes(job) == process && amrdma_job_lost(job) == -ENOENT);
	CHECK(amrdma_job_origin(job, self) == own_process());
	CHECK_OK(trial_run(team_of(job, 0), mask, EXCHANGE, 2000));
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

static void await_loss(struct amrdma_job *job)
{
	while (amrdma_job_lost(job) < 0)
		amrdma_wait(amrdma_job_endpoint(job, 0), PATIENCE_MS);
}

static int fork_victim(void)
{
	int pid = fork();

	CHECK(pid >= 0);
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

/* Takes one message at a time. Exits by itself if the collective ends before that step. */
static void die_in_collective(struct script *script, int self)
{
	struct amrdma_completion *done = new_completion();
	struct amrdma_job *job = join(script, self);
	struct amrdma_endpoint *ep = amrdma_job_endpoint(job, 0);
	struct trial trial;

	trial_make(&trial, team_of(job, 0), script->verb, script->verb, script->bytes);
	CHECK_OK(trial_start(&trial, done));
	for (int taken = 0; taken < script->step; taken += CHECK_OK(amrdma_poll(ep, 1, 0))) {
		if (amrdma_completion_wait(done, NULL, 0) != -ETIMEDOUT)
			_exit(0);
		amrdma_flush_all(ep);
		poll(&(struct pollfd) { amrdma_fd(ep), POLLIN, 0 }, 1, 10);
	}
	raise(SIGKILL);
}

static void collective_victim(int self)
{
	static const struct script scripts[] = {
		{ .verb = BARRIER }, { .verb = ALLREDUCE, .bytes = 64 },
		{ .verb = BROADCAST, .bytes = 20000 }, { .verb = REDUCE, .bytes = 20000 },
		{ .verb = SCAN, .bytes = 8000 }, { .verb = GATHER, .bytes = 60000 },
		{ .verb = EXCHANGE, .bytes = 20000 },
	};
	struct script script;
	int kills = 0;

	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++) {
		for (script = scripts[i];; script.step++, kills++) {
			int pid = fork_victim(), status;

			if (!pid)
				die_in_collective(&script, self);
			CHECK(waitpid(pid, &status, 0) == pid && (!status || status == SIGKILL));
			if (!status)
				break;
		}
	}
	fprintf(stderr, "# rank %d was killed at %d steps\n", self, kills);
	CHECK(kills > 2 * (int)ARRAY_SIZE(scripts));
	script.over = true;
	CHECK_OK(amrdma_job_leave(join(&script, self), PATIENCE_MS));
}

/* A collective gives the right result or the loss. */
static void collective_rank(void)
{
	int victim = (int)rank_prepare(), ret;
	struct script script = {};
	struct amrdma_job *job;

	if (own_process() == victim) {
		collective_victim(victim);
		return;
	}
	for (job = join(&script, victim); !script.over; job = join(&script, victim)) {
		ret = trial_run(team_of(job, 0), script.verb, script.verb, script.bytes);
		CHECK(!ret || ret == -EOWNERDEAD);
		CHECK(amrdma_team_barrier(team_of(job, 0), NULL) == -EOWNERDEAD);
		CHECK_OK(amrdma_job_recover(&job, -1));
		check_and_leave(job, 0x1f & ~(1U << victim));
	}
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(collective_rank);

/* Rank 0 leads its node and the recovery. Rank 3 is a leaf on the other node. */
ONCE_TEST(a_rank_is_killed_at_each_step_of_each_collective)
{
	struct ranks ranks;

	for (int victim = 0; victim <= (short_run() ? 0 : 3); victim += 3) {
		ranks_start(&ranks, PROCESSES, "collective_rank", victim);
		ASSERT_EQ(0, ranks_wait(&ranks));
	}
}

/* Returns false if it has exited by itself before it had made so many system calls. */
static bool kill_at_system_call(int pid, int count)
{
	int status;

	CHECK(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
	for (int stops = 0; stops < 2 * count && WIFSTOPPED(status); stops++)
		CHECK(!ptrace(PTRACE_SYSCALL, pid, 0, 0) && waitpid(pid, &status, 0) == pid);
	if (!WIFSTOPPED(status)) {
		CHECK(!status);
		return false;
	}
	CHECK(!kill(pid, SIGKILL) && waitpid(pid, &status, 0) == pid);
	return true;
}

static void second_victim(int self)
{
	struct script script = {};
	struct amrdma_job *job;
	int pid;

	do {
		pid = fork_victim();
		if (!pid) {
			job = join(&script, self);
			await_loss(job);
			CHECK(!ptrace(PTRACE_TRACEME, 0, 0, 0) && !raise(SIGSTOP));
			CHECK_OK(amrdma_job_recover(&job, -1));
			_exit(0);
		}
		script.step += short_run() ? 7 : 1;
	} while (kill_at_system_call(pid, script.step));
	fprintf(stderr, "# process %d made up to %d system calls to recover\n", self, script.step);
	CHECK(script.step > 20);
	script.over = true;
	CHECK_OK(amrdma_job_leave(join(&script, self), PATIENCE_MS));
}

/* The last process exits in each job, and the victim dies while the rest recover from that. */
static void recovering_rank(void)
{
	int victim = (int)rank_prepare(), pid, status = 0;
	struct script script = {};
	struct amrdma_job *job;

	if (own_process() == victim) {
		second_victim(victim);
		return;
	}
	while (own_process() == PROCESSES - 1 && status != 7) {
		pid = fork_victim();
		if (!pid) {
			job = join(&script, victim);
			_exit(script.over && !amrdma_job_leave(job, PATIENCE_MS) ? 7 : 0);
		}
		status = exit_status(pid);
		CHECK(!status || status == 7);
	}
	if (status)
		return;
	for (job = join(&script, victim); !script.over; job = join(&script, victim)) {
		while (amrdma_job_processes(job) > PROCESSES - 2) {
			await_loss(job);
			CHECK_OK(amrdma_job_recover(&job, -1));
		}
		check_and_leave(job, 0xf & ~(1U << victim));
	}
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(recovering_rank);

ONCE_TEST(the_leader_or_another_dies_at_each_step_of_a_recovery)
{
	struct ranks ranks;

	for (int victim = 0; victim <= 1; victim++) {
		ranks_start(&ranks, PROCESSES, "recovering_rank", victim);
		ASSERT_EQ(0, ranks_wait(&ranks));
	}
}

static void threads_exchange(struct amrdma_job *job, int local)
{
	CHECK_OK(trial_run(team_of(job, local), 5, EXCHANGE, 3000));
}

/* They die one by one, in order. The dead are no part of a majority. */
static void dwindling_rank(void)
{
	struct amrdma_job *job;
	int ret;

	rank_prepare();
	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.flags = AMRDMA_RECOVERABLE | AMRDMA_SERVICE,
					     .endpoints = 2), &job));
	for (int left = PROCESSES; left > 1; left--) {
		CHECK(amrdma_job_size(job) == 2 * left);
		CHECK_OK(amrdma_service_start(amrdma_job_service(job)));
		run_threads(job, threads_exchange);
		role_tell(left);
		role_hear();
		ret = amrdma_team_barrier(team_of(job, 1), NULL);
		CHECK(ret == -EOWNERDEAD);
		CHECK_OK(amrdma_job_recover(&job, -1));
	}
	CHECK(amrdma_job_origin(job, 0) == PROCESSES - 1 && amrdma_job_origin(job, 1) == -EINVAL);
	CHECK_OK(amrdma_job_leave(job, PATIENCE_MS));
}

ROLE(dwindling_rank);

static void all_hear(struct ranks *ranks, int first, int64_t value)
{
	for (int i = first; i < ranks->count; i++)
		CHECK(process_hear(&ranks->processes[i]) == value);
}

ONCE_TEST(a_job_with_threads_dwindles_to_one_process)
{
	struct ranks ranks;

	ranks_start(&ranks, PROCESSES, "dwindling_rank", 0);
	for (int dead = 0; dead < PROCESSES - 1; dead++) {
		all_hear(&ranks, dead, PROCESSES - dead);
		process_send_signal(&ranks.processes[dead], SIGKILL);
		for (int i = dead + 1; i < PROCESSES; i++)
			process_tell(&ranks.processes[i], 0);
	}
	ASSERT_EQ(0, process_wait(&ranks.processes[PROCESSES - 1]));
}

/* Recovers when told to, and says how that went. It stays until it is told again. */
static void parted_rank(void)
{
	unsigned int mask = (unsigned int)rank_prepare();
	struct amrdma_job *job = join(NULL, 0);
	int timeout_ms, ret;

	CHECK_OK(amrdma_team_barrier(team_of(job, 0), NULL));
	role_tell(0);
	timeout_ms = (int)role_hear();
	ret = amrdma_job_recover(&job, timeout_ms);
	CHECK(!ret == !!job);
	if (ret)
		CHECK(strstr(amrdma_strerror(ret), "majority"));
	role_tell(ret);
	role_hear();
	if (job)
		check_and_leave(job, mask);
}

ROLE(parted_rank);

/* A later connect would join a dial from the time of the partition, and share its end. */
static void forget_dials(void)
{
	reload(HERE, "");
	reload(THERE, "");
}

FIXTURE(partition) {
	bool unused;
};

FIXTURE_SETUP(partition)
{
	NEED_GUESTS();
}

/* However the test has ended, or the nodes would be deaf for all later ones. */
FIXTURE_TEARDOWN_PARENT(partition)
{
	for (int node = HERE; node <= THERE && nodes_are_disposable(); node++)
		shell(node, RESTORE);
}

#define PARTITION_TEST(name)	TEST_F_TIMEOUT(partition, name, TIMEOUT_S)

static void tell_some(struct ranks *ranks, unsigned int mask)
{
	for (int i = 0; i < ranks->count; i++) {
		if (mask & 1U << i)
			process_tell(&ranks->processes[i], ABSENCE_MS);
	}
}

/* Returns those of @mask that have gone on. */
static unsigned int hear_some(struct ranks *ranks, unsigned int mask)
{
	for (int i = 0; i < ranks->count; i++) {
		int64_t ret = mask & 1U << i ? process_hear(&ranks->processes[i]) : 0;

		CHECK(!ret || ret == -ENOTRECOVERABLE);
		mask &= ret ? ~(1U << i) : ~0U;
	}
	return mask;
}

/*
 * Two jobs at once, whose even processes are on this node: three against two, and two against two.
 */
PARTITION_TEST(a_partition_leaves_one_job_or_none)
{
	struct ranks odd, even;
	unsigned int went_on[2];

	ranks_start(&odd, 5, "parted_rank", 0x15);
	ranks_start(&even, 4, "parted_rank", 0);
	all_hear(&odd, 0, 0);
	all_hear(&even, 0, 0);
	ASSERT_EXITS(0, shell(HERE, DEAFEN) || shell(THERE, DEAFEN));
	tell_some(&odd, 0x1f);
	tell_some(&even, 0xf);
	went_on[0] = hear_some(&odd, 0x1f);
	went_on[1] = hear_some(&even, 0xf);
	ASSERT_EXITS(0, shell(HERE, RESTORE) || shell(THERE, RESTORE));
	ASSERT_EQ(0x15, went_on[0]);
	ASSERT_EQ(0, went_on[1]);
	tell_some(&odd, 0x1f);
	tell_some(&even, 0xf);
	ASSERT_EQ(0, ranks_wait(&odd) + ranks_wait(&even));
	forget_dials();
}

/* Its nodes are reachable again only when the others have come and gone. */
PARTITION_TEST(a_minority_does_not_follow_a_majority_that_has_finished)
{
	struct ranks ranks;
	int went_on, failed;

	ranks_start(&ranks, 3, "parted_rank", 5);
	all_hear(&ranks, 0, 0);
	ASSERT_EXITS(0, shell(HERE, DEAFEN) || shell(THERE, DEAFEN));
	process_tell(&ranks.processes[1], -1);
	tell_some(&ranks, 5);
	went_on = (int)hear_some(&ranks, 5);
	tell_some(&ranks, 5);
	failed = process_wait(&ranks.processes[0]) || process_wait(&ranks.processes[2]) ||
		 !await_stat(THERE, "any(.failures[]; .seconds_ago < 5)");
	ASSERT_EXITS(0, shell(HERE, RESTORE) || shell(THERE, RESTORE));
	ASSERT_EQ(5, went_on);
	ASSERT_EQ(0, failed);
	ASSERT_EQ(0, hear_some(&ranks, 2));
	tell_some(&ranks, 2);
	ASSERT_EQ(0, process_wait(&ranks.processes[1]));
	forget_dials();
}

/* Recovers only once the test has seen the others go on, finish and become reachable again. */
static void latecomer_rank(void)
{
	struct amrdma_job *job;

	rank_prepare();
	job = join(NULL, 0);
	CHECK_OK(amrdma_team_barrier(team_of(job, 0), NULL));
	role_tell(0);
	await_loss(job);
	role_tell(0);
	role_hear();
	role_tell(amrdma_job_recover(&job, ABSENCE_MS));
}

ROLE(latecomer_rank);

PARTITION_TEST(a_minority_that_recovers_after_the_partition_does_not_go_on)
{
	struct ranks ranks;
	int went_on, failed;

	ranks_plan(&ranks, 3);
	for (int i = 0; i < 3; i++)
		ranks_start_one(&ranks, i, i == 1 ? "latecomer_rank" : "parted_rank", 5);
	all_hear(&ranks, 0, 0);
	ASSERT_EXITS(0, shell(HERE, DEAFEN) || shell(THERE, DEAFEN));
	tell_some(&ranks, 5);
	went_on = (int)hear_some(&ranks, 5);
	tell_some(&ranks, 5);
	failed = process_wait(&ranks.processes[0]) || process_wait(&ranks.processes[2]) ||
		 process_hear(&ranks.processes[1]);
	/* So that no last word of theirs is still on its way. */
	reload(HERE, "");
	ASSERT_EXITS(0, shell(HERE, RESTORE) || shell(THERE, RESTORE));
	ASSERT_EQ(5, went_on);
	ASSERT_EQ(0, failed);
	tell_some(&ranks, 2);
	ASSERT_EQ(0, hear_some(&ranks, 2));
	ASSERT_EQ(0, process_wait(&ranks.processes[1]));
	forget_dials();
}

/* No function gives a job's key, so this notes what the library tells the module. */
static char keys[UINT16_MAX + 1][AMRDMA_KEY_MAX + 1];

int ioctl(int fd, unsigned long request, ...)
{
	struct amrdma_cmd_setup *setup;
	va_list list;
	int ret;

	va_start(list, request);
	setup = va_arg(list, void *);
	va_end(list);
	ret = (int)syscall(SYS_ioctl, fd, request, setup);
	if (!ret && request == AMRDMA_CMD_SETUP)
		memcpy(keys[setup->out_port], setup->key, AMRDMA_KEY_MAX);
	return ret;
}

static void rekeyed_rank(void)
{
	struct amrdma_peer *peer;
	struct amrdma_job *job;
	struct party stranger;
	char *old;
	int port;

	rank_prepare();
	CHECK_OK(amrdma_job_join(JOB_OPTIONS(.flags = AMRDMA_RECOVERABLE,
					     .endpoint = OPTIONS(.flags = AMRDMA_IOCTL)), &job));
	old = strdupa(keys[amrdma_port(amrdma_job_endpoint(job, 0))]);
	CHECK_OK(amrdma_job_recover(&job, -1));
	port = amrdma_port(amrdma_job_endpoint(job, 0));
	party_open(&stranger, NULL);
	CHECK(amrdma_connect(stranger.ep, node_address(own_process(), port),
			     CONNECT_OPTIONS(.key = old), &peer) == -EKEYREJECTED);
	CHECK_OK(amrdma_connect(stranger.ep, node_address(own_process(), port),
				CONNECT_OPTIONS(.key = keys[port]), &peer));
	CHECK_OK(amrdma_close(stranger.ep));
	check_and_leave(job, 3);
}

ROLE(rekeyed_rank);

ONCE_TEST(the_new_job_refuses_the_old_key)
{
	struct ranks ranks;

	NEED_NODES(2);
	ranks_start(&ranks, 2, "rekeyed_rank", 0);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

ONCE_TEST(a_process_that_comes_too_late_is_left_out)
{
	struct ranks ranks;

	ranks_start(&ranks, 3, "parted_rank", 6);
	all_hear(&ranks, 0, 0);
	tell_some(&ranks, 6);
	ASSERT_EQ(6, hear_some(&ranks, 6));
	tell_some(&ranks, 1);
	ASSERT_EQ(0, hear_some(&ranks, 1));
	tell_some(&ranks, 7);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

static void mixed_rank(void)
{
	struct amrdma_job *job;

	rank_prepare();
	CHECK(amrdma_job_join(JOB_OPTIONS(.flags = own_process() ? AMRDMA_RECOVERABLE : 0), &job) ==
	      -EBADE);
}

ROLE(mixed_rank);

ONCE_TEST(recovery_needs_the_flag_in_every_process)
{
	struct amrdma_job *job;
	struct ranks ranks;

	ASSERT_EQ(0, amrdma_job_join(NULL, &job));
	ASSERT_EQ(-EINVAL, amrdma_job_recover(&job, 0));
	ASSERT_SAYS(amrdma_strerror(-EINVAL), "AMRDMA_RECOVERABLE");
	ASSERT_EQ(0, amrdma_job_leave(job, PATIENCE_MS));
	ranks_start(&ranks, 3, "mixed_rank", 0);
	ASSERT_EQ(0, ranks_wait(&ranks));
}

/* The processes that are left would be stopped after three seconds. */
ONCE_TEST(amrdma_run_keeps_going)
{
	const char *run = "amrdma run -n 2 %s sh -c '[ $AMRDMA_RANK = 0 ] && %s; %s'";
	char hosts[256];

	ASSERT_EXITS(0, shell(HERE, run, "--keep-going", "kill -9 $$", "sleep 5; echo left"));
	ASSERT_SAYS(shell_output, "process 0 was killed: Killed\nleft");
	ASSERT_EXITS(255, shell(HERE, run, "-k", "exit 255", "sleep 1"));
	ASSERT_EXITS(3, shell(HERE, run, "-k", "exit 3", "sleep 1; kill -9 $$"));
	ASSERT_EXITS(137, shell(HERE, run, "-k", "true", "kill -9 $$"));
	NEED_NODES(2);
	snprintf(hosts, sizeof(hosts), "-k --hosts %s,%s", node_name(HERE), node_name(THERE));
	ASSERT_EXITS(0, shell(HERE, run, hosts, "kill -9 $$", "sleep 5; echo left"));
	ASSERT_SAYS(shell_output, "left");
	ASSERT_EXITS(0, shell(HERE, "amrdma run -n 4 %s '%s'", hosts, built("examples/recover")));
	ASSERT_SAYS(shell_output, "9592 primes, finished on 3 of 4 ranks");
}

TEST_HARNESS_MAIN
