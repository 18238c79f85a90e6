// SPDX-License-Identifier: GPL-2.0
/* The libfabric provider's reads, writes and atomics. */
#include <sys/resource.h>

#include "end/end.h"
#include "../lib/test.h"

#define SIZE	(9 * MIB)

struct window {
	char name[NAME_SIZE];
	uint64_t addr;
	uint64_t key;
	uint64_t read_only_key;
};

/* It makes no progress until it is told to, and then answers with one completion's data. */
static void target(void)
{
	struct fid_mr *region, *read_only;
	char *memory = zeroed_pages(SIZE);
	struct window window;
	struct end end;

	end_open(&end);
	CHECK_OK(fi_mr_reg(end.domain, memory, SIZE, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
			   &region, NULL));
	CHECK_OK(fi_mr_reg(end.domain, memory, 8, FI_REMOTE_READ, 0, 0, 0, &read_only, NULL));
	window = (struct window) { {}, (uintptr_t)memory, fi_mr_key(region), fi_mr_key(read_only) };
	memcpy(window.name, end.name, NAME_SIZE);
	role_send(&window, sizeof(window));
	role_hear();
	role_tell((int64_t)next(end.rx, NULL).data);
	role_tell((int64_t)hash_bytes(memory, SIZE));
}

ROLE(target);

static struct process process;
static struct window at;
static struct end end;

static void start(int node)
{
	process_start(&process, node, "target");
	process_receive(&process, &at, sizeof(at));
	end_open(&end);
	end.other = end_insert(&end, at.name);
}

/* Starts an operation once there is room, and gives the error that it ends with. */
#define RUN(call) ({					\
	ssize_t ret_;					\
							\
	while ((ret_ = (call)) == -FI_EAGAIN)		\
		;					\
	ret_ ? (int)-ret_ : next(end.tx, NULL).err;	\
})

/* As a plain user, who cannot pin the longest. */
FLOW_TEST(any_size_is_written_and_read_while_the_target_does_nothing)
{
	static const size_t sizes[] = { 0, 1, 1536, 1537, MIB + 5, SIZE };
	char *out = NULL, *in = zeroed_pages(SIZE);

	start(variant->node);
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { 8 * MIB, 8 * MIB }));
	ASSERT_TRUE(geteuid() || !setuid(65534));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		uint64_t addr = at.addr + SIZE - sizes[i];

		out = random_bytes(sizes[i], i);
		ASSERT_EQ(0, RUN(fi_writedata(end.ep, out, sizes[i], NULL, 40 + i, end.other, addr,
					      at.key, NULL)));
		ASSERT_EQ(0, RUN(fi_read(end.ep, in, sizes[i], NULL, end.other, addr, at.key,
					 NULL)));
		ASSERT_EQ(0, memcmp(in, out, sizes[i]));
	}
	ASSERT_EQ(ARRAY_SIZE(sizes), fi_cntr_read(end.sent));
	process_tell(&process, 0);
	ASSERT_EQ(40, process_hear(&process));
	ASSERT_EQ(hash_bytes(out, SIZE), (uint64_t)process_hear(&process));
	end_close(&end);
}

FLOW_TEST(a_write_needs_the_key_the_right_and_the_range)
{
	char name[NAME_SIZE];
	uint64_t word = 1;

	start(variant->node);
	ASSERT_EQ(ESTALE, RUN(fi_writedata(end.ep, &word, 8, NULL, 1, end.other, at.addr, ~at.key,
					   NULL)));
	ASSERT_EQ(EACCES, RUN(fi_write(end.ep, &word, 8, NULL, end.other, at.addr, at.read_only_key,
				       NULL)));
	ASSERT_EQ(ERANGE, RUN(fi_write(end.ep, &word, 8, NULL, end.other, at.addr - 1, at.key,
				       NULL)));
	memcpy(name, at.name, NAME_SIZE);
	name[KEY_AT] ^= 1;
	ASSERT_EQ(0, RUN(fi_writedata(end.ep, NULL, 0, NULL, 2, end.other, at.addr, at.key, NULL)));
	end_close(&end);

	end_open(&end);
	end.other = end_insert(&end, name);
	ASSERT_EQ(EKEYREJECTED, RUN(fi_write(end.ep, &word, 8, NULL, end.other, at.addr, at.key,
					     NULL)));
	process_tell(&process, 0);
	ASSERT_EQ(2, process_hear(&process));
	ASSERT_EQ(hash_zeros(SIZE), (uint64_t)process_hear(&process));
	end_close(&end);
}

/* Returns the old value, whose upper half must have been left alone if it has 32 bits. */
static uint64_t fetch(enum fi_datatype type, enum fi_op op, uint64_t value, uint64_t compare)
{
	uint64_t old = UINT64_C(7) << 32;

	if (op == FI_CSWAP)
		CHECK(!RUN(fi_compare_atomic(end.ep, &value, 1, NULL, &compare, NULL, &old, NULL,
					     end.other, at.addr, at.key, type, op, NULL)));
	else
		CHECK(!RUN(fi_fetch_atomic(end.ep, &value, 1, NULL, &old, NULL, end.other, at.addr,
					   at.key, type, op, NULL)));
	return old;
}

FLOW_TEST(atomics_of_both_widths_give_the_old_value)
{
	const uint64_t high = UINT64_C(1) << 32, pair[2] = { 1, 1 };
	size_t count;

	start(variant->node);
	ASSERT_EQ(0U, fetch(FI_UINT64, FI_ATOMIC_WRITE, 3 * high - 1, 0));
	ASSERT_EQ(8 * high - 1, fetch(FI_INT32, FI_SUM, 2, 0));
	ASSERT_EQ(7 * high + 1, fetch(FI_UINT32, FI_CSWAP, 5, 1));
	ASSERT_EQ(2 * high + 5, fetch(FI_INT64, FI_CSWAP, 9, 5));
	ASSERT_EQ(0, RUN(fi_atomic(end.ep, pair, 1, NULL, end.other, at.addr, at.key, FI_UINT64,
				   FI_SUM, NULL)));
	ASSERT_EQ(2 * high + 6, fetch(FI_UINT64, FI_ATOMIC_READ, 100, 0));
	ASSERT_EQ(-FI_EMSGSIZE, fi_atomic(end.ep, pair, 2, NULL, end.other, at.addr, at.key,
					  FI_UINT64, FI_SUM, NULL));
	ASSERT_EQ(-FI_EOPNOTSUPP, fi_atomicvalid(end.ep, FI_DOUBLE, FI_SUM, &count));
	end_close(&end);
}

TEST_HARNESS_MAIN
