/* Reads registers by their DWARF numbers, on the light hit path where that has them. */
#pragma once

#include "language/scope.h"

/* All 64 bits of an integer register, or null. */
const struct node *register_value(uint64_t number, enum moment moment);

/* Appends the pieces for a register's first `size` bytes. */
void location_add_register(struct location *location, uint64_t number, uint64_t size, enum moment moment);

/* A piece that does not fit is left out, and so is null. */
void location_add(struct location *location, struct piece piece);
