/* A module's functions by address, and what reading their code shows. */
#pragma once

#include "core/modules/find_functions.h"

/* The first function that starts at or above the address, or NULL. */
struct function *function_from(const struct module *module, uintptr_t address);

/* A function's neighbours, or NULL. They need not lie beside it in memory. */
struct function *function_next(const struct module *module, const struct function *function);
struct function *function_previous(const struct module *module, const struct function *function);

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define EACH_FUNCTION(module, it) \
	for (struct function *it = function_from(module, 0); it; it = function_next(module, it))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The last function that starts at or below the address, and the innermost that holds it; or NULL. */
struct function *function_before(const struct module *module, uintptr_t address);
struct function *function_at(const struct module *module, uintptr_t address);

/* Returns the function's flags, facts included. With `visit`, also reports the jumps that leave it. */
unsigned function_scan(const struct module *module, struct function *function, jump_visitor *visit, void *context);

/* The same for a caller that needs only FLOW_FACTS. */
unsigned function_flow(const struct module *module, struct function *function);

/* How many bytes after the function are filler that never runs. */
size_t function_dead_after(const struct module *module, struct function *function);
