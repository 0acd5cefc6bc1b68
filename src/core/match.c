#include "core/match.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/operation.h"
#include "core/runtimes.h"

struct match match_refused(struct match match, int error, const char *why)
{
	if (!match.refusal) {
		match.error = error;
		match.refusal = why;
	}
	return match;
}

int match_add(struct vec *matches, struct match match)
{
	if (match.module && match.module->is_own)
		match = match_refused(match, ENOTSUP, "it is libprobe's own code");
	if (match.module && match.module->file.is_go)
		match = match_refused(match, ENOTSUP,
				      "it is in a Go program, whose runtime moves and walks its stacks");
	if (match.function && is_v8_builtin(match.module, match.function))
		match = match_refused(match, ENOTSUP, "it is one of V8's builtins, which V8 may run from a copy");
	return vec_append(matches, &match, sizeof match) ? 0 : out_of_memory();
}

struct match match_function(struct module *module, struct function *function)
{
	struct match match = {.module = module, .function = function, .named_by = module, .symbol = function->symbol};

	match.inset =
		arch_entry_offset(function_code(module, function),
				  function->symbol ? symbol_get(module, function->symbol).elf : NULL, &match.entry);
	match.address = function_start(module, function) + match.inset;
	if (function->flags & FUNCTION_NOT_CALLED)
		match.entry = 0;
	return match;
}

/* Nothing says where functions start here, so the address is trusted to be one. */
static struct match match_unknown(struct module *module, uintptr_t address, uintptr_t end)
{
	struct code_view code = {(const uint8_t *)address, MIN(end - address, PLAN_BYTES), address};
	struct match match = {.module = module};
	const char *why;
	int error = arch_check_offset(code, 0, &why);

	match.inset = error ? 0 : arch_entry_offset(code, NULL, &match.entry);
	match.address = address + match.inset;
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
		return match_unknown(module, address, address + text.size);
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
	mapping = maps_find(operation_maps(), address);
	if (operation_maps_error())
		return operation_maps_fail();
	if (mapping && (mapping->protection & (PROT_READ | PROT_EXEC)) == (PROT_READ | PROT_EXEC))
		*match = match_unknown(NULL, address, mapping->end);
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

bool matches_sort(struct vec *matches)
{
	struct match *last = NULL;

	if (!vec_sort(matches, sizeof *last, by_address))
		return false;
	VEC_EACH(matches, struct match, match) {
		if (!last || last->address != match->address)
			*(last = last ? last + 1 : match) = *match;
		else if (has_plainer_name(match, last))
			*last = *match;
	}
	matches->size = last ? (char *)(last + 1) - (char *)matches->data : 0;
	return true;
}

void match_note(const struct match *match, struct marker_note *note)
{
	struct bytes all = match->module->file.markers;

	marker_next(&(struct bytes){match->note, all.data + all.size - match->note}, note);
}

const char *match_name(const struct match *match, bool *lasting)
{
	static char text[NAME_MAX_SIZE + 32];
	const char *raw = match->symbol ? symbol_get(match->named_by, match->symbol).name : "", *plain = demangle(raw);
	uintptr_t address = match->address - match->inset;
	uintptr_t offset = match->function ? address - function_start(match->module, match->function) : 0;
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
