/* SPDX-License-Identifier: MIT */
/* Streams of records with many writing threads and one reader. Include <amrdma.h>, not this. */
#ifndef AMRDMA_CHANNEL_H
#define AMRDMA_CHANNEL_H

/* What a push returns for a record that was dropped and counted. */
#define AMRDMA_DROPPED		1
/* The part of a channel's memory that holds no records. */
#define AMRDMA_CHANNEL_HEADER	384U

struct amrdma_channel;
struct amrdma_reader;

/**
 * enum amrdma_when_full - what a writer does when there is no room
 * @AMRDMA_FULL_WAIT: it sleeps, up to the channel's timeout
 * @AMRDMA_FULL_FAIL: it gets -EAGAIN
 * @AMRDMA_FULL_DROP: its record is dropped, and counted
 */
enum amrdma_when_full {
	AMRDMA_FULL_WAIT,
	AMRDMA_FULL_FAIL,
	AMRDMA_FULL_DROP,
};

/**
 * struct amrdma_channel_options - how to open a channel
 * @size: sizeof(struct amrdma_channel_options)
 * @flags: %AMRDMA_RETRY, to connect; %AMRDMA_POLLED, for writers on one GPU and no others
 * @when_full: an &enum amrdma_when_full
 * @timeout_ms: how long to wait for room, and to connect; by default, without limit
 * @deadline_us: how long a record may wait for its batch to fill; 1000
 * @batch_size: bytes in a batch: a multiple of 64, up to 1 MiB; 64 KiB. A record
 *	takes 8 more than its payload, which is at most this less 16
 * @batches: how many there are: a power of two from 2 to 65536; 8
 * @__reserved: must be 0
 * @memory: 8-byte aligned room for the batches and %AMRDMA_CHANNEL_HEADER, which
 *	must last until the channel and its reader are closed; by default the library's
 * @address: the endpoint or reader that gets the records
 * @key: its key
 * @endpoint: in place of @address: each record names one of this endpoint's peers.
 *	Until the channel closes, only the endpoint's own handlers and callbacks may use
 *	it, and they run on the channel's thread
 *
 * With neither @address nor @endpoint, the reader is amrdma_channel_reader()'s,
 * and the module is not needed.
 */
struct amrdma_channel_options {
	size_t size;
	unsigned int flags;
	unsigned int when_full;
	int timeout_ms;
	unsigned int deadline_us;
	size_t batch_size;
	unsigned int batches;
	unsigned int __reserved;
	void *memory;
	const char *address;
	const char *key;
	struct amrdma_endpoint *endpoint;
};

/**
 * amrdma_channel_open() - open a channel, which any thread of this process may write to
 * @options: options, or NULL
 * @channel: gets the channel
 *
 * In a child of fork(), inherited channels and readers give -EBADF.
 *
 * Return: 0; -EBUSY if the endpoint has a service thread or another channel; or as
 * amrdma_open() and amrdma_connect().
 */
int amrdma_channel_open(const struct amrdma_channel_options *options,
			struct amrdma_channel **channel);

/**
 * amrdma_channel_close() - drain a channel, end its stream, and free it
 * @channel: the channel, or NULL. Its writers must have finished
 * @timeout_ms: how long to wait for the target's node, or for a reader's thread.
 *	A reader in this process that has no thread can read the rest afterwards
 *
 * Return: 0; -ETIMEDOUT; the first cause of records that were lost; or -EDEADLK in one
 * of its own handlers, and then it stays open. After a timeout, a reader in this
 * process goes on; for any other, records still in the channel are lost.
 */
int amrdma_channel_close(struct amrdma_channel *channel, int timeout_ms);

/**
 * amrdma_channel_push() - write a record
 * @channel: the channel
 * @id: a handler ID
 * @data: the payload
 * @size: its length
 *
 * Return: 0; %AMRDMA_DROPPED; -EAGAIN; -ETIMEDOUT; -EMSGSIZE; -EDEADLK if it is full
 * in one of its own handlers; or the error that ended the reader.
 */
int amrdma_channel_push(struct amrdma_channel *channel, unsigned int id, const void *data,
			size_t size);

/**
 * amrdma_channel_push_to() - write a record that names its peer
 * @channel: a channel with an endpoint
 * @peer: one of that endpoint's peers, kept until the channel closes
 * @id: the handler's ID
 * @data: the payload
 * @size: its length
 *
 * Return: as amrdma_channel_push(). Records for a peer that has ended are counted as lost.
 */
int amrdma_channel_push_to(struct amrdma_channel *channel, struct amrdma_peer *peer,
			   unsigned int id, const void *data, size_t size);

/**
 * amrdma_channel_reserve() - take a record's place in the stream, to fill it there
 * @channel: the channel
 * @peer: as for amrdma_channel_push_to(), or NULL
 * @id: the handler's ID
 * @size: the payload's length
 * @data: gets its room, 8-byte aligned. No later record is read until it is committed
 *
 * Return: as amrdma_channel_push(); only 0 reserves anything.
 */
int amrdma_channel_reserve(struct amrdma_channel *channel, struct amrdma_peer *peer,
			   unsigned int id, size_t size, void **data);

