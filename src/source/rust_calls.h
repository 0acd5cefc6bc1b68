/* Finds a Rust function's parameters and result from their types, for when DWARF does not say where they arrive. */
#pragma once

#include "language/scope.h"

/* Like place_call(). Rust promises no convention, so this has only the rules that are known for version 1.`version`. */
void place_rust_call(struct variable *parameters, size_t count, struct variable *result, long version);
