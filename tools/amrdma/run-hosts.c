// SPDX-License-Identifier: MIT
/* A job on several nodes. run.h has what passes between this and each node's part. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "crew.h"
#include "run.h"

/* Of the crew's stops: the part's own SIGTERM and SIGKILL have had their time by this one. */
#define LAST_STOP	4

static struct node {
	const char *host;
	struct part part;
	int input;
} nodes[PROCESSES_MAX];

static int node_count;
/* Set once every part has been sent its lines, so that signals may follow them. */
static atomic_bool steering;

/* Fills the slots in order, and evenly. A host's adjacent slots are one part. */
static void nodes_plan(const struct slots *slots, const struct part *whole)
{
	int size = whole->size;

	for (int process = 0; process < size; process++) {
		int slot = size < slots->count ? process : process * slots->count / size;
		const char *host = slots->hosts[slot];

		if (!node_count || strcmp(host, nodes[node_count - 1].host) != 0)
			nodes[node_count++] = (struct node) {
				.host = host,
				.part = { .first = process, .size = size,
					  .keep_going = whole->keep_going },
			};
		nodes[node_count - 1].part.count++;
	}
}

/* Like mpirun, this expects each node to have this folder and this command at the same paths. */
static char *command_of(const struct part *part, char **argv)
{
	char folder[PATH_MAX], self[PATH_MAX], *text = NULL;
	const char *host = getenv("AMRDMA_HOST");
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out || !getcwd(folder, sizeof(folder)) || !realpath("/proc/self/exe", self))
		die(EXIT_FAILURE, "cannot find this folder or this command: %s", strerror(errno));
	fprintf(out, "cd %s && ", quoted(folder));
	if (host)
		fprintf(out, "export AMRDMA_HOST=%s && ", quoted(host));
	fprintf(out, "exec %s run --part %d/%d -n %d%s --", quoted(self), part->first, part->size,
		part->count, part->keep_going ? " --keep-going" : "");
	for (; *argv; argv++)
		fprintf(out, " %s", quoted(*argv));
	fclose(out);
	return text;
}

static void pipe_open(int ends[2])
{
	if (pipe2(ends, O_CLOEXEC))
		die(EXIT_FAILURE, "cannot make a pipe: %s; raise 'ulimit -n'", strerror(errno));
}

static void node_start(struct crew *crew, int index, int output, const char *key, char **argv)
{
	struct node *node = &nodes[index];
	char *command = command_of(&node->part, argv);
	int input[2];

	pipe_open(input);
	if (crew_fork(crew, index)) {
		dup2(input[0], STDIN_FILENO);
		dup2(output, STDOUT_FILENO);
		signal(SIGINT, SIG_IGN);
		signal(SIGQUIT, SIG_IGN);
		/* Through a shell, since the variable may hold options. */
		execl("/bin/sh", "sh", "-c", "exec ${AMRDMA_RSH:-ssh} \"$@\"", "amrdma", node->host,
		      command, NULL);
		die(EXIT_FAILURE, "cannot run /bin/sh: %s", strerror(errno));
	}
	free(command);
	close(input[0]);
	node->input = input[1];
	dprintf(node->input, "%s\n", key);
}

/* The other nodes' ssh clients share this stream, and make it non-blocking. */
static bool output_write(const char *bytes, size_t size)
{
	struct pollfd room = { STDOUT_FILENO, POLLOUT, 0 };

	while (size) {
		ssize_t done = write(STDOUT_FILENO, bytes, size);

		if (done < 0 && errno == EAGAIN && poll(&room, 1, -1))
			continue;
		if (done < 0 && errno != EPIPE)
			die(EXIT_FAILURE, "cannot write the job's output: %s", strerror(errno));
		if (done < 0)
			return false;
		bytes += done;
		size -= done;
	}
	return true;
}

/* Passes on the first part's output, apart from its addresses. A login may print before them. */
static void *first_output_follow(void *arg)
{
	char *line = NULL, *root = NULL, bytes[4096];
	FILE *from = arg;
	size_t room = 0;
	ssize_t got;

	setvbuf(from, NULL, _IONBF, 0);
	while (!root && getline(&line, &room, from) > 0) {
		root = strstr(line, ROOT_LABEL);
		output_write(line, root ? (size_t)(root - line) : strlen(line));
	}
	/* An empty line tells the others to give up. */
	for (int i = 1; i < node_count; i++)
		dprintf(nodes[i].input, "%s", root ? root + strlen(ROOT_LABEL) : "\n");
	steering = root;
	free(line);
	while ((got = read(fileno(from), bytes, sizeof(bytes))) > 0) {
		if (!output_write(bytes, got))
			break;
	}
	fclose(from);
	return NULL;
}

static bool node_ended(const struct crew *crew, int index, int status)
{
	return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_EXCUSED;
}

static void node_signal(const struct crew *crew, int index, int signal)
{
	/* A part sends its own SIGTERM and SIGKILL after SIGALRM. */
	unsigned char byte = crew->stops && signal == SIGTERM ? SIGALRM : signal;

	if (!steering || crew->stops >= LAST_STOP)
		kill(crew->pids[index], signal == SIGKILL ? SIGKILL : SIGTERM);
	else if (signal != SIGKILL)
		(void)!write(nodes[index].input, &byte, 1);
}

static void culprit_report(const struct crew *crew)
{
	if (crew->keep_going)
		fprintf(stderr, "amrdma: processes were lost on %s\n", nodes[crew->culprit].host);
	else
		fprintf(stderr, "amrdma: the job failed on %s%s\n", nodes[crew->culprit].host,
			crew->blame == BLAME_EXCUSED ? ", where a process had lost a rank" : "");
}

int run_hosts(const struct slots *slots, const struct part *whole, const char *key, char **argv)
{
	struct crew crew = {
		.relays = true,
		.keep_going = whole->keep_going,
		.ended = node_ended,
		.signal = node_signal,
		.report = culprit_report,
	};
	pthread_t follower;
	int output[2], status;
	FILE *from;

	nodes_plan(slots, whole);
	crew.count = node_count;
	crew_begin(&crew);
	pipe_open(output);
	for (int i = 0; i < node_count; i++)
		node_start(&crew, i, i ? STDOUT_FILENO : output[1], key, argv);
	close(output[1]);
	from = fdopen(output[0], "r");
	if (!from || pthread_create(&follower, NULL, first_output_follow, from))
		die(EXIT_FAILURE, "cannot start a thread");
	status = crew_supervise(&crew);
	/* A remote shell's own child may hold the pipe open, so let signals end this wait. */
	alarm(0);
	sigdelset(&crew.signals, SIGALRM);
	pthread_sigmask(SIG_UNBLOCK, &crew.signals, NULL);
	pthread_join(follower, NULL);
	if (!status && !steering)
		die(EXIT_FAILURE, "the remote shell did not run amrdma on %s", nodes[0].host);
	return status;
}
