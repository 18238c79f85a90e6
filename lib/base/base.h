/* SPDX-License-Identifier: MIT */
/* The lowest layer: commands to the module, time, threads and text. It knows no endpoint. */
#ifndef AMR_BASE_H
#define AMR_BASE_H

#define AMRDMA_NO_INLINE
#include <amrdma.h>
#include <endian.h>
#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/record.h"

#define likely(x)	__builtin_expect(!!(x), 1)
#define unlikely(x)	__builtin_expect(!!(x), 0)
#define load_relaxed(p)		__atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p)		__atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, v)	__atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)

/* Not those of <sys/param.h>, which would read a clock or a shared word twice. */
#define min(a, b)	PICK(a, b, <, __COUNTER__)
#define max(a, b)	PICK(a, b, >, __COUNTER__)
/* The number keeps the names of nested uses apart. It has to be expanded before it is pasted. */
#define PICK(a, b, op, number)	PICK_NAMED(a, b, op, number)
#define PICK_NAMED(a, b, op, number) ({						\
	__auto_type left##number = (a);						\
	__auto_type right##number = (b);					\
	typeof(left##number + right##number) x##number = left##number;		\
	typeof(x##number) y##number = right##number;				\
										\
	x##number op y##number ? x##number : y##number;				\
})

/* options.c */
/* The size of a struct up to the end of @last. For its first release, that never changes. */
#define END_OF(start, last)	((size_t)((char *)(&(last) + 1) - (char *)(start)))

int amr_copy_options(void *to, size_t size, const void *from, size_t first_size);
int amr_copy_key(uint8_t *to, const char *key);

/* address.c */
int amr_resolve(const char *text, struct amrdma_addr *addrs, int max);
int amr_resolve_source(const char *text, const struct amrdma_addr *to, struct amrdma_addr *source);
int amr_format_address(const struct amrdma_addr *addr, char *text, size_t size);

/* error.c */
const char *amr_error_message(int error);

/* cause.c */
#define FAILURE_TEXT_SIZE	400
#define CAUSE_TEXT_SIZE		512
#define BAD_ID_TEXT		"a handler's ID must be at most AMRDMA_ID_MAX, which is 65279"

/* An error, and what is known about it. Zero in any other member means "not known". */
struct amr_cause {
	int error;
	int rank;		/* 1 + the other side's */
	uint16_t handler;	/* see amr_cause_handler() */
	uint16_t fate;
	const char *text;	/* in place of the errno's message. It must outlast the cause */
	const char *remedy;	/* follows the text */
};

/* The library's own handlers mean nothing to a user. */
static inline uint16_t amr_cause_handler(uint32_t id)
{
	return id > AMRDMA_ID_MAX ? 0 : id + 1;
}

int amr_cause_set(const struct amr_cause *cause);
void amr_cause_clear(void);
struct amr_cause amr_cause_of(int error);
int amr_cause_invalid(const char *text);
int amr_cause_not_made(int error, uint32_t id);
const char *amr_cause_of_link(const struct amrdma_cmd_query *query);
void amr_failure_text_set(const char *text);

/* wait.c. A deadline is a time on CLOCK_MONOTONIC, in nanoseconds. */
#define NO_DEADLINE	INT64_MAX
/* How long to spin where nothing is known of how long a wait will be. */
#define SPIN_US		50

int64_t amr_now(void);
int64_t amr_deadline(int timeout_ms);
bool amr_expired(int64_t deadline);
int amr_ms_until(int64_t deadline);
struct timespec amr_timespec(int64_t ns);
bool amr_spin_until(bool (*done)(const void *arg), const void *arg, int64_t end);
bool amr_spin(bool (*done)(const void *arg), const void *arg, int spin_us, int64_t deadline);
int amr_sleep(struct pollfd *fds, unsigned int count, int64_t deadline);
int amr_sleep_masked(struct pollfd *fds, unsigned int count, int64_t deadline,
		     const sigset_t *mask);
void amr_cond_init(pthread_cond_t *cond);
bool amr_cond_sleep(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline);

/* thread.c */
int amr_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg);
void *amr_handle_alloc(size_t size);
int amr_fd_raise(int fd);

/* uring.c */
int amr_uring_open(struct io_uring *uring, unsigned int entries, struct io_uring_params *params);
void amr_uring_close(struct io_uring *uring);

/* command.c */
enum amr_command_path { PATH_IOCTL, PATH_URING, PATH_SQPOLL };

/* An open /dev/amrdma. With only @fd set it uses ioctl(), and then any thread may share it. */
struct amr_device {
	int fd;
	enum amr_command_path path;
	int spin_us;
	struct io_uring uring;
};

int amr_device_open(struct amr_device *device, enum amr_command_path path, int spin_us);
void amr_device_close(struct amr_device *device);
void amr_command_prepare(const struct amr_device *device, struct io_uring_sqe *sqe, uint32_t number,
			 uint64_t arg);
int amr_command(struct amr_device *device, uint32_t number, uint64_t arg);

#endif
