#include "core/resolve/exits.h"

#include "core/flow/reached_code.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"

#define PARTS_MAX 64
#define STUB_BYTES_MAX 32
#define SHARED_CODE EXITS_REFUSAL("it jumps to code of no known function, which other code uses too")

struct part {
	struct code_view code;
	struct function *function; /* NULL if only its flow tells where it ends */
	size_t inset;
};

/* The function itself, and then the code that it jumps into. */
struct parts {
	struct module *module;
	struct part all[PARTS_MAX];
	size_t count;
	struct vec rows; /* of the one that is being read, if they can be trusted at its exits */
};

/* The routines that finish an epilogue on ppc64 run into each other, and are never called. */
static bool restores_registers(const struct module *module, const struct function *function)
{
	const char *name = function->symbol ? symbol_get(module, function->symbol).name : "";

	return starts_with(name, "_restgpr") || starts_with(name, "_restfpr");
}

struct function *function_entered_at(struct module *module, uintptr_t address)
{
	struct function *function = function_at(module, address);

	if (!function || function->flags & FUNCTION_NOT_CALLED || restores_registers(module, function))
		return NULL;
	return address <= match_function(module, function).address ? function : NULL;
}

static bool is_linker_stub(const struct module *module, uintptr_t address)
{
	for (size_t size = 8; size <= STUB_BYTES_MAX; size += 8)
		if (arch_is_plt(module_text(module, address, size)))
			return true;
	return false;
}

uintptr_t import_slot_at(const struct module *module, uintptr_t address)
{
	return is_linker_stub(module, address) ? arch_import_slot(module_text(module, address, STUB_BYTES_MAX)) : 0;
}

static struct part whole_function(struct module *module, struct function *function)
{
	return (struct part){function_code(module, function), function, match_function(module, function).inset};
}

/* `function` is the one that holds the address, or NULL. The part is empty if nothing tells where it ends. */
static struct part part_at(struct module *module, struct function *function, uintptr_t address)
{
	struct reached_code reached = {0};

	if (!function || has_guessed_end(function))
		reached = code_reached_from(module, address);
	if (reached.is_whole)
		return (struct part){reached.code};
	return function ? whole_function(module, function) : (struct part){0};
}

static const struct part *part_holding(const struct parts *parts, uintptr_t address)
{
	for (const struct part *part = parts->all; part < parts->all + parts->count; part++)
		if (address - part->code.address < part->code.size)
			return part;
	return NULL;
}

/* Adds the code that a jump leads to. */
static const char *add_part(struct parts *parts, uintptr_t address)
{
	const struct part *known = part_holding(parts, address);
	struct part part;
	const char *why;

	if (known && !known->function && arch_check_offset(known->code, address - known->code.address, &why) == -EINVAL)
		return EXITS_UNREADABLE;
	if (known)
		return NULL;
	part = part_at(parts->module, function_at(parts->module, address), address);
	if (!part.code.size)
		return EXITS_REFUSAL("it jumps to code of no known function, whose branches cannot all be followed");
	if (parts->count == PARTS_MAX)
		return EXITS_REFUSAL("it jumps into too many other functions");
	parts->all[parts->count++] = part;
	return NULL;
}

/* Only a table may lead to a cold part. Its FDE follows its function's, and the linker puts its code further down. */
static struct function *possible_cold_part(const struct module *module, const struct function *function)
{
	struct function *part;
	struct fde fde;

	if (!function || !function_fde(module, function->fde, &fde) ||
	    !function_fde(module, fde.next - module->low, &fde) || fde.start >= function_start(module, function) ||
	    is_linker_stub(module, fde.start))
		return NULL;
	part = function_at(module, fde.start);
	return part && (part->flags & FUNCTION_FRAGMENT || !part->symbol) ? part : NULL;
}

static bool has_frame_at(const struct parts *parts, const struct function *part, uintptr_t address)
{
	const struct cfa_row *found = NULL;

	VEC_EACH(&parts->rows, const struct cfa_row, row)
		if (row->offset <= address - function_start(parts->module, part))
			found = row;
	return found && (found->reg != ARCH_DWARF_SP || found->cfa_offset != ARCH_CALL_PUSHES);
}

