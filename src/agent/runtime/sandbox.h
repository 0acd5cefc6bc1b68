/*
 * Keeps the agent within the program's seccomp filters. Every system call of ours goes through system_call(), which
 * runs the filters first. A filter is taken to bind every thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Kept for good, since another thread may be running an older list. */
struct sandbox {
	size_t size;
	uint64_t words[]; /* as base/seccomp_filter.h lists them */
};

/* NULL if there is no filter. */
extern const struct sandbox *sandbox;

/* Whether a call would be made, as far as that does not depend on its arguments. */
bool sandbox_allows(long number);

/* Whether the agent could get into a static program: see arch/start.h. */
bool sandbox_allows_bootstrap(void);

/* Sleeps for the whole time, whatever signals come, in any way that is allowed. */
void nap(uint64_t ns);
