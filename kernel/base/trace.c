// SPDX-License-Identifier: GPL-2.0
/* Defines the tracepoints of trace.h. Their names and fields are part of the released ABI. */
#define CREATE_TRACE_POINTS
#include "base/trace.h"
