/* What a struct's members do not say: whether it is a string, and how a call passes it. */
#pragma once

#include "language/type.h"
#include "source/values/dies.h"

/* Fills in the size and layout of a standard library's string, even from a mere declaration. False for other types. */
bool describe_standard_string(Dwarf_Die *die, struct type *type);

/* Moves from a struct to the type of a member, and adds that member's offset. */
bool enter_member(Dwarf_Die *type, const char *name, uint32_t *offset);

/* Sets data_offset and length_offset for one of Rust's structs, by the names of those members. */
bool find_data_and_length(Dwarf_Die *die, const char *data_name, const char *length_name, struct type *type);

/* Whether C++ passes the address of a copy. It also does if that holds for a member or a base, which is not checked. */
bool class_is_passed_by_reference(Dwarf_Die *definition);
