// SPDX-License-Identifier: GPL-2.0
/* The lists of subnets and devices, set through their parameters. Nothing here is dialled. */
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/moduleparam.h>

#include "fixture.h"
#include "rdma/policy.h"

static const struct kernel_param *param_find(struct kunit *test, const char *name)
{
	unsigned int i;

	for (i = 0; i < THIS_MODULE->num_kp; i++) {
		if (!strcmp(THIS_MODULE->kp[i].name, name))
			return &THIS_MODULE->kp[i];
	}
	KUNIT_FAIL_AND_ABORT(test, "no parameter is named %s", name);
	return NULL;
}

static int param_try(struct kunit *test, const char *name, const char *value)
{
	const struct kernel_param *param = param_find(test, name);

	return param->ops->set(value, param);
}

static void param_write(struct kunit *test, const char *name, const char *value)
{
	KUNIT_ASSERT_EQ_MSG(test, param_try(test, name, value), 0, "%s", value);
}

static bool addr_allowed(struct kunit *test, const char *text)
{
	struct amrdma_addr addr = test_loopback;

	KUNIT_ASSERT_TRUE(test, in4_pton(text, -1, &addr.ip[12], '\0', NULL) ||
			  in6_pton(text, -1, addr.ip, '\0', NULL));
	return amrdma_policy_allows_addr(&addr);
}

static bool device_allowed(struct kunit *test, const char *name)
{
	struct ib_device *device = test_alloc(test, sizeof(*device));

	strscpy(device->name, name, sizeof(device->name));
	return amrdma_policy_allows_device(device);
}

static void an_empty_list_allows_everything(struct kunit *test)
{
	param_write(test, "subnets", "192.0.2.0/24");
	param_write(test, "devices", "rxe0");
	param_write(test, "subnets", "\n");
	param_write(test, "devices", " ,\n");
	KUNIT_EXPECT_TRUE(test, addr_allowed(test, "198.51.100.1"));
	KUNIT_EXPECT_TRUE(test, addr_allowed(test, "2001:db8::1"));
	KUNIT_EXPECT_TRUE(test, device_allowed(test, "mlx5_0"));
}

static void a_subnet_covers_exactly_its_prefix(struct kunit *test)
{
	static const struct {
		const char *subnets, *inside, *outside;
	} rows[] = {
		{ "192.0.2.0/24", "192.0.2.255", "198.51.100.0" },
		{ "192.0.2.64/26", "192.0.2.64", "192.0.2.63" },
		{ "192.0.2.64/26", "192.0.2.127", "192.0.2.128" },
		{ "192.0.2.77/26", "192.0.2.65", "192.0.2.1" },
		{ "192.0.2.6", "192.0.2.6", "192.0.2.7" },
		{ "192.0.2.6/32", "192.0.2.6", "192.0.2.7" },
		{ "2001:db8::/64", "2001:db8::ffff:ffff:ffff:ffff", "2001:db8:0:1::" },
		{ "2001:db8::/33", "2001:db8:7fff::", "2001:db8:8000::" },
		{ "2001:db8::6", "2001:db8::6", "2001:db8::7" },
		{ "::ffff:192.0.2.0/120", "192.0.2.9", "198.51.100.9" },
		/* Neither family covers the other. */
		{ "0.0.0.0/0", "203.0.113.1", "2001:db8::1" },
		{ "::/0", "2001:db8::1", "203.0.113.1" },
		/* Any entry of a list will do. */
		{ "192.0.2.0/24,2001:db8::/64", "192.0.2.1", "203.0.113.1" },
		{ " 192.0.2.0/24, 2001:db8::/64\n", "2001:db8::1", "203.0.113.1" },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		param_write(test, "subnets", rows[i].subnets);
		KUNIT_EXPECT_TRUE_MSG(test, addr_allowed(test, rows[i].inside), "row %d", i);
		KUNIT_EXPECT_FALSE_MSG(test, addr_allowed(test, rows[i].outside), "row %d", i);
	}
}

