/* Where sites in Go code may lie, and at which a call ends. */
#pragma once

#include "core/modules/functions.h"

/* Why no site may lie at this address of a function that has FUNCTION_GO, or NULL. */
const char *go_site_refused(const struct module *module, const struct function *function, uintptr_t address);

/* Whether it may run with signals blocked, where a breakpoint would kill the process. */
bool go_may_run_blocked(const struct module *module, const struct function *function);

/* Whether it belongs to the runtime, to package syscall, or to what these use. */
bool go_is_system_code(const struct go_function *function);

/* Whether it is assembly, and some assembly of its package may hold a value where a hit would change it. */
bool go_package_holds_scratch(const struct module *module, const struct go_function *function);

/* The first module with Go code, or NULL. No other's can be probed. */
struct module *go_module(void);

/* A site just before a return. */
struct go_exit {
	uintptr_t address;
	struct function *function;
	uint32_t frame_size; /* how far the stack pointer there is below that of the entry */
	bool is_after;	     /* the hit is to come after the instruction */
};

/* Why the end of a call cannot be seen, or NULL. Unless `exits` is NULL, appends a struct go_exit for each. */
const char *go_find_exits(const struct module *module, struct function *function, struct vec *exits);
