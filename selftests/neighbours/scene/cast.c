// SPDX-License-Identifier: GPL-2.0
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../../lib/root.h"
#include "cast.h"

#define NEIGHBOUR_UID	2001
#define ROUNDS		5
#define PREEMPT		"/sys/kernel/debug/sched/preempt"
/* A limit that stays, so that the kernel's code for limits is patched in only once. */
#define ANCHOR		NEIGHBOURS "-anchor"

static void preemption_set(const char *mode)
{
	if (!slow_kernel() && shell(HERE, "grep -q '(%s)' " PREEMPT, mode))
		patch_kernel("echo %s >" PREEMPT, mode);
}

/* An earlier test that failed may have left it. */
static void cgroup_remove(void)
{
	CHECK(!shell(HERE, "cd " NEIGHBOURS " 2>/dev/null || exit 0; echo max >cpu.max; "
		     "echo 0 >cpu.idle; echo 1 >cgroup.kill; "
		     "while grep -q 'populated 1' cgroup.events; do sleep 0.1; done; rmdir $PWD"));
}

void cast_open(struct cast *cast, const char *preemption)
{
	if (access(ANCHOR, F_OK))
		patch_kernel("echo +cpu >/sys/fs/cgroup/cgroup.subtree_control && mkdir %s && "
			     "echo 1000 >%s/cpu.max", ANCHOR, ANCHOR);
	cgroup_remove();
	CHECK(!shell(HERE, "mkdir " NEIGHBOURS));
	preemption_set(preemption);

	cast->progress = mmap(NULL, sizeof(*cast->progress), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(cast->progress != MAP_FAILED);
	for (int node = HERE; node <= THERE; node++)
		server_start(&cast->servers[node], node, OPTIONS(.max_peers = 8192));
	party_open(&cast->innocent, NULL);
	for (int i = 0; i <= LOCAL_LANES; i++)
		cast->peers[i] = server_connect(&cast->servers[i < LOCAL_LANES ? HERE : THERE],
						&cast->innocent);
}

void cast_close(void)
{
	cgroup_remove();
	preemption_set("voluntary");
}

int64_t innocent_worst_ms(struct cast *cast)
{
	const int trips = ROUNDS * (LOCAL_LANES + 1);
	int64_t worst = 0;

	for (int i = 0; i <= trips + THERE; i++) {
		struct amrdma_peer *peer = cast->peers[i % (LOCAL_LANES + 1)];
		int64_t start = now_ms();

		if (i < trips) {
			send_numbered(peer, 1, 8);
			CHECK_OK(amrdma_sync(peer, PATIENCE_MS));
		} else {
			peer = server_connect(&cast->servers[i - trips], &cast->innocent);
			CHECK_OK(amrdma_disconnect(peer));
		}
		if (now_ms() - start > worst)
			worst = now_ms() - start;
	}
	return worst;
}

/*
 * A task that moves itself holds a lock that every fork needs, kthreadd's too. If it were
 * throttled just then, no workqueue on the node could start a worker. So its parent moves it.
 */
static void cgroup_add(int pid)
{
	write_number(NEIGHBOURS "/cgroup.procs", pid);
}

/* Returns as fork() does. */
static int child_start(bool as_neighbour)
{
	const struct rlimit files = { 200000, 200000 };
	int moved = CHECK_OK(eventfd(0, 0));
	int pid = CHECK_OK(fork());
	eventfd_t count;

	if (pid) {
		if (as_neighbour)
			cgroup_add(pid);
		CHECK(!eventfd_write(moved, 1));
		close(moved);
		return pid;
	}
	CHECK(!eventfd_read(moved, &count));
	close(moved);
	if (as_neighbour) {
		CHECK(!setrlimit(RLIMIT_NOFILE, &files));
		CHECK(!setuid(NEIGHBOUR_UID));
	}
	CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	return 0;
}

int neighbour_start(struct cast *cast, void (*work)(struct cast *cast))
{
	int pid = child_start(true);

	if (!pid) {
		work(cast);
		for (;;)
			pause();
	}
	return pid;
}

void neighbour_advance(struct cast *cast)
{
	__atomic_add_fetch(cast->progress, 1, __ATOMIC_RELAXED);
}

void neighbour_await(struct cast *cast)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (!__atomic_exchange_n(cast->progress, 0, __ATOMIC_RELAXED)) {
		CHECK(now_ms() < deadline);
		usleep(1000);
	}
}

void busy_start(int count, bool beside_neighbour)
{
	while (count--) {
		if (child_start(beside_neighbour))
			continue;
		for (;;)
			compute_us(1000);
	}
}

void move_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
}
