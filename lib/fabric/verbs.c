// SPDX-License-Identifier: MIT
/* libfabric's many ways to send and to receive. Each becomes fab_send() or fab_receive(). */
#include "fabric/fabric.h"

#define MESSAGE(...)	((struct fi_msg_tagged) { __VA_ARGS__ })

static const struct iovec nothing;

static uint64_t rx_flags(struct fid_ep *fid)
{
	return endpoint_of(fid)->rx.flags;
}

static ssize_t put(struct fid_ep *fid, const struct iovec *iov, size_t count, uint64_t flags,
		   struct fi_msg_tagged msg)
{
	msg.msg_iov = count ? iov : &nothing;
	return count > 1 ? -FI_EINVAL : fab_send(endpoint_of(fid), &msg, flags);
}

static ssize_t inject(struct fid_ep *fid, const struct iovec *iov, uint64_t flags,
		      struct fi_msg_tagged msg)
{
	msg.msg_iov = iov;
	return fab_send(endpoint_of(fid), &msg, flags | FI_INJECT | SILENT);
}

/* Only untagged messages can share a buffer. */
static ssize_t get(struct fid_ep *fid, const struct iovec *iov, size_t count, uint64_t flags,
		   struct fi_msg_tagged msg)
{
	msg.msg_iov = count ? iov : &nothing;
	flags &= flags & FI_TAGGED ? ~FI_MULTI_RECV : ~(FI_PEEK | FI_CLAIM | FI_DISCARD);
	return count > 1 ? -FI_EINVAL : fab_receive(endpoint_of(fid), &msg, flags);
}

static ssize_t message_recv(struct fid_ep *fid, void *data, size_t size, void *desc, fi_addr_t addr,
			    void *context)
{
	return get(fid, ONE(data, size), 1, rx_flags(fid) | FI_MSG,
		   MESSAGE(.addr = addr, .context = context));
}

static ssize_t message_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			     fi_addr_t addr, void *context)
{
	return get(fid, iov, count, rx_flags(fid) | FI_MSG,
		   MESSAGE(.addr = addr, .context = context));
}

static ssize_t message_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return get(fid, msg->msg_iov, msg->iov_count, flags | FI_MSG,
		   MESSAGE(.addr = msg->addr, .context = msg->context));
}

static ssize_t message_send(struct fid_ep *fid, const void *data, size_t size, void *desc,
			    fi_addr_t addr, void *context)
{
	return put(fid, ONE(data, size), 1, tx_flags(fid) | FI_MSG,
		   MESSAGE(.addr = addr, .context = context));
}

static ssize_t message_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			     fi_addr_t addr, void *context)
{
	return put(fid, iov, count, tx_flags(fid) | FI_MSG,
		   MESSAGE(.addr = addr, .context = context));
}

static ssize_t message_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return put(fid, msg->msg_iov, msg->iov_count, flags | FI_MSG,
		   MESSAGE(.addr = msg->addr, .context = msg->context, .data = msg->data));
}

static ssize_t message_inject(struct fid_ep *fid, const void *data, size_t size, fi_addr_t addr)
{
	return inject(fid, ONE(data, size), FI_MSG, MESSAGE(.addr = addr));
}

static ssize_t message_senddata(struct fid_ep *fid, const void *data, size_t size, void *desc,
				uint64_t word, fi_addr_t addr, void *context)
{
	return put(fid, ONE(data, size), 1, tx_flags(fid) | FI_MSG | FI_REMOTE_CQ_DATA,
		   MESSAGE(.addr = addr, .context = context, .data = word));
}

static ssize_t message_injectdata(struct fid_ep *fid, const void *data, size_t size, uint64_t word,
				  fi_addr_t addr)
{
	return inject(fid, ONE(data, size), FI_MSG | FI_REMOTE_CQ_DATA,
		      MESSAGE(.addr = addr, .data = word));
}

struct fi_ops_msg fab_message_ops = {
	sizeof(fab_message_ops), message_recv, message_recvv, message_recvmsg,
	message_send, message_sendv, message_sendmsg,
	message_inject, message_senddata, message_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *fid, void *data, size_t size, void *desc, fi_addr_t addr,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return get(fid, ONE(data, size), 1, rx_flags(fid) | FI_TAGGED,
		   MESSAGE(.addr = addr, .context = context, .tag = tag, .ignore = ignore));
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
{
	return get(fid, iov, count, rx_flags(fid) | FI_TAGGED,
		   MESSAGE(.addr = addr, .context = context, .tag = tag, .ignore = ignore));
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return get(fid, msg->msg_iov, msg->iov_count, flags | FI_TAGGED, *msg);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *data, size_t size, void *desc,
			   fi_addr_t addr, uint64_t tag, void *context)
{
	return put(fid, ONE(data, size), 1, tx_flags(fid) | FI_TAGGED,
		   MESSAGE(.addr = addr, .context = context, .tag = tag));
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, void *context)
{
	return put(fid, iov, count, tx_flags(fid) | FI_TAGGED,
		   MESSAGE(.addr = addr, .context = context, .tag = tag));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return put(fid, msg->msg_iov, msg->iov_count, flags | FI_TAGGED, *msg);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *data, size_t size, fi_addr_t addr,
			     uint64_t tag)
{
	return inject(fid, ONE(data, size), FI_TAGGED, MESSAGE(.addr = addr, .tag = tag));
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *data, size_t size, void *desc,
			       uint64_t word, fi_addr_t addr, uint64_t tag, void *context)
{
	return put(fid, ONE(data, size), 1, tx_flags(fid) | FI_TAGGED | FI_REMOTE_CQ_DATA,
		   MESSAGE(.addr = addr, .context = context, .data = word, .tag = tag));
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *data, size_t size, uint64_t word,
				 fi_addr_t addr, uint64_t tag)
{
	return inject(fid, ONE(data, size), FI_TAGGED | FI_REMOTE_CQ_DATA,
		      MESSAGE(.addr = addr, .data = word, .tag = tag));
}

struct fi_ops_tagged fab_tagged_ops = {
	sizeof(fab_tagged_ops), tagged_recv, tagged_recvv, tagged_recvmsg,
	tagged_send, tagged_sendv, tagged_sendmsg,
	tagged_inject, tagged_senddata, tagged_injectdata,
};
