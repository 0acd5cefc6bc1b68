/* Rust's enums with data. */
#pragma once

#include "language/type.h"
#include "source/values/dies.h"

typedef const struct type *type_reader(Dwarf *dwarf, Dwarf_Die *member);

/* Reads a struct's DW_TAG_variant_part. The type stays opaque if that cannot be done. */
void read_variants(Dwarf *dwarf, Dwarf_Die *part, type_reader *type_of, struct type *type);
