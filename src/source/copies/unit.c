#include "source/copies/unit.h"

#include "base/hash_map.h"
#include "base/util.h"
#include "source/values/dies.h"

#define KEPT_BYTES_MAX (64 << 20)

static bool may_hold_code(int tag)
{
	switch (tag) {
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
		return true;
	default:
		return false;
	}
}

/* The linker gives a function that it drops an address such as 0, which may lie in an executable segment. */
static bool is_code(const struct unit *unit, uintptr_t address)
{
	return address > unit->module->low + 1 && module_segment(unit->module, address, PF_X);
}

static bool add_instance(struct unit *unit, Dwarf_Die *die, size_t parent)
{
	struct instance instance = {*die, dwarf_diename(die), parent, VEC_COUNT(&unit->instances, struct instance)};

	if (parent != NO_INSTANCE)
		instance.host = unit_instance(unit, parent)->host;
	instance.has_code = (parent == NO_INSTANCE || unit_instance(unit, instance.host)->has_code) &&
			    is_code(unit, instance_entry(unit, &instance));
	return vec_append(&unit->instances, &instance, sizeof instance);
}

/* A DIE that is yet to be read, with its later siblings. */
struct pending {
	Dwarf_Die die;
	size_t parent;
};

static bool push_children(struct vec *stack, Dwarf_Die *die, size_t parent)
{
	struct pending first = {.parent = parent};

	return dwarf_child(die, &first.die) || vec_append(stack, &first, sizeof first);
}

static bool read_instances(struct unit *unit)
{
	struct vec stack = {.on_heap = true};
	bool good = push_children(&stack, &unit->die, NO_INSTANCE);

	while (good && stack.size) {
		struct pending *top = VEC_AT(&stack, struct pending, VEC_COUNT(&stack, struct pending) - 1), at = *top;
		size_t index = VEC_COUNT(&unit->instances, struct instance);
		int tag = dwarf_tag(&at.die);

		if (dwarf_siblingof(&top->die, &top->die))
			stack.size -= sizeof *top;
		if (tag == DW_TAG_subprogram || (tag == DW_TAG_inlined_subroutine && at.parent != NO_INSTANCE))
			good = add_instance(unit, &at.die, tag == DW_TAG_subprogram ? NO_INSTANCE : at.parent) &&
			       push_children(&stack, &at.die, index);
		else if (may_hold_code(tag))
			good = push_children(&stack, &at.die, at.parent);
	}
	vec_free(&stack);
	return good;
}

/* They are kept, up to a limit, since a session may have many targets. */
bool unit_read_instances(struct unit *unit)
{
	static struct vec kept, passing;
	static struct hash_map numbers; /* in `kept`, from 1, by the unit's DIE */
	static size_t kept_bytes;
	uint64_t *number = hash_map_put(&numbers, (uintptr_t)unit->die.addr);
	bool good;

	if (number && *number) {
		unit->instances = *VEC_AT(&kept, struct vec, *number - 1);
		return true;
	}
	vec_free(&passing);
	good = read_instances(unit);
	if (good && number && kept_bytes < KEPT_BYTES_MAX && vec_append(&kept, &unit->instances, sizeof(struct vec))) {
		*number = VEC_COUNT(&kept, struct vec);
		kept_bytes += unit->instances.capacity;
	} else {
		passing = unit->instances;
	}
	return good;
}

static const char *producer_of(struct unit *unit)
{
	return die_text(&unit->die, DW_AT_producer) ?: "";
}

/* A mark takes no room, so the row of the instruction that follows it has the same address. */
void unit_read_rows(struct unit *unit)
{
	bool is_gcc = starts_with(producer_of(unit), "GNU ");
	struct row last = {0};

	if (dwarf_getsrclines(&unit->die, &unit->rows, &unit->row_count))
		unit->row_count = 0;
	for (size_t i = 0; is_gcc && !unit->has_marks && i < unit->row_count; i++) {
		struct row row = unit_row(unit, i);

		unit->has_marks = row.address == last.address && last.is_statement && !row.is_statement && !row.is_end;
		last = row;
	}
}

