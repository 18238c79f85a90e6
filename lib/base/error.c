// SPDX-License-Identifier: MIT
/*
 * What each error means here, and what to do about it. These are the general messages: cause.c
 * has what is known about one particular failure.
 */
#include "base/base.h"

static const char *const messages[] = {
	[0] = "success",
	[ENOENT] =
		"the amrdma module is not loaded; run 'modprobe amrdma' or 'insmod amrdma.ko' as root",
	[EACCES] =
		"no permission: to open /dev/amrdma, have root give it to a group of yours with chgrp; to use a region, register it with that right",
	[ESTALE] =
		"no such region: it was freed, or the locator is made up, or is for another process or key; get a new locator",
	[ERANGE] =
		"out of range: the offset and size reach beyond the locator, region or buffer, or a count is too large; check them",
	[EDQUOT] =
		"pinning this would pass RLIMIT_MEMLOCK, here or for a pull at the target; free some regions, or raise the memlock limit with 'ulimit -l'",
	[EFAULT] =
		"this memory is not mapped, not writable, or cannot be pinned; use ordinary memory, or amrdma_region_alloc()",
	[EFBIG] =
		"the target takes no pull so large; split it, or raise max_bulk_size there",
	[ENODATA] =
		"this call pulled no data, so it has no buffer",
	[EXDEV] =
		"this release of the module serves only the host's network namespace; upgrade it, or use host networking",
	[EPERM] =
		"ports below 1024 need CAP_NET_BIND_SERVICE; choose a higher port",
	[EADDRINUSE] =
		"another endpoint has this port; stop it or choose another port",
	[EDESTADDRREQ] =
		"cannot parse the address; write HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535",
	[EADDRNOTAVAIL] =
		"cannot resolve the host name; check its spelling, or give an IP address",
	[ENODEV] =
		"no RDMA device leads to this address; check 'rdma link', or add Soft-RoCE with 'rdma link add rxe0 type rxe netdev INTERFACE'",
	[EHOSTUNREACH] =
		"the node is unreachable over RDMA; check the address, and that the node is up and has an RDMA device there",
	[EHOSTDOWN] =
		"the node answers but has no amrdma; load the module there, with the same cm_port",
	[ECONNREFUSED] =
		"no endpoint is open on that port; start the server, or check the port number",
	[EKEYREJECTED] =
		"the endpoint refused the key; connect with the key that it was opened with",
	[ENOKEY] =
		"a key must be 1 to 32 bytes long; pass NULL for no key",
	[EUSERS] =
		"the target has no room for another peer; raise its max_peers or its memory limit, or have root raise user_flows",
	[ENFILE] =
		"this user's quota of endpoints or of ring memory is used up; close some, or have root raise user_endpoints or user_ring_mib",
	[EMLINK] =
		"this user's quota of flows is used up; disconnect some peers, or have root raise user_flows",
	[ETOOMANYREFS] =
		"this user's quota of regions, pinned memory or semaphore waiters is used up; free some, or have root raise user_regions, user_pinned_mib or user_watches",
	[EXFULL] =
		"this node or the other has no room for another link; have root raise max_links, user_links or max_half_open",
	[ENETUNREACH] =
		"site policy, on this node or the other, forbids this address or RDMA device; see the module's subnets and devices parameters",
	[EKEYREVOKED] =
		"the two nodes do not have the same cluster secret; have root set the module's secret parameter alike on both",
	[EMFILE] =
		"too many peers or open files; disconnect some, or raise max_peers or 'ulimit -n'",
	[ENOSYS] =
		"the peer has no handler for this ID, so the call did not run; register it there before polling",
	[EMSGSIZE] =
		"the payload is over the limit of 16 MiB, or a record over its channel's batch, or arguments over 256 bytes; split it, or send it as a bulk call's data",
	[EAGAIN] =
		"no room to send now; poll or wait, then try again",
	[ENOBUFS] =
		"a call that may not wait has reached queue_size, max_results or another limit; open the endpoint with AMRDMA_ELASTIC, or go on from the on_room callback",
	[EDEADLK] =
		"a handler or callback may not poll, wait, sync, close or wait to connect; do it after returning",
	[EBUSY] =
		"still in use: end the reservation, close the channel, or let the completion, quiesce or other references finish, first",
	[EEXIST] =
		"this ID already has a handler; register NULL for it first",
	[EPIPE] =
		"the peer has closed, and runs no more calls; connect again",
	[ECONNRESET] =
		"the peer's process ended without closing, so unconfirmed calls may or may not have run; connect again",
	[ECONNABORTED] =
		"the peer closed with calls or answers unsent, so unconfirmed calls may or may not have run; connect again",
	[ENOLINK] =
		"the link to the peer's node was lost, so unconfirmed calls may or may not have run; check the node, then connect again",
	[ENOTCONN] =
		"this peer was disconnected; connect again",
	[EPROTO] =
		"the other side speaks another protocol; use matching versions of the module and the library",
	[ETIMEDOUT] =
		"timed out; check that the peer is polling, or allow more time",
	[EBADF] =
		"this handle is closed, or was inherited through fork(); open a new endpoint",
	[EINVAL] =
		"an argument or option is out of range; check it, and each struct's size field, against amrdma.h",
	[EOPNOTSUPP] =
		"a flag is unknown or does not apply here; check it against amrdma.h",
	[EOVERFLOW] =
		"the answer is longer than the room given for it, and was not stored; give more room",
	[ECANCELED] =
		"the call was cancelled, or its peer disconnected; it may or may not have run",
	[ECOMM] =
		"the peer was lost before the call left, so it did not run; connect again",
	[EINPROGRESS] =
		"the completion has not reached zero yet",
	[EREMOTE] =
		"the completion has reached zero, and its error is -EINPROGRESS",
	[EINTR] =
		"a signal has ended the wait",
	[EALREADY] =
		"this has been done already: a call takes one answer, and an endpoint one service thread",
	[EBADE] =
		"the ranks disagree: each must start the same collectives in the same order, and join with the same sizes",
	[ENOTSOCK] =
		"this endpoint is not part of a job; get one from amrdma_job_endpoint()",
	[ENOMSG] =
		"the job's environment is incomplete; set all of AMRDMA_RANK, AMRDMA_SIZE, AMRDMA_ROOT and AMRDMA_KEY, with the rank below the size",
	[ELIBACC] =
		"a PMIx launcher started this, but PMIx failed or is not built in; install libpmix-dev and rebuild, or use the AMRDMA_* variables",
	[ENOTUNIQ] =
		"static functions of two files have one name, so their lambdas cannot be told apart; rename one",
	[EREMOTEIO] =
		"the lambda threw an exception on the peer; catch it there, and return an error",
	[EPROTONOSUPPORT] =
		"a process of this job has the library of release 0.1, which knows neither teams nor recovery; upgrade it",
	[ENOTRECOVERABLE] =
		"this process is not among a majority of the job's living processes, so it may not go on; check the network, and restart it",
	[E2BIG] =
		"an option is newer than this library or module; upgrade them",
};

const char *amr_error_message(int error)
{
	unsigned int number = error < 0 ? -(unsigned int)error : (unsigned int)error;

	if (number < sizeof(messages) / sizeof(messages[0]) && messages[number])
		return messages[number];
	return strerrordesc_np((int)number) ?: "unknown error";
}