static void a_bad_subnet_leaves_the_list_as_it_was(struct kunit *test)
{
	static const char * const bad[] = {
		"node1", "192.0.2", "192.0.2.256", "192.0.2.0/", "/24", "192.0.2.0/33",
		"192.0.2.0/-1", "192.0.2.0/280", "192.0.2.0/24/8", "192.0.2.0/24x",
		"2001:db8::/129", "2001:db8::1::2", "0.0.0.0/0,node1",
		"2001:0db8:0000:0000:0000:0000:0000:0000/000000000064",
	};
	int i;

	param_write(test, "subnets", "198.51.100.0/24");
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		KUNIT_EXPECT_EQ_MSG(test, param_try(test, "subnets", bad[i]), -EINVAL, "%s",
				    bad[i]);
	KUNIT_EXPECT_TRUE(test, addr_allowed(test, "198.51.100.1"));
	KUNIT_EXPECT_FALSE(test, addr_allowed(test, "192.0.2.1"));
}

static void a_device_matches_by_its_whole_name(struct kunit *test)
{
	param_write(test, "devices", "mlx5_1,rxe0\n");
	KUNIT_EXPECT_TRUE(test, device_allowed(test, "mlx5_1"));
	KUNIT_EXPECT_TRUE(test, device_allowed(test, "rxe0"));
	KUNIT_EXPECT_FALSE(test, device_allowed(test, "mlx5_10"));
	KUNIT_EXPECT_FALSE(test, device_allowed(test, "mlx5_"));
	KUNIT_EXPECT_FALSE(test, device_allowed(test, "rxe1"));
}

static void patterns_and_ports_are_refused(struct kunit *test)
{
	static const char * const bad[] = {
		"mlx5_*", "mlx5_?", "mlx5_[01]", "!rxe0", "mlx5_0:1", "rxe0,mlx5_0/1",
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(bad); i++)
		KUNIT_EXPECT_EQ_MSG(test, param_try(test, "devices", bad[i]), -EINVAL, "%s",
				    bad[i]);
}

static void long_names_and_lists_are_refused(struct kunit *test)
{
	char *text = test_alloc(test, SZ_1K + 1);

	memset(text, 'a', IB_DEVICE_NAME_MAX - 1);
	param_write(test, "devices", text);
	KUNIT_EXPECT_TRUE(test, device_allowed(test, text));
	text[IB_DEVICE_NAME_MAX - 1] = 'a';
	KUNIT_EXPECT_EQ(test, param_try(test, "devices", text), -EINVAL);

	memset(text + 1, ',', SZ_1K - 3);
	text[SZ_1K - 2] = 'z';
	param_write(test, "devices", text);
	KUNIT_EXPECT_TRUE(test, device_allowed(test, "z"));
	text[SZ_1K - 1] = 'z';
	KUNIT_EXPECT_EQ(test, param_try(test, "devices", text), -ENOSPC);
}

/* Other suites make connections. */
static void lists_clear(void *test)
{
	param_write(test, "subnets", "");
	param_write(test, "devices", "");
}

static int policy_init(struct kunit *test)
{
	test_defer(test, lists_clear, test);
	return 0;
}

static struct kunit_case policy_cases[] = {
	KUNIT_CASE(an_empty_list_allows_everything),
	KUNIT_CASE(a_subnet_covers_exactly_its_prefix),
	KUNIT_CASE(a_bad_subnet_leaves_the_list_as_it_was),
	KUNIT_CASE(a_device_matches_by_its_whole_name),
	KUNIT_CASE(patterns_and_ports_are_refused),
	KUNIT_CASE(long_names_and_lists_are_refused),
	{}
};

static struct kunit_suite policy_suite = {
	.name = "amrdma_policy",
	.init = policy_init,
	.test_cases = policy_cases,
};

kunit_test_suite(policy_suite);
