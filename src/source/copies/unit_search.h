/*
 * Picks the units of a module's DWARF that may say something about a name, by searching their bytes for it and for
 * what refers to it. That is many times faster than parsing them, and pages are given back once they are searched.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/hash_map.h"

struct unit_search {
	/* Gets the unit's DIE: for a split unit, the one in its .dwo file. */
	void (*visit)(struct unit_search *search, Dwarf_Die *unit);
	bool lacks_units; /* a .dwo file is missing */
	bool failed;	  /* memory ran out */

	struct vec offsets; /* of uint32_t: those of strings and DIEs, which a unit may hold to refer to them */
	struct hash_map visited;
};

/* Visits at least the units that have a function named `name` or `name<...>`, and those that refer to a followed DIE.
 */
void search_units_by_name(Dwarf *dwarf, const char *name, struct unit_search *search);

/* For the visitor. */
void search_follow(struct unit_search *search, Dwarf_Die *die);

/* Visits at least the units whose line tables name a file with this last component. */
void search_units_by_file(Dwarf *dwarf, const char *name, struct unit_search *search);
