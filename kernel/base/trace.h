/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM amrdma

#if !defined(AMRDMA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define AMRDMA_TRACE_H

#include <linux/tracepoint.h>

#include "base/wire.h"

/* Users know a lane by the word "link" and its number, as amrdma stat shows them. */

DECLARE_EVENT_CLASS(amrdma_frame,
		    TP_PROTO(u64 link, u32 seq, u32 size),
		    TP_ARGS(link, seq, size),
		    TP_STRUCT__entry(__field(u64, link) __field(u32, seq) __field(u32, size)),
		    TP_fast_assign(__entry->link = link;
				   __entry->seq = seq;
				   __entry->size = size;),
		    TP_printk("link=%llu seq=%u size=%u", __entry->link, __entry->seq,
			      __entry->size));

DEFINE_EVENT(amrdma_frame, amrdma_frame_send,
	     TP_PROTO(u64 link, u32 seq, u32 size), TP_ARGS(link, seq, size));
DEFINE_EVENT(amrdma_frame, amrdma_frame_receive,
	     TP_PROTO(u64 link, u32 seq, u32 size), TP_ARGS(link, seq, size));

/* A flow is named by its port and, in the lower half, its index. */

/* Each is one copy: from a slot to a frame, or from a frame to the receive ring. */
DECLARE_EVENT_CLASS(amrdma_batch,
		    TP_PROTO(u64 flow, u64 offset, u32 size),
		    TP_ARGS(flow, offset, size),
		    TP_STRUCT__entry(__field(u64, flow) __field(u64, offset) __field(u32, size)),
		    TP_fast_assign(__entry->flow = flow;
				   __entry->offset = offset;
				   __entry->size = size;),
		    TP_printk("flow=%u.%u offset=%llu size=%u",
			      (u32)(__entry->flow >> 32), (u32)__entry->flow,
			      __entry->offset, __entry->size));

DEFINE_EVENT(amrdma_batch, amrdma_batch_send,
	     TP_PROTO(u64 flow, u64 offset, u32 size), TP_ARGS(flow, offset, size));
DEFINE_EVENT(amrdma_batch, amrdma_batch_receive,
	     TP_PROTO(u64 flow, u64 offset, u32 size), TP_ARGS(flow, offset, size));

TRACE_EVENT(amrdma_ack,
	    TP_PROTO(u64 flow, u64 offset, u8 flags),
	    TP_ARGS(flow, offset, flags),
	    TP_STRUCT__entry(__field(u64, flow) __field(u64, offset) __field(bool, pause)
			     __field(bool, resume)),
	    TP_fast_assign(__entry->flow = flow;
			   __entry->offset = offset;
			   __entry->pause = flags & AMRDMA_ACK_PAUSE;
			   __entry->resume = flags & AMRDMA_ACK_RESUME;),
	    TP_printk("flow=%u.%u offset=%llu pause=%d resume=%d",
		      (u32)(__entry->flow >> 32), (u32)__entry->flow,
		      __entry->offset, __entry->pause, __entry->resume));

TRACE_EVENT(amrdma_piece,
	    TP_PROTO(u64 flow, u32 size, int error, u32 status),
	    TP_ARGS(flow, size, error, status),
	    TP_STRUCT__entry(__field(u64, flow) __field(u32, size) __field(int, error)
			     __field(u32, status)),
	    TP_fast_assign(__entry->flow = flow;
			   __entry->size = size;
			   __entry->error = error;
			   __entry->status = status;),
	    TP_printk("flow=%u.%u size=%u error=%d status=%u",
		      (u32)(__entry->flow >> 32), (u32)__entry->flow,
		      __entry->size, __entry->error, __entry->status));

DECLARE_EVENT_CLASS(amrdma_link,
		    TP_PROTO(u64 link, const struct amrdma_addr *addr),
		    TP_ARGS(link, addr),
		    TP_STRUCT__entry(__field(u64, link) __array(u8, ip, 16)),
		    TP_fast_assign(__entry->link = link;
				   memcpy(__entry->ip, addr->ip, sizeof(addr->ip));),
		    TP_printk("link=%llu node=%pI6c", __entry->link, __entry->ip));

DEFINE_EVENT(amrdma_link, amrdma_link_up,
	     TP_PROTO(u64 link, const struct amrdma_addr *addr), TP_ARGS(link, addr));
DEFINE_EVENT(amrdma_link, amrdma_link_break,
	     TP_PROTO(u64 link, const struct amrdma_addr *addr), TP_ARGS(link, addr));
DEFINE_EVENT(amrdma_link, amrdma_link_end,
	     TP_PROTO(u64 link, const struct amrdma_addr *addr), TP_ARGS(link, addr));

DECLARE_EVENT_CLASS(amrdma_flow,
		    TP_PROTO(u64 flow, const struct amrdma_addr *peer, int error),
		    TP_ARGS(flow, peer, error),
		    TP_STRUCT__entry(__field(u64, flow) __field(u16, peer_port)
				     __field(int, error) __array(u8, ip, 16)),
		    TP_fast_assign(__entry->flow = flow;
				   __entry->peer_port = peer->port;
				   __entry->error = error;
				   memcpy(__entry->ip, peer->ip, sizeof(peer->ip));),
		    TP_printk("flow=%u.%u peer=[%pI6c]:%u error=%d",
			      (u32)(__entry->flow >> 32), (u32)__entry->flow,
			      __entry->ip, __entry->peer_port, __entry->error));

DEFINE_EVENT(amrdma_flow, amrdma_flow_open,
	     TP_PROTO(u64 flow, const struct amrdma_addr *peer, int error),
	     TP_ARGS(flow, peer, error));
DEFINE_EVENT(amrdma_flow, amrdma_flow_end,
	     TP_PROTO(u64 flow, const struct amrdma_addr *peer, int error),
	     TP_ARGS(flow, peer, error));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH base
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
