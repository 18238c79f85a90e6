// SPDX-License-Identifier: MIT
/* What to do about the cause that the module gives for a failed dial or link. */
#include <errno.h>

#include "base/remedy.h"

/* The codes are those of the kernel's ib_wc_status, rdma_cm_event_type and the handshake. */
enum { WC_FLUSHED = 5, WC_RETRIES_EXCEEDED = 12 };
enum { CM_REJECTED = 8, CM_DISCONNECTED = 10, CM_DEVICE_REMOVAL = 11, CM_ADDR_CHANGE = 14 };
enum { REJECTED_BY_CONSUMER = 28 };
enum { REFUSED_VERSION = 1, REFUSED_BUSY, REFUSED_POLICY, REFUSED_SECRET = 5, REFUSED_FULL = 8 };

static const char check_path[] =
	"check that the other node is up, and the path's cables, switches, MTU and flow control";
static const char ask_other[] = "run 'amrdma doctor' on the other node";
static const char report[] =
	"see 'dmesg' on both nodes, and report it with the output of 'amrdma check'";
static const char check_policy[] = "see the module's subnets and devices parameters";
static const char raise_links[] = "have root raise max_links or max_half_open";

static const char *address_remedy(int error)
{
	if (error == ENODEV)
		return "compare 'ip route' with 'rdma link'";
	return error == ETIMEDOUT ? "check the address, its VLAN, and that the other node is up" :
				    "check 'ip route'";
}

static const char *resource_remedy(int error)
{
	if (error == ENOMEM)
		return "free some memory, or some of the adapter's queue pairs";
	if (error == EXFULL)
		return raise_links;
	if (error == EADDRINUSE)
		return "stop what has the port in cm_port; an iWARP device serves only the host";
	return "the adapter may not serve kernel clients; see the manual's table of adapters";
}

/* rdma_cm says so itself, if the port has a listener only in another namespace. */
bool amr_cause_is_deafness(const struct amrdma_cause *cause)
{
	return cause->kind == AMRDMA_CAUSE_CM && cause->code == CM_REJECTED &&
	       cause->detail == REJECTED_BY_CONSUMER;
}

static const char *cm_remedy(const struct amrdma_cause *cause)
{
	int event = cause->code;

	if (amr_cause_is_deafness(cause))
		return "open an endpoint in that container first, or check that node's route back";
	if (event == CM_REJECTED)
		return "check that the other node has the module loaded, with the same cm_port";
	if (event == CM_DISCONNECTED)
		return ask_other;
	if (event == CM_DEVICE_REMOVAL)
		return "bring the device back, or give the nodes a second path";
	return event == CM_ADDR_CHANGE ? "check the ports of the bond, which has failed over" :
					 check_path;
}

static const char *refusal_remedy(const struct amrdma_cause *cause)
{
	if (cause->code == REFUSED_BUSY && cause->error)
		return resource_remedy(cause->error);
	if (cause->code == REFUSED_BUSY || cause->code == REFUSED_FULL)
		return raise_links;
	if (cause->code == REFUSED_POLICY)
		return check_policy;
	if (cause->code == REFUSED_SECRET)
		return "have root set the secret parameter alike on both nodes";
	return cause->code == REFUSED_VERSION ? "use matching versions of the module" : ask_other;
}

const char *amr_link_remedy(const struct amrdma_cause *cause)
{
	switch (cause->kind) {
	case AMRDMA_CAUSE_ADDRESS:
		return address_remedy(cause->error);
	case AMRDMA_CAUSE_POLICY:
		return check_policy;
	case AMRDMA_CAUSE_RESOURCE:
		return resource_remedy(cause->error);
	case AMRDMA_CAUSE_CM:
		return cm_remedy(cause);
	case AMRDMA_CAUSE_REFUSED:
		return refusal_remedy(cause);
	case AMRDMA_CAUSE_COMPLETION:
		if (cause->code == WC_FLUSHED)
			return ask_other;
		return cause->code == WC_RETRIES_EXCEEDED ? check_path : report;
	case AMRDMA_CAUSE_SILENT:
		return check_path;
	case AMRDMA_CAUSE_DROPPED:
		return ask_other;
	case AMRDMA_CAUSE_MOVED:
		return "connect again";
	default:
		return report;
	}
}
