/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR MIT) */
/* The ABI of /dev/amrdma. Documentation/uapi.rst shows the parts at work. */
#ifndef _UAPI_LINUX_AMRDMA_H
#define _UAPI_LINUX_AMRDMA_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define AMRDMA_ABI_VERSION	1

#define AMRDMA_KEY_SIZE		32
#define AMRDMA_SLOT_SIZE	2048
/* A slot may run on into its neighbours, up to this many bytes in all. */
#define AMRDMA_SPAN_MAX		16320

#define AMRDMA_POOL_MIN		(64U << 10)
#define AMRDMA_POOL_MAX		(64U << 20)
#define AMRDMA_RECV_MIN		(64U << 10)
#define AMRDMA_RECV_MAX		(64U << 20)
#define AMRDMA_FLOWS_MAX	(1U << 20)
#define AMRDMA_DEADLINE_MIN_US	20U
#define AMRDMA_DEADLINE_MAX_US	60000000U

/*
 * A slot holds runs. Each starts with a little-endian 64-bit header: where the
 * run ends and starts in the slot, both multiples of 8, and a tag that the
 * kernel does not read. The header of a slot's last run is the slot's commit
 * word, and need not be in the slot.
 */
#define AMRDMA_RUN_HEADER	8U
#define AMRDMA_RUN(tag, start, end) \
	((__u64)(tag) << 32 | (__u64)(start) << 16 | (end))
#define AMRDMA_RUN_END(header)		((__u32)(header) & 0xffff)
#define AMRDMA_RUN_START(header)	((__u32)(header) >> 16)
#define AMRDMA_RUN_TAG(header)		((__u32)((header) >> 32))

/**
 * struct amrdma_control - the indices and flags at the start of the mapping
 * @send_tail: descriptors published; the process stores it with release order
 * @__pad0: keeps each group on its own cache line
 * @recv_head: bytes of the receive ring consumed; the process writes it
 * @event_head: events consumed; the process writes it
 * @recv_paused: while the process sets this, poll() ignores the receive ring
 * @__pad1: padding
 * @need_wakeup: the deadline timer is stopping: follow any commit with
 *	%AMRDMA_CMD_DOORBELL and %AMRDMA_DOORBELL_OPEN_SLOTS
 * @need_room: flows are paused. Read it after storing @recv_head and a full
 *	barrier, and if it is set, ring the doorbell
 * @bad_submissions: counts the descriptors and commit words that were ignored
 * @__pad2: padding
 * @recv_tail: bytes of the receive ring filled; load it with acquire order
 * @event_tail: events posted; load it with acquire order
 * @__pad3: padding
 *
 * Indices count up for ever and wrap at 2^32.
 */
struct amrdma_control {
	__u32 send_tail;
	__u32 __pad0[31];
	__u32 recv_head;
	__u32 event_head;
	__u32 recv_paused;
	__u32 __pad1[29];
	__u32 need_wakeup;
	__u32 need_room;
	__u32 bad_submissions;
	__u32 __pad2[29];
	__u32 recv_tail;
	__u32 event_tail;
	__u32 __pad3[30];
};

/**
 * enum amrdma_desc_op - what a descriptor does
 * @AMRDMA_DESC_OPEN: seal the flow's open slot, if any, and chain this one
 *	behind it. Its commit word must be zero or valid by then
 * @AMRDMA_DESC_SEAL: the flow's open slot will not grow any more
 */
enum amrdma_desc_op {
	AMRDMA_DESC_OPEN = 1,
	AMRDMA_DESC_SEAL,
};

/* Ask the target not to delay its acknowledgment of what this seals. */
#define AMRDMA_DESC_ACK_NOW	(1U << 0)

/**
 * struct amrdma_desc - an entry of the send ring
 * @flow: the flow's index
 * @slot: the slot's index, for %AMRDMA_DESC_OPEN
 * @op: an &enum amrdma_desc_op
 * @flags: %AMRDMA_DESC_ACK_NOW
 */
struct amrdma_desc {
	__u32 flow;
	__u16 slot;
	__u8 op;
	__u8 flags;
};

/**
 * struct amrdma_recv_entry - starts each entry of the receive ring
 * @flow: the flow's index
 * @size: bytes of runs that follow, a multiple of 8
 *
 * An entry is contiguous: one that starts near the ring's end runs on past it.
 * The sending process chose the runs' contents, so check every length.
 */
