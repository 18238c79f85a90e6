/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FUZZ_LINUX_KERNEL_H
#define FUZZ_LINUX_KERNEL_H

#include <endian.h>
#include <linux/types.h>

#define U8_MAX		255
#define ALIGN(x, a)	(((x) + (a) - 1) / (a) * (a))

#define le16_to_cpu	le16toh
#define le32_to_cpu	le32toh
#define le64_to_cpu	le64toh

#endif
