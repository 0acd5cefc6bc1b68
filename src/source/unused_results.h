/* A compiler may take away a local function's result if no caller uses it. DWARF does not say so, but the callers do.
 */
#pragma once

#include "source/values/expressions.h"

/* In the order of their weight. */
enum result_need { NEEDED_BY_NONE, NEED_UNKNOWN, NEEDED_BY_SOME };

/* For the entry of a function that returns in the integer register. */
enum result_need result_need(const struct code_point *entry, Dwarf_Die *function);