struct row unit_row(const struct unit *unit, size_t index)
{
	Dwarf_Line *line = dwarf_onesrcline(unit->rows, index);
	const char *file = dwarf_linesrc(line, NULL, NULL);
	struct row row = {.position.file = file ? file : ""};
	Dwarf_Addr address = 0;

	dwarf_lineaddr(line, &address);
	dwarf_lineno(line, &row.position.line);
	dwarf_linecol(line, &row.position.column);
	dwarf_linebeginstatement(line, &row.is_statement);
	dwarf_lineendsequence(line, &row.is_end);
	row.address = unit->module->bias + address;
	row.is_statement &= !row.is_end;
	return row;
}

size_t unit_host_at(const struct unit *unit, uintptr_t address)
{
	VEC_EACH(&unit->instances, struct instance, instance)
		if (instance->has_code && instance->parent == NO_INSTANCE &&
		    dwarf_haspc(&instance->die, address - unit->module->bias) > 0)
			return instance->host;
	return NO_INSTANCE;
}

/* gcc records its options. Clang describes a function's calls only when it optimises. */
bool unit_is_optimised(struct unit *unit, const struct instance *instance)
{
	Dwarf_Die *host = &unit_instance(unit, instance->host)->die;
	const char *producer = producer_of(unit), *level = NULL;

	for (const char *at = producer; (at = strstr(at, " -O")); at++)
		level = at + strlen(" -O");
	if (starts_with(producer, "GNU "))
		return level && *level != '0';
	if (strstr(producer, "clang version"))
		return dwarf_hasattr(host, DW_AT_call_all_calls) || dwarf_hasattr(host, DW_AT_GNU_all_call_sites);
	return true;
}

struct position instance_declared_at(struct instance *instance)
{
	Dwarf_Die *die = &instance->die;

	return (struct position){die_file(die, DW_AT_decl_file) ?: "", (int)die_number(die, DW_AT_decl_line, 0),
				 (int)die_number(die, DW_AT_decl_column, 0)};
}

struct position instance_called_at(struct instance *instance)
{
	Dwarf_Die *die = &instance->die;

	return (struct position){die_file(die, DW_AT_call_file) ?: "", (int)die_number(die, DW_AT_call_line, 0),
				 (int)die_number(die, DW_AT_call_column, 0)};
}

uintptr_t instance_entry(const struct unit *unit, struct instance *instance)
{
	Dwarf_Addr entry, base, end;

	if (dwarf_entrypc(&instance->die, &entry) && dwarf_ranges(&instance->die, 0, &base, &entry, &end) <= 0)
		return 0;
	return unit->module->bias + entry;
}

uint64_t instance_distance(const struct unit *unit, struct instance *instance, uintptr_t address)
{
	uint64_t nearest = distance(instance_entry(unit, instance), address);
	Dwarf_Addr base, start, end;

	address -= unit->module->bias;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(&instance->die, at, &base, &start, &end)) > 0;)
		nearest = MIN(nearest, address < start ? start - address : address < end ? 0 : address - end + 1);
	return nearest;
}

bool instance_ranges(const struct unit *unit, struct instance *instance, struct vec *ranges)
{
	uintptr_t bias = unit->module->bias;
	Dwarf_Addr base, start, end;
	bool good = true;

	for (ptrdiff_t at = 0; good && (at = dwarf_ranges(&instance->die, at, &base, &start, &end)) > 0;)
		good = start >= end ||
		       vec_append(ranges, &(struct code_range){bias + start, bias + end}, sizeof(struct code_range));
	return good;
}

bool is_same_position(struct position a, struct position b)
{
	return a.line == b.line && a.column == b.column && strcmp(file_name(a.file), file_name(b.file)) == 0;
}
