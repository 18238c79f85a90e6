// SPDX-License-Identifier: MIT
/* amrdma doctor */
#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/remedy.h"
#include "cli.h"
#include "doctor.h"
#include "snapshot.h"

static const char usage[] =
	"Usage: amrdma doctor [HOST[:PORT]]\n"
	"Check the module, permissions, RDMA devices, memlock and io_uring; and the path to\n"
	"HOST, if one is given. Print the command that mends each fault. Exit with 1 if\n"
	"there is a fault, but not for a warning, such as a recent failure of a link.\n"
	"\n"
	"Example: amrdma doctor node2\n";

#define MEMLOCK_AMPLE	(256 << 20)
#define FAILURES_SHOWN	5

static void no_permission(void)
{
	const struct group *group = getgrnam("rdma");
	struct stat status;

	finding(FAULT, "you may not open /dev/amrdma");
	if (!group || stat("/dev/amrdma", &status) || status.st_gid != group->gr_gid ||
	    (status.st_mode & 0060) != 0060)
		remedy("sudo groupadd -rf rdma && sudo chgrp rdma %s && sudo chmod g+rw %s",
		       "/dev/amrdma", "/dev/amrdma");
	if (!group || !group_member(group->gr_gid))
		remedy("sudo usermod -aG rdma \"$USER\"   # then log in again");
	else
		remedy("docker run --device /dev/amrdma ...   # or the like, in a container");
}

static struct amrdma_endpoint *check_module(void)
{
	struct amrdma_endpoint *ep;
	int err = amrdma_open(NULL, &ep);
	char numbers[32];

	if (!err) {
		finding(FINE, "the module is loaded, and you can open an endpoint");
	} else if (err == -EACCES) {
		no_permission();
	} else if (err != -ENOENT) {
		finding(FAULT, "%s", amrdma_strerror(err));
	} else if (read_line(numbers, sizeof(numbers), "/sys/class/misc/amrdma/dev")) {
		finding(FAULT, "the module is loaded, but /dev/amrdma is missing or out of date");
		numbers[strcspn(numbers, ":")] = ' ';
		remedy("sudo rm -f /dev/amrdma && sudo mknod -m 660 /dev/amrdma c %s", numbers);
	} else {
		finding(FAULT, "the module is not loaded");
		remedy("sudo modprobe amrdma   # or modprobe rdma_cm, then insmod amrdma.ko");
	}
	return ep;
}

static void check_memlock(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (!geteuid() || limit.rlim_cur >= MEMLOCK_AMPLE) {
		finding(FINE, "the memlock limit leaves room for regions");
		return;
	}
	finding(WARNING, "the memlock limit allows only %llu KiB of regions; calls need none",
		(unsigned long long)limit.rlim_cur >> 10);
	if (limit.rlim_max >= MEMLOCK_AMPLE)
		remedy("ulimit -l hard");
	else
		remedy("echo \"$USER - memlock unlimited\" | sudo tee -a %s   # then log in again",
		       "/etc/security/limits.d/amrdma.conf");
}

/* Returns the result of a command through io_uring, which a security module may refuse. */
static int try_passthrough(struct io_uring *uring, struct amrdma_endpoint *ep)
{
	struct io_uring_cqe *cqe;
	int err = amrdma_prep_flush(ep, io_uring_get_sqe(uring)) ?: io_uring_submit(uring);

	return err < 0 ? err : io_uring_wait_cqe(uring, &cqe) ?: cqe->res;
}

static bool kernel_lacks_passthrough(void)
{
	struct io_uring_probe *probe = io_uring_get_probe();
	bool lacks = probe && !io_uring_opcode_supported(probe, IORING_OP_URING_CMD);

	io_uring_free_probe(probe);
	return lacks;
}

