/* Writes types as the source would. */
#pragma once

#include "source/values/dies.h"

#define DECLARATION_MAX 512

/* As in `const char *name`, cut if it is too long. `type` is NULL for void, and `name` may be empty. */
void write_declaration(Dwarf_Die *type, const char *name, char text[DECLARATION_MAX]);

/* The same, with the type that this variable, parameter or function has. */
void write_declaration_of(Dwarf_Die *die, const char *name, char text[DECLARATION_MAX]);

/* How many elements one dimension of an array has, or 0 if that is not fixed. */
uint64_t subrange_length(Dwarf_Die *subrange);
