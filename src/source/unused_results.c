#include "source/unused_results.h"

#include <stdlib.h>

#include "arch/calls.h"
#include "base/clone_suffix.h"
#include "base/hash_map.h"
#include "base/util.h"
#include "core/modules/functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "source/values/position.h"

#define PLACES_MAX 128 /* that are looked at after one call */
#define INSTRUCTION_MAX 16
#define ENTRY_OFFSET_MAX 8
#define TEXT_BYTES 200

struct mention {
	uintptr_t target, source;
	bool takes_address;
};

static struct hash_map by_unit = {.entries.on_heap = true}; /* from a Dwarf_CU * to a vector of struct mention */

struct scan {
	uintptr_t bias; /* addresses are kept as the file has them */
	struct code_view function;
	struct vec *mentions;
};

static void add_mention(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	const struct scan *scan = context;

	if (target - scan->function.address >= scan->function.size ||
	    target - scan->function.address <= ENTRY_OFFSET_MAX)
		vec_append(scan->mentions, &(struct mention){target - scan->bias, source - scan->bias, taken},
			   sizeof(struct mention));
}

/* What the unit's functions call, or take the address of. Most jumps within one are left out. */
static const struct vec *mentions_in(const struct module *module, Dwarf_Die *unit)
{
	uint64_t *known = hash_map_put(&by_unit, (uintptr_t)unit->cu);
	Dwarf_Addr base, start, end;
	struct vec *mentions;

	if (!known || *known || !(mentions = calloc(1, sizeof *mentions)))
		return known ? (const struct vec *)*known : NULL;
	*known = (uintptr_t)mentions;
	mentions->on_heap = true;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
		bool is_kept = start > 1 && module_holds(module, start + module->bias);

		for (struct function *function = is_kept ? function_before(module, start + module->bias) : NULL;
		     function && function_start(module, function) < end + module->bias;
		     function = function_next(module, function))
			arch_scan_mentions(function_code(module, function), add_mention,
					   &(struct scan){module->bias, function_code(module, function), mentions});
	}
	return mentions;
}

/* For a function that returns what it got. It may have lost its own result, if the compiler has changed it. */
static enum result_need need_of_returner(const struct code_point *entry, uintptr_t address)
{
	const struct function *code = function_at(entry->module, address);
	struct source_position position;

	if (!find_position(entry->dwarf, address - entry->module->bias, 0, &position))
		return NEED_UNKNOWN;
	if (!dwarf_hasattr_integrate(&position.function, DW_AT_type))
		return NEEDED_BY_NONE;
	if (!code || !code->symbol || clone_kind(symbol_get(entry->module, code->symbol).name, NULL) > CLONE_RENAMED ||
	    die_number(&position.function, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal)
		return NEED_UNKNOWN;
	return NEEDED_BY_SOME;
}

struct paths {
	size_t count;
	uintptr_t places[PLACES_MAX];
	bool is_lost;
};

static void add_place(void *context, uintptr_t address)
{
	struct paths *paths = context;

	for (size_t i = 0; i < paths->count; i++)
		if (paths->places[i] == address)
			return;
	paths->is_lost |= paths->count == PLACES_MAX;
	if (!paths->is_lost)
		paths->places[paths->count++] = address;
}

static struct code_view instruction_at(struct module *module, uintptr_t address)
{
	struct code_view code = module_text(module, address, INSTRUCTION_MAX);
	char text[TEXT_BYTES];

	code.size = MIN(code.size, arch_disassemble(code, text, sizeof text));
	return code;
}

static void add_successors(struct paths *paths, struct code_view instruction)
{
	unsigned facts = arch_scan_function(instruction, NULL, 0, add_place, paths);

	paths->is_lost |= facts & FACT_JUMPS_UNKNOWN;
	if (facts & FACT_FALLS_THROUGH)
		add_place(paths, instruction.address + instruction.size);
}

static void note_jump(void *is_jump, uintptr_t target)
{
	(void)target;
	*(bool *)is_jump = true;
}

static enum result_need need_after(const struct code_point *entry, uintptr_t call)
{
	struct code_view instruction = instruction_at(entry->module, call);
	struct paths paths = {1, {call + instruction.size}};
	enum result_need need = NEEDED_BY_NONE;
	bool is_jump = false;

	if (!instruction.size)
		return NEED_UNKNOWN;
	arch_scan_function(instruction, NULL, 0, note_jump, &is_jump);
	if (is_jump)
		return need_of_returner(entry, call);
	for (size_t i = 0; i < paths.count && need != NEEDED_BY_SOME; i++) {
		enum result_use use;

		instruction = instruction_at(entry->module, paths.places[i]);
		use = instruction.size ? arch_result_use(instruction.bytes, instruction.size) : RESULT_MAY_BE_READ;
		if (use == RESULT_UNTOUCHED)
			add_successors(&paths, instruction);
		else if (use == RESULT_RETURNED)
			need = MAX(need, need_of_returner(entry, call));
		else if (use != RESULT_OVERWRITTEN)
			need = use == RESULT_READ ? NEEDED_BY_SOME : NEED_UNKNOWN;
	}
	return paths.is_lost ? MAX(need, NEED_UNKNOWN) : need;
}

/* Its callers are in its own unit, and all are known, or the compiler could not have changed it. */
enum result_need result_need(const struct code_point *entry, Dwarf_Die *function)
{
	const struct function *code = function_at(entry->module, entry->pc + entry->module->bias);
	enum result_need need = NEEDED_BY_NONE;
	const struct vec *mentions;
	bool is_called = false;
	uint64_t start;
	Dwarf_Die unit;

	if (!code || !dwarf_diecu(function, &unit, NULL, NULL) || !(mentions = mentions_in(entry->module, &unit)))
		return NEED_UNKNOWN;
	start = function_start(entry->module, code) - entry->module->bias;
	VEC_EACH(mentions, const struct mention, mention) {
		enum result_need here;

		if (mention->target < start || mention->target > entry->pc)
			continue;
		here = mention->takes_address ? NEEDED_BY_SOME
					      : need_after(entry, mention->source + entry->module->bias);
		if (here == NEEDED_BY_SOME)
			return here;
		need = MAX(need, here);
		is_called = true;
	}
	return is_called ? need : NEED_UNKNOWN;
}