struct amrdma_recv_entry {
	__u32 flow;
	__u32 size;
};

/**
 * enum amrdma_event_type - what an event reports
 * @AMRDMA_EVENT_SLOT: the kernel has finished with a slot. With no error, the
 *	target node has accepted all of it
 * @AMRDMA_EVENT_CONNECTED: the target has accepted %AMRDMA_CMD_CONNECT
 * @AMRDMA_EVENT_ARRIVED: another endpoint has connected to this one
 * @AMRDMA_EVENT_ENDED: the flow is over, and its slots have come back. Entries
 *	already in the receive ring are its last. The error is 0 after
 *	%AMRDMA_CMD_DISCONNECT, and %EPIPE if the peer closed in order, having sent
 *	all that this side would take; the value is then the peer's note
 * @AMRDMA_EVENT_WOKEN: from %AMRDMA_CMD_WAKE
 */
enum amrdma_event_type {
	AMRDMA_EVENT_SLOT = 1,
	AMRDMA_EVENT_CONNECTED,
	AMRDMA_EVENT_ARRIVED,
	AMRDMA_EVENT_ENDED,
	AMRDMA_EVENT_WOKEN,
};

/* No byte of this slot left the node. */
#define AMRDMA_EVENT_UNSENT	(1U << 0)

/**
 * struct amrdma_event - an entry of the event ring
 * @type: an &enum amrdma_event_type; skip those that you do not know
 * @flags: %AMRDMA_EVENT_UNSENT
 * @error: a positive errno, or 0
 * @index: the index of the slot or of the flow
 * @value: depends on @type
 */
struct amrdma_event {
	__u8 type;
	__u8 flags;
	__u16 error;
	__u32 index;
	__aligned_u64 value;
};

/**
 * struct amrdma_addr - where an endpoint is
 * @ip: an IPv6 address, or an IPv4 address mapped to one (::ffff:a.b.c.d)
 * @scope_id: the interface of a link-local address
 * @port: the endpoint's port, in host order
 * @__reserved: must be 0
 */
struct amrdma_addr {
	__u8 ip[16];
	__u32 scope_id;
	__u16 port;
	__u16 __reserved;
};

/**
 * struct amrdma_uring_cmd - the command area of an IORING_OP_URING_CMD entry
 * @arg: what ioctl() would take as its third argument
 * @__reserved: must be 0
 *
 * The entry's cmd_op is the command's number. Every command completes inline.
 */
struct amrdma_uring_cmd {
	__aligned_u64 arg;
	__aligned_u64 __reserved;
};

/*
 * Command structs start with their size and can grow, so the numbers do not
 * encode it. Bytes beyond those that the kernel knows must be 0, or the
 * command fails with E2BIG. Unknown flags give EOPNOTSUPP.
 */
#define AMRDMA_CMD(nr)		_IO(0xBD, nr)

/* Takes 0 and returns AMRDMA_ABI_VERSION. */
#define AMRDMA_CMD_VERSION	AMRDMA_CMD(0x40)

/**
 * struct amrdma_cmd_setup - give the endpoint its port, key and rings
 * @size: sizeof(struct amrdma_cmd_setup)
 * @flags: must be 0
 * @port: the port, or 0 for any free one
 * @pool_size: bytes of slots, a power of two
 * @recv_size: bytes of receive ring, a power of two
 * @max_flows: flows at one time, both those opened and those accepted
 * @deadline_us: how long a commit may wait to be sent
 * @key: what senders must know, or all zeros to accept anyone
 * @out_port: the port
 * @out_map_size: what to mmap(), with %MAP_SHARED at offset 0
 * @out_desc_offset: where the &struct amrdma_desc array is in the mapping
 * @out_desc_count: its length, a power of two
 * @out_event_offset: where the &struct amrdma_event array is
 * @out_event_count: its length, a power of two
 * @out_commit_offset: where the commit words are, one for each slot
 * @out_pool_offset: where the slots are
 * @out_recv_offset: where the receive ring is
 */