static void check_uring(struct amrdma_endpoint *ep)
{
	struct io_uring uring;
	int err = io_uring_queue_init(1, &uring, 0);
	char disabled[8];

	if (!err) {
		err = ep ? try_passthrough(&uring, ep) : 0;
		io_uring_queue_exit(&uring);
	}
	if (!err) {
		finding(FINE, "%s", kernel_lacks_passthrough() ?
			"this kernel's io_uring has no passthrough, so the library uses ioctl()" :
			"io_uring works");
		return;
	}
	finding(WARNING, "io_uring is refused (%s), so the library uses ioctl()", strerror(-err));
	if (read_line(disabled, sizeof(disabled), "/proc/sys/kernel/io_uring_disabled") &&
	    *disabled != '0')
		remedy("sudo sysctl kernel.io_uring_disabled=0");
	else
		remedy("grep Seccomp /proc/self/status   # is there a filter? Or SELinux?");
}

/* They may be long past, so they only warn. */
static void check_failures(struct amrdma_endpoint *ep)
{
	struct snapshot now;

	snapshot_take(&now, amrdma_fd(ep));
	for (size_t i = now.failure_count; i && now.failure_count - i < FAILURES_SHOWN; i--) {
		const struct amrdma_cmd_stat_failure *failure = &now.failures[i - 1];

		finding(WARNING, "%s failed %llu s ago, with %s%s%s: %s",
			failure_type_text(failure),
			failure->out_age_ms / 1000, address_text(&failure->out_addr, false),
			*failure->out_device ? " on " : "", failure->out_device, failure->out_text);
		labelled("  mend:", "%s", amr_link_remedy(&failure->out_cause));
	}
	snapshot_free(&now);
}

static int try_connect(struct amrdma_endpoint *ep, const char *address)
{
	const struct amrdma_connect_options options = {
		.size = sizeof(options),
		.key = default_key(),
	};
	struct amrdma_peer *peer;

	return amrdma_connect(ep, address, &options, &peer);
}

static void check_path(struct amrdma_endpoint *ep, const char *target)
{
	char host[ADDRESS_SIZE], address[ADDRESS_SIZE];
	/* By default, a port where no endpoint is likely to be. */
	bool has_port = split_target(target, 1, host, address);
	int err = try_connect(ep, address);
	bool answered = err == -ECONNREFUSED || err == -EKEYREJECTED || err == -EUSERS;

	if (!err || answered)
		finding(FINE, "amrdma answers at %s", host);
	if (!err || (answered && !has_port))
		return;
	finding(FAULT, "%s: %s", target, amrdma_strerror(err));
	if (err == -EADDRNOTAVAIL)
		remedy("getent hosts %s", quoted(host));
	else if (err == -EHOSTDOWN)
		remedy("ssh %s sudo modprobe amrdma", quoted(host));
	else if (err == -ENODEV)
		remedy("ip route; rdma link   # the route must lead through an RDMA device");
	else if (err == -ENETUNREACH)
		remedy("grep . /sys/module/amrdma/parameters/{devices,subnets}   # on both nodes");
	else if (err == -EKEYREVOKED)
		remedy("sudo tee /sys/module/amrdma/parameters/secret <FILE >/dev/null");
	else if (err == -EKEYREJECTED)
		remedy("export AMRDMA_KEY=KEY");
	else if (err == -ECONNREFUSED)
		remedy("ssh %s amrdma stat   # lists your ports there", quoted(host));
	else if (err != -EDESTADDRREQ)
		remedy("ssh %s amrdma doctor", quoted(host));
}

int doctor_main(int argc, char **argv)
{
	static const struct option long_options[] = { { "help", no_argument, NULL, 'h' }, {} };
	int option = getopt_long(argc, argv, ":h", long_options, NULL);
	struct amrdma_endpoint *ep;

	if (option == 'h') {
		fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	if (option != -1)
		die_of_option(option, argv);
	if (argc - optind > 1)
		die(EXIT_USAGE, "doctor takes at most one host; try --help");

	ep = check_module();
	check_fabric();
	check_memlock();
	check_uring(ep);
	if (ep)
		check_failures(ep);
	if (optind < argc && ep)
		check_path(ep, argv[optind]);
	else if (optind < argc)
		finding(WARNING, "the path to %s cannot be checked yet", argv[optind]);
	amrdma_close(ep);
	return faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
