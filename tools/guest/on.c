// SPDX-License-Identifier: MIT
/*
 * on NODE COMMAND...: a remote shell between the launcher's guests.
 *
 * Both directions carry frames. The client sends the folder, the command and
 * then its input; the server sends output and at last the exit status. Input
 * has a thread of its own at both ends, so neither direction can block the other.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define PORT		514
#define NETWORK		0xc0000200	/* 192.0.2.0 */
#define FAILED		255
#define SILENCE_MS	30000
#define FRAME_MAX	(128 * 1024)	/* also the kernel's limit on one argument */

/* The streams' types are their descriptors. An empty INPUT is the end of input. */
enum { INPUT, OUTPUT, ERROR, FOLDER, COMMAND, STATUS };

struct frame {
	uint32_t type;
	uint32_t size;
	char data[FRAME_MAX];
};

#define HEADER offsetof(struct frame, data)

/* A process has one connection: the server forks for each. */
static int peer;

static void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		err(FAILED, "setsockopt");
}

/* TCP_USER_TIMEOUT would also give up on a live peer that is slow to read. */
static bool peer_is_lost(void)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	return getsockopt(peer, IPPROTO_TCP, TCP_INFO, &info, &size) ||
	       (info.tcpi_last_ack_recv > SILENCE_MS &&
		info.tcpi_retransmits + info.tcpi_probes > 1);
}

static bool receive(void *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = read(peer, (char *)buffer + done, size - done);

		if (n > 0)
			done += n;
		else if (!n || (errno != EAGAIN && errno != EINTR) || peer_is_lost())
			return false;
	}
	return true;
}

static bool receive_frame(struct frame *frame)
{
	if (!receive(frame, HEADER) || frame->size >= FRAME_MAX)
		return false;
	frame->data[frame->size] = '\0';
	return receive(frame->data, frame->size);
}

/* The caller's descriptors may be non-blocking. */
static bool retry(int fd, short events)
{
	struct pollfd ready = { .fd = fd, .events = events };

	return errno == EINTR || (errno == EAGAIN && poll(&ready, 1, -1));
}

static bool write_all(int fd, const void *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		const char *rest = (const char *)buffer + done;
		ssize_t n = fd == peer ? send(fd, rest, size - done, MSG_NOSIGNAL) :
					 write(fd, rest, size - done);

		if (n >= 0)
			done += n;
		else if (!retry(fd, POLLOUT))
			return false;
	}
	return true;
}

static bool send_frame(struct frame *frame, int type, size_t size)
{
	frame->type = type;
	frame->size = size;
	return write_all(peer, frame, HEADER + size);
}

/* Sends one read's worth; false once there is no more. */
static bool forward(int fd, int type)
{
	static struct frame frame;
	ssize_t n;

	do {
		n = read(fd, frame.data, FRAME_MAX - 1);
	} while (n < 0 && retry(fd, POLLIN));
	return send_frame(&frame, type, n > 0 ? n : 0) && n > 0;
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, function, argument);
	if (errno)
		err(FAILED, "pthread_create");
	return thread;
}

static struct sockaddr_in node_address(int node)
{
	return (struct sockaddr_in) {
		.sin_family = AF_INET,
		.sin_port = htons(PORT),
		.sin_addr.s_addr = htonl(NETWORK + node),
	};
}

static int open_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		err(FAILED, "socket");
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return fd;
}

/*
 * Reads to the connection's end even if the command does not: closing with
 * input unread would reset it, and the client could lose the last output.
 */
static void *feed_command(void *argument)
{
	static struct frame frame;
	int fd = *(int *)argument;

	while (receive_frame(&frame)) {
		if (fd >= 0 && (!frame.size || !write_all(fd, frame.data, frame.size))) {
			close(fd);
			fd = -1;
		}
	}
	return NULL;
}

static pid_t start_command(const char *folder, const char *command, int pipes[3][2])
{
	pid_t pid;

	for (int fd = INPUT; fd <= ERROR; fd++)
		if (pipe2(pipes[fd], O_CLOEXEC))
			err(FAILED, "pipe");
	pid = fork();
	if (pid < 0)
		err(FAILED, "fork");
	for (int fd = INPUT; fd <= ERROR; fd++) {
		if (pid)
			close(pipes[fd][fd != INPUT]);
		else
			dup2(pipes[fd][fd != INPUT], fd);
	}
	if (pid)
		return pid;

	setsid();
	signal(SIGPIPE, SIG_DFL);
	if (chdir(folder))
		err(FAILED, "%s", folder);
	execl("/bin/sh", "sh", "-c", "--", command, NULL);
	err(FAILED, "/bin/sh");
}

