// SPDX-License-Identifier: MIT
/* Atomics: those that the target's kernel has, each on one integer of 32 or 64 bits. */
#include <errno.h>

#include "fabric/fabric.h"

#define ELEMENTS(data, count)	(&(struct fi_ioc) { (void *)(data), count })

/* An operation in any of libfabric's forms. A list that it lacks is NULL. */
struct atomic {
	const struct fi_ioc *operand, *compare, *result;
	size_t lists;		/* the greatest of their lengths */
	fi_addr_t to;
	uint64_t addr, key;
	enum fi_datatype type;
	enum fi_op op;
	void *context;
};

static size_t type_size(enum fi_datatype type)
{
	if (type == FI_INT32 || type == FI_UINT32)
		return sizeof(uint32_t);
	return type == FI_INT64 || type == FI_UINT64 ? sizeof(uint64_t) : 0;
}

/* @form is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. */
static int atomic_check(enum fi_datatype type, enum fi_op op, uint64_t form, size_t *count)
{
	bool known = op == FI_SUM || op == FI_ATOMIC_WRITE ||
		     (op == FI_ATOMIC_READ && form == FI_FETCH_ATOMIC);

	if (!type_size(type) || !(form == FI_COMPARE_ATOMIC ? op == FI_CSWAP : known))
		return -FI_EOPNOTSUPP;
	if (count)
		*count = 1;
	return 0;
}

int fab_atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		     struct fi_atomic_attr *attr, uint64_t flags)
{
	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags & ~(FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC) ||
	    flags == (FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC))
		return -FI_EBADFLAGS;
	attr->size = type_size(type);
	return atomic_check(type, op, flags, &attr->count);
}

static uint64_t element_read(const struct fi_ioc *element, size_t size)
{
	uint32_t narrow;
	uint64_t wide;

	memcpy(size == sizeof(narrow) ? (void *)&narrow : &wide, element->addr, size);
	return size == sizeof(narrow) ? narrow : wide;
}

/* The old value has come to op->number. */
static void atomic_ended(struct amrdma_peer *peer, int error, void *arg)
{
	struct op *op = arg;
	uint32_t narrow = op->number;

	if (!error && op->data)
		memcpy(op->data, op->size == sizeof(narrow) ? (void *)&narrow : &op->number,
		       op->size);
	fab_complete(op, error);
}

static int atomic_issue(struct op *op, const struct atomic *atomic)
{
	const struct amrdma_memory_options options = AMRDMA_OPTIONS(amrdma_memory_options,
		.flags = fab_transmit_flags(op->ep) | (op->size == 4 ? AMRDMA_32_BIT : 0),
		.on_done = atomic_ended, .arg = op);
	uint64_t value = atomic->op == FI_ATOMIC_READ ? 0 : element_read(atomic->operand, op->size);
	const struct amrdma_locator at = { atomic->key, atomic->addr, op->size };
	struct amrdma_peer *peer = op->contact->peer;

	if (atomic->compare)
		return amrdma_compare_swap(peer, &at, 0, element_read(atomic->compare, op->size),
					   value, &op->number, &options);
	if (atomic->op == FI_ATOMIC_WRITE)
		return amrdma_swap(peer, &at, 0, value, &op->number, &options);
	if (atomic->result)
		return amrdma_fetch_add(peer, &at, 0, value, &op->number, &options);
	return amrdma_add(peer, &at, 0, value, &options);
}

static int atomic_start(struct contact *contact, const struct atomic *atomic, uint64_t flags)
{
	struct op *op;
	int err;

	if (!TAILQ_EMPTY(&contact->accessing))
		return -EAGAIN;
	op = fab_access_create(contact, flags, atomic->context);
	if (!op)
		return -FI_ENOMEM;
	op->data = atomic->result ? atomic->result->addr : NULL;
	op->size = type_size(atomic->type);
	err = atomic_issue(op, atomic);
	if (err)
		free(op);
	else
		fab_transmit_count(op);
	return err;
}

