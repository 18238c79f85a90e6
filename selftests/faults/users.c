// SPDX-License-Identifier: GPL-2.0
/* Promise 6 between users: each has its own quotas, and nothing of the other's. */
#include <fcntl.h>
#include <linux/amrdma.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "../lib/raw.h"
#include "../lib/root.h"
#include "../lib/test.h"

enum { ALICE = 2001, BOB };

#define USER_DIALS	16
#define SMALL_RINGS	OPTIONS(.pool_size = SMALLEST, .recv_size = SMALLEST, .max_peers = 16)

/* The group stays root's, which may open the device. */
static void become(int user)
{
	CHECK(!setuid(user));
	/* The child of a failed test would keep the module from being unloaded. */
	CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
}

/* Each takes one more of something, and keeps it. */
static int take_endpoint(struct party *party)
{
	struct amrdma_endpoint *ep;

	return amrdma_open(SMALL_RINGS, &ep);
}

static int take_rings(struct party *party)
{
	struct amrdma_endpoint *ep;

	return amrdma_open(NULL, &ep);
}

static int take_flow(struct party *party)
{
	struct amrdma_peer *peer;

	return amrdma_connect(party->ep, node_address(HERE, amrdma_port(party->ep)), NULL, &peer);
}

static int take_region(struct party *party)
{
	struct amrdma_region *region;

	return amrdma_region_register(party->ep, zeroed_pages(MIB), MIB, 0, &region);
}

static int take_watch(struct party *party)
{
	struct amrdma_semaphore *semaphore;
	int fd;

	CHECK_OK(amrdma_semaphore_create(party->ep, NULL, &semaphore));
	fd = amrdma_semaphore_fd(semaphore);
	return fd < 0 ? fd : 0;
}

/* The endpoint's flow 0 leads to its own ring, which it never reads. */
static int take_queue(struct party *party)
{
	static char data[16000];
	struct amrdma_span spans[60];
	struct amrdma_cmd_send cmd = { sizeof(cmd), 0, 0, ARRAY_SIZE(spans), (uintptr_t)spans };

	if (!party->tally.arrived)
		CHECK_OK(take_flow(party));
	for (size_t i = 0; i < ARRAY_SIZE(spans); i++)
		spans[i] = (struct amrdma_span) { (uintptr_t)data, AMRDMA_RUN(0xc008, 0, 16000) };
	return ioctl(amrdma_fd(party->ep), AMRDMA_CMD_SEND, &cmd) ? -errno : 0;
}

static const struct quota {
	const char *name;
	int limit;
	int (*take)(struct party *party);
	int count;		/* that fit, beside the party's own endpoint */
	int error;
} quotas[] = {
	{ "user_endpoints", 4, take_endpoint, 3, -ENFILE },
	{ "user_ring_mib", 8, take_rings, 2, -ENFILE },
	{ "user_flows", 5, take_flow, 5, -EMLINK },
	{ "user_regions", 3, take_region, 3, -ETOOMANYREFS },
	{ "user_pinned_mib", 2, take_region, 2, -ETOOMANYREFS },
	{ "user_watches", 4, take_watch, 4, -ETOOMANYREFS },
	{ "user_queued_mib", 3, take_queue, 3, -ENOBUFS },
};

/* Returns how many a new process of @user got before the quota's error. It stays alive. */
static int exhaust(const struct quota *quota, int user, int *pid)
{
	int result[2], count = 0, err = 0;
	struct party party;

	CHECK(!pipe(result));
	*pid = fork();
	if (!*pid) {
		become(user);
		party_open(&party, SMALL_RINGS);
		while (count < 7 && !(err = quota->take(&party)))
			count++;
		CHECK(!err || err == quota->error);
		CHECK(write(result[1], &count, sizeof(count)) > 0);
		pause();
	}
	close(result[1]);
	CHECK(read(result[0], &count, sizeof(count)) > 0);
	return count;
}

/* That all is given back is the module's own check, which warns when a user goes. */
ONCE_TEST(a_user_at_a_quota_takes_nothing_from_another)
{
	NEED_GUESTS();
	set_parameter(HERE, "linger_ms", "100");
	for (size_t i = 0; i < ARRAY_SIZE(quotas); i++) {
		const struct quota *quota = &quotas[i];
		int alice = ALICE + 10 * (int)(i + 1), pids[3];
		char path[128];
		int64_t usual;

		snprintf(path, sizeof(path), PARAMETERS "%s", quota->name);
		usual = read_number(path, "");
		write_number(path, quota->limit);
		EXPECT_EQ(quota->count, exhaust(quota, alice, &pids[0])) TH_LOG("%s", quota->name);
		EXPECT_EQ(quota->count, exhaust(quota, alice + 1, &pids[1]));
		EXPECT_EQ(7, exhaust(quota, 0, &pids[2]));
		write_number(path, usual);
		if (quota->error != -ENOBUFS)
			ASSERT_SAYS(amrdma_strerror(quota->error), quota->name);
		for (size_t j = 0; j < ARRAY_SIZE(pids); j++) {
			kill(pids[j], SIGKILL);
			exit_status(pids[j]);
		}
	}
	set_parameter(HERE, "linger_ms", "30000");
}

