// SPDX-License-Identifier: MIT
/*
 * Keeping the library out of the program's way: its threads take none of the program's
 * signals, its handles do not pass to a child of fork(), and it keeps off descriptors 0 to 2.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"

/* The new thread inherits the mask, so no signal can reach it before it could block them. */
int amr_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	sigset_t all, old;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return err ? -ENOMEM : 0;
}

/* Zeroed memory for a handle, which a child of fork() finds zeroed again. munmap() frees it. */
void *amr_handle_alloc(size_t size)
{
	void *handle = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (handle == MAP_FAILED)
		return NULL;
	if (!madvise(handle, size, MADV_WIPEONFORK))
		return handle;
	munmap(handle, size);
	return NULL;
}

/*
 * Takes a new descriptor, or -1 with errno, and returns the same. A program that started with a
 * standard stream closed may still write to that number, or reopen it.
 */
int amr_fd_raise(int fd)
{
	int raised;

	if (fd < 0 || fd > STDERR_FILENO)
		return fd;
	raised = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	return raised;
}
