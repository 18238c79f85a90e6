// SPDX-License-Identifier: MIT
/* Writers of 8-byte records: a channel, beside the same batches behind a mutex. No module. */
#include <amrdma.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define RECORDS		20000000
#define ROUNDS		5
#define BATCH_WORDS	8192
#define BATCHES		8

struct guarded {
	pthread_mutex_t lock;
	pthread_cond_t filled, freed;
	uint64_t batches[BATCHES][BATCH_WORDS];
	size_t used[BATCHES];
	uint64_t open, read;
	bool closed;
};

static struct guarded guarded = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.filled = PTHREAD_COND_INITIALIZER,
	.freed = PTHREAD_COND_INITIALIZER,
};

static struct amrdma_channel *channel;
static uint64_t each;
static uint64_t sum __attribute__((aligned(128)));

static void check(int result)
{
	if (result) {
		fprintf(stderr, "channel: %s\n", amrdma_strerror(result));
		exit(1);
	}
}

static __attribute__((noinline)) void add(struct amrdma_call *call, const void *data, size_t size,
					  void *arg)
{
	sum += *(const uint64_t *)data;
}

static __attribute__((noinline)) void guarded_push(const void *data, size_t size)
{
	size_t words = 1 + (size + 7) / 8;
	uint64_t *record;

	pthread_mutex_lock(&guarded.lock);
	while (guarded.used[guarded.open % BATCHES] + words > BATCH_WORDS) {
		if (guarded.open + 1 - guarded.read == BATCHES) {
			pthread_cond_wait(&guarded.freed, &guarded.lock);
		} else {
			guarded.used[++guarded.open % BATCHES] = 0;
			pthread_cond_signal(&guarded.filled);
		}
	}
	record = guarded.batches[guarded.open % BATCHES] + guarded.used[guarded.open % BATCHES];
	guarded.used[guarded.open % BATCHES] += words;
	record[0] = size;
	memcpy(record + 1, data, size);
	pthread_mutex_unlock(&guarded.lock);
}

static void *guarded_reader(void *unused)
{
	pthread_mutex_lock(&guarded.lock);
	while (guarded.read <= guarded.open) {
		const uint64_t *batch = guarded.batches[guarded.read % BATCHES];
		size_t used = guarded.used[guarded.read % BATCHES];

		if (guarded.read == guarded.open && !guarded.closed) {
			pthread_cond_wait(&guarded.filled, &guarded.lock);
			continue;
		}
		pthread_mutex_unlock(&guarded.lock);
		for (size_t i = 0; i < used; i += 1 + (batch[i] + 7) / 8)
			add(NULL, batch + i + 1, batch[i], NULL);
		pthread_mutex_lock(&guarded.lock);
		guarded.read++;
		pthread_cond_broadcast(&guarded.freed);
	}
	pthread_mutex_unlock(&guarded.lock);
	return NULL;
}

static void *write_records(void *unused)
{
	for (uint64_t i = 1; i <= each; i++) {
		if (channel)
			check(amrdma_channel_push(channel, 0, &i, sizeof(i)));
		else
			guarded_push(&i, sizeof(i));
	}
	return NULL;
}

static void run_writers(int writers)
{
	pthread_t threads[2];

	for (int i = 0; i < writers; i++)
		check(-pthread_create(&threads[i], NULL, write_records, NULL));
	for (int i = 0; i < writers; i++)
		pthread_join(threads[i], NULL);
}

static void through_channel(int writers)
{
	struct amrdma_reader *reader;

	check(amrdma_channel_open(NULL, &channel) ?: amrdma_channel_reader(channel, &reader));
	check(amrdma_reader_register(reader, 0, add, NULL));
	check(amrdma_reader_start(reader, NULL, NULL));
	run_writers(writers);
	check(amrdma_channel_close(channel, -1) ?: amrdma_reader_close(reader));
	channel = NULL;
}

static void through_mutex(int writers)
{
	pthread_t reader;

	guarded.open = 0;
	guarded.read = 0;
	guarded.used[0] = 0;
	guarded.closed = false;
	check(-pthread_create(&reader, NULL, guarded_reader, NULL));
	run_writers(writers);
	pthread_mutex_lock(&guarded.lock);
	guarded.closed = true;
	pthread_cond_signal(&guarded.filled);
	pthread_mutex_unlock(&guarded.lock);
	pthread_join(reader, NULL);
}

/* Returns millions of records a second, until the reader has added up the last. */
static double measure(void (*run)(int writers), int writers)
{
	struct timespec start, end;

	each = RECORDS / writers;
	sum = 0;
	clock_gettime(CLOCK_MONOTONIC, &start);
	run(writers);
	clock_gettime(CLOCK_MONOTONIC, &end);
	if (sum != writers * (each * (each + 1) / 2)) {
		fputs("channel: the sum is wrong\n", stderr);
		exit(1);
	}
	return RECORDS / ((double)(end.tv_sec - start.tv_sec) * 1e6 +
			  (double)(end.tv_nsec - start.tv_nsec) / 1e3);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

int main(void)
{
	printf("Millions of 8-byte records a second, natively; median and range of %d rounds\n",
	       ROUNDS);
	for (int writers = 1; writers <= 2; writers++) {
		double ours[ROUNDS], theirs[ROUNDS];

		for (int i = 0; i < ROUNDS; i++) {
			ours[i] = measure(through_channel, writers);
			theirs[i] = measure(through_mutex, writers);
		}
		qsort(ours, ROUNDS, sizeof(*ours), compare);
		qsort(theirs, ROUNDS, sizeof(*theirs), compare);
		printf("writers: %d  channel %6.1f (%.1f to %.1f)", writers, ours[ROUNDS / 2],
		       ours[0], ours[ROUNDS - 1]);
		printf("  mutex %6.1f (%.1f to %.1f)  ratio %.2f\n", theirs[ROUNDS / 2], theirs[0],
		       theirs[ROUNDS - 1], ours[ROUNDS / 2] / theirs[ROUNDS / 2]);
	}
	return 0;
}
