/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FUZZ_LINUX_MATH64_H
#define FUZZ_LINUX_MATH64_H

#define div64_u64(dividend, divisor)	((dividend) / (divisor))

#endif
