/*
 * Where values are at a real function's entry. DWARF often speaks only of the time after the prologue, and the calling
 * convention holds only if the compiler has not changed it. This decides which to believe.
 */
#pragma once

#include "source/values/expressions.h"
#include "source/values/position.h"

/*
 * The parameters come with the locations that DWARF gives there, and get the best that are known. `result` gets its
 * own. Returns false if nothing can be said of the result's register.
 */
bool place_at_entry(const struct code_point *point, Dwarf_Die *function, struct parameter_dies *dies,
		    struct variable *parameters, size_t count, struct variable *result);
