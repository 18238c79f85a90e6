/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR MIT) */
/* The ABI of /dev/amrdma. Documentation/uapi.rst shows the parts at work. */
#ifndef _UAPI_LINUX_AMRDMA_H
#define _UAPI_LINUX_AMRDMA_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* Only an incompatible interface would have another. SETUP reports additions in out_features. */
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
 * run ends and starts in the slot, both multiples of 8, and a tag. The header of
 * a slot's last run is the slot's commit word, and need not be in the slot.
 */
#define AMRDMA_RUN_HEADER	8U
#define AMRDMA_RUN(tag, start, end) \
	((__u64)(tag) << 32 | (__u64)(start) << 16 | (end))
#define AMRDMA_RUN_END(header)		((__u32)(header) & 0xffff)
#define AMRDMA_RUN_START(header)	((__u32)(header) >> 16)
#define AMRDMA_RUN_TAG(header)		((__u32)((header) >> 32))

/*
 * A run whose tag has neither of these bits holds operations, which the target's
 * kernel carries out. Each takes @size bytes, padded to a multiple of 8.
 */
#define AMRDMA_TAG_OPAQUE		0xc000U
#define AMRDMA_TAG(opcode, size)	((__u32)(opcode) << 16 | (size))
#define AMRDMA_TAG_OPCODE(tag)		((tag) >> 16)
#define AMRDMA_TAG_SIZE(tag)		((tag) & 0x3fff)
/* The target skips a run with this tag. */
#define AMRDMA_TAG_SKIP			0

/**
 * enum amrdma_opcode - what an operation does, and what follows its header
 * @AMRDMA_OP_PUT: the bytes to write
 * @AMRDMA_OP_GET: room, which the bytes that were read replace
 * @AMRDMA_OP_ADD: a 64-bit addend
 * @AMRDMA_OP_FETCH_ADD: the same, which the word's old value replaces
 * @AMRDMA_OP_SWAP: the new value, which the old one replaces
 * @AMRDMA_OP_COMPARE_SWAP: the same, and then the value expected
 * @AMRDMA_OP_SIGNAL: an addend; also signals the eventfds that watch the word
 * @AMRDMA_OP_PUT_SIGNAL: a &struct amrdma_signal_op, and then the bytes to write
 * @AMRDMA_OP_PUT_PART: a 64-bit extent, a &struct amrdma_signal_op, and then the bytes
 *	to write. The signal is raised with the part that reaches the extent's end
 * @AMRDMA_OP_GET_PART: a 64-bit extent, and then room, which the bytes that were read
 *	replace. The room is not sent. Such a run must be the only one in its slot
 * @AMRDMA_OP_FETCH_ADD_32: as %AMRDMA_OP_FETCH_ADD, on a 32-bit word. The operands still have
 *	64 bits, of which the low 32 count
 * @AMRDMA_OP_SWAP_32: likewise
 * @AMRDMA_OP_COMPARE_SWAP_32: likewise
 *
 * A part's extent runs from its offset to the end of the whole put or get. The target
 * checks all of it, so it refuses every part or none. Use parts only on a flow whose
 * AMRDMA_FLOW_PARTS_MAX() is not 0.
 */
enum amrdma_opcode {
	AMRDMA_OP_PUT = 1,
	AMRDMA_OP_GET,
	AMRDMA_OP_ADD,
	AMRDMA_OP_FETCH_ADD,
	AMRDMA_OP_SWAP,
	AMRDMA_OP_COMPARE_SWAP,
	AMRDMA_OP_SIGNAL,
	AMRDMA_OP_PUT_SIGNAL,
	AMRDMA_OP_PUT_PART,
	AMRDMA_OP_GET_PART,
	AMRDMA_OP_FETCH_ADD_32,
	AMRDMA_OP_SWAP_32,
	AMRDMA_OP_COMPARE_SWAP_32,
};

