// SPDX-License-Identifier: MIT
/* amrdma run */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

static const char usage[] =
	"Usage: amrdma run -n N PROGRAM [ARGUMENT...]\n"
	"Start a job of N processes on this node. They share its output and get its\n"
	"signals, and the first gets its input. If one fails, the rest are stopped, and\n"
	"its status is this command's.\n"
	"\n"
	"Example: amrdma run -n 4 ./my-program\n";

#define PROCESSES_MAX	4096
/* After a failure: time to report it, and then time to obey SIGTERM. */
#define GRACE_S		3

/* How likely a process that has failed is to be the cause of the job's failure. */
enum blame {
	BLAME_NONE,
	BLAME_EXCUSED,		/* it had seen another fail */
	BLAME_EXITED,
	BLAME_KILLED,
};

struct run {
	int *pids;
	int count;
	int running;
	int excuses;	/* a file, in which each process that sees another fail sets its own byte */
	enum blame blame;
	int culprit;
	int first_done;	/* 1 + the first process that exited with 0 and no excuse */
	int status;	/* the culprit's, from waitpid() */
	int stops;	/* how often the rest were told to stop */
};

static void set_number(const char *name, const char *prefix, int value)
{
	char text[32];

	snprintf(text, sizeof(text), "%s%d", prefix, value);
	setenv(name, text, 1);
}

/* The module hands out ports in turn, so one that was just free stays free for long. */
static void describe_job(int count)
{
	char key[AMRDMA_KEY_MAX + 1];
	struct amrdma_endpoint *ep;
	unsigned long long bits[2];
	int err = amrdma_open(NULL, &ep);

	if (err)
		die(EXIT_FAILURE, "%s", amrdma_strerror(err));
	set_number("AMRDMA_ROOT", "127.0.0.1:", amrdma_port(ep));
	amrdma_close(ep);
	if (getrandom(bits, sizeof(bits), 0) != sizeof(bits))
		die(EXIT_FAILURE, "cannot make a key: %s", strerror(errno));
	snprintf(key, sizeof(key), "%016llx%016llx", bits[0], bits[1]);
	setenv("AMRDMA_KEY", key, 1);
	set_number("AMRDMA_SIZE", "", count);
}

/* Or the processes would find the files that they open in the place of a standard stream. */
static void standard_streams_fill(void)
{
	int fd;

	do {
		fd = open("/dev/null", O_RDWR);
	} while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

/* The process that fails first is not always the first to be reaped. See amr_launcher_excuse(). */
static int excuses_open(int count)
{
	int fd = memfd_create("amrdma-run", MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, count) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW))
		die(EXIT_FAILURE, "cannot make a file in memory: %s", strerror(errno));
	set_number("AMRDMA_RUN_FD", "", fd);
	return fd;
}

static void become(int rank, char **argv, int parent, const sigset_t *mask)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	if (rank)
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	set_number("AMRDMA_RANK", "", rank);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(argv[0], argv);
	die(errno == ENOENT ? 127 : 126, "cannot run %s: %s", argv[0], strerror(errno));
}

static void signal_all(const struct run *run, int signal)
{
	for (int i = 0; i < run->count; i++) {
		if (run->pids[i])
			kill(run->pids[i], signal);
	}
}

static int exit_code(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static enum blame blame_of(const struct run *run, int rank, int status)
{
	char excused = 0;

	if (pread(run->excuses, &excused, 1, rank) == 1 && excused)
		return BLAME_EXCUSED;
	/* A shell that ran the process reports a signal so too. */
	return exit_code(status) > 128 ? BLAME_KILLED : BLAME_EXITED;
}

static void culprit_report(const struct run *run)
{
	if (WIFSIGNALED(run->status))
		fprintf(stderr, "amrdma: process %d was killed: %s\n", run->culprit,
			strsignal(WTERMSIG(run->status)));
	else
		fprintf(stderr, "amrdma: process %d exited with status %d\n", run->culprit,
			WEXITSTATUS(run->status));
	if (run->blame == BLAME_EXCUSED && run->first_done)
		fprintf(stderr,
			"amrdma: it had lost a rank; process %d was the first to exit with 0\n",
			run->first_done - 1);
}

/* One that is excused is reported only if no other has failed by the time the rest are stopped. */
static void note_exit(struct run *run, int rank, int status)
{
	enum blame blame = blame_of(run, rank, status);

	run->pids[rank] = 0;
	run->running--;
	if (!status && blame != BLAME_EXCUSED && !run->first_done)
		run->first_done = rank + 1;
	if (!status || run->stops || blame <= run->blame)
		return;
	if (!run->blame)
		alarm(GRACE_S);
	run->blame = blame;
	run->culprit = rank;
	run->status = status;
	if (blame != BLAME_EXCUSED)
		culprit_report(run);
}

static void reap(struct run *run)
{
	int pid, status;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		for (int rank = 0; rank < run->count; rank++) {
			if (run->pids[rank] == pid)
				note_exit(run, rank, status);
		}
	}
}

static void supervise(struct run *run, const sigset_t *signals)
{
	siginfo_t info;

	while (run->running) {
		if (sigwaitinfo(signals, &info) < 0)
			continue;
		if (info.si_signo == SIGCHLD) {
			reap(run);
		} else if (info.si_signo == SIGALRM) {
			if (!run->stops && run->blame == BLAME_EXCUSED)
				culprit_report(run);
			signal_all(run, run->stops++ ? SIGKILL : SIGTERM);
			alarm(GRACE_S);
		} else if (info.si_code != SI_KERNEL || info.si_signo == SIGHUP) {
			/* The terminal's own signals have gone to the whole group already. */
			signal_all(run, info.si_signo);
		}
	}
}

static int parse(int argc, char **argv)
{
	static const struct option long_options[] = { { "help", no_argument, NULL, 'h' }, {} };
	int option, count = 0;

	while ((option = getopt_long(argc, argv, "+:n:h", long_options, NULL)) != -1) {
		if (option == 'h') {
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		}
		if (option != 'n')
			die_of_option(option, argv);
		count = (int)parse_number("-n", optarg, 1, PROCESSES_MAX);
	}
	if (!count || optind == argc)
		die(EXIT_USAGE, "run takes -n N and a program; try --help");
	return count;
}

int run_main(int argc, char **argv)
{
	const int taken[] = {
		SIGCHLD, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
	};
	struct run run = { .count = parse(argc, argv) };
	int self = getpid();
	sigset_t signals, old;

	standard_streams_fill();
	describe_job(run.count);
	run.excuses = excuses_open(run.count);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof(taken) / sizeof(taken[0]); i++)
		sigaddset(&signals, taken[i]);
	sigprocmask(SIG_BLOCK, &signals, &old);

	run.pids = must_alloc(run.count * sizeof(*run.pids));
	for (int rank = 0; rank < run.count; rank++) {
		run.pids[rank] = fork();
		if (run.pids[rank] < 0)
			die(EXIT_FAILURE, "cannot start process %d: %s", rank, strerror(errno));
		if (!run.pids[rank])
			become(rank, argv + optind, self, &old);
		run.running++;
	}
	supervise(&run, &signals);
	if (!run.stops && run.blame == BLAME_EXCUSED)
		culprit_report(&run);
	free(run.pids);
	return exit_code(run.status);
}
