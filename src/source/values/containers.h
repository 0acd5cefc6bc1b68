/* The standard libraries' types that a program uses as it would a pointer, a number or an array. */
#pragma once

#include "language/type.h"
#include "source/values/dies.h"

/* Fills in the layout of a vector or a slice, and gives the type of its elements. False for other types. */
bool describe_list(Dwarf_Die *die, struct type *type, Dwarf_Die *element);

/* Sets `stands_for` in a smart pointer, an atomic and the like, whose members must have been read. */
void describe_wrapper(Dwarf_Die *die, struct type *type);