/* Some compilers do not describe an epilogue, and their tables show a frame even at a return. */
static void read_rows(struct parts *parts, const struct function *part, const struct vec *found)
{
	bool has_indirect = false, is_shown_right = false;
	struct fde fde;

	parts->rows.size = 0;
	VEC_EACH(found, const struct code_exit, exit)
		has_indirect |= exit->way >= WAY_INDIRECT;
	if (has_indirect && part && function_fde(parts->module, part->fde, &fde) &&
	    fde_rows(&fde, function_start(parts->module, part), &parts->rows)) {
		VEC_EACH(found, const struct code_exit, exit) {
			if (exit->way != WAY_RETURN)
				continue;
			is_shown_right = !has_frame_at(parts, part, exit->address);
			if (!is_shown_right)
				break;
		}
	}
	if (!is_shown_right)
		parts->rows.size = 0;
}

/* A table of relative pointers to functions is used just as a switch's is, but only that leads to the function's
 * labels. */
static bool leads_back_in(const struct parts *parts, uintptr_t table)
{
	const struct module *module = parts->module;
	const Elf64_Phdr *segment = module_segment(module, table, PF_R);
	uint64_t offset = segment ? table - module->bias - segment->p_vaddr : 0;
	int32_t distance;

	if (!segment || offset + sizeof distance > segment->p_filesz ||
	    segment->p_offset + offset + sizeof distance > module->file.image.size)
		return false;
	memcpy(&distance, module->file.image.data + segment->p_offset + offset, sizeof distance);
	return part_holding(parts, table + distance) && table + distance != parts->all->code.address;
}

static bool is_unknown_function(struct module *module, uintptr_t address)
{
	return is_unknown_code(module, address) && unknown_code_load(module) &&
	       starts_unknown_function(module, address);
}

static const char *sort_out(struct parts *parts, const struct function *part, struct code_exit *exit, struct vec *exits)
{
	struct module *module = parts->module;
	struct function *cold = exit->way >= WAY_INDIRECT ? possible_cold_part(module, part) : NULL;
	const char *why = cold ? add_part(parts, function_start(module, cold)) : NULL;

	if (exit->way == WAY_TABLE && exit->target && !leads_back_in(parts, exit->target)) {
		exit->way = WAY_INDIRECT;
		exit->target = 0;
	}
	if (why || exit->way == WAY_TABLE || (exit->way == WAY_INDIRECT && has_frame_at(parts, part, exit->address)))
		return why;
	if (exit->way == WAY_JUMP && !function_entered_at(module, exit->target) &&
	    !is_linker_stub(module, exit->target)) {
		if (!is_unknown_function(module, exit->target))
			return add_part(parts, exit->target);
		/* Nothing watches or guards such a one, so the call gets a stub there. */
		if (unknown_code_reads_caller(module, exit->target))
			return SHARED_CODE;
	}
	return vec_append(exits, exit, sizeof *exit) ? NULL : EXITS_NO_MEMORY;
}

/* The planner finds the filler after a function by itself, but knows nothing of other code. */
static void find_last_room(const struct module *module, struct code_view code, struct code_exit *exit)
{
	size_t at = exit->address - code.address;
	struct flow_step step;

	if (arch_flow_step(code, at, &step) && !step.falls_through && at + step.length == code.size)
		exit->spare = filler_after_code(module, code);
}

/*
 * No arrival would see another call come in, so its exit could be taken for that of one which longjmp() has left. Data
 * after a call that does not return shows here too, by its address.
 */
static bool shares_unknown_code(const struct parts *parts)
{
	for (const struct part *part = parts->all; part < parts->all + parts->count; part++) {
		if (function_at(parts->module, part->code.address))
			continue;
		VEC_EACH(&parts->module->unknown_code.references, const struct reference, reference)
			if (reference->target - part->code.address < part->code.size &&
			    !part_holding(parts, reference->source))
				return true;
	}
	return false;
}

const char *exits_find(struct module *module, struct function *function, struct vec *exits)
{
	struct parts parts = {module, {part_at(module, function, function_start(module, function))}, 1};
	struct vec found = {0};
	const char *why = NULL;

	parts.all->inset = match_function(module, function).inset;
	exits->size = 0;
	for (const struct part *part = parts.all; !why && part < parts.all + parts.count; part++) {
		found.size = 0;
		why = arch_scan_exits(part->code, part->inset, &found);
		if (!why)
			read_rows(&parts, part->function, &found);
		VEC_EACH(&found, struct code_exit, exit) {
			if (!why && !function_at(module, exit->address))
				find_last_room(module, part->code, exit);
			if (!why)
				why = sort_out(&parts, part->function, exit, exits);
		}
	}
	vec_free(&found);
	vec_free(&parts.rows);
	return why || !shares_unknown_code(&parts) ? why : SHARED_CODE;
}
