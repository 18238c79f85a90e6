/* SPDX-License-Identifier: GPL-2.0 */
/* The library's private headers, for tests of what the public one does not reach. */
#ifndef UNIT_LIBRARY_H
#define UNIT_LIBRARY_H

#include "channel/channel.h"
#include "job/job.h"

#endif
