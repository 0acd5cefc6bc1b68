#include "core/resolve/exits.h"

#include "core/modules/module_file.h"
#include "core/modules/symbols.h"

#define PARTS_MAX 64
#define STUB_BYTES_MAX 32

/* The function itself, and then the code that it jumps into. */
struct parts {
	struct module *module;
	struct function *all[PARTS_MAX];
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

static const char *add_part(struct parts *parts, struct function *part)
{
	if (!part)
		return EXITS_REFUSAL("it jumps to code that belongs to no known function");
	for (size_t i = 0; i < parts->count; i++)
		if (parts->all[i] == part)
			return NULL;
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

	if (!function_fde(module, function->fde, &fde) || !function_fde(module, fde.next - module->low, &fde) ||
	    fde.start >= function_start(module, function) || is_linker_stub(module, fde.start))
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
	if (has_indirect && function_fde(parts->module, part->fde, &fde) &&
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
	for (size_t i = 0; i < parts->count; i++)
		if (parts->all[i] == function_at(module, table + distance))
			return table + distance != function_start(module, parts->all[0]);
	return false;
}

static const char *sort_out(struct parts *parts, const struct function *part, struct code_exit *exit, struct vec *exits)
{
	struct module *module = parts->module;
	struct function *cold = exit->way >= WAY_INDIRECT ? possible_cold_part(module, part) : NULL;
	const char *why = cold ? add_part(parts, cold) : NULL;

	if (exit->way == WAY_TABLE && exit->target && !leads_back_in(parts, exit->target)) {
		exit->way = WAY_INDIRECT;
		exit->target = 0;
	}
	if (why || exit->way == WAY_TABLE || (exit->way == WAY_INDIRECT && has_frame_at(parts, part, exit->address)))
		return why;
	if (exit->way == WAY_JUMP && !function_entered_at(module, exit->target) &&
	    !is_linker_stub(module, exit->target))
		return add_part(parts, function_at(module, exit->target));
	return vec_append(exits, exit, sizeof *exit) ? NULL : EXITS_NO_MEMORY;
}

const char *exits_find(struct module *module, struct function *function, struct vec *exits)
{
	struct parts parts = {module, {function}, 1};
	struct vec found = {0};
	const char *why = NULL;

	exits->size = 0;
	for (size_t i = 0; !why && i < parts.count; i++) {
		struct function *part = parts.all[i];

		found.size = 0;
		why = arch_scan_exits(function_code(module, part), match_function(module, part).inset, &found);
		if (!why)
			read_rows(&parts, part, &found);
		VEC_EACH(&found, struct code_exit, exit)
			if (!why)
				why = sort_out(&parts, part, exit, exits);
	}
	vec_free(&found);
	vec_free(&parts.rows);
	return why;
}
