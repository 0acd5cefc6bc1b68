#include "source/values/position.h"

#include <stdlib.h>

#include "base/hash_map.h"
#include "base/util.h"
#include "source/files/file_pages.h"
#include "source/files/split_units.h"
#include "source/values/unit_index.h"

struct span {
	uint64_t start, end;
	Dwarf_Die die;
};

/* To a sorted vector of spans: from a Dwarf * those of its units, and from a Dwarf_CU * those of its functions. */
static struct hash_map tables = {.entries.on_heap = true};

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct span *)a)->start, ((const struct span *)b)->start);
}

/* The linker leaves 0 or 1 as the address of what it has discarded. */
static void add_spans(Dwarf_Die *die, struct vec *spans)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start > 1 && start < end)
			vec_append(spans, &(struct span){start, end, *die}, sizeof(struct span));
}

/* .debug_aranges would be quicker, but clang leaves it out. */
static void add_units(void *dwarf, struct vec *spans)
{
	Dwarf_Die unit;
	const void *released = NULL;
	uint8_t type;

	for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit, NULL) == 0;) {
		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		add_spans(&unit, spans);
		release_pages_before(dwarf, unit.addr, &released);
	}
}

static void add_functions(void *cu, struct vec *spans)
{
	Dwarf_Die unit;

	if (dwarf_cu_die(cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
		VEC_EACH(&unit_index(&unit)->entries, struct unit_entry, entry)
			if (dwarf_tag(&entry->die) == DW_TAG_subprogram)
				add_spans(&entry->die, spans);
}

static const struct vec *table_of(void *owner, void (*fill)(void *owner, struct vec *spans))
{
	uint64_t *known = hash_map_put(&tables, (uintptr_t)owner);
	struct vec *spans;

	if (known && !*known && (spans = calloc(1, sizeof *spans))) {
		spans->on_heap = true;
		fill(owner, spans);
		vec_sort(spans, sizeof(struct span), by_start);
		*known = (uintptr_t)spans;
	}
	return known ? (const struct vec *)*known : NULL;
}

/* Several units may describe one inline function. The linker kept the code of the first. */
static bool find_span(const struct vec *table, uint64_t pc, Dwarf_Die *die)
{
	size_t low = 0, high = table ? VEC_COUNT(table, struct span) : 0;
	const struct span *spans = table ? table->data : NULL;
	bool is_found = false;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (spans[middle].start <= pc)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low && (!is_found || spans[low - 1].start == spans[low].start); low--) {
		if (pc < spans[low - 1].end) {
			*die = spans[low - 1].die;
			is_found = true;
		}
	}
	return is_found;
}

static bool is_block(Dwarf_Die *die)
{
	int tag = dwarf_tag(die);

	return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* An inlined copy's entry may lie outside its ranges, and outside those of what it is in. */
static bool find_copy(Dwarf_Die *function, uint64_t die_offset, Dwarf_Die *copy)
{
	struct die_walk walk = {.path = {*function}};

	for (Dwarf_Die *die = function; die; die = die_walk_next(&walk, true)) {
		if (dwarf_dieoffset(die) == die_offset) {
			*copy = *die;
			return true;
		}
	}
	return false;
}

static bool enter_block(struct source_position *position, uint64_t pc, bool enters_copies)
{
	EACH_CHILD(&position->blocks[position->block_count - 1], child) {
		bool is_copy = enters_copies && dwarf_tag(&child) == DW_TAG_inlined_subroutine;

		if ((is_copy || is_block(&child)) && dwarf_haspc(&child, pc) > 0) {
			position->block_count = is_copy ? 0 : position->block_count;
			position->blocks[position->block_count++] = child;
			return true;
		}
	}
	return false;
}

bool find_position(Dwarf *dwarf, uint64_t pc, uint64_t die_offset, struct source_position *position)
{
	Dwarf_Addr base, end;
	Dwarf_Die unit;
	uint8_t type;

	if (!find_span(table_of(dwarf, add_units), pc, &position->unit) ||
	    dwarf_cu_info(position->unit.cu, NULL, &type, &unit, NULL, NULL, NULL, NULL))
		return false;
	if ((type == DW_UT_skeleton && !split_unit(unit.cu, &unit)) ||
	    !find_span(table_of(unit.cu, add_functions), pc, &position->function))
		return false;
	position->blocks[0] = position->function;
	position->block_count = 1;

	/* It is in another unit if that describes the same inline function, and then in another function too. */
	if (die_offset && !find_copy(&position->function, die_offset, &position->blocks[0]))
		return false;
	for (size_t depth = 1; depth < DIE_DEPTH_MAX && enter_block(position, pc, !die_offset); depth++)
		;
	return dwarf_entrypc(&position->function, &position->entry) == 0 ||
	       dwarf_ranges(&position->function, 0, &base, &position->entry, &end) > 0;
}

/* LLVM marks the prologue's end. gcc ends it with the function's second row. */
uint64_t position_body(struct source_position *position)
{
	uint64_t second_row = 0;
	size_t low = 0, count;
	Dwarf_Addr address;
	Dwarf_Lines *rows;

	if (dwarf_getsrclines(&position->unit, &rows, &count))
		return position->entry;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (dwarf_lineaddr(dwarf_onesrcline(rows, middle), &address) == 0 && address < position->entry)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count; low++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, low);
		bool ends_prologue;

		if (dwarf_lineaddr(row, &address) || dwarf_haspc(&position->function, address) <= 0)
			break;
		if (dwarf_lineprologueend(row, &ends_prologue) == 0 && ends_prologue)
			return address;
		if (!second_row && address > position->entry)
			second_row = address;
	}
	return second_row ?: position->entry;
}

bool function_has_values(Dwarf_Die *function)
{
	Dwarf_Die origin = die_origin(function);

	return dwarf_hasattr_integrate(function, DW_AT_type) || unit_index(function)->describes_values ||
	       unit_index(&origin)->describes_values;
}

/* Go describes its results as parameters. */
static Dwarf_Die *next_parameter(struct die_walk *walk)
{
	Dwarf_Die *die = &walk->path[walk->depth];

	do
		die = die_walk_next(walk, !walk->depth || dwarf_tag(die) == DW_TAG_GNU_formal_parameter_pack);
	while (die && (dwarf_tag(die) != DW_TAG_formal_parameter || die_flag(die, DW_AT_variable_parameter)));
	return die;
}

static bool find_own_copy(Dwarf_Die *function, struct parameter_dies *parameter)
{
	struct die_walk walk = {.path = {*function}};

	for (Dwarf_Die *die; (die = next_parameter(&walk));) {
		if (die_origin(die).addr == parameter->declared.addr) {
			parameter->here = *die;
			return true;
		}
	}
	return false;
}

bool find_parameters(Dwarf_Die *function, struct vec *parameters)
{
	struct die_walk walk = {.path = {die_origin(function)}};

	for (Dwarf_Die *die; (die = next_parameter(&walk));) {
		struct parameter_dies parameter = {*die, *die};
		bool has_copy = find_own_copy(function, &parameter);

		/* gcc declares a constructor with the hidden parameters of all its variants. */
		if (!has_copy && die_flag(die, DW_AT_artificial) && starts_with(dwarf_diename(die) ?: "", "__") &&
		    strcmp(dwarf_diename(die), "__closure") != 0)
			continue;
		if (!vec_append(parameters, &parameter, sizeof parameter))
			return false;
	}
	return true;
}
