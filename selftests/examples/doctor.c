// SPDX-License-Identifier: GPL-2.0
/* amrdma doctor finds each fault, and the command that it prints mends it. */
#include <sys/stat.h>
#include <sys/syscall.h>

#include "../lib/root.h"
#include "../lib/test.h"

#define AS_NOBODY "PATH=/dev/shm:$PATH LD_LIBRARY_PATH=/dev/shm setpriv --reuid 65534 --clear-groups "

/* Runs the first command in the doctor's last output, as root. */
static int follow_advice(void)
{
	char command[512];
	const char *line = strstr(shell_output, "  run:  ");

	CHECK(line && sscanf(line, "  run:  %511[^\n]", command) == 1);
	return shell(HERE, "sudo() { \"$@\"; }; %s", command);
}

ONCE_TEST(paths)
{
	NEED_GUESTS();
	ASSERT_EXITS(0, shell(HERE, "amrdma doctor node2"));
	ASSERT_SAYS(shell_output, "port 1 is active on eth0, at 192.0.2.1");
	ASSERT_SAYS(shell_output, "amrdma answers at node2");
	ASSERT_EQ(0, count_of("run:"));
	ASSERT_EXITS(0, shell(HERE, "amrdma doctor 2001:db8::2 && amrdma doctor ' [2001:db8::2]'"));
	ASSERT_EQ(2, count_of("amrdma answers at 2001:db8::2\n"));
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor node2:7999"));
	ASSERT_SAYS(shell_output, "no endpoint is open on that port");
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor 'no host:1'"));
	ASSERT_SAYS(shell_output, "cannot parse the address");

	unload(THERE);
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor node2"));
	load(THERE, "");
	ASSERT_EXITS(0, shell(HERE, "amrdma doctor node2"));
}

ONCE_TEST(no_module_and_no_device_file)
{
	NEED_GUESTS();
	ASSERT_EQ(0, unlink("/dev/amrdma"));
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor"));
	ASSERT_EXITS(0, follow_advice());
	ASSERT_EXITS(0, shell(HERE, "amrdma doctor && rm /dev/amrdma"));

	unload(HERE);
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor node2; status=$?; " LOAD "; exit $status"));
	ASSERT_SAYS(shell_output, "the module is not loaded\n  run:  sudo modprobe amrdma");
}

ONCE_TEST(a_user_without_permission_memlock_or_io_uring)
{
	NEED_GUESTS();
	ASSERT_EQ(0, chmod("/dev/amrdma", 0600));
	ASSERT_EXITS(0, shell(HERE, "cd '%s' && cp bin/amrdma lib/*.so.0 /dev/shm", built(".")));
	ASSERT_EXITS(1, shell(HERE, "ulimit -l 64; " AS_NOBODY "amrdma doctor"));
	ASSERT_SAYS(shell_output, "you may not open /dev/amrdma");
	ASSERT_SAYS(shell_output, "usermod -aG rdma");
	ASSERT_SAYS(shell_output, "allows only 64 KiB of regions");
	ASSERT_EXITS(0, follow_advice());

	deny_system_call(SYS_io_uring_setup, EPERM);
	ASSERT_EXITS(0, shell(HERE, AS_NOBODY "--regid rdma amrdma doctor"));
	ASSERT_SAYS(shell_output, "warning io_uring is refused");
	ASSERT_EQ(0, chown("/dev/amrdma", 0, 0));
}

/* On a spare interface, so that the nodes stay in touch. */
ONCE_TEST(no_rdma_device_a_port_that_is_down_and_no_address)
{
	NEED_GUESTS();
	ASSERT_EXITS(0, shell(HERE, REMOVE_DEVICE " && ip link add 'x;y' type dummy && %s",
			      "rdma link add spare type rxe netdev 'x;y'"));
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor"));
	ASSERT_SAYS(shell_output, "spare port 1 is not active");
	ASSERT_EXITS(0, follow_advice());
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor"));
	ASSERT_SAYS(shell_output, "x;y has no IP address");

	ASSERT_EXITS(0, shell(HERE, "rdma link delete spare && ip link delete 'x;y'"));
	ASSERT_EXITS(1, shell(HERE, "amrdma doctor"));
	ASSERT_SAYS(shell_output, "no RDMA device");
	ASSERT_EXITS(0, follow_advice());
	ASSERT_EXITS(0, shell(HERE, "amrdma doctor node2"));
}

TEST_HARNESS_MAIN
