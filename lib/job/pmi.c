// SPDX-License-Identifier: MIT
/*
 * PMI as an exchange: MPICH's mpiexec, and srun --mpi=pmi2. Both serve version 1 on the socket
 * in PMI_FD, where each request and each reply is a line of NAME=VALUE words. MPICH ships no
 * library for it apart from MPI itself.
 */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/job.h"

#define LINE_SIZE	2048
#define FAREWELL_MS	2000

static struct {
	int fd;
	ino_t socket;		/* MPI_Finalize() closes the descriptor, which may then be reused */
	int pid;		/* of the process that has greeted the launcher */
	bool unanswered;	/* a late reply would be taken for that of the next request */
	char store[257];
	char reply[LINE_SIZE];
} pmi;

static ino_t socket_inode(int fd)
{
	struct stat file;

	return !fstat(fd, &file) && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

/* The launcher says nothing unasked, so this cannot read beyond the reply. */
static bool reply_read(int64_t deadline)
{
	struct pollfd ready = { pmi.fd, POLLIN, 0 };
	size_t length = 0;

	while (!length || pmi.reply[length - 1] != '\n') {
		ssize_t got = amr_sleep(&ready, 1, deadline);

		if (got == -EINTR)
			continue;
		if (got > 0)
			got = read(pmi.fd, pmi.reply + length, LINE_SIZE - 1 - length);
		if (got <= 0)
			return false;
		length += got;
	}
	pmi.reply[length] = '\0';
	return true;
}

/* @label is the word's name, with a space before it and "=" after. */
static bool reply_find(const char *label, char *value, size_t size)
{
	const char *at = strstr(pmi.reply, label);

	if (!at)
		return false;
	at += strlen(label);
	snprintf(value, size, "%.*s", (int)strcspn(at, "\n "), at);
	return true;
}

/* Returns whether the launcher has replied, and reports no error. */
__attribute__((format(printf, 2, 3)))
static bool request(int64_t deadline, const char *format, ...)
{
	char line[LINE_SIZE], status[16];
	va_list args;
	int length;

	if (pmi.unanswered || !pmi.socket || socket_inode(pmi.fd) != pmi.socket)
		return false;
	va_start(args, format);
	length = vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	pmi.unanswered = TEMP_FAILURE_RETRY(send(pmi.fd, line, length, MSG_NOSIGNAL)) != length ||
			 !reply_read(deadline);
	return !pmi.unanswered &&
	       (!reply_find(" rc=", status, sizeof(status)) || !strcmp(status, "0"));
}

/* A launcher takes a process that exits without this for one that has crashed. */
static void launcher_finalize(void)
{
	if (pmi.pid == getpid())
		request(amr_deadline(FAREWELL_MS), "cmd=finalize\n");
}

static bool launcher_start(struct launch *launch)
{
	launch->process = amr_env_number("PMI_RANK");
	launch->processes = amr_env_number("PMI_SIZE");
	if (launch->processes == 1)
		return true;
	if (pmi.pid)
		return pmi.pid == getpid();

	pmi.fd = amr_env_number("PMI_FD");
	pmi.socket = socket_inode(pmi.fd);
	if (!request(launch->deadline, "cmd=init pmi_version=1 pmi_subversion=1\n") ||
	    !request(launch->deadline, "cmd=get_my_kvsname\n") ||
	    !reply_find(" kvsname=", pmi.store, sizeof(pmi.store)))
		return false;
	pmi.pid = getpid();
	atexit(launcher_finalize);
	return true;
}

static bool launcher_put(const struct launch *launch, const char *name, const char *text)
{
	return request(launch->deadline, "cmd=put kvsname=%s key=%s value=%s\n", pmi.store, name,
		       text);
}

static bool launcher_fence(const struct launch *launch)
{
	return request(launch->deadline, "cmd=barrier_in\n");
}

static bool launcher_get(const struct launch *launch, int process, const char *name, char *text,
			 size_t size)
{
	return request(launch->deadline, "cmd=get kvsname=%s key=%s\n", pmi.store, name) &&
	       reply_find(" value=", text, size);
}

const struct exchange amr_pmi = {
	.start = launcher_start,
	.put = launcher_put,
	.fence = launcher_fence,
	.get = launcher_get,
	.failure =
		"the launcher does not answer on PMI_FD; keep that descriptor open, and join before MPI_Finalize()",
};
