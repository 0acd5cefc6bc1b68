/* Finds a function's parameters and result from their types alone. */
#pragma once

#include "language/scope.h"

/*
 * Fills in each location, as the calling convention has it at a real entry. The parameters' nodes are MOMENT_ENTRY, and
 * the result's MOMENT_RETURN. `result` may be NULL, which is taken as void. A value whose type does not say how it is
 * passed gets no pieces, and neither does any whose place depends on it.
 */
void place_call(struct variable *parameters, size_t count, struct variable *result);
