// SPDX-License-Identifier: MIT
/* A key-value server inside an io_uring loop of its own, and its client. */
#include <liburing.h>
#include <search.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "example.h"

static const char usage[] =
	"Usage: kv serve PORT\n"
	"       kv HOST:PORT (put KEY VALUE | get KEY | delete KEY)...\n"
	"Both take the endpoint's key from $AMRDMA_KEY.\n"
	"\n"
	"Example: kv node2:7100 put colour green get colour\n";

#define ITEM_MAX	65536

/* Each takes a key and its zero byte. A put's value follows. */
enum { PUT, GET, DELETE };

struct item {
	const char *key;
	const char *value;
	size_t size;
	char bytes[];
};

static unsigned long arrived, left;
static void *items;

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct item *)a)->key, ((const struct item *)b)->key);
}

/* Anyone may call, so nothing is taken on trust. */
static bool is_valid(struct amrdma_call *call, const void *data, size_t size)
{
	bool valid = size <= ITEM_MAX && memchr(data, 0, size);

	if (!valid)
		amrdma_reply_error(call, -EINVAL);
	return valid;
}

static struct item *find(struct amrdma_call *call, const void *data, size_t size)
{
	struct item **found;

	if (!is_valid(call, data, size))
		return NULL;
	found = tfind(&(struct item) { .key = data }, &items, compare);
	if (!found)
		amrdma_reply_error(call, -ENOENT);
	return found ? *found : NULL;
}

static void on_put(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct item *item, **place = NULL;

	if (!is_valid(call, data, size))
		return;
	item = malloc(sizeof(*item) + size);
	if (item) {
		item->key = memcpy(item->bytes, data, size);
		item->value = item->key + strlen(item->key) + 1;
		item->size = size - (item->value - item->key);
		place = tsearch(item, &items, compare);
	}
	if (!place) {
		free(item);
		amrdma_reply_error(call, -ENOMEM);
	} else if (*place != item) {
		free(*place);
		*place = item;
	}
}

static void on_get(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	const struct item *item = find(call, data, size);

	if (item)
		amrdma_reply(call, item->value, item->size);
}

static void on_delete(struct amrdma_call *call, const void *data, size_t size, void *arg)
{
	struct item *item = find(call, data, size);

	if (item)
		tdelete(item, &items, compare);
	free(item);
}

static void on_peer(struct amrdma_peer *peer, enum amrdma_peer_event event, void *arg)
{
	arrived += event == AMRDMA_PEER_ARRIVED;
	left += event == AMRDMA_PEER_CLOSED || event == AMRDMA_PEER_FAILED;
}

enum { HAS_WORK, FLUSHED, SIGNALLED };

static struct io_uring_sqe *prepare_own(struct io_uring *ring, struct signalfd_siginfo *signal)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	io_uring_prep_read(sqe, signalfd(-1, &signals, 0), signal, sizeof(*signal), 0);
	return sqe;
}

/* One system call sends the answers and waits for more. A failed flush is all that it hears of. */
static void run_loop(struct io_uring *ring, struct amrdma_endpoint *ep)
{
	for (uint64_t cause = HAS_WORK; cause != SIGNALLED;) {
		struct io_uring_sqe *sqe;
		struct io_uring_cqe *cqe;
		int err;

		check(amrdma_poll(ep, 0, 0));
		sqe = io_uring_get_sqe(ring);
		check(amrdma_prep_flush(ep, sqe));
		io_uring_sqe_set_data64(sqe, FLUSHED);
		io_uring_sqe_set_flags(sqe, IOSQE_CQE_SKIP_SUCCESS);
		sqe = io_uring_get_sqe(ring);
		check(amrdma_prep_wait(ep, sqe));
		io_uring_sqe_set_data64(sqe, HAS_WORK);

		check(io_uring_submit_and_wait(ring, 1));
		do {
			err = io_uring_wait_cqe(ring, &cqe);
		} while (err == -EINTR);
		check(err ?: cqe->res);
		cause = cqe->user_data;
		io_uring_cqe_seen(ring, cqe);
	}
}

static void serve(unsigned int port)
{
	const struct amrdma_options options =
		AMRDMA_OPTIONS(amrdma_options, .flags = AMRDMA_IOCTL, .port = port,
			       .key = getenv("AMRDMA_KEY"), .on_peer = on_peer);
	struct signalfd_siginfo signal;
	struct amrdma_endpoint *ep;
	struct io_uring ring;

	check(io_uring_queue_init(8, &ring, 0));
	io_uring_sqe_set_data64(prepare_own(&ring, &signal), SIGNALLED);
	check(amrdma_open(&options, &ep));
	check(amrdma_register(ep, PUT, on_put, NULL));
	check(amrdma_register(ep, GET, on_get, NULL));
	check(amrdma_register(ep, DELETE, on_delete, NULL));
	run_loop(&ring, ep);
	printf("%lu clients came, and %lu left\n", arrived, left);
	io_uring_queue_exit(&ring);
	/* Answers that clients did not stay for are no failure of the server. */
	amrdma_close(ep);
}

/* Returns how many of the words the request takes, or 0 if it is none. */
static int parse_request(char **words, int count, unsigned int *id)
{
	static const char *const verbs[] = { "put", "get", "delete" };

	for (*id = PUT; *id <= DELETE; ++*id) {
		if (!strcmp(words[0], verbs[*id]))
			return count < 2 + (*id == PUT) ? 0 : 2 + (*id == PUT);
	}
	return 0;
}

/* Returns whether the key was found. */
static bool request(struct amrdma_peer *peer, unsigned int id, const char *key, const char *value)
{
	static char payload[ITEM_MAX + 1], answer[ITEM_MAX];
	int size = snprintf(payload, sizeof(payload), "%s%c%s", key, 0, value);

	if (size > ITEM_MAX) {
		fprintf(stderr, "kv: a key and its value must be under %d bytes\n", ITEM_MAX);
		exit(2);
	}
	size = amrdma_invoke(peer, id, payload, size, answer, sizeof(answer), 60000);
	if (size == -ENOENT) {
		fprintf(stderr, "kv: no key '%s'\n", key);
		return false;
	}
	check(size);
	if (id == GET)
		printf("%.*s\n", size, answer);
	return true;
}

static int run_client(const char *address, char **words, int count)
{
	const struct amrdma_connect_options options =
		AMRDMA_OPTIONS(amrdma_connect_options, .flags = AMRDMA_RETRY, .timeout_ms = 60000,
			       .key = getenv("AMRDMA_KEY"));
	struct amrdma_endpoint *ep;
	struct amrdma_peer *peer;
	bool found = true;
	unsigned int id;

	check(amrdma_open(NULL, &ep));
	check(amrdma_connect(ep, address, &options, &peer));
	for (int i = 0, taken; i < count; i += taken) {
		taken = parse_request(words + i, count - i, &id);
		found &= request(peer, id, words[i + 1], id == PUT ? words[i + 2] : "");
	}
	check(amrdma_close(ep));
	return !found;
}

int main(int argc, char **argv)
{
	bool help = argc > 1 && !strcmp(argv[1], "--help");
	int next = 2, taken = argc > 2;
	unsigned int id;

	if (argc == 3 && !strcmp(argv[1], "serve")) {
		serve(number(argv[2], UINT16_MAX, usage));
		return 0;
	}
	for (; next < argc && taken; next += taken)
		taken = parse_request(argv + next, argc - next, &id);
	if (taken && !help)
		return run_client(argv[1], argv + 2, argc - 2);
	fputs(usage, help ? stdout : stderr);
	return help ? 0 : 2;
}
