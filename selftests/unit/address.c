// SPDX-License-Identifier: GPL-2.0
/* Addresses as text. Every host here is a number or is malformed, so no name is looked up. */
#include <kselftest_harness.h>
#include <netdb.h>

#include "library.h"

/* Returns @text as the library writes it, or "refused". */
static const char *address_rewrite(const char *text)
{
	static char written[AMRDMA_NAME_SIZE];
	struct amrdma_addr addr;

	if (amr_resolve(text, &addr, 1) != 1 || amr_format_address(&addr, written, sizeof(written)))
		return "refused";
	return written;
}

TEST(ipv4_is_mapped_into_ipv6)
{
	const struct amrdma_addr expected = { { [10] = 0xff, 0xff, 192, 0, 2, 1 }, .port = 7000 };
	struct amrdma_addr addrs[4];

	memset(addrs, 0xaa, sizeof(addrs));
	ASSERT_EQ(1, amr_resolve("192.0.2.1:7000", addrs, 4));
	EXPECT_EQ(0, memcmp(&expected, addrs, sizeof(expected)));
}

TEST(commas_join_addresses)
{
	struct amrdma_addr addrs[3] = {};

	ASSERT_EQ(2, amr_resolve("192.0.2.1:1, [2001:db8::1]:2,192.0.2.3:3", addrs, 2));
	EXPECT_EQ(1, addrs[0].port);
	EXPECT_EQ(2, addrs[1].port);
	EXPECT_EQ(0, addrs[2].port);
	EXPECT_EQ(-EDESTADDRREQ, amr_resolve("192.0.2.1:1,192.0.2.2", addrs, 3));
}

TEST(each_form_comes_back_in_its_usual_spelling)
{
	static const char *const cases[][2] = {
		{ "192.0.2.1:1", "192.0.2.1:1" },
		{ "192.0.2.1:65535", "192.0.2.1:65535" },
		{ " 192.0.2.1 : 010\t\n", "192.0.2.1:10" },
		{ "[2001:DB8:0:0::1]:7", "[2001:db8::1]:7" },
		{ "[::ffff:192.0.2.1]:7", "192.0.2.1:7" },
		{ "[fe80::1%3]:7", "[fe80::1%3]:7" },
		{ "[fe80::1]:7", "[fe80::1]:7" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		EXPECT_STREQ(cases[i][1], address_rewrite(cases[i][0]));
}

TEST(malformed_text_is_refused)
{
	static const char *const cases[] = {
		"", ":", ":7", " :7", "192.0.2.1", "192.0.2.1:", "192.0.2.1:0", "192.0.2.1:65536",
		"192.0.2.1:-1", "192.0.2.1:+7", "192.0.2.1:7x", "192.0.2.1:7 7", "192.0.2.1:0x10",
		"192.0.2.1:4294967303", "192.0.2.1:99999999999999999999999", "2001:db8::1:7",
		"[2001:db8::1]", "[2001:db8::1:7", "2001:db8::1]:7", "[]:7", "[[::1]]:7",
		"192.0.2.1/24:7", "192.0 .2.1:7",
	};
	struct amrdma_addr addr;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(-EDESTADDRREQ, amr_resolve(cases[i], &addr, 1))
			TH_LOG("'%s'", cases[i]);
	}
}

TEST(a_host_that_is_too_long_is_refused)
{
	char text[NI_MAXHOST + sizeof(":7")];
	struct amrdma_addr addr;

	memset(text, 'a', NI_MAXHOST);
	memcpy(text + NI_MAXHOST, ":7", sizeof(":7"));
	EXPECT_EQ(-EDESTADDRREQ, amr_resolve(text, &addr, 1));
}

TEST(writing_needs_room_for_the_terminator)
{
	const struct amrdma_addr addr = { { [10] = 0xff, 0xff, 192, 0, 2, 1 }, .port = 7 };
	char text[sizeof("192.0.2.1:7")];

	EXPECT_EQ(0, amr_format_address(&addr, text, sizeof(text)));
	EXPECT_EQ(-ERANGE, amr_format_address(&addr, text, sizeof(text) - 1));
}

TEST(the_longest_name_fits_the_public_size)
{
	const char *longest = "[fe80:1111:2222:3333:4444:5555:6666:7777%4294967295]:65535";

	EXPECT_STREQ(longest, address_rewrite(longest));
}

TEST_HARNESS_MAIN
