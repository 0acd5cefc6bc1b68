#include "source/values/definitions.h"

#include <stdlib.h>

#include "base/hash_map.h"
#include "base/util.h"
#include "source/files/file_pages.h"
#include "source/files/split_units.h"
#include "source/values/skim.h"

#define SIFTINGS_MAX 16 /* after so many, reading all of a package costs less than sifting it again */

/* Those whose names hash alike form a list. A link is 1 + an index, or 0. */
struct definition {
	Dwarf_Die die;
	uint32_t next, last; /* only the first knows the last */
};

struct catalog {
	struct vec definitions;
	struct hash_map first_by_name, seen;
	Dwarf *reading; /* the file, then the one that dwz shares with others, and then NULL */
	Dwarf_CU *last_read;
	const void *released;
	struct hash_map sifted_names, units_read;
	unsigned siftings;
};

static struct hash_map catalogs = {.entries.on_heap = true}; /* by Dwarf * */

static uint64_t hash_name(uint64_t hash, const char *name)
{
	return hash_bytes(hash, name, strlen(name) + 1) | 1;
}

static struct definition *definition_at(struct catalog *catalog, size_t link)
{
	return VEC_AT(&catalog->definitions, struct definition, link - 1);
}

/* What tells this definition from others of its name, or false if the DIE is none. */
static bool identify(Dwarf_Die *die, uint64_t identity[3])
{
	int tag = identity[0] = dwarf_tag(die);

	if (tag_is_struct(tag)) {
		identity[1] = die_number(die, DW_AT_byte_size, 0);
		identity[2] = die_number(die, DW_AT_decl_line, 0);
		return dwarf_hasattr(die, DW_AT_byte_size) && !dwarf_hasattr(die, DW_AT_declaration);
	}
	if (tag != DW_TAG_variable && tag != DW_TAG_enumerator)
		return false;
	identity[1] = die_number(die, DW_AT_const_value, 0);
	identity[2] = dwarf_hasattr(die, DW_AT_location) ? (uintptr_t)die->addr : 0;
	return identity[2] || dwarf_hasattr(die, DW_AT_const_value);
}

static void add(struct catalog *catalog, Dwarf_Die *die, uint64_t scope_hash)
{
	uint64_t identity[3] = {0}, *seen, *first;
	struct definition *head;
	const char *name;
	size_t link;

	if (!identify(die, identity) || !(name = dwarf_diename(die)))
		return;
	seen = hash_map_put(&catalog->seen, hash_name(hash_bytes(scope_hash, identity, sizeof identity), name));
	if (!seen || (*seen)++)
		return;
	first = hash_map_put(&catalog->first_by_name, hash_name(HASH_SEED, name));
	if (!first || !vec_append(&catalog->definitions, &(struct definition){*die}, sizeof *head))
		return;
	link = VEC_COUNT(&catalog->definitions, struct definition);
	if (!*first)
		*first = link;
	head = definition_at(catalog, *first);
	if (head->last)
		definition_at(catalog, head->last)->next = link;
	head->last = link;
}

/* The scopes round the DIE that is being read. */
struct scopes {
	struct catalog *catalog;
	const char *names[DIE_DEPTH_MAX];
	uint64_t keys[DIE_DEPTH_MAX];
};

