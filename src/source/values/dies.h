/* Small questions about DWARF's entries, which are called DIEs. The file is untrusted, so no chain is followed far. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

#define DIE_DEPTH_MAX 96

/* NOLINTBEGIN(bugprone-macro-parentheses): `child` is a name */
#define EACH_CHILD(parent, child)                                                                        \
	for (Dwarf_Die child, *child##_more = dwarf_child(parent, &child) ? NULL : &child; child##_more; \
	     child##_more = dwarf_siblingof(&child, &child) ? NULL : &child)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These look at the DIE's abstract origin and its declaration too. `found` may be `die`. */
bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *found);
bool die_flag(Dwarf_Die *die, unsigned attribute);
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
const char *die_text(Dwarf_Die *die, unsigned attribute);
const char *die_file(Dwarf_Die *die, unsigned attribute); /* a path, or NULL */
const char *die_symbol(Dwarf_Die *die);			  /* its linkage name, or else its name, or NULL */

/* Extends a constant by its sign only if its form has one. */
bool attribute_number(Dwarf_Attribute *attribute, uint64_t *number);

/* What the DIE is a copy of, and where that was first declared. Each may be the DIE itself. */
Dwarf_Die die_origin(Dwarf_Die *die);
Dwarf_Die die_declaration(Dwarf_Die *die);

/* A DIE's type without typedefs and qualifiers. Returns false for void. */
bool die_plain_type(Dwarf_Die *die, Dwarf_Die *type);

enum source_language { LANGUAGE_OTHER, LANGUAGE_C, LANGUAGE_CXX, LANGUAGE_RUST, LANGUAGE_GO };
enum source_language die_language(Dwarf_Die *die);

static inline bool tag_is_struct(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* A walk through what lies under path[0], parents first. It starts with a depth of 0, and is at path[depth]. */
struct die_walk {
	size_t depth;
	Dwarf_Die path[DIE_DEPTH_MAX];
};

/* Moves on, past the present DIE's children unless `descend`. Returns NULL at the end. */
Dwarf_Die *die_walk_next(struct die_walk *walk, bool descend);
