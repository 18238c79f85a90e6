// SPDX-License-Identifier: MIT
/* The version that this library was built as, which need not be that of a program's headers. */
#include <amrdma.h>

const char *amrdma_version(void)
{
	return AMRDMA_VERSION;
}