/**
 * enum amrdma_status - why a target refused an operation or a transfer
 * @AMRDMA_STATUS_OK: it did not
 * @AMRDMA_STATUS_STALE: its endpoint has no such region
 * @AMRDMA_STATUS_RANGE: the bytes are not all in the region
 * @AMRDMA_STATUS_DENIED: the region does not give that right
 * @AMRDMA_STATUS_INVALID: a word is not aligned, or the opcode or size is wrong
 * @AMRDMA_STATUS_CLOSED: it is ending the flow
 * @AMRDMA_STATUS_NO_MEMORY: its kernel is short of memory
 */
enum amrdma_status {
	AMRDMA_STATUS_OK,
	AMRDMA_STATUS_STALE,
	AMRDMA_STATUS_RANGE,
	AMRDMA_STATUS_DENIED,
	AMRDMA_STATUS_INVALID,
	AMRDMA_STATUS_CLOSED,
	AMRDMA_STATUS_NO_MEMORY,
};

/**
 * struct amrdma_operation - starts each operation
 * @region: the handle of one of the target's regions; set to 0 on failure
 * @offset: where in the region; set to an &enum amrdma_status on failure
 *
 * Results and failures are written over the operation, in the sender's slot,
 * before the slot comes back.
 */
struct amrdma_operation {
	__le64 region;
	__le64 offset;
};

/**
 * struct amrdma_signal_op - the word to raise once a put has been done
 * @region: the handle of its region, or in a transfer or a part, 0 for none
 * @offset: where it is in the region
 * @count: what to add
 */
struct amrdma_signal_op {
	__le64 region;
	__le64 offset;
	__le64 count;
};

/**
 * struct amrdma_control - the indices and flags at the start of the mapping
 * @send_tail: descriptors published; the process stores it with release order
 * @results_awaited: the process's own count, if it likes, for %AMRDMA_CMD_STAT_ENDPOINT
 * @__pad0: keeps each group on its own cache line
 * @calls_sent: as @results_awaited
 * @calls_run: likewise
 * @recv_head: bytes of the receive ring consumed; the process writes it
 * @event_head: events consumed; the process writes it
 * @recv_paused: while the process sets this, poll() ignores the receive ring
 * @shared_max: how many shared rings the process takes; at first 0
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
	__u32 results_awaited;
	__u32 __pad0[26];
	__aligned_u64 calls_sent;
	__aligned_u64 calls_run;
	__u32 recv_head;
	__u32 event_head;
	__u32 recv_paused;
	__u32 shared_max;
	__u32 __pad1[28];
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
 * @AMRDMA_EVENT_CONNECTED: the target has accepted %AMRDMA_CMD_CONNECT. The value
 *	describes the flow: see AMRDMA_FLOW_PARTS_MAX()
 * @AMRDMA_EVENT_ARRIVED: another endpoint has connected to this one; the value likewise
 * @AMRDMA_EVENT_ENDED: the flow is over, and its slots have come back. Entries
 *	already in the receive ring are its last. The error is 0 after
 *	%AMRDMA_CMD_DISCONNECT, and %EPIPE if the peer closed in order, having sent
 *	all that this side would take; the value is then the peer's note. After
 *	a disconnect, the error is %ETIMEDOUT instead if a span outstayed linger_ms,
 *	and that of the peer's end if the peer refused a span
 * @AMRDMA_EVENT_WOKEN: from %AMRDMA_CMD_WAKE
 * @AMRDMA_EVENT_TRANSFER: a transfer has ended, and its memory is no longer used.
 *	This may come after its flow's end. If the error is %EREMOTE, the value
 *	is the target's &enum amrdma_status
 */
enum amrdma_event_type {
	AMRDMA_EVENT_SLOT = 1,
	AMRDMA_EVENT_CONNECTED,
	AMRDMA_EVENT_ARRIVED,
	AMRDMA_EVENT_ENDED,
	AMRDMA_EVENT_WOKEN,
	AMRDMA_EVENT_TRANSFER,
};

/* The largest put or get that is faster in parts than as a transfer. 0 if parts are unknown. */
#define AMRDMA_FLOW_PARTS_MAX(value)	((__u32)(value))
/* The flow stays on this node, and may get a shared ring. */
#define AMRDMA_FLOW_LOCAL		(1ULL << 32)

