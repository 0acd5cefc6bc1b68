/* Makes a `struct type` of each type that DWARF describes, once. */
#pragma once

#include "language/type.h"
#include "source/values/dies.h"

/*
 * The type of a variable, a member or a function's result. It is opaque if it cannot be read. `dwarf` is the module's,
 * where the definitions of declared structs are looked for.
 */
const struct type *type_of(Dwarf *dwarf, Dwarf_Die *die);

/* The type that the DIE itself is. */
const struct type *type_from_die(Dwarf *dwarf, Dwarf_Die *die);
