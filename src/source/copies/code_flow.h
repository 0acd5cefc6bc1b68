/* Follows a function's jumps, to find where a piece of it is entered when the compiler has not said so. */
#pragma once

#include "core/modules/module.h"

struct code_range {
	uintptr_t start, end;
};

/*
 * Appends, as uintptr_t, the instructions at which paths through the function first meet these ranges. No path meets
 * two of them unless it goes round a loop. Code that is not optimised is entered at its lowest address. The module's
 * functions must be loaded. Returns false if memory ran out.
 */
bool flow_find_starts(struct module *module, const struct vec *ranges, bool is_optimised, struct vec *starts);

/* Whether code in the ranges jumps to this address. */
bool flow_jumps_to(struct module *module, const struct vec *ranges, uintptr_t address);
