/* What one unit declares, and within what. DWARF has no links to parents, so each unit is read once, at first need. */
#pragma once

#include "base/vec.h"
#include "source/values/dies.h"

#define QUALIFIED_MAX 1024

struct unit_entry {
	Dwarf_Die die;
	uint32_t parent; /* 1 + its index, or 0 */
};

struct unit_index {
	/* Of struct unit_entry, in the file's order: namespaces, structs, enums, enumerators, functions and globals. */
	struct vec entries;
	struct vec imports;    /* of Dwarf_Die: the partial units that it includes */
	bool describes_values; /* it was not built with only line tables in mind */
};

/* For the unit that holds the DIE. It is empty if memory is out. */
const struct unit_index *unit_index(Dwarf_Die *die);

/* Appends the index of the DIE's unit, and those of all that it includes, unless the vector has them already. */
void unit_indexes_add(Dwarf_Die *die, struct vec *indexes);

/* Moves to what an entry of an index was declared in. Returns false at the top. */
bool die_go_to_parent(Dwarf_Die *die);

/*
 * Writes a name as in a::b::c, without the namespaces that the source may leave out, and cut if it is too long. An
 * enumerator's has its enum's name only if that is `with_enum`.
 */
void qualified_name(Dwarf_Die *die, bool with_enum, char name[QUALIFIED_MAX]);
