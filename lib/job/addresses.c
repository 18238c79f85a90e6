// SPDX-License-Identifier: MIT
/* For programs that hand an endpoint's address to its peers themselves, as a job does for them. */
#include "job/job.h"

int amrdma_addresses(const struct amrdma_endpoint *ep, char *list, size_t size)
{
	static const struct amr_cause no_room = {
		-ERANGE, .text = "the list has no room for even one address; give it 512 bytes",
	};
	int port = list ? amrdma_port(ep) : -EINVAL;
	char all[ADDRESS_LIST_SIZE];

	if (port < 0)
		return port;
	amr_host_addresses(all, sizeof(all), port);
	while (strlen(all) >= size) {
		char *comma = strrchr(all, ',');

		if (!comma)
			return amr_cause_set(&no_room);
		*comma = '\0';
	}
	memcpy(list, all, strlen(all) + 1);
	return 0;
}