static uint64_t mix(uint64_t key, uint64_t word)
{
	key = (key ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return key ^ key >> 32;
}

/* The linker has given equal names one address, but for those that lie in the DIE itself. */
static uint64_t key_of_name(uint64_t key, const Dwarf_Attribute *attribute, const char *name)
{
	return attribute && attribute->form == DW_FORM_string ? hash_name(key, name) : mix(key, (uintptr_t)name);
}

/* Most definitions come from headers, and this tells the repeats without a look at their names' text. */
static bool is_repeat(struct catalog *catalog, struct skimmed *skimmed, uint64_t key)
{
	static const enum skimmed_attribute telling[] = {SKIMMED_SIZE, SKIMMED_LINE, SKIMMED_CONSTANT};
	uint64_t *seen;

	if (skimmed_attribute(skimmed, SKIMMED_LOCATION) || skimmed_attribute(skimmed, SKIMMED_ORIGIN))
		return false;
	key = mix(mix(key, skimmed->tag), skimmed->present);
	for (size_t i = 0; i < COUNT_OF(telling); i++) {
		uint64_t number = 0;

		attribute_number(skimmed_attribute(skimmed, telling[i]), &number);
		key = mix(key, number);
	}
	seen = hash_map_put(&catalog->seen, key | 1);
	return seen && (*seen)++;
}

static enum skim_next read_die(struct skimmed *skimmed, void *context)
{
	bool is_scope = tag_is_struct(skimmed->tag) || skimmed->tag == DW_TAG_namespace ||
			skimmed->tag == DW_TAG_enumeration_type;
	Dwarf_Attribute *name = skimmed_attribute(skimmed, SKIMMED_NAME);
	struct scopes *scopes = context;
	uint64_t scope_hash = HASH_SEED;
	size_t depth = skimmed->depth;

	if (depth >= DIE_DEPTH_MAX ||
	    (!is_scope && skimmed->tag != DW_TAG_variable && skimmed->tag != DW_TAG_enumerator))
		return SKIM_PAST;
	scopes->names[depth] = dwarf_formstring(name) ?: "";
	scopes->keys[depth] = key_of_name(scopes->keys[depth - 1], name, scopes->names[depth]);
	if (!is_repeat(scopes->catalog, skimmed, scopes->keys[depth])) {
		for (size_t i = 1; i < depth; i++)
			scope_hash = hash_name(scope_hash, scopes->names[i]);
		add(scopes->catalog, &skimmed->die, scope_hash);
	}
	return is_scope ? SKIM_INTO : SKIM_PAST;
}

static void read_unit(struct catalog *catalog, Dwarf_Die *unit, uint8_t type)
{
	uint64_t *is_read = unit->addr ? hash_map_put(&catalog->units_read, (uintptr_t)unit->cu) : NULL;

	if (is_read && !(*is_read)++ && (type != DW_UT_skeleton || split_unit(unit->cu, unit)))
		skim_unit(unit, read_die, &(struct scopes){catalog});
}

static void read_next_unit(struct catalog *catalog, Dwarf *dwarf)
{
	Dwarf_Die unit;
	uint8_t type;

	if (dwarf_get_units(catalog->reading, catalog->last_read, &catalog->last_read, NULL, &type, &unit, NULL)) {
		catalog->reading = catalog->reading == dwarf ? dwarf_getalt(dwarf) : NULL;
		catalog->last_read = NULL;
	} else if (unit.addr) {
		release_pages_before(catalog->reading, unit.addr, &catalog->released);
		read_unit(catalog, &unit, type);
	}
}

static size_t link_after(struct catalog *catalog, const char *name, size_t cursor)
{
	return cursor ? definition_at(catalog, cursor)->next
		      : hash_map_get(&catalog->first_by_name, hash_name(HASH_SEED, name));
}

/*
 * A unit of a package is dear to unpack, so only those that have the name are read, until one defines it. Other units
 * are read as ever. Returns false if it cannot tell that there is nothing more.
 */
static bool sift_package(struct catalog *catalog, Dwarf *dwarf, const char *name, size_t cursor)
{
	uint64_t key = hash_name(HASH_SEED, name), *is_sifted;
	struct vec offsets = {.on_heap = true};
	bool is_sure;
	uint8_t type;

	if (hash_map_get(&catalog->sifted_names, key))
		return true;
	if (!package_strings(dwarf).size || dwarf_getalt(dwarf) || catalog->siftings == SIFTINGS_MAX)
		return false;
	catalog->siftings++;
	is_sure = package_find_name(dwarf, name, &offsets);
	for (Dwarf_CU *cu = NULL; is_sure && !link_after(catalog, name, cursor);) {
		Dwarf_Die unit;

		if (dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit, NULL)) {
			if ((is_sifted = hash_map_put(&catalog->sifted_names, key)))
				*is_sifted = true;
			break;
		}
		if (type != DW_UT_skeleton || !package_unit_lacks(cu, name, &offsets))
			read_unit(catalog, &unit, type);
	}
	vec_free(&offsets);
	return is_sure;
}

static struct catalog *catalog_of(Dwarf *dwarf)
{
	uint64_t *known = hash_map_put(&catalogs, (uintptr_t)dwarf);
	struct catalog *catalog;

	if (known && !*known && (catalog = calloc(1, sizeof *catalog))) {
		catalog->reading = dwarf;
		*known = (uintptr_t)catalog;
	}
	return known ? (struct catalog *)*known : NULL;
}

bool next_definition(Dwarf *dwarf, const char *name, size_t *cursor, Dwarf_Die *found)
{
	struct catalog *catalog = catalog_of(dwarf);

	while (catalog) {
		size_t link = link_after(catalog, name, *cursor);

		if (link) {
			*cursor = link;
			*found = definition_at(catalog, link)->die;
			if (strcmp(dwarf_diename(found) ?: "", name) == 0)
				return true;
		} else if (catalog->reading && !sift_package(catalog, dwarf, name, *cursor)) {
			read_next_unit(catalog, dwarf);
		} else if (!link_after(catalog, name, *cursor)) {
			break;
		}
	}
	return false;
}