ONCE_TEST(a_quota_spans_processes_and_user_namespaces)
{
	struct amrdma_endpoint *ep;
	int pid, second;

	NEED_GUESTS();
	set_parameter(HERE, "user_endpoints", "4");
	ASSERT_EQ(3, exhaust(&quotas[0], ALICE, &pid));
	second = fork();
	if (!second) {
		become(ALICE);
		CHECK(!unshare(CLONE_NEWUSER));
		CHECK(amrdma_open(NULL, &ep) == -ENFILE);
		_exit(0);
	}
	EXPECT_EQ(0, exit_status(second));
	set_parameter(HERE, "user_endpoints", "4096");
	kill(pid, SIGKILL);
}

/* Returns the errno that a new process of @user gets from a connect to that port of @node. */
static int connect_as(int user, int node, int port)
{
	struct amrdma_peer *peer;
	struct party party;
	int pid = fork();

	if (pid)
		return exit_status(pid);
	become(user);
	party_open(&party, NULL);
	_exit(-amrdma_connect(party.ep, node_address(node, port), NULL, &peer));
}

ONCE_TEST(a_user_opens_links_up_to_its_quota)
{
	struct server second;

	NEED_GUESTS();
	start_afresh("user_links=1 local_bypass=0");
	server_start(&self->server, THERE, NULL);
	server_start(&second, HERE, NULL);
	ASSERT_EQ(0, connect_as(ALICE, THERE, self->server.port));
	/* The link outlasts the process, and so does the charge. */
	ASSERT_EQ(EXFULL, connect_as(ALICE, HERE, second.port));
	ASSERT_SAYS(amrdma_strerror(-EXFULL), "user_links");
	/* Links that are there already cost nothing, whoever opened them. */
	ASSERT_EQ(0, connect_as(BOB, THERE, self->server.port));
	ASSERT_EQ(0, connect_as(BOB, HERE, second.port));
	ASSERT_EQ(0, connect_as(ALICE, HERE, second.port));
	set_parameter(HERE, "user_links", "65536");
	set_parameter(HERE, "local_bypass", "1");
}

/* Opens a flow to @target, ends it, and forgets this end alone. Returns that end's error. */
static int leave_an_ended_flow(struct raw *opener, struct raw *target)
{
	struct amrdma_cmd_disconnect cmd = { .size = sizeof(cmd) };
	int error;

	cmd.flow = raw_connect(opener, (int)target->setup.out_port);
	CHECK_OK(raw_command(opener, AMRDMA_CMD_DISCONNECT, (uintptr_t)&cmd));
	error = raw_await(opener, AMRDMA_EVENT_ENDED).error;
	CHECK_OK(raw_command(opener, AMRDMA_CMD_FORGET, cmd.flow));
	return error;
}

static void keep_ended_flows(int limit)
{
	struct raw opener, target;
	struct party keyed, caller;
	struct amrdma_peer *peer;

	become(BOB + 1);
	raw_open(&opener, false);
	raw_set_up(&opener);
	raw_open(&target, false);
	raw_set_up(&target);
	for (int i = 0; i < limit; i++) {
		CHECK(!leave_an_ended_flow(&opener, &target));
		raw_await(&target, AMRDMA_EVENT_ENDED);
	}
	CHECK(leave_an_ended_flow(&opener, &target) == EUSERS);

	party_open(&keyed, OPTIONS(.key = "a key"));
	party_open(&caller, NULL);
	CHECK_OK(amrdma_connect(caller.ep, node_address(HERE, amrdma_port(keyed.ep)),
				CONNECT_OPTIONS(.key = "a key"), &peer));

	for (int flow = 0; flow < limit; flow++)
		CHECK_OK(raw_command(&target, AMRDMA_CMD_FORGET, flow));
	CHECK(!leave_an_ended_flow(&opener, &target));
}

ONCE_TEST(ended_flows_count_until_they_are_forgotten)
{
	int64_t usual;
	int pid;

	NEED_GUESTS();
	usual = read_number(PARAMETERS "user_flows", "");
	write_number(PARAMETERS "user_flows", 5);
	pid = fork();
	if (!pid) {
		keep_ended_flows(5);
		_exit(0);
	}
	EXPECT_EQ(0, exit_status(pid));
	write_number(PARAMETERS "user_flows", usual);
}

void server_prepare(struct party *party)
{
	owner_prepare(party);
}

