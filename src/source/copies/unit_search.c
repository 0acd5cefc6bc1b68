#include "source/copies/unit_search.h"

#include <dwarf.h>

#include "base/util.h"
#include "source/files/file_pages.h"
#include "source/files/sections.h"
#include "source/files/split_units.h"
#include "source/values/skim.h"

#define FEW_OFFSETS 4	   /* up to so many are searched for one by one */
#define REFERENCE_ROUNDS 4 /* a copy refers to an abstract function, and that to a declaration */

struct section {
	struct bytes bytes;
	Dwarf *dwarf;
	const void *released;
};

/* What a unit's bytes are searched for. */
struct needles {
	const char *text; /* or NULL */
	const uint32_t *offsets;
	size_t count;
	uint8_t has_low_half[1 << 16]; /* these two serve for many offsets */
	struct hash_map set;
};

/* `name` is what follows .debug_ */
static struct section find_section(Dwarf *dwarf, const char *name)
{
	struct bytes bytes = debug_section(dwarf_getelf(dwarf), name);

	return (struct section){bytes, dwarf, bytes.data};
}

static void release_up_to(struct section *section, size_t offset)
{
	if (section->bytes.size)
		release_pages_before(section->dwarf, section->bytes.data + MIN(offset, section->bytes.size),
				     &section->released);
}

/* Like memmem(), which is slow for short needles. It tests the first and the middle byte at 16 places at once. */
static const uint8_t *find_bytes(struct bytes bytes, const void *needle, size_t size)
{
	typedef uint8_t lanes __attribute__((vector_size(16), aligned(1), may_alias));
	typedef uint64_t halves __attribute__((vector_size(16)));
	const uint8_t *wanted = needle;
	size_t at = 0, middle = (size - 1) / 2;

	for (; at + size + sizeof(lanes) <= bytes.size; at += sizeof(lanes)) {
		const uint8_t *here = bytes.data + at, *found;
		halves hits = (halves)((*(const lanes *)here == wanted[0]) &
				       (*(const lanes *)(here + middle) == wanted[middle]));

		found = hits[0] | hits[1] ? memmem(here, sizeof(lanes) + size - 1, needle, size) : NULL;
		if (found)
			return found;
	}
	return at < bytes.size ? memmem(bytes.data + at, bytes.size - at, needle, size) : NULL;
}

/* The text, where it ends a string or template arguments follow. */
static const uint8_t *find_text(struct bytes bytes, const char *text)
{
	const uint8_t *end = bytes.data + bytes.size, *found;
	size_t length = strlen(text);

	for (; (found = find_bytes(bytes, text, length)); bytes = (struct bytes){found + 1, end - found - 1})
		if (found + length < end && (!found[length] || found[length] == '<' || found[length] == ' '))
			return found;
	return NULL;
}

static void add_offset(struct unit_search *search, uint32_t offset)
{
	search->failed |= !vec_append(&search->offsets, &offset, sizeof offset);
}

/* A linker stores a string as the tail of another. With `as_tail`, those that end in the text count too. */
static void add_string_offsets(struct unit_search *search, struct section strings, const char *text, bool as_tail)
{
	for (size_t start = 0; start < strings.bytes.size; start += RELEASED_AT_ONCE) {
		struct bytes rest = bytes_part(strings.bytes, start, RELEASED_AT_ONCE + strlen(text));
		const uint8_t *end = rest.data + rest.size, *found;

		for (; (found = find_text(rest, text)); rest = (struct bytes){found + 1, end - found - 1}) {
			size_t offset = found - strings.bytes.data;

			add_offset(search, offset);
			while (as_tail && offset && strings.bytes.data[offset - 1])
				add_offset(search, --offset);
		}
		release_up_to(&strings, start + RELEASED_AT_ONCE);
	}
}

/* Takes the offsets from `first` on. They are copied, since a visitor adds more. */
static struct needles *needles_make(struct unit_search *search, struct vec *memory, const char *text, size_t first)
{
	size_t count = VEC_COUNT(&search->offsets, uint32_t) - first;
	struct needles *needles = vec_grow(memory, sizeof *needles + count * sizeof(uint32_t));
	uint32_t *offsets;

	search->failed |= !needles;
	if (!needles)
		return NULL;
	offsets = (uint32_t *)(needles + 1);
	needles->text = text;
	needles->offsets = offsets;
	needles->count = count;
	for (size_t i = 0; i < count; i++) {
		uint64_t *member;

		offsets[i] = *VEC_AT(&search->offsets, uint32_t, first + i);
		member = hash_map_put(&needles->set, offsets[i] + UINT64_C(1));
		needles->has_low_half[(uint16_t)offsets[i]] = true;
		search->failed |= !member;
		if (member)
			*member = true;
	}
	return needles;
}