/* Returns once the command has ended and closed its output, or the client is gone. */
static bool relay_output(pid_t pid, int pipes[3][2])
{
	struct pollfd fds[] = {
		{ .fd = pidfd_open(pid, 0), .events = POLLIN },
		[OUTPUT] = { .fd = pipes[OUTPUT][0], .events = POLLIN },
		[ERROR] = { .fd = pipes[ERROR][0], .events = POLLIN },
		{ .fd = peer, .events = POLLRDHUP },
	};

	while (fds[0].fd >= 0 || fds[OUTPUT].fd >= 0 || fds[ERROR].fd >= 0) {
		if (poll(fds, 4, -1) < 0)
			continue;
		if (fds[3].revents)
			return false;
		for (int i = 0; i <= ERROR; i++)
			if (fds[i].revents && (!i || !forward(fds[i].fd, i)))
				fds[i].fd = -1;
	}
	return true;
}

static int serve_client(void)
{
	static struct frame folder, frame;
	static int pipes[3][2];
	pthread_t feeder;
	int status;
	pid_t pid;

	signal(SIGCHLD, SIG_DFL);
	if (!receive_frame(&folder) || folder.type != FOLDER ||
	    !receive_frame(&frame) || frame.type != COMMAND)
		return FAILED;
	pid = start_command(folder.data, frame.data, pipes);
	feeder = start_thread(feed_command, &pipes[INPUT][1]);
	if (!relay_output(pid, pipes)) {
		/* The second is for a child that has not yet made its group. */
		if (kill(-pid, SIGHUP))
			kill(pid, SIGHUP);
		return FAILED;
	}
	if (waitpid(pid, &status, 0) < 0)
		return FAILED;
	frame.data[0] = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	send_frame(&frame, STATUS, 1);
	return pthread_join(feeder, NULL);
}

static int serve(int node)
{
	struct sockaddr_in address = node_address(node);
	int listener = open_socket();

	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN) || daemon(1, 1))
		err(FAILED, "cannot listen on node%d", node);
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	for (;;) {
		peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (peer < 0)
			continue;
		if (!fork()) {
			close(listener);
			return serve_client();
		}
		close(peer);
	}
}

static void connect_to(const char *name)
{
	/* A reset overtakes queued input, so the server learns at once that we died. */
	struct linger reset = { .l_onoff = 1 };
	struct timeval tick = { .tv_sec = 1 };
	struct sockaddr_in address;
	size_t last = strlen(name) - 1;
	int node = *name ? name[last] - '0' : 0;

	if (node < 1 || node > 9 || !((last == 4 && !strncmp(name, "node", last)) ||
				      (last == 8 && !strncmp(name, "192.0.2.", last))))
		errx(FAILED, "no node named '%s'", name);
	address = node_address(node);
	peer = open_socket();
	set_option(peer, IPPROTO_TCP, TCP_SYNCNT, 4);
	set_option(peer, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(peer, IPPROTO_TCP, TCP_KEEPIDLE, 5);
	set_option(peer, IPPROTO_TCP, TCP_KEEPINTVL, 5);
	if (setsockopt(peer, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) ||
	    connect(peer, (struct sockaddr *)&address, sizeof(address)) ||
	    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof(tick)))
		err(FAILED, "cannot reach %s", name);
}

static void *send_input(void *unused)
{
	while (forward(STDIN_FILENO, INPUT))
		;
	return unused;
}

static int run(const char *name, char **words)
{
	static struct frame frame;
	size_t size = 0;

	/* In a shell's background, find the terminal empty instead of being stopped. */
	signal(SIGTTIN, SIG_IGN);
	connect_to(name);
	if (!getcwd(frame.data, FRAME_MAX))
		err(FAILED, "getcwd");
	send_frame(&frame, FOLDER, strlen(frame.data));
	for (; *words; words++) {
		size += snprintf(frame.data + size, FRAME_MAX - size, "%s%s",
				 *words, words[1] ? " " : "");
		if (size >= FRAME_MAX)
			errx(FAILED, "the command is too long");
	}
	send_frame(&frame, COMMAND, size);
	start_thread(send_input, NULL);

	while (receive_frame(&frame)) {
		if (frame.type == STATUS)
			return (unsigned char)frame.data[0];
		if (!write_all(frame.type == ERROR ? ERROR : OUTPUT, frame.data, frame.size))
			err(FAILED, "write");
	}
	errx(FAILED, "lost the connection to %s", name);
}

/* Anyone who can connect gets a root shell, so nothing runs outside a guest. */
static int this_node(void)
{
	static const char key[] = " amrdma_guest=";
	int fd = open("/proc/cmdline", O_RDONLY);
	char line[4096] = "", *found;

	found = read(fd, line, sizeof(line) - 1) > 0 ? strstr(line, key) : NULL;
	if (!found)
		errx(FAILED, "works only in the guests of tools/guest/run");
	close(fd);
	return (int)strtol(found + strlen(key), NULL, 10);
}

int main(int argc, char **argv)
{
	/* A closed standard stream must not lend its number to the socket. */
	for (int fd = INPUT; fd <= ERROR; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	if (argc == 2 && !strcmp(argv[1], "--serve"))
		return serve(this_node());
	if (argc < 3)
		errx(FAILED, "usage: on NODE COMMAND...");
	this_node();
	return run(argv[1], argv + 2);
}
