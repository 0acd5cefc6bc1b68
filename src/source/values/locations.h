/* Finds where DWARF says that a variable is, at one point in the code. */
#pragma once

#include "source/values/expressions.h"
#include "source/values/position.h"

/* Sets what the point says about the frame. */
void code_point_find_frame(struct code_point *point, struct source_position *position);

/* It has no pieces if no part of the variable can be read there. */
struct location variable_location(const struct code_point *point, Dwarf_Die *variable, const struct type *type);

/* The bytes from `offset` on. */
struct location location_from(const struct location *location, uint64_t offset);
