// SPDX-License-Identifier: GPL-2.0
/*
 * A role runs under a supervisor on its own node, which passes the test's
 * messages on, delivers its signals, and kills the role when the test goes away.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "node.h"

#define NODES_MAX	3

/* The linker makes these for the section. */
extern const struct role first_role[] __asm__("__start_roles");
extern const struct role last_role[] __asm__("__stop_roles");

struct message {
	int signal;
	unsigned int size;
};

char shell_output[16384];
static const char *names[NODES_MAX] = { "localhost" };
static int count = 1;

int node_count(void)
{
	return count;
}

const char *node_name(int node)
{
	CHECK(node < count);
	return names[node];
}

/* Valid until the next call. */
const char *node_address(int node, int port)
{
	static char address[300];

	snprintf(address, sizeof(address), "%s:%d", node_name(node), port);
	return address;
}

/* Only the launcher's guests may have modules unloaded, or be powered off. */
bool nodes_are_disposable(void)
{
	return getenv("AMRDMA_KERNEL") && count == NODES_MAX;
}

static void read_all(int fd, void *data, size_t size, int timeout_ms)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	while (size) {
		ssize_t got;

		CHECK(TEMP_FAILURE_RETRY(poll(&input, 1, timeout_ms)) == 1);
		got = read(fd, data, size);
		CHECK(got > 0);
		data = (char *)data + got;
		size -= got;
	}
}

static void write_all(int fd, const void *data, size_t size)
{
	CHECK(write(fd, data, size) == (ssize_t)size);
}

static void spawn(struct process *process, int node, const char *command)
{
	const char *rsh = getenv("AMRDMA_RSH") ?: "ssh";
	int to[2], from[2];

	CHECK(!pipe2(to, O_CLOEXEC) && !pipe2(from, O_CLOEXEC));
	process->pid = fork();
	CHECK(process->pid >= 0);
	if (!process->pid) {
		dup2(to[0], STDIN_FILENO);
		dup2(from[1], STDOUT_FILENO);
		if (node == HERE)
			execlp("sh", "sh", "-c", command, NULL);
		else
			execlp(rsh, rsh, node_name(node), command, NULL);
		_exit(127);
	}
	close(to[0]);
	close(from[1]);
	process->to = to[1];
	process->from = from[0];
}

int shell(int node, const char *format, ...)
{
	char command[2 * PATH_MAX] = "exec 2>&1; ";
	size_t used = strlen(command);
	struct process process;
	va_list args;
	ssize_t got;

	va_start(args, format);
	vsnprintf(command + used, sizeof(command) - used, format, args);
	va_end(args);
	spawn(&process, node, command);
	used = 0;
	while ((got = read(process.from, shell_output + used, sizeof(shell_output) - 1 - used)) > 0)
		used += got;
	shell_output[used] = '\0';
	return process_wait(&process);
}

/* Safe between single quotes. */
static char *own_path(void)
{
	static char path[PATH_MAX];

	memset(path, 0, sizeof(path));
	CHECK(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 && !strchr(path, '\''));
	return path;
}

const char *built(const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/../../%s", dirname(own_path()), name);
	return path;
}

void process_start(struct process *process, int node, const char *role)
{
	char command[2 * PATH_MAX];

	snprintf(command, sizeof(command), "%sAMRDMA_ROLE=%s exec '%s'",
		 short_run() ? "AMRDMA_SHORT=1 " : "", role, own_path());
	spawn(process, node, command);
}

void process_send(struct process *process, const void *data, size_t size)
{
	struct message message = { .size = size };

	write_all(process->to, &message, sizeof(message));
	write_all(process->to, data, size);
}

void process_receive(struct process *process, void *data, size_t size)
{
	read_all(process->from, data, size, PATIENCE_MS);
}

void process_tell(struct process *process, int64_t value)
{
	process_send(process, &value, sizeof(value));
}

int64_t process_hear(struct process *process)
{
	int64_t value;

	process_receive(process, &value, sizeof(value));
	return value;
}

/* The supervisor tells the signal's number, once it has sent it. */
void process_send_signal(struct process *process, int signal)
{
	struct message message = { .signal = signal };

	write_all(process->to, &message, sizeof(message));
}

/* Returns once the signal has been sent. The role must have nothing unheard. */
void process_signal(struct process *process, int signal)
{
	process_send_signal(process, signal);
	CHECK(process_hear(process) == signal);
}

/* Returns the role's exit status, or 128 plus the signal that killed it. */
int process_wait(struct process *process)
{
	int status = exit_status(process->pid);

	close(process->to);
	close(process->from);
	return status;
}

void role_send(const void *data, size_t size)
{
	write_all(STDOUT_FILENO, data, size);
}

void role_receive(void *data, size_t size)
{
	read_all(STDIN_FILENO, data, size, -1);
}

void role_tell(int64_t value)
{
	role_send(&value, sizeof(value));
}

int64_t role_hear(void)
{
	int64_t value;

	role_receive(&value, sizeof(value));
	return value;
}

/* Returns false when the test has gone. */
static bool relay(int pid, int to_role)
{
	struct message message;
	char data[PIPE_BUF];

	if (read(STDIN_FILENO, &message, 1) != 1)
		return false;
	role_receive((char *)&message + 1, sizeof(message) - 1);
	CHECK(message.size <= sizeof(data));
	role_receive(data, message.size);
	if (message.signal) {
		CHECK(!kill(pid, message.signal));
		role_tell(message.signal);
	} else {
		write_all(to_role, data, message.size);
	}
	return true;
}

static int supervise(const struct role *role)
{
	struct pollfd fds[2] = { { STDIN_FILENO, POLLIN, 0 }, { -1, POLLIN, 0 } };
	int input[2], pid;

	CHECK(!pipe(input));
	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		setpgid(0, 0);
		dup2(input[0], STDIN_FILENO);
		close(input[0]);
		close(input[1]);
		role->run();
		exit(0);
	}
	fds[1].fd = (int)syscall(SYS_pidfd_open, pid, 0);
	CHECK(fds[1].fd >= 0);
	while (poll(fds, 2, -1) > 0 && !fds[1].revents && relay(pid, input[1]))
		;
	if (!fds[1].revents)
		kill(-pid, SIGKILL);
	return exit_status(pid);
}

static __attribute__((constructor)) void start(void)
{
	const char *role = getenv("AMRDMA_ROLE");
	static char list[1024];

	snprintf(list, sizeof(list), "%s", getenv("AMRDMA_NODES") ?: names[HERE]);
	count = 0;
	for (char *name = strtok(list, " "); name && count < NODES_MAX; name = strtok(NULL, " "))
		names[count++] = name;

	for (const struct role *each = first_role; role && each < last_role; each++) {
		if (!strcmp(each->name, role))
			_exit(supervise(each));
	}
	CHECK(!role);
}

int count_of(const char *words)
{
	int found = 0;

	for (const char *at = shell_output; (at = strstr(at, words)); at++)
		found++;
	return found;
}
