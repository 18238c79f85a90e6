/* SPDX-License-Identifier: MIT */
/* Valgrind cannot see what the module writes. Its requests cost nothing when it is not there. */
#ifndef AMR_MEMCHECK_H
#define AMR_MEMCHECK_H

#if __has_include("valgrind/memcheck.h")
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND	0
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(data, size)	((void)(data), (void)(size))
#endif

#endif