struct amrdma_cmd_setup {
	__u32 size;
	__u32 flags;
	__u32 port;
	__u32 pool_size;
	__u32 recv_size;
	__u32 max_flows;
	__u32 deadline_us;
	__u8 key[AMRDMA_KEY_SIZE];
	__u32 out_port;
	__u32 out_map_size;
	__u32 out_desc_offset;
	__u32 out_desc_count;
	__u32 out_event_offset;
	__u32 out_event_count;
	__u32 out_commit_offset;
	__u32 out_pool_offset;
	__u32 out_recv_offset;
};

#define AMRDMA_CMD_SETUP	AMRDMA_CMD(0x41)

/**
 * struct amrdma_cmd_connect - start to open a flow
 * @size: sizeof(struct amrdma_cmd_connect)
 * @flags: must be 0
 * @addr: the target
 * @key: the target's key
 *
 * Returns the flow's index, which takes slots at once. Events tell the outcome.
 */
struct amrdma_cmd_connect {
	__u32 size;
	__u32 flags;
	struct amrdma_addr addr;
	__u8 key[AMRDMA_KEY_SIZE];
};

#define AMRDMA_CMD_CONNECT	AMRDMA_CMD(0x42)

/*
 * Takes flags. Consumes the send ring, sends the sealed slots and resumes
 * paused flows. With OPEN_SLOTS, also sends what is committed in open slots.
 */
#define AMRDMA_CMD_DOORBELL	AMRDMA_CMD(0x43)
#define AMRDMA_DOORBELL_OPEN_SLOTS	(1U << 0)

/**
 * struct amrdma_cmd_disconnect - stop receiving on a flow, drain it and end it
 * @size: sizeof(struct amrdma_cmd_disconnect)
 * @flags: %AMRDMA_DISCONNECT_CUT tells the peer that the flow is incomplete
 * @flow: the flow's index
 * @__reserved: must be 0
 * @note: passed to the peer in %AMRDMA_EVENT_ENDED
 */
struct amrdma_cmd_disconnect {
	__u32 size;
	__u32 flags;
	__u32 flow;
	__u32 __reserved;
	__aligned_u64 note;
};

#define AMRDMA_CMD_DISCONNECT	AMRDMA_CMD(0x44)
#define AMRDMA_DISCONNECT_CUT	(1U << 0)

/* Takes the index of a flow that has ended, and frees the index for reuse. */
#define AMRDMA_CMD_FORGET	AMRDMA_CMD(0x45)

/**
 * struct amrdma_cmd_query - ask about a flow
 * @size: sizeof(struct amrdma_cmd_query)
 * @flow: the flow's index
 * @out_addr: the endpoint at its other end
 */
struct amrdma_cmd_query {
	__u32 size;
	__u32 flow;
	struct amrdma_addr out_addr;
};

#define AMRDMA_CMD_QUERY	AMRDMA_CMD(0x46)

/* Takes 0. Frees the port and disconnects every flow, with a note of 0. */
#define AMRDMA_CMD_CLOSE	AMRDMA_CMD(0x47)

/* Takes 0. Posts an event, for which the ring has room for one at a time. */
#define AMRDMA_CMD_WAKE		AMRDMA_CMD(0x48)

/**
 * struct amrdma_span - what a slot would hold, in the process's own memory
 * @data: its address
 * @commit: its commit word, in host order
 */
struct amrdma_span {
	__aligned_u64 data;
	__aligned_u64 commit;
};

/**
 * struct amrdma_cmd_send - copy spans into a flow, and send them
 * @size: sizeof(struct amrdma_cmd_send)
 * @flags: must be 0
 * @flow: the flow's index
 * @count: how many spans, up to %AMRDMA_SPANS_MAX
 * @spans: the address of an array of &struct amrdma_span
 *
 * This needs none of the rings, so any thread may use it. The spans stay
 * together, and go between two commits of the flow's slots. Their memory is
 * charged to the caller until the target accepts them, which no event reports.
 * An endpoint may hold %AMRDMA_COPIED_MAX bytes of them, counting 1 KiB more for
 * each, and gets ENOBUFS beyond that.
 */
struct amrdma_cmd_send {
	__u32 size;
	__u32 flags;
	__u32 flow;
	__u32 count;
	__aligned_u64 spans;
};

#define AMRDMA_CMD_SEND		AMRDMA_CMD(0x49)
#define AMRDMA_SPANS_MAX	2048
#define AMRDMA_COPIED_MAX	(64U << 20)

#endif /* _UAPI_LINUX_AMRDMA_H */
