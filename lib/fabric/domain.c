// SPDX-License-Identifier: MIT
/* The fabric and the domain, and the objects that programs open though no message needs them. */
#include <stdio.h>

#include "fabric/fabric.h"

long fab_refuse(void)
{
	return -FI_ENOSYS;
}

/* @error is libamrdma's. */
const char *fab_strerror(void *fid, int error, const void *data, char *text, size_t size)
{
	if (!text || !size)
		return amrdma_strerror(-abs(error));
	snprintf(text, size, "%s", amrdma_strerror(-abs(error)));
	return text;
}

static int plain_close(struct fid *fid)
{
	free(fid);
	return 0;
}

static struct fi_ops plain_ops = {
	sizeof(plain_ops), plain_close, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
	NOT_OFFERED,
};

/* Messages are copied, so a region needs no pinning, and no peer can reach one. */
static int region_register(struct fid *domain, const void *data, size_t size, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
			   void *context)
{
	*result = malloc(sizeof(**result));
	if (!*result)
		return -FI_ENOMEM;
	**result = (struct fid_mr) { .fid = { FI_CLASS_MR, context, &plain_ops }, .key = key };
	return 0;
}

static int region_register_vector(struct fid *domain, const struct iovec *iov, size_t count,
				  uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
				  struct fid_mr **result, void *context)
{
	return region_register(domain, NULL, 0, access, offset, key, flags, result, context);
}

static int region_register_attr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
				struct fid_mr **result)
{
	return region_register(domain, NULL, 0, attr->access, attr->offset, attr->requested_key,
			       flags, result, attr->context);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	if (domain->children)
		return -FI_EBUSY;
	pthread_mutex_destroy(&domain->lock);
	free(domain);
	return 0;
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
		       void *context)
{
	static struct fi_ops base = {
		sizeof(base), domain_close, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED,
	};
	static struct fi_ops_domain ops = {
		sizeof(ops), fab_av_open, fab_cq_open, fab_endpoint_open, NOT_OFFERED,
		fab_counter_open, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED,
	};
	static struct fi_ops_mr regions = {
		sizeof(regions), region_register, region_register_vector, region_register_attr,
	};
	struct domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		return -FI_ENOMEM;
	domain->fid = (struct fid_domain) { { FI_CLASS_DOMAIN, context, &base }, &ops, &regions };
	pthread_mutex_init(&domain->lock, NULL);
	TAILQ_INIT(&domain->endpoints);
	*result = &domain->fid;
	return 0;
}

static long events_read(void)
{
	return -FI_EAGAIN;
}

/* Nothing here is connected or inserted in the background, so an event queue stays empty. */
static int events_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **result,
		       void *context)
{
	static struct fi_ops_eq ops = {
		sizeof(ops), (void *)events_read, (void *)events_read, NOT_OFFERED, NOT_OFFERED,
		(void *)fab_strerror,
	};

	if (attr->flags & FI_WRITE)
		return -FI_ENOSYS;
	*result = malloc(sizeof(**result));
	if (!*result)
		return -FI_ENOMEM;
	**result = (struct fid_eq) { { FI_CLASS_EQ, context, &plain_ops }, &ops };
	return 0;
}

int fab_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
	static struct fi_ops_fabric ops = {
		sizeof(ops), domain_open, NOT_OFFERED, events_open, NOT_OFFERED, fab_trywait,
		NOT_OFFERED,
	};

	*result = malloc(sizeof(**result));
	if (!*result)
		return -FI_ENOMEM;
	**result = (struct fid_fabric) { { FI_CLASS_FABRIC, context, &plain_ops }, .ops = &ops };
	return 0;
}
