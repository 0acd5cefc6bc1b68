/* Go's DWARF describes its own kinds of types by the structs that the runtime makes them of. */
#pragma once

#include "language/type.h"
#include "source/values/dies.h"

typedef const struct type *type_finder(Dwarf *dwarf, Dwarf_Die *die);

/* Fills in a string, a slice, an interface and their like, but keeps the name. Returns false for any other type. */
bool read_go_kind(Dwarf *dwarf, Dwarf_Die *die, type_finder *type_from_die, struct type *type);