static ssize_t atomic_run(struct fid_ep *fid, uint64_t flags, struct atomic atomic)
{
	uint64_t form = atomic.compare ? FI_COMPARE_ATOMIC : atomic.result ? FI_FETCH_ATOMIC : 0;
	int err = atomic_check(atomic.type, atomic.op, form, NULL);
	struct endpoint *ep = endpoint_of(fid);
	struct contact *contact = NULL;

	LOCKED(ep->domain);
	if (err)
		return err;
	if (flags & FI_REMOTE_CQ_DATA)
		return -FI_EBADFLAGS;
	if (atomic.lists != 1 || (atomic.result ?: atomic.operand)->count != 1)
		return -FI_EMSGSIZE;
	flags |= FI_ATOMIC | (form ? FI_READ : FI_WRITE);
	err = fab_transmit_begin(ep, atomic.to, 0, &flags, &contact);
	return fab_transmit_end(ep, err ?: atomic_start(contact, &atomic, flags));
}

static size_t longer(size_t a, size_t b)
{
	return a > b ? a : b;
}

static ssize_t atomic_comparev(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			       size_t count, const struct fi_ioc *compare, void **compare_desc,
			       size_t compare_count, struct fi_ioc *result, void **result_desc,
			       size_t result_count, fi_addr_t to, uint64_t addr, uint64_t key,
			       enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_run(fid, tx_flags(fid), (struct atomic) {
		iov, compare, result, longer(count, longer(compare_count, result_count)), to, addr,
		key, type, op, context,
	});
}

static ssize_t atomic_comparemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compare, void **compare_desc,
				 size_t compare_count, struct fi_ioc *result, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	if (msg->rma_iov_count != 1)
		return -FI_EINVAL;
	return atomic_run(fid, flags, (struct atomic) {
		msg->msg_iov, compare, result,
		longer(msg->iov_count, longer(compare_count, result_count)), msg->addr,
		msg->rma_iov->addr, msg->rma_iov->key, msg->datatype, msg->op, msg->context,
	});
}

static ssize_t atomic_compare(struct fid_ep *fid, const void *data, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t to, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_comparev(fid, ELEMENTS(data, count), NULL, 1, ELEMENTS(compare, count), NULL,
			       1, ELEMENTS(result, count), NULL, 1, to, addr, key, type, op,
			       context);
}

static ssize_t atomic_fetchv(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			     size_t count, struct fi_ioc *result, void **result_desc,
			     size_t result_count, fi_addr_t to, uint64_t addr, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_comparev(fid, iov, NULL, count, NULL, NULL, 0, result, NULL, result_count, to,
			       addr, key, type, op, context);
}

static ssize_t atomic_fetchmsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			       struct fi_ioc *result, void **result_desc, size_t result_count,
			       uint64_t flags)
{
	return atomic_comparemsg(fid, msg, NULL, NULL, 0, result, NULL, result_count, flags);
}

static ssize_t atomic_fetch(struct fid_ep *fid, const void *data, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t to, uint64_t addr,
			    uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_fetchv(fid, ELEMENTS(data, count), NULL, 1, ELEMENTS(result, count), NULL, 1,
			     to, addr, key, type, op, context);
}

static ssize_t atomic_writev(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			     size_t count, fi_addr_t to, uint64_t addr, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_fetchv(fid, iov, NULL, count, NULL, NULL, 0, to, addr, key, type, op,
			     context);
}

static ssize_t atomic_writemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return atomic_fetchmsg(fid, msg, NULL, NULL, 0, flags);
}

static ssize_t atomic_write(struct fid_ep *fid, const void *data, size_t count, void *desc,
			    fi_addr_t to, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return atomic_writev(fid, ELEMENTS(data, count), NULL, 1, to, addr, key, type, op, context);
}

static ssize_t atomic_inject(struct fid_ep *fid, const void *data, size_t count, fi_addr_t to,
			     uint64_t addr, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	return atomic_run(fid, SILENT, (struct atomic) {
		ELEMENTS(data, count), NULL, NULL, 1, to, addr, key, type, op, NULL,
	});
}

static int write_is_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return atomic_check(type, op, 0, count);
}

static int fetch_is_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return atomic_check(type, op, FI_FETCH_ATOMIC, count);
}

static int compare_is_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return atomic_check(type, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic fab_atomic_ops = {
	sizeof(fab_atomic_ops), atomic_write, atomic_writev, atomic_writemsg, atomic_inject,
	atomic_fetch, atomic_fetchv, atomic_fetchmsg,
	atomic_compare, atomic_comparev, atomic_comparemsg,
	write_is_valid, fetch_is_valid, compare_is_valid,
};