static void needles_free(struct vec *memory)
{
	if (memory->data)
		hash_map_free(&((struct needles *)memory->data)->set);
	vec_free(memory);
}

static bool has_needle(struct bytes bytes, const struct needles *needles)
{
	uint32_t word;

	for (size_t i = 0; needles->count <= FEW_OFFSETS && i < needles->count; i++)
		if (find_bytes(bytes, &needles->offsets[i], sizeof word))
			return true;
	for (size_t at = 0; needles->count > FEW_OFFSETS && at + sizeof word <= bytes.size; at++) {
		memcpy(&word, bytes.data + at, sizeof word);
		if (needles->has_low_half[(uint16_t)word] && hash_map_get(&needles->set, word + UINT64_C(1)))
			return true;
	}
	return needles->text && bytes.size && find_text(bytes, needles->text);
}

static bool section_offset(Dwarf_Die *unit, unsigned name, Dwarf_Word *offset)
{
	Dwarf_Attribute attribute;

	return !dwarf_formudata(dwarf_attr(unit, name, &attribute), offset);
}

/* Clang's DWARF 5 names a string by its index in a table of the unit's own, whose header is 8 bytes long. */
static struct bytes string_offsets_of(Dwarf_Die *unit, const struct section *tables)
{
	Dwarf_Word base;

	if (!tables->bytes.size || !section_offset(unit, DW_AT_str_offsets_base, &base))
		return (struct bytes){0};
	return bytes_part(tables->bytes, base, bytes_word(tables->bytes, base - 8));
}

static bool split_unit_has(Dwarf_Die *split, const char *text)
{
	Dwarf *dwarf = dwarf_cu_getdwarf(split->cu);
	struct bytes strings = find_section(dwarf, "str.dwo").bytes, info = find_section(dwarf, "info.dwo").bytes;

	return (strings.size && find_text(strings, text)) || (info.size && find_text(info, text));
}

static bool may_be_in_split_unit(Dwarf_CU *skeleton, const struct needles *needles)
{
	struct bytes dies, offsets;

	return needles->text && (!package_unit_bytes(skeleton, &dies, &offsets) || has_needle(offsets, needles) ||
				 (dies.size && find_text(dies, needles->text)));
}

static bool open_split(struct unit_search *search, Dwarf_CU *skeleton, Dwarf_Die *split)
{
	bool found = split_unit(skeleton, split);

	search->lacks_units |= !found;
	return found;
}

static enum skim_next stop_at_function(struct skimmed *skimmed, void *context)
{
	Dwarf_Attribute *name = skimmed_attribute(skimmed, SKIMMED_NAME);
	Dwarf_Attribute *origin = skimmed_attribute(skimmed, SKIMMED_ORIGIN);
	const struct needles *needles = context;
	const char *text;
	uint32_t offset;

	if (skimmed->tag != DW_TAG_subprogram && skimmed->tag != DW_TAG_inlined_subroutine)
		return SKIM_INTO;
	if (origin && (origin->form == DW_FORM_ref_addr || origin->form == DW_FORM_GNU_ref_alt ||
		       origin->form == DW_FORM_ref_sup4)) {
		memcpy(&offset, origin->valp, sizeof offset);
		if (hash_map_get(&needles->set, offset + UINT64_C(1)))
			return SKIM_STOP;
	}
	if (!name || !needles->text)
		return SKIM_INTO;
	if (name->form == DW_FORM_strp) {
		memcpy(&offset, name->valp, sizeof offset);
		return needles->has_low_half[(uint16_t)offset] && hash_map_get(&needles->set, offset + UINT64_C(1))
			       ? SKIM_STOP
			       : SKIM_INTO;
	}
	text = dwarf_formstring(name);
	return text && (name->form == DW_FORM_string ? !!strstr(text, needles->text) : starts_with(text, needles->text))
		       ? SKIM_STOP
		       : SKIM_INTO;
}

/* Four bytes often match by chance, and a name may be that of something else. */
static bool has_function(Dwarf_Die *unit, const struct needles *needles)
{
	return !skim_unit(unit, stop_at_function, (void *)needles);
}

static void visit_once(struct unit_search *search, Dwarf_Die *unit)
{
	uint64_t *visited = hash_map_put(&search->visited, (uintptr_t)unit->addr);

	search->failed |= !visited;
	if (visited && !(*visited)++)
		search->visit(search, unit);
}

