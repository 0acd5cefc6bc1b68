#include "core/resolve/match.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "arch/go.h"
#include "core/modules/demangle.h"
#include "core/modules/execute_only.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/process/snapshot.h"
#include "core/resolve/function_name.h"
#include "core/resolve/go_rules.h"
#include "core/resolve/jit_runtimes.h"

struct match match_refused(struct match match, int error, const char *why)
{
	if (!match.refusal.why)
		match.refusal = refuse(error, why);
	return match;
}

int match_add(struct vec *matches, struct match match)
{
	if (match.module && match.module->is_own)
		match = match_refused(match, ENOTSUP, "it is libprobe's own code");
	if (match.module && match.module->go.count && !match.module->takes_go)
		match = match_refused(match, ENOTSUP, "it is in a Go program, which only the probe command can probe");
	if (match.module && match.module->go_fault)
		match = match_refused(match, ENOTSUP, match.module->go_fault);
	if (match_is_go(&match))
		match = match_refused(match, ENOTSUP, go_site_refused(match.module, match.function, match.address));
	if (match.function && is_v8_builtin(match.module, match.function))
		match = match_refused(match, ENOTSUP, "it is one of V8's builtins, which V8 may run from a copy");
	if (match.function && is_on_ocaml_fiber(match.module, match.function))
		match = match_refused(match, ENOTSUP, "OCaml 5 runs it on a stack that has no room for a hit");
	return vec_append(matches, &match, sizeof match) ? 0 : out_of_memory();
}

struct match match_function(struct module *module, struct function *function)
{
	struct match match = {.module = module, .function = function, .named_by = module, .symbol = function->symbol};

	match.inset =
		arch_entry_offset(function_code(module, function),
				  function->symbol ? symbol_get(module, function->symbol).elf : NULL, &match.entry);
	if (ARCH_PROBES_GO && function->flags & FUNCTION_GO)
		match.inset = arch_go_stack_check(function_code(module, function));
	match.address = function_start(module, function) + match.inset;
	if (function->flags & FUNCTION_NOT_CALLED)
		match.entry = 0;
	return match;
}

/* Nothing says where functions start here, so the address is trusted to be one. */
static struct match match_unknown(struct module *module, struct code_view code)
{
	struct match match = {.module = module};
	const char *why;
	int error = arch_check_offset(code, 0, &why);

	match.inset = error ? 0 : arch_entry_offset(code, NULL, &match.entry);
	match.address = code.address + match.inset;
	return error ? match_refused(match, -error, why) : match;
}

struct match match_inside(struct module *module, uintptr_t address)
{
	struct function *function = function_at(module, address);
	struct code_view text = module_text(module, address, PLAN_BYTES);
	struct match match;
	const char *why;
	int error;

	if (!text.size)
		return match_refused((struct match){.address = address, .module = module}, EFAULT,
				     "it is data, not code");
	if (!function)
		return match_unknown(module, text);
	match = match_function(module, function);
	if (address == function_start(module, function))
		return match;
	error = arch_check_offset(function_code(module, function), address - function_start(module, function), &why);
	match.entry = address == match.address ? match.entry : 0;
	match.address = address;
	match.inset = 0;
	return error ? match_refused(match, -error, why) : match;
}

int match_address(uintptr_t address, struct match *match)
{
	struct module *module = module_at(address);
	const struct mapping *mapping;
	int error = module ? functions_load(module) : 0;

	if (error)
		return error;
	if (module) {
		*match = match_inside(module, address);
		return 0;
	}
	execute_only_open();
	mapping = maps_find(snapshot_maps(), address);
	if (snapshot_maps_error())
		return snapshot_maps_fail();
	if (mapping && (mapping->protection & (PROT_READ | PROT_EXEC)) == (PROT_READ | PROT_EXEC))
		*match = match_unknown(NULL, (struct code_view){(const uint8_t *)address,
								MIN(mapping->end - address, PLAN_BYTES), address});
	else
		*match = match_refused((struct match){.address = address}, EFAULT,
				       mapping ? "it is data, not code" : "nothing is mapped there");
	return 0;
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct match *)a)->address, ((const struct match *)b)->address);
}

static bool has_plainer_name(const struct match *a, const struct match *b)
{
	if (!a->symbol || !b->symbol || a->named_by != b->named_by)
		return !b->symbol;
	return symbol_is_plainer(a->named_by, symbol_get(a->named_by, a->symbol), symbol_get(a->named_by, b->symbol));
}

static void keep_plainer_name(void *kept, const void *other, const void *unused)
{
	(void)unused;
	if (has_plainer_name(other, kept))
		*(struct match *)kept = *(const struct match *)other;
}

int matches_sort(struct vec *matches)
{
	return vec_sort_unique(matches, sizeof(struct match), by_address, keep_plainer_name, NULL) ? 0
												   : out_of_memory();
}

void match_note(const struct match *match, struct marker_note *note)
{
	struct bytes all = match->module->file.markers;

	marker_next(&(struct bytes){match->note, all.data + all.size - match->note}, note);
}

enum clone_kind match_clone_kind(const struct match *match)
{
	const struct function *function = match->named_by == match->module ? match->function : NULL;

	if (match->is_thunk)
		return CLONE_CHANGED;
	if (function && function->symbol == match->symbol && !(function->flags & FUNCTION_HAS_DOT))
		return CLONE_NONE;
	return match->origin ? clone_kind(symbol_get(match->named_by, match->symbol).name, NULL) : CLONE_NONE;
}

/* A label with no type lies inside the function before it. */
static uintptr_t named_start(const struct match *match)
{
	const Elf64_Sym *symbol = match->symbol ? symbol_get(match->named_by, match->symbol).elf : NULL;

	if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE)
		return match->named_by->bias + symbol->st_value;
	return function_start(match->module, match->function);
}

const char *match_name(const struct match *match, bool *lasting)
{
	static char text[NAME_MAX_SIZE + 32];
	const char *raw = match->symbol ? symbol_get(match->named_by, match->symbol).name : "";
	const char *plain = *raw ? function_name(match->named_by, match->symbol, AS_SYMBOL) : raw;
	uintptr_t address = match->address - match->inset;
	uintptr_t offset = match->function ? address - named_start(match) : 0;
	struct marker_note note;

	*lasting = *raw && plain == raw && !offset && !match->note && match->named_by == match->module;
	if (*lasting)
		return raw;
	if (match->note) {
		match_note(match, &note);
		snprintf(text, sizeof text, "usdt:%s:%s", note.provider, note.name);
	} else if (!*raw) {
		snprintf(text, sizeof text, "0x%" PRIxPTR, address - (match->module ? match->module->bias : 0));
	} else if (offset) {
		snprintf(text, sizeof text, "%.*s+0x%" PRIxPTR, NAME_MAX_SIZE, plain, offset);
	} else {
		return plain;
	}
	return text;
}
