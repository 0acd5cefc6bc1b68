#include "source/values/unit_index.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash_map.h"
#include "base/util.h"

static struct hash_map by_unit = {.entries.on_heap = true}; /* from a Dwarf_CU * */

static bool is_indexed(Dwarf_Die *die, int parent_tag)
{
	int tag = dwarf_tag(die);

	if (tag == DW_TAG_variable)
		return parent_tag != DW_TAG_subprogram && parent_tag != DW_TAG_lexical_block &&
		       parent_tag != DW_TAG_inlined_subroutine;
	if (tag == DW_TAG_member) /* a static one, before DWARF 5 */
		return dwarf_hasattr(die, DW_AT_declaration);
	return tag_is_struct(tag) || tag == DW_TAG_namespace || tag == DW_TAG_enumeration_type ||
	       tag == DW_TAG_enumerator || tag == DW_TAG_subprogram;
}

static void read_unit(Dwarf_Die *unit, struct unit_index *index)
{
	bool is_rust = die_language(unit) == LANGUAGE_RUST;
	uint32_t parents[DIE_DEPTH_MAX] = {0};
	struct die_walk walk = {.path = {*unit}};

	for (Dwarf_Die *die, imported; (die = die_walk_next(&walk, true));) {
		int tag = dwarf_tag(die);

		parents[walk.depth] = parents[walk.depth - 1];
		if (is_indexed(die, dwarf_tag(die - 1)) &&
		    vec_append(&index->entries, &(struct unit_entry){*die, parents[walk.depth]},
			       sizeof(struct unit_entry)))
			parents[walk.depth] = VEC_COUNT(&index->entries, struct unit_entry);
		if (tag == DW_TAG_imported_unit && die_follow(die, DW_AT_import, &imported))
			vec_append(&index->imports, &imported, sizeof imported);

		/* Rust describes the types of generic arguments even then. */
		index->describes_values |=
			(tag == DW_TAG_formal_parameter && dwarf_tag(die - 1) != DW_TAG_subroutine_type &&
			 !dwarf_hasattr(die - 1, DW_AT_declaration)) ||
			(tag == DW_TAG_variable && dwarf_hasattr_integrate(die, DW_AT_type)) ||
			(tag == DW_TAG_base_type && !is_rust);
	}
}

const struct unit_index *unit_index(Dwarf_Die *die)
{
	static const struct unit_index empty;
	uint64_t *known = die->cu ? hash_map_put(&by_unit, (uintptr_t)die->cu) : NULL;
	struct unit_index *index;
	Dwarf_Die unit;

	if (known && *known)
		return (const struct unit_index *)*known;
	if (!known || !dwarf_diecu(die, &unit, NULL, NULL) || !(index = calloc(1, sizeof *index)))
		return &empty;
	index->entries.on_heap = index->imports.on_heap = true;
	*known = (uintptr_t)index;
	read_unit(&unit, index);
	return index;
}

static void add_once(const struct unit_index *index, struct vec *indexes)
{
	VEC_EACH(indexes, const struct unit_index *, known)
		if (*known == index)
			return;
	vec_append(indexes, &index, sizeof(void *));
}

void unit_indexes_add(Dwarf_Die *die, struct vec *indexes)
{
	size_t next = VEC_COUNT(indexes, void *);

	for (add_once(unit_index(die), indexes); next < VEC_COUNT(indexes, void *); next++) {
		const struct unit_index *index = *VEC_AT(indexes, const struct unit_index *, next);

		VEC_EACH(&index->imports, Dwarf_Die, imported)
			add_once(unit_index(imported), indexes);
	}
}

static int compare_entry(const void *address, const void *entry)
{
	return COMPARE((uintptr_t)address, (uintptr_t)((const struct unit_entry *)entry)->die.addr);
}

bool die_go_to_parent(Dwarf_Die *die)
{
	Dwarf_Die declaration = die_declaration(die);
	const struct vec *entries = &unit_index(&declaration)->entries;
	const struct unit_entry *entry = NULL;

	if (entries->size)
		entry = bsearch(declaration.addr, entries->data, entries->size / sizeof *entry, sizeof *entry,
				compare_entry);
	if (!entry || !entry->parent)
		return false;
	*die = VEC_AT(entries, struct unit_entry, entry->parent - 1)->die;
	die_follow(die, DW_AT_signature, die);
	return true;
}

static bool is_left_out(Dwarf_Die *scope, bool with_enum)
{
	const char *name = dwarf_diename(scope);

	if (!name || (dwarf_tag(scope) == DW_TAG_enumeration_type && !with_enum))
		return true;

	/* Not every compiler marks the standard libraries' inline namespaces. */
	return dwarf_tag(scope) == DW_TAG_namespace &&
	       (die_flag(scope, DW_AT_export_symbols) || strcmp(name, "__cxx11") == 0 || strcmp(name, "__1") == 0);
}

void qualified_name(Dwarf_Die *die, bool with_enum, char name[QUALIFIED_MAX])
{
	const char *parts[DIE_DEPTH_MAX] = {dwarf_diename(die) ?: ""};
	size_t count = 1, length = 0;
	Dwarf_Die scope = *die;

	for (size_t depth = 1; depth < DIE_DEPTH_MAX && die_go_to_parent(&scope); depth++)
		if (!is_left_out(&scope, with_enum))
			parts[count++] = dwarf_diename(&scope);
	while (count-- && length < QUALIFIED_MAX)
		length += snprintf(name + length, QUALIFIED_MAX - length, "%s%s", parts[count], count ? "::" : "");
}