/* No byte of this slot left the node, or of this transfer moved. */
#define AMRDMA_EVENT_UNSENT	(1U << 0)

/**
 * struct amrdma_event - an entry of the event ring
 * @type: an &enum amrdma_event_type; skip those that you do not know
 * @flags: %AMRDMA_EVENT_UNSENT
 * @error: a positive errno, or 0
 * @index: the index of the slot or of the flow, or the ID of the transfer
 * @value: depends on @type
 */
struct amrdma_event {
	__u8 type;
	__u8 flags;
	__u16 error;
	__u32 index;
	__aligned_u64 value;
};

/*
 * A same-node flow may get a ring that its two processes share, for runs that need no help from
 * the kernel. The sender makes it with mmap() of this size at AMRDMA_SHARED_SEND(). That fails
 * with ENOSPC if either endpoint has as many as it may. The receiver then maps it at
 * AMRDMA_SHARED_RECV(). Each offset takes that endpoint's own index of the flow.
 */
#define AMRDMA_SHARED_SEND(flow)	((2 * (__u64)(flow) + 1) << 18)
#define AMRDMA_SHARED_RECV(flow)	((2 * (__u64)(flow) + 2) << 18)
#define AMRDMA_SHARED_SLOTS		8
/* Where a slot starts, with its commit word. The rest of it is the processes' own. */
#define AMRDMA_SHARED_SLOT(count)	(4096 + (count) % AMRDMA_SHARED_SLOTS * 16384)
#define AMRDMA_SHARED_SIZE		(4096 + AMRDMA_SHARED_SLOTS * 16384)

/**
 * enum amrdma_shared_state - how far the receiver is with a shared ring
 * @AMRDMA_SHARED_OFFERED: it has yet to map it
 * @AMRDMA_SHARED_TAKEN: it has mapped it
 * @AMRDMA_SHARED_CLOSED: it has unmapped it, or says itself that it reads no more
 */
enum amrdma_shared_state {
	AMRDMA_SHARED_OFFERED,
	AMRDMA_SHARED_TAKEN,
	AMRDMA_SHARED_CLOSED,
};

/**
 * struct amrdma_shared_control - the start of a shared ring
 * @notices: raised atomically when the receiver should read. The sender does that to flush,
 *	and the kernel at the sender's deadline or %AMRDMA_DOORBELL_OPEN_SLOTS
 * @open_slot: the count of the slot whose commit word the kernel should watch
 * @noticed: that slot's commit word when the sender last gave notice, in host order
 * @__pad0: keeps each group on its own cache line
 * @seen: the receiver's copy of @notices. Its file is readable while the two differ
 * @__pad1: padding
 * @need_doorbell: the receiver may be asleep. The sender reads this after each notice,
 *	and if it is set, rings its own doorbell
 * @state: an &enum amrdma_shared_state
 * @__pad2: padding
 *
 * After a commit, the sender reads its need_wakeup, as for any slot.
 */
