// SPDX-License-Identifier: MIT
/* What the provider offers, and whether that meets a program's hints. */
#include <unistd.h>

#include "fabric/fabric.h"

#define NAME		"amrdma"
#define PRIMARY_CAPS	(FI_MSG | FI_TAGGED)
#define SHARED_CAPS	(FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RX_CAPS		(FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV)
#define ALL_CAPS	(PRIMARY_CAPS | SHARED_CAPS | FI_SEND | RX_CAPS)
#define TX_FLAGS	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
			 FI_DELIVERY_COMPLETE)
#define RX_FLAGS	(FI_COMPLETION | FI_MULTI_RECV)
#define PLENTY		65536

static bool is_ours(const char *name)
{
	return !name || !strcmp(name, NAME);
}

static bool tx_fits(const struct fi_tx_attr *tx)
{
	return !tx || (!(tx->caps & ~ALL_CAPS) && !(tx->op_flags & ~TX_FLAGS) &&
		       !(tx->msg_order & ~FI_ORDER_SAS) && !tx->comp_order &&
		       tx->inject_size <= INJECT_MAX && tx->size <= SENDS_MAX &&
		       tx->iov_limit <= 1);
}

static bool rx_fits(const struct fi_rx_attr *rx)
{
	return !rx || (!(rx->caps & ~ALL_CAPS) && !(rx->op_flags & ~RX_FLAGS) &&
		       !(rx->msg_order & ~FI_ORDER_SAS) && !rx->comp_order && rx->iov_limit <= 1);
}

/* Another provider would layer itself on any type but this one. */
static bool endpoint_fits(const struct fi_ep_attr *ep)
{
	return !ep || ((ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) && !ep->protocol &&
		       ep->tx_ctx_cnt <= 1 && ep->rx_ctx_cnt <= 1 && !ep->auth_key_size);
}

static bool domain_fits(const struct fi_domain_attr *domain)
{
	return !domain || (is_ours(domain->name) && !(domain->caps & ~SHARED_CAPS) &&
			   domain->data_progress != FI_PROGRESS_AUTO &&
			   domain->cq_data_size <= sizeof(uint64_t) && domain->max_ep_tx_ctx <= 1 &&
			   domain->max_ep_rx_ctx <= 1 && !domain->max_ep_stx_ctx &&
			   !domain->max_ep_srx_ctx && !domain->auth_key_size);
}

static bool hints_fit(const struct fi_info *hints)
{
	return !(hints->caps & ~ALL_CAPS) && hints->addr_format == FI_FORMAT_UNSPEC &&
	       !hints->src_addr && tx_fits(hints->tx_attr) && rx_fits(hints->rx_attr) &&
	       endpoint_fits(hints->ep_attr) && domain_fits(hints->domain_attr) &&
	       (!hints->fabric_attr || is_ours(hints->fabric_attr->name));
}

/* The structs may be a later version's, so this sets them member by member. */
static void offer_fill(struct fi_info *info, uint64_t asked)
{
	struct fi_domain_attr *domain = info->domain_attr;

	info->caps = (asked & PRIMARY_CAPS ? asked : ALL_CAPS) | SHARED_CAPS | FI_MULTI_RECV;
	if (!(info->caps & (FI_SEND | FI_RECV)))
		info->caps |= FI_SEND | FI_RECV;
	info->tx_attr->caps = info->caps & (PRIMARY_CAPS | FI_SEND);
	info->tx_attr->msg_order = FI_ORDER_SAS;
	info->tx_attr->inject_size = INJECT_MAX;
	info->tx_attr->size = SENDS_MAX;
	info->tx_attr->iov_limit = 1;
	info->rx_attr->caps = info->caps & (PRIMARY_CAPS | RX_CAPS);
	info->rx_attr->msg_order = FI_ORDER_SAS;
	info->rx_attr->size = PLENTY;
	info->rx_attr->iov_limit = 1;
	info->ep_attr->type = FI_EP_RDM;
	info->ep_attr->protocol_version = 1;
	info->ep_attr->max_msg_size = SIZE_MAX / 2;
	info->ep_attr->mem_tag_format = UINT64_C(0xaaaaaaaaaaaaaaaa);
	info->ep_attr->tx_ctx_cnt = 1;
	info->ep_attr->rx_ctx_cnt = 1;

	domain->caps = SHARED_CAPS;
	domain->threading = FI_THREAD_SAFE;
	domain->control_progress = FI_PROGRESS_AUTO;
	domain->data_progress = FI_PROGRESS_MANUAL;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = FI_AV_TABLE;
	domain->cq_data_size = sizeof(uint64_t);
	domain->mr_key_size = sizeof(uint64_t);
	domain->mr_iov_limit = 1;
	domain->max_ep_tx_ctx = 1;
	domain->max_ep_rx_ctx = 1;
	domain->cq_cnt = PLENTY;
	domain->cntr_cnt = PLENTY;
	domain->ep_cnt = PLENTY;
	domain->tx_ctx_cnt = PLENTY;
	domain->rx_ctx_cnt = PLENTY;
	domain->mr_cnt = PLENTY;
}

/* Where any choice would do, programs expect their own back. */
static void choices_echo(struct fi_info *info, const struct fi_info *hints)
{
	struct fi_domain_attr *domain = info->domain_attr;

	if (hints->tx_attr)
		info->tx_attr->op_flags = hints->tx_attr->op_flags;
	if (hints->rx_attr)
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
	if (hints->ep_attr && hints->ep_attr->mem_tag_format)
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	if (!hints->domain_attr)
		return;
	domain->threading = hints->domain_attr->threading ?: domain->threading;
	domain->control_progress = hints->domain_attr->control_progress ?: domain->control_progress;
	domain->av_type = hints->domain_attr->av_type ?: domain->av_type;
}

/* An address includes a key, so no host's name and service can stand for one. */
static int provider_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
			    const struct fi_info *hints, struct fi_info **result)
{
	struct fi_info *info;

	if (access("/dev/amrdma", R_OK | W_OK)) {
		FI_INFO(&fab_provider, FI_LOG_CORE,
			"cannot use /dev/amrdma; run 'amrdma doctor'\n");
		return -FI_ENODATA;
	}
	if (node || service || (hints && !hints_fit(hints)))
		return -FI_ENODATA;
	info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	offer_fill(info, hints ? hints->caps : 0);
	if (hints)
		choices_echo(info, hints);
	info->domain_attr->name = strdup(NAME);
	info->fabric_attr->name = strdup(NAME);
	if (!info->domain_attr->name || !info->fabric_attr->name) {
		fi_freeinfo(info);
		return -FI_ENOMEM;
	}
	*result = info;
	return 0;
}

struct fi_provider fab_provider = {
	.version = FI_VERSION(0, 2),
	.name = NAME,
	.getinfo = provider_getinfo,
	.fabric = fab_fabric_open,
};

FI_EXT_INI;

/* A program that asks for a later version than the provider's would not find it. */
FI_EXT_INI
{
	fab_provider.fi_version = fi_version();
	return &fab_provider;
}
