// SPDX-License-Identifier: MIT
/* Memory regions. One is pinned only if peers may reach it, and its key is then its handle. */
#include "fabric/fabric.h"

#define SMALLEST_RING	(64 << 10)

struct region {
	struct fid_mr fid;
	struct domain *domain;
	struct amrdma_region *am;
};

static int region_close(struct fid *fid)
{
	struct region *region = (struct region *)fid;

	amrdma_region_free(region->am);
	LOCKED(region->domain);
	locked->children--;
	free(region);
	return 0;
}

/* Peers reach the region through every endpoint that has the domain's key. */
static int region_pin(struct region *region, const struct iovec *iov, uint64_t access)
{
	struct domain *domain = region->domain;
	const struct amrdma_options options = AMRDMA_OPTIONS(amrdma_options,
		.flags = AMRDMA_IOCTL, .key = domain->key_text, .pool_size = SMALLEST_RING,
		.recv_size = SMALLEST_RING, .max_peers = 1);
	unsigned int rights = (access & FI_REMOTE_READ ? AMRDMA_READ : 0) |
			      (access & FI_REMOTE_WRITE ? AMRDMA_WRITE | AMRDMA_ATOMIC : 0) |
			      (domain->by_address ? AMRDMA_BY_ADDRESS : 0);
	int err;

	err = domain->registrar ? 0 : amrdma_open(&options, &domain->registrar);
	err = err ?: amrdma_region_register(domain->registrar, iov->iov_base, iov->iov_len, rights,
					    &region->am);
	if (err)
		FI_WARN(&fab_provider, FI_LOG_MR, "%s\n", amrdma_strerror(err));
	region->fid.key = amrdma_region_locator(region->am).region;
	return err;
}

static int region_register_vector(struct fid *fid, const struct iovec *iov, size_t count,
				  uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
				  struct fid_mr **result, void *context)
{
	static struct fi_ops base = {
		sizeof(base), region_close, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED,
	};
	struct region *region;
	int err = 0;

	LOCKED((struct domain *)fid);
	if (count > 1 || offset)
		return -FI_EINVAL;
	region = malloc(sizeof(*region));
	if (!region)
		return -FI_ENOMEM;
	*region = (struct region) {
		{ { FI_CLASS_MR, context, &base }, .key = key }, .domain = locked,
	};
	if (locked->accessible && access & (FI_REMOTE_READ | FI_REMOTE_WRITE) && count &&
	    iov->iov_len)
		err = region_pin(region, iov, access);
	if (err) {
		free(region);
		return err;
	}
	locked->children++;
	*result = &region->fid;
	return 0;
}

static int region_register(struct fid *fid, const void *data, size_t size, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
			   void *context)
{
	return region_register_vector(fid, ONE(data, size), 1, access, offset, key, flags, result,
				      context);
}

static int region_register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
				struct fid_mr **result)
{
	return region_register_vector(fid, attr->mr_iov, attr->iov_count, attr->access,
				      attr->offset, attr->requested_key, flags, result,
				      attr->context);
}

struct fi_ops_mr fab_region_ops = {
	sizeof(fab_region_ops), region_register, region_register_vector, region_register_attr,
};
