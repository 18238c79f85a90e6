// SPDX-License-Identifier: MIT
/* Names, and address vectors of them. An address is an index, and is never used for another. */
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/random.h>

#include "fabric/fabric.h"

/* Fills in where @am is. The name has its key already. */
int fab_name_make(struct name *name, const struct amrdma_endpoint *am)
{
	const struct addrinfo hints = { .ai_family = AF_INET6, .ai_flags = AI_V4MAPPED };
	char list[NI_MAXHOST], *host = list, *end;
	int err = amrdma_addresses(am, list, sizeof(list));
	struct addrinfo *found;

	if (err)
		return err;
	list[strcspn(list, ",")] = '\0';
	host += *host == '[';
	end = strchr(host, ']') ?: strrchr(host, ':');
	if (end)
		*end = '\0';
	if (getaddrinfo(host, NULL, &hints, &found))
		return -FI_EADDRNOTAVAIL;
	memcpy(name->id.ip, &((struct sockaddr_in6 *)found->ai_addr)->sin6_addr,
	       sizeof(name->id.ip));
	name->id.port = htons(amrdma_port(am));
	freeaddrinfo(found);
	return getrandom(name->id.serial, sizeof(name->id.serial), 0) < 0 ? -errno : 0;
}

void fab_identity_address(const struct identity *id, char address[AMRDMA_NAME_SIZE])
{
	char ip[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, id->ip, ip, sizeof(ip));
	snprintf(address, AMRDMA_NAME_SIZE, "[%s]:%d", ip, ntohs(id->port));
}

void fab_key_text(const uint8_t key[KEY_SIZE], char text[AMRDMA_KEY_MAX + 1])
{
	for (size_t i = 0; i < KEY_SIZE; i++)
		snprintf(text + 2 * i, 3, "%02x", key[i]);
}

static int av_insert(struct fid_av *fid, const void *given, size_t count, fi_addr_t *addresses,
		     uint64_t flags, void *context)
{
	struct av *av = (struct av *)fid;
	struct name *names;

	LOCKED(av->domain);
	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	names = reallocarray(av->names, av->count + count + 1, sizeof(*names));
	if (!names)
		return -FI_ENOMEM;
	av->names = names;
	for (size_t i = 0; i < count; i++, av->count++) {
		memcpy(&names[av->count], (const char *)given + i * sizeof(*names), sizeof(*names));
		if (addresses)
			addresses[i] = av->count;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = 0;
	}
	return (int)count;
}

/* No endpoint has port 0. */
static int av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	struct av *av = (struct av *)fid;

	LOCKED(av->domain);
	for (size_t i = 0; i < count; i++) {
		if (addresses[i] >= av->count)
			return -FI_EINVAL;
		av->names[addresses[i]].id.port = 0;
	}
	return 0;
}

static int av_lookup(struct fid_av *fid, fi_addr_t address, void *name, size_t *size)
{
	struct av *av = (struct av *)fid;

	LOCKED(av->domain);
	if (address >= av->count || !av->names[address].id.port)
		return -FI_EINVAL;
	memcpy(name, &av->names[address],
	       *size < sizeof(struct name) ? *size : sizeof(struct name));
	*size = sizeof(struct name);
	return 0;
}

/* Programs log this, so it leaves the key out. */
static const char *av_describe(struct fid_av *fid, const void *given, char *text, size_t *size)
{
	char address[AMRDMA_NAME_SIZE];
	struct name name;

	memcpy(&name, given, sizeof(name));
	fab_identity_address(&name.id, address);
	*size = snprintf(text, *size, "amrdma://%s", address) + 1;
	return text;
}

static int av_close(struct fid *fid)
{
	struct av *av = (struct av *)fid;

	LOCKED(av->domain);
	if (av->users)
		return -FI_EBUSY;
	av->domain->children--;
	free(av->names);
	free(av);
	return 0;
}

int fab_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
		void *context)
{
	static struct fi_ops base = {
		sizeof(base), av_close, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED, NOT_OFFERED,
		NOT_OFFERED,
	};
	static struct fi_ops_av ops = {
		sizeof(ops), av_insert, NOT_OFFERED, NOT_OFFERED, av_remove, av_lookup, av_describe,
		NOT_OFFERED,
	};
	struct av *av;

	LOCKED((struct domain *)domain);
	if (attr->name || attr->flags & FI_EVENT)
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	av->fid = (struct fid_av) { { FI_CLASS_AV, context, &base }, &ops };
	av->domain = locked;
	av->domain->children++;
	attr->type = attr->type ?: FI_AV_TABLE;
	*result = &av->fid;
	return 0;
}
