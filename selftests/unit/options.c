// SPDX-License-Identifier: GPL-2.0
/* Option structs from older and newer programs, keys, and what each kind of handle refuses. */
#include <kselftest_harness.h>

#include "library.h"

/* A struct that had one member at its first release, and has two in this library. */
struct known {
	size_t size;
	uint64_t first;
	uint64_t second;
};

struct newer {
	struct known known;
	uint8_t unknown[8];
};

static int known_copy(struct known *to, const void *from)
{
	memset(to, 0xaa, sizeof(*to));
	return amr_copy_options(to, sizeof(*to), from, END_OF(to, to->first));
}

TEST(no_struct_means_all_defaults)
{
	struct known got;

	ASSERT_EQ(0, known_copy(&got, NULL));
	EXPECT_EQ(0, got.first | got.second);
}

TEST(an_older_program_gets_defaults_for_what_it_lacks)
{
	struct known got, older = { offsetof(struct known, second), 1, 2 };

	ASSERT_EQ(0, known_copy(&got, &older));
	EXPECT_EQ(1, got.first);
	EXPECT_EQ(0, got.second);
	older.size--;
	EXPECT_EQ(-EINVAL, known_copy(&got, &older));
}

TEST(a_newer_program_may_only_leave_new_members_zero)
{
	struct newer got = { .unknown = { 5 } }, given = { .known = { sizeof(given), 1, 2 } };

	ASSERT_EQ(0, known_copy(&got.known, &given));
	EXPECT_EQ(2, got.known.second);
	EXPECT_EQ(5, got.unknown[0]);
	for (size_t i = 0; i < sizeof(given.unknown); i++) {
		given.unknown[i] = 1;
		EXPECT_EQ(-E2BIG, known_copy(&got.known, &given));
		given.unknown[i] = 0;
	}
}

TEST(a_key_has_from_one_to_32_characters)
{
	char text[AMRDMA_KEY_MAX + 2] = {};
	uint8_t key[AMRDMA_KEY_MAX + 1] = { [AMRDMA_KEY_MAX] = 5 };

	EXPECT_EQ(0, amr_copy_key(key, NULL));
	EXPECT_EQ(-ENOKEY, amr_copy_key(key, ""));
	memset(text, 'k', AMRDMA_KEY_MAX);
	ASSERT_EQ(0, amr_copy_key(key, text));
	EXPECT_EQ(0, memcmp(key, text, AMRDMA_KEY_MAX));
	EXPECT_EQ(5, key[AMRDMA_KEY_MAX]);
	text[AMRDMA_KEY_MAX] = 'k';
	EXPECT_EQ(-ENOKEY, amr_copy_key(key, text));
}

#define OPEN(...) \
	amrdma_open(&(struct amrdma_options) { sizeof(struct amrdma_options), __VA_ARGS__ }, &ep)

TEST(an_endpoint_refuses_what_is_out_of_range)
{
	struct amrdma_endpoint *ep;

	EXPECT_EQ(-EOPNOTSUPP, OPEN(.flags = 1U << 31));
	EXPECT_EQ(-EOPNOTSUPP, OPEN(.flags = AMRDMA_IOCTL | AMRDMA_SQPOLL));
	/* The command's members have 32 bits, in which these would look valid. */
	EXPECT_EQ(-EINVAL, OPEN(.pool_size = (1ULL << 32) + AMRDMA_POOL_MIN));
	EXPECT_EQ(-EINVAL, OPEN(.recv_size = (1ULL << 32) + AMRDMA_RECV_MIN));
	EXPECT_EQ(-EINVAL, OPEN(.max_peers = AMRDMA_FLOWS_MAX + 1));
	EXPECT_EQ(-EINVAL, OPEN(.max_results = REQUESTS_MAX + 1));
}

static int channel_try(struct amrdma_channel_options options)
{
	struct amrdma_channel *channel;
	int err;

	options.size = sizeof(options);
	err = amrdma_channel_open(&options, &channel);
	return err ?: amrdma_channel_close(channel, 0);
}

#define CHANNEL(...)	channel_try((struct amrdma_channel_options) { __VA_ARGS__ })

TEST(a_channel_refuses_a_ring_that_cannot_work)
{
	EXPECT_EQ(0, CHANNEL(.batch_size = 64, .batches = 2));
	EXPECT_EQ(-EINVAL, CHANNEL(.batch_size = 96));
	EXPECT_EQ(-EINVAL, CHANNEL(.batch_size = (1 << 20) + 64));
	EXPECT_EQ(-EINVAL, CHANNEL(.batches = 1));
	EXPECT_EQ(-EINVAL, CHANNEL(.batches = 6));
	EXPECT_EQ(-EINVAL, CHANNEL(.batch_size = 64, .batches = 1 << 17));
	EXPECT_EQ(-EINVAL, CHANNEL(.when_full = AMRDMA_FULL_DROP + 1));
	EXPECT_EQ(-EOPNOTSUPP, CHANNEL(.__reserved = 1));
}

static int launch_try(const char *rank, const char *size, struct launch *launch)
{
	clearenv();
	if (rank)
		setenv("AMRDMA_RANK", rank, 1);
	if (size)
		setenv("AMRDMA_SIZE", size, 1);
	*launch = (struct launch) { .deadline = NO_DEADLINE };
	return amr_launch_find(launch, 1);
}

TEST(a_launch_needs_all_of_its_variables_or_none)
{
	static const char *const wrong[][2] = {
		{ "0", NULL }, { NULL, "1" }, { "1", "1" }, { "0", "0" }, { "-1", "1" },
		{ "", "1" }, { "0x", "1" }, { "0", "4294967297" },
		{ "0", "2" },	/* with no root and no key */
	};
	struct launch launch;

	ASSERT_EQ(0, launch_try(NULL, NULL, &launch));
	EXPECT_EQ(1, launch.processes);
	ASSERT_EQ(0, launch_try("0", "1", &launch));
	EXPECT_EQ(1, launch.processes);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		EXPECT_EQ(-ENOMSG, launch_try(wrong[i][0], wrong[i][1], &launch))
			TH_LOG("%zu", i);
	}
}

TEST(the_library_has_the_version_of_its_header)
{
	EXPECT_STREQ(AMRDMA_VERSION, amrdma_version());
}

TEST_HARNESS_MAIN