static void search_round(Dwarf *dwarf, const struct needles *needles, struct unit_search *search)
{
	struct section info = find_section(dwarf, "info"), tables = find_section(dwarf, "str_offsets");
	Dwarf_Die unit, split;
	uint8_t type;

	for (Dwarf_CU *cu = NULL; !dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit, NULL);) {
		Dwarf_Off start, end;

		if (type == DW_UT_skeleton && may_be_in_split_unit(cu, needles) && open_split(search, cu, &split) &&
		    split_unit_has(&split, needles->text))
			visit_once(search, &split);
		if (type != DW_UT_compile && type != DW_UT_partial)
			continue;
		start = dwarf_dieoffset(&unit) - dwarf_cuoffset(&unit);
		if (dwarf_nextcu(dwarf, start, &end, NULL, NULL, NULL, NULL))
			break;
		if ((has_needle(string_offsets_of(&unit, &tables), needles) ||
		     has_needle(bytes_part(info.bytes, start, end - start), needles)) &&
		    has_function(&unit, needles))
			visit_once(search, &unit);
		release_up_to(&info, end);
	}
}

/* Whether a function's DIE may take its name from another unit, as after LTO or dwz. These are pairs of LEB128s. */
static bool has_far_references(Dwarf *dwarf)
{
	static const uint8_t pairs[][2] = {{DW_AT_abstract_origin, DW_FORM_ref_addr},
					   {DW_AT_specification, DW_FORM_ref_addr}};
	struct bytes abbreviations = find_section(dwarf, "abbrev").bytes;

	return find_bytes(abbreviations, pairs[0], sizeof pairs[0]) ||
	       find_bytes(abbreviations, pairs[1], sizeof pairs[1]);
}

static void search_file(Dwarf *dwarf, const char *name, struct unit_search *search)
{
	size_t searched = 0;

	add_string_offsets(search, find_section(dwarf, "str"), name, false);
	add_string_offsets(search, (struct section){package_strings(dwarf), dwarf}, name, false);
	for (int round = 0; round < REFERENCE_ROUNDS; round++) {
		struct vec memory = {0};
		const struct needles *needles = needles_make(search, &memory, round ? NULL : name, searched);

		searched = VEC_COUNT(&search->offsets, uint32_t);
		if (needles)
			search_round(dwarf, needles, search);
		needles_free(&memory);
		if (searched == VEC_COUNT(&search->offsets, uint32_t) || !has_far_references(dwarf))
			break;
	}
}

static void search_end(struct unit_search *search)
{
	vec_free(&search->offsets);
	hash_map_free(&search->visited);
}

void search_units_by_name(Dwarf *dwarf, const char *name, struct unit_search *search)
{
	if (dwarf_getalt(dwarf))
		search_file(dwarf_getalt(dwarf), name, search);
	search_file(dwarf, name, search);
	search_end(search);
}

void search_follow(struct unit_search *search, Dwarf_Die *die)
{
	add_offset(search, dwarf_dieoffset(die));
}

/* A table starts with its length, its version, two more bytes since DWARF 5, and the length of its header. */
static struct bytes line_table_header(const struct section *tables, uint64_t offset)
{
	uint64_t field = offset + ((uint16_t)bytes_word(tables->bytes, offset + 4) >= 5 ? 8 : 6);

	if (bytes_word(tables->bytes, offset) == UINT32_MAX)
		return bytes_part(tables->bytes, offset, bytes_word(tables->bytes, offset + 4));
	return bytes_part(tables->bytes, field + 4, bytes_word(tables->bytes, field));
}

void search_units_by_file(Dwarf *dwarf, const char *name, struct unit_search *search)
{
	struct section info = find_section(dwarf, "info"), tables = find_section(dwarf, "line");
	const struct needles *needles;
	struct vec memory = {0};
	Dwarf_Die unit, split;
	Dwarf_Word table;
	uint8_t type;

	add_string_offsets(search, find_section(dwarf, "line_str"), name, true);
	needles = needles_make(search, &memory, name, 0);
	for (Dwarf_CU *cu = NULL; needles && !dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit, NULL);) {
		if ((type != DW_UT_compile && type != DW_UT_skeleton) ||
		    !section_offset(&unit, DW_AT_stmt_list, &table))
			continue;
		if (has_needle(line_table_header(&tables, table), needles) &&
		    (type == DW_UT_compile || open_split(search, cu, &split)))
			search->visit(search, type == DW_UT_compile ? &unit : &split);
		release_up_to(&info, dwarf_dieoffset(&unit));
		release_up_to(&tables, table);
	}
	needles_free(&memory);
	search_end(search);
}
