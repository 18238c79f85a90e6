// SPDX-License-Identifier: GPL-2.0
/* Channels and semaphores on a real GPU. This needs no module. "make test-gpu" passes --need-gpu. */
#include <amrdma/cuda.cuh>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 16, THREADS = 64, WRITERS = BLOCKS * THREADS, EACH = 200, ROUNDS = 1000 };
enum { RECORD_ID = 7, BATCH = 16384, BATCHES = 4, PATIENCE_MS = 60000, TESTS = 4 };

struct stream {
	unsigned int next[WRITERS];
	unsigned long records;
	unsigned long wrong;
};

static void need(bool ok, const char *what)
{
	if (!ok) {
		printf("Bail out! %s: %s\n", what, cudaGetErrorString(cudaGetLastError()));
		exit(1);
	}
}

static __host__ __device__ unsigned int record_words(unsigned int writer, unsigned int number)
{
	return 2 + (writer + number) % 7;
}

static __global__ void write_records(void *channel, uint64_t *failures)
{
	unsigned int record[8], writer = blockIdx.x * blockDim.x + threadIdx.x;

	for (unsigned int i = 0; i < EACH; i++) {
		for (unsigned int w = 0; w < 8; w++)
			record[w] = w ? i + (w - 1) * writer : writer;
		if (amrdma_device_push(channel, RECORD_ID, record, 4 * record_words(writer, i)))
			amrdma_device_signal(failures, 1);
	}
	amrdma_device_flush(channel);
}

static void check_record(struct amrdma_call *, const void *data, size_t size, void *arg)
{
	const unsigned int *record = (const unsigned int *)data;
	struct stream *stream = (struct stream *)arg;
	unsigned int writer = record[0] % WRITERS, number = stream->next[writer]++;

	stream->records++;
	stream->wrong += size != 4 * record_words(writer, number);
	for (unsigned int w = 1; w < size / 4; w++)
		stream->wrong += record[w] != number + (w - 1) * writer;
}

static void *mapped(size_t size)
{
	void *memory;

	need(!cudaHostAlloc(&memory, size, cudaHostAllocMapped), "cudaHostAlloc");
	return memset(memory, 0, size);
}

static bool channel_works(void *memory)
{
	struct stream *stream = (struct stream *)calloc(1, sizeof(*stream));
	struct amrdma_channel_options options = {};
	uint64_t *failures = (uint64_t *)mapped(8);
	struct amrdma_channel *channel;
	struct amrdma_reader *reader;
	int64_t start;

	options.size = sizeof(options);
	options.flags = AMRDMA_POLLED;
	options.timeout_ms = PATIENCE_MS;
	options.batch_size = BATCH;
	options.batches = BATCHES;
	options.memory = memory;
	need(stream && !amrdma_channel_open(&options, &channel) &&
	     !amrdma_channel_reader(channel, &reader) &&
	     !amrdma_reader_register(reader, RECORD_ID, check_record, stream) &&
	     !amrdma_reader_start(reader, NULL, NULL), "opening the channel");
	start = amrdma_device_now_ns();
	write_records<<<BLOCKS, THREADS>>>(memory, failures);
	need(!cudaDeviceSynchronize(), "the writers");
	if (amrdma_channel_close(channel, PATIENCE_MS) || amrdma_reader_close(reader))
		return false;
	printf("# %.0f records a second, from %d threads\n",
	       1e9 * stream->records / (amrdma_device_now_ns() - start), WRITERS);
	return !*failures && !stream->wrong && stream->records == WRITERS * EACH;
}

/* Two sides take turns to add to a ball. Each has a word, and a count of what it has taken. */
struct game {
	uint64_t words[2][16];
	uint64_t taken[2][16];
	uint64_t ball;
	int64_t took_ns;	/* all but the first round, which waits for the other side to start */
};

static __host__ __device__ void play(struct game *game, int side)
{
	struct amrdma_device_semaphore own = { game->words[side], game->taken[side] };
	int64_t start = 0;

	for (int i = 0; i < ROUNDS; i++) {
		if ((side || i) && amrdma_device_wait(own, 1, PATIENCE_MS))
			return;
		if (i == 1)
			start = amrdma_device_now_ns();
		if (!side && i == ROUNDS - 1)
			game->took_ns = amrdma_device_now_ns() - start;
		if (game->ball == 2U * i + side && !amrdma_device_poll(own))
			game->ball++;
		amrdma_device_signal(game->words[!side], 1);
	}
}

static __global__ void play_on_device(struct game *game, int first_side)
{
	play(game, first_side + blockIdx.x);
}

static bool semaphores_work(bool with_host)
{
	struct game *game = (struct game *)mapped(sizeof(*game));

	play_on_device<<<with_host ? 1 : 2, 1>>>(game, with_host);
	if (with_host)
		play(game, 0);
	need(!cudaDeviceSynchronize(), "the game");
	printf("# %.2f us for a round trip\n", game->took_ns / 1e3 / (ROUNDS - 2));
	return game->ball == 2 * ROUNDS;
}

static bool report(int number, const char *name, const char *skip, bool ok)
{
	printf("%s %d %s%s%s\n", skip || ok ? "ok" : "not ok", number, name, skip ? " # SKIP " : "",
	       skip ? skip : "");
	return skip || ok;
}

static __global__ void do_nothing(void)
{
}

int main(int argc, char **argv)
{
	const size_t size = AMRDMA_CHANNEL_HEADER + BATCHES * BATCH;
	int devices = 0, concurrent = 0;
	const char *skip = cudaGetDeviceCount(&devices) || !devices ? "no GPU" : NULL;
	void *managed = NULL;
	bool ok = true;

	need(!skip || argc < 2 || strcmp(argv[1], "--need-gpu"), "no GPU was found");
	if (!skip) {
		cudaDeviceProp device;

		/* The first launch loads the code, which is not to be timed. */
		do_nothing<<<1, 1>>>();
		need(!cudaDeviceSynchronize() && !cudaGetDeviceProperties(&device, 0), "a first launch");
		printf("# %s\n", device.name);
		concurrent = device.concurrentManagedAccess;
	}
	if (concurrent)
		need(!cudaMallocManaged(&managed, size), "cudaMallocManaged");
	printf("1..%d\n", TESTS);
	ok &= report(1, "a_channel_in_mapped_memory", skip, !skip && channel_works(mapped(size)));
	ok &= report(2, "a_channel_in_managed_memory", managed ? NULL : "no GPU that shares it",
		     managed && channel_works(managed));
	ok &= report(3, "semaphores_between_host_and_gpu", skip, !skip && semaphores_work(true));
	ok &= report(4, "semaphores_within_the_gpu", skip, !skip && semaphores_work(false));
	return !ok;
}
