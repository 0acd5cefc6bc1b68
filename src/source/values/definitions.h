/* Finds structs, globals and enumerators in the units that a site's own does not lead to. */
#pragma once

#include "source/values/dies.h"

/*
 * Gives the next definition with this unqualified name. One that many units repeat is given once. `cursor` starts as
 * 0. Each unit is read once, and only when those before it have nothing more to give.
 */
bool next_definition(Dwarf *dwarf, const char *name, size_t *cursor, Dwarf_Die *found);