ONCE_TEST(another_user_gets_no_port_call_or_region)
{
	struct amrdma_endpoint *ep;
	struct amrdma_locator region;
	struct amrdma_peer *peer;
	struct server open;
	const char *address;
	uint64_t word;

	NEED_GUESTS();
	server_start(&self->server, HERE, OPTIONS(.key = "the owner's"));
	server_start(&open, HERE, NULL);
	party_open(&self->me, NULL);
	address = node_address(HERE, self->server.port);
	ASSERT_EQ(0, amrdma_connect(self->me.ep, address, CONNECT_OPTIONS(.key = "the owner's"),
				    &self->peer));
	region = expose(self->peer, 8, 0, ALL_RIGHTS);

	become(BOB);
	ASSERT_EQ(-EADDRINUSE, amrdma_open(OPTIONS(.port = self->server.port), &ep));
	ASSERT_EQ(-EPERM, amrdma_open(OPTIONS(.port = 1023), &ep));
	ASSERT_EQ(0, amrdma_open(NULL, &ep));
	ASSERT_EQ(-EKEYREJECTED, amrdma_connect(ep, address, NULL, &peer));
	/* Even with the locator, no other process's endpoint leads to the region. */
	ASSERT_EQ(0, amrdma_connect(ep, node_address(HERE, open.port), NULL, &peer));
	ASSERT_EQ(0, amrdma_get(peer, &region, 0, &word, sizeof(word), NULL));
	ASSERT_EQ(-ESTALE, amrdma_sync(peer, PATIENCE_MS));
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
}

/* More than a workqueue runs at once. Each address keeps a dial asleep for seconds. */
ONCE_TEST(one_users_dead_addresses_do_not_hold_up_another)
{
	struct amrdma_peer *peer;
	char address[64];
	int pid, ready[2];

	NEED_GUESTS();
	start_afresh("");
	server_start(&self->server, THERE, NULL);
	ASSERT_EQ(0, pipe(ready));
	pid = fork();
	if (!pid) {
		become(ALICE);
		party_open(&self->me, NULL);
		for (int i = 0; i <= 1200; i++) {
			snprintf(address, sizeof(address), "[2001:db8::1:%x]:7000", i);
			CHECK_OK(amrdma_connect(self->me.ep, i < 1200 ? address : "node2:7000",
						CONNECT_OPTIONS(.flags = AMRDMA_ASYNC), &peer));
		}
		CHECK(write(ready[1], "", 1) == 1);
		pause();
	}
	close(ready[1]);
	ASSERT_EQ(1, read(ready[0], address, 1));
	/* A dial is looking for its neighbour, or has just given up. */
	ASSERT_EQ(0, shell(HERE, "ip neighbour show nud incomplete | grep -c 2001:db8::1:; true"));
	EXPECT_LE(strtol(shell_output, NULL, 10), 2 * USER_DIALS);
	party_open(&self->me, NULL);
	self->peer = server_connect(&self->server, &self->me);
	send_numbered(self->peer, 5, 8);
	ASSERT_DELIVERED(5);
	kill(pid, SIGKILL);
	ASSERT_EQ(0, amrdma_close(self->me.ep));
	start_afresh("");
}

/* A link that waited in the cgroup's throttle would keep every other user waiting too. */
ONCE_TEST(a_link_is_not_throttled_with_a_users_cgroup)
{
	const struct amrdma_options *options = OPTIONS(.max_peers = 2048);
	int pid, port, ready[2];
	int64_t throttled;

	NEED_GUESTS();
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	ASSERT_EQ(0, pipe(ready));
	pid = fork();
	if (!pid) {
		write_text(CGROUP "/cgroup.procs", "0");
		become(ALICE);
		party_open(&self->me, options);
		port = amrdma_port(self->me.ep);
		CHECK(write(ready[1], &port, sizeof(port)) > 0);
		pause();
	}
	close(ready[1]);
	ASSERT_LT(0, read(ready[0], &port, sizeof(port)));
	kill(pid, SIGSTOP);
	ASSERT_EQ(pid, waitpid(pid, NULL, WUNTRACED));
	write_text(CGROUP "/memory.high", "0");
	throttled = read_number(CGROUP "/memory.events", "high ");

	/* A process would settle its account on each return from the kernel. A worker cannot. */
	set_parameter(HERE, "caller_work", "0");
	party_open(&self->me, options);
	for (int i = 0; i < 2000; i++)
		party_connect(&self->me, HERE, port);
	set_parameter(HERE, "caller_work", "1");
	EXPECT_EQ(throttled, read_number(CGROUP "/memory.events", "high "));
	kill(pid, SIGKILL);
	exit_status(pid);
	ASSERT_EQ(0, rmdir(CGROUP));
}

TEST_HARNESS_MAIN
