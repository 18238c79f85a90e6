// SPDX-License-Identifier: GPL-2.0
/* Starting a job: alone, by amrdma run, and by Open MPI's mpirun. */
#include "../lib/test.h"

ONCE_TEST(hello_alone_and_by_amrdma_run)
{
	ASSERT_EXITS(0, shell(HERE, "'%s'", built("examples/hello")));
	ASSERT_STREQ("rank 0: 1 of 1 replies were right\n", shell_output);
	ASSERT_EXITS(0, shell(HERE, "amrdma run -n 5 '%s'", built("examples/hello")));
	ASSERT_EQ(5, count_of(": 5 of 5 replies were right\n"));
	ASSERT_SAYS(shell_output, "rank 4:");
}

ONCE_TEST(a_bad_environment_is_explained)
{
	const char *const settings[] = {
		"AMRDMA_RANK=0", "AMRDMA_RANK=2 AMRDMA_SIZE=2", "AMRDMA_RANK=x AMRDMA_SIZE=2",
		"AMRDMA_RANK=0 AMRDMA_SIZE=2 AMRDMA_ROOT=localhost:7000",
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		ASSERT_EXITS(1, shell(HERE, "%s '%s'", settings[i], built("examples/hello")));
		ASSERT_SAYS(shell_output, "set all of AMRDMA_RANK");
	}
}

ONCE_TEST(amrdma_run_passes_on_input_output_and_failure)
{
	ASSERT_EXITS(0, shell(HERE, "echo in | amrdma run -n 3 sh -c %s",
			      "'echo \"$AMRDMA_RANK$(cat) $0\"; echo err >&2' 'a  b'"));
	ASSERT_SAYS(shell_output, "0in a  b\n");
	ASSERT_SAYS(shell_output, "2 a  b\n");
	ASSERT_EQ(3, count_of("err\n"));

	ASSERT_EXITS(7, shell(HERE, "amrdma run -n 3 sh -c '%s'",
			      "[ $AMRDMA_RANK != 1 ] || exit 7; exec sleep 1000"));
	ASSERT_STREQ("amrdma: process 1 exited with status 7\n", shell_output);
	ASSERT_EXITS(128 + SIGKILL, shell(HERE, "amrdma run -n 1 sh -c 'kill -9 $$'"));
	ASSERT_SAYS(shell_output, "process 0 was killed");
	ASSERT_EXITS(127, shell(HERE, "amrdma run -n 2 ./no-such-program"));
	ASSERT_SAYS(shell_output, "cannot run ./no-such-program");
	ASSERT_EXITS(2, shell(HERE, "amrdma run true"));
}

/* Each process prints eight digits, to make a word for process_hear(). */
static void launch_waiters(void)
{
	unsetenv("AMRDMA_ROLE");
	execlp("amrdma", "amrdma", "run", "-n", "3", "sh", "-c",
	       "trap 'printf 11111111; exit' USR1; printf 00000000; while sleep 0.1; do :; done",
	       NULL);
}

ROLE(launch_waiters);

ONCE_TEST(amrdma_run_passes_on_signals)
{
	struct process run;
	int answers = 0;

	process_start(&run, HERE, "launch_waiters");
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0x3030303030303030, process_hear(&run));
	process_send_signal(&run, SIGUSR1);
	for (int i = 0; i < 4; i++)
		answers += process_hear(&run) == 0x3131313131313131;
	ASSERT_EQ(3, answers);
	ASSERT_EQ(0, process_wait(&run));
}

/*
 * Two processes on each of two nodes. Open MPI and PMIx lose memory of their own in every
 * process that starts them, so these processes alone are not checked for leaks.
 */
static int launch_by_mpi(const char *program)
{
	return shell(HERE, "mpirun %s %s %s --mca plm_rsh_agent %s -H %s:2,%s:2 -n 4 '%s'",
		     "--allow-run-as-root --bind-to none",
		     "-x ASAN_OPTIONS=detect_leaks=0:abort_on_error=1",
		     "--mca pml ob1 --mca btl self,tcp --mca osc pt2pt --mca mpi_yield_when_idle 1",
		     getenv("AMRDMA_RSH") ?: "ssh", node_name(HERE), node_name(THERE),
		     built(program));
}

ONCE_TEST(mpirun_starts_a_job_that_uses_every_form_beside_mpi)
{
	NEED_NODES(2);
	ASSERT_EXITS(0, launch_by_mpi("selftests/programs/tour"));
	ASSERT_EQ(8, count_of(" of 8: all right\n"));
}

ONCE_TEST(mpirun_starts_a_program_that_knows_no_mpi)
{
	NEED_NODES(2);
	ASSERT_EXITS(0, launch_by_mpi("examples/hello"));
	ASSERT_EQ(4, count_of(": 4 of 4 replies were right\n"));
}

ONCE_TEST(without_pmix_the_rest_works_and_a_pmix_launch_is_refused)
{
	setenv("LD_LIBRARY_PATH", built("selftests/without-pmix"), 1);
	ASSERT_EXITS(0, shell(HERE, "amrdma run -n 2 '%s'", built("examples/hello")));
	ASSERT_EXITS(1, shell(HERE, "PMIX_NAMESPACE=job '%s'", built("examples/hello")));
	ASSERT_SAYS(shell_output, "install libpmix-dev");
}

TEST_HARNESS_MAIN