struct amrdma_shared_control {
	__u32 notices;
	__u32 open_slot;
	__aligned_u64 noticed;
	__u32 __pad0[28];
	__u32 seen;
	__u32 __pad1[31];
	__u32 need_doorbell;
	__u32 state;
	__u32 __pad2[30];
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
 * command fails with E2BIG. A command with out_ members lowers the size to
 * that which it filled in. Unknown flags give EOPNOTSUPP.
 */
#define AMRDMA_CMD(nr)		_IO(0xBD, nr)

/* Takes 0 and returns AMRDMA_ABI_VERSION. */
#define AMRDMA_CMD_VERSION	AMRDMA_CMD(0x40)

/**
 * struct amrdma_cmd_setup - give the endpoint its port, key and rings
 * @size: sizeof(struct amrdma_cmd_setup)
 * @flags: must be 0
 * @port: the port, or 0 for any free one
 * @pool_size: bytes of slots, a power of two from %AMRDMA_POOL_MIN to %AMRDMA_POOL_MAX
 * @recv_size: bytes of receive ring, a power of two from %AMRDMA_RECV_MIN to %AMRDMA_RECV_MAX
 * @max_flows: flows at one time, both opened and accepted, from 1 to %AMRDMA_FLOWS_MAX
 * @deadline_us: how long a commit may wait to be sent, from %AMRDMA_DEADLINE_MIN_US
 *	to %AMRDMA_DEADLINE_MAX_US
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
 * @out_features: a bit for each addition that the module has, such as %AMRDMA_HAS_VERIFY.
 *	Set it to 0 first, since a module from before this member leaves it alone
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
	__aligned_u64 out_features;
};

#define AMRDMA_CMD_SETUP	AMRDMA_CMD(0x41)
#define AMRDMA_HAS_VERIFY	(1ULL << 0)
/* A connect's source, a query's cause, and %AMRDMA_CMD_STAT_FAILURE. */
#define AMRDMA_HAS_PATHS	(1ULL << 1)
/* The kernel has no IORING_OP_URING_CMD, so commands must come by ioctl(). */
#define AMRDMA_HAS_ONLY_IOCTL	(1ULL << 2)

/**
 * struct amrdma_cmd_connect - start to open a flow
 * @size: sizeof(struct amrdma_cmd_connect)
 * @flags: must be 0
 * @addr: the target
 * @key: the target's key
 * @source: an address of the interface to start from, with a port of 0; or all zeros.
 *	One that this node does not have gives EADDRNOTAVAIL
 *
 * Returns the flow's index, which takes slots at once. Events tell the outcome.
 */
struct amrdma_cmd_connect {
	__u32 size;
	__u32 flags;
	struct amrdma_addr addr;
	__u8 key[AMRDMA_KEY_SIZE];
	struct amrdma_addr source;
};

#define AMRDMA_CMD_CONNECT	AMRDMA_CMD(0x42)

/*
 * Takes flags. Consumes the send ring, sends the sealed slots and resumes
 * paused flows. With OPEN_SLOTS, also sends what is committed in open slots.
 * With SPIN, it then polls the link last used, for up to that many microseconds:
 * until poll() would find the file readable. Other tasks may run meanwhile.
 */
#define AMRDMA_CMD_DOORBELL	AMRDMA_CMD(0x43)
#define AMRDMA_DOORBELL_OPEN_SLOTS	(1U << 0)
#define AMRDMA_DOORBELL_SPIN(us)	((__u32)(us) << 16)
#define AMRDMA_SPIN_MAX_US		10000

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
 * enum amrdma_cause_kind - what made a dial or a link fail
 * @AMRDMA_CAUSE_NONE: nothing is known
 * @AMRDMA_CAUSE_ADDRESS: no route, RDMA device or neighbour was found. See the error
 * @AMRDMA_CAUSE_POLICY: this node's policy forbids the address or the device
 * @AMRDMA_CAUSE_RESOURCE: making a queue pair or a listener failed with the error
 * @AMRDMA_CAUSE_CM: the code is an event of rdma_cm, and the detail is its status
 * @AMRDMA_CAUSE_REFUSED: the code is the handshake's status. The error is the acceptor's, or 0
 * @AMRDMA_CAUSE_COMPLETION: the code is a completion's status, and the detail its vendor code
 * @AMRDMA_CAUSE_EVENT: the code is an asynchronous event of the device
 * @AMRDMA_CAUSE_POST: posting a work request, or polling, failed with the error
 * @AMRDMA_CAUSE_SILENT: the other node did not answer in time
 * @AMRDMA_CAUSE_DROPPED: the other node found the connection broken
 * @AMRDMA_CAUSE_PROTOCOL: the other node broke the protocol
 * @AMRDMA_CAUSE_MOVED: the address no longer leads to the link's other end
 */
enum amrdma_cause_kind {
	AMRDMA_CAUSE_NONE,
	AMRDMA_CAUSE_ADDRESS,
	AMRDMA_CAUSE_POLICY,
	AMRDMA_CAUSE_RESOURCE,
	AMRDMA_CAUSE_CM,
	AMRDMA_CAUSE_REFUSED,
	AMRDMA_CAUSE_COMPLETION,
	AMRDMA_CAUSE_EVENT,
	AMRDMA_CAUSE_POST,
	AMRDMA_CAUSE_SILENT,
	AMRDMA_CAUSE_DROPPED,
	AMRDMA_CAUSE_PROTOCOL,
	AMRDMA_CAUSE_MOVED,
};

/**
 * struct amrdma_cause - why a dial or a link failed
 * @kind: an &enum amrdma_cause_kind. For one that you do not know, show the text
 * @code: depends on @kind
 * @error: a positive errno, or 0
 * @detail: depends on @kind
 */
struct amrdma_cause {
	__u8 kind;
	__u8 code;
	__u16 error;
	__s32 detail;
};

#define AMRDMA_CAUSE_TEXT_SIZE	128

/**
 * struct amrdma_cmd_query - ask about a flow
 * @size: sizeof(struct amrdma_cmd_query)
 * @flow: the flow's index
 * @out_addr: the endpoint at its other end
 * @out_ended: 1 if it has ended
 * @out_error: then, the error of its %AMRDMA_EVENT_ENDED
 * @out_cause: why, if its dial or its link failed
 * @out_text: that cause in words, and then a 0
 */
struct amrdma_cmd_query {
	__u32 size;
	__u32 flow;
	struct amrdma_addr out_addr;
	__u32 out_ended;
	__u32 out_error;
	struct amrdma_cause out_cause;
	char out_text[AMRDMA_CAUSE_TEXT_SIZE];
};

#define AMRDMA_CMD_QUERY	AMRDMA_CMD(0x46)

/*
 * Takes 0. Frees the port and disconnects every flow, with a note of 0. It deregisters the
 * file's regions, and waits for them as %AMRDMA_CMD_DEREGISTER does.
 */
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

/* What peers may do to a region. Signals are atomics. */
#define AMRDMA_REGION_READ	(1U << 0)
#define AMRDMA_REGION_WRITE	(1U << 1)
#define AMRDMA_REGION_ATOMIC	(1U << 2)
/* The memory need not be writable, and this process's transfers only read it. */
#define AMRDMA_REGION_CONSTANT	(1U << 3)
/* Every offset in the region, in commands and from peers alike, is an address of this process. */
#define AMRDMA_REGION_BY_ADDRESS	(1U << 4)
#define AMRDMA_REGION_MAX	(1ULL << 39)

/**
 * struct amrdma_cmd_register - pin memory, and make it a region
 * @size: sizeof(struct amrdma_cmd_register)
 * @flags: %AMRDMA_REGION_READ and the rest
 * @addr: where it starts
 * @length: from 1 to %AMRDMA_REGION_MAX
 * @key: peers reach it through those of this process's endpoints that have this
 *	key; with all zeros, through any of them
 * @out_region: its handle, which is random and never 0
 *
 * This needs no %AMRDMA_CMD_SETUP. The region lasts until it is deregistered or
 * this file's endpoint ends. Its pages count against RLIMIT_MEMLOCK: EDQUOT.
 */
struct amrdma_cmd_register {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 length;
	__u8 key[AMRDMA_KEY_SIZE];
	__aligned_u64 out_region;
};

#define AMRDMA_CMD_REGISTER	AMRDMA_CMD(0x4a)

/**
 * struct amrdma_cmd_deregister - end a region that this file registered
 * @size: sizeof(struct amrdma_cmd_deregister)
 * @flags: must be 0
 * @region: its handle
 *
 * Waits for the pieces of transfers that are under way, or for their link to
 * time out. The memory is not touched after that.
 */
struct amrdma_cmd_deregister {
	__u32 size;
	__u32 flags;
	__aligned_u64 region;
};

#define AMRDMA_CMD_DEREGISTER	AMRDMA_CMD(0x4b)

/**
 * struct amrdma_cmd_watch - have an eventfd signalled after a peer signals a word
 * @size: sizeof(struct amrdma_cmd_watch)
 * @fd: the eventfd, or -1 to remove all of the word's
 * @region: the handle of one of this process's regions
 * @offset: where the word is
 *
 * A word takes up to %AMRDMA_WATCHES_MAX eventfds, and gets ENOSPC beyond that.
 * Beyond the user's quota comes ETOOMANYREFS.
 */
struct amrdma_cmd_watch {
	__u32 size;
	__s32 fd;
	__aligned_u64 region;
	__aligned_u64 offset;
};

#define AMRDMA_CMD_WATCH	AMRDMA_CMD(0x4c)
#define AMRDMA_WATCHES_MAX	32

/**
 * struct amrdma_cmd_resolve - find the memory that a put through this endpoint would write
 * @size: sizeof(struct amrdma_cmd_resolve)
 * @flags: must be 0
 * @region: the handle that a peer gave
 * @offset: its offset
 * @length: its length
 * @out_addr: the address in this process
 *
 * Returns the &enum amrdma_status that such a put would get.
 */
struct amrdma_cmd_resolve {
	__u32 size;
	__u32 flags;
	__aligned_u64 region;
	__aligned_u64 offset;
	__aligned_u64 length;
	__aligned_u64 out_addr;
};

#define AMRDMA_CMD_RESOLVE	AMRDMA_CMD(0x4d)

/**
 * struct amrdma_cmd_verify - ask whether part of a region is still mapped where it was registered
 * @size: sizeof(struct amrdma_cmd_verify)
 * @flags: %AMRDMA_REGION_CONSTANT if the mapping need not be writable
 * @region: a region of this process
 * @offset: where the part starts in it
 * @length: the part's length
 *
 * A region keeps its pages after the process has unmapped them. Returns 1 if the
 * addresses still lead to those pages, and else 0. This needs no %AMRDMA_CMD_SETUP.
 */
struct amrdma_cmd_verify {
	__u32 size;
	__u32 flags;
	__aligned_u64 region;
	__aligned_u64 offset;
	__aligned_u64 length;
};

#define AMRDMA_CMD_VERIFY	AMRDMA_CMD(0x53)

/**
 * enum amrdma_transfer_op - which way a transfer goes
 * @AMRDMA_TRANSFER_PUT: to the peer's region. The span follows, if that succeeds
 * @AMRDMA_TRANSFER_GET: from the peer's region
 * @AMRDMA_TRANSFER_OFFER: sends the span, and then lets the peer fetch the local
 *	memory under the number in remote_region. Ends when that fetch does
 * @AMRDMA_TRANSFER_FETCH: from the peer's offer with the number in remote_region.
 *	With a length of 0, declines it. Always unordered
 */
enum amrdma_transfer_op {
	AMRDMA_TRANSFER_PUT = 1,
	AMRDMA_TRANSFER_GET,
	AMRDMA_TRANSFER_OFFER,
	AMRDMA_TRANSFER_FETCH,
};

/* The transfer has no place in the flow: it waits for nothing, and nothing for it. */
#define AMRDMA_TRANSFER_UNORDERED	(1U << 0)
#define AMRDMA_TRANSFERS_MAX		1024

/**
 * struct amrdma_cmd_transfer - move data between two regions by RDMA
 * @size: sizeof(struct amrdma_cmd_transfer)
 * @flags: %AMRDMA_TRANSFER_UNORDERED
 * @flow: the flow's index
 * @op: an &enum amrdma_transfer_op
 * @id: comes back in %AMRDMA_EVENT_TRANSFER
 * @__reserved: must be 0
 * @local_region: the handle of one of this process's regions; it needs no rights
 * @local_offset: where in it
 * @remote_region: the handle of one of the peer's
 * @remote_offset: where in it
 * @length: how many bytes
 * @signal: for a put, a word of the peer's to raise after it
 * @span: for a put or an offer, runs to send; or all zeros
 *
 * Consumes the send ring and, but for a fetch, seals the flow's open slot. An
 * ordered transfer starts once all before it is accepted, and holds back all
 * after it. An endpoint may have %AMRDMA_TRANSFERS_MAX; then comes ENOBUFS. So
 * it does while a flow has as many cancelled offers that the peer has yet to release.
 *
 * A transfer counts until event_head has passed its event. Giving a later transfer its
 * @id, other than the very next, also says that the event has been read.
 */
struct amrdma_cmd_transfer {
	__u32 size;
	__u32 flags;
	__u32 flow;
	__u32 op;
	__u32 id;
	__u32 __reserved;
	__aligned_u64 local_region;
	__aligned_u64 local_offset;
	__aligned_u64 remote_region;
	__aligned_u64 remote_offset;
	__aligned_u64 length;
	struct amrdma_signal_op signal;
	struct amrdma_span span;
};

#define AMRDMA_CMD_TRANSFER	AMRDMA_CMD(0x4e)

/**
 * struct amrdma_cmd_cancel - end a transfer with ECANCELED, once its pieces have
 * @size: sizeof(struct amrdma_cmd_cancel)
 * @flags: must be 0
 * @flow: the flow's index
 * @id: the transfer's ID. One that has already ended is no error
 */
struct amrdma_cmd_cancel {
	__u32 size;
	__u32 flags;
	__u32 flow;
	__u32 id;
};

#define AMRDMA_CMD_CANCEL	AMRDMA_CMD(0x4f)

/*
 * Each STAT command describes the first object whose number is at least the one
 * given, and stores that number; past the last it fails with ENOENT. None needs
 * AMRDMA_CMD_SETUP. Other users' endpoints and flows need CAP_NET_ADMIN.
 */

/**
 * enum amrdma_stat_state - what a link or a flow is doing
 * @AMRDMA_STAT_CONNECTING: it is opening or, for a link, healing
 * @AMRDMA_STAT_RUNNING: it can send
 * @AMRDMA_STAT_PAUSED: the flow's target has no room
 * @AMRDMA_STAT_CLOSING: it sends what is left, and then ends
 * @AMRDMA_STAT_ENDED: it is over
 */
enum amrdma_stat_state {
	AMRDMA_STAT_CONNECTING = 1,
	AMRDMA_STAT_RUNNING,
	AMRDMA_STAT_PAUSED,
	AMRDMA_STAT_CLOSING,
	AMRDMA_STAT_ENDED,
};

/**
 * struct amrdma_cmd_stat_link - describe a link to a node
 * @size: sizeof(struct amrdma_cmd_stat_link)
 * @flags: must be 0
 * @link: its number, which is never 0 and never reused
 * @out_addr: the other node, on the link's present path; the port means nothing
 * @out_device: the name of that path's RDMA device
 * @out_state: an &enum amrdma_stat_state
 * @out_lane: which of the links to that node it is
 * @out_flows: the flows on it
 * @out_frames_sent: those sent again included
 * @out_frames_received: frames
 * @out_bytes_sent: in frames, so transfers do not count
 * @out_bytes_received: likewise
 * @out_credit_stalls: how often it ran out of credits with more to send
 * @out_reconnects: how often it has healed
 */
struct amrdma_cmd_stat_link {
	__u32 size;
	__u32 flags;
	__aligned_u64 link;
	struct amrdma_addr out_addr;
	char out_device[64];
	__u32 out_state;
	__u32 out_lane;
	__aligned_u64 out_flows;
	__aligned_u64 out_frames_sent;
	__aligned_u64 out_frames_received;
	__aligned_u64 out_bytes_sent;
	__aligned_u64 out_bytes_received;
	__aligned_u64 out_credit_stalls;
	__aligned_u64 out_reconnects;
};

#define AMRDMA_CMD_STAT_LINK	AMRDMA_CMD(0x50)

/**
 * struct amrdma_cmd_stat_endpoint - describe an endpoint
 * @size: sizeof(struct amrdma_cmd_stat_endpoint)
 * @flags: must be 0
 * @port: its port, which is its number
 * @out_pid: its process, or 0 if that is outside the caller's PID namespace
 * @out_uid: its user
 * @out_bad_submissions: from &struct amrdma_control
 * @out_command: the process's name at %AMRDMA_CMD_SETUP: any bytes, and then a 0
 * @out_calls_sent: from &struct amrdma_control, so only the process's word
 * @out_calls_run: likewise
 * @out_batches_sent: those sent again included
 * @out_batches_received: batches
 * @out_bytes_sent: in those batches
 * @out_bytes_received: likewise
 * @out_bytes_moved: by the transfers that it began
 * @out_pauses: how often a target paused one of its flows
 * @out_errors: flows that have failed
 * @out_results_awaited: from &struct amrdma_control
 */
struct amrdma_cmd_stat_endpoint {
	__u32 size;
	__u32 flags;
	__u32 port;
	__u32 out_pid;
	__u32 out_uid;
	__u32 out_bad_submissions;
	char out_command[16];
	__aligned_u64 out_calls_sent;
	__aligned_u64 out_calls_run;
	__aligned_u64 out_batches_sent;
	__aligned_u64 out_batches_received;
	__aligned_u64 out_bytes_sent;
	__aligned_u64 out_bytes_received;
	__aligned_u64 out_bytes_moved;
	__aligned_u64 out_pauses;
	__aligned_u64 out_errors;
	__aligned_u64 out_results_awaited;
};

#define AMRDMA_CMD_STAT_ENDPOINT	AMRDMA_CMD(0x51)

/**
 * struct amrdma_cmd_stat_flow - describe a flow of any endpoint
 * @size: sizeof(struct amrdma_cmd_stat_flow)
 * @flags: must be 0
 * @port: exactly the endpoint's port
 * @flow: the flow's index, which is its number
 * @out_addr: the endpoint at its other end
 * @out_state: an &enum amrdma_stat_state
 * @out_error: once it has ended, the error of its %AMRDMA_EVENT_ENDED
 * @out_link: its link's number; 0 while it has none, or stays on this node
 * @out_bytes_sent: those that the target has accepted
 * @out_bytes_queued: those that it has yet to accept
 * @out_bytes_received: those accepted here
 */
struct amrdma_cmd_stat_flow {
	__u32 size;
	__u32 flags;
	__u32 port;
	__u32 flow;
	struct amrdma_addr out_addr;
	__u32 out_state;
	__u32 out_error;
	__aligned_u64 out_link;
	__aligned_u64 out_bytes_sent;
	__aligned_u64 out_bytes_queued;
	__aligned_u64 out_bytes_received;
};

#define AMRDMA_CMD_STAT_FLOW	AMRDMA_CMD(0x52)

/**
 * enum amrdma_failure_type - what has failed
 * @AMRDMA_FAILED_DIAL: a dial of this node's, for a new link or to heal one
 * @AMRDMA_FAILED_ACCEPT: another node's dial, here
 * @AMRDMA_FAILED_CONNECTION: a link's connection, which may since have healed
 * @AMRDMA_FAILED_LINK: a link, with its flows
 * @AMRDMA_FAILED_LISTEN: listening, so that no other node can dial this one
 */
enum amrdma_failure_type {
	AMRDMA_FAILED_DIAL = 1,
	AMRDMA_FAILED_ACCEPT,
	AMRDMA_FAILED_CONNECTION,
	AMRDMA_FAILED_LINK,
	AMRDMA_FAILED_LISTEN,
};

/**
 * struct amrdma_cmd_stat_failure - describe one of the node's latest failures
 * @size: sizeof(struct amrdma_cmd_stat_failure)
 * @flags: must be 0
 * @failure: its number. One that happens again gets a new number
 * @out_addr: the other node; the port means nothing
 * @out_device: the RDMA device's name, if one was found
 * @out_type: an &enum amrdma_failure_type
 * @out_count: how often it has happened
 * @out_age_ms: the time since it last did
 * @out_link: the link's number, or 0
 * @out_cause: why
 * @out_text: that cause in words, and then a 0
 */
struct amrdma_cmd_stat_failure {
	__u32 size;
	__u32 flags;
	__aligned_u64 failure;
	struct amrdma_addr out_addr;
	char out_device[64];
	__u32 out_type;
	__u32 out_count;
	__aligned_u64 out_age_ms;
	__aligned_u64 out_link;
	struct amrdma_cause out_cause;
	char out_text[AMRDMA_CAUSE_TEXT_SIZE];
};

#define AMRDMA_CMD_STAT_FAILURE	AMRDMA_CMD(0x54)

#endif /* _UAPI_LINUX_AMRDMA_H */
