/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM amrdma

#if !defined(AMRDMA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define AMRDMA_TRACE_H

#include <linux/tracepoint.h>

DECLARE_EVENT_CLASS(amrdma_frame,
		    TP_PROTO(u64 node, u32 seq, u32 size),
		    TP_ARGS(node, seq, size),
		    TP_STRUCT__entry(__field(u64, node) __field(u32, seq) __field(u32, size)),
		    TP_fast_assign(__entry->node = node;
				   __entry->seq = seq;
				   __entry->size = size;),
		    TP_printk("node=%016llx seq=%u size=%u", __entry->node, __entry->seq,
			      __entry->size));

DEFINE_EVENT(amrdma_frame, amrdma_frame_send,
	     TP_PROTO(u64 node, u32 seq, u32 size), TP_ARGS(node, seq, size));
DEFINE_EVENT(amrdma_frame, amrdma_frame_receive,
	     TP_PROTO(u64 node, u32 seq, u32 size), TP_ARGS(node, seq, size));

/* Each is one copy: from a slot to a frame, or from a frame to the receive ring. */
DECLARE_EVENT_CLASS(amrdma_batch,
		    TP_PROTO(u64 flow, u64 offset, u32 size),
		    TP_ARGS(flow, offset, size),
		    TP_STRUCT__entry(__field(u64, flow) __field(u64, offset) __field(u32, size)),
		    TP_fast_assign(__entry->flow = flow;
				   __entry->offset = offset;
				   __entry->size = size;),
		    TP_printk("flow=%llu offset=%llu size=%u", __entry->flow, __entry->offset,
			      __entry->size));

DEFINE_EVENT(amrdma_batch, amrdma_batch_send,
	     TP_PROTO(u64 flow, u64 offset, u32 size), TP_ARGS(flow, offset, size));
DEFINE_EVENT(amrdma_batch, amrdma_batch_receive,
	     TP_PROTO(u64 flow, u64 offset, u32 size), TP_ARGS(flow, offset, size));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
