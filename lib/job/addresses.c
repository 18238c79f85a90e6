// SPDX-License-Identifier: MIT
/* For programs that hand an endpoint's address to its peers themselves, as a job does for them. */
#include "job/job.h"

int amrdma_addresses(const struct amrdma_endpoint *ep, char *list, size_t size)
{
	int port = list ? amrdma_port(ep) : -EINVAL;
	char all[ADDRESS_LIST_SIZE];

	if (port < 0)
		return port;
	amr_host_addresses(all, sizeof(all), port);
	while (strlen(all) >= size) {
		char *comma = strrchr(all, ',');

		if (!comma)
			return -ERANGE;
		*comma = '\0';
	}
	memcpy(list, all, strlen(all) + 1);
	return 0;
}