/**
 * amrdma_channel_commit() - finish a record
 * @channel: the channel
 * @data: as amrdma_channel_reserve() gave it
 *
 * Return: 0, or -EINVAL if no record is reserved there.
 */
int amrdma_channel_commit(struct amrdma_channel *channel, void *data);

/**
 * amrdma_channel_flush() - send now every record whose predecessors are all committed
 * @channel: the channel
 *
 * Never waits: if another thread is sending, it leaves the rest to the channel's own.
 *
 * Return: 0, or the error that ended the reader.
 */
int amrdma_channel_flush(struct amrdma_channel *channel);

/**
 * amrdma_channel_target() - get the number by which device code names a peer
 * @channel: a channel with an endpoint
 * @peer: as for amrdma_channel_push_to()
 *
 * Return: the number, or -EINVAL.
 */
int amrdma_channel_target(const struct amrdma_channel *channel, const struct amrdma_peer *peer);

/**
 * amrdma_channel_dropped() - count the records that found the channel full and were dropped
 * @channel: the channel
 *
 * Return: the count.
 */
uint64_t amrdma_channel_dropped(const struct amrdma_channel *channel);

/**
 * amrdma_channel_lost() - count the records whose peer had ended, or that had no handler
 * @channel: the channel
 *
 * Calls already handed to a user's own endpoint are reported to its on_error instead.
 *
 * Return: the count.
 */
uint64_t amrdma_channel_lost(const struct amrdma_channel *channel);

/**
 * amrdma_channel_reader() - get the reader of a channel that stays in this process
 * @channel: the channel
 * @reader: gets the reader, which one thread uses at a time
 *
 * Return: 0; -EALREADY; or -EINVAL if the records go elsewhere.
 */
int amrdma_channel_reader(struct amrdma_channel *channel, struct amrdma_reader **reader);

/**
 * amrdma_reader_listen() - make a reader for channels in other processes
 * @options: those of its endpoint, without callbacks; or NULL
 * @writers: how many channels must end before its stream does. Any peer counts as
 *	one, so use a key. The stream also lasts while a peer is connected
 * @reader: gets the reader
 *
 * Return: as amrdma_open().
 */
int amrdma_reader_listen(const struct amrdma_options *options, unsigned int writers,
			 struct amrdma_reader **reader);

/**
 * amrdma_reader_port() - get the port that a reader listens on
 * @reader: the reader
 *
 * Return: the port, or -EINVAL.
 */
int amrdma_reader_port(const struct amrdma_reader *reader);

/**
 * amrdma_reader_register() - set the handler for an ID
 * @reader: the reader
 * @id: the ID
 * @handler: the function, or NULL to remove it
 * @arg: passed to it
 *
 * Return: as amrdma_register(), or -EBUSY while the reader's thread runs.
 */
int amrdma_reader_register(struct amrdma_reader *reader, unsigned int id, amrdma_handler_fn handler,
			   void *arg);

/**
 * amrdma_reader_wait() - run the handlers of the records that have come
 * @reader: the reader
 * @timeout_ms: how long to wait for one
 *
 * Return: how many ran; -ETIMEDOUT; -EBUSY while its thread runs, or a record is half
 * read; and after the last record, -EPIPE if the stream was complete, or else why it
 * was not, such as -ECONNRESET for a writer's death.
 */
int amrdma_reader_wait(struct amrdma_reader *reader, int timeout_ms);

/**
 * struct amrdma_part - what amrdma_reader_read() has read
 * @id: the record's ID
 * @size: its whole length
 * @offset: where this part starts in it
 * @__reserved: set to 0
 */
struct amrdma_part {
	unsigned int id;
	size_t size;
	size_t offset;
	uint64_t __reserved[2];
};

/**
 * amrdma_reader_read() - copy the next record, or as much of it as fits
 * @reader: the reader
 * @data: where it goes
 * @size: the room there
 * @part: gets what it is part of, unless it is NULL
 * @timeout_ms: how long to wait for a record; 0 never blocks
 *
 * Return: the bytes copied; -EAGAIN if there is no record; or as amrdma_reader_wait().
 */
int amrdma_reader_read(struct amrdma_reader *reader, void *data, size_t size,
		       struct amrdma_part *part, int timeout_ms);

/**
 * amrdma_reader_start() - have a thread of the library's run the handlers
 * @reader: the reader
 * @on_end: NULL, or called on that thread with the error that ends the stream
 * @arg: passed to it
 *
 * Return: 0, or -EALREADY.
 */
int amrdma_reader_start(struct amrdma_reader *reader, void (*on_end)(int error, void *arg),
			void *arg);

/**
 * amrdma_reader_stop() - stop that thread. Records not yet taken stay
 * @reader: the reader
 *
 * Return: 0, or -EDEADLK on that thread.
 */
int amrdma_reader_stop(struct amrdma_reader *reader);

/**
 * amrdma_reader_close() - stop a reader, and free it. Its writers then get -EPIPE
 * @reader: the reader, or NULL
 *
 * Return: 0, or -EDEADLK in one of its handlers.
 */
int amrdma_reader_close(struct amrdma_reader *reader);

#endif
