/* Finds the functions that libc may run with all signals blocked, where a breakpoint would kill the process. */
#pragma once

#include "core/modules/functions.h"
#include "core/modules/symbols.h"

/* Either may be NULL. */
bool may_run_blocked(struct module *module, const struct function *function);

/* An allocator that stands in for libc's is the only other code that libc calls at such times. */
static inline bool module_is_allocator(struct module *module)
{
	return !module_is_system(module) && symbol_export(module, "free");
}
