#include "source/source_frames.h"

#include <limits.h>
#include <stdio.h>

#include "base/util.h"
#include "core/modules/demangle.h"
#include "source/debug_info.h"
#include "source/values/position.h"
#include "source/values/unit_index.h"

struct naming {
	Dwarf_Die *unit;
	source_frame_visitor *visit;
	void *context;
};

static const char *function_name_of(Dwarf_Die *function, char room[QUALIFIED_MAX])
{
	const char *symbol = die_symbol(function);
	Dwarf_Die declaration = die_declaration(function);

	if (!symbol || die_language(function) == LANGUAGE_C)
		return dwarf_diename(function) ?: "";
	if (is_mangled(symbol))
		return demangle_source(symbol);
	qualified_name(&declaration, false, room);
	return room;
}

static void visit_frame(const struct naming *naming, Dwarf_Die *function, const char *file, unsigned line)
{
	const char *folder = die_text(naming->unit, DW_AT_comp_dir);
	struct source_frame frame = {"", file ?: "", line};
	char name[QUALIFIED_MAX], path[PATH_MAX];

	if (function->addr) {
		frame.function = function_name_of(function, name);
		frame.is_inlined = dwarf_tag(function) == DW_TAG_inlined_subroutine;
	}
	if (file && *file != '/' && folder && *folder == '/') {
		snprintf(path, sizeof path, "%s/%s", folder, file);
		frame.file = path;
	}
	naming->visit(naming->context, &frame);
}

/* Moves to the block or inlined copy within `scope` that holds the address. */
static bool enter(Dwarf_Die *scope, uint64_t pc)
{
	EACH_CHILD(scope, child) {
		if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_haspc(&child, pc) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

/* gcc describes a piece that it has split off a function as calling that function, where it is declared. */
static bool is_own_piece(Dwarf_Die *function, Dwarf_Die *copy)
{
	return die_origin(function).addr == die_origin(copy).addr &&
	       die_number(copy, DW_AT_call_line, 0) == die_number(copy, DW_AT_decl_line, 0) &&
	       die_number(copy, DW_AT_call_column, 0) == die_number(copy, DW_AT_decl_column, 0);
}

/* Assembly has lines, but may have no functions. */
bool source_frames_at(struct module *module, uintptr_t address, source_frame_visitor *visit, void *context)
{
	struct source_position position = {0};
	struct naming naming = {&position.unit, visit, context};
	Dwarf *dwarf = module_dwarf(module);
	uint64_t pc = address - module->bias;
	bool has_function = dwarf && find_position(dwarf, pc, 0, &position);
	Dwarf_Die function = position.function, scope = function;
	Dwarf_Line *row;
	int line = 0;

	if (!position.unit.addr)
		return false;
	for (size_t depth = 0; has_function && depth < DIE_DEPTH_MAX && enter(&scope, pc); depth++) {
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine || is_own_piece(&function, &scope))
			continue;
		visit_frame(&naming, &function, die_file(&scope, DW_AT_call_file),
			    die_number(&scope, DW_AT_call_line, 0));
		function = scope;
	}
	row = dwarf_getsrc_die(&position.unit, pc);
	dwarf_lineno(row, &line);
	visit_frame(&naming, &function, row ? dwarf_linesrc(row, NULL, NULL) : NULL, line);
	return true;
}
