/* Gets ready for a sandbox while it still can: maps what later hits may need, and says what will be missing. */
#pragma once

#include "agent/runtime/sandbox.h"

/* Takes the filters that the process has already, unless more are known. */
void sandbox_inherit(const void *filters, size_t size);

/*
 * Before the program's seccomp() or prctl(), which may set a filter or make reading the clock a fault. Returns what to
 * put back if the kernel refuses.
 */
const struct sandbox *sandbox_before_call(long number, long a, long b, long c);
